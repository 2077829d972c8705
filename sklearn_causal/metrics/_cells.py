"""Line up true and predicted values, cell by cell."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._tabular.frames import column_labels, is_table
from .._tabular.indices import order_by_label
from .._tabular.matching import match_rows
from .._tabular.numeric import as_numeric
from .._typing import Floats


def _as_rows(values: ArrayLike, name: str) -> Floats:
    array = check_array(
        as_numeric(values, name),
        dtype=np.float64,
        ensure_2d=False,
        allow_nd=True,
        ensure_all_finite="allow-nan",
        input_name=name,
    )
    return array[:, None] if array.ndim == 1 else array


def matched_cells(**arrays: ArrayLike) -> list[Floats]:
    """Return the arrays with a row a subject. The first is the truth, and only it may have gaps."""
    (first, given), *others = zip(arrays, match_rows(**arrays), strict=True)
    truth = _as_rows(given, first)
    measured = ~np.isnan(truth)
    if not measured.any():
        raise ValueError(f"{first} has no measured value.")
    matched = [truth]
    for name, values in others:
        array = _as_rows(values, name)
        if array.shape != truth.shape:
            raise ValueError(f"{name} has shape {array.shape}, but {first} has {truth.shape}.")
        if is_table(given) and is_table(values):
            expected, found = (pd.Index(column_labels(table)) for table in (given, values))
            order = order_by_label(expected, found, (first, name), "columns")
            array = array if order is None else array[:, order]
        if (np.isnan(array) & measured).any():
            raise ValueError(f"{name} is NaN where {first} was measured.")
        matched.append(array)
    return [array.reshape(len(array), -1) for array in matched]
