"""Curves, thresholds and products of the static columns, as a score for the networks to read.

A network that stops early learns little more than lines in the static columns. It then puts down
to the treatment what a curve did, such as the risk at both ends of sodium.
"""

from dataclasses import replace

import numpy as np

from .._regression import Term, evaluate
from .._typing import Floats, Indices, Mask
from .._weak_confounders import Pattern, Record, find_pattern, strong_terms
from ._training import Courses
from ._units import Score, Units, doses_in

_MIN_SUBJECTS = 30
_CURVED = 0.01  # the share of y's variance that only a score explains, from which it is needed


def _subject_means(values: Floats, seen: Mask) -> Floats:
    """Average (n, intervals, columns) over the intervals seen, each from its own mean."""
    weights = 1.0 * seen[..., None]
    values = weights * np.nan_to_num(values)
    usual = values.sum(axis=0) / weights.sum(axis=0).clip(1)
    return np.sum(values - weights * usual, axis=1) / weights.sum(axis=1).clip(1)


def _fit_score(terms: list[Term], static: Floats, controls: Floats, y: Floats) -> Score | None:
    """Weigh the terms by their effect on y. It is None if lines would do as well."""
    values, lines = evaluate(terms, static), np.column_stack([static, np.ones(len(y))])
    weights = np.linalg.lstsq(np.hstack([values, lines, controls]), y, rcond=1e-7)[0]
    score = values @ weights[: len(terms)]
    curved = score - lines @ np.linalg.lstsq(lines, score, rcond=1e-7)[0]
    if curved.var() <= _CURVED * y.var():
        return None
    weights = weights[: len(terms)] / score.std()
    return Score(terms=terms, weights=weights, centre=float(score.mean() / score.std()))


def find_scores(
    units: Units, courses: Courses, in_y: Mask, groups: Indices | None
) -> tuple[Units, list[Pattern | None]]:
    """Give the units a score for each variable that needs one, and find any finer pattern.

    Each subject counts once, by their mean level and dose.
    """
    static, doses, levels = courses.static, doses_in(courses.controls), units.linear(courses.levels)
    varying = np.flatnonzero(np.ptp(static, axis=0))
    record = Record(static, static.shape[1], varying, np.zeros(0, np.intp), groups)
    scores, patterns = [], dict[int, Pattern | None]()
    for k in np.flatnonzero(in_y & (varying.size > 0)).tolist():
        seen = ~np.isnan(levels[:, 1:, k])
        rows, means = seen.any(axis=1), _subject_means(np.dstack([levels[:, 1:, k], doses]), seen)
        y, dose = np.where(rows, means[:, 0], np.nan), means[:, 1:]
        if rows.sum() < _MIN_SUBJECTS or not np.any(dose):
            continue
        controls = np.hstack([dose, np.nan_to_num(levels[:, 0])])
        terms = strong_terms(static, controls, y, groups)
        patterns[k] = find_pattern(record, terms, dose, y, in_model=False)
        if score := _fit_score(terms, static[rows], controls[rows], y[rows]):
            scores.append(score)
    return replace(units, scores=scores), [patterns.get(k) for k in range(len(in_y))]
