"""Errors of predicted outcomes and effects, over the cells that were measured."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score

from .._layout import outcome_cells
from .._tabular.frames import text_labels
from .._tabular.matching import match_rows
from .._typing import Floats, Mask
from .._validation import check_sample_weight
from ._cells import matched_cells


def _used_cells(
    sample_weight: ArrayLike | None, **arrays: ArrayLike
) -> tuple[Floats, Floats, Mask, Floats]:
    """Return truth, prediction, which cells are measured and have weight, and subjects' weights."""
    *tables, sample_weight = match_rows(**arrays, sample_weight=sample_weight)
    truth, predicted = matched_cells(**dict(zip(arrays, tables, strict=True)))
    weight, used = check_sample_weight(sample_weight, len(truth)), ~np.isnan(truth)
    used[weight == 0] = False
    if not used.any():
        raise ValueError("sample_weight is zero for every subject with a measured value.")
    return truth, predicted, used, weight


def _rmse(sample_weight: ArrayLike | None, **arrays: ArrayLike) -> float:
    truth, predicted, used, weight = _used_cells(sample_weight, **arrays)
    cells = used.astype(np.float64)
    total = np.sum(weight @ cells)
    np.subtract(truth, predicted, out=cells, where=used)
    return float(np.sqrt(np.sum(weight @ np.square(cells, out=cells)) / total))


def masked_rmse(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Root mean squared error over the measured cells.

    All cells are pooled, so with outcomes in different units the largest unit dominates:
    score them one at a time, or use :func:`masked_r2_score`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_columns)
        The outcomes, NaN where not measured.
    y_pred : array-like, shaped like `y_true`
        The predictions.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight for each subject, given to each of their measured cells.

    Returns
    -------
    rmse : float
        The error, in the outcome's units.

    Examples
    --------
    >>> from sklearn_causal.metrics import masked_rmse
    >>> masked_rmse([[1.0, float("nan")], [3.0, 4.0]], [[3.0, 99.0], [1.0, 6.0]])
    2.0
    """
    return _rmse(sample_weight, y_true=y_true, y_pred=y_pred)


def masked_r2_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """R2 over the measured cells, averaged over the outcome variables.

    A variable's visits are pooled and compared with its one overall mean. Columns named
    ``name@visit`` belong to the variable ``name``, and the columns of an array to a single
    variable. A variable with fewer than two measured cells has no R2, and is left out.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_columns)
        The outcomes, NaN where not measured.
    y_pred : array-like, shaped like `y_true`
        The predictions.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight for each subject, given to each of their measured cells.

    Returns
    -------
    r2 : float
        At most 1, whatever each variable's units. NaN, with scikit-learn's warning, if no
        variable has two measured cells.

    Examples
    --------
    >>> from sklearn_causal.metrics import masked_r2_score
    >>> masked_r2_score([[0.0, float("nan")], [2.0, 4.0]], [[1.0, 99.0], [2.0, 3.0]])
    0.75
    """
    truth, predicted, used, weight = _used_cells(sample_weight, y_true=y_true, y_pred=y_pred)
    variable = np.array([name for name, _ in outcome_cells(text_labels(y_true), truth.shape[1])])
    parts = [used & (variable == name) for name in np.unique(variable)]
    parts = [part for part in parts if np.count_nonzero(part) > 1] or [next(filter(np.any, parts))]

    def r2(part: Mask) -> float:
        weights = None if sample_weight is None else weight.repeat(part.sum(axis=1))
        return r2_score(truth[part], predicted[part], sample_weight=weights)

    return float(np.mean([r2(part) for part in parts]))


def pehe(
    effect_true: ArrayLike, effect_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Precision in estimation of heterogeneous effects: the RMSE of individual effects.

    The root is taken once, after the mean over subjects and visits. Taking it cell by cell
    gives the mean absolute error, which is smaller and is sometimes published under this name.

    Parameters
    ----------
    effect_true : array-like of shape (n_samples,) or (n_samples, n_columns)
        Each subject's true effect, which only a simulator knows. NaN cells are skipped.
    effect_pred : array-like, shaped like `effect_true`
        The predicted effects.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight for each subject.

    Returns
    -------
    pehe : float
        The error, in the outcome's units.

    Examples
    --------
    >>> from sklearn_causal.metrics import pehe
    >>> pehe([1.0, 7.0], [0.0, 0.0])
    5.0
    """
    return _rmse(sample_weight, effect_true=effect_true, effect_pred=effect_pred)
