"""Which rows a network learns from, and small dense blocks of X."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Floats, Indices, Mask
from .._validation import TrainingData

MAX_ROWS = 25_000  # of each class
_CHUNK = 4096


class Sample(NamedTuple):
    """Rows of X, their labels, and weights that sum to 1 and undo the sampling.

    A row is worth ``counts`` independent observations, and rows of one patient share a group.
    """

    rows: Indices
    y: Mask
    weight: Floats
    counts: Floats
    groups: Indices


def sample_rows(data: TrainingData, y: Mask, rng: np.random.Generator) -> Sample:
    """Thin out a large class: past several controls for each case, another adds little."""
    sides = [np.flatnonzero(~y), np.flatnonzero(y)]
    cap = int(np.clip(8 * min(map(len, sides)), 10_000, MAX_ROWS))
    weight, kept = data.weight, np.zeros(len(y))
    for side in sides:
        chosen = rng.permutation(side)[:cap]
        kept[chosen] = weight[chosen] * (weight[side].sum() / weight[chosen].sum())
    rows = np.flatnonzero(kept)
    groups = rows if data.groups is None else data.groups[rows]
    return Sample(rows, y[rows], kept[rows] / kept.sum(), data.counts[rows], groups)


def dense_block(X: Any, rows: Indices, columns: Indices) -> Floats:
    """Copy some rows of a few columns, each column contiguous."""
    if not sparse.issparse(X):
        return X[np.ix_(rows, columns)].astype(np.float64, order="F")
    return X[:, columns].tocsr()[rows].astype(np.float64).toarray(order="F")


def dense_chunks(X: Any, columns: Indices) -> Iterator[Floats]:
    """Yield a few columns of all rows, in chunks of rows."""
    if sparse.issparse(X):
        X = X[:, columns].tocsr().astype(np.float64, copy=False)
    for first in range(0, X.shape[0], _CHUNK):
        part = X[first : first + _CHUNK]
        yield part.toarray() if sparse.issparse(X) else part[:, columns].astype(np.float64)
