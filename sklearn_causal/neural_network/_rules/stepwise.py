"""Logistic regression on a few chosen terms, and the choice of them."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ..._typing import Floats

# A normal prior with a standard deviation of 5 log odds keeps separated classes finite.
RIDGE = 0.04


def deviance(y: Floats, logits: Floats) -> float:
    """Return twice the summed log loss."""
    return 2 * float(np.logaddexp(0, np.where(y, -logits, logits)).sum())


def fit_logits(terms: NDArray[np.float32], y: Floats, logits: Floats) -> Floats:
    """Return the log odds of the best model of the terms, starting near ``logits``."""
    last = np.inf
    for _ in range(12):
        gram, target, centre, level = quadratic_model(terms, y, logits)
        coef = np.linalg.solve(gram, target)
        logits = terms @ coef.astype(np.float32) + (level - centre @ coef)
        last, before = deviance(y, logits), last
        if abs(last - before) < 0.4:
            break
    return logits


def quadratic_model(
    terms: NDArray[np.float32], y: Floats, logits: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """Expand the log likelihood about ``logits``, with the intercept profiled out.

    Returns the Gram matrix and right-hand side of the least squares that result, the terms'
    weighted means, and the log odds at those means.
    """
    risk = expit(logits)
    # The mean of the expected and the observed squared residual, which damps a badly fitted row.
    curvature = (risk * (1 - risk) + (y - risk) ** 2) / 2 + 1e-9
    response, root = logits + (y - risk) / curvature, np.sqrt(curvature)
    share = curvature / curvature.sum()
    centre, level = share.astype(np.float32) @ terms, float(share @ response)
    scaled = terms - centre
    scaled *= root.astype(np.float32)[:, None]
    gram = scaled.T @ scaled + RIDGE * np.eye(terms.shape[1])
    target = ((response - level) * root).astype(np.float32) @ scaled
    return gram, target.astype(np.float64), centre.astype(np.float64), level


def select_terms(
    gram: Floats, target: Floats, cost: Floats, chosen: list[int]
) -> tuple[list[int], float]:
    """Add, drop and exchange terms while the fall in deviance exceeds the rise in cost.

    Starts from ``chosen``. Returns terms that no such step improves, and their
    fall in deviance less their cost.
    """
    chosen = list(chosen)
    while True:
        inverse = np.linalg.inv(gram[np.ix_(chosen, chosen)])
        coef, variance = inverse @ target[chosen], inverse.diagonal()
        slopes = inverse @ gram[chosen]  # of each term, regressed on the chosen ones
        # What the chosen terms leave unexplained, of the target and of each other term.
        unexplained = target - coef @ gram[chosen]
        norm = np.maximum(gram.diagonal() - (slopes * gram[chosen]).sum(axis=0), RIDGE / 2)
        # Row i gives the gain of each term once chosen term i is gone; the last row drops none.
        freed = (unexplained + slopes * (coef / variance)[:, None]) ** 2
        freed /= norm + slopes**2 / variance[:, None]
        gain = np.vstack([freed, unexplained**2 / norm]) - cost
        gain[:, chosen] = -np.inf
        gain = np.column_stack([gain, np.zeros(len(gain))])  # the last column adds none
        gain[:-1] += (cost[chosen] - coef**2 / variance)[:, None]
        drop, add = np.unravel_index(gain.argmax(), gain.shape)
        if gain[drop, add] < 1e-2:
            return chosen, float(coef @ target[chosen] - cost[chosen].sum())
        chosen[drop : drop + 1] = [int(add)] if add < len(cost) else []
