"""Find the columns that number the records, and so cause nothing."""

import numpy as np

from .._record_numbers import (
    HEAD,
    has_run_of_whole_numbers,
    has_ties,
    is_sorted,
    may_number_records,
    ties_are_visits,
)
from .._typing import Indices, Mask
from .._validation import Variables, dense_columns, row_patterns
from ._table import Table

_MOST = 2  # a row number and a patient number; more such columns are ranked measurements


def record_numbers(table: Table, variables: Variables, groups: Indices | None) -> tuple[Mask, Mask]:
    """Find the columns that number the rows or the patients.

    Returns those columns, and the ones among them that were numbered in the order of the label,
    as when the cases are listed before the controls.
    """
    X, used, units = table.X, table.weight > 0, groups
    common = np.diff(X.indptr) > len(used) / 2 if table.sparse else np.ones(X.shape[1], bool)
    candidates = common if table.sparse else may_number_records(X[:HEAD])
    numbered, by_label = np.zeros((2, table.n_columns), dtype=bool)
    for j in np.flatnonzero(candidates & ~variables.categorical).tolist():
        values, counts, _ = table.value_counts(j)
        if not has_run_of_whole_numbers(values):
            continue
        mass = counts.sum(axis=1)
        in_order = is_sorted(counts[:, 1] / mass)
        # Counting the rows' weights rules out most measurements at little cost.
        if not in_order and groups is None and mass.max() > 1 + 1e-9:
            continue
        if units is None:
            units = row_patterns(X.tocsr() if table.sparse else X, table.y[None])
        column = dense_columns(X, [j])[used, 0]
        numbered[j] = not has_ties(column, units[used]) or (
            in_order and ties_are_visits(column, table.y[used], dense_columns(X, common)[used])
        )
        by_label[j] = numbered[j] and in_order
    return by_label | (numbered & (np.count_nonzero(numbered & ~by_label) <= _MOST)), by_label
