"""Fit the coefficients that turn the detector's witnesses into probabilities.

    pip install --no-deps pgmpy==1.0.0
    python benchmarks/detector_calibration.py [CACHE_FOLDER]

It prints the value of ``FITTED`` in sklearn_causal/detection/_calibration.py. Real tasks have most
of the weight. Simulations fill in the kinds of table that they lack: designed experiments, and
many discrete columns with thousands of rows. The held-out tasks take no part.
"""

import sys
from itertools import chain

import numpy as np
import pandas as pd
from joblib import Memory
from planted_causes import planted
from real_tasks_development import development
from real_tasks_earlier import earlier_only
from real_tasks_hard_health import hard_health
from real_tasks_hard_other import hard_other
from real_tasks_plain import plain
from scipy.optimize import minimize
from simulated_tasks import designed, from_networks, from_prior
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from sklearn_causal._validation import AFTER, BEFORE, Variables
from sklearn_causal.detection import _calibration as calibration
from sklearn_causal.detection._conditional import Conditional
from sklearn_causal.detection._witnesses import hear

# Each source of tasks, with its weight without timing and with it.
SOURCES = {
    "hard": (lambda: chain(hard_health(), hard_other()), 1.2, 0.6),
    "earlier": (earlier_only, 0, 0.4),
    "plain": (lambda: chain(development(), plain()), 0.5, 0),  # they name no by-standers
    "planted": (planted, 0, 1.5),
    "planted amounts": (lambda: (t._replace(y=t.amount) for t in planted(8, seed=1)), 0, 0.5),
    "mediated": (lambda: planted(4, seed=2, mediated=True), 0, 0.2),
    "designed": (designed, 0.3, 0.15),
    "networks": (lambda: from_networks("andes barley diabetes mildew munin1 pigs"), 0.15, 0.15),
    "graphs": (lambda: from_prior("graphs", 100), 0.15, 0.15),
    "codes": (lambda: from_prior("codes", 40), 0.12, 0.1),
    "panels": (lambda: from_prior("panels", 30), 0.04, 0.05),
    "markers": (lambda: from_prior("markers", 15), 0.02, 0.05),
}


def witnesses_of(task, timed):
    """A row for each column of known role that depends on the label."""
    columns = task.X.columns
    earlier = columns.isin(task.causes + task.bystanders + task.earlier)
    timing = (BEFORE * earlier + AFTER * columns.isin(task.later)).astype(np.int8) * timed
    # Users who know the order mostly leave the later columns out.
    X, timing = task.X.loc[:, timing != AFTER], timing[timing != AFTER]
    if X.empty:
        return None
    heard = hear(Variables.of_matrix(X.to_numpy(float), timing), task.y, np.ones(len(X)), None, 1)
    if not heard.readings:
        return None
    network = calibration.Network.of(heard.readings[0], heard.direct)
    fields = network._asdict() | heard.direct._asdict()
    rows = pd.DataFrame(fields, X.columns).assign(cause=X.columns.isin(task.causes))
    known = X.columns.isin(task.causes + task.bystanders + task.later)
    rows = rows[known & (heard.screened.p_value < 0.01) & (heard.readings[0].position > 0)]
    rows = rows.dropna() if timed else rows
    return rows.assign(weight=max(len(rows), 1) ** -0.6, task=task.name)


def collect(source, timed):
    rows = pd.concat(witnesses_of(task, timed) for task in SOURCES[source][0]())
    return rows.assign(source=source, weight=rows.weight / rows.weight.sum())


def predict(rows, fitted, timed):
    network = calibration.Network(*rows[list(calibration.Network._fields)].to_numpy().T)
    if not timed:
        return calibration.without_timing(network, fitted)
    given = Conditional(*rows[list(Conditional._fields)].to_numpy().T)
    return calibration.with_timing(network, given, fitted)


def fit(rows, fitted, names, timed):
    """Maximise the weighted likelihood over the named coefficients; only intercepts may be < 0."""
    start = [getattr(fitted, name) for name in names]
    ends = np.cumsum([len(values) for values in start])[:-1]
    intercepts = {(name, 0) for name in ("base", "matters")}
    free = [(name, k) in intercepts for name in names for k in range(len(getattr(fitted, name)))]

    def unpack(values):
        return fitted._replace(**dict(zip(names, np.split(values, ends), strict=True)))

    # To call a by-stander a cause is the worse error, and only the plainest could be labelled.
    weight = rows.weight * np.where(rows.cause | (not timed), 1, 1.3)

    def loss(values):
        p = predict(rows, unpack(values), timed).clip(1e-9, 1 - 1e-9)
        return -300 * weight @ np.log(np.where(rows.cause, p, 1 - p)) + values @ values / 4

    bounds = [(None if is_free else 0, None) for is_free in free]
    return unpack(minimize(loss, np.concatenate(start), bounds=bounds).x.round(2))


def describe(part):
    error = (part.p - part.cause).abs()
    auc = roc_auc_score(part.cause, part.p) if part.cause.nunique() > 1 else np.nan
    figures = {"columns": len(part), "AUC": auc, "Brier": np.mean(error**2)}
    return pd.Series(figures | {"confidently wrong": np.mean(error > 0.8)})


def gather(timed, collect=collect):
    parts = [
        (collect(name, timed), SOURCES[name][1 + timed])
        for name in SOURCES
        if SOURCES[name][1 + timed]
    ]
    return pd.concat(rows.assign(weight=weight * rows.weight) for rows, weight in parts)


if __name__ == "__main__":
    cached = Memory(sys.argv[1] if sys.argv[1:] else None, verbose=0).cache(collect)
    fitted = calibration.FITTED
    for timed, names in (
        (False, ["base", "in_favour", "against"]),
        (True, ["matters", "unconfounded", "indirect"]),
    ):
        with threadpool_limits(1):
            rows = gather(timed, cached)
        fitted = fit(rows, fitted, names, timed)
        table = rows.assign(p=predict(rows, fitted, timed)).groupby("source").apply(describe)
        print("With timing" if timed else "Without timing", table.round(3), sep="\n")
    print(fitted)
