"""Logistic regression with an L1 penalty of its own on each column.

The method is proximal Newton on a working set. It stops when no column outside the set breaks the
optimality conditions, and the decrease that the quadratic model still predicts is a small share of
``tol`` times the objective. The duality gap is no use here: one nearly free column keeps it large
long after the objective has settled.

Inside, the columns have unit variance and the loss is a sum, not a mean.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _kernels as kernels
from ._design import Design, Floats, Indices, SparseDesign
from ._quadratic import GramModel, minimise_by_sweeps

FIRST_SIZE = 300  # columns admitted at once, until the support is larger
NEAR = 0.7  # admit a column whose gradient has reached this share of its bound
STALE = 0.3  # rebuild the Gram matrix when a step leaves more than this share of the decrease
SPARSE_GRAM_LIMIT = 1000  # past this many sparse columns, sweeps cost less than a Gram matrix
POLISHED_TOL = 1e-14
DAMPING = 0.25
SAFETY = 0.2


class Solution(NamedTuple):
    """Coefficients in the units of X, and whether the solver reached its tolerance."""

    coef: Floats
    intercept: float
    n_iter: int
    converged: bool


class Solver:
    """Solves for one penalty after another, each starting from the solution before.

    Parameters
    ----------
    design : Design
        The columns and the rows' weights.
    y : ndarray of bool
        The labels. Both must occur with positive weight.
    path : bool
        Whether many solves will follow, and so share the cost of a sparse Gram matrix.
    """

    def __init__(self, design: Design, y: NDArray[np.bool_], *, path: bool = False) -> None:
        self.design, self.y = design, y.astype(np.float64)
        self.gram_limit = SPARSE_GRAM_LIMIT if path or design.small else 0
        self.z, self.trial, self.tail, self.softplus, self.residual, self.h = np.empty((6, len(y)))
        self.chosen: Indices = np.arange(0)
        self.v = np.log([design.weight @ y / (design.weight @ ~y)])
        self.z.fill(self.v[0])
        self.loss = self.null_loss = self._evaluate(self.z)
        self.model: GramModel | None = None
        self.gradient = np.zeros(1)
        # For each column, a number that |gradient| did not exceed at the residual last screened.
        self.ceiling = np.full(len(design.std), np.inf)
        self.screened = self.residual.copy()

    def solve(self, penalty: Floats, tol: float, max_iter: int) -> Solution:
        """Minimise ``mean log loss + penalty @ |coef|``; a penalty may be zero or infinite."""
        design = self.design
        bounds = np.full(len(penalty), np.inf)
        np.divide(len(self.y) * penalty, design.std, out=bounds, where=design.std > 0)
        share = SAFETY * (min(tol, POLISHED_TOL) if design.small else tol)
        screened = len(self.chosen) == 0
        if screened:
            self._admit(bounds)
        damping, previous, opening, converged = DAMPING, np.inf, np.inf, False
        n_iter = 0
        while n_iter < max_iter and not converged:
            n_iter += 1
            bound = np.append(bounds[self.chosen], 0.0)
            objective = self.loss + bound @ np.abs(self.v)
            # Separable classes drive the objective to zero, where a relative goal is never met.
            goal = share * max(objective, 1e-3 * self.null_loss)
            reused = self.model is not None
            step, decrease = self._propose(bound, damping, goal)
            opening = decrease if opening == np.inf else opening
            stale = reused and decrease > max(goal, STALE * previous)
            # Look outside early, so that no precision is spent on the wrong working set.
            roughly_solved = 1e-4 * objective < decrease < 0.01 * opening
            if not screened and (decrease <= goal or stale or roughly_solved):
                screened, opening = True, 0.0
                if self._admit(bounds):
                    previous = opening = np.inf
                    continue
            converged = decrease <= goal
            if stale:
                self.model = None
                step, decrease = self._propose(bound, damping, goal)
            if not converged or not self.gram_limit or design.small:
                length = self._advance(step, bound, objective, decrease)
                damping = damping / 2 if length == 1 else min(4 * damping + DAMPING / 4, 1.0)
            screened, previous = False, decrease
        coef = np.zeros(len(penalty))
        coef[self.chosen] = self.v[:-1] / design.std[self.chosen]
        return Solution(coef, self.v[-1] - coef @ design.shift, n_iter, converged)

    def _evaluate(self, z: Floats) -> float:
        """Return the loss at logits z, and leave its derivatives in ``residual`` and ``h``."""
        # NumPy's exp and log are vectorised and numba's are not. The cap keeps h above zero.
        np.maximum(np.copysign(z, -1.0, out=self.tail), -40.0, out=self.tail)
        np.exp(self.tail, out=self.tail)
        np.log(np.add(self.tail, 1.0, out=self.softplus), out=self.softplus)
        return kernels.logistic_terms(
            z, self.tail, self.softplus, self.y, self.design.weight, self.residual, self.h
        )

    def _admit(self, bounds: Floats) -> bool:
        """Choose a new working set if any column outside it should move, and say whether so."""
        moved = np.linalg.norm(self.residual - self.screened)
        if moved > 0:
            self.ceiling += moved * self.design.norm
            self.screened[:] = self.residual
        self.ceiling[self.chosen] = 0
        outside = np.flatnonzero(self.ceiling > bounds)
        self.ceiling[outside] = self._slopes(outside)
        violated = (self.ceiling[outside] > bounds[outside]).any()
        self.ceiling[self.chosen] = np.inf
        if not violated:
            return False
        coef = np.zeros(len(bounds))
        coef[self.chosen] = self.v[:-1]
        doubtful = (self.ceiling > NEAR * bounds) & (coef == 0)
        doubtful[outside] = False
        self.ceiling[doubtful] = self._slopes(np.flatnonzero(doubtful))
        near = np.flatnonzero((self.ceiling > NEAR * bounds) & (coef == 0))
        support = np.flatnonzero(coef)
        room = max(min(FIRST_SIZE, max(len(self.y) // 5, 50)), len(support))
        ranked = near[np.argsort(bounds[near] / self.ceiling[near], kind="stable")]
        self.chosen = np.sort(np.concatenate([support, ranked[:room]]))
        self.v, self.model = np.append(coef[self.chosen], self.v[-1]), None
        return True

    def _slopes(self, columns: Indices) -> Floats:
        return np.abs(self.design.dots(columns, self.residual))

    def _gradient(self) -> Floats:
        return np.append(self.design.dots(self.chosen, self.residual), self.residual.sum())

    def _propose(self, bound: Floats, damping: float, goal: float) -> tuple[Floats, float]:
        """Return a Newton step on the working set, and the decrease that it should bring."""
        design, chosen = self.design, self.chosen
        reach = np.append(damping * design.reach[chosen], damping)
        if isinstance(design, SparseDesign) and len(chosen) > self.gram_limit:
            return minimise_by_sweeps(
                design, chosen, self.residual, self.h, self.v, bound, reach, 0.02 * goal
            )
        if self.model is None:
            self.model, self.gradient = GramModel(design, chosen, self.h), self._gradient()
        return self.model.minimise(self.v, self.gradient, bound, reach, 1e-4 * goal)

    def _advance(self, step: Floats, bound: Floats, objective: float, decrease: float) -> float:
        """Take as much of the step as lowers the objective, and return that share."""
        moving = np.flatnonzero(step[:-1])
        np.add(self.z, step[-1], out=self.trial)
        self.design.add(self.chosen[moving], step[moving], self.trial)
        rounding = 1e-14 * self.null_loss
        for length in 0.5 ** np.arange(60):
            self.loss = self._evaluate(self.trial)
            v = self.v + length * step
            if self.loss + bound @ np.abs(v) <= objective - 0.1 * length * decrease + rounding:
                break
            self.trial += self.z
            self.trial /= 2
        self.v, self.z, self.trial = v, self.trial, self.z
        if self.model is not None:
            before, self.gradient = self.gradient, self._gradient()
            self.model.learn(length * step, self.gradient - before)
        return float(length)
