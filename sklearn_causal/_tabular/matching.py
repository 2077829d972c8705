"""Align tables by their index or their column labels."""

from typing import Any

import numpy as np
import pandas as pd

from .frames import column_labels, is_table, row_labels, to_pandas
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
