"""Line up true and predicted values, cell by cell."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from .._tabular.frames import check_row_order, text_labels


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
        names, expected = text_labels(values), text_labels(given)
        if names and expected and names != expected and set(names) == set(expected):
            raise ValueError(f"{name} has the columns of {first} in another order.")
        check_row_order(given, values, first, name)
        if (np.isnan(array) & measured).any():
            raise ValueError(f"{name} is NaN where {first} was measured.")
        matched.append(array.reshape(len(array), -1))
    matched[0] = truth.reshape(len(truth), -1)
    return matched
