import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from sklearn_causal import CausalHypothesisNet, CausalLassoClassifier
from sklearn_causal.datasets import make_health_records
from sklearn_causal.neural_network._rules.stepwise import select_terms


def fit(X, y, **options):
    options = {"penalty_weights": np.ones(X.shape[1]), "random_state": 0} | options
    return CausalHypothesisNet(**options).fit(X, y)


def conjunctions(model):
    return {columns for columns in model.hypotheses_ if len(columns) > 1}


@pytest.fixture(scope="module")
def clinic():
    rng, n = np.random.default_rng(0), 5000
    X = pd.DataFrame(
        {
            "age": rng.uniform(30, 90, n),
            "sodium": rng.normal(140, 4, n),
            "smokes": rng.integers(2, size=n),
            "statin": rng.integers(2, size=n),
            "weight": rng.normal(80, 10, n),
        }
    )
    log_odds = 3.0 * ((X["age"] > 66) & (X["sodium"] < 139)) + 2 * X["smokes"] * (1 - X["statin"])
    y = log_odds + (X["weight"] - 80) / 20 + rng.logistic(size=n) > 2
    return X, y, fit(X, y)


def test_reads_out_thresholds_and_directions(clinic):
    _, _, model = clinic
    table = model.summary()
    assert set(table["columns"][:2]) == {("age", "sodium"), ("smokes", "statin")}
    assert table.loc["smokes > 0.5 and statin < 0.5", "weight"] == pytest.approx(2, abs=0.3)
    assert table.loc["higher weight", "weight"] > 0
    words = next(text for text in table.index if "age" in text and "sodium" in text).split()
    assert (words[1], words[5]) == (">", "<")
    # The search tries ages near 60 and 72, so only training can reach 66.
    assert float(words[2]) == pytest.approx(66, abs=2)
    assert float(words[6]) == pytest.approx(139, abs=0.6)
    assert table["columns"].is_unique
    assert table["importance"].is_monotonic_decreasing


def test_the_hypotheses_are_the_whole_model(clinic):
    X, _, model = clinic
    active, table = model.transform(X), model.summary()
    assert_array_equal(table.index, model.get_feature_names_out())
    assert_allclose(active @ table["weight"] + model.intercept_, model.decision_function(X))
    assert_allclose(table["support"], (active > 0.5).mean(axis=0))
    assert active.min() >= 0
    assert active.max() <= 1


def additive(kind, n):
    rng = np.random.default_rng(0)
    if kind == "weak codes":
        X = 1.0 * (rng.random((n, 200)) < 0.1)
    elif kind == "sparse":  # of either sign, so that a zero lies inside a column's range
        X = sparse.random_array((n, 1500), density=0.01, rng=rng, data_sampler=rng.standard_normal)
        X = X.tocsr()
    else:
        X = rng.lognormal(size=(n, 8))
    return X, X @ np.resize([0.6, -0.6], X.shape[1]) + rng.logistic(size=n) > 0


@pytest.mark.parametrize(
    ("kind", "n"), [("weak codes", 3000), ("sparse", 5000), ("skewed", 150), ("skewed", 2000)]
)
def test_it_keeps_up_with_the_lasso_and_still_explains_everything(kind, n):
    X, y = additive(kind, n + 3000)
    lasso = CausalLassoClassifier(penalty_weights=np.ones(X.shape[1])).fit(X[:n], y[:n])
    model, new = fit(X[:n], y[:n]), X[n:]
    ours, linear = (roc_auc_score(y[n:], m.decision_function(new)) for m in (model, lasso))
    assert ours > linear - 0.005
    active, table = model.transform(new), model.summary()
    assert_allclose(active @ table["weight"] + model.intercept_, model.decision_function(new))
    assert_allclose(table["support"], (model.transform(X[:n]) > 0.5).mean(axis=0), atol=1e-9)
    assert (active.min(), active.max()) == pytest.approx((0, 1))
    assert table["columns"].is_unique


def test_many_sparse_hypotheses_stay_sparse():
    X, y = additive("sparse", 20_000)
    model = fit(X[:5000], y[:5000])
    tracemalloc.start()
    model.predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * len(y) * len(model.hypotheses_)


def test_the_columns_of_a_penalised_conjunction_stay_as_in_the_lasso():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 2))
    y = 3 * X[:, 0] * X[:, 1] + rng.logistic(size=3000) > 2

    def detector(table, y):
        return np.full(table.shape[1], 0.5 if table.shape == X.shape else 0.0)

    model = fit(X, y, detector=detector, penalty_weights=None, causal_strength=2)
    assert set(model.hypotheses_) == {(0,), (1,)}


def test_hypotheses_are_features_for_a_pipeline(clinic):
    X, y, _ = clinic
    net = CausalHypothesisNet(penalty_weights=np.ones(5), max_updates=10, random_state=0)
    pipeline = make_pipeline(net, LogisticRegression()).set_output(transform="pandas").fit(X, y)
    assert "smokes > 0.5 and statin < 0.5" in pipeline[-1].feature_names_in_
    assert pipeline.score(X, y) > LogisticRegression(solver="newton-cholesky").fit(X, y).score(X, y)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_output_names_follow_scikit_learn(check):
    net = CausalHypothesisNet(causal_strength=0, detector="pairwise", max_updates=2, random_state=0)
    check("CausalHypothesisNet", net)


@pytest.mark.parametrize("size", [2, 3])
def test_finds_the_planted_conjunctions_and_no_others(size):
    data = make_health_records(10_000, 60, n_conjunctions=3, conjunction_size=size, random_state=0)
    weights = np.where(data.role == "effect", 100, 1)
    assert conjunctions(fit(data.X, data.y, penalty_weights=weights)) == set(data.conjunctions)
    shorter = fit(data.X, data.y, penalty_weights=weights, max_conditions=size - 1, max_updates=1)
    assert max(map(len, shorter.hypotheses_)) == size - 1


def test_causes_that_only_add_up_make_no_conjunction():
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = np.hstack([rng.normal(size=(1500, 10)), rng.random((1500, 10)) < 0.2])
        log_odds = X[:, 0] + X[:, 1] ** 2 / 2 + 2 * (X[:, 2] > 1) + X[:, 10:14].sum(axis=1)
        model = fit(X, log_odds + rng.logistic(size=1500) > 2.5, max_updates=1)
        found += len(conjunctions(model))
    assert found <= 2


def test_the_score_of_an_activation_sets_its_penalty():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 4))
    first, second = X[:, 0] * X[:, 1], X[:, 2] * X[:, 3]
    y = 1.5 * (first + second) + rng.logistic(size=4000) > 1

    def detector(table, y):
        same = [(table == active[:, None]).all(axis=0) for active in (first, second)]
        return np.select(same, [0.9, 0.0], 0.5)

    options = {"detector": detector, "penalty_weights": None}
    assert conjunctions(fit(X, y, causal_strength=0, **options)) == {(0, 1), (2, 3)}
    model = fit(X, y, causal_strength=2, **options)
    assert conjunctions(model) == {(0, 1)}
    assert model.summary()["causal_score"].iloc[0] == 0.9
    known = fit(X, y, causal_strength=2, detector=detector, penalty_weights={2: 0, 3: 0})
    assert conjunctions(known) == {(0, 1), (2, 3)}


@pytest.mark.parametrize(("score", "found"), [(0.95, {(0, 1)}), (0.6, set())])
def test_only_a_likely_cause_lets_in_a_high_penalty_column(score, found):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 3))
    y = 2 * X[:, 0] * X[:, 1] + X[:, 2] + rng.logistic(size=4000) > 2

    def detector(table, y):
        return [0, 0.5, 0.5] if table.shape == X.shape else np.full(table.shape[1], score)

    model = fit(X, y, detector=detector, penalty_weights=None, causal_strength=2)
    assert conjunctions(model) == found
    assert (0,) not in model.hypotheses_


def test_a_u_shape_is_one_band():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    model = fit(X, 3 * (np.abs(X[:, 0]) > 1) + rng.logistic(size=2000) > 1.5)
    words = model.summary().index[0].split()
    assert words[:2] + words[3:6] == ["x0", ">", "and", "x0", "<"]
    assert (float(words[2]), float(words[6])) == pytest.approx((-1, 1), abs=0.15)


def test_a_rare_code_reads_as_present():
    rng = np.random.default_rng(0)
    X = rng.random((10_000, 1)) < 0.005
    model = fit(X, 3 * X[:, 0] + rng.logistic(size=10_000) > 2, feature_names=["sepsis"])
    assert list(model.summary().index) == ["sepsis > 0.5"]


def test_with_no_hypothesis_it_predicts_the_prior_and_says_so(clinic):
    X, y, _ = clinic
    model = fit(X, y, alpha=1.0)
    assert model.summary().empty
    assert_allclose(model.predict_proba(X)[:, 1], y.mean(), atol=1e-4)
    assert_allclose(model.predict_uncertainty(X), y.sem(), rtol=0.01)
    with pytest.warns(UserWarning, match="No hypothesis"):
        assert model.transform(X).shape == (len(X), 0)


def test_stepwise_choice_trades_a_proxy_for_the_best_subset():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(200, 7))
    A[:, 6] += 2 * A[:, :3].sum(axis=1)  # the best single term, and useless beside the true ones
    gram, target = A.T @ A, A.T @ (A[:, :3].sum(axis=1) + rng.normal(size=200))

    def worth(terms):
        return target[terms] @ np.linalg.solve(gram[np.ix_(terms, terms)], target[terms]) - 9 * len(
            terms
        )

    best = max(
        (list(s) for k in range(1, 8) for s in itertools.combinations(range(7), k)), key=worth
    )
    chosen, value = select_terms(gram, target, np.full(7, 9.0), [0, 3, 4, 1, 6])
    assert sorted(chosen) == best
    assert value == pytest.approx(worth(best))


def test_a_rule_of_earlier_causes_is_a_likely_cause():
    rng = np.random.default_rng(1)
    X = rng.random((1500, 3)) < [0.5, 0.4, 0.3]
    y = 3 * X[:, :2].all(axis=1) + rng.logistic(size=1500) > 2
    first = CausalHypothesisNet(timing="before", random_state=0).fit(X, y).summary().iloc[0]
    assert len(first["columns"]) == 2
    assert first["verdict"] == "likely cause"


def test_a_low_score_alone_rejects_no_hypothesis():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = 3 * X[:, 0] + rng.logistic(size=400) > 0
    doubting = CausalHypothesisNet(
        detector=lambda X, y: np.full(X.shape[1], 0.05), causal_strength=0, random_state=0
    )
    table = doubting.fit(X, y).summary()
    assert table["causal_score"].max() < 0.1 and set(table["verdict"]) == {"undetermined"}
