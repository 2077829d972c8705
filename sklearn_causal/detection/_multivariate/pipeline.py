"""From a table to the network's reading of which columns are ancestors of the label."""

from collections import ChainMap

import numpy as np
from scipy.special import expit

from ..._jobs import map_in_threads
from ..._typing import Array, Floats, Indices
from ..._validation import AFTER, Variables
from .._screen import Screened
from .._table import Table
from .aggregation import Reading, average_windows, marks_of_trust
from .binning import BinnedTable, bin_table, by_position, merge_near_duplicates
from .categories import as_ordinal
from .features import features_by_search
from .network import N_MEMBERS, ancestor_log_odds
from .windows import plan_windows

# A probability of dependence on the label, or of a path to it, that is too small to follow up.
NEGLIGIBLE = 0.05
_DISCRETE = 12  # the most levels


def read_table(
    table: Table,
    screened: Screened,
    variables: Variables,
    one_hot: list[list[int]],
    groups: Indices | None,
    n_jobs: int | None,
) -> Reading | None:
    """Run the network on a table whose rarer class is 1; None if it has nothing to read."""
    table, place = as_ordinal(table, variables.categorical, one_hot)

    def merged(values: Array) -> Array:
        return by_position(values, place + 1)[1:]

    timing, evidence = merged(variables.timing), merged(screened.log_bayes_factor)
    binned, position = bin_table(table, evidence, timing, groups)
    if np.bincount(binned.fine[0], binned.weight, minlength=2).min() < 2:
        return None
    binned, position, correlation = merge_near_duplicates(binned, position, timing)
    if len(correlation) < 2:
        return None
    dependence = by_position(merged(screened.dependence), position)
    timing = by_position(timing, position)
    # Paths can cancel, and the more columns depend on the label, the likelier that is of the rest.
    # A column from after the label is only context: it can be neither a cause nor a mediator.
    connected = (dependence + (1 - dependence) * screened.share) * (timing != AFTER)
    windows = plan_windows(binned, correlation, 1 + np.flatnonzero(connected[1:] > NEGLIGIBLE))

    by_window = _read_windows(binned, windows, timing, n_jobs)
    log_odds, std = average_windows(windows, by_window, len(correlation))
    is_cause = dependence * np.nan_to_num(expit(log_odds[:, 0] - 1)) * (timing != AFTER)
    n, discrete = min(binned.weight.sum(), binned.max_rows), binned.fine.max(axis=1) < _DISCRETE
    follows = (timing == AFTER) | (log_odds[0] > 1)
    marks = marks_of_trust(correlation, n, discrete, is_cause, follows)
    return Reading(position[place], correlation, log_odds, std, *marks)


def _read_windows(
    binned: BinnedTable, windows: list[Indices], timing: Array, n_jobs: int | None
) -> list[Floats]:
    """Return the log odds in each window. The members of the ensemble take the windows in turn."""
    # Equal windows share most of their features, unless each draws its own sample of the rows.
    sampled = binned.weight.sum() > binned.max_rows or np.any(binned.weight % 1)
    turns: dict[bytes | int, list[int]] = {}
    for k, window in enumerate(windows):
        turns.setdefault(k if sampled else window.tobytes(), []).append(k)

    def read(equal: list[int]) -> dict[int, Floats]:
        window, rngs = windows[equal[0]], [np.random.default_rng(k) for k in equal]
        sample, *_ = (binned.select(window).subsample(binned.max_rows, rng) for rng in rngs)
        features = zip(equal, features_by_search(sample, rngs), strict=True)
        return {k: ancestor_log_odds(own, timing[window], k % N_MEMBERS) for k, own in features}

    found = ChainMap(*map_in_threads(read, list(turns.values()), n_jobs))
    return [found[k] for k in range(len(windows))]
