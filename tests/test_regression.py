"""The regression behind the propensities, against known curves and against refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict

from sklearn_causal._regression import fit_regression, predict, side_by_side
from sklearn_causal._regression.glm import Target, held_out, solve
from sklearn_causal._regression.score_test import ScoreTest
from sklearn_causal._regression.shapes import Shapes
from sklearn_causal._regression.terms import evaluate, is_index, line, shapes, step

SIGNALS = {
    "threshold": lambda x: 2.0 * (x[0] > 0.83) - 0.5,
    "band": lambda x: 2.0 * (np.abs(x[0]) < 0.5) - 1,
    "product": lambda x: x[0] * x[1],
    "two thresholds": lambda x: 2.0 * (x[0] > 0.3) * (x[1] < 0.5) - 1,
    "reversal": lambda x: np.sign(x[0] * x[1]),
    "many weak columns": lambda x: x.sum(axis=0) / 4,
}


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("signal", SIGNALS)
def test_a_signal_is_found_among_skewed_columns(signal, binary):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(20, 3000))
    truth, inputs = SIGNALS[signal](z), np.exp(1.5 * z.T)
    y = 1.0 * (rng.random(3000) < expit(truth)) if binary else truth + rng.normal(size=3000)
    y[2000:] = np.nan
    found = predict(fit_regression(inputs, y, binary=binary).model, inputs[2000:])
    assert np.std(found - truth[2000:]) < 0.42 * truth.std()


@pytest.mark.parametrize("cycles", [3.3, 17])
def test_a_cycle_is_one_term_whatever_the_unit(cycles):
    rng = np.random.default_rng(0)
    inputs = rng.random((400, 8))
    truth = np.sin(2 * np.pi * cycles * inputs[:, 3] + 1)
    y = truth + rng.normal(size=400)
    fit, rescaled = (fit_regression(x, y) for x in (inputs, 365 * inputs + 1000))
    assert len(fit.chosen) == 1
    assert np.std(fit.held_out - truth) < 0.2
    assert_allclose(rescaled.held_out, fit.held_out, atol=1e-6)


JOINT = {
    "gap": lambda x: np.abs(x[0] - x[1]),
    "ratio over a limit": lambda x: (x[0] + 6) / (x[1] + 6) > 1.1,
    "sum over a limit": lambda x: x[:4].sum(axis=0) > 1,
    "maximum": lambda x: x[:3].max(axis=0),
    "ball": lambda x: np.sum(x[:3] ** 2, axis=0) < 2.4,
    "two of three signs": lambda x: np.sum(x[:3] > 0.33, axis=0) >= 2,
    "product of three": lambda x: x[0] * x[1] * x[2],
    "change from baseline": lambda x: np.abs(x[-1] - x[-2]),
}


def joint_signal(name, n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, n))
    x[-1] = x[-2] + 0.3 * x[-1]
    return x.T, (truth := JOINT[name](x)) / truth.std(), rng


@pytest.mark.parametrize("name", JOINT)
def test_a_function_of_several_columns_is_followed_closely(name):
    inputs, truth, rng = joint_signal(name, 4000)
    y = np.append(truth[:1500] + 0.6 * rng.normal(size=1500), np.full(2500, np.nan))
    found = predict(fit_regression(inputs, y).model, inputs[1500:])
    smooth = name in ("gap", "maximum", "product of three", "change from baseline")
    assert np.var(found - truth[1500:]) < (0.025 if smooth else 0.06)  # a jump is harder to place


@pytest.mark.parametrize("name", ["sum over a limit", "product of three", "change from baseline"])
def test_log_odds_follow_a_function_of_several_columns(name):
    inputs, truth, rng = joint_signal(name, 4000)
    y = 1.0 * (rng.random(4000) < expit(truth - truth.mean()))
    assert np.var(fit_regression(inputs, y, binary=True).held_out - truth) < 0.15


def test_a_long_score_is_told_from_the_columns_beside_it():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 12))
        truth = 2.5 * (X[:, :8].sum(axis=1) > 1) + 0.5 * (X[:, 8] + X[:, 9])
        assert np.var(fit_regression(X, truth + rng.normal(size=500)).held_out - truth) < 0.2


def test_a_misplaced_threshold_is_moved_in_every_term():
    X = np.random.default_rng(0).normal(size=(500, 2))
    y = (X[:, 0] > 0.5) * (3 + X[:, 1])
    rough = [[step(0, 0.4)], [step(0, 0.6), line(1, np.sort(X[:, 1]))]]
    moved = fit_regression(X, y, forced=rough).chosen[:2]
    assert_allclose([term[0][1][0] for term in moved], 0.5, atol=0.02)


def test_no_index_is_fitted_to_outliers_or_holds_the_treatment():
    rng = np.random.default_rng(0)
    for _ in range(10):
        X = rng.normal(size=(200, 8))
        chosen = fit_regression(X, X[:, 0] + X[:, 1] + 0.5 * rng.standard_t(2, 200)).chosen
        assert not any(is_index(term[0]) for term in chosen)
    y = np.abs(X[:, 0] - X[:, 1]) + 0.2 * rng.normal(size=200)
    assert any(is_index(term[0]) for term in fit_regression(X, y).chosen)
    assert not any(is_index(term[0]) for term in fit_regression(X, y, forced=[1]).chosen)


def test_undersmoothing_adds_a_surface_in_the_columns_that_act_together(monkeypatch):
    monkeypatch.setattr("sklearn_causal._regression.search._MAX_TERMS", 0)
    inputs, truth, _ = joint_signal("gap", 500)
    product = [line(j, np.sort(inputs[:, j])) for j in (0, 1)]
    fits = [fit_regression(inputs, truth, forced=[product], undersmooth=u) for u in (False, True)]
    assert np.var(fits[1].held_out - truth) < 0.1 * np.var(fits[0].held_out - truth)


def test_the_quick_score_statistic_is_the_fall_in_the_sum_of_squares():
    rng = np.random.default_rng(0)
    design, more, y = np.split(rng.normal(size=(500, 6)), [4, 5], axis=1)
    target = Target(y[:, 0], False, None)
    small, large = (ScoreTest(d, target, 0 * d[0]) for d in (design, np.hstack([design, more])))
    assert_allclose(small.gains(more) * small.dispersion, small.deviance - large.deviance, 1e-3)


def test_sums_over_the_knots_equal_those_over_the_rows():
    rng = np.random.default_rng(0)
    x, weights = rng.lognormal(size=(300, 1)).round(1), rng.random((300, 2))
    factors = shapes(0, np.sort(x[:, 0]), in_product=True)
    quick, values = Shapes(factors, x[:, 0]), evaluate([[factor] for factor in factors], x)
    assert_allclose(quick.values(np.arange(len(factors))), values, atol=1e-12)
    assert_allclose(quick.sums(weights), weights.T @ values, atol=1e-9)
    assert_allclose(quick.sums_of_squares(weights[:, 0]), weights[:, 0] @ values**2)


def test_noise_is_seldom_taken_for_a_signal():
    rng = np.random.default_rng(0)
    tables = [(rng.normal(size=(200, 30)), 1.0 * (rng.random(200) < 0.5)) for _ in range(20)]
    assert sum(bool(fit_regression(*table, binary=True).chosen) for table in tables) <= 3


def test_a_patients_repeated_rows_are_one_piece_of_evidence():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    inputs, y = rng.normal(size=(60, 10))[groups], 1.0 * (rng.random(60) < 0.5)[groups]
    assert np.std(fit_regression(inputs, y, binary=True).held_out) > 1
    assert np.std(fit_regression(inputs, y, binary=True, groups=groups).held_out) < 0.3


def test_small_sites_are_shrunk_as_theory_says():
    rng = np.random.default_rng(0)
    site, level = np.repeat(np.arange(150), 4), rng.normal(size=150)
    y, idle = level[site] + rng.normal(size=600), rng.normal(size=(600, 100))
    fit = fit_regression(np.hstack([np.eye(150)[site], idle]), y, categories=np.ones(150, int))
    # Three other patients leave a site's level with a posterior variance of 1 / (1 + 3).
    assert np.mean((fit.held_out - level[site]) ** 2) == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize("grouped", [False, True])
def test_held_out_least_squares_equal_refits(grouped):
    X, y = np.split(np.random.default_rng(0).normal(size=(30, 5)), [4], axis=1)
    solution = solve(X, Target(y[:, 0], False, None), np.full(4, 0.5), np.zeros(4))
    expected = cross_val_predict(
        Ridge(0.5, fit_intercept=False), X, y[:, 0], cv=10 if grouped else 30
    )
    assert_allclose(held_out(X, solution, np.arange(30) // 3 if grouped else None, X), expected)


def test_predictions_for_other_inputs_are_held_out_too():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 30))
    y = X.sum(axis=1) / 4 + rng.normal(size=100)
    fit = fit_regression(X, y, asked=X[None])
    assert_allclose(fit.held_out[0], fit_regression(X, y).held_out)
    assert np.std(y - fit.held_out[0]) > 1.2 * np.std(y - predict(fit.model, X))


def test_one_newton_step_matches_leaving_a_row_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 6))
    event = 1.0 * (X[:, 0] + rng.logistic(size=80) > 0)
    peer = LogisticRegression(fit_intercept=False, tol=1e-10)
    exact = [peer.fit(np.delete(X, i, 0), np.delete(event, i)).coef_[0] @ X[i] for i in range(20)]
    solution = solve(X, Target(event, True, None), np.ones(6), np.zeros(6))
    assert np.abs(X[:20] @ solution.coef - exact).max() > 0.3
    assert_allclose(held_out(X, solution, None, X)[:20], exact, atol=0.03)


def test_regressions_side_by_side_predict_as_they_do_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 12))
    models = [
        fit_regression(X, y + rng.normal(size=500)).model for y in (X.sum(1) / 6, X[:, 0] ** 2)
    ]
    assert models[0].columns.size and models[1].terms
    expected = np.column_stack([np.zeros(500), *(predict(model, X) for model in models)])
    assert_allclose(predict(side_by_side([None, *models]), X), expected)


def test_the_ridge_part_does_not_give_y_away_to_the_search():
    counts = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = np.column_stack([np.eye(4)[rng.integers(4, size=500)], rng.gamma(2, size=(500, 2))])
        y = X @ [0.3, -0.3, 0.1, 0, 0.05, 1] + 0.7 * rng.normal(size=500)
        counts.append(len(fit_regression(X, y).chosen))
    assert max(counts) <= 4


def test_a_strong_straight_line_is_taken_for_one():
    rng = np.random.default_rng(0)
    x = rng.standard_t(5, (300, 1))
    (term,) = fit_regression(x, x[:, 0] + 0.3 * rng.normal(size=300)).chosen
    assert_allclose(term[0][1], [x.min(), x.max()])
