import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from sklearn_causal import CausalLassoClassifier, NonlinearCausalNet
from sklearn_causal.datasets import make_health_records
from sklearn_causal.detection._evidence import Evidence
from sklearn_causal.neural_network._gated.module import Gate
from sklearn_causal.neural_network._gated.penalties import InfluencePenalty


def fit(X, y, **options):
    options = {"penalty_weights": np.ones(X.shape[1]), "random_state": 0} | options
    return NonlinearCausalNet(**options).fit(X, y)


@pytest.fixture(scope="module")
def mixed():
    """A centred column, a count, one that is far from zero, and one that is mostly ones."""
    rng, n = np.random.default_rng(0), 5000
    X = np.column_stack(
        [rng.normal(size=n), rng.poisson(0.5, n), rng.normal(140, 4, n), rng.random(n) < 0.9]
    )
    log_odds = 2 * X[:, 0] * (X[:, 1] > 0) + (X[:, 2] - 140) / 3 * X[:, 3] - X[:, 3]
    y = log_odds + rng.logistic(size=n) > 0
    return X, y, fit(X, y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_local_coefficients_add_up_to_the_log_odds(mixed, form):
    X, _, model = mixed
    assert model.gated_.all()
    X = np.vstack([X, np.zeros(4), 1e3 * X[:2], X[:9] * [1, 1, 0, 1], X[:9] * [1, 1, -1e-3, 1]])
    local = model.local_coefficients(form(X))
    assert_allclose((local * form(X)).sum(1) + model.intercept_, model.decision_function(X))
    if form is not np.asarray:
        assert local.nnz == np.count_nonzero(X)
        assert_allclose(local.toarray(), model.local_coefficients(X) * (X != 0))


def test_a_coefficient_follows_the_column_that_switches_it_on(mixed):
    X, _, model = mixed
    local, on = model.local_coefficients(X)[:, 0], X[:, 1] > 0
    assert local[on].mean() > local[~on].mean() + 0.5


def test_each_class_has_its_own_local_coefficients(mixed):
    X, y, _ = mixed
    model = fit(X, y + (X[:, 0] * X[:, 1] > 1).astype(int), max_updates=30)
    log_odds = np.column_stack([(part * X).sum(1) for part in model.local_coefficients(X)])
    assert_allclose(log_odds + model.intercept_, model.decision_function(X), atol=1e-9)


def test_too_large_a_dense_result_is_refused(mixed, monkeypatch):
    X, _, model = mixed
    monkeypatch.setattr("sklearn_causal.neural_network._gated.estimator.MAX_DENSE_CELLS", 100)
    with pytest.raises(ValueError, match="fewer rows"):
        model.local_coefficients(X)


def test_a_given_embedding_is_the_start(mixed):
    X, y, _ = mixed
    embedding = np.random.default_rng(0).normal(size=(4, 7))
    model = fit(X, y, embedding=embedding, max_updates=30)
    gate = model._gates_[0]
    learned = gate["weights"]["embedding"].mean(axis=0)
    assert np.corrcoef(learned.ravel(), embedding[gate["columns"]].ravel())[0, 1] > 0.8


def test_recovers_planted_interactions_and_leaves_effects_out():
    data = make_health_records(16_000, 60, n_conjunctions=4, random_state=0)
    (X, y), (X_new, y_new) = (data.X[:8000], data.y[:8000]), (data.X[8000:], data.y[8000:])
    weights = np.where(data.role == "effect", 100, 1)
    models = (
        CausalLassoClassifier(penalty_weights=weights).fit(X, y),
        fit(X, y, penalty_weights=weights),
    )
    lasso, net = (roc_auc_score(y_new, model.decision_function(X_new)) for model in models)
    assert net - lasso > 0.8 * (roc_auc_score(y_new, data.probability[8000:]) - lasso)
    without_effects = X_new @ sparse.diags_array((data.role != "effect").astype(float))
    assert_allclose(models[1].predict_proba(without_effects), models[1].predict_proba(X_new))


def test_an_effect_pays_for_hiding_in_the_gate_of_a_cause():
    rng, n = np.random.default_rng(0), 4000
    cause = rng.integers(2, size=n)
    y = 2 * cause + rng.logistic(size=n) > 1
    X = np.column_stack([cause, (y - 0.5) * (2 * cause - 1) * 0.4 + rng.normal(size=n)])

    def influence(weight):
        model = fit(X, y, penalty_weights=[1, weight])
        assert model.n_updates_[0] > 0
        return np.std(model.decision_function(X) - model.decision_function(X * [1, -1]))

    assert influence(0.5) > 0.5
    assert influence(12) < 0.15


def test_the_penalty_on_a_linear_model_is_the_lassos():
    rng = np.random.default_rng(0)
    z = np.column_stack([rng.normal(size=4000), rng.random(4000) < 0.02])
    coef = np.array([1.0, -8.0])
    gate, rows = Gate(np.eye(2), np.zeros(2), rng), np.full(4000, 1 / 4000)
    penalty = InfluencePenalty(gate, np.hstack([z, z]), coef, rows, rng).eval()
    penalty.fixed_swaps = penalty.draw_swaps(5000)
    with torch.no_grad():
        influence = penalty(torch.zeros(1, 4)).sizes[0, 0, :2]
    assert_allclose(influence, np.abs(coef) * z.std(axis=0), rtol=0.03)


def test_the_noise_of_dropout_is_not_taken_for_influence():
    rng = np.random.default_rng(0)
    z, rows = rng.normal(size=(100, 2)), np.full(100, 1 / 100)
    gate = Gate(np.diag([1.0, 0]), np.zeros(2), rng, dropout=0.5)  # blind to the second column
    penalty = InfluencePenalty(gate, np.hstack([z, z]), np.zeros(2), rows, rng)
    with torch.no_grad():
        gate.gate.weight += 1
        first, second = (penalty(torch.ones(3, 4)) for _ in range(2))
    assert not torch.equal(first.logits, second.logits)
    assert first.sizes[:, 0, 1].max() < 0.03 < 1 < first.sizes[:, 0, 0].min()


def test_finds_a_product_that_the_detector_cannot_see_but_not_a_spread_out_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    y = rng.random(3000) < expit(2 * X[:, 0] * X[:, 1])
    X[:, 2] *= 1 + 2 * y
    model = fit(X, y, penalty_weights=None, detector=lambda X, y: np.zeros(6))
    assert_array_equal(model.gated_[0, :3], [True, True, False])
    assert model.score(X, y) > 0.68


@pytest.mark.parametrize(
    ("score", "rescore", "let_in"), [(0.95, True, True), (0.6, True, False), (0.95, False, False)]
)
def test_only_a_likely_cause_lets_in_a_high_penalty_column(score, rescore, let_in, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 3))
    y = 2 * X[:, 0] * X[:, 1] + X[:, 2] + rng.logistic(size=4000) > 2

    def find_evidence(variables, labels, weight, groups, method, n_jobs):
        table = variables.X
        scores = [0, 0.5, 0.5] if table.shape == X.shape else np.full(table.shape[1], score)
        return Evidence.of_scores(np.array([scores]), np.zeros((1, len(scores))))

    monkeypatch.setattr("sklearn_causal.detection._scores.find_evidence", find_evidence)
    model = fit(
        X, y, penalty_weights=None, causal_strength=2, rescore_pairs=rescore, max_updates=40
    )
    assert model.local_coefficients(X)[:, 0].any() == let_in
    assert (model.penalty_weights_[0, 0] < 1) == let_in


def test_linear_data_keep_the_lasso():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 20))
    y = X[:, :5].sum(axis=1) + rng.logistic(size=1000) > 0
    model, lasso = fit(X, y), CausalLassoClassifier(penalty_weights=np.ones(20)).fit(X, y)
    assert model.n_updates_[0] > 0
    assert_array_equal(model.local_coefficients(X[:1]), lasso.coef_)
