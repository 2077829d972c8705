"""What the filter does by construction, whatever its weights."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from skorch.callbacks import Callback

from sklearn_causal._schedule.drugs import fit_drug
from sklearn_causal.schedules._filter import _MOST_LATENT, Filter, Run
from sklearn_causal.schedules._training import (
    Courses,
    Learner,
    Objective,
    Targets,
    Window,
    _window_length,
    as_courses,
    as_tensors,
    importance_of,
)
from sklearn_causal.schedules._units import N_TRAITS, N_WAVES, _in_use

CRP, HB = 0, 1  # the first changes by ratios, and the second by amounts


@pytest.fixture
def untrained(anaemia):
    """A filter with random weights, and twenty subjects' courses."""
    data, fitted, _ = anaemia
    model, rng = fitted._model_, np.random.default_rng(0)
    module = Filter(model.shape, model.units, rng).double().requires_grad_(False).eval()
    module.period.weight[:] = torch.from_numpy(rng.normal(size=module.period.weight.shape))
    courses = as_courses(model.timetable, model.units, fitted._records(data.X[:20], data.y[:20]))
    return module, as_tensors(module, courses)


def first_forecast(module, courses, controls=None, hb=None):
    run, shape = Run(module, courses.static), module.shape
    state = run.begin(courses.levels[0])
    if hb is not None:
        state.level[:, HB] = hb
    controls = courses.controls[0] if controls is None else controls
    still = torch.zeros(1, shape.members, shape.latent, 20, dtype=torch.float64)
    return run, state, run.move(state, controls.expand(shape.members, -1, -1), still)


def test_a_level_beyond_the_data_changes_as_one_at_their_edge(untrained):
    edge = untrained[0].units.seen[1, HB]
    inside, at, beyond = (
        first_forecast(*untrained, hb=hb)[2].mean[:, HB] - hb for hb in edge + np.array([-2, 0, 2])
    )
    assert_allclose(beyond, at, atol=1e-6)
    assert (inside - at).abs().mean() > 1e-3


def test_time_adds_a_trend_that_is_the_same_at_every_dose(untrained):
    module, courses = untrained
    later = courses.controls[0].clone()
    later[1 : 1 + N_WAVES] += 0.1
    early, late = (first_forecast(module, courses, controls)[2] for controls in (None, later))
    trend = (late.mean - early.mean)[:, HB] / later[0]
    assert_allclose(late.latent, early.latent)
    assert trend.std(1).max() < 1e-4 * trend.abs().max()


def test_training_pays_for_a_trend_in_time_and_for_an_odd_first_state(untrained):
    module, courses = untrained
    shape, window = module.shape, Courses(courses.static, courses.controls[:1], courses.levels[:2])
    still = torch.zeros(1, 1, shape.members, shape.latent, 20, dtype=torch.float64)

    def loss_without_data():
        outputs = Learner(module)(Window(window, still, torch.zeros(20, dtype=torch.bool), []))
        nothing = torch.zeros_like(outputs[0].mean)
        return Objective(module.units, np.inf)(outputs, Targets(nothing, nothing))

    with_trend = loss_without_data()
    module.period.weight.zero_()
    without = loss_without_data()
    module.first.weight[:, -1] += 5
    assert with_trend > without + 0.01 and loss_without_data() > without + 0.01


def test_a_spike_in_a_ratio_moves_the_state_no_more_than_a_fall_to_nothing_could(untrained):
    run, state, forecast = first_forecast(*untrained)

    def moved(ratio):
        levels = forecast.mean.clone()
        levels[:, CRP] *= ratio
        return (run.correct(state, forecast, levels).latent - forecast.latent).abs().mean()

    assert moved(0) < moved(1000) < 2.5 * moved(0)


def test_a_surprise_in_one_variable_corrects_another_that_was_not_measured(untrained):
    untrained[0].crossing.weight[:] = 1
    run, state, forecast = first_forecast(*untrained)
    levels = 1.2 * forecast.mean
    levels[:, HB] = np.nan
    level = run.correct(state, forecast, levels).level
    assert (level - forecast.mean)[:, HB].abs().mean() > 0.01
    levels = forecast.mean + 1
    levels[:, CRP] = np.nan
    assert_allclose(run.correct(state, forecast, levels).level[:, CRP], forecast.mean[:, CRP])


def test_no_run_of_surprises_takes_the_state_out_of_bounds(untrained):
    untrained[0].update.weight *= 1e4
    run, state, forecast = first_forecast(*untrained)
    assert run.correct(state, forecast, 3 * forecast.mean).latent.abs().max() == _MOST_LATENT


def test_a_measurement_lifts_a_ratio_that_has_collapsed_however_little_it_is_trusted(untrained):
    run, state, forecast = first_forecast(*untrained)
    run.most_gain, levels = 0, forecast.mean.clone()
    forecast.mean[:, CRP] *= 1e-6
    assert (run.correct(state, forecast, levels).level[:, CRP] > 0.05 * levels[:, CRP]).all()


def test_a_loss_that_runs_away_is_an_error_though_it_stays_finite(anaemia, quick):
    class Wreck(Callback):
        def on_epoch_end(self, net, **kwargs):
            net.module_.filter.drift.weight.data += 30

    with pytest.raises(FloatingPointError, match="did not recover"):
        quick.set_params(max_iter=20, callbacks=[Wreck()]).fit(anaemia[0].X, anaemia[0].y)


def test_each_drug_and_arm_has_traits_that_wait_for_it():
    def drug(arms):
        return fit_drug("a", {0: 0}, pd.DataFrame({"a": arms}))

    codes = np.array([[0, 0], [0.25, 0], [0, 1], [np.nan, np.nan]])
    found = _in_use([drug([0, 0.5, 1]), drug([0, 1])], np.array([0.5, 1]), codes)
    assert_allclose(found, np.tile([[0, 0], [0.5, 0], [0, 1], [0, 0]], N_TRAITS // 2))
    # Labels do not say which arm is no treatment, and these outnumber the traits.
    found = _in_use([drug(list("abcdef"))], np.ones(1), np.arange(6.0)[:, None])
    assert_allclose(found, np.eye(N_TRAITS)[np.arange(6) % N_TRAITS])


def test_the_largest_levels_weigh_most_and_vanishing_ones_next_to_nothing(untrained):
    levels = np.tile(np.array([1e-4, 1, 27, 1])[None, :, None], 2)
    weight = importance_of(untrained[0].units, levels, np.ones(2, bool))[0]
    assert weight[0, CRP] < 0.02 * weight[1, CRP] and weight[2, CRP] > 3 * weight[1, CRP]
    assert np.ptp(weight[:, HB]) == 0


def test_a_window_spans_an_outcome_that_is_measured_only_at_the_end():
    measured, lengths = np.ones((5, 30, 2), bool), np.full(5, 30)
    assert _window_length(measured, lengths) < 10
    measured[:, :-1, 1] = False
    assert _window_length(measured, lengths) == 30
