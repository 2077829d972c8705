"""Each column as a few uncorrelated terms: a trend, then curves or levels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ..._typing import Floats, Indices, Mask
from .._table import Table, merge_levels, merge_rows, row_keys, sample_copies

_FINE_LEVELS = 127
_MAX_CELLS = 2e7  # rows times terms; past this, the rows are sampled
_DUPLICATE = 0.998  # a correlation
_CURVES = np.array([2, 3, 1])  # half waves of a cosine over the ranks; the last is nearly the trend


class Design(NamedTuple):
    """Blocks of terms, side by side: one for each column, then one for each pattern of gaps."""

    terms: Floats
    sizes: Indices
    unordered: Mask  # for each block, whether its terms are levels and not a trend and curves
    original: Indices  # for each column: itself, or the one that it repeats
    y: Floats
    weight: Floats
    patient: Indices | None  # of each row, if only a patient's own rows are to be compared

    @property
    def block(self) -> Indices:
        """The block of each term."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    @property
    def trend_terms(self) -> Mask:
        """Whether each term is a trend or a level, and not a curve."""
        return (np.diff(self.block, prepend=-1) > 0) | self.unordered[self.block]

    def extended(self, blocks: list[Floats]) -> "Design":
        """Add further blocks, whose terms have no order."""
        sizes = np.array([block.shape[1] for block in blocks])
        return self._replace(
            terms=np.hstack([self.terms, *blocks]),
            sizes=np.append(self.sizes, sizes),
            unordered=np.append(self.unordered, sizes > 1),
        )


def _orthonormal(functions: Floats, share: Floats) -> Floats:
    """Centre functions of the levels, and make them uncorrelated in turn, with variance 1."""
    root = np.sqrt(share)[:, None]
    q, r = np.linalg.qr(np.column_stack([root, functions * root])[:, : len(share)])
    return (q * np.where(np.diag(r) < 0, -1, 1) / root)[:, 1:]


def _curves(values: Floats, mass: Floats) -> tuple[NDArray[np.uint8], Floats]:
    """Return each value's level, and each level's trend and curves.

    The trend lies halfway between the value and its normal score, so it suits an effect that
    follows either, and one wild value cannot take it over.
    """
    level = merge_levels(mass, _FINE_LEVELS)
    share = np.bincount(level, mass) / mass.sum()
    rank = (share.cumsum() - share / 2).clip(1e-9, 1 - 1e-9)
    # Where the rank falls between two values, their mean keeps a reversed column a mirror image.
    places = (mass.cumsum() / mass.sum()).searchsorted([rank - 1e-10, rank + 1e-10])
    middle = values[places.clip(max=len(values) - 1)].mean(axis=0) / np.abs(values).max()
    line = _orthonormal(_orthonormal(middle[:, None], share).clip(-5, 5), share)
    trend = line + _orthonormal(ndtri(rank)[:, None], share)
    waves = np.cos(np.pi * np.outer((rank - rank[0]) / (rank[-1] - rank[0]), _CURVES))
    return level, _orthonormal(np.hstack([trend, waves]), share)


def _levels(mass: Floats) -> tuple[NDArray[np.uint8], Floats]:
    """Return each value's level, and contrasts between the levels."""
    return np.arange(len(mass), dtype=np.uint8), _orthonormal(np.eye(len(mass)), mass / mass.sum())


def _encode(table: Table, j: int, unordered: bool) -> tuple[NDArray[np.uint8], Floats]:
    """Return each row's level and each level's terms; the last level is a gap, with terms of 0."""
    values, counts, _ = table.value_counts(j)
    mass = counts.sum(axis=1)
    if len(values) < 2:
        return np.zeros(len(table.y), np.uint8), np.zeros((2, 1))
    level, terms = _levels(mass) if unordered else _curves(values, mass)
    return table.encode(j, values, level), np.vstack([terms, 0 * terms[:1]])


def make_design(
    table: Table, columns: Indices, categorical: Mask, y: Floats | Mask, groups: Indices | None
) -> Design:
    """Expand columns that vary, and put an amount on the scale of log odds."""
    binary = y.dtype == bool
    outcome, outcome_terms = _encode(Table(y[:, None], table.y, table.weight), 0, False)
    codes, terms = zip(*(_encode(table, j, categorical[j]) for j in columns), strict=True)
    used = table.weight > 0
    # The bytes of a patient's number travel as further levels, so that patients are not merged.
    tags = () if groups is None else tuple(groups.astype(np.uint32)[:, None].view(np.uint8).T)
    levels, weight = merge_rows(np.array([outcome, *codes, *tags])[:, used], table.weight[used])
    most = int(_MAX_CELLS / sum(block.shape[1] for block in terms))
    if len(weight) > most:
        upper = outcome_terms[levels[0], 0] > 0
        is_rare = (upper ^ (weight @ upper > weight.sum() / 2)).astype(np.intp)
        weight = sample_copies(is_rare, weight, most, np.random.default_rng(0))
        levels, weight = levels[:, weight > 0], weight[weight > 0].astype(np.float64)
    levels, ids = np.split(levels, [1 + len(codes)])
    patient = None if groups is None else np.unique(row_keys(ids), return_inverse=True)[1]
    blocks = [block[level] for block, level in zip(terms, levels[1:], strict=True)]
    gaps = np.array([level == len(own) - 1 for own, level in zip(terms, levels[1:], strict=True)])
    _fill_trends(blocks, gaps, weight, ~categorical[columns])
    # A quantity that is recorded twice is tested once, or each copy would explain the other away.
    trends = np.array([block[:, 0] for block in blocks]) * ~categorical[columns, None]
    covariance = (trends * weight) @ trends.T
    alike = covariance**2 > _DUPLICATE**2 * np.outer(*[covariance.diagonal()] * 2)
    original = np.argmax(alike | np.eye(len(blocks), dtype=bool), axis=1)
    for k, (block, level) in enumerate(zip(blocks, levels[1:], strict=True)):
        # A flag's term then has a range of 2, so that one prior suits rare and common flags.
        at_mode = np.clip(np.bincount(level, weight).max() / weight.sum(), 0.5, 1)
        block *= 2 * np.sqrt(at_mode * (1 - at_mode)) * (original[k] == k)
    response = 1.0 * levels[0] if binary else 2 * outcome_terms[levels[0], 0]
    # A gap that nearly gives the label away is its effect, and is not to be adjusted for.
    patterns = [
        (gap - np.average(gap, weights=weight))[:, None]
        for gap in {gap.tobytes(): gap for gap in gaps if gap.any()}.values()
        if _squared_correlation(gap, response, weight) < 0.2
    ]
    blocks += patterns
    unordered = np.pad(categorical[columns], (0, len(patterns)))
    sizes = np.array([block.shape[1] for block in blocks])
    return Design(
        np.hstack(blocks), sizes, unordered, original[original], response, weight, patient
    )


def _squared_correlation(a: Mask, b: Floats, weight: Floats) -> float:
    covariance = np.cov(a, b, aweights=weight, ddof=0)
    return float(covariance[0, 1] ** 2 / (covariance[0, 0] * covariance[1, 1] + 1e-300))


def _fill_trends(blocks: list[Floats], gaps: Mask, weight: Floats, ordered: Mask) -> None:
    """Fill each gap in a trend with its regression on the other trends, in place.

    Where a cause is missing, a by-stander would otherwise stand in for it, and take its credit.
    """
    if not gaps[ordered].any():
        return
    places = np.flatnonzero(ordered)
    trends, gaps = np.column_stack([blocks[k][:, 0] for k in places]), gaps[places].T
    seen = ~gaps * np.sqrt(weight)[:, None]
    correlation = ((trends * seen).T @ (trends * seen)) / (seen.T @ seen + 1)
    # Correlations from different rows need not fit together, so none is left near singular.
    values, vectors = np.linalg.eigh(correlation)
    precision = (vectors / values.clip(0.05)) @ vectors.T
    # Conjugate gradients, for all rows at once, to the normal mean of the gaps given the rest.
    direction = residual = -(trends @ precision) * gaps
    for _ in range(min(gaps.sum(axis=1).max(), 8)):
        image, size = (direction @ precision) * gaps, np.sum(residual**2, 1, keepdims=True)
        step = size / (np.sum(direction * image, 1, keepdims=True) + 1e-30)
        trends, residual = trends + step * direction, residual - step * image
        direction = residual + np.sum(residual**2, 1, keepdims=True) / (size + 1e-30) * direction
    for k, trend in zip(places, trends.T, strict=True):
        blocks[k][:, 0] = trend
