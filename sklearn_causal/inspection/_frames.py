"""Read and edit a user's pandas, polars or NumPy table without changing it."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_into_series
from numpy.typing import NDArray
from sklearn.utils import check_array

from ..preprocessing._cells import read_labels, read_numbers
from ..preprocessing._table import to_series

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

MAX_LEVELS = 200


def as_frame(table: Any, name: str = "X") -> pd.DataFrame:
    """Return a table as pandas. Columns without a name in text are x0, x1, ..."""
    if isinstance(table, pd.Series):
        table = table.to_frame()
    elif is_into_series(table):
        table = to_series(table, table.name).to_frame()
    elif is_into_dataframe(table) and not isinstance(table, pd.DataFrame):
        columns = nw.from_native(table, eager_only=True).iter_columns()
        table = pd.DataFrame({column.name: _to_pandas(column) for column in columns})
    elif not isinstance(table, pd.DataFrame):
        options = {"dtype": None, "ensure_all_finite": False, "ensure_2d": name == "X"}
        table = pd.DataFrame(check_array(table, input_name=name, **options))
    if not table.size:
        raise ValueError(f"{name} is empty: its shape is {table.shape}.")
    names = [c if isinstance(c, str) and c else f"{name.lower()}{j}" for j, c in enumerate(table)]
    if (repeated := pd.Index(names).duplicated()).any():
        raise ValueError(f"{name} has the column {names[repeated.argmax()]!r} twice.")
    return table.set_axis(names, axis=1)


def _to_pandas(column: nw.Series[Any]) -> Any:
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_list(), list(column.dtype.categories), ordered=True)
    return to_series(column.to_native(), column.name)


def text_labels(y: Any) -> list[str] | None:
    """Return the names of y's columns, if all are text."""
    names: list[Any] = list(y.columns) if is_into_dataframe(y) else [getattr(y, "name", None)]
    return names if all(isinstance(name, str) and name for name in names) else None


def numbers(frame: pd.DataFrame) -> Floats:
    """Return a table's cells as floats, with NaN for blanks."""
    columns = [read_numbers(frame[name]) for name in frame]
    return np.array(columns, dtype=float).reshape(frame.shape[::-1]).T


def check_same_subjects(X: Any, y: Any) -> None:
    """Refuse an X and a y whose lengths or indices show that their rows do not match."""
    n_x, n_y = (table.shape[0] if hasattr(table, "shape") else len(table) for table in (X, y))
    if n_x != n_y:
        raise ValueError(f"X has {n_x:,} rows, but y has {n_y:,}.")
    indexed = isinstance(X, pd.DataFrame) and isinstance(y, pd.DataFrame | pd.Series)
    if indexed and not X.index.equals(y.index) and X.index.isin(y.index).all():
        raise ValueError(
            "X and y have the same index in different orders. Pass y.loc[X.index] to match rows "
            "by index, or reset both indices to match them by position."
        )


def take(table: Any, rows: Any) -> Any:
    """Return rows by position, in the table's own kind."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.iloc[rows]
    return table[rows] if hasattr(table, "shape") else np.asarray(table)[rows]


def with_column(X: Any, j: int, values: Any) -> Any:
    """Return a copy of X, of the same kind, with one value or one a row in column j."""
    column = pd.Series(np.broadcast_to(np.array(values, dtype=object), len(X))).infer_objects()
    if isinstance(X, pd.DataFrame):
        dtype, edited = X.dtypes.iloc[j], X.copy()
        fits = isinstance(dtype, pd.CategoricalDtype) and column.isin(dtype.categories).all()
        edited.isetitem(j, (column.astype(dtype) if fits else column).array)
        return edited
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


def encode(frame: pd.DataFrame) -> pd.DataFrame:
    """Return numbers without gaps: a column for each label, and medians with a flag for blanks.

    Numeric columns keep their names and units. No outcome is read, so this can precede the folds.
    """
    parts: dict[str, pd.Series] = {}
    for name in frame:
        column = read_labels(frame[name].reset_index(drop=True), None, [])
        if isinstance(column.dtype, pd.CategoricalDtype):
            if len(levels := column.cat.categories) > MAX_LEVELS:
                raise ValueError(
                    f"The column {name!r} has {len(levels):,} different labels, and the limit is "
                    f"{MAX_LEVELS}. Drop it if it is an id, or group the rare labels."
                )
            parts |= {f"{name}={level}": column == level for level in levels}
        else:
            column = column.astype(float)
            parts[name] = column.fillna(column.median() if column.notna().any() else 0.0)
        if column.hasnans:
            parts[f"{name} is missing"] = column.isna()
    return pd.DataFrame(parts, index=range(len(frame))).astype(float)
