"""Modifiers of any shape: a random surface in each set of one, two or three columns.

A ring or a chessboard has no single term that stands out. It shows only as an excess of variance
over many waves in its columns, and that is what is weighed here.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices

# For surfaces in one, two and three columns: how many waves each column has, how many of the first
# columns take part in a small study, and the prior chance. These were set on
# benchmarks/survival_modifiers.py.
_WAVES, _AMONG, _CHANCES = (10, 7, 3), (300, 40, 10), (0.1, 0.55, 0.35)
# The equally likely kinds of surface: the frequency above which its waves fade, and its size.
_ROUGHNESS, _SIZES = np.array([[3.0, 20.0, 3.0], [1.0, 1.0, 0.5]])[..., None, None]
_MOST_REDUNDANT = 7  # as for three copies of one column
_LEAST_NOISE = 0.5  # of Poisson's, since a cause without events shows none
_WORK, _FEWEST = 2e9, 6  # subjects times products of waves; columns


def _waves(column: Floats) -> Floats:
    """Return (n, 1 + waves): a constant, then orthogonal cosines of the rank, then any zeros."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    share, width = counts / len(column), 1 + max(_WAVES)
    cosines = np.cos(np.pi * np.outer(share.cumsum() - share / 2, np.arange(width)))
    waves = np.linalg.qr(cosines * np.sqrt(share)[:, None])[0] / np.sqrt(share)[:, None]
    # A rare value would be huge, although a rare subgroup's effect is no larger than another's.
    waves /= np.maximum(np.abs(waves).max(0) / 2, 1)
    return np.pad(waves, [(0, 0), (0, width - waves.shape[1])])[level]


def _all_sums(waves: Floats, weights: Floats, order: int) -> Floats:
    """Return the weighted sum of every product of ``order`` columns of ``waves``."""
    if order > 2:
        return np.stack([_all_sums(waves, weights * wave, order - 1) for wave in waves.T])
    return weights @ waves if order == 1 else waves.T * weights @ waves


class _Family(NamedTuple):
    """Surfaces that differ only in their columns. Each is a sum of terms: products of waves."""

    waves: Floats  # (n, waves of all columns)
    factors: Indices  # (order, surfaces, terms): the waves that each term multiplies
    frequencies: Floats  # (terms,)
    redundancy: Floats  # (surfaces, 1): how many terms there are for each independent one

    def sums(self, weights: Floats, power: int = 1) -> Floats:
        """Return (surfaces, terms): the weighted sum of a power of each term."""
        return _all_sums(self.waves**power, weights, len(self.factors))[tuple(self.factors)]


def _products(waves: Floats, order: int) -> _Family:
    """Return a surface for each set of ``order`` columns, given their (n, columns, 1 + waves)."""
    n, n_columns, width = waves.shape
    sets = np.array(list(combinations(range(n_columns), order)))
    wave = np.indices([width] * order).reshape(order, -1)[:, 1:]  # all but the constant
    factors = width * sets.T[..., None] + wave[:, None]
    # Columns that go together fill only a part of their square or cube, where terms look alike.
    correlation = np.atleast_2d(np.corrcoef(waves[..., 1].T))[sets[..., None], sets[:, None]]
    redundancy = np.linalg.det(correlation).clip(_MOST_REDUNDANT**-2.0)[:, None] ** -0.5
    return _Family(waves.reshape(n, -1), factors, np.linalg.norm(wave, axis=0), redundancy)


class Surfaces:
    """Those in a table's columns, which must vary. ``prior`` holds their chances."""

    def __init__(self, table: Floats, n_fits: int) -> None:
        waves, (n, n_columns) = np.stack([_waves(x) for x in table.T], axis=1), table.shape
        self._families = []
        for order, (n_waves, among) in enumerate(zip(_WAVES[:n_columns], _AMONG, strict=False), 1):
            room = (_WORK / n / n_fits) ** (1 / order) // (1 + n_waves)
            own = waves[:, : int(np.clip(room, _FEWEST, among)), : 1 + n_waves]
            self._families.append(_products(own, order))
        sizes = [family.factors.shape[1] for family in self._families]
        chances = np.array(_CHANCES[:n_columns])
        self.prior: Floats = np.repeat(chances / chances.sum() / sizes, sizes)

    def weigh(
        self, scores: Floats, information: Floats, groups: Indices | None, size: float
    ) -> tuple[Floats, Floats]:
        """Return each surface's log Bayes factor against zero, and its posterior mean square.

        The subjects' ``scores`` and ``information`` are for a change of their own log hazard ratio.
        Before they are seen, a surface has a standard deviation of up to ``size``.
        """
        # Noise that is a little above or below Poisson's adds up over the many waves, and would
        # pass for evidence. So would a patient's repeated rows.
        noise = max(np.sum(one**2) for one in (scores, sum_by_group(scores, groups)))
        copies = max(noise / information.sum(), _LEAST_NOISE)
        scores, information = scores / copies, information / copies
        total, found = information.sum(), []
        scores = scores - information * scores.sum() / total
        for family in self._families:
            pull, spread = family.sums(scores), family.sums(information, 2) / total
            fading = (1 + (family.frequencies / _ROUGHNESS) ** 2) ** -2
            # A column of few values has few waves, and those share the variance.
            fading = fading / np.sum(fading * (spread > 0) + 1e-9, -1, keepdims=True)
            prior = (size * _SIZES) ** 2 * fading
            alike = family.redundancy
            variance = prior / (1 + prior * spread * total * alike)
            factors = np.sum(np.log(variance / prior) / alike + variance * pull**2, -1) / 2
            squares = np.sum(spread * (variance + alike * (variance * pull) ** 2), -1)
            either = logsumexp(factors, axis=0)
            square = np.sum(np.exp(factors - either) * squares, axis=0)
            found.append([either - np.log(len(_ROUGHNESS)), square])
        log_factor, square = np.hstack(found)
        return log_factor, square
