"""One-hot columns are one category, and must not count as so many separate findings."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._table import Table, largest

_MAX_FLAGS = 256
# Flags are taken for one category if chance would have put them together in so many rows.
_OVERLAP = 12
# They must also cover this share of the rows. Codes from different specialties, of which a record
# has room for few, avoid each other too.
_COVERED = 0.3


def one_hot_blocks(table: Table, timing: NDArray[np.int8]) -> list[list[int]]:
    """Find sets of 0 or 1 columns, of one timing, of which no row has more than one."""
    X, weight = table.X, table.weight
    if table.sparse:
        other = type(X)((X.data * (X.data - 1) != 0, X.indices, X.indptr), shape=X.shape)
    else:
        other = (X != 0) & (X != 1)
    mass = np.where(weight @ other == 0, weight @ X, 0).round(9)
    flags = np.flatnonzero(largest(mass, _MAX_FLAGS) & (mass > 0))
    if len(flags) < 2:
        return []
    flagged = sparse.csc_array(X[:, flags])
    together = (flagged.T @ flagged.multiply(weight[:, None])).toarray()
    expected = np.outer(mass[flags], mass[flags]) / weight.sum()
    apart = (together == 0) & (timing[flags, None] == timing[flags])
    # Equally common flags are ordered by the label, since the order of columns must not matter.
    waiting = np.lexsort((flagged.T @ (weight * table.y), -mass[flags])).tolist()
    blocks = []
    while waiting:
        block = [waiting.pop(0)]
        candidates = np.array(waiting, np.intp)
        while len(candidates := candidates[apart[block[-1], candidates]]):
            block.append(candidates[0])
        # Among many rare flags, some miss each other by chance.
        overlaps = expected[np.ix_(block, block)].sum(axis=1) - expected[block, block]
        joined = overlaps > np.log(len(flags)) + 2
        block, overlap = np.compress(joined, block).tolist(), overlaps[joined].sum() / 2
        covered = mass[flags[block]].sum() / weight.sum()
        if len(block) > 1 and covered > _COVERED and overlap > _OVERLAP:
            blocks.append(flags[block].tolist())
            waiting = [k for k in waiting if k not in block]
    return blocks
