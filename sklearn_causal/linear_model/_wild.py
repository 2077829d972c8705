"""Keeps a few wild values of a measurement from deciding a least-squares fit."""

import warnings

import numpy as np

from .._typing import Floats, Indices, Mask
from .._validation import TrainingData, is_usual_code
from ._alpha import alpha_for_noise
from ._solver.design import Design, make_design
from ._solver.least_squares import LeastSquaresSolver

# How many times as far from the median as all the rest a wild value lies: where the rest have a
# light tail, where they have a heavy one and it looks like a code, and at most.
LEAST_GAP, CODE_GAP, MOST_GAP = 4, 15, 300
N_TAIL = 15  # the values that show how heavy it is
# A value beyond this smaller gap may well be real, so it stays unless it hides a clear column.
DOUBTFUL_GAP = 3
CLEAR = 0.5  # a standardised coefficient, in multiples of the automatic alpha
LOST = 0.25  # a column is hidden if less than this share of its coefficient is left
_TRIAL = 1e-4, 100  # the tolerance and the most steps of the fits that show it
_ADVICE = (
    "If they are errors or mean missing, drop those rows; if they are real, cap them or model the "
    "logarithm of y."
)


def wild_excess(data: TrainingData, design: Design, tol: float) -> Floats | None:
    """Refuse values of y far beyond all others. Return what to take off y if nearer ones do harm.

    Those are capped, which steadies the slopes whether they are real or not. What they lose is
    shared among all rows, since the mean must count them if they are real.
    """
    y, used = data.labels[0], design.weight > 0
    middle = used.sum() // 2
    distance = np.abs(y - np.partition(y[used], middle)[middle]) * used
    ranked = np.sort(distance[distance > 0])[::-1]

    def described(wild: Mask) -> str:
        row, ordinary = distance.argmax(), y[~wild & used]
        return (
            f"y has {wild.sum():,} wild value(s), such as {y[row]:g} at position {row}, while the "
            f"rest lie from {ordinary.min():g} to {ordinary.max():g}."
        )

    wild = distance > _edge_of_tail(y, distance, ranked)
    if wild.any() and (is_usual_code(y[wild]).all() or not _marked_by_a_column(wild, design)):
        raise ValueError(f"{described(wild)} They would decide the whole fit. {_ADVICE}")
    few = ranked[: min(1 + max(len(y) // 20, 3), max(len(ranked) - N_TAIL, 0))]
    gaps = np.flatnonzero(few[:-1] > DOUBTFUL_GAP * few[1:])
    if len(gaps) == 0:
        return None
    wild = distance >= few[gaps[-1]]
    without = make_design(data.X, data.weight * ~wild, tol)
    if len(hidden := _hidden_columns(data, design, without)) == 0:
        return None
    harm = f"{described(wild)} They would hide the clear link with {data.names[hidden[0]]!r}"
    if _look_like_codes(y[wild]):
        raise ValueError(f"{harm}. {_ADVICE}")
    warnings.warn(
        f"{harm}, so the slopes are fitted with them capped. The mean prediction counts them in "
        "full: if they are errors, drop those rows.",
        UserWarning,
        stacklevel=2,
    )
    excess = y - y.clip(y[~wild & used].min(), y[~wild & used].max())
    return excess - np.average(excess, weights=design.weight)


def _look_like_codes(values: Floats) -> bool:
    return bool(is_usual_code(values).any() or 2 * len(np.unique(values)) < len(values))


def _marked_by_a_column(rows: Mask, design: Design) -> bool:
    """Tell whether some column says which rows these are."""
    weight, n = design.weight, len(rows)
    centred = rows - weight @ rows / n
    products = design.dots(np.arange(len(design.std)), weight * centred)
    correlation = np.abs(products).max() / np.sqrt(n * (weight @ centred**2))
    return bool(rows.sum() >= 3 and correlation >= 0.5)  # some rare code would mark one or two rows


def _hidden_columns(data: TrainingData, design: Design, without: Design) -> Indices:
    """Return the columns that a plain lasso clearly keeps ``without`` some rows, but not with."""

    def fit(design: Design) -> tuple[Floats, float]:
        solver = LeastSquaresSolver(design, data.labels[0])
        cost = np.where(design.std > 0, design.std, np.inf)
        alpha = alpha_for_noise(solver, cost, data.counts, len(cost), *_TRIAL)
        return solver.solve(np.array([alpha]), cost, *_TRIAL).coef[0], alpha

    (coef, alpha), (pulled, _) = fit(without), fit(design)
    clear = np.abs(coef) * without.std > CLEAR * alpha
    return np.flatnonzero(clear & (pulled * np.sign(coef) < LOST * np.abs(coef)))


def _edge_of_tail(y: Floats, distance: Floats, ranked: Floats) -> float:
    """Return the first of the falling distances below a gap that their tail cannot account for."""
    for k in 1 + np.flatnonzero(ranked[:-1] > LEAST_GAP * ranked[1:]):
        top, rest = ranked[:k], ranked[k:]
        # Only a code such as 999 can fill many rows and still be wild.
        most = len(y) / (2 if len(np.unique(top)) <= 3 else 20)
        if len(rest) <= N_TAIL or k > max(most, 3):
            break
        # Hill's estimate: the k-th gap between a tail's logarithms is about heaviness / k.
        heaviness = np.log(rest[:N_TAIL] / rest[N_TAIL]).mean()
        if len(np.unique(rest)) < 5:
            needed = np.log(CODE_GAP)
        elif _look_like_codes(y[distance > rest[0]]):
            needed = min(8 * heaviness / k, np.log(CODE_GAP))
        else:  # values that lie far from each other too are a tail of their own
            needed = min(8 * max(heaviness, np.log(top / top[-1]).mean()) / k, np.log(MOST_GAP))
        if np.log(top[-1] / rest[0]) > needed:
            return float(rest[0])
    return np.inf
