"""The solver's compiled loops. They see arrays and numbers, and allocate nothing.

Columns arrive standardised: sparse ones as the CSC arrays ``(data, rows, starts)``, dense ones as
the rows of an array. Indices are unsigned, which spares every access numba's test for a negative.
"""

import numpy as np
from numba import uint64

from ..._numba import compiler
from ..._typing import Array

Csc = tuple[Array, Array, Array]


_compiled = compiler("reassoc", "contract", "nsz")


@_compiled
def minus_abs(z: Array, weight: Array, out: Array) -> bool:
    """Write ``-min(|z|, 40)`` to out, and say whether every weight is 1."""
    n_other = 0
    for i in range(len(z)):
        out[i] = -40.0 if abs(z[i]) > 40 else -abs(z[i])
        n_other += weight[i] != 1
    return n_other == 0


@_compiled
def sum_log1p(values: Array) -> float:
    """Sum ``log(1 + x)`` over values up to 1, with one logarithm for a product of many factors."""
    total = 0.0
    for first in range(0, len(values), 1000):  # 2 ** 1000 does not overflow
        product = 1.0
        for i in range(uint64(first), uint64(min(first + 1000, len(values)))):
            product *= 1.0 + values[i]
        total += np.log(product)
    return total


@_compiled
def logistic_terms(z: Array, y: Array, weight: Array, tail: Array, curvature: Array) -> float:
    """Sum |z| over the mistakes; turn ``tail`` into the gradient, and fill in the curvature."""
    loss = 0.0
    for i in range(len(z)):
        likely = 1.0 / (1.0 + tail[i])  # the larger of the two classes' probabilities
        unlikely, sign = tail[i] * likely, 1.0 - 2.0 * y[i]
        mistake = sign * z[i]
        loss += weight[i] * (mistake if mistake > 0 else 0.0)
        tail[i] = weight[i] * sign * (likely if mistake > 0 else unlikely)
        curvature[i] = weight[i] * unlikely * likely
    return loss


@_compiled
def gram_sweeps(
    H: Array, ridge: Array, slope: Array, penalty: Array, v: Array, n: int, goal: float
) -> bool:
    """Run up to n sweeps of coordinate descent in place, and say whether they converged.

    A total gain below the goal would end the fit, so it is then pursued much further.
    """
    total = 0.0
    for _ in range(n):
        gained = 0.0
        for a in range(len(v)):
            curvature = H[a, a] + ridge[a]
            pull = v[a] * curvature - slope[a]
            excess = abs(pull) - penalty[a]
            new = np.copysign(excess, pull) / curvature if excess > 0 else 0.0
            step = new - v[a]
            if step != 0:
                v[a] = new
                gained += step * step * curvature
                slope[a] += step * ridge[a]
                for b in range(len(v)):
                    slope[b] += step * H[a, b]
        total += gained
        if gained <= (1e-3 * total if total > 4 * goal else 1e-6 * goal):
            return True
    return False


@_compiled
def shuffle(order: Array, seed: int) -> None:
    """Permute in place. Sweeps in a fixed order are slow on columns that share a factor."""
    for i in range(len(order) - 1, 0, -1):
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        j = (seed * (i + 1)) >> 31
        order[i], order[j] = order[j], order[i]


@_compiled
def gram_descent(
    H: Array, slope: Array, penalty: Array, v: Array, order: Array, loss: float, tol: float, n: int
) -> tuple[bool, float]:
    """Minimise a quadratic loss in place; return whether that converged, and the new loss.

    Sweeps converge linearly. They give up as soon as their rate shows that n will not be enough.
    """
    previous = np.inf
    for sweep in range(n):
        gained, charged = 0.0, 0.0
        shuffle(order, sweep)
        for a in order:
            pull = v[a] * H[a, a] - slope[a]
            excess = abs(pull) - penalty[a]
            new = np.copysign(excess, pull) / H[a, a] if excess > 0 else 0.0
            step = new - v[a]
            charged += penalty[a] * abs(new)
            if step != 0:
                v[a] = new
                gained += step * step * H[a, a]
                loss += step * (slope[a] + step * H[a, a] / 2)
                for b in range(len(v)):
                    slope[b] += step * H[a, b]
        goal, rate = 0.05 * tol * abs(loss + charged) + 1e-26 * H[0, 0], gained / previous
        if gained <= goal * (max(1 - rate, 1e-3) if sweep else 1e-3):
            return True, loss
        if sweep > n // 4 and gained * rate ** (n - sweep) > goal:
            break
        previous = gained
    return False, loss


@_compiled
def dense_standardise(
    source: Array, weight: Array, anchor: int, buffer: Array, out: Array, moments: Array
) -> None:
    """Write standardised columns to out, and their means, deviations and magnitudes to moments."""
    total = len(weight)  # the weights have a mean of 1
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
        moments[j, 0], moments[j, 1], moments[j, 2] = origin + first, std, third / total


@_compiled
def dense_dots(columns: Array, chosen: Array, u: Array, out: Array) -> None:
    """Multiply u by the chosen columns, four to a pass; their number must be a multiple of four."""
    for a in range(0, len(chosen), 4):
        j, k, m, q = chosen[a], chosen[a + 1], chosen[a + 2], chosen[a + 3]
        first = second = third = fourth = 0.0
        for i in range(len(u)):
            first += columns[j, i] * u[i]
            second += columns[k, i] * u[i]
            third += columns[m, i] * u[i]
            fourth += columns[q, i] * u[i]
        out[a], out[a + 1], out[a + 2], out[a + 3] = first, second, third, fourth


@_compiled
def dense_add(columns: Array, chosen: Array, v: Array, z: Array) -> None:
    """Add v times the chosen columns to z, four to a pass as above."""
    for a in range(0, len(chosen), 4):
        j, k, m, q = chosen[a], chosen[a + 1], chosen[a + 2], chosen[a + 3]
        first, second, third, fourth = v[a], v[a + 1], v[a + 2], v[a + 3]
        for i in range(len(z)):
            pair = first * columns[j, i] + second * columns[k, i]
            z[i] += pair + third * columns[m, i] + fourth * columns[q, i]


@_compiled
def dense_sums(columns: Array, chosen: Array, u: Array, bucket: Array, out: Array) -> None:
    for a in range(len(chosen)):
        j = chosen[a]
        for i in range(len(u)):
            out[a, bucket[i]] += columns[j, i] * u[i]


@_compiled
def sparse_standardise(source: Csc, weight: Array, out: Array, moments: Array) -> None:
    """Write standardised values to out, and to moments: shift, deviation, magnitude and norm.

    Only a column stored for every row that counts can be shifted and stay sparse, and only such a
    column can lie far from zero for its spread.
    """
    data, rows, starts = source
    n, counted, uniform = len(weight), 0, True
    for i in range(n):
        counted += weight[i] > 0
        uniform &= weight[i] == 1
    for j in range(len(starts) - 1):
        start, end = uint64(starts[j]), uint64(starts[j + 1])
        shift, first, second, third, plain = 0.0, 0.0, 0.0, 0.0, 0.0
        if end - start >= counted:
            missing = counted
            for k in range(start, end):
                if weight[rows[k]] > 0:
                    missing, shift = missing - 1, np.float64(data[k])
            shift = 0.0 if missing else shift
        if uniform:  # a loop of its own, which can take several values at a time
            for k in range(start, end):
                x = data[k] - shift
                first += x
                second += x * x
                third += x * x * abs(x)
            plain = second
        else:
            for k in range(start, end):
                x, w = data[k] - shift, weight[rows[k]]
                first += w * x
                second += w * x * x
                third += w * x * x * abs(x)
                plain += x * x
        std = np.sqrt(abs(second / n - (first / n) ** 2))
        gain = 1.0 / std if std > 0 else 0.0
        for k in range(start, end):
            out[k] = (data[k] - shift) * gain
        moments[0, j], moments[1, j], moments[3, j] = shift, std, np.sqrt(plain) * gain
        moments[2, j] = third / second * gain if std > 0 else 0.0


@_compiled
def sparse_dots(matrix: Csc, chosen: Array, u: Array, out: Array) -> None:
    data, rows, starts = matrix
    for a in range(len(chosen)):
        dot = 0.0
        for k in range(uint64(starts[chosen[a]]), uint64(starts[chosen[a] + 1])):
            dot += data[k] * u[rows[k]]
        out[a] = dot


@_compiled
def sparse_add(matrix: Csc, chosen: Array, v: Array, z: Array) -> None:
    data, rows, starts = matrix
    for a in range(len(chosen)):
        step = v[a]
        for k in range(uint64(starts[chosen[a]]), uint64(starts[chosen[a] + 1])):
            z[rows[k]] += step * data[k]


@_compiled
def sparse_sums(matrix: Csc, chosen: Array, u: Array, bucket: Array, out: Array) -> None:
    data, rows, starts = matrix
    for a in range(len(chosen)):
        for k in range(uint64(starts[chosen[a]]), uint64(starts[chosen[a] + 1])):
            out[a, bucket[rows[k]]] += data[k] * u[rows[k]]


@_compiled
def sparse_gram(
    matrix: Csc,
    chosen: Array,
    known: int,
    root: Array,
    cursor: Array,
    count: Array,
    places: Array,
    values: Array,
    lower: Array,
    sums: Array,
) -> None:
    """Add the lower triangle of the chosen columns' Gram matrix, and their weighted sums.

    Both start after the first ``known`` columns. A row's weight is the square of its root. Rows
    are gathered a few hundred at a time into ``places`` and ``values``, which stay in cache.
    """
    data, rows, starts = matrix
    for first in range(0, len(root), len(count)):
        last = min(first + len(count), len(root))
        for a in range(len(chosen)):
            k, end = uint64(cursor[a]), uint64(starts[chosen[a] + 1])
            while k < end and rows[k] < uint64(last):
                i = rows[k] - uint64(first)
                slot = count[i]
                places[i, slot], values[i, slot] = a, data[k] * root[rows[k]]
                count[i] = slot + 1
                k += uint64(1)
            cursor[a] = k
        for i in range(last - first):
            old = uint64(count[i] if known else 0)
            while old and places[i, old - uint64(1)] >= known:
                old -= uint64(1)
            for k in range(old, uint64(count[i])):
                a, x = uint64(places[i, k] - known), values[i, k]
                sums[a] += x * root[first + i]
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
    least_gain: float,
) -> float:
    """Run one sweep of coordinate descent straight on the columns, and return what it gained.

    ``h`` and ``u`` are the quadratic model's curvature and gradient at each row, and ``totals``
    holds their sums. The last three rows of ``terms`` are found if ``measure``, and else reused.
    A move is made only if it gains ``least_gain`` for each stored value, or ends on zero.
    """
    data, rows, starts = matrix
    penalties, dampings, centre, diagonal, ridge = terms[0], terms[1], terms[2], terms[3], terms[4]
    gained = 0.0
    for a in visit:
        j, penalty, dot = chosen[a], penalties[a], 0.0
        begin, end = uint64(starts[j]), uint64(starts[j + 1])
        if measure:
            first, second = 0.0, 0.0
            for k in range(begin, end):
                i, x = rows[k], np.float64(data[k])
                first += x * h[i]
                second += x * x * h[i]
                dot += x * u[i]
            centre[a] = first / totals[0]
            diagonal[a] = abs(second - first * centre[a]) + 1e-10 * second + 1e-30
        else:
            for k in range(begin, end):
                dot += np.float64(data[k]) * u[rows[k]]
        slope = dot - centre[a] * totals[1]
        if measure:
            off = abs(slope + np.copysign(penalty, v[a])) if v[a] != 0 else abs(slope) - penalty
            ridge[a] = dampings[a] * off if off > 0 else 0.0
        slope += ridge[a] * (v[a] - start[a])
        curvature = diagonal[a] + ridge[a]
        pull = v[a] * curvature - slope
        excess = abs(pull) - penalty
        new = np.copysign(excess, pull) / curvature if excess > 0 else 0.0
        step = new - v[a]
        gain = penalty * (abs(v[a]) - abs(new)) - step * (slope + step * curvature / 2)
        if step != 0 and (new == 0 or gain > least_gain * (end - begin)):
            gained += gain
            v[a] = new
            totals[1] += step * centre[a] * totals[0]
            for k in range(begin, end):
                u[rows[k]] += step * data[k] * h[rows[k]]
    return gained


@_compiled
def sparse_quadratic_forms(matrix: Csc, joint: Array, alone: Array, out: Array) -> None:
    """Write x' C x for each row x of a CSR matrix. C is ``joint``, then the diagonal ``alone``."""
    data, columns, starts = matrix
    for i in range(len(out)):
        total, begin, end = 0.0, uint64(starts[i]), uint64(starts[i + 1])
        for k in range(begin, end):
            a, x = columns[k], data[k]
            if a >= len(joint):
                total += x * x * alone[a - len(joint)]
                continue
            total += x * x * joint[a, a]
            for m in range(begin, k):  # in sorted order, so these are in ``joint`` too
                total += 2 * x * data[m] * joint[a, columns[m]]
        out[i] = total
