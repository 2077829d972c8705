import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from sklearn_causal import CausalLassoClassifier, causal_lasso_path


@pytest.fixture
def rare_outcome():
    rng = np.random.default_rng(0)
    X = rng.poisson(0.3, size=(4000, 12))
    y = rng.random(4000) < expit(X[:, :4] @ [1, 0.8, 0.6, -0.8] - 5)
    assert 0.01 < y.mean() < 0.025
    return X, y


@pytest.mark.parametrize("standardize", [True, False])
def test_each_point_is_the_estimators_fit(rare_outcome, standardize):
    options = {
        "detector": lambda X, y: np.linspace(0.9, 0.1, 12),
        "timing": {"c": "after"},
        "feature_names": list("abcdefghijkl"),
        "class_weight": {True: 2},
        "standardize": standardize,
    }
    alphas, coefs, intercepts = causal_lasso_path(*rare_outcome, alphas=[1e-4, 1, 3e-3], **options)
    assert_array_equal(alphas, [1, 3e-3, 1e-4])
    for alpha, coef, intercept in zip(alphas, coefs.T, intercepts, strict=True):
        model = CausalLassoClassifier(alpha, **options).fit(*rare_outcome)
        assert_allclose(np.append(coef, intercept), np.append(model.coef_, model.intercept_), 1e-6)


@pytest.mark.parametrize("first_weight", [0, 1e-4, 1])
def test_the_automatic_grid_starts_at_the_first_entry_and_fills(rare_outcome, first_weight):
    c = np.append(first_weight, np.ones(11))
    alphas, coefs, _ = causal_lasso_path(*rare_outcome, penalty_weights=c)
    below = causal_lasso_path(*rare_outcome, alphas=[0.999 * alphas[0]], penalty_weights=c)[1]
    assert coefs.shape == (12, 50)
    assert not coefs[c > 0, 0].any() and below[c > 0].any()
    assert coefs[:4, -1].all()


def test_several_classes_share_a_grid_and_run_the_detector_once_each(rare_outcome):
    X, y = rare_outcome
    labels, calls = np.where(y, 2, X[:, 5] + X[:, 6] > 0), []

    def detector(X, y):
        calls.append(y.sum())
        return np.full(12, 0.5)

    alphas, coefs, intercepts = causal_lasso_path(X, labels, alphas=4, detector=detector, n_jobs=2)
    assert sorted(calls) == sorted(np.bincount(labels))
    assert coefs.shape == (3, 12, 4) and intercepts.shape == (3, 4)
    assert_allclose(coefs[2], causal_lasso_path(X, y, alphas=alphas, detector=detector)[1])


def test_no_usable_column_gives_the_prior(rare_outcome):
    X, y = rare_outcome
    _, coefs, intercepts = causal_lasso_path(X, y, alphas=3, penalty_weights=np.full(12, np.inf))
    assert not coefs.any()
    assert_allclose(expit(intercepts), y.mean())


@pytest.mark.parametrize(
    ("alphas", "message"),
    [(0, "alphas"), (0.1, "alphas"), ([1, -1], "alphas"), ([np.nan], "NaN"), (10**9, "limit")],
)
def test_bad_alphas_are_refused(rare_outcome, alphas, message):
    with pytest.raises(ValueError, match=message):
        causal_lasso_path(*rare_outcome, alphas=alphas)


def test_a_missing_label_is_named(rare_outcome):
    with pytest.raises(ValueError, match="y is None"):
        causal_lasso_path(rare_outcome[0], None)
