"""The columns that the network may read, in a form that only their content decides.

Columns are binned, turned so that their long tail points up, and sorted; equal rows and equal
columns are merged. No later step, random or not, can then see the order or the units of the input.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._typing import Array, Floats, Indices
from ._columns import Table, Tally, merge_levels
from ._counts import MAX_ROWS, merge_rows, thin_rows

FINE_LEVELS = 63
MAX_COLUMNS = 192
SAMPLE_ROWS = MAX_ROWS // 2
_QUANTILES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])


class Pool(NamedTuple):
    """Binned columns: first the label, then the others by falling dependence on it.

    ``codes`` (columns, rows) holds fine levels, which ``coarse`` maps to a few levels for tables
    and ``normal`` to normal scores for correlations. ``shapes`` describes each distribution, and
    ``place`` says where each column of the table went: -1 if it was left out.
    """

    codes: NDArray[np.uint8]
    weight: Floats
    coarse: NDArray[np.uint8]
    normal: Floats
    shapes: Floats
    place: Indices

    def sample(self, tables: Array, rng: np.random.Generator) -> tuple[Array, NDArray[np.int64]]:
        """Look up about ``SAMPLE_ROWS`` rows at most in each column's table; return copies too."""
        copies = thin_rows(self.codes[0], self.weight, SAMPLE_ROWS, rng)
        codes = self.codes.compress(copies > 0, axis=1)
        values = np.array([table.take(row) for table, row in zip(tables, codes, strict=True)])
        return values, copies[copies > 0]

    def gather(self, values: Array) -> Array:
        """Carry a value for each column of the table to its place; the label's is 0.

        Columns that share a place give it their largest.
        """
        gathered, pooled = np.zeros(len(self.codes), values.dtype), self.place > 0
        gathered[self.place[pooled]] = values[pooled]
        np.maximum.at(gathered, self.place[pooled], values[pooled])
        return gathered


def _standardised(tally: Tally) -> tuple[Floats, Floats]:
    share = tally.counts[:, 0] + tally.counts[:, 1]
    share = share / share.sum()
    values = tally.values / np.abs(tally.values).max()
    values = values - share @ values
    return values / np.sqrt(share @ values**2), share


def _points_down(tally: Tally) -> bool:
    """Whether the long tail is the lower one or, without one, the rare class lies lower."""
    z, share = _standardised(tally)
    skew = share @ (z * z * z)
    return bool((skew if abs(skew) > 1e-7 else tally.counts[:, 1] @ z + 1e-7) < 0)


def _shape(tally: Tally) -> list[Any]:
    """Describe a distribution: ages, arms, laboratory values and follow-up times differ here."""
    z, share = _standardised(tally)
    n = tally.counts.sum()
    square, top = z * z, share.max()
    quantiles = z[share.cumsum().searchsorted(_QUANTILES - 1e-9)]
    return [
        len(z) == 2,
        np.log(min(len(z), 40)) / 2,
        np.arcsinh(3 * share @ (square * z)) / 2,
        np.arcsinh(2 * (share @ (square * square) - 3)) / 3,
        np.log(1.001 - top) / 3,
        np.sqrt(share[0]),
        np.sqrt(share[-1]),
        np.arcsinh(np.sqrt(n) * (top - share.min())) / 3 if len(z) <= 8 else -1.0,
        np.sqrt(tally.missing / (n + tally.missing)) * 2,
        *quantiles.clip(-3, 3),
    ]


def _bin_column(table: Table, j: int, n_coarse: int) -> tuple[NDArray[np.generic], ...]:
    """Return a column's fine codes, its two look-up tables and its shape."""
    tally = table.tally(j)
    values, step = tally.values, -1 if _points_down(tally) else 1
    tally = Tally(step * values[::step], tally.counts[::step], tally.missing)
    mass = tally.counts[:, 0] + tally.counts[:, 1]
    fine = merge_levels(mass, FINE_LEVELS)
    mass = np.bincount(fine, mass).astype(np.float64)
    # A missing value is a level of its own in tables, and the mean in correlations.
    few = merge_levels(mass, n_coarse + 2 * (len(mass) <= n_coarse + 2))
    coarse = np.full(FINE_LEVELS + 1, few[-1] + 1, dtype=np.uint8)
    coarse[: len(few)] = few
    share = mass / mass.sum()
    score = ndtri((share.cumsum() - share / 2).clip(1e-9, 1 - 1e-9))
    normal = np.zeros(FINE_LEVELS + 1)
    normal[: len(score)] = score - share @ score
    return table.encode(j, values, fine[::step]), coarse, normal, np.array(_shape(tally))


def build_pool(table: Table, evidence: Floats, timing: NDArray[np.int8]) -> Pool:
    """Bin the label and the columns with the most evidence of depending on it."""
    evidence = evidence.round(6)
    # Columns that tie for the last place all stay out, since nothing else could choose one.
    bar = np.sort(evidence)[-MAX_COLUMNS - 1] if len(evidence) > MAX_COLUMNS else -np.inf
    columns = np.flatnonzero(evidence > bar)
    n = table.class_weights.sum()
    n_coarse = 3 if n < 400 else 5 if n < 3000 else 7
    label = Table(table.y[:, None], table.y, table.weight)
    binned = [
        _bin_column(label, 0, n_coarse),
        *(_bin_column(table, j, n_coarse) for j in columns.tolist()),
    ]
    codes, coarse, normal, shapes = (np.array(part) for part in zip(*binned, strict=True))
    codes, weight = codes.compress(table.weight > 0, axis=1), table.weight[table.weight > 0]

    row_mark = weight * ((codes.sum(axis=0, dtype=np.int64) + 1) ** 3 % 1009)
    keys = np.column_stack(
        [
            np.append(-np.inf, -evidence[columns]),
            np.append(0, timing[columns]),
            [row_mark @ column for column in codes],
            shapes.round(6),
        ]
    )
    order = np.lexsort(keys.T[::-1])
    same = [
        np.array_equal(keys[a], keys[b]) and np.array_equal(codes[a], codes[b])
        for a, b in pairwise(order)
    ]
    distinct = ~np.array([False, *same])
    place = np.full(table.n_columns, -1)
    place[columns[order[1:] - 1]] = distinct.cumsum()[1:] - 1
    kept = order[distinct]
    return Pool(*merge_rows(codes[kept], weight), coarse[kept], normal[kept], shapes[kept], place)
