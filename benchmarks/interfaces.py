"""Time and peak memory of every public function and method, beside its nearest peer.

    python benchmarks/interfaces.py [GROUP ...] [--match REGEX]

It needs Linux, and doc/benchmarks/interfaces.rst shows the rows that matter most. Peak memory is
the growth of the process during a call, so it includes what torch and liblinear allocate.
"""

import argparse
import ctypes
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial as call
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from lasso_speed import measurements
from lasso_timing import seconds
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import metrics as peer_metrics
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import KBinsDiscretizer
from threadpoolctl import threadpool_limits
from trajectories_scale import cohort, megabytes

import sklearn_causal as sc
from sklearn_causal import datasets, inspection, metrics, preprocessing
from sklearn_causal.detection import score_columns

MILLION = 1_000_000
SIZES = 1, 500, 5000  # subjects to forecast
COMPARISONS = {"predict_effect", "treatment_effects", "recommend_treatment", "overlap_report"}
WITH_STD = {"predict_uncertainty", "predict_interval", "sample_y"}
WITH_STD |= {"treatment_effects", "recommend_treatment"}
FORMS = {
    "C order": np.ascontiguousarray,
    "float32": lambda X: np.ascontiguousarray(X, np.float32),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": lambda X: pl.DataFrame(X, schema=[f"x{j}" for j in range(X.shape[1])]),
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_array,
}


class Case(NamedTuple):
    """A row of the table. A slow case runs once, after another has warmed up its code."""

    name: str
    given: str
    ours: Callable
    peer_name: str = ""
    peer: Callable | None = None
    slow: bool = False


def cost(function, slow):
    """Return the least CPU seconds of a few calls, and the megabytes that one adds."""
    first = np.inf if slow else seconds(function, repeats=1)
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would hide the growth
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, least = megabytes("VmRSS"), min(first, seconds(function, repeats=1))
    peak = megabytes("VmHWM") - before
    if repeats := min(int(0.15 / least), 30):
        least = min(least, seconds(function, repeats=repeats))
    return least, max(peak, 0)


def sized(X, form=""):
    return f"{' x '.join(f'{n:,}' for n in X.shape)} {form}".strip()


def labelled(n, p, form="C order"):
    """Counts of codes for a sparse form, and correlated measurements for any other."""
    if form in ("CSR", "CSC"):
        records = datasets.make_health_records(n, p, random_state=1)
        return FORMS[form](records.X.astype(float)), records.y
    X, y = measurements(np.random.default_rng(1), n, p)
    return FORMS[form](X), y


def in_turn(calls):
    return [function() for function in calls]


def repeated(X, n):
    return X[np.arange(n) % X.shape[0]]


def methods(model, X, given, peer, names, *args):
    """Yield each method beside the peer's: the one of that name, or the one after a colon."""
    for name in names.split():
        own, _, other = name.partition(":")
        theirs = getattr(peer, other or own, None)
        label = type(peer).__name__ + (f".{other}" if other else "")
        beside = (label, call(theirs, X, *args)) if theirs else ()
        ours = call(getattr(model, own), X, *args)
        yield Case(f"{type(model).__name__}.{own}", given, ours, *beside)


def reports(model, names):
    for name in names.split():
        given = f"{model.n_features_in_} columns"
        yield Case(f"{type(model).__name__}.{name}", given, getattr(model, name))


def fit(model, peer, X, y, form, slow=False):
    ours, theirs = call(model.fit, X, y), call(peer.fit, X, y)
    name = f"{type(model).__name__}.fit"
    return Case(name, sized(X, form), ours, type(peer).__name__, theirs, slow)


def plain_lasso(X, alpha=0.003):
    """Return the lasso without its detector, and liblinear on the same objective."""
    ours = sc.CausalLassoClassifier(alpha, penalty_weights=np.ones(X.shape[1]), standardize=False)
    C = 1 / (alpha * X.shape[0])
    return ours, LogisticRegression(C=C, l1_ratio=1, solver="liblinear", random_state=0)


def lasso():
    inputs = [(200, 30, "C order"), (200, 60, "CSR")]
    inputs += [(30_000, 900 if form[:2] == "CS" else 40, form) for form in FORMS]
    for n, p, form in inputs:
        X, y = labelled(n, p, form)
        yield fit(*plain_lasso(X), X, y, form)
    X, y = labelled(2000, 30)
    ours, peer = plain_lasso(X)
    yield fit(sc.CausalLassoClassifier(), peer, X, y, "with the detector")
    alphas = np.geomspace(0.1, 0.001, 20)
    path = call(sc.causal_lasso_path, X, y, alphas=alphas, penalty_weights=np.ones(30))
    each = [call(plain_lasso(X, alpha)[1].fit, X, y) for alpha in alphas]
    yield Case("causal_lasso_path", sized(X), path, "20 LogisticRegression", call(in_turn, each))
    stability = call(inspection.selection_stability, ours, X, y)
    halves = call(clone(peer).fit, X[::2], y[::2])
    yield Case(
        "selection_stability",
        sized(X),
        stability,
        "50 LogisticRegression",
        call(in_turn, [halves] * 50),
    )
    yield from reports(ours.fit(X, y), "summary")


def lasso_predictions():
    for form, convert in FORMS.items():
        X, y = labelled(2000, *((200, "CSR") if form[:2] == "CS" else (30,)))
        ours, peer = (model.fit(convert(X), y) for model in plain_lasso(X))
        for n in (1, MILLION) if form in ("C order", "pandas", "CSR") else (MILLION,):
            rows = convert(repeated(X, n))
            more = " predict decision_function predict_uncertainty" * (form == "C order")
            yield from methods(ours, rows, sized(rows, form), peer, "predict_proba" + more)
        if form == "C order":
            yield from methods(ours, rows, sized(rows, form), peer, "score", repeated(y, n))


def detector():
    information = call(mutual_info_classif, random_state=0)
    for n, p, form in (300, 30, "C order"), (5000, 40, "polars"), (5000, 200, "CSR"):
        X, y = labelled(n, p, form)
        ours, peer = sc.CausalityDetector(), SelectKBest(information)
        yield fit(ours, peer, X, y, form)
    X, y = labelled(2000, 30, "float32")
    for function, method in (sc.causal_scores, "pairwise"), (score_columns, "multivariate"):
        scores, theirs = call(function, X, y, method=method), call(information, X, y)
        yield Case(
            function.__name__, sized(X, f"float32, {method}"), scores, "mutual_info_classif", theirs
        )
    ours.set_params(threshold=np.median(sc.causal_scores(X, y))).fit(X, y)  # keeps half
    peer = SelectKBest(k=ours.get_support().sum()).fit(X, y)
    classifier = LogisticRegression().fit(X, y)
    for n in 1, MILLION:
        rows, given = repeated(X, n), f"{n:,} x 30 float32"
        yield from methods(ours, rows, given, peer, "transform")
        yield from methods(ours, peer.transform(rows), given, peer, "inverse_transform")
        yield from methods(ours, rows, given, classifier, "predict_proba predict_uncertainty")
    yield from reports(ours, "summary get_support get_feature_names_out")


def networks():
    X, y = labelled(2000, 60, "CSR")
    peer = MLPClassifier(early_stopping=True, random_state=0)
    for kind, own in (
        (sc.NonlinearCausalNet, "local_coefficients"),
        (sc.CausalHypothesisNet, "transform"),
    ):
        ours = kind(random_state=0).fit(X, y)
        yield fit(ours, peer.fit(X, y), X, y, "CSR", slow=True)
        for n, form in (1, "C order"), (100_000, "C order"), (100_000, "CSR"):
            rows = repeated(X if form == "CSR" else X.toarray(), n)
            more = f" predict_uncertainty {own}" * (form != "CSR")
            yield from methods(ours, rows, sized(rows, form), peer, "predict_proba" + more)
    yield from reports(ours, "summary get_feature_names_out")


def forecasts(model, X, peers, names, times=1, **options):
    """Yield the methods and functions ``names`` on few, usual and many rows, beside a peer.

    The peers accept no gaps, and are not charged for filling them. They predict once for each
    treatment compared, and ``times`` over for a forecast that is made visit by visit.
    """
    forest, process = peers
    for n in SIZES:
        rows = X.iloc[np.arange(n) % len(X)].reset_index(drop=True)
        filled = rows.astype(float).fillna(0)
        for name in names.split():
            own = getattr(model, name, None) or call(getattr(inspection, name), model)
            label = f"{type(model).__name__}.{name}" if hasattr(model, name) else name
            compares = name in COMPARISONS
            theirs, peer = call(forest.predict, filled), "extra trees"
            if name in WITH_STD:
                theirs, peer = call(process.predict, filled, True), "Gaussian process"
            count = times * (1 + compares)
            ours = call(own, rows, **options.get(name, {}))
            given = f"{n:,} x {X.shape[1]}" + f", {type(model).__name__}" * (label == name)
            yield Case(label, given, ours, f"{count} x {peer}", call(in_turn, [theirs] * count))


def forecasting_peers(X, y):
    peers = ExtraTreesRegressor(random_state=0), GaussianProcessRegressor(alpha=0.1)
    return [peer.fit(X.astype(float).fillna(0), np.nan_to_num(y)) for peer in peers]


def trajectories():
    X, y = cohort(500, n_visits=20)
    model = sc.CFODERegressor(max_iter=5, random_state=0).fit(X, y)
    names = "predict predict_uncertainty predict_interval predict_effect predict_propensity"
    names += " sample_y treatment_effects recommend_treatment overlap_report"
    advice = {"time": 5, "greater_is_better": True}
    yield from forecasts(model, X, forecasting_peers(X, y), names, recommend_treatment=advice)


def survival():
    data = datasets.make_heart_failure(500, random_state=1)
    model = sc.CFODESurvival(horizon=3, max_iter=5, random_state=0).fit(data.X, data.y)
    # The peers learn who was still followed at each of ten times, which costs what a curve does.
    followed = data.y["duration"].to_numpy()[:, None] > np.linspace(0.3, 3, 10)
    names = "predict predict_uncertainty predict_cumulative_incidence predict_effect"
    names += " predict_propensity treatment_effects"
    yield from forecasts(model, data.X, forecasting_peers(data.X, 1.0 * followed), names)


def schedules():
    data = datasets.make_anaemia(500, n_visits=6, random_state=1)
    model = sc.ScheduleRegressor(max_iter=5, random_state=0).fit(data.X, data.y)
    names = "predict predict_interval predict_effect predict_propensity"
    plan, peers = {"treatment": 40}, forecasting_peers(data.X, data.y.iloc[:, :2])
    options = dict.fromkeys(names.split(), plan) | {"predict_effect": plan | {"baseline": 0}}
    yield from forecasts(model, data.X, peers, names, times=6, **options)
    ours = call(inspection.compare_plans, model, data.X, {"low": 20, "high": 60}, subject=0)
    yield Case("compare_plans", "1 subject", call(ours, outcome="hb", greater_is_better=True))


def analyses():
    for n in 200, 1000, 10_000:
        X, y = (table.fillna(0) for table in cohort(n, n_visits=5))
        y, arms = y.iloc[:, -1], (X["treatment"], ~X["treatment"])
        each = [call(cross_val_predict, Ridge(), X[arm], y[arm]) for arm in arms]
        each.append(call(cross_val_predict, LogisticRegression(), X.iloc[:, :-1], arms[0]))
        peer = "3 x cross_val_predict", call(in_turn, each)
        for function, model in [
            (inspection.average_treatment_effect, Ridge()),
            (inspection.effect_analysis, "auto"),
        ]:
            ours = call(function, model, X, y)
            yield Case(function.__name__, f"{n:,} subjects", ours, *peer, slow=n > 200)


def displays():
    trial = datasets.make_oscillator(100, confounding=0, random_state=1)
    model = sc.CFODERegressor(max_iter=5, random_state=0).fit(trial.X, trial.y)
    X, y = labelled(500, 30)

    def draw(display, *args, **options):
        display.from_estimator(*args, **options, ax=Figure().subplots())

    for display, args, options in [
        (inspection.TrajectoryDisplay, (model, trial.X, trial.y), {"subject": 0}),
        (inspection.EffectDisplay, (Ridge(), trial.X, trial.y), {}),
        (inspection.RetentionDisplay, (model, trial.X, trial.y), {}),
        (inspection.OverlapDisplay, (model, trial.X), {}),
        (inspection.CausalScoreDisplay, (sc.CausalityDetector().fit(X, y), X, y), {}),
        (inspection.CoefficientPathDisplay, (plain_lasso(X)[0].fit(X, y), X, y), {}),
    ]:
        yield Case(display.__name__, sized(args[1]), call(draw, display, *args, **options))


def tables():
    rng = np.random.default_rng(1)
    for n in 200, MILLION:
        columns = {"id": np.arange(n) // 10, "day": np.arange(n) % 10 - 5, "bp": rng.normal(size=n)}
        columns["code"] = rng.zipf(1.5, n) % 100
        order = rng.permutation(n)
        columns = {name: values[order] for name, values in columns.items()}
        rows = pd.DataFrame(columns)
        for form, table in ("pandas", rows), ("polars", pl.DataFrame(columns)):
            ours = call(preprocessing.pivot_visits, table, id="id", time="day", outcome="bp")
            peer = call(rows.pivot_table, "bp", "id", "day")
            yield Case("pivot_visits", f"{n:,} rows, {form}", ours, "pivot_table", peer)
            ours = call(preprocessing.count_codes, table, id="id", code="code")
            peer = call(rows.pivot_table, index="id", columns="code", aggfunc="size", fill_value=0)
            yield Case("count_codes", f"{n:,} rows, {form}", ours, "pivot_table", peer)
    counts = rng.poisson(0.5, (1000, 10)).astype(float)
    for n, form in (1, "C order"), *((MILLION, f) for f in ("C order", "float32", "polars", "CSR")):
        ours, peer = preprocessing.LogBinner(), None
        X = FORMS[form](repeated(counts, n))
        if form != "CSR":
            peer = KBinsDiscretizer(16, encode="ordinal", strategy="uniform")
            peer.fit(FORMS[form](counts))
        if n > 1 and form == "C order":
            yield fit(ours, peer, X, None, form)
        yield from methods(ours.fit(X), X, sized(X, form), peer, "transform")


def scores():
    rng = np.random.default_rng(1)
    rmse, r2 = peer_metrics.root_mean_squared_error, peer_metrics.r2_score
    curve = peer_metrics.precision_recall_curve
    for n, form in (20, "C order"), (MILLION, "C order"), (MILLION, "pandas"):
        truth, guess = rng.normal(size=(2, n, 4))
        if form == "pandas":
            truth = pd.DataFrame(truth).add_prefix("bp@1")
        pairs = (metrics.masked_rmse, rmse), (metrics.masked_r2_score, r2), (metrics.pehe, rmse)
        for ours, peer in pairs[: 2 if form == "pandas" else 3]:
            timed = call(ours, truth, guess), peer.__name__, call(peer, truth, guess)
            yield Case(ours.__name__, sized(truth, form), *timed)
    for n in 20, MILLION:
        truth, guess, doubt = *rng.normal(size=(2, n)), rng.random(n)
        for ours, peer in [
            (call(metrics.retention_curve, truth, guess, doubt), curve),
            (
                call(metrics.false_discovery_curve, truth, guess, doubt, greater_is_better=True),
                curve,
            ),
            (call(metrics.causality_score, truth > 0, doubt), peer_metrics.average_precision_score),
        ]:
            theirs = call(peer, truth > 0, doubt)
            yield Case(ours.func.__name__, f"{n:,}", ours, peer.__name__, theirs)


def simulators():
    for n in 10, 10_000:
        for make in (
            datasets.make_oscillator,
            datasets.make_cardiovascular,
            datasets.make_dexamethasone,
        ):
            yield Case(make.__name__, f"{n:,}", call(make, n, random_state=1))
    for n in 100, 100_000:
        ours = call(datasets.make_health_records, n, random_state=1)
        peer = call(make_classification, n, 200, random_state=1)
        yield Case("make_health_records", f"{n:,} x 200", ours, "make_classification", peer)


# VmHWM, since getrusage would report the parent's peak.
NEW_PROCESS = """
{code}
import time
status = open("/proc/self/status").read()
print(time.process_time(), int(status.split("VmHWM:")[1].split()[0]) / 1024)
"""
FIRST_FIT = """
import numpy as np
from {module} import {name}
rng = np.random.default_rng(1)
X = rng.normal(size=(500, 10))
{name}().fit(X, X[:, 0] > rng.logistic(size=500)).predict_proba(X)
"""


def start_up(wanted):
    """Yield the rows for new processes, which import a copy of the package with no caches."""

    def run(code, **environment):
        command = [sys.executable, "-c", NEW_PROCESS.format(code=code)]
        kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        printed = subprocess.check_output(command, cwd=folder, env=kept | environment, text=True)
        return tuple(map(float, printed.split()))

    with tempfile.TemporaryDirectory() as folder:
        package, ignore = Path(folder, "sklearn_causal"), shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(sc.__file__).parent, package, ignore=ignore)
        # A file in the way stops even root from writing a cache, which permissions would not.
        blocks = [path.parent / "__pycache__" for path in package.rglob("__init__.py")]
        for block in blocks:
            block.touch()
        homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocks[0]))
        first_fit = FIRST_FIT.format(module="sklearn_causal", name="CausalLassoClassifier")
        peer = run(FIRST_FIT.format(module="sklearn.linear_model", name="LogisticRegression"))
        name = "Import, fit and predict"
        if wanted(name, given := "lasso, read-only package and home"):
            yield row(name, given, run(first_fit, **homes), "LogisticRegression", peer)
        for block in blocks:
            block.unlink()
        if wanted(name, "lasso"):
            for given in "lasso, empty cache", "lasso, warm cache":
                yield row(name, given, run(first_fit), "LogisticRegression", peer)
        for given in "__version__", "CausalLassoClassifier", "CFODERegressor":
            if wanted("Import", given):
                yield row("Import", given, run(f"from sklearn_causal import {given}"))


def row(name, given, ours, peer_name="", peer=None):
    milliseconds = f"{1e3 * ours[0]:,.{0 if ours[0] >= 0.01 else 2}f}"
    beside = ("", "") if peer is None else (f"{ours[0] / peer[0]:.2f}", f"{peer[1]:.0f}")
    return " | ".join([name, given, milliseconds, f"{ours[1]:.0f}", peer_name, *beside]).rstrip()


def measure(group, wanted):
    for case in group():
        if wanted(case.name, case.given):
            ours, peer = cost(case.ours, case.slow), case.peer and cost(case.peer, case.slow)
            yield row(case.name, case.given, ours, case.peer_name, peer)


if __name__ == "__main__":
    timed = lasso, lasso_predictions, detector, networks, trajectories, survival, schedules
    timed += analyses, displays, tables, scores
    groups = {group.__name__: call(measure, group) for group in (*timed, simulators)}
    groups["start_up"] = start_up
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(groups))
    parser.add_argument("--match", default="", help="only the rows whose call or input matches")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(groups):
        parser.error(f"No group is named {', '.join(sorted(unknown))}.")
    warnings.simplefilter("ignore")  # barely trained models warn, as they should
    print("Call | Input | ms | MB | Peer | Ratio | Peer's MB")
    with threadpool_limits(1):
        for name in arguments.groups or groups:
            for line in groups[name](lambda *words: re.search(arguments.match, " ".join(words))):
                print(line, flush=True)
    print(f"{time.process_time() + sum(os.times()[2:4]):.0f} CPU seconds in all", file=sys.stderr)
