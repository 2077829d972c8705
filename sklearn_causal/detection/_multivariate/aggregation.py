"""From the network's log odds in many windows to one score for each column."""

import numpy as np
from scipy.special import expit

from ..._typing import Floats, Indices


def aggregate(windows: list[Indices], log_odds: list[Floats], connected: Floats) -> Floats:
    """Return two rows: each binned column's score and its std, or NaN if in no window.

    Let ``A[i, j]`` be the probability that i is an ancestor of j, from the mean log odds over the
    windows that hold both, and ``A[i, i] = 1``. The network does not know how many columns were
    tried, so its answer is discounted by c, the probability of being ``connected`` to the label::

        direct[i] = c[i] * A[i, label]
        score[i] = c[i] * direct[i] + (1 - c[i]) * max over j of A[i, j] * direct[j]

    The second term is there because a cause of a cause needs no association of its own. The
    std is that of the log odds between windows, carried through the same formula.
    """
    p = len(connected)
    total, n_windows = np.zeros((2, p, p))
    of_label = np.ma.array(np.zeros((p, len(windows))), mask=True)
    for k, (window, own) in enumerate(zip(windows, log_odds, strict=True)):
        total[np.ix_(window, window)] += own
        n_windows[np.ix_(window, window)] += 1
        of_label[window, k] = own[:, 0]
    mean, std = total / n_windows.clip(1), of_label.std(axis=1).filled(0)
    ancestry = expit(mean) * (n_windows > 0)
    half_range = (expit(mean[:, 0] + std) - expit(mean[:, 0] - std)) / 2
    direct = connected * np.array([ancestry[:, 0], half_range])
    np.fill_diagonal(ancestry, 1)
    mediator = (ancestry * direct[0]).argmax(axis=1)
    indirect = ancestry[np.arange(p), mediator] * direct[:, mediator]
    return np.where(n_windows[:, 0] > 0, connected * direct + (1 - connected) * indirect, np.nan)
