"""A prior of causal graphs as experts draw them: sparse, mostly discrete, often nearly rules.

A graph is a list of each node's parents. A mechanism returns a child's conditional probability
table, with a row for each combination of its parents' states. It takes those combinations as
``grid`` (parents, combinations), the parents' numbers of ``levels`` and the child's ``base`` rates.
"""

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from ..._typing import Array
from ._study import Study, cut, standardise

_MAX_STATES = 2500


def _random_graph(s: Study, size: int) -> list[list[int]]:
    """Parents are drawn by popularity, by nearness in the order, or from the layer above."""
    rng = s.rng
    roots, extra = rng.uniform(0.03, 0.45), rng.uniform(0.15, 1.7)
    popularity = s.pick([0, 0.8, 1.5, -1.5, -4], [3, 3, 2, 1.2, 0.8])
    nearness = s.pick([0, 1 / rng.uniform(2, 10)])
    layer = s.pick([0, rng.integers(3, 5 + size // 3)], [3, 1])
    first_roots = max(1, int(size * roots * s.pick([0, 0.7])))
    children = np.zeros(size)
    graph: list[list[int]] = []
    for j in range(size):
        earlier = np.arange(j)
        pull = popularity * np.log1p(children[:j]) + nearness * earlier + rng.gumbel(size=j)
        if layer:
            pull -= 3 * abs(j // layer - 1 - earlier // layer)
        is_root = j < first_roots or s.chance(roots * (0.4 if first_roots > 1 else 1))
        k = 0 if is_root else min(1 + rng.poisson(extra) + 3 * s.chance(0.04), 7)
        parents = np.argsort(-pull)[:k]
        children[parents] += 1
        graph.append(parents.tolist())
    return graph


def _diagnostic_graph(s: Study, size: int) -> list[list[int]]:
    """Risk factors lead to a few diseases, and those to findings that may lead to others."""
    rng = s.rng
    n_risks = int(size * rng.uniform(0, 0.3)) * s.chance(0.7)
    n_diseases = s.pick([1, 1 + int(size * rng.uniform(0, 0.2))])
    direct, linked = rng.uniform(0.45, 1), rng.uniform(0.1, 0.9)
    diseases = range(n_risks, n_risks + n_diseases)
    graph: list[list[int]] = []
    for j in range(size):
        if j < n_risks:
            graph.append(s.some(range(j), rng.poisson(0.5)))
        elif j in diseases:
            graph.append(s.some(range(j), 1 + rng.poisson(1.3)))
        else:
            parents = s.some(diseases, (1 + rng.poisson(0.8)) * s.chance(direct))
            near = range(diseases.stop, j)[-s.pick([3, 8, size]) :]
            parents += s.some(near, max(rng.poisson(linked), not parents))
            graph.append(parents)
    return graph


def _temporal_graph(s: Study, width: int, size: int) -> list[list[int]]:
    """A few quantities, each depending on its own last value and on some others'."""
    extra = s.rng.uniform(0.5, 2.5)
    others = [s.some(np.delete(range(width), j), s.rng.poisson(extra))[:4] for j in range(width)]
    graph: list[list[int]] = []
    for node in range(size):
        time, j = divmod(node, width)
        graph.append([(time - 1) * width + k for k in (j, *others[j])] if time else [])
    return graph


def _graded(s: Study, grid: Array, levels: list[int], base: Array, noise: float) -> Array:
    """An ordered response to a weighted sum of the parents."""
    level = np.zeros(grid.shape[1])
    for states, size in zip(grid, levels, strict=True):
        steps = s.rng.exponential(size=size).cumsum() if size < 7 else s.rng.normal(size=size)
        steps = (steps - steps[0]) / (np.ptp(steps) + 1e-9)
        level += steps[states] * s.log_uniform(0.3, 1) * s.pick([1, -1], [3, 1])
    if s.chance(0.5):  # the thresholds lie among the parents' states
        edges = np.sort(s.rng.uniform(level.min(), level.max(), len(base) - 1)) / (0.45 * noise)
    else:  # the first states of the parents give the base rates
        edges = ndtri(base.cumsum()[:-1].clip(1e-4, 1 - 1e-4)) * (1 + 0.2 / noise)
        level = abs(level)
    return np.diff(ndtr(edges - level[:, None] / (0.45 * noise)), prepend=0, append=1)


def _noisy_max(s: Study, grid: Array, levels: list[int], base: Array, noise: float) -> Array:
    """Each parent, when present, may raise the child by itself."""
    size = len(base)
    leak = s.log_uniform(0.005, 0.5) * min(noise, 1) * s.chance(0.85)
    below = np.linspace(1 - leak, 1, size)[None]
    for states, n_states in zip(grid, levels, strict=True):
        dose = np.linspace(0, 1, n_states) ** s.rng.uniform(0.1, 1.2)
        fires = dose[:: s.pick([1, -1], [9, 1]), None] * s.rng.uniform(0.25, 1) ** (1.8 * noise)
        raised = s.dirichlet(np.full(size - 1, 0.8), n_states)
        below = below * np.hstack([1 - fires, fires * raised]).cumsum(axis=1)[states]
    return np.diff(below, prepend=0).clip(0)


def _gate(s: Study, grid: Array, levels: list[int], base: Array, noise: float) -> Array:
    """A rule (any, all, the average, or the first parent with a nudge) that sometimes slips."""
    scaled = grid / np.maximum(np.array(levels) - 1, 1)[:, None]
    scaled = np.where(s.rng.random((len(grid), 1)) < 0.15, 1 - scaled, scaled)
    rules = [scaled.max(axis=0), scaled.min(axis=0), scaled.mean(axis=0)]
    value = s.pick([*rules, 0.7 * scaled[0] + 0.3 * rules[2]], [3, 1, 1.5, 1.5]) * (len(base) - 1)
    if s.chance(0.5):
        return softmax(-abs(np.arange(len(base)) - value[:, None]) * 2 / noise, axis=1)
    slip = np.minimum(0.3 * noise * s.rng.exponential(size=(len(value), 1)), 0.7) * s.chance(0.7)
    return np.eye(len(base))[np.rint(value).astype(int)] * (1 - slip) + slip * base


def _exceptions(s: Study, grid: Array, levels: list[int], base: Array, noise: float) -> Array:
    """A default, overruled in a few contexts; a parent may switch the child off."""
    n_rules = len(grid) + 1 + max(levels) // 5
    rows = s.dirichlet(np.full(len(base), min(2 * noise, 1.5)), n_rules + 1)
    rows[0] = s.pick([rows[0], base, np.eye(len(base))[0]])
    rule = np.zeros(grid.shape[1], dtype=int)
    for k in range(n_rules):
        i = k % len(grid)
        matches = s.rng.random(levels[i]) < 0.12
        matches[s.rng.integers(min(1, levels[i] - 1), levels[i])] = True
        rule[matches[grid[i]]] = k + 1
    if s.chance(0.4):
        rule[grid[-1] == 0] = 0
    return rows[rule]


def _additive(s: Study, grid: Array, levels: list[int], base: Array, noise: float) -> Array:
    """Each parent shifts the log-odds of each state."""
    shift = sum(s.rng.normal(size=(k, len(base)))[g] for g, k in zip(grid, levels, strict=True))
    return softmax(np.log(base + 1e-3) + shift * min(0.7 / noise, 6), axis=1)


def _arbitrary(s: Study, grid: Array, levels: list[int], base: Array, noise: float) -> Array:
    """Every combination of the parents has a distribution of its own."""
    concentration = (0.8 * base + 0.2 / len(base)) * 5 * noise**1.5
    return s.dirichlet(np.maximum(concentration, 0.02), grid.shape[1])


def _sample(s: Study, table: Array, row: Array) -> Array:
    """Draw each person's state from their row of a conditional probability table."""
    uniform, states = s.rng.random(s.n, dtype=np.float32), np.zeros(s.n, dtype=np.int8)
    edges = (table.cumsum(axis=1) / table.sum(axis=1, keepdims=True)).astype(np.float32)
    for edge in edges.T[:-1]:
        states += uniform > edge.take(row)
    return states


def _base_rates(s: Study, size: int, rarity: float) -> Array:
    base = s.dirichlet(np.full(size, s.pick([1.0, 3.0, 200.0], [3, 4, 1])))
    if s.chance(rarity):
        rare = s.log_uniform(0.008, 0.45)
        base = np.append(1 - rare, rare * base[1:] / base[1:].sum())
    return base


def _discrete_nodes(s: Study, size: int) -> None:
    rng, width = s.rng, size
    layout = s.pick(["random", "diagnostic", "temporal"], [6, 2.7, 1.3])
    if layout == "temporal":
        width = max(2, size // int(s.log_uniform(2, 12)))
        graph = _temporal_graph(s, width, size)
    else:
        graph = (_random_graph if layout == "random" else _diagnostic_graph)(s, size)
    mechanisms = [_graded, _noisy_max, _gate, _exceptions, _additive, _arbitrary]
    mix = s.dirichlet([1.0, 0.8, 0.6 + 3 * (layout == "temporal"), 0.6, 0.35, 0.7])
    rarity, noise, shuffled = rng.random(), s.log_uniform(0.12, 1.5), s.pick([0, 0.15, 0.5])
    sizes = 2 + rng.poisson(s.pick([0, 0.3, 0.8, 1.5, 2.5, 5, 9], [3, 4, 5, 5, 2, 1, 0.7]), width)
    n_children = np.bincount([i for parents in graph for i in parents], minlength=size)
    if layout != "temporal" and s.chance(0.6) and n_children.max() > 5:
        sizes[n_children.argmax()] = s.log_uniform(4, 60)  # a diagnosis with many alternatives
    sizes = np.resize(sizes, size)
    for j, parents in enumerate(graph):
        while sizes[parents].prod() > _MAX_STATES:
            parents.pop()
        levels, row = sizes[parents].tolist(), np.zeros(s.n, dtype=np.intp)
        for i in parents:
            row = row * sizes[i] + s.values[i]
        for _ in range(3):  # draw again if the node comes out nearly constant
            table = (base := _base_rates(s, sizes[j], rarity))[None]
            if parents:
                grid = np.indices(levels).reshape(len(levels), -1)
                mechanism = s.pick(mechanisms, mix)
                table = mechanism(s, grid, levels, base, noise * s.log_uniform(0.4, 2.5))
            states = _sample(s, table, row)
            if np.mean(states != states[0]) > 0.003:
                break
        column = (rng.permutation(sizes[j]) if s.chance(shuffled) else np.arange(sizes[j]))[states]
        s.record(s.node(states, parents), column, 1 if parents and n_children[j] else 0.25)


def _continuous_nodes(s: Study, size: int) -> None:
    noise, nonlinear = s.log_uniform(0.3, 2), s.pick([0, 0.3, 0.7])
    coarse = s.pick([0, 0.3, 0.6], [2, 1, 1])
    skew = s.log_uniform(0.3, 1.3) * s.chance(0.3)  # concentrations act on a logarithmic scale
    gaussian, max_error = s.chance(0.5), s.pick([0, 0.5], [3, 1])
    # Pooled sites, batches or experiments shift many quantities at once, some of them far.
    n_batches, pooled = int(s.rng.integers(2, 12)), s.log_uniform(0.2, 1.5) * s.chance(0.4)
    batch = s.rng.integers(n_batches, size=s.n)
    for parents in _random_graph(s, size):
        level = noise * s.log_uniform(0.5, 2) * (s.normal() if gaussian else s.noise())
        level += pooled * noise * s.rng.standard_t(3, n_batches)[batch]
        for i in parents:
            x = s.values[i]
            if s.chance(nonlinear):
                x = standardise(s.pick([np.tanh, np.abs, np.square], [3, 1, 1])(x + s.rng.normal()))
            level += x * s.log_uniform(0.3, 1.3) * s.pick([1, -1], [2, 1])
        if s.chance(coarse):
            level = cut(level, np.sort(s.rng.uniform(0.1, 0.9, s.pick([1, 1, 1, 2, 4]))))
        node = s.node(standardise(level), parents)
        error = max_error * s.rng.random() * s.normal() if level.dtype.kind == "f" else 0
        column = s.values[node] + error
        s.record(node, np.exp(skew * column) if skew else column, 1 if parents else 0.3)


def simulate_graph(rng: np.random.Generator, n: int, size: int) -> Study:
    """Simulate ``n`` rows of a graph with ``size`` recorded nodes."""
    s = Study(rng, n)
    hidden = rng.binomial(size, rng.uniform(0, 0.35)) * s.chance(0.4)
    (_discrete_nodes if s.chance(0.85) else _continuous_nodes)(s, size + hidden)
    for j in sorted(s.some(range(size + hidden), hidden), reverse=True):
        del s.columns[j], s.recorded[j], s.label_odds[j]
    return s
