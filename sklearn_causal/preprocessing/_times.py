"""Read numbers, dates and durations as points on one time axis."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from .._tabular.cells import Codes, as_number, decode, distinct_text, read_numbers
from .._tabular.frames import to_series
from .._typing import Floats, Mask
from ._dates import MONTH_NAMED, TIME_OF_DAY, parse_dates
from ._durations import DAY, DURATION, TICK, Span, read_duration, read_span, read_unit
from ._zones import Zoned, read_zone, sample_zoned

NUMBERS, DURATIONS = "numbers", "durations"
DATES, ZONED = "dates without a time zone", "dates with a time zone"


@dataclass(frozen=True)
class Times:
    """Points in time. Each field but the first may be one value for all.

    Attributes
    ----------
    instant : ndarray
        Numbers as given; else ticks (microseconds), in UTC if there is a zone. NaN where blank.
    offset : ndarray
        The ticks by which the local clock is ahead of `instant`.
    dated : ndarray of bool
        Whether this is a plain date, whose time of day is unknown.
    sure : ndarray of bool
        Whether `dated` is certain from the text. A time of 00:00 may be a plain date or not.
    moved : ndarray of bool
        Whether it is at midnight only since it was moved to another zone.
    """

    instant: Floats
    offset: Any = 0.0
    dated: Any = False
    sure: Any = False
    moved: Any = False

    def _parts(self) -> list[Any]:
        return [self.instant, self.offset, self.dated, self.sure, self.moved]

    def __getitem__(self, rows: Any) -> "Times":
        return Times(*(part[rows] if np.ndim(part) else part for part in self._parts()))

    def take(self, rows: Codes) -> "Times":
        """Select times; -1 gives a blank."""
        parts = zip(self._parts(), [np.nan, 0.0, False, False, False], strict=True)
        return Times(*(decode(p, rows, blank) if np.ndim(p) else p for p, blank in parts))

    def repeat(self, n: int) -> "Times":
        """Give one time to `n` rows."""
        return self[np.zeros(n, dtype=np.intp)]

    def filled(self, instant: Floats, among: "Times") -> "Times":
        """Fill the blanks with these instants, each of which is NaN or one of `among`."""
        order = np.argsort(among.instant, kind="stable")
        found = order[np.searchsorted(among.instant[order], instant).clip(max=len(order) - 1)]
        borrowed = np.where(np.isnan(instant), -1, len(instant) + found)
        rows = np.where(self.blank, borrowed, np.arange(len(instant)))
        return Times.joined([self, among]).take(rows)

    @staticmethod
    def joined(several: Sequence["Times"]) -> "Times":
        """Put times end to end."""

        def join(parts: Sequence[Any]) -> Any:
            if not any(np.ndim(part) or part for part in parts):
                return parts[0]
            pairs = zip(parts, several, strict=True)
            return np.concatenate([np.broadcast_to(p, times.instant.shape) for p, times in pairs])

        return Times(*map(join, zip(*(times._parts() for times in several), strict=True)))

    @property
    def blank(self) -> Mask:
        """Where there is no time."""
        return np.isnan(self.instant)

    @property
    def wall(self) -> Floats:
        """What the local clock and calendar show."""
        return self.instant + self.offset


def day_of(ticks: Floats) -> Floats:
    """Round down to midnight."""
    return np.floor(ticks / DAY) * DAY


def first_times(times: Times, subject: Codes, n_subjects: int) -> Times:
    """Return each subject's earliest time."""
    first = pd.Series(times.instant).dropna().groupby(subject[~times.blank]).idxmin()
    return times.take(first.reindex(range(n_subjects), fill_value=-1).to_numpy(np.intp))


def spells_a_time(text: str) -> bool:
    """Tell a time from a column's name."""
    patterns = (r"[-+]?\.?\d", DURATION, MONTH_NAMED)
    return any(re.match(pattern, text.strip()) for pattern in patterns)


def _ticks(dates: pd.Series) -> Floats:
    return (dates.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "us")


def _read_text(text: list[str], name: Any, date_format: str | None) -> tuple[Times, str] | None:
    """Read distinct texts as dates or durations; None if most are numbers."""
    if not text or (not date_format and 2 * sum(as_number(s) is None for s in text) <= len(text)):
        return None
    if any(map(DURATION.match, text)):
        return Times(np.array([read_duration(s, repr(name))[0] for s in text], float)), DURATIONS
    local, offset = parse_dates(text, name, date_format)
    wall = _ticks(local)
    dated = wall == day_of(wall)
    # Exports write plain dates with 00:00:00, so only a date without a time is certain.
    sure = dated & ~pd.Series(text, dtype=object).str.contains(TIME_OF_DAY).to_numpy(bool)
    if offset is None:
        return Times(wall, 0.0, dated, sure), DATES
    return Times(wall - offset, offset, dated, sure), ZONED


def _read(column: pd.Series, date_format: str | None) -> tuple[Times, str]:
    if column.dtype == "category" and column.cat.categories.dtype.kind in "Mm":
        column = column.astype(column.cat.categories.dtype)
    if column.dtype.kind == "m":
        return Times((column.astype("m8[us]") / TICK).to_numpy(np.float64)), DURATIONS
    if column.dtype.kind == "M":
        wall = _ticks(column.dt.tz_localize(None))
        if column.dt.tz is None:
            return Times(wall, 0.0, wall == day_of(wall)), DATES
        instant = _ticks(column.dt.tz_convert(None))
        return Times(instant, wall - instant, wall == day_of(wall)), ZONED
    if date_format or not is_numeric_dtype(column):
        codes, text = distinct_text(column)
        if found := _read_text(text, column.name, date_format):
            return found[0].take(codes), found[1]
    numbers = read_numbers(column)
    known = numbers[~np.isnan(numbers)]
    if len(known) and known.min() > 19e6 and known.max() < 23e6:
        dates = pd.to_datetime(distinct_text(pd.Series(known))[1], format="%Y%m%d", errors="coerce")
        if dates.notna().all():
            raise ValueError(
                f"The column {column.name!r} has numbers that look like dates, such as "
                f"{known[0]:.0f}. Pass date_format='%Y%m%d' if they are; if not, subtract a "
                "constant from all times."
            )
    return Times(numbers), NUMBERS


class Clock:
    """The time axis of one call: every time read through it must be of the same kind.

    Attributes
    ----------
    kind : str or None
        What the times are, once some have been read.
    unit : float
        The ticks in the unit of the result.
    zoned : list of Zoned
        A sample of each column that has a time zone.
    time_zone : tzinfo or None
        The subjects' local zone, if the user states it.
    exact : bool
        Whether the user states that no time of day, not even 00:00, stands for a plain date.
    """

    def __init__(
        self, time_unit: str, date_format: str | None, time_zone: Any, exact: bool
    ) -> None:
        self.time_zone, self.exact = read_zone(time_zone), exact
        self.unit, self._date_format = read_unit(time_unit), date_format
        self.kind: str | None = None
        self.zoned: list[Zoned] = []
        self._source: Any = None
        self._durations: dict[str, Any] = {}

    def span(self, value: Any, name: str, default: float = np.inf) -> Span:
        """Read a length of time. Call this before any time is read, to refuse it early."""
        span = read_span(value, name, self.unit, default)
        if span.has_unit:
            self._durations[name] = value
        return span

    def read(self, column: pd.Series) -> Times:
        """Return a column's times."""
        times, kind = _read(column, self._date_format)
        if times.blank.all():
            return times
        if self.kind is None:
            self.kind, self._source = kind, column.name
        if self.kind == NUMBERS and self._durations:
            name, value = self._durations.popitem()
            raise ValueError(
                f"{name}={value!r} needs times that are dates or durations. Give it as a number, "
                "in the unit of the times."
            )
        if self.time_zone is not None and self.kind != ZONED:
            raise ValueError(
                f"time_zone is for {ZONED}, but {self._source!r} holds {self.kind}. If they are "
                "dates in UTC, say so with tz_localize('UTC'); otherwise leave time_zone out."
            )
        if self.kind == DURATIONS and kind == NUMBERS:
            return Times(times.instant * self.unit)
        if kind != self.kind:
            raise ValueError(
                f"{self._source!r} holds {self.kind}, but {column.name!r} holds {kind}, such as "
                f"{column[~times.blank].iloc[0]}. Give both in the same way; a time that "
                "differs by subject can be a column."
            )
        if kind == ZONED:
            zone = getattr(column.dtype, "tz", None)
            self.zoned.append(sample_zoned(times.instant, times.offset, zone))
        if self.exact:
            return replace(times, dated=times.dated & times.sure, sure=True)
        return times

    def read_length(self, column: pd.Series) -> Times | None:
        """Read durations, or numbers of the unit, beside dates; None if these are dates too."""
        try:
            times, kind = _read(column, self._date_format)
        except ValueError:
            if not self._date_format:
                raise
            times, kind = _read(column, None)  # the format is that of the other columns
        scale = {NUMBERS: self.unit, DURATIONS: 1.0}.get(kind)
        return None if scale is None else Times(times.instant * scale)

    def read_one(self, value: Any, name: str) -> Times:
        """Return a single time."""
        if isinstance(value, np.timedelta64 | pd.offsets.BaseOffset):
            value = timedelta(microseconds=read_duration(value, name)[0])
        if np.ndim(value) != 0 or (time := self.read(to_series([value], name))).blank[0]:
            raise ValueError(f"{name} must be a column's name or one time, got {value!r}.")
        if isinstance(value, str) and re.search(TIME_OF_DAY, value):
            return replace(time, dated=False, sure=True)  # whoever types 00:00 means midnight
        return time

    def in_unit(self, ticks: Floats) -> Floats:
        """Convert differences of times. Rounding makes 0.3 - 0.1 the same visit as 0.2."""
        return np.round(ticks if self.kind == NUMBERS else ticks / self.unit, 9)

    def restore(self, times: Times) -> Any:
        """Turn times back into numbers, durations or dates, zoned ones in UTC."""
        if self.kind in (NUMBERS, None):
            return times.instant
        if self.kind == DURATIONS:
            return pd.to_timedelta(times.instant, unit="us")
        return pd.to_datetime(times.instant, unit="us", utc=self.kind == ZONED)
