"""Outcomes with two labels, such as "good" and "poor", which X and y keep as they are spelt."""

from typing import Any

import numpy as np
import pandas as pd

from .._layout import split_name
from .._tabular.arms import places_among
from .._tabular.cells import as_number, distinct_text, fold, read_labels
from .._tabular.yes_no import means_no, means_yes, read_measured
from .._typing import Floats
from ._table import name_subject

Labels = dict[Any, pd.CategoricalDtype]  # by the variable's name, as given


def find_labels(
    name: str, columns: list[pd.Series], like: list[pd.Series], notes: list[str]
) -> pd.CategoricalDtype | None:
    """Return the labels in a variable's columns, unless it holds numbers or a plain yes and no.

    `like` has its columns in an earlier result. New subjects may show only one of the labels.
    """
    cells, earlier = _with_text(columns), _with_text(like)
    text = {fold(label) for column in cells + earlier for label in distinct_text(column)[1]}
    is_plain = all(means_yes(label) or means_no(label) for label in text)
    has_numbers = any(as_number(label) is not None for label in text) or any(
        column.dtype.kind in "biuf" and column.notna().any() for column in columns + like
    )
    if has_numbers or len(text) > 2 or (is_plain and not earlier):
        return None
    known = read_labels(_stacked(earlier), None, []) if earlier else None
    # Without any label, the cells are blank, and all is as in the earlier result.
    labels = read_labels(_stacked(cells or earlier).rename(name), known, notes)
    if len(labels.cat.categories) > 2:
        labels = labels.cat.remove_unused_categories()
    return labels.dtype


def _with_text(columns: list[pd.Series]) -> list[pd.Series]:
    """Keep the columns that have text, or categories that a slice no longer uses."""
    return [
        column
        for column in columns
        if column.dtype.kind not in "biuf"
        and (column.dtype == "category" or distinct_text(column)[1])
    ]


def _stacked(columns: list[pd.Series]) -> pd.Series:
    return pd.concat(columns, ignore_index=True).astype("category")


def read_values(column: pd.Series, labels: pd.CategoricalDtype | None) -> Floats:
    """Return a column's numbers, or each cell's place among the variable's `labels`."""
    if labels is None:
        return read_measured(column)
    places = places_among(column, list(labels.categories))
    return np.where(places < 0, np.nan, places)


def labelled(table: pd.DataFrame, labels: Labels) -> pd.DataFrame:
    """Turn the places among the labels back into labels."""
    columns, dtypes = {}, {str(name).strip(): dtype for name, dtype in labels.items()}
    for name in table if labels else []:
        if (dtype := dtypes.get(split_name(name)[0])) is None:
            continue
        if (both := table[name] % 1 > 0).any():
            raise ValueError(
                f"At this resolution, {name!r} is both of {list(dtype.categories)} for "
                f"{name_subject(table.index, both.argmax())}. Keep one answer a visit, or code "
                "them as 1 and 0 to get their mean."
            )
        columns[name] = pd.Categorical.from_codes(table[name].fillna(-1).astype(int), dtype=dtype)
    return table.assign(**columns)
