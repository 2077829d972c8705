"""Bring the three shapes of a visits table to one list of measurements."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from .._tabular.cells import Codes, decode, fold, read_numbers
from .._typing import Floats, Mask
from ._ids import distinct_codes
from ._table import Records
from ._time_arguments import TimeArguments
from ._times import Clock, Times

# Times as read, or numbers once time zero has been subtracted.
When = TypeVar("When", bound=Times | Floats)


class Measurements(NamedTuple, Generic[When]):
    """One entry for each value measured."""

    subject: Codes
    variable: Codes
    time: When
    value: Floats

    def where(self, keep: Mask) -> "Measurements[When]":
        """Select entries."""
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        time: Any = self.time[rows]
        return Measurements(self.subject[rows], self.variable[rows], time, self.value[rows])


def measured(subject: Codes, variable: int, time: When, value: Floats) -> Measurements[When]:
    """List one variable's values, without the gaps."""
    entries = Measurements(subject, np.full(len(subject), variable), time, value)
    return entries.where(~np.isnan(value))


def joined(parts: Iterable[Measurements[When]]) -> Measurements[When]:
    """Put lists of measurements end to end."""
    subject, variable, time, value = zip(*parts, strict=True)
    join: Any = Times.joined if isinstance(time[0], Times) else np.concatenate
    return Measurements(
        np.concatenate(subject), np.concatenate(variable), join(time), np.concatenate(value)
    )


class RowPerVisit:
    """A time column, and a column for each variable."""

    def __init__(self, table: Records, clock: Clock, time: Any) -> None:
        self.table, self.time = table, clock.read(table[time])

    def measurements(self, names: list[Any]) -> Measurements[Times]:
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
        self.codes, self.labels = distinct_codes(table[variable])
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

    def measurements(self, names: list[Any]) -> Measurements[Times]:
        """Read the variables, numbered by their place in `names`. Others may hold text."""
        variable = self._places(names)
        rows = variable >= 0
        value = read_numbers(self.values[rows])
        entries = Measurements(self.table.subject[rows], variable[rows], self.time[rows], value)
        return entries.where(~np.isnan(value))

    def rows(self, name: Any) -> Mask:
        """Mark one variable's rows."""
        return self._places([name]) == 0

    def column(self, name: Any) -> pd.Series:
        """Return one variable as a column, blank in the rows of the others."""
        # Gaps would turn plain integers into floats, which cannot hold a long code.
        values = self.values.convert_dtypes() if self.values.dtype.kind in "iu" else self.values
        return values.where(self.rows(name)).rename(name)


class RowPerSubject:
    """A column for each variable at each visit."""

    def __init__(
        self, table: Records, arguments: TimeArguments, columns: Mapping[Any, Any], partial: bool
    ) -> None:
        self.table, self.arguments, self.columns, self.partial = table, arguments, columns, partial
        self.time = Times(np.full(len(table.subject), np.nan))  # a row as a whole has none

    def measurements(self, names: list[Any]) -> Measurements[Times]:
        """Read the variables, numbered by their place in `names`."""
        table, clock = self.table, self.arguments.clock
        parts = [measured(table.subject[:0], 0, self.time[:0], np.empty(0))]
        for j, name in enumerate(names):
            visits = self.columns[name]
            if not isinstance(visits, Mapping) or not visits:
                raise ValueError(
                    f"Without time=, a row is a subject, and {name!r} needs its columns by time, "
                    f"as in {{{name!r}: {{0: 'baseline', 6: 'month_6'}}}}."
                )
            for when, column in visits.items():
                if self.partial and column not in table:
                    if isinstance(when, timedelta | np.timedelta64):
                        when = pd.Timedelta(when).total_seconds()
                    if not isinstance(when, Real) or float(when) <= 0:
                        table.notes.append(f"The column {column!r} is absent, so taken as blank.")
                    continue
                role = f"The time of {column!r}"
                if self.arguments.names_column(when, role):
                    time = clock.read(table[when])
                else:
                    time = clock.read_one(when, role).repeat(len(table.subject))
                parts.append(measured(table.subject, j, time, read_numbers(table[column])))
        return joined(parts)
