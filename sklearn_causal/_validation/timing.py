"""Which columns were settled before the label, and which after."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._layout import split_name
from .._typing import Floats
from .arguments import is_mapping
from .columns import by_column

BEFORE, UNKNOWN, AFTER = -1, 0, 1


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
