"""The user's own models, in the place of the built-in ones."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..._typing import Floats, Indices, Mask
from ..._unwrap import unwrap
from .._crossfit import Folds, fit_and_predict, mean_by_row, selects_columns
from .._outcome_model import stack
from .._parallel import run
from .regressions import Step, among


def check_learner(model: Any) -> None:
    """Refuse a model that needs X as the user has it."""
    if hasattr(unwrap(model)[1], "predict_effect") or selects_columns(model):
        raise TypeError(
            "To compare plans, a model is fitted to an array that describes each visit's history, "
            "so it can neither pick columns of X nor be a forecaster such as ScheduleRegressor. "
            "Pass 'auto', or a plain regressor or classifier."
        )


def classify(
    classifier: Any,
    folds: Folds,
    n_subjects: int,
    n_jobs: int | None,
    inputs: Floats,
    happened: Mask,
    subject: Indices,
) -> Floats:
    """Return each decision's probability, from fits that left out all of its subject's."""
    folds = [fold for fold in among(folds, subject, n_subjects) if len(fold[1])]
    tasks = [(classifier, inputs, 1.0 * happened[:, None], *fold) for fold in folds]
    return mean_by_row(run(fit_and_predict, tasks, n_jobs), folds, len(inputs))[:, 0]


def regress(
    estimator: Any, alone: bool, n_jobs: int | None, step: Step, built_in: Floats
) -> Floats:
    """Return one step's (2, n, m) predictions by the user's model, alone or stacked."""
    (_, n, width), y = step.inputs.shape, step.targets
    if is_classifier(estimator) and not np.isin(y[~np.isnan(y)], [0, 1]).all():
        return built_in  # before the last step, the target is a probability
    folds, table = [fold for fold in step.folds if len(fold[1])], step.inputs.reshape(3 * n, width)
    tasks = [
        (estimator, table, y, train, np.append(n + test, 2 * n + test)) for train, test in folds
    ]
    by_fold = [np.stack(np.split(part, 2), axis=1) for part in run(fit_and_predict, tasks, n_jobs)]
    users = mean_by_row(by_fold, folds, n).swapaxes(0, 1)
    if not np.isfinite(users).all():
        raise ValueError("The outcome model predicted NaN or infinity.")
    return users if alone else stack(users, built_in, y, step.as_planned[..., None])
