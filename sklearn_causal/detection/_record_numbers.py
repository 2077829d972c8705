"""Find the columns that number the records, and so cause nothing."""

import numpy as np

from .._record_numbers import has_run_of_whole_numbers, has_ties, is_sorted, may_number_records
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
    candidates = np.diff(X.indptr) > len(used) / 2 if table.sparse else may_number_records(X)
    numbered, by_label = np.zeros((2, table.n_columns), dtype=bool)
    for j in np.flatnonzero(candidates & ~variables.categorical).tolist():
        values, counts, _ = table.value_counts(j)
        mass = counts.sum(axis=1)
        # No row counts for more than one, so a larger weight shows a tie at little cost.
        if not has_run_of_whole_numbers(values) or (groups is None and mass.max() > 1 + 1e-9):
            continue
        if units is None:
            units = row_patterns(X.tocsr() if table.sparse else X, table.y[None])
        if not has_ties(dense_columns(X, [j])[used, 0], units[used]):
            numbered[j], by_label[j] = True, is_sorted(counts[:, 1] / mass)
    return by_label | (numbered & (np.count_nonzero(numbered & ~by_label) <= _MOST)), by_label
