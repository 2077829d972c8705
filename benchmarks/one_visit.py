"""Individual effects on plain tables, and the standard deviation of a mean effect.

Run ``python benchmarks/one_visit.py PART [--seeds 1 2]``, with PART one of:

surfaces  the effects' error and coverage, beside a boosted X-learner
visits    the coverage of std_of="mean" where the outcome has four visits
useless   how often a drug that does nothing is recommended

The outcomes are those of response_surfaces.py. The surface was designed on seed 0, and the least
variance of an effect on seeds 10 to 69.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from response_surfaces import COHORTS, SURFACES, one_visit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_causal import CFODERegressor, inspection


def x_learner(X, y, new):
    """Kunzel et al. (2019), with boosted trees."""
    arm, X, new = X["treatment"] == 1, X.drop(columns="treatment"), new.drop(columns="treatment")

    def trees(rows, target):
        return HistGradientBoostingRegressor(random_state=0).fit(X[rows], target[rows])

    of_treated = trees(arm, y - trees(~arm, y).predict(X)).predict(new)
    of_others = trees(~arm, trees(arm, y).predict(X) - y).predict(new)
    chance = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, arm).predict_proba(new)
    return chance[:, 0] * of_treated + chance[:, 1] * of_others


def scores(model, X, truth):
    effect, std = model.predict_effect(X, return_std=True, std_of="mean")
    miss = effect - truth
    return {"error": np.sqrt(np.mean(miss**2)), "covered": np.mean(np.abs(miss) < 1.645 * std)}


def on_surfaces(seed):
    for k, surface in enumerate(SURFACES):
        data = one_visit(surface, list(COHORTS)[(k + seed) % len(COHORTS)], seed)
        n, start = min(int(0.8 * len(data.y)), 1000), time.process_time()
        X, y, new, truth = data.X[:n], data.y[:n], data.X[n:], data.effect[n:]
        model = CFODERegressor(random_state=seed).fit(X, y)
        row = {"seconds": time.process_time() - start} | scores(model, new, truth)
        yield surface, row | {"X-learner": np.sqrt(np.mean((x_learner(X, y, new) - truth) ** 2))}


def with_visits(surface, seed):
    """The effect builds up over four visits, and each subject has a level and a response unseen."""
    data, rng = one_visit(surface, "rotterdam", seed), np.random.default_rng(seed)
    level, response, *noise = 0.7 * rng.normal(size=(6, len(data.y)))
    onset, treated = np.array([0.4, 0.8, 1, 1]), data.X["treatment"].to_numpy()
    own = treated * (data.effect + response * (surface != "useless"))
    y = (data.untreated + level + noise).T + np.outer(own, onset)
    return data.X, y, np.outer(data.effect, onset)


def on_visits(seed):
    for surface in SURFACES:
        X, y, truth = with_visits(surface, seed)
        model = CFODERegressor(random_state=seed).fit(X[:400], y[:400])
        yield surface, scores(model, X[400:], truth[400:])


def on_useless(seed):
    data, (X, y, _) = one_visit("useless", "nhefs", seed), with_visits("useless", seed)
    for name, study in {"one visit": (data.X, data.y), "four visits": (X, y)}.items():
        model = CFODERegressor(random_state=seed).fit(study[0][:300], study[1][:300])
        new = study[0][300:]
        advice = inspection.recommend_treatment(model, new, time=1, greater_is_better=True)
        row = advice["decision"].value_counts(normalize=True, sort=False).to_dict()
        yield name, row | scores(model, new, 0)


if __name__ == "__main__":
    parts = {"surfaces": on_surfaces, "visits": on_visits, "useless": on_useless}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # of overlap, and of rare values that training lacked
    table = sum(pd.DataFrame(dict(parts[arguments.part](seed))).T for seed in arguments.seeds)
    table /= len(arguments.seeds)
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())
