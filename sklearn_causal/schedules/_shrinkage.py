"""The error that static confounders leave in a dose's effect, if they are weak or have gaps."""

import numpy as np

from .._cohort.order import renumbered
from .._regression import evaluate
from .._typing import Floats, Indices
from .._weak_confounders import (
    GapShift,
    Incomplete,
    are_many,
    find_gaps,
    strong_terms,
    weak_confounders,
)

_MOST_INTERVALS = 4  # the error is the mean of its estimates at so many


def _one_variable(
    static: Floats, past: Floats, doses: Floats, y: Floats, forecast: Floats, patients: Indices
) -> Floats:
    """Return the bias and its deviations, as (1 + doses, doses)."""
    seen = ~np.isnan(y)
    if not (intervals := np.flatnonzero(seen.any(axis=0))).size:
        return np.zeros((1 + doses.shape[2], doses.shape[2]))
    intervals = intervals[:: -(-len(intervals) // _MOST_INTERVALS)]
    subject, place = np.nonzero(seen[:, intervals])
    at = subject, intervals[place]
    known = np.hstack([static[subject], past[at]])
    terms = strong_terms(known, doses[at], y[at], patients[subject])
    found, weights = [], []
    for k in intervals:
        rows = np.flatnonzero(seen[:, k])
        strong = np.hstack([past[:, k], evaluate(terms, np.hstack([static, past[:, k]]))])
        confounders = weak_confounders(static, strong, doses[:, k], patients, rows)
        claimed, seen_in_y = (confounders.effects(own[rows, k]) for own in (forecast, y))
        bias = np.sum(claimed.aligned - seen_in_y.aligned, axis=0)
        found.append(np.vstack([bias, seen_in_y.doubt]))
        # An interval at which hardly anybody's dose changed says little.
        weights.append(np.sum(1 / np.sum(confounders.back**2, axis=1)) + 1e-9)
    return np.average(found, axis=0, weights=weights)


def confounding_errors(
    static: Floats, past: Floats, doses: Floats, y: Floats, forecast: Floats, patients: Indices
) -> Floats:
    """Return independent errors of the doses' slopes, as (errors, variables, doses).

    ``static`` is (n, columns). The others are (n, intervals, ...): what was known before each
    interval, its doses, and the variables at its end as measured and as forecast.
    """
    static = static[:, np.ptp(static, axis=0) > 0]
    if not (doses.size and are_many(*static.shape)):
        return np.empty((0, y.shape[2], doses.shape[2]))
    by_variable = zip(np.moveaxis(y, 2, 0), np.moveaxis(forecast, 2, 0), strict=True)
    return np.stack([_one_variable(static, past, doses, *own, patients) for own in by_variable], 1)


def gap_errors(
    static: Floats, past: Floats, doses: Floats, y: Floats, patients: Indices
) -> GapShift | None:
    """Return the bias from a static confounder with gaps and its error, as (2, doses, variables).

    The arguments are as above, but ``static`` is NaN in its gaps.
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
