"""Compiled passes over X. With NumPy's several passes, checking would take as long as fitting."""

import numpy as np
from numba import uint64

from .._numba import compiler
from .._typing import Array

_compiled = compiler("reassoc", "contract", "nsz")
_TILE = 512  # rows; so many stay in the cache if X is in C order


@compiler("nnan", "nsz")
def _range(values: Array, start: int, end: int, low: float, high: float) -> tuple[float, float]:
    """Widen a range to hold some values. Only without NaN can it take several at a time."""
    for i in range(uint64(start), uint64(end)):
        x = np.float64(values[i])
        low, high = x if x < low else low, x if x > high else high
    return low, high


@_compiled
def _add(values: Array, start: int, end: int, weight: Array | None, out: Array, j: int) -> None:
    """Update row j of ``out``: the least and the greatest value, and four weighted sums.

    The sums are of being NaN, of being a number other than zero, of x and of its square.
    """
    gaps = nonzero = total = squares = 0.0
    for i in range(uint64(start), uint64(end)):
        x, w = np.float64(values[i]), 1.0 if weight is None else weight[i]
        nonzero += w if x != 0 else 0.0
        total += w * x
        squares += w * x * x
    low, high = out[j, 0], out[j, 1]
    if total == total:
        low, high = _range(values, start, end, low, high)
    else:  # the slower way, around the gaps
        nonzero = total = squares = 0.0
        for i in range(uint64(start), uint64(end)):
            x, w = np.float64(values[i]), 1.0 if weight is None else weight[i]
            low, high = x if x < low else low, x if x > high else high
            gaps += 0.0 if x == x else w
            value = x if x == x else 0.0
            nonzero += w if value != 0 else 0.0
            total += w * value
            squares += w * value * value
    out[j, 0], out[j, 1] = low, high
    out[j, 2] += gaps
    out[j, 3] += nonzero
    out[j, 4] += total
    out[j, 5] += squares


@_compiled
def tally_dense(X: Array, weight: Array | None, out: Array) -> None:
    """Add each column to its row of ``out``. Weights must be positive; None means all ones."""
    height = _TILE if X.strides[0] > X.strides[1] else 32 * _TILE
    for first in range(0, len(X), height):
        for j in range(X.shape[1]):
            _add(X[:, j], first, min(first + height, len(X)), weight, out, j)


@_compiled
def tally_csc(data: Array, starts: Array, weight: Array | None, out: Array) -> None:
    """Do as `tally_dense` for the stored cells of a CSC matrix, given the weight of each."""
    for j in range(len(starts) - 1):
        _add(data, starts[j], starts[j + 1], weight, out, j)


@_compiled
def _fill(values: Array, low: float, high: float, enough: int, seen: Array) -> tuple[int, int]:
    """Count the bins that are filled, and the values that differ from the first in their bin."""
    seen[:] = 0
    filled, differing, scale = 0, 0, len(seen) / (high - low)
    for i in range(len(values)):
        x = np.float64(values[i])
        place = (x - low) * scale
        if x != 0 and place >= 0:  # which NaN is not
            at = int(min(place, len(seen) - 1))
            if seen[at] == 0:
                seen[at], filled = x, filled + 1
                if filled == enough:
                    break
            differing += seen[at] != x
    return filled, differing


@_compiled
def fill_dense(
    X: Array, columns: Array, ends: Array, enough: Array, seen: Array, out: Array
) -> None:
    """Write the two counts of `_fill` to a row of ``out`` for each of the columns."""
    for k, j in enumerate(columns):
        out[k, 0], out[k, 1] = _fill(X[:, j], ends[0, k], ends[1, k], enough[k], seen)


@_compiled
def fill_csc(
    data: Array, starts: Array, columns: Array, ends: Array, enough: Array, seen: Array, out: Array
) -> None:
    """Do as `fill_dense` for a CSC matrix."""
    for k, j in enumerate(columns):
        values = data[starts[j] : starts[j + 1]]
        out[k, 0], out[k, 1] = _fill(values, ends[0, k], ends[1, k], enough[k], seen)


@_compiled
def within_dense(X: Array, low: Array, high: Array) -> bool:
    """Tell whether every cell is a number within its column's bounds."""
    inside = 0
    if X.strides[0] >= X.strides[1]:
        for i in range(X.shape[0]):
            for j in range(X.shape[1]):
                inside += (X[i, j] >= low[j]) & (X[i, j] <= high[j])
    else:
        for j in range(X.shape[1]):
            for i in range(X.shape[0]):
                inside += (X[i, j] >= low[j]) & (X[i, j] <= high[j])
    return inside == X.size


@_compiled
def within_sparse(
    data: Array, indices: Array, starts: Array, by_row: bool, low: Array, high: Array
) -> bool:
    """Do as `within_dense` for the stored cells of a CSR (``by_row``) or CSC matrix."""
    inside = 0
    for major in range(len(starts) - 1):
        for k in range(uint64(starts[major]), uint64(starts[major + 1])):
            j = uint64(indices[k] if by_row else major)
            inside += (data[k] >= low[j]) & (data[k] <= high[j])
    return inside == starts[-1]


@_compiled
def _count_digits(values: Array, out: Array) -> None:
    for x in values:
        if 0 < x < len(out):
            out[int(x)] += 1


@_compiled
def digits_csc(data: Array, starts: Array, columns: Array, out: Array) -> None:
    for k, j in enumerate(columns):
        _count_digits(data[starts[j] : starts[j + 1]], out[k])


@_compiled
def digits_dense(X: Array, columns: Array, out: Array) -> None:
    for k, j in enumerate(columns):
        _count_digits(X[:, j], out[k])
