"""The few columns on which the solver takes its steps; every other coefficient is zero."""

import numpy as np

from ..._typing import Floats, Indices
from .design import Design, SparseDesign

MAX_NEW_COLUMNS = 400  # admitted at once, until the nonzero coefficients are more than this


class WorkingSet:
    """The columns in the set, and their coefficients followed by the intercept.

    A zero coefficient is optimal if its ``|gradient|`` is at most its penalty. To spare most
    columns that check, each has an upper bound on ``|gradient|``. By Cauchy-Schwarz, it grows by
    at most the column's norm times the distance that the rows' gradient has moved. Nor can it
    exceed the column's mass times the largest row's gradient, which rules out most rare codes.
    """

    def __init__(self, design: Design, intercept: float, row_gradient: Floats) -> None:
        self.design, self.coef = design, np.array([intercept])
        self.columns: Indices = np.arange(0)
        self._upper_bound = np.full(len(design.std), np.inf)
        self._row_gradient, self._exact = row_gradient, self.columns

    def violations(self, penalty: Floats, row_gradient: Floats) -> Floats:
        """Return how far ``|gradient|`` exceeds the penalty, for the outside columns that may."""
        bound, moved = self._upper_bound, np.linalg.norm(row_gradient - self._row_gradient)
        if moved > 0:
            bound += moved * self.design.norm
        if isinstance(self.design, SparseDesign):
            np.minimum(bound, np.abs(row_gradient).max() * self.design.mass, out=bound)
        bound[self.columns] = 0
        outside = np.flatnonzero(bound > penalty)
        bound[outside] = np.abs(self.design.dots(outside, row_gradient))
        bound[self.columns] = np.inf
        self._row_gradient, self._exact = row_gradient, outside
        return np.maximum(bound[outside] - penalty[outside], 0)

    def renew(self, penalty: Floats, threshold: Floats, most: int = MAX_NEW_COLUMNS) -> None:
        """Keep the nonzero coefficients, and admit columns whose ``|gradient|`` passes a threshold.

        The gradient is that of the last call to `violations`.
        """
        design, bound, coef = self.design, self._upper_bound, np.zeros(len(penalty))
        coef[self.columns] = self.coef[:-1]
        support, is_zero = np.flatnonzero(coef), coef == 0
        inexact = is_zero & (bound > threshold)
        inexact[self._exact] = False
        bound[inexact] = np.abs(design.dots(np.flatnonzero(inexact), self._row_gradient))
        candidates = np.flatnonzero(is_zero & (bound > threshold))
        ranked = candidates[np.argsort(penalty[candidates] / bound[candidates], kind="stable")]
        room = max(min(most, max(len(design.weight) // 5, 50)), len(support))
        columns = np.concatenate([support, ranked[:room]])
        # Frequent codes first, which keeps the busy corner of a sparse Gram matrix in cache.
        self.columns = columns[np.argsort(design.magnitude[columns], kind="stable")]
        self.coef = np.append(coef[self.columns], self.coef[-1])
