"""The columns that the network may read, in a canonical form.

Columns are binned, flipped so that their long tail is the upper one, and sorted; equal rows and
equal columns are merged. No later step, random or not, can then see the input's order or units.
"""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from ..._typing import Array, Floats, Indices
from ..._validation import AFTER
from .._table import Table, largest, merge_levels, merge_rows, row_keys, sample_copies, take_rows
from .counting import count_levels, look_up

FINE_LEVELS = 63
MAX_COLUMNS = 192
MAX_LATER_COLUMNS = 48  # they are only context, and must not crowd out the possible causes
_MAX_ROWS = 25_000  # few training studies had more; past this, each window takes its own subsample
_WIDE = 96  # columns; a wider table has over twice as many windows, and each takes half the rows
_DUPLICATE_CORRELATION = 0.99
_QUANTILES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])


class BinnedTable(NamedTuple):
    """The label, then the other columns by falling dependence on it.

    ``fine`` (columns, rows) holds up to 64 levels. Each column has two look-up tables from those:
    to a few levels, for contingency tables, and to normal scores, for correlations. ``marginals``
    has a dict of features that describe each column's distribution.
    """

    fine: NDArray[np.uint8]
    to_coarse: NDArray[np.uint8]
    to_normal: Floats
    marginals: NDArray[np.object_]
    weight: Array

    @property
    def max_rows(self) -> int:
        """The most rows that one window of this table may take."""
        return _MAX_ROWS // 2 if len(self.fine) > _WIDE else _MAX_ROWS

    def look_up(self, tables: Array) -> Array:
        """Return every cell's entry in ``to_coarse`` or ``to_normal``."""
        return look_up(tables, self.fine)

    def normal_scores(self) -> Array:
        """Return every cell's normal score, standardised on these rows, in single precision."""
        mass = count_levels(self.fine, self.weight, self.to_normal.shape[1])
        return self.look_up(standardised(self.to_normal, mass).astype(np.float32))

    def select(self, columns: Indices) -> "BinnedTable":
        """Keep these columns."""
        arrays = self.fine[columns], self.to_coarse[columns], self.to_normal[columns]
        return BinnedTable(*arrays, self.marginals[columns], self.weight)

    def subsample(self, max_rows: int, rng: np.random.Generator) -> Self:
        """Make the weights whole numbers, about ``max_rows`` in all at most."""
        copies = sample_copies(self.fine[0], self.weight, max_rows, rng)
        rows = np.flatnonzero(copies > 0)
        return self._replace(fine=take_rows(self.fine, rows), weight=copies[rows])

    def merge_rows(self) -> Self:
        """Merge equal rows into their total weight, and sort them by a hash of their content."""
        fine, weight = merge_rows(self.fine, self.weight)
        return self._replace(fine=fine, weight=weight)


def bin_table(
    table: Table, evidence: Floats, timing: NDArray[np.int8], groups: Indices | None = None
) -> tuple[BinnedTable, Indices]:
    """Bin the label and the columns with the most evidence (log Bayes factor) of dependence.

    Also return each column's position in the binned table: -1 if it was left out.
    """
    evidence, later = evidence.round(6), timing == AFTER
    evidence[later & ~largest(np.where(later, evidence, -np.inf), MAX_LATER_COLUMNS)] = -np.inf
    columns = np.flatnonzero(largest(evidence, MAX_COLUMNS))
    label = Table(table.y[:, None], table.y, table.weight)
    parts = [_bin_column(label, 0), *(_bin_column(table, j) for j in columns.tolist())]
    fine, to_coarse, to_normal, marginals = map(np.array, zip(*parts, strict=True))
    fine, weight = fine.compress(table.weight > 0, axis=1), table.weight[table.weight > 0]
    binned = BinnedTable(fine, to_coarse, to_normal, marginals, weight)

    # Ties in evidence are broken by timing, then by a hash of the content, never by input order.
    row_hash = weight * ((fine.sum(axis=0, dtype=np.int64) + 1) ** 3 % 1009)
    leading = np.append(-np.inf, -evidence[columns]), np.append(0, timing[columns])
    shapes = np.round([list(marginal.values()) for marginal in marginals], 6)
    keys = np.column_stack([*leading, [row_hash @ column for column in fine], shapes])
    order = np.lexsort(keys.T[::-1])
    same = [(keys[a] == keys[b]).all() and (fine[a] == fine[b]).all() for a, b in pairwise(order)]
    distinct = ~np.array([False, *same])
    position = np.full(table.n_columns, -1)
    position[columns[order[1:] - 1]] = distinct.cumsum()[1:] - 1
    binned = binned.select(order[distinct])
    if groups is not None:
        binned = _one_row_each(binned, groups[table.weight > 0])
    return binned.merge_rows(), position


def _one_row_each(binned: BinnedTable, groups: Indices) -> BinnedTable:
    """Draw one row for each patient, by weight, in a way that the order of rows cannot change.

    The network takes rows for independent. A patient's further rows would show it a dependence
    between any two columns that stay the same from visit to visit.
    """
    rows = pd.DataFrame({"key": row_keys(binned.fine), "weight": binned.weight, "group": groups})
    totals = rows.groupby("group").transform("sum").add_prefix("total_")
    rows = rows.join(totals).sort_values(["total_key", "group", "key", "weight"])
    rows["wait"] = np.random.default_rng(0).exponential(size=len(rows)) / rows["weight"]
    drawn = rows.groupby("group")["wait"].idxmin().to_numpy()
    weight = totals["total_weight"].to_numpy()[drawn].clip(max=1)
    return binned._replace(fine=binned.fine[:, drawn], weight=weight)


def by_position(values: Array, position: Indices) -> Array:
    """Reorder the columns' values by position. Merged columns get their largest; the label, 0."""
    moved, kept = np.zeros(position.max(initial=0) + 1, values.dtype), position > 0
    moved[position[kept]] = values[kept]
    np.maximum.at(moved, position[kept], values[kept])
    return moved


def merge_near_duplicates(
    binned: BinnedTable, position: Indices, timing: NDArray[np.int8]
) -> tuple[BinnedTable, Indices, Floats]:
    """Keep one of any columns that record the same quantity, as in other units or rounded.

    The network was not trained on such pairs, and takes them for causes. Columns of different
    timing stay apart, but any copy of the label gets position 0. Return the table, the new
    positions, and the correlations of the normal scores that remain.
    """
    sample = binned.subsample(binned.max_rows, np.random.default_rng(0))
    scores = sample.normal_scores()
    scores *= np.sqrt(sample.weight / sample.weight.sum(), dtype=scores.dtype)
    correlation = (scores @ scores.T).astype(np.float64)
    alike, when = abs(correlation) > _DUPLICATE_CORRELATION, by_position(timing, position)
    alike[:, 1:] &= when[:, None] == when[1:]
    original = np.arange(len(when))
    for j in range(1, len(original)):
        original[j] = original[:j][alike[j, original[:j]]].min(initial=j)
    kept, moved = np.unique(original, return_inverse=True)
    position = np.where(position < 0, -1, moved[position])
    return binned.select(kept), position, correlation[np.ix_(kept, kept)]


def standardised(values: Floats, weight: Array, min_variance: float = 1e-12) -> Floats:
    """Scale to a weighted mean of 0 and variance of 1, along the last axis."""
    share = weight / weight.sum(axis=-1, keepdims=True)
    values = values - np.vecdot(values, share)[..., None]
    return values / np.sqrt(np.vecdot(values**2, share) + min_variance)[..., None]


def _bin_column(table: Table, j: int) -> tuple[Array, Array, Floats, dict[str, Any]]:
    """Return a column's fine levels, its two look-up tables and its marginal features."""
    counted = table.value_counts(j)
    mass = counted.counts[:, 0] + counted.counts[:, 1]
    z = standardised(counted.values / np.abs(counted.values).max(), mass, min_variance=0)
    # Flip a column whose long tail is the lower one or, without one, whose rare class lies lower.
    skewness = mass @ (z * z * z) / mass.sum()
    sign = -1 if (skewness if abs(skewness) > 1e-7 else counted.counts[:, 1] @ z + 1e-7) < 0 else 1
    marginal = _marginal_features(sign * z[::sign], mass[::sign], counted.missing)
    fine = merge_levels(mass[::sign], FINE_LEVELS)
    mass = np.bincount(fine, mass[::sign]).astype(np.float64)
    # A missing value is a level of its own in contingency tables, and the mean in correlations.
    n, share = table.class_weights.sum(), mass / mass.sum()
    n_coarse = 3 if n < 400 else 5 if n < 3000 else 7
    coarse = merge_levels(mass, n_coarse + 2 * (len(mass) <= n_coarse + 2))
    normal = ndtri((share.cumsum() - share / 2).clip(1e-9, 1 - 1e-9))
    to_coarse, to_normal = np.full(FINE_LEVELS + 1, coarse[-1] + 1), np.zeros(FINE_LEVELS + 1)
    to_coarse[: len(mass)], to_normal[: len(mass)] = coarse, normal - share @ normal
    return table.encode(j, counted.values, fine[::sign]), to_coarse, to_normal, marginal


def _marginal_features(z: Floats, mass: Floats, missing: float) -> dict[str, Any]:
    """Describe sorted standardised values: ages, arms and follow-up times differ in shape."""
    n, share, square = mass.sum(), mass / mass.sum(), z * z
    quantiles = z[share.cumsum().searchsorted(_QUANTILES - 1e-9)].clip(-3, 3)
    return {
        "is_binary": len(z) == 2,
        "distinct_values": np.log(min(len(z), 40)) / 2,
        "skewness": np.arcsinh(3 * share @ (square * z)) / 2,
        "excess_kurtosis": np.arcsinh(2 * (share @ (square * square) - 3)) / 3,
        "share_off_mode": np.log(1.001 - share.max()) / 3,
        "share_at_minimum": np.sqrt(share[0]),
        "share_at_maximum": np.sqrt(share[-1]),
        "imbalance_z": np.arcsinh(np.sqrt(n) * np.ptp(share)) / 3 if len(z) <= 8 else -1.0,
        "share_missing": np.sqrt(missing / (n + missing)) * 2,
        **{f"quantile_{q}": value for q, value in zip(_QUANTILES, quantiles, strict=True)},
    }
