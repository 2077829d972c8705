"""Measure pivot_visits and count_codes: speed, bias of a borrowed time zero, and real tables.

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


def ward(seed, triggered, discharge, n=2000, hours=36):
    """Hourly severity, which falls over a stay, and a treatment that does nothing at all."""
    rng = np.random.default_rng(seed)
    severity = np.empty((n, hours))
    severity[:, 0] = rng.normal(size=n)
    for hour in range(1, hours):
        severity[:, hour] = 0.9 * severity[:, hour - 1] + rng.normal(0, 0.19**0.5, n)
    severity -= np.arange(hours) / hours
    leaves = rng.random((n, hours)) < discharge * expit(-4 - 1.5 * severity)
    present = np.cumsum(leaves, axis=1) - leaves == 0
    starts = present & (rng.random((n, hours)) < expit(-4 + 1.5 * triggered * severity))
    starts[:, :2] = starts[:, 25:] = False
    start = np.where(starts.any(axis=1), starts.argmax(axis=1), np.nan)
    subject, hour = np.nonzero(present)
    return pd.DataFrame(
        {"id": subject, "hour": hour, "severity": severity[present], "start": start[subject]}
    )


def estimated_effect(visits, rule):
    """Six hours on, by least squares, adjusted for severity at time zero and any drawn start."""
    if rule == "landmark":  # those who start at hour 4, against all who have not started by then
        visits = visits[~(visits["start"] < 4)].assign(now=lambda v: v["start"] == 4)
        options = {"start": 4, "treatment": "now"}
    else:
        static = ["start"] if rule == "sample" else []
        options = {"start": "start", "untreated_start": rule, "static": static}
    X, y = pivot_visits(
        visits, id="id", time="hour", outcome="severity", lookback=0, horizon=6, **options
    )
    seen = y["severity@6"].notna()
    design = X.assign(intercept=1)[seen].to_numpy(float)
    return np.linalg.lstsq(design, y["severity@6"][seen])[0][0]


def null_bias(n_seeds=100, rules=("sample", 0, "landmark")):
    print(f"\nEstimate of a null effect, in standard deviations: mean (SE) of {n_seeds} cohorts")
    for label, triggered, discharge in [
        ("starts at random", False, False),
        ("starts at random, the well leave", False, True),
        ("the sick start", True, False),
        ("the sick start, the well leave", True, True),
    ]:
        cohorts = (ward(seed, triggered, discharge) for seed in range(n_seeds))
        effects = pd.DataFrame([{r: estimated_effect(v, r) for r in rules} for v in cohorts])
        cells = [f"{rule!r}: {e.mean():+.3f} ({e.sem():.3f})" for rule, e in effects.items()]
        print(f"  {label:34}", *cells, sep="  ")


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
    null_bias()
    window_leak()
    time_count()
    if folder:
        time_pivot(folder)
        trials(folder)
