"""What a visits table says once for each subject: arm, static columns and time zero."""

from typing import Any

import numpy as np
import pandas as pd

from .._tabular.cells import decode, distinct_text, read_labels
from .._typing import Mask
from ._ids import distinct_codes
from ._measurements import LongTable, Measurements
from ._table import Records, name_subject
from ._times import Times

TREATMENT = "treatment"
UNTREATED = "none"  # the arm of those who are given nothing, where the table has no label for it


def _labels(table: Records, column: pd.Series, like: pd.Series | None) -> pd.Series:
    values = read_labels(column, like, table.notes)
    if values.dtype.kind == "f" and values.abs().max() >= 2**53:
        # A number this long is a code and not an amount, and floats would merge distinct codes.
        codes, text = distinct_codes(column)
        labels = pd.Series(decode(np.array(text, dtype=object), codes, None), name=column.name)
        return read_labels(labels.astype("category"), None, table.notes)
    return values


def read_arm(table: Records, column: pd.Series, like: pd.Series | None) -> pd.Series:
    """Return each subject's one treatment."""
    values = _labels(table, column, like)
    advice = "A subject has one treatment: keep the visits before the change."
    return pd.Series(values.array.take(table.row_of_each(values, advice, column), allow_fill=True))


def static_label(
    table: Records, column: pd.Series, like: pd.Series | None, later: Mask, must_be_early: Mask
) -> pd.Series:
    """Return each subject's one value of a static column.

    A value that first appears in the `later` rows shows that the subject came back, which would
    leak dropout into X. It is blanked for the subjects who could have had it in an earlier row.
    """
    values = _labels(table, column, like)
    advice = "List it in covariates, or keep only its value at time zero."
    rows = table.row_of_each(values, advice, column)
    late = must_be_early & (rows >= 0)
    late[table.subject[values.notna().to_numpy() & ~later]] = False
    if late.any():
        table.notes.append(
            f"Left {column.name!r} blank for {late.sum():,} subject(s) who have it only after time "
            f"zero, such as {name_subject(table.ids, late.argmax())}. If it was known before, "
            "fill it into their earlier rows."
        )
    return pd.Series(values.array.take(np.where(late, -1, rows), allow_fill=True))


def static_variable(
    source: LongTable, name: Any, like: pd.Series | None, later: Mask, kept: Mask
) -> pd.Series:
    """Return each subject's one value of a variable that has rows and no column.

    A code without any value, such as ``SEX//F``, is 1 for those who have it by time zero and 0
    for the others. No other static column is an integer, so `like` shows which are such codes.
    """
    table, rows, column = source.table, source.rows(name), source.column(name)
    ever, early = (np.isin(np.arange(len(kept)), table.subject[r]) for r in (rows, rows & ~later))
    if like is None:
        # If everybody has a blank row, it is a variable that was not measured, and not a code.
        is_indicator = rows.any() and not early.all()
    else:
        is_indicator = like.dtype.kind in "iu" and like.isin([0, 1]).all()
    if not is_indicator or distinct_text(column[rows])[1]:
        return static_label(table, column, like, later, kept)
    if (late := kept & ever & ~early).any():
        table.notes.append(
            f"Set {name!r} to 0 for {late.sum():,} subject(s) who have it only after time zero, "
            f"such as {name_subject(table.ids, late.argmax())}. If it was known before, leave "
            "its time blank."
        )
    return pd.Series(early.astype(np.int64))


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
    start: Times, fixed: Times, entries: Measurements[Times], has_end: bool
) -> Times:
    """Fill the gaps in `start` with one time, for those who were still followed then."""
    last = np.full(len(start.instant), -np.inf)
    np.maximum.at(last, entries.subject, entries.time.instant)
    followed = (last >= fixed.instant) | has_end
    return start.filled(np.where(followed, fixed.instant, np.nan), fixed)


def untreated_arm(arm: pd.Series, never: Mask) -> tuple[pd.Series, Any]:
    """Return the arms, and the one that those who have not started are in."""
    labels = arm[never].dropna().unique().tolist()
    if len(labels) > 1:
        raise ValueError(
            f"The subjects without a start are in several arms, {labels[:5]}, so none stands for "
            "'not yet treated'. Give them one arm, or give each a start."
        )
    if labels:
        return arm, labels[0]
    if arm.dtype != "category":
        return arm, False if arm.dtype == "boolean" else 0.0
    return arm.cat.set_categories(dict.fromkeys([UNTREATED, *arm.cat.categories])), UNTREATED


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
