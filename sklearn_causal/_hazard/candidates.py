"""The shapes that a modifier of the effect may have: curves, thresholds, and products of two.

There are thousands, so they are never tabulated: sums over the subjects are all that is needed.
Each swings by about 1 to either side, so a rare subgroup's effect is no larger than a common one's.
"""

import numpy as np

from .._cohort.order import sum_by_group
from .._regression import Term, evaluate
from .._regression.shapes import Shapes
from .._regression.terms import Factor, cut_points, normal_score, step
from .._typing import Floats, Indices

_DECILES = np.linspace(0.1, 0.9, 9)
_FARTHEST = 2.5  # of a normal score, so that no single subject makes a product look strong
_ALONE = 0.4  # the prior chance that a modifier reads one column, and not two

Weighted = list[tuple[Factor, float]]  # each with its prior weight


def _factors(column: int, ordered: Floats) -> tuple[Weighted, Weighted]:
    """List the functions of a column that may act alone, and those that may be in a product."""
    cuts = cut_points(ordered, _DECILES)
    below = np.searchsorted(ordered, cuts) / len(ordered)
    middle = np.abs(below - 0.5).round(9).argmin()
    sign, *sides = (step(column, cuts[middle], ends) for ends in ((-1, 1), (0, 1.5), (1.5, 0)))
    if len(cuts) == 1:
        # Otherwise the many rare levels of a category would take the prior from the other columns.
        even = 4 * below[0] * (1 - below[0])
        return [(sign, even / 2)], [(sign, 5 * even), *((side, even) for side in sides)]
    _, x, score = normal_score(column, ordered)
    line = column, x, (score := score.clip(-_FARTHEST, _FARTHEST))
    alone = [(line, 0.15), ((column, x, np.abs(score) / 0.6), 0.1)]
    alone.append(((column, x, score**2 / 1.4), 0.1))
    z = np.interp(ordered, x, score)
    z -= z.mean()
    for cut in cuts:
        # A first fit has often taken the line out of a threshold, and left a saw tooth.
        whole, slope = step(column, cut, (-1, 1)), 2 * z[ordered > cut].sum() / (z @ z + 1e-9)
        knots = np.union1d(x, whole[1])
        tooth = np.interp(knots, *whole[1:]) - slope * np.interp(knots, x, score)
        alone += [(whole, 0.125 / len(cuts)), ((column, knots, tooth), 0.25 / len(cuts))]
    return alone, [(line, 3), (sign, 2), *((side, 1) for side in sides)]


class Candidates:
    """The shapes of some columns of a table, and then the products among the first of them.

    The ``columns`` must vary. ``prior`` holds each candidate's chance, and sums to 1.
    """

    def __init__(self, table: Floats, columns: Indices, n_paired: int) -> None:
        found = [_factors(int(j), np.sort(table[:, j])) for j in columns]
        self._shapes = [
            Shapes([factor for factor, _ in own], table[:, j])
            for j, (own, _) in zip(columns, found, strict=True)
        ]
        self._alone, alone = zip(*(pair for own, _ in found for pair in own), strict=True)
        self._paired, paired = zip(*(p for _, own in found[:n_paired] for p in own), strict=True)
        self._values = evaluate([[factor] for factor in self._paired], table)
        source = np.array([factor[0] for factor in self._paired])
        self._pairs = np.nonzero(source[:, None] < source)
        single = np.array([factor[0] for factor in self._alone])
        place = np.zeros(table.shape[1], np.intp)
        place[columns] = np.arange(len(columns))
        self._columns = place[np.hstack([[single, single], source[np.array(self._pairs)]])]
        self._table, products = table[:, columns], np.outer(paired, paired)[self._pairs]
        prior = np.r_[
            _ALONE * np.array(alone) / sum(alone), (1 - _ALONE) * products / sum(products)
        ]
        self.prior: Floats = prior / prior.sum()
        self.n_alone = len(alone)

    def term(self, place: int) -> Term:
        """Return one candidate."""
        if place < self.n_alone:
            return [self._alone[place]]
        return [self._paired[side[place - self.n_alone]] for side in self._pairs]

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
        matrix = np.zeros((len(self._paired),) * 2)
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

        A product varies within a group unless neither of its columns does, so it gets the lower of
        their figures.
        """
        centred = self._table - np.average(self._table, axis=0, weights=information)
        sandwich = np.sum(sum_by_group(centred * scores[:, None], groups) ** 2, axis=0)
        ratios = np.maximum(sandwich / (information @ centred**2 + 1e-300), 1)
        return np.asarray(ratios[self._columns].min(0), float)
