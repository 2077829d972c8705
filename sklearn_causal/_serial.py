"""Tell whether a sequence is smooth, or was sorted.

Put in the order of a column that gives it away, an outcome is one or the other.
"""

import numpy as np
from scipy.stats import rankdata

from ._typing import Floats

_SORTED = 0.8  # the least serial correlation of a table that was sorted in a few batches
# Noise steps back every other time. A sorted outcome does so only where a new site or batch begins.
_BATCH = 10


def serial_correlation(values: Floats) -> Floats:
    """Return von Neumann's estimate along the first axis, NaN aside; 0 where nothing varies."""
    known, steps = ~np.isnan(values), np.diff(values, axis=0)
    count = np.maximum(known.sum(axis=0), 1)
    variance = np.nansum((values - np.nansum(values, axis=0) / count) ** 2, axis=0) / count
    roughness = np.nansum(steps**2, axis=0) / np.maximum(np.sum(~np.isnan(steps), axis=0), 1)
    return np.where(roughness > 0, 1 - roughness / (2 * variance + 1e-300), 0)


def is_sorted(values: Floats) -> bool:
    """Tell whether values were sorted, up or down, as a whole or in a few batches."""
    ranks = rankdata(values)
    steps = np.diff(ranks)
    backward = min(np.flatnonzero(steps < 0), np.flatnonzero(steps > 0), key=len)
    batches = np.diff(backward, prepend=-1, append=len(steps))
    return bool(np.median(batches) >= _BATCH and serial_correlation(ranks) > _SORTED)
