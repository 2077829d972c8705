"""Spread the measurements on one side of time zero over ``name@visit`` columns."""

import numpy as np
import pandas as pd

from .._layout import MAX_VISITS, TIME, column_name, is_time_column, split_name
from .._tabular.cells import Codes
from .._typing import Floats
from ._measurements import Measurements

MAX_CELLS = 250_000_000  # 2 GB of floats

_SMALLER = "Keep fewer variables, shorten lookback or horizon, or merge visits with resolution."


class Grid:
    """The visits on one side of time zero, and the visit of each measurement.

    The visits are the distinct times, or, if packed, each subject's first, second, ... time,
    counted outwards from time zero. With `like`, the columns are those. No column is made until
    :meth:`fill`, so that :func:`check_size` can first refuse a result that is too large.
    """

    def __init__(
        self,
        entries: Measurements[Floats],
        variables: list[str],
        *,
        history: bool,
        resolution: float,
        pack: bool | None,
        like: list[str] | None,
    ) -> None:
        self.entries, self._variables, self._like = entries, [*variables, TIME], like
        self._time = rounded(entries.time, resolution)
        sign = -1 if history else 1
        visit, distances = pd.factorize(sign * self._time + 0.0, sort=True)
        if like is not None:
            pack = any(map(is_time_column, like))
        if pack is None or pack:
            rank = _ranks(entries.subject, visit, len(distances))
            longest = rank.max(initial=-1) + 1
            if pack := bool(pack or len(distances) > min(2 * longest, MAX_VISITS)):
                visit, distances = rank, np.arange(longest) + (0.0 if history else 1.0)
        self._visit, self._visits = visit, (sign * distances).tolist()
        if like is None:
            check_visits(len(distances), history)
            # A packed history keeps its empty columns, which a new subject may well fill.
            self._used = np.full((len(variables) + 1, len(distances)), bool(pack and history))
            self._used[entries.variable, visit], self._used[-1] = True, pack
        elif not pack:
            _check_on_grid(self._visits, {split_name(name)[1] or 0.0 for name in like})
        self.n_columns = int(self._used.sum()) if like is None else len(like)

    def _columns(self) -> tuple[list[str], Codes]:
        """Return the names, and the column of each variable at each visit, or -1."""
        names = self._like
        if names is None:
            names = [
                column_name(variable, visit)
                for variable, used in zip(self._variables, self._used, strict=True)
                for visit in sorted(np.compress(used, self._visits))
            ]
        rows = {variable: j for j, variable in enumerate(self._variables)}
        places = {visit: k for k, visit in enumerate(self._visits)}
        lookup = np.full((len(rows), len(places)), -1, dtype=np.intp)
        for j, (variable, visit) in enumerate(map(split_name, names)):
            if variable not in rows:
                raise ValueError(
                    f"like has the column {names[j]!r}, but {variable!r} is not asked for. Pass "
                    "the arguments that made it."
                )
            if visit in places:
                lookup[rows[variable], places[visit]] = j
        return names, lookup

    def fill(self, ids: pd.Index, notes: list[str]) -> pd.DataFrame:
        """Make the table. Values in one cell are averaged, a repeated row counting once."""
        (names, lookup), entries = self._columns(), self.entries
        column, time_column = lookup[entries.variable, self._visit], lookup[-1, self._visit]
        if (lost := column < 0).any():
            notes.append(
                f"Left out {lost.sum():,} measurement(s) for which like has no column, such as "
                f"{self._variables[entries.variable[lost][0]]!r} at time {self._time[lost][0]:g}."
            )
        flat, timed = np.full(len(names) * len(ids), np.nan), time_column >= 0
        flat[(time_column * len(ids) + entries.subject)[timed]] = self._time[timed]
        subject, _, time, value = entries.where(~lost)
        cell = column[~lost] * len(ids) + subject
        flat[cell] = value
        # Grouping is slow, so mark and average only the cells that got different values.
        flat[cell[flat[cell] != value]] = np.nan
        if (several := np.isnan(flat[cell])).any():
            rows = pd.DataFrame({"cell": cell, "time": time, "value": value}, copy=False)[several]
            # Sorted, so that the rounding of a mean does not depend on the order of the rows.
            means = rows.drop_duplicates().sort_values("value").groupby("cell")["value"].mean()
            flat[means.index] = means
        return pd.DataFrame(flat.reshape(len(names), len(ids)).T, ids, names, copy=False)


def rounded(time: Floats, resolution: float) -> Floats:
    """Round to the nearest step, except that an outcome never becomes history."""
    if not resolution:
        return time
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
