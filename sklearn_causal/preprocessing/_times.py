"""Read numbers, dates and durations as points on one time axis."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from .._tabular.cells import Floats, as_number, decode, distinct_text, read_numbers
from .._tabular.frames import to_series
from .._validation import check_number

NUMBERS, DURATIONS = "numbers", "durations"
DATES, ZONED = "dates without a time zone", "dates with a time zone"

# Dates and durations are counted in microseconds, which floats hold exactly until the year 2255.
_TICK = pd.Timedelta(1, "us")
DAY = pd.Timedelta(1, "D") / _TICK

_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?!\d)"
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})(?!\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAMED = rf"(?i)(?:\w+, )?(?:\d\d?\W*{_MONTH}|{_MONTH}\W*\d\d?\W)\W*\d{{4}}"
_ZONE = r":\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"


def _year_first(text: pd.Series, name: Any) -> pd.Series:
    """Rewrite 25/12/2024 or 12/25/2024 with the year first, if the column shows which it uses."""
    parts = text.str.extract(_YEAR_LAST).dropna().astype(int)
    day_first, month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
    unclear = parts.index[parts[0] != parts[1]]
    if day_first == month_first and len(unclear):
        raise ValueError(
            f"The column {name!r} has the ambiguous date {text[unclear[0]]!r}: its dates do not "
            "agree on whether the day or the month comes first, or do not show it. Pass "
            "date_format, such as '%d/%m/%Y' or '%m/%d/%Y'."
        )
    return text.str.replace(_YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)


def _parse_dates(spellings: list[str], name: Any, date_format: str | None) -> pd.Series:
    text = pd.Series(spellings, dtype=object)
    zoned = text.str.contains(_ZONE)
    if zoned.any() and not zoned.all():
        raise ValueError(
            f"The column {name!r} mixes dates with a time zone, such as {text[zoned].iloc[0]!r}, "
            f"and without, such as {text[~zoned].iloc[0]!r}."
        )
    # Only full dates reach pandas, which would guess a missing century, year or day.
    plain = text if date_format else _year_first(text, name)
    full = plain.str.match(_YEAR_FIRST) | plain.str.match(_MONTH_NAMED)
    dates = pd.to_datetime(plain.where(full), format="mixed", errors="coerce", utc=True)
    if date_format:
        stated = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
        dates = stated.dt.as_unit("us").fillna(dates.dt.as_unit("us"))
    if dates.isna().any():
        raise ValueError(
            f"The column {name!r} has {text[dates.isna()].iloc[0]!r}, which is not a number or "
            "an unambiguous date. Correct it, or pass a date_format that fits it, such as "
            "'%m/%d/%y %H:%M'."
        )
    return dates if zoned.any() else dates.dt.tz_localize(None)


def _read(column: pd.Series, date_format: str | None) -> tuple[Floats, str]:
    if column.dtype.kind == "m":
        return (column.astype("m8[us]") / _TICK).to_numpy(np.float64), DURATIONS
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        zoned = column.dt.tz is not None
        naive = column.dt.tz_convert(None) if zoned else column
        ticks = naive.to_numpy("M8[us]") - np.datetime64(0, "us")
        return ticks / np.timedelta64(1, "us"), ZONED if zoned else DATES
    if date_format or not is_numeric_dtype(column):
        codes, text = distinct_text(column)
        if text and all(re.match(r"-?\d+ days?\b", spelling) for spelling in text):
            values, kind = _read(pd.Series(pd.to_timedelta(text)), None)
            return decode(values, codes, np.nan), kind
        if text and (date_format or 2 * sum(as_number(s) is None for s in text) > len(text)):
            values, kind = _read(_parse_dates(text, column.name, date_format), None)
            return decode(values, codes, np.nan), kind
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
    return numbers, NUMBERS


class Clock:
    """The time axis of one call: every time read through it must be of the same kind."""

    def __init__(self, time_unit: str, date_format: str | None) -> None:
        try:
            self._unit = pd.Timedelta(1, time_unit) / _TICK
        except ValueError as error:
            raise ValueError(
                f"time_unit must be 'W', 'D', 'h', 'min' or 's', got {time_unit!r}."
            ) from error
        self._date_format = date_format
        self.kind: str | None = None
        self._source: Any = None

    def read(self, column: pd.Series) -> Floats:
        """Return a column's times, NaN where blank."""
        values, kind = _read(column, self._date_format)
        if np.isnan(values).all():
            return values
        if self.kind is None:
            self.kind, self._source = kind, column.name
        if self.kind == DURATIONS and kind == NUMBERS:
            return values * self._unit
        if kind != self.kind:
            raise ValueError(
                f"{self._source!r} holds {self.kind}, but {column.name!r} holds {kind}, such as "
                f"{column[~np.isnan(values)].iloc[0]}. Give both in the same way; a time that "
                "differs by subject can be a column."
            )
        return values

    def read_one(self, value: Any, name: str) -> float:
        """Return a single time."""
        if np.ndim(value) != 0 or np.isnan(time := self.read(to_series([value], name))[0]):
            raise ValueError(f"{name} must be a column's name or one time, got {value!r}.")
        return float(time)

    def span(self, value: Any, name: str, default: float = np.inf) -> float:
        """Return a length of time in the unit of the result."""
        if value is None:
            return default
        if isinstance(value, str | timedelta | np.timedelta64):
            if self.kind == NUMBERS or as_number(str(value)) is not None:
                raise ValueError(
                    f"{name}={value!r} needs a unit, and times that are dates or durations. "
                    "Otherwise give it as a number, in the unit of the times."
                )
            value = pd.Timedelta(value) / _TICK / self._unit
        check_number(name, value, 0)
        return float(value)

    def since(self, times: Floats, origin: Floats) -> Floats:
        """Subtract times. Rounding makes 0.3 - 0.1 the same visit as 0.2."""
        return np.round((times - origin) / (1 if self.kind == NUMBERS else self._unit), 9)

    def has_days_only(self, times: Floats) -> bool:
        """Tell whether these are dates without a time of day."""
        return self.kind == DATES and not (times % DAY > 0).any()

    def restore(self, times: Floats) -> Any:
        """Turn times back into numbers, durations or dates, zoned ones in UTC."""
        if self.kind in (NUMBERS, None):
            return times
        if self.kind == DURATIONS:
            return pd.to_timedelta(times, unit="us")
        return pd.to_datetime(times, unit="us", utc=self.kind == ZONED)
