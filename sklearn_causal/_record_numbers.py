"""Tell a column that numbers the records from a measurement.

A raw table often keeps one. If the cases were listed before the controls, the number gives the
outcome away, and adjusting for it makes every other effect vanish.
"""

import numpy as np
from scipy.stats import rankdata

from ._typing import Floats, Indices, Mask

# Two records share a measured value about half as often as they differ by 1. So a measurement has
# this many such neighbours and no tie less than once in 20,000 columns.
_NEIGHBOURS = 20
_SERIAL = 0.8  # the correlation between the outcomes of consecutive records in a sorted table
# An outcome that only follows the calendar steps back about half the time, and a sorted one only
# where a new site or batch begins.
_BACKWARD = 0.1


def may_number_records(X: Floats) -> Mask:
    """Rule out, all at once, the columns that have a fraction in their first rows."""
    return ~np.any(X[:_NEIGHBOURS] % 1 > 0, axis=0)


def has_run_of_whole_numbers(distinct: Floats) -> bool:
    """Tell whether sorted distinct values are whole, and many of them consecutive."""
    return bool(np.count_nonzero(np.diff(distinct) == 1) >= _NEIGHBOURS and not any(distinct % 1))


def has_ties(column: Floats, units: Indices) -> bool:
    """Tell whether rows of different units, such as patients, share a value."""
    order = column.argsort()
    return bool(np.any((np.diff(column[order]) == 0) & (np.diff(units[order]) != 0)))


def is_sorted(outcome: Floats) -> bool:
    """Tell whether a sequence of outcomes, NaN aside, was sorted as a whole or in a few batches."""
    ranks = rankdata(outcome[~np.isnan(outcome)].round(12))
    if len(ranks) < _NEIGHBOURS or not np.ptp(ranks):
        return False
    steps = np.diff(ranks)
    serial = 1 - np.mean(steps**2) / (2 * ranks.var())  # von Neumann's estimate
    return bool(serial > _SERIAL and min(np.mean(steps < 0), np.mean(steps > 0)) < _BACKWARD)
