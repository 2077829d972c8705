"""Give new subjects the columns of an earlier result, of which only names and labels are read."""

from typing import Any

import pandas as pd

from .._layout import TIME, column_name, split_name
from .._tabular.cells import fold
from ._subjects import TREATMENT
from ._table import Table


def read_like(like: Any) -> tuple[Table | None, Table | None]:
    """Return the earlier X and y, either of which may not be given."""
    if isinstance(like, tuple) and len(like) == 2:
        return Table(like[0], "like"), Table(like[1], "like")
    return None if like is None else Table(like, "like"), None


def like_columns(
    like_x: Table | None, like_y: Table | None, outcomes: list[str], drugs: list[str]
) -> tuple[list[str] | None, list[str] | None]:
    """Return the columns wanted on each side of time zero; None leaves them to the data."""
    if like_x is None:
        return None, None
    dated = {n: k for n in like_x.names if (k := split_name(str(n))[1]) is not None}
    past = [name for name, visit in dated.items() if visit <= 0]
    times = [name for name, visit in dated.items() if visit > 0]
    if leaks := [name for name in times if split_name(name)[0] not in [TIME, *drugs]]:
        raise ValueError(f"like has the outcome column {leaks[0]!r}. Pass X, or the pair (X, y).")
    if like_y is not None:
        return past, [name for name in like_y.names if "@" in str(name)] + times
    visits = sorted({dated[name] for name in times})
    future = [column_name(name, visit) for name in outcomes for visit in visits] + times
    return past, future or None


def arranged_like(X: pd.DataFrame, like: Table, id: Any) -> pd.DataFrame:
    """Give X the columns of `like`, in their order. Only the treatment may be unknown."""
    # A table that was saved and read back has its index among its columns.
    wanted = [
        name
        for name in like.names
        if name in X or not (fold(name) in (fold(id), "") or str(name).startswith("Unnamed: "))
    ]
    if absent := [name for name in wanted if name not in X and name != TREATMENT]:
        raise ValueError(
            f"like has the column {absent[0]!r}, which is not in static. Pass the arguments "
            "that made it."
        )
    return X.reindex(columns=wanted)
