"""The shapes that a modifier of the effect may have: curves, thresholds, and their products.

There are thousands, so they are never tabulated: sums over the subjects are all that is needed.
Each swings by about 1 to either side, so a rare subgroup's effect is no larger than a common one's.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._cohort.order import sum_by_group
from .._regression import Term, evaluate
from .._regression.shapes import Shapes
from .._regression.terms import Factor, cut_points, normal_score, step
from .._typing import Floats, Indices

_DECILES = np.linspace(0.1, 0.9, 9)
_FARTHEST = 2.5  # of a normal score, so that no single subject makes a product look strong
_ORDERS = 0.4, 0.5, 0.1  # the prior chances that a modifier reads one, two or three columns
_IN_FULL = 24  # later columns enter products by their sign and their line alone
_IN_TRIPLES = 10  # two of a triple's columns are among so many of the first


class _Functions(NamedTuple):
    """Those of one column, each with its prior weight."""

    alone: list[tuple[Factor, float]]
    in_products: list[tuple[Factor, float]]  # the sign about the median first, then any line


def _functions(column: int, ordered: Floats) -> _Functions:
    cuts = cut_points(ordered, _DECILES)
    below = np.searchsorted(ordered, cuts) / len(ordered)
    middle, *aside = (cuts[np.abs(below - share).round(9).argmin()] for share in (0.5, 0.3, 0.7))
    sign, *sides = (step(column, middle, ends) for ends in ((-1, 1), (0, 1.5), (1.5, 0)))
    if len(cuts) == 1:
        # Otherwise the many rare levels of a category would take the prior from the other columns.
        even = 4 * below[0] * (1 - below[0])
        return _Functions([(sign, even / 2)], [(sign, 7 * even), *((one, even) for one in sides)])
    _, x, score = normal_score(column, ordered)
    score = score.clip(-_FARTHEST, _FARTHEST)
    line, z = (column, x, score), np.interp(ordered, x, score)
    alone = [(line, 0.15), ((column, x, np.abs(score) / 0.6), 0.1)]
    alone.append(((column, x, score**2 / 1.4), 0.1))
    alone += [((column, x, np.sin(2.5 * score + phase) * 1.4), 0.04) for phase in (0, np.pi / 2)]
    z -= z.mean()
    for cut in cuts:
        # A first fit has often taken the line out of a threshold, and left a saw tooth.
        whole, slope = step(column, cut, (-1, 1)), 2 * z[ordered > cut].sum() / (z @ z + 1e-9)
        knots = np.union1d(x, whole[1])
        tooth = np.interp(knots, *whole[1:]) - slope * np.interp(knots, x, score)
        alone += [(whole, 0.125 / len(cuts)), ((column, knots, tooth), 0.25 / len(cuts))]
    sides += [step(column, cut, (-1, 1)) for cut in aside]
    return _Functions(alone, [(sign, 2), (line, 3), *((one, 1) for one in sides)])


class Candidates:
    """Functions of each of some columns of a table, and then products among the first of them.

    The ``columns`` must vary. ``prior`` holds each candidate's chance, and sums to 1.
    """

    def __init__(self, table: Floats, columns: Indices, n_paired: int) -> None:
        found = [_functions(int(j), np.sort(table[:, j])) for j in columns]
        self._table = table[:, columns]
        self._shapes = [
            Shapes([factor for factor, _ in own.alone], x)
            for own, x in zip(found, self._table.T, strict=True)
        ]
        self._alone, alone = zip(*(pair for own in found for pair in own.alone), strict=True)
        self.n_alone = len(alone)

        # A product is of two parts: a function of a column, and another or two columns' signs.
        parts = [
            ([factor], weight)
            for k, own in enumerate(found[:n_paired])
            for factor, weight in own.in_products[: None if k < _IN_FULL else 2]
        ]
        signs = combinations([own.in_products[0] for own in found[:_IN_TRIPLES]], 2)
        parts += [([one, other], a * b) for (one, a), (other, b) in signs]
        self._parts, weights = zip(*parts, strict=True)
        self._values = evaluate(list(self._parts), table)
        place = np.zeros(table.shape[1], np.intp)
        place[columns] = np.arange(len(columns))
        first, last = place[np.array([[part[0][0], part[-1][0]] for part in self._parts])].T
        # In this order each set of columns comes up once.
        self._pairs = left, right = np.nonzero((last[:, None] < first) & (first == last))
        single = place[[factor[0] for factor in self._alone]]
        self._columns = np.hstack([[single] * 3, [first[left], last[left], first[right]]])

        order = np.r_[0 * single, 1 + (first != last)[left]]
        weight = np.r_[alone, np.outer(weights, weights)[self._pairs]]
        prior = np.take(_ORDERS, order) * weight / np.bincount(order, weight)[order]
        self.prior: Floats = prior / prior.sum()

    def term(self, place: int) -> Term:
        """Return one candidate."""
        if place < self.n_alone:
            return [self._alone[place]]
        return [f for side in self._pairs for f in self._parts[side[place - self.n_alone]]]

    def sums(self, weights: Floats) -> Floats:
        """Return each candidate's weighted sum over the subjects."""
        products = self._values.T * weights @ self._values
        return np.concatenate([*(s.sums(weights) for s in self._shapes), products[self._pairs]])

    def sums_of_squares(self, weights: Floats) -> Floats:
        """Return the same of its square. No weight may be negative."""
        squares = self._values**2 * np.sqrt(weights)[:, None]
        alone = (shapes.sums_of_squares(weights) for shapes in self._shapes)
        return np.concatenate([*alone, (squares.T @ squares)[self._pairs]])

    def combine(self, coef: Floats) -> Floats:
        """Return each subject's sum of the candidates, times their coefficients."""
        *alone, products = np.split(coef, np.cumsum([len(s.factors) for s in self._shapes]))
        matrix = np.zeros((len(self._parts),) * 2)
        matrix[self._pairs] = products
        total = np.einsum("nf,nf->n", self._values @ matrix, self._values)
        for shapes, own in zip(self._shapes, alone, strict=True):
            total += shapes.into_knots.T @ (shapes.heights @ own)
        return np.asarray(total, float)

    def beyond_lines(self, values: Floats, weights: Floats) -> Floats:
        """Return what a weighted regression on the columns themselves leaves of the values."""
        design = np.column_stack([np.ones(len(values)), self._table])
        gram = design.T * weights @ design + 1e-3 * np.eye(design.shape[1])
        return values - design @ np.linalg.solve(gram, (weights * values) @ design)

    def design_effects(self, scores: Floats, information: Floats, groups: Indices | None) -> Floats:
        """Return, for each candidate, how many times noisier its score is than Poisson's.

        A product varies within a group unless none of its columns does, so it gets the lowest of
        their figures.
        """
        centred = self._table - np.average(self._table, axis=0, weights=information)
        sandwich = np.sum(sum_by_group(centred * scores[:, None], groups) ** 2, axis=0)
        ratios = np.maximum(sandwich / (information @ centred**2 + 1e-300), 1)
        return np.asarray(ratios[self._columns].min(0), float)
