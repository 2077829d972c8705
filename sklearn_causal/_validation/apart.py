"""Values that stand apart from the rest of their column, and so get a coefficient of their own.

A body mass index of 0 means "missing", but 0 hours of work is real. So it is with a -1 or a 9 at
the end of a scale. A cluster of very high values may be in other units, or the sickest patients.
Nothing in a table settles which, so each is a level of its own: the other rows give the slope, and
the level's own rows give its effect. That is right either way. The constants were checked with
benchmarks/wild_cells.py.
"""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._parts import part
from .._typing import Array, Floats, Indices
from .tally import Tally, nonzero_cells
from .variables import Stretch, dense_columns, with_gaps

_MOST_VARIATION = 1.5  # standard deviation over mean; more skewed values come close to zero
_LEAST_VALUES = 15  # a column with fewer may hold doses or grades
_LEAST_SHARE = 0.3  # of the rows; a column with fewer values is a rare code or drug
_EMPTY = 0.06  # the share of the way from zero to the median that must be all but empty
_STEPS = 3  # and the number of the column's own steps, since a count goes from 0 to 1 in one
_LOWEST = 0.2  # the share of the other values that make their lower tail
_TREND = 3.0  # a z-score


@part
class Apart:
    """For each level: its variable, its least and greatest value, and its share of the rows."""

    variable: Indices
    low: Floats
    high: Floats
    share: Floats

    @classmethod
    def of(cls, stretches: list[Stretch], X: Any, weight: Floats) -> Self:
        """Make a level of each stretch of the variables X."""
        variable, low, high = np.array(sorted(stretches)).reshape(-1, 3).T
        share = np.empty(len(low))
        for k, j in enumerate(variable := variable.astype(np.intp)):
            column = dense_columns(X, [j])[:, 0]
            inside = (low[k] <= column) & (column <= high[k])
            share[k] = weight @ inside / (weight @ ~np.isnan(column))
        return cls(variable=variable, low=low, high=high, share=share)

    def names(self, variables: NDArray[np.object_]) -> list[str]:
        """Name the levels, as in ``bmi=0`` and ``crp>250``."""
        ends = [
            f"={low:g}" if low == high else f">{low:g}" if low > -np.inf else f"<{high:g}"
            for low, high in zip(self.low, self.high, strict=True)
        ]
        return [f"{name}{end}" for name, end in zip(variables[self.variable], ends, strict=True)]

    def split(self, X: Any) -> tuple[Any, Array]:
        """Return X with NaN in the levels' cells, and a column for each level that marks them."""
        if not len(self.variable):
            return X, np.empty((X.shape[0], 0), X.dtype)
        values = dense_columns(X, self.variable)
        inside = (self.low <= values) & (values <= self.high)
        rows, level = inside.nonzero()
        marks = np.where(np.isnan(values), self.share, inside).astype(X.dtype)
        return with_gaps(X, rows, self.variable[level]), marks


def zeros_apart(X: Any, found: Tally, labels: Array, weight: Floats) -> list[int]:
    """Return the variables whose zeros lie below an empty stretch, and off the outcome's trend."""
    if found.low.all():
        return []
    columns = _mostly_positive(found)
    return [
        j
        for j, cells in zip(columns.tolist(), nonzero_cells(X, columns, weight > 0), strict=True)
        if _ends_above_zero(cells) and _breaks_a_trend(dense_columns(X, [j])[:, 0], labels, weight)
    ]


def warn_of_values(apart: Apart, variables: NDArray[np.object_]) -> None:
    """Say which single values stand apart, since ``coef_`` alone does not show it."""
    single = apart.low == apart.high
    if len(codes := np.compress(single & (apart.low != 0), apart.names(variables))):
        warnings.warn(
            f"The values {codes[:5].tolist()} may be codes, and get a coefficient of their own. It "
            "is in a lasso's summary(), not in coef_. If they mean missing, make them NaN.",
            UserWarning,
            stacklevel=2,
        )
    if len(names := variables[apart.variable[single & (apart.low == 0)]]):
        warnings.warn(
            f"The zeros of {len(names):,} column(s) lie off the trend of the other values, and get "
            f"a coefficient of their own: {names[:5].tolist()}. It is in a lasso's summary(), not "
            "in coef_. If they mean missing, make them NaN.",
            UserWarning,
            stacklevel=2,
        )


def _mostly_positive(found: Tally) -> Indices:
    """Pick the columns that have zeros, and otherwise positive values that may lie well above."""
    which = np.flatnonzero((found.low == 0) & (found.nonzero > _LEAST_SHARE))
    # The squared mean and the variance of the other values, if each were multiplied by their
    # share of the rows.
    with np.errstate(over="ignore", invalid="ignore"):  # a column too large to square is not picked
        square = found.mean[which] ** 2
        variance = (found.variance[which] + square) * found.nonzero[which] - square
        varies = variance > 1e-6 * square  # which a flag's other values do not
        return which[varies & (variance < _MOST_VARIATION**2 * square)]


def _ends_above_zero(values: Floats) -> bool:
    if np.count_nonzero(values == np.fmin.reduce(values)) > _LOWEST * len(values):
        return False  # a count of a code, which is not worth sorting
    values = np.sort(values[values > 0])
    steps = np.diff(values)
    if np.count_nonzero(steps) + 1 < _LEAST_VALUES:
        return False
    # The second of a thousand values stands for the least, so that a slip does not decide.
    least, median = np.quantile(values, [0.001, 0.5])
    step = np.median(steps[(steps > 0) & (values[:-1] >= least)][:3])
    return bool(least > max(_EMPTY * median, _STEPS * step))


def _breaks_a_trend(column: Floats, labels: Array, weight: Floats) -> bool:
    """Tell whether some label has a clear trend in the column, which turns back at its zeros."""
    zero, rest = column == 0, column > 0
    x, w, y = column[rest], weight[rest], 1.0 * labels
    lowest = rest & (column <= np.quantile(x[w > 0], _LOWEST))
    centred = y[:, rest] - np.average(y[:, rest], axis=1, weights=w)[:, None]
    spread = np.sqrt(np.average(centred**2, axis=1, weights=w)) + 1e-300
    x = np.log(x) - np.average(np.log(x), weights=w)  # so that a long tail does not set the trend
    trend = centred @ (w * x) / (spread * np.sqrt(w @ x**2))
    at_zero, at_lowest = (np.average(y[:, r], axis=1, weights=weight[r]) for r in (zero, lowest))
    return bool(np.any(np.sign(at_zero - at_lowest) * trend > _TREND))
