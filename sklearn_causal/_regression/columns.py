"""The inputs of a search for terms, and quick screens of them against its residuals."""

from functools import lru_cache
from math import comb

import numpy as np
from scipy import sparse

from .._typing import Floats, Indices
from .shapes import Shapes
from .terms import cut_points, evaluate, line, normal_score, shapes
from .waves import Waves

_WORK = 3e8  # the most multiplications to spend on screening differences, or triples


class Columns:
    """The inputs, prepared once for all rounds of selection.

    ``varied`` lists the columns that are not constant. For each, ``main_effects`` has its map to
    normal scores, ``scores`` the centred result, and ``in_bin`` the rows between its cut points.
    """

    def __init__(self, inputs: Floats) -> None:
        # Rounded, so that no cut falls between values that differ by rounding error alone.
        self.inputs = np.asfortranarray(inputs).round(9)
        self.ordered = np.sort(self.inputs.T, axis=1)
        self.varied = np.flatnonzero(self.ordered[:, -1] - self.ordered[:, 0] > 1e-8)
        x, ordered = self.inputs, self.ordered
        self.shapes = lru_cache(lambda j, product: Shapes(shapes(j, ordered[j], product), x[:, j]))
        self.waves = Waves(x, ordered)
        cuts = [cut_points(self.ordered[j]) for j in self.varied]
        self.main_effects = [
            (normal_score if len(at) > 1 else line)(int(j), self.ordered[j])
            for j, at in zip(self.varied, cuts, strict=True)
        ]
        self.scores = evaluate([[factor] for factor in self.main_effects], self.inputs)
        self.scores -= self.scores.mean(0)
        self.squares = self.scores**2
        self.fourths = (self.squares - self.squares.mean(0)) ** 2
        self.n_bins = 1 + max(map(len, cuts), default=0)
        bins = [
            np.searchsorted(at, self.inputs[:, j]) for j, at in zip(self.varied, cuts, strict=True)
        ]
        places = np.reshape(bins, (-1, len(inputs))).T + self.n_bins * np.arange(len(cuts))
        self.in_bin = sparse.csc_array(
            (np.ones(places.size), places.ravel(), len(cuts) * np.arange(len(inputs) + 1)),
            shape=(self.n_bins * len(cuts), len(inputs)),
        )

    def screen(self, residual: Floats) -> Floats:
        """Return each varied column's best score statistic, among a line, a square and steps."""
        residual = residual - residual.mean()
        variance = residual**2 + np.mean(residual**2) + 1e-300
        straight = (residual @ self.scores) ** 2 / (variance @ self.squares + 1e-300)
        square = (residual @ self.squares) ** 2 / (variance @ self.fourths + 1e-9 * variance.sum())
        sums = self.in_bin @ np.column_stack([residual, variance])
        total, below = sums.T.reshape(2, -1, self.n_bins).cumsum(2)
        steps = total**2 / (below * np.maximum(1 - below / variance.sum(), 1e-9) + 1e-300)
        return np.maximum(straight, 0.8 * np.maximum(square, steps.max(1)))

    def screen_products(self, residual: Floats, parents: Floats, among: Indices) -> Floats:
        """Return the score statistic of each parent's product with each column ``among``."""
        variance = residual**2 + np.mean(residual**2) + 1e-300
        total = (parents.T * residual) @ self.scores[:, among]
        return total**2 / ((parents.T**2 * variance) @ self.squares[:, among] + 1e-300)

    def best_difference(self, residual: Floats, among: Indices) -> list[int]:
        """Return the two columns, of the first ``among``, whose squared difference scores best.

        Between correlated columns, such as a value and its baseline, the difference is small, so
        their product shows little of it. For a negative correlation, the sum takes its place.
        """
        among = among[: int(np.sqrt(_WORK / len(residual)))]
        scores = self.scores[:, among] / self.scores[:, among].std(0)
        moments = scores.T * (residual - residual.mean()) @ scores
        correlation, own = scores.T @ scores / len(scores), np.diag(moments)
        total = own + own[:, None] - 2 * np.where(correlation > 0, moments, -moments)
        first, second = np.triu_indices(len(among), 1)
        best = (np.abs(total) / (1.001 - np.abs(correlation)))[first, second].round(6).argmax()
        return self.varied[among[[first[best], second[best]]]].tolist()

    def best_triple(self, residual: Floats, among: Indices) -> tuple[Indices, float, int]:
        """Return the best product of three ``among``, its score, and how many were tried."""
        if len(among) > (most := int(np.cbrt(3 * _WORK / len(residual)))):
            # A factor of a product does not move the mean, but it does move the spread.
            promise = self.screen(residual) + self.screen(np.abs(residual))
            among = among[np.argsort(-promise[among].round(6), kind="stable")[:most]]
        scores, squares = self.scores.T[among], self.squares.T[among]
        variance = residual**2 + np.mean(residual**2) + 1e-300
        best, triple = 0.0, among[:3]
        for i in range(len(among) - 2):
            later, later_squares = scores[i + 1 :], squares[i + 1 :]
            total = later * (scores[i] * residual) @ later.T
            spread = later_squares * (squares[i] * variance) @ later_squares.T
            found = np.triu(total**2 / (spread + 1e-300), 1).round(6)
            if found.max() > best:
                j, k = np.unravel_index(found.argmax(), found.shape)
                best, triple = found[j, k], among[[i, i + 1 + j, i + 1 + k]]
        return triple, best, comb(len(among), 3)
