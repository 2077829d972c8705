"""Read and edit a user's pandas, polars or NumPy table without changing it."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import get_pyarrow, is_into_dataframe

from .._tabular.cells import read_numbers
from .._tabular.frames import column_labels, is_arrow_table
from .._typing import Floats


def numbers(frame: pd.DataFrame) -> Floats:
    """Return a table's cells as floats, with NaN for blanks."""
    columns = [read_numbers(frame[name]) for name in frame]
    return np.array(columns, dtype=float).reshape(frame.shape[::-1]).T


def for_each_row(values: Any, n_rows: int) -> pd.Series:
    """Return one value for all rows, or one for each, as a column of the dtype that suits them."""
    return pd.Series(np.broadcast_to(np.array(values, dtype=object), n_rows)).infer_objects()


def with_column(X: Any, j: int, values: Any) -> Any:
    """Return a copy of X, of the same kind, with one value or one a row in column j."""
    column = for_each_row(values, len(X))
    if isinstance(X, pd.DataFrame):
        dtype, edited = X.dtypes.iloc[j], X.copy()
        fits = isinstance(dtype, pd.CategoricalDtype) and column.isin(dtype.categories).all()
        edited.isetitem(j, (column.astype(dtype) if fits else column).array)
        return edited
    if is_arrow_table(X):
        name = column_labels(X)[j]
        return X.set_column(X.column_names.index(name), name, get_pyarrow().array(column.tolist()))
    if is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        name = frame.columns[j]
        labels = frame[name].dtype if frame[name].dtype in (nw.Enum, nw.Categorical) else None
        new = nw.new_series(name, column.tolist(), labels, backend=frame.implementation)
        return frame.with_columns(new).to_native()
    array = np.asarray(X)
    array = array.astype(float if array.dtype.kind in "biuf" else object)
    array[:, j] = column
    return array
