"""A short cut for a least-squares path so small that the interpreter would take most of its time.

Given its nonzero coefficients and their signs, a lasso is one linear solve. These change little
from one alpha to the next, so the Cholesky factor is kept, and gains a row for each new column.
"""

import numpy as np

from ..._numba import compiler
from ..._typing import Array

MAX_STEPS = 100  # for one alpha
LEAST_PIVOT = 1e-6  # the share of a column's variance that those before it must leave unexplained
SLACK = 1e-12  # the violation of optimality that is allowed, for each row

_compiled = compiler("reassoc", "contract", "nsz")


@_compiled
def follow_supports(H: Array, slope: Array, v: Array, penalties: Array, out: Array) -> int:
    """Write the solution for each row of penalties to out, and return how many were found.

    ``H`` is the Gram matrix, and ``slope`` the gradient at ``v``; these two are overwritten. It
    stops early at columns that are nearly dependent, which the general solver can take.
    """
    p = len(v)
    L, step, sign, support = np.empty((p, p)), np.empty(p), np.zeros(p), np.empty(p, np.intp)
    size = factored = 0
    for j in range(p):
        if v[j] != 0:
            support[size], sign[j] = j, np.copysign(1.0, v[j])
            size += 1
    for k in range(len(penalties)):
        penalty = penalties[k]
        for _ in range(MAX_STEPS):
            if not _factorise(H, support, factored, size, L):
                return k
            for a in range(size):
                step[a] = -slope[support[a]] - sign[support[a]] * penalty[support[a]]
            _solve(L, size, step)
            # Stop where a coefficient would change its sign, and let that column leave.
            length, factored = 1.0, size
            for a in range(size):
                j = support[a]
                if penalty[j] > 0 and sign[j] * (v[j] + length * step[a]) < 0:
                    length, factored = -v[j] / step[a], a
            for a in range(size):
                j, move = support[a], length * step[a]
                v[j] += move
                for b in range(p):
                    slope[b] += move * H[j, b]
            if factored < size:
                v[support[factored]] = sign[support[factored]] = 0.0
                size -= 1
                for a in range(factored, size):
                    support[a] = support[a + 1]
                continue
            for j in range(p):
                if sign[j] == 0 and abs(slope[j]) > penalty[j] + SLACK * H[j, j]:
                    support[size], sign[j] = j, -np.copysign(1.0, slope[j])
                    size += 1
            if size == factored:
                break
        else:
            return k
        for j in range(p):
            out[k, j] = v[j]
    return len(penalties)


@_compiled
def _factorise(H: Array, support: Array, first: int, size: int, L: Array) -> bool:
    """Fill the rows of the Cholesky factor from ``first`` on, and say whether it is sound."""
    for a in range(first, size):
        for b in range(a + 1):
            rest = H[support[a], support[b]]
            for c in range(b):
                rest -= L[a, c] * L[b, c]
            if b < a:
                L[a, b] = rest / L[b, b]
            elif rest > LEAST_PIVOT * H[support[a], support[a]]:
                L[a, a] = np.sqrt(rest)
            else:
                return False
    return True


@_compiled
def _solve(L: Array, size: int, x: Array) -> None:
    """Divide x by ``L @ L.T`` in place."""
    for a in range(size):
        rest = x[a]
        for b in range(a):
            rest -= L[a, b] * x[b]
        x[a] = rest / L[a, a]
    for a in range(size - 1, -1, -1):
        x[a] = found = x[a] / L[a, a]
        for b in range(a):
            x[b] -= found * L[a, b]
