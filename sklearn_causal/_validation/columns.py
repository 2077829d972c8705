"""The names of X's columns, and mappings whose keys name them."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._tabular.frames import column_labels, is_table
from .arguments import is_mapping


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


def by_column(mapping: Any, names: NDArray[np.object_], what: str) -> dict[int, Any]:
    """Turn the keys of a mapping or of its items, column names or indices, into indices."""
    places: dict[Any, list[int]] = {}
    for j, name in enumerate(names):
        places.setdefault(name, []).append(j)
    resolved: dict[int, Any] = {}
    for key, value in mapping.items() if is_mapping(mapping) else mapping:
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
