"""The correction of a comparison of plans for confounders that are weak, or that have gaps.

A linear model finds the bias at each decision, from the last to the first (g-estimation; Robins
1994). Each counts by the difference between the mean treatments of the two plans' followers. For
weak confounders, the regressions' own effects are first taken out of the outcome.
"""

from typing import NamedTuple

import numpy as np

from ..._regression import Term, evaluate
from ..._typing import Floats, Indices
from ..._weak_confounders import (
    Incomplete,
    as_surveyed,
    find_gaps,
    has_many_columns,
    incomplete,
    strong_terms,
    weak_columns,
    weak_confounders,
)
from .._aipw import TINY, Estimate
from .history import Decisions, recent
from .reading import Course
from .regressions import one_ahead
from .targeting import Followers, follow, target
from .weights import Paths


def _history_terms(data: Decisions) -> list[Term]:
    """Select the terms of the history that clearly predict any outcome's next measurement."""
    terms = []
    for subject, step, y in one_ahead(data):
        known = data.history(subject, step), data.doses[subject, step]
        terms += strong_terms(*known, y, data.groups_of(subject), data.categories)
    return terms


def _known(data: Decisions, terms: list[Term], k: int) -> Floats:
    """Return the columns that decision k is adjusted for in full."""
    past, history = recent(data.doses)[:, k - 1], data.history(np.arange(len(data.static)), k)
    return np.hstack([data.latest[:, k], past * (k > 0), evaluate(terms, history)])


class PlanBias(NamedTuple):
    """An effect's bias, and its standard error. Both are multiples of the two plans' spreads."""

    mean: float = 0.0
    doubt: float = 0.0

    def corrected(
        self, expected: Floats, followers: Followers, clusters: Indices | None
    ) -> Estimate:
        """Estimate the plans' means. The less their outcomes vary, the less is corrected."""
        spread = _spread(expected, followers)
        found = target(expected, followers, clusters, self.mean * spread * [1, -1])
        return found.in_doubt(self.doubt * spread)


def _spread(expected: Floats, followers: Followers) -> Floats:
    """Return the mean absolute error of each plan's followers, from their last decision on."""
    return np.nansum(followers.weights[..., -1] * np.abs(np.diff(expected)[..., -1]), axis=1)


class Confounded(NamedTuple):
    """What a linear model finds at one decision."""

    slopes: Floats  # (doses, steps * doses): how every decision's treatment follows from this one's
    bias: Floats  # (doses,): in the effects of this decision's treatment
    errors: Floats  # (errors, doses): independent errors of that bias


def _contrasts(data: Decisions, followers: Followers) -> Floats:
    """Return, as (steps, doses), how the mean treatments of the two plans' followers differ."""
    weights = np.subtract(*followers.weights)
    return np.einsum("nk,nkd->kd", weights, data.doses[:, : weights.shape[1]])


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


def _weak_bias(
    course: Course, terms: list[Term], j: int, followers: Followers, expected: Floats, moved: Floats
) -> tuple[float, float]:
    """Return the bias in column j of y and its standard error, from its results of ``iterate``."""
    data, (last, outcome) = course.data, course.cells[j]
    rows = np.flatnonzero(~np.isnan(data.outcomes[:, last, outcome]))
    y = as_surveyed(data.outcomes[rows, last, outcome] - moved[rows], data.survey[rows])
    doses, contrasts = data.doses[rows, : last + 1].swapaxes(0, 1), _contrasts(data, followers)
    weak, clusters = weak_columns(course.study.baseline), course.study.baseline.clusters
    first = weak_confounders(weak, _known(data, terms, 0), data.doses[:, 0], clusters, rows)
    decisions, aligned = [], 0.0
    for k in reversed(range(last + 1)):
        known = _known(data, terms, k)
        confounders = (
            weak_confounders(weak, known, data.doses[:, k], clusters, rows) if k else first
        )
        # The measurements since time zero already show some of the confounder.
        confounders = confounders.beside_a_proxy(first.share_of(data.latest[rows, k]))
        parts, _, errors = confounders.effects(y)
        own = parts.sum(axis=0)
        design = np.column_stack([doses[k], known[rows], np.ones(len(rows))])
        unadjusted = np.linalg.lstsq(design, y)[0][: len(own)]
        slopes = confounders.slopes(np.hstack(list(doses)))
        decisions.append(Confounded(slopes, unadjusted - own, errors))
        y, aligned = y - doses[k] @ own, aligned + own @ contrasts[k]

    most, doubt = _between_plans(decisions, contrasts)
    # The linear model differs from the regressions in other ways too, and those are no bias. Nor is
    # what the weights have corrected already.
    modelled = np.subtract(*expected[..., 0]) @ followers.population
    targeted = target(expected, followers, clusters).effect - modelled
    return float(np.median([0, np.median([0, -aligned, targeted - aligned]), most])), doubt


def _gap_bias(
    course: Course, terms: list[Term], j: int, followers: Followers, columns: Incomplete
) -> tuple[float, float]:
    """Return the same for a confounder from before time zero that some subjects lack."""
    data, (last, outcome) = course.data, course.cells[j]
    y = data.outcomes[:, last, outcome]
    rows = np.flatnonzero(~np.isnan(y))
    doses, decisions = data.doses[rows, : last + 1].reshape(len(rows), -1), []
    n_calls = int(np.sum(course.cells[:, 0] + 1))
    for k in reversed(range(last + 1)):
        known, dose = _known(data, terms, k), data.doses[:, k]
        bias, errors = np.zeros(dose.shape[1]), np.zeros((1, dose.shape[1]))
        design = np.column_stack([dose, known, np.ones(len(y))])
        if found := find_gaps(columns, known, dose, y, np.zeros(len(y)), data.survey, n_calls):
            gaps = found.confounders(rows, later=_known(data, [], k)[rows])
            bias, errors = gaps.bias(as_surveyed(y[rows], data.survey[rows]))
            design = np.hstack([design, np.nan_to_num(found.columns.table)])
        slopes = np.linalg.lstsq(design[rows], np.column_stack([y[rows], doses]))[0][: len(bias)]
        decisions.append(Confounded(slopes[:, 1:], bias, errors))
        y = y - dose @ (slopes[:, 0] - bias)
    return _between_plans(decisions, _contrasts(data, followers))


def plan_biases(
    course: Course,
    paths: Paths,
    terms: list[Term],
    expected: dict[int, Floats],
    moved: Floats | None,
) -> dict[int, PlanBias]:
    """Estimate them for the columns of y. Without ``moved``, weak confounders are left alone."""
    baseline, biases = course.study.baseline, {}
    columns, weak = incomplete(baseline), moved if has_many_columns(baseline) else None
    terms = terms if weak is None else terms + _history_terms(course.data)
    for place, (j, own) in enumerate(expected.items()):
        followers, found = follow(paths, course.study.survey, *course.cells[j]), np.zeros((2, 2))
        if weak is not None:
            found[0] = _weak_bias(course, terms, j, followers, own, weak[place])
        if columns:
            found[1] = _gap_bias(course, terms, j, followers, columns)
        means, errors = found.T / (_spread(own, followers).sum() + TINY)
        biases[j] = PlanBias(means.sum(), np.hypot(*errors))
    return biases
