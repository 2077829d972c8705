"""How many independent observations each row stands for.

Evidence grows with the number of people observed. A survey weight, a copy of a row and a patient's
second visit all add to a row's weight in the loss, but add little or nothing to that number.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy import sparse
from sklearn.utils import gen_batches

from .._typing import Array, Floats, Indices, Mask

_MEASUREMENT = 12  # a column with more distinct values can tell one person from another
_RARE = 0.1  # a value that more of the rows have, such as a zero, tells nobody apart
_MIN_PATTERNS = 100
_LARGE_WEIGHT = 5
_FEW_COLUMNS = 4  # measurements that usually tell all rows apart


def independent_counts(X: Any, labels: Array, weight: Floats, groups: Indices | None) -> Floats:
    """Return how many independent observations each row stands for; 0 if it has no weight.

    Whole weights count rows, as in a frequency table, unless chance could not have made so many
    rows alike. Any other weight is one observation. ``labels`` has a row for each label.
    """
    used = weight > 0
    if groups is not None:
        return used / _design_effects(labels, used, groups)
    counts = used.astype(np.float64) if np.any(weight != np.floor(weight)) else weight
    if counts.max() <= 1 and _plainly_no_copies(X):
        return counts
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    pattern = row_patterns(X, labels)
    totals: Array = np.bincount(pattern, counts)
    if totals.max() <= 1:
        return counts
    # A frequency table lists each kind of row once, so large weights on equal rows are a survey's.
    if counts[used].mean() > _LARGE_WEIGHT and np.bincount(pattern[used]).max() > 1:
        return independent_counts(X, labels, used.astype(np.float64), None)
    example = np.empty(len(totals), np.intp)
    example[pattern] = np.arange(len(pattern))
    copied = np.zeros(len(totals), bool)
    copied[totals > 0] = _are_copies(X[example[totals > 0]], totals[totals > 0])
    return counts / np.where(copied, totals, 1)[pattern]


def evidence_weights(weight: Floats, counts: Floats) -> Floats:
    """Scale weights to Kish's effective sample size, and let none exceed its row's count."""
    weight = weight / weight.max()
    each = np.divide(weight, counts, out=np.zeros(len(weight)), where=counts > 0)
    return np.minimum(weight * weight.sum() / (weight @ each), counts)


def _design_effects(labels: Array, used: Mask, groups: Indices) -> Floats:
    """Return ``1 + (rows of the patient - 1) * intraclass correlation of the label`` by row."""
    sizes = np.bincount(groups, used)
    correlation = 0.0
    for y in labels:
        residual = (y - y[used].mean()) * used
        squares = residual @ residual
        products = np.sum(np.bincount(groups, residual) ** 2) - squares
        expected = sizes @ (sizes - 1) * squares / used.sum()  # if a patient's labels were all one
        correlation = max(correlation, products / expected if expected else 0)
    return 1 + (sizes[groups].clip(1) - 1) * min(correlation, 1)


def row_patterns(X: Any, labels: Array) -> Indices:
    """Number the distinct rows, by a hash of their values and labels."""
    multipliers = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64)
    if sparse.issparse(X):
        key = type(X)((hash_array(X.data), X.indices, X.indptr), shape=X.shape) @ multipliers
    else:
        blocks = gen_batches(len(X), 1 + 100_000 // X.shape[1])
        hashed = (hash_array(X[rows].ravel() + 0.0).reshape(-1, X.shape[1]) for rows in blocks)
        key = np.concatenate([block @ multipliers for block in hashed])
    for y in labels:
        key = hash_array(key) + hash_array(y.astype(np.float64))
    return pd.factorize(key)[0]


def _plainly_no_copies(X: Any) -> bool:
    """Rule copies out by one random projection of the rows, which is quicker than a hash."""
    if not sparse.issparse(X):
        return bool(_apart(X[:, :_FEW_COLUMNS]).all() or _apart(X).all())
    # Unless measurements tell most rows apart, one row that occurs once is enough. A few of the
    # columns usually show one.
    X = X.tocsc()
    stored = (X.data[X.indptr[j] : X.indptr[j + 1]] for j in _mostly_stored(X))
    combinations = math.prod(len(pd.unique(values)) + 1 for values in stored)
    for apart in map(_apart, (_first_columns(X, 1 + X.shape[1] // 20), X)):
        if 2 * combinations <= int(apart.sum()) and np.any(apart[1:] & apart[:-1]):
            return True
    return bool(apart.all())


def _first_columns(X: Any, k: int) -> Any:
    """Return ``X[:, :k]`` of a CSC matrix, without the search that slicing makes."""
    end = X.indptr[k]
    return type(X)((X.data[:end], X.indices[:end], X.indptr[: k + 1]), shape=(X.shape[0], k))


def _apart(X: Any) -> Mask:
    """Sort the rows by a projection, and say of each whether it surely differs from the next."""
    with np.errstate(all="ignore"):
        key = np.sort(X @ np.sin(np.arange(1, X.shape[1] + 1), dtype=X.dtype))
        return np.diff(key) > 4 * np.finfo(X.dtype).eps * np.abs(key).max()


def _mostly_stored(X: Any) -> Indices:
    """Return the columns of a sparse matrix that may be measurements."""
    stored = np.diff(X.indptr) if X.format == "csc" else np.bincount(X.indices)
    return np.flatnonzero(stored > X.shape[0] / 2)


def _are_copies(X: Any, totals: Floats) -> Mask:
    """Say of each distinct row, which occurs ``totals`` times, whether it is one person.

    It is if its measurements are so rare that chance would not have repeated them. Flags and codes
    go together too closely for that test, so they are judged as a whole: a sample that fills few
    of the possible combinations always has some that occur only once.
    """
    n = len(totals)
    if totals.min() > 1 and n >= _MIN_PATTERNS:
        if sparse.issparse(X):
            stored = X.count_nonzero(axis=0) / n
            agreement = stored**2 + (1 - stored) ** 2
        else:
            agreement = [np.sum((np.bincount(_levels(x)) / n) ** 2) for x in X.T]
        if n * np.prod(agreement) < 0.02:
            return np.ones(n, bool)
    if sparse.issparse(X):
        X = X[:, _mostly_stored(X)].toarray()
    twins, measured = np.full(n, float(n)), []
    for j, levels in enumerate(map(_levels, X.T)):
        if levels.max() >= _MEASUREMENT:
            rare = np.bincount(levels, totals)[levels] < _RARE * totals.sum()
            # The share of the other rows that have this value, which is never quite zero.
            twins *= np.where(rare, (np.bincount(levels)[levels] - 0.95) / n, 1)
            measured.append(j)
    if not measured or row_patterns(X[:, measured], np.empty((0, n))).max() < 0.9 * n - 1:
        return np.zeros(n, bool)
    return twins < 0.1


def _levels(column: Array) -> Indices:
    return pd.factorize(column, use_na_sentinel=False)[0]
