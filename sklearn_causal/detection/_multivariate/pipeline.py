"""From a table to the probability that each of its columns is an ancestor of the label."""

import numpy as np
from numpy.typing import NDArray

from ..._jobs import map_in_threads
from ..._typing import Floats
from ..._underflow import allow_underflow
from ..._validation import AFTER
from .._table import Table
from .aggregation import aggregate
from .binning import MAX_ROWS, bin_table, by_position, merge_near_duplicates
from .features import window_features
from .network import N_MEMBERS, ancestor_log_odds
from .screen import Screened, screen
from .windows import plan_windows

# A probability of dependence on the label, or of a path to it, that is too small to follow up.
_NEGLIGIBLE = 0.05


@allow_underflow
def multivariate_scores(table: Table, timing: NDArray[np.int8], n_jobs: int | None) -> Floats:
    """Return two rows: the probability that each column is a cause, and its standard deviation."""
    negative, positive = table.class_weights
    # The network was trained with the rarer class as positive. At a tie, average both choices.
    labels = [table.y] * int(positive <= negative) + [~table.y] * int(negative <= positive)
    return np.mean([_score(Table(table.X, y, table.weight), timing, n_jobs) for y in labels], 0)


def _score(table: Table, timing: NDArray[np.int8], n_jobs: int | None) -> tuple[Floats, Floats]:
    screened = screen(table)
    # A column that the network does not read is, if dependent, as likely a cause as not.
    score = std = screened.dependence / 2
    if screened.dependence.max() > _NEGLIGIBLE and table.class_weights.min() >= 1:
        from_network = _network_scores(table, screened, timing, n_jobs)
        score, std = np.where(np.isnan(from_network), score, from_network)
    # Finding no dependence says little where there were too few rows to find it.
    return score, np.minimum(std + (1 - screened.dependence) * screened.lack_of_power / 2, 0.5)


def _network_scores(
    table: Table, screened: Screened, timing: NDArray[np.int8], n_jobs: int | None
) -> Floats:
    """Return two rows, scores and their std; NaN for a column in no window or a copy of y."""
    binned, position = bin_table(table, screened.log_bayes_factor, timing)
    binned, position, correlation = merge_near_duplicates(binned, position, timing)
    # A column from after the label is only context: it can be neither a cause nor a mediator.
    connected = by_position(screened.connected * (timing != AFTER), position)
    timing = by_position(timing, position)
    windows = plan_windows(binned, correlation, targets=np.flatnonzero(connected > _NEGLIGIBLE))

    def read_window(k: int) -> Floats:
        rng = np.random.default_rng(k)
        features = window_features(binned.select(windows[k]).subsample(MAX_ROWS, rng), rng)
        # The members take the windows in turn, so the ensemble costs no more than one network.
        return ancestor_log_odds(features, timing[windows[k]], member=k % N_MEMBERS)

    log_odds = map_in_threads(read_window, range(len(windows)), n_jobs)
    return np.where(position > 0, aggregate(windows, log_odds, connected)[:, position], np.nan)
