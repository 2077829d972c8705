"""A short cut for a logistic fit so small that the interpreter would take most of its time.

Plain proximal Newton steps on all columns run in one compiled loop. They succeed only if they meet
the optimality conditions; a harder problem goes to the general solver as if they had not run.
"""

import numpy as np

from ..._numba import compiler
from ..._typing import Array, Floats
from .design import DenseDesign, Design
from .kernels import gram_sweeps, logistic_terms
from .prox_newton import Solver

MAX_COLUMNS, MAX_STEPS, MAX_SWEEPS = 64, 15, 200
EXACT = 1e-8  # the largest violation of optimality, as a share of the least penalty
MAX_LOG_ODDS = 25.0  # beyond this a row has lost its curvature, and Newton's steps need damping


def is_small(design: Design) -> bool:
    """Say whether the short cut suits a design."""
    return design.small and isinstance(design, DenseDesign) and len(design.std) <= MAX_COLUMNS


class SmallLogisticSolver(Solver):
    """A `Solver` of the logistic loss on a design that `is_small`."""

    design: DenseDesign

    def _descend(self, all_penalties: Floats, tol: float, max_iter: int) -> tuple[int, bool]:
        design, working = self.design, self.working
        if 0 < all_penalties.min() < np.inf:
            coef, z = np.zeros(len(all_penalties) + 1), self.z.copy()
            coef[working.columns], coef[-1] = working.coef[:-1], working.coef[-1]
            data = design.columns, self.y, design.weight
            if n_iter := newton_steps(*data, all_penalties, coef, z, min(max_iter, MAX_STEPS)):
                working.columns = coef[:-1].nonzero()[0]
                working.coef = np.concatenate([coef[working.columns], coef[-1:]])
                self.z, self.at = z, self.loss.evaluate(z, self.y, design.weight)
                self.model = None
                return n_iter, True
        return super()._descend(all_penalties, tol, max_iter)


@compiler("reassoc", "contract", "nsz")
def newton_steps(
    columns: Array, y: Array, weight: Array, penalty: Array, coef: Array, z: Array, max_steps: int
) -> int:
    """Move ``coef``, whose last entry is the intercept, and ``z`` to the optimum in place.

    Return the number of steps, or 0 if these did not reach it.
    """
    (p, n), least = columns.shape, np.inf
    u, h, scaled, ones = np.empty(n), np.empty(n), np.empty(n), np.ones(n)
    chosen, slope, cost, v = np.empty(p + 1, np.intp), np.empty(p + 1), np.empty(p + 1), coef.copy()
    for j in range(p):
        least = min(least, penalty[j])
    for step in range(1, max_steps + 1):
        for i in range(n):
            if not abs(z[i]) < MAX_LOG_ODDS:
                return 0
            u[i] = np.exp(-abs(z[i]))
        logistic_terms(z, y, weight, u, h)
        # The step is taken on the columns that are in the model, or should be.
        k, worst = 0, 0.0
        for j in range(p + 1):
            slope[k] = _dot(columns[j] if j < p else ones, u)
            chosen[k], cost[k], v[k] = j, penalty[j] if j < p else 0.0, coef[j]
            off = abs(slope[k] + np.copysign(cost[k], v[k])) if v[k] else abs(slope[k]) - cost[k]
            worst = max(worst, off)
            k += v[k] != 0 or off > 0
        if worst <= EXACT * least:
            return step
        H = np.empty((k, k))
        for a in range(k):
            x = columns[chosen[a]] if chosen[a] < p else ones
            for i in range(n):
                scaled[i] = x[i] * h[i]
            for b in range(a + 1):
                H[a, b] = H[b, a] = _dot(columns[chosen[b]] if chosen[b] < p else ones, scaled)
        for _ in range(3):  # each call gains about three digits
            if not gram_sweeps(H, np.zeros(k), slope[:k], cost[:k], v[:k], MAX_SWEEPS, 0.0):
                return 0
        for a in range(k):
            x, change = columns[chosen[a]] if chosen[a] < p else ones, v[a] - coef[chosen[a]]
            for i in range(n):
                z[i] += change * x[i]
            coef[chosen[a]] = v[a]
    return 0


@compiler("reassoc", "contract")
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
