"""The closed-form parts, each against its own theory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from sklearn_causal._cohort.curves import evidence, fit_curves, posterior_mean
from sklearn_causal._cohort.splines import basis, choose_knots, position
from sklearn_causal.trajectories._calibration import blend_weight
from sklearn_causal.trajectories._kernel import apply_last_layers, fit_last_layers
from sklearn_causal.trajectories._recentring import apply_shift, fit_shift
from sklearn_causal.trajectories._ridge import ridge_path


def test_splines_pass_through_uneven_knots_and_follow_a_smooth_curve():
    knots = np.array([0.5, 1, 2, 3, 4.5, 6, 8])
    assert_allclose(basis(position(knots, knots), 7), np.eye(7), atol=1e-12)
    times = np.linspace(0.5, 8, 50)
    assert_allclose(
        basis(position(times, knots), 7) @ np.sin(knots / 2), np.sin(times / 2), atol=0.04
    )


def test_times_that_differ_by_rounding_share_a_knot():
    assert len(choose_knots(np.array([0.3, 0.1 + 0.2, 0.6]), 10)) == 2


def test_curves_recover_lines_and_their_noise_from_irregular_visits():
    rng = np.random.default_rng(0)
    at, line = rng.random((500, 8)), rng.normal(size=(2, 500, 1))
    values = (line[0] + line[1] * at + rng.normal(0, 0.2, at.shape))[..., None]
    curves = fit_curves(values, basis(at, 5))
    assert curves["noise"][0] == pytest.approx(0.04, rel=0.15)
    fitted = posterior_mean(curves, *evidence(values, basis(at, 5)))[:, 0]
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
def test_last_layer_removes_smooth_error_and_leaves_noise(smooth):
    rng = np.random.default_rng(0)
    start, code = rng.normal(size=(1, 400, 2)), np.empty((400, 0))
    error = np.sin(start[..., :1, None]) if smooth else rng.normal(size=(1, 400, 1, 1))
    layers, _, _ = fit_last_layers(
        start[:, :300], code[:300], error[:, :300], np.ones((300, 1, 1)), np.ones((1, 300), bool)
    )
    correction, novelty = apply_last_layers(layers, start[:, 300:], code[300:])
    assert np.mean(np.abs(correction - smooth * error[:, 300:])) < 0.01
    assert apply_last_layers(layers, start[:, 300:] + 20, code[300:])[1].min() > 5 * novelty.max()


def test_the_shift_restores_an_effect_that_the_residuals_hold():
    rng = np.random.default_rng(0)
    code = rng.choice([-0.5, 0.5], (2000, 1))
    lost = (code * np.linspace(0, 1, 6) ** 2)[None, ..., None]
    weight = 1.0 * (rng.random(lost.shape) < 0.7)
    shift = fit_shift(code, lost + 0.2 * rng.normal(size=lost.shape), weight)
    assert_allclose(apply_shift(shift, code), lost, atol=0.02)


def test_blend_weight_finds_the_true_share():
    network, linear, noise = np.random.default_rng(0).normal(size=(3, 500, 2))
    y = 0.7 * network + 0.3 * linear + 0.3 * noise
    assert blend_weight(network, linear, y) == pytest.approx(0.7, abs=0.03)
