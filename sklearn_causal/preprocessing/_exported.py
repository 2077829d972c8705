"""Find the times whose order is in doubt because an export hid the local day.

An export in UTC writes a plain date in one of two ways: as 00:00 UTC, or as the local midnight
converted, such as 05:00 UTC for New York. Neither says when the local day ended, and the second
looks like any other time. So each value gets every reading that the table allows, and one value is
before another only if it is so in all of them.
"""

from datetime import UTC, tzinfo
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._tabular.cells import Codes
from .._typing import Floats, Mask
from ._durations import DAY, HOUR
from ._times import Times
from ._zones import offsets_in

_QUARTER = HOUR / 4
_WEST, _EAST = -11 * HOUR, 14 * HOUR  # the range of the world's offsets from UTC
_ODD_OFFSETS = [-9.5, -4.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75]
_MIDNIGHTS = -np.append(np.arange(24), _ODD_OFFSETS) * HOUR % DAY  # of every zone, in UTC
_LONGEST_DAY = DAY + HOUR  # when summer time ends
_OPENS, _CLOSES = 7 * HOUR, 19 * HOUR
_MANY = 20  # times around the clock all fall in opening hours in one table of a million


class Column(NamedTuple):
    """Times as they were given and as the calendar settled them, and whose each is."""

    given: Times
    settled: Times
    subject: Codes


class Readings(NamedTuple):
    """What each value may stand for, and the least and greatest offset of its local clock."""

    instant: Floats
    time: Mask  # the instant that it says
    written: Mask  # a local date, written as 00:00 UTC
    converted: Mask  # a local date, as its midnight in a zone that is not known
    west: Floats
    east: Floats

    def take(self, rows: Codes) -> "Readings":
        """Select values."""
        parts: list[Any] = [part[rows] for part in self]
        return Readings(*parts)

    def may_reach(self, later: "Readings") -> Mask:
        """Mark the values that, in some reading, do not end before `later` begins."""
        gap = later.instant - self.instant
        return (
            (gap <= 0)
            | (self.written & later.time & (gap < DAY - later.west))
            | (self.time & later.written & (gap <= self.east))
            | (self.converted & later.time & (gap < _LONGEST_DAY))
        )


def in_series(readings: Readings, series: list[Codes]) -> Mask:
    """Mark the possible dates that follow a time in their series, such as one subject's code.

    Two values within half a day are not both midnights, so the series is one of timed records.
    """
    rows = np.flatnonzero(readings.time & ~readings.written)
    rows = rows[np.argsort(readings.instant[rows], kind="stable")]
    gaps = pd.Series(readings.instant[rows]).groupby([key[rows] for key in series]).diff()
    # A repeated row follows whatever its first copy follows.
    gaps = gaps.groupby([key[rows] for key in (*series, readings.instant)]).transform("max")
    found = np.zeros(len(readings.instant), dtype=bool)
    found[rows] = gaps.between(0, DAY / 2, inclusive="right")
    return found


def _timed(column: Column) -> Mask:
    return ~column.settled.blank & np.logical_not(column.settled.dated)


def _stands_out(column: Column, booked: bool) -> Mask:
    """Mark the round times of day that are much commoner than the others, as dates would be."""
    instant = column.given.instant
    rows = np.flatnonzero(instant % _QUARTER == 0)
    mark = (instant[rows] % DAY // _QUARTER).astype(np.intp)
    # A subject counts once at each time, however many values were recorded then.
    repeats = pd.DataFrame({"subject": column.subject[rows], "at": instant[rows]}).duplicated()
    counts = np.bincount(mark[~repeats.to_numpy()], minlength=96)
    # Dates can fill three marks: 00:00 UTC, and the local midnights of summer and winter.
    usual = np.sort(counts)[-4]
    found = np.zeros(len(instant), dtype=bool)
    found[rows] = counts[mark] > 2 * usual + 3 * np.sqrt(usual) + 2 * booked
    return found


def read_columns(
    columns: list[Column], zone: tzinfo | None, *, named: bool, stated: bool, wary: bool
) -> list[Readings]:
    """Return the readings of columns that have time zones.

    Parameters
    ----------
    columns : list of Column
        All the times that are to be compared.
    zone : tzinfo or None
        The local zone, as far as it is known; None if each value has its own offset.
    named : bool
        Whether the table or the user names that zone. If not, it is UTC or a guess.
    stated : bool
        Whether the user does, which also settles that a local column's times are what they say.
    wary : bool
        Whether to allow for a date or a time even where nothing in the table points to one.
    """
    timed = [_timed(column) for column in columns]
    stamps = np.concatenate([c.given.instant[t] for c, t in zip(columns, timed, strict=True)])
    booked = not np.any(stamps % _QUARTER)  # as appointments are, so a round time is no surprise
    sure_of_zone = named
    if not named:
        # Times that all fall in opening hours are local ones, if they are many or appointments.
        hour = (stamps + offsets_in(zone or UTC, stamps)) % DAY
        by_day = np.all((hour >= _OPENS) & (hour <= _CLOSES))
        sure_of_zone = bool(by_day) and (booked or len(np.unique(stamps)) >= _MANY)

    def read(column: Column, timed: Mask) -> Readings:
        given, instant = column.given, column.given.instant
        unsure, hour = np.logical_not(given.sure), instant % DAY
        suspect = timed & unsure & (not stated)
        if not wary or (sure_of_zone and booked):
            suspect &= _stands_out(column, booked)
        in_utc = (given.offset == 0) & (given.dated if wary else ~timed)
        # Whoever converts a whole column to local time converts its written dates too.
        written = (hour == 0) & (in_utc | column.settled.moved | suspect)
        converted = suspect & np.isin(hour, _MIDNIGHTS) & (hour > 0) & (not named)
        # Beside times of day, 00:00 UTC may be one of them.
        time = ~written | timed | (wary and timed.any()) & unsure
        west, east = np.full(len(instant), _WEST), np.full(len(instant), _EAST)
        if sure_of_zone:
            west = east = given.wall - instant if zone is None else offsets_in(zone, instant)
        return Readings(instant, time, written, converted, west, east)

    return list(map(read, columns, timed))
