"""Censoring that later markers prompt, as when patients leave a study after a bad result.

Follow-up is cut into short intervals. A pooled logistic regression tells who is censored in each,
from X and from the markers measured so far (Robins and Finkelstein 2000).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from ..._cohort.order import renumbered
from ..._events import Events, check_marker_times, visit_dates
from ..._layout import split_name, visit_times
from ..._regression import columns_in, evaluate, fit_regression
from ..._typing import Floats, Indices
from .._encoding import encoded_columns

_INTERVALS = 12  # with equally many censored in each, before they are also cut at the visits
_PER_MARKER = 10  # censored subjects, for each marker to get a slope without a test
_MAX_LABELS = 10  # a column of text with more is a note, and no marker
_MAX_CELLS, _SEARCH_ROWS = 2e7, 3_000


class Marker(NamedTuple):
    """One variable's later measurements, and from when each was known. Both are (n, visits)."""

    values: Floats
    times: Floats  # infinite where there is no measurement

    def take(self, rows: Indices) -> "Marker":
        """Select subjects."""
        return Marker(self.values[rows], self.times[rows])

    def state(self, start: Floats, end: Floats) -> Floats:
        """Return, as (n, 4), what is known by the end of each subject's interval.

        That is the latest value; the same if it is new, since patients often leave at the visit
        itself; whether it is new; and its change from the one before.
        """
        known = np.where(self.times < end[:, None], self.times, -np.inf)
        values = np.where(known > -np.inf, self.values, np.nan)
        ordered = np.take_along_axis(values, np.argsort(known, axis=1), axis=1)
        latest, before = ordered[:, -1], ordered[:, -2] if ordered.shape[1] > 1 else np.nan
        new = known.max(axis=1) >= start
        return np.nan_to_num(np.column_stack([latest, latest * new, new, latest - before]))


def read_markers(table: pd.DataFrame, X: pd.DataFrame, events: Events) -> list[Marker]:
    """Standardise y's ``name@visit`` columns. Each label of a text is a marker of its own."""
    markers, variables = [], pd.Index([split_name(name)[0] for name in table])
    for _, names in sorted(table.columns.groupby(variables).items()):
        visits = [split_name(name)[1] for name in names]
        times = visit_times(X, visits, visits)
        check_marker_times(table[names], times, events)
        cells = pd.concat([table[name] for name in names], ignore_index=True).to_frame("")
        columns = {c.name: c.values.reshape(len(names), -1).T for c in encoded_columns(cells)}
        seen = columns.pop(" is missing", np.zeros(times.shape)) == 0
        if (undated := seen & np.isnan(times)).any():
            raise ValueError(
                f"The column {names[undated.sum(axis=0).argmax()]!r} of y has values whose time in "
                "X is blank, so they cannot be set against the end of follow-up. Fill it in."
            )
        times = visit_dates(seen, times, events)
        # A duration that falls on a visit is either the last visit attended, whose results came
        # before the leaving, or the first one missed. Those who left then show which it is.
        on_visit = np.isclose(times, events.duration[:, None]) & (events.cause == 0)[:, None]
        nudge = np.where(2 * (seen & on_visit).sum(axis=0) < on_visit.sum(axis=0), 1e-6, -1e-6)
        times = np.where(seen, times * (1 + nudge), np.inf)
        for values in columns.values() if len(columns) <= _MAX_LABELS and seen.any() else []:
            if spread := values[seen].std():
                markers.append(Marker(((values - values[seen].mean()) / spread).clip(-6, 6), times))
    return markers


def _finer_cuts(left: Floats, markers: list[Marker], cuts: Floats) -> Floats:
    """Cut also at quantiles of the times of censoring, and at the visits that subjects share."""
    times, counts = np.unique(np.hstack([marker.times for marker in markers]), return_counts=True)
    shared = times[counts > len(markers) * len(markers[0].times) / 10]
    ends = np.quantile(left, np.arange(1, _INTERVALS) / _INTERVALS, method="inverted_cdf")
    finer = np.append(ends, shared)
    return np.union1d(cuts, finer[(finer > 0) & (finer < cuts[-1])])


def prompted_hazards(
    left: Events,
    markers: list[Marker],
    table: Floats,
    relative: Floats,
    cuts: Floats,
    survey: Floats,
    groups: Indices | None,
) -> tuple[Floats, Floats]:
    """Revise one arm's (n, intervals) relative hazards of censoring, and their cuts.

    ``left`` has censoring as its event, and ``table`` holds the covariates at time zero.
    """
    censored, n = left.cause > 0, len(table)
    first = min(marker.times.min() for marker in markers)
    if (n_prompted := np.sum(left.duration[censored] >= first)) < _PER_MARKER:
        return relative, cuts
    finer = _finer_cuts(left.duration[censored], markers, cuts)
    own = np.searchsorted(finer[1:-1], left.duration)
    used = np.unique(own[censored])
    leaves = censored[:, None] & (own[:, None] == used)
    middles = np.array([np.median(left.duration[rows]) for rows in leaves.T])
    at_risk = leaves | (left.duration[:, None] > middles)
    usual = logit((leaves.sum(axis=0) + 0.5) / (at_risk.sum(axis=0) + 1))
    by_x = np.log(relative[:, np.searchsorted(cuts[1:-1], middles)] + 1e-12)

    def inputs(rows: Indices, k: Indices) -> Floats:
        start, end = finer[used[k]], np.minimum(finer[used[k] + 1], left.duration[rows])
        states = [marker.take(rows).state(start, end) for marker in markers]
        return np.column_stack([usual[k], *states, table[rows]])

    of_markers = range(1, 1 + 4 * len(markers))
    most = int(_MAX_CELLS / (of_markers.stop + table.shape[1]))
    rows, k = np.random.default_rng(0).permutation(np.argwhere(at_risk))[:most].T
    design, y = inputs(rows, k), leaves[rows, k]
    forced = [0, *of_markers[::4]] if n_prompted >= _PER_MARKER * len(markers) else [0]
    some = np.where(y, y.cumsum() <= _SEARCH_ROWS / 4, np.cumsum(~y) <= _SEARCH_ROWS)
    groups = renumbered(groups, rows[some])
    fit = fit_regression(design[some], 1.0 * y[some], binary=True, groups=groups, forced=forced)
    terms = fit.chosen
    if y.all() or not any(j in of_markers for term in terms for j in columns_in(term)):
        return relative, cuts

    def regressors(design: Floats, rows: Indices, k: Indices) -> Floats:
        return np.column_stack([evaluate(terms, design), by_x[rows, k], np.eye(len(used))[k]])

    # The refit is to all rows, with their survey weights and a level for each interval.
    model = LogisticRegression(C=4, solver="newton-cholesky")
    model.fit(regressors(design, rows, k), y, survey[rows])
    revised = np.ones((n, len(finer) - 1))
    for interval, column in enumerate(used):
        rows = np.flatnonzero(own >= column)
        k = np.full(len(rows), interval)
        odds = model.decision_function(regressors(inputs(rows, k), rows, k))
        # Those whose follow-up has ended have no markers to go by, and are taken to be typical.
        revised[:, column] = np.logaddexp(0, odds).mean()
        revised[rows, column] = np.logaddexp(0, odds)
    return revised, finer
