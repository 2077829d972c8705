"""Tell repeated readings of one subject at one time from values that must not be averaged."""

import numpy as np
import pandas as pd

from .._typing import Floats
from ._ids import SHARED_ID
from ._measurements import Measurements
from ._table import name_subject

_MIN_SUBJECTS = 8  # with fewer, replicates may disagree by chance
# The variance of one id's ranks, as a share of that of all ids. It is about 1 for different
# people, and about 0.3 for readings that correlate at 0.7.
_UNRELATED = 0.6


def check_replicates(
    entries: Measurements[Floats], ids: pd.Index, variables: list[str], notes: list[str]
) -> None:
    """Count the times at which a subject has different values, or refuse them."""
    time, times = pd.factorize(entries.time)
    cell = (entries.subject * len(variables) + entries.variable) * len(times) + time
    ordered = np.sort(cell)
    tied = ordered[1:][np.diff(ordered) == 0] // max(len(times), 1) % len(variables)
    for j in np.unique(tied):
        rows = pd.DataFrame(entries._asdict() | {"cell": cell}, copy=False)[entries.variable == j]
        rows = rows.drop_duplicates(["cell", "value"])
        values = rows.groupby("cell")["value"]
        rows = rows.assign(low=values.transform("min"), high=values.transform("max"))
        if (differ := rows[rows["low"] < rows["high"]]).empty:
            continue
        if rows["value"].isin([0, 1]).all():
            raise ValueError(
                f"{variables[j]!r} is a yes or no, but is both {_times(differ, ids)}. Keep one "
                f"answer. {SHARED_ID}"
            )
        if _are_unrelated(rows):
            raise ValueError(
                f"{variables[j]!r} has several values {_times(differ, ids)}, and they differ about "
                f"as much as those of different subjects. {SHARED_ID} If they are repeated "
                "readings, average them first."
            )
        if len(wild := _wild(rows)):
            raise ValueError(
                f"{variables[j]!r} has values too far apart to be repeated readings "
                f"{_times(wild, ids)} ({_pair(wild)}). Correct or drop the wrong one."
            )
        notes.append(
            f"Averaged different values of {variables[j]!r} {_times(differ, ids)} "
            f"({_pair(differ)})."
        )


def _widest(rows: pd.DataFrame) -> pd.DataFrame:
    gap = rows["high"] - rows["low"]
    return rows[gap == gap.max()].nsmallest(1, "subject")


def _times(rows: pd.DataFrame, ids: pd.Index) -> str:
    example = name_subject(ids, _widest(rows)["subject"].item())
    return f"at {rows['cell'].nunique():,} time(s), such as one of {example}"


def _pair(rows: pd.DataFrame) -> str:
    return " and ".join(f"{_widest(rows)[end].item():g}" for end in ("low", "high"))


def _are_unrelated(rows: pd.DataFrame) -> bool:
    """Tell whether ids regularly have several values that are no closer than other people's."""
    differs = rows["low"] < rows["high"]
    # An odd result that was tested again differs widely too, but is rare.
    by_time, by_subject = (differs.groupby(rows[k]).transform("mean") for k in ("time", "subject"))
    is_shared = rows.groupby("time")["subject"].transform("nunique") >= _MIN_SUBJECTS
    recurs = rows["time"].where(differs).groupby(rows["subject"]).transform("nunique") > 1
    rows = rows[differs & ((is_shared & (by_time > 0.5)) | (recurs & (by_subject > 0.5)))]
    rows = rows[rows.groupby("time")["subject"].transform("nunique") > 1]
    if rows["subject"].nunique() < _MIN_SUBJECTS:
        return False
    rank = rows.groupby("time")["value"].rank(pct=True)
    within, among = (rank.groupby(rows[k]).transform("var") for k in ("cell", "time"))
    # One id's values are here because they differ, so only pairs that differ are a fair comparison.
    n, n_equal = (rows.groupby(k)["cell"].transform("size") for k in ("time", ["time", "value"]))
    unequal = ((n - n_equal) / (n - 1)).groupby(rows["time"]).transform("mean")
    return bool(within.mean() > _UNRELATED * (among / unequal).mean())


def _wild(rows: pd.DataFrame) -> pd.DataFrame:
    """Select the times with a value far from its twin, and far beyond the variable's tails."""
    gap = rows["high"] - rows["low"]
    apart = 2 * gap > np.maximum(rows["high"], -rows["low"])
    # On a short scale, such as one for pain, every grade is ordinary.
    if apart.all() or rows["value"].isin(range(11)).all():
        return rows[:0]
    low, middle, high = np.quantile(rows["value"][~apart], [0.01, 0.5, 0.99], method="nearest")
    if low > 0:  # amounts are often skewed, so their tails are continued on a log scale
        floor, ceiling = low**2 / middle / 2, 2 * high**2 / middle
    else:
        reach = 10 * max(high - low, 1)
        floor, ceiling = low - reach, high + reach
    return rows[apart & (2 * gap > high - low) & ~rows["value"].between(floor, ceiling)]
