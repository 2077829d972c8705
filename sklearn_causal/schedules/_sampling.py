"""The sampling error of an effect, which networks that share their subjects cannot show.

Regress the ensemble's errors one visit ahead on the doses and levels before them. The slopes say
what the networks missed, and their covariance how well the subjects could tell. Two plans differ
in their doses, and so in their levels; the slopes turn both into an error at each visit. That
carries over to the later visits, as a surprising measurement would.
"""

import numpy as np
import torch

from .._cohort.features import chunks
from .._parts import part
from .._regression import products
from .._schedule import Timetable, carried
from .._training import as_array
from .._typing import Floats, Indices
from ._filter import Filter, Run
from ._noise import Scatter
from ._training import Courses, on_device, one_ahead, run_filter
from ._units import N_TIME_FEATURES, Units

_FADE = 0.7  # of an earlier dose's weight, at each visit
_WILD = 10.0  # standard deviations
_MOST_VISITS = 100_000
_CLUSTERS = 200  # patients are pooled into this many, to keep the model small
_MOST_TRACED = 100  # subjects


@part
class SamplingError:
    """The error of the forecasts' slopes. All is in standard deviations of one visit's forecast."""

    # (1 + clusters, variables, terms): the slopes, and then each cluster's influence on them. Their
    # products sum to the squared slopes plus the sandwich covariance.
    shifts: Floats
    prior: Floats  # (variables, terms, terms): the covariance that the data left unresolved
    responses: Floats  # (lags, variables, variables): of the last to a surprise in the first


def plan_terms(units: Units, doses: Floats, forecast: Floats, last: Floats) -> Floats:
    """Return all that a plan can change, from parts that are each (n, intervals, ...).

    That is the dose, the one before and a fading mean of the rest; the forecast level; the last
    levels measured by the interval's start and by a visit earlier; and the dose times the forecast,
    since a drug may do more for the sicker.
    """
    forecast, last = (np.nan_to_num(units.linear(part)) for part in (forecast, last))
    varied = products(doses, forecast)
    steps = np.arange(doses.shape[1])
    lags = np.maximum(steps[:, None] - steps, 0)
    fading = np.where(lags > 1, (1 - _FADE) * _FADE ** (lags - 2), 0)
    earlier = last[:, np.maximum(steps - 1, 0)]
    return np.dstack([doses, (lags == 1) @ doses, fading @ doses, forecast, last, earlier, varied])


def _noise(module: Filter, scatters: list[Scatter], mean: Floats, std: Floats) -> Floats:
    """Return the calibrated standard deviations of forecasts, (..., variables), as levels."""
    units = module.units
    mean, std = units.origin + units.size * mean, units.size * std
    each = [one.variance(mean[..., k], std[..., k]) for k, one in enumerate(scatters)]
    return np.maximum(np.sqrt(np.stack(each, axis=-1)) / units.size, 1e-12)


def _fixed_terms(courses: Courses) -> Floats:
    """Return, as (n, intervals, columns), what may have prompted a dose, and no plan changes."""
    clock = courses.controls[..., 1 : 1 + N_TIME_FEATURES]
    # However many static columns there are, together they get the prior of one.
    static = courses.static[:, None] / np.sqrt(max(courses.static.shape[1], 1))
    return np.dstack([np.repeat(static, clock.shape[1], axis=1), clock, np.ones(clock.shape[:2])])


def _slopes(
    errors: Floats, terms: Floats, others: Floats, patients: Indices
) -> tuple[Floats, Floats]:
    """Regress each variable's errors on the terms, adjusted for the others.

    Return the ``shifts`` and ``prior`` of :class:`SamplingError`. Each slope has a standard normal
    prior, which is what remains where the data say nothing.
    """
    design, v, p = np.dstack([terms, others]), errors.shape[2], terms.shape[2]
    shifts, prior = np.zeros((1 + _CLUSTERS, v, p)), np.empty((v, p, p))
    for k in range(v):
        seen = ~np.isnan(errors[..., k])
        x, z = design[seen], errors[seen, k]
        bread = np.linalg.inv(x.T @ x + np.eye(x.shape[1]))
        pull = x @ bread
        slopes = z @ pull
        left_out = (z - x @ slopes) / (1 - np.sum(pull * x, axis=1))
        clusters = patients[np.nonzero(seen)[0]] % _CLUSTERS
        np.add.at(shifts[1:, k], clusters, pull[:, :p] * left_out[:, None])
        shifts[0, k], prior[k] = slopes[:p], bread[:p] @ bread[:, :p]
    return shifts, prior


def _responses(
    module: Filter, scatters: list[Scatter], courses: Courses, zero: int, skip_rates: Floats
) -> Floats:
    """Follow a surprise at the first visit after time zero, with none after it and doses fixed."""
    shape, n, v = module.shape, len(courses.static), len(scatters)
    static, controls, levels = (on_device(module, part) for part in courses)
    run = Run(module, static)
    still = static.new_zeros(shape.n_steps, shape.members, n, shape.latent)
    start = run.begin(levels[:, 0])
    if zero:
        history = Courses(static, controls[:, :zero], levels[:, : zero + 1])
        start = run_filter(run, start, history, still.expand(zero, *still.shape))[1]
    blanks = on_device(module, np.where(skip_rates > 0.5, np.nan, 0))

    def course(surprise: Floats) -> tuple[Floats, Floats]:
        state, means, stds = start, [], []
        for j in range(zero, controls.shape[1]):
            ahead = run.move(state, controls[:, j].expand(shape.members, -1, -1), still)
            means.append(as_array(ahead.mean))
            stds.append(as_array(ahead.unit * ahead.scale))
            shift = on_device(module, surprise) if j == zero else blanks[j + 1]
            state = run.correct(state, ahead, (ahead.mean + shift).clamp(run.lower, run.upper))
        return np.array(means), np.array(stds)

    mean, std = course(np.zeros(v))
    noise = _noise(module, scatters, mean, std)
    moved = [(course(noise[0] * one / 4)[0] - mean) * 4 / noise for one in np.eye(v)]
    responses = np.stack(moved, axis=3).clip(-_WILD, _WILD).mean((1, 2))
    responses[0] = np.eye(v)
    return responses


@torch.no_grad()
def fit_sampling_error(
    module: Filter,
    scatters: list[Scatter],
    timetable: Timetable,
    courses: Courses,
    groups: Indices | None,
    skip_rates: Floats,
) -> SamplingError:
    """Estimate it from the training subjects, who must be in random order."""
    kept = slice(_MOST_VISITS // courses.controls.shape[1])
    courses, found = Courses(*(part[kept] for part in courses)), []
    for rows in chunks(len(courses.static), module.shape.members * courses.levels[0].size):
        ahead = one_ahead(module, Courses(*(on_device(module, part[rows]) for part in courses)))
        found.append([as_array(part.mean(0)) for part in (ahead.mean, ahead.unit * ahead.scale)])
    mean, std = np.concatenate(found, axis=1, dtype=float)
    errors = (courses.levels[:, 1:] - mean) / _noise(module, scatters, mean, std)
    errors = np.where(timetable.in_y.any(0), errors.clip(-_WILD, _WILD), np.nan)
    doses, last = courses.controls[..., 1 + N_TIME_FEATURES :], carried(courses.levels)[:, :-1]
    terms = plan_terms(module.units, doses, mean, last)
    patients = np.arange(len(mean)) if groups is None else groups[kept]
    shifts, prior = _slopes(errors, terms, _fixed_terms(courses), patients)
    few = Courses(*(part[:_MOST_TRACED] for part in courses))
    return SamplingError(
        shifts=shifts,
        prior=prior,
        responses=_responses(module, scatters, few, timetable.zero, skip_rates),
    )


def effect_variance(
    error: SamplingError, timetable: Timetable, skip_rates: Floats, terms: Floats
) -> Floats:
    """Return, as (n, columns of y), an effect's mean squared error, in one visit's variances.

    ``terms`` is the difference between two plans' :func:`plan_terms`, from time zero on.
    """
    measured = 1 - skip_rates[timetable.zero + 1 :]
    result = np.empty((len(terms), len(timetable.y_visit)))
    for column, (visit, k) in enumerate(zip(timetable.y_visit, timetable.y_variable, strict=True)):
        steps = visit - timetable.zero
        weights = error.responses[steps - 1 :: -1, :, k].copy()
        weights[:-1] *= measured[: steps - 1]  # no measurement, no surprise
        gradient = weights.T @ terms[:, :steps]
        shifts = np.tensordot(gradient, error.shifts, ((1, 2), (1, 2)))
        each = gradient.swapaxes(0, 1)
        result[:, column] = np.sum(shifts**2, axis=1) + np.sum(each @ error.prior * each, (0, 2))
    return result.clip(0)
