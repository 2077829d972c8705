"""Choose the time zone in which a table's dates were recorded.

Databases and Parquet files convert times to UTC, which turns a summer date in London into 23:00
of the day before. The zone of a column is therefore not always the zone of its dates.
"""

import functools
import zoneinfo
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._typing import Floats
from ._durations import DAY, SECOND

_SAMPLE = 400  # distinct times of a column that are looked at
_LATEST = 80_000 * DAY  # a date such as 9999-12-31 stands for "never", and has no summer time
_ENOUGH = 10  # values that cannot all fall at another zone's midnight by chance
# A place for each way in which many people's clocks run.
_PLACES = """
    Honolulu Anchorage Los_Angeles Phoenix Denver Mexico_City Chicago Bogota New_York Puerto_Rico
    Halifax Santiago St_Johns Sao_Paulo Cape_Verde Azores London Lagos Berlin Johannesburg Athens
    Cairo Jerusalem Nairobi Tehran Dubai Kabul Karachi Kolkata Kathmandu Dhaka Yangon Bangkok
    Shanghai Tokyo Darwin Adelaide Brisbane Sydney Noumea Fiji Auckland Tongatapu
"""


class Zoned(NamedTuple):
    """Some distinct times of a column, and its zone if it has only one."""

    instant: Floats
    offset: Floats
    zone: tzinfo | None


def sample_zoned(instant: Floats, offset: Floats, zone: tzinfo | None) -> Zoned:
    """Take times from all over a column, whatever the order of its rows."""
    rows = np.flatnonzero(~pd.Index(instant).duplicated() & (np.abs(instant) < _LATEST))
    rows = rows[np.argsort(instant[rows])][:: len(rows) // _SAMPLE + 1]
    return Zoned(instant[rows], offset[rows], zone)


def offsets_in(zone: tzinfo, instant: Floats) -> Floats:
    """Return how far the zone's clocks are ahead of UTC at each instant."""
    ticks = np.nan_to_num(instant).clip(-_LATEST, _LATEST).astype(np.int64)
    local = pd.DatetimeIndex(ticks.view("M8[us]"), tz=UTC).tz_convert(zone).tz_localize(None)
    return (local.to_numpy("M8[us]").view(np.int64) - ticks).astype(np.float64)


def is_utc(zone: tzinfo | None) -> bool:
    """Tell UTC, by any of its names, from a local zone."""
    return zone is not None and zone.utcoffset(None) == timedelta(0)


def read_zone(name: Any) -> tzinfo | None:
    """Read the argument ``time_zone``."""
    if name is None or isinstance(name, tzinfo):
        return name
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, OSError, TypeError, ValueError):
        raise ValueError(
            f"time_zone must name a zone, such as 'America/New_York' or 'UTC', got {name!r}."
        ) from None


@functools.cache
def _all_zones() -> list[tzinfo]:
    names = sorted(name for name in zoneinfo.available_timezones() if "/" in name)
    return [zoneinfo.ZoneInfo(name) for name in names]


@functools.cache
def usual_zones() -> list[tzinfo]:
    """List zones, other than UTC, whose clocks between them show nearly everybody's time."""
    places = set(_PLACES.split())
    return [zone for zone in _all_zones() if str(zone).rpartition("/")[2] in places]


def _share(zone: tzinfo, instant: Floats, time_of_day: Floats | float = 0.0) -> float:
    """Return the share of instants at which the zone's clocks show that time of day."""
    return float(np.mean((instant + offsets_in(zone, instant)) % DAY == time_of_day))


def _best_zone(instant: Floats, time_of_day: Floats) -> tuple[tzinfo, float]:
    """Find the zone whose clocks most often show these times of day, and how often."""
    # A few typical instants rule out most zones, at little cost.
    needed = (time_of_day - instant) % DAY
    values, counts = np.unique(needed, return_counts=True)
    offset, epoch = values[counts.argmax()], datetime(1970, 1, 1, tzinfo=UTC)
    typical = np.quantile(instant[needed == offset], [0, 0.5, 1], method="nearest")
    moments = {epoch + timedelta(microseconds=ticks) for ticks in typical}

    def fits(zone: tzinfo, moment: datetime) -> bool:
        ahead = moment.astimezone(zone).utcoffset() or timedelta(0)
        return bool(ahead.total_seconds() * SECOND % DAY == offset)

    zones = [UTC] + [zone for zone in _all_zones() if any(fits(zone, one) for one in moments)]
    shares = [_share(zone, instant, time_of_day) for zone in zones]
    return zones[np.argmax(shares)], max(shares)


def _zone_of(column: Zoned) -> tzinfo | None:
    """Return a column's zone, which for text is one that has all its offsets."""
    if column.zone is not None or not column.offset.any():
        return column.zone or UTC
    zone, share = _best_zone(column.instant, (column.instant + column.offset) % DAY)
    return zone if share == 1 else None


def named_zones(columns: list[Zoned]) -> list[tzinfo | None]:
    """List the columns' zones other than UTC, with None for text from several zones."""
    return [zone for zone in map(_zone_of, columns) if not is_utc(zone)]


def _converted_from(column: Zoned) -> list[tzinfo]:
    """Return the zone, if any, in which most of a column's times were plain dates."""
    instant, written = column.instant, (column.instant + column.offset) % DAY
    commonest = np.sort(np.unique(instant % DAY, return_counts=True)[1])[-2:]
    if len(instant) < 2 or not written.any() or 2 * commonest.sum() <= len(instant):
        return []
    zone, share = _best_zone(instant, 0 * instant)
    # Appointments at 08:00 local time are at midnight somewhere too. A column in a local zone
    # was converted only if it came from UTC, or if it follows another zone's clock changes.
    if _is_local(column) and not (share == 1 and len(instant) >= _ENOUGH and np.ptp(written)):
        zone, share = UTC, _share(UTC, instant)
    return [zone] if share > 0.5 else []


def _is_local(column: Zoned) -> bool:
    return column.zone is not None and not is_utc(column.zone)


def _date_shares(zone: tzinfo, columns: list[Zoned]) -> Floats:
    """Return each column's share of times at the zone's midnight; 0 unless that is over half."""
    shares = np.array([_share(zone, column.instant) for column in columns])
    return np.where(shares > 0.5, shares, 0)


def _unnamed_zones(columns: list[Zoned]) -> list[tzinfo]:
    """Return the zones from which the times may have been converted."""
    candidates = list(filter(_is_local, columns))
    if not candidates:
        together = np.unique(np.concatenate([column.instant for column in columns]))
        candidates = [*columns, Zoned(together, 0 * together, UTC)]
    written = np.array([np.mean((c.instant + c.offset) % DAY == 0) for c in columns])
    many = np.array([len(column.instant) >= _ENOUGH for column in columns])
    zones = []
    for zone in (zone for column in candidates for zone in _converted_from(column)):
        shares = _date_shares(zone, columns)
        spoils_dates = (shares < written)[written > 0.5].any()
        # A few starts may share an hour by chance, so the evidence must come from the rows' own
        # times, in the first column, or from a column with many distinct times.
        if not spoils_dates and (shares[0] or (shares[many] > 0.9).any()):
            zones.append(zone)
    return zones


def home_zone(columns: list[Zoned], *, guess: bool) -> tuple[tzinfo | None, bool]:
    """Return the zone in which most times are plain dates, and whether no column is in it.

    The first column has the times of the rows, and counts most. In a tie, a local zone comes
    before UTC. The zone is None for text whose offsets come from several zones. Without
    `guess`, it is always the zone of a column.
    """
    columns = [column._replace(zone=_zone_of(column)) for column in columns if len(column.instant)]
    if not columns:
        return None, False
    given = [column.zone for column in columns if column.zone is not None]
    if len(set(given)) > 1:
        given.sort(key=lambda zone: (is_utc(zone), -sum(_share(zone, c.instant) for c in columns)))
    zones = given + (_unnamed_zones(columns) if guess else [])
    best = max(zones, key=lambda zone: _date_shares(zone, columns).tolist(), default=None)
    if best is None or (len(given) < len(columns) and not _date_shares(best, columns).any()):
        return None, False
    return best, best not in given
