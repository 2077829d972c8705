"""The second step of ``pivot_visits``: give each row of the result its time zero."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._calendar import Calendar
from ._doses import changes_of_periods, check_day_of_dose
from ._follow_up import FollowUp, check_origin
from ._measurements import Measurements, joined
from ._reading import Visits
from ._request import Request
from ._rows import Rows, entry_times, settle, subject_rows, trial_rows, trial_times
from ._subjects import check_starts, start_untreated
from ._times import Times
from ._trials import SINCE_ENTRY, TIME_ZERO, repeated


class Aligned(NamedTuple):
    """The rows of the result, and what belongs to each, in local times."""

    calendar: Calendar
    rows: Rows
    ids: pd.Index
    entries: Measurements[Times]  # whose subject is the row
    follow_up: FollowUp | None
    is_trials: bool
    trial_times: dict[str, pd.Series]  # columns for X


def align(visits: Visits, asked: Request, random_state: Any) -> Aligned:
    """Decide who gets a row, and from what time zero."""
    is_trials = _needs_trials(visits, asked)
    visits = _with_untreated_starts(visits, asked)
    table, follow_up = visits.table, visits.follow_up
    # The calendar can be made only once every time is known.
    calendar, each = Calendar(asked.clock), np.arange(len(table.ids))
    zero = calendar.settle(visits.start, each)
    if follow_up is not None and not follow_up.relative:
        follow_up = follow_up._replace(end=calendar.settle(follow_up.end, each))
    if is_trials:
        entries = settle(table, calendar, visits.entries, visits.start, zero, len(asked.names))
        entry = entry_times(table, calendar, entries, visits.row_time)
        rows = trial_rows(
            table, calendar, entry, zero, visits.arm, follow_up, entries, random_state
        )
    else:
        reasons = _reasons_to_leave_out(visits, asked, zero)
        rows = subject_rows(table, calendar, zero, visits.arm, follow_up, reasons)
        if follow_up is not None:
            check_origin(follow_up, asked.clock, zero, visits.entries)
        entries = visits.entries.where(np.isin(each, rows.subject)[visits.entries.subject])
        entries = settle(table, calendar, entries, visits.start, zero, len(asked.names))
    entries = _with_periods(entries, visits, calendar, len(asked.names))
    when, like = {}, asked.like_x
    if is_trials or (like is not None and (TIME_ZERO in like or SINCE_ENTRY in like)):
        entry = entry_times(table, calendar, entries, visits.row_time)[rows.subject]
        has_start = visits.static_start is not None
        when = trial_times(asked.clock, rows.zero, entry, has_start, asked.is_new)
    ids, entries = table.ids[rows.subject], repeated(entries, rows.subject)
    follow_up = None if follow_up is None else follow_up.take(rows.subject)
    return Aligned(calendar, rows, ids, entries, follow_up, is_trials, when)


def _needs_trials(visits: Visits, asked: Request) -> bool:
    """Tell whether the starts are staggered, and refuse what a sequence of trials cannot have."""
    is_trials = asked.untreated_start in (None, "sample") and bool(visits.start.blank.any())
    is_trials |= asked.untreated_start == "sample" and not asked.is_new
    if is_trials and (asked.schedule or asked.baselines):
        raise ValueError(
            f"With {'schedule=True' if asked.schedule else 'baseline'}, each subject needs one "
            f"time zero of their own, such as their entry, but {asked.start!r} is taken for a "
            "start of treatment, which not all have. Fill its gaps, or pass untreated_start='drop'."
        )
    return is_trials


def _with_untreated_starts(visits: Visits, asked: Request) -> Visits:
    """Check the gaps among the starts, and fill them if `untreated_start` is a time."""
    start, rule = visits.start, asked.untreated_start
    if start.blank.any() and rule != "drop":
        check_starts(visits.table, start, visits.arm)
    if rule in (None, "sample", "drop"):
        return visits
    arm = pd.Series(~start.blank) if asked.treatment is None else visits.arm
    start = start_untreated(asked.clock, start, rule, visits.entries, visits.follow_up is not None)
    return visits._replace(arm=arm, start=start)


def _reasons_to_leave_out(visits: Visits, asked: Request, zero: Times) -> dict[str, Any]:
    reasons: dict[str, Any] = {}
    if visits.arm is not None and not asked.is_new:
        reasons["without a treatment"] = visits.arm.isna()
    dropped = asked.untreated_start == "drop"
    reasons["without a start" if dropped else "not observed at any possible start"] = zero.blank
    return reasons


def _with_periods(
    entries: Measurements[Times], visits: Visits, calendar: Calendar, n_variables: int
) -> Measurements[Times]:
    """Add the changes of dose that a table of periods implies."""
    doses, table = visits.doses, visits.table
    if doses is None or doses.stop is None:
        return entries
    changes = changes_of_periods(doses, doses.stop, calendar, table.ids, table.notes)
    check_day_of_dose(changes, entries, table.ids)
    return joined([entries, changes.renumbered(n_variables)])
