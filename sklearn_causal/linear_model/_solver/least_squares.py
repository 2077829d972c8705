"""The solver's short cuts for a squared loss, which is its own quadratic model.

A Newton step then needs no damping and no line search, and the Gram matrix never goes out of date:
it only gains rows as columns join the working set. It also gives the gradient on the set, so the
data are read only to check the columns outside. The constants affect only the speed, which
benchmarks/lasso_speed.py measures.
"""

from collections.abc import Generator, Iterator

import numpy as np

from ..._typing import Floats, Indices
from .design import Design, SparseDesign
from .growing_gram import GrowingGram
from .losses import Squared
from .prox_newton import SMALL_PROBLEM_TOL, Solution, Solver, penalties_at
from .quadratic import minimise_by_sweeps, needs_precision
from .small_path import follow_supports
from .working_set import MAX_NEW_COLUMNS

# Admit a column whose gradient has reached this share of its penalty: during the sweeps that a
# sparse fit starts with, after them, and on a path.
NEAR_AT_FIRST, NEAR, NEAR_ON_PATH = 0.97, 0.9, 0.6
# So few columns all join the set at once: on a path, in a small problem, or in a dense one where
# this share of them break the optimality conditions. A small, tall path takes twice as many.
FEW_COLUMNS, MOST = 256, 0.75


class LeastSquaresSolver(Solver):
    """A `Solver` for the squared loss of a y in any units.

    ``complete`` says that every usable column is in the working set. A path then never reads the
    rows, and leaves ``z`` and ``at`` behind; a single fit always brings them up to date.
    """

    def __init__(self, design: Design, y: Floats, *, path: bool = False) -> None:
        self.origin = Squared().initial_intercept(y, design.weight)
        y = y - self.origin
        self.unit = float(np.sqrt(design.weight @ y**2 / len(y))) or 1.0
        super().__init__(design, y / self.unit, Squared(), path=path)
        self.approximate &= isinstance(design, SparseDesign)
        self.exact, self.complete = GrowingGram(design, precise=False), False

    def solve(self, alphas: Floats, cost: Floats, tol: float, max_iter: int) -> Solution:
        found = super().solve(alphas / self.unit, cost, tol, max_iter)
        coef = np.multiply(found.coef, self.unit, out=found.coef)
        return found._replace(coef=coef, intercept=self.origin + self.unit * found.intercept)

    def gram(self, columns: Indices) -> tuple[Floats, Floats]:
        places = self.exact.places(columns)
        if (places < 0).any():
            return self.design.gram(columns, self.design.weight, self.design.dtype)
        return self.exact.centre[places], self.exact.H[places].take(places, axis=1)

    def _follow(
        self, alphas: Floats, cost: Floats, tol: float, max_iter: int
    ) -> Iterator[tuple[int, bool]]:
        working, usable = self.working, np.flatnonzero(cost < np.inf)
        if not self.exact.precise and needs_precision(penalties_at(alphas[-1], cost), len(self.y)):
            self.exact = GrowingGram(self.design, precise=True)
        self.complete = self._takes_all(len(usable), penalties_at(alphas[0], cost))
        tol = min(tol, SMALL_PROBLEM_TOL) if self.complete and self.design.small else tol
        if not self.complete:
            self._choose_working_set(penalties_at(alphas[0], cost))
        elif len(working.columns) < len(usable):
            working.coef = np.append(self._all_coef()[usable], working.coef[-1])
            working.columns, self.approximate = usable, False
        self._update_gram()
        if self.complete and self.path and self.design.small:
            n_found = yield from self._short_cut(alphas, cost)
            alphas = alphas[n_found:]
        last = before = self._all_coef()
        for k, alpha in enumerate(alphas):
            if k > 1 and not self.complete and alphas[k - 2] > alphas[k - 1]:
                # The path is straight until a column enters or leaves.
                share = min((alphas[k - 1] - alpha) / (alphas[k - 2] - alphas[k - 1]), 1)
                ahead = last + share * (last - before)
                self._move_to(np.where(ahead * last > 0, ahead, 0)[working.columns])
            yield self._descend(penalties_at(alpha, cost), tol, max_iter)
            if not self.complete:
                before, last = last, self._all_coef()

    def _short_cut(self, alphas: Floats, cost: Floats) -> Generator[tuple[int, bool], None, int]:
        """Follow a small path in one compiled loop, and return for how many alphas that worked."""
        exact, coef = self.exact, self.working.coef
        start, penalties = coef.copy(), np.outer(alphas, cost[self.working.columns])
        path = np.empty_like(penalties)
        path = path[
            : follow_supports(exact.H, exact.slope.copy(), coef[:-1].copy(), penalties, path)
        ]
        intercepts = start[-1] - (path - start[:-1]) @ exact.centre
        for slopes, intercept in zip(path, intercepts, strict=True):
            coef[:-1], coef[-1] = slopes, intercept
            yield 1, True
        exact.move(start, coef[:-1] - start[:-1])
        return len(path)

    def _takes_all(self, n_usable: int, penalties: Floats) -> bool:
        """Say whether a Gram matrix of all the columns will cost less than choosing among them."""
        on_small_path = self.path and self.design.small and 4 * n_usable < len(self.y)
        if n_usable > FEW_COLUMNS * (2 if on_small_path else 1):
            return False
        if self.path or self.design.small or len(self.working.columns) == n_usable:
            return True
        if isinstance(self.design, SparseDesign):
            return False
        violations = self.working.violations(penalties, self.at.gradient)
        return bool(np.count_nonzero(violations) > MOST * n_usable)

    def _descend(
        self, all_penalties: Floats, tol: float, max_iter: int, exactly: bool = False
    ) -> tuple[int, bool]:
        """Solve on the set and check the columns outside it, until none of them belongs."""
        unsettled, n_doubts = not (self.path or self.complete or exactly), 0
        for n_iter in range(1, max_iter + 1):
            penalty = all_penalties[self.working.columns]
            if self._by_sweeps():
                done = self._sweep(penalty, tol)
            else:
                # Spend no precision on a large set that may not yet hold the right columns.
                rough = unsettled and len(penalty) > len(self.y) / 4
                done = self.exact.minimise(self.working.coef, penalty, None if rough else tol)
                if done and self.complete and self.path:
                    return n_iter, True
                self._read_rows()
                if rough and np.count_nonzero(self.working.coef) > 1.2 * len(self.y):
                    self._lead_in(all_penalties, max_iter)
                    unsettled = False
                n_doubts += not done and not rough
                if n_doubts > 1 and not self.exact.precise:
                    self.exact = GrowingGram(self.design, precise=True)
            gain = 0 if self.complete else self._choose_working_set(all_penalties)
            if done and not gain:
                return n_iter, True
            unsettled &= n_iter < 20 and gain > 1e-3 * self.at.value
            self.approximate &= n_iter < 8 and gain > 3e-5 * self.at.value
            self._update_gram()
        return max_iter, False

    def _lead_in(self, penalties: Floats, max_iter: int) -> None:
        """Start again along a short path, which keeps the nonzero coefficients fewer than the rows.

        Past that number the loss is flat in many directions, and each costs a linear solve.
        """
        self.working.coef[:] = 0
        self._read_rows()
        for multiple in 2.0 ** np.arange(10, 0, -1):
            self._choose_working_set(multiple * penalties)
            self._update_gram()
            self._descend(multiple * penalties, 1e-4, max_iter, exactly=True)

    def _by_sweeps(self) -> bool:
        return self.approximate or self._too_wide_for_gram()

    def _sweep(self, penalty: Floats, tol: float) -> bool:
        """Take steps without a Gram matrix: one if that will follow, else a few. Say if done."""
        assert isinstance(self.design, SparseDesign)
        working, penalty, previous = self.working, np.append(penalty, 0.0), np.inf
        alone = self._too_wide_for_gram()
        share, undamped = 0.01 if alone else 0.05, np.zeros(len(penalty))
        for _ in range(1 if self.approximate else 2):
            objective = self.at.value + penalty @ np.abs(working.coef)
            goal = 0.3 * tol * objective + 1e-16 * len(self.y)
            step, decrease = minimise_by_sweeps(
                self.design, working, self.at, penalty, undamped, share, goal, shuffled=True
            )
            working.coef = working.coef + step
            self._read_rows()
            # Sweeps converge linearly: what remains is a geometric series of such decreases.
            if alone and decrease <= goal * max(1 - decrease / previous, 0.05):
                return True
            previous = decrease
        return False

    def _all_coef(self) -> Floats:
        coef = np.zeros(len(self.design.std))
        coef[self.working.columns] = self.working.coef[:-1]
        return coef

    def _move_to(self, v: Floats) -> None:
        if self._by_sweeps():
            self.working.coef[:-1] = v
            self._read_rows()
        else:
            self.exact.move(self.working.coef, v - self.working.coef[:-1])

    def _read_rows(self) -> None:
        """Set the intercept, ``z`` and ``at`` from the coefficients."""
        coef = self.working.coef
        support, self.z = np.flatnonzero(coef[:-1]), np.zeros(len(self.y))
        self.design.add(self.working.columns[support], coef[support], self.z)
        coef[-1] = -(self.design.weight @ self.z) / len(self.y)
        self.z += coef[-1]
        self.at = self.loss.evaluate(self.z, self.y, self.design.weight)

    def _choose_working_set(self, penalties: Floats) -> float:
        violations = self.working.violations(penalties, self.at.gradient)
        if violations.any() or self.approximate:
            # Mending the worst violation will move the other columns' gradients too.
            margin = min(0.3 * violations.max(initial=0), 0.1 * np.sqrt(self.at.value))
            share = NEAR_ON_PATH if self.path else NEAR_AT_FIRST if self.approximate else NEAR
            near = share * penalties - margin
            near[self.exact.columns] /= 2  # their products are paid for
            # The Gram matrix of this many dense columns costs about as much as a check of them all.
            most = int(5 * np.sqrt(len(penalties)))
            most = MAX_NEW_COLUMNS if isinstance(self.design, SparseDesign) else most
            self.working.renew(penalties, np.maximum(near, 0), most)
        return float(violations @ violations / (2 * len(self.y)))

    def _update_gram(self) -> None:
        if not self._by_sweeps():
            self.exact.update(self.working, self.at)
