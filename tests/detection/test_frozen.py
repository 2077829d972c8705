"""The shipped networks read the features that they were trained on, and give the same scores.

After a retraining, renew the record with ``python tests/detection/test_frozen.py``.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_causal import causal_scores
from sklearn_causal.detection._layers import load_weights
from sklearn_causal.detection._multivariate.binning import bin_table
from sklearn_causal.detection._multivariate.features import stack, window_features
from sklearn_causal.detection._screen import screen
from sklearn_causal.detection._table import Table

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


def features_of(X, y):
    table = Table(X, y, np.ones(len(y)))
    binned, _ = bin_table(table, screen(table).log_bayes_factor, np.zeros(5, np.int8))
    whole = binned._replace(weight=binned.weight.astype(np.int64))
    return window_features(whole, np.random.default_rng(0))


def readings(kind):
    X, y = study(kind)
    (pairs, columns), saved = features_of(X, y), load_weights("multivariate")
    found = {
        "pairs": stack(pairs, saved["pair_features"]),
        "columns": stack(columns, saved["column_features"]),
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


def test_the_weights_name_every_feature_in_the_order_of_training():
    (pairs, columns), saved = features_of(*study("counts")), load_weights("multivariate")
    assert list(pairs) == list(saved["pair_features"])
    assert list(columns) == list(saved["column_features"])


if __name__ == "__main__":
    np.savez_compressed(RECORD, **{k: v for kind in KINDS for k, v in readings(kind).items()})
