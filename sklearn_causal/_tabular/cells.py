"""Read a column as numbers or labels, however it was typed."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from .._typing import Array

Codes = NDArray[np.intp]  # places in a list of distinct values; -1 for a blank cell

MAX_LEVELS = 200  # of a category that is one-hot encoded

_FLOATS = (float, np.floating)
_TRUTH = {"false": 0.0, "true": 1.0}


def as_text(value: Any) -> str:
    """Return a cell as stripped text. 7.0 becomes '7', since a NaN turns integers into floats."""
    if isinstance(value, _FLOATS):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    text = value.decode() if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text).strip()


def fold(value: Any) -> str:
    """Return a cell as text in which padding and letter case do not matter."""
    return as_text(value).casefold()


def decode(values: Any, codes: Codes, blank: Any) -> NDArray[Any]:
    """Look up each code in `values`; the code -1 gives `blank`."""
    return np.append(values, blank)[codes]


def distinct_text(column: pd.Series) -> tuple[Codes, list[str]]:
    """Return codes into the sorted, distinct spellings of a column."""
    codes, values = pd.factorize(column)
    text = np.array([as_text(value) or None for value in values.tolist()], dtype=object)
    merged, text = pd.factorize(text, sort=True)
    return decode(merged, codes, -1), list(text)


def as_number(text: str) -> float | None:
    """Read one spelling as a number, or return None."""
    try:
        return float(text)
    except ValueError:
        return _TRUTH.get(text.casefold())


def read_numbers(column: pd.Series, advice: str = "") -> Array:
    """Return finite numbers, with NaN for blank cells."""
    # float32 is converted through text, so that its 0.1 equals the 0.1 of a float64 column.
    if is_numeric_dtype(column) and "float32" not in str(column.dtype).lower():
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
    elif is_numeric_dtype(column):
        codes, values = pd.factorize(column.to_numpy(dtype=np.float32, na_value=np.nan))
        numbers = decode(values.astype(str).astype(np.float64), codes, np.nan)
    else:
        codes, text = distinct_text(column)
        parsed = [as_number(spelling) for spelling in text]
        if None in parsed:
            raise ValueError(
                f"The column {column.name!r} should hold numbers, but has the text "
                f"{text[parsed.index(None)]!r}. Replace it by a plain number, or by NaN if it "
                f"means missing.{advice}"
            )
        numbers = decode(np.array(parsed, dtype=np.float64), codes, np.nan)
    if np.isinf(numbers).any():
        raise ValueError(f"The column {column.name!r} has an infinite value.")
    return numbers


def respell(
    name: Any, codes: Codes, text: list[str], known: Iterable[Any], notes: list[str]
) -> list[Any]:
    """Give spellings that differ only in case one label: a known one, or else the commonest."""
    known = list(known)
    exact = {as_text(label): label for label in known}
    chosen = {fold(label): label for label in known}
    counts = np.bincount(codes[codes >= 0], minlength=len(text))
    for j in np.argsort(-counts, kind="stable"):
        chosen.setdefault(text[j].casefold(), text[j])
    labels = [exact.get(spelling, chosen[spelling.casefold()]) for spelling in text]
    changed = [(old, new) for old, new in zip(text, labels, strict=True) if old != as_text(new)]
    if changed:
        notes.append(
            f"In {name!r}, {len(changed):,} spelling(s) differ from another only in letter case "
            f"and were merged, such as {changed[0][0]!r} into {changed[0][1]!r}."
        )
    return labels


def looks_numeric(text: list[str]) -> bool:
    """Tell whether a column with these distinct spellings is meant to hold numbers."""
    if any(re.match(r"0\d", spelling) for spelling in text):  # a code, such as the site '006'
        return False
    # '1,5' and '15%' count as numbers here, so that they raise an error and are not categories.
    numeric = [as_number(re.sub("[,%]", "", spelling)) is not None for spelling in text]
    return 2 * sum(numeric) > len(text) or not text


def _sort_key(label: Any) -> tuple[bool, Any]:
    return (True, label.casefold()) if isinstance(label, str) else (False, label)


def read_labels(column: pd.Series, like: pd.Series | None, notes: list[str]) -> pd.Series:
    """Read arms or a static column as floats, nullable booleans or categories.

    `like` is the same column of an earlier result, whose kind and spellings are kept.
    """
    if like is not None and like.isna().all():
        like = None
    as_labels = like is not None and not is_numeric_dtype(like)
    if not as_labels and is_bool_dtype(column) and column.dtype != "category":
        return column.astype("boolean")
    if not as_labels and is_numeric_dtype(column):
        return pd.Series(read_numbers(column), name=column.name)
    if column.dtype.kind in "Mm":
        raise ValueError(
            f"The column {column.name!r} holds dates or durations. Turn them into numbers, such "
            "as an age in years."
        )
    codes, text = distinct_text(column)
    if not as_labels and column.dtype != "category":
        if text and {spelling.casefold() for spelling in text} <= _TRUTH.keys():
            return pd.Series(read_numbers(column), name=column.name).astype("boolean")
        if looks_numeric(text):
            advice = " If these are categories, give the column a categorical dtype."
            return pd.Series(read_numbers(column, advice), name=column.name)
        if like is not None:
            read_numbers(column)  # raises for text, since the earlier result held numbers

    own = list(column.cat.categories) if column.dtype == "category" else []
    known = [label for label in own if not isinstance(label, str)]
    model = like.astype("category").cat if like is not None and as_labels else None
    inherited = [] if model is None else list(model.categories)
    labels = respell(column.name, codes, text, known + inherited, notes)
    if model is not None and model.ordered:
        order, ordered = inherited + labels, True
    elif own and column.cat.ordered:
        spelled = {fold(label): label for label in labels}
        order = [spelled.get(fold(c), as_text(c) if isinstance(c, str) else c) for c in own]
        order, ordered = [label for label in order if label != ""], True
    else:
        order, ordered = inherited + sorted(labels, key=_sort_key), False
    places = {label: j for j, label in enumerate(dict.fromkeys(order))}
    codes = decode(np.array([places[label] for label in labels], dtype=np.intp), codes, -1)
    return pd.Series(pd.Categorical.from_codes(codes, list(places), ordered), name=column.name)


def levels_of(labels: pd.Series) -> list[Any]:
    """Return the categories that occur in a result of :func:`read_labels`, if they are few."""
    levels = labels.cat.remove_unused_categories().cat.categories.tolist()
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"The column {labels.name!r} has {len(levels):,} different labels, and the limit is "
            f"{MAX_LEVELS}. Drop it if it is an id, or group the rare labels."
        )
    return levels
