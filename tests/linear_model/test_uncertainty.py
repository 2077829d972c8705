"""predict_uncertainty against formulas and against the bootstrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.base import clone

from sklearn_causal import CausalLassoClassifier, CausalLassoRegressor
from sklearn_causal.linear_model import _uncertainty


def sample(n, p=8, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    utility = X[:, :4] @ rng.normal(0, 0.8, (4, n_classes)) - 1.5 * np.arange(n_classes)
    return X, (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)


def test_an_empty_model_has_the_error_of_a_proportion():
    X, y = sample(5000)
    model = CausalLassoClassifier(penalty_weights=np.full(8, np.inf)).fit(X, y)
    for form in np.asarray, sparse.csr_array:
        assert_allclose(model.predict_uncertainty(form(X[:3])), y.std() / np.sqrt(5000), rtol=1e-3)


@pytest.mark.parametrize("class_weight", [None, {1: 10}])
def test_two_groups_have_the_errors_of_their_own_proportions(class_weight):
    sizes, risks = np.array([40_000, 4000]), np.array([0.02, 0.3])
    counts = np.concatenate([sizes * (1 - risks), sizes * risks])
    model = CausalLassoClassifier(0, penalty_weights=[1], class_weight=class_weight)
    model.fit([[0], [1], [0], [1]], [0, 0, 1, 1], counts)
    predicted = model.predict_proba([[0], [1]])[:, 1]
    expected = predicted * (1 - predicted) / np.sqrt(sizes * risks * (1 - risks))
    assert_allclose(model.predict_uncertainty([[0], [1]]), expected, rtol=5e-3)


@pytest.mark.parametrize(("n_classes", "class_weight"), [(2, None), (2, "balanced"), (3, None)])
def test_it_agrees_with_a_bootstrap(n_classes, class_weight):
    X, y = sample(900, n_classes=n_classes)
    X, X_test, y = X[:600], X[600:], y[:600]
    model = CausalLassoClassifier(0.01, penalty_weights=np.ones(8), class_weight=class_weight)
    predicted = np.arange(300), model.fit(X, y).predict(X_test)
    draws = np.random.default_rng(1).multinomial(600, np.full(600, 1 / 600), 100)
    refits = [clone(model).fit(X, y, counts).predict_proba(X_test)[predicted] for counts in draws]
    ours, bootstrap = model.predict_uncertainty(X_test), np.std(refits, axis=0)
    assert spearmanr(ours, bootstrap).statistic > 0.85
    assert 0.8 < np.median(ours / bootstrap) < 1.25


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_shortcuts_on_large_problems_stay_close(form, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.3, (15_000, 40)).astype(float)
    y = rng.random(len(X)) < expit(X @ rng.normal(0, 0.3, 40))
    model = CausalLassoClassifier(1e-3, penalty_weights=np.ones(40)).fit(form(X), y)
    rows = np.column_stack([X, np.ones(len(X))])[:, np.append(model.coef_[0] != 0, True)]
    p = model.predict_proba(X)[:, 1]
    covariance = np.linalg.inv(rows.T * (p * (1 - p)) @ rows)
    expected = p * (1 - p) * np.sqrt(np.sum(rows @ covariance * rows, axis=1))
    assert_allclose(model.predict_uncertainty(form(X)), expected, rtol=0.03)
    monkeypatch.setattr(_uncertainty, "MAX_JOINT", 10)
    assert_allclose(model.fit(form(X), y).predict_uncertainty(form(X)), expected, rtol=0.15)


def test_a_row_unlike_the_training_rows_is_uncertain():
    X, y = sample(1000, p=4)
    X = np.column_stack([X, X[:, 0]])
    model = CausalLassoClassifier(penalty_weights=[0, 1, 1, 1, 0]).fit(X, y)
    along = np.array([[0, 40, 0, 0, 0]]) - [0, 0, 40 * model.coef_[0, 1] / model.coef_[0, 2], 0, 0]
    usual = model.predict_uncertainty(X)
    assert np.isfinite(usual).all() and np.median(usual) < 0.05
    assert model.predict_uncertainty(along)[0] > 0.2
    assert_allclose(model.predict_uncertainty(X[7:8]), usual[7], rtol=1e-6)


def spread_ratios(kind, draw, rows):
    """Return the reported deviation of each row over its spread in 100 fresh samples."""
    rng, predictions, variances = np.random.default_rng(0), [], []
    for _ in range(100):
        X, y, options = draw(rng)
        model = kind(penalty_weights=np.ones(X.shape[1])).fit(X, y, **options)
        found = model.predict_proba(rows)[:, 1] if y.dtype == bool else model.predict(rows)
        predictions.append(found)
        variances.append(model.predict_uncertainty(rows) ** 2)
    return np.sqrt(np.mean(variances, axis=0)) / np.std(predictions, axis=0)


@pytest.mark.parametrize(("n", "p", "unequal"), [(500, 4, 0), (500, 4, 1), (150, 400, 0)])
def test_a_measurements_deviation_is_its_spread_over_fresh_samples(n, p, unequal):
    def draw(rng):
        X = rng.normal(size=(n, p))
        noise = rng.normal(size=n) * (X[:, 0] ** 2 if unequal else 1)
        return X, 2 * X[:, :3].sum(axis=1) + noise, {}

    rows = np.vstack([3 * np.eye(3, p), np.random.default_rng(1).normal(size=(10, p))])
    assert_allclose(spread_ratios(CausalLassoRegressor, draw, rows), 1, atol=0.3)


@pytest.mark.parametrize("kind", [CausalLassoRegressor, CausalLassoClassifier])
def test_the_rows_of_a_patient_may_err_together(kind):
    patient = np.arange(1600) // 8

    def draw(rng):
        # The first column is the patient's own, and the second differs at each visit.
        X = np.column_stack([rng.normal(size=200)[patient], rng.normal(size=1600)])
        y = X.sum(axis=1) + 2 * rng.normal(size=200)[patient] + 0.5 * rng.normal(size=1600)
        return X, y > 0 if kind is CausalLassoClassifier else y, {"groups": patient}

    assert_allclose(spread_ratios(kind, draw, [[0, 0], [2, 0], [0, 2], [2, -2]]), 1, atol=0.2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [2000, 30_000])
def test_without_a_penalty_a_measurement_has_whites_errors(form, n, monkeypatch):
    rng = np.random.default_rng(0)
    X, weight = rng.poisson(0.5, (n, 6)).astype(float), rng.uniform(0.2, 2, n)
    y = X @ rng.normal(size=6) + rng.normal(size=n) * (0.5 + X[:, 0])
    model = CausalLassoRegressor(0, penalty_weights=np.ones(6)).fit(form(X), y, weight)
    rows = np.column_stack([X, np.ones(n)])
    influence = np.linalg.solve(rows.T * weight @ rows, rows.T * weight * (y - model.predict(X)))
    expected = np.linalg.norm(rows[:50] @ influence, axis=1)
    assert_allclose(model.predict_uncertainty(form(X[:50])), expected, rtol=0.025)
    monkeypatch.setattr(_uncertainty, "MAX_JOINT", 3)
    found = model.fit(form(X), y, weight).predict_uncertainty(form(X[:50]))
    assert 0.85 < np.median(found / expected) < 1.15


def test_a_code_that_one_patient_has_leaves_the_whole_noise():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(500) == 0, rng.normal(size=500)])
    model = CausalLassoRegressor(0, penalty_weights=[1, 1]).fit(X, rng.normal(0, 3, 500))
    assert model.predict_uncertainty(X[:1])[0] == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("n_sites", [1, 2])
def test_very_few_groups_leave_no_row_certain(n_sites):
    X, y = sample(400)[0], np.random.default_rng(1).normal(size=400)
    model = CausalLassoRegressor(0, penalty_weights=np.ones(8))
    independent = model.fit(X, y).predict_uncertainty(X)
    grouped = model.fit(X, y, groups=np.arange(400) % n_sites).predict_uncertainty(X)
    assert (grouped > 0.5 * independent).all()
