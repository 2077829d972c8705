"""Single columns as people keep them: numbers as text, blanks, and labels in any letter case."""

from typing import Any, Literal, overload

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_complex_dtype, is_numeric_dtype

from ._splines import Floats


def _key(value: Any) -> Any:
    """Return what identifies a label: its number, or its text without case and padding."""
    if isinstance(value, str):
        value = value.strip().casefold()
        try:
            value = float({"": "nan", "true": "1", "false": "0"}.get(value, value))
        except ValueError:
            return value
    is_number = isinstance(value, int | float | np.number | np.bool_)
    # Rounding makes a dose of 0.1 the same arm in float32 and float64.
    return float(f"{float(value):.7g}") if is_number and value % 1 else value


def spelling(column: pd.Series) -> pd.Series:
    """Return each row's key, equal for all spellings of a label; NaN for a blank."""
    codes, found = pd.factorize(column)
    keys = np.array([*map(_key, found.tolist()), np.nan], dtype=object)
    return pd.Series(keys[codes], index=column.index, dtype=object)


def labels(column: pd.Series) -> list[Any]:
    """Return one spelling of each label present: in a categorical's order, or else sorted."""
    found = pd.Series(column.dropna().unique())
    if isinstance(found.dtype, pd.CategoricalDtype) and found.dtype.ordered:
        values = found.sort_values().tolist()
    else:
        values = sorted(found.tolist(), key=lambda value: (str(_key(value)), str(value)))
    first = {_key(value): value for value in reversed(values)}
    keys = dict.fromkeys(key for key in map(_key, values) if not pd.isna(key))
    return [value.strip() if isinstance(value := first[key], str) else value for key in keys]


@overload
def as_numbers(column: pd.Series, or_text: Literal[False] = False) -> Floats: ...
@overload
def as_numbers(column: pd.Series, or_text: bool) -> Floats | None: ...
def as_numbers(column: pd.Series, or_text: bool = False) -> Floats | None:
    """Return a column as floats with NaN for gaps; or None, if it holds labels and ``or_text``."""
    name, dtype = column.name, column.dtype
    if dtype.kind in "mM" or is_complex_dtype(dtype):
        raise ValueError(
            f"The column {name!r} has dtype {dtype}. Give it as real numbers, such as days since "
            "time zero; pivot_visits does that for visit times."
        )
    if is_numeric_dtype(dtype) or is_bool_dtype(dtype):
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
    elif or_text and isinstance(dtype, pd.CategoricalDtype):
        return None
    else:
        keys = spelling(column)
        numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(dtype=float)
        numbers = np.where(np.isnan(numbers), pd.to_numeric(keys, errors="coerce"), numbers)
        text = np.isnan(numbers) & keys.notna().to_numpy()
        if or_text and text.sum() > np.sum(~np.isnan(numbers)):
            return None
        if text.any():
            hint = " If these are labels, give it the dtype 'category'." * or_text
            raise ValueError(
                f"The column {name!r} should hold numbers, but row {text.argmax()} has "
                f"{column.iloc[text.argmax()]!r}.{hint}"
            )
    if (wild := np.abs(numbers) > 1e100).any():
        raise ValueError(
            f"The column {name!r} contains infinity, or a value too large to use, in row "
            f"{wild.argmax()}. Use NaN for what was not measured."
        )
    return numbers
