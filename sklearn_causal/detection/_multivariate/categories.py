"""Categories, as text or as one-hot columns, become single columns that the network can read."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._typing import Floats, Indices, Mask
from .._table import Table, largest

_MAX_LEVELS = 8  # ordering more by the label would invent an association


def as_ordinal(table: Table, categorical: Mask, one_hot: list[list[int]]) -> tuple[Table, Indices]:
    """Return a table in which each category is one column, and the place of each column in it.

    One-hot columns exclude each other whatever the label is. The network would take that for the
    mark of joint causes.
    """
    blocks = one_hot + [[j] for j in np.flatnonzero(categorical).tolist()]
    if not blocks:
        return table, np.arange(table.n_columns)
    columns, place = [], np.full(table.n_columns, -1)
    for k, block in enumerate(blocks):
        values = _dense(table.X[:, block])
        levels = values[:, 0] if len(block) == 1 else values @ np.arange(1, len(block) + 1)
        columns.append(_ordered_by_label(levels, table))
        place[block] = k
    plain = np.flatnonzero(place < 0)
    place[plain] = len(blocks) + np.arange(len(plain))
    parts = [np.column_stack(columns), table.X[:, plain]]
    X = sparse.hstack(parts, format="csc") if table.sparse else np.hstack(parts)
    return Table(X, table.y, table.weight), place


def _dense(X: Any) -> Floats:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def _ordered_by_label(column: Floats, table: Table) -> Floats:
    """Pool all but the commonest levels, and number them by the label's rate in them."""
    seen = ~np.isnan(column)
    level, weight = column[seen].astype(np.intp), table.weight[seen]
    mass = np.bincount(level, weight, minlength=1).astype(np.float64)
    level = np.where(largest(mass.round(9), _MAX_LEVELS)[level], level + 1, 0)
    pooled, events = np.bincount(level, weight), np.bincount(level, weight * table.y[seen])
    rate = (events + table.class_weights[1] / table.class_weights.sum()) / (pooled + 1)
    ordered = np.full(len(column), np.nan)
    ordered[seen] = np.sort(rate[pooled > 0].round(9)).searchsorted(rate.round(9))[level]
    return ordered
