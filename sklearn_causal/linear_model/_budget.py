"""How much of the full charge doubted columns can be made to pay, within a budget of AUC.

Where the causes predict well, the doubted columns go altogether. Where they do not, the strongest
come back, so that the model is never useless.
"""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .._validation import TrainingData
from ._design import Floats, make_design
from ._fit import column_penalties, for_each_label, noise_alpha
from ._solver import Solver

# The most AUC, on the training rows, that the charge may cost at strength 1.
AUC_BUDGET = 0.1
_SHARES = np.append(2 ** (-np.arange(12) / 2), 0)
_TOL, _MAX_ITER = 1e-4, 100


def weighted_auc(y: NDArray[np.bool_], z: Floats, counts: Floats) -> float:
    """Return the chance that a positive row has a larger z than a negative one; ties count half."""
    _, level = np.unique(z, return_inverse=True)
    positive, negative = (np.bincount(level, counts * side) for side in (y, ~y))
    return float(positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum()))


def affordable_weights(
    data: TrainingData, weigh: Callable[[int, float], Floats], budget: float, n_jobs: int | None
) -> Floats:
    """Return ``weigh(k, share)`` for each label k, at the largest share that keeps to the budget.

    The trial fits have default options, so the weights serve every alpha and class weight.
    """
    data = data._replace(weight=data.counts)
    design = make_design(data.X, data.weight, _TOL)

    def choose(k: int) -> Floats:
        solver = Solver(design, data.labels[k])
        alpha = noise_alpha(data, design, k, weigh(k, 0), standardize=True)

        def auc(share: float) -> float:
            penalty = column_penalties(design, alpha, weigh(k, share), standardize=True)
            coef = solver.solve(penalty, _TOL, _MAX_ITER).coef
            return weighted_auc(data.labels[k], data.X @ coef, data.counts)

        at_most = auc(1)
        least = auc(0) - budget if at_most < 1 - budget else 0
        if at_most >= least:
            return weigh(k, 1)
        first = bisect_left(_SHARES, True, 1, len(_SHARES) - 1, key=lambda s: auc(s) >= least)
        return weigh(k, _SHARES[first])

    return np.array(for_each_label(choose, data, n_jobs))
