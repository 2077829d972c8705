"""The paper's own models, with the real pairwise detector."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_causal import CausalHypothesisNet, CausalLassoClassifier, NonlinearCausalNet
from sklearn_causal.neural_network._gated.module import Gate, gate_inputs
from sklearn_causal.neural_network._gated.penalties import LocalPenalty
from sklearn_causal.neural_network._training import PenalisedLogLoss, Targets

each_net = pytest.mark.parametrize("net", [NonlinearCausalNet, CausalHypothesisNet])


def planted(kind, n, seed=7):
    """Two pairs and one column cause the label. The last column is its effect."""
    rng = np.random.default_rng(seed)
    if kind == "codes":
        X = 1.0 * (rng.random((n, 10)) < 0.4)
        log_odds = 4 * X[:, 0] * X[:, 1] + 3 * X[:, 2] * (1 - X[:, 3]) + X[:, 4] - 2.5
    else:
        X = rng.normal(size=(n, 10))
        log_odds = 1.5 * X[:, 0] * X[:, 1] + 3 * (X[:, 2:4] > 0).all(axis=1) + X[:, 4] - 1
    y = log_odds + rng.logistic(size=n) > 0
    X[:, -1] = rng.random(n) < 0.2 + 0.3 * y
    return X, y


@each_net
@pytest.mark.parametrize(("kind", "timing"), [("codes", None), ("continuous", {9: "after"})])
def test_beats_the_lasso_on_planted_interactions(net, kind, timing):
    (X, y), (X_new, y_new) = planted(kind, 4000), planted(kind, 20_000, seed=8)
    model = net.as_published(timing=timing, max_updates=400, random_state=0)
    lasso = CausalLassoClassifier(detector="pairwise", causal_strength="paper", timing=timing)
    ours, linear = (each.fit(X, y).predict_proba(X_new)[:, 1] for each in (model, lasso))
    assert roc_auc_score(y_new, ours) > roc_auc_score(y_new, linear) + 0.01
    assert log_loss(y_new, ours) < log_loss(y_new, linear) - 0.02
    allowed = np.isfinite(model.penalty_weights_)
    assert_allclose(model.penalty_weights_[allowed], 1 - model.causal_scores_[allowed])


@each_net
def test_keywords_override_the_papers_settings_and_can_be_searched(net):
    model = net.as_published(screen=True, max_updates=10, random_state=0)
    assert (model.screen, model.detector) == (True, "pairwise")
    assert not hasattr(model, "classes_")
    step = f"{net.__name__.lower()}__alpha"
    pipeline = make_pipeline(StandardScaler(), model.set_params(screen=False))
    search = GridSearchCV(pipeline, {step: [100.0, "auto"]}, cv=2).fit(*planted("codes", 600))
    assert search.best_params_ == {step: "auto"}


def test_the_local_penalty_is_equation_3():
    rng = np.random.default_rng(0)
    x, embedding, w = rng.normal(size=(50, 3)), rng.normal(size=(3, 2)), rng.normal(size=3)
    x /= x.std(axis=0)
    gate, c, inputs = Gate(embedding, np.zeros(3), rng), np.array([0.1, 0.5, 1]), np.hstack([x, x])
    with torch.no_grad():
        gate.gate.weight += torch.tensor(rng.normal(size=gate.gate.weight.shape[1:]))
        gate.hidden.weight[:] = gate.hidden.weight[0].clone()
        output = LocalPenalty(gate, inputs, w)(torch.tensor(inputs).float())
    hidden, last = (layer.weight[0].detach().numpy() for layer in (gate.hidden, gate.gate))
    units = 1 / (1 + np.exp(-4 * (x @ embedding @ hidden[:-1] + hidden[-1])))
    omega = w + (units @ last[:-1] + last[-1]) @ embedding.T
    expected = np.mean(np.logaddexp(0, (omega * x).sum(axis=1)) + 0.3 * np.abs(omega) @ c)
    targets = Targets(torch.zeros(50), torch.tensor(x @ w).float(), torch.full((5, 50), 1 / 250))
    assert PenalisedLogLoss(0.3, c)(output, targets).item() == pytest.approx(expected, rel=1e-4)


def test_the_local_penalty_shrinks_a_heavily_weighted_coefficient_in_every_row():
    X, y = planted("continuous", 2000)

    def size(weight):
        options = {"penalty_weights": [weight, weight, 1, 1, 1], "max_updates": 200}
        model = NonlinearCausalNet.as_published(**options, random_state=0).fit(X[:, :5], y)
        return np.abs(model.local_coefficients(X[:, :5])[:, :2]).mean()

    assert size(40) < 0.2 * size(0.1)


def test_the_gate_reads_standardised_columns_as_they_are():
    X, y = planted("continuous", 1000)
    gate = NonlinearCausalNet.as_published(max_updates=1, random_state=0).fit(X, y)._gates_[0]
    linear, squashed = np.split(gate_inputs(10 * X[:, gate["columns"]], gate["curve"]), 2, axis=1)
    assert_allclose(np.diff(squashed, axis=0), np.diff(linear, axis=0), atol=1e-6)


def test_dropout_keeps_the_gate_from_learning_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 30)), rng.random(300) < 0.5
    options = {"penalty_weights": np.zeros(30), "max_updates": 100, "random_state": 0}
    without, published = (
        NonlinearCausalNet.as_published(**options | given).fit(X, y).history_[-1]["train_loss"]
        for given in ({"dropout": 0}, {})
    )
    assert without < published - 0.05


@pytest.fixture(scope="module")
def dense():
    X, y = planted("codes", 4000)
    X = pd.DataFrame(X, columns=list("abcdefghij"))
    return X, CausalHypothesisNet.as_published(timing={"j": "after"}, random_state=0).fit(X, y)


def test_dense_units_are_the_whole_model_and_are_weighted_by_their_own_scores(dense):
    X, model = dense
    table = model.summary()
    assert table.index.is_unique
    assert_allclose(table["penalty_weight"], 1 - table["causal_score"])
    log_odds = model.transform(X) @ table["weight"] + model.intercept_
    assert_allclose(log_odds, model.decision_function(X))


def test_dense_units_are_sparse_and_name_the_planted_pairs_first(dense):
    _, model = dense
    assert np.mean([len(columns) for columns in model.hypotheses_]) < 6
    words = [name.split() for name in model.summary().index if "*" in name]
    assert {"ab", "cd"} <= {"".join(sorted([each[2], each[6]])) for each in words}


def test_the_detector_steers_the_dense_units_while_they_train():
    X, y = planted("codes", 1000)

    def final_loss(score):
        def detector(table, y):
            return np.full(table.shape[1], score if table.shape[1] == 5 * 32 else 0.5)

        options = {"detector": detector, "causal_strength": 5, "max_updates": 100}
        model = CausalHypothesisNet.as_published(**options, random_state=0).fit(X, y)
        return model.history_[-1]["valid_loss"]

    assert final_loss(0.0) > final_loss(1.0) + 0.1


def test_with_screening_a_high_penalty_column_stays_out_of_the_dense_units():
    X, y = planted("codes", 1000)
    X[:, -1] = np.random.default_rng(0).random(1000) < 0.05 + 0.9 * y

    def detector(table, y):
        return [0.5] * 9 + [0] if table.shape == X.shape else np.full(table.shape[1], 0.5)

    model = CausalHypothesisNet(init="dense", detector=detector, max_updates=50, random_state=0)
    table = model.fit(X, y).summary()
    assert max(map(len, model.hypotheses_)) > 1
    assert [columns for columns in model.hypotheses_ if 9 in columns] == [(9,)]
    assert table.loc["x9 > 0.5", "penalty_weight"] == model.penalty_weights_[0, 9]


def test_dense_units_are_scored_on_all_cases_of_a_rare_class():
    X, cases = planted("continuous", 10_000)[0], []

    def detector(table, y):
        cases.append(y.sum())
        return np.full(table.shape[1], 0.5)

    model = CausalHypothesisNet.as_published(detector=detector, max_updates=1, random_state=0)
    model.fit(X, np.arange(10_000) < 6)
    assert cases == [6, 6, 6]


@each_net
def test_a_wide_sparse_table_is_read_up_to_max_columns(net):
    X, y = planted("codes", 1000)
    X = sparse.hstack([X, sparse.random_array((1000, 3000), density=0.002, rng=0)]).tocsr()
    options = {"penalty_weights": np.ones(3010), "max_updates": 10, "max_columns": 300}
    model = net.as_published(**options, random_state=0).fit(X, y)
    read = model.gated_.sum() if hasattr(model, "gated_") else len(set().union(*model.hypotheses_))
    assert 256 < read <= 300
