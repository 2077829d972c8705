"""Match two sets of row or column labels, or refuse them if the match is in doubt."""

from typing import Any

import pandas as pd

from .._typing import Indices
from .cells import as_text


def is_default(index: pd.Index) -> bool:
    """Tell whether these are the labels 0, 1, 2, ... that pandas gives where there were none."""
    return _is_row_numbers(index) and index.equals(pd.RangeIndex(len(index)))


def _is_row_numbers(index: pd.Index) -> bool:
    return index.name is None and index.dtype.kind in "iu"


def spell(labels: Any) -> pd.Index:
    """Convert labels to text, since a file or another library may turn the label 7 into '7'."""
    return pd.Index(
        [str([*map(as_text, one)]) if isinstance(one, tuple) else as_text(one) for one in labels]
    )


def order_by_label(
    first: pd.Index, second: pd.Index, names: tuple[str, str], axis: str = "index"
) -> Indices | None:
    """Return the positions of the first labels in the second; None to match them by position.

    ``names`` and ``axis`` are for the messages.
    """
    if first.nlevels > 1 and None not in first.names and set(first.names) == set(second.names):
        second = second.reorder_levels(first.names)
    if first.equals(second):
        return None
    unlabelled = is_default(first) or is_default(second)
    if unlabelled and not all(as_text(index[0]).isdecimal() for index in (first, second)):
        return None  # names against row numbers cannot match, so skip the slow conversion to text
    one, other = first, second
    if first.dtype != second.dtype or first.dtype.kind == "O":
        one, other = spell(first), spell(second)
    if one.equals(other):
        return None
    shared = one.isin(other)
    # Row numbers, even with the gaps that a split leaves, cannot be compared with ids.
    unrelated = unlabelled or _is_row_numbers(first) != _is_row_numbers(second)
    if not shared.any() and (unrelated or axis == "columns"):
        return None
    both, (a, b) = " and ".join(names), names
    by_position = f"pass {b}.to_numpy() to match them by position"
    if not shared.all():
        raise ValueError(
            f"{both} differ in their {axis}: {(~shared).sum():,} of {len(one):,} labels of {a}, "
            f"such as {first[~shared].tolist()[0]!r}, are not in {b}. Give both the same "
            f"labels, or {by_position}."
        )
    if not one.is_unique:
        raise ValueError(
            f"{both} differ in their {axis}, and the label "
            f"{first[one.duplicated()].tolist()[0]!r} repeats, so they cannot be matched. Give "
            f"both the same labels in the same order, or {by_position}."
        )
    # 0, 1, 2, ... may be the true labels, or those of a table rebuilt from shuffled rows.
    if unlabelled:
        raise different_orders(a, b, axis)
    return other.get_indexer(one)


def different_orders(first: str, second: str, axis: str = "index") -> ValueError:
    """Return the error that asks whether labels or positions are meant."""
    return ValueError(
        f"{first} and {second} have the same {axis} in different orders. Pass "
        f"{second}.reindex({axis}={first}.{axis}) to match them by label, or {second}.to_numpy() "
        "to match them by position."
    )
