"""Move each subject's mean over a window to the times at which the whole cohort was measured.

If the outcome has a trend, and one arm leaves sooner or is seen later, the arms' raw means differ
without any effect. Each arm's trend is therefore fitted, with a level for each subject.
"""

import numpy as np
from numpy.polynomial.legendre import legvander

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices, Mask

_DEGREE, _MIN_REPEATS = 3, 20
# A trend is an assumption, so it is used only if the arms' times differ by so many standard errors,
# and if that moves the effect by the first share of its own. One that no subject's own visits show
# may move it by the second at most.
_DIFFERENT, _MATTERS, _UNCHECKED = 2.0, 0.25, 1.0


def _means(values: Floats, subjects: Indices) -> Floats:
    return (sum_by_group(values, subjects).T / np.bincount(subjects)).T


def _trend(basis: Floats, y: Floats, subjects: Indices, prompted: bool) -> tuple[Floats, Floats]:
    """Return the coefficients, and each subject's influence on them.

    The levels are random effects, which is right under dropout. If a subject's level may have
    ``prompted`` their visits, only the changes within subjects are used.
    """
    table, counts = np.column_stack([basis, y]), np.bincount(subjects)
    within = table - _means(table, subjects)[subjects]
    if (repeats := len(y) - len(counts)) >= _MIN_REPEATS:
        left = within[:, -1] - within[:, :-1] @ np.linalg.lstsq(within[:, :-1], within[:, -1])[0]
        total = np.var(y - basis @ np.linalg.lstsq(basis, y)[0]) + 1e-300
        noise = np.clip(left @ left / repeats / total, 1e-3, 1) * (not prompted)
        # A subject's mean tells less of the trend, the more of it is their own level.
        kept = np.sqrt(noise / (noise + counts * (1 - noise)))[subjects, None]
        table = within + kept * (table - within)
    solver = np.linalg.pinv(table[:, :-1], 1e-7)
    coef = solver @ table[:, -1]
    return coef, sum_by_group((solver * (table[:, -1] - table[:, :-1] @ coef)).T, subjects)


def _contrast(values: Floats, in_arm: Mask) -> tuple[float, float]:
    """Return the size of the difference between the arms' means, and its standard error."""
    first, second = (values[arm] for arm in in_arm)
    error = np.sqrt(first.var() / len(first) + second.var() / len(second))
    return float(abs(first.mean() - second.mean())), float(error)


def _times_differ(when: Floats, y: Floats, in_arm: Mask) -> bool:
    """Tell whether they do, and not only because the outcome decides when a subject is seen."""
    design = np.column_stack([y, in_arm.T])
    beyond_y = when - y * np.linalg.lstsq(design, when)[0][0]
    contrasts = (_contrast(values, in_arm) for values in (when, beyond_y))
    return all(gap > _DIFFERENT * error + 1e-9 * when.max() for gap, error in contrasts)


def retiming(y: Floats, times: Floats, in_arm: Mask) -> Floats | None:
    """Return what to add to each subject's mean of y, which is (n, visits) with NaN for gaps.

    The result includes each subject's influence on the trend, so that the standard error does.
    It is None if the times differ in a way that cannot be allowed for.
    """
    change, cells = np.zeros(len(y)), ~np.isnan(y) & (in_arm[0] | in_arm[1])[:, None]
    rows, subjects = np.unique(np.nonzero(cells)[0], return_inverse=True)
    y, times, in_arm = y[cells], times[cells], in_arm[:, rows]
    if in_arm.sum(axis=1).min() < 2:
        return change
    if not _times_differ(_means(times, subjects), means := _means(y, subjects), in_arm):
        return change
    first, second = (times[arm[subjects]] for arm in in_arm)
    if first.min() > second.max() or second.min() > first.max():
        return None

    prompted = len(np.unique(times)) > cells.any(axis=0).sum()
    scaled, found = 2 * (times - times.min()) / np.ptp(times) - 1, np.zeros(len(rows))
    checked = True
    for arm in in_arm:
        own = arm[subjects]
        # An arm that was seen at one time has no trend, so the other is moved to that time.
        if degree := min(_DEGREE, len(np.unique(times[own])) - 1):
            basis = legvander(scaled, degree)
            each = _means(basis, subjects)
            away = (each.mean(axis=0) if np.ptp(times[~own]) else each[~arm][0]) - each[arm]
            members = (arm.cumsum() - 1)[subjects[own]]
            coef, influence = _trend(basis[own], y[own], members, prompted)
            found[arm] = away @ coef + influence @ away.sum(axis=0)
            checked &= own.sum() - arm.sum() >= _MIN_REPEATS
    (moved, noise), error = _contrast(found, in_arm), _contrast(means, in_arm)[1]
    if not checked and moved > max(_UNCHECKED * error, _DIFFERENT * noise):
        return None
    change[rows] = found * (moved > _MATTERS * error)
    return change
