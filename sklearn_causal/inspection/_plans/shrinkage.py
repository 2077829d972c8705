"""The correction of a comparison of plans for the confounding that its regressions left."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._regression import Term
from ..._typing import Floats, Indices
from ..._weak_confounders import (
    Pattern,
    find_pattern,
    has_many_columns,
    incomplete,
    plain_columns,
    record_of,
    strong_terms,
)
from .._aipw import TINY, Estimate
from .biases import gap_bias, pattern_bias, read_outcome, weak_bias
from .history import Decisions
from .reading import Course
from .regressions import one_ahead
from .targeting import Followers, follow, target
from .weights import Paths


class PlanBias(NamedTuple):
    """An effect's bias, and its standard error. Both are multiples of the two plans' spreads."""

    mean: float
    doubt: float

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


def _history_terms(data: Decisions) -> list[Term]:
    """Select the terms of the history that clearly predict any outcome's next measurement."""
    terms = []
    for subject, step, y in one_ahead(data):
        known = data.history(subject, step), data.doses[subject, step]
        terms += strong_terms(*known, y, data.groups_of(subject), data.categories)
    return terms


def _find_pattern(course: Course, cells: Indices, moved: Floats) -> Pattern | None:
    """Look for one in each subject's mean treatment, and their mean of some columns of y."""
    data, baseline = course.data, course.study.baseline
    y = pd.DataFrame(data.outcomes[:, *cells.T] - moved.T)
    y = ((y - y.mean()) / (y.std() + TINY)).mean(axis=1).to_numpy()
    present = data.present[..., None]
    usual = np.sum(data.doses * present, axis=0) / present.sum(axis=0).clip(1)
    doses = np.mean(data.doses - usual, axis=1, where=present)
    record = record_of(baseline)
    terms = strong_terms(record.inputs, doses, y, baseline.groups, baseline.categories)
    return find_pattern(record, terms, doses, y, in_model=False)


def plan_biases(
    course: Course,
    paths: Paths,
    terms: list[Term],
    expected: dict[int, Floats],
    moved: Floats,
    *,
    own_weights: bool,
) -> dict[int, PlanBias]:
    """Estimate the bias of each column of y, from the results of ``iterate``.

    With the user's ``own_weights``, only gaps are allowed for, since no weights can see into them.
    """
    baseline, cells = course.study.baseline, course.cells[list(expected)]
    kinds: list[Callable[..., tuple[float, float]]] = []
    if not own_weights and has_many_columns(baseline):
        kinds.append(partial(weak_bias, terms=terms + _history_terms(course.data)))
    if columns := incomplete(baseline):
        kinds.append(partial(gap_bias, terms=terms, columns=columns))
    patterns = {}
    if not own_weights and len(plain_columns(baseline)) > 1:
        each = {k: cells[:, 1] == k for k in np.unique(cells[:, 1])}
        patterns = {k: _find_pattern(course, cells[own], moved[own]) for k, own in each.items()}

    biases = {}
    for (j, own), by in zip(expected.items(), moved, strict=True):
        followers = follow(paths, course.study.survey, *course.cells[j])
        outcome = read_outcome(course, j, followers, own, by)
        found = [kind(course, outcome) for kind in kinds]
        if pattern := patterns.get(course.cells[j, 1]):
            found.append(pattern_bias(course, outcome, pattern))
        means, errors = np.reshape(found, (-1, 2)).T / (_spread(own, followers).sum() + TINY)
        biases[j] = PlanBias(means.sum(), float(np.linalg.norm(errors)))
    return biases
