"""Find the few columns in which subjects who are alike also have like residuals.

A pattern of any shape makes neighbours in its columns agree. Each set of columns is tested for
that, with a kernel that multiplies their centred similarities. The sets' tests are then
independent, so a pattern's evidence is a sum over its subsets.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_ndtr

from .._typing import Array, Floats, Indices

MOST_COLUMNS = 8
_PARTNERS, _MOST_ROWS = 300, 6_000  # for each subject; subjects
_PAIRS_AT_ONCE = 6_000  # so that their products stay in the processor's cache
_QUANTILES = np.arange(0.5, 100) / 100
_WILD = 3.0  # standard deviations, at which a residual is cut off
_MOST_WAVES = 200  # of all columns, when their pairs are screened
# These were set on patterns like those of benchmarks/intricate_confounders.py.
_RATE = 5.0  # at which similarity falls with the difference in rank, which is at most 1
_PAIR_SIZE, _FADING = 3.0, 0.7  # a pair's typical z-score, and its factor for each further column
_ACTIVE = 0.6  # the share of a pattern's subsets that hold any of it
_CHARGE = 0.5  # in log odds, for each column of a pattern
_MIX = np.array([[0.6, 0.8], [-0.6, 0.8]])  # a confounder moves the two residuals with either sign


def _similarity(first: Floats, second: Floats) -> Floats:
    return np.exp(-_RATE * np.abs(first - second))


def _subset_products(similarities: Floats) -> Floats:
    """Multiply the rows of each subset. A subset's place has a bit for each of its rows."""
    table = np.ones((2 ** len(similarities), similarities.shape[1]), np.float32)
    for k, row in enumerate(similarities):
        np.multiply(table[: 2**k], row, out=table[2**k : 2 ** (k + 1)])
    return table


def _normal_score(ratio: Floats, df: Floats) -> Floats:
    """Turn a chi-square over its degrees of freedom into a z-score (Wilson and Hilferty)."""
    return (np.cbrt(ratio.clip(0)) - 1) * np.sqrt(4.5 * df) + 1 / np.sqrt(4.5 * df + 1)


def _subset_tests(ranks: Floats, residuals: Floats, groups: Indices, members: Indices) -> Floats:
    """Return each subset's normal score, as (subsets, kinds of residual)."""
    (n, width), count = ranks.shape, min(_PARTNERS, (len(ranks) - 1) // 2)
    typical = np.quantile(ranks, _QUANTILES, axis=0, method="nearest").T[..., None]
    usual = _similarity(ranks.T[:, None], typical).mean(axis=1)
    # Without each subject's usual similarity, no subset's test repeats part of another's.
    usual -= (centre := usual.mean(axis=1, keepdims=True)) / 2
    table: Array = np.vstack([ranks.T, usual, residuals.T, groups], dtype=np.float32)[:, None]

    def centred(some: Floats) -> Floats:
        similar = _similarity(some[:width], table[:width]) - some[width:-3] - table[width:-3]
        return similar.reshape(width, -1)

    # The rows are in random order, so each is paired with the next few, in a circle.
    partners = sliding_window_view(np.tile(table[:, 0], 2), n, axis=1)[:, 1 : 1 + count]
    spread, sums = centred(partners[:, :30]).std(1, keepdims=True) + 1e-3, np.zeros((3, 2**width))
    for some in np.array_split(partners, min(n * count // _PAIRS_AT_ONCE + 1, count), axis=1):
        # The subjects of one cluster agree without any pattern.
        agree = (some[-3:-1] * table[-3:-1] * (some[-1] != table[-1])).reshape(2, -1)
        similar = centred(some) / spread
        low, high = map(_subset_products, np.split(similar, [width // 2]))
        sums[:2] += (high * agree[:, None] @ low.T).reshape(2, -1)
        sums[2] += (high**2 * np.mean(agree**2, axis=0) @ (low**2).T).ravel()
    # A test of few distinct values is skewed like a chi-square.
    df = (
        np.prod(np.maximum((1 - centre) / spread, 1).T ** (2 * members), axis=1)
        * (n - 1)
        / (2 * count)
    )
    return _normal_score(1 + sums[:2] * np.sqrt(2 / (sums[2] * df + 1e-9)), df).T


def alike_in(ranks: Floats, residuals: Floats, groups: Indices | None) -> tuple[Indices, float]:
    """Return the columns that most likely hold a pattern, and its log odds.

    ``ranks`` has up to ``MOST_COLUMNS`` columns, from 0 to 1. ``residuals`` has two, each with a
    variance of 1: those of the treatment and of the outcome. The rows must be in random order.
    """
    (n, width), rows = ranks.shape, slice(_MOST_ROWS)
    members = np.arange(2**width)[:, None] >> np.arange(width) & 1
    sizes, groups = members.sum(axis=1), np.arange(n) if groups is None else groups
    mixed = np.clip(residuals[rows] @ _MIX.T, -_WILD, _WILD)
    tests = _subset_tests(ranks[rows], mixed, groups[rows], members)
    # Within a pattern, a subset's test has a half-normal mean, or none at all.
    variance = (_PAIR_SIZE * _FADING ** (sizes[:, None] - 2)) ** 2
    shrunk = tests * np.sqrt(variance / (1 + variance))
    active = shrunk**2 / 2 + log_ndtr(shrunk) + np.log(4 / (1 + variance)) / 2
    each = np.logaddexp(np.log(_ACTIVE) + active, np.log(1 - _ACTIVE))
    # One column's curve is the regression's job.
    within = (members @ members.T == sizes) * (sizes > 1)
    log_odds = np.max(within @ each, axis=1) - _CHARGE * sizes
    best = log_odds.round(2).argmax()
    return np.flatnonzero(members[best]), float(log_odds[best])


def by_promise(ranks: Floats, residuals: Floats) -> Indices:
    """Order any number of columns by the best surface that each makes with another."""
    ranks, residuals, width = ranks[:_MOST_ROWS], residuals[:_MOST_ROWS], ranks.shape[1]
    count = int(np.clip(_MOST_WAVES // width, 2, 8))
    waves = np.cos(np.pi * ranks[..., None] * np.arange(1, 1 + count)).reshape(len(ranks), -1)
    waves -= waves.mean(axis=0)
    # A column of two values has one wave, which would otherwise be counted many times.
    distinct = 1 + np.count_nonzero(np.diff(np.sort(ranks, axis=0), axis=0), axis=0)
    used = np.arange(1, 1 + count) < distinct[:, None]
    df, promise = np.einsum("ik,jk->kij", used.cumsum(1), used.cumsum(1)), np.zeros(width)
    for residual in _MIX @ residuals.T:
        squares = (waves.T * residual @ waves) ** 2 / ((waves.T * residual) ** 2 @ waves**2 + 1e-9)
        squares = (squares * np.outer(used, used)).reshape(width, count, width, count)
        # Surfaces of each fineness sum the waves up to it.
        totals = np.einsum("ikjk->kij", squares.cumsum(1).cumsum(3))
        promise = np.maximum(promise, _normal_score(totals / np.maximum(df, 1), df).max((0, 2)))
    return np.argsort(-promise.round(6), kind="stable")
