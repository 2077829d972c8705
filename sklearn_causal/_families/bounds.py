"""Reads from an outcome's values what it can be: its bounds, and whether it is whole."""

import numpy as np

from .._typing import Floats

_ENOUGH = 20  # values; fewer may well all be positive by chance
_PILE, _RATING_PILE = 10, 3  # values at an end of the range; fewer do on a scale such as 1 to 5
_STEEPEST_TAIL = 0.2  # an open tail thins out faster than this, or else goes on


def _piles_up(last: int, before: int, pile: int = _PILE) -> bool:
    """Tell whether the values stop at the ``last`` step too abruptly for an open tail."""
    return last >= pile and last >= _STEEPEST_TAIL * before


def find_bounds(values: Floats) -> tuple[float, float]:
    """Return the bounds that the values show; infinite where they show none.

    A bound is never inside the values' range, so a wrong one cuts off about one value in as many
    as were seen.
    """
    levels, counts = np.unique(values, return_counts=True)
    least, most = float(levels[0]), float(levels[-1])
    if np.isin(levels, [0, 1]).all():  # also a yes/no outcome of which only one answer was seen
        return 0.0, 1.0
    if len(values) < _ENOUGH or len(levels) < 2:
        return -np.inf, np.inf
    if len(levels) == 2:
        return least, most
    pile = _RATING_PILE if least == 1 and most <= 10 and is_whole(levels) else _PILE
    lower = least if _piles_up(counts[0], counts[1], pile) else 0.0 if least >= 0 else -np.inf
    if _piles_up(counts[-1], counts[-2], pile):
        return lower, most
    for full in (1.0, 10.0, 100.0):  # a proportion, a rating or a percentage
        if least >= 0 and most <= full and not (full == 1 and is_whole(values)):
            before, last = np.histogram(values, full * np.array([0.9, 0.95, 1]))[0]
            if _piles_up(last, before) or (full == 1 and most > 0.8):
                return lower, full
    return lower, np.inf


def is_whole(values: Floats) -> bool:
    """Tell whether all values are whole numbers, and not just too large to have a fraction."""
    return bool(np.all((values == np.round(values)) & (np.abs(values) < 1e9)))
