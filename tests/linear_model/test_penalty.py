"""The automatic alpha, and the rule from causal scores to penalty weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from sklearn_causal import CausalLassoClassifier, causal_lasso_path
from sklearn_causal._causal_penalty import weights_from_scores
from sklearn_causal._verdicts import score_table
from sklearn_causal.linear_model._alpha import automatic_alpha

SCORES = np.linspace(0, 1, 21)


def sample(n, intercept=0.0, p=30):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, rng.random(n) < expit(X[:, :4] @ [1.2, -1, 0.8, 0.5] + intercept)


def with_scores(scores, **options):
    return CausalLassoClassifier(detector=lambda X, y: np.asarray(scores), **options)


@pytest.mark.parametrize("strength", [0.3, 1, 5, "paper"])
def test_a_likelier_cause_pays_less(strength):
    weights = weights_from_scores(
        SCORES, np.full(21, 0.05), strength, n_samples=1000, n_features=21
    )
    assert np.all(np.diff(weights) <= 0) and weights[0] > weights[-1] >= 0


def curve(scores, std, n_samples=1600):
    return weights_from_scores(np.asarray(scores), std, 1, n_samples=n_samples, n_features=2)


def test_the_curve_has_the_values_that_the_guide_gives():
    weights = curve([0, 0.1, 0.3, 0.5, 0.6, 0.7, 1], 0)
    assert_allclose(weights, [21, 6.2, 1.08, 1, 0.11, 0.03, 0.005], rtol=0.02)


def test_the_curve_has_no_kink():
    slope = np.gradient(np.log(curve(np.linspace(0, 1, 10_001), 0.1)), 1e-4)
    assert np.abs(np.diff(slope)).max() < 0.2


@pytest.mark.parametrize("score", [0.05, 0.9])
def test_an_unsure_score_moves_the_weight_less(score):
    distance = abs(np.log(curve(score, np.linspace(0, 0.5, 6))))
    assert np.all(np.diff(distance) < 0) and distance[-1] == 0


def test_verdicts_need_a_score_that_is_both_far_from_a_half_and_sure():
    scores = np.array([0.9, 0.9, 0.75, 0.15, 0.05, 0.05, np.nan])
    verdicts = score_table(scores, np.array([0.1, 0.25, 0, 0, 0.25, 0.1, np.nan]))["verdict"]
    assert list(verdicts) == [
        "likely cause",
        *["undetermined"] * 4,
        "likely not a cause",
        "not scored",
    ]


def test_the_papers_rule_is_one_minus_the_score():
    model = with_scores(SCORES, causal_strength="paper").fit(*sample(200, p=21))
    assert_allclose(model.penalty_weights_, [1 - SCORES])


@pytest.mark.parametrize("n", [200, 20_000])
def test_no_strength_or_no_knowledge_gives_the_plain_lasso(n):
    X, y = sample(n, p=21)
    plain = CausalLassoClassifier(penalty_weights=np.ones(21)).fit(X, y).coef_
    assert_allclose(with_scores(SCORES, causal_strength=0).fit(X, y).coef_, plain)
    assert_allclose(with_scores(np.linspace(0.45, 0.53, 21)).fit(X, y).coef_, plain, atol=0.05)


def test_many_likely_causes_on_few_events_do_not_overfit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3300, 100)) + 0.8 * rng.normal(size=(3300, 1))
    y = X @ rng.normal(0.05, 0.05, 100) + rng.logistic(size=3300) > 1
    causal, plain = (
        log_loss(y[300:], model.fit(X[:300], y[:300]).predict_proba(X[300:]))
        for model in (with_scores([0.9] * 100, causal_strength=s) for s in (1, 0))
    )
    assert causal < 1.02 * plain


@pytest.mark.parametrize(("n", "intercept"), [(100, 0), (1000, -5)])
def test_too_few_rows_or_events_for_the_detector_give_the_plain_lasso(n, intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 5000, 30))
    y = 0.4 * X[:, :10].sum(axis=1) + intercept + rng.logistic(size=len(X)) > 0
    causal, plain = (
        roc_auc_score(y[n:], model.fit(X[:n], y[:n]).decision_function(X[n:]))
        for model in (CausalLassoClassifier(), CausalLassoClassifier(causal_strength=0))
    )
    assert plain > 0.55
    assert causal > plain - 0.02


@pytest.mark.parametrize("n", [1000, 50_000])
def test_strength_pushes_an_effect_out_at_any_size(n):
    X, y = sample(n, p=5)
    X[:, 4] += y
    models = [with_scores([0.9] * 4 + [0.05], causal_strength=s) for s in (0, 0.3, 1, 3)]
    effect = [model.fit(X, y).coef_[0, 4] for model in models]
    assert effect[0] > effect[1] > effect[2] >= effect[3] == 0
    assert effect[2] < effect[0] / 3


@pytest.mark.parametrize(("n", "intercept"), [(100, 0), (3000, 0), (10_000, -6)])
def test_the_automatic_alpha_is_nearly_the_best_for_prediction(n, intercept):
    X, y = sample(n + 20_000, intercept)
    ones = np.ones(30)
    model = CausalLassoClassifier(penalty_weights=ones).fit(X[:n], y[:n])
    coefs = causal_lasso_path(X[:n], y[:n], alphas=12, penalty_weights=ones)[1]
    best = max(roc_auc_score(y[n:], X[n:] @ coef) for coef in coefs.T)
    assert roc_auc_score(y[n:], model.decision_function(X[n:])) > best - 0.015


def test_the_automatic_alpha_follows_the_evidence_not_the_class_weights():
    y, ones = np.arange(1000) < 100, np.ones(1000)
    alpha = automatic_alpha(y, ones, ones, 30)
    assert automatic_alpha(y, 4 * ones, 4 * ones, 30) == pytest.approx(alpha / 2)
    assert automatic_alpha(y, ones, 4 * ones, 30) == pytest.approx(alpha)
    assert automatic_alpha(~y, ones, ones, 30) == pytest.approx(alpha)


def test_the_automatic_alpha_keeps_out_more_noise_among_more_columns():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 1000)), rng.random(3000) < 0.3
    few, many = (
        np.mean(CausalLassoClassifier(penalty_weights=np.ones(p)).fit(X[:, :p], y).coef_ != 0)
        for p in (50, 1000)
    )
    assert many < 0.08 < few
