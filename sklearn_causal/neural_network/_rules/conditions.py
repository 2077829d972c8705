"""The conditions that the search tries, each a sigmoid of one column."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..._typing import Floats
from .._squash import spread

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_MIN_ROWS = 5  # on each side of a threshold
_FEW_VALUES = 12
_STRAIGHT = 0.99  # a trend that is so correlated with its column is as good as a line


class Condition(NamedTuple):
    """``expit((x[column] - threshold) / width)``: a negative width means "below".

    An infinite width stands for a straight line.
    """

    column: int
    threshold: float
    width: float

    def negated(self) -> "Condition":
        return self._replace(width=-self.width)

    def met(self, values: Floats) -> Floats:
        """Return how far its column's values meet it. A line gets about a trend's variance."""
        if np.isinf(self.width):
            return (values - self.threshold) / (6 * values.std())
        return np.asarray(expit((values - self.threshold) / self.width))


Rule = tuple[Condition, ...]  # a conjunction


def _is_filled_flag(values: Floats) -> bool:
    """Tell whether a column holds 0 and 1, and its mean in place of gaps, which is no level."""
    between = values[(values != 0) & (values != 1)]
    if len(between) == 0 or np.ptp(between) > 0 or between[0] == 0.5:  # as in 0, 1 or 2, halved
        return False
    return bool(abs(between[0] - values.mean()) < 0.05 and np.ptp(values) == 1)


def sharp_conditions(column: int, values: Floats) -> list[Condition]:
    """Return a few steps to try for a column, each midway between two of its values."""
    values = values.round() if _is_filled_flag(values) else values
    levels, counts = np.unique(values, return_counts=True)
    below = counts.cumsum()[:-1]
    cuts = {int(np.abs(below - q * len(values)).argmin()) for q in _QUANTILES}
    if counts.max() > len(values) / 2:  # the first thing to ask of a code is whether it is there
        cuts |= {int(counts.argmax()) - 1, int(counts.argmax())} & set(range(len(below)))
    found = []
    for cut in sorted(cuts):
        if min(below[cut], len(values) - below[cut]) >= _MIN_ROWS:
            low, high = levels[cut : cut + 2]
            discrete = len(levels) <= _FEW_VALUES or counts[cut : cut + 2].max() > len(values) / 5
            width = (high - low) / 16 if discrete else 0.1 * spread(values)
            found.append(Condition(column, float(low + high) / 2, float(width)))
    return found


def plain_condition(trend: Condition, values: Floats) -> Condition:
    """Return a column's trend, or a straight line if the trend flattens a long tail."""
    straight = np.corrcoef(values, trend.met(values))[0, 1] > _STRAIGHT
    return trend if straight else trend._replace(width=np.inf)


def trend_condition(column: int, values: Floats) -> Condition:
    """Return the sigmoid closest to the column itself: a trend, or a step between two values."""
    low, high = values.min(), values.max()
    if np.all((values == low) | (values == high)) or _is_filled_flag(values):
        return Condition(column, float(low + high) / 2, float(high - low) / 16)
    unusual = values[values != np.median(values)]
    if len(unusual) < len(values) / 2:  # a count: the sigmoid spans its few values
        return Condition(column, float(np.median(unusual)), spread(values) / 3)
    return Condition(column, float(np.median(values)), 1.5 * spread(values))
