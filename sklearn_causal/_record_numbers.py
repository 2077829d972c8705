"""Tell a column that numbers the records from a measurement.

A raw table often keeps one. If the cases were listed before the controls, the number gives the
outcome away, and adjusting for it makes every other effect vanish.
"""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from ._typing import Floats, Indices, Mask

HEAD = 20  # rows that are enough to show a fraction
# Two records share a measured value about half as often as they differ by its smallest step. So a
# measurement has this many such neighbours and no tie less than once in 20,000 columns.
_NEIGHBOURS = 20
_SERIAL = 0.8  # the correlation between the outcomes of consecutive records in a sorted table
# An outcome that only follows the calendar steps back about half the time, and a sorted one only
# where a new site or batch begins.
_BACKWARD = 0.1
_SLIPS = 0.1  # the share of patients whose rows may disagree on a fixed trait


def may_number_records(head: Floats) -> Mask:
    """Rule out, all at once, the columns that have a fraction in a table's first rows."""
    return ~np.any(head % 1 > 0, axis=0)


def has_run_of_whole_numbers(distinct: Floats) -> bool:
    """Tell whether sorted distinct values are whole, and many of them one step apart."""
    if len(distinct) <= _NEIGHBOURS or np.any(distinct % 1) or np.abs(distinct).max() > 2**53:
        return False
    steps = np.diff(distinct).astype(np.int64)
    return bool(np.count_nonzero(steps == np.gcd.reduce(steps)) >= _NEIGHBOURS)


def has_ties(column: Floats, units: Indices) -> bool:
    """Tell whether rows of different units, such as patients, share a value."""
    order = column.argsort()
    return bool(np.any((np.diff(column[order]) == 0) & (np.diff(units[order]) != 0)))


def ties_are_visits(column: Floats, outcome: Floats, others: Floats) -> bool:
    """Tell whether the rows that share a value are one patient's, though nobody said so.

    They then share the outcome, and a trait such as age among the ``others``. A column computed
    from this one is shared too, but it changes smoothly from one value to the next.
    """
    shared = pd.DataFrame(np.column_stack([outcome, others])).groupby(column)
    tied = shared.size() > 1
    lowest = shared.min()[tied]
    constant = (shared.max()[tied] > lowest).mean() < _SLIPS
    traits = (trait.dropna().to_numpy() for _, trait in lowest.loc[:, constant].iloc[:, 1:].items())
    return bool(constant[0]) and any(abs(_serial_correlation(t)) < 0.5 for t in traits)


def _serial_correlation(values: Floats) -> float:
    """Return von Neumann's estimate on the ranks; NaN if the values are few or all equal."""
    if len(values) < _NEIGHBOURS or not np.ptp(values):
        return np.nan
    ranks = rankdata(values)
    return float(1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var()))


def is_sorted(outcome: Floats) -> bool:
    """Tell whether a sequence of outcomes, NaN aside, was sorted as a whole or in a few batches."""
    values = outcome[~np.isnan(outcome)].round(12)
    steps = np.diff(values)
    backward = min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0))
    return bool(backward < _BACKWARD * len(steps) and _serial_correlation(values) > _SERIAL)
