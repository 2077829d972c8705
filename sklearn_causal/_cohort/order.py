"""An order of rows that the user's order does not affect, and sums by patient."""

from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array, Floats, Indices


def canonical_order(
    known: list[Floats], later: list[Floats], groups: Indices | None
) -> tuple[Indices, Indices | None]:
    """Shuffle rows in a way that their values alone decide, and renumber groups to match.

    Rows are sorted by what is ``known`` at time zero, then by what comes ``later``, then by group.
    Each part has the shape (n, ...). Only equal rows can change places.
    """
    n = len(known[0])
    # The first two keys are sums over the columns, of each cell's squared rank and of its share of
    # the column's range. So they are the same in any order of the columns, and in any units.
    ranks, shares = np.zeros((2, n))
    for column in (column for part in known for column in part.reshape(n, -1).T):
        values, rank = np.unique(column, return_inverse=True)
        height = np.nan_to_num(values - values[0])
        ranks, shares = ranks + rank**2, shares + height[rank] / (height.max() or 1)
    keys = [ranks, shares.round(6), *known, *later, np.zeros(n) if groups is None else groups]
    # Comparing whole rows is slow, and needed only among those that tie on the first key.
    order = np.argsort(ranks)
    tied = pd.Index(ranks[order]).duplicated(keep=False)
    table = np.nan_to_num(np.hstack([key.reshape(n, -1)[order[tied]] for key in keys]), nan=np.inf)
    records = np.ascontiguousarray(table).view([("", float)] * table.shape[1])[:, 0]
    order[tied] = order[tied][np.argsort(records)]
    order = order[np.random.default_rng(0).permutation(n)]
    return order, renumbered(groups, order)


def renumbered(groups: Indices | None, rows: Indices | slice) -> Indices | None:
    """Return the groups of some rows, numbered in order of appearance."""
    return None if groups is None else pd.factorize(groups[rows])[0]


def sum_by_group(values: Any, groups: Indices | None) -> Array:
    """Add up the rows of each group; without groups, each row is its own."""
    if groups is None:
        return values
    totals = np.zeros((groups.max() + 1, *values.shape[1:]))
    np.add.at(totals, groups, values)
    return totals
