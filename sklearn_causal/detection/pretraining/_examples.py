"""From a simulated study to training examples, by the steps that a user's table takes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._typing import Array
from .._multivariate.binning import bin_table, by_position
from .._multivariate.features import LIMIT, stack, window_features
from .._multivariate.windows import WINDOW_SIZE, associations, covering_windows
from .._screen import screen
from .._table import Table
from ._codes import simulate_codes
from ._cohorts import simulate_cohort
from ._graphs import simulate_graph
from ._panels import simulate_panel
from ._study import Study, cut, standardise

# Features are stored in a byte each, in steps of this size.
STEP = LIMIT / 127
_MAX_ROWS = 50_000  # more than any study has, so training windows keep all their rows

_Bounds = dict[tuple[int, int], float]
# For each prior: its simulator, then bounds on rows and on columns, each with its probability.
PRIORS: dict[str, tuple[Callable[..., Study], _Bounds, _Bounds]] = {
    "graphs": (
        simulate_graph,
        {(40, 600): 0.08, (600, 2500): 0.22, (2500, 9000): 0.62, (9000, 30_000): 0.08},
        {(2, 8): 0.08, (8, 18): 0.25, (18, 33): 0.37, (33, 100): 0.3},
    ),
    "cohorts": (
        simulate_cohort,
        {(20, 100): 0.05, (100, 1000): 0.42, (1000, 5000): 0.43, (5000, 30_000): 0.1},
        {(2, 6): 0.08, (6, 16): 0.67, (16, 33): 0.22, (33, 60): 0.03},
    ),
    "codes": (
        simulate_codes,
        {(40, 800): 0.15, (800, 4000): 0.37, (4000, 15_000): 0.42, (15_000, 45_000): 0.06},
        {(2, 10): 0.22, (10, 33): 0.45, (33, 130): 0.33},
    ),
    "panels": (
        simulate_panel,
        {(60, 500): 0.25, (500, 3000): 0.45, (3000, 20_000): 0.3},
        {(3, 10): 0.3, (10, 33): 0.55, (33, 100): 0.15},
    ),
    "markers": (
        partial(simulate_panel, markers=True),
        {(60, 500): 0.25, (500, 3000): 0.5, (3000, 20_000): 0.25},
        {(6, 14): 0.3, (14, 33): 0.6, (33, 100): 0.1},
    ),
}


class Example(NamedTuple):
    """One window: its features, and the truth.

    ``relations`` (p, p, 2) holds ancestors and parents, ``timing`` (p,) whether each column came
    before or after the label, and ``dependence`` (p,) the screen's probability of dependence.
    """

    pairs: Array
    columns: Array
    relations: Array
    timing: Array
    dependence: Array


def _rank_columns(s: Study, X: Array, y: Array, timing: Array) -> Array:
    """Order the columns as an analyst would keep them: at random, favouring associated ones."""
    correlation = abs(standardise(y) @ (X - X.mean(axis=0))) / (X.std(axis=0) * len(y) + 1e-9)
    lean = s.hindsight * timing
    interest = s.pick([0, 1.5]) * (1 + lean) * np.log(5 * correlation + 0.25) + lean / 4
    return np.argsort(-(interest + s.rng.gumbel(size=len(timing))))


def _lose_values(s: Study, X: Array, y: Array) -> None:
    """Blank out values: at random, for the same people in several columns, or by the outcome."""
    share, absent = s.rng.uniform(0.1, 0.9), s.rng.normal(size=len(y)) + s.pick([0, 0.3, 1]) * y
    for column in X.T:
        if s.chance(share):
            tendency = s.rng.normal(size=len(y)) + s.pick([0, 1, 10]) * absent
            column[cut(tendency, [1 - s.log_uniform(0.005, 0.5)]) > 0] = np.nan


def _analyst_tables(s: Study, size: int) -> Iterator[tuple[Table, Array]]:
    """Yield up to three tables that an analyst might make of a study, and their columns in it."""
    rng = s.rng
    everything = np.array(s.columns, dtype=np.float64).compress(s.included, axis=1).T
    label_odds = np.log(s.label_odds) + rng.gumbel(size=len(s.label_odds))
    for target in np.argsort(-label_odds)[: 1 + (size > 5) + (size > 12 and max(s.label_odds) < 2)]:
        # The label is a column cut in two, most often at its median.
        column = everything[:, target]
        values, counts = np.unique(column, return_counts=True)
        share = s.pick([0.5, rng.uniform(0.15, 0.95)])
        y = column > values[abs(counts.cumsum() / len(column) - share).argmin()]
        y = y ^ (y.mean() > 0.5)  # the rarer class is the positive one
        if y.sum() < 5 or y.mean() < 0.01:
            continue
        allowed = np.delete(np.arange(len(label_odds)), target)
        if s.chance(0.1):
            allowed = allowed[:target]  # only the columns from before the label
        if len(allowed) == 0:
            continue
        ranking = _rank_columns(s, everything[:2000, allowed], y[:2000], np.sign(allowed - target))
        kept = allowed[ranking[: size - 1]]
        X = everything.T[kept].T
        if s.chance(0.1):
            _lose_values(s, X, y)
        weight = np.ones(len(y))
        if s.chance(0.08):  # cases, and a few controls for each
            weight *= y | (rng.random(len(y)) < s.log_uniform(1, 5) * y.sum() / (~y).sum())
        yield Table(X, y, weight), np.append(target, kept)


def _examples(study: Study, table: Table, columns: Array) -> Iterator[Example]:
    """Take a table through the detector's steps up to the network, and add the study's truth.

    ``columns`` are the study's columns that are the label, then those of the table. Unlike
    inference, this keeps near-duplicates and takes two windows at most, since they are much alike.
    """
    rng, screened = study.rng, screen(table)
    if screened.dependence.max() < 0.3:
        return
    binned, position = bin_table(table, screened.log_bayes_factor, np.zeros(table.n_columns, "i1"))
    dependence = by_position(screened.dependence, position)
    columns = columns[by_position(1 + np.arange(table.n_columns), position)]
    windows = [np.arange(len(columns))]
    if len(columns) > WINDOW_SIZE:
        targets = np.flatnonzero(dependence > 0.1)
        windows = list(covering_windows(associations(binned, rng), targets, rng))[:2]
    for window in windows:
        features = window_features(binned.select(window).subsample(_MAX_ROWS, rng), rng)
        pairs, per_column = (np.rint(stack(f, f) / STEP).astype(np.int8) for f in features)
        relations = np.stack(study.relations(), axis=2)[np.ix_(columns[window], columns[window])]
        timing = np.sign(columns[window] - columns[0]).astype(np.int8)  # a study is in time order
        yield Example(pairs, per_column, relations, timing, dependence[window].astype("f4"))


def feature_names() -> dict[str, list[str]]:
    """Name the features in the order of an example's, to be saved with the weights."""
    table = Table(np.eye(2), np.array([False, True]), np.ones(2))
    binned, rng = bin_table(table, np.zeros(2), np.zeros(2, "i1"))[0], np.random.default_rng(0)
    pairs, columns = window_features(binned.subsample(_MAX_ROWS, rng), rng)
    return {"pair_features": list(pairs), "column_features": list(columns)}


def simulate_examples(prior: str, rng: np.random.Generator, count: int) -> list[Example]:
    """Draw studies from a prior until they have given ``count`` windows."""
    simulate, *ranges = PRIORS[prior]
    draw = Study(rng, 0)  # only for its random draws
    examples: list[Example] = []
    while len(examples) < count:
        n, size = (int(draw.log_uniform(*draw.pick(list(r), list(r.values())))) for r in ranges)
        spare = int(rng.integers(1 + size // 2)) * (prior == "cohorts")  # columns to leave out
        study = simulate(rng, n, size + spare)
        for table, columns in _analyst_tables(study, size):
            examples += _examples(study, table, columns)
    return examples[:count]
