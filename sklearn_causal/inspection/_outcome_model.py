"""The library's own model of the outcomes, alone or stacked with the user's."""

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor

from .._regression import Term, fit_regression
from .._typing import Floats, Indices, Mask
from ._crossfit import Folds

_MIN_EVENTS = 10  # of a yes/no outcome, for a logistic regression
_CLEARLY = 0.9
_MIN_FOR_TREES = 200  # measured subjects


def _boosted(views: Floats, factual: Floats, residual: Floats, folds: Folds, seed: int) -> Floats:
    """Return cross-fitted trees' (2, n) predictions of what the regression left unexplained."""
    predicted = np.zeros(views.shape[:2])
    for train, test in folds:
        rows = train[~np.isnan(residual[train])]
        if len(rows) >= _MIN_FOR_TREES / 2:
            trees = HistGradientBoostingRegressor(
                max_iter=300,
                max_leaf_nodes=16,
                early_stopping=True,
                validation_fraction=0.2,
                random_state=seed,
            ).fit(factual[rows], residual[rows])
            predicted[:, test] = [trees.predict(view[test]) for view in views]
    return predicted


def stack(first: Floats, second: Floats, y: Floats, members: Mask) -> Floats:
    """Mix two (2, n) held-out predictions, in each arm by the share that fits ``y`` best."""
    seen = members & ~np.isnan(y)
    gap, miss = np.where(seen, second - first, 0), np.where(seen, y - first, 0)
    share = np.sum(gap * miss, axis=1) / (np.sum(gap**2, axis=1) + np.finfo(float).tiny)
    return first + np.clip(share, 0, 1)[:, None] * (second - first)


def prefer(first: Floats, second: Floats, y: Floats, members: Mask) -> Floats:
    """Return the second of two (2, n) held-out predictions, unless the first is clearly better."""
    errors = [np.nansum(((y - predicted) ** 2)[members]) for predicted in (first, second)]
    return first if errors[0] < _CLEARLY * errors[1] else second


def built_in_predictions(
    inputs: Floats,
    y: Floats,
    members: Mask,
    of_treatment: list[Term],
    categories: Indices,
    groups: Indices | None,
    folds: Folds | None,
    seed: int,
) -> Floats:
    """Predict, as (2, n), each subject's y under both arms from the other subjects.

    One regression serves both arms, so that a small site is compared with itself. It always holds
    the terms that predict the treatment, since a confounder may be too weak to be chosen for y.
    With ``folds``, boosted trees are added as far as they help.
    """
    y = np.where(members.any(axis=0), y, np.nan)
    views = np.stack([np.column_stack([inputs, np.full(len(y), arm)]) for arm in (1.0, 0.0)])
    factual = np.where(members[0, :, None], *views)
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    binary = len(values) == 2 and counts.min() >= _MIN_EVENTS
    predicted = fit_regression(
        factual,
        (y - values[0]) / np.ptp(values) if binary else y,
        binary=binary,
        categories=categories,
        groups=groups,
        forced=[inputs.shape[1], *of_treatment],
        asked=views,
        undersmooth=not binary,
    ).held_out
    if binary:
        predicted = values[0] + np.ptp(values) * expit(predicted)
    if folds is None or counts.sum() < _MIN_FOR_TREES or len(values) == 1:
        return predicted
    residual = y - np.where(members[0], *predicted)
    return stack(predicted, predicted + _boosted(views, factual, residual, folds, seed), y, members)
