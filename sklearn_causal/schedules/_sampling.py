"""The sampling error of a forecast, which networks that share their subjects cannot show.

Regress the ensemble's errors one visit ahead on the doses and levels before them. The slopes say
what the networks missed, and their covariance how well the subjects could tell. The slopes turn
a plan's doses and levels into an error at each visit. That carries over to the later visits, as a
surprising measurement would.
"""

import numpy as np
import torch

from .._cohort.features import chunks, standardise
from .._parts import part
from .._regression import products
from .._schedule import Timetable, carried
from .._training import as_array
from .._typing import Floats, Indices, Mask
from .._weak_confounders import GapShift, Pattern
from ._filter import Filter, Run
from ._noise import Scatter
from ._shrinkage import Steps, gap_errors, pattern_errors, weak_errors
from ._training import Courses, as_tensors, on_device, one_ahead, run_filter
from ._units import N_TIME_FEATURES, N_TRAITS, Units, doses_in

_FADE = 0.7  # of an earlier dose's weight, at each visit
_WILD = 10.0  # standard deviations
# A plan that departs from usual care takes the networks where they extrapolate, and more subjects
# under that care do not mend it. So the error counts no more visits than this. Set on cohorts of
# 8,000 from benchmarks/schedules.py, where 90% intervals that counted them all covered 60 to 75%.
_MOST_VISITS = 12_000
_FEWEST_SUBJECTS = 400  # however long their courses are
_CLUSTERS = 200  # patients are pooled into this many, to keep the model small
_MOST_TRACED = 100  # subjects


@part
class SamplingError:
    """The error of the forecasts' slopes. All is in standard deviations of one visit's forecast."""

    # (errors, variables, terms): the slopes, each cluster's influence on them, and any errors from
    # weak confounders. The first two's products sum to the squared slopes plus their covariance.
    shifts: Floats
    prior: Floats  # (variables, terms, terms): the covariance that the data left unresolved
    responses: Floats  # (lags, variables, variables): of the last to a surprise in the first
    gaps: GapShift | None = None  # the errors of the doses' slopes from a confounder with gaps


def error_terms(
    units: Units, static: Floats, controls: Floats, forecast: Floats, last: Floats
) -> Floats:
    """Return all that an error may depend on, from parts that are each (n, intervals, ...).

    That is the dose, the one before and a fading mean of the rest; the last levels measured by the
    interval's start and by a visit earlier; the forecast level, its square and its product with the
    dose, since a drug may do more for the sicker; the time; and ``static``, (n, columns).
    """
    clock, doses = np.split(controls[..., 1:-N_TRAITS], [N_TIME_FEATURES], axis=2)
    forecast, last = (np.nan_to_num(units.linear(part)) for part in (forecast, last))
    steps = np.arange(doses.shape[1])
    lags = np.maximum(steps[:, None] - steps, 0)
    fading = np.where(lags > 1, (1 - _FADE) * _FADE ** (lags - 2), 0)
    earlier = last[:, np.maximum(steps - 1, 0)]
    # However many static columns there are, together they get the prior of one.
    static = np.repeat(static[:, None] / np.sqrt(max(static.shape[1], 1)), len(steps), axis=1)
    terms = [doses, (lags == 1) @ doses, fading @ doses, last, earlier, forecast, forecast**2 / 2]
    return np.dstack([*terms, products(doses, forecast), clock, static, np.ones(doses.shape[:2])])


def _noise(module: Filter, scatters: list[Scatter], mean: Floats, std: Floats) -> Floats:
    """Return the calibrated standard deviations of forecasts, (..., variables), as levels."""
    units = module.units
    mean, std = units.origin + units.size * mean, units.size * std
    each = [one.variance(mean[..., k], std[..., k]) for k, one in enumerate(scatters)]
    return np.maximum(np.sqrt(np.stack(each, axis=-1)) / units.size, 1e-12)


def _slopes(errors: Floats, terms: Floats, patients: Indices) -> tuple[Floats, Floats]:
    """Regress each variable's errors on the terms.

    Return the ``shifts`` and ``prior`` of :class:`SamplingError`. Each slope has a standard normal
    prior, which is what remains where the data say nothing.
    """
    v, p = errors.shape[2], terms.shape[2]
    shifts, prior = np.zeros((1 + _CLUSTERS, v, p)), np.empty((v, p, p))
    for k in range(v):
        seen = ~np.isnan(errors[..., k])
        x, z = terms[seen], errors[seen, k]
        bread = np.linalg.inv(x.T @ x + np.eye(p))
        pull = x @ bread
        slopes = z @ pull
        left_out = (z - x @ slopes) / (1 - np.sum(pull * x, axis=1))
        clusters = patients[np.nonzero(seen)[0]] % _CLUSTERS
        np.add.at(shifts[1:, k], clusters, pull * left_out[:, None])
        shifts[0, k], prior[k] = slopes, bread @ bread
    return shifts, prior


def _responses(
    module: Filter, scatters: list[Scatter], courses: Courses, zero: int, skip_rates: Floats
) -> Floats:
    """Follow a surprise at the first visit after time zero, with none after it and doses fixed."""
    shape, n, v = module.shape, len(courses.static), len(scatters)
    # Each subject has a copy without a surprise, and then one for each variable.
    static, controls, levels = as_tensors(module, courses.take(np.tile(np.arange(n), 1 + v)))
    run, surprised = Run(module, static), np.repeat(np.eye(1 + v)[:, 1:], n, axis=0)
    still = static.new_zeros(shape.n_steps, shape.members, shape.latent, len(surprised))
    state = run.begin(levels[0])
    if zero:
        history = Courses(static, controls[:zero], levels[: zero + 1])
        state = run_filter(run, state, history, still.expand(zero, *still.shape))[1][-1]
    blanks, moved = np.where(skip_rates > 0.5, np.nan, 0), []
    for j in range(zero, len(controls)):
        ahead = run.move(state, controls[j].expand(shape.members, -1, -1), still)
        mean = as_array(ahead.mean.mT).reshape(shape.members, 1 + v, n, v)
        std = as_array((ahead.unit * ahead.scale).mT)[:, None, :n]
        noise = _noise(module, scatters, mean[:, :1], std)
        moved.append(((mean[:, 1:] - mean[:, :1]) * 4 / noise).clip(-_WILD, _WILD).mean((0, 2)))
        shift = surprised * np.tile(noise[:, 0], (1 + v, 1)) / 4 if j == zero else blanks[[j + 1]]
        seen = (ahead.mean + on_device(module, shift.mT)).clamp(run.lower, run.upper)
        state = run.correct(state, ahead, seen)
    responses = np.array(moved)
    responses[0] = np.eye(v)
    return responses


@torch.no_grad()
def fit_sampling_error(
    module: Filter,
    scatters: list[Scatter],
    timetable: Timetable,
    courses: Courses,
    static: Floats,
    patterns: list[Pattern | None],
    groups: Indices | None,
    skip_rates: Floats,
) -> SamplingError:
    """Estimate it from the training subjects, who must be in random order.

    ``static`` holds their static columns as recorded, with NaN in the gaps, and ``patterns`` are
    as from ``find_scores``.
    """
    kept = slice(max(_MOST_VISITS // courses.controls.shape[1], _FEWEST_SUBJECTS))
    courses, found = courses.take(kept), []
    for rows in chunks(len(courses.static), module.shape.members * courses.levels[0].size):
        ahead = one_ahead(module, as_tensors(module, courses.take(rows)))
        found.append([as_array(part.mean(0)) for part in (ahead.mean, ahead.unit * ahead.scale)])
    mean, std = np.concatenate(found, axis=1, dtype=float)
    noise = _noise(module, scatters, mean, std)
    errors = (courses.levels[:, 1:] - mean) / noise
    errors = np.where(timetable.in_y.any(0), errors.clip(-_WILD, _WILD), np.nan)
    last = carried(courses.levels)[:, :-1]
    terms = error_terms(module.units, courses.static, courses.controls, mean, last)
    patients = np.arange(len(mean)) if groups is None else groups[kept]
    shifts, prior = _slopes(errors, terms, patients)
    # The terms begin with three blocks of doses, and then two of levels.
    n_doses = doses_in(courses.controls).shape[2]
    doses, past, _ = np.split(terms, [n_doses, 3 * n_doses + 2 * mean.shape[2]], axis=2)
    forecast = mean / np.median(noise, axis=(0, 1))
    steps = Steps(courses.static, patients, past, doses, forecast + errors, forecast)
    more = np.vstack([weak_errors(steps), pattern_errors(steps, patterns)])
    shifts = np.vstack([shifts, np.pad(more, [(0, 0), (0, 0), (0, terms.shape[2] - n_doses)])])
    static = standardise(static[kept], module.units.static)
    # Earlier doses tell of a confounder that is missing, so their slopes are biased too.
    regimen, levels = np.split(np.dstack([doses, past]), [3 * n_doses], axis=2)
    few = courses.take(slice(_MOST_TRACED))
    return SamplingError(
        shifts=shifts,
        prior=prior,
        responses=_responses(module, scatters, few, timetable.zero, skip_rates),
        gaps=gap_errors(static, levels, regimen, steps.y, patients),
    )


def shared_variance(
    error: SamplingError,
    timetable: Timetable,
    skip_rates: Floats,
    terms: Floats,
    start: Indices,
    lacking: Mask,
) -> Floats:
    """Return, as (n, columns of y), a mean squared error in units of one visit's variance.

    ``terms`` is a plan's :func:`error_terms` from time zero on, or the difference between two
    plans'. ``start`` counts the intervals after time zero that each row was observed for, and
    ``lacking`` marks the gaps in its static columns.
    """
    measured = 1 - skip_rates[timetable.zero + 1 :]
    result = np.empty((len(terms), len(timetable.y_visit)))
    for column, (visit, k) in enumerate(zip(timetable.y_visit, timetable.y_variable, strict=True)):
        steps = visit - timetable.zero
        weights = error.responses[steps - 1 :: -1, :, k].copy()
        weights[:-1] *= measured[: steps - 1]  # no measurement, no surprise
        # A real measurement puts the errors before it right.
        simulated = np.arange(steps) >= np.minimum(start, steps - 1)[:, None]
        gradient = weights.T @ (terms[:, :steps] * simulated[..., None])
        shifts = np.tensordot(gradient, error.shifts, ((1, 2), (1, 2)))
        each = gradient.swapaxes(0, 1)
        result[:, column] = np.sum(shifts**2, axis=1) + np.sum(each @ error.prior * each, (0, 2))
        if error.gaps:
            # A model may show the bias in those with gaps alone, or spread it over everybody.
            share, n_doses = np.maximum(lacking @ error.gaps.weights, 1), error.gaps.bias.shape[1]
            shifts = np.einsum("nvd,edv->ne", gradient[..., :n_doses], error.gaps.bias)
            result[:, column] += share**2 * np.sum(shifts**2, axis=1)
    return result.clip(0)
