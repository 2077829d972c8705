"""Checks of the arguments that several estimators share."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

# Every class costs a detector run and a fit; more than this is an id or a measurement.
MAX_CLASSES = 100

BEFORE, UNKNOWN, AFTER = -1, 0, 1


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


def check_sample_weight(sample_weight: ArrayLike | None, n_samples: int) -> NDArray[np.float64]:
    """Return one finite, non-negative weight a row, in a new array; ones for None."""
    if sample_weight is None:
        return np.ones(n_samples)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weight = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, copy=True, input_name="sample_weight"
    )
    if weight.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weight.shape}, expected ({n_samples},).")
    if (weight < 0).any():
        raise ValueError(f"sample_weight must not be negative, got {weight.min():g}.")
    if not weight.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weight


def one_against_rest(
    y: NDArray[Any], sample_weight: NDArray[np.float64] | None = None
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the classes, and a row of binary labels for each model: one row for two classes."""
    check_classification_targets(y)
    classes = np.unique(y)
    present = classes if sample_weight is None else np.unique(y[sample_weight > 0])
    if len(present) < 2:
        raise ValueError(f"y needs at least 2 classes, but has only one class: {present[0]}.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES}. Group the rare "
            "classes, or cut a measurement at a threshold."
        )
    return classes, y == (classes[1:] if len(classes) == 2 else classes)[:, None]


def column_names(
    n_features: int, found: ArrayLike | None, given: ArrayLike | None = None
) -> NDArray[np.object_]:
    """Name the columns as a table does (``found``), as the user says (``given``), or x0, x1, ..."""
    if given is None:
        default = [f"x{j}" for j in range(n_features)] if found is None else found
        return np.asarray(default, dtype=object)
    names = np.asarray(given, dtype=object)
    if names.shape != (n_features,):
        raise ValueError(f"feature_names has {names.size} names, but X has {n_features} features.")
    if found is not None and not np.array_equal(names, np.asarray(found, dtype=object)):
        raise ValueError("feature_names differs from the column names of X; give only one of them.")
    return names


def is_mapping(value: Any) -> bool:
    """Tell a dict or a Series from an array."""
    return hasattr(value, "items")


def by_column(mapping: Mapping[Any, Any], names: NDArray[np.object_], what: str) -> dict[int, Any]:
    """Turn the keys of a mapping, column names or indices, into indices."""
    places: dict[Any, list[int]] = {}
    for j, name in enumerate(names):
        places.setdefault(name, []).append(j)
    resolved: dict[int, Any] = {}
    for key, value in mapping.items():
        is_index = isinstance(key, int | np.integer) and 0 <= key < len(names)
        found = places.get(key, [int(key)] if is_index else [])
        if not found:
            raise ValueError(
                f"{what} names the column {key!r}, which X does not have. Its {len(names)} "
                f"columns begin {list(names[:5])}."
            )
        if len(found) > 1 or found[0] in resolved:
            raise ValueError(f"{what} is ambiguous: the column {key!r} occurs more than once.")
        resolved[found[0]] = value
    return resolved


def resolve_timing(timing: Any, names: NDArray[np.object_]) -> NDArray[np.int8]:
    """Code each column as BEFORE the label, AFTER it, or UNKNOWN."""
    codes = np.full(len(names), UNKNOWN, dtype=np.int8)
    if isinstance(timing, str) and timing.lower() == "before":
        codes[:] = BEFORE
    elif is_mapping(timing):
        for j, when in by_column(timing, names, "timing").items():
            if str(when).lower() not in ("before", "after"):
                raise ValueError(
                    f"timing of {names[j]!r} must be 'before' or 'after', got {when!r}."
                )
            codes[j] = BEFORE if when.lower() == "before" else AFTER
    elif timing is not None:
        raise ValueError(
            "timing must be None, 'before', or a mapping from column to 'before' or 'after', "
            f"got {timing!r}."
        )
    return codes
