"""Align tables by their index or their column labels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Indices, Mask
from .cells import distinct_text
from .frames import column_labels, is_table, row_labels, take, to_pandas
from .indices import is_default, order_by_label, spell


def match_rows(**tables: Any) -> list[Any]:
    """Return the tables with their rows in the order of the first that has an index.

    A table without an index is unchanged. So is one of another length, for the caller to refuse.
    """
    matched = dict(tables)
    indices = {name: row_labels(table) for name, table in tables.items()}
    indexed = [(name, index) for name, index in indices.items() if index is not None]
    for name, index in indexed[1:]:
        leader, wanted = indexed[0]
        if len(index) == len(wanted):
            order = order_by_label(wanted, index, (leader, name))
            if order is not None:
                matched[name] = to_pandas(tables[name]).iloc[order].set_axis(wanted)
    return list(matched.values())


def blank_rows(table: Any) -> Mask:
    """Mark the rows of a table or a column in which every cell is blank."""
    frame = pd.DataFrame(to_pandas(table))
    blank = np.ones(len(frame), dtype=bool)
    for j in range(frame.shape[1]):
        if blank.any():
            cells = frame.iloc[blank, j]
            # Only text can be blank without being missing, and spelling a number is slow.
            blank[blank] = distinct_text(cells)[0] < 0 if cells.dtype.kind == "O" else cells.isna()
    return blank


def empty_rows(X: Any, y: Any) -> Indices:
    """Return the rows that are blank throughout both of two matched tables, unless all are.

    Such a row, as at the end of a spreadsheet, is not a subject.
    """
    none = np.empty(0, np.intp)
    # Most X have no row that could be blank. Anything malformed is left for the caller to refuse.
    if not (is_table(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and pd.isna(X[:, :1]).any())):
        return none
    if np.shape(y)[:1] != (len(X),) or len(np.shape(y)) > 2 or sparse.issparse(y):
        return none
    if (empty := blank_rows(y)).any():
        empty &= blank_rows(X)
    return none if empty.all() else np.flatnonzero(empty)


def match_subjects(**tables: Any) -> list[Any]:
    """Match the rows, and leave out the :func:`empty_rows` of the first two tables."""
    X, y, *_ = matched = match_rows(**tables)
    if not (empty := empty_rows(X, y)).size:
        return matched
    rows = np.delete(np.arange(len(X)), empty)
    return [take(t, rows) if np.shape(t)[:1] == (len(X),) else t for t in matched]


def match_columns(table: Any, fitted: Any, name: str = "X") -> Any:
    """Give a table the column labels seen in fit, in their order. None means that there were none.

    scikit-learn checks labels only if they are text both times, and codes are often numbers.
    """
    if not is_table(table):
        return table
    labels = column_labels(table)
    if fitted is not None and labels == list(fitted):
        return table
    found = pd.Index(labels, tupleize_cols=False)
    if fitted is None:
        if found.dtype.kind in "iu" and is_default(found.sort_values()) and not is_default(found):
            raise ValueError(
                f"{name} has its numbered columns in the order {labels[:5]}, but fit saw them by "
                f"position. Pass {name}.sort_index(axis=1) to match them by number, or "
                f"{name}.to_numpy() to match them by position."
            )
        return table
    have, wanted = spell(labels), spell(fitted)
    if have.is_unique and len(have) == len(wanted) and set(have) == set(wanted):
        return to_pandas(table).iloc[:, have.get_indexer(wanted)].set_axis(list(fitted), axis=1)
    if is_default(found):
        return table
    raise ValueError(
        f"{name} must have the {len(wanted):,} columns seen in fit, once each, but has "
        f"{len(have):,}. Missing: {np.asarray(fitted)[~wanted.isin(have)][:5].tolist()}; not seen "
        f"in fit: {found[~have.isin(wanted)][:5].tolist()}."
    )
