"""From the user's X and y to arrays, by the layout found in fit."""

import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._layout import TIME, Layout, column_name, outcome_cells, parse_layout, split_name
from .._parts import part
from .._tabular.arms import UNSEEN, places_among
from .._tabular.cells import levels_of, read_labels, read_numbers
from .._tabular.frames import is_table, text_labels
from .._typing import Array, Floats, Indices
from .._validation.codes import refuse_outcome_codes
from .features import Cohort

_CODE_GAP = 30
_MANY_LEVELS = 8
_TIMES = ("date", "datetime", "time", "timedelta", "period")  # as infer_dtype names them
_FEW_ROWS = 100  # below which converting all columns is quicker than selecting some
_PLAIN = {np.dtype(name) for name in ("bool", "int8", "int16", "int32", "int64", "float64")}
_LARGEST = 1e100
MAX_STATIC = 2_000  # columns, counting each level of a category


@part
class Schema:
    """How to read a table like the training one."""

    layout: Layout
    levels: list[list[Any] | None]  # for each static column; None for numbers
    history_times: Floats  # each visit's median
    outcome_times: Floats
    y_visit: Indices  # for each column of y: its place on the visit axis ...
    y_outcome: Indices  # ... and on the outcome axis, which is sorted by name
    y_is_vector: bool

    @cached_property
    def number_columns(self) -> list[Indices]:
        """Where X has its static numbers, the times before and after time zero, and the history."""
        layout = self.layout
        static = np.where([found is None for found in self.levels], layout.static, -1)
        return [static, layout.history_time, layout.outcome_visits[1], layout.history]


def as_numbers(column: pd.Series) -> Floats:
    """Return a column as floats, with NaN for gaps."""
    if column.dtype.kind in "mMc":
        raise ValueError(
            f"The column {column.name!r} has the dtype {column.dtype}. Give it as real numbers, "
            "such as days since time zero; pivot_visits does that for visit times."
        )
    numbers = read_numbers(column.astype(float) if column.dtype == np.float32 else column)
    if (np.abs(numbers) > _LARGEST).any():
        raise ValueError(f"The column {column.name!r} has a value beyond 1e100, too large to use.")
    return numbers.astype(float, copy=False)


def _levels(column: pd.Series) -> list[Any] | None:
    if infer_dtype(column) in _TIMES:  # held as objects, each would become a category
        raise ValueError(
            f"The column {column.name!r} holds dates or durations. Turn them into numbers, such "
            "as an age in years."
        )
    labels = read_labels(column, None, [])
    return levels_of(labels) if isinstance(labels.dtype, pd.CategoricalDtype) else None


def gather(table: pd.DataFrame, columns: Indices) -> Floats:
    """Return (n, *columns.shape) numbers; NaN for an index of -1."""
    places, numbers = columns.ravel(), np.full((columns.size, len(table)), np.nan)
    unread = places >= 0
    if unread.any():
        # Plain numbers are read together, which is many times faster than column by column.
        is_plain = np.array([dtype in _PLAIN for dtype in table.dtypes.tolist()])
        plain = unread & is_plain[places]
        if len(table) < _FEW_ROWS and is_plain.all():
            numbers[plain] = table.to_numpy(float).T[places[plain]]
        else:
            numbers[plain] = table.take(places[plain], axis=1).to_numpy(float).T
        unread &= ~plain | (np.abs(numbers) > _LARGEST).any(1)
    for k in unread.nonzero()[0]:
        numbers[k] = as_numbers(table.iloc[:, places[k]])
    return numbers.T.reshape(len(table), *columns.shape)


def _gather_each(table: pd.DataFrame, groups: list[Indices]) -> Iterator[Floats]:
    """Yield :func:`gather` of each group of columns, from one reading of the table."""
    numbers, end = gather(table, np.concatenate(groups, axis=None)), 0
    for columns in groups:
        start, end = end, end + columns.size
        yield numbers[:, start:end].reshape(len(numbers), *columns.shape)


def _check_side(X: pd.DataFrame, times: Floats, columns: Indices, outcome: bool) -> None:
    """Refuse exact times, read from these columns, on the wrong side of time zero."""
    if (wrong := times <= 0 if outcome else times > 0).any():
        row, visit = np.argwhere(wrong)[0]
        side = "an outcome at or before" if outcome else "history after"
        raise ValueError(
            f"The column {X.columns[columns[visit]]!r} puts {side} time zero: row {row} has "
            f"{times[row, visit]:g}. Count times from the treatment decision, and keep scalers "
            "away from time columns."
        )


def median_times(times: Floats, columns: Indices, visits: Floats) -> Floats:
    """Return each visit's median time: its number if it has no column, else from its neighbours."""
    medians = np.where(columns < 0, visits, pd.DataFrame(times).median().to_numpy(dtype=float))
    known = ~np.isnan(medians)
    return np.interp(visits, visits[known], medians[known]) if known.any() else visits


def fit_schema(
    X: pd.DataFrame, y: Any, y_frame: pd.DataFrame, treatment_column: str | int | None
) -> Schema:
    """Find the layout, the levels of categories and the usual times of visits."""
    cells = outcome_cells(text_labels(y), y_frame.shape[1])
    layout = parse_layout(list(X.columns), cells, treatment_column)
    levels = [_levels(X.iloc[:, j]) for j in layout.static]
    if (width := sum(len(found or [0]) for found in levels)) > MAX_STATIC:
        raise ValueError(
            f"X has {width:,} static columns, counting each label of a category, and the limit "
            f"is {MAX_STATIC:,}. Select or compress them first."
        )
    visits, time_columns, place = layout.outcome_visits
    before, after = _gather_each(X, [layout.history_time, time_columns])
    _check_side(X, before, layout.history_time, outcome=False)
    _check_side(X, after, time_columns, outcome=True)
    return Schema(
        layout=layout,
        levels=levels,
        history_times=median_times(before, layout.history_time, layout.visits),
        outcome_times=median_times(after, time_columns, visits),
        y_visit=place,
        y_outcome=layout.outcome_rank[layout.outcome_variable],
        y_is_vector=not is_table(y) and np.asarray(y).ndim == 1,
    )


def _one_hot(column: pd.Series, levels: list[Any]) -> Floats:
    index = places_among(column, levels)
    unseen = index == UNSEEN
    if len(levels) == 1:  # another label is then a new value of a constant column
        index = np.where(unseen, 1, index)
    elif unseen.any():
        warnings.warn(
            f"The column {column.name!r} has labels that fit did not see, such as "
            f"{column[unseen].tolist()[0]!r}; they count as missing ({unseen.sum()} rows).",
            stacklevel=2,
        )
    return np.where(index[:, None] < 0, np.nan, index[:, None] == np.arange(len(levels)))


def covariate_names(schema: Schema, X: pd.DataFrame) -> list[str]:
    """Name a cohort's static columns, once for each label, and then its variables."""
    static = zip(X.columns[schema.layout.static], schema.levels, strict=True)
    names = [name for name, levels in static for _ in ([None] if levels is None else levels)]
    return [*names, *schema.layout.variables]


def read_cohort(schema: Schema, X: pd.DataFrame) -> tuple[Cohort, Floats]:
    """Return what is known at time zero, and each subject's outcome times."""
    layout = schema.layout
    numbers, before, after, values = _gather_each(X, schema.number_columns)
    static = [
        numbers[:, k, None] if levels is None else _one_hot(X.iloc[:, layout.static[k]], levels)
        for k, levels in enumerate(schema.levels)
    ]
    _check_side(X, before, layout.history_time, outcome=False)
    _check_side(X, after, layout.outcome_visits[1], outcome=True)
    # How often a variable was measured says how ill a subject looked, so it may confound.
    counts = np.sqrt((~np.isnan(values)).sum(1))
    cohort = Cohort(
        static=np.concatenate([*static, counts], axis=1),
        values=values,
        times=np.where(np.isnan(before), schema.history_times, before),
    )
    return cohort, np.where(np.isnan(after), schema.outcome_times, after)


def check_guessed_times(schema: Schema, X: pd.DataFrame, cohort: Cohort, y: Floats) -> None:
    """Refuse a measured visit whose time nobody has, if the guess breaks the visits' order."""
    layout = schema.layout
    for visits, columns, times, values in [
        (layout.visits, layout.history_time, schema.history_times, cohort.values),
        (*layout.outcome_visits[:2], schema.outcome_times, y),
    ]:
        undated = np.isnan(gather(X, columns)).all(0)
        for k in np.flatnonzero(undated & ~np.isnan(values).all((0, 2))):
            if np.any(((times - times[k]) * (visits - visits[k]) <= 0) & ~undated):
                raise ValueError(
                    f"X has no time in {column_name(TIME, visits[k])!r}, so that visit would be "
                    f"at time {times[k]:g}, out of order with the others. Give its time."
                )


def _check_for_codes(values: Floats, names: Array) -> None:
    """Refuse a few values, of (n, columns), that lie so far out that they would be the mean."""
    distance = np.nan_to_num(np.abs(values - np.nanmedian(values)))
    largest = np.sort(distance, axis=None)[::-1][: 2 + np.count_nonzero(distance) // 20]
    if np.count_nonzero(distance) >= 20 and np.any(largest[:-1] > _CODE_GAP * largest[1:]):
        row, column = np.unravel_index(distance.argmax(), distance.shape)
        raise ValueError(
            f"The column {names[column]!r} of y has {values[row, column]:g} in row {row}, over "
            f"{_CODE_GAP} times as far out as the ordinary values. If it means missing, make it "
            "NaN; if it is real, model the outcome's logarithm."
        )


def read_outcomes(schema: Schema, y: pd.DataFrame) -> Floats:
    """Return y as (n, visits, outcomes)."""
    columns = np.full((schema.y_visit.max() + 1, schema.y_outcome.max() + 1), -1)
    columns[schema.y_visit, schema.y_outcome] = np.arange(y.shape[1])
    outcomes = gather(y, columns)
    if (empty := np.isnan(outcomes).all((0, 1))).any():
        name = y.columns[columns[:, empty.argmax()].max()]
        raise ValueError(
            f"Input y contains NaN throughout {name!r} and any other column of the outcome "
            f"{split_name(name)[0]!r}: there is no measured outcome to learn from."
        )
    for values, places in zip(np.moveaxis(outcomes, 2, 0), columns.T, strict=True):
        _check_for_codes(values, y.columns.to_numpy()[places])
        refuse_outcome_codes(values, y.columns.to_numpy()[places])
    return outcomes


def large_categories(schema: Schema) -> Indices:
    """Number the categories with many levels from 1, with an entry for each static column."""
    sizes = np.array([1 if levels is None else len(levels) for levels in schema.levels], np.intp)
    return np.repeat(np.cumsum(sizes > _MANY_LEVELS) * (sizes > _MANY_LEVELS), sizes)
