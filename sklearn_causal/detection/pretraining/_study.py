"""A simulated study under construction, and the random draws that every prior needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._typing import Array, Mask
from .._multivariate.graph_search import closure

Effects = dict[int, float]  # the coefficient of each parent node


class Study:
    """A causal graph, grown in time order, and the columns that record some of its nodes.

    A node's ``values`` are what acts on its children. Its column, if it has one, may record them
    with error. ``label_odds`` are each column's odds of being chosen as the label, and ``included``
    marks the rows that are observed. With a ``hindsight`` of 1, an analyst keeps earlier columns
    at random, and later ones because they are associated with the label.
    """

    def __init__(self, rng: np.random.Generator, n: int) -> None:
        self.rng, self.n = rng, n
        self.values: list[Array] = []
        self.parents: list[list[int]] = []
        self.columns: list[Array] = []
        self.recorded: list[int] = []
        self.label_odds: list[float] = []
        self.hindsight = 0.0
        self.share_positive = 1.0  # of the effects
        self.included = np.ones(n, dtype=bool)

    def node(self, values: Array, parents: Iterable[int] = ()) -> int:
        """Add a node, hidden until it is recorded."""
        self.values.append(values)
        self.parents.append(list(parents))
        return len(self.values) - 1

    def record(self, node: int, column: Array, label_odds: float) -> int:
        """Put a column for a node in the table."""
        self.columns.append(column)
        self.recorded.append(node)
        self.label_odds.append(label_odds)
        return node

    def relations(self) -> tuple[Mask, Mask]:
        """Return, between columns, "i is an ancestor of j" and "i is a parent of j"."""
        edges = np.zeros((len(self.values),) * 2, dtype=bool)
        for child, parents in enumerate(self.parents):
            edges[parents, child] = True
        among = np.ix_(self.recorded, self.recorded)
        return closure(edges)[among], edges[among]

    def chance(self, probability: float) -> bool:
        """Toss a coin."""
        return bool(self.rng.random() < probability)

    def log_uniform(self, low: float, high: float) -> float:
        """Draw a number whose logarithm is uniform."""
        return float(low * (high / low) ** self.rng.random())

    def pick(self, options: Any, weights: Any = None) -> Any:
        """Draw one of the options; the weights need not sum to 1."""
        edges = np.cumsum(np.ones(len(options)) if weights is None else weights)
        return options[int(edges.searchsorted(self.rng.random() * edges[-1]))]

    def some(self, options: Any, k: int) -> list[Any]:
        """Draw up to k different options."""
        return [options[i] for i in self.rng.permutation(len(options))[:k]]

    def dirichlet(self, concentration: Any, *shape: int) -> Array:
        """Draw shares that sum to 1 along the last axis; the concentration may be tiny."""
        draws = self.rng.gamma(concentration, size=(*shape, len(concentration))) + 1e-30
        return draws / draws.sum(axis=-1, keepdims=True)

    def signed(self, size: float) -> float:
        """Give an effect a random sign."""
        return size if self.chance(self.share_positive) else -size

    def weighted_sum(self, effects: Effects) -> Array:
        """Return the linear predictor of these effects."""
        return sum((size * self.values[i] for i, size in effects.items()), np.zeros(self.n))

    def normal(self) -> Array:
        """Draw a standard normal value for each row."""
        return self.rng.standard_normal(self.n)

    def noise(self) -> Array:
        """Draw noise of unit variance: mostly normal, else heavy-tailed, skewed or bounded."""
        kind = self.rng.random()
        if kind < 0.6:
            return self.normal()
        if kind < 0.78:
            return self.rng.logistic(size=self.n) / 1.81
        if kind < 0.96:
            skewed = standardise(np.exp(self.rng.uniform(0.1, 0.6) * self.normal()))
            return skewed * self.pick([1, 1, -1])
        return self.rng.uniform(-1.73, 1.73, self.n)


def standardise(x: Array) -> Array:
    """Scale to mean 0 and variance 1, and clip at 7 standard deviations."""
    x = x - x.mean()
    return (x / np.sqrt(x @ x / len(x) + 1e-12)).clip(-7, 7)


def cut(x: Array, shares: Any) -> Array:
    """Cut into levels 0, 1, ... at these quantiles, as estimated from the first 600 rows."""
    sample = np.sort(x[:600])
    edges = sample[(np.asarray(shares) * (len(sample) - 1)).astype(int)]
    return (x > edges[:, None]).sum(axis=0)
