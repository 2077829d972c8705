"""Any pandas, polars, Arrow or NumPy table, read as pandas and never changed."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import (
    get_pyarrow,
    is_into_dataframe,
    is_into_series,
    is_polars_lazyframe,
)
from scipy import sparse
from sklearn.utils import check_array

from .dtypes import is_arrow_backed, is_arrow_column, plain_column
from .indices import different_orders, order_by_label


def to_series(values: Any, name: Any) -> pd.Series:
    """Turn any column, or a list, into a Series of a plain pandas dtype, without row labels."""
    return plain_column(values, name).rename(name)


def is_arrow_table(table: Any) -> bool:
    """Tell whether this is a table of pyarrow."""
    pa = get_pyarrow()
    return pa is not None and isinstance(table, pa.Table | pa.RecordBatch)


def _is_array(table: Any) -> bool:
    """Spare arrays the search through every kind of table, which is slow beside a small fit."""
    return isinstance(table, np.ndarray) or sparse.issparse(table)


def is_table(table: Any) -> bool:
    """Tell whether this is a table of pandas, polars or Arrow."""
    if isinstance(table, pd.DataFrame):  # the usual kind, without a search through all the others
        return True
    return not _is_array(table) and (is_into_dataframe(table) or is_arrow_table(table))


def _stored_index(table: Any) -> list[str]:
    """Name the columns of an Arrow table in which pandas has stored its index."""
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in stored if name in table.column_names]


def column_labels(table: Any) -> list[Any]:
    """Return the labels of a table's columns, as they are in :func:`to_pandas`."""
    if is_arrow_table(table):
        index = _stored_index(table)
        return [name for name in table.column_names if name not in index]
    return table.columns.tolist() if isinstance(table, pd.DataFrame) else list(table.columns)


def row_labels(table: Any) -> pd.Index | None:
    """Return a table's or a column's index, or None if it is of a kind that has none."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.index
    if is_arrow_table(table) and (stored := _stored_index(table)):
        return to_pandas(table.select(stored)).index
    return None


def _from_columns(labels: list[Any], columns: Any) -> pd.DataFrame:
    plain = map(plain_column, columns, labels)
    return pd.DataFrame(dict(enumerate(plain)), copy=False).set_axis(labels, axis=1)


def to_pandas(table: Any) -> Any:
    """Return a table or a column as pandas with plain dtypes, and anything else as it is.

    The labels of rows and columns are kept.
    """
    if _is_array(table):
        return table
    if isinstance(table, pd.DataFrame):
        if not any(map(is_arrow_backed, set(table.dtypes.tolist()))):
            return table
        plain = _from_columns(list(table.columns), (column for _, column in table.items()))
        return plain.set_axis(table.index).set_axis(table.columns, axis=1)
    if isinstance(table, pd.Series):
        if not is_arrow_backed(table.dtype):
            return table
        return to_series(table, table.name).set_axis(table.index)
    if is_into_series(table) or is_arrow_column(table):
        return to_series(table, getattr(table, "name", None))
    if is_arrow_table(table):
        frame, index = _from_columns(table.column_names, table.columns), _stored_index(table)
        names = [None if name.startswith("__index_level_") else name for name in index]
        return frame.set_index(index).rename_axis(names) if index else frame
    if is_into_dataframe(table):
        frame = nw.from_native(table, eager_only=True)
        return _from_columns(frame.columns, (c.to_native() for c in frame.iter_columns()))
    if is_polars_lazyframe(table):
        raise TypeError("A polars LazyFrame has no rows yet. Call its collect() first.")
    return table


def _keeping_gaps(values: Any) -> Any:
    """Turn a list with text into an array of objects, since NumPy would spell a gap as 'nan'."""
    has_text = isinstance(values, list | tuple) and np.asarray(values).dtype.kind == "U"
    return np.array(values, dtype=object) if has_text else values


def as_frame(table: Any, name: str = "X", dtype: Any = None) -> pd.DataFrame:
    """Return a table as pandas with plain dtypes. Columns without a name in text are x0, x1, ...

    An array is converted to ``dtype``.
    """
    table = to_pandas(table)
    if isinstance(table, pd.Series):
        table = table.to_frame()
    elif not isinstance(table, pd.DataFrame):
        options = {"dtype": dtype, "ensure_all_finite": False, "ensure_2d": name == "X"}
        table = pd.DataFrame(check_array(_keeping_gaps(table), input_name=name, **options))
    if isinstance(table.columns, pd.MultiIndex):
        raise ValueError(f"{name} has nested column names. Flatten them, as in 'bp@-3'.")
    if not table.size:
        raise ValueError(f"{name} is empty: its shape is {table.shape}.")
    names, labels = table.columns, table.columns.tolist()
    text = [c if isinstance(c, str) and c else f"{name.lower()}{j}" for j, c in enumerate(labels)]
    # An index of text is slow to build, so one that is right already is kept.
    if names.dtype != "str" or names.name is not None or text != labels:
        names = pd.Index(text)
    if not names.is_unique:
        raise ValueError(f"{name} has the column {names[names.duplicated()][0]!r} twice.")
    return table.set_axis(names, axis=1)


def take(table: Any, rows: Any) -> Any:
    """Return rows by position, in the table's own kind."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.iloc[rows]
    if is_arrow_table(table) or is_arrow_column(table):
        return table.take(np.arange(len(table))[rows])
    return table[rows] if hasattr(table, "shape") else np.asarray(_keeping_gaps(table))[rows]


def text_labels(y: Any) -> list[str] | None:
    """Return the names of y's columns, if all are text."""
    names: list[Any] = column_labels(y) if is_table(y) else [getattr(y, "name", None)]
    return names if all(isinstance(name, str) and name for name in names) else None


def refuse_times(values: Any, name: str) -> None:
    """Refuse dates or durations, whose unit would be a guess, in a pandas table or an array."""
    if isinstance(values, pd.DataFrame):
        if dated := [label for label, dtype in values.dtypes.items() if dtype.kind in "mM"]:
            raise ValueError(
                f"The columns {dated[:5]} hold times. Turn them into numbers, such as days."
            )
        return
    values = np.asarray(values) if isinstance(values, list | tuple) else values
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    cells = set(map(type, np.ravel(values))) if kind == "O" else set()
    if kind in ("m", "M") or cells & {np.datetime64, np.timedelta64}:
        raise ValueError(f"{name} holds dates or durations. Turn them into numbers, such as days.")


def check_same_length(X: Any, y: Any, name: str = "y") -> None:
    """Refuse a table whose number of rows differs from X's."""
    n_x, n_y = (
        (table.shape if hasattr(table, "shape") else np.asarray(table).shape)[0] for table in (X, y)
    )
    if n_x != n_y:
        raise ValueError(f"X has {n_x:,} rows, but {name} has {n_y:,}.")


def check_same_subjects(X: Any, y: Any) -> None:
    """Refuse an X and a y whose lengths or indices show that their rows do not match."""
    check_same_length(X, y)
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
    """Refuse times that are not plain numbers, or a table of them in another order than X."""
    if times is None:
        return
    table = to_pandas(times)
    refuse_times(table if isinstance(table, pd.DataFrame) else np.asarray(table), "times")
    if np.ndim(times) == 2:
        check_row_order(X, times, "X", "times")


def check_row_order(first: Any, second: Any, first_name: str, second_name: str) -> None:
    """Refuse two tables of one length whose indices show that their rows do not match."""
    one, other = row_labels(first), row_labels(second)
    if one is None or other is None or len(one) != len(other):
        return
    if order_by_label(one, other, (first_name, second_name)) is not None:
        raise different_orders(first_name, second_name)
