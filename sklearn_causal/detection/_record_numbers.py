"""Find the columns that number the records, and so cause nothing.

A raw table often keeps one. If the cases were listed before the controls, the number gives the
label away, and adjusting for it makes every true cause vanish.
"""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from .._serial import is_sorted, serial_correlation
from .._typing import Floats, Indices, Mask
from .._validation import Variables, dense_columns, row_patterns
from ._table import Table

_HEAD = 20  # rows that are enough to show a fraction
# Two records share a measured value about half as often as they differ by its smallest step. So a
# measurement has this many such neighbours and no tie less than once in 20,000 columns.
_NEIGHBOURS = 20
_MOST = 2  # a row number and a patient number; more such columns are ranked measurements
_SLIPS = 0.1  # the share of patients whose rows may disagree on a fixed trait


def record_numbers(table: Table, variables: Variables, groups: Indices | None) -> tuple[Mask, Mask]:
    """Find the columns that number the rows or the patients.

    Their values are whole and not shared, and either run in even steps or follow the order of the
    label. Returns those columns, and the ones among them that follow the label.
    """
    X, used, units = table.X, table.weight > 0, groups
    common = np.diff(X.indptr) > len(used) / 2 if table.sparse else np.ones(X.shape[1], bool)
    candidates = common if table.sparse else ~np.any(X[:_HEAD] % 1 > 0, axis=0)
    numbered, by_label = np.zeros((2, table.n_columns), dtype=bool)
    for j in np.flatnonzero(candidates & ~variables.categorical).tolist():
        values, counts, _ = table.value_counts(j)
        if len(values) <= _NEIGHBOURS or np.any(values % 1):
            continue
        mass = counts.sum(axis=1)
        in_order = is_sorted((counts[:, 1] / mass).round(12))
        # Counting the rows' weights rules out most measurements at little cost.
        shared = groups is None and mass.max() > 1 + 1e-9
        if not in_order and (shared or not _has_even_steps(values)):
            continue
        if units is None:
            units = row_patterns(X.tocsr() if table.sparse else X, table.y[None])
        column = dense_columns(X, [j])[used, 0]
        numbered[j] = not _has_ties(column, units[used]) or (
            in_order and _ties_are_visits(column, table.y[used], dense_columns(X, common)[used])
        )
        by_label[j] = numbered[j] and in_order
    return by_label | (numbered & (np.count_nonzero(numbered & ~by_label) <= _MOST)), by_label


def _has_even_steps(distinct: Floats) -> bool:
    """Tell whether many of the sorted whole numbers are one step apart."""
    if np.abs(distinct).max() > 2**53:
        return False
    steps = np.diff(distinct).astype(np.int64)
    return bool(np.count_nonzero(steps == np.gcd.reduce(steps)) >= _NEIGHBOURS)


def _has_ties(column: Floats, units: Indices) -> bool:
    """Tell whether rows of different units, such as patients, share a value."""
    order = column.argsort()
    return bool(np.any((np.diff(column[order]) == 0) & (np.diff(units[order]) != 0)))


def _ties_are_visits(column: Floats, label: Floats, others: Floats) -> bool:
    """Tell whether the rows that share a value are one patient's, though nobody said so.

    They then share the label, and a trait such as age among the ``others``. A column computed
    from this one is shared too, but it changes smoothly from one value to the next.
    """
    shared = pd.DataFrame(np.column_stack([label, others])).groupby(column)
    tied = shared.size() > 1
    lowest = shared.min()[tied]
    constant = (shared.max()[tied] > lowest).mean() < _SLIPS
    traits = (trait.dropna() for _, trait in lowest.loc[:, constant].iloc[:, 1:].items())
    varied = (rankdata(t) for t in traits if len(t) >= _NEIGHBOURS and t.nunique() > 1)
    return bool(constant[0]) and any(abs(serial_correlation(ranks)) < 0.5 for ranks in varied)
