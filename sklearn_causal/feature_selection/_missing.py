"""Filling of missing values with weighted means, in dense or sparse matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def observed_means(X: Any, weight: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each column's weighted mean over the values that are not NaN; 0 if there is none."""
    X = sparse.csc_array(X) if sparse.issparse(X) else X
    # NaN alone differs from itself, which tells it in a sparse matrix too.
    observed = weight.sum() - weight @ (X != X)
    filled = fill_missing(X, np.zeros(X.shape[1]))
    means = np.divide(weight @ filled, observed, out=np.zeros(X.shape[1]), where=observed > 0)
    return means


def fill_missing(X: Any, values: NDArray[np.float64]) -> Any:
    """Return X with each NaN replaced by its column's value; a copy only if there is any."""
    stored = X.data if sparse.issparse(X) else X
    if not np.isnan(stored.min(initial=0)):
        return X
    if not sparse.issparse(X):
        return np.where(np.isnan(X), values.astype(X.dtype), X)
    X = X.tocsr(copy=True)
    missing = np.isnan(X.data)
    X.data[missing] = values[X.indices[missing]]
    return X
