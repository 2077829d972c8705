"""Cells that cannot be measurements, such as a 999 for "missing" or a slip of units.

One such cell can outweigh all the others in a linear model, so it is read as a gap. A value is wild
if a wide empty stretch parts it from the rest of its column. How wide depends on how long the
column's own tail is, so that costs and counts keep their large values. The constants were set on
the columns of benchmarks/wild_cells.py.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._parts import part
from .._typing import Array, Floats, Indices, Mask
from .tally import Tally, canonical

# The usual codes for "missing": 99, 999 and so on, their neighbours 97 and 98, of either sign.
_CODES = (10.0 ** np.arange(2, 10)[:, None] - [1, 2, 3]).ravel()
_LEAST_CODE = _CODES.min()
_SMALL_CODES = -1, -9  # in training, codes only in a measurement that is otherwise positive
_MOST = 0.05  # the largest share of a column that can be wild, codes such as 999 aside
_OUTLYING = 5  # standard deviations; a column with no value so far out is not searched
_HIGH_COUNT = 30  # likewise among mostly zeros, in multiples of the mean of the other values
_FALSE_ALARM = 3e-3  # the chance that a tail as long as a power law's leaves such a stretch
# How many times as far out as any other a wild value must be, in a short tail and a long one.
_LEAST_RATIO, _MOST_RATIO = 3, 20
_FEW_VALUES = 10  # fewer show nothing of the tail, which is then taken to be long
# A new value may lie beyond the training range by as many times that range as the farthest training
# value has standard deviations, within these bounds. A column of mostly zeros gets the larger.
_REACH = 5, 50


@part
class Limits:
    """The least and the greatest believable value of each variable, as arrays of shape (2, n).

    Any value outside ``far`` is wild. One of the usual codes need only be outside ``near``.
    """

    near: Floats
    far: Floats


def _is_code(values: Array) -> Mask:
    large = np.abs(values) >= _LEAST_CODE
    large[large] = np.isin(np.abs(values[large]), _CODES)
    return large


def _first_wild(distances: Floats, typical: float, n_values: int, most: float) -> float:
    """Return how far out the nearest wild value is, or infinity.

    ``distances`` are those of one side's cells from the median, in ascending order. In a tail that
    follows a power law, the k-th step from the top on a log scale, times k, is exponential with one
    mean for all k (Hill's estimator). So each wide step is tested against the steps below it.
    """
    distinct = np.unique(np.append(0, distances))
    # Counting from beyond the median keeps a short tail from looking long on the log scale.
    logs = np.log(distinct + 3 * typical)
    steps = np.diff(logs)
    for at in np.flatnonzero(steps > np.log(_LEAST_RATIO)):
        n_beyond, m = len(steps) - at, int(np.clip(at // 4, 3, 20))
        if len(distances) - distances.searchsorted(distinct[at + 1]) > most:
            continue
        needed = np.log(_MOST_RATIO)
        if n_values - n_beyond >= _FEW_VALUES:
            tail = np.mean(logs[at - m + 1 : at + 1] - logs[at - m]) if at >= m else 0.0
            needed = min(needed, tail * m * (_FALSE_ALARM ** (-1 / m) - 1) / n_beyond)
        if steps[at] > needed:
            return float(distinct[at + 1])
    return np.inf


def _believable(column: Floats) -> tuple[Floats, Floats]:
    """Return a column's ordinary values, and the bounds halfway to any wild ones."""
    values, bounds = np.sort(column[~np.isnan(column)]), np.array([-np.inf, np.inf])
    # Codes are set aside here, and judged afterwards by the range of all the rest.
    positive = values[values > values[0]]
    if values[0] in _SMALL_CODES and positive[0] > 0 and len(np.unique(positive)) >= _FEW_VALUES:
        values, bounds[0] = positive, 0
    is_code = _is_code(values)
    rest = values[~is_code]
    if len(rest) == 0 or rest[0] == rest[-1]:
        return values, bounds
    median = rest[len(rest) // 2]
    sides = (median - rest[rest < median])[::-1], rest[rest > median] - median
    typical, most = float(np.median(np.concatenate(sides))), _MOST * sum(map(len, sides))
    n_values = int(np.count_nonzero(np.diff(rest))) + 1
    for k, (sign, distances) in enumerate(zip((-1, 1), sides, strict=True)):
        first = _first_wild(distances, typical, n_values, most)
        halfway = median + sign * (first + distances[distances < first].max(initial=0)) / 2
        bounds[k] = halfway.clip(*bounds)
    rest = rest[(rest >= bounds[0]) & (rest <= bounds[1])]
    near = _near(rest[0], rest[-1]).clip(*bounds)
    codes = values[is_code]
    return np.append(rest, codes[(codes >= near[0]) & (codes <= near[1])]), bounds


def _near(low: Any, high: Any) -> Floats:
    """Return the bounds for codes: one more range on each side, and no sign that is new."""
    width = np.maximum(high - low, np.maximum(high, -low) / 4)  # 99 is no code beside 95 and 96
    return np.array([np.where(low >= 0, np.maximum(low - width, 0), low - width), high + width])


def _suspects(found: Tally) -> Indices:
    """Pick the columns worth sorting: those that end in a code, or have an outlying value."""
    # The moments leave zeros out, or else every rare code would be outlying.
    mean, size = found.mean / found.nonzero, np.maximum(found.high, -found.low)
    # Among mostly zeros, a high count is nothing unusual.
    plain = (found.nonzero <= 0.5) & (size < np.minimum(_HIGH_COUNT * np.abs(mean), _LEAST_CODE))
    which = np.flatnonzero(~plain & (found.low < found.high))
    found, mean = Tally._make(values[which] for values in found), mean[which]
    std = np.sqrt(np.maximum((found.variance + found.mean**2) / found.nonzero - mean**2, 0))
    ends = np.array([found.low, found.high])
    outlying = (np.abs(ends - mean) > _OUTLYING * std) & ((ends != 0) | (found.nonzero > 1 - _MOST))
    outlying &= (found.nonzero > 0.5) | (np.abs(ends) >= _HIGH_COUNT * np.abs(mean))
    small_code = np.isin(found.low, _SMALL_CODES) & (found.high > 1) & (found.nonzero > 1 - 1e-9)
    return which[(outlying | _is_code(ends)).any(axis=0) | small_code]


def _cells(X: Any, columns: Indices, used: Mask) -> Iterator[Floats]:
    """Yield the used cells of some columns. Zeros are thinned out, once they are the median."""
    n_used = int(used.sum())
    for j in columns:
        if sparse.issparse(X):
            stored = slice(X.indptr[j], X.indptr[j + 1])
            values = X.data[stored][used[X.indices[stored]]]
        else:
            values = X[:, j][used]
        values = values[values != 0]
        yield np.append(values, np.zeros(min(n_used - len(values), len(values) + 1)))


def find_limits(X: Any, found: Tally, weight: Floats, categories: list[int]) -> tuple[Limits, bool]:
    """Return the limits of the variables X, and whether any of its own cells is beyond them."""
    low, high, mean = found.low.copy(), found.high.copy(), found.mean.copy()
    std, bounds = np.sqrt(found.variance), np.tile([[-np.inf], [np.inf]], X.shape[1])
    with np.errstate(all="ignore"):  # constant and empty columns, which get no limits
        suspects = np.setdiff1d(_suspects(found), categories).astype(np.intp)
        for j, column in zip(suspects, _cells(X, suspects, weight > 0), strict=True):
            kept, bounds[:, j] = _believable(column)
            low[j], high[j], mean[j], std[j] = kept.min(), kept.max(), kept.mean(), kept.std()
        tail = np.where(found.nonzero > 0.5, np.maximum(high - mean, mean - low) / std, np.inf)
        reach = (high - low) * np.fmin(np.fmax(tail, _REACH[0]), _REACH[1])
        far = np.array([np.maximum(low - reach, bounds[0]), np.minimum(high + reach, bounds[1])])
        near = np.minimum(np.maximum(_near(low, high), far[0]), far[1])
    free = np.append(np.flatnonzero(~(low < high)), categories).astype(np.intp)
    near[:, free] = far[:, free] = [[-np.inf], [np.inf]]
    return Limits(near=near, far=far), bool(((found.low < near[0]) | (found.high > near[1])).any())


def _outside(X: Any, bounds: Floats) -> tuple[Indices, Indices, Array]:
    """Return the rows, columns and values of the cells outside their columns' bounds."""
    if not sparse.issparse(X):
        rows, columns = np.nonzero((bounds[0] > X) | (bounds[1] < X))
        return rows, columns, X[rows, columns]
    # A column that is never near zero is stored nearly in full, and its zeros count too.
    full, cells = (bounds[0] > 0) | (bounds[1] < 0), X.tocoo()
    rows, places, values = _outside(X[:, full].toarray(), bounds[:, full])
    out = ((cells.data < bounds[0, cells.col]) | (cells.data > bounds[1, cells.col])) & ~full[
        cells.col
    ]
    columns = np.append(np.flatnonzero(full)[places], cells.col[out])
    return np.append(rows, cells.row[out]), columns, np.append(values, cells.data[out])


def without_wild(X: Any, limits: Limits, names: NDArray[np.object_]) -> Any:
    """Return X with NaN in its wild cells, and say which they are; X itself if there is none."""
    rows, columns, values = _outside(canonical(X), limits.near)
    low, high = limits.far[:, columns]
    wild = _is_code(values) | np.isin(values, _SMALL_CODES) | (values < low) | (values > high)
    if not wild.any():
        return X
    rows, columns, values = rows[wild], columns[wild], values[wild]
    affected, first, counts = np.unique(columns, return_index=True, return_counts=True)
    listed = ", ".join(
        f"{count:,} in {names[j]!r} (such as {values[k]:g} in row {rows[k]})"
        for j, k, count in zip(affected[:5], first, counts, strict=False)
    )
    warnings.warn(
        f"{len(rows):,} cell(s) in {len(affected):,} column(s) lie so far from the other training "
        f"values that they count as missing: {listed}. Correct them if they are codes or slips of "
        "units. If they are real, give the column's logarithm.",
        UserWarning,
        stacklevel=2,
    )
    if sparse.issparse(X):
        return X + type(X)((np.full(len(rows), np.nan, X.dtype), (rows, columns)), X.shape)
    X = X.copy(order="K")
    X[rows, columns] = np.nan
    return X
