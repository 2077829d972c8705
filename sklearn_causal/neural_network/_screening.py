"""Which few columns a network may combine. The rest act linearly, or not at all."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from .._causal_penalty import CausalPenalty
from .._typing import Floats, Indices, Mask
from .._underflow import allow_underflow
from ._rows import Sample, dense_block
from ._squash import fit_squash, squash

MAX_SCREENED = 256  # every pair of so many columns is tested
_HIGH_PENALTY_CORRELATION = 0.15
_MAX_RESCORED = 16  # high-penalty columns that are kept because they show in a pair
_ASSOCIATED = 3.0  # standard errors


class Start(NamedTuple):
    """The causal lasso of one label, from which a network starts."""

    y: Mask
    row_weight: Floats
    logits: Floats
    alpha: float
    # The rest have an entry for each column of X.
    coef: Floats
    std: Floats
    penalty: CausalPenalty
    from_detector: Mask  # whether the weight is the detector's, and not the user's


class Screened(NamedTuple):
    """Columns of X, with their sampled values and penalty weights, out of ``n_tried`` tested."""

    columns: Indices
    block: Floats
    weights: Floats
    high_penalty: Mask  # these may act alone, as in the lasso, but take no part in an interaction
    n_tried: int

    def only(self, kept: Any) -> "Screened":
        """Keep some of the columns."""
        arrays = self.columns[kept], self.block[:, kept], self.weights[kept]
        return Screened(*arrays, self.high_penalty[kept], self.n_tried)


def has_high_penalty(weights: Floats, alpha: float, rate: float) -> Mask:
    """Whether a raised weight keeps a column out of the lasso up to a correlation of 0.15.

    A standardised column enters once its covariance with the label exceeds ``alpha * weight``.
    """
    label_std = np.sqrt(rate * (1 - rate))
    return (weights > 1) & (alpha * weights > _HIGH_PENALTY_CORRELATION * label_std)


@allow_underflow
def score_statistics(
    left: Any, right: Any, residual: Floats, variance: Floats, counts: Floats
) -> Floats:
    """Return, in standard errors, how far each product of two columns goes with the residual.

    This is Rao's score test. It takes the larger of the expected and the observed variance, or
    else a single event in a rare combination would look decisive. A row's residual and
    variance are sums over the ``counts`` observations that it stands for.
    """
    residual, variance, square = np.array([residual, variance, residual**2 / counts], left.dtype)
    left_square, right_square = left * left, right * right
    expected, observed = ((left_square.T * v) @ right_square for v in (variance, square))
    return np.abs((left.T * residual) @ right) / np.sqrt(np.maximum(expected, observed) + 1e-12)


def by_association(X: Any, start: Start) -> Indices:
    """Return the columns that vary and are allowed, those most correlated with the label first."""
    usable = np.flatnonzero(np.isfinite(start.penalty.weights) & (start.std > 0))
    weight = start.row_weight / start.row_weight.sum()
    covariance = X.T @ (weight * (start.y - weight @ start.y)).astype(X.dtype)
    return usable[np.argsort(-np.abs(covariance[usable]) / start.std[usable], kind="stable")]


def leading_columns(X: Any, start: Start, sample: Sample, count: int) -> Screened:
    """Take the columns that matter most to the lasso, and then those nearest to the label."""
    columns = by_association(X, start)
    columns = columns[np.argsort(-np.abs(start.coef * start.std)[columns], kind="stable")[:count]]
    block, weights = dense_block(X, sample.rows, columns), start.penalty.weights[columns]
    varies = np.ptp(block, axis=0) > 0
    return Screened(columns, block, weights, np.zeros_like(varies), varies.sum()).only(varies)


def screen(X: Any, start: Start, sample: Sample, max_columns: int) -> Screened:
    """Choose the columns that the lasso uses, or that explain its residual alone or in a pair.

    A few high-penalty columns that show in a pair are added, for `rescore_pairs` to look at.
    """
    columns, block, weights, _, n_tried = leading_columns(X, start, sample, MAX_SCREENED)
    values = squash(block, fit_squash(block))
    values = (values - sample.weight @ values).astype(np.float32)
    ones, weight = np.ones((len(values), 1), np.float32), sample.weight * sample.counts.sum()

    def score_test(risk: Any, other: Any) -> Floats:
        residual, variance = weight * (sample.y - risk), weight * risk * (1 - risk)
        return score_statistics(values, other, residual, variance, sample.counts)

    rate, risk = float(sample.weight @ sample.y), expit(start.logits[sample.rows])
    in_lasso, from_detector = start.coef[columns] != 0, start.from_detector[columns]
    # The detector reads each column's association with the label, so its low score says nothing
    # of a column that has none. Such a column takes a weight of 1, and can enter only in a pair.
    unassociated = score_test(rate, ones)[:, 0] < _ASSOCIATED
    unassociated &= from_detector & (weights > 1) & ~in_lasso
    weights = np.where(unassociated, 1, weights)
    high_penalty = has_high_penalty(weights, start.alpha, rate)

    alone, pairs = score_test(risk, ones)[:, 0], score_test(risk, values)
    alone[unassociated] = pairs[unassociated, unassociated] = 0  # nor paired with itself
    noise = np.sqrt(2 * np.log(n_tried + 1))  # about the largest of so many normal draws
    paired = pairs[:, ~high_penalty].max(axis=1, initial=0) - np.sqrt(2) * noise
    evidence = np.maximum(alone - noise, paired)
    # The lasso's coefficients in standard errors, which its own residual no longer shows.
    information = len(start.y) * sample.counts.mean() * sample.weight @ (risk * (1 - risk))
    lasso_z = np.abs(start.coef * start.std)[columns] * np.sqrt(information)
    chosen = np.flatnonzero((lasso_z > 1) | ((evidence > 0) & (in_lasso | ~high_penalty)))
    chosen = chosen[np.argsort(-(evidence.clip(0) + lasso_z)[chosen], kind="stable")[:max_columns]]
    extra = np.flatnonzero(high_penalty & ~in_lasso & from_detector & (paired > 0))
    extra = extra[np.argsort(-paired[extra], kind="stable")[:_MAX_RESCORED]]
    return Screened(columns, block, weights, high_penalty, n_tried).only(np.append(chosen, extra))
