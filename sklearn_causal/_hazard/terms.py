"""The search for curves, thresholds and products that the linear hazard would miss."""

from itertools import combinations

import numpy as np

from .._events import Events, aalen_johansen
from .._regression import Term, columns_in, fit_regression
from .._typing import Floats, Indices, Mask

_MIN_EVENTS = 10
_SURFACE_COLUMNS, _RAMPS_ALONE, _RAMPS_IN_PAIRS = 4, 10, 4


def martingale_residuals(events: Events, in_arm: Mask) -> Floats:
    """Return, as (n, causes), each subject's events less those that their arm's curve expects."""
    residuals = np.full((len(events.cause), events.n_causes), np.nan)
    for cause, column in enumerate(residuals.T, 1):
        for rows in in_arm[in_arm.any(1)]:
            own = Events(1 * (events.cause[rows] == cause), events.duration[rows])
            free = aalen_johansen(own, own.duration)[0]
            column[rows] = own.cause + np.log(np.maximum(free, 1 / len(free)))
    return residuals


def find_terms(
    inputs: Floats, events: Events, in_arm: Mask, categories: Indices, groups: Indices | None
) -> list[Term]:
    """Select the terms that predict any cause's residuals. ``in_arm`` is (arms, n)."""
    common = np.bincount(events.cause)[1:] >= _MIN_EVENTS
    return [
        term
        for residuals in martingale_residuals(events, in_arm).T[common]
        for term in fit_regression(inputs, residuals, categories=categories, groups=groups).chosen
    ]


def find_modifiers(
    inputs: Floats,
    counts: Floats,
    expected: Floats,
    controls: Floats,
    slopes: Floats,
    categories: Indices,
    groups: Indices | None,
) -> list[Term]:
    """Select the terms that change the treatment's effect, from the residuals of a first fit.

    ``counts`` and ``expected`` are the (n, causes) events. ``slopes`` is (controls, n, causes): the
    log hazard ratios that the fit has already given to each record.
    """
    terms = []
    for k in np.flatnonzero(np.count_nonzero(counts, axis=0) >= _MIN_EVENTS):
        for control, slope in zip(controls.T, slopes[..., k], strict=True):
            centred = control - np.average(control, weights=expected[:, k])
            information = expected[:, k] * centred**2 + 1e-300
            # The fit's lines are put back, since what they leave of a threshold is hard to see.
            varying = slope - np.average(slope, weights=information)
            scores = (counts - expected)[:, k] * centred + information * varying
            terms += fit_regression(inputs, scores, categories=categories, groups=groups).chosen
    return terms


def surface(terms: list[Term], inputs: Floats) -> list[Term]:
    """Return ramps in the first columns of the terms, alone and in pairs.

    A selected term has only about the right shape. With these beside it, the posterior allows for
    the shapes that the data cannot tell from it.
    """

    def ramps(column: int, count: int) -> list[Term]:
        shares = np.linspace(0.02, 0.98, count + 1)
        knots = np.unique(np.quantile(inputs[:, column].round(9), shares, method="lower"))
        return [[(column, knots[k : k + 2], np.array([-1.0, 1.0]))] for k in range(len(knots) - 1)]

    used = list(dict.fromkeys(j for term in terms for j in columns_in(term)))[:_SURFACE_COLUMNS]
    pairs = combinations([ramps(j, _RAMPS_IN_PAIRS) for j in used], 2)
    products = [one + other for first, second in pairs for one in first for other in second]
    return [term for j in used for term in ramps(j, _RAMPS_ALONE)] + products
