"""What a visits table says once for each subject: arm, static columns and time zero."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._tabular.cells import Floats, decode, read_labels
from ._measurements import Measurements
from ._table import Records, name_subject
from ._time_zero import draw_starts
from ._times import DAY, Clock

TREATMENT = "treatment"


def read_arm(table: Records, column: pd.Series, like: pd.Series | None) -> pd.Series:
    """Return each subject's one treatment."""
    values = read_labels(column, like, table.notes)
    advice = "A subject has one treatment: keep the visits before the change."
    return pd.Series(values.array.take(table.row_of_each(values, advice, column), allow_fill=True))


def static_label(
    table: Records,
    column: pd.Series,
    like: pd.Series | None,
    later: NDArray[np.bool_],
    must_be_early: NDArray[np.bool_],
) -> pd.Series:
    """Return each subject's one value of a static column.

    A value that first appears in the `later` rows shows that the subject came back, which would
    leak dropout into X. It is blanked for the subjects who could have had it in an earlier row.
    """
    values = read_labels(column, like, table.notes)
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


def one_time(table: Records, clock: Clock, time: Any, name: str) -> Floats:
    """Return each subject's time from a column, or one time for all."""
    if not isinstance(time, str) or (time not in table and time[:1].isdigit()):
        return np.full(len(table.ids), clock.read_one(time, name))
    column = table[time]
    times = clock.read(column)
    rows = table.row_of_each(pd.Series(times), "A subject has one time zero.", column)
    return decode(times, rows, np.nan)


def plain(values: pd.Series, whole: bool) -> pd.Series:
    """Drop the nullable dtype; with `whole`, numbers without fractions or gaps become integers."""
    if values.dtype == "boolean":
        return values.astype(np.float64 if values.hasnans else bool)
    if whole and values.dtype == np.float64 and (values % 1 == 0).all():
        return values.astype(np.int64)
    return values


def start_untreated(
    table: Records,
    clock: Clock,
    start: Floats,
    arm: pd.Series | None,
    entries: Measurements,
    rule: Any,
    random_state: Any,
) -> Floats:
    """Fill the gaps in `start` by the user's rule. NaN remains where it gives no time."""
    lacking = np.isnan(start)
    if not lacking.any() or rule == "drop":
        return start
    example = name_subject(table.ids, lacking.argmax())
    if lacking.all():
        raise ValueError(
            "No subject has a start. For subjects not yet treated, set start to the time at "
            "which the decision is to be made."
        )
    if rule is None:
        raise ValueError(
            f"{lacking.sum():,} of {len(start):,} subjects have no start, such as {example}. "
            "Their time zero can change the sign of the effect, so choose it with "
            "untreated_start: 'sample' draws from the other subjects' starts, a time is used for "
            "all of them, and 'drop' leaves them out. If the sick are the ones who get treated, "
            "the first two are biased: one start for all subjects is safer."
        )
    if arm is not None and (mixed := lacking & arm.isin(arm[~lacking].dropna()).to_numpy()).any():
        raise ValueError(
            f"The start of {name_subject(table.ids, mixed.argmax())} is blank, but others in the "
            f"arm {arm[mixed].tolist()[0]!r} have one, so it is missing rather than untreated. "
            "Fill it in, or drop the subject."
        )
    first, last = np.full(len(start), np.inf), np.full(len(start), -np.inf)
    np.minimum.at(first, entries.subject, entries.time)
    np.maximum.at(last, entries.subject, entries.time)
    if rule == "sample":
        rng = np.random.default_rng(random_state)
        chosen = draw_starts(start[~lacking], first, last, rng)
    else:
        fixed = clock.read_one(rule, "untreated_start")
        chosen = np.where(last >= fixed, fixed, np.nan)
    return np.where(lacking, chosen, start)


def check_day_of_start(table: Records, clock: Clock, entries: Measurements, start: Floats) -> None:
    """Refuse to call a measurement history when its date cannot tell."""
    if clock.has_days_only(entries.time):
        gap = start[entries.subject] - entries.time
        if (unclear := (gap > 0) & (gap < DAY)).any():
            raise ValueError(
                f"The starts have a time of day but the visits do not, so a measurement of "
                f"{name_subject(table.ids, entries.subject[unclear][0])} on the day of the start "
                "may be before or after it. If such measurements come first, give the starts as "
                "plain dates; otherwise give the visits their times of day."
            )
