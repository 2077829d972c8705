"""From the network's log odds in many windows, and the table that it read, to its reading."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..._typing import Floats, Indices, Mask
from .colliders import cause_against_effect

_UNRELATED = 0.04  # the scale of a correlation that is as good as none
_LINKED = 4.0  # standard errors, for two columns to count as correlated
# The share of a correlation that may be left, for full backing and for none. It is not 0, since a
# label that is cut from a number passes on only part of what that number does.
_VANISHED = 0.3, 0.6
_BLOCKED = 4, 10  # log likelihood ratios, for no backing and for full backing
_PLAUSIBLE = 0.25  # the probability of being a cause, above which that is tested


class Reading(NamedTuple):
    """What the network says of each binned column, and the marks of a table that it reads well.

    Attributes
    ----------
    position : ndarray of shape (n_features,)
        Each column's place in the other arrays: -1 if it was not read, 0 for a copy of the label.
    correlation : ndarray of shape (p, p)
        Of the normal scores.
    log_odds : ndarray of shape (p, p)
        That i is an ancestor of j, over the windows that hold both; NaN if none does.
    std : ndarray of shape (p,)
        Of the log odds of being the label's ancestor, between windows and networks.
    linked : ndarray of shape (p, p)
        From 0 to 1: whether two columns, neither of them the label, are clearly correlated.
    separation : ndarray of shape (p,)
        The share of the other columns that this one is unrelated to, alone or given the label.
    backing : ndarray of shape (p,)
        From 0 to 1: whether a test of independence shows the column to be no cause.
    graphical : float
        From 0 to 1: whether the table has many discrete columns and thousands of rows.
    not_effect : ndarray of shape (p,)
        The log Bayes factor for the column being a cause of the label, against an effect.
    tied : ndarray of shape (p,)
        Whether it is clearly correlated with another column, both alone and given the label.
    """

    position: Indices
    correlation: Floats
    log_odds: Floats
    std: Floats
    linked: Floats
    separation: Floats
    backing: Floats
    graphical: float
    not_effect: Floats
    tied: Mask


def average_windows(
    windows: list[Indices], log_odds: list[Floats], p: int
) -> tuple[Floats, Floats]:
    """Return the `Reading`'s ``log_odds`` and ``std``."""
    total, n_windows = np.zeros((2, p, p))
    of_label = np.ma.array(np.zeros((p, len(windows))), mask=True)
    for k, (window, own) in enumerate(zip(windows, log_odds, strict=True)):
        total[np.ix_(window, window)] += own
        n_windows[np.ix_(window, window)] += 1
        of_label[window, k] = own[:, 0]
    mean = np.where(n_windows > 0, total / n_windows.clip(1), np.nan)
    return mean, of_label.std(axis=1).filled(0)


def marks_of_trust(
    correlation: Floats, n: float, discrete: Mask, is_cause: Floats, follows: Mask
) -> tuple[Floats, Floats, Floats, float, Floats, Mask]:
    """Return the `Reading`'s last six fields, given the network's probability of each cause.

    ``follows`` marks the columns that are known, or likely, to come after the label.
    """
    p, with_label = len(correlation), correlation[0]
    others = ~np.eye(p, dtype=bool)
    others[0] = others[:, 0] = False
    through_label, z = np.outer(with_label, with_label), np.sqrt(n) * correlation
    spare = 1.001 - with_label**2
    given_label = (correlation - through_label) / np.sqrt(np.outer(spare, spare))
    weakest = np.minimum(abs(correlation), abs(given_label))
    unrelated = np.exp(-((weakest / _UNRELATED) ** 2) / 2) * others
    separation = unrelated.sum(axis=1) / (others.sum(axis=1) + 0.5)
    # The log likelihood ratio of "unrelated" against "related through the label".
    joint_causes = ((z - np.sqrt(n) * through_label) ** 2 - z**2) / 2 * (others & (abs(z) < 3))
    # A plain root cause is unrelated to another column, though both go with the label.
    root = is_cause * (1 - np.exp(-joint_causes.max(axis=1) / 4))
    by_roots = _explained_by_roots(correlation, n, np.flatnonzero(root > 0.5))
    # A cause would pass its correlates on to the label, and give them this z-score with it.
    passed_on = z * with_label[:, None]
    blocked = ((z[0] - passed_on) ** 2 - z[0] ** 2) / 2 * (others & (abs(z[0]) < 3))
    backing = np.maximum(by_roots, np.interp(blocked.max(axis=1), _BLOCKED, [0, 1]))
    size = expit(3 * np.log(p / 16)) * expit(2 * np.log(n / 1000))
    linked = expit(2 * (abs(z) - _LINKED)) * others
    plausible = np.append(False, is_cause[1:] > _PLAUSIBLE)
    # To adjust for an effect of the label would tie its causes together, as the label does.
    not_effect = cause_against_effect(correlation, n, plausible, weakest * others * ~follows)
    tied = np.sqrt(n) * np.max(weakest * others, axis=1) > _LINKED
    return linked, separation, backing, float(discrete[1:].mean() ** 2 * size), not_effect, tied


def _explained_by_roots(correlation: Floats, n: float, roots: Indices) -> Floats:
    """Say of each column whether one of two correlations all but vanishes, as a cause's would not.

    A by-stander's correlation with the label vanishes given the roots. An effect's correlation
    with the roots vanishes given the label.
    """
    if not len(roots):
        return np.zeros(len(correlation))
    with_label, among = correlation[0], correlation[np.ix_(roots, roots)]
    coef = np.linalg.solve(among + 0.01 * np.eye(len(roots)), with_label[roots])
    with_roots = correlation[:, roots] @ coef  # the covariance with the label that they predict
    with np.errstate(divide="ignore", invalid="ignore"):
        left = np.fmin(
            abs(1 - with_roots / with_label), abs(1 - with_roots[0] * with_label / with_roots)
        )
    is_linked = with_roots * np.sign(with_label) > _LINKED * np.sqrt(with_roots[0] / n)
    is_linked[roots] = False
    return np.where(is_linked, np.interp(left, _VANISHED, [1, 0]), 0)
