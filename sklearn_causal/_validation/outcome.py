"""Whether y holds class labels or a measurement, and the reading of either."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d, get_tags

from .._events import refuse_events
from .._tabular.classes import read_classes
from .._tabular.frames import to_pandas
from .._tabular.numeric import as_numeric
from .._typing import Array, Floats

MAX_NUMBERED_CLASSES = 12


def is_measurement(y: Any) -> bool:
    """Tell a measurement from class labels.

    Text, booleans and categoricals are classes. Numbers are a measurement if any has a fraction,
    or if more than `MAX_NUMBERED_CLASSES` differ.
    """
    y = to_pandas(y)
    dtypes = y.dtypes if isinstance(y, pd.DataFrame) else [getattr(y, "dtype", None)]
    if any(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
        return False
    values = np.asarray(y).ravel()
    if values.dtype == object:
        if infer_dtype(values) not in ("integer", "floating", "mixed-integer-float", "decimal"):
            return False
        values = values[pd.notna(values)].astype(np.float64)
    if values.dtype.kind not in "iuf":
        return False
    values = values[np.isfinite(values)]
    return bool((values != np.rint(values)).any() or len(np.unique(values)) > MAX_NUMBERED_CLASSES)


def read_outcome(estimator: BaseEstimator, y: Any) -> tuple[Array, bool]:
    """Return y as a vector, and whether it is a measurement.

    To a regressor it always is, and a classifier refuses one. For any other caller y decides.
    """
    refuse_events(y, type(estimator).__name__)
    kind = get_tags(estimator).estimator_type
    if kind != "regressor" and not is_measurement(y):
        return read_classes(y), False
    if kind == "classifier":
        raise ValueError(
            f"{type(estimator).__name__} needs class labels, but y is a continuous measurement: it "
            f"has fractions, or more than {MAX_NUMBERED_CLASSES} different numbers. Use "
            "CausalLassoRegressor, or causal_scores for the scores alone. If these are classes, "
            "mark them as text or as a categorical, as in y.astype(str) or pd.Categorical(y)."
        )
    return read_measurement(y), True


def read_measurement(y: Any) -> Floats:
    """Return y as a vector of finite numbers."""
    if not (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "biuf"):
        y = _as_vector(y)
    y = np.ma.filled(y.astype(np.float64, copy=False), np.nan)
    if len(unknown := np.flatnonzero(~(np.abs(y) < 1e150))):  # a larger square would overflow
        raise ValueError(
            f"y is missing (NaN or blank) or infinite in {len(unknown):,} of {len(y):,} rows, "
            f"first at position {unknown[0]}. Drop those rows."
        )
    return y


def _as_vector(y: Any) -> Array:
    y = to_pandas(y)
    if not isinstance(y, pd.Series | pd.DataFrame):
        y = pd.Series(column_or_1d(y, warn=True))
    try:
        y = as_numeric(y, "y")
    except ValueError as error:
        raise ValueError(f"{error} For class labels, use CausalLassoClassifier.") from None
    return column_or_1d(y.to_numpy(np.float64, na_value=np.nan), warn=True)


def as_varying_row(y: Floats, counts: Floats) -> Floats:
    """Return a measurement in the shape (1, n_samples), unless it is constant."""
    counted = y[counts > 0]
    if counted.min() == counted.max():
        raise ValueError(f"y needs to vary, but is {counted[0]:g} in all {len(counted)} sample(s).")
    return y[None]
