"""A user's pandas, polars or Arrow table, read one column at a time and never changed."""

import warnings
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from .._tabular.cells import Codes, distinct_text, fold
from .._tabular.dtypes import NestedColumnError
from .._tabular.frames import to_series
from .._typing import Mask
from ._ids import SHARED_ID, read_joint_ids


class Table:
    """Columns by name, whatever the padding or letter case of the header."""

    def __init__(self, frame: Any, what: str) -> None:
        if isinstance(frame, pd.DataFrame):
            levels = [n for n in frame.index.names if n is not None and n not in frame.columns]
            frame = frame.reset_index(levels) if levels else frame
        elif nw.dependencies.is_into_dataframe(frame):
            frame = nw.from_native(frame, eager_only=True)
        else:
            raise TypeError(
                f"{what} must be a pandas, polars or pyarrow table, got {type(frame).__name__}."
            )
        self.frame, self.what, self.names = frame, what, list(frame.columns)

    def _matches(self, name: Any) -> list[Any]:
        exact = [found for found in self.names if found == name]
        return exact or [found for found in self.names if fold(found) == fold(name)]

    def __contains__(self, name: Any) -> bool:
        return bool(self._matches(name))

    def label(self, name: Any) -> Any:
        """Return the header that `name` stands for."""
        matches = self._matches(name)
        if len(matches) > 1:
            raise ValueError(f"{self.what} has the column {name!r} more than once: {matches}.")
        if not matches:
            raise ValueError(
                f"{self.what} has no column {name!r}. Its columns begin {self.names[:12]}."
            )
        return matches[0]

    def __getitem__(self, name: Any) -> pd.Series:
        column = self.frame[self.label(name)]
        return to_series(column if isinstance(column, pd.Series) else column.to_native(), name)


class Records(Table):
    """A table whose rows belong to subjects. Empty rows are skipped.

    Attributes
    ----------
    id : list
        The columns that identify a subject.
    ids : Index
        The subjects, sorted.
    subject : ndarray
        Each row's place in `ids`.
    notes : list of str
        What was left out or merged so far, for :meth:`warn`.
    """

    def __init__(self, frame: Any, id: Any, what: str) -> None:
        super().__init__(frame, what)
        self.id = id if isinstance(id, list) and id else [id]
        subject, self.ids = read_joint_ids([Table.__getitem__(self, name) for name in self.id])
        self._has_id = subject >= 0
        self.subject = subject[self._has_id]
        self.notes: list[str] = []

    def __getitem__(self, name: Any) -> pd.Series:
        column = super().__getitem__(name)
        if self._has_id.all():
            return column
        if stray := distinct_text(column[~self._has_id])[1]:
            raise ValueError(
                f"The column {self.ids.name!r} is blank in a row whose {name!r} is "
                f"{stray[0]!r}. Give every row its subject, or drop the row."
            )
        return column[self._has_id].reset_index(drop=True)

    def repeated(self) -> Mask:
        """Mark the rows that repeat an earlier row in every column."""
        rows, group = np.flatnonzero(self._has_id), self.subject
        for name in (name for name in self.names if name != self.ids.name):
            try:
                column = Table.__getitem__(self, name).take(rows)
            except NestedColumnError:  # lists and records can still be compared as they print
                column = pd.Series(map(str, self.frame[name].to_list())).take(rows)
            # Only text has several spellings of one value, and spelling a number is slow.
            read = pd.factorize if column.dtype.kind in "biufmM" else distinct_text
            codes, values = read(column)
            group = pd.factorize(group * (len(values) + 1) + codes + 1)[0]
            tied = np.bincount(group)[group] > 1  # the other rows need no further look
            rows, group = rows[tied], group[tied]
        repeats = np.zeros(len(self._has_id), dtype=bool)
        repeats[rows] = pd.Index(group).duplicated()
        return repeats[self._has_id]

    def row_of_each(self, values: pd.Series, advice: str, shown: pd.Series) -> Codes:
        """Find a row with each subject's one value, or -1. `shown` is the column as typed."""
        codes = pd.factorize(values)[0]
        rows = np.flatnonzero(codes >= 0)
        chosen = np.full(len(self.ids), -1, dtype=np.intp)
        chosen[self.subject[rows]] = rows
        other = chosen[self.subject[rows]]
        if (differs := codes[rows] != codes[other]).any():
            row, other_row = rows[differs][0], other[differs][0]
            first, second = shown.iloc[[row, other_row]].tolist()
            raise ValueError(
                f"The column {shown.name!r} changes within a subject: {self.example(row)} has "
                f"both {first!r} and {second!r}. {advice} {SHARED_ID}"
            )
        return chosen

    def example(self, row: int | np.integer) -> str:
        """Name the subject of a row."""
        return name_subject(self.ids, self.subject[row])

    def leave_out(self, ids: pd.Index, reasons: dict[str, Mask]) -> Mask:
        """Return which subjects stay, and count the others under the first reason that applies."""
        kept, counts = np.ones(len(ids), dtype=bool), []
        for reason, applies in reasons.items():
            if len(lost := np.flatnonzero(kept & applies)):
                counts.append(f"{len(lost):,} {reason} (such as {name_subject(ids, lost[0])})")
                kept[lost] = False
        if counts:
            note = f"Left out {(~kept).sum():,} of {len(ids):,} subjects: {'; '.join(counts)}."
            if not kept.any():
                raise ValueError(note)
            self.notes.insert(0, note)
        return kept

    def warn(self) -> None:
        """Report the notes in one warning, at the line that called the public function."""
        if self.notes:
            warnings.warn("\n".join(self.notes), UserWarning, stacklevel=3)


def name_subject(ids: pd.Index, place: Any) -> str:
    """Name a subject for a message."""
    return f"subject {ids[[place]].tolist()[0]!r}"


def column_of(table: Table | None, name: Any) -> pd.Series | None:
    """Return a column, if there is a table and it has one."""
    return table[name] if table is not None and name in table else None
