"""The score test of a candidate term against the fit so far.

Let ``z`` be the candidate's values less their weighted projection on the current design. With the
current residuals ``r`` and weights ``w``::

    U = sum(z * r)        I = dispersion * sum(w * z**2)        S = sum over groups of U_g**2

``U**2 / I`` is about the deviance that it would remove. It is eligible if the robust statistic
``U**2 / max(I, S)`` exceeds a threshold.
"""

import numpy as np
from scipy import sparse

from .._typing import Floats
from .glm import Target, solve
from .shapes import Shapes

TERM_VARIANCE = 16.0  # the prior variance of a selected term's coefficient, to keep it finite


class ScoreTest:
    """The fit so far, and the score test of further terms against it."""

    def __init__(self, design: Floats, target: Target, start: Floats) -> None:
        penalty = np.full(design.shape[1], 1 / TERM_VARIANCE if target.binary else 1e-6)
        self.coef, hessian, self.residual, self.weight = solve(design, target, penalty, start)
        self.design, self.inverse, self.penalty = design, np.linalg.inv(hessian), penalty
        self.target, self.predictor = target, design @ self.coef
        self.deviance = target.losses(self.predictor).sum()
        self.moments = np.column_stack([design * self.weight[:, None], self.residual])
        self.weighted, self.gradient = self.moments[:, :-1], self.residual @ design
        # If y is constant within groups, some column will separate a few groups by chance. So the
        # scores in S are then not centred, which caps the statistic at the number of groups.
        self.centred = target.copies == 1
        n, self.in_group = len(design), None
        self.dispersion = 1 if target.binary else np.sum(self.residual**2) / (n - len(start)) + 1e-9
        if target.groups is not None:
            self.in_group = sparse.csr_array((np.ones(n), (target.groups, np.arange(n))))

    def gains(self, values: Floats) -> Floats:
        """Return ``U**2 / I`` for each column of ``values``, without forming z."""
        return self._gains(self.moments.T @ values, self.weight @ values**2)

    def _gains(self, sums: Floats, squares: Floats) -> Floats:
        """Return the same, from ``moments.T @ values`` and ``weight @ values**2``."""
        cross, total = sums[:-1], sums[-1]
        slopes = self.inverse @ cross
        total = total - self.gradient @ slopes
        explained = np.sum(slopes * (cross + self.penalty[:, None] * slopes), axis=0)
        return total**2 / (self.dispersion * (squares - explained + 1 / TERM_VARIANCE))

    def robust(self, values: Floats) -> Floats:
        """Return ``U**2 / max(I, S)`` for each column of ``values``."""
        z = values - self.design @ (self.inverse @ (self.weighted.T @ values))
        scores = z * self.residual[:, None]
        total = scores.sum(0)
        if self.centred:
            scores -= total / len(scores)
        by_group = scores if self.in_group is None else self.in_group @ scores
        information = self.dispersion * (self.weight @ z**2 + 1 / TERM_VARIANCE)
        # The sandwich variance limits the influence of an outlier, or of one patient's many rows.
        return total**2 / np.maximum(information, np.sum(by_group**2, axis=0))

    def best(self, shapes: Shapes, parent: Floats, thresholds: Floats | float) -> tuple[float, int]:
        """Return the widest margin of an eligible shape, and its place; 0 and 0 if none is.

        Each shape is multiplied by the (n, 1) values of the ``parent``.
        """
        limits = np.broadcast_to(thresholds, len(shapes.factors))
        squares = shapes.sums_of_squares(self.weight * parent[:, 0] ** 2)
        margins = self._gains(shapes.sums(self.moments * parent), squares) - limits
        order = np.argsort(-margins.round(6), kind="stable")[: np.sum(margins > 0)]
        # The robust test is slow, and the first candidate usually passes it.
        for some in (order[:1], order[1:]):
            if not some.size:
                break
            if (passed := some[self.robust(parent * shapes.values(some)) > limits[some]]).size:
                return float(margins[passed[0]]), int(passed[0])
        return 0.0, 0

    def wald(self) -> Floats:
        """Return about the deviance that dropping each column of the design would add."""
        return self.coef**2 / np.diag(self.inverse) / self.dispersion

    def without(self, column: int) -> "ScoreTest":
        """Refit without a column of the design."""
        design, start = np.delete(self.design, column, axis=1), np.delete(self.coef, column)
        return ScoreTest(design, self.target, start)
