"""The error that weak, intricate or incomplete static confounders leave in a dose's effect."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._cohort.order import renumbered
from .._regression import evaluate
from .._typing import Floats, Indices
from .._weak_confounders import (
    Bias,
    GapShift,
    Incomplete,
    Pattern,
    WeakConfounders,
    are_many,
    find_gaps,
    strong_terms,
    weak_confounders,
)

_MOST_INTERVALS = 4  # at which an error is estimated

Judge = Callable[[int, Indices], tuple[WeakConfounders, Bias]]  # of an interval and its rows


class Steps(NamedTuple):
    """The subjects' intervals. All but the first two parts are (n, intervals, ...)."""

    static: Floats  # (n, columns): as the networks read them
    patients: Indices  # (n,)
    past: Floats  # what was known before the interval
    doses: Floats
    y: Floats  # a variable at the interval's end, as measured
    forecast: Floats

    def some_intervals(self) -> Indices:
        """Choose a few, evenly among those with a measurement."""
        intervals = np.flatnonzero(np.any(~np.isnan(self.y), axis=0))
        return intervals[:: -(-len(intervals) // _MOST_INTERVALS)]

    def biases(self, judge: Judge) -> tuple[Floats, Floats]:
        """Return some intervals' biases and deviations, each (1 + doses, doses), and weights."""
        found = [judge(k, np.flatnonzero(~np.isnan(self.y[:, k]))) for k in self.some_intervals()]
        # An interval at which hardly anybody's dose changed says little.
        weights = [np.sum(1 / np.sum(own.back**2, axis=1)) + 1e-9 for own, _ in found]
        return np.array([np.vstack(bias) for _, bias in found]), np.array(weights)


def _weak_errors(steps: Steps) -> Floats:
    static, patients, past, doses, y, forecast = steps
    intervals = steps.some_intervals()
    subject, place = np.nonzero(~np.isnan(y[:, intervals]))
    at = subject, intervals[place]
    known = np.hstack([static[subject], past[at]])
    terms = strong_terms(known, doses[at], y[at], patients[subject])

    def judge(k: int, rows: Indices) -> tuple[WeakConfounders, Bias]:
        strong = np.hstack([past[:, k], evaluate(terms, np.hstack([static, past[:, k]]))])
        confounders = weak_confounders(static, strong, doses[:, k], patients, rows)
        claimed, seen = (confounders.effects(own[rows, k]) for own in (forecast, y))
        return confounders, Bias(np.sum(claimed.aligned - seen.aligned, axis=0), seen.doubt)

    biases, weights = steps.biases(judge)
    return np.average(biases, axis=0, weights=weights)


def _pattern_errors(steps: Steps, pattern: Pattern) -> Floats:
    static, patients, past, doses, y, forecast = steps

    def judge(k: int, rows: Indices) -> tuple[WeakConfounders, Bias]:
        places, fixed = pattern.places[: len(y)], np.hstack([pattern.fixed[: len(y)], past[:, k]])
        confounders = pattern._replace(places=places, fixed=fixed).confounders(
            doses[:, k], patients, rows
        )
        design = np.column_stack([doses[:, k], past[:, k], static, np.ones(len(y))])[rows]
        claimed = np.linalg.lstsq(design, forecast[rows, k], rcond=1e-7)[0][: doses.shape[2]]
        left = y[rows, k] - doses[rows, k] @ claimed
        # A kernel draws a pattern only roughly, so as much as it removes may still be there.
        aligned, unaligned, _ = confounders.effects(left)
        deviations = np.sqrt(pattern.probability) * (unaligned - aligned)
        return confounders, confounders.bias(left)._replace(deviations=deviations)

    # Where doses mostly stay as they were, the earlier ones hide a bias that is there all the same.
    biases, weights = steps.biases(judge)
    return biases[weights.argmax()]


def _by_variable(steps: Steps, finders: list[Callable[[Steps], Floats] | None]) -> Floats:
    """Return (errors, variables, doses). Here y and its forecast end in an axis of variables."""
    n_doses = steps.doses.shape[2]
    errors = np.zeros((1 + n_doses, len(finders), n_doses))
    for k, find in enumerate(finders):
        if find and n_doses and not np.isnan(steps.y[..., k]).all():
            errors[:, k] = find(steps._replace(y=steps.y[..., k], forecast=steps.forecast[..., k]))
    return errors[errors.any(axis=(1, 2))]


def weak_errors(steps: Steps) -> Floats:
    """Return independent errors of the doses' slopes, from many weak columns."""
    steps = steps._replace(static=steps.static[:, np.ptp(steps.static, axis=0) > 0])
    find = _weak_errors if are_many(*steps.static.shape) else None
    return _by_variable(steps, [find] * steps.y.shape[2])


def pattern_errors(steps: Steps, patterns: list[Pattern | None]) -> Floats:
    """Return the same from each variable's pattern, if it has one."""
    finders = [partial(_pattern_errors, pattern=one) if one else None for one in patterns]
    return _by_variable(steps, list(finders))


def gap_errors(
    static: Floats, past: Floats, doses: Floats, y: Floats, patients: Indices
) -> GapShift | None:
    """Return the bias from a static confounder with gaps and its error, as (2, doses, variables).

    The arguments are as in :class:`Steps`, but ``static`` is NaN in its gaps.
    """
    if not (doses.size and np.isnan(static).any()):
        return None
    errors, weights = np.zeros((2, doses.shape[2], y.shape[2])), []
    for k, values in enumerate(np.moveaxis(y, 2, 0)):
        subject, _ = at = np.nonzero(~np.isnan(values))
        table, ones = static[subject], np.ones(len(subject))
        clusters = renumbered(patients, subject)
        columns = Incomplete(table, np.arange(table.shape[1]), np.isnan(table), clusters)
        if found := find_gaps(columns, past[at], doses[at], values[at], 0 * ones, ones):
            gaps = found.confounders(np.arange(len(subject)), later=past[at])
            bias = gaps.bias(values[at])
            errors[..., k] = bias.mean, bias.deviations[0]
            weights.append(found.shift(errors).weights)
    return GapShift(weights=np.mean(weights, axis=0), bias=errors) if weights else None
