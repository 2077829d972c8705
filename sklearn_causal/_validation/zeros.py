"""A 0 that stands for "missing" in a measurement, such as a body mass index of 0.

The column alone cannot tell it from a real zero, such as no dose or no hours worked. The outcome
can: it goes on along its trend to a real zero, but is ordinary among those who were not measured.
The constants were checked on the columns of benchmarks/wild_cells.py.
"""

import numpy as np

from .._typing import Array, Floats, Indices
from .tally import Tally

_APART = 2.5  # standard deviations of the other values, from their mean to zero
_LEAST_VALUES = 15  # a column with fewer may hold doses or grades
_LEAST_SHARE = 0.3  # of the rows; a column with fewer values is a rare code or drug
_LOWEST = 0.2  # the share of the other values that the zeros are compared with
_TREND, _BREAK = 3.0, 2.0  # z-scores


def with_isolated_zeros(found: Tally) -> Indices:
    """Pick the columns that have zeros, and otherwise positive values well above them."""
    # The squared mean and the variance of the other values, if each were multiplied by their
    # share of the rows.
    with np.errstate(over="ignore", invalid="ignore"):  # a column too large to square is not picked
        square = found.mean**2
        variance = (found.variance + square) * found.nonzero - square
        varies = variance > 1e-6 * square  # which a flag's other values do not
        apart = square > _APART**2 * variance
    return np.flatnonzero((found.low == 0) & (found.nonzero > _LEAST_SHARE) & varies & apart)


def zeros_are_gaps(column: Floats, labels: Array, weight: Floats) -> bool:
    """Tell whether some label has a clear trend in the column, which its zeros break."""
    zero, rest = (column == 0) & (weight > 0), (column > 0) & (weight > 0)
    if len(np.unique(column[rest])) < _LEAST_VALUES or not zero.any():
        return False
    x, w, y = column[rest], weight[rest], 1.0 * labels
    lowest = rest & (column <= np.quantile(x, _LOWEST))
    centred = y[:, rest] - np.average(y[:, rest], axis=1, weights=w)[:, None]
    spread = np.sqrt(np.average(centred**2, axis=1, weights=w)) + 1e-300
    x = (x - np.average(x, weights=w)).clip(-np.median(x), np.median(x))
    trend = centred @ (w * x) / (spread * np.sqrt(w @ x**2))
    at_zero, at_lowest = (np.average(y[:, r], axis=1, weights=weight[r]) for r in (zero, lowest))
    error = spread * np.sqrt(1 / weight[zero].sum() + 1 / weight[lowest].sum())
    broken = np.sign(trend) * (at_zero - at_lowest) > _BREAK * error
    return bool(np.any((abs(trend) > _TREND) & broken))
