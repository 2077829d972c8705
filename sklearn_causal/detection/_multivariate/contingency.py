"""Contingency tables of binned columns. For speed, counts are 16-bit: at most 65,535 rows."""

import functools

import numpy as np
from numpy.typing import NDArray

from ..._typing import Floats, Indices
from .counting import LANES, count_levels, count_pairs, sum_families, sum_pairs, sum_triples


@functools.cache
def _xlogx() -> Floats:
    counts = np.arange(2.0**16)
    # Multiples of a power of two add exactly, so equal scores stay equal in any order of addition.
    return np.rint(counts * np.log(counts.clip(1)) * 2**20) / 2**20


def _aligned_zeros(n_rows: int, width: int) -> NDArray[np.uint16]:
    """Start on a cache line, so that no vector of counts straddles two."""
    buffer = np.zeros(n_rows * width + LANES, dtype=np.uint16)
    start = -buffer.ctypes.data // 2 % LANES
    return buffer[start : start + n_rows * width].reshape(n_rows, width)


class Contingency:
    """Counts over ``codes`` (columns, rows), whose rows occur ``weight`` times each.

    Any columns are crossed with each of the first ``n_columns`` at once. A joint table is returned
    as its *sums*, along a leading axis: that of c log c over its counts c, and how many are not 0.

    Attributes
    ----------
    starts : ndarray of shape (n_columns,)
        Where the levels of each of those columns begin, if all their levels are laid end to end.
    pair_counts : ndarray
        The counts of each of those levels against each.
    """

    def __init__(self, codes: NDArray[np.uint8], weight: NDArray[np.int64], n_columns: int) -> None:
        self.codes, self.n_columns, self.n = np.ascontiguousarray(codes), n_columns, weight.sum()
        copies, self.levels = weight.astype(np.uint16), codes.max(axis=1).astype(np.intp) + 1
        self._margins = count_levels(self.codes, weight, self.levels.max())
        self.modes, self._starts = self._margins.argmax(axis=1), np.append(0, self.levels.cumsum())
        self.starts, n_levels = self._starts[:n_columns], self._starts[n_columns]
        width = -(-n_levels // LANES) * LANES
        self._indicators = _aligned_zeros(len(weight), width)
        self._data = self._starts, self.modes, self._indicators
        pairs = _aligned_zeros(self._starts[-1], width)
        self._totals = np.zeros(width, np.uint16)
        exists = np.arange(self.levels.max()) < self.levels[:, None]
        self._totals[:n_levels] = self._margins[exists][:n_levels]
        count_pairs(self.codes, copies, n_columns, *self._data, self._totals, pairs)
        self._pairs, self.pair_counts = pairs, pairs[:n_levels, :n_levels]

    def family_sums(self, child: Indices, parents: Indices) -> Floats:
        """Return the sums of each row of parents (padded with -1) with each column.

        The result (2, 2, families, columns) has first those with the child, then those without.
        """
        families = np.column_stack([child, parents])
        n_states = np.where(families < 0, 1, self.levels[families]).prod(axis=1).max(initial=1)
        table = _aligned_zeros(n_states, len(self._totals))
        sums = np.zeros((2, 2, len(child), self.n_columns))
        sum_families(families, self.codes, *self._data, self._totals, _xlogx(), table, sums)
        return sums

    def triples(self) -> Floats:
        """Return the sums of any three columns, as (2, p, p, p); a repeated index counts once."""
        p = self.n_columns
        table = _aligned_zeros(self.levels[:p].max() ** 2, len(self._totals))
        sums = np.zeros((2, p, p, p))
        sum_triples(self.codes, *self._data, self._pairs, _xlogx(), table, sums)
        return sums.reshape(2, -1).take(_sorted_places(p), axis=1)

    def g_tests(self) -> tuple[Floats, Floats]:
        """Return G statistics and degrees of freedom, of all columns by the first ``n_columns``."""
        p, sums = self.n_columns, np.zeros((len(self.codes), 2, self.n_columns))
        sum_pairs(self._pairs, self._starts, _xlogx(), sums)
        both = sums[:, 0]
        alone, df = _xlogx()[self._margins].sum(axis=1), np.count_nonzero(self._margins, 1) - 1.0
        return 2 * (both - alone[:, None] - alone[:p] + _xlogx()[self.n]), np.outer(df, df[:p])


@functools.cache
def _sorted_places(p: int) -> Indices:
    """Return, for each cell of a cube, the flat place of the cell with its indices in order."""
    return np.tensordot([p * p, p, 1], np.sort(np.indices((p, p, p)), axis=0), 1)
