"""The compiled loops of the multivariate detector. They allocate nothing, so they compile fast."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import void
from numba.extending import intrinsic, overload
from numpy import uint64

from .._numba import compiler
from .._typing import Array

LANES = 32


_compiled = compiler("reassoc")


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


@_compiled
def locate(values: Array, column: Array, positions: Array) -> None:
    """Find each entry among sorted values; NaN goes past the end.

    Unlike ``np.searchsorted`` it has no branch to mispredict, and is several times faster.
    """
    for t in range(len(column)):
        positions[t] = 0
    remaining = len(values)
    while remaining:
        half = (remaining + 1) // 2
        for t in range(len(column)):
            positions[t] += half * (not values[uint64(positions[t] + half - 1)] >= column[t])
        remaining -= half


@_compiled
def cross_tabulate(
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

    A set is a row of ``sets``, padded with -1. For each set and level, ``sums`` gains the sum of
    c log c over the states, and ``filled`` the number of states seen. ``table`` is left holding
    the counts of the last set.
    """
    n_rows, width = uint64(indicators.shape[0]), uint64(indicators.shape[1])
    state, rows = scratch[0], scratch[1]
    for s in range(sets.shape[0]):
        n_states, usual = 1, 0
        for t in range(n_rows):
            state[t] = 0
        for m in range(sets.shape[1]):
            j = sets[s, m]
            if j >= 0:
                size, column = np.uint32(levels[j]), codes[j]
                for t in range(n_rows):
                    state[t] = state[t] * size + column[t]
                n_states, usual = n_states * levels[j], usual * levels[j] + modes[j]
        for c in range(uint64(n_states)):
            for k in range(width):
                table[c, k] = 0
        # Rows in the usual state, nearly all of them for rare codes, are found by subtraction.
        n_unusual = uint64(0)
        for t in range(n_rows):
            rows[n_unusual] = t
            n_unusual += uint64(state[t] != usual)
        for u in range(n_unusual):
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
            table[uint64(usual), k] = rest[k]
        for c in range(uint64(n_states)):
            for k in range(width):
                sums[s, k] += xlogx[table[c, k]]
                filled[s, k] += table[c, k] > 0


@_compiled
def resample_orders(
    orders: Array,
    parents: Array,
    scores: Array,
    starts: Array,
    temperatures: Array,
    noise: Array,
    chosen: Array,
) -> None:
    """Run Gibbs sweeps over causal orders, each order being worth its best graph.

    The candidate families of node v, best first, begin at ``starts[v]``: ``parents`` holds bit
    masks, and ends with the empty set. ``noise`` is Gumbel, of shape (chains, sweeps, p, p).
    ``chosen`` is left holding the family of each node in each chain.
    """
    n_chains, p = orders.shape
    for chain in range(n_chains):
        order, family = orders[chain], chosen[chain]
        for sweep in range(len(temperatures)):
            for v in range(p):
                # Move v to the end, then walk it forward, noting the best perturbed score.
                bit, kept = 1 << v, 0
                for place in range(p):
                    if order[place] != v:
                        order[kept] = order[place]
                        kept += 1
                barred, own, others, best, best_place = bit, starts[v], 0.0, -np.inf, 0
                for place in range(p - 1, -1, -1):
                    if place < p - 1:
                        u = order[place]
                        barred |= 1 << u
                        while parents[own] & barred:
                            own += 1
                        k = starts[u]
                        while parents[k] & barred & ~bit:
                            k += 1
                        others += scores[k]
                        while parents[k] & barred:
                            k += 1
                        others -= scores[k]
                    value = (scores[own] + others) / temperatures[sweep]
                    value += noise[chain, sweep, v, place]
                    if value > best:
                        best, best_place = value, place
                for place in range(p - 1, best_place, -1):
                    order[place] = order[place - 1]
                order[best_place] = v
        barred = 0
        for place in range(p - 1, -1, -1):
            u = order[place]
            barred |= 1 << u
            k = starts[u]
            while parents[k] & barred:
                k += 1
            family[u] = k
