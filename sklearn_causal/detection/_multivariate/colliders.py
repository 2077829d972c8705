"""Whether a column and others meet in the label, as causes do and an effect does not.

Take another column that goes with the label. An effect goes with it through the label, and not once
the label is given. A cause is unrelated to it, until the label is given. Either may also have close
correlates, such as age, so those are adjusted for first.
"""

import numpy as np
from scipy.special import logsumexp

from ..._typing import Floats, Indices, Mask

_NEIGHBOURS, _CLOSE = 4, 3.0  # the most that are adjusted for, and the z-score that each needs
_RIDGE = 0.05
_COINCIDENCE = 1.6  # the log odds against two paths cancelling


def _given(covariance: Floats, known: Indices) -> Floats:
    """Return the covariance that is left once the ``known`` columns are given."""
    among = covariance[np.ix_(known, known)] + 1e-3 * np.eye(len(known))
    return covariance - covariance[:, known] @ np.linalg.solve(among, covariance[known])


def _information(covariance: Floats, j: int, far: Mask, coef: Floats) -> Floats:
    """Return column j's mutual information with one sum of columns, then with each that is far."""
    shared = np.append(covariance[j] @ coef, covariance[j, far])
    variance = np.append(coef @ covariance @ coef, covariance.diagonal()[far])
    squares = shared**2 / (variance * covariance[j, j] + 1e-9)
    return np.asarray(-np.log1p(-squares.clip(0, 0.99)) / 2, float)


def _forecast(covariance: Floats, causes: Mask) -> Floats:
    """Return the coefficients with which some columns forecast the label."""
    coef, among = np.zeros(len(causes)), covariance[np.ix_(causes, causes)]
    coef[causes] = np.linalg.solve(among + _RIDGE * np.eye(len(among)), covariance[0, causes])
    return coef


def _log_factor(covariance: Floats, n: float, j: int, far: Mask, plausible: Mask) -> float:
    """Weigh column j against the ``far`` ones, once its close correlates are adjusted for."""

    def weigh(known: list[int], far: Mask) -> tuple[float, Floats]:
        coef, given = _forecast(covariance, far & plausible), _given(covariance, np.array(known))
        gains = n * (_information(given, j, far, coef) - _information(covariance, j, far, coef))
        # Half of the weight is on the other causes' forecast of the label, since they may be weak.
        # The rest is on single columns, since some of those "causes" may follow from this one.
        strength = covariance[0, far] ** 2 / covariance.diagonal()[far] + 1e-9
        return float(logsumexp(gains, b=np.append(1, strength / strength.sum()) / 2)), gains[1:]

    # One column may act on an effect so as to cancel their tie through the label. The other columns
    # then still show it to be an effect.
    whole, each = weigh([0], far)
    best = np.flatnonzero(far)[each.argmax()]
    return min(whole, weigh([0, best], far & (np.arange(len(far)) != best))[0] + _COINCIDENCE)


def cause_against_effect(correlation: Floats, n: float, plausible: Mask, ties: Floats) -> Floats:
    """Return each column's log Bayes factor for being a cause of the label, and not an effect.

    The label is column 0. Only ``plausible`` causes are tested, and the rest get 0. ``ties`` is
    (p, p): how far two other columns are correlated, both alone and given the label.
    """
    log_factor = np.zeros(len(ties))
    for j in np.flatnonzero(plausible).tolist():
        far = np.sqrt(n) * ties[j] <= _CLOSE
        nearest = np.argsort(-ties[j].round(9), kind="stable")[:_NEIGHBOURS]
        left = _given(correlation, nearest[~far[nearest]])
        far[[0, j]] = False
        if far.any():
            log_factor[j] = _log_factor(left, n, j, far, plausible)
    return log_factor
