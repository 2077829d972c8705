"""The solver's short cuts for a squared loss, which is its own quadratic model.

A Newton step then needs no damping and no line search, and the Gram matrix never goes out of date:
it only gains rows as columns join the working set. It also gives the gradient on the set, so the
data are read only to check the columns outside. The constants affect only the speed, which
benchmarks/lasso_speed.py measures.
"""

from collections.abc import Iterator

import numpy as np

from ..._typing import Floats, Indices
from . import kernels
from .design import Design, SparseDesign
from .losses import Squared
from .prox_newton import SMALL_PROBLEM_TOL, Solution, Solver, penalties_at
from .quadratic import (
    above_rounding,
    minimise_by_sweeps,
    needs_precision,
    rounding_error,
    solve_on_support,
)
from .working_set import MAX_NEW_COLUMNS

# Admit a column whose gradient has reached this share of its penalty.
NEAR_AT_FIRST, NEAR, NEAR_ON_PATH = 0.97, 0.9, 0.6
ROUGH = 0.01  # the tolerance while a large set is still changing
FEW_COLUMNS = 256  # so few all join the set at once, on a path or with few rows


class LeastSquaresSolver(Solver):
    """A `Solver` for the squared loss of a y in any units.

    ``H`` is the working set's Gram matrix, ``slope`` the gradient on it and ``value`` the loss.
    ``z`` and ``at`` are up to date only after `_read_rows`, with which a fit ends but not a path.
    """

    def __init__(self, design: Design, y: Floats, *, path: bool = False) -> None:
        self.origin = Squared().initial_intercept(y, design.weight)
        y = y - self.origin
        self.unit = float(np.sqrt(design.weight @ y**2 / len(y))) or 1.0
        super().__init__(design, y / self.unit, Squared(), path=path)
        self.approximate &= isinstance(design, SparseDesign)
        self.H, self.centre, self.slope = np.empty((0, 0)), np.empty(0), np.empty(0)
        self.value, self.precise, self.complete = self.at.value, False, False
        self._in_gram = self.working.columns

    def solve(self, alphas: Floats, cost: Floats, tol: float, max_iter: int) -> Solution:
        found = super().solve(alphas / self.unit, cost, tol, max_iter)
        coef = np.multiply(found.coef, self.unit, out=found.coef)
        return found._replace(coef=coef, intercept=self.origin + self.unit * found.intercept)

    def gram(self, columns: Indices) -> tuple[Floats, Floats]:
        places = self._places(columns)
        if (places < 0).any():
            return self.design.gram(columns, self.design.weight, self.design.dtype)
        return self.centre[places], self.H[places].take(places, axis=1)

    def _follow(
        self, alphas: Floats, cost: Floats, tol: float, max_iter: int
    ) -> Iterator[tuple[int, bool]]:
        working, n, usable = self.working, len(self.y), np.flatnonzero(cost < np.inf)
        if not self.precise and needs_precision(penalties_at(alphas[-1], cost), n):
            self.precise, self._in_gram = True, usable[:0]
        self.complete = len(usable) <= FEW_COLUMNS and (self.path or self.design.small)
        tol = min(tol, SMALL_PROBLEM_TOL) if self.complete and self.design.small else tol
        coef, before = np.zeros((2, len(cost)))
        if self.complete and len(working.columns) < len(usable):
            coef[working.columns] = working.coef[:-1]
            working.columns, working.coef = usable, np.append(coef[usable], working.coef[-1])
            self.approximate = False
        elif not self.complete:
            self._choose_working_set(penalties_at(alphas[0], cost))
        self._update_gram()
        for k, alpha in enumerate(alphas):
            if k > 1 and not self.complete and alphas[k - 2] > alphas[k - 1]:
                # The path is straight until a column enters or leaves.
                share = min((alphas[k - 1] - alpha) / (alphas[k - 2] - alphas[k - 1]), 1)
                v = working.coef[:-1]
                ahead = v + share * (v - before[working.columns])
                self._move(np.where(ahead * v > 0, ahead, 0) - v)
            yield self._descend(penalties_at(alpha, cost), tol, max_iter)
            if not self.complete:
                before, coef = coef, np.zeros(len(cost))
                coef[working.columns] = working.coef[:-1]

    def _descend(self, all_penalties: Floats, tol: float, max_iter: int) -> tuple[int, bool]:
        previous, coarse = np.inf, not self.path and not self.complete
        for n_iter in range(1, max_iter + 1):
            penalty = all_penalties[self.working.columns]
            if self._by_sweeps():
                decrease, goal = self._sweep(penalty, tol)
                # Sweeps converge linearly: what remains is a geometric series of such decreases.
                done = decrease <= goal * max(1 - decrease / previous, 0.05)
                if self.approximate and not self._too_wide_for_gram():
                    gain = self._choose_working_set(all_penalties)
                    self.approximate = n_iter < 8 and gain > 3e-5 * self.at.value
                    self._update_gram()
                    continue
                if not done and previous < np.inf and n_iter % 4:
                    previous = decrease
                    continue
                previous = decrease or np.inf
            else:
                # Spend no precision on a large set that may not yet hold the right columns.
                coarse &= n_iter < 20
                rough = coarse and len(penalty) > len(self.y) / 4
                done = self._solve_on_gram(penalty, max(tol, ROUGH) if rough else tol) and not rough
                if done and self.complete and self.path:
                    return n_iter, True
                self._read_rows()
            gain = 0 if self.complete else self._choose_working_set(all_penalties)
            coarse &= gain > 1e-3 * self.at.value
            if gain:
                previous = np.inf
            elif done:
                return n_iter, True
            self._update_gram()
        return max_iter, False

    def _by_sweeps(self) -> bool:
        return self.approximate or self._too_wide_for_gram()

    def _sweep(self, penalty: Floats, tol: float) -> tuple[float, float]:
        """Take a step without a Gram matrix; return its decrease, and one too small to matter."""
        assert isinstance(self.design, SparseDesign)
        penalty = np.append(penalty, 0.0)
        goal = 0.3 * tol * (self.at.value + penalty @ np.abs(self.working.coef))
        goal += 1e-16 * len(self.y)
        share = 0.01 if self._too_wide_for_gram() else 0.05
        step, decrease = minimise_by_sweeps(
            self.design, self.working, self.at, penalty, 0 * penalty, share, goal, shuffled=True
        )
        self.working.coef = self.working.coef + step
        self._read_rows()
        return decrease, goal

    def _solve_on_gram(self, penalty: Floats, tol: float) -> bool:
        """Minimise on the working set; say whether the Gram matrix's rounding left that exact."""
        H, slope, v = self.H, self.slope, self.working.coef[:-1]
        if len(v) == 0:
            return True
        start, n_sweeps = v.copy(), 60 + 5000 // len(v)  # about the cost of one linear solve
        stalled, signs, order = False, v[:0], np.arange(len(v))
        for attempt in range(50):
            done, self.value = kernels.gram_descent(
                H, slope, penalty, v, order, self.value, tol, n_sweeps
            )
            # Sweeps can look done in a long, flat valley, as with nearly a column for each row.
            flat = attempt or self.precise or 2 * np.count_nonzero(v) > len(self.y)
            if done and (tol >= ROUGH or not flat):
                break
            if done and (stalled or np.array_equal(np.sign(v), signs)):
                break
            old, old_slope = v.copy(), slope.copy()
            for _ in range(2 + 2 * attempt):
                if not (blocked := solve_on_support(H, np.zeros(len(v)), slope, penalty, v)):
                    break
            change = float((v - old) @ (slope + old_slope) / 2)
            gain, self.value = penalty @ (np.abs(old) - np.abs(v)) - change, self.value + change
            stalled = not blocked and gain <= 0.01 * tol * (self.value + penalty @ np.abs(v))
            signs = np.sign(v[: 0 if blocked else None])  # of an exact solution, if this is one
        self.working.coef[-1] -= self.centre @ (v - start)
        # Rounding spoils a share of the way come since the gradient was last taken from the rows,
        # and a far larger share if the columns are so correlated that sweeps were not enough.
        spoiled = 1 if self.precise else (self._rounding * (1e5 if attempt else 300)) ** 2
        way = (v - self._start[0]) @ (slope - self._start[1])
        goal = tol * (self.value + penalty @ np.abs(v)) + 1e-20 * len(self.y)
        return bool(done and spoiled * way <= goal)

    def _move(self, step: Floats) -> None:
        self.working.coef[:-1] += step
        if self._by_sweeps():
            self._read_rows()
            return
        change = self.H @ step
        self.working.coef[-1] -= self.centre @ step
        self.value += float(step @ (self.slope + change / 2))
        self.slope += change

    def _read_rows(self) -> None:
        coef = self.working.coef
        support, self.z = np.flatnonzero(coef[:-1]), np.zeros(len(self.y))
        self.design.add(self.working.columns[support], coef[support], self.z)
        coef[-1] = -(self.design.weight @ self.z) / len(self.y)
        self.z += coef[-1]
        self.at = self.loss.evaluate(self.z, self.y, self.design.weight)

    def _choose_working_set(self, penalties: Floats) -> float:
        violations = self.working.violations(penalties, self.at.gradient)
        if violations.any() or self.approximate:
            # The others' gradients will move by about as much as the worst violation is mended.
            margin = min(0.3 * violations.max(initial=0), 0.1 * np.sqrt(self.at.value))
            share = NEAR_ON_PATH if self.path else NEAR_AT_FIRST if self.approximate else NEAR
            near = share * penalties - margin
            near[self._in_gram] /= 2  # their products are paid for
            # The Gram matrix of this many dense columns costs about as much as a check of them all.
            most = int(5 * np.sqrt(len(penalties)))
            most = MAX_NEW_COLUMNS if isinstance(self.design, SparseDesign) else most
            self.working.renew(penalties, np.maximum(near, 0), most)
        return float(violations @ violations / (2 * len(self.y)))

    def _places(self, columns: Indices) -> Indices:
        """Return where each column is in the Gram matrix, or -1."""
        places = np.full(len(self.design.std), -1)
        places[self._in_gram] = np.arange(len(self._in_gram))
        return places[columns]

    def _update_gram(self) -> None:
        """Bring the Gram matrix to the working set, and take the gradient from the rows."""
        if self._by_sweeps():
            return
        design, working, n = self.design, self.working, len(self.y)
        dtype = np.float64 if self.precise else design.dtype
        if working.columns is not self._in_gram:
            places = self._places(working.columns)
            order, kept = np.argsort(places < 0, kind="stable"), places[places >= 0]
            working.columns, working.coef[:-1] = working.columns[order], working.coef[order]
            sums, rows = design.more_gram(working.columns, len(kept), dtype)
            self.centre = np.append(self.centre[kept], sums / n)
            if sums.any():
                rows -= np.outer(sums, self.centre)
            corner = rows[:, len(kept) :]
            np.fill_diagonal(corner, above_rounding(corner.diagonal(), sums / n, n, dtype))
            if len(kept):
                old, self.H = self.H, np.empty((len(order), len(order)))
                self.H[: len(kept), : len(kept)] = old[kept].take(kept, axis=1)
                self.H[len(kept) :], self.H[: len(kept), len(kept) :] = rows, rows[:, : len(kept)].T
            else:
                self.H = rows
            self._in_gram, self._rounding = working.columns, rounding_error(dtype)
        self.slope, self.value = design.dots(working.columns, self.at.gradient), self.at.value
        self._start = working.coef[:-1].copy(), self.slope.copy()
