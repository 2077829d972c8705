"""Sums over the rows of many functions of one column, without evaluating each at every row.

Piecewise linear functions are all straight between the knots of any of them. A row that lies a
share t of the way from one such knot to the next, where a function has the heights a and b, has::

    f = (1 - t) * a + t * b        f**2 = (1 - t) * a**2 + t * b**2 - t * (1 - t) * (b - a)**2

So the rows are summed into the knots once, and each function costs only as much as the knots do.
"""

import numpy as np
from scipy import sparse

from .._typing import Floats, Indices
from .terms import Factor, is_step


class Shapes:
    """Candidate ``factors`` of one column, whose value in each row is ``x``."""

    def __init__(self, factors: list[Factor], x: Floats) -> None:
        knots = np.unique(np.concatenate([[x.min(), x.max()], *(f[1] for f in factors)]))
        self.factors, self.steps = factors, np.array([is_step(factor) for factor in factors])
        self.heights = np.array([np.interp(knots, *factor[1:]) for factor in factors]).T
        self.below = np.searchsorted(knots[1:-1], x)
        t = (x - knots[self.below]) / np.diff(knots)[self.below]
        self.bend = t * (1 - t)
        shares, places = np.column_stack([1 - t, t]), self.below[:, None] + [0, 1]
        self.into_knots = sparse.csc_array(
            (shares.ravel(), places.ravel(), 2 * np.arange(len(x) + 1)), shape=(len(knots), len(x))
        )

    def values(self, some: Indices) -> Floats:
        """Return the (n, len(some)) values of some of the factors."""
        return self.into_knots.T @ self.heights[:, some]

    def sums(self, weights: Floats) -> Floats:
        """Return ``weights.T @ values``, of all factors."""
        return (self.into_knots @ weights).T @ self.heights

    def sums_of_squares(self, weights: Floats) -> Floats:
        """Return ``weights @ values**2``, of all factors."""
        bends = np.bincount(self.below, weights * self.bend, len(self.heights) - 1)
        rises = np.diff(self.heights, axis=0)
        return (self.into_knots @ weights) @ self.heights**2 - bends @ rises**2
