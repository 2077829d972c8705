"""Read dates that are kept as text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Floats
from ._durations import HOUR, MINUTE

_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?!\d)"
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})(?!\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
MONTH_NAMED = rf"(?i)(?:\w+, )?(?:\d\d?\W*{_MONTH}|{_MONTH}\W*\d\d?\W)\W*\d{{4}}"
TIME_OF_DAY = r"(?:\d:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?|\dT\d+|\d ?[AaPp][Mm])"
_ZONE = re.compile(
    rf"(?i)(.*{TIME_OF_DAY}) ?(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d?)(?::?(\d\d))?(?: UTC)?)"
)
# pandas would drop a zone such as EST, or take the offset of 2024-01-15+01:00 for one o'clock.
_OTHER_ZONE = r"(?i):\d\d(?:\.\d+)?(?: ?[ap]m)? *(?![ap]\.?m\.?$)[-+a-z]|^\d{4}-\d\d-\d\d[-+Z]"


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


def _split_offsets(spellings: list[str], name: Any) -> tuple[list[str], Floats | None]:
    """Take the UTC offsets off the end. pandas would convert to UTC, and lose the local day."""
    found = [_ZONE.fullmatch(spelling) for spelling in spellings]
    zoned = [parts for parts in found if parts]
    if not zoned:
        return spellings, None
    if len(zoned) < len(found):
        raise ValueError(
            f"The column {name!r} mixes dates with a time zone, such as {zoned[0][0]!r}, "
            f"and without, such as {spellings[found.index(None)]!r}."
        )
    sizes = np.array([int(parts[3] or 0) * HOUR + int(parts[4] or 0) * MINUTE for parts in zoned])
    west = [parts[2] == "-" for parts in zoned]
    return [parts[1] for parts in zoned], np.where(west, -sizes, sizes)


def parse_dates(
    spellings: list[str], name: Any, date_format: str | None
) -> tuple[pd.Series, Floats | None]:
    """Return the local dates and times as written, and their UTC offsets if they have any."""
    local, offsets = _split_offsets(spellings, name)
    text = pd.Series(local, dtype=object)
    # Only full dates reach pandas, which would guess a missing century, year or day.
    plain = text if date_format else _year_first(text, name)
    full = plain.str.match(_YEAR_FIRST) | plain.str.match(MONTH_NAMED)
    full &= ~plain.str.contains(_OTHER_ZONE)
    dates = pd.to_datetime(plain.where(full), format="mixed", errors="coerce", utc=True)
    if date_format:
        if offsets is not None:
            date_format = re.sub(r" ?(?:UTC|GMT)?(?:%[zZ]|Z|UTC|GMT)$", "", date_format)
        stated = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
        if offsets is None and re.search("%[zZ]", date_format) and stated.notna().any():
            raise ValueError(
                f"The column {name!r} has {spellings[stated.notna().argmax()]!r}, whose zone is "
                "not an offset at the end, such as +01:00. Convert it with pandas.to_datetime."
            )
        dates = stated.dt.as_unit("us").fillna(dates.dt.as_unit("us"))
    if dates.isna().any():
        raise ValueError(
            f"The column {name!r} has {spellings[dates.isna().argmax()]!r}, which is not a number "
            "or an unambiguous date. Correct it, or pass a date_format that fits it, such as "
            "'%m/%d/%y %H:%M'. A time zone must be an offset after the time, such as +01:00."
        )
    return dates.dt.tz_localize(None), offsets
