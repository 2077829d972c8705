"""Imputation of missed visits, where earlier outcomes tell who will miss them.

A model of the measured outcomes describes the subjects who came back. If those who fared badly
left, it is too rosy. Given the earlier outcomes, though, leavers are like stayers (the outcomes
are missing at random), so each knot's residuals are regressed on the past, and filled in from it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._cohort.order import Indices, sum_by_group
from .._cohort.splines import Floats
from .._regression import fit_regression, predict

_FALSE_ALARM = 0.05  # imputing where there is no need only adds a little noise
_MIN_MEASURED = 10
_MAX_CONTROLS = 3  # with more, a treatment's own slopes must be found by the search for terms


class Imputation(NamedTuple):
    """Residuals at the knots, (n, knots, outcomes), without gaps."""

    expected: Floats
    drawn: Floats  # with the noise that a measurement would have had


def at_nearest_knot(residual: Floats, positions: Floats, n_knots: int) -> Floats:
    """Average (n, visits, outcomes) by the nearest knot; NaN where a subject has none there."""
    near = (np.rint(positions * (n_knots - 1))[:, None] == np.arange(n_knots)[:, None]) * 1.0
    count = near @ ~np.isnan(residual)
    return near @ np.nan_to_num(residual) / np.where(count > 0, count, np.nan)


def informative(residual: Floats, arm: Indices, groups: Indices | None) -> NDArray[np.bool_]:
    """Tell which outcomes are missed, in some arm, according to an earlier residual of any."""
    _, n_knots, n_outcomes = residual.shape
    last = np.zeros(residual.shape)
    for k in range(1, n_knots):
        last[:, k] = np.where(np.isnan(residual[:, k - 1]), last[:, k - 1], residual[:, k - 1])
    # All arms together too, for the power to see a weak cause of dropout that they share.
    cohorts = [arm == one for one in np.unique(arm)] + [arm >= 0] * bool(np.ptp(arm))
    bar, found = -ndtri(_FALSE_ALARM / (2 * len(cohorts) * n_outcomes)), []
    for missed in np.moveaxis(np.isnan(residual), 2, 0):
        z = []
        for rows in cohorts:
            scores = np.einsum("nk,nko->no", missed[rows] - missed[rows].mean(0), last[rows])
            scores = sum_by_group(scores, None if groups is None else groups[rows])
            z.append(scores.sum(0) / np.sqrt(np.sum(scores**2, axis=0) + 1e-12))
        found.append(np.abs(z).max() > bar)
    return np.array(found)


def _predictors(past: Floats, mean: Floats, k: int, controls: Floats) -> tuple[Floats, Floats]:
    """Return what best predicts outcome k at a knot, and the rest of the past.

    ``past`` holds the residuals before that knot, and ``mean`` the forecast up to and at it.
    """
    last, average = past[:, -1], past.mean(1)
    # The forecast is a predictor, since it is itself biased among those who stayed.
    own = np.column_stack([np.ones(len(past)), last[:, k], average[:, k], mean[:, -1, k]])
    by_treatment = (
        own[:, : 4 if controls.shape[1] <= _MAX_CONTROLS else 1, None] * controls[:, None]
    )
    others = np.hstack([last, average, last + mean[:, -2]])
    return np.hstack([own[:, 1:], by_treatment.reshape(len(past), -1)]), others


def impute(
    residual: Floats,
    mean: Floats,
    std: Floats,
    inputs: Floats,
    controls: Floats,
    groups: Indices | None,
    rng: np.random.Generator,
) -> Imputation:
    """Fill the gaps in ``residual``, one knot after another.

    ``residual`` and the forecast's ``mean`` and ``std`` are (n, knots, outcomes). ``inputs`` and
    ``controls`` are what was known at time zero, and the treatment.
    """
    filled = Imputation(np.nan_to_num(residual), np.nan_to_num(residual))
    for knot, k in np.ndindex(residual.shape[1:]):
        y, missed = residual[:, knot, k], np.isnan(residual[:, knot, k])
        if not missed.any() or np.sum(~missed) < _MIN_MEASURED:
            continue
        errors = y
        if knot:
            parts = [_predictors(one[:, :knot], mean[:, : knot + 1], k, controls) for one in filled]
            tables = [np.hstack([*part, inputs]) for part in parts]
            fit = fit_regression(tables[0], y, groups=groups, forced=range(parts[0][0].shape[1]))
            for one, table in zip(filled, tables, strict=True):
                one[missed, knot, k] = predict(fit.model, table[missed])
            errors = y - fit.held_out
        donors = rng.choice((errors / std[:, knot, k])[~missed], missed.sum())
        filled.drawn[missed, knot, k] += donors * std[missed, knot, k]
    return filled
