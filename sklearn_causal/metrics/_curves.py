"""What is gained by deferring the subjects about whom a model is least sure."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from .._tabular.matching import match_rows
from .._typing import Floats
from .._validation import check_benefit
from ._cells import matched_cells


def probability_above(mean: Floats, std: Floats, threshold: float) -> Floats:
    """Return the probability that a normal effect exceeds the threshold."""
    # std is zero for a subject whose two treatments are the same, whose effect is exactly zero.
    certain = np.where(mean > threshold, np.inf, -np.inf)
    return ndtr(np.divide(mean - threshold, std, out=certain, where=std > 0))


def _running_ratio(
    uncertainty: Floats, numerator: NDArray[np.generic], denominator: NDArray[np.generic]
) -> tuple[Floats, Floats, Floats]:
    """Return the share kept, the ratio of cumulative sums, and each distinct uncertainty."""
    thresholds, group = np.unique(uncertainty, return_inverse=True)
    top, bottom = (
        np.bincount(group, part.astype(float)).cumsum() for part in (numerator, denominator)
    )
    ratio = np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)
    return np.bincount(group).cumsum() / len(group), ratio, thresholds


def _uncertainty_by_subject(uncertainty: ArrayLike, name: str, truth: ArrayLike) -> Floats:
    """Return the root mean square uncertainty of each subject with a measured value."""
    (cells,) = matched_cells(**{name: truth})
    measured = ~np.isnan(cells).all(axis=1)
    if np.ndim(uncertainty) == 1 and cells.shape[1] > 1:
        truth = np.where(measured, 0.0, np.nan)
    spread = matched_cells(**{name: truth}, uncertainty=uncertainty)[1][measured]
    if (spread < 0).any():
        raise ValueError(f"uncertainty must not be negative, got {np.nanmin(spread):g}.")
    return np.sqrt(np.nanmean(spread**2, axis=1))


def retention_curve(
    y_true: ArrayLike, y_pred: ArrayLike, uncertainty: ArrayLike
) -> tuple[Floats, Floats, Floats]:
    """The RMSE among the surest subjects, as more and more are kept.

    If the uncertainty is informative, the error is low at first and rises to
    :func:`masked_rmse` of all. Subjects with no measured value are not counted. These are the
    surest predictions; for the surest decisions, see :func:`false_discovery_curve`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_columns)
        The outcomes, or the true effects; NaN where not measured.
    y_pred : array-like, shaped like `y_true`
        The predictions.
    uncertainty : array-like of shape (n_samples,), or shaped like `y_true`
        Standard deviations. A subject's several are combined by their root mean square.

    Returns
    -------
    share_kept : ndarray of shape (n_thresholds,)
        The share of subjects whose uncertainty is at most the threshold, rising to 1.
    rmse : ndarray of shape (n_thresholds,)
        The error over their measured cells.
    thresholds : ndarray of shape (n_thresholds,)
        The distinct uncertainties, ascending.

    Examples
    --------
    >>> from sklearn_causal.metrics import retention_curve
    >>> share_kept, rmse, _ = retention_curve([0.0, 0.0], [7.0, 1.0], uncertainty=[2.0, 0.5])
    >>> share_kept, rmse
    (array([0.5, 1. ]), array([1., 5.]))
    """
    y_true, y_pred, uncertainty = match_rows(y_true=y_true, y_pred=y_pred, uncertainty=uncertainty)
    truth, predicted = matched_cells(y_true=y_true, y_pred=y_pred)
    n_cells = (~np.isnan(truth)).sum(axis=1)
    squares = np.nansum((truth - predicted) ** 2, axis=1)
    spread = _uncertainty_by_subject(uncertainty, "y_true", y_true)
    share, error, thresholds = _running_ratio(spread, squares[n_cells > 0], n_cells[n_cells > 0])
    return share, np.sqrt(error), thresholds


def false_discovery_curve(
    effect_true: ArrayLike,
    effect_pred: ArrayLike,
    uncertainty: ArrayLike,
    *,
    greater_is_better: bool,
    min_effect: float = 0.0,
    rank_by: Literal["probability", "uncertainty"] = "probability",
) -> tuple[Floats, Floats, Floats]:
    """The share of recommended treatments that do not help, as less sure decisions are kept.

    Treatment is recommended where the predicted benefit exceeds `min_effect`, and the
    recommendation is false where the true benefit does not. True effects are known only in
    simulations.

    Parameters
    ----------
    effect_true, effect_pred : array-like of shape (n_samples,)
        Each subject's true and predicted effect at one time: treated minus untreated.
        Subjects whose true effect is NaN are not counted.
    uncertainty : array-like of shape (n_samples,)
        The standard deviation of each predicted effect.
    greater_is_better : bool
        Whether a rise in the outcome is a benefit.
    min_effect : float, default=0.0
        The benefit that treatment must exceed to be worth giving. Never negative, whichever
        direction is better.
    rank_by : {"probability", "uncertainty"}, default="probability"
        Who is kept first. "probability" keeps those whose decision, to treat or not, is least
        likely to be wrong, as :func:`~sklearn_causal.inspection.recommend_treatment` does.
        "uncertainty" keeps the smallest `uncertainty`, as in Figure 8 of De Brouwer et al. (2022).
        That favours small effects, which are often the closest calls.

    Returns
    -------
    share_kept : ndarray of shape (n_thresholds,)
        The share of subjects at or below the threshold, rising to 1.
    false_discovery_rate : ndarray of shape (n_thresholds,)
        The share of false recommendations among theirs; NaN while there is none to judge.
    thresholds : ndarray of shape (n_thresholds,)
        The distinct probabilities of a wrong decision, or the distinct uncertainties, ascending.
        A probability corresponds to ``1 - confidence_level`` in ``recommend_treatment``.

    Examples
    --------
    >>> from sklearn_causal.metrics import false_discovery_curve
    >>> share_kept, rate, _ = false_discovery_curve(
    ...     [2.0, -1.0], [1.5, 0.5], uncertainty=[0.1, 2.0], greater_is_better=True
    ... )
    >>> share_kept, rate
    (array([0.5, 1. ]), array([0. , 0.5]))
    """
    check_benefit(greater_is_better, min_effect)
    if rank_by not in ("probability", "uncertainty"):
        raise ValueError(f"rank_by must be 'probability' or 'uncertainty', got {rank_by!r}.")
    effect_true, effect_pred, uncertainty = match_rows(
        effect_true=effect_true, effect_pred=effect_pred, uncertainty=uncertainty
    )
    truth, predicted = matched_cells(effect_true=effect_true, effect_pred=effect_pred)
    if truth.shape[1] > 1:
        raise ValueError(
            f"effect_true has {truth.shape[1]} columns, but a decision rests on one effect a "
            "subject. Choose one time, or average over times."
        )
    known, sign = ~np.isnan(truth), 1 if greater_is_better else -1
    recommended, helped = (sign * effect[known] > min_effect for effect in (predicted, truth))
    doubt = _uncertainty_by_subject(uncertainty, "effect_true", effect_true)
    if rank_by == "probability":
        doubt = probability_above(-np.abs(sign * predicted[known] - min_effect), doubt, 0)
    return _running_ratio(doubt, recommended & ~helped, recommended)
