"""The range of each column's ordinary values, and the codes that lie outside it.

A value is remote if a wide empty stretch parts it from the rest of its column. How wide depends on
how long the column's own tail is, so that costs and counts keep their large values. A value that
many cells repeat exactly is remote if it lies far from the rest, however common it is. The
constants were set on the columns of benchmarks/wild_cells.py. `taming` acts on these limits.
"""

from typing import Any

import numpy as np

from .._parts import part
from .._typing import Floats, Indices, Mask
from .codes import LEAST_CODE, SMALL_CODES, far_codes, is_usual_code
from .tally import N_BINS, Tally, filled_bins, nonzero_cells

_MOST = 0.05  # the largest share of a column that can be wild, codes aside
_COMMON, _LEAST_REPEATS = 0.02, 5  # the share and the number of cells that make a value common
_MOST_SPREAD = 30  # the ratio of the quartiles beyond which only the usual codes are sought
_SPIKE = 5  # how many times a common code outnumbers the other values beyond half its size
_OUTLYING = 5  # standard deviations; a column is searched if it has a value so far out
_HIGH_COUNT = 30  # likewise among mostly zeros, in multiples of the mean of the other values
_SKEWED = 4  # or if it reaches so many times as far above its mean as below
_FALSE_ALARM = 3e-3  # the chance that a tail as long as a power law's leaves such a stretch
# How many times as far out as any other a wild value must be, in a short tail and a long one.
_LEAST_RATIO, _MOST_RATIO = 3, 20
FEW_VALUES = 10  # fewer show nothing of the tail, which is then taken to be long
# A new value may lie beyond the training range by as many times that range as the farthest training
# value has standard deviations, within these bounds. Counts that are mostly zero get the larger.
_REACH = 5, 50
# A usual code may be real up to so many ranges beyond the others, unless it is 997 or more.
_REAL_REACH, _MOST_REAL = 10, 990
_TAPERS = 1.8  # standard deviations from the mean to the least value; an even spread has 1.73


@part
class Limits:
    """The least and the greatest believable value of each variable, as arrays of shape (2, n).

    Outside ``near``, one of the usual codes may be a code or real, and outside ``real`` it is a
    code. Any other value outside ``far`` is remote: it may be a slip, or real.
    """

    near: Floats
    real: Floats
    far: Floats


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
        if n_values - n_beyond >= FEW_VALUES:
            tail = np.mean(logs[at - m + 1 : at + 1] - logs[at - m]) if at >= m else 0.0
            needed = min(needed, tail * m * (_FALSE_ALARM ** (-1 / m) - 1) / n_beyond)
        if steps[at] > needed:
            return float(distinct[at + 1])
    return np.inf


def _gap_bounds(values: Floats) -> Floats:
    """Return the bounds halfway to any wild ones among sorted values."""
    median, bounds = values[len(values) // 2], np.empty(2)
    sides = (median - values[values < median])[::-1], values[values > median] - median
    typical, most = float(np.median(np.concatenate(sides))), _MOST * sum(map(len, sides))
    n_values = int(np.count_nonzero(np.diff(values))) + 1
    for k, (sign, distances) in enumerate(zip((-1, 1), sides, strict=True)):
        first = _first_wild(distances, typical, n_values, most)
        bounds[k] = median + sign * (first + distances[distances < first].max(initial=0)) / 2
    return bounds


def _code_bounds(values: Floats, repeats: float) -> Floats:
    """Return the bounds halfway to any common codes, whatever their digits, among sorted values."""
    # Zero is an honest amount, and a column of few values may hold doses.
    codes = far_codes(values, repeats=repeats, n_others=FEW_VALUES, huddled=False)
    if not codes.any():
        return np.array([-np.inf, np.inf])
    rest = values[~np.isin(values, codes[codes != 0])]
    (low, high), near = rest[[0, -1]], _near(rest[0], rest[-1])
    # Where values span many powers of ten, the one at which they are capped can lie far out too.
    small, large = np.quantile(np.abs(rest[rest != 0]), [0.25, 0.75])
    codes = codes if large < _MOST_SPREAD * small else codes[:0]
    below, above = codes[codes < near[0]], codes[codes > near[1]]
    return np.array([below.max(initial=-np.inf) + low, above.min(initial=np.inf) + high]) / 2


def _spike_bounds(codes: Floats, rest: Floats, repeats: float) -> Floats:
    """Return bounds that shut out the usual codes that are common, even within a long tail.

    A value at which a column is capped is no such spike: many others lead up to it, and none lies
    beyond. Nor is a price of 999 among prices of 899 and 1,099, which repeat as much.
    """
    found, counts = np.unique(codes, return_counts=True)
    leading = np.array([np.count_nonzero(rest / code > 0.5) for code in found])
    alone = (counts >= repeats) & (counts > _SPIKE * (leading + 1))
    values, ties = np.unique(rest, return_counts=True)
    beside = values.searchsorted(found)[:, None] + np.arange(-FEW_VALUES, FEW_VALUES)
    stands_out = counts >= _SPIKE * ties.take(beside, mode="clip").max(axis=1)
    # Near the median a common value is ordinary, as 98 is among temperatures in Fahrenheit.
    in_tail = (abs(found) > 1.5 * abs(np.median(rest))) & (rest[0] < found) & (found < rest[-1])
    spikes = found[alone | (stands_out & in_tail)]
    if np.count_nonzero(np.diff(rest)) + 1 < FEW_VALUES:
        spikes = spikes[:0]
    ends = spikes[spikes < 0].max(initial=-np.inf), spikes[spikes > 0].min(initial=np.inf)
    return np.array(ends) + np.array([0.5, -0.5])


def _believable(column: Floats) -> tuple[Floats, list[Floats]]:
    """Return a column's ordinary values, and bounds for each field of its `Limits`."""
    values, bounds = np.sort(column[~np.isnan(column)]), np.array([-np.inf, np.inf])
    repeats = max(_COMMON * len(values), _LEAST_REPEATS)
    if values[0] in SMALL_CODES:
        positive = values[~np.isin(values, SMALL_CODES)]
        if len(np.unique(positive)) >= FEW_VALUES and positive[0] > 0:
            values, bounds[0] = positive, 0
    # The usual codes are set aside here, and judged afterwards by all the rest.
    is_code = is_usual_code(values)
    codes, rest = values[is_code], values[~is_code]
    if len(rest) == 0 or rest[0] == rest[-1]:
        return values, [bounds, bounds]
    bounds = _code_bounds(rest, repeats).clip(*bounds)
    far = _gap_bounds(_inside(rest, bounds)).clip(*bounds)
    rest = _inside(rest, far)
    for_codes = _spike_bounds(codes, rest, repeats).clip(*far)
    codes = _inside(codes, _near(rest[0], rest[-1]).clip(*for_codes))
    return np.append(rest, codes), [for_codes, far]


def _inside(values: Floats, bounds: Floats) -> Floats:
    return values[(values >= bounds[0]) & (values <= bounds[1])]


def _near(low: Any, high: Any) -> Floats:
    """Return the bounds for codes: one more range on each side, and no sign that is new."""
    width = np.maximum(high - low, np.maximum(high, -low) / 4)  # 99 is no code beside 95 and 96
    return np.array([np.where(low >= 0, np.maximum(low - width, 0), low - width), high + width])


def _real(low: Floats, high: Floats, mean: Floats, std: Floats) -> Floats:
    """Return the bounds within which a real value may happen to equal one of the usual codes."""
    reach = _REAL_REACH * (high - low)
    # A column that has no negative value may get one only if it thins out on its way to zero.
    least = np.where(mean - low > _TAPERS * std, np.minimum(low - np.maximum(std, 1), 0), 0)
    bounds = np.array([np.where(low < 0, low - reach, least), high + reach])
    return bounds.clip(-_MOST_REAL, _MOST_REAL)


def _suspects(X: Any, found: Tally, used: Mask) -> Indices:
    """Pick the columns worth sorting: with a code at one end, an outlier, or a large gap."""
    # The moments leave zeros out, or else every rare code would be outlying.
    mean, size = found.mean / found.nonzero, np.maximum(found.high, -found.low)
    # Among mostly zeros, a high count is nothing unusual.
    plain = (found.nonzero <= 0.5) & (size < np.minimum(_HIGH_COUNT * np.abs(mean), LEAST_CODE))
    which = np.flatnonzero(~plain & (found.low < found.high))
    found, mean = Tally._make(values[which] for values in found), mean[which]
    std = np.sqrt(np.maximum((found.variance + found.mean**2) / found.nonzero - mean**2, 0))
    ends = np.array([found.low, found.high])
    outlying = (np.abs(ends - mean) > _OUTLYING * std) & ((ends != 0) | (found.nonzero > 1 - _MOST))
    outlying &= (found.nonzero > 0.5) | (np.abs(ends) >= _HIGH_COUNT * np.abs(mean))
    small_code = (found.low[:, None] == SMALL_CODES).any(axis=1) & (found.high > 1)
    coded = is_usual_code(ends).any(axis=0) | (small_code & (found.nonzero > 1 - 1e-9))
    # A common code is not outlying, but it skews the column or squeezes the rest into a few bins.
    # Where nearly all bins are filled, not even an outlying value can lie beyond a wide gap.
    skewed = (found.high - mean > _SKEWED * (mean - found.low)) & (found.high > LEAST_CODE)
    stray = outlying.any(axis=0) | skewed
    enough = np.where(stray, 3 * N_BINS // 4, 3 * N_BINS // 8)
    filled, crowded = filled_bins(X if used.all() else X[used], which, ends, enough)
    crowded &= used.sum() >= FEW_VALUES + _LEAST_REPEATS
    return which[coded | ((filled < enough) & (stray | crowded))]


def find_limits(X: Any, found: Tally, used: Mask, categories: list[int]) -> Limits:
    """Return the limits of the variables X, judged on the ``used`` rows."""
    low, high, mean = found.low.copy(), found.high.copy(), found.mean.copy()
    std, limits = np.sqrt(found.variance), np.empty((2, 2, len(low)))
    limits[:] = [[-np.inf], [np.inf]]
    with np.errstate(all="ignore"):  # constant and empty columns, which get no limits
        suspects = np.array([j for j in _suspects(X, found, used) if j not in categories], np.intp)
        for j, cells in zip(suspects, nonzero_cells(X, suspects, used), strict=True):
            # Zeros are thinned out, once they are the median.
            zeros = np.zeros(min(int(used.sum()) - len(cells), len(cells) + 1))
            kept, limits[..., j] = _believable(np.append(cells, zeros))
            low[j], high[j], mean[j], std[j] = kept.min(), kept.max(), kept.mean(), kept.std()
        has_spread = (found.nonzero > 0.5) | (high == 1)
        tail = np.where(has_spread, np.maximum(high - mean, mean - low) / std, np.inf)
        reach = (high - low) * np.fmin(np.fmax(tail, _REACH[0]), _REACH[1])
        near, far = limits
        np.maximum(far[0], low - reach, out=far[0])
        np.minimum(far[1], high + reach, out=far[1])
        least, greatest = _near(low, high)
        np.maximum(near[0], np.maximum(least, far[0]), out=near[0])
        np.minimum(near[1], np.minimum(greatest, far[1]), out=near[1])
        real = _real(low, high, mean, std).clip(*far)
    free = ~(low < high)
    free[categories] = True
    limits[..., free] = real[:, free] = [[-np.inf], [np.inf]]
    return Limits(near=near, real=real, far=far)
