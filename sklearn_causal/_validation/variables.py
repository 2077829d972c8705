"""The columns of the user's table, as the detector reads them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.utils import assert_all_finite

from .._typing import Floats, Indices, Mask
from .columns import column_names

# Infinite values are refused afterwards, in a pass over X that is needed anyway.
MATRIX_RULES: dict[str, Any] = {
    "accept_sparse": ("csr", "csc"),
    "dtype": (np.float64, np.float32),
    "ensure_all_finite": False,
}

# A variable's position, and the least and the greatest of some of its values.
Stretch = tuple[int, float, float]


class Variables(NamedTuple):
    """An entry for each column of the user's table.

    Attributes
    ----------
    X : {ndarray, CSR or CSC matrix} of shape (n_samples, n_variables)
        Floats, with NaN for a gap and a category as its level numbers from 0. It may be the user's
        own array, so it must not be changed.
    categorical : ndarray of shape (n_variables,)
        Whether the numbers stand for three or more levels that have no order.
    names, timing : ndarray of shape (n_variables,)
        Each one's name, and whether it is BEFORE the label, AFTER it or UNKNOWN.
    visit : ndarray of shape (n_variables,)
        The number in a name of the form ``name@visit``, or else NaN.
    of_column : ndarray of shape (n_columns,)
        For each column of the models' matrix, the position of its variable.
    vague : list of Stretch
        Values that may hide differences between their rows: the level that rare ones were pooled
        in, and any that stand apart and so may mean "missing".
    """

    X: Any
    categorical: Mask
    names: NDArray[np.object_]
    timing: NDArray[np.int8]
    visit: Floats
    of_column: Indices
    vague: list[Stretch]

    @classmethod
    def of_matrix(cls, X: Any, timing: NDArray[np.int8]) -> Self:
        """Take each column of a matrix of numbers for a variable."""
        n = X.shape[1]
        names, visit = column_names(n, None), np.full(n, np.nan)
        return cls(X, np.zeros(n, dtype=bool), names, timing, visit, np.arange(n), [])


def has_gaps(X: Any) -> bool:
    """Tell whether a matrix holds NaN, and refuse it if it holds an infinite value."""
    values = X.data if sparse.issparse(X) else X
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()):
            return False
    with config_context(assume_finite=False):  # or a caller's setting would skip the check
        assert_all_finite(values, allow_nan=True, input_name="X")
    return bool(np.isnan(values).any())


def dense_columns(X: Any, columns: Any) -> Floats:
    """Return some columns of a dense or sparse matrix, as an array in double precision."""
    return (X[:, columns].toarray() if sparse.issparse(X) else X[:, columns]).astype(np.float64)


def with_gaps(X: Any, rows: Indices, columns: Indices) -> Any:
    """Return a copy of X with NaN in these cells; X itself if there are none."""
    if not len(rows):
        return X
    if sparse.issparse(X):
        return X + type(X)((np.full(len(rows), np.nan, X.dtype), (rows, columns)), X.shape)
    X = X.copy(order="K")
    X[rows, columns] = np.nan
    return X
