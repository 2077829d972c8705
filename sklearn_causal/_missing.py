"""Filling of missing values in dense or sparse matrices."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import min_max_axis

from ._typing import Floats


def observed_means(X: Any, weight: Floats) -> Floats:
    """Return each column's weighted mean over the values that are not NaN; 0 if there is none."""
    X = sparse.csc_array(X) if sparse.issparse(X) else X
    # NaN alone differs from itself, which tells it in a sparse matrix too.
    observed = weight.sum() - weight @ (X != X)
    filled = fill_missing(X, np.zeros(X.shape[1]))
    means = np.divide(weight @ filled, observed, out=np.zeros(X.shape[1]), where=observed > 0)
    return means


def _has_missing(X: Any) -> bool:
    return bool(np.isnan((X.data if sparse.issparse(X) else X).min(initial=0)))


def absent_flags(X: Any, weight: Floats) -> Floats:
    """Return what NaN stands for in each column that holds one value or NaN; else NaN.

    Pivoting a list of codes gives such columns, and all that they say is in their blanks.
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
