"""The correction of a comparison of plans for the weak confounders that its regressions shrank.

A linear model gives each decision an effect on the outcome, from the last decision to the first,
each after the later effects are taken out (g-estimation; Robins 1994). The plans then differ by
the sum of these effects, times the difference between their followers' mean treatments.
"""

import numpy as np

from ..._regression import Term, evaluate
from ..._typing import Floats
from ..._weak_confounders import strong_terms, weak_columns, weak_confounders
from .history import Decisions, recent
from .reading import Course
from .regressions import one_ahead
from .targeting import Followers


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


def plan_bias(
    course: Course, terms: list[Term], j: int, followers: Followers, effect: float
) -> tuple[float, float]:
    """Return the bias of the ``effect`` on column j of y, and what its standard error gains."""
    data, (last, outcome) = course.data, course.cells[j]
    rows = np.flatnonzero(~np.isnan(data.outcomes[:, last, outcome]))
    y, doses = data.outcomes[rows, last, outcome], data.doses[rows, : last + 1].swapaxes(0, 1)
    gaps = np.einsum("nk,nkd->kd", np.subtract(*followers.weights), data.doses[:, : last + 1])
    weak, clusters = weak_columns(course.study.baseline), course.study.baseline.clusters
    first = weak_confounders(weak, _known(data, terms, 0), data.doses[:, 0], clusters, rows)
    decisions, aligned = [], 0.0
    for k in reversed(range(last + 1)):
        known = _known(data, terms, k)
        confounders = weak_confounders(weak, known, data.doses[:, k], clusters, rows)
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
    # The linear model differs from the regressions in other ways too, and those are no bias.
    return float(np.median([0, effect - aligned, most])), doubt
