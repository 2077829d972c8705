"""Imputation of missed visits, where earlier outcomes tell who will miss them.

A model of the measured outcomes describes the subjects who came back. If those who fared badly
left, it is too rosy. Given the earlier outcomes, though, leavers are like stayers (the outcomes
are missing at random), so each visit's residuals are regressed on the past, and filled in from it.

That takes stayers with such a past. If every "yes" ends follow-up there are none, and the leavers
are filled in like those still followed: the forecast is then the risk of a first "yes".
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import ndtri

from ..._cohort.order import sum_by_group
from ..._parts import part
from ..._regression import fit_regression, predict
from ..._typing import Floats, Indices, Mask
from .linear import LinearModel

_FALSE_ALARM = 0.05  # imputing where there is no need only adds a little noise
_MIN_MEASURED = 10
_MAX_STAGES = 16
_MAX_CONTROLS = 3  # with more, a treatment's own slopes must be found by the search for terms
_FEW_ALIKE = 5.0  # measured subjects as unusual as the leavers, with whom half a slope is used


@part
class Dropout:
    """How one outcome differs between all subjects and those who were measured."""

    linear: LinearModel  # the difference in the mean
    widening: Floats  # (arms, knots): the ratio of the aleatoric variances
    doubt: Floats | None = None  # (arms, knots): the variance from the slopes that filled the gaps


class Imputation(NamedTuple):
    """Residuals of shape (n, stages, outcomes), with gaps only where few were measured."""

    expected: Floats
    drawn: Floats  # with the noise that a measurement would have had
    doubt: Floats  # (arms, stages, outcomes): the variance that the slopes leave in an arm's mean


def by_stage(values: Floats) -> Floats:
    """Average (n, visits, ...) over runs of visits, if they are many; NaN where all are NaN."""
    starts = np.unique(np.arange(_MAX_STAGES) * values.shape[1] // _MAX_STAGES)
    count = np.add.reduceat(1.0 * ~np.isnan(values), starts, axis=1)
    return np.add.reduceat(np.nan_to_num(values), starts, axis=1) / np.where(count, count, np.nan)


def informative(residual: Floats, arm: Indices, groups: Indices | None) -> Mask:
    """Tell which outcomes are missed, in some arm, according to an earlier residual of any."""
    _, n_stages, n_outcomes = residual.shape
    last = np.zeros(residual.shape)
    for k in range(1, n_stages):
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
    """Return what best predicts outcome k at a stage, and the rest of the past.

    ``past`` holds the residuals before that stage, and ``mean`` the forecast up to and at it.
    """
    past = np.nan_to_num(past)
    last, average = past[:, -1], past.mean(1)
    # The forecast is a predictor, since it is itself biased among those who stayed.
    own = np.column_stack([np.ones(len(past)), last[:, k], average[:, k], mean[:, -1, k]])
    by_treatment = (
        own[:, : 4 if controls.shape[1] <= _MAX_CONTROLS else 1, None] * controls[:, None]
    )
    others = np.hstack([last, average, last + mean[:, -2]])
    return np.hstack([own[:, 1:], by_treatment.reshape(len(past), -1)]), others


def _beyond(table: Floats, known: Floats, missed: Mask, arm: Indices) -> tuple[Floats, Floats]:
    """Find what the measured subjects cannot tell of the others' rows in ``table``.

    A slope may be carried past the measured values, but not along a direction in which they hardly
    vary, given what was ``known`` at time zero. Returns the map from ``[table, known]`` to the part
    to leave out, and the variance of each arm's mean as a multiple of the noise.
    """
    slopes = np.linalg.lstsq(known[~missed], table[~missed], rcond=1e-8)[0]
    news = table - known @ slopes
    measured = news[~missed].T @ news[~missed]
    total = measured + _FEW_ALIKE * news[missed].T @ news[missed] / missed.sum()
    total += 1e-10 * (1 + np.trace(total)) * np.eye(len(total))
    share, axes = eigh(measured, total)
    trust = share**2 / (share**2 + (1 - share) ** 2)
    means = np.eye(arm.max() + 1)[arm[missed]].T @ news[missed] / np.bincount(arm).clip(1)[:, None]
    beyond = np.vstack([np.eye(len(total)), -slopes]) @ axes * (1 - trust) @ axes.T @ total
    return beyond, (means @ axes) ** 2 @ (trust**2 / share.clip(1e-9))


def _within_reach(
    tables: Floats, residual: Floats, mean: Floats, k: int, controls: Floats, arm: Indices
) -> tuple[Floats, Floats]:
    """Move stacked tables of predictors to where the measured subjects can speak for them.

    ``residual``, with its gaps, and ``mean`` end at the stage to be filled. Also returns the
    variance from :func:`_beyond` for outcome k's own slopes.
    """
    missed, values, before = np.isnan(residual[:, -1, k]), (residual + mean)[:, :-1], mean[:, :-1]
    # A value that was filled in tells nothing of a slope, so the usual one stands in for it.
    stayed = values[~missed]
    usual = np.nansum(stayed, axis=0) / np.sum(~np.isnan(stayed), axis=0).clip(1)
    past = np.where(np.isnan(values), usual, values) - before
    evidence = np.where(missed[:, None], tables[0], np.hstack(_predictors(past, mean, k, controls)))
    # A residual varies with its forecast even where all measured values are the same.
    own, others = _predictors(-before, mean, k, controls)
    flat, result, variances = np.hstack([own, others]), tables.copy(), []
    outcome = np.r_[np.full(own.shape[1], k), np.arange(others.shape[1]) % mean.shape[2]]
    # One outcome at a time, since in a small study no subject is like another in all of many.
    for columns in outcome == np.arange(mean.shape[2])[:, None]:
        known = np.column_stack([np.ones(len(flat)), flat[:, columns]])
        beyond, variance = _beyond(evidence[:, columns], known, missed, arm)
        result[..., columns] -= [np.hstack([one[:, columns], known]) @ beyond for one in tables]
        variances.append(variance)
    return result, variances[k]


def impute(
    residual: Floats,
    mean: Floats,
    std: Floats,
    inputs: Floats,
    controls: Floats,
    arm: Indices,
    groups: Indices | None,
    rng: np.random.Generator,
) -> Imputation:
    """Fill the gaps in ``residual``, one stage after another.

    ``residual`` and the forecast's ``mean`` and ``std`` are (n, stages, outcomes). ``inputs`` is
    what was known at time zero, and ``controls`` and ``arm`` are the treatment.
    """
    filled = residual.copy(), residual.copy()
    doubt = np.zeros((arm.max() + 1, *residual.shape[1:]))
    for stage, k in np.ndindex(residual.shape[1:]):
        y, missed = residual[:, stage, k], np.isnan(residual[:, stage, k])
        if not missed.any() or np.sum(~missed) < _MIN_MEASURED:
            continue
        errors = y
        for one in filled:
            one[missed, stage, k] = 0
        if stage:
            so_far = residual[:, : stage + 1], mean[:, : stage + 1]
            parts = [_predictors(one[:, :stage], so_far[1], k, controls) for one in filled]
            tables, forced = (
                np.stack([np.hstack(part) for part in parts]),
                range(len(parts[0][0].T)),
            )
            fit = fit_regression(np.hstack([tables[0], inputs]), y, groups=groups, forced=forced)
            tables, variance = _within_reach(tables, *so_far, k, controls, arm)
            for one, table in zip(filled, tables, strict=True):
                one[missed, stage, k] = predict(fit.model, np.hstack([table, inputs])[missed])
            errors = y - fit.held_out
            doubt[:, stage, k] = variance * np.var(errors[~missed])
        donors = rng.choice((errors / std[:, stage, k])[~missed], missed.sum())
        filled[1][missed, stage, k] += donors * std[missed, stage, k]
    return Imputation(*filled, doubt)


def variance_ratio(everyone: Floats, measured: Floats, near: Floats, arm: Indices) -> Floats:
    """Return, as (arms, knots), how much more all subjects' errors vary than the measured ones.

    The errors are standardised, of shape (n, stages), and ``near`` shares each among the knots.
    """
    in_arm, variances = np.eye(arm.max() + 1)[arm], []
    for z in (everyone, measured):
        total, count = (
            np.einsum("na,ns,nsk->ak", in_arm, part, near, optimize=True)
            for part in (np.nan_to_num(np.minimum(z**2, 16)), 1.0 * ~np.isnan(z))
        )
        variances.append((total + 1) / (count + 1))
    return np.maximum(variances[0] / variances[1], 1)
