"""Time the solver beside its peers, on one thread and at equal accuracy.

    python benchmarks/lasso_speed.py [--adelie PYTHON] [--seed 0] [--outcome measurement]

adelie needs NumPy 1, so it runs in an interpreter of its own. Each peer is timed at the loosest of
its settings that brings every objective within 1e-6 of the best known.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from lasso_timing import fastest_passing, objectives, seconds
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from sklearn_causal import CausalLassoClassifier, CausalLassoRegressor, causal_lasso_path
from sklearn_causal.datasets import make_health_records


def measurements(rng, n, p):
    X = rng.normal(size=(n, p))
    X += 0.7 * np.roll(X, 1, axis=1) + 0.5 * rng.normal(size=(n, 1))
    z = X[:, rng.choice(p, 30, replace=False)] @ rng.normal(size=30)
    return np.asfortranarray(X), rng.random(n) < expit(2 * z / z.std() - 2.5)


def problems(rng):
    roles = {"n_causes": 100, "n_effects": 100, "n_confounded": 100}
    records = make_health_records(46_520, 14_587, **roles, random_state=rng)
    yield "codes", records.X.astype(float).tocsc(), records.y == 1
    yield "tall", *measurements(rng, 20_000, 200)
    yield "wide", *measurements(rng, 500, 5000)


def measured_problems(rng):
    """Yield the tables of `problems` and three more, with a y of which X explains about 60%."""
    tables = [(name, X) for name, X, _ in problems(rng)]
    few_codes = make_health_records(3000, 400, random_state=rng).X.astype(float).tocsc()
    tables += [("few codes", few_codes), ("small", measurements(rng, 500, 50)[0])]
    walks = rng.normal(size=(2000, 425)).cumsum(axis=1)
    tables += [("collinear", np.asfortranarray(walks[:, 25:] - walks[:, :-25]) / 5)]
    for name, X in tables:
        odds = np.sqrt(np.ravel((X != 0).sum(axis=0)))
        z = X[:, rng.choice(len(odds), 30, replace=False, p=odds / odds.sum())] @ rng.normal(
            size=30
        )
        yield name, X, z / z.std() + 0.8 * rng.normal(size=len(z))


def ours(X, y, c, alphas, tol=1e-6):
    options = {"penalty_weights": c, "standardize": False, "tol": tol}
    if len(alphas) == 1:
        kind = CausalLassoClassifier if y.dtype == bool else CausalLassoRegressor
        model = kind(alphas[0], **options).fit(X, y)
        return np.atleast_2d(model.coef_), model.intercept_
    _, coefs, intercepts = causal_lasso_path(X, y, alphas=alphas, **options)
    return coefs.T, intercepts


def liblinear_seconds(X, y, c, alphas, best):
    """liblinear has no penalty weights and no free intercept: rescaling stands in for both."""
    scaled = X @ sparse.diags_array(1 / c)
    if sparse.issparse(scaled):
        scaled.indices, scaled.indptr = scaled.indices.astype("i4"), scaled.indptr.astype("i4")

    def fit(tol):
        model = LogisticRegression(
            C=1 / (len(y) * alphas[0]), l1_ratio=1, solver="liblinear", tol=tol, random_state=0
        )
        model.set_params(intercept_scaling=100).fit(scaled, y)
        return model.coef_ / c, model.intercept_

    return fastest_passing(fit, [1e-3, 1e-4, 1e-5], (X, y, c, alphas), best)


def adelie_seconds(python, X, y, c, alphas, best):
    with tempfile.TemporaryDirectory() as folder:
        if sparse.issparse(X):
            sparse.save_npz(Path(folder, "X.npz"), sparse.csc_matrix(X))
        else:
            np.save(Path(folder, "X.npy"), X)
        np.savez(Path(folder, "task.npz"), y=y, c=c, alphas=alphas, best=best)
        worker = Path(__file__).with_name("lasso_adelie.py")
        return json.loads(subprocess.check_output([python, worker, folder]).splitlines()[-1])


def main(adelie, seed, outcome):
    rng = np.random.default_rng(seed)
    print(f"{'CPU ms':17}{'ours':>8}{'adelie':>10}{'liblinear':>11}{'our gap':>10}")
    for name, X, y in (problems if outcome == "labels" else measured_problems)(rng):
        c = np.where(rng.random(X.shape[1]) < 0.03, 0.02, rng.uniform(0.6, 1, X.shape[1]))
        top = np.abs(X.T @ (y - y.mean())).max() / len(y)
        for task, alphas in ("fit", [top / 200]), ("path", np.geomspace(top, top / 200, 50)):
            problem = X, y, c, np.asarray(alphas)
            best = objectives(problem, *ours(*problem, tol=1e-11))
            gap = np.max(objectives(problem, *ours(*problem)) / best - 1)
            times = [
                seconds(ours, *problem),
                adelie_seconds(adelie, *problem, best) if adelie else np.nan,
                liblinear_seconds(*problem, best) if task == "fit" and y.dtype == bool else np.nan,
            ]
            print(f"{name + ', ' + task:15}", *(f"{1e3 * t:9.1f}" for t in times), f"{gap:10.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adelie", metavar="PYTHON", help="an interpreter that has adelie")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--outcome", choices=["labels", "measurement"], default="labels")
    with threadpool_limits(1):
        main(**vars(parser.parse_args()))
