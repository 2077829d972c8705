"""Hypotheses that are one column as the lasso reads it: a straight line over its range.

There can be thousands, so unlike the layer's they leave a sparse matrix sparse.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._typing import Array, Floats, Indices, Mask


class Lines(NamedTuple):
    """Each activation rises from 0 at its column's ``low`` to 1 at its ``high``."""

    columns: Indices
    low: Floats
    high: Floats
    two_valued: Mask

    @classmethod
    def of(cls, X: Any, columns: Indices) -> "Lines":
        """Span the range of some columns of X, none of which is constant."""
        if not len(columns):  # scipy takes no minimum of an empty matrix
            return cls(columns, np.empty(0), np.empty(0), np.empty(0, dtype=bool))
        block = X[:, columns]
        ends = [block.min(axis=0), block.max(axis=0)]
        low, high = (end.toarray().ravel() if sparse.issparse(X) else end for end in ends)
        lines = cls(columns, low.astype(float), high.astype(float), np.zeros(len(columns), bool))
        return lines._replace(two_valued=lines.share(X, lambda a: a % 1 > 0) == 0)

    def only(self, kept: Any) -> "Lines":
        """Keep some of the lines."""
        return Lines(*(values[kept] for values in self))

    def _rise(self, values: Any, which: Any = slice(None)) -> Floats:
        return ((values - self.low[which]) / (self.high - self.low)[which]).clip(0, 1)

    def at_zero(self) -> Floats:
        """Return the activations of a row of zeros."""
        return self._rise(0.0)

    def from_zero(self, X: Any, function: Callable[[Floats], Array] = np.positive) -> Any:
        """Return a function of the activations, less its value at zero; sparse if X is."""
        base = function(self.at_zero()).astype(np.float64)
        if not sparse.issparse(X):
            return function(self._rise(X[:, self.columns])) - base
        block = sparse.csr_array(X[:, self.columns], dtype=np.float64)
        block.sum_duplicates()
        block.data = function(self._rise(block.data, block.indices)) - base[block.indices]
        return block

    def share(self, X: Any, test: Callable[[Floats], Mask]) -> Floats:
        """Return the share of rows whose activation passes a test, for each line."""
        return self.from_zero(X, test).sum(axis=0) / X.shape[0] + test(self.at_zero())

    def describe(self, names: NDArray[np.object_]) -> list[str]:
        """Put each line into words, given the name of every column."""
        return [
            f"{names[j]} > {(low + high) / 2:zg}" if two_valued else f"higher {names[j]}"
            for j, low, high, two_valued in zip(*self, strict=True)
        ]
