"""Augmented inverse-probability weighting for censoring, within one arm.

Let Y be a risk's 0 or 1, or the event-free time, by the time tau. ``G(t)`` is a subject's chance of
being uncensored just before t, and ``Q(t)`` the Y that is expected of them if event-free at t. The
weight ``U(t)`` is 0 once they are censored, and otherwise ``1 / G`` at t or at their event, if that
came first. Then::

    Y* = U(tau) * Y - integral from 0 to tau of Q(t) dU(t)

is known for everybody. If censoring is at random given X and the arm, and either G or Q is right,
its mean is that of Y without censoring. If later markers prompt censoring too, G must be right,
since only G reads them. With no covariates, the mean is the Aalen-Johansen estimate.
"""

from typing import NamedTuple

import numpy as np

from ..._events import Events, incidence, restricted_mean, time_in_intervals
from ..._propensity import MIN_RATIO
from ..._typing import Floats
from .._aipw import TINY
from .targets import observed

_STEPS = 24  # of the integral, with equally many censored in each
_MANY, _NEWTON_STEPS = 0.02, 8


class Censoring(NamedTuple):
    """Each subject's hazard of censoring, as a multiple of a baseline of free shape.

    The baseline can jump, as it does where a study closes or visits are on fixed days.
    """

    times: Floats  # at which anybody was censored
    baseline: Floats  # its cumulative hazard: 0, and then after each of these times
    cuts: Floats  # of the intervals in which a multiple holds, on the scale of that baseline
    relative: Floats  # (n, intervals)
    typical: Floats  # the arm's Kaplan-Meier chance of staying, shaped like the baseline

    def staying(self, times: Floats) -> tuple[Floats, Floats]:
        """Return G at (n, m) or (1, m) times, and the floor below which it is too low to use."""
        place = np.searchsorted(self.times, times)
        passed = time_in_intervals(self.baseline[place], self.cuts)
        hazard = (passed @ self.relative[..., None])[..., 0]
        return np.exp(-hazard), MIN_RATIO * self.typical[place]


def fit_censoring(events: Events, relative: Floats, cuts: Floats, weight: Floats) -> Censoring:
    """Find the baseline, given (n, intervals) relative hazards between the ``cuts``.

    This is Breslow's estimate, corrected for ties so that equal hazards give Kaplan and Meier's.
    """
    censored = events.cause == 0
    times, place = np.unique(events.duration[censored], return_inverse=True)
    # Where an event and a censoring share a time, the event came first.
    last = np.searchsorted(times, events.duration) + censored
    totals = np.zeros((len(times) + 1, 1 + relative.shape[1]))
    np.add.at(totals, last, weight[:, None] * np.column_stack([np.ones(len(last)), relative]))
    at_risk = totals[::-1].cumsum(axis=0)[::-1][1:]
    interval = np.searchsorted(cuts[1:-1], times)
    shares = np.bincount(place, weight[censored], len(times)) / at_risk[:, 0]
    steps = -np.log1p(-np.minimum(shares, 1 - 1e-12))
    mean_relative = at_risk[np.arange(len(times)), 1 + interval] / at_risk[:, 0]
    rises = steps / mean_relative
    for k in np.flatnonzero((np.bincount(place) > 1) & (shares > _MANY) & (shares < 1 - 1e-9)):
        # Nobody can leave twice, so where many leave at once it takes a higher hazard than the
        # mean suggests. Newton's method finds the one at which as many are expected as were seen.
        own, shared = relative[last > k, interval[k]], weight[last > k] / at_risk[k, 0]
        for _ in range(_NEWTON_STEPS):
            staying = shared * np.exp(-rises[k] * own)
            rises[k] += (staying.sum() - 1 + shares[k]) / (staying @ own + TINY)
    baseline = np.append(0, np.cumsum(rises))
    ends = baseline[np.searchsorted(interval, np.arange(len(cuts)))]
    return Censoring(times, baseline, ends, relative, np.exp(-np.append(0, steps.cumsum())))


def expected(hazards: Floats, cuts: Floats, time: float) -> Floats:
    """Return what (..., causes, intervals) hazards predict for the columns of ``observed``."""
    curves = incidence(hazards, cuts, np.array([time]))[..., 0]
    return np.concatenate([curves, restricted_mean(hazards, cuts, time)[..., None]], axis=-1)


def _steps(events: Events, cuts: Floats, time: float) -> tuple[Floats, Floats]:
    """Return the ends of the integral's steps, and each one's mean time of censoring."""
    left = events.duration[(events.cause == 0) & (events.duration < time)]
    if not left.size:
        return np.array([time]), np.zeros(1)
    starts = np.quantile(left, np.arange(_STEPS) / _STEPS, method="inverted_cdf")
    starts = np.union1d(starts, cuts[cuts > left.min()])
    used, step = np.unique(np.searchsorted(starts, left, "right") - 1, return_inverse=True)
    return np.append(starts[used[1:]], time), np.bincount(step, left) / np.bincount(step)


def completed(
    events: Events, hazards: Floats, cuts: Floats, censoring: Censoring, time: float
) -> tuple[Floats, Floats, Floats]:
    """Return Y* for the columns of ``observed``, the weights ``U(time)``, and what Q alone tells.

    Those who stay take over the weight of those who leave, so the last has a mean of about zero.
    Where nobody similar stays, its mean is what the events after that are predicted to add.
    """
    ends, middles = _steps(events, cuts, time)
    at_event = np.maximum(*censoring.staying(events.duration[:, None]))[:, 0]
    whole, weight, integral = expected(hazards, cuts, time), np.ones(len(hazards)), 0.0
    beyond = np.zeros(whole.shape)
    for end, middle in zip(ends, middles, strict=True):
        staying = np.maximum(*censoring.staying(np.array([[end]])))[:, 0]
        uncensored = (events.cause > 0) | (events.duration >= end)
        before, weight = weight, uncensored / np.maximum(staying, at_event)
        so_far = expected(hazards, cuts, middle)
        rest = whole - so_far
        q = rest / so_far[:, :1]
        q[:, 0] += 1
        q[:, -1] += middle
        integral += (weight - before)[:, None] * q
        rest[:, -1] -= so_far[:, 0] * (time - middle)
        beyond += (before - weight)[:, None] * rest
    seen = np.nan_to_num(observed(events, hazards.shape[1], time))
    return weight[:, None] * seen - integral, weight, beyond
