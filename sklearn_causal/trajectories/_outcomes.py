"""The outcomes' own scales: knots in time, a mean course, and a spread."""

from typing import TypedDict

import numpy as np

from .._cohort.splines import basis, choose_knots, nearness, position
from .._typing import Floats

_MAX_AUTO_KNOTS = 16


class OutcomeScale(TypedDict):
    """What turns standardised forecasts at the knots into outcomes at any time."""

    knots: Floats
    mean: Floats  # (knots, outcomes)
    spread: Floats  # (outcomes,)
    span: Floats  # (2, outcomes): the first and last time measured
    fill: Floats  # (outcomes, knots, knots): interpolates knots at which it was never measured


def at_knots(values: Floats, positions: Floats, n_knots: int) -> tuple[Floats, Floats]:
    """Average (..., n, visits, outcomes) with gaps around each knot; also return the weights."""
    near = nearness(positions, n_knots).mT
    near = np.where(near > 1e-9, near, 0)
    weight = near @ ~np.isnan(values)
    return near @ np.nan_to_num(values) / np.maximum(weight, 1e-9), weight


def subject_means(y: Floats) -> Floats:
    """Average (n, visits, outcomes) over each subject's measured visits, less each visit's mean."""
    cells = np.ma.masked_invalid(y)
    return (cells - cells.mean(axis=0)).mean(axis=1).filled(np.nan)


def cohort_mean(values: Floats, positions: Floats, n_knots: int) -> tuple[Floats, Floats]:
    """Return the mean of (n, visits, outcomes) at each knot, and the matrices that fill it."""
    each, weight = at_knots(values, positions, n_knots)
    total, grid = weight.sum(0), np.arange(n_knots)
    fill = np.zeros((values.shape[2], n_knots, n_knots))
    for matrix, measured in zip(fill, (total > 0.25).T, strict=True):
        for knot, unit in zip(grid[measured], np.eye(measured.sum()), strict=True):
            matrix[:, knot] = np.interp(grid, grid[measured], unit)
    mean = np.sum(each * weight, axis=0) / np.maximum(total, 1e-9)
    return np.einsum("ojk,ko->jo", fill, mean), fill


def fit_outcome_scale(
    y: Floats, times: Floats, n_knots: int | None
) -> tuple[OutcomeScale, Floats, Floats]:
    """Return the scale of (n, visits, outcomes), the standardised outcomes and their positions."""
    seen = ~np.isnan(y)
    measured = times[seen.any(2)]
    most = n_knots or int(np.clip(np.sqrt(len(measured)) / 4, 4, _MAX_AUTO_KNOTS))
    knots = choose_knots(measured, most)
    positions = position(times, knots)
    mean, fill = cohort_mean(y, positions, len(knots))
    centred = y - basis(positions, len(knots)) @ mean
    spread = np.sqrt(np.nanmean(centred**2, axis=(0, 1))) + 1e-9 * np.abs(mean).max(0) + 1e-150
    when = np.where(seen, times[..., None], np.nan)
    span = np.stack([np.nanmin(when, axis=(0, 1)), np.nanmax(when, axis=(0, 1))])
    scale = OutcomeScale(knots=knots, mean=mean, spread=spread, span=span, fill=fill)
    return scale, centred / spread, positions
