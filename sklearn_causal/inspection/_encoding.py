"""A user's covariates as plain numbers, for a model of the user's own."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._tabular.cells import levels_of, read_labels
from .._typing import Floats

_REFUSED = re.compile(r'[\[\]{}<>":,\\\n]')  # in a column's name, by LightGBM or XGBoost


def _accepted_names(names: list[str]) -> list[str]:
    """Replace the characters that boosting libraries refuse, and number any duplicates."""
    seen: Counter[str] = Counter()
    accepted = []
    for name in (_REFUSED.sub("_", name) for name in names):
        key = name.replace(" ", "_")  # as LightGBM spells it
        accepted.append(f"{name}#{seen[key]}" if seen[key] else name)
        seen[key] += 1
    return accepted


class Column(NamedTuple):
    """A number, one label of a category, or the flag of a gap."""

    variable: str
    name: str
    values: Floats  # a number keeps its gaps

    @property
    def filled(self) -> Floats:
        """The values, with their median in the gaps."""
        if not (gaps := np.isnan(self.values)).any():
            return self.values
        return np.where(gaps, 0.0 if gaps.all() else np.median(self.values[~gaps]), self.values)


def encoded_columns(frame: pd.DataFrame) -> list[Column]:
    """One-hot encode labels, and add an indicator of missingness. Numbers keep their units."""
    columns = []
    for name, cells in frame.reset_index(drop=True).items():
        if cells.dtype == float and np.isfinite(values := cells.to_numpy()).all():
            columns.append(Column(name, name, values))  # the usual case, which needs no reading
            continue
        column = read_labels(cells, None, [])
        parts = [(name, column)]
        if isinstance(column.dtype, pd.CategoricalDtype):
            parts = [(f"{name}={level}", column == level) for level in levels_of(column)]
        if column.hasnans:
            parts.append((f"{name} is missing", column.isna()))
        columns += [Column(name, label, part.astype(float).to_numpy()) for label, part in parts]
    return columns


def encode(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the encoded columns, without gaps, under names that any model accepts.

    No outcome is read, so this can be done before cross-fitting.
    """
    columns = encoded_columns(frame)
    values = np.reshape([column.filled for column in columns], (len(columns), len(frame)))
    names = _accepted_names([column.name for column in columns])
    return pd.DataFrame(values.T, columns=names, copy=False)
