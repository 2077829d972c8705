import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline

from sklearn_causal._layout import outcome_cells, parse_layout
from sklearn_causal.datasets import make_cardiovascular, make_dexamethasone, make_oscillator

every_system = pytest.mark.parametrize(
    "make", [make_oscillator, make_cardiovascular, make_dexamethasone]
)


@every_system
def test_y_is_the_potential_outcome_of_the_arm_given_plus_noise_and_gaps(make):
    clean, clinic = make(400, random_state=0), make(400, noise=0.1, missing=0.3, random_state=0)
    assert_array_equal(clean.y, clean.potential_outcomes[clean.X["treatment"], np.arange(400)])
    assert_array_equal(clean.potential_outcomes, clinic.potential_outcomes)
    assert_array_equal(clean.X["treatment"], clinic.X["treatment"])
    for error in (clinic.y - clean.y, (clinic.X - clean.X).drop(columns="treatment")):
        assert np.nanstd(error) == pytest.approx(0.1, rel=0.1)
        assert error.isna().mean(axis=None) == pytest.approx(0.3, abs=0.04)


@every_system
def test_confounding_changes_who_is_treated_but_no_body(make):
    trial, practice = make(500, confounding=0, random_state=0), make(500, random_state=0)
    assert_array_equal(trial.propensity, 0.5)
    assert trial.X.drop(columns="treatment").equals(practice.X.drop(columns="treatment"))
    assert_array_equal(trial.potential_outcomes, practice.potential_outcomes)
    likely = practice.propensity > 0.5
    given = practice.X["treatment"][likely].mean()
    assert given == pytest.approx(practice.propensity[likely].mean(), abs=0.06)


@every_system
def test_irregular_visits_lie_on_the_same_trajectories(make):
    regular, data = make(30, random_state=1), make(30, irregular=True, random_state=1)
    layout = parse_layout(list(data.X), outcome_cells(list(data.y), 0), "treatment")
    past, future = (data.X.to_numpy()[:, c] for c in (layout.history_time, layout.outcome_time))
    assert (past <= 0).all() and (future > 0).all() and len(np.unique(future)) == future.size
    cells = outcome_cells(list(regular.y), 0)
    grid, zero = [0] + [visit for _, visit in cells], regular.X[f"{cells[0][0]}@0"]
    curves = np.column_stack([zero, regular.potential_outcomes[0]])
    expected = [CubicSpline(grid, curve)(t) for curve, t in zip(curves, future, strict=True)]
    assert np.median(np.abs(expected - data.potential_outcomes[0])) < 0.01


def test_untreated_pendulum_follows_the_closed_form():
    data = make_oscillator(20, random_state=0)
    amplitude = data.X["angle@-10"].to_numpy()[:, None]
    frequency = np.arccos(data.X[["angle@-9.5"]].to_numpy() / amplitude) / 0.5
    expected = amplitude * np.cos(frequency * np.arange(10.5, 13, 0.5))
    assert_allclose(data.potential_outcomes[0], expected, atol=1e-5)


def test_fluids_raise_venous_pressure_and_dexamethasone_damps_immunity():
    fluids = np.diff(make_cardiovascular(100, random_state=0).potential_outcomes, axis=0)
    drug = np.diff(make_dexamethasone(100, random_state=0).potential_outcomes, axis=0)
    assert np.median(fluids[..., -1]) > 0.5 and np.median(drug[..., -1]) < -0.05


@pytest.mark.parametrize("bad", [{"n_samples": 0}, {"noise": -1}, {"missing": 2}])
def test_bad_options_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        make_oscillator(**bad)
