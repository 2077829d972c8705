"""How and when each subject's follow-up ended, from the columns of a visits table."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._events import DURATION, EVENT
from .._tabular.cells import Codes, as_text, decode, distinct_text, fold, read_labels
from .._tabular.yes_no import EVENT_WORDS, means_no, means_yes
from .._typing import Floats, Mask
from ._calendar import Calendar
from ._durations import DAY
from ._grid import rounded
from ._measurements import Measurements
from ._table import Records, name_subject
from ._time_arguments import TimeArguments
from ._times import DATES, ZONED, Clock, Times, first_times

_CENSORED = {"0", "none", "no event", "censor", "censored", "alive", "living"}
# Any other label, such as "withdrawn", may be a second way of being censored.
_AN_EVENT = re.compile(rf"(?!.*free)({EVENT_WORDS})")
_INVERTED = re.compile(r"cnsr|censor|alive|living|survived|survivor|free|^surviv(al|es?|ing)$")
_ONE_EACH = (
    "Give every row the subject's final value, or give each row the end of its own interval and "
    "keep the rows up to the first event."
)


class FollowUp(NamedTuple):
    """Each subject's cause, 0 if censored and -1 if blank, and the end of their follow-up.

    Beside dates, the end may be given as a length of time since time zero. It is then `relative`.
    """

    cause: Codes
    end: Times
    relative: bool
    names: tuple[Any, Any]

    def take(self, subjects: Codes) -> "FollowUp":
        """Select subjects."""
        return self._replace(cause=self.cause[subjects], end=self.end[subjects])

    def durations(self, calendar: Calendar, zero: Times) -> Floats:
        """Return the time from time zero to the end, in the unit of the result."""
        if self.relative:
            return calendar.clock.in_unit(self.end.instant)
        return calendar.reported(calendar.since(self.end, zero), np.arange(len(self.cause)))


def _number_causes(labels: list[str], name: Any, causes: list[Any], whole: bool) -> list[int]:
    """Number each label. Unless the table is `whole`, it need not have every label."""
    folded = [fold(label) for label in labels]
    if causes:
        wanted = [fold(int(cause) if isinstance(cause, bool) else cause) for cause in causes]
        if whole and (
            absent := [c for c, w in zip(causes, wanted, strict=True) if w not in folded]
        ):
            raise ValueError(f"causes has {absent[0]!r}, but {name!r} has only {labels[:12]}.")
        return [wanted.index(label) + 1 if label in wanted else 0 for label in folded]
    others = [label for label in folded if not (label in _CENSORED or means_no(label))]
    # Without any 0, the codes 1 and 2 may be two causes, or censored and dead, as they are in R.
    shows_censored = len(others) < len(folded) or not whole or others == ["1"]
    # In a column such as CDISC's CNSR, 1 or "yes" means that there was no event.
    says_yes = all(label == "1" or means_yes(label) for label in others)
    shows_censored &= not (_INVERTED.search(fold(name)) and says_yes)
    if shows_censored and all(label.isdecimal() for label in others):
        return [int(label) if label in others else 0 for label in folded]
    if shows_censored and len(others) == 1 and (says_yes or _AN_EVENT.match(others[0])):
        return [int(label in others) for label in folded]
    raise ValueError(
        f"The column {name!r} has the values {labels[:12]}, which do not show which are events, "
        "or which cause is the first. List the events in order, as in "
        "causes=['death', 'transplant'] or causes=0; every other value then means censored. For "
        "the codes 1 and 2, pass causes=2 if 1 is censored, as in R, and else causes=[1, 2]."
    )


def _read_causes(column: pd.Series, causes: list[Any], whole: bool, notes: list[str]) -> Codes:
    """Return each row's cause, 0 if censored and -1 if blank."""
    values = read_labels(column, None, notes)
    codes, labels = distinct_text(values.astype("Float64") if values.dtype == "boolean" else values)
    numbers = _number_causes([as_text(label) for label in labels], column.name, causes, whole)
    return decode(np.array(numbers, dtype=np.intp), codes, -1)


def _earlier_intervals(subject: Codes, end: Floats, cause: Codes) -> Mask:
    """Mark the rows that a later one continues, if the table is in counting-process form.

    There each row is an interval with its own end, and only a subject's last can have an event.
    """
    earlier = end < pd.Series(end).groupby(subject).transform("max").to_numpy()
    return earlier & (cause[earlier] <= 0).all()


def read_follow_up(
    arguments: TimeArguments, event: Any, duration: Any, causes: list[Any], whole: bool
) -> FollowUp | None:
    """Read the two columns. New subjects, whose table is not `whole`, may have neither."""
    table, clock = arguments.table, arguments.clock
    if event is None or not (whole or (event in table and table[event].notna().any())):
        return None
    column = table[duration]
    length = clock.read_length(column) if clock.kind in (DATES, ZONED) else None
    ends = clock.read(column) if length is None else length
    cause = _read_causes(table[event], causes, whole, table.notes)
    earlier = _earlier_intervals(table.subject, ends.instant, cause)
    last_end = table.row_of_each(pd.Series(ends.instant).mask(earlier), _ONE_EACH, column)
    last_cause = table.row_of_each(
        pd.Series(cause).mask(earlier | (cause < 0)), _ONE_EACH, table[event]
    )
    return FollowUp(
        decode(cause, last_cause, -1), ends.take(last_end), length is not None, (event, duration)
    )


def check_entry(table: Records, time: Any, begins: Floats, ends: Floats, zero: Floats) -> None:
    """Refuse intervals that begin after time zero, as the wait for them would count as survival.

    ``begins`` and ``ends`` belong to the rows. They are intervals if each subject has one, or if a
    subject's rows follow on from each other.
    """
    rows = pd.DataFrame({"begin": begins, "end": ends}).sort_values("begin")
    by_subject = rows.groupby(table.subject[rows.index])
    previous = by_subject["end"].shift().dropna()
    if (previous != rows["begin"][previous.index]).mean() > 0.1:
        return
    first = by_subject["begin"].min().reindex(range(len(zero))).to_numpy()
    # A common wait favours neither arm. It is how study days that count from 1 look.
    if (late := first - zero > max(pd.Series(first - zero).min(), 0)).any():
        raise ValueError(
            f"By the column {time!r}, {late.sum():,} subject(s) enter after time zero, such as "
            f"{name_subject(table.ids, late.argmax())}. They had to survive until then, which "
            "would flatter their arm, and delayed entry is not supported. Keep those who were "
            "followed from time zero, or pass each subject's entry as start=."
        )


def check_complete(follow_up: FollowUp, clock: Clock, zero: Times, ids: pd.Index) -> None:
    """Refuse a blank event, and a blank or negative duration."""
    (event, duration), end = follow_up.names, follow_up.end.instant
    negative = end < 0
    if not follow_up.relative:  # a date before 1970, or after a negative start, is no mistake
        negative &= (clock.kind not in (DATES, ZONED)) & ~(end >= zero.instant)
    for name, what, wrong in [
        (event, "blank", follow_up.cause < 0),
        (duration, "blank", follow_up.end.blank),
        (duration, "negative", negative),
    ]:
        if wrong.any():
            raise ValueError(
                f"The column {name!r} is {what} for {wrong.sum():,} subject(s), such as "
                f"{name_subject(ids, wrong.argmax())}. Those without an event are censored at "
                "their last contact."
            )


def check_origin(
    follow_up: FollowUp, clock: Clock, zero: Times, entries: Measurements[Times]
) -> None:
    """Refuse ends that the measurements show to be counted from another moment."""
    name, end, subject = follow_up.names[1], follow_up.end.instant, entries.subject
    if follow_up.relative:
        # Counted from entry, some would end before their start, and none before a measurement.
        end, time = end + first_times(entries.time, subject, len(end)).instant, entries.time.instant
        fits = not (time > end[subject] + DAY).any() and (time > zero.instant[subject]).any()
        if fits and (end < zero.instant).any():
            raise ValueError(
                f"The column {name!r} may count from each subject's entry, and not from their "
                "start. Give the date on which follow-up ended."
            )
    elif clock.kind not in (DATES, ZONED) and pd.Series(zero.instant).nunique() > 1:
        past_end = entries.time.instant - end[subject]
        if (past_end > 0).any() and not (past_end > zero.instant[subject] + 1e-9).any():
            raise ValueError(
                f"The column {name!r} seems to count from each subject's start, since measurements "
                "follow it otherwise. It must be on the axis of time and start: add the start."
            )


def event_columns(
    follow_up: FollowUp,
    calendar: Calendar,
    zero: Times,
    markers: Measurements[Times],
    since_zero: Floats,
    ids: pd.Index,
    variables: list[str],
) -> pd.DataFrame:
    """Return y's ``event`` and ``duration``, and refuse any marker that follows an event."""
    duration, subject = follow_up.durations(calendar, zero), markers.subject
    late: Mask = since_zero > duration[subject]
    if not follow_up.relative:
        gaps = calendar.since(markers.time, follow_up.end[subject])
        late = (gaps.elapsed > 0) & ~gaps.unclear
        # A death that has only a date came after the measurements of that day.
        np.maximum.at(duration, subject[~late], since_zero[~late])
    if (late := late & (follow_up.cause[subject] > 0)).any():
        first = np.flatnonzero(late)[subject[late].argmin()]
        raise ValueError(
            f"{variables[markers.variable[first]]!r} was measured after the death or other event "
            f"of {len(set(subject[late])):,} subject(s): {name_subject(ids, subject[first])} has "
            f"it at time {since_zero[first]:g}, but {follow_up.names[1]!r} ends at "
            f"{duration[subject[first]]:g}. Give both in one unit, and drop what was measured or "
            "carried forward after the event."
        )
    return pd.DataFrame({EVENT: follow_up.cause.astype(np.int64), DURATION: duration}, index=ids)


def before_event(
    markers: Measurements[Floats], events: pd.DataFrame, resolution: float, notes: list[str]
) -> Measurements[Floats]:
    """Leave out the markers that the `resolution` would move past their subject's event."""
    ended = events[DURATION].where(events[EVENT] > 0).to_numpy()
    if (moved := rounded(markers.time, resolution) > ended[markers.subject]).any():
        notes.append(
            f"Left out {moved.sum():,} measurement(s) that the resolution would put after an "
            f"event, such as one of {name_subject(events.index, markers.subject[moved].min())}."
        )
    return markers.where(~moved)
