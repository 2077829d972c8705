"""Forecasts at times and doses that lie in a gap, from the forecasts around it."""

from collections.abc import Sequence

import numpy as np

from ..._cohort.splines import spline_weights
from ..._typing import Floats, Indices, Mask
from .._gaps import Bridge, any_in_gap, bridge, skipped_visit, unseen_variance
from .._latent_model import LatentModel
from .blend import Blend

_ROUGH = 0.4  # set on the peaks of benchmarks/trajectories_simulated.py


def across_time_gaps(
    latent: LatentModel,
    course: Floats,
    origin: Floats,
    arm: Indices,
    times: Floats,
    splines: Floats,
    outcome: int,
) -> tuple[Floats, Floats, Floats]:
    """Return the mean at (n, times), its seven errors between visits, and the unseen variance.

    ``course`` is the mean at the knots, and ``origin`` the value at time zero. ``times`` may
    be one row for all subjects, and ``splines`` are the knots' weights at them.
    """

    def values(rows: slice | Mask, at: Floats, weights: Floats | None = None) -> Floats:
        if weights is None:
            weights = spline_weights(latent.grid.position(at), course.shape[1])
        later = np.einsum("n...k,nk->n...", weights, course[rows])
        return np.where(at.T > 0, later.T, origin[rows]).T

    smooth = mean = values(slice(None), times, splines)
    everyone = latent.support.times[outcome]
    if any_in_gap(everyone, times):
        over = bridge(everyone, times)
        # Between evenly spaced visits a spline is the better guess, and over a long gap a line.
        straight = np.sum(over.straight * values(slice(None), over.at), axis=-1)
        mean = smooth + over.excess.max(0) * (straight - smooth)
    errors, unseen = np.zeros((7, *mean.shape)), np.zeros(mean.shape)
    for one in np.bincount(arm).nonzero()[0]:
        rows, gaps = arm == one, latent.support.times_by_arm[outcome][one]
        if any_in_gap(gaps, own := times[rows] if len(times) > 1 else times):
            over = bridge(gaps, own)
            around = values(rows, over.at)
            errors[0, rows] = np.sum(over.straight * around, axis=-1) - smooth[rows]
            # A gap that holds another arm's visit is at least two of the study's steps wide.
            excess = np.maximum(over.excess, skipped_visit(gaps, everyone, own) / 2)
            bends = np.sum(over.bends * around, axis=-1)
            errors[1:3, rows] = before, after = excess * bends
            # A course that bends the same way at both edges hides a peak, and both errors add up.
            errors[3, rows] = before - after
            # Even visits tell a spline of a steady bend. Where the bend changes between one visit
            # and the next, the course turns faster than they can show.
            errors[4, rows] = _ROUGH * bends.sum(0)
            # The top of a narrow peak bends alike at both edges, and shows only a step further out.
            further = np.clip(2 * over.at[..., ::3] - over.at[..., 1:3], 0, gaps.scale)
            at = np.concatenate([further[..., :1], over.at, further[..., 1:]], axis=-1)
            errors[5:, rows] = _ROUGH * over.sizes * _change_of_bend(at, values(rows, at))
            # The wider a gap is against the steps beside it, the less its edges tell of its middle.
            unseen[rows] = (1 + excess.sum(0)) * unseen_variance(gaps, own)
    return mean, errors, unseen


def _change_of_bend(at: Floats, values: Floats) -> Floats:
    """Return how much more a curve bends at each edge of a gap than one step before that edge.

    The curve has ``values`` ``at`` six points, of which the middle two are the edges. The change
    is 0 on a side where the data end before the sixth point.
    """
    steps = np.diff(at)
    change = np.diff(np.diff(values) / np.where(steps > 0, steps, np.nan), n=2)
    return np.nan_to_num(np.moveaxis(change[..., ::2], -1, 0))


def straight_line(over: Bridge, around: Sequence[Floats]) -> Floats:
    """Join values of (..., n, times) at the four doses ``over.at``, for the dose between them."""
    return np.sum(np.stack(around, axis=-1) * over.straight[:, None], axis=-1)


def across_dose_gaps(over: Bridge, around: tuple[Blend, ...]) -> Blend:
    """Join the forecasts at the four doses ``over.at`` into one for the dose between them."""
    straight = Blend(*(straight_line(over, field) for field in zip(*around, strict=True)))
    bends = np.sum(np.stack([one.mean for one in around], -1) * over.bends[:, :, None], axis=-1)
    return straight._replace(between_doses=np.sum(bends**2, axis=0))
