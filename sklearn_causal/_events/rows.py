"""Refuse rows that are pieces of one patient's follow-up.

A patient may have several rows if each is followed from a time zero of its own to its first event,
as two eyes or emulated trials are. But a row that exists only because the patient outlived another,
or had an event in it, is selected by the outcome.
"""

import numpy as np
import pandas as pd
from scipy.stats import binom, poisson

from .._typing import Indices, Mask
from .curves import hazard_met
from .outcome import Events

_CHANCE = 1e-3  # of so few, even if the rows were unrelated; related rows have more
_SLIPS = 0.05  # the share of what is expected that may be seen, as in a table with errors
_MOST, _MANY = 0.9, 10
_INTERVALS = (
    "Give one row a patient, followed from time zero to the first event or the last contact. If "
    "the treatment began later, pass the time it began as start= to pivot_visits, which emulates "
    "trials."
)


def _are_lacking(seen: float, expected: float) -> bool:
    return bool(seen <= _SLIPS * expected and poisson.cdf(seen, expected) < _CHANCE)


def _start_column(X: pd.DataFrame, events: Events, rows: Indices, before: Indices) -> str | None:
    """Find a column in which rows hold the durations of those before them."""
    ends = events.duration[before]
    if len(np.unique(ends)) < _MANY:
        return None
    for name, column in X.select_dtypes("number").items():
        if np.isclose(column.to_numpy(float, na_value=np.nan)[rows], ends).mean() > _MOST:
            return str(name)
    return None


def _only_last_has_event(events: Events, outlasted: Mask) -> bool:
    """Tell whether the rows that another of the patient's outlasts lack their share of events."""
    had = events.cause > 0
    return _are_lacking(had[outlasted].sum(), hazard_met(events.duration, had)[outlasted].sum())


def _each_event_adds_a_row(events: Events, groups: Indices) -> bool:
    """Tell whether patients have different numbers of rows, but never two that are censored."""
    sizes, censored = np.bincount(groups), np.bincount(groups, events.cause == 0)
    if np.bincount(sizes[sizes > 0]).max() > _MOST * np.count_nonzero(sizes):
        return False
    expected = binom.sf(1, sizes, np.mean(events.cause == 0)).sum()
    return _are_lacking(int(np.sum(censored > 1)), expected)


def check_rows(X: pd.DataFrame, events: Events, groups: Indices | None) -> None:
    """Refuse a counting process's rows, and those of recurrent events."""
    if groups is None:
        return
    order = np.lexsort([events.duration, groups])
    follows = np.diff(groups[order]) == 0
    outlasted = pd.Series(events.duration).groupby(groups).transform("max") > events.duration
    if _each_event_adds_a_row(events, groups):
        found = "a row for each event and at most one that is censored, as for recurrent events"
        advice = "Keep each patient's first row, or give the number of events as an outcome."
    elif start := _start_column(X, events, order[1:][follows], order[:-1][follows]):
        found, advice = f"rows whose {start!r} is the duration of the row before", _INTERVALS
    elif _only_last_has_event(events, outlasted.to_numpy()):
        found, advice = "an event only in their longest row, as in (start, stop] data", _INTERVALS
    else:
        return
    raise ValueError(
        f"Patients, by groups= or X's index, have {found}. Such rows are pieces of one follow-up, "
        f"and would bias any risk or effect. {advice}"
    )
