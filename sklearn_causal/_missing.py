"""Filling of missing values in dense or sparse matrices."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import min_max_axis

from ._typing import Array, Floats, Mask

_FEW_ROWS = 5
_BEYOND_CHANCE = 3.29  # standard errors: one time in a thousand


def informative_gaps(X: Any, targets: Array, weight: Floats) -> Mask:
    """Mark the columns whose gaps are correlated with any row of ``targets``, beyond chance."""
    X = sparse.csc_array(X) if sparse.issparse(X) else X
    gaps, total = X != X, weight.sum()  # unlike isnan, this works on a sparse matrix
    missing = weight @ gaps
    centred = targets - (targets @ weight / total)[:, None]
    covariance = (centred * weight) @ gaps
    variance = np.outer(centred**2 @ weight / total, missing * (1 - missing / total))
    related = (covariance**2 > _BEYOND_CHANCE**2 * variance).any(axis=0)
    enough = np.minimum(missing, total - missing) >= _FEW_ROWS
    return related & enough


def _has_missing(X: Any) -> bool:
    return bool(np.isnan((X.data if sparse.issparse(X) else X).min(initial=0)))


def flag_fill_values(X: Any, weight: Floats) -> Floats:
    """Return what to put for NaN in each flag, a column of one value or NaN; NaN for the others.

    Pivoting a list of codes gives such columns. NaN then means "absent", and becomes 0, or 1 if
    the one value is 0.
    """
    if not _has_missing(X):
        return np.full(X.shape[1], np.nan)
    X = X[weight > 0]  # a copy, since scikit-learn tidies a sparse matrix in place
    if sparse.issparse(X):
        low, high = min_max_axis(X, axis=0, ignore_nan=True)
    else:
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    return np.where(low == high, low == 0, np.nan)


def fill_missing(X: Any, values: Floats) -> Any:
    """Return X with each NaN replaced by its column's value; a copy only if there is any."""
    if np.isnan(values).all() or not _has_missing(X):
        return X
    if not sparse.issparse(X):
        return np.where(np.isnan(X), values.astype(X.dtype), X)
    X = X.tocsr(copy=True)
    missing = np.isnan(X.data)
    X.data[missing] = values[X.indices[missing]]
    return X
