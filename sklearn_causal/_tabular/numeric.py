"""Tables that must hold nothing but numbers."""

from typing import Any

import pandas as pd
from narwhals.dependencies import is_polars_dataframe
from pandas.api.types import is_numeric_dtype

from .cells import read_numbers
from .frames import refuse_times, to_pandas

_ADVICE = " If these are categories, encode them first, as with OneHotEncoder."


def _holds_numbers(dtype: Any) -> bool:
    inner = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    return is_numeric_dtype(inner)


def is_numeric_polars(values: Any) -> bool:
    """Tell whether this is a polars table of plain numbers."""
    if not is_polars_dataframe(values):
        return False
    kinds: set[Any] = set(map(type, values.dtypes))
    return all(kind.is_float() or kind.is_integer() or str(kind) == "Boolean" for kind in kinds)


def as_numeric(values: Any, name: str = "X") -> Any:
    """Return what ``check_array`` can safely turn into floats, or name the column that is not.

    ``check_array`` alone reads dates and durations as ticks, in whatever unit they are stored.
    """
    # A numeric polars table passes as it is, since converting it takes longer than a prediction.
    if is_numeric_polars(values):
        return values
    values = to_pandas(values)
    if not isinstance(values, pd.DataFrame):
        refuse_times(values, name)
        if isinstance(values, pd.Series) and not _holds_numbers(values.dtype):
            return pd.Series(read_numbers(values.rename(values.name or name)), values.index)
        return values
    dtypes = values.dtypes
    if all(map(_holds_numbers, set(dtypes))):
        return values
    refuse_times(values, name)
    values = values.copy(deep=False)
    for j, dtype in enumerate(dtypes):
        if not _holds_numbers(dtype):
            values.isetitem(j, read_numbers(values.iloc[:, j], _ADVICE))
    return values
