"""Columns that number the records, which a raw table often keeps and which cause nothing."""

import numpy as np
from scipy import sparse

from .._typing import Floats, Indices, Mask
from .._validation import Variables, row_patterns
from ._table import Table

# Two records share a measured value about half as often as they differ by 1. So a measurement has
# this many such neighbours and no tie less than once in 20,000 columns.
_NEIGHBOURS = 20
_MOST = 2  # a row number and a patient number; more such columns are ranked measurements
# The correlation between the labels of consecutive numbers that shows a sorted table. An amount
# needs more, since it may follow the calendar, and then the number is a confounder to adjust for.
_SORTED_LABEL, _SORTED_AMOUNT = 0.9, 0.99


def record_numbers(table: Table, variables: Variables, groups: Indices | None) -> tuple[Mask, Mask]:
    """Find the columns that number the rows or the patients.

    Returns those columns, and the ones among them that were numbered in the order of the label,
    as when the cases are listed before the controls.
    """
    numbered, by_label = np.zeros((2, table.n_columns), dtype=bool)
    units, limit = groups, _SORTED_LABEL if table.y.dtype == bool else _SORTED_AMOUNT
    for j in np.flatnonzero(_may_be_numbers(table) & ~variables.categorical).tolist():
        values, counts, _ = table.value_counts(j)
        if np.count_nonzero(np.diff(values) == 1) < _NEIGHBOURS or np.any(values % 1):
            continue
        mass = counts.sum(axis=1)
        if groups is None and mass.max() > 1 + 1e-9:
            continue  # a quick way to see a tie, since no row counts for more than one
        if units is None:
            units = row_patterns(table.X.tocsr() if table.sparse else table.X, table.y[None])
        if _has_ties(table, j, units):
            continue
        numbered[j], by_label[j] = True, _serial_correlation(counts[:, 1] / mass) > limit
    return by_label | (numbered & (np.count_nonzero(numbered & ~by_label) <= _MOST)), by_label


def _may_be_numbers(table: Table) -> Mask:
    """Rule out, all at once, the columns that are mostly zero or have a fraction early on."""
    if sparse.issparse(table.X):
        return np.asarray(np.diff(table.X.indptr) > len(table.y) / 2)
    head = table.X[np.flatnonzero(table.weight)[:_NEIGHBOURS]]
    return ~np.any(head % 1 > 0, axis=0)


def _has_ties(table: Table, j: int, units: Indices) -> bool:
    """Tell whether two different units share a value of column ``j``."""
    column, (rows, stored) = np.zeros(len(units)), table.stored(j)
    column[rows] = stored
    order = np.flatnonzero(table.weight)
    order = order[column[order].argsort()]
    return bool(np.any((np.diff(column[order]) == 0) & (np.diff(units[order]) != 0)))


def _serial_correlation(labels: Floats) -> float:
    """Return von Neumann's estimate, from the squared steps between consecutive labels."""
    variance = labels.var()
    return 1 - np.mean(np.diff(labels) ** 2) / (2 * variance) if variance > 1e-12 else 0.0
