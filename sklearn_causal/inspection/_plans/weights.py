"""The propensities to follow a plan, to stay and to be measured, and the weights made of them.

Each is one model for all steps, since a single visit has too few changes of treatment to fit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..._propensity import MIN_RATIO
from ..._regression import Term, columns_in, evaluate, fit_regression, products
from ..._regression.glm import Target, solve
from ..._typing import Floats, Indices, Mask
from .._propensities import PER_COLUMN
from .history import Decisions, curves

_MIN_EVENTS = 5  # with fewer of either kind, the propensity is the same for all
_PENALTY = 5.0  # on each column of the refit: a prior standard deviation of 0.45 in the log odds

# From the inputs, what happened and each row's subject, to held-out probabilities.
Classifier = Callable[[Floats, Mask, Indices], Floats]


class Propensities(NamedTuple):
    """Probabilities at each step, for those who were present at its decision."""

    options: Floats  # (options, n, steps): of being given each
    stay: Floats  # (n, steps): of being present at the next decision
    measure: Floats  # (n, steps, outcomes): of being measured at the next visit
    terms: list[Term]  # of the history, which were found to predict the treatment


def _rebalanced(odds: Floats, y: Mask, latest: Floats, found: Floats, stratum: Indices) -> Floats:
    """Refit log odds with gentle curves, and with slopes that differ by stratum.

    The search leaves out whatever could be chance. That predicts best, but leaves imbalance in the
    weights. As for a single decision, nobody is held out, and the rows must be enough to afford it.
    """
    lines = np.column_stack([np.ones(len(odds)), latest, found])
    design = np.column_stack([odds, curves(latest), lines, products(np.eye(3)[stratum], lines)])
    if PER_COLUMN * np.sum(design.any(axis=0)) > min(y.sum(), np.sum(~y)):
        return odds
    first = np.eye(design.shape[1])[0]
    penalty = np.where(first, _PENALTY / 100, _PENALTY)
    return design @ solve(design, Target(y.astype(float), True, None), penalty, first).coef


def _in_population(
    propensity: Floats, y: Mask, inputs: Floats, survey: Floats, groups: Indices
) -> Floats:
    """Apply Bayes' rule to a sample's probabilities, since sampling may have depended on y."""
    asked = np.stack([np.column_stack([inputs, np.full(len(y), k)]) for k in (0.0, 1.0)])
    fit = fit_regression(asked[1 * y, np.arange(len(y))], survey, groups=groups, asked=asked)
    shares = np.clip(fit.held_out, survey.min(), survey.max()) * [1 - propensity, propensity]
    return shares[1] / shares.sum(axis=0)


def _fit(
    data: Decisions,
    rows: Mask,
    happened: Mask,
    strata: Indices | None = None,
    users: Classifier | None = None,
) -> tuple[Floats, list[Term]]:
    """Model ``happened`` among the ``rows``. Both are (n, steps), as is the result.

    A decision has ``strata``, from 0 to 2. Anything else follows the decision, and depends on it.
    """
    subject, step = np.nonzero(rows)
    y, survey, propensity = happened[rows], data.survey[subject], np.ones(rows.shape)
    terms: list[Term] = []
    if min(y.sum(), np.sum(~y)) < _MIN_EVENTS:
        propensity[rows] = survey @ y / (survey.sum() or 1)
        return propensity, terms
    history, groups = data.history(subject, step), data.groups_of(subject)
    stratum = 0 * step if strata is None else strata[rows]
    # A protocol may allow a change, or call for a test, only at certain visits.
    cell = 3 * step + stratum
    usual = logit((np.bincount(cell, y) + 0.5) / (np.bincount(cell) + 1))[cell]
    situation = data.doses[rows] if strata is None else np.eye(3)[stratum]
    inputs = np.column_stack([history, situation, usual])
    if users is None:
        _, chosen, odds = fit_regression(
            inputs,
            y.astype(float),
            binary=True,
            categories=data.categories,
            groups=groups,
            forced=[inputs.shape[1] - 1],
        )
        terms = [term for term in chosen if max(columns_in(term)) < history.shape[1]]
        if strata is not None:
            odds = _rebalanced(odds, y, data.latest[rows], evaluate(terms, history), stratum)
        propensity[rows] = expit(odds)
    else:
        propensity[rows] = users(inputs, y, subject)
    if np.ptp(survey):
        propensity[rows] = _in_population(propensity[rows], y, inputs, survey, groups)
    return propensity, terms


def _fit_options(data: Decisions, users: Classifier | None) -> tuple[Floats, list[Term]]:
    """Model each option against all other treatments."""
    propensity, terms = np.ones((len(data.options), *data.given.shape)), []
    only_two = len(propensity) == 2 and bool(data.given[data.present].min() >= 0)
    for option in range(len(propensity) - only_two):
        # Starting a treatment, continuing it and choosing the first one can have different reasons.
        strata = np.where(data.before == -2, 2, data.before == option)
        propensity[option], found = _fit(data, data.present, data.given == option, strata, users)
        terms += found
    if only_two:
        propensity[1] = 1 - propensity[0]
    return propensity, terms


def fit_propensities(data: Decisions, users: Classifier | None) -> Propensities:
    """Fit all three kinds. The user's classifier, if any, models the treatment."""
    options, terms = _fit_options(data, users)
    can_leave = data.present.copy()
    can_leave[:, -1] = False  # to miss the last visit is to go unmeasured
    measure = [
        _fit(data, data.present & seen.any(axis=0), seen)[0]
        for seen in np.moveaxis(~np.isnan(data.outcomes), -1, 0)
    ]
    return Propensities(options, _fit(data, can_leave, data.stays)[0], np.dstack(measure), terms)


class Paths(NamedTuple):
    """How each plan's followers stand for everybody."""

    # (2, n, steps): 1 / P(has stayed, and kept to the plan up to this decision); 0 for the others
    inverse: Floats
    lacking: Mask  # (2, n, steps): whether similar subjects hardly ever got what the plan now asks
    stay: Floats  # (n, steps): 1 / P(stays) for those who do, else 0
    measure: Floats  # (n, steps, outcomes): likewise
    unmeasured: Mask  # (n, steps, outcomes): whether similar subjects were hardly ever measured


def weigh_paths(data: Decisions, found: Propensities) -> Paths:
    """Multiply the inverse propensities along each subject's path."""
    given, seen = data.given[data.present], ~np.isnan(data.outcomes)
    shares = np.array([np.mean(given == option) for option in range(len(data.options))])
    floor = MIN_RATIO * shares[data.planned] + 1e-12
    follow = np.take_along_axis(found.options, data.planned, axis=0)
    stay = data.stays / np.maximum(found.stay, MIN_RATIO)
    ratio = data.kept / np.maximum(follow, floor)
    ratio[..., 1:] *= stay[:, :-1]
    rare = MIN_RATIO * seen.sum(axis=0) / np.maximum(data.present.sum(axis=0), 1)[:, None] + 1e-12
    return Paths(
        inverse=ratio.cumprod(axis=-1),
        lacking=data.present & (follow < floor),
        stay=stay,
        measure=seen / np.maximum(found.measure, rare),
        unmeasured=found.measure < rare,
    )
