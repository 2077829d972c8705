"""The solver's compiled loops. They see arrays and numbers, and allocate nothing.

A sparse matrix arrives as the tuple ``(data, rows, starts, shift, gain)``: its CSC arrays, and for
each column the map ``(value - shift) * gain`` that standardises its stored values. A dense one
arrives standardised, with a row for each column. Indices are unsigned, which spares every access
numba's test for a negative one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, uint64
from numpy.typing import NDArray

Array = NDArray[Any]
Csc = tuple[Array, Array, Array, Array, Array]


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    # Not all of fastmath, which would assume that no value is infinite.
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # numba can write neither beside the package nor in the user's home
        return njit(nogil=True, **options)(function)


@_compiled
def logistic_terms(
    z: Array, tail: Array, softplus: Array, y: Array, weight: Array, residual: Array, h: Array
) -> float:
    """Fill in the loss's two derivatives and return it, given exp(-|z|) and log(1 + that)."""
    loss = 0.0
    for i in range(len(z)):
        likely = 1.0 / (1.0 + tail[i])
        sign = 1.0 - 2.0 * y[i]
        mistake = sign * z[i]
        loss += weight[i] * (softplus[i] + (mistake if mistake > 0 else 0.0))
        residual[i] = weight[i] * sign * (likely if mistake > 0 else tail[i] * likely)
        h[i] = weight[i] * tail[i] * likely * likely
    return loss


@_compiled
def gram_sweeps(
    H: Array, damping: Array, slope: Array, bound: Array, v: Array, n: int, share: float, eps: float
) -> bool:
    """Run up to n sweeps of coordinate descent in place; True if the last gained next to nothing."""
    total = 0.0
    for _ in range(n):
        gained = 0.0
        for a in range(len(v)):
            curvature = H[a, a] + damping[a]
            pull = v[a] * curvature - slope[a]
            excess = abs(pull) - bound[a]
            new = np.copysign(excess, pull) / curvature if excess > 0 else 0.0
            step = new - v[a]
            if step != 0:
                v[a] = new
                gained += step * step * curvature
                slope[a] += step * damping[a]
                for b in range(len(v)):
                    slope[b] += step * H[a, b]
        total += gained
        if gained <= share * total + eps:
            return True
    return False


@_compiled
def dense_standardise(
    source: Array, weight: Array, anchor: int, buffer: Array, out: Array, moments: Array
) -> None:
    """Write standardised columns to out, and each one's mean, deviation and reach to moments."""
    total = 0.0
    for i in range(len(weight)):
        total += weight[i]
    for j in range(len(source)):
        # Measured from one of its own values, a constant column has a variance of exactly zero.
        origin, first, second, third = np.float64(source[j, anchor]), 0.0, 0.0, 0.0
        for i in range(len(weight)):
            buffer[i] = source[j, i] - origin
            first += weight[i] * buffer[i]
        first /= total
        for i in range(len(weight)):
            x = buffer[i] - first
            second += weight[i] * x * x
        std = np.sqrt(second / total)
        gain = 1.0 / std if std > 0 else 0.0
        for i in range(len(weight)):
            x = (buffer[i] - first) * gain
            out[j, i] = x
            third += weight[i] * x * x * abs(x)
        moments[0, j], moments[1, j], moments[2, j] = origin + first, std, third / total


@_compiled
def dense_dots(columns: Array, chosen: Array, u: Array, out: Array) -> None:
    for a in range(len(chosen)):
        j, dot = chosen[a], 0.0
        for i in range(len(u)):
            dot += columns[j, i] * u[i]
        out[a] = dot


@_compiled
def dense_add(columns: Array, chosen: Array, v: Array, z: Array) -> None:
    for a in range(len(chosen)):
        j, step = chosen[a], v[a]
        for i in range(len(z)):
            z[i] += step * columns[j, i]


@_compiled
def dense_weigh(
    columns: Array, chosen: Array, centre: Array, first: int, root: Array, out: Array
) -> None:
    """Centre the chosen columns from row ``first`` on, and multiply each row by its root."""
    for a in range(len(chosen)):
        j, middle = chosen[a], centre[a]
        for i in range(uint64(len(root))):
            out[a, i] = (columns[j, uint64(first) + i] - middle) * root[i]


@_compiled
def sparse_moments(
    data: Array, rows: Array, starts: Array, weight: Array, uniform: bool, out: Array
) -> None:
    """Write each column's shift and, about it, the weighted sums of x, x**2 and |x|**3.

    The last row is the plain sum of x**2. Only a column stored for every row that counts can be
    shifted and stay sparse, and only such a column can lie far from zero for its spread.
    """
    counted = 0
    for i in range(len(weight)):
        counted += weight[i] > 0
    for j in range(len(starts) - 1):
        start, end = uint64(starts[j]), uint64(starts[j + 1])
        shift, first, second, third, plain = 0.0, 0.0, 0.0, 0.0, 0.0
        if end - start >= counted:
            missing = counted
            for k in range(start, end):
                if weight[rows[k]] > 0:
                    missing, shift = missing - 1, np.float64(data[k])
            shift = 0.0 if missing else shift
        for k in range(start, end):
            x, w = data[k] - shift, 1.0 if uniform else weight[rows[k]]
            first += w * x
            second += w * x * x
            third += w * x * x * abs(x)
            plain += x * x
        out[0, j], out[1, j], out[2, j], out[3, j], out[4, j] = shift, first, second, third, plain


@_compiled
def sparse_dots(matrix: Csc, chosen: Array, u: Array, power: int, out: Array) -> None:
    """Multiply u by the chosen columns, or by their squares if power is 2."""
    data, rows, starts, shift, gain = matrix
    for a in range(len(chosen)):
        j, dot = chosen[a], 0.0
        for k in range(uint64(starts[j]), uint64(starts[j + 1])):
            x = data[k] - shift[j]
            dot += (x * x if power == 2 else x) * u[rows[k]]
        out[a] = dot * (gain[j] * gain[j] if power == 2 else gain[j])


@_compiled
def sparse_add(matrix: Csc, chosen: Array, v: Array, z: Array) -> None:
    data, rows, starts, shift, gain = matrix
    for a in range(len(chosen)):
        j = chosen[a]
        step, origin = v[a] * gain[j], shift[j]
        for k in range(uint64(starts[j]), uint64(starts[j + 1])):
            z[rows[k]] += step * (data[k] - origin)


@_compiled
def sparse_gram(
    matrix: Csc,
    chosen: Array,
    root: Array,
    cursor: Array,
    count: Array,
    places: Array,
    values: Array,
    lower: Array,
) -> None:
    """Add the lower triangle of the chosen columns' Gram matrix, with rows multiplied by root.

    Rows are gathered a few hundred at a time into ``places`` and ``values``, which stay in cache.
    """
    data, rows, starts, shift, gain = matrix
    for first in range(0, len(root), len(count)):
        last = min(first + len(count), len(root))
        for a in range(len(chosen)):
            j, k = chosen[a], uint64(cursor[a])
            end, origin, factor = uint64(starts[j + 1]), shift[j], gain[j]
            while k < end and rows[k] < uint64(last):
                i = rows[k] - uint64(first)
                slot = count[i]
                places[i, slot], values[i, slot] = a, (data[k] - origin) * factor * root[rows[k]]
                count[i] = slot + 1
                k += uint64(1)
            cursor[a] = k
        for i in range(last - first):
            for k in range(uint64(count[i])):
                a, x = places[i, k], values[i, k]
                for m in range(k + uint64(1)):
                    lower[a, places[i, m]] += x * values[i, m]
            count[i] = 0


@_compiled
def sparse_sweep(
    matrix: Csc,
    chosen: Array,
    visit: Array,
    h: Array,
    u: Array,
    totals: Array,
    terms: Array,
    v: Array,
    start: Array,
    measure: bool,
    eps: float,
) -> float:
    """Run one sweep of coordinate descent straight on the columns, and return what it gained.

    ``u`` is the quadratic model's residual, and ``totals`` holds the sums of h and u. The rows of
    ``terms`` are, for each column: its bound and its reach, which are given; its centre, curvature
    and damping, which are found if ``measure``; and the gain of its latest move.
    """
    data, rows, starts, shift, gain = matrix
    gained = 0.0
    for a in visit:
        j, bound, dot = chosen[a], terms[0, a], 0.0
        begin, end, origin = uint64(starts[j]), uint64(starts[j + 1]), shift[j]
        if measure:
            first, second = 0.0, 0.0
            for k in range(begin, end):
                i, x = rows[k], data[k] - origin
                first += x * h[i]
                second += x * x * h[i]
                dot += x * u[i]
            first, second = first * gain[j], second * gain[j] * gain[j]
            terms[2, a] = first / totals[0]
            terms[3, a] = abs(second - first * terms[2, a]) + 1e-10 * second + 1e-30
        else:
            for k in range(begin, end):
                dot += (data[k] - origin) * u[rows[k]]
        slope = dot * gain[j] - terms[2, a] * totals[1]
        if measure:
            off = abs(slope + np.copysign(bound, v[a])) if v[a] != 0 else abs(slope) - bound
            terms[4, a] = terms[1, a] * off if off > 0 else 0.0
        slope += terms[4, a] * (v[a] - start[a])
        curvature = terms[3, a] + terms[4, a]
        pull = v[a] * curvature - slope
        excess = abs(pull) - bound
        new = np.copysign(excess, pull) / curvature if excess > 0 else 0.0
        step = new - v[a]
        terms[5, a] = bound * (abs(v[a]) - abs(new)) - step * (slope + step * curvature / 2)
        # A move must be worth its pass over the column, unless it ends on zero.
        if step != 0 and (new == 0 or terms[5, a] > eps * (end - begin)):
            gained += terms[5, a]
            v[a] = new
            totals[1] += step * terms[2, a] * totals[0]
            step *= gain[j]
            for k in range(begin, end):
                u[rows[k]] += step * (data[k] - origin) * h[rows[k]]
    return gained
