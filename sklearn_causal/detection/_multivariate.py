"""The multivariate detector: screen the columns, read them in windows, and average the views."""

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.special import expit

from .._validation import AFTER, BEFORE
from ._columns import Table
from ._counts import thin_rows
from ._features import window_features
from ._layers import NUMPY, load_weights
from ._network import forward
from ._pool import Pool, build_pool
from ._screen import blindness, dependence_evidence, dependence_probability, label_tables
from ._windows import WINDOW, affinities, covering_windows

_VIEWS = 12
# The priors seldom have more rows than this. Each view of a larger table draws its own.
_ROWS_A_VIEW = 25_000
# Less likely than this to depend on the label, a column needs no window of its own.
_NEGLIGIBLE = 0.05


def plan_views(pool: Pool, targets: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Choose many windows, so that no one column or chance independence decides a score."""
    rng = np.random.default_rng(0)
    p = len(pool.codes)
    windows: list[NDArray[np.intp]] = []
    if p > WINDOW:
        affinity = affinities(pool, rng)
        passes = 0
        while passes < 2 or len(windows) < _VIEWS:
            windows += covering_windows(affinity, targets, rng)
            passes += 1
    else:
        windows += [np.arange(p)] * (_VIEWS // 3)
        for _ in range(2):
            windows += [
                np.delete(np.arange(p), out)
                for out in np.array_split(1 + rng.permutation(p - 1), 4)
            ]
    return [window for window in windows if len(window) > 1]


def _read(
    pool: Pool, timing: NDArray[np.int8], window: NDArray[np.intp], seed: int
) -> NDArray[np.float64]:
    """Return the network's probability that each column of a view is an ancestor of the label."""
    rng = np.random.default_rng(seed)
    copies = thin_rows(pool.codes[0], pool.weight, _ROWS_A_VIEW, rng)
    pairs, columns = window_features(pool, window, copies, rng)
    known = timing[window, None] == [BEFORE, AFTER]
    answers, _ = forward(
        NUMPY, load_weights("multivariate"), pairs[None], columns[None], known[None]
    )
    return expit(answers[0, :, 0])


def _score_rare_class(
    table: Table, timing: NDArray[np.int8], n_jobs: int | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    tables = label_tables(table)
    evidence = dependence_evidence(tables)
    dependence = dependence_probability(evidence)
    # Until a view says more, a column that depends on the label is as likely a cause as not.
    mean, std = np.full((2, table.n_columns), 0.5)
    if dependence.max() > _NEGLIGIBLE:
        pool = build_pool(table, evidence, timing)
        pooled = pool.place > 0
        pool_timing = np.zeros(len(pool.codes), dtype=np.int8)
        pool_timing[pool.place[pooled]] = timing[pooled]
        views = plan_views(pool, np.unique(pool.place[pooled & (dependence > _NEGLIGIBLE)]))
        answers = Parallel(n_jobs, prefer="threads")(
            delayed(_read)(pool, pool_timing, window, k) for k, window in enumerate(views)
        )
        by_view = np.full((len(pool.codes), len(views)), np.nan)
        for k, (window, answer) in enumerate(zip(views, answers, strict=True)):
            by_view[window, k] = answer
        read = pooled & np.isfinite(by_view).any(axis=1)[pool.place]
        mean[read] = np.nanmean(by_view[pool.place[read]], axis=1)
        std[read] = np.nanstd(by_view[pool.place[read]], axis=1)
    # Finding no dependence says little where there were too few rows to find it.
    return dependence * mean, dependence * std + (1 - dependence) * blindness(tables) / 2


def multivariate_scores(
    table: Table, timing: NDArray[np.int8], n_jobs: int | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each column's probability of causing the label, and its spread over the views."""
    negative, positive = table.class_weights
    # The network reads the rarer class as positive; when neither is, it reads both.
    labels = [table.y] * int(positive <= negative) + [~table.y] * int(negative <= positive)
    results = [_score_rare_class(Table(table.X, y, table.weight), timing, n_jobs) for y in labels]
    scores, std = np.mean(results, axis=0)
    return scores, std
