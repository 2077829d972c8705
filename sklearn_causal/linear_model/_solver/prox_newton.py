"""Proximal Newton on a working set, for a smooth loss with an L1 penalty of its own on each column.

An iteration has three steps: choose the working set, minimise a quadratic model of the loss plus
the penalty on that set, and search the line towards that minimum. Far from the optimum the model's
Hessian is approximate: sweeps over sparse columns, or the Gram matrix of a sample of dense rows.
Near it, the exact Gram matrix takes over, which sees the narrow valleys between correlated columns.

It stops when no column outside the set breaks the optimality conditions, and the decrease that the
model still predicts is a small share of ``tol`` times the objective. The duality gap is no use
here: one nearly unpenalised column keeps it large after the objective has settled.

Inside, the columns have unit variance and the loss is a sum over rows, in nats. The constants
affect only the speed, which benchmarks/lasso_speed.py measures.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._typing import Array, Floats, Indices
from .design import Design, SparseDesign
from .losses import Loss
from .quadratic import GramModel, minimise_by_sweeps, needs_precision, subsample_weights
from .working_set import WorkingSet

# Admit a column whose gradient has reached this share of its penalty; on a path, penalties fall.
NEAR, NEAR_ON_PATH = 0.85, 0.7
EXACT_BELOW = 30.0  # nats of predicted decrease; one more step then leaves about one
DAMPING = 0.0625  # scales the ridge of `quadratic` at first; the line search then adapts it
MAX_SPARSE_GRAM = 1000  # past this many sparse columns, sweeps cost less than a Gram matrix
SMALL_PROBLEM_TOL = 1e-14


class Solution(NamedTuple):
    """For each alpha, coefficients in the units of X; and whether all reached the tolerance."""

    coef: Floats
    intercept: Floats
    n_iter: int
    converged: bool


def penalties_at(alpha: float, cost: Floats) -> Floats:
    """Return alpha times the costs. An infinite one stays so even at an alpha of 0."""
    return alpha * cost if alpha > 0 else np.where(np.isinf(cost), np.inf, 0.0)


class Solver:
    """Solves for one penalty after another, each starting from the solution before.

    ``path`` says that the penalties will fall in small steps, each too short for an approximate
    Hessian to pay. ``z`` holds the rows' linear predictors, and ``at`` the loss evaluated there.
    """

    unit = 1.0  # of z, in the units of the model's predictions

    def __init__(self, design: Design, y: Array, loss: Loss, *, path: bool = False) -> None:
        self.design, self.y, self.loss, self.path = design, y.astype(np.float64), loss, path
        self.approximate = not path and not design.small
        intercept = loss.initial_intercept(self.y, design.weight)
        self.z = np.full(len(y), intercept)
        self.at = loss.evaluate(self.z, self.y, design.weight)
        self.null_loss = self.at.value
        self.working = WorkingSet(design, intercept, self.at.gradient)
        self.model: GramModel | None = None

    def solve(self, alphas: Floats, cost: Floats, tol: float, max_iter: int) -> Solution:
        """Minimise ``mean loss + alpha * cost @ |coef|`` for each alpha, the largest first.

        A cost may be zero, or infinite for a column that is zero so far and must stay so.
        """
        design, working, scaled = self.design, self.working, np.full(len(cost), np.inf)
        np.divide(len(self.y) * cost, design.std, out=scaled, where=design.std > 0)
        coef, intercept = np.zeros((len(alphas), len(cost))), np.empty(len(alphas))
        n_iter, converged = 0, True
        for k, (steps, done) in enumerate(self._follow(alphas, scaled, tol, max_iter)):
            coef[k, working.columns] = working.coef[:-1] / design.std[working.columns]
            intercept[k], n_iter, converged = working.coef[-1], n_iter + steps, converged and done
        return Solution(coef, intercept - coef @ design.shift, n_iter, converged)

    def _follow(
        self, alphas: Floats, cost: Floats, tol: float, max_iter: int
    ) -> Iterator[tuple[int, bool]]:
        """Move to each alpha's solution in turn, and yield what `_descend` returns."""
        tol = min(tol, SMALL_PROBLEM_TOL) if self.design.small else tol
        for alpha in alphas:
            yield self._descend(penalties_at(alpha, cost), tol, max_iter)

    def gram(self, columns: Indices) -> tuple[Floats, Floats]:
        """Return ``design.gram`` of active columns at the solution, or within a nat of it."""
        if self.model is None or self.approximate or self.design.small:
            return self.design.gram(columns, self.at.curvature, self.design.dtype)
        order = np.argsort(self.working.columns)
        places = order[np.searchsorted(self.working.columns, columns, sorter=order)]
        return self.model.centre[places], self.model.gram[places].take(places, axis=1)

    def _descend(self, all_penalties: Floats, tol: float, max_iter: int) -> tuple[int, bool]:
        """Repeat the three steps; return how often, and whether they converged."""
        if len(self.working.columns) == 0:
            self._choose_working_set(all_penalties)
        # The decreases predicted at the step before, and at the first step on this working set.
        # The latter is 0 until that step, and -inf once the set has had its early check.
        previous, first = np.inf, 0.0
        damping, rate, rounding = DAMPING, 0.0, 1e-16 * len(self.y)
        for n_iter in range(1, max_iter + 1):
            penalty = np.append(all_penalties[self.working.columns], 0.0)
            objective = self.at.value + penalty @ np.abs(self.working.coef)
            # A perfect fit drives the objective to zero, where a relative goal is never met.
            goal = 0.3 * tol * max(objective, 1e-3 * self.null_loss) + rounding

            old_model = self.model
            step, decrease = self._solve_quadratic(penalty, damping, goal)
            rate = min(decrease / previous, 0.95) if 0 < previous < np.inf else rate
            # Sweeps converge linearly: what remains is a geometric series of such decreases.
            done = decrease <= goal * (1 - rate if self.model is None else 1)
            # Rebuild an old Gram matrix if it no longer halves the decrease. Also rebuild one
            # built far from here before stopping, since it may overstate the curvature.
            far = 0.05 * objective if self.path else 1.0
            if old_model and (old_model.progress > far if done else decrease > previous / 2):
                self.model, previous, first = None, np.inf, 0.0
                self._choose_working_set(all_penalties)
                continue
            previous, first = decrease, first or decrease

            # The last step adds digits, but a path would pay for it at every alpha.
            if not (done and self.path) or self.model is None or self.design.small:
                old_z, length = self.z, self._search_line(step, penalty, objective, decrease)
                damping = damping / 2 if length == 1 else min(4 * damping + DAMPING / 2, 1.0)
                # The curvature of one outlier can hide all that its column would gain on the
                # other rows. The sign of that is a last step that still moves some row far.
                if done and decrease > 1e-4 * goal + rounding and abs(self.z - old_z).max() > 0.3:
                    done, self.model = False, None

            go_exact = self.approximate and not self._too_wide_for_gram()
            go_exact &= done or decrease < EXACT_BELOW or n_iter > 20
            # Check the set once early too, so that no precision is spent on the wrong columns.
            if done or go_exact or 1e-4 * objective < decrease < 0.1 * first:
                gain = self._choose_working_set(all_penalties)
                if done and not gain and not go_exact:
                    return n_iter, True
                if go_exact and gain < 2:  # nats; with more to gain, the set is not yet settled
                    self.approximate, self.model = False, None
                previous, first = (np.inf, 0.0) if gain else (previous, -np.inf)
        return max_iter, False

    def _choose_working_set(self, penalties: Floats) -> float:
        """Renew the set if need be; return about what the columns that were outside it can gain."""
        working, curvature = self.working, self.at.curvature.sum()
        violations = working.violations(penalties, self.at.gradient)
        mostly_zero = len(working.columns) > 2 * np.count_nonzero(working.coef)
        if violations.any() or (self.approximate and mostly_zero):
            # A gradient's noise is about sqrt(curvature), and can carry it past a small penalty.
            near = (NEAR_ON_PATH if self.path else NEAR) * penalties - 0.1 * np.sqrt(curvature)
            working.renew(penalties, threshold=np.maximum(near, 0))
            self.model = None
        return float(violations @ violations / (2 * curvature))

    def _solve_quadratic(
        self, penalty: Floats, damping: float, goal: float
    ) -> tuple[Floats, float]:
        """Return a Newton step on the working set, and the decrease that it should bring."""
        design, working, h = self.design, self.working, self.at.curvature
        dampings = damping * np.append(design.magnitude[working.columns], 1.0)
        if isinstance(design, SparseDesign) and (self.approximate or self._too_wide_for_gram()):
            share = 0.1 if self._too_wide_for_gram() else 0.2  # coarser if a Gram matrix follows
            return minimise_by_sweeps(design, working, self.at, penalty, dampings, share, goal)
        if self.model is None:
            n_rows = 15 * len(working.columns) + 500
            self.approximate &= 2 * n_rows < len(h)
            h = subsample_weights(h, n_rows) if self.approximate else h
            precise = needs_precision(penalty[:-1], h.sum())
            self.model = GramModel(design, working.columns, h, precise)
        return self.model.minimise(working.coef, self.at, penalty, dampings, goal)

    def _search_line(
        self, step: Floats, penalty: Floats, objective: float, decrease: float
    ) -> float:
        """Halve the step until it gains a tenth of what was predicted; return the share taken."""
        moving, z = np.flatnonzero(step[:-1]), self.z + step[-1]
        self.design.add(self.working.columns[moving], step[moving], z)
        for length in 0.5 ** np.arange(60):
            self.at = self.loss.evaluate(z, self.y, self.design.weight)
            coef = self.working.coef + length * step
            gained = objective - self.at.value - penalty @ np.abs(coef)
            if gained >= 0.1 * length * decrease - 1e-14 * self.null_loss:
                break
            z = (z + self.z) / 2
        self.working.coef, self.z = coef, z
        if self.model:
            self.model.progress += gained
        return float(length)

    def _too_wide_for_gram(self) -> bool:
        return isinstance(self.design, SparseDesign) and len(self.working.columns) > MAX_SPARSE_GRAM
