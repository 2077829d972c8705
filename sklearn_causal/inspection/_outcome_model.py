"""The library's own model of the outcomes, alone or stacked with the user's."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingRegressor

from .._regression import Term, columns_in, fit_regression
from .._typing import Floats, Indices, Mask
from .._weak_confounders import baseline_inputs
from ._crossfit import Folds, mean_by_row
from ._parallel import run
from ._study import Study

_MIN_EVENTS = 10  # of a yes/no outcome, for a logistic regression
_MIN_FOR_TREES = 200  # measured subjects
_MOST = 0.8  # with more of the weight in a stack, a model is used alone
_CLEARLY_BETTER, _MATTERS = 0.9, 0.98  # ratios of two models' squared errors


def stack(first: Floats, second: Floats, y: Floats, in_arm: Mask) -> Floats:
    """Return ``first + s * (second - first)``, with each arm's least-squares s, clipped to [0, 1].

    The held-out predictions have the shape (2, *y.shape), and ``in_arm`` broadcasts to it.
    """
    seen = in_arm & ~np.isnan(y)
    change, error = np.where(seen, second - first, 0), np.where(seen, y - first, 0)
    share = np.sum(change * error, axis=1) / (np.sum(change**2, axis=1) + np.finfo(float).tiny)
    # A small share of a worse model hardly predicts better, but brings that share of its bias.
    return first + np.where(share > _MOST, 1, np.maximum(share, 0))[:, None] * (second - first)


def with_built_in(users: Floats, built_in: Floats, study: Study) -> Floats:
    """Combine the (2, n, n_usable) predictions of the user's model with the built-in ones."""
    y, in_arm = study.targets.values[:, study.usable], study.in_arm[..., None]
    sites = np.flatnonzero(study.baseline.categories)
    if not np.isin(sites, study.propensity.model.score.columns).any():
        return stack(users, built_in, y, in_arm)
    # Sites confound. Stacking would shrink their effects, which predicts better but leaves bias,
    # so one model is used alone.
    errors = [np.nansum((y - model) ** 2 * in_arm, axis=(0, 1)) for model in (users, built_in)]
    return np.where(errors[0] < _CLEARLY_BETTER * errors[1], users, built_in)


def at_surveyed_level(risks: Floats, y: Floats, weights: Floats) -> Floats:
    """Shift the log odds of one arm's risks, so that their weighted mean is that of y.

    A model of a case-control sample overstates every risk by a constant in the log odds. The
    estimate would survive that, but its standard error would be several times too large.
    """
    seen, odds = ~np.isnan(y), logit(np.clip(risks, 1e-4, 1 - 1e-4))
    rate = np.clip(np.average(y[seen], weights=weights[seen]), 1e-9, 1 - 1e-9)
    shift = brentq(
        lambda k: np.average(expit(odds[seen] + k), weights=weights[seen]) - rate, -40, 40
    )
    return expit(odds + shift)


def built_in_predictions(
    study: Study, n_jobs: int | None, splits: list[Folds] | None = None, seed: int = 0
) -> tuple[Floats, list[list[Term]]]:
    """Return (2, n, n_usable) held-out predictions, and each target's terms.

    With ``splits``, boosted trees improve the predictions.
    """
    targets = np.where(study.in_arm.any(axis=0), study.targets.values.T[study.usable], np.nan)
    fits = run(regress_target, [(y, study) for y in targets], n_jobs)
    found = [fit.predicted for fit in fits]
    for j, y in enumerate(targets):
        if splits and np.sum(~np.isnan(y)) >= _MIN_FOR_TREES and np.nanmax(y) > np.nanmin(y):
            found[j] = _with_trees(
                found[j], baseline_inputs(study.baseline), y, study.in_arm, splits, seed, n_jobs
            )
    return np.stack(found, axis=-1), [fit.terms for fit in fits]


class Regressed(NamedTuple):
    """One target's regression."""

    predicted: Floats  # (2, n)
    terms: list[Term]  # those that do not read the treatment


def regress_target(y: Floats, study: Study) -> Regressed:
    """Predict each subject's y under both arms from the other subjects.

    One regression serves both arms, so that a small site's arms are compared with each other. It
    always holds the terms that predict the treatment (double selection), since a confounder's
    effect on y may be too weak for it to be selected.
    """
    inputs, treated = baseline_inputs(study.baseline), study.in_arm[0]
    fit = study.baseline.propensity
    by_arm = np.stack([np.column_stack([inputs, np.full(len(y), arm)]) for arm in (1.0, 0.0)])
    factual = np.where(treated[:, None], *by_arm)
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    binary = len(values) == 2 and counts.min() >= _MIN_EVENTS
    _, chosen, predicted = fit_regression(
        factual,
        (y - values[0]) / np.ptp(values) if binary else y,
        binary=binary,
        categories=study.baseline.categories,
        groups=study.baseline.groups,
        forced=[inputs.shape[1], *(fit.terms if fit else [])],
        asked=by_arm,
        undersmooth=True,
    )
    predicted = values[0] + np.ptp(values) * expit(predicted) if binary else predicted
    terms = [term for term in chosen if inputs.shape[1] not in columns_in(term)]
    return Regressed(predicted, terms)


def _boost(table: Floats, residual: Floats, train: Indices, test: Indices, seed: int) -> Floats:
    """Predict, as (n_test, 2), the residual under both arms. The table's last column is the arm."""
    rows = train[~np.isnan(residual[train])]
    if len(rows) < _MIN_FOR_TREES / 2:
        return np.zeros((len(test), 2))
    trees = HistGradientBoostingRegressor(
        max_iter=300,
        max_leaf_nodes=16,
        early_stopping=True,
        validation_fraction=0.2,
        random_state=seed,
    ).fit(table[rows], residual[rows])
    asked = (np.column_stack([table[test, :-1], np.full(len(test), arm)]) for arm in (1.0, 0.0))
    return np.column_stack([trees.predict(arm) for arm in asked])


def _with_trees(
    predicted: Floats,
    inputs: Floats,
    y: Floats,
    in_arm: Mask,
    splits: list[Folds],
    seed: int,
    n_jobs: int | None,
) -> Floats:
    """Stack the regression's (2, n) predictions with those that trees have corrected."""
    table, residual = np.column_stack([inputs, in_arm[0]]), y - np.where(in_arm[0], *predicted)
    folds, by_fold, stacked = [], [], predicted
    for more in (splits[0], [fold for split in splits[1:] for fold in split]):
        folds += more
        by_fold += run(_boost, [(table, residual, *fold, seed) for fold in more], n_jobs)
        stacked = stack(predicted, predicted + mean_by_row(by_fold, folds, len(y)).T, y, in_arm)
        # Only the trees depend on the split, so it is repeated only if they matter.
        if np.nansum((y - np.where(in_arm[0], *stacked)) ** 2) > _MATTERS * np.nansum(residual**2):
            break
    return stacked
