"""Functions of any shape: a random surface in each set of a few columns, or in many at once.

A ring or a chessboard has no single term that stands out. It shows only as an excess of variance
over many waves in its columns, and that is what is weighed here.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from sklearn.utils import gen_batches

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices
from .terms import Factor, Term


class Kind(NamedTuple):
    """A family of surfaces, before there is a table."""

    order: int  # the most columns in one term
    n_waves: int  # of each column
    among: int  # how many of the first columns take part, in a small study
    chance: float
    diffuse: bool = False  # one surface in all those columns, and not one for each set of them


# The equally likely textures of a surface: the frequency above which its waves fade, and its size.
_ROUGHNESS, _SIZES = np.array([[3.0, 20.0, 3.0], [1.0, 1.0, 0.5]])[..., None, None]
_MOST_REDUNDANT = 7  # as for three copies of one column
_LEAST_NOISE = 0.5  # of the model's, since an outcome without events shows none
_WORK, _FEWEST = 2e9, 6  # subjects times products of waves; columns
_KNOTS = np.linspace(0, 1, 65)  # quantiles
_MOST_WAVES, _MOST_COLUMNS = 10, 6  # in any kind
_ROWS_AT_ONCE = 2_000
_KEPT, _NEGLIGIBLE = 96, 0.003  # terms of the mean surface; a coefficient


def column_waves(column: Floats, n_waves: int) -> tuple[Floats, Floats, Floats]:
    """Return (n, waves) orthogonal cosines of the rank and any zeros; then knots, and theirs."""
    values, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    share, width = counts / len(column), 1 + n_waves
    cosines = np.cos(np.pi * np.outer(share.cumsum() - share / 2, np.arange(width)))
    waves = np.linalg.qr(cosines * np.sqrt(share)[:, None])[0] / np.sqrt(share)[:, None]
    # A rare value would be huge, although a rare subgroup's effect is no larger than another's.
    waves /= np.maximum(np.abs(waves).max(0) / 2, 1)
    waves = np.pad(waves[:, 1:], [(0, 0), (0, width - waves.shape[1])])
    # Beside a common value the waves are steep, so its neighbours are knots too.
    common = np.flatnonzero(share > _KNOTS[1])
    at = np.r_[np.quantile(level, _KNOTS, method="nearest"), common - 1, common + 1]
    knots = np.unique(at.clip(0, len(values) - 1))
    return waves[level], values[knots], waves[knots]


def wave_variances(frequencies: Floats, roughness: Floats | float) -> Floats:
    """Return the waves' relative prior variances, which fade above the frequency ``roughness``."""
    return (1 + (frequencies / roughness) ** 2) ** -2


class _Half(NamedTuple):
    """Half of each term's factors. Many terms share one."""

    distinct: Indices  # (factors, halves): the waves that each multiplies
    place: Indices  # (surfaces, terms)

    @classmethod
    def of(cls, factors: Indices, n_waves: int) -> "_Half":
        # The order of the factors does not matter, so sorting them leaves fewer that are distinct.
        shape = (n_waves,) * len(factors)
        codes = np.ravel_multi_index(tuple(np.sort(factors, axis=0)), shape)
        codes, place = np.unique(codes, return_inverse=True)
        return cls(np.array(np.unravel_index(codes, shape)), place.reshape(factors.shape[1:]))

    def values(self, waves: Floats) -> Floats:
        """Multiply the rows of (waves, n), into (halves, n)."""
        return math.prod((waves[k] for k in self.distinct[1:]), start=waves[self.distinct[0]])


class _Family(NamedTuple):
    """Surfaces that differ only in their columns. Each is a sum of terms: products of waves."""

    waves: Floats  # (n, 1 + waves of all columns): the first is constant
    names: Indices  # each wave's number in any family, from 1; 0 for the constant
    factors: Indices  # (order, surfaces, terms): the waves that each term multiplies
    frequencies: Floats  # (terms,)
    redundancy: Floats  # (surfaces, 1): how many terms there are for each independent one
    halves: list[_Half]

    def sums(self, weights: Floats, power: int = 1) -> Floats:
        """Return (surfaces, terms): the weighted sum of a power of each term."""
        first, second = self.halves
        sums = np.zeros((first.distinct.shape[1], second.distinct.shape[1]))
        for rows in gen_batches(len(weights), _ROWS_AT_ONCE):
            waves = self.waves[rows].T ** power
            sums += first.values(waves) * weights[rows] @ second.values(waves).T
        return sums[first.place, second.place]


def _family(waves: Floats, kind: Kind) -> _Family:
    """Return the surfaces of a kind, given the (n, columns, waves) that take part."""
    n, n_columns, width = waves.shape
    sets = np.array(list(combinations(range(n_columns), kind.order)))
    wave = np.indices([1 + width] * kind.order).reshape(kind.order, 1, -1)[..., 1:]
    factors = (width * sets.T[..., None] + wave) * (wave > 0)
    # Columns that go together fill only a part of their square or cube, where terms look alike.
    correlation = np.atleast_2d(np.corrcoef(waves[..., 0].T))
    if kind.diffuse:
        factors = np.unique(np.sort(factors.reshape(kind.order, -1), axis=0), axis=1)[:, None]
        redundancy = np.array([np.sum(correlation**2) / n_columns]) ** kind.order
    else:
        volumes = np.linalg.det(correlation[sets[..., None], sets[:, None]])
        redundancy = volumes.clip(_MOST_REDUNDANT**-2.0) ** -0.5
    names = np.append(0, np.add.outer(_MOST_WAVES * np.arange(n_columns), 1 + np.arange(width)))
    frequency = np.append(0, np.tile(1 + np.arange(width), n_columns))[factors[:, 0]]
    table = np.asfortranarray(np.column_stack([np.ones(n), waves.reshape(n, -1)]))
    padded = np.pad(factors, [(int(kind.order == 1), 0), (0, 0), (0, 0)])
    halves = [_Half.of(half, table.shape[1]) for half in np.array_split(padded, 2)]
    frequencies = np.linalg.norm(frequency, axis=0)
    return _Family(table, names, factors, frequencies, redundancy[:, None], halves)


class Weighed(NamedTuple):
    """What the data say of each surface."""

    log_factor: Floats  # the log Bayes factor against zero
    square: Floats  # the posterior mean square
    coef: list[Floats]  # for each family (surfaces, terms): the posterior mean


class Surfaces:
    """Those in some columns of a table, which must vary. ``prior`` holds their chances."""

    def __init__(self, table: Floats, columns: Indices, n_fits: int, kinds: Sequence[Kind]) -> None:
        columns = columns[: max(kind.among for kind in kinds)]
        found = (column_waves(table[:, j], _MOST_WAVES) for j in columns)
        each, self._knots, self._heights = zip(*found, strict=True)
        waves, self._columns, self._families = np.stack(each, axis=1), columns, []
        kinds = [kind for kind in kinds if kind.order <= len(columns)]
        for kind in kinds:
            room = (_WORK / len(table) / n_fits) ** (1 / kind.order) // (1 + kind.n_waves)
            among = int(np.clip(room, max(_FEWEST, kind.order + 2), kind.among))
            self._families.append(_family(waves[:, :among, : kind.n_waves], kind))
        self._sizes = [family.factors.shape[1] for family in self._families]
        chances = np.array([kind.chance for kind in kinds])
        self.prior: Floats = np.repeat(chances / chances.sum() / self._sizes, self._sizes)

    def weigh(
        self, scores: Floats, information: Floats, groups: Indices | None, size: float
    ) -> Weighed:
        """Weigh each surface by itself.

        The subjects' ``scores`` and ``information`` are for a change of their own linear predictor.
        Before they are seen, a surface has a standard deviation of up to ``size``.
        """
        # Noise that is a little above or below the model's adds up over the many waves, and would
        # pass for evidence. So would a patient's repeated rows.
        noise = max(np.sum(one**2) for one in (scores, sum_by_group(scores, groups)))
        copies = max(noise / information.sum(), _LEAST_NOISE)
        scores, information = scores / copies, information / copies
        total, found, coef = information.sum(), [], []
        scores = scores - information * scores.sum() / total
        for family in self._families:
            pull, spread = family.sums(scores), family.sums(information, 2) / total
            fading = wave_variances(family.frequencies, _ROUGHNESS)
            # A column of few values has few waves, and those share the variance.
            fading = fading / np.sum(fading * (spread > 0) + 1e-9, -1, keepdims=True)
            prior = (size * _SIZES) ** 2 * fading
            alike = family.redundancy
            variance = prior / (1 + prior * spread * total * alike)
            factors = np.sum(np.log(variance / prior) / alike + variance * pull**2, -1) / 2
            squares = np.sum(spread * (variance + alike * (variance * pull) ** 2), -1)
            either = logsumexp(factors, axis=0)
            share = np.exp(factors - either)
            found.append([either - np.log(len(_ROUGHNESS)), np.sum(share * squares, axis=0)])
            coef.append(np.einsum("ks,kst->st", share, variance) * pull)
        log_factor, square = np.hstack(found)
        return Weighed(log_factor, square, coef)

    def columns_of(self, place: int) -> Indices:
        """Return the columns of one surface."""
        family = self._families[k := np.searchsorted(np.cumsum(self._sizes), place, "right")]
        names = family.names[family.factors[:, place - sum(self._sizes[:k])]]
        return self._columns[np.unique((names[names > 0] - 1) // _MOST_WAVES)]

    def mean(self, coef: list[Floats], chances: Floats) -> list[Term]:
        """Return the largest terms of the surfaces' sum, each taken by its chance."""
        names, sizes = [], []
        shares = np.split(chances, np.cumsum(self._sizes)[:-1])
        for family, own, share in zip(self._families, coef, shares, strict=True):
            # A term is in many surfaces, so small parts of it can add up.
            large = np.abs(size := share[:, None] * own) > _NEGLIGIBLE / 30
            factors = family.names[family.factors[:, large]]
            names.append(np.pad(factors, [(0, _MOST_COLUMNS - len(factors)), (0, 0)]))
            sizes.append(size[large])
        terms, which = np.unique(np.sort(np.hstack(names).T), axis=0, return_inverse=True)
        total = np.bincount(which.ravel(), np.concatenate(sizes))
        kept = np.argsort(-np.abs(total).round(9), kind="stable")[:_KEPT]
        return [self._term(terms[k], total[k]) for k in kept if abs(total[k]) > _NEGLIGIBLE]

    def _term(self, names: Indices, coefficient: float) -> Term:
        (column, knots, heights), *others = map(self._wave, names[names > 0])
        return [(column, knots, coefficient * heights), *others]

    def _wave(self, name: int) -> Factor:
        place, wave = divmod(name - 1, _MOST_WAVES)
        return int(self._columns[place]), self._knots[place], self._heights[place][:, wave].copy()
