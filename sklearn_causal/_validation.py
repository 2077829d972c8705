"""Checks of the arguments that several estimators share."""

import functools
import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ._tabular.classes import class_key, read_classes
from ._tabular.frames import column_labels, is_table, to_pandas
from ._tabular.matching import match_columns, match_rows
from ._tabular.numeric import as_numeric
from ._typing import Array, Floats, Mask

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


def warn_if_relative(counts: Floats, stacklevel: int) -> None:
    """Warn of weights that look like shares, since evidence is measured by their sum."""
    if counts.max() < 0.5:
        warnings.warn(
            f"Sample weights are counts of rows, so these {len(counts):,} rows are taken for "
            f"{counts.sum():.3g}. If the weights are only relative, scale them to a mean of 1.",
            UserWarning,
            stacklevel=stacklevel,
        )


def _distinct(y: Array) -> Array:
    if y.dtype != object:
        return np.unique(y)
    labels = set(y)  # sorting a million Python strings takes seconds
    is_text = {isinstance(label, str) for label in labels}
    if len(is_text) > 1 or None in labels:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(f"y has missing labels, or labels of mixed types: {', '.join(kinds)}.")
    return np.array(sorted(labels), dtype=object if any(is_text) else None)


def one_against_rest(y: Array, sample_weight: Floats | None = None) -> tuple[Array, Mask]:
    """Return the classes, and a row of binary labels for each model: one row for two classes."""
    classes = _distinct(y)
    # Repeated, lest scikit-learn warn that every label is different.
    check_classification_targets(np.repeat(classes, 3))
    all_count = sample_weight is None or sample_weight.all()
    present = classes if all_count else _distinct(y[np.asarray(sample_weight) > 0])
    if len(present) < 2:
        raise ValueError(f"y needs at least 2 classes, but has only one class: {present[0]}.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES}. Group the rare "
            "classes, or cut a measurement at a threshold."
        )
    return classes, y == (classes[1:] if len(classes) == 2 else classes)[:, None]


def table_columns(X: Any) -> NDArray[np.object_] | None:
    """Return a table's column labels, unless they are only 0, 1, 2, ...

    ``feature_names_in_`` leaves out labels that are numbers, as codes often are, and a key that
    names such a column would then be taken for a position.
    """
    labels = column_labels(X) if is_table(X) else []
    return None if labels == list(range(len(labels))) else np.fromiter(labels, dtype=object)


@functools.lru_cache(maxsize=1)  # a search fits the same columns again and again
def _numbered(n_features: int) -> NDArray[np.object_]:
    return np.array([f"x{j}" for j in range(n_features)], dtype=object)


def column_names(
    n_features: int, found: ArrayLike | None, given: ArrayLike | None = None
) -> NDArray[np.object_]:
    """Name the columns as a table does (``found``), as the user says (``given``), or x0, x1, ..."""
    if given is None:
        return _numbered(n_features).copy() if found is None else np.asarray(found, dtype=object)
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
        is_integer = isinstance(key, int | np.integer) and not isinstance(key, bool)
        is_index = is_integer and 0 <= key < len(names)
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


class TrainingData(NamedTuple):
    """A classifier's checked input.

    Attributes
    ----------
    X : {ndarray, CSR or CSC matrix} of shape (n_samples, n_features)
        Floats of 32 or 64 bits. It may be the user's own array, so it must not be changed.
    classes : ndarray of shape (n_classes,)
        The sorted labels.
    labels : ndarray of shape (n_models, n_samples)
        Booleans: one row for two classes, else a row for each class against the rest.
    counts : ndarray of shape (n_samples,)
        How many times each row counts as evidence: its sample weight.
    weight : ndarray of shape (n_samples,)
        Each row's weight in the loss: its count times the weight of its class.
    class_weight : ndarray of shape (n_classes,)
        The weight of each class.
    names, timing : ndarray of shape (n_features,)
        Each column's name, and whether it is BEFORE the label, AFTER it or UNKNOWN.
    """

    X: Any
    classes: Array
    labels: Mask
    counts: Floats
    weight: Floats
    class_weight: Floats
    names: NDArray[np.object_]
    timing: NDArray[np.int8]


def _matrix_rules(estimator: BaseEstimator) -> dict[str, Any]:
    return {
        "accept_sparse": ("csr", "csc"),
        "dtype": (np.float64, np.float32),
        "ensure_all_finite": "allow-nan" if get_tags(estimator).input_tags.allow_nan else True,
    }


@config_context(assume_finite=False)  # or a caller's setting would let a NaN in unchecked
def check_labelled_rows(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, **rules: Any
) -> tuple[Any, Array, Floats]:
    """Return X as a matrix, and the labels and weights in the order of its rows."""
    X, y, sample_weight = match_rows(X=X, y=y, sample_weight=sample_weight)
    labels = None if y is None else read_classes(y)
    X, labels = validate_data(estimator, as_numeric(X), labels, **_matrix_rules(estimator) | rules)
    return X, labels, check_sample_weight(sample_weight, X.shape[0])


def check_training_data(
    estimator: BaseEstimator,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    class_weight: Any = None,
    feature_names: ArrayLike | None = None,
    timing: Any = None,
) -> TrainingData:
    """Check the input of a classifier's ``fit``, and note its columns on the estimator."""
    found = table_columns(X)
    X, labels, counts = check_labelled_rows(estimator, X, y, sample_weight)
    classes, indicators = one_against_rest(labels, counts)
    members = np.vstack([~indicators, indicators]) if len(classes) == 2 else indicators
    totals = np.array([counts @ member for member in members])
    by_class = _class_weights(class_weight, classes, totals)
    weight = counts if class_weight is None else counts * by_class[members.argmax(axis=0)]
    warn_if_relative(counts, stacklevel=5)
    names = column_names(X.shape[1], found, feature_names)
    when = resolve_timing(timing, names)
    return TrainingData(X, classes, indicators, counts, weight, by_class, names, when)


def as_seen_in_fit(estimator: Any, X: Any) -> Any:
    """Return a table's columns as numbers, in the order in which a classifier was fitted."""
    check_is_fitted(estimator)
    if not is_table(X):
        return as_numeric(X)
    names, has_text = estimator._names_, hasattr(estimator, "feature_names_in_")
    if has_text and all(isinstance(label, str) for label in column_labels(X)):
        return as_numeric(X)  # scikit-learn compares these names itself
    unnamed = not has_text and np.array_equal(names, _numbered(len(names)))
    X = as_numeric(match_columns(X, None if unnamed else names))
    if not has_text and not unnamed and isinstance(names[0], str):
        # The names came from feature_names, and scikit-learn would warn that it knows none.
        return to_pandas(X).set_axis(range(X.shape[1]), axis=1)
    return X


@config_context(assume_finite=False)
def check_new_rows(estimator: BaseEstimator, X: Any, **rules: Any) -> Any:
    """Check the input of a fitted classifier's prediction methods."""
    X = as_seen_in_fit(estimator, X)
    return validate_data(estimator, X, reset=False, **_matrix_rules(estimator) | rules)


def _class_weights(class_weight: Any, classes: Array, totals: Floats) -> Floats:
    if not totals.all():
        raise ValueError(
            f"Every row of class {classes[totals.argmin()]} has a sample weight of 0. Remove those "
            "rows, or give them weight."
        )
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / totals
    if not is_mapping(class_weight):
        raise ValueError(
            "class_weight must be None, 'balanced' or a mapping from class to weight, "
            f"got {class_weight!r}."
        )
    given: dict[Any, float] = {}
    for label, value in class_weight.items():
        check_number(f"class_weight[{label!r}]", value, 0, strict=True)
        if given.setdefault(class_key(label), value) != value:
            raise ValueError(f"class_weight gives the class {label!r} two different weights.")
    keys = [class_key(label) for label in classes]
    unknown = [label for label, _ in class_weight.items() if class_key(label) not in keys]
    # A spare key is a class that this part of the data lacks, unless a class goes without.
    if unknown and not given.keys() >= set(keys):
        raise ValueError(
            f"class_weight names {unknown[0]!r}, which is not a class of y. The classes are "
            f"{classes.tolist()}."
        )
    return np.array([given.get(key, 1.0) for key in keys], dtype=np.float64)
