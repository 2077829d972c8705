"""Read a length of time, refusing any that is ambiguous, such as months."""

import re
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.offsets import BaseOffset

from .._validation import check_number

# Dates and durations are counted in microseconds, which floats hold exactly until the year 2255.
TICK = pd.Timedelta(1, "us")
SECOND = 1e6
MINUTE, HOUR, DAY = 60 * SECOND, 3_600 * SECOND, 86_400 * SECOND

# pandas' own reader takes '6m' and 'P6M' for six minutes, and '1,5 days' for fifteen days.
_UNITS = {
    spelling: ticks
    for ticks, spellings in {
        7 * DAY: "w wk wks week weeks",
        DAY: "d day days",
        HOUR: "h hr hrs hour hours",
        MINUTE: "min mins minute minutes",
        SECOND: "s sec secs second seconds",
        1e3: "ms millisecond milliseconds",
        1.0: "us microsecond microseconds",
    }.items()
    for spelling in spellings.split()
}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_TERM = re.compile(rf"({_NUMBER}) *([a-z]+)")
_WORDS = re.compile(
    rf"(?P<sign>[-+]?)(?P<terms>(?:{_NUMBER} *[a-z]+,? *)*)"
    r"(?:(?P<clock_sign>[-+]?)(?P<h>\d+):(?P<min>\d\d):(?P<s>\d\d(?:\.\d+)?))?"
)
_ISO = re.compile(rf"(-?)p((?:{_NUMBER}[ymwd])*)(?:t((?:{_NUMBER}[hms])+))?")
# How a duration begins, even one that will be refused.
DURATION = re.compile(
    rf"(?i)[-+]?(?:pt?\d|{_NUMBER} *(?:{'|'.join(_UNITS)}|(?:m|mo|month|y|yr|year)s?)(?![a-z]))"
)


class Span(NamedTuple):
    """A length of time, in the unit of the result."""

    length: float
    calendar: bool = False  # stated in days or weeks, which a clock change must not stretch
    whole_days: bool = False
    has_unit: bool = False


def read_unit(time_unit: Any) -> float:
    """Return the ticks in a unit."""
    if not isinstance(time_unit, str) or time_unit == "MS" or time_unit.lower() not in _UNITS:
        raise ValueError(f"time_unit must be 'W', 'D', 'h', 'min' or 's', got {time_unit!r}.")
    return _UNITS[time_unit.lower()]


def _refusal(value: Any, name: str) -> ValueError:
    return ValueError(
        f"{name} has {value!r}, which is not a fixed length of time: months and years vary, and "
        "'m' may be months or minutes. Give a number with a unit of 'W', 'D', 'h', 'min' or 's', "
        "such as '183D' for six months or '6min' for six minutes."
    )


def _read_text(text: str, name: str) -> tuple[float, bool]:
    words = text.strip().lower()
    if iso := _ISO.fullmatch(words):
        words = iso[1] + iso[2].replace("m", "months") + (iso[3] or "").replace("m", "min")
    words = re.sub(r"(h *\d+ *)m(?![a-z])", r"\1min", words)  # '1h30m' leaves no doubt
    parts = _WORDS.fullmatch(words)
    terms = _TERM.findall(parts["terms"]) if parts else []
    known = all(unit in _UNITS for _, unit in terms) and "MS" not in text  # pandas' month start
    if not parts or not known or not (terms or parts["h"]):
        raise _refusal(text, name)
    ticks = sum(float(count) * _UNITS[unit] for count, unit in terms)
    clock = sum(float(parts[unit] or 0) * _UNITS[unit] for unit in ("h", "min", "s"))
    sign = -1 if parts["sign"] == "-" else 1
    # In '-1 days +02:00:00', as pandas and Python print it, the hours count forwards.
    clock_sign = (-1 if parts["clock_sign"] == "-" else 1) if terms else sign
    in_days = not clock and bool(terms) and all(_UNITS[unit] >= DAY for _, unit in terms)
    return round(sign * ticks + clock_sign * clock), in_days


def read_duration(value: Any, name: str) -> tuple[float, bool]:
    """Return a duration in ticks, and whether it is stated in days or weeks."""
    if isinstance(value, str):
        return _read_text(value, name)
    if isinstance(value, pd.offsets.Day | pd.offsets.Week):
        return value.n * _UNITS[type(value).__name__.lower()], True
    if isinstance(value, pd.offsets.Tick):
        return pd.Timedelta(value) / TICK, False
    if type(value) is pd.DateOffset:
        terms = " ".join(f"{value.n * count} {unit}" for unit, count in value.kwds.items())
        return _read_text(terms or f"{value.n} days", name)
    unit = np.datetime_data(value.dtype)[0] if isinstance(value, np.timedelta64) else None
    if unit in ("Y", "M", "generic") or isinstance(value, BaseOffset) or pd.isna(value):
        raise _refusal(value, name)
    ticks = pd.Timedelta(value) / TICK
    return ticks, ticks % DAY == 0


def read_span(value: Any, name: str, unit: float, default: float = np.inf) -> Span:
    """Read an argument that is a duration, or a number of `unit`."""
    if value is None:
        return Span(default)
    if has_unit := isinstance(value, str | timedelta | np.timedelta64 | BaseOffset):
        ticks, calendar = read_duration(value, name)
        value = ticks / unit
    check_number(name, value, 0)
    if not has_unit:
        value = float(str(value))  # through text, like the times of a float32 column
        ticks, calendar = value * unit, unit >= DAY
    return Span(value, calendar, calendar and round(ticks) % DAY == 0, has_unit)
