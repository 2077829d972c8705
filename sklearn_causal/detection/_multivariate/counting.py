"""The compiled loops of `contingency`. Counts are 16-bit, and a row of them is added at once.

``indicators`` is the one-hot encoding of the rows times their weights, so the sum of some of its
rows is their count at every level of every column. Rows at a column's mode, nearly all of them for
a rare code, are never added: their counts are found by subtraction.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import void
from numba.extending import intrinsic, overload
from numpy import uint64

from ..._numba import compiler
from ..._typing import Array

LANES = 32  # counts that one vector instruction adds
_BLOCK = 512  # rows whose indicators stay in the cache together

_compiled = compiler("reassoc")


@_compiled
def look_up(tables: Array, codes: Array) -> Array:
    """Replace each code (columns, rows) by its entry in its column's table."""
    found = np.empty(codes.shape, tables.dtype)
    for j in range(len(codes)):
        for t in range(codes.shape[1]):
            found[j, t] = tables[j, codes[j, t]]
    return found


@_compiled
def count_levels(codes: Array, copies: Array, n_levels: int) -> Array:
    """Sum the rows' copies at each level of each column."""
    margins = np.zeros((len(codes), n_levels), np.int64)
    for t in range(len(copies)):  # by rows, so that no addition waits for the one before
        for j in range(len(codes)):
            margins[j, codes[j, t]] += copies[t]
    return margins


@_compiled
def count_pairs(
    codes: Array,
    copies: Array,
    n_columns: int,
    starts: Array,
    modes: Array,
    indicators: Array,
    totals: Array,
    pairs: Array,
) -> None:
    """Fill the ``indicators`` of the first columns, and a row of ``pairs`` for every level."""
    rows, states = np.empty((2, _BLOCK + 1), np.uint32)
    for first in range(0, len(copies), _BLOCK):
        last = min(first + _BLOCK, len(copies))
        for j in range(n_columns):
            for t in range(uint64(first), uint64(last)):
                indicators[t, uint64(starts[j]) + codes[j, t]] = copies[t]
        for j in range(len(codes)):
            n = uint64(0)
            for t in range(uint64(first), uint64(last)):
                rows[n], states[n] = t, starts[j] + codes[j, t]
                n += uint64(codes[j, t] != modes[j])
            _add_rows(pairs, states, indicators, rows, n, 0)
    for j in range(len(codes)):
        _put_rest(pairs, starts[j], 1, starts[j + 1] - starts[j], modes[j], totals, 0)


@_compiled
def sum_pairs(pairs: Array, starts: Array, xlogx: Array, sums: Array) -> None:
    """Fill ``sums[i, :, j]``, as `_sum_up` does."""
    for i in range(len(sums)):
        _sum_up(pairs[starts[i] :], starts[i + 1] - starts[i], starts, 0, xlogx, sums[i])


@_compiled
def sum_triples(
    codes: Array,
    starts: Array,
    modes: Array,
    indicators: Array,
    pairs: Array,
    xlogx: Array,
    table: Array,
    sums: Array,
) -> None:
    """Fill ``sums[:, i, j, k]`` for i <= j <= k, as `_sum_up` does."""
    p, n_rows = sums.shape[1], codes.shape[1]
    off_mode, rows, states = np.empty((3, n_rows + 1), np.uint32)
    for i in range(p):
        n_off = uint64(0)
        for t in range(uint64(n_rows)):
            off_mode[n_off] = t
            n_off += uint64(codes[i, t] != modes[i])
        for j in range(i, p):
            height, size, first = starts[i + 1] - starts[i], starts[j + 1] - starts[j], starts[j]
            n, of_i, of_j, mode = uint64(0), codes[i], codes[j], modes[j]
            for u in range(n_off):
                t = off_mode[u]
                rows[n], states[n] = t, of_i[t] * size + of_j[t]
                n += uint64(of_j[t] != mode)
            _clear(table, height * size)
            _add_rows(table, states, indicators, rows, n, first - first % LANES)
            for a in range(height):
                if a != modes[i]:
                    _put_rest(table, a * size, 1, size, mode, pairs[starts[i] + a], first)
            for b in range(size):
                _put_rest(table, b, size, height, modes[i], pairs[first + b], first)
            _sum_up(table, height * size, starts, j, xlogx, sums[:, i, j])


@_compiled
def sum_families(
    families: Array,
    codes: Array,
    starts: Array,
    modes: Array,
    indicators: Array,
    totals: Array,
    xlogx: Array,
    table: Array,
    sums: Array,
) -> None:
    """Fill ``sums[0, :, f]`` for each family, and ``sums[1, :, f]`` without its first column.

    A family is a row of column numbers, padded with -1.
    """
    n_rows = uint64(codes.shape[1])
    rows, states = np.empty((2, codes.shape[1] + 1), np.uint32)
    for f in range(len(families)):
        n_states, modal = 1, 0
        for t in range(n_rows):
            states[t] = 0
        for j in families[f]:
            if j >= 0:
                size, column = starts[j + 1] - starts[j], codes[j]
                for t in range(n_rows):
                    states[t] = states[t] * np.uint32(size) + column[t]
                n_states, modal = n_states * size, modal * size + modes[j]
        n = uint64(0)
        for t in range(n_rows):
            state = states[t]
            rows[n], states[n] = t, state
            n += uint64(state != modal)
        _clear(table, n_states)
        _add_rows(table, states, indicators, rows, n, 0)
        _put_rest(table, 0, 1, n_states, modal, totals, 0)
        _sum_up(table, n_states, starts, 0, xlogx, sums[0, :, f])
        child, width = families[f, 0], table.shape[1]
        n_left = n_states // (starts[child + 1] - starts[child])
        for c in range(n_left, n_states):
            for k in range(0, width, LANES):
                _add_lanes(table, c % n_left * width + k, table, c * width + k)
        _sum_up(table, n_left, starts, 0, xlogx, sums[1, :, f])


@_compiled
def _clear(table: Array, n_states: int) -> None:
    cells = table.reshape(-1)
    for k in range(uint64(n_states * table.shape[1])):
        cells[k] = 0


@_compiled
def _add_rows(
    table: Array, states: Array, indicators: Array, rows: Array, n: Any, first: int
) -> None:
    """Add the first n of some rows to their states' counts, from the level ``first`` on."""
    width = uint64(indicators.shape[1])
    for u in range(n):
        start, at = rows[u] * width, states[u] * width
        for k in range(uint64(first), width, uint64(LANES)):
            _add_lanes(table, at + k, indicators, start + k)


@_compiled
def _put_rest(
    table: Array, start: int, step: int, n: int, mode: int, total: Array, first: int
) -> None:
    """Give one of n evenly spaced states the counts that the others leave of their total."""
    rest = table[start + mode * step]
    for k in range(uint64(first), uint64(len(rest))):
        rest[k] = total[k]
    for c in range(n):
        if c != mode:
            other = table[start + c * step]
            for k in range(uint64(first), uint64(len(rest))):
                rest[k] -= other[k]


@_compiled
def _sum_up(
    table: Array, n_states: int, starts: Array, first: int, xlogx: Array, out: Array
) -> None:
    """For each column from ``first`` on, sum c log c over its counts c, and count those above 0."""
    begin, end = uint64(starts[first]), uint64(starts[out.shape[1]])
    total, filled = np.zeros(end), np.zeros(end, np.uint16)
    for c in range(uint64(n_states)):
        seen = np.uint16(0)
        for k in range(begin, end):
            filled[k] += table[c, k] > 0
            seen |= table[c, k]
        if seen:
            for k in range(begin, end):
                total[k] += xlogx[table[c, k]]
    for j in range(first, out.shape[1]):
        own, n_filled = 0.0, 0
        for k in range(uint64(starts[j]), uint64(starts[j + 1])):
            own, n_filled = own + total[k], n_filled + filled[k]
        out[0, j], out[1, j] = own, n_filled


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
