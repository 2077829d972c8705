"""A short annealed search for the graphs that fit a window best; they vote on each pair."""

import numpy as np
from numpy.typing import NDArray

from .._typing import Floats, Mask
from ._counts import Counts
from ._kernels import resample_orders

_CHAINS, _ROUNDS, _SWEEPS = 8, 4, 3
_MAX_PARENTS, _MAX_STATES = 6, 1000

Families = tuple[NDArray[np.int64], NDArray[np.int64], Floats]


def _family_score(
    with_child: Floats,
    parents: Floats,
    size: NDArray[np.int64] | int,
    n: int,
) -> Floats:
    """Penalised log-likelihood. Only cells that were seen cost a parameter, so rules are cheap."""
    fit, parameters = with_child - parents
    return fit - 0.2 * np.log(n) * parameters - 0.25 * parents[1] - (0.8 * np.log(n)) * size


def _small_families(triples: Floats, n: int) -> Families:
    """List child, parent mask and score of the useful families of at most two parents."""
    p = triples.shape[1]
    node = np.arange(p)
    pairs = triples[:, node, node]
    singles = pairs[:, node, node]
    none = _family_score(singles, np.array([[n * np.log(max(n, 1))], [1.0]]), 0, n)
    one = _family_score(pairs, singles[:, :, None], 1, n)
    two = _family_score(triples, pairs[..., None], 2, n)
    one[node, node] = np.inf
    beaten = np.maximum(np.maximum(one[:, None], one[None]), none)
    a, b, of_two = np.nonzero((two > beaten) & (node[:, None] < node)[..., None])
    c, of_one = np.nonzero((one > none) & np.isfinite(one))
    return (
        np.concat([node, of_one, of_two]),
        np.concat([0 * node, 1 << c, 1 << a | 1 << b]),
        np.concat([none, one[c, of_one], two[a, b, of_two]]),
    )


def _grown_families(counts: Counts, families: Families) -> Families:
    """List the families that improve on one of these by a further parent."""
    child, mask, score = families
    node = np.arange(counts.n_columns)
    is_parent = (mask[:, None] >> node & 1).astype(bool)
    size = is_parent.sum(axis=1)
    states = np.where(is_parent, counts.levels[node], 1).prod(axis=1) * counts.levels[child]
    worth = (size >= 2) & (size < _MAX_PARENTS) & (states <= min(_MAX_STATES, counts.n / 4))
    child, mask, score, size = child[worth], mask[worth], score[worth], size[worth]
    members = -np.sort(-np.where(is_parent[worth], node, -1), axis=1)[:, :_MAX_PARENTS]
    with_child = counts.joined(np.column_stack([members, child]))
    grown = _family_score(with_child, counts.joined(members), size[:, None] + 1, counts.n)
    row, added = np.nonzero((grown > score[:, None]) & (node != child[:, None]))
    return child[row], mask[row] | 1 << added, grown[row, added]


def closure(edges: Mask) -> Mask:
    """Turn "i is a parent of j" into "i is an ancestor of j", over the last two axes."""
    reach = edges.astype(np.float32)
    for _ in range(edges.shape[-1].bit_length()):
        reach = np.minimum(reach + reach @ reach, 1)
    return reach > 0


def graph_votes(counts: Counts, triples: Floats, rng: np.random.Generator) -> list[Floats]:
    """Return, for each ordered pair, the shares of good graphs in which it stands in a relation."""
    p, n = counts.n_columns, counts.n
    families = _small_families(triples, n)
    orders = rng.permuted(np.tile(np.arange(p), (_CHAINS, 1)), axis=1)
    chosen = np.empty_like(orders)
    cooling = np.geomspace(max(n / 100, 1), 1, _ROUNDS * _SWEEPS - 2)
    tried = np.empty(0, dtype=np.int64)
    for turn, temperatures in enumerate(np.append(cooling, [1, 1]).reshape(_ROUNDS, _SWEEPS)):
        ranked = np.lexsort((-families[2].round(5), families[0]))
        child, mask, score = (part[ranked] for part in families)
        noise = -np.log(rng.standard_exponential((_CHAINS, _SWEEPS, p, p)))
        starts = child.searchsorted(np.arange(p))
        resample_orders(orders, mask, score, starts, temperatures, noise, chosen)
        if turn < _ROUNDS - 1:
            # Larger families are too many to score, so only those in use are extended.
            keys, first = np.unique(mask[chosen] * p + child[chosen], return_index=True)
            fresh = chosen.ravel()[first[~np.isin(keys, tried, assume_unique=True)]]
            tried = np.union1d(tried, keys)
            grown = _grown_families(counts, (child[fresh], mask[fresh], score[fresh]))
            families = (
                np.append(child, grown[0]),
                np.append(mask, grown[1]),
                np.append(score, grown[2]),
            )
    edges = (mask[chosen][:, None] >> np.arange(p)[:, None] & 1).astype(bool)
    ancestors = closure(edges)
    total = score[chosen].sum(axis=1)
    merit = np.exp((total - total.max()) / (4 + n / 1000))
    return [
        edges.mean(axis=0),
        ancestors.mean(axis=0),
        np.average(edges, axis=0, weights=merit),
        np.average(ancestors, axis=0, weights=merit),
        (ancestors.mT @ ancestors).mean(axis=0),
    ]
