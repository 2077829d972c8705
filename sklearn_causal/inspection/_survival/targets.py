"""What to average in a study of events: risks, event-free time, and markers that events cut off."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._events import (
    Events,
    censoring_survival,
    check_follow_up,
    check_has_events,
    has_events,
    measures,
    read_events,
    refuse_events,
)
from ..._layout import split_name
from ..._tabular.frames import as_frame, check_same_length, take
from ..._tabular.matching import empty_rows
from ..._typing import Floats, Mask
from ..._validation import check_number, is_mapping
from .._targets import Targets
from .._warn import warn

_HYPOTHETICAL, _OMIT = "hypothetical", "omit"
_HAD_NOBODY = "had nobody had an event, if events follow its true course"
_CHOICES = (
    "Give truncation= a value to count after an event, such as the worst possible; or "
    f"{_HYPOTHETICAL!r} for the mean had nobody had one; or {_OMIT!r} for the events alone."
)


class Question(NamedTuple):
    """A y with events, and what is asked of it."""

    events: Events
    later: pd.DataFrame  # y's other columns
    times: Floats
    after_event: dict[str, float]  # the value of each marker; NaN for "had nobody had an event"

    @property
    def markers(self) -> pd.DataFrame | None:
        """The later measurements, if they are to get rows."""
        return self.later if self.after_event else None

    @property
    def measured(self) -> pd.DataFrame:
        """A table to stand for y where only numbers are read."""
        stand_in = pd.DataFrame({"followed": self.events.duration})
        return stand_in if self.markers is None else self.markers


def read_times(times: Any) -> Floats:
    """Return distinct times after time zero, in ascending order."""
    found = np.atleast_1d(times)
    if found.dtype.kind not in "iuf" or found.ndim > 1 or not found.size or not np.all(found > 0):
        raise ValueError(
            f"times must be numbers above 0, in the unit of the duration; got {times!r}."
        )
    return np.unique(found).astype(float)


def _values_after_event(truncation: Any, names: list[str]) -> dict[str, float]:
    chosen = dict(truncation) if is_mapping(truncation) else dict.fromkeys(names, truncation)
    if set(chosen) != set(names):
        raise ValueError(f"truncation must name each marker of y, {names}; got {list(chosen)}.")
    for name, value in chosen.items():
        if not isinstance(value, str):
            check_number(f"The truncation of {name!r}", value, -np.inf)
        elif value != _HYPOTHETICAL:
            raise ValueError(f"truncation={value!r} is not known. {_CHOICES}")
    return {name: np.nan if isinstance(value, str) else value for name, value in chosen.items()}


def read_question(X: Any, y: Any, times: Any, truncation: Any, windows: Any) -> Question | None:
    """Read y's events, with the arguments that concern them. Without events, return None."""
    if not has_events(y):
        refuse_events(y, "An average of measurements", instead="Pass times=")
        if times is not None or truncation is not None:
            raise ValueError(
                "times= and truncation= are for a y with the columns 'event' and 'duration'. "
                "Other outcomes get a row for each column of y, or for each of the windows=."
            )
        return None
    check_same_length(X, y)
    rows = np.delete(np.arange(len(y)), empty_rows(as_frame(X), y))
    events, markers = read_events(y if len(rows) == len(y) else take(y, rows))
    check_has_events(events)
    names = list(dict.fromkeys(split_name(name)[0] for name in markers))
    omitted = truncation is None or (isinstance(truncation, str) and truncation == _OMIT)
    if not names and (windows is not None or not omitted):
        raise ValueError("windows= and truncation= are for later measurements, and y has none.")
    if omitted and windows is not None:
        raise ValueError(
            f"An event ends the measurements of {names[0]!r}, and those who are left differ by "
            f"arm, so the effect on it has no single meaning. {_CHOICES}"
        )
    if times is None and omitted:
        raise ValueError(
            "y holds an event and a duration. Say by when to compare the arms' risks, as in "
            f"times=[{np.median(events.duration):.2g}]."
        )
    times = np.empty(0) if times is None else read_times(times)
    check_follow_up(np.append(times, 0), events.duration.max(), "times", events.names[1])
    if names and truncation is None:
        warn(f"No effect is given on {names}, whose measurements an event ends. {_CHOICES}")
    # The empty rows get their places back, so that row numbers are still those of the user's X.
    cause, duration = np.zeros(len(y), events.cause.dtype), np.full(len(y), np.nan)
    cause[rows], duration[rows] = events.cause, events.duration
    events = events._replace(cause=cause, duration=duration)
    markers = markers.set_axis(rows).reindex(range(len(y)))
    return Question(
        events, markers, times, {} if omitted else _values_after_event(truncation, names)
    )


def observed(events: Events, n_causes: int, time: float) -> Floats:
    """Return, as (n, causes + 2), being event-free, having had each cause, and event-free time.

    All are NaN for a subject who was censored before the time.
    """
    cause = np.where(events.duration <= time, events.cause, 0)
    values = np.column_stack(
        [cause[:, None] == np.arange(n_causes + 1), np.minimum(events.duration, time)]
    )
    return np.where(((events.cause == 0) & (events.duration < time))[:, None], np.nan, values)


def _named_markers(rows: pd.DataFrame, worst: Floats) -> pd.DataFrame:
    meanings = [
        _HAD_NOBODY if np.isnan(value) else f"counting {value:g} after an event" for value in worst
    ]
    index = [f"{name}, {meaning}" for name, meaning in zip(rows.index, meanings, strict=True)]
    return rows.assign(measure=[f"mean, {meaning}" for meaning in meanings]).set_axis(index)


def event_targets(question: Question, markers: Targets | None, variables: list[str]) -> Targets:
    """Make a target of each cause's risk and of the event-free time, before those of the markers.

    ``variables`` are the markers' names, as their targets number them.
    """
    events, times, n_causes = question.events, question.times, question.events.n_causes
    kinds = [(name, *kind) for name, kind in measures(n_causes).items()]
    rows = pd.DataFrame(
        [(*kind, time) for time in times for kind in kinds],
        [f"{kind[0]}@{time:g}" for time in times for kind in kinds],
        ["outcome", "measure", "cause", "time"],
    )
    values = [observed(events, n_causes, time)[:, 1:] for time in times]
    at, none = np.repeat(times, len(kinds)), np.full(len(rows), -1)
    if markers is None:
        return Targets(rows, np.hstack(values), none, at[:, None], [], at, np.nan * at)

    n_rows = len(markers.rows)
    worst = np.array([question.after_event[variables[k]] for k in markers.outcome], dtype=float)
    worst[n_rows:] = np.nan
    ends, until = markers.rows.get("end", markers.rows.get("time")), np.full(len(worst), np.nan)
    until[:n_rows] = np.where(np.isnan(worst[:n_rows]), np.nan, ends)
    if ends.max() < events.duration[events.cause > 0].min():
        warn(
            f"No event comes before the markers' last time, {ends.max():g}, so truncation= changes "
            f"nothing. Check that visits and {events.names[1]!r} have one unit."
        )
    named = _named_markers(markers.rows, worst[:n_rows])
    return Targets(
        rows=pd.concat([rows, named]) if len(rows) else named,
        values=np.hstack([*values, markers.values]),
        outcome=np.append(none, markers.outcome),
        times=np.vstack([np.outer(at, np.ones(markers.times.shape[1])), markers.times]),
        sequences=[np.where(stages < 0, -1, stages + len(rows)) for stages in markers.sequences],
        followed_until=np.append(at, until),
        after_event=np.append(np.nan * at, worst),
        retiming=None
        if markers.retiming is None
        else np.pad(markers.retiming, [(0, 0), (len(at), 0)]),
    )


def number_followed(events: Events, in_arm: Mask, times: Floats) -> Floats:
    """Return, as (2, times), how many would be followed until each time if nobody had an event."""
    return np.array(
        [
            rows.sum() * censoring_survival(events.take(rows), times, before=True)
            if rows.any()
            else np.zeros(len(times))
            for rows in in_arm
        ]
    )
