"""Accuracy, causality, time and memory of the two networks.

    python benchmarks/causal_nets.py [PART ...] [--data FOLDER]

The parts are default, simulated, published, ablation, additive, uncertainty, speed and large.
FOLDER holds diabetic_data.csv.zip (Strack et al. 2014, UCI Machine Learning Repository), and adds
the real codes. "Penalty off" is causal_strength=0, where every column pays the same.
"""

import argparse
import itertools
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from joblib import hash as content_hash
from real_data import diabetes
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

from sklearn_causal import (
    CausalHypothesisNet,
    CausalLassoClassifier,
    NonlinearCausalNet,
    causal_scores,
)
from sklearn_causal.datasets import make_health_records
from sklearn_causal.metrics import causality_score

SEEDS = range(5)
N_TRAIN, N_TEST = 10_000, 20_000
NETS = NonlinearCausalNet, CausalHypothesisNet
SCORES = {}


def detector(X, y):
    """The default detector, run once for the models that only need it to score the columns."""
    key = content_hash((X, y))
    if key not in SCORES:
        SCORES[key] = causal_scores(X, y)
    return SCORES[key]


def measurements(n, interactions, seed):
    """Forty continuous columns in assorted units: two pairs of thresholds, and a product."""
    graph, rng = np.random.default_rng(seed).spawn(2)
    C = rng.normal(size=(n, 10))
    C[:, [1, 7]] += 0.5 * C[:, [0, 6]]
    corners = (C[:, 0] > 0.3) * (C[:, 1] > 0) * 2.5 + (C[:, 2] > 0) * (C[:, 3] < -0.2) * 2.5
    joint = corners + C[:, 4] * C[:, 5] if interactions else 0.5 * C[:, :6].sum(axis=1)
    risk = expit(joint + C[:, 6:] @ [0.6, -0.5, 0.5, 0.4] - 2)
    y = rng.random(n) < risk
    others = rng.normal(size=(n, 30))
    others[:, :6] += y[:, None] * graph.uniform(0.7, 1.5, 6)
    others[:, 6:10] += C[:, [0, 2, 6, 8]]
    X = (np.hstack([C, others]) + graph.choice([0, 5], 40)) * graph.uniform(0.1, 30, 40)
    role = np.repeat(["cause", "effect", "confounded", "background"], [10, 6, 4, 20])
    planted = [(0, 1), (2, 3), (4, 5)] if interactions else []
    return Bunch(
        X=X, y=y, probability=risk, role=role, is_cause=role == "cause", conjunctions=planted
    )


def codes(n, n_conjunctions, size, seed):
    return make_health_records(
        n, n_conjunctions=n_conjunctions, conjunction_size=size, random_state=seed
    )


PROBLEMS = {
    "codes, 4 pairs": lambda n, seed: codes(n, 4, 2, seed),
    "codes, 3 triples": lambda n, seed: codes(n, 3, 3, seed),
    "codes, additive": lambda n, seed: codes(n, 0, 2, seed),
    "continuous, 3 pairs": lambda n, seed: measurements(n, True, seed),
    "continuous, additive": lambda n, seed: measurements(n, False, seed),
}
INTERACTIONS = [name for name in PROBLEMS if "additive" not in name]


def measure(model, data, seed):
    """Fit on the first rows, and measure on the rest."""
    elapsed = seconds(model.fit, data.X[:N_TRAIN], data.y[:N_TRAIN])
    X, y, effect = data.X[N_TRAIN:], data.y[N_TRAIN:], data.role == "effect"
    X = X.toarray() if sparse.issparse(X) else X.copy()
    found = {"AUC": roc_auc_score(y, model.decision_function(X)), "seconds": elapsed}
    if isinstance(model, CausalHypothesisNet):
        joint = {columns for columns in model.hypotheses_ if len(columns) > 1}
        causal = [data.is_cause[list(columns)].all() for columns in model.hypotheses_]
        importance = model.summary()["importance"]
        found["planted found"] = len(joint & set(data.conjunctions))
        found["others found"] = len(joint - set(data.conjunctions))
        found["causality"] = causality_score(causal, importance, k=min(10, len(causal)))
    else:
        coef = model.coef_ if hasattr(model, "coef_") else model.local_coefficients(X)
        mass = np.abs(coef).mean(axis=0) * X.std(axis=0)
        found["mass on causes"] = mass[data.is_cause].sum() / mass.sum()
    X[:, effect] = np.random.default_rng(seed).permutation(X[:, effect])
    return found | {"shuffle cost": found["AUC"] - roc_auc_score(y, model.decision_function(X))}


def simulated():
    for name, draw in PROBLEMS.items():
        rows = []
        for seed in SEEDS:
            data = draw(N_TRAIN + N_TEST, seed)
            truth = roc_auc_score(data.y[N_TRAIN:], data.probability[N_TRAIN:])
            models = {"lasso": CausalLassoClassifier(detector=detector)}
            for label, net in zip(("nonlinear", "hypotheses"), NETS, strict=True):
                models[label] = net(random_state=seed)
                models[f"{label}, penalty off"] = net(
                    causal_strength=0, detector=detector, random_state=seed
                )
            # What the network can do when the detector is right.
            known = np.where(data.role == "effect", np.inf, 1)
            models["lasso, effects forbidden"] = CausalLassoClassifier(penalty_weights=known)
            models["nonlinear, effects forbidden"] = NonlinearCausalNet(
                penalty_weights=known, random_state=seed
            )
            rows.append({"model": "true causes", "AUC": truth})
            rows += [{"model": key} | measure(model, data, seed) for key, model in models.items()]
        table = pd.DataFrame(rows).groupby("model", sort=False).mean()
        auc = table["AUC"]
        for kind in ("", ", effects forbidden") if data.conjunctions else ():
            gain = auc[f"nonlinear{kind}"] - auc[f"lasso{kind}"]
            gap = auc["true causes"] - auc[f"lasso{kind}"]
            table.loc[f"nonlinear{kind}", "gap closed"] = gain / gap
        print(f"\n{name}\n{table.round(3).to_string(na_rep='')}", flush=True)


def compare(title, models):
    """Print mean measures of ``models(data, seed)``, and how often each beats the first's AUC."""
    rows = []
    for name, seed in itertools.product(INTERACTIONS, SEEDS):
        data = PROBLEMS[name](N_TRAIN + N_TEST, seed)
        found = {key: measure(model, data, seed) for key, model in models(data, seed).items()}
        first = next(iter(found.values()))["AUC"]
        rows += [{"data": name, "model": k, "wins": v["AUC"] > first} | v for k, v in found.items()]
    table = pd.DataFrame(rows).groupby(["data", "model"], sort=False).mean()
    print(f"\n{title}\n{table.round(3).to_string(na_rep='')}", flush=True)


def default():
    """Set the default networks beside the default lasso."""

    def models(data, seed):
        nets = {net.__name__: net(random_state=seed) for net in NETS}
        return {"lasso": CausalLassoClassifier()} | nets

    compare("The defaults", models)


def published():
    """Set the paper's models beside a lasso with the paper's detector and weights."""
    for timed in False, True:

        def models(data, seed, timed=timed):
            timing = dict(enumerate(np.where(data.role == "effect", "after", "before").tolist()))
            options = {"timing": timing if timed else None}
            lasso = CausalLassoClassifier(detector="pairwise", causal_strength="paper", **options)
            nets = {net.__name__: net.as_published(random_state=seed, **options) for net in NETS}
            return {"lasso": lasso} | nets

        compare(f"As published, {'with' if timed else 'without'} timing", models)


def ablation():
    """Switch off one part of the default at a time."""
    shared = [{}, {"screen": False}, {"rescore_pairs": False}]
    own = [{"penalty": "local"}, {"squash": False}], [{"max_updates": 1}]
    for net, changes in zip(NETS, own, strict=True):

        def models(data, seed, net=net, changes=shared + changes):
            return {str(change): net(random_state=seed, **change) for change in changes}

        compare(net.__name__, models)


def cohort(kind, n, seed):
    """Draw X and y. The columns are independent, and none is an effect of the label."""
    rng = np.random.default_rng([seed, n, 1])
    X = rng.normal(size=(n, 200 if kind == "idle columns" else 12))
    a, b, c, d, e = X[:, :5].T
    corner = (a > 0.2) & (b < 0.3)
    if kind == "three classes":
        utility = np.column_stack([0 * a, 2.2 * corner - 0.5, 0.9 * c - 0.4 * d])
        return X, (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    if kind == "sparse codes":
        X = sparse.csr_array(1.0 * (rng.random((n, 400)) < np.geomspace(0.3, 0.003, 400)))
        pair = X[:, [1, 4]].sum(axis=1) == 2
        return X, 1.8 * pair + X[:, 8::14] @ np.resize([1, -0.7, 0.6], 28) + rng.logistic(
            size=n
        ) > 2
    log_odds = {
        "conjunction": 2.4 * corner + 0.7 * c - 0.3 * d - 1,
        "curves": 0.6 * a**2 + np.tanh(3 * b) + 0.6 * c * d - 1,
        "rare events": 1.4 * corner + 0.8 * c + 0.4 * d - 4.4,
    }.get(kind, 1.1 * a - 0.8 * b + 0.5 * c + 0.35 * d - 0.2 * e)
    return X, log_odds + rng.logistic(size=n) > 0


GIVEN, DEFAULT, TIMED = "weights of 1", "default", 'timing="before"'
COHORTS = [
    *(("conjunction", n, GIVEN) for n in (150, 600, 5000)),
    *(("linear", n, GIVEN) for n in (200, 2000)),
    ("curves", 1500, GIVEN),
    ("sparse codes", 3000, GIVEN),
    ("rare events", 3000, GIVEN),
    ("idle columns", 500, GIVEN),
    ("three classes", 500, GIVEN),
    ("conjunction", 300, DEFAULT),
    ("conjunction", 2000, DEFAULT),
    ("linear", 500, DEFAULT),
    ("linear", 500, TIMED),
]


def spread_ratios(fits, new):
    """Return stated over true deviation: overall, and its 10th and 90th percentile over rows."""
    risks = np.array([fit.predict_proba(new) for fit in fits])
    likeliest = risks.mean(axis=0).argmax(axis=1)
    spread = risks[:, np.arange(len(likeliest)), likeliest].var(axis=0, ddof=1)
    # A deviation is that of the predicted class, which past two classes may be another one.
    same = (risks.argmax(axis=2) == likeliest) | (risks.shape[2] == 2)
    stated = np.array([fit.predict_uncertainty(new) ** 2 for fit in fits])
    stated = (stated * same).sum(axis=0) / same.sum(axis=0)
    by_row = np.quantile(np.sqrt(stated / spread), [0.1, 0.9])
    return np.sqrt(stated.mean() / spread.mean()), *by_row


def uncertainty(cohorts=COHORTS):
    """Compare the stated deviation with that between fits to 16 fresh samples."""
    print(
        "\nStated / true deviation (10th to 90th percentile of rows): lasso, nonlinear, hypotheses"
    )
    for kind, n, setting in cohorts:
        new, cells = cohort(kind, 400, 99)[0], []
        options = {GIVEN: {"penalty_weights": np.ones(new.shape[1])}, TIMED: {"timing": "before"}}
        for model in CausalLassoClassifier(), *(net(random_state=0) for net in NETS):
            model.set_params(**options.get(setting, {}))
            fits = [clone(model).fit(*cohort(kind, n, seed)) for seed in range(16)]
            cells.append("{:.2f} ({:.2f} to {:.2f})".format(*spread_ratios(fits, new)))
        print(f"{kind:15}{n:5}  {setting:17}", *cells, sep="  ", flush=True)


def additive():
    """Set the networks beside the lasso where it is the right model."""
    tables = {
        "200 weak codes": (8000, lambda rng, n: 1.0 * (rng.random((n, 200)) < 0.1), 0.7),
        "3,000 sparse codes": (8000, lambda rng, n: codes_at_random(rng, n, 3000), 0.5),
        "150 weak measurements": (2000, lambda rng, n: rng.normal(size=(n, 150)), 0.15),
        "10 skewed columns": (500, lambda rng, n: rng.lognormal(size=(n, 10)), 0.5),
        "10 measurements": (100, lambda rng, n: rng.normal(size=(n, 10)), 0.7),
    }
    print("\nMean AUC of the lasso, and each network's mean and least lead, with weights of 1")
    for name, (n, draw, size) in tables.items():
        aucs = []
        for seed in SEEDS:
            X = draw(rng := np.random.default_rng(seed), n + N_TEST)
            log_odds = X @ rng.normal(0, size, X.shape[1])
            y = log_odds - log_odds.mean() + rng.logistic(size=n + N_TEST) > 0
            models = CausalLassoClassifier(), *(net(random_state=seed) for net in NETS)
            for model in models:
                model.set_params(penalty_weights=np.ones(X.shape[1])).fit(X[:n], y[:n])
            aucs.append([roc_auc_score(y[n:], model.decision_function(X[n:])) for model in models])
        lasso, *nets = np.transpose(aucs)
        leads = (f"{np.mean(auc - lasso):+.3f} ({np.min(auc - lasso):+.3f})" for auc in nets)
        print(f"{name:24}{n:5}  {lasso.mean():.3f}", *leads, sep="  ", flush=True)


def codes_at_random(rng, n, n_codes):
    return sparse.random_array((n, n_codes), density=0.01, rng=rng, format="csr").sign()


def seconds(function, *args):
    start = time.process_time()
    function(*args)
    return time.process_time() - start


def speed():
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(f"\nCPU seconds for a default fit\n{'':32}{'MLP':>8}{'nonlinear':>11}{'hypotheses':>12}")
    sizes = [("codes, 4 pairs", 10_000), *(("continuous, 3 pairs", n) for n in (10_000, 2000, 300))]
    for name, n in sizes:
        times = []
        for seed in range(3):
            data = PROBLEMS[name](n, seed)
            X = data.X if sparse.issparse(data.X) else StandardScaler().fit_transform(data.X)
            models = [model(random_state=seed) for model in (MLPClassifier, *NETS)]
            times.append([seconds(model.fit, X, data.y) for model in models])
        label = f"{name}, {n:,} rows"
        print("{:32}{:8.2f}{:11.2f}{:12.2f}".format(label, *np.median(times, axis=0)), flush=True)


def large_fit(model):
    roles = {"n_causes": 100, "n_effects": 100, "n_confounded": 100, "n_conjunctions": 4}
    data = make_health_records(46_520, 14_587, **roles, random_state=0)
    elapsed = seconds(model.fit, data.X, data.y)
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def large():
    print("\n46,520 x 14,587 codes, each in a new process")
    for model in *(net(random_state=0) for net in NETS), MLPClassifier(max_iter=1):
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            elapsed, peak = pool.submit(large_fit, model).result()
        print(f"{model!r:40}{elapsed:6.1f} CPU s, peak {peak:.2f} GB", flush=True)


def real(folder):
    data, rows = diabetes(folder), []
    X, y = data.X.astype(float), data.y
    for seed, (train, test) in enumerate(GroupKFold(5).split(X, y, data.groups)):
        for label, strength in ("default", 1), ("penalty off", 0):
            options = {"causal_strength": strength} | ({} if strength else {"detector": detector})
            row = {"penalty": label}
            for model in CausalLassoClassifier(), *(net(random_state=seed) for net in NETS):
                model.set_params(**options).fit(X[train], y[train])
                row[type(model).__name__] = roc_auc_score(y[test], model.decision_function(X[test]))
            rows.append(row)
    table = pd.DataFrame(rows).groupby("penalty").mean().round(4)
    print(f"\nAUC for death on the diabetes codes, five folds by patient\n{table.to_string()}")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (default, simulated, published, ablation, additive, uncertainty, speed, large)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--data", metavar="FOLDER")
    arguments = parser.parse_args()
    for part in arguments.parts or ([] if arguments.data else parts):
        parts[part]()
    if arguments.data:
        real(arguments.data)
