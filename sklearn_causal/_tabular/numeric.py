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


def as_numeric(values: Any, name: str = "X") -> Any:
    """Return what ``check_array`` can safely turn into floats, or name the column that is not.

    Left to itself it reads dates and durations as ticks, in whatever unit they are stored.
    """
    # Converting column by column would take longer than a prediction.
    if is_polars_dataframe(values) and all(
        dtype.is_float() or dtype.is_integer() or dtype.to_python() is bool
        for dtype in set(values.dtypes)
    ):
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
