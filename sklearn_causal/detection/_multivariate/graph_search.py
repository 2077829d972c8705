"""A short search for the graphs that fit a window best, by annealed MCMC over causal orders.

A family is a child, its parents as a bit mask, and its score. A graph's score is the sum of its
families', and the best graph for an order gives each child its best family of earlier parents.
"""

import numpy as np

from ..._numba import compiler
from ..._typing import Array, Floats, Mask
from .contingency import Contingency

_CHAINS, _ROUNDS, _SWEEPS = 8, 4, 3
_MAX_PARENTS, _MAX_STATES = 6, 1000

Families = tuple[Array, ...]


def _family_score(with_child: Floats, parents: Floats, size: Array | int, n: int) -> Floats:
    """Return a score like BIC, from `Contingency`'s sums of parents with and without the child.

    Empty cells cost no parameter, so a child that its parents determine is cheap.
    """
    fit, parameters = with_child - parents
    return fit - 0.2 * np.log(n) * parameters - 0.25 * parents[1] - (0.8 * np.log(n)) * size


def _small_families(triples: Floats, n: int) -> Families:
    """List the families of up to two parents that beat their subsets."""
    p = triples.shape[1]
    node = np.arange(p)
    pairs = triples[:, node, node]
    singles = pairs[:, node, node]
    none = _family_score(singles, np.array([[n * np.log(max(n, 1))], [1.0]]), 0, n)
    one = _family_score(pairs, singles[:, :, None], 1, n)
    two = _family_score(triples, pairs[..., None], 2, n)
    one[node, node] = np.inf
    best_subset = np.maximum(np.maximum(one[:, None], one[None]), none)
    a, b, of_two = np.nonzero((two > best_subset) & (node[:, None] < node)[..., None])
    c, of_one = np.nonzero((one > none) & np.isfinite(one))
    return (
        np.concat([node, of_one, of_two]),
        np.concat([0 * node, 1 << c, 1 << a | 1 << b]),
        np.concat([none, one[c, of_one], two[a, b, of_two]]),
    )


def _grown_families(tables: Contingency, families: Families) -> Families:
    """List the families that improve on one of these by a further parent."""
    child, mask, score = families
    node = np.arange(tables.n_columns)
    is_parent = (mask[:, None] >> node & 1).astype(bool)
    size = is_parent.sum(axis=1)
    states = np.where(is_parent, tables.levels[node], 1).prod(axis=1) * tables.levels[child]
    can_grow = (size >= 2) & (size < _MAX_PARENTS) & (states <= min(_MAX_STATES, tables.n / 4))
    child, mask, score, size = child[can_grow], mask[can_grow], score[can_grow], size[can_grow]
    members = -np.sort(-np.where(is_parent[can_grow], node, -1), axis=1)[:, :_MAX_PARENTS]
    with_child, without = tables.family_sums(child, members)
    grown = _family_score(with_child, without, size[:, None] + 1, tables.n)
    row, added = np.nonzero((grown > score[:, None]) & (node != child[:, None]))
    return child[row], mask[row] | 1 << added, grown[row, added]


def closure(edges: Mask) -> Mask:
    """Turn "i is a parent of j" into "i is an ancestor of j", over the last two axes."""
    reach = edges.astype(np.float32)
    for _ in range(edges.shape[-1].bit_length()):
        reach = np.minimum(reach + reach @ reach, 1)
    return reach > 0


def graph_features(
    tables: Contingency, triples: Floats, rng: np.random.Generator
) -> dict[str, Array]:
    """Return, for each ordered pair, the share of the chains' graphs with each relation."""
    p, n = tables.n_columns, tables.n
    families = _small_families(triples, n)
    orders = rng.permuted(np.tile(np.arange(p), (_CHAINS, 1)), axis=1)
    chosen = np.empty_like(orders)
    cooling = np.geomspace(max(n / 100, 1), 1, _ROUNDS * _SWEEPS - 2)
    tried = np.empty(0, dtype=np.int64)
    for k, temperatures in enumerate(np.append(cooling, [1, 1]).reshape(_ROUNDS, _SWEEPS)):
        ranked = np.lexsort((-families[2].round(5), families[0]))
        child, mask, score = (part[ranked] for part in families)
        noise = -np.log(rng.standard_exponential((_CHAINS, _SWEEPS, p, p)))
        starts = child.searchsorted(np.arange(p))
        resample_orders(orders, mask, score, starts, temperatures, noise, chosen)
        if k < _ROUNDS - 1:
            # Larger families are too many to score, so only those in use are extended.
            keys, first = np.unique(mask[chosen] * p + child[chosen], return_index=True)
            new = chosen.ravel()[first[~np.isin(keys, tried, assume_unique=True)]]
            tried = np.union1d(tried, keys)
            grown = _grown_families(tables, (child[new], mask[new], score[new]))
            families = tuple(map(np.append, (child, mask, score), grown))
    edges = (mask[chosen][:, None] >> np.arange(p)[:, None] & 1).astype(bool)
    ancestors = closure(edges)
    total = score[chosen].sum(axis=1)
    weight = np.exp((total - total.max()) / (4 + n / 1000))
    return {
        "graphs_with_edge": edges.mean(axis=0),
        "graphs_with_path": ancestors.mean(axis=0),
        "best_graphs_with_edge": np.average(edges, axis=0, weights=weight),
        "best_graphs_with_path": np.average(ancestors, axis=0, weights=weight),
        "graphs_with_common_ancestor": (ancestors.mT @ ancestors).mean(axis=0),
    }


@compiler("reassoc")
def resample_orders(
    orders: Array,
    parents: Array,
    scores: Array,
    starts: Array,
    temperatures: Array,
    noise: Array,
    chosen: Array,
) -> None:
    """Run Gibbs sweeps over causal orders, each scored by its best graph.

    The candidate families of node v, best first, begin at ``starts[v]``: ``parents`` holds bit
    masks, and ends with the empty set. ``noise`` is Gumbel, of shape (chains, sweeps, p, p).
    ``chosen`` is left holding the family of each node in each chain.
    """
    n_chains, p = orders.shape
    for chain in range(n_chains):
        order, family = orders[chain], chosen[chain]
        for sweep in range(len(temperatures)):
            for v in range(p):
                # Move v to the end, then back past each u, which gains v as a possible parent
                # as v loses u. The place with the best score plus noise is a draw (Gumbel-max).
                bit, kept = 1 << v, 0
                for place in range(p):
                    if order[place] != v:
                        order[kept] = order[place]
                        kept += 1
                later, own, others, best, best_place = bit, starts[v], 0.0, -np.inf, 0
                for place in range(p - 1, -1, -1):
                    if place < p - 1:
                        u = order[place]
                        later |= 1 << u
                        while parents[own] & later:
                            own += 1
                        k = starts[u]
                        while parents[k] & later & ~bit:
                            k += 1
                        others += scores[k]
                        while parents[k] & later:
                            k += 1
                        others -= scores[k]
                    value = (scores[own] + others) / temperatures[sweep]
                    value += noise[chain, sweep, v, place]
                    if value > best:
                        best, best_place = value, place
                for place in range(p - 1, best_place, -1):
                    order[place] = order[place - 1]
                order[best_place] = v
        later = 0
        for place in range(p - 1, -1, -1):
            u = order[place]
            later |= 1 << u
            k = starts[u]
            while parents[k] & later:
                k += 1
            family[u] = k
