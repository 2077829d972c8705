"""A table of numbers gets one entry a column in every public array, whatever its cells hold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import RFE, SelectFromModel

from sklearn_causal import (
    CausalHypothesisNet,
    CausalityDetector,
    CausalLassoClassifier,
    CausalLassoRegressor,
    NonlinearCausalNet,
    causal_lasso_path,
)
from sklearn_causal.inspection import (
    CausalScoreDisplay,
    CoefficientPathDisplay,
    selection_stability,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(of their own|count as missing)")
rng, N = np.random.default_rng(0), 1500
bmi, crp, age, noise = rng.normal([[28], [5], [60], [0]], [[5], [1], [10], [1]], (4, N))
zero, remote, coded = rng.random((3, N)) < [[0.3], [0.03], [0.2]]
gene = rng.integers(2, size=N)
AMOUNT = np.where(zero, 4 * gene, (bmi - 28) / 4 - gene) + 2 * remote - 2 * coded
AMOUNT += rng.logistic(size=N)
X = pd.DataFrame({"bmi": bmi * ~zero, "crp": crp + 400 * remote, "age": np.where(coded, 999, age)})
X = X.assign(gene=gene, noise=noise)
Y, ONES = AMOUNT > 0, np.ones(5)


def unsure(X, y):
    return np.full(X.shape[1], 0.6)


@pytest.mark.parametrize(
    ("kind", "y"), [(CausalLassoClassifier, Y), (CausalLassoRegressor, AMOUNT)]
)
def test_a_lasso_s_arrays_have_the_columns_of_x(kind, y):
    model = kind(detector=unsure).fit(X, y)
    assert len(model.summary()) == 8 and list(model.coef_names_) == list(X)
    for name in "coef_", "penalty_weights_", "causal_scores_", "causal_scores_std_":
        assert getattr(model, name).shape[-1] == 5
    predict = getattr(model, "decision_function", model.predict)
    plain = X[~(zero | remote | coded)]
    assert_allclose(plain @ model.coef_.ravel() + model.intercept_, predict(plain))
    assert predict(X[coded]).mean() < predict(X[~coded]).mean() - 1
    again = kind(penalty_weights=model.penalty_weights_).fit(X, y)
    assert_allclose(again.coef_, model.coef_, atol=0.02)
    _, coefs, _ = causal_lasso_path(X, y, alphas=[model.alpha_], detector=unsure)
    assert_allclose(coefs[:, 0], model.coef_.ravel(), atol=1e-4)


def test_scikit_learn_s_selectors_read_the_coefficients():
    assert CausalityDetector(unsure).fit(X, Y).coef_.shape == (1, 5)
    lasso = CausalLassoClassifier(detector=unsure)
    assert "bmi" in SelectFromModel(lasso, threshold=1e-5).fit(X, Y).get_feature_names_out()
    assert RFE(lasso, n_features_to_select=2).fit(X, Y).get_feature_names_out().tolist() == [
        "bmi",
        "gene",
    ]


def test_a_column_that_acts_through_an_added_term_is_shown():
    lasso = CausalLassoClassifier(detector=unsure).fit(X, Y)
    assert selection_stability(lasso, X, Y, n_resamples=4).loc["age", "frequency"] == 1
    table = CausalScoreDisplay.from_estimator(lasso, X, Y).table
    assert table.loc["age", "correlation"] < -0.2 and (table["causal_score"] == 0.6).all()
    assert "bmi=0" in CoefficientPathDisplay.from_estimator(lasso, X, Y, alphas=3).path


def test_the_path_is_drawn_though_the_rows_seem_more_without_their_groups():
    rows = np.repeat(np.arange(60), 25)
    table = X.iloc[rows].reset_index(drop=True).assign(noise=noise)
    lasso = CausalLassoClassifier(penalty_weights=ONES).fit(table, Y[rows], groups=rows)
    path = CoefficientPathDisplay.from_estimator(lasso, table, Y[rows], alphas=3).path
    assert set(path) == set(lasso.summary().index)


@pytest.mark.filterwarnings("ignore:.*lie far from")
def test_one_slip_does_not_distort_the_displays():
    slipped = X.assign(bmi=np.append(2500, X["bmi"][1:]))
    lasso = CausalLassoClassifier(detector=unsure)
    paths, tables = [], []
    for table in X, slipped:
        lasso.fit(table, Y)
        paths.append(CoefficientPathDisplay.from_estimator(lasso, table, Y, alphas=[0.01]).path)
        tables.append(CausalScoreDisplay.from_estimator(lasso, table, Y).table["correlation"])
    assert_allclose(*paths, atol=0.02)
    assert_allclose(*tables, atol=0.01)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_local_coefficients_are_shaped_like_x_and_exact(form):
    net = NonlinearCausalNet(penalty_weights=ONES, max_updates=60, random_state=0).fit(form(X), Y)
    assert net.gated_.shape == net.penalty_weights_.shape == (1, 5) and net.gated_[0, 0]
    for rows in form(X), form(np.zeros((1, 5))):
        total = (net.local_coefficients(rows) * rows).sum(axis=1) + net.intercept_
        assert_allclose(total, net.decision_function(rows), atol=1e-8)


def test_hypotheses_point_to_the_columns_of_x():
    net = CausalHypothesisNet(penalty_weights=ONES, max_updates=5, random_state=0).fit(X, Y)
    assert net.penalty_weights_.shape == (1, 5)
    joint = net.summary().index.str.contains("bmi=0.* and |and bmi=0")
    assert set(net.summary()["columns"][joint].iloc[0]) == {"bmi", "gene"}
    assert_array_equal(np.unique(np.concatenate(net.hypotheses_))[:4], range(4))
    assert max(map(max, net.hypotheses_)) < 5
