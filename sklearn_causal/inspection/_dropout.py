"""Sequential augmented inverse-probability weighting for dropout.

A stage is a visit, or a window of time. Let ``z`` be an outcome's residual at stage T, and
``R_t`` be 1 for a subject who stayed until stage t (at T itself, who was measured). Going back
from t = T to the first stage, each step replaces ``z``, for all who stayed until t - 1, by::

    z <- q_t + R_t / p_t * (z - q_t)

Here ``p_t = P(R_t = 1 | X, past)`` is the propensity to stay, and ``q_t = E[z | R_t = 1, past]``
a ridge regression. In the end every subject has a ``z``. If dropout is at random given X and the
past, and either p or q is right at each stage, its mean is what it would be without dropout.

Survey weights enter both models as a covariate (Little and Vartivarian 2003), since the strata that
set them may also differ in who leaves.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from .._baseline import Baseline
from .._cohort.order import renumbered
from .._propensity import MIN_RATIO
from .._regression import fit_regression
from .._typing import Floats, Indices, Mask
from ._outcome_model import at_surveyed_level
from ._study import Study

_MIN_EVENTS = 5  # with fewer who stay, or who leave, p is the same for all
_MIN_TO_REGRESS = 10  # with fewer who stay, q is the same for all


def _summarise_past(values: Floats, residuals: Floats, stage: int) -> Floats:
    """Return each outcome's last value and residual, mean residual, and whether it was missed."""
    if not stage:
        return np.empty((len(values), 0))
    seen = ~np.isnan(residuals[:, :stage])
    last = stage - 1 - seen[:, ::-1].argmax(axis=1, keepdims=True)
    value, residual = (np.take_along_axis(a, last, axis=1)[:, 0] for a in (values, residuals))
    mean = np.nansum(residuals[:, :stage], axis=1) / np.maximum(seen.sum(axis=1), 1)
    table = pd.DataFrame(np.hstack([value, residual, mean, ~seen[:, -1]]))
    return np.clip(scale(table.fillna(table.mean().fillna(0)).to_numpy()), -6, 6)


def _like_the_stayers(values: Floats, residuals: Floats, stayed: Mask) -> tuple[Floats, Floats]:
    """Give everybody the stayers' earlier value, where hardly any of those had another.

    If every "yes" ends follow-up, nothing shows what follows one, and q must not guess a slope.
    """
    usual = pd.DataFrame(values[stayed].reshape(stayed.sum(), -1)).median().to_numpy()
    change = np.nan_to_num(usual.reshape(values.shape[1:]) - values)
    change *= np.count_nonzero(change[stayed], axis=0) < min(_MIN_EVENTS, stayed.sum() / 10)
    return values + change, residuals + change


def _propensity_to_stay(stayed: Mask, past: Floats, baseline: Baseline, rows: Indices) -> Floats:
    """Return p for these rows of the cohort, each from a fit that leaves it out."""
    if min(stayed.sum(), np.sum(~stayed)) < _MIN_EVENTS:
        return np.full(len(stayed), stayed.mean())
    fit = fit_regression(
        np.hstack([baseline.covariates.table[rows], past]),
        stayed.astype(float),
        binary=True,
        categories=baseline.categories,
        groups=renumbered(baseline.groups, rows),
    )
    return expit(fit.held_out)


def _with_survey(
    stayed: Mask, past: Floats, baseline: Baseline, rows: Indices, survey: Floats
) -> tuple[Floats, Floats]:
    """Return p in the surveyed population, and the regressors of q."""
    if stayed.all() or not stayed.any() or not np.ptp(survey):
        return _propensity_to_stay(stayed, past, baseline, rows), past
    # A weight that hardly any who stayed have was set by leaving, so it cannot be a cause of it.
    lighter, heavier = survey < survey[stayed].min(), survey > survey[stayed].max()
    if np.mean((lighter | heavier)[~stayed]) < 0.5:
        past = np.column_stack([past, scale(np.log(survey))])
    propensity = _propensity_to_stay(stayed, past, baseline, rows)
    return at_surveyed_level(propensity, stayed.astype(float), survey), past


def _step_back(
    z: Floats, predicted: Floats, stayed: Mask, survey: Floats, propensity: Floats, past: Floats
) -> tuple[Floats, Mask]:
    """Return ``q + R / p * (z - q)`` for each column of z, and whose p is too low to weight by."""
    if stayed.all():
        return z, ~stayed
    survey = survey / survey.mean()
    floor = MIN_RATIO * np.mean(survey * stayed)
    weight = stayed / np.maximum(propensity, floor)
    weight /= np.mean(survey * weight)
    q = np.tile((survey * weight)[stayed] @ z[stayed] / len(z), (len(z), 1))
    if past.shape[1] and stayed.sum() >= _MIN_TO_REGRESS:
        ridge = RidgeCV(np.logspace(-1, 5, 13))
        for j, (residual, mean) in enumerate(zip(z[stayed].T, predicted[stayed].T, strict=True)):
            # The outcome model saw only those who stayed, so its errors can vary with its
            # prediction, which is therefore a regressor too. But a leave-one-out prediction with
            # no signal falls as the subject's own outcome rises, and would leak that outcome.
            has_signal = np.cov(mean, mean + residual)[0, 1] > 0
            table = np.column_stack([past, scale(predicted[:, j])]) if has_signal else past
            q[:, j] = ridge.fit(table[stayed], residual, survey[stayed]).predict(table)
    return q + weight[:, None] * np.where(stayed[:, None], z - q, 0), propensity < floor


def _adjust_one_arm(
    values: Floats, predicted: Floats, study: Study, arm_rows: Indices
) -> tuple[Floats, Mask]:
    """Return z, and where subjects like this one were hardly ever measured.

    The arrays have the shape (len(arm_rows), n_stages, n_outcomes). z is NaN only where nobody
    was measured.
    """
    residuals = values - predicted
    measured = ~np.isnan(residuals)
    if measured.all():
        return residuals, ~measured
    # A subject who misses a stage but is measured at a later one has stayed.
    stays = measured.sum(axis=2)[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
    z, unsupported = residuals.copy(), np.zeros(residuals.shape, dtype=bool)
    later = np.zeros(residuals.shape[1:], dtype=bool)  # the targets that have had their first step
    for stage in np.flatnonzero(stays.any(axis=0))[::-1]:
        rows = np.flatnonzero(stays[:, stage - 1]) if stage else np.arange(len(values))
        past = _summarise_past(values[rows], residuals[rows], stage)
        # One step serves all later targets, whose z is known for all who stay. Each outcome of
        # this stage takes another, since its z is known only for those who were measured.
        steps: list[Any] = [np.nonzero(later), *(([stage], [k]) for k in range(len(later.T)))]
        known = np.column_stack([stays[rows, stage], measured[rows, stage]])
        patterns, pattern = np.unique(known, axis=1, return_inverse=True)
        survey = study.survey[arm_rows[rows]]
        fits = [
            _with_survey(one, past, study.baseline, arm_rows[rows], survey) for one in patterns.T
        ]
        for targets, stayed, k in zip(steps, known.T, pattern.ravel(), strict=True):
            if len(targets[0]) and stayed.any():
                cells = (rows[:, None], *targets)
                propensity, regressors = fits[k]
                alike = _like_the_stayers(values[rows], residuals[rows], stayed)
                table = np.hstack([_summarise_past(*alike, stage), regressors[:, past.shape[1] :]])
                z[cells], too_low = _step_back(
                    z[cells], predicted[cells], stayed, survey, propensity, table
                )
                unsupported[cells] |= too_low[:, None]
                later[targets] = True
    return z, unsupported


def adjust_for_dropout(study: Study, predicted: Floats) -> tuple[Floats, Mask]:
    """Return residuals without gaps, and where they are extrapolated.

    The residuals are 0 outside their arm. Like ``predicted``, both have the shape
    (2, n, n_targets).
    """
    residuals, extrapolated = np.zeros(predicted.shape), np.zeros(predicted.shape, dtype=bool)
    retimed = study.usable_values + (
        0 if study.targets.retiming is None else study.targets.retiming
    )
    for arm, rows in enumerate(map(np.flatnonzero, study.in_arm)):
        both = np.stack([retimed[rows], predicted[arm, rows]])
        for stages in study.targets.sequences:
            exists = stages >= 0
            values, means = np.where(exists, both[..., stages], np.nan)
            z, unsupported = _adjust_one_arm(values, means, study, rows)
            residuals[arm][np.ix_(rows, stages[exists])] = z[:, exists]
            extrapolated[arm][np.ix_(rows, stages[exists])] = unsupported[:, exists]
    return residuals, extrapolated
