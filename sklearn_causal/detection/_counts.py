"""Contingency tables of binned columns, and the likelihoods that they give."""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from .._typing import Array, Floats
from ._kernels import LANES, cross_tabulate

# Counts are 16-bit for speed, so a view of the data holds at most this many rows.
MAX_ROWS = 50_000


@functools.cache
def _xlogx() -> Floats:
    counts = np.arange(2.0**16)
    # On a binary grid sums are exact, so equal scores stay equal in any order of addition.
    return np.rint(counts * np.log(counts.clip(1)) * 2**20) / 2**20


def _aligned_zeros(n_rows: int, width: int) -> NDArray[np.uint16]:
    """Start on a cache line, so that no vector of counts straddles two."""
    buffer = np.zeros(n_rows * width + LANES, dtype=np.uint16)
    start = -buffer.ctypes.data // 2 % LANES
    return buffer[start : start + n_rows * width].reshape(n_rows, width)


class Counts:
    """Counts over ``codes`` (columns, rows), whose rows occur ``weight`` times each.

    Sets are crossed with the first ``n_columns`` columns; further columns may only be members.
    """

    def __init__(self, codes: NDArray[np.uint8], weight: NDArray[np.int64], n_columns: int) -> None:
        self.codes, self.n_columns, self.n = np.ascontiguousarray(codes), n_columns, weight.sum()
        mass = weight.astype(np.float64)
        self.margins = [np.bincount(column, mass) for column in codes]
        self.levels = np.array([len(margin) for margin in self.margins])
        self.modes = np.array([margin.argmax() for margin in self.margins])
        self.starts = np.append(0, self.levels[: n_columns - 1].cumsum())
        self.n_levels = self.levels[:n_columns].sum()
        width = -(-self.n_levels // LANES) * LANES
        self._indicators = _aligned_zeros(len(weight), width)
        rows, copies = np.arange(len(weight)) * width, weight.astype(np.uint16)
        for start, column in zip(self.starts, codes, strict=False):
            self._indicators.ravel()[rows + start + column] = copies
        self._totals = self._indicators.sum(axis=0, dtype=np.uint16)
        self._scratch = np.empty((2, len(weight) + 1), dtype=np.uint32)

    def _run(self, sets: NDArray[np.int64]) -> tuple[Floats, NDArray[np.uint16]]:
        n_states = np.where(sets < 0, 1, self.levels[sets]).prod(axis=1).max(initial=1)
        table = _aligned_zeros(n_states + 1, len(self._totals))
        sums = np.zeros((2, len(sets), len(self._totals)))
        data = self.codes, self.levels, self.modes, self._indicators, self._totals
        cross_tabulate(np.ascontiguousarray(sets), *data, _xlogx(), self._scratch, table, *sums)
        return np.add.reduceat(sums, self.starts, axis=2), table[:-1, : self.n_levels]

    def joined(self, sets: NDArray[np.int64]) -> Floats:
        """For each set (padded with -1) joined by each column: sum of c log c, and cells seen."""
        return self._run(sets)[0]

    def pair_tables(self) -> Floats:
        """Return the counts of every level against every level."""
        tables = [self._run(np.array([[j]]))[1] for j in range(self.n_columns)]
        return np.concat(tables).astype(np.float64)

    def triples(self) -> Floats:
        """Return ``joined`` for every pair, as (2, p, p, p); a repeated index counts once."""
        p = self.n_columns
        pairs = np.array(list(itertools.combinations_with_replacement(range(p), 2)))
        i, j = pairs.T
        sums = np.empty((2, p, p, p))
        sums[:, i, j] = sums[:, j, i] = self.joined(np.column_stack([i, np.where(i == j, -1, j)]))
        return sums

    def dependence(self, members: NDArray[np.int64]) -> tuple[Floats, ...]:
        """Return the G statistic and its degrees of freedom, for each member and each column."""
        both = self.joined(members[:, None])[0]
        alone = np.array([_xlogx()[margin.astype(np.intp)].sum() for margin in self.margins])
        free = np.array([np.count_nonzero(margin) - 1.0 for margin in self.margins])
        p = self.n_columns
        statistic = 2 * (both - alone[members, None] - alone[:p] + _xlogx()[self.n])
        return statistic, np.outer(free[members], free[:p])


def merge_rows(codes: NDArray[np.uint8], weight: Array) -> tuple[NDArray[np.uint8], Array]:
    """Merge equal rows into their total weight, in an order that only their content decides."""
    multipliers = np.random.default_rng(0).integers(2**64, size=len(codes), dtype=np.uint64)
    key = np.zeros(codes.shape[1], dtype=np.uint64)
    for multiplier, column in zip(multipliers, codes, strict=True):
        key += multiplier * column
    order = key.argsort()
    key = key[order]
    first = np.flatnonzero(np.append(True, key[1:] != key[:-1]))
    return codes.take(order[first], axis=1), np.add.reduceat(weight[order], first)


def thin_rows(
    label: NDArray[np.uint8], weight: Floats, limit: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Turn weights into whole copies, about ``limit`` at most, by systematic sampling.

    Whole weights within the limit stay as they are. Past it, the rarer class (1) is thinned less
    if it would otherwise keep under a tenth of the limit.
    """
    common, rare = np.bincount(label, weight, minlength=2)
    rare_kept = min(rare, limit * max(rare / (common + rare), 0.1))
    share = np.array([min(1.0, (limit - rare_kept) / common), rare_kept / rare])
    edges = np.floor((weight * share[label]).cumsum() + rng.uniform(0.01, 0.99))
    return np.diff(edges, prepend=0).astype(np.int64)
