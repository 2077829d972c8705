"""Cross-fitting: the user's models predict each subject from a fit that left them out."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline

from .._cohort.order import sum_by_group
from .._tabular.frames import take
from .._typing import Floats, Indices, Mask
from .._unwrap import unwrap
from .._validation import check_number
from ._encoding import encode
from ._parallel import run
from ._study import Study
from ._wrapped import Subjects

Folds = list[tuple[Indices, Indices]]  # the training rows and the test rows of each fold

# Splits are repeated until they hold this many independent subjects in all, but not beyond the
# limits on repeats and on rows. benchmarks/effect_analysis.py measures the luck that remains.
_ENOUGH_SUBJECTS, _MAX_REPEATS, _MAX_ROWS = 2_000, 10, 20_000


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


def _users_folds(study: Study, cv: Any) -> Folds:
    """Read a splitter, or its folds, whose row numbers are those of X."""
    n, groups = len(study.index), study.baseline.clusters
    place = np.full(n, -1)
    place[study.rows] = np.arange(len(study.rows))
    by_row = None if groups is None else groups[place]
    given = check_cv(cv).split(np.empty((n, 0)), study.in_arm[0][place], by_row)
    folds = [(place[train], place[test]) for train, test in given]
    folds = [(np.sort(train[train >= 0]), np.sort(test[test >= 0])) for train, test in folds]
    tested = np.bincount(np.concatenate([test for _, test in folds]), minlength=len(study.rows))
    if not tested.all():
        raise ValueError(f"cv must hold out every subject, but misses {np.sum(tested == 0):,}.")
    unit = np.arange(len(study.rows)) if groups is None else groups
    if any(np.isin(unit[test], unit[train], kind="table").any() for train, test in folds):
        raise ValueError("cv puts a subject, or rows of one group, on both sides of a split.")
    return folds


def make_splits(
    study: Study, cv: Any, n_repeats: int | str, rng: np.random.RandomState
) -> list[Folds]:
    """Return the folds of each split. A subject's held-out predictions are averaged over them."""
    if n_repeats != "auto":
        check_number("n_repeats", n_repeats, 1, integer=True)
    if (not hasattr(cv, "split") and not np.iterable(cv)) or isinstance(cv, str):
        check_number("cv", cv, 2, integer=True)
    if not isinstance(cv, Integral):
        return [_users_folds(study, cv)]
    n, groups = len(study.rows), study.baseline.groups
    if n_repeats == "auto":
        independent = n if groups is None else groups.max() + 1
        n_repeats = int(np.ceil(min(_ENOUGH_SUBJECTS / independent, _MAX_REPEATS, _MAX_ROWS / n)))
    measured = ~np.isnan(study.targets.values[:, study.usable])
    return [
        stratified_folds(study.in_arm, measured, groups, int(cv), rng)
        for _ in range(int(n_repeats))
    ]


def mean_by_row(by_fold: list[Floats], folds: Folds, n: int) -> Floats:
    """Average each row's predictions, over the folds that held it out."""
    totals, counts = np.zeros((n, *by_fold[0].shape[1:])), np.zeros(n)
    for predicted, (_, test) in zip(by_fold, folds, strict=True):
        totals[test] += predicted
        counts[test] += 1
    return (totals.T / counts).T


def selects_columns(estimator: Any) -> bool:
    """Tell whether a Pipeline starts by picking columns, and so needs them as the user has them."""
    steps, _ = unwrap(estimator)
    while steps and isinstance(steps[0], Pipeline):
        steps = [steps[0][0]]
    return bool(steps) and isinstance(steps[0], ColumnTransformer)


def _encoded_for(estimator: Any, table: pd.DataFrame) -> Any:
    """Encode a table. A linear model gets an array, as it checks names more slowly than it fits."""
    is_linear = type(estimator).__module__.startswith("sklearn.linear_model.")
    return np.ascontiguousarray(encode(table)) if is_linear else encode(table)


def arm_table(estimator: Any, study: Study) -> Any:
    """Return the X of a model that is fitted to each arm."""
    if selects_columns(estimator):
        return study.known
    # The treatment's column is constant within an arm; it keeps X from being empty.
    return _encoded_for(estimator, study.covariates.assign(**{study.treatment_name: 0.0}))


def _forecast(estimator: Any, X: Any, study: Study, train: Any, test: Any) -> Floats:
    """Return a trajectory model's (n_test, 2, n_usable) means under both arms."""
    train, test = study.rows[train], study.rows[test]
    fitted = clone(estimator).fit(take(X, train), take(study.y, train))
    subjects = Subjects(fitted, take(X, test), study.treatment_index)
    outcome, times = study.targets.outcome[study.usable], study.targets.times[study.usable]
    # Clip rather than extrapolate: the weighted residuals correct the error that this makes.
    grid, where = np.unique(np.clip(times, *subjects.model.time_range_), return_inverse=True)
    curves = [subjects.model.predict(x, times=grid) for x in subjects.compared(*study.arms)]
    by_time = np.stack(curves, axis=1).reshape(len(test), 2, len(grid), -1)
    return by_time[:, :, where.reshape(times.shape), outcome[:, None]].mean(axis=-1)


def fit_and_predict(estimator: Any, X: Any, values: Floats, train: Any, test: Any) -> Floats:
    """Return (n_test, n_usable) predictions, from a fit for each target."""
    predicted = np.empty((len(test), values.shape[1]))
    for j, column in enumerate(values.T):
        rows = train[~np.isnan(column[train])]
        if not is_classifier(estimator):
            fitted = clone(estimator).fit(take(X, rows), column[rows])
            predicted[:, j] = np.ravel(fitted.predict(take(X, test)))
        elif np.ptp(column[rows]):
            fitted = clone(estimator).fit(take(X, rows), column[rows].astype(int))
            predicted[:, j] = fitted.predict_proba(take(X, test))[:, 1]
        else:  # a classifier refuses a single class
            predicted[:, j] = column[rows[0]]
    return predicted


def cross_fit_outcomes(
    estimator: Any, X: Any, study: Study, splits: list[Folds], n_jobs: int | None
) -> Floats:
    """Return the (2, n, n_usable) predictions of the usable targets under both arms."""
    folds, n = [fold for split in splits for fold in split], len(study.rows)
    if hasattr(unwrap(estimator)[1], "predict_effect"):
        by_fold = run(_forecast, [(estimator, X, study, *fold) for fold in folds], n_jobs)
        return mean_by_row(by_fold, folds, n).swapaxes(0, 1)
    table, values = arm_table(estimator, study), study.targets.values[:, study.usable]
    parts = [(train[in_arm[train]], test) for train, test in folds for in_arm in study.in_arm]
    by_part = run(fit_and_predict, [(estimator, table, values, *part) for part in parts], n_jobs)
    return np.stack([mean_by_row(by_part[arm::2], folds, n) for arm in range(2)])


def _classify(classifier: Any, X: Any, arm: Any, train: Any, test: Any) -> Floats:
    return clone(classifier).fit(take(X, train), arm[train]).predict_proba(take(X, test))[:, :2]


def cross_fit_propensities(
    classifier: Any, study: Study, splits: list[Folds], n_jobs: int | None
) -> Floats:
    """Return the (2, n) propensities of the two arms. All other arms form a third class."""
    table, folds = study.covariates, [fold for split in splits for fold in split]
    table = table if selects_columns(classifier) else _encoded_for(classifier, table)
    arm = np.select(list(study.in_arm), [0, 1], 2)
    by_fold = run(_classify, [(classifier, table, arm, *fold) for fold in folds], n_jobs)
    return mean_by_row(by_fold, folds, len(arm)).T
