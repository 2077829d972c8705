"""Which few columns a network may combine. The rest act linearly, or not at all."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from .._typing import Floats, Indices, Mask
from .._underflow import allow_underflow
from ._rows import Sample, dense_block
from ._squash import fit_squash, squash

MAX_COLUMNS = 256  # every pair of so many is tried
# A column that needs this correlation with the label to pay its penalty is a suspect.
_SUSPECT_CORRELATION = 0.2
_APPEALS = 16  # suspects that are kept because they show in a pair
_ASSOCIATED = 3.0  # standard errors


class Start(NamedTuple):
    """The causal lasso of one label. Arrays have an entry for each column of X."""

    y: Mask
    row_weight: Floats
    logits: Floats
    alpha: float
    coef: Floats
    std: Floats
    weights: Floats
    from_detector: Mask


class Screened(NamedTuple):
    """The columns chosen, with their sampled values and penalty weights.

    A suspect may act by itself if the lasso lets it, but is combined with no other column unless
    the detector clears the combination. ``n_tried`` columns were looked at.
    """

    columns: Indices
    block: Floats
    weights: Floats
    suspect: Mask
    n_tried: int

    def only(self, kept: Any) -> "Screened":
        """Keep some of the columns."""
        arrays = self.columns[kept], self.block[:, kept], self.weights[kept], self.suspect[kept]
        return Screened(*arrays, self.n_tried)


@allow_underflow
def score_statistics(left: Any, right: Any, residual: Floats, variance: Floats) -> Floats:
    """Return, in standard errors, how far each product of two columns goes with the residual.

    The larger of the expected and the observed variance is used, or else a single event in a
    rare combination would look decisive.
    """
    residual, variance = residual.astype(left.dtype), variance.astype(left.dtype)
    left_square, right_square = left * left, right * right
    spread = np.maximum(*((left_square.T * v) @ right_square for v in (variance, residual**2)))
    return np.abs((left.T * residual) @ right) / np.sqrt(spread + 1e-12)


def by_association(X: Any, start: Start) -> Indices:
    """Return the columns that vary and are allowed, those most correlated with the label first."""
    usable = np.flatnonzero(np.isfinite(start.weights) & (start.std > 0))
    weight = start.row_weight / start.row_weight.sum()
    pull = X.T @ (weight * (start.y - weight @ start.y)).astype(X.dtype)
    return usable[np.argsort(-np.abs(pull[usable]) / start.std[usable], kind="stable")]


def screen(X: Any, start: Start, sample: Sample, max_columns: int) -> Screened:
    """Choose the columns that explain the label, alone or in a pair, and can pay their penalty."""
    importance, columns = np.abs(start.coef * start.std), by_association(X, start)
    columns = columns[np.argsort(-importance[columns], kind="stable")[:MAX_COLUMNS]]
    block = dense_block(X, sample.rows, columns)
    varies = np.ptp(block, axis=0) > 0
    columns, block = columns[varies], block[:, varies]
    read = squash(block, fit_squash(block))
    read = (read - sample.weight @ read).astype(np.float32)
    ones, weight = np.ones((len(read), 1), np.float32), sample.weight * len(read)

    def against(risk: Any, left: Any, right: Any) -> Floats:
        return score_statistics(left, right, weight * (sample.y - risk), weight * risk * (1 - risk))

    rate, risk = sample.weight @ sample.y, expit(start.logits[sample.rows])
    weights, active = start.weights[columns], start.coef[columns] != 0
    # The detector reads links to the label, and so misses causes that act only as a product. A
    # column with no trend of its own is therefore excused, but needs a partner to get in.
    excused = start.from_detector[columns] & (weights > 1) & ~active
    excused &= against(rate, read, ones)[:, 0] < _ASSOCIATED
    weights = np.where(excused, 1, weights)
    suspect = start.alpha * weights > _SUSPECT_CORRELATION * np.sqrt(rate * (1 - rate))
    suspect &= weights > 1

    alone, pairs = against(risk, read, ones)[:, 0], against(risk, read, read)
    alone[excused] = pairs[excused, excused] = 0
    chance = np.sqrt(2 * np.log(len(columns) + 1))  # about the largest of so many normal draws
    paired = pairs[:, ~suspect].max(axis=1, initial=0) - np.sqrt(2) * chance
    evidence = np.maximum(alone - chance, paired)
    # The lasso's coefficients in standard errors, which its own residual no longer shows.
    information = len(start.y) * sample.weight @ (risk * (1 - risk))
    weighed = importance[columns] * np.sqrt(information)
    chosen = np.flatnonzero((weighed > 1) | ((evidence > 0) & (active | ~suspect)))
    evidence = evidence.clip(0) + weighed
    chosen = chosen[np.argsort(-evidence[chosen], kind="stable")[:max_columns]]
    appeals = np.flatnonzero(suspect & ~active & start.from_detector[columns] & (paired > 0))
    appeals = appeals[np.argsort(-paired[appeals], kind="stable")[:_APPEALS]]
    return Screened(columns, block, weights, suspect, len(columns)).only(np.append(chosen, appeals))
