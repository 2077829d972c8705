"""Sequential augmented inverse probability weighting for dropout.

Going back from a visit, each stage replaces a residual ``z`` that only those who stayed have by
``q + stayed / p * (z - q)``, which all who were present before have. Here ``p`` is the propensity
to stay and ``q`` the regression of ``z`` on the past. The mean is right if either is.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from .._cohort.order import renumbered
from .._propensity import MIN_RATIO
from .._regression import fit_regression
from .._typing import Floats, Indices, Mask

_MIN_EVENTS = 5
_MIN_TO_REGRESS = 10


class Arm(NamedTuple):
    """One arm's subjects at time zero, as :func:`fit_regression` takes them."""

    inputs: Floats
    categories: Indices
    groups: Indices | None


def _past(values: Floats, residuals: Floats, stage: int) -> Floats:
    """Sum up the stages before this one: the last value and residual, their mean, and a gap."""
    if not stage:
        return np.empty((len(values), 0))
    seen = ~np.isnan(residuals[:, :stage])
    last = stage - 1 - seen[:, ::-1].argmax(axis=1, keepdims=True)
    value, residual = (np.take_along_axis(a, last, axis=1)[:, 0] for a in (values, residuals))
    mean = np.nansum(residuals[:, :stage], axis=1) / np.maximum(seen.sum(axis=1), 1)
    table = pd.DataFrame(np.hstack([value, residual, mean, ~seen[:, -1]]))
    return np.clip(scale(table.fillna(table.mean().fillna(0)).to_numpy()), -6, 6)


def _staying(stayed: Mask, arm: Arm, past: Floats) -> Floats:
    """Return each subject's propensity to stay, from a fit to the others."""
    if min(stayed.sum(), np.sum(~stayed)) < _MIN_EVENTS:
        return np.full(len(stayed), stayed.mean())
    fit = fit_regression(
        np.hstack([arm.inputs, past]),
        stayed.astype(float),
        binary=True,
        categories=arm.categories,
        groups=arm.groups,
    )
    return expit(fit.held_out)


def _fill(
    z: Floats, expected: Floats, stayed: Mask, propensity: Floats, past: Floats
) -> tuple[Floats, Mask]:
    """Extend the columns of z from those who stayed to all, and flag whom none resembles.

    ``expected`` holds the predictions of which z are the residuals.
    """
    if stayed.all():
        return z, ~stayed
    floor = MIN_RATIO * stayed.mean()
    weight = stayed / np.maximum(propensity, floor)
    weight /= weight.mean()
    fitted = np.tile(weight[stayed] @ z[stayed] / len(z), (len(z), 1))
    if past.shape[1] and stayed.sum() >= _MIN_TO_REGRESS:
        # The prediction is a predictor too, since it was fitted to those who stayed.
        ridge = RidgeCV(np.logspace(-1, 5, 13))
        for j, column in enumerate(z.T):
            table = np.column_stack([past, scale(expected[:, j])])
            fitted[:, j] = ridge.fit(table[stayed], column[stayed]).predict(table)
    return fitted + weight[:, None] * np.where(stayed[:, None], z - fitted, 0), propensity < floor


def complete(arm: Arm, values: Floats, predicted: Floats) -> tuple[Floats, Mask]:
    """Return residuals without gaps, whose mean is what it would be had nobody missed a visit.

    Parameters
    ----------
    arm : Arm
    values, predicted : ndarray of shape (n, n_stages, n_outcomes)
        The outcomes, NaN where not measured, and the outcome model's predictions of them.

    Returns
    -------
    filled : ndarray shaped like `values`
        NaN only where nobody was measured.
    lost : ndarray shaped like `values`
        True where subjects like this one were hardly ever measured.
    """
    residuals = values - predicted
    measured = ~np.isnan(residuals)
    staying = measured.sum(axis=2)[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
    filled, lost = np.full(residuals.shape, np.nan), np.zeros(residuals.shape, dtype=bool)
    later = np.zeros(residuals.shape[1:], dtype=bool)
    for stage in np.flatnonzero(staying.any(axis=0))[::-1]:
        rows = np.flatnonzero(staying[:, stage - 1]) if stage else np.arange(len(values))
        present = Arm(arm.inputs[rows], arm.categories, renumbered(arm.groups, rows))
        past = _past(values[rows], residuals[rows], stage)
        # Later residuals are known for all who stay, and this stage's for all who are measured.
        patterns = np.column_stack([staying[rows, stage], measured[rows, stage]])
        distinct, pattern = np.unique(patterns, axis=1, return_inverse=True)
        propensities = [_staying(stayed, present, past) for stayed in distinct.T]
        filled[:, stage] = residuals[:, stage]
        steps: list[Any] = [np.nonzero(later), *(([stage], [k]) for k in range(len(later.T)))]
        for places, stayed, k in zip(steps, patterns.T, pattern.ravel(), strict=True):
            if len(places[0]) and stayed.any():
                cells = (rows[:, None], *places)
                filled[cells], unlike = _fill(
                    filled[cells], predicted[cells], stayed, propensities[k], past
                )
                lost[cells] |= unlike[:, None]
                later[places] = True
    return filled, lost
