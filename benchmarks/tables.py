"""Measure pivot_visits and count_codes: speed, bias under staggered starts, and real tables.

Run ``python benchmarks/tables.py [DATA_FOLDER]``. Without the folder, only the simulations run.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import real_data
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_causal.datasets import make_health_records
from sklearn_causal.inspection import average_treatment_effect
from sklearn_causal.metrics import masked_rmse
from sklearn_causal.preprocessing import count_codes, pivot_visits


def cpu_seconds(function, *args, **kwargs):
    """The best of three runs."""
    spent = []
    for _ in range(3):
        began = time.process_time()
        function(*args, **kwargs)
        spent.append(time.process_time() - began)
    return min(spent)


def time_pivot(folder):
    path = Path(folder, "physionet2012_seta.parquet")
    rows = pd.read_parquet(path)
    peer = cpu_seconds(rows.pivot_table, "value", ["id", "minute"], "var")
    print(f"\npivot_visits on {len(rows):,} rows, against pivot_table's {peer:.2f} s")
    options = {"id": "id", "time": "minute", "variable": "var", "value": "value", "start": 1440}
    names = sorted(set(rows["var"]))
    later = sorted(set(rows.query("minute > 1440")["var"]))
    everything = {"outcome": later, "covariates": names}
    for label, table, more in [
        ("every row used, exact times", rows, everything),
        ("every row used, hourly", rows, everything | {"resolution": 60}),
        ("heart rate from all histories", rows, {"outcome": "HR", "covariates": names}),
        ("every row used, exact times, from polars", pl.read_parquet(path), everything),
    ]:
        print(f"  {label:40} {cpu_seconds(pivot_visits, table, **options, **more) / peer:.2f}")


def time_count():
    data = make_health_records(46_500, 14_587, random_state=0)
    cells = data.X.tocoo()
    days = np.random.default_rng(0).integers(-1000, 100, cells.nnz)
    events = pd.DataFrame({"id": cells.row, "code": data.feature_names[cells.col], "day": days})

    def by_hand():
        window = events[events["day"].between(-540, -1)].drop_duplicates()
        return CountVectorizer(analyzer=list).fit_transform(window.groupby("id")["code"].agg(list))

    peer = cpu_seconds(by_hand)
    ours = cpu_seconds(
        count_codes, events, id="id", code="code", time="day", index_time=0, lookback=540
    )
    print(f"\ncount_codes on {len(events):,} events, against CountVectorizer's {peer:.2f} s")
    print(f"  {ours / peer:.2f}")


def ward(seed, triggered, discharge, benefit, n=2000, hours=36):
    """Hourly severity, which falls over a stay, and a drug that lowers it by `benefit` an hour.

    Also returns the true effect six hours on, among those who start, of starting when they did
    rather than not then. They would have started at the next hour that their severity prompted it.
    """
    rng = np.random.default_rng(seed)
    untreated = np.empty((n, hours))
    untreated[:, 0] = rng.normal(size=n)
    for hour in range(1, hours):
        untreated[:, hour] = 0.9 * untreated[:, hour - 1] + rng.normal(0, 0.19**0.5, n)
    untreated -= np.arange(hours) / hours
    prompts = rng.random((n, hours)) < expit(-4 + 1.5 * triggered * untreated)
    prompts[:, :2] = prompts[:, 25:] = False
    start, second = (np.sum(prompts.cumsum(axis=1) < k, axis=1) for k in (1, 2))

    def relief(hours_on):
        return benefit * (1 - 0.9 ** np.maximum(hours_on, 0)) / 0.1

    severity = untreated - relief(np.arange(hours) - start[:, None])
    leaves = rng.random((n, hours)) < discharge * expit(-4 - 1.5 * severity)
    present = np.cumsum(leaves, axis=1) - leaves == 0
    started = start < present.sum(axis=1)
    truth = np.mean(relief(start + 6 - second)[started]) - relief(6)
    subject, hour = np.nonzero(present)
    start = np.where(started, start, np.nan)[subject]
    visits = {"id": subject, "hour": hour, "severity": severity[present], "start": start}
    return pd.DataFrame(visits), truth


def estimated_effect(visits, untreated_start):
    """Return the effect on the treated six hours on, and its 95% interval."""
    X, y = pivot_visits(
        visits,
        id="id",
        time="hour",
        outcome="severity",
        start="start",
        untreated_start=untreated_start,
        lookback=0,
        horizon=6,
    )
    effects = average_treatment_effect(RidgeCV(), X, y, population="treated", n_repeats=1)
    return effects[["effect", "lower", "upper"]].iloc[-1].to_numpy()


def staggered_bias(n_seeds=20):
    print(f"\nStaggered starts, {n_seeds} cohorts: truth; mean error (SE) and intervals that cover")
    for label, triggered, discharge, benefit in [
        ("useless, the sick start", True, False, 0),
        ("useless, and the well leave", True, True, 0),
        ("useful, the sick start", True, False, 0.1),
        ("useful, and the well leave", True, True, 0.1),
    ]:
        cohorts = [ward(seed, triggered, discharge, benefit) for seed in range(n_seeds)]
        truth, cells = np.mean([truth for _, truth in cohorts]), []
        for rule, some in [(None, cohorts), (0, cohorts[:4])]:  # four show the bias of the second
            effect, lower, upper = np.transpose([estimated_effect(v, rule) for v, _ in some])
            error, covered = pd.Series(effect - truth), np.sum((lower < truth) & (truth < upper))
            cells.append(f"{rule}: {error.mean():+.3f} ({error.sem():.3f}) {covered}")
        print(f"  {label:30} {truth:+.3f}", *cells, sep="  ", flush=True)


def window_leak(n=20_000):
    """The AUC of a yearly check-up's count, which has nothing to do with the disease."""
    rng = np.random.default_rng(0)
    onset, end = pd.Series(rng.exponential(30, n)), pd.Series(rng.uniform(0, 10, n))
    is_case = onset < end
    events = pd.DataFrame({"id": np.arange(n).repeat(10), "year": np.tile(np.arange(10), n)})
    print("\nAUC of a code unrelated to the label (0.5 is right)")
    for label, options in [
        ("controls dated by the end of follow-up", {"index_time": onset.where(is_case, end)}),
        ("controls dated by the cases", {"index_time": onset[is_case], "observed_until": end}),
    ]:
        codes = count_codes(events.assign(code="a"), id="id", code="code", time="year", **options)
        auc = roc_auc_score(is_case[codes.subjects], codes.X.sum(axis=1))
        print(f"  {label:40} {auc:.3f}, {len(codes.subjects):,} of {n:,} subjects")


def ridge_rmse(X, y, per_arm):
    """Five folds; a ridge for each column of y, fitted on the subjects who have it."""
    features, outcomes = pd.get_dummies(X).to_numpy(float), y.to_numpy()
    group = pd.factorize(X["treatment"])[0] * per_arm
    model = make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(-2, 4, 13)))
    predicted = np.zeros(y.shape)
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        for j, arm in np.ndindex(y.shape[1], group.max() + 1):
            rows = train[(group[train] == arm) & ~np.isnan(outcomes[train, j])]
            new = test[group[test] == arm]
            predicted[new, j] = model.fit(features[rows], outcomes[rows, j]).predict(features[new])
    return masked_rmse(y, predicted)


def trials(folder):
    print("\nRidge RMSE: one model, and one for each arm")
    for load in (real_data.opt, real_data.actg175, real_data.antidepressant, real_data.physionet):
        X, y = load(folder)
        errors = [f"{ridge_rmse(X, y, per_arm):.4g}" for per_arm in (False, True)]
        print(f"  {load.__name__:16} {len(X):5} subjects", *errors, sep="  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="the folder with the real data")
    folder = parser.parse_args().folder
    warnings.filterwarnings("ignore", "Left out")
    staggered_bias()
    window_leak()
    time_count()
    if folder:
        time_pivot(folder)
        trials(folder)
