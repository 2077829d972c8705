"""Read a table with a row a visit, a measurement or a subject as one list of measurements."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from .._tabular.cells import Codes, decode, fold
from .._typing import Floats, Mask
from ._ids import distinct_codes
from ._table import Records, name_subject
from ._time_arguments import TimeArguments
from ._times import Times
from ._two_labels import Labels, read_values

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
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Codes) -> "Measurements[When]":
        """Select entries by their places."""
        time: Any = self.time[rows]
        return Measurements(self.subject[rows], self.variable[rows], time, self.value[rows])

    def renumbered(self, by: int) -> "Measurements[When]":
        """Add to the numbers of the variables."""
        return self._replace(variable=self.variable + by)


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


class LongTable:
    """A row a measurement: one column names the variable, and another holds its value."""

    def __init__(self, table: Records, variable: Any, value: Any, partial: bool) -> None:
        self.table, self.values, self.variable, self.partial = (
            table,
            table[value],
            variable,
            partial,
        )
        self.codes, self.labels = distinct_codes(table[variable])

    def _places(self, names: list[Any]) -> Codes:
        """Give each row its variable's place in `names`, or -1."""
        places = np.full(len(self.labels), -1, dtype=np.intp)
        for j, name in enumerate(names):
            # A label in another letter case is this variable too, unless it is itself in names.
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

    def measurements(self, names: list[Any], time: Times, labels: Labels) -> Measurements[Times]:
        """Read the variables, numbered by their place in `names`. Others may hold text."""
        variable = self._places(names)
        rows = variable >= 0
        variable, cells = variable[rows], self.values[rows]
        if cells.dtype.kind in "biuf":
            value = read_values(cells, None)
        else:  # one variable may be yes or no, and another a number
            value = np.empty(len(cells))
            for j, places in cells.groupby(variable).indices.items():
                value[places] = read_values(cells.iloc[places], labels.get(names[j]))
        entries = Measurements(self.table.subject[rows], variable, time[rows], value)
        return entries.where(~np.isnan(value))

    def rows(self, name: Any) -> Mask:
        """Mark one variable's rows."""
        return self._places([name]) == 0

    def column(self, name: Any) -> pd.Series:
        """Return one variable as a column, blank in the rows of the others."""
        # Gaps would turn plain integers into floats, which cannot hold a long code.
        values = self.values.convert_dtypes() if self.values.dtype.kind in "iu" else self.values
        return values.where(self.rows(name)).rename(name)


def read_long_table(
    table: Records, time: Any, variable: Any, value: Any, partial: bool
) -> LongTable | None:
    """Return the table as one with a row a measurement, if the arguments say that it is."""
    if (variable is None) != (value is None) or (time is None and variable is not None):
        raise ValueError("A table with a row a measurement needs all of time, variable and value.")
    return None if variable is None else LongTable(table, variable, value, partial)


def _read_wide(
    arguments: TimeArguments, columns: dict[Any, Any], labels: Labels, partial: bool
) -> Iterable[Measurements[Times]]:
    """Read a table with a row a subject, and a column for each variable at each visit."""
    table, clock = arguments.table, arguments.clock
    for j, (name, visits) in enumerate(columns.items()):
        if not isinstance(visits, Mapping) or not visits:
            raise ValueError(
                f"Without time=, a row is a subject, and {name!r} needs its columns by time, "
                f"as in {{{name!r}: {{0: 'baseline', 6: 'month_6'}}}}."
            )
        for when, column in visits.items():
            if partial and column not in table:
                if isinstance(when, timedelta | np.timedelta64):
                    when = pd.Timedelta(when).total_seconds()
                if not isinstance(when, Real) or float(when) <= 0:
                    table.notes.append(f"The column {column!r} is absent, so taken as blank.")
                continue
            role = f"The time of {column!r}"
            if arguments.names_column(when, role):
                time = clock.read(table[when])
            else:
                time = clock.read_one(when, role).repeat(len(table.subject))
            values = read_values(table[column], labels.get(name))
            table.row_of_each(
                pd.Series(values), "Without time=, a row is a subject.", table[column]
            )
            yield measured(table.subject, j, time, values)


def read_measurements(
    arguments: TimeArguments,
    columns: dict[Any, Any],
    time: Any,
    long_table: LongTable | None,
    labels: Labels,
    partial: bool,
) -> tuple[Measurements[Times], Times]:
    """Return the measurements that have a time, and each row's time.

    Variables are numbered by their place in `columns`. A `partial` table may lack some.
    """
    table = arguments.table
    if time is not None and any(columns.values()):
        raise ValueError("With time=, outcome and covariates are names, not columns by time.")
    none = measured(table.subject[:0], 0, Times(np.empty(0)), np.empty(0))  # all may be absent
    if time is None:
        row_time = Times(np.full(len(table.subject), np.nan))
        entries = joined([none, *_read_wide(arguments, columns, labels, partial)])
    elif long_table is None:
        row_time = arguments.clock.read(table[time])
        values = enumerate(read_values(table[name], labels.get(name)) for name in columns)
        entries = joined([none, *(measured(table.subject, j, row_time, v) for j, v in values)])
    else:
        row_time = arguments.clock.read(table[time])
        entries = long_table.measurements(list(columns), row_time, labels)
    if (undated := entries.time.blank).any():
        table.notes.append(
            f"Left out {undated.sum():,} measurement(s) without a time, such as one of "
            f"{name_subject(table.ids, entries.subject[undated].min())}."
        )
    return entries.where(~undated), row_time
