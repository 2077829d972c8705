"""A 0 that stands for "missing" in a measurement, such as a body mass index of 0.

A real zero is kept unless two things speak against it. The column's other values must thin out and
end well above zero, which neither an amount that can be small nor a measurement with a detection
limit does. And the outcome must be ordinary at the zeros, as among people who were not measured,
and not go on along its trend. The constants were checked with benchmarks/wild_cells.py.
"""

import numpy as np

from .._typing import Array, Floats, Indices
from .tally import Tally

_MOST_VARIATION = 1.5  # standard deviation over mean; more skewed values come close to zero
_LEAST_VALUES = 15  # a column with fewer may hold doses or grades
_LEAST_SHARE = 0.3  # of the rows; a column with fewer values is a rare code or drug
_EMPTY = 0.06  # the share of the way from zero to the median that must be all but empty
_STEPS = 3  # and the number of the column's own steps, since a count goes from 0 to 1 in one
_LOWEST = 0.2  # the share of the other values that make their lower tail
_TAPER = 0.8  # the least width of that tail's lowest quarter, against the width of the rest of it
_TREND, _BREAK = 3.0, 2.0  # z-scores


def with_isolated_zeros(found: Tally) -> Indices:
    """Pick the columns that have zeros, and otherwise positive values that may lie well above."""
    if found.low.all():
        return np.arange(0)
    # The squared mean and the variance of the other values, if each were multiplied by their
    # share of the rows.
    with np.errstate(over="ignore", invalid="ignore"):  # a column too large to square is not picked
        square = found.mean**2
        variance = (found.variance + square) * found.nonzero - square
        varies = variance > 1e-6 * square  # which a flag's other values do not
        apart = variance < _MOST_VARIATION**2 * square
    return np.flatnonzero((found.low == 0) & (found.nonzero > _LEAST_SHARE) & varies & apart)


def ends_above_zero(column: Floats) -> bool:
    """Tell whether the positive values thin out at their low end, and stop short of zero."""
    values = np.sort(column[column > 0])
    steps = np.diff(values)
    if np.count_nonzero(steps) + 1 < _LEAST_VALUES:
        return False
    # The second of a thousand values stands for the least, so that a slip does not decide.
    least, middle, top, median = np.quantile(values, [0.001, _LOWEST / 4, _LOWEST, 0.5])
    step = np.median(steps[(steps > 0) & (values[:-1] >= least)][:3])
    # A detection limit cuts a tail off where it is still dense, so its lowest quarter is narrow.
    tapers = np.log(middle / least) > _TAPER * np.log(top / middle)
    return bool(least > max(_EMPTY * median, _STEPS * step) and tapers)


def zeros_are_gaps(column: Floats, labels: Array, weight: Floats) -> bool:
    """Tell whether some label has a clear trend in the column, which its zeros break."""
    zero, rest = (column == 0) & (weight > 0), (column > 0) & (weight > 0)
    if not zero.any() or len(np.unique(column[rest])) < _LEAST_VALUES:
        return False
    x, w, y = column[rest], weight[rest], 1.0 * labels
    lowest = rest & (column <= np.quantile(x, _LOWEST))
    centred = y[:, rest] - np.average(y[:, rest], axis=1, weights=w)[:, None]
    spread = np.sqrt(np.average(centred**2, axis=1, weights=w)) + 1e-300
    x = np.log(x) - np.average(np.log(x), weights=w)  # so that a long tail does not set the trend
    trend = centred @ (w * x) / (spread * np.sqrt(w @ x**2))
    at_zero, at_lowest, ordinary = (
        np.sign(trend) * np.average(y[:, r], axis=1, weights=weight[r])
        for r in (zero, lowest, rest)
    )
    error = spread * np.sqrt(1 / weight[zero].sum() + 1 / weight[lowest].sum())
    # The zeros must differ from the lowest values, and be more like the average than like those.
    broken = at_zero - at_lowest > np.maximum(_BREAK * error, ordinary - at_zero)
    return bool(np.any((abs(trend) > _TREND) & broken))
