"""Cross-fitting: the user's models predict each subject from a fit that left them out."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices, Mask
from .._unwrap import unwrap
from ._encoding import encode
from ._frames import take
from ._parallel import run
from ._study import Study
from ._wrapped import Subjects

Folds = list[tuple[Indices, Indices]]  # the training rows and the test rows of each fold


def stratified_folds(
    in_arm: Mask, measured: Mask, groups: Indices | None, cv: int, rng: np.random.RandomState
) -> Folds:
    """Split the groups into folds that are balanced by arm and by which targets were measured.

    Groups are sorted by arm, then by the targets from the rarest on, and go to the folds in turn.
    """
    if cv > len(measured):
        raise ValueError(f"cv={cv} is more than the {len(measured)} subjects.")
    in_arm, measured = sum_by_group(in_arm.T, groups) > 0, sum_by_group(measured, groups) > 0
    rarest_last = np.argsort(-measured.sum(axis=0), kind="stable")
    order = np.lexsort([rng.permutation(len(measured)), *measured.T[rarest_last], *in_arm.T])
    fold = np.argsort(order)[slice(None) if groups is None else groups] % cv
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def _in_row_order(by_fold: list[Floats], folds: Folds) -> Floats:
    """Join the predictions for each fold's test rows."""
    return np.concatenate(by_fold)[np.argsort(np.concatenate([test for _, test in folds]))]


def _selects_columns(estimator: Any) -> bool:
    """Tell whether a Pipeline starts by picking columns, and so needs them as the user has them."""
    steps, _ = unwrap(estimator)
    while steps and isinstance(steps[0], Pipeline):
        steps = [steps[0][0]]
    return bool(steps) and isinstance(steps[0], ColumnTransformer)


def _forecast(estimator: Any, X: Any, y: Any, study: Study, train: Any, test: Any) -> Floats:
    """Return a trajectory model's (n_test, 2, n_usable) means under both arms."""
    train, test = study.rows[train], study.rows[test]
    fitted = clone(estimator).fit(take(X, train), take(y, train))
    subjects = Subjects(fitted, take(X, test), study.treatment_index)
    outcome, times = study.targets.outcome[study.usable], study.targets.times[study.usable]
    # Clip rather than extrapolate: the weighted residuals correct the error that this makes.
    grid, where = np.unique(np.clip(times, *subjects.model.time_range_), return_inverse=True)
    curves = [subjects.model.predict(x, times=grid) for x in subjects.compared(*study.arms)]
    by_time = np.stack(curves, axis=1).reshape(len(test), 2, len(grid), -1)
    return by_time[:, :, where.reshape(times.shape), outcome[:, None]].mean(axis=-1)


def _regress(estimator: Any, X: pd.DataFrame, values: Floats, train: Any, test: Any) -> Floats:
    """Return (n_test, n_usable) predictions, from a fit for each target."""
    predicted = np.empty((len(test), values.shape[1]))
    for j, column in enumerate(values.T):
        rows = train[~np.isnan(column[train])]
        fitted = clone(estimator).fit(X.iloc[rows], column[rows])
        predicted[:, j] = np.ravel(fitted.predict(X.iloc[test]))
    return predicted


def cross_fit_outcomes(
    estimator: Any, X: Any, y: Any, study: Study, folds: Folds, n_jobs: int | None
) -> Floats:
    """Return the (2, n, n_usable) predictions of the usable targets under both arms."""
    if hasattr(unwrap(estimator)[1], "predict_effect"):
        by_fold = run(_forecast, [(estimator, X, y, study, *fold) for fold in folds], n_jobs)
        return _in_row_order(by_fold, folds).swapaxes(0, 1)
    table = study.known
    if not _selects_columns(estimator):
        # Each arm has its own fit, so this column is constant; it keeps X from being empty.
        name = study.treatment_name
        table = encode(table.drop(columns=name).assign(**{name: 0.0}))
    values = study.targets.values[:, study.usable]
    splits = [(train[in_arm[train]], test) for train, test in folds for in_arm in study.in_arm]
    by_split = run(_regress, [(estimator, table, values, *split) for split in splits], n_jobs)
    return np.stack([_in_row_order(by_split[arm::2], folds) for arm in range(2)])


def _classify(classifier: Any, X: pd.DataFrame, arm: Any, train: Any, test: Any) -> Floats:
    return clone(classifier).fit(X.iloc[train], arm[train]).predict_proba(X.iloc[test])[:, :2]


def cross_fit_propensities(
    classifier: Any, study: Study, folds: Folds, n_jobs: int | None
) -> Floats:
    """Return the (2, n) propensities of the two arms. All other arms form a third class."""
    table = study.known.drop(columns=study.treatment_name)
    table = table if _selects_columns(classifier) else encode(table)
    arm = np.select(list(study.in_arm), [0, 1], 2)
    by_fold = run(_classify, [(classifier, table, arm, *fold) for fold in folds], n_jobs)
    return _in_row_order(by_fold, folds).T
