"""What a visits table says once for each subject: arm and time zero."""

from typing import Any

import numpy as np
import pandas as pd

from .._tabular.cells import decode, read_labels
from .._typing import Mask
from ._ids import distinct_codes
from ._measurements import Measurements
from ._table import Records, name_subject
from ._times import Clock, Times

TREATMENT = "treatment"
UNTREATED = "none"  # the arm of those who are given nothing, where the table has no label for it


def labels(table: Records, column: pd.Series, like: pd.Series | None) -> pd.Series:
    """Read arms or a static column, row by row."""
    values = read_labels(column, like, table.notes)
    if values.dtype.kind == "f" and values.abs().max() >= 2**53:
        # A number this long is a code and not an amount, and floats would merge distinct codes.
        codes, text = distinct_codes(column)
        exact = pd.Series(decode(np.array(text, dtype=object), codes, None), name=column.name)
        return read_labels(exact.astype("category"), None, table.notes)
    return values


def read_arm(table: Records, column: pd.Series, like: pd.Series | None) -> pd.Series:
    """Return each subject's one treatment."""
    values = labels(table, column, like)
    advice = (
        "A subject has one treatment: keep the visits before the change, or pass schedule=True."
    )
    return pd.Series(values.array.take(table.row_of_each(values, advice, column), allow_fill=True))


def plain(values: pd.Series, whole: bool) -> pd.Series:
    """Drop the nullable dtype; with `whole`, numbers without fractions or gaps become integers."""
    if values.dtype == "boolean":
        return values.astype(np.float64 if values.hasnans else bool)
    if whole and values.dtype == np.float64 and (values % 1 == 0).all():
        return values.astype(np.int64)
    return values


def check_starts(table: Records, start: Times, arm: pd.Series | None) -> None:
    """Refuse gaps in `start` that cannot mean that the subject was not treated."""
    lacking = start.blank
    if lacking.all():
        raise ValueError(
            "No subject has a start. For subjects not yet treated, set start to the time at "
            "which the decision is to be made."
        )
    if arm is not None and (mixed := lacking & arm.isin(arm[~lacking].dropna()).to_numpy()).any():
        raise ValueError(
            f"The start of {name_subject(table.ids, mixed.argmax())} is blank, but others in the "
            f"arm {arm[mixed].tolist()[0]!r} have one, so it is missing rather than untreated. "
            "Fill it in, or drop the subject."
        )


def start_untreated(
    clock: Clock, start: Times, time: Any, entries: Measurements[Times], has_end: bool
) -> Times:
    """Fill the gaps in `start` with one time, for those who may still have been followed then."""
    if not start.blank.any():
        return start
    fixed, last = clock.read_one(time, "untreated_start"), np.full(len(start.instant), -np.inf)
    np.maximum.at(last, entries.subject, entries.time.instant)
    return start.filled(np.where((last >= fixed.instant) | has_end, fixed.instant, np.nan), fixed)


def untreated_arm(arm: pd.Series, never: Mask, notes: list[str]) -> tuple[pd.Series, Any]:
    """Return the arms, and the one that those who have not started are in."""
    found = arm[never].dropna().unique().tolist()
    if len(found) > 1:
        raise ValueError(
            f"The subjects without a start are in several arms, {found[:5]}, so none stands for "
            "'not yet treated'. Give them one arm, or give each a start."
        )
    if found:
        return arm, found[0]
    untreated = {"category": UNTREATED, "boolean": False}.get(arm.dtype.name, 0.0)
    advice = "If they are not part of the study, pass untreated_start='drop'."
    if arm.isin([untreated]).any():
        raise ValueError(
            f"Some subjects have no start and no arm. They would join the arm {untreated!r}, but "
            f"others in it have a start. {advice}"
        )
    notes.append(
        f"Subjects without a start or an arm are controls, in the arm {untreated!r}. {advice}"
    )
    if arm.dtype == "category":
        arm = arm.cat.set_categories(list(dict.fromkeys([UNTREATED, *arm.cat.categories])))
    return arm, untreated


def check_day_of_start(
    ids: pd.Index, entries: Measurements[Times], unclear: Mask, guessed: bool
) -> None:
    """Refuse a measurement on the day of the start, if a plain date hides which came first."""
    if not unclear.any():
        return
    first = np.flatnonzero(unclear)[entries.subject[unclear].argmin()]
    pair = ["start", "measurement"]
    dated, timed = pair[::-1] if entries.time[first].dated else pair
    other_zone = (
        " These times were taken for converted dates, as they fall at midnight in another zone. "
        "If they are not, pass the subjects' local zone as time_zone."
    )
    raise ValueError(
        f"A measurement of {name_subject(ids, entries.subject[first])} on the day of the "
        f"start may be before or after it: the {timed} has a time of day, but the {dated} is a "
        "plain date, or 00:00, which may stand for one. If such measurements come first, give "
        f"both as plain dates; otherwise give the {dated} its time of day. If 00:00 is the true "
        f"time, pass exact_times=True.{other_zone if guessed else ''}"
    )
