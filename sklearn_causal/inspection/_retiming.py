"""Move each subject's mean over a window to the times at which the whole cohort was measured.

If the outcome has a trend, and one arm leaves sooner or is seen later, the arms' raw means differ
without any effect. Each arm's trend is therefore fitted, with a random level for each subject.
"""

import numpy as np
from numpy.polynomial.legendre import legvander

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices, Mask

_DEGREE = 3
# A trend is an assumption, so it is used only if the arms' times differ by so many standard errors,
# and if that moves the effect by this share of its own.
_DIFFERENT, _MATTERS = 2.0, 0.25


def _means(values: Floats, subjects: Indices) -> Floats:
    return (sum_by_group(values, subjects).T / np.bincount(subjects)).T


def _trend(basis: Floats, y: Floats, subjects: Indices) -> tuple[Floats, Floats]:
    """Return the coefficients, and each subject's influence on them, by feasible least squares."""
    table, counts = np.column_stack([basis, y]), np.bincount(subjects)
    within = table - _means(table, subjects)[subjects]
    left = within[:, -1] - within[:, :-1] @ np.linalg.lstsq(within[:, :-1], within[:, -1])[0]
    total = np.var(y - basis @ np.linalg.lstsq(basis, y)[0]) + 1e-300
    repeats = len(y) - len(counts) - basis.shape[1]
    noise = np.clip(left @ left / repeats / total, 1e-3, 1) if repeats > 0 else 1.0
    # A subject's mean tells less of the trend, the more of it is their own level.
    kept = np.sqrt(noise / (noise + counts * (1 - noise)))[subjects, None]
    table = within + kept * (table - within)
    solver = np.linalg.pinv(table[:, :-1], 1e-7)
    coef = solver @ table[:, -1]
    return coef, sum_by_group((solver * (table[:, -1] - table[:, :-1] @ coef)).T, subjects)


def _standard_error(values: Floats, in_arm: Mask) -> float:
    return float(np.sqrt(sum(values[arm].var() / arm.sum() for arm in in_arm)))


def retiming(y: Floats, times: Floats, in_arm: Mask) -> Floats | None:
    """Return what to add to each subject's mean of y, which is (n, visits) with NaN for gaps.

    The result includes each subject's influence on the trend, so that the standard error does.
    It is None if the arms were measured too far apart in time to be compared.
    """
    change, cells = np.zeros(len(y)), ~np.isnan(y) & (in_arm[0] | in_arm[1])[:, None]
    rows, subjects = np.unique(np.nonzero(cells)[0], return_inverse=True)
    y, times, in_arm = y[cells], times[cells], in_arm[:, rows]
    if in_arm.sum(axis=1).min() < 2 or not np.ptp(times):
        return change
    when = _means(times, subjects)
    gap = when[in_arm[0]].mean() - when[in_arm[1]].mean()
    if abs(gap) <= _DIFFERENT * _standard_error(when, in_arm):
        return change

    first, second = (times[arm[subjects]] for arm in in_arm)
    if first.min() > second.max() or second.min() > first.max():
        return None
    scaled, found = 2 * (times - times.min()) / np.ptp(times) - 1, np.zeros(len(rows))
    for arm in in_arm:
        own = arm[subjects]
        if not (degree := min(_DEGREE, len(np.unique(times[own])) - 1)):
            # An arm that was seen at one time has no trend, so the other is moved to that time.
            continue
        basis = legvander(scaled, degree)
        wanted = _means(basis, subjects)
        usual = wanted.mean(axis=0) if np.ptp(times[~own]) else wanted[~arm][0]
        coef, influence = _trend(basis[own], y[own], (arm.cumsum() - 1)[subjects[own]])
        away = usual - wanted[arm]
        found[arm] = away @ coef + influence @ away.sum(axis=0)
    moved = found[in_arm[0]].mean() - found[in_arm[1]].mean()
    change[rows] = found * (abs(moved) > _MATTERS * _standard_error(_means(y, subjects), in_arm))
    return change
