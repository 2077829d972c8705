"""The cohort's cumulative hazard, as the clock on which the models keep their hazards constant.

A few intervals could not follow the days after surgery, or relapses that are all found at yearly
visits. On this clock the cohort's own curve has any shape, as in a Cox model, and the intervals
only have to describe how subjects differ from it.
"""

import numpy as np

from .._events import Events, aalen_johansen, choose_cuts
from .._parts import part
from .._typing import Floats, Mask

_EVENTS_A_KNOT, _MAX_KNOTS = 10, 24
_TIED = 3, 0.02  # the count and the share of the events, at one time, from which the curve jumps
_INSTANT = 1e-9  # of the follow-up: how long a jump takes
_OF_ZERO = 2 * _INSTANT  # where the events of time zero are placed
_CRAWL = 1e-4  # of the clock's range: it runs on this much even while nothing happens


@part
class Clock:
    """An increasing, piecewise linear map from the user's time."""

    times: Floats
    readings: Floats

    def read(self, times: Floats) -> Floats:
        """Return the clock's readings at the user's times."""
        return np.interp(times, self.times, self.readings)

    def read_through(self, times: Floats) -> Floats:
        """Read the clock after any events at these times. Those of time zero take an instant."""
        instant = _OF_ZERO * self.times[-1]
        return self.read(np.maximum(times, instant * (instant in self.times)))

    def time_of(self, readings: Floats) -> Floats:
        """Undo :meth:`read`."""
        return np.interp(readings, self.readings, self.times)


def _knots(times: Floats, events_a_knot: int) -> tuple[Floats, Floats]:
    """Return the times at which the curve bends, and those at which it jumps."""
    distinct, counts = np.unique(times, return_counts=True)
    shares = np.linspace(0, 1, min(len(times) // events_a_knot, _MAX_KNOTS) + 1)[1:-1]
    return (
        np.quantile(times, shares, method="inverted_cdf"),
        distinct[counts >= max(_TIED[0], _TIED[1] * len(times))],
    )


def on_own_clock(events: Events, episodes: Floats) -> tuple[Clock, Events, Floats, Mask]:
    """Return the cohort's clock and, on it, the events and the cuts between intervals.

    The ``episodes`` are as from ``find_episodes``. The last result, (intervals, episodes), tells
    which intervals make up each.
    """
    last, had = events.duration.max(), events.cause > 0
    events = events._replace(duration=np.maximum(events.duration, _OF_ZERO * last))
    times = events.duration[had]
    steps, tied = _knots(times, _EVENTS_A_KNOT)
    for start, stop in episodes:
        own = times[(start < times) & (times <= stop)]
        bends, ties = _knots(own, _EVENTS_A_KNOT // 2)
        steps, tied = np.r_[steps, start, own.min(), bends, stop], np.union1d(tied, ties)
    knots = np.unique([0, *steps, *(tied - _INSTANT * last), *tied, last])

    # One more subject, who outlasts the others, keeps the last reading finite.
    padded = Events(np.append(events.cause, 0), np.append(events.duration, np.inf))
    readings = -np.log(aalen_johansen(padded, knots)[0])
    clock = Clock(times=knots, readings=readings + _CRAWL * readings[-1] * knots / last)

    # Tied events happen during their jump, on average where an exponential time within it would.
    duration, jumps = clock.read(events.duration), had & np.isin(events.duration, tied)
    size = duration[jumps] - clock.read(events.duration[jumps] - _INSTANT * last)
    duration[jumps] -= size / -np.expm1(-size) - 1
    cuts = clock.read(choose_cuts(events))
    wide = np.diff(cuts) > 10 * _CRAWL * cuts[-1]
    inner, ends = cuts[1:][wide][:-1], clock.read(episodes)
    apart = np.all(np.abs(inner[:, None] - ends.ravel()) > 10 * _CRAWL * cuts[-1], axis=1)
    cuts = np.unique([0, *inner[apart], *ends.ravel(), cuts[-1]])
    during = (ends[:, 0] < cuts[1:, None]) & (cuts[1:, None] <= ends[:, 1])
    return clock, events._replace(duration=duration), cuts, during
