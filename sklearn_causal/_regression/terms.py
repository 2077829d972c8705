"""The terms of a regression: products of piecewise linear functions of columns, or of indices."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtr

from .._typing import Floats

# A column, and the knots x and f(x) of a piecewise linear function that is constant beyond them.
# In place of the column's number there may be an index: a list of terms, to be summed.
Factor = tuple[Any, Floats, Floats]
Term = list[Factor]

_NORMAL_SCORES = np.linspace(-3, 3, 25)
_CUTS = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98])
_FINE_CUTS = 40


def evaluate(terms: list[Term], inputs: Floats) -> Floats:
    """Return the (n, n_terms) values of the terms."""
    values = np.ones((len(terms), len(inputs)))
    for row, term in zip(values, terms, strict=True):
        for column, x, f in term:
            row *= np.interp(_argument(column, inputs), x, f)
    return values.T


def _argument(column: Any, inputs: Floats) -> Floats:
    if isinstance(column, list):
        return evaluate(column, inputs).sum(axis=1)
    return inputs[:, column]


def is_index(factor: Factor) -> bool:
    """Tell whether a factor is a function of several columns."""
    return isinstance(factor[0], list)


def factors_in(term: Term) -> list[Factor]:
    """List a term's functions of single columns, with those inside its indices."""
    found = []
    for factor in term:
        found += (
            [f for part in factor[0] for f in factors_in(part)] if is_index(factor) else [factor]
        )
    return found


def columns_in(term: Term) -> list[int]:
    """List the columns that a term depends on."""
    return [factor[0] for factor in factors_in(term)]


def line(column: int, ordered: Floats) -> Factor:
    """Return the factor that standardises a column, given its sorted values."""
    ends = ordered[[0, -1]]
    # An indicator is only centred: scaling would make the values of a rare one huge.
    two_valued = np.all((ordered == ends[0]) | (ordered == ends[1]))
    return column, ends, (ends - ordered.mean()) / (np.ptp(ends) if two_valued else ordered.std())


def normal_score(column: int, ordered: Floats) -> Factor:
    """Return the map from a column to normal scores, which removes skew and bounds outliers."""
    places = np.rint(ndtr(_NORMAL_SCORES) * (len(ordered) - 1)).astype(int)
    x, tie = np.unique(ordered[places], return_inverse=True)
    density = np.exp(-(_NORMAL_SCORES**2) / 2)
    return column, x, np.bincount(tie, density * _NORMAL_SCORES) / np.bincount(tie, density)


def cut_points(ordered: Floats, shares: Floats = _CUTS) -> Floats:
    """Return points between neighbouring values, with about these shares of rows below them."""
    at = ordered[(shares * (len(ordered) - 1)).astype(int)]
    # A run of equal values is cut at both of its ends.
    first, last = np.searchsorted(ordered, at), np.searchsorted(ordered, at, "right")
    above = np.unique(np.append(last, first[last - first > 1]))
    above = above[(above > 0) & (above < len(ordered))]
    return (ordered[above - 1] + ordered[above]) / 2


def step(column: int, cut: float, levels: tuple[float, float] = (0, 1)) -> Factor:
    """Return a function of a column that jumps from one level to the other at ``cut``."""
    return column, np.array([cut, math.nextafter(cut + 1e-12, math.inf)]), np.array(levels, float)


def is_step(factor: Factor) -> bool:
    """Tell whether a factor is a step function."""
    x = factor[1]
    return len(x) == 2 and x[1] - x[0] < 1e-9 * max(1, abs(x[0]))


def shapes(column: int, ordered: Floats, in_product: bool) -> list[Factor]:
    """List the functions of a column to try: its line, its normal score, then all others."""
    straight, score = line(column, ordered), normal_score(column, ordered)
    cuts, (low, high), spread = cut_points(ordered), straight[1], ordered.std()
    # As main effects these are equivalent. In a product, they switch the other factors on above
    # the cut, switch them on below it, or reverse their sign at it.
    kinds = [(0, 1), (1, 0), (-1, 1)] if in_product else [(0, 1)]
    others = [step(column, cut, levels) for levels in kinds for cut in cuts]
    if len(cuts) < 2:
        return [straight, *(others if in_product else [])]
    # A parabola in the normal score, a hinge to either side of each cut, and ramps between cuts.
    others.append((column, score[1], (score[2] ** 2 - 1) / 2))
    for cut in cuts[1:-1]:
        others.append((column, np.array([cut, high]), np.array([0, (high - cut) / spread])))
        others.append((column, np.array([low, cut]), np.array([(cut - low) / spread, 0])))
    others += [(column, cuts[[k, k + 2]], np.array([0.0, 1.0])) for k in range(len(cuts) - 2)]
    return [straight, score, *others]


def finer_steps(factor: Factor, ordered: Floats) -> list[Factor]:
    """List steps around a step, since a threshold is seldom at one of the first cuts tried."""
    column, x, f = factor
    if not is_step(factor):
        return []
    share = np.searchsorted(ordered, x[0]) / len(ordered)
    around = np.clip(share + np.linspace(-0.06, 0.06, _FINE_CUTS), _CUTS[0] / 2, 1 - _CUTS[0] / 2)
    return [step(column, cut, (f[0], f[1])) for cut in cut_points(ordered, around)]


def products(first: Floats, second: Floats) -> Floats:
    """Multiply each column of one table by each of another."""
    return (first[..., None] * second[..., None, :]).reshape(*first.shape[:-1], -1)
