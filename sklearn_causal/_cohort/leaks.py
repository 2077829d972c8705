"""Refuse a column of X that gives the outcome away."""

from typing import Any

import numpy as np
import pandas as pd

from .._events.outcome import Events
from .._record_numbers import (
    HEAD,
    has_run_of_whole_numbers,
    has_ties,
    is_sorted,
    may_number_records,
    ties_are_visits,
)
from .._typing import Floats, Indices
from .schema import Schema, as_numbers, gather


def check_no_copy_of_events(schema: Schema, X: pd.DataFrame, events: Events) -> None:
    """Refuse a column of X that repeats the outcome, as when a whole table is passed for X."""
    for j, levels in zip(schema.layout.static, schema.levels, strict=True):
        for name, values in zip(events.names, events[:2], strict=True):
            varies = levels is None and np.count_nonzero(values != np.median(values)) >= 10
            if varies and np.array_equal(as_numbers(X.iloc[:, j]), values):
                raise ValueError(
                    f"The column {X.columns[j]!r} of X equals y's {name!r}, so it would leak the "
                    "outcome. Drop it from X."
                )


def check_record_numbers(
    schema: Schema,
    X: pd.DataFrame,
    y: pd.DataFrame,
    groups: Indices | None = None,
    events: Events | None = None,
) -> None:
    """Refuse a static column that numbers the subjects in the order of an outcome."""
    numeric = schema.layout.static[np.array([found is None for found in schema.levels], bool)]
    units = np.arange(len(X)) if groups is None else groups
    keys = _sort_keys(y, events)
    for j in numeric[may_number_records(gather(X.iloc[:HEAD], numeric))]:
        column = as_numbers(X.iloc[:, j])
        distinct, first = np.unique(column, return_index=True)
        known = ~np.isnan(distinct)
        if not has_run_of_whole_numbers(distinct[known]):
            continue
        for name, values in keys:
            if is_sorted(values[first[known]]) and (
                not has_ties(column, units) or ties_are_visits(column, values, gather(X, numeric))
            ):
                raise ValueError(
                    f"The column {X.columns[j]!r} of X numbers the subjects in the order of y's "
                    f"{name!r}, so it would leak the outcome and hide any effect. Drop it from X."
                )


def _sort_keys(y: pd.DataFrame, events: Events | None) -> list[tuple[Any, Floats]]:
    """List, with their names, the outcomes by which a table may have been sorted."""
    keys = list(zip(y.columns, gather(y, np.arange(y.shape[1])).T, strict=True))
    if events is not None:
        # A censored duration follows the date of enrolment, and so does an innocent record number.
        duration = np.where(events.cause > 0, events.duration, np.nan)
        keys += zip(events.names, [events.cause.astype(float), duration], strict=True)
    return keys
