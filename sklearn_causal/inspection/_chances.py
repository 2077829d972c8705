"""The chance of being given a treatment, or of coming back, each judged without its subject."""

import itertools

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from ._frames import Floats, Mask

MAX_COLUMNS = 2_000

_MIN_EVENTS = 5
_MAX_PRODUCTS = 100
_PRIOR_VARIANCES = 10.0 ** np.arange(-3, 2.1, 0.5)


def standardise(features: Floats) -> Floats:
    """Centre and scale the columns that vary, and rein in wild values."""
    varied = features[:, np.ptp(features, axis=0) > 0]
    return np.clip((varied - varied.mean(axis=0)) / varied.std(axis=0), -6, 6)


def _curved(linear: Floats) -> Floats:
    """Add the columns' squares and, if they are few, their products."""
    pairs = [(j, j) for j, column in enumerate(linear.T) if len(np.unique(column)) > 2]
    if linear.shape[1] * (linear.shape[1] - 1) <= 2 * _MAX_PRODUCTS:
        pairs += itertools.combinations(range(linear.shape[1]), 2)
    left, right = np.array(pairs, dtype=int).reshape(-1, 2).T
    return np.hstack([linear, standardise(linear[:, left] * linear[:, right]) / 2])


def _left_out_logits(model: LogisticRegression, features: Floats, event: Mask) -> Floats:
    """Undo each row's pull on its own log odds by one Newton step, which spares a refit."""
    design = np.column_stack([features, np.ones(len(event))])
    logits = model.decision_function(features)
    chance = expit(logits)
    curvature = chance * (1 - chance)
    penalty = np.append(np.full(features.shape[1], 1 / model.C), 1e-9)
    hessian = (design.T * curvature) @ design + np.diag(penalty)
    leverage = np.sum(design @ np.linalg.inv(hessian) * design, axis=1)
    return logits + (chance - event) * leverage / (1 - curvature * leverage)


def _best_fit(features: Floats, event: Mask) -> tuple[float, Floats]:
    """Ease a ridge penalty while the left-out rows gain by it. Return their loss and chances."""
    model = LogisticRegression(solver="newton-cholesky", warm_start=True)
    path: list[tuple[float, Floats]] = []
    for variance in _PRIOR_VARIANCES:
        model.set_params(C=variance).fit(features, event)
        logits = _left_out_logits(model, features, event)
        path.append((np.logaddexp(0, np.where(event, -logits, logits)).sum(), expit(logits)))
        if path[-1][0] > min(loss for loss, _ in path) + 1:
            break
    return min(path, key=lambda fit: fit[0])


def left_out_chance(features: Floats, event: Mask, *, curved: bool = False) -> Floats:
    """Return each row's probability of the event, by logistic regression on the other rows.

    The features are standardised. Of a constant, a linear and, if asked, a quadratic model, the
    one that best predicts left-out rows is taken.
    """
    n, count = len(event), event.sum()
    constant = np.full(n, count / n)
    if min(count, n - count) < _MIN_EVENTS or not features.shape[1]:
        return constant
    fits = [(-np.log((np.where(event, count, n - count) - 1) / (n - 1)).sum(), constant)]
    bases = [features, _curved(features)] if curved else [features]
    fits += [_best_fit(basis, event) for basis in bases]
    return min(fits, key=lambda fit: fit[0])[1]
