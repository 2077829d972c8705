"""Line up true and predicted values, cell by cell."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array


def names_of(table: Any) -> list[str] | None:
    """Return a table's column names if they are all strings."""
    names = list(table.columns) if nw.dependencies.is_into_dataframe(table) else []
    return names if names and all(isinstance(name, str) for name in names) else None


def _as_rows(values: ArrayLike, name: str) -> NDArray[np.float64]:
    array = check_array(
        values,
        dtype=np.float64,
        ensure_2d=False,
        allow_nd=True,
        ensure_all_finite="allow-nan",
        input_name=name,
    )
    return array[:, None] if array.ndim == 1 else array


def matched_cells(**arrays: ArrayLike) -> list[NDArray[np.float64]]:
    """Return the arrays with a row a subject. The first is the truth, and only it may have gaps."""
    (first, given), *others = arrays.items()
    truth = _as_rows(given, first)
    measured = ~np.isnan(truth)
    if not measured.any():
        raise ValueError(f"{first} has no measured value.")
    matched = [truth]
    for name, values in others:
        array = _as_rows(values, name)
        if array.shape != truth.shape:
            raise ValueError(f"{name} has shape {array.shape}, but {first} has {truth.shape}.")
        names, expected = names_of(values), names_of(given)
        if names and expected and names != expected and set(names) == set(expected):
            raise ValueError(f"{name} has the columns of {first} in another order.")
        if isinstance(values, pd.Series | pd.DataFrame) and isinstance(
            given, pd.Series | pd.DataFrame
        ):
            _check_row_order(values.index, given.index, name, first)
        if np.isnan(array[measured]).any():
            raise ValueError(f"{name} is NaN where {first} was measured.")
        matched.append(array.reshape(len(array), -1))
    matched[0] = truth.reshape(len(truth), -1)
    return matched


def _check_row_order(index: pd.Index, expected: pd.Index, name: str, first: str) -> None:
    if not index.equals(expected) and index.isin(expected).all():
        raise ValueError(
            f"{name} has the row labels of {first} in another order. Reindex it, or pass an "
            "array to match rows by position."
        )
