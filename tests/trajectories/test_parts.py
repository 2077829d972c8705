"""The closed-form parts, each against its own theory."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from sklearn_causal import CFODERegressor
from sklearn_causal._cohort.curves import fit_curves, normal_equations, posterior_mean
from sklearn_causal._cohort.splines import choose_knots, position, spline_weights
from sklearn_causal.trajectories._gaussian.blend import (
    Components,
    Multipliers,
    blend,
    effect_variance,
    hidden_std,
)
from sklearn_causal.trajectories._gaussian.calibration import blend_weight
from sklearn_causal.trajectories._gaussian.residuals import fit_residuals, ridge_path
from sklearn_causal.trajectories._time_grid import TimeGrid
from sklearn_causal.trajectories._treatments import Dose, NoTreatment, infer_treatment


def test_splines_pass_through_uneven_knots_and_follow_a_smooth_curve():
    knots = np.array([0.5, 1, 2, 3, 4.5, 6, 8])
    assert_allclose(spline_weights(position(knots, knots), 7), np.eye(7), atol=1e-12)
    times = np.linspace(0.5, 8, 50)
    assert_allclose(
        spline_weights(position(times, knots), 7) @ np.sin(knots / 2), np.sin(times / 2), atol=0.04
    )


def test_times_that_differ_by_rounding_share_a_knot():
    assert len(choose_knots(np.array([0.3, 0.1 + 0.2, 0.6]), 10)) == 2


def test_curves_recover_lines_and_their_noise_from_irregular_visits():
    rng = np.random.default_rng(0)
    at, line = rng.random((500, 8)), rng.normal(size=(2, 500, 1))
    values = (line[0] + line[1] * at + rng.normal(0, 0.2, at.shape))[..., None]
    curves = fit_curves(values, spline_weights(at, 5))
    assert curves.noise[0] == pytest.approx(0.04, rel=0.15)
    fitted = posterior_mean(curves, *normal_equations(values, spline_weights(at, 5)))[:, 0]
    assert np.std(fitted - line[0] - line[1] * np.linspace(0, 1, 5)) < 0.14


def test_ridge_path_leaves_whole_groups_out():
    X, y = np.split(np.random.default_rng(0).normal(size=(15, 5)), [4], axis=1)
    _, left_out = ridge_path(X, y, np.ones(15), np.array([0.5]), np.arange(15) // 3)
    assert_allclose(left_out[0], cross_val_predict(Ridge(0.5, fit_intercept=False), X, y)[:, None])


def test_ridge_path_matches_refits_without_each_row():
    rng = np.random.default_rng(0)
    X, y, weight = rng.normal(size=(12, 4)), rng.normal(size=(12, 2)), rng.random(12)
    coefs, left_out = ridge_path(X, y, weight, np.array([0.5]))
    ridge = Ridge(0.5, fit_intercept=False)
    assert_allclose(coefs[0], ridge.fit(X, y, weight).coef_.T)
    for row in range(12):
        ridge.fit(X, y, np.where(np.arange(12) == row, 0, weight))
        assert_allclose(left_out[0, row], ridge.predict(X[[row]])[0])


@pytest.mark.parametrize("smooth", [True, False])
def test_the_kernel_removes_smooth_error_and_leaves_noise(smooth):
    rng = np.random.default_rng(0)
    state, controls = rng.normal(size=(400, 2)), np.empty((400, 0))
    error = np.sin(state[:, :1, None]) if smooth else rng.normal(size=(400, 1, 1))
    weight, held_out = np.ones((300, 1, 1)), np.ones((1, 300), bool)
    (model,), _, _ = fit_residuals(
        state[None, :300], controls[:300], error[None, :300], weight, held_out, None
    )
    near, far = (model.kernel(state[300:] + shift, controls[300:]) for shift in (0, 20))
    correction = model.predict(near, controls[300:])
    assert model.corrects == smooth
    assert np.mean(np.abs(correction - smooth * error[300:])) < 0.01
    assert model.variance(far).min() > 5 * model.variance(near).max()


def test_a_break_splits_its_step_in_proportion_to_real_time():
    grid = TimeGrid.through(np.array([1.0, 11.0]), breaks=[3, 11])
    assert_allclose(grid.ends, [1, 3, 11])
    assert_allclose(grid.step_sizes, [0.5, 0.1, 0.4])
    assert grid.knot_steps.tolist() == [0, 2]
    assert_allclose(TimeGrid.through(np.array([7.0])).step_sizes, [0.5, 0.5])


def test_every_two_arms_are_equally_far_apart_in_every_step():
    arms = infer_treatment(column := pd.Series(["b", "c", "a", "d"], name="drug"))
    controls = arms.controls(arms.read(column), TimeGrid.through(np.array([1.0, 2.0])))
    assert controls.shape == (4, 2, 3)
    assert_allclose([pdist(controls[:, 0]), pdist(controls[:, 1])], 1)
    assert arms.read(column, " C").tolist() == [2, 2, 2, 2]


def test_past_the_doses_seen_only_the_linear_term_moves():
    dose = infer_treatment(pd.Series([0, 10, 20, 30], name="mg"))
    assert isinstance(dose, Dose)
    assert_allclose(np.diff(dose.encode(np.array([30.0, 60.0])), axis=0), [[2, 0, 0]])
    assert NoTreatment().encode(np.zeros(3)).shape == (3, 0)


def test_blend_weight_finds_the_true_share():
    network, linear, noise = np.random.default_rng(0).normal(size=(3, 500, 2))
    y = 0.7 * network + 0.3 * linear + 0.3 * noise
    assert blend_weight(network, linear, y) == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("ratio", [1, 0.03])
def test_the_variances_follow_the_guides_equations(ratio):
    one = np.ones((1, 1))
    terms = Components(
        **dict.fromkeys(["network", "course_spread", "learned_variance"], one),
        **dict.fromkeys(["member_deviations", "linear_deviations"], 2 * one[None]),
        **dict.fromkeys(["linear", "missing_variance", "mse"], 3 * one),
        path_variance=0 * one,
        gp_variance=0.5 * one,
        propensity_ratio=ratio * one,
    )
    fitted = CFODERegressor(max_iter=1).fit(np.eye(9), np.arange(9))._model_.outcomes.outcomes[0]
    by = Multipliers(mse=2, learned=4, members=3, course=5, gp=7, linear=6)
    calibration = replace(fitted.calibration, weight=0.75, multipliers=by, noise=5.5)
    calibration = replace(calibration, arm_correlation=0.8)
    result, rarity = blend(terms, calibration), min(ratio / 0.3, 1) ** -0.9
    networks = 0.75**2 * (3 * 4 + 5 * 3) + 7 * 0.5 * 10
    assert_allclose([result.mean, result.aleatoric], [1.5 * one, 10 + 0.25 * 6 * 3 * one])
    assert_allclose(result.epistemic, rarity * networks + 0.25**2 * 6 * 4)

    hidden = hidden_std(result, np.array([ratio]), calibration, spread=1)
    assert_allclose(hidden**2, 9 * (1 + 2 * (1 - ratio)))
    sure = result._replace(deviations=0 * result.deviations, independent=0, disagreement=0)
    found = effect_variance(result, sure, [hidden, one], one, calibration)
    expected = hidden**2 + 1 - 2 * 0.75 * 0.8 * hidden + result.epistemic + 0.75 * 0.25 * 2**2
    assert_allclose(found, expected)
