"""Contingency tables of binned columns. For speed, counts are 16-bit: at most 65,535 rows."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import void
from numba.extending import intrinsic, overload
from numpy import uint64
from numpy.typing import NDArray

from ..._numba import compiler
from ..._typing import Array, Floats

LANES = 32  # counts that one vector instruction adds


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

    A set of any columns is crossed with each of the first ``n_columns`` at once, by summing rows
    of their one-hot encoding, in which column j's levels begin at ``starts[j]``.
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

    def _tabulate(self, sets: NDArray[np.int64]) -> tuple[Floats, NDArray[np.uint16]]:
        n_states = np.where(sets < 0, 1, self.levels[sets]).prod(axis=1).max(initial=1)
        table = _aligned_zeros(n_states + 1, len(self._totals))
        sums = np.zeros((2, len(sets), len(self._totals)))
        data = self.codes, self.levels, self.modes, self._indicators, self._totals
        _cross_tabulate(np.ascontiguousarray(sets), *data, _xlogx(), self._scratch, table, *sums)
        return np.add.reduceat(sums, self.starts, axis=2), table[:-1, : self.n_levels]

    def joint_sums(self, sets: NDArray[np.int64]) -> Floats:
        """Summarise the joint table of each set (a row, padded with -1) and each column.

        The result (2, sets, columns) is the sum of c log c over counts c, and how many are not 0.
        """
        return self._tabulate(sets)[0]

    def pair_counts(self) -> Floats:
        """Return the counts of every level against every level."""
        tables = [self._tabulate(np.array([[j]]))[1] for j in range(self.n_columns)]
        return np.concat(tables).astype(np.float64)

    def triples(self) -> Floats:
        """Return ``joint_sums`` for every pair, as (2, p, p, p); a repeated index counts once."""
        (i, j), sums = np.triu_indices(self.n_columns), np.empty((2, *[self.n_columns] * 3))
        pairs = np.column_stack([i, np.where(i == j, -1, j)])
        sums[:, i, j] = sums[:, j, i] = self.joint_sums(pairs)
        return sums

    def g_tests(self) -> tuple[Floats, Floats]:
        """Return G statistics and degrees of freedom, of all columns by the first ``n_columns``."""
        p, both = self.n_columns, self.joint_sums(np.arange(len(self.codes))[:, None])[0]
        alone = np.array([_xlogx()[margin.astype(np.intp)].sum() for margin in self.margins])
        df = np.array([np.count_nonzero(margin) - 1.0 for margin in self.margins])
        return 2 * (both - alone[:, None] - alone[:p] + _xlogx()[self.n]), np.outer(df, df[:p])


@compiler("reassoc")
def _cross_tabulate(
    sets: Array,
    codes: Array,
    levels: Array,
    modes: Array,
    indicators: Array,
    totals: Array,
    xlogx: Array,
    scratch: Array,
    table: Array,
    sums: Array,
    filled: Array,
) -> None:
    """Count the joint states of each set of columns against every level of every column.

    For each set and level, ``sums`` gains the sum of c log c over the states, and ``filled`` the
    number of states seen. ``table`` is left holding the counts of the last set.
    """
    n_rows, width = uint64(indicators.shape[0]), uint64(indicators.shape[1])
    state, rows = scratch[0], scratch[1]
    for s in range(sets.shape[0]):
        n_states, modal = 1, 0
        for t in range(n_rows):
            state[t] = 0
        for m in range(sets.shape[1]):
            j = sets[s, m]
            if j >= 0:
                size, column = np.uint32(levels[j]), codes[j]
                for t in range(n_rows):
                    state[t] = state[t] * size + column[t]
                n_states, modal = n_states * levels[j], modal * levels[j] + modes[j]
        for c in range(uint64(n_states)):
            for k in range(width):
                table[c, k] = 0
        # Rows in the modal state, nearly all of them for rare codes, are found by subtraction.
        n_others = uint64(0)
        for t in range(n_rows):
            rows[n_others] = t
            n_others += uint64(state[t] != modal)
        for u in range(n_others):
            start, at = rows[u] * width, state[rows[u]] * width
            for k in range(uint64(0), width, uint64(LANES)):
                _add_lanes(table, at + k, indicators, start + k)
        rest = table[n_states]
        for k in range(width):
            rest[k] = totals[k]
        for c in range(uint64(n_states)):
            for k in range(width):
                rest[k] -= table[c, k]
        for k in range(width):
            table[uint64(modal), k] = rest[k]
        for c in range(uint64(n_states)):
            for k in range(width):
                sums[s, k] += xlogx[table[c, k]]
                filled[s, k] += table[c, k] > 0


def _add_lanes(target: Array, at: Any, source: Array, start: Any) -> None:
    """Add ``LANES`` 16-bit counts between flat offsets of two contiguous arrays.

    This body runs only where compiling is switched off, as by ``NUMBA_DISABLE_JIT``.
    """
    target.ravel()[at : at + LANES] += source.ravel()[start : start + LANES]


@intrinsic
def _add_vectors(typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """Do the work of :func:`_add_lanes` in one vector instruction.

    On rows this short, the checks of a loop that numba vectorises cost more than the additions.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(k: int) -> Any:
            array = context.make_array(signature.args[k])(context, builder, arguments[k])
            first = builder.gep(array.data, [arguments[k + 1]])
            return builder.bitcast(first, ir.VectorType(ir.IntType(16), LANES).as_pointer())

        old, new = (builder.load(address(k), align=2) for k in (0, 2))
        builder.store(builder.add(old, new), address(0), align=2)

    return void(target, at, source, start), generate


@overload(_add_lanes, inline="always", strict=False)
def _compile_add_lanes(target: Any, at: Any, source: Any, start: Any) -> Any:
    return lambda target, at, source, start: _add_vectors(target, at, source, start)  # type: ignore[call-arg]
