"""The search for curves, thresholds and products that the linear hazard would miss."""

import numpy as np

from .._events import Events, aalen_johansen
from .._regression import Term, fit_regression
from .._typing import Floats, Indices, Mask

_MIN_EVENTS = 10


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
