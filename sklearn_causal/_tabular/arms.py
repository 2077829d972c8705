"""The treatments in a column, and which two a question compares."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from .._typing import Mask
from .cells import Codes, as_number, decode, fold, read_labels

BLANK, UNSEEN = -1, -2


def _key(value: Any) -> float | str:
    """Return what identifies a treatment: its number, or its text without case and padding."""
    number = as_number(fold(value))
    # Rounding makes a dose of 0.1 the same in float32 and float64.
    return fold(value) if number is None else number if number % 1 == 0 else float(f"{number:.7g}")


def _factorize(column: pd.Series) -> tuple[Codes, Iterable[Any]]:
    """Return codes into a column's distinct values, with -1 for a gap."""
    # One cell, such as a treatment for all subjects, needs no hash table, which is slow to set up.
    if len(column) == 1 and is_scalar(cell := column.tolist()[0]) and not pd.isna(cell):
        return np.zeros(1, np.intp), [cell]
    return pd.factorize(column)


def places_among(column: pd.Series, labels: list[Any]) -> Codes:
    """Find each row's label among ``labels``, however it is spelled; else BLANK or UNSEEN."""
    known = {_key(label): j for j, label in enumerate(labels)} | {"": BLANK}
    codes, found = _factorize(column)
    return decode([known.get(_key(value), UNSEEN) for value in found], codes, BLANK).astype(np.intp)


def is_arm(column: pd.Series, arm: Any) -> Mask:
    """Tell which rows hold this treatment."""
    return places_among(column, [arm]) == 0


def spelled_as(column: pd.Series, arm: Any) -> Any:
    """Return a treatment as the column spells it, which is what a user's encoder knows."""
    rows = is_arm(column, arm)
    return column[rows].iloc[:1].tolist()[0] if rows.any() else arm


def read_arms(column: pd.Series) -> tuple[list[Any], bool]:
    """Return the treatments in a column, and whether their order means anything."""
    labels = read_labels(column.reset_index(drop=True), None, [])
    ordered = not isinstance(labels.dtype, pd.CategoricalDtype) or bool(labels.dtype.ordered)
    arms = labels.dropna().drop_duplicates().sort_values().tolist()
    return [int(a) if isinstance(a, float) and a.is_integer() else a for a in arms], ordered


def list_arms(arms: list[Any]) -> str:
    """Format the arms for a message."""
    return str(arms) if len(arms) <= 8 else f"{len(arms)} values from {arms[0]!r} to {arms[-1]!r}"


def fill_contrast(arms: list[Any], ordered: bool, treatment: Any, baseline: Any) -> tuple[Any, Any]:
    """Of two arms, the baseline defaults to the lower if ordered, the treatment to the other."""
    if len(arms) == 2 and baseline is None and ordered:
        baseline = arms[0]
    if len(arms) == 2 and treatment is None and baseline is not None and not np.ndim(baseline):
        treatment = arms[_key(baseline) == _key(arms[0])]
    return treatment, baseline


def check_different(treatment: Any, baseline: Any) -> None:
    """Refuse to compare a treatment with itself, which would look like proof of no effect."""
    if not np.ndim(treatment) and not np.ndim(baseline) and _key(treatment) == _key(baseline):
        raise ValueError(f"treatment and baseline are both {treatment!r}. Name two that differ.")


def choose_contrast(
    arms: list[Any], ordered: bool, treatment: Any, baseline: Any
) -> tuple[Any, Any]:
    """Return two different treatments to compare, or ask the user for them."""
    treatment, baseline = fill_contrast(arms, ordered, treatment, baseline)
    if treatment is None or baseline is None:
        seen = f" The treatments are {list_arms(arms)}." if arms else ""
        raise ValueError(f"Say what to compare, with treatment= and baseline=.{seen}")
    check_different(treatment, baseline)
    return treatment, baseline
