"""The views in which a pool is read, and how their answers become one score a column."""

import numpy as np
from scipy.special import expit

from .._typing import Floats, Indices
from ._network import N_MEMBERS
from ._pool import SAMPLE_ROWS, Pool
from ._windows import WINDOW, affinities, covering_windows, rival_causes

_VIEWS = 12


def plan_views(pool: Pool, correlation: Floats, targets: Indices) -> list[Indices]:
    """Choose many windows, so that no one column or chance independence decides a score."""
    rng = np.random.default_rng(0)
    p = len(pool.codes)
    windows: list[Indices] = []
    if p > WINDOW:
        affinity = affinities(pool, rng)
        rivals = rival_causes(correlation, min(pool.weight.sum(), SAMPLE_ROWS))
        passes = 0
        while passes < 2 or len(windows) < _VIEWS:
            windows += covering_windows(affinity, targets, rng, rivals)
            passes += 1
    else:
        windows += [np.arange(p)] * N_MEMBERS
        for _ in range(2):
            windows += [
                np.delete(np.arange(p), out)
                for out in np.array_split(1 + rng.permutation(p - 1), N_MEMBERS)
            ]
    return [window for window in windows if len(window) > 1]


def combine_views(
    views: list[Indices], answers: list[Floats], trust: Floats
) -> tuple[Floats, Floats]:
    """Return each pooled column's score and its spread; both are NaN if no view holds it.

    An answer about the label counts as far as its column is trusted. The rest goes to its best
    route through another column, since a cause of a cause needs no association of its own.
    """
    p = len(trust)
    total, times = np.zeros((2, p, p))
    by_view = np.ma.array(np.zeros((p, len(views))), mask=True)
    for k, (window, log_odds) in enumerate(zip(views, answers, strict=True)):
        total[np.ix_(window, window)] += log_odds
        times[np.ix_(window, window)] += 1
        by_view[window, k] = log_odds[:, 0]
    mean = total / times.clip(1)
    ancestry = expit(mean) * (times > 0)
    centre, deviation = mean[:, 0], by_view.std(axis=1).filled(0)
    direct = trust * ancestry[:, 0]
    spread = trust * (expit(centre + deviation) - expit(centre - deviation)) / 2
    np.fill_diagonal(ancestry, 1)
    via = (ancestry * direct).argmax(axis=1)
    rest = np.where(times[:, 0] > 0, (1 - trust) * ancestry[np.arange(p), via], np.nan)
    return trust * direct + rest * direct[via], trust * spread + rest * spread[via]
