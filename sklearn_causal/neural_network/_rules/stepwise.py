"""Logistic regression on a few chosen terms, and the choice of them."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ..._typing import Floats, Indices

# A normal prior with a standard deviation of 5 log odds keeps separated classes finite.
RIDGE = 0.04


def deviance(y: Floats, counts: Floats, logits: Floats) -> float:
    """Return twice the summed log loss."""
    return 2 * float(counts @ np.logaddexp(0, np.where(y, -logits, logits)))


def fit_logits(terms: NDArray[np.float32], y: Floats, counts: Floats, logits: Floats) -> Floats:
    """Return the log odds of the best model of the terms, starting near ``logits``."""
    last = np.inf
    for _ in range(12):
        gram, target, centre, level = quadratic_model(terms, y, counts, logits)
        coef = np.linalg.solve(gram, target)
        logits = terms @ coef.astype(np.float32) + (level - centre @ coef)
        last, before = deviance(y, counts, logits), last
        if abs(last - before) < 0.4:
            break
    return logits


def quadratic_model(
    terms: NDArray[np.float32], y: Floats, counts: Floats, logits: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """Expand the log likelihood about ``logits``, with the intercept profiled out.

    Returns the Gram matrix and right-hand side of the least squares that result, the terms'
    weighted means, and the log odds at those means.
    """
    risk = expit(logits)
    # The mean of the expected and the observed squared residual, which damps a badly fitted row.
    curvature = (risk * (1 - risk) + (y - risk) ** 2) / 2 + 1e-9
    response, root = logits + (y - risk) / curvature, np.sqrt(counts * curvature)
    share = root**2 / (root @ root)
    centre, level = share.astype(np.float32) @ terms, float(share @ response)
    scaled = terms - centre
    scaled *= root.astype(np.float32)[:, None]
    gram = scaled.T @ scaled + RIDGE * np.eye(terms.shape[1])
    target = ((response - level) * root).astype(np.float32) @ scaled
    return gram, target.astype(np.float64), centre.astype(np.float64), level


def step_gains(gram: Floats, target: Floats, cost: Floats, chosen: list[int]) -> Floats:
    """Return the fall in deviance, less the rise in cost, of every step from the chosen terms.

    Entry (i, j) drops chosen term i and adds term j. The last row drops none, and the last column
    adds none.
    """
    rows = gram[chosen]
    inverse = np.linalg.inv(rows[:, chosen])
    coef, variance = inverse @ target[chosen], inverse.diagonal()
    slopes = inverse @ rows  # of each term, regressed on the chosen ones
    # What the chosen terms leave unexplained, of the target and of each other term.
    unexplained = target - coef @ rows
    norm = np.maximum(gram.diagonal() - (slopes * rows).sum(axis=0), RIDGE / 2)
    gain = np.zeros((len(chosen) + 1, len(cost) + 1))
    freed = (unexplained + slopes * (coef / variance)[:, None]) ** 2
    gain[:-1, :-1] = freed / (norm + slopes**2 / variance[:, None]) - cost
    gain[-1, :-1] = unexplained**2 / norm - cost
    gain[:, chosen] = -np.inf
    gain[:-1] += (cost[chosen] - coef**2 / variance)[:, None]
    return gain


def explained(gram: Floats, target: Floats, chosen: list[int]) -> float:
    """Return the fall in deviance that the chosen terms bring."""
    return float(target[chosen] @ np.linalg.solve(gram[chosen][:, chosen], target[chosen]))


def select_terms(
    gram: Floats, target: Floats, cost: Floats, chosen: list[int], family: Indices | None = None
) -> tuple[list[int], float]:
    """Add, drop and exchange terms while the fall in deviance exceeds the rise in cost.

    Starts from ``chosen``, and takes no second term of one ``family``. Returns terms that no such
    step improves, and their fall in deviance less their cost.
    """
    chosen = list(chosen)
    while True:
        gain = step_gains(gram, target, cost, chosen)
        if family is not None:
            rival = np.vstack([family[chosen][:, None] == family, np.zeros(len(cost), bool)])
            gain[:, :-1][rival.any(axis=0) & ~rival] = -np.inf
        drop, add = np.unravel_index(gain.argmax(), gain.shape)
        if gain[drop, add] < 1e-2:
            return chosen, explained(gram, target, chosen) - float(cost[chosen].sum())
        chosen[drop : drop + 1] = [int(add)] if add < len(cost) else []
