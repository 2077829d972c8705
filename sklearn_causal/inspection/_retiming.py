"""Move each subject's mean over a window to the times at which the whole cohort was measured.

If the outcome has a trend, and one arm leaves sooner or is seen later, the arms' raw means differ
without any effect. Each arm's course is therefore fitted: visit by visit if visits are shared,
and otherwise as a curve with a level for each subject.
"""

import numpy as np
from numpy.polynomial.legendre import legvander

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices, Mask

_DEGREE, _MIN_REPEATS, _MIN_SEEN = 3, 20, 5
_ENDS = 0.01, 0.99  # quantiles of an arm's times
# Visits are shared if they are few, and the times vary within them by this share of their variance.
_MOST_VISITS, _JITTER = 20, 0.05
_STEPS = 30  # of expectation maximisation
# A fitted course is an assumption, so it is used only if the arms' times differ by so many
# standard errors, and if that moves the effect by the first share of its own. One that no subject's
# own visits show may move it by the second at most.
_DIFFERENT, _MATTERS, _UNCHECKED = 2.0, 0.25, 1.0


def _means(values: Floats, subjects: Indices) -> Floats:
    return (sum_by_group(values, subjects).T / np.bincount(subjects)).T


def _by_visit(y: Floats, shares: Floats) -> Floats:
    """Return one arm's values whose mean is that of its visits' means, weighted by ``shares``.

    The visits' means and covariance are those of most likelihood, which is right if dropout
    follows the earlier visits. Each value is that mean, plus the subject's influence on it.
    """
    seen, values = ~np.isnan(y), np.nan_to_num(y)
    patterns, pattern, counts = np.unique(seen, axis=0, return_inverse=True, return_counts=True)
    both, eye = patterns[:, None] & patterns[..., None], np.eye(y.shape[1])
    covariance = (scale := np.nanvar(y) + 1e-100) * eye
    for _ in range(_STEPS):
        precisions = both * np.linalg.inv(np.where(both, covariance + 1e-4 * scale * eye, eye))
        own, total = precisions[pattern.ravel()], np.tensordot(counts, precisions, 1)
        means = np.linalg.solve(total, np.einsum("nij,nj->i", own, values))
        scores = np.einsum("nij,nj->ni", own, values - means)
        covariance = covariance + covariance @ (scores.T @ scores - total) @ covariance / len(y)
    return means @ shares + len(y) * scores @ np.linalg.solve(total, shares)


def _trend(basis: Floats, y: Floats, subjects: Indices) -> tuple[Floats, Floats]:
    """Return the coefficients, and each subject's influence on them.

    A subject's level may have prompted their visits, so their own changes are used if possible.
    """
    table = np.column_stack([basis, y])
    if len(y) - subjects.max() > _MIN_REPEATS:
        table = table - _means(table, subjects)[subjects]
    solver = np.linalg.pinv(table[:, :-1], 1e-7)
    coef = solver @ table[:, -1]
    return coef, sum_by_group((solver * (table[:, -1] - table[:, :-1] @ coef)).T, subjects)


def _contrast(values: Floats, in_arm: Mask) -> tuple[float, float]:
    """Return the difference between the arms' means, and its standard error."""
    first, second = (values[arm] for arm in in_arm)
    error = np.sqrt(first.var() / len(first) + second.var() / len(second))
    return float(first.mean() - second.mean()), float(error)


def _times_differ(when: Floats, y: Floats, in_arm: Mask) -> bool:
    """Tell whether they do, and not only because the outcome decides when a subject is seen."""
    design = np.column_stack([y, in_arm.T])
    beyond_y = when - y * np.linalg.lstsq(design, when)[0][0]
    contrasts = (_contrast(values, in_arm) for values in (when, beyond_y))
    return all(abs(gap) > _DIFFERENT * error + 1e-9 * when.max() for gap, error in contrasts)


def _on_shared_visits(y: Floats, in_arm: Mask) -> Floats:
    """Return each subject's value, over the visits that enough of both arms attended."""
    seen = ~np.isnan(y)
    y = y[:, (1.0 * in_arm @ seen).min(axis=0) >= _MIN_SEEN]
    seen, values = ~np.isnan(y), np.full(len(y), np.nan)
    rows = seen.any(axis=1)
    for arm in in_arm & rows if rows.any() else []:
        values[arm] = _by_visit(y[arm], np.mean(seen[rows].T / seen[rows].sum(axis=1), axis=1))
    return values


def _along_trends(y: Floats, times: Floats, in_arm: Mask) -> Floats:
    """Return each subject's value, over the times at which both arms were seen."""
    seen = ~np.isnan(y)
    ends = np.array([np.quantile(times[seen & arm[:, None]], _ENDS) for arm in in_arm])
    # An arm's trend says nothing of the days before its first visit.
    seen &= (times >= ends[:, 0].max()) & (times <= ends[:, 1].min())
    rows, subjects = np.unique(np.nonzero(seen)[0], return_inverse=True)
    values, y, times, in_arm = np.full(len(y), np.nan), y[seen], times[seen], in_arm[:, rows]
    if in_arm.sum(axis=1).min() < _MIN_SEEN:
        return values
    found, scaled = _means(y, subjects), 2 * (times - times.min()) / (np.ptp(times) or 1) - 1
    for arm in in_arm:
        own = arm[subjects]
        basis = legvander(scaled, min(_DEGREE, n_times := len(np.unique(times[own])) - 1))
        if n_times > _DEGREE:  # most courses change fastest at first
            basis = np.column_stack([basis, np.log(times)])
        each = _means(basis, subjects)
        away = each.mean(axis=0) - each[arm]
        coef, influence = _trend(basis[own], y[own], (arm.cumsum() - 1)[subjects[own]])
        found[arm] += away @ coef + influence @ away.sum(axis=0)
    values[rows] = found
    return values


def retiming(y: Floats, times: Floats, in_arm: Mask) -> Floats | None:
    """Return what to add to each subject's mean of y, which is (n, visits) with NaN for gaps.

    The result includes each subject's influence on the course, so that the standard error does. It
    is NaN for a subject who was seen only when the other arm was not, and None if the times differ
    in a way that cannot be allowed for.
    """
    change, rows = np.zeros(len(y)), ~np.isnan(y).all(axis=1) & in_arm.any(axis=0)
    visits = ~np.isnan(y[rows]).all(axis=0)
    y, times, in_arm = y[rows][:, visits], times[rows][:, visits], in_arm[:, rows]
    if in_arm.sum(axis=1).min() < _MIN_SEEN:
        return change
    times, means = np.where(np.isnan(y), np.nan, times), np.nanmean(y, axis=1)
    if not _times_differ(np.nanmean(times, axis=1), means, in_arm):
        return change

    usual = np.nanmean(times, axis=0)
    is_shared = np.nanvar(times - usual) < _JITTER * np.nanvar(times) and len(usual) <= _MOST_VISITS
    if is_shared and not _times_differ(np.nanmean(times - usual, axis=1), means, in_arm):
        found, checked = _on_shared_visits(y, in_arm) - means, True
    else:
        found = _along_trends(y, times, in_arm) - means
        checked = np.min(in_arm @ (np.sum(~np.isnan(y), axis=1) - 1)) >= _MIN_REPEATS
    if not np.any(kept := ~np.isnan(found)):
        return None
    moved = _contrast((found + means)[kept], in_arm[:, kept])[0] - _contrast(means, in_arm)[0]
    error, noise = _contrast(means, in_arm)[1], _contrast(found[kept], in_arm[:, kept])[1]
    if not checked and abs(moved) > max(_UNCHECKED * error, _DIFFERENT * noise):
        return None
    if abs(moved) > _MATTERS * error:
        change[rows] = found
    return change
