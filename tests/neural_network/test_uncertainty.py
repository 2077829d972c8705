"""predict_uncertainty against fresh samples, and patients who have several rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from sklearn_causal import CausalHypothesisNet, CausalLassoClassifier, NonlinearCausalNet
from sklearn_causal.neural_network._rows import Sample
from sklearn_causal.neural_network._training import _hold_out, can_hold_out
from sklearn_causal.neural_network._uncertainty import tangent_errors, tangent_variance

ONES = {"penalty_weights": np.ones(8)}


def cohort(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8))
    return X, 2.5 * (X[:, :2] > 0).all(axis=1) + X[:, 2] / 2 + rng.logistic(size=n) > 1


# With 250 rows only some samples show the conjunction. With more, its edges still move.
@pytest.mark.parametrize(
    ("net", "n"),
    [(CausalHypothesisNet, 250), (CausalHypothesisNet, 3000), (NonlinearCausalNet, 800)],
)
def test_it_is_the_spread_between_samples_row_by_row(net, n):
    new = cohort(300, 99)[0]
    fits = [net(**ONES, random_state=seed).fit(*cohort(n, seed)) for seed in range(12)]
    spread = np.var([fit.predict_proba(new)[:, 1] for fit in fits], axis=0, ddof=1)
    stated = np.mean([fit.predict_uncertainty(new) ** 2 for fit in fits], axis=0)
    assert 0.9 < np.sqrt(stated.mean() / spread.mean()) < 1.25
    assert np.quantile(np.sqrt(stated / spread), 0.1) > 0.7


def test_a_row_at_a_threshold_counts_the_error_of_the_threshold():
    risks, stated = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 1))
        y = 3 * expit(10 * X[:, 0]) + rng.logistic(size=1000) > 1.5
        model = CausalHypothesisNet(penalty_weights=[1], random_state=0).fit(X, y)
        risks.append(model.predict_proba([[0]])[0, 1])
        stated.append(model.predict_uncertainty([[0]])[0])
    assert 0.6 < np.mean(stated) / np.std(risks, ddof=1) < 1.6


def test_a_network_that_narrowly_failed_still_counts():
    X, y = cohort(200, 2)
    model = NonlinearCausalNet(**ONES, random_state=0).fit(X, y)
    lasso = CausalLassoClassifier(**ONES).fit(X, y)
    assert_array_equal(model.predict_proba(X), lasso.predict_proba(X))
    assert model.predict_uncertainty(X).mean() > 1.03 * lasso.predict_uncertainty(X).mean()


@pytest.mark.parametrize("count", [1, 0.25])
def test_a_tangent_adds_the_variance_that_it_would_in_a_regression(count):
    rng, n = np.random.default_rng(0), 40_000
    x = rng.normal(size=(n, 1))
    risk = expit(x[:, 0])
    sample = Sample(np.arange(n), rng.random(n) < risk, np.full(n, 1 / n), np.full(n, count), None)

    def variance(terms):
        information = count * (terms.T * (risk * (1 - risk))) @ terms
        return np.sum(terms @ np.linalg.inv(information) * terms, axis=1)

    tangent, terms = np.exp(x / 2), np.hstack([x**0, x, np.exp(x / 2)])
    added = tangent_variance(x, tangent, tangent_errors(x, tangent, sample, x[:, 0]))
    assert_allclose(added, variance(terms) - variance(terms[:, :2]), rtol=0.1, atol=1e-12)


def test_a_patient_is_held_out_whole():
    rng = np.random.default_rng(0)
    groups, y = rng.integers(60, size=400), rng.random(400) < 0.1
    sample = Sample(np.arange(400), y, np.full(400, 1 / 400), np.ones(400), groups)
    rows, weights = _hold_out(sample, rng)
    for own, weight in zip(rows, weights, strict=True):
        assert_array_equal(own[weight > 0], np.flatnonzero(np.isin(groups, groups[own])))
    assert len(np.unique(rows)) == np.count_nonzero(weights)
    assert weights[y[rows]].sum() == pytest.approx(y.mean())
    assert not can_hold_out(sample._replace(groups=groups % 4))


@pytest.mark.parametrize("net", [NonlinearCausalNet, CausalHypothesisNet])
def test_repeated_visits_are_no_evidence_of_an_interaction(net):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    y, patient = X[:, :4].sum(axis=1) / 2 + rng.logistic(size=200) > 0, np.arange(200).repeat(10)
    visits = X[patient] + 0.01 * rng.normal(size=(2000, 8))
    model = net(**ONES, random_state=0).fit(visits, y[patient], groups=patient)
    if net is NonlinearCausalNet:
        assert not model.gated_.any()
    else:
        assert max(map(len, model.hypotheses_)) == 1
    once = net(**ONES, random_state=0).fit(X, y).predict_uncertainty(X)
    assert model.predict_uncertainty(X).mean() == pytest.approx(once.mean(), rel=0.2)
