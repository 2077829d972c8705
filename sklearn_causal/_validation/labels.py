"""A classifier's classes, as binary labels and as weights."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from .._tabular.classes import class_key
from .._typing import Array, Floats, Mask
from .arguments import check_number, is_mapping

# Every class costs a detector run and a fit; more than this is an id or a measurement.
MAX_CLASSES = 100


def _distinct(y: Array) -> Array:
    if y.dtype == bool:
        return np.array([False, True])[np.array([not y.all(), y.any()])]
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
    # Whole numbers are always classes, and fractions come this far only as a categorical's levels.
    if classes.dtype.kind not in "biuf":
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


def class_weights(class_weight: Any, classes: Array, totals: Floats) -> Floats:
    """Return the weight of each class, given the total count of its rows."""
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
