"""The bias that weak confounders, an intricate one or one with gaps leave between two plans.

A simpler model finds the bias at each decision, from the last to the first (g-estimation; Robins
1994). Each counts by the difference between the mean treatments of the two plans' followers. Every
function here returns the bias and its standard error.
"""

from typing import NamedTuple

import numpy as np

from ..._regression import Term, evaluate
from ..._typing import Floats, Indices
from ..._weak_confounders import (
    Incomplete,
    Pattern,
    as_surveyed,
    find_gaps,
    weak_columns,
    weak_confounders,
)
from .history import Decisions, recent
from .reading import Course
from .targeting import Followers, target


class Outcome(NamedTuple):
    """One column of y, and how it was estimated."""

    values: Floats  # (n,), with NaN where not measured
    rows: Indices  # who was measured
    without_effect: Floats  # (rows,): less what the regressions put down to the treatments
    doses: Floats  # (rows, steps, doses)
    contrasts: Floats  # (steps, doses): between the mean treatments of the two plans' followers
    targeted: float  # what the weights added to the regressions' effect


def read_outcome(
    course: Course, j: int, followers: Followers, expected: Floats, moved: Floats
) -> Outcome:
    """Describe column j of y, from its results of ``iterate``."""
    data, (last, outcome) = course.data, course.cells[j]
    values, doses = data.outcomes[:, last, outcome], data.doses[:, : last + 1]
    rows = np.flatnonzero(~np.isnan(values))
    modelled = np.subtract(*expected[..., 0]) @ followers.population
    return Outcome(
        values=values,
        rows=rows,
        without_effect=as_surveyed(values[rows] - moved[rows], data.survey[rows]),
        doses=doses[rows],
        contrasts=np.einsum("nk,nkd->kd", np.subtract(*followers.weights), doses),
        targeted=target(expected, followers, None).effect - modelled,
    )


class Confounded(NamedTuple):
    """What is found at one decision."""

    slopes: Floats  # (doses, steps * doses): how every decision's treatment follows from this one's
    bias: Floats  # (doses,): in the effects of this decision's treatment
    errors: Floats  # (errors, doses): independent errors of that bias


def _between_plans(decisions: list[Confounded], contrasts: Floats) -> tuple[float, float]:
    """Add up the biases of the decisions, which come last first, and their standard errors."""
    total = doubt = 0.0
    for k, (slopes, bias, errors) in enumerate(reversed(decisions)):
        total += bias @ contrasts[k]
        # The same confounder is behind every decision, so their errors add up in full.
        doubt += float(np.linalg.norm(errors @ contrasts[k]))
        # As far as a later treatment follows from this one, an error in its effect is made up here.
        contrasts = contrasts - (contrasts[k] @ slopes).reshape(contrasts.shape)
    return total, doubt


def _uncorrected(bias: float, outcome: Outcome) -> float:
    """Return the part of the regressions' bias that the weights have not corrected already."""
    return float(np.median([0, bias, bias + outcome.targeted]))


def _known(data: Decisions, terms: list[Term], k: int) -> Floats:
    """Return the columns that decision k is adjusted for in full."""
    past, history = recent(data.doses)[:, k - 1], data.history(np.arange(len(data.static)), k)
    return np.hstack([data.latest[:, k], past * (k > 0), evaluate(terms, history)])


def weak_bias(course: Course, outcome: Outcome, terms: list[Term]) -> tuple[float, float]:
    """Estimate it for the many weak columns that the regressions shrank."""
    data, (_, rows, y, doses, contrasts, _) = course.data, outcome
    weak, clusters = weak_columns(course.study.baseline), course.study.baseline.clusters
    first = weak_confounders(weak, _known(data, terms, 0), data.doses[:, 0], clusters, rows)
    decisions, aligned = [], 0.0
    for k in reversed(range(len(contrasts))):
        known = _known(data, terms, k)
        confounders = (
            weak_confounders(weak, known, data.doses[:, k], clusters, rows) if k else first
        )
        # The measurements since time zero already show some of the confounder.
        confounders = confounders.beside_a_proxy(first.share_of(data.latest[rows, k]))
        parts, _, errors = confounders.effects(y)
        own = parts.sum(axis=0)
        design = np.column_stack([doses[:, k], known[rows], np.ones(len(rows))])
        unadjusted = np.linalg.lstsq(design, y)[0][: len(own)]
        slopes = confounders.slopes(doses.reshape(len(rows), -1))
        decisions.append(Confounded(slopes, unadjusted - own, errors))
        y, aligned = y - doses[:, k] @ own, aligned + own @ contrasts[k]

    most, doubt = _between_plans(decisions, contrasts)
    # The linear model differs from the regressions in other ways too, and those are no bias.
    return float(np.median([0, _uncorrected(-aligned, outcome), most])), doubt


def pattern_bias(course: Course, outcome: Outcome, pattern: Pattern) -> tuple[float, float]:
    """Estimate it for the fine parts of a pattern in the columns from before time zero."""
    data, (_, rows, y, doses, contrasts, _) = course.data, outcome
    decisions, total = [], 0.0
    for k in reversed(range(len(contrasts))):
        own = pattern._replace(fixed=np.hstack([pattern.fixed, _known(data, [], k)]))
        confounders = own.confounders(data.doses[:, k], course.study.baseline.clusters, rows)
        bias, errors = confounders.bias(y)
        decisions.append(Confounded(confounders.slopes(doses.reshape(len(rows), -1)), bias, errors))
        y, total = y + doses[:, k] @ bias, total + bias @ contrasts[k]
    return _uncorrected(total, outcome), _between_plans(decisions, contrasts)[1]


def gap_bias(
    course: Course, outcome: Outcome, terms: list[Term], columns: Incomplete
) -> tuple[float, float]:
    """Estimate it for a confounder from before time zero that some subjects lack."""
    data, (y, rows, _, doses, contrasts, _) = course.data, outcome
    decisions, n_calls = [], int(np.sum(course.cells[:, 0] + 1))
    for k in reversed(range(len(contrasts))):
        known, dose = _known(data, terms, k), data.doses[:, k]
        bias, errors = np.zeros(dose.shape[1]), np.zeros((1, dose.shape[1]))
        design = np.column_stack([dose, known, np.ones(len(y))])
        if found := find_gaps(columns, known, dose, y, np.zeros(len(y)), data.survey, n_calls):
            gaps = found.confounders(rows, later=_known(data, [], k)[rows])
            bias, errors = gaps.bias(as_surveyed(y[rows], data.survey[rows]))
            design = np.hstack([design, np.nan_to_num(found.columns.table)])
        targets = np.column_stack([y[rows], doses.reshape(len(rows), -1)])
        slopes = np.linalg.lstsq(design[rows], targets)[0][: len(bias)]
        decisions.append(Confounded(slopes[:, 1:], bias, errors))
        y = y - dose @ (slopes[:, 0] - bias)
    return _between_plans(decisions, contrasts)
