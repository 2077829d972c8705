"""The solver against the optimality conditions and against scikit-learn."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression

from sklearn_causal import CausalLassoClassifier, causal_lasso_path
from sklearn_causal.linear_model._solver.design import make_design
from sklearn_causal.linear_model._solver.losses import Logistic, Squared
from sklearn_causal.linear_model._solver.prox_newton import Solver
from sklearn_causal.linear_model._solver.quadratic import GramModel

FORMS = [np.asarray, sparse.csr_array]


def measurements(n, p, seed=0, shared=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + shared * rng.normal(size=(n, 1))
    z = X[:, :5] @ rng.normal(size=min(p, 5))
    return X, rng.random(n) < expit(1.5 * z / z.std() - 1)


def rare_codes(n, p, seed=0):
    """Zipf codes, most of them seen a few times, and an outcome of about 2%."""
    rng = np.random.default_rng(seed)
    frequency = 1 / np.arange(5, p + 5)
    cells = np.repeat(np.arange(n), 8), rng.choice(p, 8 * n, p=frequency / frequency.sum())
    X = sparse.csr_array((np.ones(8 * n), cells), shape=(n, p))
    return X, rng.random(n) < expit(X[:, :40] @ rng.normal(size=40) - 5)


def objective(model, X, y):
    z = model.decision_function(X)
    penalty = model.alpha_ * model.penalty_weights_[0] @ np.abs(model.coef_[0] * column_std(X))
    return np.logaddexp(0, np.where(y, -z, z)).mean() + penalty


def column_std(X):
    if sparse.issparse(X):
        return np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
    return X.std(axis=0)


def assert_optimal(coef, intercept, X, y, bound, atol, weight=None, std=1.0):
    """Check the subgradient of the mean loss, for columns divided by ``std``."""
    weight = np.ones(len(y)) if weight is None else weight
    residual = weight * (expit(X @ coef + intercept) - y) / weight.sum()
    gradient, active = X.T @ residual / std, coef != 0
    assert abs(residual.sum()) < atol
    assert_allclose(gradient[active], -bound[active] * np.sign(coef[active]), atol=atol, rtol=0)
    assert np.all(np.abs(gradient[~active]) <= bound[~active] + atol)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.filterwarnings("ignore:.*separate the classes")
@pytest.mark.filterwarnings("error:The solver reached")
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([8, 40, 300]),
    p=st.sampled_from([1, 6, 60]),
    shared=st.sampled_from([0, 1, 20]),
    alpha=st.sampled_from([1e-4, 3e-3, 0.05]),
    standardize=st.booleans(),
)
def test_awkward_problems_meet_the_optimality_conditions(
    form, seed, n, p, shared, alpha, standardize
):
    rng = np.random.default_rng(seed)
    X, y = measurements(n, p, seed, shared)
    for j, kind in enumerate(rng.integers(8, size=p)):
        awkward = [
            rng.random(n) < 0.03,
            X[:, j - 1],
            2.5,
            np.exp(X[:, j].clip(max=5)),
            X[:, j] + 50,
        ]
        X[:, j] = awkward[kind] if kind < len(awkward) else X[:, j]
    c = rng.choice([0, 1e-3, 0.3, 1, np.inf], p, p=[0.05, 0.1, 0.3, 0.5, 0.05])
    weight = rng.choice([0, 1, 2.5], n)
    y[:2], weight[:2] = (False, True), 1
    model = CausalLassoClassifier(alpha, penalty_weights=c, standardize=standardize)
    model.fit(form(X), y, weight)

    X -= (mean := np.average(X, axis=0, weights=weight))
    std = np.sqrt(np.average(X**2, axis=0, weights=weight))
    constant = np.ptp(X[weight > 0], axis=0) == 0
    std[constant] = 1
    coef, bound = model.coef_[0], alpha * c / (1 if standardize else std)
    assert not coef[constant | np.isinf(c)].any()
    assert_optimal(coef, model.intercept_[0] + mean @ coef, X, y, bound, 1e-6, weight, std)


@pytest.mark.parametrize("form", FORMS)
def test_equal_weights_give_scikit_learns_lasso(form):
    X, y = measurements(300, 12)
    options = {"solver": "saga", "l1_ratio": 1, "tol": 1e-11, "max_iter": 10**4, "random_state": 0}
    peer = LogisticRegression(C=1 / (0.02 * len(y)), **options)
    if peer.get_params().get("penalty") == "l2":  # before scikit-learn 1.8
        peer.set_params(penalty="elasticnet")
    peer.fit(X, y)
    model = CausalLassoClassifier(0.02, penalty_weights=np.ones(12), standardize=False)
    model.fit(form(X), y)
    assert 0 < np.count_nonzero(model.coef_) < 12
    assert_allclose(model.coef_, peer.coef_, atol=1e-7)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("path", [False, True])
@pytest.mark.parametrize(("n", "p", "atol"), [(200, 30, 1e-7), (8000, 40, 1e-4)])
def test_a_squared_loss_gives_scikit_learns_linear_lasso(form, path, n, p, atol):
    rng = np.random.default_rng(0)
    X, weight = measurements(n, p)[0].clip(0), rng.integers(4, size=n).astype(float)
    y = 3 + 0.4 * X[:, :6] @ rng.normal(size=6) + rng.normal(0, 0.7, n)
    solver = Solver(make_design(form(X), weight, 1e-8), y, Squared(), path=path)
    for alpha in 0.05, 0.005:
        solution = solver.solve(np.array([alpha]), np.ones(p), 1e-8, 100)
        peer = Lasso(alpha, tol=1e-12).fit(X, y, weight)
        assert solution.converged and 0 < np.count_nonzero(solution.coef) < p
        assert_allclose(solution.coef[0], peer.coef_, atol=atol)
        assert_allclose(solution.intercept, peer.intercept_, atol=atol)


def test_the_logistic_loss_has_the_value_and_derivatives_of_its_formula():
    rng = np.random.default_rng(0)
    z, y, weight = rng.normal(0, 5, 50), 1.0 * rng.integers(2, size=50), rng.random(50)
    value, gradient, curvature = Logistic().evaluate(z, y, weight)
    assert value == pytest.approx(weight @ (np.logaddexp(0, z) - y * z))
    assert_allclose(gradient, weight * (expit(z) - y))
    assert_allclose(curvature, weight * expit(z) * expit(-z))
    assert expit(Logistic().initial_intercept(y, weight)) == pytest.approx(np.average(y, 0, weight))


def test_an_old_gram_matrix_learns_the_curvature_along_each_step():
    X, y = measurements(200, 1)
    ones, zeros = np.ones(200), np.zeros(2)
    design = make_design(X, ones, 1e-6)
    model = GramModel(design, np.arange(1), 3 * ones, precise=True)  # three times too curved
    for coef in zeros, np.array([0.1, 0]):
        at = Squared().evaluate(coef[0] * design.columns[0], y, ones)
        step = model.minimise(coef, at, zeros, zeros, 1e-12)[0]
    assert coef[0] + step[0] == pytest.approx(design.columns[0] @ y / 200)


def test_no_penalty_gives_the_maximum_likelihood():
    X, y = measurements(400, 6)
    peer = LogisticRegression(C=1e15, solver="newton-cholesky", tol=1e-12).fit(X, y)
    model = CausalLassoClassifier(0, penalty_weights=np.ones(6)).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-7)


LARGE = {
    "tall": (lambda: measurements(8000, 30), 1e-3),
    "wide": (lambda: measurements(150, 1500), 5e-3),
    "collinear": (lambda: measurements(4000, 40, shared=30), 1e-4),
    "collinear, sparse": (lambda: as_sparse(*measurements(4000, 40, shared=30)), 1e-4),
    "rare codes": (lambda: rare_codes(15_000, 600), 2e-4),
    "rare codes, more than a Gram matrix holds": (lambda: rare_codes(15_000, 4000), 2e-5),
}


def as_sparse(X, y):
    return sparse.csc_array(X), y


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.filterwarnings("error")
def test_large_problems_reach_the_tolerance_in_single_precision(name):
    make, alpha = LARGE[name]
    X, y = make()
    c = 10 ** np.random.default_rng(1).uniform(-1.5, 0.3, X.shape[1])
    quick, exact = (
        CausalLassoClassifier(alpha, penalty_weights=c, tol=tol).fit(X, y) for tol in (1e-6, 1e-12)
    )
    std = np.maximum(column_std(X), 1e-300)
    assert_optimal(exact.coef_[0], exact.intercept_[0], X, y, alpha * c, 1e-6, std=std)
    assert objective(quick, X, y) <= objective(exact, X, y) * (1 + 1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_powers_of_one_column_converge_without_a_penalty(form):
    rng = np.random.default_rng(0)
    age = rng.uniform(40, 90, 30_000)
    y = rng.random(len(age)) < expit(np.sin(age / 6))
    X = age[:, None] ** np.arange(1, 7)
    model = CausalLassoClassifier(0, penalty_weights=np.ones(6))
    orthogonal = np.linalg.qr(X - X.mean(axis=0))[0]
    best = objective(model.fit(orthogonal, y), orthogonal, y)
    assert objective(model.fit(form(X), y), X, y) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n", [300, 30_000])
def test_units_and_origins_change_no_prediction(form, n):
    X, y = measurements(n, 5)
    moved = X * [1e-12, 1e12, -3, 1, 60] + [0, 0, 7, 2020, 1.7e9]
    model = CausalLassoClassifier(penalty_weights=np.ones(5))
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(form(moved), y).predict_proba(moved), expected, atol=1e-3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("column", ["the label", "a rare code", "two together"])
def test_unpenalised_separation_is_finite_and_reported(form, column):
    X, y = measurements(200, 3)
    if column == "two together":
        y = X[:, 0] > X[:, 1]
    else:
        X[:, 0] = y & (np.cumsum(y) <= (200 if column == "the label" else 2))
    with pytest.warns(ConvergenceWarning, match="separate the classes.*x0") as caught:
        model = CausalLassoClassifier(0.01, penalty_weights=[0, 0, 1]).fit(form(X), y)
    assert len(caught) == 1
    assert np.isfinite(model.coef_).all() and np.isfinite(model.predict_uncertainty(X)).all()


@pytest.mark.parametrize("form", FORMS)
def test_one_wild_value_does_not_hide_its_column(form):
    X, y = measurements(30_000, 5)
    model = CausalLassoClassifier(1e-3, penalty_weights=np.ones(5), standardize=False)
    expected = model.fit(X, y).coef_[0]
    j = np.abs(expected).argmax()
    X[0, j], y[0] = 99_999_999, expected[j] > 0
    assert_allclose(model.fit(form(X), y).coef_[0], expected, atol=0.01)


def test_penalised_separation_needs_no_warning():
    X, _ = measurements(200, 3)
    with warnings.catch_warnings(action="error"):
        model = CausalLassoClassifier(1e-6, penalty_weights=np.ones(3)).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1


def test_stopping_short_warns_the_caller():
    X, y = measurements(200, 8)
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        CausalLassoClassifier(1e-3, penalty_weights=np.ones(8), max_iter=2).fit(X, y)
        causal_lasso_path(X, y, alphas=[1e-3], penalty_weights=np.ones(8), max_iter=2)
    assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.parametrize("make", [lambda: measurements(6000, 30), lambda: rare_codes(15_000, 300)])
def test_every_point_of_a_path_is_optimal(make):
    X, y = make()
    c = np.random.default_rng(0).choice([0.01, 1, np.inf], X.shape[1], p=[0.1, 0.8, 0.1])
    alphas, coefs, intercepts = causal_lasso_path(X, y, alphas=15, penalty_weights=c, tol=1e-10)
    for alpha, coef, intercept in zip(alphas, coefs.T, intercepts, strict=True):
        assert_optimal(coef, intercept, X, y, alpha * c, 1e-5, std=column_std(X))


def test_unsorted_and_repeated_entries_are_summed_in_a_copy():
    X, y = measurements(60, 4)
    rows = np.tile(np.arange(60)[::-1], 2)
    halves = np.concatenate([X[rows, j] / 2 for j in range(4)])
    messy = sparse.csc_array((halves, np.tile(rows, 4), 120 * np.arange(5)), shape=X.shape)
    before = messy.data.copy(), messy.indices.copy()
    model = CausalLassoClassifier(0.01, penalty_weights=np.ones(4))
    coef, std = model.fit(X, y).coef_, model.predict_uncertainty(X)
    assert_allclose(model.fit(messy, y).coef_, coef, atol=1e-9)
    assert_allclose(model.predict_uncertainty(messy), std, rtol=1e-6)
    assert_allclose(model.predict_uncertainty(messy.T.T.tocsr()), std, rtol=1e-6)
    assert_array_equal(messy.data, before[0])
    assert_array_equal(messy.indices, before[1])
