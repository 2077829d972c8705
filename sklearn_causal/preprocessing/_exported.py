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
from ._crowding import QUARTER, Marks, crowded_marks
from ._durations import DAY, HOUR
from ._homes import Stamps, other_homes
from ._times import Times
from ._zones import offsets_in

_ODD_OFFSETS = [-9.5, -4.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75]
_OFFSETS = np.append(np.arange(-11, 15), _ODD_OFFSETS) * HOUR  # of the world's zones from UTC
_LONGEST_DAY = DAY + HOUR  # when summer time ends
_OPENS_EARLY, _OPENS, _CLOSES, _CLOSES_LATE = np.array([5, 7, 19, 23]) * HOUR
_MANY = 20  # times around the clock all fall in opening hours in one table of a million


class Column(NamedTuple):
    """Times as they were given and as the calendar settled them, and whose each is."""

    given: Times
    settled: Times
    subject: Codes

    @property
    def timed(self) -> Mask:
        """Where the calendar takes a value for a time of day."""
        return ~self.settled.blank & np.logical_not(self.settled.dated)


class Readings(NamedTuple):
    """What each value may stand for, and the least and greatest offset of its local clock."""

    instant: Floats
    time: Mask  # the instant that it says
    written: Mask  # a local date, written as 00:00 UTC
    converted: Mask  # a local date, as its midnight
    day: Floats  # how long that date may last
    offset: Floats  # in the zone that the table has
    west: Floats
    east: Floats
    crowded: Mask  # a possible date, at a time of day that is much commoner than others
    faint: Mask  # where another zone adds readings, but is not likely to be the subjects' own

    def take(self, rows: Codes) -> "Readings":
        """Select values."""
        parts: list[Any] = [part[rows] for part in self]
        return Readings(*parts)

    def literal(self, where: Mask) -> "Readings":
        """Read these values only as times, if they can be times."""
        keep = ~(where & self.time)
        return self._replace(written=self.written & keep, converted=self.converted & keep)

    def firm(self) -> "Readings":
        """Drop the readings for which there is only faint reason."""
        west, east = (np.where(self.faint, self.offset, side) for side in (self.west, self.east))
        converted = self.converted & ~self.faint
        crowded = self.crowded & (self.written | converted)
        return self._replace(converted=converted, west=west, east=east, crowded=crowded)

    def may_reach(self, later: "Readings") -> Mask:
        """Mark the values that, in some reading, do not end before `later` begins."""
        gap = later.instant - self.instant
        return (
            (gap <= 0)
            | (self.written & later.time & (gap < DAY - later.west))
            | (self.time & later.written & (gap <= self.east))
            | (self.converted & later.time & (gap < self.day))
        )


def in_run(instant: Floats, series: list[Codes]) -> Mask:
    """Mark the runs of three or more values, each less than half a day after the last.

    Plain dates alone make no such run in a series, such as one subject's pulse, even if they are
    stored in both ways.
    """
    order = np.lexsort((instant, *series))
    gap = np.diff(instant[order], prepend=-np.inf)
    begins = gap >= DAY / 2
    for key in series:
        begins[1:] |= np.diff(key[order]) != 0
    run = np.cumsum(begins)
    found = np.empty(len(instant), dtype=bool)
    found[order] = np.bincount(run, begins | (gap > 0))[run] >= 3
    return found


def unordered(
    times: Readings, starts: Readings, subject: Codes, variable: Codes
) -> tuple[Codes, Codes, Codes]:
    """Find the measurements that may be before or after their start.

    Also returns those of them whose doubt is more than faint, and those for which a crowded hour
    shows that it is real.
    """
    near = np.flatnonzero(np.abs(times.instant - starts.instant[subject]) < 3 * DAY)
    subject, times, starts = subject[near], times.take(near), starts.take(subject[near])
    gap = times.instant - starts.instant
    # A chart that runs through the night has a value at every midnight, and may start at one.
    charted = in_run(times.instant, [subject, variable[near]])
    on_chart = np.isin(subject, subject[charted & (np.abs(gap) < DAY / 2)])
    times = times.literal(charted & ~times.crowded & ~(times.faint & times.converted))
    starts = starts.literal(on_chart & ~starts.crowded)
    # Two values at one time of day are read alike, unless the start may be a date or a time.
    alike = (gap == 0) | ((gap % DAY == 0) & ~(starts.written & starts.time))
    doubtful = times.may_reach(starts) & starts.may_reach(times) & ~alike
    # A faint doubt is reason enough to leave a value out, but never to refuse a table.
    times, starts = times.firm(), starts.firm()
    firm = doubtful & times.may_reach(starts) & starts.may_reach(times)
    return near[doubtful], near[firm], near[firm & (times.crowded | starts.crowded)]


def _waking_offsets(stamps: Floats, opens: float, closes: float) -> Floats:
    """Return the offsets at which some times are by day, and all the rest may be dates."""
    quarters = stamps % DAY / QUARTER
    # One time between each two quarter hours stands for all the others there.
    hours = np.unique(np.floor(quarters) + np.ceil(quarters)) * QUARTER / 2
    local = (hours + _OFFSETS[:, None]) % DAY
    by_day = (local >= opens) & (local < closes)
    midnight = np.isin(local, [0, HOUR])  # summer's midnight, or winter's on the summer clock
    # Late evening at UTC-11, where few people live, would put every morning in UTC in doubt.
    return _OFFSETS[(by_day | midnight).all(axis=1) & by_day.any(axis=1) & (_OFFSETS > -11 * HOUR)]


def read_columns(
    columns: list[Column], zone: tzinfo | None, *, named: bool, stated: bool, wary: bool
) -> list[Readings]:
    """Return the readings of columns that have time zones.

    A value may be a plain date if it is at midnight in UTC, or in a zone that may be the local one.

    Parameters
    ----------
    columns : list of Column
        The times of the records, and those of time zero.
    zone : tzinfo or None
        The local zone, as far as it is known; None if each value has its own offset.
    named : bool
        Whether the table or the user names that zone. If not, it is UTC or a guess.
    stated : bool
        Whether the zone is beyond doubt: the user names it, or the times have none.
    wary : bool
        Whether round times may be a night's records from a zone in which they are not by day.
    """
    stamps = np.concatenate([column.given.instant[column.timed] for column in columns])
    booked = not np.any(stamps % QUARTER)  # as appointments are, so a round time is no surprise
    many = len(np.unique(stamps)) >= _MANY
    others = _OFFSETS[:0]  # the offsets of other zones that may be the local one
    if not named and len(stamps):
        others = _OFFSETS
        # Times that all fall in opening hours were not recorded at night somewhere else, if they
        # are many or appointments.
        hour = (stamps + offsets_in(zone or UTC, stamps)) % DAY
        by_day = np.all((hour >= _OPENS) & (hour <= _CLOSES))
        if by_day and (booked or many):
            others = _waking_offsets(stamps, _OPENS, DAY)
    # A round hour among exact times may be any zone's midnight. Where all times are round, that
    # would put the whole day before the start in doubt, so the zones in which they are by day count
    # first. Times around the clock rule out no zone.
    midnights = others if booked else _OFFSETS
    # A few times fit a long day somewhere by chance, so they must fit an ordinary one.
    if booked and not wary and (many or len(_waking_offsets(stamps, _OPENS, _CLOSES))):
        fitting = (_waking_offsets(stamps, opens, _CLOSES_LATE) for opens in (_OPENS, _OPENS_EARLY))
        midnights = next(filter(len, fitting), midnights)
    elif booked and many:  # a night's records may begin at midnight
        midnights = np.append(midnights, -np.min(stamps % DAY))
    midnights = np.append(midnights, midnights - HOUR)  # in winter

    marks = [Marks.of(column.given.instant, column.subject) for column in columns]
    # Dates among the records show the zone, in which a start may be a date too.
    shown = crowded_marks(marks[0], booked) & (not named)
    shown[0] = False
    given = [column.given for column in columns]
    offsets = [t.wall - t.instant if zone is None else offsets_in(zone, t.instant) for t in given]
    homes = None
    if named and not stated:
        pairs = zip(columns, offsets, strict=True)
        homes = other_homes(*(Stamps(c.given.instant, offset, c.subject) for c, offset in pairs))
        others = homes.offsets

    def read(j: int, column: Column) -> Readings:
        given, instant, timed, offset = column.given, column.given.instant, column.timed, offsets[j]
        unsure, hour = np.logical_not(given.sure), instant % DAY
        day = np.full(len(instant), DAY if named else _LONGEST_DAY)
        own = timed & (given.dated | ((instant + offset) % DAY == 0))
        if named and zone is not None:
            day[own] += offset[own] - offsets_in(zone, instant[own] + DAY)
        crowded = marks[j].at(crowded_marks(marks[j], booked) | shown)
        foreign = np.isin(hour, -midnights % DAY) | (np.isin(hour, -_OFFSETS % DAY) & crowded)
        foreign &= not named
        faint = np.zeros(len(instant), dtype=bool)
        if homes is not None:
            foreign, likely = (pd.Index(instant).isin(at) for at in (homes.possible, homes.likely))
            crowded |= likely
            faint = np.where(hour == 0, not len(homes.likely), foreign & ~likely & ~own)
        # Whoever converts a whole column to local time converts its written dates too.
        written = (hour == 0) & unsure
        converted = (own | (timed & foreign)) & (hour > 0) & unsure
        # Beside times of day, 00:00 UTC may be one of them.
        time = ~written | timed.any()
        west = np.minimum(offset, others.min(initial=np.inf))
        east = np.maximum(offset, others.max(initial=-np.inf))
        crowded &= written | converted
        return Readings(instant, time, written, converted, day, offset, west, east, crowded, faint)

    return [read(j, column) for j, column in enumerate(columns)]
