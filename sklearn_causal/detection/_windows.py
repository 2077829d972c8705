"""Which columns the network reads together. A window lists places in the pool, the label first."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from .._typing import Floats, Indices
from ._counts import Counts
from ._pool import Pool

WINDOW = 32
_RIVALS = 6


def affinities(pool: Pool, rng: np.random.Generator) -> Floats:
    """Return the dependence of every pair of columns, beyond what chance gives."""
    coarse, copies = pool.sample(pool.coarse, rng)
    statistic, df = Counts(coarse, copies, len(coarse)).dependence(np.arange(len(coarse)))
    return np.maximum(statistic - df, 0) + 1


def rival_causes(correlation: Floats, n: float) -> list[int]:
    """Return the few columns that most clearly explain each other away, given the label.

    Joint causes do that. Among many effects nothing else would bring them into one window, and
    apart each looks like one more effect.
    """
    with_label = correlation[0, 1:]
    turn = np.sign(with_label) / np.sqrt(1.001 - with_label**2)
    z = np.sqrt(n) * (correlation[1:, 1:] - np.outer(with_label, with_label)) * np.outer(turn, turn)
    rivalry = z.min(axis=1).round(6)
    return [1 + j for j in np.argsort(rivalry, kind="stable")[:_RIVALS] if rivalry[j] < -4]


def covering_windows(
    affinity: Floats,
    targets: Indices,
    rng: np.random.Generator,
    always: Sequence[int] = (),
) -> Iterator[Indices]:
    """Yield windows until every target has been in one, with the columns that best explain it.

    Each holds ``always``, and the label's closest columns and theirs, which orient the label's own
    edges. A target brings its closest column and its path to the label in the strongest spanning
    tree, where its mediators and confounders lie.
    """
    jitter = rng.normal(scale=0.25, size=affinity.shape)
    affinity = affinity * np.exp(jitter + jitter.T)
    np.fill_diagonal(affinity, 0)
    closest = np.argsort(-affinity, axis=1, kind="stable")
    _, towards_label = breadth_first_order(minimum_spanning_tree(-affinity), 0, directed=False)
    around = np.flatnonzero(towards_label == 0)
    around = around[np.argsort(-affinity[0, around], kind="stable")[:3]]
    core = [0, *always, *closest[0, :7], *around, *closest[around, :2].ravel()]
    waiting = list(rng.permutation(targets))
    while True:
        window = dict.fromkeys(core)
        while waiting and len(window) <= WINDOW - 2:
            path = [waiting.pop()]
            while towards_label[path[-1]] > 0:
                path.append(towards_label[path[-1]])
            window |= dict.fromkeys([*path[:4], *closest[path[0], :2]])
            waiting = [target for target in waiting if target not in list(window)[:WINDOW]]
        pull = affinity[list(window)].max(axis=0)
        window |= dict.fromkeys(np.argsort(-pull, kind="stable"))
        yield np.sort(list(window)[:WINDOW])
        if not waiting:
            return
