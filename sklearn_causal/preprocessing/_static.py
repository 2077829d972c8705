"""The columns of X that have one value a subject, known at time zero."""

from typing import Any

import numpy as np
import pandas as pd

from .._tabular.cells import distinct_text
from .._typing import Mask
from ._calendar import Calendar
from ._measurements import LongTable
from ._rows import Rows
from ._subjects import labels
from ._table import Records, Table, column_of, name_subject
from ._times import DURATIONS, NUMBERS, Times


def _static_label(
    table: Records, column: pd.Series, like: pd.Series | None, later: Mask, must_be_early: Mask
) -> pd.Series:
    """Return each subject's one value of a static column.

    A value that first appears in the `later` rows shows that the subject came back, which would
    leak dropout into X. It is blanked for the subjects who could have had it in an earlier row.
    """
    values = labels(table, column, like)
    advice = "List it in covariates, or keep only its value at time zero."
    rows = table.row_of_each(values, advice, column)
    late = must_be_early & (rows >= 0)
    late[table.subject[values.notna().to_numpy() & ~later]] = False
    if late.any():
        table.notes.append(
            f"Left {column.name!r} blank for {late.sum():,} subject(s) who have it only after time "
            f"zero, such as {name_subject(table.ids, late.argmax())}. If it was known before, "
            "fill it into their earlier rows."
        )
    return pd.Series(values.array.take(np.where(late, -1, rows), allow_fill=True))


def _static_variable(
    source: LongTable, name: Any, like: pd.Series | None, later: Mask, kept: Mask
) -> pd.Series:
    """Return each subject's one value of a variable that has rows and no column.

    A code without any value, such as ``SEX//F``, is 1 for those who have it by time zero and 0
    for the others. No other static column is an integer, so `like` shows which are such codes.
    """
    table, rows, column = source.table, source.rows(name), source.column(name)
    ever, early = (np.isin(np.arange(len(kept)), table.subject[r]) for r in (rows, rows & ~later))
    if like is None:
        # If everybody has a blank row, it is a variable that was not measured, and not a code.
        is_indicator = rows.any() and not early.all()
    else:
        is_indicator = like.dtype.kind in "iu" and like.isin([0, 1]).all()
    if not is_indicator or distinct_text(column[rows])[1]:
        return _static_label(table, column, like, later, kept)
    if (late := kept & ever & ~early).any():
        table.notes.append(
            f"Set {name!r} to 0 for {late.sum():,} subject(s) who have it only after time zero, "
            f"such as {name_subject(table.ids, late.argmax())}. If it was known before, leave "
            "its time blank."
        )
    return pd.Series(early.astype(np.int64))


def static_columns(
    source: Records | LongTable,
    names: list[Any],
    start: Any,
    calendar: Calendar,
    rows: Rows,
    row_time: Times,
    has_history: Mask,
    like: Table | None,
) -> dict[str, pd.Series]:
    """Return each static column, by row of the result. The name `start` gives time zero."""
    table = source.table if isinstance(source, LongTable) else source
    lags = calendar.since(calendar.settle(row_time, table.subject), rows.known_by[table.subject])
    later = (lags.elapsed > 0) & ~lags.unclear
    kept, columns = np.isin(np.arange(len(table.ids)), rows.subject), {}
    for name in names:
        earlier = column_of(like, name)
        if name == start and calendar.clock.kind in (NUMBERS, DURATIONS):
            values = pd.Series(calendar.clock.in_unit(rows.zero.instant))
        elif isinstance(source, LongTable) and name not in table:
            values = _static_variable(source, name, earlier, later, kept).iloc[rows.subject]
        else:
            values = _static_label(table, table[name], earlier, later, has_history)
            values = values.iloc[rows.subject]
        columns[str(name)] = values
    if like is None and (empty := [name for name, v in columns.items() if v.isna().all()]):
        table.notes.append(f"The static columns {empty} have no value for any subject.")
    return columns
