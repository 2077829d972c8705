"""Which rows belong to one patient, and an order of rows that the user's order does not affect."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from .._tabular.cells import distinct_text
from .._tabular.frames import as_frame, row_labels, to_series
from .._typing import Array, Floats, Indices, Mask

_PATIENT = re.compile(r"pat(ient|_?id)|subj|participant|person|mrn|^p?id$", re.IGNORECASE)


def _pairs(codes: Indices) -> float:
    """Count the pairs of rows with the same code."""
    counts = np.unique(codes, return_counts=True)[1]
    return float(counts @ (counts - 1)) / 2


def _rows_alike(table: pd.DataFrame, labels: Indices) -> bool:
    """Tell whether rows with the same label share a column's value, as a patient's rows do."""
    if not (pairs := _pairs(labels)):
        return False
    for name in table:
        values = pd.factorize(table[name])[0] + 1
        by_chance = _pairs(values) / _pairs(0 * values)
        agreeing = _pairs(labels * (len(values) + 1) + values)
        if agreeing > 0.9 * pairs and binom.sf(agreeing - 1, pairs, by_chance) < 1e-6:
            return True
    return False


def read_groups(X: Any, groups: Any, used: Mask) -> Indices | None:
    """Number the patient of each ``used`` row: by ``groups``, or else by X's index.

    Returns None if no patient has two rows. A row whose index is blank is a patient of its own.
    """
    if groups is None:
        if (index := row_labels(X)) is None:
            return None
        # Levels such as (site, patient) and (patient, stay) differ only by their names.
        named = [k for k, name in enumerate(index.names) if name] or [0]
        level = next((k for k in named if _PATIENT.search(str(index.names[k]))), named[0])
        if (labels := index.get_level_values(level)).is_unique:
            return None
        codes = distinct_text(to_series(labels, "groups")[used])[0]
        codes = np.where(codes < 0, codes.max(initial=0) + np.cumsum(codes < 0), codes)
        # pandas drops an index's name easily, but pd.concat also repeats labels that mean nothing.
        if not labels.name and not _rows_alike(as_frame(X)[used], codes):
            return None
    else:
        if np.shape(groups) != used.shape:
            raise ValueError(
                f"groups must name the patient or cluster of each of the {len(used):,} rows of X, "
                f"as in groups=table['patient']; got the shape {np.shape(groups)}."
            )
        codes = distinct_text(to_series(groups, "groups")[used])[0]
        if (codes < 0).any():
            raise ValueError(f"groups is blank for {np.sum(codes < 0):,} of {len(used):,} rows.")
    return codes if len(np.unique(codes)) < len(codes) else None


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
    table = np.nan_to_num(np.hstack([key.reshape(n, -1) for key in keys]), nan=np.inf)
    records = np.ascontiguousarray(table).view([("", float)] * table.shape[1])[:, 0]
    order = np.argsort(records)[np.random.default_rng(0).permutation(n)]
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
