"""What each later visit adds to the forecast of a subject's markers, and how the hazard uses it.

The linear hazard is fitted on the markers as they were known at each moment. That measures their
link to the events far better than a forecast from time zero could, and it stays right if patients
leave the study because of a measurement. A new subject has no later visits yet, so their hazard is
averaged over the courses that their markers may take. This is the g-formula.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import ortho_group

from .._cohort.curves import fit_curves, normal_equations, posterior_mean
from .._events import Events
from .._typing import Floats
from ._dropout import choose_steps, interval_of

_PAIRS = 8  # of opposite courses
_FEW_AT_RISK = 5  # added to those at risk, so that the last patients do not stand for everybody


class Updates(NamedTuple):
    """Departures of the markers from their forecast at time zero."""

    known: Floats  # (n, intervals, markers): each subject's own, from their visits so far
    current: Floats  # (n, steps, markers): the same, at the end of each of choose_steps
    courses: Floats  # (courses, intervals, markers): a sample of those that a new subject may have


def _share_after(times: Floats, cuts: Floats, until: Floats | float) -> Floats:
    """Return, as (n, intervals, 1), the share of each interval's follow-up after each time."""
    ends = np.minimum(cuts[1:], np.reshape(until, (-1, 1)))
    return ((ends - times[:, None]) / np.maximum(ends - cuts[:-1], 1e-12)).clip(0, 1)[..., None]


def _draw(covariance: Floats) -> Floats:
    """Return a few centred draws whose covariance is exact along its largest axes."""
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(covariance))
    rng, starts = np.random.default_rng(0), range(0, len(axes), _PAIRS)
    normal = np.hstack([ortho_group.rvs(_PAIRS, random_state=rng) for _ in starts])[:, : len(axes)]
    draws = normal * np.sqrt(_PAIRS * variances.clip(0)) @ axes.T
    return np.vstack([draws, -draws])


def follow_markers(
    residuals: Floats,
    weights: Floats,
    times: Floats,
    events: Events,
    cuts: Floats,
    splines: Floats,
    stands_for: Floats,
) -> Updates:
    """Update each subject's curves visit by visit, and gather the sizes of those updates.

    Parameters
    ----------
    residuals : ndarray of shape (n, visits, markers)
        The measurements less their forecasts, with gaps.
    weights : ndarray of shape (n, visits, knots)
        These interpolate a curve at each visit.
    times : ndarray of shape (n, visits)
        On the clock of ``events`` and ``cuts``.
    events : Events
    cuts : ndarray of shape (intervals + 1,)
    splines : ndarray of shape (markers, intervals, knots)
        These interpolate a curve in each interval.
    stands_for : ndarray of shape (n,)
        Each row's weight.
    """
    curves, (n, _, n_markers) = fit_curves(residuals, weights), residuals.shape
    had, duration = events.cause > 0, events.duration
    # A measurement at the very time of an event did not foretell it, but one can prompt leaving.
    in_time = np.where(had[:, None], times < duration[:, None], times <= duration[:, None])
    times = np.where(in_time & ~np.isnan(residuals).all(2), times, np.inf)
    # Ending an interval at the event would let the outcome into its own covariate.
    until = np.where(had, np.inf, duration)
    order = np.argsort(duration)
    at_risk = stands_for[order][::-1].cumsum()[::-1] + _FEW_AT_RISK

    state = np.tile(curves.mean, (n, 1, 1))
    gram, moment = np.zeros((*state.shape, state.shape[2])), np.zeros_like(state)
    mean = np.einsum("mk,mik->im", curves.mean, splines)
    known, covariance = np.tile(mean, (n, 1, 1)), np.zeros((mean.size, mean.size))
    steps = choose_steps(events, cuts)
    current = known[:, (intervals := interval_of(steps, cuts))]
    for visit in np.argsort(times, axis=1, kind="stable").T:
        rows = np.flatnonzero(np.isfinite(times[np.arange(n), visit]))
        at = rows, visit[rows]
        more = normal_equations(residuals[at][:, None], weights[at][:, None])
        gram[rows], moment[rows] = gram[rows] + more[0], moment[rows] + more[1]
        before, state[rows] = state[rows], posterior_mean(curves, gram[rows], moment[rows])
        jump = np.einsum("nmk,mik->nim", state[rows] - before, splines)
        known[rows] += jump * _share_after(times[at], cuts, until[rows])
        current[rows] += jump[:, intervals] * (times[at][:, None] <= steps[1:])[..., None]
        # Each update is news, and so uncorrelated with the earlier ones. As in the Nelson-Aalen
        # estimate, it stands for all who were at risk at that time.
        share = stands_for[rows] / at_risk[duration[order].searchsorted(times[at])]
        jump = (jump * _share_after(times[at], cuts, np.inf)).reshape(len(rows), mean.size)
        mean += (share @ jump).reshape(mean.shape)
        covariance += jump.T * share @ jump
    return Updates(known, current, mean + _draw(covariance).reshape(-1, len(mean), n_markers))


def among_survivors(hazards: Floats, cuts: Floats) -> Floats:
    """Average (courses, n, causes, intervals) hazards over the courses that are still at risk."""
    total = hazards.sum(2, keepdims=True) * np.diff(cuts)
    return np.asarray(np.sum(softmax(total / 2 - total.cumsum(3), axis=0) * hazards, axis=0), float)
