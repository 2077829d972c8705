"""A dense or sparse table, read one column at a time as counts of its distinct values."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._numba import compiler
from .._typing import Floats, Indices, Mask


class ValueCounts(NamedTuple):
    """A column's sorted distinct values, the weight of each in the two classes, and that of NaN."""

    values: Floats
    counts: Floats
    missing: float


class Table:
    """Columns, a binary label and row weights.

    Whatever is computed from value counts cannot depend on the order of the rows, and takes an
    integer weight for that many copies of a row.
    """

    def __init__(self, X: Any, y: Mask, weight: Floats) -> None:
        if sparse.issparse(X):
            X = X.tocsc(copy=X.format == "csc" and not X.has_canonical_format)
            X.sum_duplicates()
        self.X, self.y, self.weight, self.sparse = X, y, weight, sparse.issparse(X)
        self.n_columns: int = X.shape[1]
        self.class_weights = np.bincount(y, weight, minlength=2)

    def _stored(self, j: int) -> tuple[Any, Floats]:
        """Return the rows of a column that are stored, and their values."""
        if not self.sparse:
            return slice(None), self.X[:, j].astype(np.float64)
        stored = slice(self.X.indptr[j], self.X.indptr[j + 1])
        return self.X.indices[stored], self.X.data[stored].astype(np.float64)

    def value_counts(self, j: int) -> ValueCounts:
        """Count the values of column ``j``; rows of weight 0 are left out."""
        rows, stored = self._stored(j)
        values = np.unique(np.append(stored, 0.0))
        values = values[: values.searchsorted(np.nan)]
        cells = 2 * locate(values, stored) + self.y[rows]
        flat = np.bincount(cells, self.weight[rows], minlength=2 * len(values) + 2)
        counts = flat.astype(np.float64, copy=False).reshape(-1, 2)
        if self.sparse:  # add the zeros that are not stored, unless that is only rounding error
            implicit = self.class_weights - counts.sum(axis=0)
            counts[values.searchsorted(0.0)] += implicit * (implicit > 1e-11 * self.class_weights)
        seen = np.flatnonzero(counts[:-1, 0] + counts[:-1, 1])
        return ValueCounts(values[seen], counts.take(seen, axis=0), counts[-1].sum())

    def encode(self, j: int, values: Floats, codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Replace each of ``values`` in column ``j`` by its code, and NaN by one more code."""
        rows, stored = self._stored(j)
        codes = np.append(codes, codes.max() + np.uint8(1))
        column = np.full(len(self.y), codes[values.searchsorted(0.0)])
        column[rows] = codes[locate(values, stored)]
        return column


@compiler()
def locate(values: Floats, column: Floats) -> Indices:
    """Return ``values.searchsorted(column)``, several times faster for having no branch."""
    positions, remaining = np.zeros(len(column), np.intp), len(values)
    while remaining:
        half = (remaining + 1) // 2
        for t in range(len(column)):
            positions[t] += half * (not values[np.uint64(positions[t] + half - 1)] >= column[t])
        remaining -= half
    return positions


def merge_levels(mass: Floats, n_levels: int) -> NDArray[np.uint8]:
    """Merge neighbouring values into at most ``n_levels`` (odd) levels of about equal mass.

    A value's mass is the total weight of its rows. A dominant value, such as the zero of a rare
    code, takes one level only. Reversing the values reverses the levels.
    """
    if len(mass) <= n_levels:
        return np.arange(len(mass), dtype=np.uint8)
    mass = np.minimum(mass, (mass.sum() - mass.max()) / (n_levels - 1))
    centre = ((mass.cumsum() - mass / 2) / mass.sum() - 0.5) * n_levels
    level = np.rint(centre.round(9)).clip(-(n_levels // 2), n_levels // 2)
    return np.append(0, (level[1:] > level[:-1]).cumsum()).astype(np.uint8)
