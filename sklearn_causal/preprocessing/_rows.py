"""Decide who gets a row of X, and when each row's time zero is."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._tabular.cells import Codes
from ._calendar import Calendar
from ._exported import Column, unordered
from ._follow_up import FollowUp, check_complete
from ._measurements import Measurements
from ._subjects import check_day_of_start, untreated_arm
from ._table import Records, name_subject
from ._times import DATES, ZONED, Clock, Times, first_times
from ._trials import SINCE_ENTRY, TIME_ZERO, emulate_trials

# A share of the subjects. Whole hours around the clock put fewer than this at a known midnight.
_MANY_IN_DOUBT = 1 / 3
_FEW = 3  # subjects, who can be that share of a small table by chance


class Rows(NamedTuple):
    """The rows of the result: one for each subject, or one for each subject in each trial.

    Attributes
    ----------
    subject : ndarray
        Whose each row is, ascending.
    zero : Times
        Each row's time zero.
    arm : Series or None
        Each row's treatment.
    known_by : Times
        For each subject of the table, the time by which a static value must have been recorded.
    """

    subject: Codes
    zero: Times
    arm: pd.Series | None
    known_by: Times


def settle(
    table: Records,
    calendar: Calendar,
    entries: Measurements[Times],
    start: Times,
    zero: Times,
    n_variables: int,
) -> Measurements[Times]:
    """Make the times local, and deal with any that may be on either side of the subject's start.

    They are refused if the table shows that it has plain dates, or if many subjects have one. A
    few are left out, so that they cannot leak. `zero` is `start` as settled. Entries past
    `n_variables` are doses, and stay.
    """
    clock, given = calendar.clock, entries.time
    entries = entries._replace(time=calendar.settle(given, entries.subject, entries.variable))
    if clock.kind not in (DATES, ZONED):
        return entries
    unclear = calendar.since(entries.time, zero[entries.subject]).unclear
    check_day_of_start(table.ids, entries, unclear, calendar.guessed)
    columns = [
        Column(given, entries.time, entries.subject),
        Column(start, zero, np.arange(len(table.ids))),
    ]
    has_midnights = any(np.any(column.given.dated & column.timed) for column in columns)
    if clock.exact or not (clock.kind == ZONED or has_midnights):
        return entries
    times, starts = calendar.readings(columns, wary=False)
    doubtful, firm, shown = unordered(times, starts, entries.subject, entries.variable)
    why = "one of the two falls at midnight, in UTC or in what may be the local zone, so it may be"
    doubtful, firm = (rows[entries.variable[rows] < n_variables] for rows in (doubtful, firm))
    if len(np.unique(entries.subject[firm])) > max(_MANY_IN_DOUBT * len(table.ids), _FEW):
        shown = firm
    if len(shown):
        raise ValueError(
            f"A measurement of {name_subject(table.ids, entries.subject[shown].min())} may be "
            f"before or after the start: {why} a plain date. {calendar.remedy}"
        )
    if len(doubtful):
        table.notes.append(
            f"Left out {len(doubtful):,} measurement(s) that may be before or after the start, "
            f"such as one of {name_subject(table.ids, entries.subject[doubtful].min())}: {why} a "
            f"plain date. {calendar.remedy}"
        )
    return entries.where(np.bincount(doubtful, minlength=len(entries.value)) == 0)


def subject_rows(
    table: Records,
    calendar: Calendar,
    zero: Times,
    arm: pd.Series | None,
    follow_up: FollowUp | None,
    reasons: dict[str, Any],
) -> Rows:
    """Give a row to each subject, except for the `reasons` and if their follow-up was over."""
    reasons = {reason: np.asarray(applies) for reason, applies in reasons.items()}
    if follow_up is not None:
        stay = np.flatnonzero(~np.any(list(reasons.values()), axis=0))
        check_complete(follow_up.take(stay), calendar.clock, zero[stay], table.ids[stay])
        over = follow_up.durations(calendar, zero) < 0
        reasons = reasons | {
            "whose event came before time zero": over & (follow_up.cause > 0),
            "censored before time zero": over,
        }
    subject = np.flatnonzero(table.leave_out(table.ids, reasons))
    return Rows(subject, zero[subject], None if arm is None else arm.iloc[subject], zero)


def entry_times(
    table: Records, calendar: Calendar, entries: Measurements[Times], row_time: Times
) -> Times:
    """Return when each subject entered: at their first measurement, or else first row, or 0."""
    n = len(table.ids)
    if len(entries.subject):
        return first_times(entries.time, entries.subject, n)
    if row_time.blank.all() and calendar.clock.kind not in (DATES, ZONED):
        return Times(np.zeros(n))
    return first_times(calendar.settle(row_time, table.subject), table.subject, n)


def trial_rows(
    table: Records,
    calendar: Calendar,
    entry: Times,
    start: Times,
    arm: pd.Series | None,
    follow_up: FollowUp | None,
    entries: Measurements[Times],
    random_state: Any,
) -> Rows:
    """Give a row to each start of treatment, and to controls who had not started by then."""
    n, never = len(table.ids), start.blank
    if follow_up is not None:
        if follow_up.relative:
            raise ValueError(
                f"{follow_up.names[1]!r} counts from the start, which the untreated do not have. "
                "Give the date of the event or of the last contact."
            )
        check_complete(follow_up, calendar.clock, entry, table.ids)
    unknown = np.zeros(n, dtype=bool) if arm is None else arm.isna().to_numpy() & ~never
    entry = entry.take(np.where(unknown, -1, np.arange(n)))
    end, rng = None if follow_up is None else follow_up.end, np.random.default_rng(random_state)
    trials = emulate_trials(
        calendar, start, entry, end, entries.where(~unknown[entries.subject]), rng
    )
    started = np.isin(np.arange(n), trials.subject[trials.treated])
    reasons = {
        "without a treatment": unknown,
        "without a measurement or a time of entry": entry.blank,
        "who started before their first measurement": ~started & (start.wall < entry.wall),
    }
    if (unseen := table.leave_out(table.ids, reasons) & ~never & ~started).any():
        table.notes.append(
            f"{unseen.sum():,} subject(s) started treatment only after the "
            f"{'last measurement' if end is None else 'follow-up, or at its end'}, and can only be "
            "controls."
        )
    if trials.treated.all() or not trials.treated.any():
        raise ValueError(
            "Nobody started treatment while others were being followed without it, so there is "
            "nobody to compare. Check that start is on the same axis as time."
        )
    if arm is None:
        return Rows(trials.subject, trials.zero, pd.Series(trials.treated), trials.known_by)
    arm, untreated = untreated_arm(arm, never, table.notes)
    arm = arm.iloc[trials.subject].where(trials.treated, untreated)
    return Rows(trials.subject, trials.zero, arm, trials.known_by)


def trial_times(
    clock: Clock, zero: Times, entry: Times, has_start: bool, every: bool
) -> dict[str, pd.Series]:
    """Return when each row's trial took place, which a model has to adjust for.

    Unless `every` column is wanted, those that add nothing are left out.
    """
    is_dates, columns = clock.kind in (DATES, ZONED), {}
    if not is_dates and not has_start:
        columns[TIME_ZERO] = pd.Series(clock.in_unit(zero.wall))
    if is_dates or every or pd.Series(entry.wall).nunique() > 1:
        columns[SINCE_ENTRY] = pd.Series(clock.in_unit(zero.wall - entry.wall))
    return columns
