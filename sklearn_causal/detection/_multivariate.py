"""The multivariate detector: screen the columns, read them in windows, and average the views."""

import numpy as np
from numpy.typing import NDArray

from .._jobs import map_in_threads
from .._typing import Floats, Indices
from .._underflow import allow_underflow
from .._validation import AFTER, BEFORE
from ._columns import Table
from ._counts import thin_rows
from ._features import window_features
from ._layers import NUMPY, load_weights
from ._network import N_MEMBERS, forward
from ._pool import Pool, build_pool
from ._screen import blindness, dependence_evidence, dependence_probability, label_tables
from ._twins import merge_twins
from ._views import combine_views, plan_views

_MOST_LATER = 48
# The priors seldom have more rows than this. Each view of a larger table draws its own.
_ROWS_A_VIEW = 25_000
# Less likely than this to depend on the label, a column needs no window of its own.
_NEGLIGIBLE = 0.05


def _read(pool: Pool, timing: NDArray[np.int8], window: Indices, number: int) -> Floats:
    """Return the log odds that i is an ancestor of j in a view, whose column 0 is the label.

    The members take the views in turn, so the ensemble costs no more than one network.
    """
    rng = np.random.default_rng(number)
    copies = thin_rows(pool.codes[0], pool.weight, _ROWS_A_VIEW, rng)
    pairs, columns = window_features(pool, window, copies, rng)
    known = timing[window, None] == [BEFORE, AFTER]
    weights = {name: w[number % N_MEMBERS] for name, w in load_weights("multivariate").items()}
    of_label, of_pairs = forward(NUMPY, weights, pairs[None], columns[None], known[None])
    return np.column_stack([of_label[0, :, 0], of_pairs[0, :, 1:, 0]])


def _few_later(evidence: Floats, timing: NDArray[np.int8]) -> Floats:
    """Keep later columns, which only give context, from crowding the others out of the pool."""
    later = np.sort(evidence[timing == AFTER].round(6))
    bar = later[-_MOST_LATER - 1] if len(later) > _MOST_LATER else -np.inf
    return np.where((timing == AFTER) & (evidence.round(6) <= bar), -np.inf, evidence)


def _read_pool(
    pool: Pool, timing: NDArray[np.int8], trust: Floats, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """Return a score and its spread for each column of the table; NaN for one that is not read."""
    pool, correlation = merge_twins(pool, timing)
    timing, trust = pool.gather(timing), pool.gather(trust * (timing != AFTER))
    views = plan_views(pool, correlation, np.flatnonzero(trust > _NEGLIGIBLE))
    answers = map_in_threads(lambda k: _read(pool, timing, views[k], k), range(len(views)), n_jobs)
    score, spread = np.where(
        pool.place > 0, np.array(combine_views(views, answers, trust))[:, pool.place], np.nan
    )
    return score, spread


def _score_rare_class(
    table: Table, timing: NDArray[np.int8], n_jobs: int | None
) -> tuple[Floats, Floats]:
    tables = label_tables(table)
    evidence = dependence_evidence(tables)
    dependence = dependence_probability(evidence)
    # Until a view says more, a column that depends on the label is as likely a cause as not.
    mean, std = dependence / 2, dependence / 2
    if dependence.max() > _NEGLIGIBLE and table.class_weights.min() >= 1:
        # The network cannot know how many columns were tried, so chance may mislead it. But where
        # many columns matter, one that shows no association may only have had it cancelled.
        trust = dependence + (1 - dependence) * dependence[np.isfinite(evidence)].mean()
        pool = build_pool(table, _few_later(evidence, timing), timing)
        score, spread = _read_pool(pool, timing, trust, n_jobs)
        mean, std = np.where(np.isnan(score), [mean, std], [score, spread])
    # Finding no dependence says little where there were too few rows to find it.
    return mean, np.minimum(std + (1 - dependence) * blindness(tables) / 2, 0.5)


@allow_underflow
def multivariate_scores(
    table: Table, timing: NDArray[np.int8], n_jobs: int | None
) -> tuple[Floats, Floats]:
    """Return each column's probability of causing the label, and its spread over the views."""
    negative, positive = table.class_weights
    # The network reads the rarer class as positive; when neither is, it reads both.
    labels = [table.y] * int(positive <= negative) + [~table.y] * int(negative <= positive)
    results = [_score_rare_class(Table(table.X, y, table.weight), timing, n_jobs) for y in labels]
    scores, std = np.mean(results, axis=0)
    return scores, std
