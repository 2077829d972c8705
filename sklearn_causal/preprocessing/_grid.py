"""Spread the measurements on one side of time zero over ``name@visit`` columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._layout import MAX_VISITS, TIME, column_name, split_name
from .._tabular.cells import Codes
from .._typing import Floats, Mask
from ._measurements import Measurements

MAX_CELLS = 250_000_000  # 2 GB of floats

_SMALLER = "Keep fewer variables, shorten lookback or horizon, or merge visits with resolution."


class Plan(NamedTuple):
    """The visit of each measurement, and enough to tell the size of the result."""

    entries: Measurements[Floats]
    time: Floats  # as reported: rounded, if there is a resolution
    visit: Codes
    visits: list[float]
    used: Mask | None  # for each variable, and then the time, at each visit
    like: list[str] | None

    @property
    def n_columns(self) -> int:
        """The number of columns that the plan leads to."""
        return len(self.like or []) if self.used is None else int(self.used.sum())


class Grid(NamedTuple):
    """The columns for some measurements, and the place of each measurement in them."""

    entries: Measurements[Floats]
    time: Floats
    names: list[str]
    column: Codes  # -1 for a measurement that has none
    time_column: Codes


def _rounded(time: Floats, resolution: float) -> Floats:
    """Round to the nearest step, except that an outcome never becomes history."""
    steps = np.floor(np.round(time / resolution, 9) + 0.5)
    return np.round(np.where(time > 0, np.maximum(steps, 1), steps) * resolution, 9)


def _ranks(subject: Codes, time_code: Codes, n_times: int) -> Codes:
    """Number each subject's distinct times from 0, in the order of the codes."""
    keys, visit = np.unique(subject * n_times + time_code, return_inverse=True)
    owner = keys // max(n_times, 1)
    counts = np.bincount(owner)
    return (np.arange(len(keys)) - (counts.cumsum() - counts)[owner])[visit]


def check_visits(n_visits: int, history: bool) -> None:
    """Refuse more visits than a model can take."""
    if n_visits > MAX_VISITS:
        raise ValueError(
            f"There would be {n_visits:,} visits {'up to' if history else 'after'} time zero, and "
            f"the limit is {MAX_VISITS:,}. {_SMALLER}"
        )


def plan_grid(
    entries: Measurements[Floats],
    n_variables: int,
    *,
    history: bool,
    resolution: float,
    pack: bool | None,
    like: list[str] | None,
) -> Plan:
    """Choose the visits, or take those of `like`, without yet making any column."""
    time = _rounded(entries.time, resolution) if resolution else entries.time
    # Visits are counted outwards from time zero.
    sign = -1 if history else 1
    visit, distances = pd.factorize(sign * time + 0.0, sort=True)
    cells = [split_name(name) for name in like or []]
    if like is not None:
        pack = any(name == TIME for name, _ in cells)
    if pack is None or pack:
        rank = _ranks(entries.subject, visit, len(distances))
        longest = rank.max(initial=-1) + 1
        if pack := bool(pack or len(distances) > min(2 * longest, MAX_VISITS)):
            visit, distances = rank, np.arange(longest) + (0.0 if history else 1.0)
    if like is None:
        check_visits(len(distances), history)
    visits, used = (sign * distances).tolist(), None
    if like is None:
        # A packed history keeps its empty columns, which a new subject may well fill.
        used = np.full((n_variables + 1, len(visits)), bool(pack and history))
        used[entries.variable, visit], used[-1] = True, pack
    elif not pack:
        _check_on_grid(visits, {when for _, when in cells if when is not None})
    return Plan(entries, time, visit, visits, used, like)


def name_grid(plan: Plan, variables: list[str]) -> Grid:
    """Name the columns, and find each measurement's."""
    entries, time, visit, visits, used, like = plan
    if used is None:
        like = like or []
        cells = [split_name(name) for name in like]
    else:
        cells = [
            (name, when)
            for name, row in zip([*variables, TIME], used, strict=True)
            for when in sorted(np.compress(row, visits).tolist())
        ]
        like = [column_name(name, when) for name, when in cells if when is not None]
    rows = {name: j for j, name in enumerate([*variables, TIME])}
    places = {when: k for k, when in enumerate(visits)}
    lookup = np.full((len(rows), len(visits)), -1, dtype=np.intp)
    for j, (name, when) in enumerate(cells):
        if name not in rows:
            raise ValueError(
                f"like has the column {like[j]!r}, but {name!r} is not asked for. Pass the "
                "arguments that made it."
            )
        if when in places:
            lookup[rows[name], places[when]] = j
    return Grid(entries, time, like, lookup[entries.variable, visit], lookup[-1, visit])


def _check_on_grid(times: list[float], grid: set[float]) -> None:
    reach = max(map(abs, grid), default=0)
    if between := [time for time in times if time not in grid and abs(time) < reach]:
        raise ValueError(
            f"A measurement at time {between[0]:g} falls between the visits of like, which has "
            "one column for each shared time. Make both tables with pack=True, or with the same "
            "resolution."
        )


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse a result that is too large to hold densely."""
    if n_rows * n_columns > MAX_CELLS:
        raise ValueError(
            f"The result would have {n_rows:,} rows and {n_columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells ({8e-9 * MAX_CELLS:.0f} GB). {_SMALLER}"
        )


def fill_grid(grid: Grid, ids: pd.Index) -> pd.DataFrame:
    """Make the table. Values in one cell are averaged, a repeated row counting once."""
    flat = np.full(len(grid.names) * len(ids), np.nan)
    timed = grid.time_column >= 0
    flat[(grid.time_column * len(ids) + grid.entries.subject)[timed]] = grid.time[timed]

    placed = grid.column >= 0
    subject, _, time, value = grid.entries.where(placed)
    cell = grid.column[placed] * len(ids) + subject
    flat[cell] = value
    # Only the few cells with rival values need sorting, which also fixes the order of their sum.
    flat[cell[flat[cell] != value]] = np.nan
    rivals = np.flatnonzero(np.isnan(flat[cell]))
    rivals = rivals[np.lexsort((time[rivals], value[rivals], cell[rivals]))]
    new = np.ones(len(rivals), dtype=bool)
    new[1:] = np.any([np.diff(key[rivals]) != 0 for key in (cell, time, value)], axis=0)
    rivals = rivals[new]
    first = np.flatnonzero(np.diff(cell[rivals], prepend=-1))
    counts = np.diff(first, append=len(rivals))
    flat[cell[rivals][first]] = np.add.reduceat(value[rivals], first) / counts
    values = flat.reshape(len(grid.names), len(ids)).T
    return pd.DataFrame(values, index=ids, columns=grid.names, copy=False)
