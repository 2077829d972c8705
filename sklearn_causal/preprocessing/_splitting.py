"""The third step of ``pivot_visits``: split the measurements into history and outcomes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._tabular.cells import Codes, decode
from .._typing import Floats, Mask
from ._aligning import Aligned
from ._calendar import Differences
from ._doses import doses_in_force
from ._follow_up import before_event, event_columns
from ._grid import rounded
from ._measurements import Measurements, joined, measured
from ._reading import Visits
from ._replicates import check_replicates
from ._request import Request
from ._subjects import check_day_of_start
from ._trials import repeated
from ._two_labels import read_values

_STRAY = 0.1  # a share of the subjects too small to show where time zero is


class Sides(NamedTuple):
    """The values on each side of time zero, with their times counted from it."""

    before: Measurements[Floats]
    later: Measurements[Floats]
    events: pd.DataFrame  # without columns, if there is no event
    with_history: Codes  # the row of each value up to time zero, whatever the lookback


def split_at_time_zero(visits: Visits, aligned: Aligned, asked: Request) -> Sides:
    """Count times from time zero, and keep those within the lookback and the horizon."""
    calendar, rows, ids, entries, follow_up, is_trials, _ = aligned
    n, step, notes = len(asked.names), asked.step, visits.table.notes
    lags = calendar.since(entries.time, rows.zero[entries.subject])
    if is_trials:
        check_day_of_start(ids, entries, lags.unclear, calendar.guessed)
    early = lags.elapsed <= 0
    since_zero = calendar.reported(lags, entries.subject, step)
    timed = Measurements(entries.subject, entries.variable, since_zero, entries.value)
    none = timed.take(rows.subject[:0])
    at_zero = repeated(joined([none, *_baselines(visits, asked)]), rows.subject)
    if asked.start is None and not asked.is_new:
        _check_default_start(timed, at_zero, follow_up is not None)
    inside = _in_window(lags, since_zero, asked)
    past = inside & early & (entries.variable < n)
    after = inside & ~early & (entries.variable < asked.n_later)
    _check_measured(entries.variable[after], asked)
    used = joined([timed._replace(time=lags.elapsed).where(past | after), at_zero])
    if is_trials:  # a subject has a row in several trials, but each measurement counts once
        used = timed._replace(time=entries.time.instant).where(past | after)
    used = used._replace(subject=rows.subject[used.subject])
    check_replicates(used, visits.table.ids, asked.variables, notes)
    before, later = joined([timed.where(past), at_zero]), timed.where(after)
    events = pd.DataFrame(index=ids)
    if follow_up is not None:
        markers = entries.where(after)
        events = event_columns(
            follow_up, calendar, rows.zero, markers, later.time, ids, asked.variables
        )
        later = before_event(later, events, step.length, notes)
    if visits.doses is not None:
        # A change of dose is a visit too, unless it comes after everything that it could affect.
        is_dose, last = timed.variable >= n, later.time.max(initial=0)
        shown = timed.where(is_dose & inside & ((timed.time <= last) | asked.is_new))
        changed, at = timed.where(is_dose).renumbered(-n), joined([before, later, shown])
        in_force = doses_in_force(visits.doses, changed, at, step.length, ids, notes)
        before = joined([before, in_force.where(in_force.time <= 0).renumbered(n)])
        later = joined([later, in_force.where(in_force.time > 0).renumbered(n)])
    return Sides(before, later, events, entries.subject[early])


def _in_window(lags: Differences, since_zero: Floats, asked: Request) -> Mask:
    """Mark the times within the lookback and the horizon, which keep a rounded visit whole."""
    in_horizon = lags.against(asked.ahead) <= round(asked.ahead.length, 9)
    inside: Mask = np.where(lags.elapsed <= 0, lags.within(asked.back), in_horizon)
    if step := asked.step.length:
        first, last = rounded(np.array([-asked.back.length, asked.ahead.length]), step)
        visit = rounded(since_zero, step)
        inside |= (first <= visit) & (visit <= last)
    return inside


def _check_default_start(
    timed: Measurements[Floats], baselines: Measurements[Floats], has_event: bool
) -> None:
    """Refuse to take 0 for time zero if the first visit after it may be the baseline."""

    def share(rows: Mask) -> float:
        return np.count_nonzero(np.bincount(timed.subject[rows])) / n_subjects

    n_subjects = np.count_nonzero(np.bincount(timed.subject))
    if not (timed.time > 0).any() or share(timed.time == 0) > _STRAY:
        return
    # Study days go from -1 to 1, so a screening visit does not show that day 1 is an outcome.
    from_one = share(timed.time == 1) > max(_STRAY, share(timed.time == 0) / _STRAY)
    if share(timed.time <= 0) > _STRAY and not from_one:
        return
    later = pd.DataFrame(timed.where(timed.time > 0)._asdict())
    is_first = later["time"] == later.groupby("subject")["time"].transform("min")
    if later["subject"][~is_first].nunique() <= _STRAY * n_subjects and not has_event:
        return  # the only visit must be the outcome
    # A baseline column settles it, unless it is a copy of the first visit.
    pairs = later[is_first].merge(pd.DataFrame(baselines._asdict()), on=["subject", "variable"])
    if len(baselines.value) and (pairs.empty or (pairs["value_x"] != pairs["value_y"]).any()):
        return
    first = 1 if from_one else later["time"].min()
    raise ValueError(
        f"start is not given, and {'few subjects are' if share(timed.time == 0) else 'nobody is'} "
        f"measured at time 0, so the visit at time {first:g} may be the baseline, as day 1 is in "
        f"CDISC study days. If it came before treatment, pass start={first:g}, or a column with "
        "each subject's time zero. If it is an outcome, pass start=0."
    )


def _check_measured(variable: Codes, asked: Request) -> None:
    """Refuse an outcome that is not among the variables of the later values."""
    counts = np.bincount(variable, minlength=asked.n_later)[: len(asked.outcomes)]
    if not asked.is_new and len(unseen := np.flatnonzero(counts == 0)):
        raise ValueError(
            f"No subject has {asked.names[unseen[0]]!r} measured after time zero and within the "
            "horizon. Check start and horizon; for new subjects, pass like=X."
        )


def _baselines(visits: Visits, asked: Request) -> Iterable[Measurements[Floats]]:
    """List the baseline columns as measurements at time zero."""
    table, names = visits.table, asked.names
    for name, label in asked.baselines.items():
        column = table[label]
        values = read_values(column, visits.labels.get(name))
        rows = table.row_of_each(pd.Series(values), "A subject has one baseline.", column)
        subjects = np.arange(len(rows))
        time_zero = np.zeros(len(rows))
        yield measured(subjects, names.index(name), time_zero, decode(values, rows, np.nan))
