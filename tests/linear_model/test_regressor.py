"""CausalLassoRegressor: its contract, its solver, its automatic alpha and its refusals."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_causal import (
    CausalLassoClassifier,
    CausalLassoRegressor,
    causal_lasso_path,
    inspection,
)

FORMS = [np.asarray, sparse.csr_array]


def sample(n, p, n_causes=5, noise=1.0, shared=0.5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + shared * rng.normal(size=(n, 1))
    signal = X[:, :n_causes] @ np.resize([1, -0.8, 0.6], min(n_causes, p))
    return X, 3 + signal + noise * rng.normal(size=n)


def codes(n, p):
    """Zipf codes, of which every other one mostly comes with its neighbour."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(5, p + 5)
    rows, columns = np.repeat(np.arange(n), 6), rng.choice(p, 6 * n, p=frequency / frequency.sum())
    brings = (columns % 2 == 0) & (rng.random(6 * n) < 0.8)
    cells = np.append(rows, rows[brings]), np.append(columns, columns[brings] + 1)
    X = sparse.csr_array((np.ones(len(cells[0])), cells), shape=(n, p))
    return X, X[:, :40] @ rng.normal(size=40) + rng.normal(size=n)


def plain(p, alpha="auto", **options):
    return CausalLassoRegressor(alpha, penalty_weights=np.ones(p), **options)


def assert_optimal(coef, intercept, X, y, bound, atol, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    residual = weight * (X @ coef + intercept - y) / weight.sum()
    gradient, active = X.T @ residual, coef != 0
    assert abs(residual.sum()) < atol
    assert_allclose(gradient[active], -bound[active] * np.sign(coef[active]), atol=atol, rtol=0)
    assert np.all(np.abs(gradient[~active]) <= bound[~active] + atol)


@parametrize_with_checks([CausalLassoRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_has_the_classifiers_parameters():
    expected = CausalLassoClassifier().get_params()
    del expected["class_weight"]
    assert CausalLassoRegressor().get_params() == expected


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n", "p", "atol"), [(200, 30, 1e-6), (60, 300, 1e-4), (8000, 40, 1e-4)])
def test_equal_weights_give_scikit_learns_lasso(form, n, p, atol):
    X, y = sample(n, p)
    X, weight = X.clip(0), np.random.default_rng(0).integers(4, size=n)
    alphas, coefs, intercepts = causal_lasso_path(
        form(X), y, alphas=[0.2, 0.1, 0.02], penalty_weights=np.ones(p), standardize=False,
        sample_weight=weight, tol=1e-11,
    )  # fmt: skip
    for alpha, coef, intercept in zip(alphas, coefs.T, intercepts, strict=True):
        peer = Lasso(alpha, tol=1e-12, max_iter=10**5).fit(X, y, weight)
        model = plain(p, alpha, standardize=False, tol=1e-11).fit(form(X), y, weight)
        assert 0 < np.count_nonzero(coef) < p
        for found in np.append(coef, intercept), np.append(model.coef_, model.intercept_):
            assert_allclose(found, np.append(peer.coef_, peer.intercept_), atol=atol)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.filterwarnings("error:The solver reached")
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([8, 40, 300]),
    p=st.sampled_from([1, 6, 60]),
    shared=st.sampled_from([0, 1, 20]),
    alpha=st.sampled_from([0, 1e-4, 3e-3, 0.05]),
)
def test_awkward_problems_meet_the_optimality_conditions(form, seed, n, p, shared, alpha):
    rng = np.random.default_rng(seed)
    X, y = sample(n, p, shared=shared, seed=seed)
    for j, kind in enumerate(rng.integers(8, size=p)):
        awkward = [rng.random(n) < 0.03, X[:, j - 1], 2.5, X[:, j] + 50]
        X[:, j] = awkward[kind] if kind < len(awkward) else X[:, j]
    c = rng.choice([0, 1e-3, 0.3, 1, np.inf], p, p=[0.05, 0.1, 0.3, 0.5, 0.05])
    weight = np.append([1, 1], rng.choice([0, 1, 3], n - 2))
    model = CausalLassoRegressor(alpha, penalty_weights=c, standardize=False)
    model.fit(form(X), y, weight)
    bound = np.where(np.isinf(c), np.inf, alpha * c.clip(max=1))
    assert_optimal(model.coef_, model.intercept_, X, y, bound, 1e-5 * y.std(), weight)
    assert np.isfinite(model.predict_uncertainty(X)).all()


LARGE = {
    "tall": (lambda: sample(5000, 300), 1e-2),
    "wide": (lambda: sample(150, 1500), 1e-2),
    "collinear": (lambda: sample(4000, 40, shared=300), 1e-2),
    "nearly noiseless": (lambda: sample(4000, 40, noise=1e-3), 1e-6),
    "codes": (lambda: codes(15_000, 600), 5e-4),
    "more codes than a Gram matrix holds": (lambda: codes(15_000, 4000), 1e-4),
}


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.filterwarnings("error")
def test_large_fits_and_paths_reach_the_tolerance_in_single_precision(name):
    make, alpha = LARGE[name]
    X, y = make()
    c = 10 ** np.random.default_rng(1).uniform(-1.5, 0.3, X.shape[1])
    options = {"penalty_weights": c, "standardize": False}

    def objective(coef, intercept):
        return np.mean((X @ coef + intercept - y) ** 2) / 2 + alpha * c @ np.abs(coef)

    quick, exact = (CausalLassoRegressor(alpha, tol=tol, **options) for tol in (1e-6, 1e-13))
    quick, exact = ((model.fit(X, y).coef_, model.intercept_) for model in (quick, exact))
    assert_optimal(*exact, X, y, alpha * c, 1e-4 * min(y.std(), 100 * alpha))
    _, coefs, intercepts = causal_lasso_path(X, y, alphas=alpha * 1.5 ** np.arange(8), **options)
    for found in quick, (coefs[:, -1], intercepts[-1]):
        assert objective(*found) <= objective(*exact) * (1 + 1e-6)


def test_the_valley_between_nearly_equal_columns_is_followed_to_its_end():
    for seed in range(6):
        X, y = sample(600, 300, shared=0, seed=seed)
        X[:, 1::2] = X[:, ::2] + 1e-3 * X[:, 1::2]
        quick, exact = (
            np.mean((model.predict(X) - y) ** 2) / 2 + 0.1 * np.abs(model.coef_).sum()
            for tol in (1e-6, 1e-13)
            for model in [plain(300, 0.1, standardize=False, tol=tol).fit(X, y)]
        )
        assert quick <= exact * (1 + 1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_powers_of_one_column_converge_without_a_penalty(form):
    rng = np.random.default_rng(0)
    age = rng.uniform(40, 90, 30_000)
    X, y = age[:, None] ** np.arange(1, 7), np.sin(age / 6) + rng.normal(size=len(age))
    orthogonal = np.linalg.qr(X - X.mean(axis=0))[0]
    best = LinearRegression().fit(orthogonal, y).score(orthogonal, y)
    assert plain(6, 0).fit(form(X), y).score(X, y) == pytest.approx(best, rel=1e-5)


def test_the_paths_grid_starts_where_the_first_column_enters():
    X, y = sample(300, 8)
    options = {"penalty_weights": np.append(0, np.ones(7))}
    alphas, coefs, _ = causal_lasso_path(X, 1000 * y, **options)
    below = causal_lasso_path(X, 1000 * y, alphas=[0.999 * alphas[0]], **options)[1]
    assert not coefs[1:, 0].any() and below[1:].any() and coefs[:5, -1].all()


@pytest.mark.parametrize(
    ("n", "p", "n_causes"), [(2000, 20, 5), (100, 50, 25), (200, 2000, 8), (3000, 300, 100)]
)
@pytest.mark.parametrize("noise", [0.01, 1])
def test_the_automatic_alpha_follows_the_noise(n, p, n_causes, noise):
    X, y = sample(n, p, n_causes, noise)
    expected = np.sqrt(np.log(p) / 2) * noise / np.sqrt(n)
    assert 0.7 < plain(p).fit(X, y).alpha_ / expected < 1.8


def test_a_noiseless_outcome_is_recovered_and_pure_noise_is_not_fitted():
    X, y = sample(200, 10, noise=0)
    assert_allclose(plain(10).fit(X, y).predict(X), y, atol=1e-5)
    X, y = sample(100, 3000, n_causes=0)
    assert plain(3000).fit(X, y).alpha_ > 0.8 * np.sqrt(np.log(3000) / 2) * y.std() / 10


def test_a_likely_effect_does_not_lower_the_alpha_that_keeps_it_out():
    X, y = sample(2000, 6, noise=2)
    X[:, 5] = y + 0.01 * X[:, 5]
    fits = (CausalLassoRegressor(penalty_weights=[1] * 5 + [c]).fit(X, y) for c in (20, np.inf))
    heavy, forbidden = (model.alpha_ for model in fits)
    assert heavy == pytest.approx(forbidden, rel=0.01)


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (-1e9, 0), (1, 1.7e9)])
def test_units_and_origin_of_y_change_no_answer(n, unit, origin):
    X, y = sample(n, 6)
    options = {"timing": "before"} if n == 300 else {"penalty_weights": np.ones(6)}
    usual, moved = (CausalLassoRegressor(**options).fit(X, v) for v in (y, unit * y + origin))
    assert_allclose((moved.predict(X) - origin) / unit, usual.predict(X), atol=1e-3)
    assert_allclose(moved.predict_uncertainty(X) / abs(unit), usual.predict_uncertainty(X), 1e-3)
    assert_array_equal(moved.summary()["verdict"], usual.summary()["verdict"])


@pytest.mark.parametrize(("value", "n_wild"), [(999, 1), (-999, 3), (999, 150), (1e30, 1)])
def test_wild_values_are_refused(value, n_wild):
    X, y = sample(1000, 6)
    y = 120 + 8 * y
    y[7 : 7 + n_wild] = value
    for fit in plain(6).fit, lambda X, y: causal_lasso_path(X, y, penalty_weights=np.ones(6)):
        with pytest.raises(ValueError, match=f"{n_wild} wild value.*position 7"):
            fit(X, y)
    weight = 1.0 * (y != value)
    assert_allclose(
        plain(6).fit(X, y, weight).coef_, plain(6).fit(X[y != value], y[y != value]).coef_
    )


@pytest.mark.parametrize("times", [4, 7])
def test_a_milder_value_is_capped_if_it_hides_a_cause(times):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = np.exp(0.7 * X[:, 0] + 0.7 * rng.normal(size=200))
    row = X[:, 0].argmin()
    y[row] = times * y.max()
    with pytest.warns(UserWarning, match=f"position {row}.*link with 'x0'"):
        model = plain(3).set_params(alpha="auto").fit(X, y)
    assert model.coef_[0] > 0.4
    assert model.predict(X).mean() == pytest.approx(y.mean())
    assert model.predict_uncertainty([X.mean(axis=0)]) > 0.9 * y.std() / np.sqrt(200)
    y[[row, X[:, 0].argmax()]] = np.median(y), y[row]
    assert plain(3).set_params(alpha="auto").fit(X, y).coef_[0] > 0.5


@pytest.mark.filterwarnings("ignore:.*with them capped")
def test_honest_costs_and_viral_loads_are_fitted():
    rng = np.random.default_rng(0)
    for sigma in [1.5, 2.3] * 40:
        X = rng.normal(size=(300, 3))
        y = np.exp(8 + X @ [0.5, 0.4, 0.3] + rng.normal(0, sigma, 300))
        model = plain(3).set_params(alpha="auto").fit(X, y)
        assert model.predict(X).mean() == pytest.approx(y.mean())


def test_a_code_is_refused_though_a_column_marks_its_rows():
    X, y = sample(500, 2)
    X[:, 0] = np.arange(500) < 40
    y[:20] = 999
    with pytest.raises(ValueError, match="20 wild value"):
        plain(2).fit(X, y)


def test_long_tails_and_a_group_that_x_marks_are_not_wild():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    for _ in range(20):
        for y in rng.lognormal(size=500), rng.poisson(0.1, 500), rng.standard_t(3, 500):
            assert plain(2).fit(X, y).score(X, y) > -1e-9
    X[:, 0] = np.arange(500) < 6
    assert plain(2).fit(X, 500 * X[:, 0] + X[:, 1]).coef_ == pytest.approx([500, 1], rel=1e-3)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1.5, np.nan, 2, 3], "missing.*1 of 4 rows.*position 1"),
        ([1.5, None, 2, 3], "missing.*position 1"),
        (pd.Series([1, None, 2, 3], dtype="Int64"), "missing.*position 1"),
        (pl.Series([1.5, None, 2, 3]), "missing.*position 1"),
        ([1.5, np.inf, 2, 3], "infinite"),
        (["ill", "well", "ill", "well"], "CausalLassoClassifier"),
        (pd.Series(pd.to_timedelta([1, 2, 3, 4], "D")), "duration"),
        ([2.5] * 4, "needs to vary"),
    ],
)
def test_a_y_that_is_no_measurement_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        plain(1).fit(np.arange(4)[:, None], y)


@pytest.fixture(scope="module")
def table():
    X, y = sample(600, 4, n_causes=2)
    return pd.DataFrame(X, columns=list("abcd")), pd.Series(y, name="pressure")


def test_it_works_in_a_search_over_a_pipeline_and_pickles(table):
    X, y = table
    pipeline = make_pipeline(StandardScaler(), CausalLassoRegressor(timing="before"))
    grid = {"causallassoregressor__alpha": [10.0, "auto"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert search.best_index_ == 1 and search.best_score_ > 0.5
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_it_reads_a_raw_table(table):
    X, y = table
    X = X.assign(site=np.resize(["Hull", "Leeds", "York"], 600), d=X["d"].mask(X["c"] > 1))
    y = y + 4 * (X["site"] == "York")
    model = CausalLassoRegressor(timing="before").fit(X, y)
    summary = model.summary()
    assert set(summary.index[:3]) >= {"a", "site=York"}
    assert "odds_ratio" not in summary and "class" not in summary
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize("coarse", [False, True])
def test_it_works_with_the_displays_and_with_stability(table, coarse):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, y = table
    y = y.round().clip(0, 6) if coarse else y
    model = CausalLassoRegressor(timing="before").fit(X, y)
    scores = inspection.CausalScoreDisplay.from_estimator(model, X, y)
    assert_allclose(scores.table["correlation"], X.corrwith(y))
    path = inspection.CoefficientPathDisplay.from_estimator(model, X, y, alphas=[model.alpha_])
    assert_allclose(path.path.iloc[0], model.coef_ * X.std(ddof=0), atol=1e-6)
    assert path.ax_.get_ylabel().startswith("Change in pressure")
    pyplot.close("all")
    stable = inspection.selection_stability(plain(4), X, y, n_resamples=4)
    assert stable.loc["a", "positive"] == stable.loc["b", "negative"] == 1
