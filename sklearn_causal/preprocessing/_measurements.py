"""Bring the three shapes of a visits table to one list of measurements."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._tabular.cells import Codes, Floats, decode, distinct_text, fold, read_numbers
from ._table import Records
from ._times import Clock


class Measurements(NamedTuple):
    """One entry for each value measured."""

    subject: Codes
    variable: Codes
    time: Floats
    value: Floats

    def where(self, keep: NDArray[np.bool_]) -> "Measurements":
        """Select entries."""
        return self if keep.all() else Measurements._make(part[keep] for part in self)


def measured(subject: Codes, variable: int, time: Floats, value: Floats) -> Measurements:
    """List one variable's values, without the gaps."""
    entries = Measurements(subject, np.full(len(subject), variable), time, value)
    return entries.where(~np.isnan(value))


def joined(parts: Iterable[Measurements]) -> Measurements:
    """Put lists of measurements end to end."""
    return Measurements._make(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


class RowPerVisit:
    """A time column, and a column for each variable."""

    def __init__(self, table: Records, clock: Clock, time: Any) -> None:
        self.table, self.time = table, clock.read(table[time])

    def measurements(self, names: list[Any]) -> Measurements:
        """Read the variables, numbered by their place in `names`."""
        return joined(
            measured(self.table.subject, j, self.time, read_numbers(self.table[name]))
            for j, name in enumerate(names)
        )


class RowPerMeasurement:
    """A time column, a column that names the variable, and a column with its value."""

    def __init__(
        self, table: Records, clock: Clock, time: Any, variable: Any, value: Any, partial: bool
    ) -> None:
        self.table, self.time, self.values = table, clock.read(table[time]), table[value]
        self.codes, self.labels = distinct_text(table[variable])
        self.variable, self.partial = variable, partial

    def _places(self, names: list[Any]) -> Codes:
        """Give each row its variable's place in `names`, or -1."""
        places = np.full(len(self.labels), -1, dtype=np.intp)
        for j, name in enumerate(names):
            # Spellings of another case are this variable, unless asked for by themselves.
            same = [
                label == name or (fold(label) == fold(name) and label not in names)
                for label in self.labels
            ]
            if not any(same) and not self.partial:
                raise ValueError(
                    f"The column {self.variable!r} has no variable {name!r}. Its variables "
                    f"begin {self.labels[:12]}."
                )
            places[np.array(same, dtype=bool)] = j
        return decode(places, self.codes, -1)

    def measurements(self, names: list[Any]) -> Measurements:
        """Read the variables, numbered by their place in `names`. Others may hold text."""
        variable = self._places(names)
        rows = variable >= 0
        value = read_numbers(self.values[rows])
        entries = Measurements(self.table.subject[rows], variable[rows], self.time[rows], value)
        return entries.where(~np.isnan(value))

    def column(self, name: Any) -> pd.Series:
        """Return one variable as a column, blank in the rows of the others."""
        return self.values.where(self._places([name]) == 0).rename(name)


class RowPerSubject:
    """A column for each variable at each visit."""

    time = np.nan  # a row as a whole has none

    def __init__(
        self, table: Records, clock: Clock, columns: Mapping[Any, Any], partial: bool
    ) -> None:
        self.table, self.clock, self.columns, self.partial = table, clock, columns, partial

    def measurements(self, names: list[Any]) -> Measurements:
        """Read the variables, numbered by their place in `names`."""
        table, parts = self.table, []
        for j, name in enumerate(names):
            visits = self.columns[name]
            if not isinstance(visits, Mapping) or not visits:
                raise ValueError(
                    f"Without time=, a row is a subject, and {name!r} needs its columns by time, "
                    f"as in {{{name!r}: {{0: 'baseline', 6: 'month_6'}}}}."
                )
            for when, column in visits.items():
                if self.partial and column not in table:
                    if isinstance(when, str) or when <= 0:
                        table.notes.append(f"The column {column!r} is absent, so taken as blank.")
                    continue
                times = table[when] if isinstance(when, str) else pd.Series([when], name=column)
                time = np.broadcast_to(self.clock.read(times), table.subject.shape)
                parts.append(measured(table.subject, j, time, read_numbers(table[column])))
        return joined(parts or [measured(table.subject[:0], 0, np.empty(0), np.empty(0))])
