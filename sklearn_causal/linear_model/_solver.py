"""Logistic regression with an L1 penalty of its own on each column.

The method is proximal Newton on a working set. Far from the optimum it uses a rough model of the
loss: a few sweeps over sparse columns, or the Gram matrix of a sample of dense rows. Near it, it
changes to the exact Gram matrix, which sees the narrow valleys between correlated columns.

It stops when no column outside the set breaks the optimality conditions, and the decrease that the
model still predicts is a small share of ``tol`` times the objective. The duality gap is no use
here: one nearly free column keeps it large long after the objective has settled.

Inside, the columns have unit variance and the loss is a sum over rows, in nats.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Floats, Indices, Mask
from . import _kernels as kernels
from ._design import Design, SparseDesign
from ._quadratic import GramModel, minimise_by_sweeps, thin

FIRST_SIZE = 400  # columns admitted at once, until the support is larger
# Admit a column whose gradient has reached this share of its bound; on a path, bounds will fall.
NEAR, NEAR_ON_PATH = 0.85, 0.7
STALE = 0.5  # rebuild the Gram matrix when a step leaves more than this share of the decrease
CLOSE = 30.0  # nats; one more step after a decrease this small leaves about one
DAMPING = 0.0625
SPARSE_GRAM_LIMIT = 1000  # past this many sparse columns, sweeps cost less than a Gram matrix
POLISHED_TOL = 1e-14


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
        Whether the penalties will fall in small steps, each too short for a rough model to pay.
    """

    def __init__(self, design: Design, y: Mask, *, path: bool = False) -> None:
        self.design, self.y = design, y.astype(np.float64)
        self.path, self.rough = path, not path and not design.small
        self.z, self.trial, self.tail, self.softplus, self.residual, self.h = np.empty((6, len(y)))
        self.chosen: Indices = np.arange(0)
        self.v = np.log([design.weight @ y / (design.weight @ ~y)])
        self.z.fill(self.v[0])
        self.loss = self.null_loss = self._evaluate(self.z)
        self.model: GramModel | None = None
        self.gradient: Floats | None = None
        self.travelled = 0.0  # the decrease since the Gram matrix was built
        # For each column, a number that |gradient| did not exceed at the residual last screened.
        self.ceiling = np.full(len(design.std), np.inf)
        self.screened = self.residual.copy()

    def solve(self, penalty: Floats, tol: float, max_iter: int) -> Solution:
        """Minimise ``mean log loss + penalty @ |coef|``; a penalty may be zero or infinite."""
        design = self.design
        bounds = np.full(len(penalty), np.inf)
        np.divide(len(self.y) * penalty, design.std, out=bounds, where=design.std > 0)
        n_iter, converged = self._descend(
            bounds, min(tol, POLISHED_TOL) if design.small else tol, max_iter
        )
        coef = np.zeros(len(penalty))
        coef[self.chosen] = self.v[:-1] / design.std[self.chosen]
        return Solution(coef, self.v[-1] - coef @ design.shift, n_iter, converged)

    def gram(self, columns: Indices) -> tuple[Floats, Floats]:
        """Return ``design.gram`` of active columns at the solution, or within a nat of it."""
        if self.model is None or self.rough or self.design.small:
            return self.design.gram(columns, self.h, self.design.dtype)
        order = np.argsort(self.chosen)
        places = order[np.searchsorted(self.chosen, columns, sorter=order)]
        return self.model.centre[places], self.model.gram[places].take(places, axis=1)

    def _descend(self, bounds: Floats, tol: float, max_iter: int) -> tuple[int, bool]:
        if len(self.chosen) == 0:
            self._admit(bounds)
        # The predicted decreases of the step before, and of the first on this working set.
        previous, opening = np.inf, 0.0
        damping, rate, negligible = DAMPING, 0.0, 1e-16 * len(self.y)
        for n_iter in range(1, max_iter + 1):
            bound = np.append(bounds[self.chosen], 0.0)
            objective = self.loss + bound @ np.abs(self.v)
            # Separable classes drive the objective to zero, where a relative goal is never met.
            goal = 0.3 * tol * max(objective, 1e-3 * self.null_loss) + negligible
            reused = self.model is not None
            step, decrease = self._propose(bound, damping, goal)
            if 0 < previous < np.inf:
                rate = min(decrease / previous, 0.95)
            # Sweeps see only the first term of a geometric series.
            settled = decrease <= goal * (1 - rate if self.model is None else 1)
            # An old matrix must not have the last word: it may overstate the curvature.
            outdated = self.travelled > (0.05 * objective if self.path else 1.0)
            if reused and (outdated if settled else decrease > STALE * previous):
                self.model, previous, opening = None, np.inf, 0.0
                # Look outside first, so as not to rebuild for the wrong working set.
                self._admit(bounds)
                continue
            previous, opening = decrease, opening or decrease
            # The last step adds digits, but a path would pay for it at every alpha.
            if not (settled and self.path) or self.model is None or self.design.small:
                before = self.gradient
                length = self._advance(step, bound, objective, decrease)
                # The curvature of one wild value can hide all that its column would gain on the
                # other rows. A last step that still moves some logit far gives that away.
                doubtful = settled and decrease > 1e-4 * goal + negligible
                if doubtful and np.abs(self.z - self.trial).max() > 0.3:
                    settled, self.model = False, None
                if self.model is not None and before is not None and not settled:
                    self.model.learn(length * step, self._gradient() - before)
                damping = damping / 2 if length == 1 else min(4 * damping + DAMPING / 2, 1.0)
            handing_over = self.rough and not self._too_wide()
            handing_over &= settled or decrease < CLOSE or n_iter > 20
            # Look outside early too, so that no precision is spent on the wrong working set.
            if settled or handing_over or 1e-4 * objective < decrease < 0.1 * opening:
                gain = self._admit(bounds)
                if settled and not gain and not handing_over:
                    return n_iter, True
                if handing_over and gain < 2:
                    self.rough, self.model = False, None
                previous, opening = (np.inf, 0.0) if gain else (previous, -1.0)
        return max_iter, False

    def _evaluate(self, z: Floats) -> float:
        """Return the loss at logits z, and leave its derivatives in ``residual`` and ``h``."""
        # NumPy's exp and log are vectorised and numba's are not. The cap keeps h above zero.
        np.maximum(np.copysign(z, -1.0, out=self.tail), -40.0, out=self.tail)
        np.exp(self.tail, out=self.tail)
        np.log(np.add(self.tail, 1.0, out=self.softplus), out=self.softplus)
        return kernels.logistic_terms(
            z, self.tail, self.softplus, self.y, self.design.weight, self.residual, self.h
        )

    def _admit(self, bounds: Floats) -> float:
        """Renew the working set if need be; return about what the columns outside it can gain."""
        ceiling, moved = self.ceiling, np.linalg.norm(self.residual - self.screened)
        if moved > 0:
            ceiling += moved * self.design.norm
            self.screened[:] = self.residual
        ceiling[self.chosen] = 0
        outside = np.flatnonzero(ceiling > bounds)
        ceiling[outside] = np.abs(self.design.dots(outside, self.residual))
        ceiling[self.chosen] = np.inf
        excess = np.maximum(ceiling[outside] - bounds[outside], 0)
        bloated = self.rough and len(self.chosen) > 2 * np.count_nonzero(self.v)
        if not excess.any() and not bloated:
            return 0.0
        coef, noise = np.zeros(len(bounds)), np.sqrt(self.h.sum())
        coef[self.chosen] = self.v[:-1]
        # A bound far below the gradient's noise is never safely out of reach.
        level = np.maximum((NEAR_ON_PATH if self.path else NEAR) * bounds - 0.1 * noise, 0)
        level[coef != 0] = np.inf
        doubtful = ceiling > level
        doubtful[outside] = False
        ceiling[doubtful] = np.abs(self.design.dots(np.flatnonzero(doubtful), self.residual))
        near, support = np.flatnonzero(ceiling > level), np.flatnonzero(coef)
        room = max(min(FIRST_SIZE, max(len(self.y) // 5, 50)), len(support))
        ranked = near[np.argsort(bounds[near] / ceiling[near], kind="stable")]
        chosen = np.concatenate([support, ranked[:room]])
        # Frequent codes first, which keeps the busy corner of a sparse Gram matrix in cache.
        self.chosen = chosen[np.argsort(self.design.reach[chosen], kind="stable")]
        self.v, self.model, self.gradient = np.append(coef[self.chosen], self.v[-1]), None, None
        return float(excess @ excess / (2 * noise**2))

    def _too_wide(self) -> bool:
        return isinstance(self.design, SparseDesign) and len(self.chosen) > SPARSE_GRAM_LIMIT

    def _gradient(self) -> Floats:
        if self.gradient is None:
            self.gradient = np.append(
                self.design.dots(self.chosen, self.residual), self.residual.sum()
            )
        return self.gradient

    def _propose(self, bound: Floats, damping: float, goal: float) -> tuple[Floats, float]:
        """Return a Newton step on the working set, and the decrease that it should bring."""
        design, chosen = self.design, self.chosen
        reach = np.append(damping * design.reach[chosen], damping)
        if isinstance(design, SparseDesign) and (self.rough or self._too_wide()):
            share = 0.1 if self._too_wide() else 0.2  # less care if a Gram matrix will follow
            return minimise_by_sweeps(
                design, chosen, self.residual, self.h, self.v, bound, reach, share, goal
            )
        if self.model is None:
            sample = 15 * len(chosen) + 500
            self.rough &= 2 * sample < len(self.h)
            h = thin(self.h, sample) if self.rough else self.h
            # Unpenalised columns can follow valleys that single precision would fill in.
            exacting = bool(np.sum(bound[:-1] < 1e-5 * np.sqrt(h.sum())) > 1)
            self.model, self.travelled = GramModel(design, chosen, h, exacting), 0.0
        return self.model.minimise(self.v, self._gradient(), bound, reach, goal)

    def _advance(self, step: Floats, bound: Floats, objective: float, decrease: float) -> float:
        """Take as much of the step as lowers the objective, and return that share.

        The logits from before the step are left in ``trial``.
        """
        moving = np.flatnonzero(step[:-1])
        np.add(self.z, step[-1], out=self.trial)
        self.design.add(self.chosen[moving], step[moving], self.trial)
        rounding = 1e-14 * self.null_loss
        for length in 0.5 ** np.arange(60):
            self.loss = self._evaluate(self.trial)
            v = self.v + length * step
            fall = objective - self.loss - bound @ np.abs(v)
            if fall >= 0.1 * length * decrease - rounding:
                break
            self.trial += self.z
            self.trial /= 2
        self.v, self.z, self.trial, self.gradient = v, self.trial, self.z, None
        self.travelled += fall
        return float(length)
