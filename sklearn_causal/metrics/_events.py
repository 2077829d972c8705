"""Scores for the predicted risk of an event, with the censored subjects weighted out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import trapezoid
from sklearn.metrics import roc_auc_score

from .._events import Events, censoring_survival, check_codes, check_follow_up, read_events
from .._tabular.matching import match_rows
from .._typing import Floats, Mask
from .._validation import check_number, check_sample_weight


def read_times(times: ArrayLike) -> Floats:
    """Return one time or several as an array."""
    given = np.atleast_1d(times)
    if given.ndim != 1 or not len(given) or given.dtype.kind not in "iuf" or not np.all(given >= 0):
        raise ValueError(
            f"times must be numbers from 0, in the unit of the durations; got {times!r}."
        )
    return given.astype(np.float64)


def last_known(events: Events, weight: Floats) -> float:
    """Return the last time at which the cohort's state is known: inf if all ended in events."""
    followed = events.take(weight > 0)
    last = followed.duration.max()
    return last if (followed.cause[followed.duration == last] == 0).any() else np.inf


def weighted_status(
    events: Events, times: Floats, cause: int, weight: Floats, train: Events | None
) -> tuple[Mask, Floats]:
    """Return who has had the cause by each time, and each one's weight; both are (n, times).

    A subject whose state is known stands for those like them who were censored, and so counts
    the inverse of their chance of staying uncensored.
    """
    source, counts = (events, weight) if train is None else (train, np.ones(len(train.cause)))
    # The curve drops to 0 when the last subjects are censored. They are still known to be free of
    # the event at that very time, as when a trial ends at the horizon.
    lowest = censoring_survival(source, last_known(source, counts), before=True, weight=counts)
    at_end, at_times = (
        np.maximum(censoring_survival(source, when, weight=counts), lowest)
        for when in (events.duration, times)
    )
    duration, ended = events.duration[:, None], events.cause[:, None]
    over = (duration <= times) & (ended > 0)
    free = (duration > times) | ((duration == times) & (times == last_known(events, weight)))
    known = np.where(over, 1 / at_end[:, None], free / at_times)
    return over & (ended == cause), weight[:, None] * known


def _read_risks(y_pred: ArrayLike, shape: tuple[int, int], cause: int, ranks: bool) -> Floats:
    """Return the cause's risks by subject and time. Mere `ranks` may serve for every time."""
    risk = np.asarray(y_pred, dtype=np.float64)
    if risk.ndim == 3 and cause < risk.shape[1]:
        risk = risk[:, cause]
    elif risk.ndim == 1 and (ranks or shape[1] == 1):
        risk = np.repeat(risk[:, None], shape[1], axis=1)
    if risk.shape != shape:
        raise ValueError(
            f"y_pred must have the shape {shape}, of subjects by times, or hold the cause {cause} "
            f"as predict_cumulative_incidence does; got the shape {np.shape(y_pred)}."
        )
    if not np.isfinite(risk).all():
        raise ValueError("y_pred has a missing or infinite value.")
    if not ranks and np.abs(risk - 0.5).max() > 0.5 + 1e-6:
        raise ValueError("y_pred must hold probabilities, from 0 to 1.")
    return risk


def _compared(
    y_true: Any,
    y_pred: ArrayLike,
    times: ArrayLike,
    cause: int,
    y_train: Any,
    sample_weight: ArrayLike | None,
    ranks: bool = False,
) -> tuple[Floats, Mask, Floats]:
    """Return the risks, the states and their weights, scaled so that all subjects make 1."""
    check_number("cause", cause, 1, integer=True)
    y_true, y_pred, sample_weight = match_rows(
        y_true=y_true, y_pred=y_pred, sample_weight=sample_weight
    )
    events, at = read_events(y_true)[0], read_times(times)
    weight = check_sample_weight(sample_weight, len(events.cause))
    check_follow_up(at, last_known(events, weight), "times", events.names[1])
    risk = _read_risks(y_pred, (len(weight), len(at)), cause, ranks)
    change = risk[:, at.argmax()] - risk[:, at.argmin()]
    if change.max() <= 0 and change.min() < -1e-6 and 0 <= risk.min() <= risk.max() <= 1:
        raise ValueError(
            "y_pred falls with time, so it seems to be survival. Give the risk of the event: "
            "1 - survival, or the result of predict_cumulative_incidence."
        )
    train = None if y_train is None else read_events(y_train)[0]
    # A small fold may have no 0. The forecast, or else the training data, then shows the causes.
    if np.ndim(y_pred) < 3 or np.shape(y_pred)[1] < 3:
        if train is not None:
            check_codes(train, "y_train")
        if train is None or train.n_causes < 2:
            check_codes(events, "y_true")
    return risk, *weighted_status(events, at, cause, weight / weight.sum(), train)


def brier_score(
    y_true: Any,
    y_pred: ArrayLike,
    times: ArrayLike,
    *,
    cause: int = 1,
    y_train: Any = None,
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """Mean squared error of the predicted risk of an event by each time; lower is better.

    Censored subjects are made up for by Kaplan-Meier weights, which assumes that censoring is
    unrelated to risk. A subject with a competing event counts as not having this one. As in
    scikit-survival, an event's weight allows for censorings at the very same time, which makes it
    somewhat too large if durations are coarse, such as whole years.

    Parameters
    ----------
    y_true : table with ``event`` and ``duration``, or scikit-survival's structured array
        The outcomes. Columns of later measurements are ignored. Codes such as 1 and 2 without
        any 0 are refused, unless `y_pred` or `y_train` shows that there are several causes.
    y_pred : array-like of shape (n_samples, n_times) or (n_samples, 1 + n_causes, n_times)
        The risk of the event by each time, not the survival; or the result of
        ``predict_cumulative_incidence``.
    times : float or array-like of shape (n_times,)
        The times, none of them past all follow-up.
    cause : int, default=1
        Which event is scored.
    y_train : like `y_true`, default=None
        The outcomes from which to estimate the censoring. By default, `y_true`.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight for each subject of `y_true`.

    Returns
    -------
    scores : ndarray of shape (n_times,)
        The score at each time.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_causal.metrics import brier_score
    >>> y = pd.DataFrame({"event": [1, 0, 1, 0], "duration": [1, 2, 3, 5]})
    >>> brier_score(y, [0.9, 0.5, 0.8, 0.2], times=4).round(4)
    array([0.0325])
    """
    risk, status, weight = _compared(y_true, y_pred, times, cause, y_train, sample_weight)
    return np.sum(weight * (status - risk) ** 2, axis=0)


def integrated_brier_score(
    y_true: Any,
    y_pred: ArrayLike,
    times: ArrayLike,
    *,
    cause: int = 1,
    y_train: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean of :func:`brier_score` from the first time to the last, by the trapezoidal rule.

    Parameters
    ----------
    y_true, y_pred, times, cause, y_train, sample_weight
        As in :func:`brier_score`.

    Returns
    -------
    score : float
        From 0, which is best. With only one time, it is the Brier score then.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_causal.metrics import integrated_brier_score
    >>> y = pd.DataFrame({"event": [1, 0], "duration": [2, 5]})
    >>> round(integrated_brier_score(y, [[0.2, 0.8], [0.0, 0.4]], times=[1, 3]), 4)
    0.06
    """
    scores = brier_score(
        y_true, y_pred, times, cause=cause, y_train=y_train, sample_weight=sample_weight
    )
    at, first = np.unique(read_times(times), return_index=True)
    return float(trapezoid(scores[first], at) / np.ptp(at) if len(at) > 1 else scores[0])


def time_dependent_auc(
    y_true: Any,
    y_pred: ArrayLike,
    times: ArrayLike,
    *,
    cause: int = 1,
    y_train: Any = None,
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """How often one who has had the event by each time is given a higher risk than one who has not.

    This is the cumulative/dynamic AUC, with the weights of :func:`brier_score`. Subjects with a
    competing event are among those who have not had it.

    Parameters
    ----------
    y_true, times, cause, y_train, sample_weight
        As in :func:`brier_score`.
    y_pred : array-like
        As in :func:`brier_score`, but on any scale. One score a subject serves for all times.

    Returns
    -------
    auc : ndarray of shape (n_times,)
        From 0.5, by chance, to 1. NaN at a time by which nobody, or everybody, has had the event.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_causal.metrics import time_dependent_auc
    >>> y = pd.DataFrame({"event": [1, 0, 1, 0], "duration": [1, 2, 3, 5]})
    >>> time_dependent_auc(y, [4, 2, 0, 1], times=[1.5, 4])
    array([1. , 0.4])
    """
    risk, status, weight = _compared(y_true, y_pred, times, cause, y_train, sample_weight, True)
    return np.array(
        [
            roc_auc_score(had, score, sample_weight=w) if w[had].any() and w[~had].any() else np.nan
            for had, score, w in zip(status.T, risk.T, weight.T, strict=True)
        ]
    )
