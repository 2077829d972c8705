"""Logarithmic bins for counts."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from .._base import CausalEstimator, atomic, public
from .._validation import check_number


def log_bins(X: Any, n_bins: int = 16) -> Any:
    """Return ``min(ceil(log2(1 + X)), n_bins - 1)`` for finite counts, as new floats.

    A sparse matrix stays sparse: CSC as CSC, and any other format as CSR.
    """
    if sparse.issparse(X):
        binned = X.copy() if X.format == "csc" else X.tocsr(copy=True)
        binned.sum_duplicates()  # a count stored in two parts has one bin
        binned.data = log_bins(binned.data, n_bins)
        return binned
    counts = np.asarray(X)
    if (counts < 0).any():
        raise ValueError(f"Negative values in data are not counts, got {counts.min():g}.")
    # The binary exponent is exact at the edges of the bins, where a logarithm may round.
    bins = np.ceil(counts, dtype=np.float32 if counts.dtype == np.float32 else np.float64)
    _, exponent = np.frexp(bins, out=(bins, np.empty_like(bins, np.intc)))
    return np.minimum(exponent, n_bins - 1, out=bins)


@public("sklearn_causal.preprocessing")
class LogBinner(OneToOneFeatureMixin, TransformerMixin, CausalEstimator):
    """Replace counts by logarithmic bins: 0, 1, 2 to 3, 4 to 7, and so on.

    A code recorded a hundred times then weighs little more than one recorded fifty times.
    The bins are the same for any data, and zero stays zero, so sparse input stays sparse.

    Parameters
    ----------
    n_bins : int, default=16
        The number of bins. The last holds every count from ``2 ** (n_bins - 2)`` up, so
        ``n_bins=2`` tells only whether a code is present.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a table with string column names.

    Examples
    --------
    >>> from sklearn_causal.preprocessing import LogBinner
    >>> LogBinner().fit_transform([[0, 1, 2, 3, 4, 100]])
    array([[0., 1., 2., 2., 3., 7.]])
    """

    def __init__(self, n_bins: int = 16) -> None:
        self.n_bins = n_bins

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the counts and note their columns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Counts, none negative or missing.
        y : None
            Ignored.

        Returns
        -------
        self : LogBinner
            The fitted transformer.
        """
        check_number("n_bins", self.n_bins, 2, 1024, integer=True)
        check_non_negative(validate_data(self, X, accept_sparse=("csr", "csc")), "LogBinner")
        return self

    def transform(self, X: Any) -> Any:
        """Give each count's bin.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Counts, none negative or missing. A fraction is rounded up.

        Returns
        -------
        bins : {ndarray, sparse matrix} of shape (n_samples, n_features)
            Whole numbers from 0 to ``n_bins - 1``, as floats.
        """
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=("csr", "csc"), reset=False)
        return log_bins(X, self.n_bins)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
