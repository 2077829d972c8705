"""Hazards that are constant between cuts in time, and the curves that follow from them.

``cuts`` starts at 0 and ends with the follow-up. Hazards have the shape (..., causes, intervals).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel

from .._typing import Floats
from .outcome import Events

_EVENTS_AN_INTERVAL = 12
_INTERVALS = 3, 12  # the fewest and the most
_LONGEST = 0.25  # of the follow-up


def choose_cuts(events: Events) -> Floats:
    """Cut the follow-up into intervals with about equally many events, and split the long ones."""
    times, last = events.duration[events.cause > 0], events.duration.max()
    count = int(np.clip(len(times) / _EVENTS_AN_INTERVAL, *_INTERVALS))
    shares = np.arange(1, count + 1) / count
    # Times are often rounded to a visit, so an interval ends at such a time and not between two.
    ends = np.quantile(times, shares, method="inverted_cdf") if len(times) else times
    cuts = np.union1d(ends[:-1], [0, last])
    pieces = np.ceil(np.diff(cuts) / (_LONGEST * last) - 1e-6).astype(int)
    place = np.append(0, pieces.cumsum())
    return np.interp(np.arange(place[-1] + 1), place, cuts)


def time_in_intervals(times: ArrayLike, cuts: Floats) -> Floats:
    """Return, on a new last axis, how much of each interval has passed by each time."""
    return np.clip(np.asarray(times)[..., None] - cuts[:-1], 0, np.diff(cuts))


def exposures(events: Events, cuts: Floats, n_causes: int) -> tuple[Floats, Floats]:
    """Return the time at risk, (n, intervals), and the events, (n, causes, intervals).

    Follow-up beyond the last cut counts as censored there.
    """
    # An event at time zero needs some time at risk, or its hazard would be infinite.
    duration = np.maximum(events.duration, 1e-3 * cuts[1])
    last = np.searchsorted(cuts[1:], duration)[:, None] == np.arange(len(cuts) - 1)
    cause = events.cause[:, None] == np.arange(1, n_causes + 1)
    return time_in_intervals(duration, cuts), 1.0 * (cause[..., None] & last[:, None])


def _event_free_time(hazards: Floats, spans: Floats) -> Floats:
    """Return the time that a subject is expected to spend event-free in each of the ``spans``."""
    total = hazards.sum(-2) * spans
    return np.exp(total - total.cumsum(-1)) * spans * exprel(-total)


def restricted_mean(hazards: Floats, cuts: Floats, horizon: ArrayLike) -> Floats:
    """Return the expected event-free time up to one horizon, or up to each subject's."""
    return _event_free_time(hazards, time_in_intervals(horizon, cuts)).sum(-1)


def incidence(hazards: Floats, cuts: Floats, times: ArrayLike) -> Floats:
    """Return, as (..., 1 + causes, times), the chance of being event-free and of each cause.

    ``times`` is a vector, or has a row for each subject. After the last cut nothing more happens.
    """
    times = np.minimum(times, cuts[-1])
    place = np.searchsorted(cuts[1:], times)
    at = (..., place) if times.ndim == 1 else (..., np.arange(len(times))[:, None], place)
    rate, each = hazards.sum(-2), np.moveaxis(hazards, -2, 0)
    shares = each / np.maximum(rate, 1e-300)
    before = np.triu(np.ones((len(cuts) - 1,) * 2), 1)  # sums over the intervals before each one
    entering = np.exp(-(rate * np.diff(cuts)) @ before)
    risks = (shares * entering * -np.expm1(-rate * np.diff(cuts))) @ before
    leaving = entering[at] * -np.expm1(-rate[at] * (times - cuts[place]))
    return np.stack([entering[at] - leaving, *(risks[at] + shares[at] * leaving)], -2).clip(0, 1)
