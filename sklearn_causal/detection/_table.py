"""A dense or sparse table, read one column at a time as counts of its distinct values."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._numba import compiler
from .._typing import Array, Floats, Indices, Mask

_SMALL = 24  # few patients have a code more often


class ValueCounts(NamedTuple):
    """A column's sorted distinct values, the weight of each in the two classes, and that of NaN."""

    values: Floats
    counts: Floats
    missing: float


class Table:
    """Columns, a label and row weights.

    Whatever is computed from value counts cannot depend on the order of the rows, and takes an
    integer weight for that many copies of a row. The label is binary or, for the screen, the rank
    of an amount from 0 to 1, by which a row's weight is shared between the two classes.
    """

    def __init__(self, X: Any, y: Array, weight: Floats) -> None:
        if sparse.issparse(X):
            X = X.tocsc(copy=X.format == "csc" and not X.has_canonical_format)
            X.sum_duplicates()
        self.X, self.y, self.weight, self.sparse = X, y, weight, sparse.issparse(X)
        self.n_columns: int = X.shape[1]
        self._by_class = np.column_stack([weight * (1.0 - y), weight * y])
        self.class_weights = np.array([part.sum() for part in self._by_class.T])

    def stored(self, j: int) -> tuple[Any, Floats]:
        """Return the rows of a column that are stored, and their values."""
        if not self.sparse:
            return slice(None), self.X[:, j].astype(np.float64)
        stored = slice(self.X.indptr[j], self.X.indptr[j + 1])
        return self.X.indices[stored], self.X.data[stored].astype(np.float64)

    def value_counts(self, j: int) -> ValueCounts:
        """Count the values of column ``j``; rows of weight 0 are left out."""
        rows, stored = self.stored(j)
        values = np.unique(np.append(stored, 0.0))
        values = values[: values.searchsorted(np.nan)]
        counts = np.zeros((len(values) + 1, 2))
        by_class = self._by_class.take(rows, axis=0) if self.sparse else self._by_class
        _add_up(locate(values, stored), by_class, counts)
        if self.sparse:
            counts[values.searchsorted(0.0)] += self._not_stored(counts.sum(axis=0))
        seen = np.flatnonzero(counts[:-1, 0] + counts[:-1, 1])
        return ValueCounts(values[seen], counts.take(seen, axis=0), counts[-1].sum())

    def _not_stored(self, stored: Floats) -> Floats:
        """Return the classes' weights in a sparse column's zeros, unless only rounding error."""
        rest = self.class_weights - stored
        return rest * (rest > 1e-11 * self.class_weights)

    def level_counts(self, n_levels: int) -> Floats:
        """Return the classes' weights at each column's merged levels, as (columns, levels, 2)."""
        tables = np.zeros((self.n_columns, n_levels, 2))
        counted, is_counted = self._small_counts()
        seen = counted[..., 0] + counted[..., 1] > 0
        few = is_counted & (seen.sum(axis=1) <= n_levels)
        column, value = np.nonzero(seen & few[:, None])
        tables[column, np.arange(len(column)) - column.searchsorted(column)] = counted[
            column, value
        ]
        for j in np.flatnonzero(~few).tolist():
            counts = counted[j, seen[j]] if is_counted[j] else self.value_counts(j).counts
            level = merge_levels(counts[:, 0] + counts[:, 1], n_levels)
            tables[j].T[:] = [np.bincount(level, part, n_levels) for part in counts.T]
        return tables

    def _small_counts(self) -> tuple[Floats, Mask]:
        """Count the values 0, 1, 2, ... of all sparse columns at once, and say which have no other.

        Thousands of rare codes would take far longer one by one.
        """
        counts = np.zeros((self.n_columns, _SMALL * self.sparse, 2))
        if not self.sparse:
            return counts, np.zeros(self.n_columns, bool)
        X = self.X
        is_counted = _count_small(X.data, X.indices, X.indptr, self._by_class, counts)
        counts[:, 0] += self._not_stored(np.ones(_SMALL) @ counts)
        return counts, is_counted

    def encode(self, j: int, values: Floats, codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Replace each of ``values`` in column ``j`` by its code, and NaN by one more code."""
        rows, stored = self.stored(j)
        codes = np.append(codes, codes.max() + np.uint8(1))
        column = np.full(len(self.y), codes[values.searchsorted(0.0)])
        column[rows] = codes[locate(values, stored)]
        return column


@compiler()
def _count_small(data: Array, rows: Array, starts: Array, by_class: Floats, counts: Floats) -> Mask:
    is_counted = np.ones(len(counts), np.bool_)
    for j in range(len(counts)):
        for k in range(starts[j], starts[j + 1]):
            if not (0 <= data[k] < counts.shape[1] and data[k] == int(data[k])):
                is_counted[j] = False
                break
            counts[j, int(data[k]), 0] += by_class[rows[k], 0]
            counts[j, int(data[k]), 1] += by_class[rows[k], 1]
    return is_counted


@compiler()
def _add_up(places: Indices, by_class: Floats, counts: Floats) -> None:
    for t in range(len(places)):
        counts[places[t], 0] += by_class[t, 0]
        counts[places[t], 1] += by_class[t, 1]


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
    level = np.minimum(np.maximum(np.rint(centre.round(9)), -(n_levels // 2)), n_levels // 2)
    merged = np.zeros(len(mass), np.uint8)
    (level[1:] > level[:-1]).cumsum(out=merged[1:])
    return merged


def row_keys(levels: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Hash each row of a table of (columns, rows)."""
    multipliers = np.random.default_rng(0).integers(2**64, size=len(levels), dtype=np.uint64)
    return _weighted_sums(multipliers, np.ascontiguousarray(levels))


@compiler()
def _weighted_sums(multipliers: Array, levels: NDArray[np.uint8]) -> NDArray[np.uint64]:
    key = np.zeros(levels.shape[1], dtype=np.uint64)
    for j in range(len(levels)):
        for t in range(len(key)):
            key[t] += multipliers[j] * np.uint64(levels[j, t])
    return key


@compiler()
def take_rows(levels: NDArray[np.uint8], rows: Indices) -> NDArray[np.uint8]:
    """Return ``levels[:, rows]``, which NumPy is slow at for single bytes."""
    taken = np.empty((len(levels), len(rows)), np.uint8)
    for j in range(len(levels)):
        for t in range(len(rows)):
            taken[j, t] = levels[j, np.uint64(rows[t])]
    return taken


def merge_rows(levels: NDArray[np.uint8], weight: Array) -> tuple[NDArray[np.uint8], Array]:
    """Merge equal rows into their total weight, and sort them by a hash of their content."""
    key = row_keys(levels)
    order = key.argsort()
    first = np.flatnonzero(np.append(True, np.diff(key[order]) != 0))
    return take_rows(levels, order[first]), np.add.reduceat(weight[order], first)


def sample_copies(is_rare: Array, weight: Array, max_rows: int, rng: np.random.Generator) -> Array:
    """Make the weights whole numbers, about ``max_rows`` in all at most (systematic sampling).

    Whole weights within the limit stay as they are. Past it, the rarer class (1) loses fewer
    rows if it would otherwise keep under a tenth of the limit.
    """
    common, rare = np.bincount(is_rare, weight, minlength=2)
    rare_kept = min(rare, max_rows * max(rare / (common + rare), 0.1))
    share = np.array([min(1.0, (max_rows - rare_kept) / common), rare_kept / rare])
    edges = np.floor((weight * share[is_rare]).cumsum() + rng.uniform(0.01, 0.99))
    return np.diff(edges, prepend=0).astype(np.int64)


def largest(evidence: Floats, k: int) -> Mask:
    """Mark the k largest. Ties for last place all stay out, since only order could choose one."""
    return evidence > (np.sort(evidence)[-k - 1] if len(evidence) > k else -np.inf)


def ranks(values: Array, weight: Floats) -> Floats:
    """Return the weighted mid-ranks, from 0 to 1."""
    level = np.unique(values, return_inverse=True)[1]
    share = np.bincount(level, weight) / weight.sum()
    return (share.cumsum() - share / 2)[level]
