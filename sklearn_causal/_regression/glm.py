"""Linear or logistic regression with a normal prior on each coefficient, by Newton's method."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from .._typing import Floats, Indices

_MAX_STEPS = 30
_FOLDS = 10  # groups are held out a tenth at a time


class Target(NamedTuple):
    """The response: 0 or 1 if ``binary``, and otherwise standardised numbers."""

    y: Floats
    binary: bool
    groups: Indices | None  # numbered from 0; rows of one group are not independent

    @property
    def copies(self) -> float:
        """The design effect: a row's mean group size if y is constant within groups, else 1."""
        if self.groups is None:
            return 1.0
        sizes, totals = np.bincount(self.groups), np.bincount(self.groups, self.y)
        constant = np.isclose(self.y * sizes[self.groups], totals[self.groups])
        return float(sizes[self.groups].mean()) if constant.all() else 1.0

    def take(self, rows: Indices) -> "Target":
        """Select rows."""
        return Target(self.y[rows], self.binary, None if self.groups is None else self.groups[rows])

    def losses(self, predictor: Floats) -> Floats:
        """Return each row's deviance."""
        if self.binary:
            return 2 * (np.logaddexp(0, predictor) - self.y * predictor)
        return (self.y - predictor) ** 2

    def working(self, predictor: Floats) -> tuple[Floats, Floats]:
        """Return each row's residual, and its weight in the Hessian."""
        if not self.binary:
            return self.y - predictor, np.ones(len(predictor))
        mean = expit(predictor)
        return self.y - mean, mean * (1 - mean)


class Solution(NamedTuple):
    """The posterior mode, with what is needed to leave rows out of it."""

    coef: Floats
    hessian: Floats
    residual: Floats
    weight: Floats


def solve(design: Floats, target: Target, penalty: Floats, start: Floats) -> Solution:
    """Minimise the deviance plus ``sum(penalty * coef**2)``, from the coefficients ``start``."""

    def objective(coef: Floats) -> float:
        return target.losses(design @ coef).sum() + penalty @ coef**2

    coef = start
    for _ in range(_MAX_STEPS):
        residual, weight = target.working(design @ coef)
        rooted = design * np.sqrt(weight)[:, None]
        hessian = rooted.T @ rooted + np.diag(penalty)
        gradient = design.T @ residual - penalty * coef
        step, before = cho_solve(cho_factor(hessian), gradient), objective(coef)
        while objective(coef + step) > before + 1e-9 * abs(before):
            step /= 2
        coef = coef + step
        if not target.binary or gradient @ step < 0.01:
            break
    return Solution(coef, hessian, target.working(design @ coef)[0], weight)


def held_out(design: Floats, solution: Solution, groups: Indices | None, asked: Floats) -> Floats:
    """Predict at ``asked``, of shape (..., n, d), leaving each row or its group out of the fit.

    One Newton step from the full fit replaces a refit, and is exact for least squares. With the
    Hessian H, weights W and residuals r, leaving out the rows S changes the coefficients by::

        -inverse(H - X_S' W_S X_S) X_S' r_S
    """
    coef, hessian, residual, weight = solution
    if groups is None:
        solved = design @ np.linalg.inv(hessian)
        leverage = weight * np.einsum("nd,nd->n", solved, design)
        cross = np.einsum("nd,...nd->...n", solved, asked)
        return asked @ coef - cross * residual / np.maximum(1 - leverage, 1e-6)
    predictor = np.empty(asked.shape[:-1])
    for fold in np.unique(groups % _FOLDS):
        rows = groups % _FOLDS == fold
        rest = hessian - (design[rows].T * weight[rows]) @ design[rows]
        step = np.linalg.solve(rest, design[rows].T @ residual[rows])
        predictor[..., rows] = asked[..., rows, :] @ (coef - step)
    return predictor
