"""Let the subjects who stayed speak for those who left, given what was seen before they left.

Going back from a visit, each stage replaces a residual ``z`` that only those who stayed have by
``q + stayed / p * (z - q)``, which all who were present before have. Here ``p`` is the chance of
staying and ``q`` the regression of ``z`` on the past. The mean is right if either is.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from .._tabular.arms import MIN_ODDS
from ._chances import left_out_chance, standardise
from ._frames import Floats, Mask

# Earlier outcomes are the likeliest reasons to leave, so the ridge penalty falls less on them.
_PAST_SCALE = 3.0
_MIN_TO_REGRESS = 10


def _past(values: Floats, residuals: Floats, stage: int) -> Floats:
    """Sum up the stages before this one: the last value and residual, their mean, and a gap."""
    if not stage:
        return np.empty((len(values), 0))
    seen = ~np.isnan(residuals[:, :stage])
    last = stage - 1 - seen[:, ::-1].argmax(axis=1, keepdims=True)
    value, residual = (np.take_along_axis(a, last, axis=1)[:, 0] for a in (values, residuals))
    mean = np.nansum(residuals[:, :stage], axis=1) / np.maximum(seen.sum(axis=1), 1)
    table = pd.DataFrame(np.hstack([value, residual, mean, ~seen[:, -1]]))
    return standardise(table.fillna(table.mean().fillna(0)).to_numpy())


def _fill(z: Floats, stayed: Mask, baseline: Floats, past: Floats) -> tuple[Floats, Mask]:
    """Extend the columns of z from those who stayed to all, and flag whom none resembles."""
    if stayed.all():
        return z, ~stayed
    chance = left_out_chance(np.hstack([baseline, _PAST_SCALE * past]), stayed)
    floor = MIN_ODDS * stayed.mean()
    weight = stayed / np.maximum(chance, floor)
    weight /= weight.mean()
    expected = np.tile(weight[stayed] @ z[stayed] / len(z), (len(z), 1))
    if past.shape[1] and stayed.sum() >= _MIN_TO_REGRESS:
        ridge = RidgeCV(np.logspace(-1, 5, 13), alpha_per_target=True)
        expected = ridge.fit(past[stayed], z[stayed]).predict(past).reshape(z.shape)
    filled = expected + weight[:, None] * np.where(stayed[:, None], z - expected, 0)
    return filled, chance < floor


def complete(baseline: Floats, values: Floats, residuals: Floats) -> tuple[Floats, Mask]:
    """Return residuals without gaps, whose mean is what it would be had nobody missed a visit.

    Parameters
    ----------
    baseline : ndarray of shape (n, n_features)
        One arm's subjects at time zero, standardised.
    values, residuals : ndarray of shape (n, n_stages, n_outcomes)
        The outcomes, and the outcome model's errors; NaN where not measured.

    Returns
    -------
    filled : ndarray shaped like `residuals`
        NaN only where nobody was measured.
    lost : ndarray shaped like `residuals`
        True where subjects like this one were hardly ever measured.
    """
    measured = ~np.isnan(residuals)
    staying = measured.sum(axis=2)[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
    filled, lost = np.full(residuals.shape, np.nan), np.zeros(residuals.shape, dtype=bool)
    later = np.zeros(residuals.shape[1:], dtype=bool)
    for stage in np.flatnonzero(staying.any(axis=0))[::-1]:
        rows = np.flatnonzero(staying[:, stage - 1]) if stage else np.arange(len(values))
        known = baseline[rows], _past(values[rows], residuals[rows], stage)
        if later.any():
            cells = (rows[:, None], *np.nonzero(later))
            filled[cells], unlike = _fill(filled[cells], staying[rows, stage], *known)
            lost[cells] |= unlike[:, None]
        for k in np.flatnonzero(measured[:, stage].any(axis=0)):
            own, unlike = _fill(residuals[rows, stage, k, None], measured[rows, stage, k], *known)
            filled[rows, stage, k], lost[rows, stage, k], later[stage, k] = own[:, 0], unlike, True
    return filled, lost
