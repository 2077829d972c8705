"""The scores of events, ready for ``scoring=``."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from .._events import read_events
from .._tabular.matching import match_subjects
from .._typing import Floats
from .._unwrap import unwrap
from .._validation import check_number, check_sample_weight
from ._events import brier_score, integrated_brier_score, last_known, read_times, time_dependent_auc

_METRICS = ("integrated_brier", "brier", "auc")
_STEPS = 50  # from time zero to the horizon


def _horizon(model: Any) -> Floats:
    horizon = getattr(model, "horizon_", getattr(model, "horizon", None))
    if horizon is None:
        raise ValueError(
            f"{type(model).__name__} has no horizon. Say when to score it, as in "
            "make_survival_scorer(times=5)."
        )
    return read_times(horizon)


def _score(
    estimator: Any,
    X: Any,
    y_true: Any,
    sample_weight: Any = None,
    *,
    metric: str,
    times: Floats | None,
    cause: int,
) -> float:
    X, y_true, sample_weight = match_subjects(X=X, y_true=y_true, sample_weight=sample_weight)
    steps, model = unwrap(estimator)
    for step in steps:
        X = step.transform(X)
    events = read_events(y_true)[0]
    weight = check_sample_weight(sample_weight, len(events.cause))
    # A fold's follow-up may be the shorter. Every candidate is then scored up to the same time.
    at = np.unique(
        np.minimum(_horizon(model) if times is None else times, last_known(events, weight))
    )
    if metric == "integrated_brier" and (times is None or len(times) == 1):
        at = np.linspace(0, at[0], _STEPS + 1)
    risk = model.predict_cumulative_incidence(X, times=at)
    options: dict[str, Any] = {"cause": cause, "sample_weight": weight}
    if metric == "integrated_brier":
        return -integrated_brier_score(y_true, risk, at, **options)
    if metric == "brier":
        return -float(brier_score(y_true, risk, at, **options).mean())
    auc = time_dependent_auc(y_true, risk, at, **options)
    if np.isnan(auc).all():
        warnings.warn(
            f"In this fold nobody, or everybody, has had the event by time {at[-1]:g}, so the AUC "
            "is undefined. Use fewer folds, or stratify them by event.",
            UndefinedMetricWarning,
            stacklevel=2,
        )
        return np.nan
    return float(np.nanmean(auc))


def make_survival_scorer(
    metric: str = "integrated_brier", *, times: ArrayLike | None = None, cause: int = 1
) -> Callable[..., float]:
    """Make a ``scoring=`` for a model that has ``predict_cumulative_incidence``.

    The model may be inside a Pipeline. The censoring is estimated within each fold, and a time
    past a fold's follow-up is brought back to its end. In a fold without events the AUC is NaN, as
    scikit-learn's own is.

    Parameters
    ----------
    metric : {"integrated_brier", "brier", "auc"}, default="integrated_brier"
        Minus :func:`integrated_brier_score`, minus :func:`brier_score`, or
        :func:`time_dependent_auc`. The last two are averaged over `times`.
    times : float or array-like, default=None
        When to score; by default, at the model's horizon. Given one time, the integral runs from
        0 to it. Give it if the candidates differ in their horizon.
    cause : int, default=1
        Which event is scored.

    Returns
    -------
    scorer : callable
        ``scorer(estimator, X, y)``, for which greater is better.

    Examples
    --------
    >>> from sklearn_causal.metrics import make_survival_scorer
    >>> scoring = {"auc": make_survival_scorer("auc", times=5), "ibs": make_survival_scorer()}
    """
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {_METRICS}, got {metric!r}.")
    check_number("cause", cause, 1, integer=True)
    at = None if times is None else read_times(times)
    return partial(_score, metric=metric, times=at, cause=cause)


neg_integrated_brier_scorer = make_survival_scorer("integrated_brier")
neg_brier_scorer = make_survival_scorer("brier")
time_dependent_auc_scorer = make_survival_scorer("auc")
