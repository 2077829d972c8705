"""Who was given what: the library's one propensity model, and where a treatment has no support.

``CFODERegressor`` and ``average_treatment_effect`` both fit it, to the same columns of the same
rows, so they agree on which subjects lack overlap.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from ._cohort.covariates import Covariates
from ._cohort.features import Cohort
from ._parts import part
from ._regression import Regression, Term, fit_regression, predict, side_by_side
from ._typing import Floats, Indices, Mask
from ._underflow import allow_underflow

# A treatment has no support where it is this much less likely than for the average subject.
MIN_RATIO = 0.03
MAX_LEVELS = 10  # a dose with no more values than this is modelled as so many arms

_COMPONENTS, _MINOR_COMPONENTS = 6, 20
_MINOR = 0.05  # the variance below which no single column shows a component
_FALSE_ALARM = 0.001  # the rate at which a randomised trial shows any subgroup as kept from an arm
_MIN_UNMEASURED = 5
_MANY_FLAGS = 10


@part
class Axes:
    """Combinations of the summary's columns, (columns, components), which are inputs too."""

    major: Floats  # by their size, such as a rhythm's amplitude
    minor: Floats  # as they are: the small difference between two ages, or a count of diagnoses


@part
class Propensity:
    """A model of the treatment given. A continuous dose has no ``levels`` or ``shares``."""

    axes: Axes
    score: Regression  # one for each level, or one for the dose; 0 for the average subject
    intercept: Floats
    one_against_rest: bool  # whether each level's score is its own log odds
    levels: Floats  # the arms' numbers, or a few doses
    shares: Floats
    spread: Floats  # of a continuous dose: around this model, and around the mean
    limits: Floats  # (levels, 2, static columns): nobody below the first or above the second had it
    follow_up: Regression | None  # the log odds of having any outcome, given the treatment too
    measured_share: float


class PropensityFit(NamedTuple):
    """The model, with what only fitting can tell."""

    model: Propensity
    held_out: Floats  # (n, levels): each subject's propensities, from a fit without them
    terms: list[Term]  # those found to predict the treatment


class Scored(NamedTuple):
    """What the model makes of some subjects, whatever treatment is then asked about."""

    inputs: Floats  # from regression_inputs
    score: Floats  # (n, levels or 1), without the intercept


def regression_inputs(covariates: Covariates, axes: Axes) -> Floats:
    """Return the columns that the propensity's terms refer to."""
    major, minor = covariates.summary @ axes.major, covariates.summary @ axes.minor
    return np.concatenate([*covariates, minor.clip(-8, 8), np.log1p(major**2)], axis=1)


def _nearest_level(levels: Floats, given: Floats) -> Indices:
    return ((levels[1:] + levels[:-1]) / 2).searchsorted(given)


def _with_treatment(model: Propensity, inputs: Floats, given: Floats) -> Floats:
    if levels := len(model.levels):
        return np.hstack([inputs, np.eye(levels)[_nearest_level(model.levels, given)]])
    return np.column_stack([inputs, (given - model.intercept) / model.spread[1]])


def _probabilities(logits: Floats, one_against_rest: bool) -> Floats:
    """Return the softmax, without SciPy's checks, which take longer than a few rows do."""
    logs = log_expit(logits) if one_against_rest else logits
    odds = np.exp(logs - logs.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _log_normal_density(x: Floats, mean: Floats, std: float) -> Floats:
    """Return ``scipy.stats.norm.logpdf``, without the checks that take most of its time."""
    return -(((x - mean) / std) ** 2) / 2 - np.log(np.sqrt(2 * np.pi)) - np.log(std)


def _upper_limit(column: Floats, in_arm: Mask, groups: Indices, rate: float) -> float:
    """Return the value above which too many patients lack the arm for chance to explain it."""
    seen = ~np.isnan(column)
    in_arm, groups, column = in_arm[seen], groups[seen], column[seen]
    highest = column[in_arm].max(initial=-np.inf)
    if not (above := column > highest).any():
        return np.inf
    # The arm may be getting rare just below already, and a steady trend is not a bar.
    near = ~above & (column >= np.sort(column[~above])[-above.sum() :].min(initial=np.inf))
    patients = 1 / np.bincount(groups)[groups]
    just_below = patients @ (in_arm & near) / (patients @ near + 1e-300)
    share = min(just_below, np.average(in_arm, weights=patients))
    if (1 - share) ** len(np.unique(groups[above])) > rate:
        return np.inf
    return float(highest + column[above].min()) / 2


def _fit_limits(static: Floats, level: Indices, n_levels: int, groups: Indices) -> Floats:
    """Find the subgroups, at either end of a static column, in which nobody had a level."""
    rate = _FALSE_ALARM / max(2 * n_levels * static.shape[1], 1)
    limits = np.empty((n_levels, 2, static.shape[1]))
    for k, end, j in np.ndindex(limits.shape):
        sign = 2 * end - 1
        limits[k, end, j] = sign * _upper_limit(sign * static[:, j], level == k, groups, rate)
    return limits


def _burden(sample: Floats, categories: Indices) -> Floats:
    """Return the axis that counts a subject's yes/no columns, or no axis if they are few.

    Each diagnosis says little, but their number drives both care and outcome. The rarer value of a
    column is the one counted, so it does not matter which is written as 1.
    """
    ordered = np.sort(sample, axis=0)
    low, high = ordered[[0, -1]]
    is_flag = np.count_nonzero(np.diff(ordered, axis=0), axis=0) <= 2  # a gap is a third value
    is_flag[np.flatnonzero(categories)] = False
    rarer = np.sign(np.sum(sample == low, axis=0) - np.sum(sample == high, axis=0))
    axis = (is_flag * rarer / np.maximum(high - low, 1e-9))[:, None]
    spread = np.std(sample @ axis)
    return axis / spread if np.count_nonzero(axis) >= _MANY_FLAGS and spread > 1e-6 else axis[:, :0]


def _fit_axes(summary: Floats, categories: Indices) -> Axes:
    sample = summary[:10_000]
    variance, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    # With about as many columns as rows, small components are an accident of the sample.
    minor = (variance > 1e-6) & (variance < _MINOR) & (len(sample) > 2 * len(variance))
    small = (axes[:, minor] / np.sqrt(variance[minor]))[:, :_MINOR_COMPONENTS]
    return Axes(
        major=(axes / np.sqrt(np.abs(variance) + 0.01))[:, -_COMPONENTS:],
        minor=np.hstack([small, _burden(sample, categories)]),
    )


def fit_propensity(
    cohort: Cohort,
    covariates: Covariates,
    given: Floats,
    *,
    is_dose: bool,
    measured: Mask,
    categories: Indices,
    groups: Indices | None,
) -> PropensityFit:
    """Model the treatment ``given``: arms' numbers, or doses.

    ``measured`` tells who has any outcome. ``categories`` and ``groups`` are as in
    :func:`fit_regression`, and the rows are in canonical order.
    """
    axes = _fit_axes(covariates.summary, categories)
    inputs = regression_inputs(covariates, axes)
    levels, level, counts = np.unique(given, return_inverse=True, return_counts=True)
    if continuous := is_dose and len(levels) > MAX_LEVELS:
        levels, level, counts = levels[:0], 0 * level, counts[:0]
    # The first of two levels needs no model: its score is zero.
    targets = [given] if continuous else 1.0 * (level == np.arange(len(levels))[:, None])
    fits = [
        fit_regression(inputs, y, binary=not continuous, categories=categories, groups=groups)
        for y in targets[len(levels) == 2 :]
    ]
    score = side_by_side([None] * (len(levels) == 2) + [fit.model for fit in fits])
    intercept = predict(score, inputs).mean(0)
    held_out = np.column_stack([0 * given] * (len(levels) == 2) + [fit.held_out for fit in fits])
    model = Propensity(
        axes=axes,
        score=replace(score, intercept=score.intercept - intercept),
        intercept=intercept,
        one_against_rest=len(levels) > 2,
        levels=levels,
        shares=counts / len(given),
        spread=np.array([np.std(given - held_out[:, 0]), given.std()]) + 1e-3 * given.std(),
        limits=_fit_limits(
            cohort.static_columns[measured],
            level[measured],
            max(len(levels), 1),
            np.flatnonzero(measured) if groups is None else groups[measured],
        ),
        follow_up=None,
        measured_share=float(measured.mean()),
    )
    if np.sum(~measured) >= _MIN_UNMEASURED:
        follow_up = fit_regression(
            _with_treatment(model, inputs, given),
            measured.astype(float),
            binary=True,
            categories=categories,
            groups=groups,
        )
        model = replace(model, follow_up=follow_up.model)
    terms = [term for fit in fits for term in fit.chosen]
    return PropensityFit(model, _probabilities(held_out, model.one_against_rest), terms)


def scored(model: Propensity, subjects: Covariates | Scored) -> Scored:
    """Run the model's regression on some subjects, unless that has been done."""
    if isinstance(subjects, Scored):
        return subjects
    inputs = regression_inputs(subjects, model.axes)
    return Scored(inputs, predict(model.score, inputs))


def balancing_score(model: Propensity | None, subjects: Covariates | Scored) -> Floats:
    """Return what the record says of the treatment, on a scale of about 1.

    The outcome models take it as an input. Otherwise whatever blurs a confounder, such as
    shrinkage or hidden history, would be made up for by the treatment, and bias its effect.
    """
    if model is None or not model.score.coef.any():
        return np.empty((len(subjects[0]), 0))
    score = scored(model, subjects).score
    if model.levels.size:
        return np.arcsinh(score[:, 1:] - score[:, :1])
    return np.arcsinh(score / model.spread[1])


@allow_underflow
def propensity(
    model: Propensity, subjects: Covariates | Scored, given: Floats
) -> tuple[Floats, Floats]:
    """Return each treatment's probability (a continuous dose's density), and its propensity ratio.

    The ratio is to the average subject's propensity. It is lower still for subjects of a kind who
    hardly ever had an outcome measured, since they teach no more than those never treated.
    """
    inputs, score = scored(model, subjects)
    score = score + model.intercept
    if model.levels.size:
        level = _nearest_level(model.levels, given)
        own = _probabilities(score, model.one_against_rest)[np.arange(len(level)), level]
        ratio = own / model.shares[level]
    else:
        log_own = _log_normal_density(given, score[:, 0], model.spread[0])
        log_cohort = _log_normal_density(given, model.intercept, model.spread[1])
        own, ratio = np.exp(log_own), np.exp(np.minimum(log_own - log_cohort, 10))
    if (follow_up := model.follow_up) is not None:
        measured = expit(predict(follow_up, _with_treatment(model, inputs, given)))
        ratio = np.minimum(ratio, measured / model.measured_share)
    return own, ratio


def excluded(model: Propensity, cohort: Cohort, given: Floats) -> Mask:
    """Tell which subjects belong to a subgroup in which nobody had this treatment."""
    static, limits = cohort.static_columns, model.limits[_nearest_level(model.levels, given)]
    return np.any((static < limits[:, 0]) | (static > limits[:, 1]), axis=1)
