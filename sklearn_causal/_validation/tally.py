"""What one pass over a dense or sparse matrix tells of each column."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array, Floats, Indices, Mask

N_BINS = 32


class Tally(NamedTuple):
    """Each column's range, mean and variance over its numbers, among the rows that have weight."""

    low: Floats
    high: Floats
    mean: Floats
    variance: Floats
    nonzero: Floats  # the share of its numbers that are not zero
    gappy: Mask


def _view(array: Array) -> Array:
    """Return a read-only view, so that a read-only input needs no kernel of its own."""
    view = array.view()
    view.flags.writeable = False
    return view


def _stored(X: Any) -> tuple[Any, ...]:
    return _view(X.data), _view(X.indices), _view(X.indptr)


def canonical(X: Any) -> Any:
    """Return a sparse matrix as CSC, with no cell stored twice; a copy only if need be."""
    if sparse.issparse(X) and not (X := X.tocsc()).has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def tally(X: Any, weight: Floats) -> Tally:
    """Sum up the columns of a canonical matrix."""
    from .kernels import tally_csc, tally_dense  # late: only the models need numba

    if not weight.all():
        X, weight = X[weight > 0], weight[weight > 0]
    out = np.zeros((X.shape[1], 6))
    out[:, :2] = np.inf, -np.inf
    equal = weight.min() == weight.max()
    weight = np.ones(len(weight)) if equal else weight
    if sparse.issparse(X):
        tally_csc(_view(X.data), _view(X.indptr), None if equal else weight[X.indices], out)
    else:
        tally_dense(_view(X), None if equal else weight, out)
    low, high, gaps, nonzero, total, squares = np.ascontiguousarray(out.T)
    observed = weight.sum() - gaps
    if sparse.issparse(X):  # count the zeros, unless their weight is only rounding error
        has_zero = observed - nonzero > 1e-11 * weight.sum()
        np.minimum(low, 0, out=low, where=has_zero)
        np.maximum(high, 0, out=high, where=has_zero)
    observed[low > high] = np.inf  # a column of nothing but gaps has a mean of 0
    with np.errstate(over="ignore", invalid="ignore"):  # the solver refuses values so large
        mean = total / observed
        variance = np.maximum(squares / observed - mean**2, 0)
    return Tally(low, high, mean, variance, nonzero / observed, gaps > 0)


def nonzero_cells(X: Any, columns: Indices, used: Mask) -> Iterator[Floats]:
    """Yield the cells other than zero of some columns of a canonical matrix, in the used rows."""
    all_used = used.all()
    for j in columns:
        if sparse.issparse(X):
            stored = slice(X.indptr[j], X.indptr[j + 1])
            values = X.data[stored] if all_used else X.data[stored][used[X.indices[stored]]]
        else:
            values = X[:, j][used]
        yield (values if values.all() else values[values != 0]).astype(np.float64, copy=False)


def filled_bins(X: Any, columns: Indices, ends: Floats, enough: Indices) -> tuple[Indices, Mask]:
    """Cut some columns' ranges into equal bins, and count the filled ones up to ``enough``.

    Also say whether any bin was seen to hold two different values. Zeros are left out.
    """
    from .kernels import fill_csc, fill_dense

    out, seen = np.zeros((len(columns), 2), np.intp), np.empty(N_BINS)
    if sparse.issparse(X):
        fill_csc(_view(X.data), _view(X.indptr), columns, ends, enough, seen, out)
    else:
        fill_dense(_view(X), columns, ends, enough, seen, out)
    return out[:, 0], out[:, 1] > 0


def digit_counts(X: Any, columns: Indices) -> Indices:
    """Count some columns' positive cells by their whole part, from 0 to 9."""
    from .kernels import digits_csc, digits_dense

    out = np.zeros((len(columns), 10), np.intp)
    if sparse.issparse(X):
        digits_csc(_view(X.data), _view(X.indptr), columns, out)
    else:
        digits_dense(_view(X), columns, out)
    return out


def within(X: Any, low: Floats, high: Floats) -> bool:
    """Tell whether every cell is sure to be a finite number within its column's bounds."""
    from .kernels import within_dense, within_sparse

    largest = np.finfo(np.float64).max
    low, high = np.maximum(low, -largest), np.minimum(high, largest)
    if not sparse.issparse(X):
        return within_dense(_view(X), low, high)
    return bool((low <= 0).all() and (high >= 0).all()) and within_sparse(
        *_stored(X), X.format == "csr", low, high
    )
