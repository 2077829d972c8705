"""The shipped networks read the features that they were trained on, and give the same scores.

After a retraining, renew the record with ``python tests/detection/test_frozen.py``.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_causal import causal_scores
from sklearn_causal.detection._columns import Table
from sklearn_causal.detection._features import window_features
from sklearn_causal.detection._pool import build_pool
from sklearn_causal.detection._screen import dependence_evidence, label_tables

RECORD = Path(__file__).with_name("frozen.npz")
KINDS = ["measurements", "counts", "gappy_flags"]


def study(kind):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(1200, 3))
    y = causes[:, :2].sum(axis=1) + rng.logistic(size=1200) > 1
    X = np.hstack([causes, y[:, None] + rng.normal(size=(1200, 2))])
    if kind == "counts":
        X = 1.0 * rng.poisson(np.exp(X / 2))
    if kind == "gappy_flags":
        X = np.where(rng.random(X.shape) < 0.1, np.nan, X > 0.3)
    return X, y


def readings(kind):
    X, y = study(kind)
    table = Table(X, y, np.ones(len(y)))
    pool = build_pool(table, dependence_evidence(label_tables(table)), np.zeros(5, np.int8))
    window, copies = np.arange(len(pool.codes)), pool.weight.astype(np.int64)
    pairs, columns = window_features(pool, window, copies, np.random.default_rng(0))
    found = {
        "pairs": pairs,
        "columns": columns,
        "scores": causal_scores(X, y),
        "timed_scores": causal_scores(X, y, timing="before"),
        "pairwise_scores": causal_scores(X, y, method="pairwise"),
    }
    return {f"{kind}_{name}": values for name, values in found.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_features_and_scores_are_as_recorded(kind):
    recorded = np.load(RECORD)
    for name, values in readings(kind).items():
        assert_allclose(values, recorded[name], atol=1e-4, err_msg=name)


if __name__ == "__main__":
    np.savez_compressed(RECORD, **{k: v for kind in KINDS for k, v in readings(kind).items()})
