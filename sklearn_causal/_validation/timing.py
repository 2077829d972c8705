"""Which columns were settled before the label, and which after."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._layout import TIME, split_name
from .._tabular.frames import text_labels
from .._typing import Floats
from .arguments import is_mapping
from .columns import by_column

BEFORE, UNKNOWN, AFTER = -1, 0, 1
_CODES = {"before": BEFORE, "unknown": UNKNOWN, "after": AFTER}


def _split(name: Any) -> tuple[Any, float | None]:
    try:
        return split_name(name) if isinstance(name, str) else (name, None)
    except ValueError:  # a name such as 'spo2@rest', which says nothing of time
        return name, None


def visits_of(names: NDArray[np.object_]) -> Floats:
    """Return the number in each name of the form ``name@visit``, and NaN for other names."""
    dated = [j for j, name in enumerate(names.tolist()) if isinstance(name, str) and "@" in name]
    visits = np.full(len(names), np.nan)
    visits[dated] = [_split(names[j])[1] for j in dated]
    return visits


def timing_from_visits(names: NDArray[np.object_], visits: Floats, y: Any) -> NDArray[np.int8]:
    """Read the time order from the columns' visits, and from that in the name of y.

    A label without a visit is taken to come after time zero, but nothing says how long after.
    """
    codes, dated = np.full(len(names), UNKNOWN, dtype=np.int8), ~np.isnan(visits)
    if not dated.any():
        return codes
    label = _split((text_labels(y) or [""])[0])[1]
    if label is None:
        codes[visits <= 0] = BEFORE
    else:
        codes[visits < label], codes[visits > label] = BEFORE, AFTER
    # Only in a table that ends at time zero, as from pivot_visits, is a plain column known by then.
    measured = visits[dated][[_split(name)[0] != TIME for name in names[dated]]]
    if (measured <= 0).all() and (label is None or label > 0):
        codes[~dated & ["@" not in str(name) for name in names]] = BEFORE
    return codes


def resolve_timing(
    timing: Any, names: NDArray[np.object_], read: NDArray[np.int8] | None = None
) -> NDArray[np.int8]:
    """Code each column as BEFORE the label, AFTER it, or UNKNOWN: by ``timing``, or as read."""
    codes = np.full(len(names), UNKNOWN, dtype=np.int8) if read is None else read.copy()
    if isinstance(timing, str) and timing.lower() in ("before", "unknown"):
        codes[:] = _CODES[timing.lower()]
    elif is_mapping(timing):
        for j, when in _by_column_or_variable(timing, names).items():
            if str(when).lower() not in _CODES:
                raise ValueError(
                    f"timing of {names[j]!r} must be 'before' or 'after', or else 'unknown', got "
                    f"{when!r}."
                )
            codes[j] = _CODES[when.lower()]
    elif timing is not None:
        raise ValueError(
            "timing must be None, 'before', 'unknown', or a mapping from column to 'before' or "
            f"'after', got {timing!r}."
        )
    return codes


def _by_column_or_variable(timing: Any, names: NDArray[np.object_]) -> dict[int, Any]:
    """Let the key 'bp' stand for 'bp@-1' and 'bp@0', unless a column has that very name."""
    visits: dict[Any, list[int]] = {}
    for j in np.flatnonzero(~np.isnan(visits_of(names))).tolist():
        visits.setdefault(_split(names[j])[0], []).append(j)
    bare = visits.keys() - set(names)
    shared = {j: when for key, when in timing.items() if key in bare for j in visits[key]}
    own = [(key, when) for key, when in timing.items() if key not in bare]
    return shared | by_column(own, names, "timing")


def timing_in_words(codes: NDArray[np.int8]) -> NDArray[np.str_]:
    """Return "before", "unknown" or "after" for each code."""
    return np.array(list(_CODES))[codes - BEFORE]
