"""The automatic alpha: a penalty at the level of sampling noise."""

import numpy as np

from .._causal_penalty import noise_multiple
from .._typing import Array, Floats
from ._solver.least_squares import LeastSquaresSolver

# A column with a larger penalty weight is meant to stay out, so what it predicts counts as noise.
HEAVY = 3.0
LEAST_NOISE = 1e-6  # as a share of the spread of y; at zero, nothing would be selected out


def automatic_alpha(y: Array, counts: Floats, weight: Floats, n_features: int) -> float:
    """Return a multiple of the standard error of an unrelated unit-variance column's gradient.

    y holds labels or residuals. A row stands for ``counts`` independent observations, which
    together have ``weight`` in the loss.
    """
    total = weight.sum()
    variance = _squared_weights(weight, counts) @ (y - weight @ y / total) ** 2
    return noise_multiple(n_features) * float(np.sqrt(variance) / total)


def _squared_weights(weight: Floats, counts: Floats) -> Floats:
    """Return, for each row, the sum of its observations' squared weights."""
    return np.divide(weight**2, counts, out=np.zeros(len(counts)), where=counts > 0)


def alpha_for_noise(
    solver: LeastSquaresSolver,
    cost: Floats,
    counts: Floats,
    n_features: int,
    tol: float,
    max_iter: int,
) -> float:
    """Return the automatic alpha of the residuals that the best-predicting lasso leaves.

    The search starts from the spread of y, and lowers alpha for as long as the error that
    generalised cross-validation expects on new rows falls clearly. Each active column takes one
    degree of freedom from the residuals, or a wide table would seem to have no noise at all.
    """
    weight = solver.design.weight
    n_effective = weight.sum() ** 2 / _squared_weights(weight, counts).sum()
    alpha = chosen = start = solver.unit * automatic_alpha(solver.y, counts, weight, n_features)
    least_error = solver.null_loss
    while alpha > LEAST_NOISE * start:
        coef = solver.solve(np.array([alpha]), cost, tol, max_iter).coef
        free = 1 - np.count_nonzero(coef) / n_effective
        # Where shrinkage alone keeps the residuals large, the first fit may gain little.
        if free <= 0 or ((error := solver.at.value / free**2) > least_error and alpha < start):
            break
        size = automatic_alpha(solver.y - solver.z, counts, weight, n_features)
        chosen = min(solver.unit * size / np.sqrt(free), start)
        if error > 0.95 * least_error and alpha < start:
            break
        alpha, least_error = min(chosen, 0.7 * alpha), error
    return float(max(chosen, LEAST_NOISE * start))
