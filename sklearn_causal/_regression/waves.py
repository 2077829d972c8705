"""Cycles in a column, such as the seasons in a date.

Over several cycles, no step or bend shows much, so a search for those alone would miss a strong
confounder. The periodogram of the residuals shows it at once.
"""

import numpy as np
from scipy import sparse

from .._typing import Floats, Indices
from .terms import Factor

_CYCLES = np.arange(2, 24, 1 / 8)  # over a column's range; fewer are left to the other shapes
_BINS = 192
_PER_CYCLE = 4  # the fewest distinct values that show a cycle
_KNOTS = 16  # in each cycle
_BASIS = np.exp(2j * np.pi * np.outer((np.arange(_BINS) + 0.5) / _BINS, _CYCLES))
N_WAVES = 2 * len(_CYCLES)  # about how many tests a column's cycles and phases amount to


class Waves:
    """The ``columns`` of the inputs that have enough values for a cycle, cut into equal bins."""

    def __init__(self, inputs: Floats, ordered: Floats) -> None:
        most = (1 + np.count_nonzero(np.diff(ordered), axis=1)) / _PER_CYCLE
        self.columns = np.flatnonzero(most > _CYCLES[0])
        self.shown = most[self.columns, None] >= _CYCLES
        self.ends = ordered[self.columns][:, [0, -1]]
        shares = (inputs[:, self.columns] - self.ends[:, 0]) / np.ptp(self.ends, axis=1)
        # Rounded, so that a value on the edge of a bin does not move with its unit.
        places = np.minimum((shares * _BINS).round(5).astype(np.intp), _BINS - 1)
        places += _BINS * np.arange(len(self.columns))
        self.in_bin = sparse.csc_array(
            (np.ones(places.size), places.ravel(), places.shape[1] * np.arange(len(inputs) + 1)),
            shape=(_BINS * len(self.columns), len(inputs)),
        )

    def best(self, residual: Floats, among: Indices) -> Factor | None:
        """Return the cosine, of one of the columns ``among``, that follows the residuals best."""
        if not (allowed := np.isin(self.columns, among)).any():
            return None
        spectra = (self.in_bin @ residual).reshape(-1, _BINS) @ _BASIS
        power = np.abs(spectra).round(6) * self.shown * allowed[:, None]
        k, frequency = np.unravel_index(power.argmax(), power.shape)
        shares = np.linspace(0, 1, int(_KNOTS * _CYCLES[frequency]) + 1)
        angles = 2 * np.pi * _CYCLES[frequency] * shares - np.angle(spectra[k, frequency])
        return int(self.columns[k]), np.interp(shares, [0, 1], self.ends[k]), np.cos(angles)
