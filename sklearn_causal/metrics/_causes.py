"""How causal the columns are that a model ranks first."""

import numpy as np
from numpy.typing import ArrayLike

from .._tabular.frames import is_table, to_pandas
from .._validation import check_number
from ._cells import matched_cells


def causality_score(is_cause: ArrayLike, importance: ArrayLike, *, k: int | None = None) -> float:
    """The share of causes among the `k` columns that a model ranks first.

    Parameters
    ----------
    is_cause : array-like of shape (n_features,)
        True or 1 for a cause, False or 0 for any other column, and a value between, such as
        0.5, for a possible cause.
    importance : array-like of shape (n_features,) or (1, n_features)
        The model's weight on each column, ranked by absolute value. Multiply coefficients
        by their columns' standard deviations, so that units do not decide the order.
    k : int, default=None
        How many columns to judge. By default, as many as there are causes.

    Returns
    -------
    score : float
        The mean of `is_cause` over the first `k` columns. Columns tied for the last places
        share them. A column of zero importance is never counted, so a model that uses fewer
        than `k` is judged on those alone, and one that uses none scores 0.

    Examples
    --------
    >>> from sklearn_causal.metrics import causality_score
    >>> causality_score([1, 0, 0.5, 1], [-3.0, 0.2, 1.0, 0.1], k=2)
    0.75
    """
    if np.ndim(is_cause) != 1:
        raise ValueError(f"is_cause must have one value a column, got shape {np.shape(is_cause)}.")
    if np.ndim(importance) == 2 and np.shape(importance)[0] == 1:
        importance = to_pandas(importance).iloc[0] if is_table(importance) else np.ravel(importance)
    label, size = (a[:, 0] for a in matched_cells(is_cause=is_cause, importance=importance))
    valid = (label >= 0) & (label <= 1)
    if not valid.all():
        raise ValueError(f"is_cause must lie between 0 and 1, got {label[~valid][0]:g}.")
    if k is None:
        k = max(int(np.ceil(label.sum())), 1)
    check_number("k", k, 1, len(label), integer=True)
    size = np.abs(size)
    least = np.partition(size, len(size) - k)[len(size) - k]
    above, tied = size > least, size == least
    share = (above + tied * ((k - above.sum()) / tied.sum())) * (size != 0)
    return float(np.average(label, weights=share)) if share.any() else 0.0
