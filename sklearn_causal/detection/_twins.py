"""Columns that record one quantity twice, as in other units or rounded, are read once.

No prior has such pairs, and the network takes them for causes.
"""

import numpy as np
from numpy.typing import NDArray

from .._typing import Floats
from ._pool import Pool

_LEAST_CORRELATION = 0.99


def correlations(pool: Pool) -> Floats:
    """Return the correlations of the columns' normal scores."""
    scores, copies = pool.sample(pool.normal, np.random.default_rng(0))
    share = copies / copies.sum()
    scores -= (scores @ share)[:, None]
    scores *= np.sqrt(share)
    covariance = scores @ scores.T
    scale = np.sqrt(np.diag(covariance) + 1e-12)
    return covariance / np.outer(scale, scale)


def merge_twins(pool: Pool, timing: NDArray[np.int8]) -> tuple[Pool, Floats]:
    """Return the pool with the first of each set of twins, and its correlations.

    Twins have the same ``timing``, given for each column of the table. A twin of the label takes
    the label's place, 0, whatever its timing.
    """
    correlation, when = correlations(pool), pool.gather(timing)
    alike = abs(correlation) > _LEAST_CORRELATION
    alike[:, 1:] &= when[:, None] == when[1:]
    first = np.arange(len(when))
    for j in range(1, len(first)):
        first[j] = first[:j][alike[j, first[:j]]].min(initial=j)
    kept, moved = np.unique(first, return_inverse=True)
    merged = Pool(
        pool.codes[kept],
        pool.weight,
        pool.coarse[kept],
        pool.normal[kept],
        pool.shapes[kept],
        np.where(pool.place < 0, -1, moved[pool.place]),
    )
    return merged, correlation[np.ix_(kept, kept)]
