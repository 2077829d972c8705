"""A squared loss on the working set, held exactly by its Gram matrix and its gradient."""

import numpy as np

from ..._typing import Floats, Indices
from . import kernels
from .design import Design
from .losses import Evaluation
from .quadratic import above_rounding, rounding_error, solve_on_support
from .working_set import WorkingSet

ROUGH = 0.01  # the tolerance where none is asked for
TWINS = 0.99  # a correlation at which two columns form a valley


class GrowingGram:
    """The centred Gram matrix ``H`` of ``columns``, the gradient ``slope`` and the loss ``value``.

    A ``precise`` one works in double precision, and always follows its sweeps with a linear solve.
    ``coef`` is always the working set's: the coefficients, then the intercept.
    """

    def __init__(self, design: Design, precise: bool) -> None:
        self.design, self.precise = design, precise
        self.dtype = np.float64 if precise else design.dtype
        self.columns: Indices = np.arange(0)
        self.H, self.centre, self.slope = np.empty((0, 0)), np.empty(0), np.empty(0)
        self.value, self._anchor = 0.0, np.empty(0)  # where the gradient was taken from the rows
        self._has_twins = False
        self._ridge = 8 * rounding_error(self.dtype) * len(design.weight)

    def places(self, columns: Indices) -> Indices:
        """Return where each column is in the matrix, or -1."""
        places = np.full(len(self.design.std), -1)
        places[self.columns] = np.arange(len(self.columns))
        return places[columns]

    def update(self, working: WorkingSet, at: Evaluation) -> None:
        """Follow the working set, putting its new columns last; take the gradient from the rows."""
        if working.columns is not self.columns:
            places, n = self.places(working.columns), len(at.gradient)
            order, kept = np.argsort(places < 0, kind="stable"), places[places >= 0]
            working.columns, working.coef[:-1] = working.columns[order], working.coef[order]
            self.columns, k = working.columns, len(kept)
            sums, rows = self.design.more_gram(self.columns, k, self.dtype)
            self.centre = np.append(self.centre[kept], sums / n)
            if sums.any():
                rows -= np.outer(sums, self.centre)
            np.fill_diagonal(rows[:, k:], above_rounding(rows.diagonal(k), sums / n, n, self.dtype))
            self._has_twins |= bool(np.count_nonzero(np.abs(rows) > TWINS * n) > len(rows))
            old, self.H = self.H, np.empty((len(order), len(order))) if k else rows
            if k:
                self.H[:k, :k] = old[kept].take(kept, axis=1)
                self.H[k:], self.H[:k, k:] = rows, rows[:, :k].T
        self.slope, self.value = self.design.dots(self.columns, at.gradient), at.value
        self._anchor = working.coef[:-1].copy()

    def move(self, coef: Floats, step: Floats) -> None:
        """Add a step to the coefficients."""
        change = self.H @ step
        coef[:-1] += step
        coef[-1] -= self.centre @ step
        self.value += float(step @ (self.slope + change / 2))
        self.slope += change

    def minimise(self, coef: Floats, penalty: Floats, tol: float | None) -> bool:
        """Minimise in place, roughly if ``tol`` is None. Say whether it is surely met."""
        v, n = coef[:-1], len(self.design.weight)
        if len(v) == 0:
            return tol is not None
        start, order = v.copy(), np.arange(len(v))
        # About the cost of the linear solves, which are many when columns outnumber rows.
        n_sweeps = (300 if len(v) > n else 60) + 5000 // len(v)
        # A valley shows only once the quick gains are gone; sweeps of few columns cost nothing.
        wary = self._has_twins or len(v) <= 128
        aim = ROUGH if tol is None else min(tol, 1e-10) if wary else tol
        stalled, signs = False, v[:0]
        for attempt in range(50):
            done, self.value = kernels.gram_descent(
                self.H, self.slope, penalty, v, order, self.value, aim, n_sweeps
            )
            # Sweeps can look done in a long, flat valley, as with nearly a column for each row.
            flat = attempt or self.precise or 2 * np.count_nonzero(v) > n
            if tol is None or (done and (not flat or stalled or np.array_equal(np.sign(v), signs))):
                break
            gain, solved = self._solve(penalty, v, n_steps=1 + attempt)
            stalled = solved and gain <= 0.01 * tol * (self.value + penalty @ np.abs(v))
            signs = np.sign(v) if solved else v[:0]
        coef[-1] -= self.centre @ (v - start)
        if tol is None:
            return False
        # Rounding holds the coefficients near the anchor as a small ridge would. That matters
        # little unless the columns are so correlated that sweeps were not enough.
        way = v - self._anchor
        hidden = self._ridge * (way @ way) * (1 if attempt else 1e-3)
        return bool(done and hidden <= tol * (self.value + penalty @ np.abs(v)) + 1e-20 * n)

    def _solve(self, penalty: Floats, v: Floats, n_steps: int) -> tuple[float, bool]:
        """Take Newton steps on the support; return their gain, and if one went the whole way."""
        old, old_slope, no_ridge = v.copy(), self.slope.copy(), np.zeros(len(v))
        steps = (solve_on_support(self.H, no_ridge, self.slope, penalty, v) for _ in range(n_steps))
        solved = not all(steps)
        change = float((v - old) @ (self.slope + old_slope) / 2)
        self.value += change
        return float(penalty @ (np.abs(old) - np.abs(v)) - change), solved
