"""Subtract times as a calendar does: value by value, across zones and clock changes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._tabular.cells import Codes
from .._typing import Floats, Mask
from ._durations import DAY, HOUR, Span
from ._exported import Column, Readings, read_columns
from ._times import DATES, ZONED, Clock, Times, day_of
from ._zones import home_zone, is_utc, named_zones, offsets_in


class Differences(NamedTuple):
    """Times since their origins, in the unit of the result. The three agree in sign.

    Attributes
    ----------
    elapsed : ndarray
        The time that really passed. From or to a plain date, it is the same as `calendar`.
    calendar : ndarray
        The difference of local clock times, in which every day has 24 hours.
    days : ndarray
        The same, but in whole days if the origin is a plain date.
    unclear : ndarray of bool
        Where one is a plain date and the other a time on that day, so that either may be first.
    """

    elapsed: Floats
    calendar: Floats
    days: Floats
    unclear: Mask

    def against(self, span: Span) -> Floats:
        """Return the kind of difference that is comparable with `span`."""
        return self.days if span.whole_days else self.calendar if span.calendar else self.elapsed

    def within(self, lookback: Span) -> Mask:
        """Mark the times that are no further back than `lookback`."""
        return self.against(lookback) >= -round(lookback.length, 9)


def _real_midnights(times: Times, subject: Codes, variable: Codes | None) -> Times:
    """Read 00:00 as a time of day, not a plain date, if the records run through the night.

    Plain dates would make midnight by far the commonest hour. So it is real if at least three
    other full hours, one of them from 01:00 to 06:00, are half as common or more.
    """
    doubtful = np.logical_and(times.dated, np.logical_not(times.sure))
    if not doubtful.any() or np.all(times.dated):
        return times
    hours = times.wall / HOUR
    rows = np.flatnonzero((hours == np.floor(hours)) & np.logical_not(times.sure))
    hour = hours[rows].astype(np.int64)
    first = hour.min() // 24 * 24
    width = (hour.max() - first) // 24 * 24 + 24
    # Each subject counts once at each hour, however many values were recorded then.
    keys = np.sort(subject[rows] * width + hour - first)
    counts = np.bincount(keys[np.diff(keys, prepend=-1) > 0] % 24, minlength=24)
    as_common = 2 * counts[1:] >= counts[0]
    if as_common.sum() < 3 or not as_common[:6].any():
        return times
    if variable is not None:  # laboratory results may have only dates, beside hourly vital signs
        doubtful &= (2 * np.bincount(variable, doubtful) <= np.bincount(variable))[variable]
    return replace(times, dated=times.dated & ~doubtful)


class Calendar:
    """The calendar of one call. Make it once the clock has read every time.

    Attributes
    ----------
    guessed : bool
        Whether the times were taken for dates that had been converted from another zone.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._zone, self.guessed = clock.time_zone, False
        if self._zone is None:
            self._zone, self.guessed = home_zone(clock.zoned, guess=not clock.exact)
        self._converts = self._zone is not None and any(c.zone != self._zone for c in clock.zoned)

    def local(self, times: Times) -> Times:
        """Move times to the calendar's zone. A plain date stays the date that it was."""
        if self._zone is None or not self._converts:
            return times
        offset = offsets_in(self._zone, times.instant)
        wall = times.instant + offset
        midnight = (wall == day_of(wall)) & np.logical_not(times.sure)
        # UTC is not the subjects' local time, so a time moves to UTC only if it is midnight there.
        moves = np.logical_not(times.dated) & (midnight | (not is_utc(self._zone)))
        offset = np.where(moves, offset, times.offset)
        new = midnight & np.logical_not(times.dated)
        return replace(times, offset=offset, dated=times.dated | new, moved=new)

    def settle(self, times: Times, subject: Codes, variable: Codes | None = None) -> Times:
        """Make times local, and decide for each at midnight whether it is a plain date."""
        times = _real_midnights(times, subject, variable)
        if not self._converts:
            return times
        return _real_midnights(self.local(times), subject, variable)

    def later(self, times: Times, ticks: Floats) -> Times:
        """Move settled times forward on the local clock. Whole days keep a plain date one."""
        wall, offset = times.wall + ticks, times.offset
        if self._zone is not None and not is_utc(self._zone):
            change = offsets_in(self._zone, wall - offset) - offsets_in(self._zone, times.instant)
            offset = offset + change
        return Times(wall - offset, offset, np.logical_and(times.dated, wall == day_of(wall)))

    def readings(self, columns: list[Column], *, wary: bool) -> list[Readings]:
        """Return all that the times may stand for, as :func:`read_columns` does."""
        stated, named = self.clock.time_zone is not None, named_zones(self.clock.zoned)
        zone = named[0] if named and not stated and is_utc(self._zone) else self._zone
        stated |= self.clock.kind != ZONED
        return read_columns(columns, zone, named=stated or bool(named), stated=stated, wary=wary)

    @property
    def remedy(self) -> str:
        """What settles whether a value is a plain date."""
        exact = "If no value is a plain date, pass exact_times=True."
        if self.clock.kind != ZONED:
            return exact
        if self.clock.time_zone is None and not named_zones(self.clock.zoned):
            return f"Pass the subjects' local zone as time_zone, such as 'Asia/Tokyo'. {exact}"
        other = " Or name the subjects' zone as time_zone, even if it is the columns' own."
        local = f"{exact} If only local midnights are, give local times without a zone."
        return local + other * (self.clock.time_zone is None)

    def since(self, times: Times, origin: Times) -> Differences:
        """Subtract from each local time its origin."""
        elapsed: Floats = times.instant - origin.instant
        if self.clock.kind not in (DATES, ZONED):
            gap = self.clock.in_unit(elapsed)
            return Differences(gap, gap, gap, np.zeros(len(gap), dtype=bool))
        dated, from_date = np.asarray(times.dated), np.asarray(origin.dated)
        end, begin, as_written = times.wall, origin.wall, False
        if self.clock.kind == ZONED:
            shift = times.offset - origin.offset
            near = np.abs(shift) <= HOUR
            # A date stamped as UTC may be a local one, so its day is unclear in both readings.
            stamped = np.where(dated, times.offset, origin.offset) == 0
            as_written = (day_of(end) == day_of(begin)) & (near | stamped)
            one_zone = self._zone is not None and not is_utc(self._zone)
            clock_change = near & (one_zone | (end - begin == day_of(end - begin)))
            # Between two zones, a time of day is read on the other value's clock.
            end = end - np.where(clock_change | dated, 0, shift)
            begin = begin + np.where(clock_change | ~dated | from_date, 0, shift)
        calendar = end - np.where(dated, day_of(begin), begin)
        days = np.where(from_date, day_of(calendar), calendar)
        unclear = (dated != from_date) & ((days == 0) | as_written) & (elapsed != 0)
        # A time that is midnight in one zone may just be an afternoon of a date in another.
        overlap = dated & from_date & (elapsed != 0) & (np.abs(elapsed) < DAY - HOUR)
        unclear |= overlap & (times.moved | origin.moved)
        elapsed = np.where(dated | from_date, calendar, elapsed)
        # When summer time ends, an hour repeats, and the clock may show the later time as earlier.
        turned = np.sign(calendar) != np.sign(elapsed)
        calendar, days = np.where(turned, elapsed, calendar), np.where(turned, elapsed, days)
        elapsed, calendar, days = map(self.clock.in_unit, (elapsed, calendar, days))
        return Differences(elapsed, calendar, days, unclear)

    def reported(self, lags: Differences, subject: Codes, resolution: Span | None = None) -> Floats:
        """Return the times for X and y: calendar days, but elapsed hours."""
        if resolution is not None and resolution.length:
            return lags.against(resolution)
        if self.clock.unit < DAY or self.clock.kind != ZONED:
            return lags.elapsed
        shift = np.round((lags.calendar - lags.elapsed) * self.clock.unit / HOUR, 3)
        if not shift.any():
            return lags.elapsed
        # Use elapsed time for a subject measured during a clock change, whose hours may repeat.
        order = np.lexsort((lags.elapsed, subject))
        close = np.diff(lags.elapsed[order]) * self.clock.unit < 4 * HOUR
        through = close & (np.diff(shift[order]) != 0) & (np.diff(subject[order]) == 0)
        return np.where(np.isin(subject, subject[order][1:][through]), lags.elapsed, lags.calendar)
