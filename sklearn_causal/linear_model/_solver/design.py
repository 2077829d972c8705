"""The columns of X as the solver sees them: of unit variance, whether dense or sparse."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from ..._typing import Array, Floats, Indices
from . import kernels

# Up to this many stored values, double precision and a tight tolerance cost next to nothing.
SMALL = 100_000
# Single precision cannot serve a tolerance below this.
SINGLE_TOL = 1e-9


class Design(ABC):
    """Column j is ``(X[:, j] - shift[j]) / std[j]``, or zero if that column is constant.

    Attributes
    ----------
    weight : ndarray of shape (n_samples,)
        The rows' weights, with a mean of 1.
    std, shift : ndarray of shape (n_features,)
        In the units of X.
    norm : ndarray of shape (n_features,)
        Euclidean lengths, or infinity where a bound by length would be too loose to be of use.
    magnitude : ndarray of shape (n_features,)
        ``mean(|x|^3) / mean(x^2)``, the typical size of a nonzero value: large for a rare code.
    dtype : type
        The precision of bulk work. Sums and coefficients are always in double precision.
    """

    std: Floats
    shift: Floats
    norm: Floats
    magnitude: Floats

    def __init__(self, X: Any, weight: Floats, tol: float) -> None:
        self.weight = weight / weight.mean()
        self.small = X.size <= SMALL
        self.dtype: type[np.floating[Any]] = (
            np.float64 if self.small or tol < SINGLE_TOL else np.float32
        )

    @abstractmethod
    def dots(self, chosen: Indices, u: Floats) -> Floats:
        """Multiply each chosen column by u."""

    @abstractmethod
    def add(self, chosen: Indices, v: Floats, z: Floats) -> None:
        """Add v times the chosen columns to z."""

    @abstractmethod
    def gram(self, chosen: Indices, h: Floats, dtype: DTypeLike) -> tuple[Floats, Floats]:
        """Return the chosen columns' centres under row weights h, and their centred Gram matrix."""

    @abstractmethod
    def more_gram(self, chosen: Indices, known: int, dtype: DTypeLike) -> tuple[Floats, Floats]:
        """Return the weighted sums of ``chosen[known:]``, and their products with all chosen."""

    @abstractmethod
    def sums(self, chosen: Indices, u: Floats, bucket: Array, out: Array) -> None:
        """Add each chosen column times u to its row of out, each term in the place ``bucket``."""


class DenseDesign(Design):
    """Holds one standardised copy of X, a column to a row."""

    def __init__(self, X: Array, weight: Floats, tol: float) -> None:
        super().__init__(X, weight, tol)
        n, p = X.shape
        self.columns = np.empty((p, n), self.dtype)
        moments, buffer, anchor = np.empty((p, 3)), np.empty(n), int(np.argmax(weight))
        # In strips, so that an X in C order is never copied whole.
        width = p if X.flags.f_contiguous else max(min(8, p // 4), 2**16 // n, 1)
        for first in range(0, p, width):
            strip = slice(first, first + width)
            source, out = _transposed(X[:, strip]), self.columns[strip]
            kernels.dense_standardise(source, self.weight, anchor, buffer, out, moments[strip])
        self.shift, self.std, self.magnitude = moments.T.copy()
        self.norm = np.full(p, np.inf)

    def dots(self, chosen: Indices, u: Floats) -> Floats:
        out = np.empty(len(chosen) + 3)
        kernels.dense_dots(self.columns, _in_fours(chosen), u, out)
        return out[: len(chosen)]

    def add(self, chosen: Indices, v: Floats, z: Floats) -> None:
        kernels.dense_add(self.columns, _in_fours(chosen), _in_fours(v), z)

    def gram(self, chosen: Indices, h: Floats, dtype: DTypeLike) -> tuple[Floats, Floats]:
        k, few = len(chosen), 2 * np.count_nonzero(h) < len(h)
        rows = np.flatnonzero(h) if few else np.arange(len(h))
        roots, height = np.sqrt(h[rows]).astype(dtype), max(1024, 2**17 // (k + 1))
        gram, sums = np.zeros((k, k)), np.zeros(k)
        for first in range(0, len(rows), height):
            part = slice(first, first + height)
            if few:
                block = self.columns.take(len(h) * chosen[:, None] + rows[part])
            else:
                block = self.columns[chosen, part]
            block = block.astype(dtype, copy=False)
            block *= roots[part]
            gram += block @ block.T
            sums += block @ roots[part]
        centre = sums / h.sum()
        gram -= np.outer(sums, centre)
        return centre, gram

    def more_gram(self, chosen: Indices, known: int, dtype: DTypeLike) -> tuple[Floats, Floats]:
        k, height = len(chosen), max(1024, 2**17 // (len(chosen) + 1))
        products, uniform = np.zeros((k - known, k)), (self.weight == 1).all()
        # A slice of all the columns needs no copy.
        which = slice(None) if np.array_equal(chosen, np.arange(len(self.std))) else chosen
        for first in range(0, len(self.weight), height):
            block = self.columns[which, first : first + height].astype(dtype, copy=False)
            if not uniform:
                block = block * np.sqrt(self.weight[first : first + height], dtype=dtype)
            products[:, :known] += block[known:] @ block[:known].T
            products[:, known:] += block[known:] @ block[known:].T
        return np.zeros(k - known), products  # the columns are centred

    def sums(self, chosen: Indices, u: Floats, bucket: Array, out: Array) -> None:
        kernels.dense_sums(self.columns, chosen, u, bucket, out)


class SparseDesign(Design):
    """Holds a standardised copy of the stored values of X, in CSC order."""

    def __init__(self, X: Any, weight: Floats, tol: float) -> None:
        super().__init__(X, weight, tol)
        X = X.tocsc(copy=X.format == "csc" and not X.has_canonical_format)
        X.sum_duplicates()
        rows, starts = _read_only(X.indices).view(f"u{X.indices.itemsize}"), X.indptr.astype("i8")
        data, moments = np.empty(len(X.data), self.dtype), np.empty((4, X.shape[1]))
        kernels.sparse_standardise((_read_only(X.data), rows, starts), self.weight, data, moments)
        self.shift, self.std, self.magnitude, self.norm = moments
        self.matrix, self.sizes = (data, rows, starts), np.diff(starts)
        self.mass = self.norm * np.sqrt(self.sizes)  # at least the sum of |x|

    def dots(self, chosen: Indices, u: Floats) -> Floats:
        out = np.empty(len(chosen))
        kernels.sparse_dots(self.matrix, chosen, u, out)
        return out

    def add(self, chosen: Indices, v: Floats, z: Floats) -> None:
        kernels.sparse_add(self.matrix, chosen, v, z)

    def sums(self, chosen: Indices, u: Floats, bucket: Array, out: Array) -> None:
        kernels.sparse_sums(self.matrix, chosen, u, bucket, out)

    def gram(self, chosen: Indices, h: Floats, dtype: DTypeLike) -> tuple[Floats, Floats]:
        sums, lower = self._lower_triangle(chosen, 0, h, dtype)
        gram, centre = lower + lower.T, sums / h.sum()
        np.fill_diagonal(gram, lower.diagonal())
        gram -= np.outer(sums, centre, out=lower)
        return centre, gram

    def more_gram(self, chosen: Indices, known: int, dtype: DTypeLike) -> tuple[Floats, Floats]:
        sums, products = self._lower_triangle(chosen, known, self.weight, dtype)
        corner = products[:, known:]
        diagonal = corner.diagonal().copy()
        corner += corner.T
        np.fill_diagonal(corner, diagonal)
        return sums, products

    def _lower_triangle(
        self, chosen: Indices, known: int, h: Floats, dtype: DTypeLike
    ) -> tuple[Floats, Floats]:
        k, height = len(chosen), 512
        # An odd width keeps the rows from competing for the same cache sets.
        places, values = (np.empty((height, k | 17), kind) for kind in (np.uint16, dtype))
        lower, sums, count = (
            np.zeros((k - known, k)),
            np.zeros(k - known),
            np.zeros(height, np.uint32),
        )
        scratch = (self.matrix[2][chosen], count, places, values)
        kernels.sparse_gram(self.matrix, chosen, known, np.sqrt(h), *scratch, lower, sums)
        return sums, lower


def _in_fours(values: Array) -> Array:
    """Pad with zeros to a multiple of four, as the dense kernels need."""
    return np.concatenate([values, np.zeros(-len(values) % 4, values.dtype)])


def _read_only(array: Array) -> Array:
    """Return a contiguous read-only view, so that one compiled kernel serves every input."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _transposed(strip: Array) -> Array:
    if strip.flags.f_contiguous:
        return _read_only(strip.T)
    out = np.empty(strip.shape[::-1], strip.dtype)
    for first in range(0, len(strip), 1024):  # a tile at a time stays in cache
        out[:, first : first + 1024] = strip[first : first + 1024].T
    return _read_only(out)


def make_design(X: Any, weight: Floats, tol: float) -> Design:
    """Wrap a validated float matrix, which is neither changed nor densified."""
    with np.errstate(over="ignore", invalid="ignore"):
        design = (SparseDesign if sparse.issparse(X) else DenseDesign)(X, weight, tol)
    overflowed = np.flatnonzero(~np.isfinite(design.std + design.magnitude))
    if len(overflowed):
        raise ValueError(f"Column {overflowed[0]} of X has values too large to compute with.")
    return design
