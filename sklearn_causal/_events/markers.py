"""Check the times of y's later measurements against the ends of follow-up.

Throughout, ``times`` is shaped like the table of ``markers``, with NaN where X has none.
"""

import warnings

import numpy as np
import pandas as pd

from .._tabular.matching import blank_rows
from .._typing import Floats, Mask
from .outcome import Events

_OTHER_UNIT = 3  # a ratio of times that no delay explains; weeks to months is 4.3
_ROUNDING = 0.02  # such as a month of 30 days against one of 30.4
_WINDOW = 1 / 3  # of the time since the visit before: how early a scheduled visit may be held
_BY_CHANCE = 1e-9
_MANY, _MANY_SHARE, _STRAY_SHARE = 10, 0.2, 0.1


def _measured(markers: pd.DataFrame) -> Mask:
    return np.column_stack([~blank_rows(column) for _, column in markers.items()])


def _planned(times: Floats) -> Floats:
    """Give those who missed a visit, and so have no time of their own for it, the usual time."""
    return pd.DataFrame(times).pipe(lambda table: table.fillna(table.median())).to_numpy()


def _earliest(times: Floats) -> Floats:
    """Return the start of the window of each visit whose time is the same for all."""
    scheduled = np.ptp(times, axis=0) == 0
    usual = _planned(times)[0]
    before = np.where(usual < usual[:, None], usual, 0).max(axis=1, initial=0)
    return times - np.where(scheduled, _WINDOW * (usual - before), 0)


def _after_end(times: Floats, events: Events) -> Mask:
    return _earliest(times) > events.duration[:, None] * (1 + 1e-6)


def _lost(events: Events) -> Mask:
    """Mark the censored, but not those cut at a common horizon, which visits may well outlast."""
    return np.asarray((events.cause == 0) & (events.duration < events.duration.max()))


def visit_dates(seen: Mask, times: Floats, events: Events) -> Floats:
    """Return from when each measurement counts as known.

    If patients are censored at their last visit, those who came early seem to have left before its
    result. The visit then counts from the first of them, and for everybody, or else having a
    result at all would foretell leaving.
    """
    dates, duration, lost = times.copy(), events.duration, _lost(events)
    for at, own, gone in zip(dates.T, seen.T, _after_end(times, events).T, strict=True):
        early = lost & ~gone & (duration < at)
        start = duration[early & own].min(initial=np.inf)
        left, before = own[early & (duration >= start)], own[lost & gone]
        if np.ptp(at) == 0 and 2 * left.sum() > len(left) and 2 * before.sum() <= len(before):
            at[:] = start
    return dates


def check_no_marker_after_event(markers: pd.DataFrame, times: Floats, events: Events) -> None:
    """Refuse a measurement after a subject's event."""
    late = _measured(markers) & _after_end(times, events) & (events.cause > 0)[:, None]
    if late.any():
        j, row = np.argwhere(late.T)[0]
        raise ValueError(
            f"The column {markers.columns[j]!r} of y was measured after the subject's death or "
            f"other event in {late[:, j].sum():,} row(s): at position {row}, at time "
            f"{times[row, j]:g}, but {events.names[1]!r} is {events.duration[row]:g}. Give visits "
            "and durations in one unit, and blank what was measured or carried forward after the "
            "event."
        )


def _check_unit(name: str, seen: Mask, at: Floats, events: Events) -> None:
    """Refuse a visit that only those attended whose follow-up lasted many times as long."""
    if not seen.any():
        return
    ratio = events.duration / at.clip(1e-12)
    least = ratio[seen].min()
    absent = np.sum((ratio > 1) & (ratio < least))
    # The smoothed share of the others who missed it says how likely so many absences are.
    missed = (np.sum(~seen[ratio >= least]) + 1) / (np.sum(ratio >= least) + 2)
    if least > _OTHER_UNIT and absent >= _MANY and missed**absent < _BY_CHANCE:
        raise ValueError(
            f"The column {name!r} of y was measured only in "
            f"{'' if events.cause.any() else 'those censored '}subjects whose {events.names[1]!r} "
            f"is at least {least:.3g} times the time of that visit, and in none of the {absent:,} "
            "others who were still followed then. Give visits and durations in one unit."
        )


def _events_end_visits(late: Mask, due: Mask, events: Events) -> bool:
    """Tell whether visits stop at the events, in the period in which they outlast censoring.

    A wrong clock would shift both alike. So the clock is then right, and the censoring was by
    design, as at a change of treatment.
    """
    since = np.where(late & _lost(events)[:, None], events.duration[:, None], np.inf).min(0)
    tested = (events.cause > 0) & (due & (events.duration[:, None] >= since)).any(1)
    return bool(tested.sum() >= _MANY and late[tested].any(1).mean() < _STRAY_SHARE / 2)


def check_marker_times(markers: pd.DataFrame, times: Floats, events: Events) -> None:
    """Check that visits and durations are on one clock.

    Censoring is modelled on the measurements before it, so a wrong clock would bias the risks.
    """
    seen, planned, lost = _measured(markers) & (times > 0), _planned(times), _lost(events)
    # Visits may go on after a relapse, and then only the censored show the unit.
    for rows in (events.cause >= 0, events.cause == 0):
        for name, own, at in zip(markers, seen[rows].T, planned[rows].T, strict=True):
            _check_unit(str(name), own, at, events.take(rows))
    due = _after_end(planned, events)
    next_visit = np.where(seen & due, times, np.inf).min(1)
    late, could_be = lost & np.isfinite(next_visit), lost & due.any(1)
    if late.sum() < max(_MANY, _MANY_SHARE * could_be.sum()):
        return
    found = (
        f"{late.sum():,} of {lost.sum():,} censored subjects have a measurement in y after their "
        f"{events.names[1]!r}, first at position {late.argmax()}"
    )
    if 2 * np.sum(late & (next_visit < events.duration * (1 + _ROUNDING))) > late.sum():
        raise ValueError(
            f"{found}. Most are so soon after that they seem to be from the last contact itself. "
            "Compute the visits' times and the durations in the same way."
        )
    if not _events_end_visits(seen & due, due, events):
        raise ValueError(
            f"{found}. Give visits and durations in one unit, and from one time zero. If visits "
            "did go on after censoring, blank those values."
        )
    warnings.warn(
        f"{found}. Visits do stop at the events, so these subjects are taken to be censored by "
        "design, as at a change of treatment. Otherwise, censor them at their last contact.",
        stacklevel=6,
    )


def within_follow_up(markers: pd.DataFrame, times: Floats, events: Events) -> pd.DataFrame:
    """Check the markers' times, and blank what followed censoring or an event other than death.

    After a relapse, visits go on for many of those who had it, but not for those who were lost.
    Stray values, a filled table and a mix of units do not look like that.
    """
    due, had = _after_end(_planned(times), events), events.cause > 0
    late = _measured(markers) & _after_end(times, events)
    after_event, after_loss = ((late[k].sum() + 1) / (due[k].sum() + 1) for k in (had, ~had))
    if late[had].sum() < _MANY or after_event < _STRAY_SHARE or after_event <= 2 * after_loss:
        check_no_marker_after_event(markers, times, events)
    check_marker_times(markers, times, events)
    if late[had].any():
        warnings.warn(
            f"{late[had].sum():,} values of y, as in {markers.columns[late[had].sum(0).argmax()]!r}"
            ", were measured after the subject's event, which so cannot be death. They are not "
            "used.",
            stacklevel=5,
        )
    after = visit_dates(_measured(markers), times, events) > events.duration[:, None] * (1 + 1e-6)
    return markers.mask(after & (had | _lost(events))[:, None])
