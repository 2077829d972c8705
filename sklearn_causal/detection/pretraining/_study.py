"""A simulated study under construction, and the random draws that every prior needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._typing import Array, Mask
from .._multivariate.graph_search import closure


class Study:
    """A causal graph, grown in time order, and the columns that record some of its nodes.

    A column may record its node with error, and still takes the node's place in the graph.
    ``label_odds`` are each column's odds of being chosen as the label. With a ``hindsight`` of 1,
    an analyst keeps earlier columns at random, and later ones because they go with the label.
    """

    def __init__(self, rng: np.random.Generator, n: int) -> None:
        self.rng, self.n = rng, n
        self.values: list[Array] = []
        self.parents: list[list[int]] = []
        self.columns: list[Array] = []
        self.recorded: list[int] = []
        self.label_odds: list[float] = []
        self.hindsight = 0.0
        self.included = np.ones(n, dtype=bool)

    def node(self, values: Array, parents: Iterable[int] = ()) -> int:
        """Add a node, hidden until it is recorded."""
        self.values.append(values)
        self.parents.append(list(parents))
        return len(self.values) - 1

    def record(self, node: int, column: Array, label_odds: float = 1.0) -> int:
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

    def between(self, low: float, high: float) -> float:
        """Draw a number whose logarithm is uniform."""
        return float(low * (high / low) ** self.rng.random())

    def pick(self, options: Any, weights: Any = None) -> Any:
        """Draw one of the options; the weights need not sum to 1."""
        edges = np.cumsum(np.ones(len(options)) if weights is None else weights)
        return options[int(edges.searchsorted(self.rng.random() * edges[-1]))]

    def some(self, options: Any, k: int) -> list[Any]:
        """Draw up to k different options."""
        return [options[i] for i in self.rng.permutation(len(options))[:k]]

    def simplex(self, concentration: Any, rows: int = 1) -> Array:
        """Draw rows from a Dirichlet law, which may be very sparse."""
        draws = self.rng.gamma(concentration, size=(rows, len(concentration))) + 1e-30
        return draws / draws.sum(axis=1, keepdims=True)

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
            return standardise(np.exp(self.rng.uniform(0.1, 0.6) * self.normal())) * self.pick(
                [1, 1, -1]
            )
        return self.rng.uniform(-1.73, 1.73, self.n)


def standardise(x: Array) -> Array:
    """Scale to mean 0 and variance 1, and cut off what lies far out."""
    x = x - x.mean()
    return (x / np.sqrt(x @ x / len(x) + 1e-12)).clip(-7, 7)


def cut(x: Array, shares: Any) -> Array:
    """Cut into levels at about these quantiles."""
    sample = np.sort(x[:600])
    edges = sample[(np.asarray(shares) * (len(sample) - 1)).astype(int)]
    return (x > edges[:, None]).sum(axis=0)
