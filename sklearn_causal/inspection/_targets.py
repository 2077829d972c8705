"""The quantities to average: each outcome at a shared visit, or its mean over a time window."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._cohort.leaving import order_of_leaving
from .._layout import Layout
from .._typing import Floats, Indices, Mask
from ._retiming import retiming

_N_TIMES = 5  # quantiles of a window's visit times, over which a forecast is averaged


class Targets(NamedTuple):
    """The quantities to average, each of which is one number a subject.

    There is one for each row of the result. With windows, these are followed by the means before
    each window, which serve only to model dropout.

    Attributes
    ----------
    rows : DataFrame
        The result's index, and the columns that label its rows.
    values : ndarray of shape (n_samples, n_targets)
        NaN where the subject has no measurement.
    outcome : ndarray of shape (n_targets,)
        Each target's place among the outcome variables; -1 for a risk or an event-free time.
    times : ndarray of shape (n_targets, n_times)
        Typical times of its measurements. They are the same for all subjects, because a subject's
        own are known only after treatment.
    sequences : list of ndarray of shape (n_stages, n_outcomes)
        The numbers of targets that follow one another in time; -1 for none.
    followed_until, after_event : ndarray of shape (n_targets,)
        In a study of events: the time by which a subject's fate must be known, and the value that
        a marker takes if it is an event. NaN where they do not apply.
    retiming : ndarray of shape (n_samples, n_targets), or None
        What to add to the values, so that both arms count as measured at the same times.
    """

    rows: pd.DataFrame
    values: Floats
    outcome: Indices
    times: Floats
    sequences: list[Indices]
    followed_until: Floats
    after_event: Floats
    retiming: Floats | None = None

    @property
    def needs_follow_up(self) -> Mask:
        """Tell which targets are unknown for a subject who is censored early."""
        return ~np.isnan(self.followed_until)

    def take(self, rows: Indices) -> "Targets":
        """Select subjects."""
        retimed = None if self.retiming is None else self.retiming[rows]
        return self._replace(values=self.values[rows], retiming=retimed)


def at_visits(layout: Layout, y: Floats, names: list[str]) -> Targets:
    """Make a target of each column of y."""
    visits, stage = np.unique(layout.outcome_visit, return_inverse=True)
    order = stage if len(visits) > 1 else order_of_leaving(~np.isnan(y))
    sequence = np.full((order.max() + 1, len(layout.outcomes)), -1)
    sequence[order, layout.outcome_variable] = np.arange(len(names))
    rows = {"outcome": np.take(layout.outcomes, layout.outcome_variable), "time": visits[stage]}
    table, never = pd.DataFrame(rows, names), np.full(len(names), np.nan)
    return Targets(table, y, layout.outcome_variable, visits[stage, None], [sequence], never, never)


def _check_windows(windows: Any) -> Floats:
    bounds = np.asarray(windows)
    if (
        bounds.dtype.kind not in "iuf"
        or bounds.shape[1:] != (2,)
        or not bounds.size
        or not np.isfinite(bounds).all()
        or not np.all((bounds[:, 0] >= 0) & (bounds[:, 0] < bounds[:, 1]))
    ):
        raise ValueError(
            "windows must be a list of (start, end) with 0 <= start < end, such as [(0, 400)]; "
            f"got {windows!r}."
        )
    return bounds.astype(float)


def over_windows(layout: Layout, y: Floats, times: Floats, windows: Any, in_arm: Mask) -> Targets:
    """Make a target of each outcome's mean in each window, and in the time before the window."""
    bounds, n_outcomes = _check_windows(windows), len(layout.outcomes)
    if (undated := ~np.isnan(y) & ~(times > 0)).any():
        row, j = np.argwhere(undated)[0]
        raise ValueError(
            f"Row {row} has an outcome at visit {layout.outcome_visit[j]:g}, but its time is "
            f"{times[row, j]:g}. A window needs the time, after zero, of every measurement."
        )
    spans = [(k, start, end) for start, end in bounds for k in range(n_outcomes)]
    rows = pd.DataFrame(
        [(layout.outcomes[k], start, end) for k, start, end in spans],
        [f"{layout.outcomes[k]}@({start:g}, {end:g}]" for k, start, end in spans],
        ["outcome", "start", "end"],
    )
    spans += [(k, 0.0, start) for k, start, _ in spans]
    values, typical = np.full((len(y), len(spans)), np.nan), np.full((len(spans), _N_TIMES), np.nan)
    changes = np.zeros(values.shape)
    for j, (k, start, end) in enumerate(spans):
        inside = ~np.isnan(y) & (layout.outcome_variable == k) & (times > start) & (times <= end)
        if inside.any():
            values[:, j] = pd.DataFrame(np.where(inside, y, np.nan)).mean(axis=1)
            typical[j] = np.quantile(times[inside], (np.arange(_N_TIMES) + 0.5) / _N_TIMES)
        if j < len(rows):
            if (change := retiming(np.where(inside, y, np.nan), times, in_arm)) is None:
                raise ValueError(
                    f"In {rows.index[j]!r}, one arm was measured later than the other, and the "
                    "visits cannot tell an effect from a change over time. Choose a shorter "
                    "window in which both were seen, or one that holds several visits a subject."
                )
            changes[:, j] = change
    own = np.arange(len(rows)).reshape(-1, n_outcomes)
    sequences = [np.stack([window + len(rows), window]) for window in own]
    outcome, never = np.array([k for k, _, _ in spans]), np.full(len(spans), np.nan)
    return Targets(rows, values, outcome, typical, sequences, never, never, changes)
