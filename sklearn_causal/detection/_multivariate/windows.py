"""Which columns the network reads together. A window is sorted positions in the binned table."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from ..._typing import Floats, Indices
from .binning import BinnedTable
from .contingency import Contingency
from .network import N_MEMBERS

WINDOW_SIZE = 32
_MIN_WINDOWS = 12
_MAX_JOINT_CAUSES = 6


def plan_windows(binned: BinnedTable, correlation: Floats, targets: Indices) -> list[Indices]:
    """Put each target in several windows, so that no one neighbour decides its score."""
    rng, p = np.random.default_rng(0), len(binned.fine)
    if p <= WINDOW_SIZE:
        # Each member of the ensemble reads the whole table once, and twice with a part left out.
        parts = [np.array_split(1 + rng.permutation(p - 1), N_MEMBERS) for _ in range(2)]
        windows = [np.arange(p)] * N_MEMBERS
        windows += [np.delete(np.arange(p), part) for part in parts[0] + parts[1]]
        return [window for window in windows if len(window) > 1]
    association, windows, n_passes = associations(binned, rng), [], 0
    always = _joint_causes(correlation, n=min(binned.weight.sum(), binned.max_rows))
    while n_passes < 2 or len(windows) < _MIN_WINDOWS:
        windows += covering_windows(association, targets, rng, always)
        n_passes += 1
    return windows


def associations(binned: BinnedTable, rng: np.random.Generator) -> Floats:
    """Return, for each pair of columns, 1 plus the excess of its G statistic over chance."""
    sample, p = binned.subsample(binned.max_rows, rng), len(binned.fine)
    statistic, df = Contingency(sample.look_up(sample.to_coarse), sample.weight, p).g_tests()
    return np.maximum(statistic - df, 0) + 1


def _joint_causes(correlation: Floats, n: float) -> list[int]:
    """Return the few columns with the most clearly negative partial correlation, given y.

    Two causes that raise the label are negatively correlated given it. Among many effects nothing
    else would bring them into one window, and apart each looks like one more effect.
    """
    with_label = correlation[0, 1:]
    scale = np.sign(with_label) / np.sqrt(1.001 - with_label**2)
    partial = (correlation[1:, 1:] - np.outer(with_label, with_label)) * np.outer(scale, scale)
    z = (np.sqrt(n) * partial.min(axis=1)).round(6)
    return [1 + j for j in np.argsort(z, kind="stable")[:_MAX_JOINT_CAUSES] if z[j] < -4]


def covering_windows(
    association: Floats, targets: Indices, rng: np.random.Generator, always: Sequence[int] = ()
) -> Iterator[Indices]:
    """Yield windows until every target has been in one, with the columns that best explain it.

    Each holds ``always``, and the label's closest columns and theirs, which orient the label's own
    edges. A target brings its two closest columns and its path to the label in the maximum
    spanning tree, where its mediators and confounders lie. Noise makes each pass different.
    """
    noise = rng.normal(scale=0.25, size=association.shape)
    association = association * np.exp(noise + noise.T)
    np.fill_diagonal(association, 0)
    closest = np.argsort(-association, axis=1, kind="stable")
    _, towards_label = breadth_first_order(minimum_spanning_tree(-association), 0, directed=False)
    neighbours = np.flatnonzero(towards_label == 0)
    neighbours = neighbours[np.argsort(-association[0, neighbours], kind="stable")[:3]]
    core = [0, *always, *closest[0, :7], *neighbours, *closest[neighbours, :2].ravel()]
    waiting = list(rng.permutation(targets))
    while True:
        window = dict.fromkeys(core)  # a set that keeps its order, so that the last can be cut
        while waiting and len(window) <= WINDOW_SIZE - 2:
            path = [waiting.pop()]
            while towards_label[path[-1]] > 0:
                path.append(towards_label[path[-1]])
            window |= dict.fromkeys([*path[:4], *closest[path[0], :2]])
            waiting = [target for target in waiting if target not in list(window)[:WINDOW_SIZE]]
        # Fill any room that is left with the columns closest to those inside.
        window |= dict.fromkeys(np.argsort(-association[list(window)].max(axis=0), kind="stable"))
        yield np.sort(list(window)[:WINDOW_SIZE])
        if not waiting:
            return
