"""The correction of a comparison of plans for the weak confounders that its regressions shrank.

The regressions' own effects are taken out of the outcome. A linear model then finds what effect is
left for each decision, from the last to the first (g-estimation; Robins 1994). Each counts by the
difference between the mean treatments of the two plans' followers.
"""

from typing import NamedTuple

import numpy as np

from ..._regression import Term, evaluate
from ..._typing import Floats, Indices
from ..._weak_confounders import as_surveyed, strong_terms, weak_columns, weak_confounders
from .._aipw import TINY, Estimate
from .history import Decisions, recent
from .reading import Course
from .regressions import one_ahead
from .targeting import Followers, target


def history_terms(data: Decisions) -> list[Term]:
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


def plan_bias(
    course: Course, terms: list[Term], j: int, followers: Followers, expected: Floats, moved: Floats
) -> PlanBias:
    """Estimate the bias for column j of y, from its results of ``iterate``."""
    data, (last, outcome) = course.data, course.cells[j]
    rows = np.flatnonzero(~np.isnan(data.outcomes[:, last, outcome]))
    y = as_surveyed(data.outcomes[rows, last, outcome] - moved[rows], data.survey[rows])
    doses = data.doses[rows, : last + 1].swapaxes(0, 1)
    gaps = np.einsum("nk,nkd->kd", np.subtract(*followers.weights), data.doses[:, : last + 1])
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
        decisions.append((confounders.slopes(np.hstack(list(doses))), unadjusted - own, errors))
        y, aligned = y - doses[k] @ own, aligned + own @ gaps[k]

    most = doubt = 0.0
    for k, (slopes, confounding, errors) in enumerate(reversed(decisions)):
        most += confounding @ gaps[k]
        # The same confounder is behind every decision, so their errors add up in full.
        doubt += float(np.linalg.norm(errors @ gaps[k]))
        # As far as a later treatment follows from this one, an error in its effect is made up here.
        gaps -= (gaps[k] @ slopes).reshape(gaps.shape)
    # The linear model differs from the regressions in other ways too, and those are no bias. Nor is
    # what the weights have corrected already.
    modelled = np.subtract(*expected[..., 0]) @ followers.population
    targeted = target(expected, followers, clusters).effect - modelled
    bias = np.median([0, np.median([0, -aligned, targeted - aligned]), most])
    spread = _spread(expected, followers).sum() + TINY
    return PlanBias(float(bias / spread), float(doubt / spread))
