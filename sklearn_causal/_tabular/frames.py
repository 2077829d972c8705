"""Any pandas, polars or NumPy table, read as pandas and never changed."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_into_series
from sklearn.utils import check_array


def to_series(values: Any, name: Any) -> pd.Series:
    """Turn a pandas or polars column, or a list, into a Series without row labels."""
    if isinstance(values, pd.Series | pd.Index) or not nw.dependencies.is_into_series(values):
        return pd.Series(values).reset_index(drop=True).rename(name)
    # By way of NumPy, since polars' own conversion needs pyarrow.
    column = nw.from_native(values, series_only=True)
    if column.dtype.is_integer() and column.null_count():
        return pd.Series(column.to_list(), dtype="Int64", name=name)
    if getattr(column.dtype, "time_zone", None):
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return pd.Series(utc.to_numpy(), name=name).dt.tz_localize("UTC")
    if column.dtype == nw.String and len(column):  # one Python string a spelling, not a row
        text = column.fill_null("")
        spellings = text.unique().to_list()
        codes = text.replace_strict(spellings, list(range(len(spellings))), return_dtype=nw.Int32)
        return pd.Series(spellings, name=name).take(codes.to_numpy()).reset_index(drop=True)
    series = pd.Series(column.to_numpy(), name=name)
    # An Enum is not taken as ordered: its labels are as often listed by alphabet as by rank.
    return series.astype("category") if column.dtype in (nw.Categorical, nw.Enum) else series


def as_frame(table: Any, name: str = "X", dtype: Any = None) -> pd.DataFrame:
    """Return a table as pandas. Columns without a name in text are x0, x1, ...

    An array is converted to ``dtype``.
    """
    if isinstance(table, pd.Series):
        table = table.to_frame()
    elif is_into_series(table):
        table = to_series(table, table.name).to_frame()
    elif is_into_dataframe(table) and not isinstance(table, pd.DataFrame):
        columns = nw.from_native(table, eager_only=True).iter_columns()
        table = pd.DataFrame({c.name: to_series(c.to_native(), c.name) for c in columns})
    elif not isinstance(table, pd.DataFrame):
        options = {"dtype": dtype, "ensure_all_finite": False, "ensure_2d": name == "X"}
        table = pd.DataFrame(check_array(table, input_name=name, **options))
    if isinstance(table.columns, pd.MultiIndex):
        raise ValueError(f"{name} has nested column names. Flatten them, as in 'bp@-3'.")
    if not table.size:
        raise ValueError(f"{name} is empty: its shape is {table.shape}.")
    labels = enumerate(table.columns.tolist())
    names = pd.Index([c if isinstance(c, str) and c else f"{name.lower()}{j}" for j, c in labels])
    if not names.is_unique:
        raise ValueError(f"{name} has the column {names[names.duplicated()][0]!r} twice.")
    return table.set_axis(names, axis=1)


def text_labels(y: Any) -> list[str] | None:
    """Return the names of y's columns, if all are text."""
    names: list[Any] = list(y.columns) if is_into_dataframe(y) else [getattr(y, "name", None)]
    return names if all(isinstance(name, str) and name for name in names) else None


def check_same_subjects(X: Any, y: Any) -> None:
    """Refuse an X and a y whose lengths or indices show that their rows do not match."""
    n_x, n_y = (
        (table.shape if hasattr(table, "shape") else np.asarray(table).shape)[0] for table in (X, y)
    )
    if n_x != n_y:
        raise ValueError(f"X has {n_x:,} rows, but y has {n_y:,}.")
    check_row_order(X, y, "X", "y")


def check_one_or_each(X: Any, n_rows: int, values: Any, name: str) -> None:
    """Refuse anything but one value for all rows of X, or one for each in their order."""
    if np.shape(values) not in ((), (n_rows,)):
        raise ValueError(
            f"Give one {name}, or one for each of the {n_rows} rows of X; got the shape "
            f"{np.shape(values)}."
        )
    check_row_order(X, values, "X", name)


def check_times_order(X: Any, times: Any) -> None:
    """Refuse a table of times, a row for each subject, that is in another order than X."""
    if np.ndim(times) == 2:
        check_row_order(X, times, "X", "times")


def check_row_order(first: Any, second: Any, first_name: str, second_name: str) -> None:
    """Refuse two pandas objects whose indices hold the same subjects in different orders."""
    indexed = all(isinstance(table, pd.DataFrame | pd.Series) for table in (first, second))
    if indexed and not first.index.equals(second.index) and first.index.isin(second.index).all():
        raise ValueError(
            f"{first_name} and {second_name} have the same index in different orders. Pass "
            f"{second_name}.loc[{first_name}.index] to match rows by index, or reset both indices "
            "to match them by position."
        )
