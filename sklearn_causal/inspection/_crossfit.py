"""Predict each subject's outcomes and treatment with models that never saw that subject."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices, Mask
from .._unwrap import unwrap
from ._frames import take
from ._parallel import run
from ._targets import Targets
from ._wrapped import Subjects

Folds = list[tuple[Any, Any]]


def deal_folds(
    members: Mask, measured: Mask, groups: Indices | None, cv: int, rng: np.random.RandomState
) -> Folds:
    """Deal patients out like cards, sorted so that each fold gets its share of the scarce ones."""
    if cv > len(measured):
        raise ValueError(f"cv={cv} is more than the {len(measured)} subjects.")
    in_arm, measured = sum_by_group(members.T, groups) > 0, sum_by_group(measured, groups) > 0
    scarcest_last = np.argsort(-measured.sum(axis=0), kind="stable")
    order = np.lexsort([rng.permutation(len(measured)), *measured.T[scarcest_last], *in_arm.T])
    fold = np.argsort(order)[slice(None) if groups is None else groups] % cv
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def encodes_for_itself(estimator: Any) -> bool:
    """Tell whether a Pipeline starts by picking columns, and so wants them as the user has them."""
    steps, _ = unwrap(estimator)
    while steps and isinstance(steps[0], Pipeline):
        steps = [steps[0][0]]
    return bool(steps) and isinstance(steps[0], ColumnTransformer)


def _forecast(
    estimator: Any,
    X: Any,
    y: Any,
    fold: tuple[Any, Any],
    arms: tuple[Any, Any],
    place: int,
    outcome: Any,
    times: Floats,
) -> Floats:
    train, test = fold
    fitted = clone(estimator).fit(take(X, train), take(y, train))
    subjects = Subjects(fitted, take(X, test), place)
    model = subjects.model
    # The residuals correct whatever this misses, so there is no need to extrapolate.
    grid, where = np.unique(np.clip(times, *model.time_range_), return_inverse=True)
    curves = np.stack([model.predict(seen, times=grid) for seen in subjects.compared(*arms)[:2]])
    curves = curves.reshape(2, len(test), len(grid), -1)
    return curves[:, :, where.reshape(times.shape), outcome[:, None]].mean(axis=-1)


def by_trajectory_model(
    estimator: Any,
    X: Any,
    y: Any,
    targets: Targets,
    usable: Mask,
    arms: tuple[Any, Any],
    place: int,
    folds: Folds,
    n_jobs: int | None,
) -> Floats:
    """Return (2, n, n_targets) predictions from one fit a fold, on all arms and visits."""
    asked = arms, place, targets.outcome[usable], targets.times[usable]
    found = run(_forecast, [(estimator, X, y, fold, *asked) for fold in folds], n_jobs)
    predicted = np.full((2, *targets.values.shape), np.nan)
    for (_, test), part in zip(folds, found, strict=True):
        predicted[:, test[:, None], np.flatnonzero(usable)] = part
    return predicted


def _regress(estimator: Any, X: pd.DataFrame, values: Floats, train: Any, test: Any) -> Floats:
    predicted = np.empty((len(test), values.shape[1]))
    for j, column in enumerate(values.T):
        rows = train[~np.isnan(column[train])]
        predicted[:, j] = np.ravel(
            clone(estimator).fit(X.iloc[rows], column[rows]).predict(X.iloc[test])
        )
    return predicted


def by_regressor(
    estimator: Any,
    X: pd.DataFrame,
    values: Floats,
    usable: Mask,
    members: Mask,
    folds: Folds,
    n_jobs: int | None,
) -> Floats:
    """Return (2, n, n_targets) predictions from a fit for each fold, arm and target."""
    places = [(a, train[members[a, train]], test) for a in range(2) for train, test in folds]
    found = run(_regress, [(estimator, X, values[:, usable], *rows) for _, *rows in places], n_jobs)
    predicted = np.full((2, *values.shape), np.nan)
    for (a, _, test), part in zip(places, found, strict=True):
        predicted[a][np.ix_(test, usable)] = part
    return predicted


def _classify(classifier: Any, X: pd.DataFrame, arm: Any, train: Any, test: Any) -> Floats:
    return clone(classifier).fit(X.iloc[train], arm[train]).predict_proba(X.iloc[test])[:, :2]


def propensity_by_classifier(
    classifier: Any, X: pd.DataFrame, members: Mask, folds: Folds, n_jobs: int | None
) -> Floats:
    """Return the (2, n) propensities of the two arms. All other arms form a third class."""
    arm = np.where(members.any(axis=0), members.argmax(axis=0), 2)
    found = run(_classify, [(classifier, X, arm, *fold) for fold in folds], n_jobs)
    propensity = np.empty(members.shape)
    for (_, test), part in zip(folds, found, strict=True):
        propensity[:, test] = part.T
    return propensity
