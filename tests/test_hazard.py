"""Piecewise-exponential hazards: their curves, and the linear model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

from sklearn_causal._cohort.covariates import covariates_of
from sklearn_causal._cohort.features import Cohort, fit_scaling
from sklearn_causal._events import Events, aalen_johansen, choose_cuts, incidence, restricted_mean
from sklearn_causal._events.shrinkage import (
    _GRID,
    _MULTIPLES,
    _STANDING_OUT,
    Prior,
    Sites,
    update_sites,
)
from sklearn_causal._hazard import Columns, fit_hazard_inputs, fit_linear_hazard
from sklearn_causal.datasets import make_heart_failure


def test_curves_solve_the_equations_of_competing_risks():
    hazards, cuts = np.array([[0.5, 0.0, 2.0], [0.1, 0.0, 0.3]]), np.array([0, 1, 1.5, 3])
    times, state, expected = np.linspace(0, 3, 601), np.array([1.0, 0, 0]), []
    for start in times:
        expected.append(state)
        own, generator = hazards[:, min(cuts.searchsorted(start + 1e-9) - 1, 2)], np.zeros((3, 3))
        generator[0] = -own.sum(), *own
        state = state @ expm(generator * times[1])
    curves = incidence(hazards, cuts, times)
    assert_allclose(curves, np.transpose(expected), atol=1e-12)
    area = np.trapezoid(curves[0, :401], times[:401])
    assert_allclose(restricted_mean(hazards, cuts, 2), area, atol=1e-5)


def test_the_simulated_events_follow_the_true_curves():
    data = make_heart_failure(8000, confounding=0, random_state=0)
    events = Events(data.y["event"].to_numpy(), data.y["duration"].to_numpy())
    for arm, truth in enumerate(data.potential_incidence[..., :37].mean(1)):
        own = events.take(data.X["treatment"].to_numpy() == arm)
        assert_allclose(aalen_johansen(own, data.times[:37]), truth, atol=0.02)


def exponential_trial(n):
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=(n, 3)), rng.integers(2, size=(n, 1)) - 0.5
    rate = np.exp(0.7 * x[:, 0] + arm[:, 0] * (0.8 * x[:, 1] - 0.5))
    time, censored = rng.exponential(1 / rate), rng.uniform(0, 3, n)
    events = Events(1 * (time < censored), np.minimum(time, censored))
    return {"static": Columns(x, np.arange(3))}, arm, events, rate


def test_the_linear_hazard_finds_the_truth_within_its_posterior():
    columns, arm, events, rate = exponential_trial(3000)
    model = fit_linear_hazard(columns, arm, events, choose_cuts(events), n_draws=100).model
    log_hazards = np.log(model.hazards(columns, arm, draws=True)[:, :, 0])
    error = log_hazards[0] - np.log(rate)[:, None]
    assert np.sqrt(np.mean(error**2)) < 0.12
    assert 0.5 < np.sqrt(np.mean(error**2 / log_hazards[1:].var(0))) < 1.5


@pytest.mark.parametrize("chance", [0, 0.2])
def test_the_sites_give_the_exact_posterior_of_independent_coefficients(chance):
    seen, noise, rng = np.array([0.05, -0.1, 0.6, 0.25]), 0.01, np.random.default_rng(0)
    sets = np.array([[0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 2]])
    prior = Prior(np.full(4, 0.02), sets, np.full(4, chance))
    levels = zip(_MULTIPLES, prior.sets, strict=True)
    logs = sum(rng.normal(*normal, (100_000, 3))[:, sets] for normal, sets in levels)
    variances = prior.variance * np.exp(logs.clip(*_GRID[[0, -1]]))
    variances[rng.random(variances.shape) < chance] = _STANDING_OUT**2
    weights = np.prod(np.exp(-(seen**2) / 2 / (variances + noise)) / (variances + noise) ** 0.5, 1)
    sites = Sites(1 / prior.variance, np.zeros(4))
    for _ in range(12):
        variance = 1 / (1 / noise + sites.precision)
        mean = variance * (seen / noise + sites.pull)
        sites = update_sites(sites, prior, mean, variance)
    assert_allclose(mean, np.average(seen / (1 + noise / variances), 0, weights), atol=0.003)


def test_a_modifier_hidden_in_the_middle_of_the_history_is_within_the_intervals():
    rng, times, covered = np.random.default_rng(0), np.tile(np.linspace(-2, 0, 7), (600, 1)), []
    level, rise = rng.normal(size=(2, 600, 1))
    values = level + 0.3 * rise * np.exp(-4 * (times + 1) ** 2) + 0.05 * rng.normal(size=(600, 7))
    cohort = Cohort(rng.normal(size=(600, 4)), values[..., None], times)
    covariates = covariates_of(cohort, scaling := fit_scaling(cohort))
    columns = fit_hazard_inputs(covariates, scaling, np.zeros(0, int)).columns(covariates)
    for arm in rng.integers(2, size=(8, 600, 1)) - 0.5:
        time = rng.exponential(np.exp(-0.5 * level - 0.5 * rise * arm))[:, 0]
        events = Events(1 * (time < 0.7), time.clip(0, 0.7))
        model = fit_linear_hazard(columns, arm, events, np.array([0, 0.7]), n_draws=50).model
        ratios = np.log(
            model.hazards(columns, 0 * arm + 1, True) / model.hazards(columns, 0 * arm, True)
        )
        covered.append(np.abs(ratios[0, :, 0] - 0.5 * rise) < 1.645 * ratios[1:, :, 0].std(0))
    assert np.mean(covered) > 0.85


def test_a_subgroup_that_responds_is_within_the_intervals_among_many_idle_columns():
    rng, covered, cuts = np.random.default_rng(0), [], np.array([0, 0.5])
    x, history = rng.choice([-1.0, 1.0], (1000, 4)), rng.normal(size=(1000, 12))
    columns = {"static": Columns(x, np.arange(4)), "history": Columns(history, np.arange(12))}
    for arm in rng.integers(2, size=(15, 1000, 1)) - 0.5:
        time = rng.exponential(np.exp(-0.3 * x[:, 0] * arm[:, 0]))
        events = Events(1 * (time < 0.5), time.clip(0, 0.5))
        model = fit_linear_hazard(columns, arm, events, cuts, n_draws=50).model
        one, other = (model.hazards(columns, 0 * arm + k, True)[..., 0, 0] for k in (1, 0))
        ratios = np.log(one / other)
        covered.append(np.abs(ratios[0] - 0.3 * x[:, 0]) < 1.645 * ratios[1:].std(0))
    assert np.mean(covered) > 0.88


def test_repeating_a_patient_adds_no_certainty():
    columns, arm, events, _ = exponential_trial(300)
    spreads, cuts = [], choose_cuts(events)
    for rows in (np.arange(300), np.arange(1200) % 300):
        own = {"static": columns["static"].take(rows)}
        fit = fit_linear_hazard(own, arm[rows], events.take(rows), cuts, groups=rows, n_draws=50)
        spreads.append(fit.model.coef[1:].std(0))
    assert_allclose(*spreads, rtol=0.02)


def test_a_treatment_given_to_whole_sites_is_as_uncertain_as_their_number():
    rng, site = np.random.default_rng(0), np.arange(4000) % 40
    arm, x = site[:, None] % 2 - 0.5, rng.normal(size=(4000, 30))
    time = rng.exponential(np.exp(0.4 * rng.normal(size=40)[site] + x.sum(1) / 10))
    events, columns = Events(1 * (time < 1), time.clip(0, 1)), {"static": Columns(x, np.arange(30))}
    model = fit_linear_hazard(columns, arm, events, np.arange(2.0), groups=site, n_draws=400).model
    average = {"static": Columns(np.zeros((2, 30)), np.arange(30))}
    effects = np.diff(np.log(model.hazards(average, arm[:2], draws=True)), axis=1)
    assert 0.75 < effects[1:].std() / (2 * 0.4 / np.sqrt(40)) < 1.4
