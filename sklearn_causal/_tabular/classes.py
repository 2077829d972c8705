"""The labels of a classifier's y, however they are held and spelled."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from .._typing import Array, Indices, Mask
from .cells import fold
from .frames import to_pandas


def class_key(label: Any) -> Any:
    """Return what identifies a class: its text without case and padding, or else its value."""
    return fold(label) if isinstance(label, str) else label


def read_classes(y: Any, known: Any = None) -> Array:
    """Return y as a vector with one spelling for each class: that in ``known``, if it is there."""
    y = to_pandas(y)
    if isinstance(y, list | tuple) and any(label != label for label in y if type(label) is float):
        y = pd.Series(y)  # among text, NumPy would make a class of "nan"
    if isinstance(y, pd.Series | pd.DataFrame):
        _refuse_missing(y.isna().to_numpy())
        y = y.to_numpy()
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"):
        y = column_or_1d(y, warn=True)  # which is slow beside a small fit
    if y.dtype.kind not in "OU":
        return y
    codes, found = pd.factorize(y, sort=False)
    labels = found.tolist()
    _refuse_missing(np.append([class_key(label) == "" for label in labels], True)[codes])
    if not all(isinstance(label, str) for label in labels):
        return pd.Series(y).infer_objects().to_numpy()  # booleans stay objects once gaps are gone
    if known is None:
        known = _choose_spellings(labels, np.bincount(codes))
    # A model may have been saved with classes that differ only in their spelling.
    exact, chosen = set(known), {class_key(label): label for label in known}
    spelled = [label if label in exact else chosen.get(fold(label), label) for label in labels]
    return y if spelled == labels else np.array(spelled, dtype=object)[codes]


def _refuse_missing(missing: Mask) -> None:
    if missing.any():
        raise ValueError(
            f"y has missing labels (NaN or blank) in {missing.sum():,} of {len(missing):,} rows, "
            f"first at position {np.nonzero(missing)[0][0]}. Fill them in, or drop those rows."
        )


def _choose_spellings(labels: list[str], counts: Indices) -> list[str]:
    """Return each class's commonest spelling, and say if others were merged into it."""
    chosen: dict[str, str] = {}
    for _, label in sorted(zip(-counts, labels, strict=True)):
        chosen.setdefault(fold(label), label)
    if len(chosen) == len(labels):
        return labels
    spellings = [chosen[key].strip() for key in sorted(chosen)]
    # Classes are sorted, and a stray capital must not decide which of two is the positive one.
    spellings = spellings if spellings == sorted(spellings) else sorted(chosen)
    merged = sorted(set(labels) - set(spellings))
    warnings.warn(
        f"Labels of y that differ only in letter case or padding are one class, so {merged[:5]} "
        f"were merged into {spellings[:5]}. Spell them alike before you compare y with "
        "predictions. If they are different classes, rename them.",
        UserWarning,
        stacklevel=2,
    )
    return spellings
