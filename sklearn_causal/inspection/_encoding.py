"""A user's covariates as plain numbers, for a model of the user's own."""

import re
from collections import Counter

import pandas as pd

from .._tabular.cells import levels_of, read_labels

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


def encode(frame: pd.DataFrame) -> pd.DataFrame:
    """One-hot encode labels, and impute medians with an indicator of missingness.

    Numeric columns keep their units. No outcome is read, so this can be done before cross-fitting.
    """
    parts: list[tuple[str, pd.Series]] = []
    for name in frame:
        column = read_labels(frame[name].reset_index(drop=True), None, [])
        if isinstance(column.dtype, pd.CategoricalDtype):
            parts += [(f"{name}={level}", column == level) for level in levels_of(column)]
        else:
            column = column.astype(float)
            parts.append((name, column.fillna(column.median() if column.notna().any() else 0.0)))
        if column.hasnans:
            parts.append((f"{name} is missing", column.isna()))
    names = _accepted_names([name for name, _ in parts])
    columns = {name: values for name, (_, values) in zip(names, parts, strict=True)}
    return pd.DataFrame(columns, index=range(len(frame))).astype(float)
