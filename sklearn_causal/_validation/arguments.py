"""Checks of numbers and weights."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._tabular.numeric import as_numeric
from .._typing import Floats


def is_mapping(value: Any) -> bool:
    """Tell a dict or a Series from an array."""
    return hasattr(value, "items")


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = np.inf,
    *,
    integer: bool = False,
    strict: bool = False,
) -> None:
    """Refuse a parameter that is not a finite number from low to high (between, if strict)."""
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        number = float(value)
        if np.isfinite(number) and (low < number < high if strict else low <= number <= high):
            return
    bounds = f"{'(' if strict else '['}{low:g}, {high:g}{')' if strict or high == np.inf else ']'}"
    kind = "an integer" if integer else "a number"
    raise ValueError(f"{name} must be {kind} in {bounds}, got {value!r}.")


def check_benefit(greater_is_better: Any, min_effect: Any) -> None:
    """Refuse a benefit whose direction is not stated, or whose least size is negative."""
    if not isinstance(greater_is_better, bool | np.bool_):
        raise ValueError(f"greater_is_better must be True or False, got {greater_is_better!r}.")
    check_number("min_effect", min_effect, 0)


def check_sample_weight(sample_weight: ArrayLike | None, n_samples: int) -> Floats:
    """Return one finite, non-negative weight a row, in a new array; ones for None."""
    if sample_weight is None:
        return np.ones(n_samples)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weight = check_array(
        as_numeric(sample_weight, "sample_weight"),
        dtype=np.float64,
        ensure_2d=False,
        copy=True,
        input_name="sample_weight",
    )
    if weight.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weight.shape}, expected ({n_samples},).")
    if (weight < 0).any():
        raise ValueError(f"sample_weight must not be negative, got {weight.min():g}.")
    if not weight.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weight
