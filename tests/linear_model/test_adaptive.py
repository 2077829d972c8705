"""predict_uncertainty when the penalty weights follow the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_causal import CausalLassoClassifier, CausalLassoRegressor


def significant(X, y):
    z = np.corrcoef(X.T, y)[-1, :-1] * np.sqrt(len(y))
    return np.where(np.abs(z) > 2.8, 0.99, 0.5)


def sample(seed, effect=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 10))
    return X, effect * X[:, :7].sum(axis=1) + rng.logistic(size=400)


@pytest.mark.parametrize("amount", [False, True])
def test_borderline_causes_vary_by_more_than_their_standard_errors(amount):
    new, predictions, variances = sample(999)[0], [], []
    for seed in range(60):
        X, y = sample(seed)
        kind = CausalLassoRegressor if amount else CausalLassoClassifier
        model = kind(detector=significant).fit(X, y if amount else y > 0)
        predictions.append(model.predict(new) if amount else model.predict_proba(new)[:, 1])
        variances.append(model.predict_uncertainty(new) ** 2)
    ratio = np.sqrt(np.mean(variances) / np.var(predictions, axis=0, ddof=1).mean())
    assert 0.85 < ratio < 1.15


def test_close_correlates_cannot_jump_further_than_to_zero():
    X, y = sample(0, effect=1.0)
    X = X[:, :7].repeat(3, axis=1) + 0.02 * np.random.default_rng(1).normal(size=(400, 21))
    scores = np.append(np.full(20, 0.999), 0)
    model = CausalLassoRegressor(detector=lambda X, y: scores, causal_strength="paper").fit(X, y)
    given = CausalLassoRegressor(penalty_weights=model.penalty_weights_).fit(X, y)
    assert model.predict_uncertainty(X).mean() < 1.7 * given.predict_uncertainty(X).mean()


def test_plain_causes_add_nothing():
    X, y = sample(0, effect=1.0)
    model = CausalLassoRegressor(detector=significant).fit(X[:, :7], y)
    given = CausalLassoRegressor(penalty_weights=model.penalty_weights_).fit(X[:, :7], y)
    assert_allclose(model.predict_uncertainty(X[:, :7]), given.predict_uncertainty(X[:, :7]), 1e-3)
