"""The layer of hypotheses: ``exp(logsigmoid(X @ W + b) @ membership)``.

Each column of W is a sigmoid condition, and ``membership`` says which conditions each hypothesis
multiplies. A searched rule has a few conditions, each on one column of X. A unit of the paper's
perceptron has one condition, on all columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import expit
from torch import Tensor

from ..._typing import Floats, Indices
from .._rows import dense_chunks
from .conditions import Rule

# A condition wider than this share of its column's spread reads as a trend.
_GRADED = 0.3
_NAMED = 4  # the most columns that the words for a dense condition name


def activate(X: Tensor, W: Tensor, b: Tensor, membership: Tensor) -> Tensor:
    """Return how far each row meets all the conditions of each hypothesis, from 0 to 1."""
    # The bounds keep the exponentials off denormal numbers, which are very slow.
    floor = math.log(torch.finfo(X.dtype).tiny) / 4
    conditions = torch.nn.functional.logsigmoid((X @ W + b).clamp(floor, -floor))
    return (conditions @ membership).clamp(min=floor).exp()


class Layer(NamedTuple):
    """A fitted layer, which reads some ``columns`` of X in their own units."""

    columns: Indices
    W: Floats  # (columns, conditions)
    b: Floats  # (conditions,)
    membership: Floats  # (conditions, hypotheses), of 0 and 1

    @classmethod
    def from_rules(cls, rules: list[Rule], columns: Indices) -> "Layer":
        """Write as a layer some rules, whose conditions index into ``columns``."""
        conditions = [condition for rule in rules for condition in rule]
        W, b = np.zeros((len(columns), len(conditions))), np.zeros(len(conditions))
        for k, (column, threshold, width) in enumerate(conditions):
            W[column, k], b[k] = 1 / width, -threshold / width
        membership = np.eye(len(rules)).repeat([len(rule) for rule in rules], axis=0)
        return cls(columns, W, b, membership).only(slice(None))

    @classmethod
    def join(cls, *layers: "Layer") -> "Layer":
        """Put the hypotheses of several layers side by side."""
        columns = np.unique(np.concatenate([layer.columns for layer in layers]))
        W = np.hstack([(columns[:, None] == layer.columns) @ layer.W for layer in layers])
        b = np.concatenate([layer.b for layer in layers])
        return cls(columns, W, b, block_diag(*(layer.membership for layer in layers)))

    def only(self, kept: Any) -> "Layer":
        """Keep some hypotheses, with the conditions and the columns that they use."""
        membership = self.membership[:, kept]
        used = membership.any(axis=1)
        read = np.flatnonzero(self.W[:, used].any(axis=1))
        read = read[np.argsort(self.columns[read])]
        return Layer(self.columns[read], self.W[read][:, used], self.b[used], membership[used])

    def then(self, W: Floats, b: Floats) -> "Layer":
        """Return the layer that applies W and b to this one's ``X @ W + b``."""
        return self._replace(W=self.W @ W, b=self.b @ W + b.ravel())

    def hypotheses(self) -> list[Indices]:
        """Return the columns of each hypothesis."""
        return [self.columns[reads > 0] for reads in self.membership.T @ (self.W.T != 0)]

    def activations(self, X: Any) -> Floats:
        """Return the activations on any validated matrix, as (rows, hypotheses)."""
        weights = [torch.from_numpy(a.copy()) for a in (self.W, self.b, self.membership)]
        blocks = map(torch.from_numpy, dense_chunks(X, self.columns))
        return np.vstack([activate(block, *weights).numpy() for block in blocks])

    def tangents(self, X: Any, coef: Floats, spreads: dict[int, float]) -> tuple[Floats, Floats]:
        """Return the activations, and the change in log odds as each threshold moves or sharpens.

        A threshold moves by its column's spread, and its steepness doubles. A trend has none.
        """
        steepness = np.array([spreads[j] for j in self.columns]) @ np.abs(self.W)
        margins = np.vstack([block @ self.W + self.b for block in dense_chunks(X, self.columns)])
        active, sharp = self.activations(X), _GRADED * steepness >= 1
        slopes = (active * coef) @ self.membership.T * expit(-margins) * sharp
        return active, np.hstack([slopes * steepness, slopes * margins])

    def describe(self, names: NDArray[np.object_], spreads: dict[int, float]) -> list[str]:
        """Put each hypothesis into words, given the name and the spread of every column."""
        spread = np.array([spreads[j] for j in self.columns])
        conditions = zip(self.W.T, self.b, strict=True)
        words = np.array([_describe(w, b, names[self.columns], spread) for w, b in conditions])
        return [" and ".join(words[members > 0]) for members in self.membership.T]


def _describe(w: Floats, b: float, names: NDArray[np.object_], spread: Floats) -> str:
    """Put ``w @ x + b > 0`` into words, the strongest column first."""
    used = np.argsort(-np.abs(w) * spread, kind="stable")[: np.count_nonzero(w)]
    if len(used) > 1:
        terms = " + ".join(f"{w[j]:.3g} * {names[j]}" for j in used[:_NAMED])
        more = f" + {len(used) - _NAMED} more" if len(used) > _NAMED else ""
        return f"{terms.replace('+ -', '- ')}{more} > {-b:.3g}"
    name, width = names[used[0]], 1 / w[used[0]]
    if abs(width) > _GRADED * spread[used[0]]:
        return f"{'higher' if width > 0 else 'lower'} {name}"
    # As many digits as the sigmoid's width can tell apart.
    digits = -int(np.floor(np.log10(4 * abs(width))))
    return f"{name} {'>' if width > 0 else '<'} {round(-b * width, digits):zg}"
