"""Refuse a static column of X that gives an outcome away.

Adjusting for such a column leaves a treatment nothing to explain, so any effect would come out as
a confident zero. No real baseline measurement predicts an outcome without error, so these are
refused:

- a column that determines the outcome: its copy in other units, the amount that it was cut from,
  a label or a gap that only the cases have, or a record number in a table sorted by outcome;
- a column that the outcome determines, such as its bands;
- columns that add up to it, such as the values before and after, where the outcome is the change;
- a column that follows the end of follow-up however it ended, such as the number of visits.

A column named ``name@visit`` states when it was measured, and is taken at its word.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from .._events.hindsight import recorded_at_the_end
from .._events.outcome import Events
from .._serial import is_sorted, serial_correlation
from .._tabular.arms import places_among
from .._typing import Floats, Indices, Mask
from .schema import Schema, gather

_ROWS = 2_000  # an exact relation shows in any sample
_PROMISING = 0.4  # the serial correlation from which a column is looked at closely
_SLIPS = 0.01  # the share of rows that may break a relation, as typing errors do
_MIN_RARE = 5  # rows with other than the usual value
_CHANCE = 1e-5  # of refusing a table whose columns are all idle
_MAX_CODES, _ROWS_PER_CODE = 30, 5
_GAP = 8  # times the usual step between values: past it, two groups are apart rather than cut
_MAX_SUMMED, _SPARE_ROWS, _EXACT = 300, 30, 1e-6


def check_leaks(
    schema: Schema,
    X: pd.DataFrame,
    y: pd.DataFrame,
    groups: Indices | None = None,
    events: Events | None = None,
) -> None:
    """Refuse a static column of X that gives away a column of ``y``, or the ``events``."""
    if leak := find_leak(schema, X, y, groups, events):
        raise ValueError(leak)


def find_leak(
    schema: Schema,
    X: pd.DataFrame,
    y: pd.DataFrame,
    groups: Indices | None = None,
    events: Events | None = None,
) -> str | None:
    """Return the message that :func:`check_leaks` would raise, if any."""
    static, labelled = schema.layout.static, np.array([bool(ls) for ls in schema.levels], bool)
    cells = gather(X, np.where(labelled, -1, static))
    for k in np.flatnonzero(labelled).tolist():
        places = places_among(X.iloc[:, static[k]], schema.levels[k] or [])
        cells[:, k] = np.where(places < 0, np.nan, places)
    history = schema.layout.history[schema.layout.history >= 0]
    outcomes = _outcomes(y, events)
    least = np.log(max(len(static) * len(outcomes), 1) / _CHANCE)
    for name, outcome in outcomes:
        if len(rows := _sample(outcome)) < 2 * _MIN_RARE:
            continue
        values, patients = outcome[rows], rows if groups is None else groups[rows]
        for k, column in _suspects(cells[rows], labelled, values):
            seen = pd.DataFrame({"x": column, "y": values, "patient": patients}).dropna()
            x, known = seen.drop_duplicates().to_numpy().T[:2]
            if _determines(x, known, least) or _is_cut_from(x, known, least):
                return _message(X.columns[static[[k]]], name)
        numeric = np.append(static[~labelled], history)
        if len(numeric) <= _MAX_SUMMED:
            numbers = np.hstack([cells[rows][:, ~labelled], gather(X.iloc[rows], history)])
            if (parts := np.intersect1d(numeric[_summands(numbers, values)], static)).size:
                return _message(X.columns[parts], name)
    if events is not None and (parts := static[recorded_at_the_end(cells, events, groups)]).size:
        return _message(X.columns[parts], events.names[1])
    return None


def _message(columns: pd.Index, outcome: Any) -> str:
    listed = ", ".join(map(repr, columns))
    return (
        f"X gives y's {outcome!r} away in {listed}, which would leak the outcome and hide any "
        "effect. Drop from X record numbers, and whatever was recorded after time zero or computed "
        "from the outcome. If a column really was known before, give it as numbers under a name "
        f"such as '{columns[0]}@0'."
    )


def _outcomes(y: pd.DataFrame, events: Events | None) -> list[tuple[Any, Floats]]:
    """List the outcomes with their names."""
    found = list(zip(y.columns, gather(y, np.arange(y.shape[1])).T, strict=True))
    if events is not None:
        # A censored duration follows the date of enrolment, and so does an innocent record number.
        duration = np.where(events.cause > 0, events.duration, np.nan)
        found += zip(events.names, [events.cause.astype(float), duration], strict=True)
    return found


def _sample(outcome: Floats) -> Indices:
    """Draw measured rows in random order, so that a rare event has its share of them."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(~np.isnan(outcome)))
    if len(rows) > _ROWS:
        usual = outcome[rows] == np.median(outcome[rows])
        rank = np.where(usual, usual.cumsum(), (~usual).cumsum())
        rows = rng.permutation(rows[np.argsort(rank, kind="stable")[:_ROWS]])
    return rows


def _suspects(cells: Floats, labelled: Mask, outcome: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield the columns, or their gaps as flags, that follow the outcome closely."""
    gaps = np.isnan(cells)
    for k in np.flatnonzero(labelled):
        # Labels have no order, so they are given that of their mean outcomes. With few rows each,
        # that alone would make them follow it.
        by_label = pd.Series(outcome).groupby(cells[:, k])
        cells[:, k] = by_label.transform("mean") if _are_codes(cells[~gaps[:, k], k]) else np.nan
    gappy = np.flatnonzero(gaps.any(axis=0))
    keys, owners = np.hstack([cells, gaps[:, gappy]]), np.append(np.arange(len(labelled)), gappy)
    order = keys.argsort(axis=0)
    along = np.where(np.isnan(np.take_along_axis(keys, order, 0)), np.nan, outcome[order])
    serial = np.maximum(serial_correlation(along), serial_correlation(keys[outcome.argsort()]))
    for k in np.flatnonzero(serial > _PROMISING):
        yield owners[k], keys[:, k]


def _are_codes(values: Floats) -> bool:
    return len(np.unique(values)) <= min(_MAX_CODES, len(values) / _ROWS_PER_CODE)


def _by_key(keys: Floats, values: Floats, least: float) -> Floats | None:
    """Return the value of each distinct key, in the keys' order; None if a key has several.

    The values must also vary enough: ``least`` is the logarithm of the number of their possible
    arrangements below which a relation could be luck.
    """
    counts = np.unique(values, return_counts=True)[1]
    rare = len(values) - counts.max(initial=0)
    if rare < _MIN_RARE or gammaln(len(values) + 1) - gammaln(counts + 1).sum() < least:
        return None
    order = np.lexsort([values, keys])
    _, first, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    typical = values[order][first + sizes // 2]
    return typical if np.sum(typical.repeat(sizes) != values[order]) <= _SLIPS * rare else None


def _determines(column: Floats, outcome: Floats, least: float) -> bool:
    """Tell whether the column's codes, or its order, tell the outcome."""
    found = _by_key(column, outcome, least)
    return found is not None and (_are_codes(column) or is_sorted(found))


def _is_cut_from(column: Floats, outcome: Floats, least: float) -> bool:
    """Tell whether the column is the outcome rounded, cut into bands or with codes merged."""
    if (found := _by_key(outcome, column, least)) is None:
        return False
    steps, distinct = np.diff(found), np.unique(outcome)
    if _are_codes(outcome):
        return True
    if steps.min() < 0 < steps.max():
        return False
    # A real trait can part an outcome too, as sex parts testosterone, but then with a gap.
    cuts, spacing = np.flatnonzero(steps), np.diff(distinct)
    within = [
        np.median(band[1:]) for band in np.split(np.append(0, spacing), cuts + 1) if band[1:].size
    ]
    return bool(np.median(spacing[cuts]) < _GAP * max(within, default=np.inf))


def _summands(numbers: Floats, outcome: Floats) -> Indices:
    """Return the columns of which the outcome is an exact linear function, if there are any."""
    # Columns are taken from the most complete on, for as long as enough complete rows are left.
    order = np.argsort(np.isnan(numbers).sum(axis=0), kind="stable")
    complete = ~np.logical_or.accumulate(np.isnan(numbers[:, order]), axis=1)
    order = order[complete.sum(axis=0) > np.arange(len(order)) + _SPARE_ROWS]
    if not order.size:
        return order
    rows = np.flatnonzero(complete[:, len(order) - 1])[: 2 * len(order) + _SPARE_ROWS]
    design, target = (v - v.mean(axis=0) for v in (numbers[np.ix_(rows, order)], outcome[rows]))
    if np.count_nonzero(target != np.median(target)) < len(rows) / 3:
        return order[:0]
    design /= design.std(axis=0) + 1e-300
    coef = np.linalg.lstsq(design, target / target.std())[0]
    exact = np.std(design @ coef - target / target.std()) < _EXACT
    return order[exact & (np.abs(coef) > np.sqrt(_EXACT))]
