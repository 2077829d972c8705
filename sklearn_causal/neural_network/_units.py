"""Hypotheses as units: each is a product of sigmoid conditions on a few columns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .._typing import Floats, Indices
from .._underflow import allow_underflow
from ._rows import dense_chunks
from ._squash import spread

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_MIN_ROWS = 5  # on each side of a threshold
_FEW_VALUES = 12
# A condition wider than this share of its column's spread reads as a trend.
_GRADED = 0.3


class Condition(NamedTuple):
    """``expit((x[column] - threshold) / width)``: a negative width means "below"."""

    column: int
    threshold: float
    width: float

    def negated(self) -> "Condition":
        return self._replace(width=-self.width)


Unit = tuple[Condition, ...]


def columns_of(unit: Unit) -> tuple[int, ...]:
    """Return the unit's columns, in order."""
    return tuple(sorted(condition[0] for condition in unit))


@allow_underflow
def activations(block: Floats, units: list[Unit]) -> Floats:
    """Return, as (rows, units), how far each row meets all the conditions of each unit."""
    active = np.ones((len(block), len(units)), order="F")
    for k, unit in enumerate(units):
        for column, threshold, width in unit:
            active[:, k] *= expit((block[:, column] - threshold) / width)
    return active


def renumbered(units: list[Unit], numbers: Any) -> list[Unit]:
    """Return the units with ``numbers[j]`` in the place of each column j."""
    return [tuple(Condition(int(numbers[j]), *rest) for j, *rest in unit) for unit in units]


def used_columns(units: list[Unit]) -> Indices:
    """Return every column that some unit reads, in order."""
    return np.unique([condition[0] for unit in units for condition in unit]).astype(np.intp)


def activate(X: Any, units: list[Unit]) -> Floats:
    """Return the activations on any validated matrix, reading only the units' columns."""
    columns = used_columns(units)
    local = renumbered(units, dict(zip(columns, range(len(columns)), strict=True)))
    return np.vstack([activations(block, local) for block in dense_chunks(X, columns)])


def sharp_conditions(column: int, values: Floats) -> list[Condition]:
    """Return a few thresholds to try for a column, each midway between two of its values."""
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


def plain_condition(column: int, values: Floats) -> Condition:
    """Return the condition closest to the column itself: a trend, or a step between two values."""
    low, high = values.min(), values.max()
    if np.all((values == low) | (values == high)):
        return Condition(column, float(low + high) / 2, float(high - low) / 16)
    unusual = values[values != np.median(values)]
    if len(unusual) < len(values) / 2:  # a count: the sigmoid spans its few values
        return Condition(column, float(np.median(unusual)), spread(values) / 3)
    return Condition(column, float(np.median(values)), 1.5 * spread(values))


def describe(unit: Unit, names: NDArray[np.object_], spreads: dict[int, float]) -> str:
    """Put a unit into words."""
    words = []
    for column, threshold, width in unit:
        if abs(width) > _GRADED * spreads[column]:
            words.append(f"{'higher' if width > 0 else 'lower'} {names[column]}")
        else:
            # As many digits as the sigmoid's width can tell apart.
            digits = -int(np.floor(np.log10(4 * abs(width))))
            words.append(
                f"{names[column]} {'>' if width > 0 else '<'} {round(threshold, digits):zg}"
            )
    return " and ".join(words)
