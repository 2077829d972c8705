"""The library's own model of the outcomes, alone or stacked with the user's."""

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor

from .._propensity import regression_inputs
from .._regression import fit_regression
from .._typing import Floats, Mask
from ._crossfit import Folds
from ._parallel import run
from ._study import Study

_MIN_EVENTS = 10  # of a yes/no outcome, for a logistic regression
_MIN_FOR_TREES = 200  # measured subjects
_MOST = 0.8  # with more of the weight in a stack, a model is used alone
_CLEARLY_BETTER = 0.9  # the ratio of two models' squared errors


def _stack(first: Floats, second: Floats, y: Floats, in_arm: Mask) -> Floats:
    """Return ``first + s * (second - first)``, with each arm's least-squares s, clipped to [0, 1].

    The held-out predictions have the shape (2, *y.shape), and ``in_arm`` broadcasts to it.
    """
    seen = in_arm & ~np.isnan(y)
    change, error = np.where(seen, second - first, 0), np.where(seen, y - first, 0)
    share = np.sum(change * error, axis=1) / (np.sum(change**2, axis=1) + np.finfo(float).tiny)
    # A small share of a worse model hardly predicts better, but brings that share of its bias.
    return first + np.where(share > _MOST, 1, np.maximum(share, 0))[:, None] * (second - first)


def with_built_in(users: Floats, study: Study, n_jobs: int | None) -> Floats:
    """Combine the (2, n, n_usable) predictions of the user's model with the built-in ones."""
    built_in = built_in_predictions(study, n_jobs)
    y, in_arm = study.targets.values[:, study.usable], study.in_arm[..., None]
    sites = np.flatnonzero(study.baseline.categories)
    if not np.isin(sites, study.propensity.model.score.columns).any():
        return _stack(users, built_in, y, in_arm)
    # Sites confound. Stacking would shrink their effects, which predicts better but leaves bias,
    # so one model is used alone.
    errors = [np.nansum((y - model) ** 2 * in_arm, axis=(0, 1)) for model in (users, built_in)]
    return np.where(errors[0] < _CLEARLY_BETTER * errors[1], users, built_in)


def built_in_predictions(
    study: Study, n_jobs: int | None, folds: Folds | None = None, seed: int = 0
) -> Floats:
    """Return (2, n, n_usable) held-out predictions; with ``folds``, improved by boosted trees."""
    inputs = regression_inputs(study.baseline.covariates, study.propensity.model.axes)
    tasks = [(inputs, y, study, folds, seed) for y in study.targets.values.T[study.usable]]
    return np.stack(run(_predict_target, tasks, n_jobs), axis=-1)


def _predict_target(
    inputs: Floats, y: Floats, study: Study, folds: Folds | None, seed: int
) -> Floats:
    """Predict, as (2, n), each subject's y under both arms from the other subjects.

    One regression serves both arms, so that a small site's arms are compared with each other. It
    always holds the terms that predict the treatment (double selection), since a confounder's
    effect on y may be too weak for it to be selected.
    """
    y, treated = np.where(study.in_arm.any(axis=0), y, np.nan), study.in_arm[0]
    by_arm = np.stack([np.column_stack([inputs, np.full(len(y), arm)]) for arm in (1.0, 0.0)])
    factual = np.where(treated[:, None], *by_arm)
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    binary = len(values) == 2 and counts.min() >= _MIN_EVENTS
    predicted = fit_regression(
        factual,
        (y - values[0]) / np.ptp(values) if binary else y,
        binary=binary,
        categories=study.baseline.categories,
        groups=study.baseline.groups,
        forced=[inputs.shape[1], *study.propensity.terms],
        asked=by_arm,
        undersmooth=not binary,
    ).held_out
    if binary:
        predicted = values[0] + np.ptp(values) * expit(predicted)
    if folds is None or counts.sum() < _MIN_FOR_TREES or len(values) == 1:
        return predicted

    residual, boosted = y - np.where(treated, *predicted), predicted.copy()
    trees = HistGradientBoostingRegressor(
        max_iter=300,
        max_leaf_nodes=16,
        early_stopping=True,
        validation_fraction=0.2,
        random_state=seed,
    )
    for train, test in folds:
        rows = train[~np.isnan(residual[train])]
        if len(rows) >= _MIN_FOR_TREES / 2:
            trees.fit(factual[rows], residual[rows])
            boosted[:, test] += [trees.predict(arm[test]) for arm in by_arm]
    return _stack(predicted, boosted, y, study.in_arm)
