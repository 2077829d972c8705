"""The one reader of a y that holds an event and a duration, and its checks."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._layout import split_name
from .._tabular.cells import decode, distinct_text, fold, read_numbers
from .._tabular.frames import as_frame, column_labels, is_table, refuse_times
from .._typing import Floats, Indices, Mask

EVENT, DURATION = "event", "duration"
MAX_CAUSES = 20
_CODING = "Code it as 0 for censored, and 1, 2, ... for the causes."
_LABELS = {"censored": 0} | {f"cause {k}": k for k in range(1, MAX_CAUSES + 1)}
_STATED = "event_codes"  # a key of DataFrame.attrs, which pandas hands on to every slice
# A plain "cens" marks the events in the well-known data sets that have one.
_NO_EVENT = re.compile("cnsr|(?<!un)censor|alive|living|survived|survivor|free")


class Events(NamedTuple):
    """How and when each subject's follow-up ended."""

    cause: Indices  # 0 if censored, else from 1
    duration: Floats
    names: tuple[str, str] = (EVENT, DURATION)  # as the user spelled the two columns
    stated: bool = False  # whether y says that 0 is censored, even if nobody has it

    @property
    def n_causes(self) -> int:
        """The highest cause."""
        return int(self.cause.max(initial=0))

    @property
    def ambiguous(self) -> bool:
        """Whether one of the causes may as well be the code for censored, as 1 is in R."""
        return not self.stated and self.n_causes > 1 and bool(self.cause.all())

    def take(self, rows: slice | Indices | Mask) -> "Events":
        """Select subjects."""
        return self._replace(cause=self.cause[rows], duration=self.duration[rows])


def measures(n_causes: int) -> dict[str, tuple[str, int]]:
    """Name what tables of effects report, each with its measure and its cause; 0 is every cause."""
    risks = {f"risk of cause {k}": ("risk", k) for k in range(1, n_causes + 1)}
    return (risks if n_causes > 1 else {"risk": ("risk", 1)}) | {"rmst": ("rmst", 0)}


def is_structured(y: Any) -> bool:
    """Tell whether this is a NumPy array with named fields."""
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def has_events(y: Any) -> bool:
    """Tell whether y is meant for :func:`read_events`."""
    if is_structured(y):
        return len(y.dtype.names) == 2 or {EVENT, DURATION} <= set(map(fold, y.dtype.names))
    return is_table(y) and {EVENT, DURATION} <= set(map(fold, column_labels(y)))


def _find_columns(table: pd.DataFrame, by_position: bool) -> tuple[str, str]:
    """Name the event's column and the duration's."""
    found = [[name for name in table if fold(name) == key] for key in (EVENT, DURATION)]
    if by_position:
        # scikit-survival's array has any two names, and the event comes first.
        first, second = table.columns
        swapped = table[second].dtype == bool or [second] == found[0] or [first] == found[1]
        return (second, first) if swapped else (first, second)
    if any(len(names) != 1 for names in found):
        raise ValueError(
            f"y needs one column named {EVENT!r} (0 for censored; 1, 2, ... for the causes) and "
            f"one named {DURATION!r}, but its columns begin {list(table.columns[:5])}. Rename them."
        )
    return found[0][0], found[1][0]


def _refuse_cells(column: pd.Series, wrong: Mask, what: str, advice: str) -> None:
    if wrong.any():
        raise ValueError(
            f"The column {column.name!r} of y is {what} in {wrong.sum():,} of {len(wrong):,} rows, "
            f"first at position {wrong.argmax()}. {advice}"
        )


def _read_durations(column: pd.Series) -> Floats:
    refuse_times(column.to_frame(), "y")
    duration = read_numbers(column)
    advice = "Give the time from time zero to the event or to the last contact, or drop those rows."
    _refuse_cells(column, np.isnan(duration), "missing (NaN)", advice)
    _refuse_cells(column, duration < 0, "negative", advice)
    return duration.astype(float, copy=False)


def _read_causes(column: pd.Series) -> tuple[Indices, bool]:
    """Return the causes, and whether labels or categories say what stands for censored."""
    refuse_times(column.to_frame(), "y")
    codes, text = distinct_text(column)
    if stated := set(map(fold, text)) <= _LABELS.keys():
        cause = decode([_LABELS[fold(label)] for label in text], codes, np.nan)
    else:
        cause = read_numbers(column, f" {_CODING}")
        stated = column.dtype == "category" and "0" in map(fold, column.cat.categories)
    _refuse_cells(column, np.isnan(cause), "missing (NaN)", _CODING)
    invalid = ~np.isin(cause, np.arange(MAX_CAUSES + 1))
    _refuse_cells(column, invalid, f"not a whole number from 0 to {MAX_CAUSES}", _CODING)
    return cause.astype(np.intp), stated


def _check_event_name(name: str) -> None:
    """Refuse a field of a structured array whose name says that it marks those without an event."""
    if _NO_EVENT.search(fold(name)):
        raise ValueError(
            f"y's field {name!r} stands where the event should, but by its name it may mark those "
            "who had none. Give a field that is True for an event and False for censored, and name "
            f"it {EVENT!r}."
        )


def with_stated_codes(y: pd.DataFrame) -> pd.DataFrame:
    """Return y with a note that 0 is censored, so that a fold in which nobody is can be read."""
    y = y.copy(deep=False)
    y.attrs[_STATED] = "0 is censored"
    return y


def read_events(y: Any) -> tuple[Events, pd.DataFrame]:
    """Return the events, and a table of y's ``name@visit`` markers, which may have no column.

    y is a table with ``event`` and ``duration`` in any letter case, or scikit-survival's
    structured array. The checks that only training data must pass are separate.
    """
    if not (is_table(y) or is_structured(y)):
        raise ValueError(
            f"y must be a table with the columns {EVENT!r} and {DURATION!r}, or scikit-survival's "
            f"structured array; got {type(y).__name__}, which does not say which is which."
        )
    table = as_frame(pd.DataFrame(y.ravel()) if is_structured(y) else y, "y")
    event, duration = _find_columns(table, is_structured(y) and table.shape[1] == 2)
    _check_event_name(event)
    markers = table.drop(columns=[event, duration])
    if undated := [name for name in markers if split_name(name)[1] is None]:
        raise ValueError(
            f"Beside {event!r} and {duration!r}, y can only hold later measurements, but the "
            f"column {undated[0]!r} has no visit. Name it as in '{undated[0]}@1', or drop it."
        )
    (causes, stated), durations = _read_causes(table[event]), _read_durations(table[duration])
    return Events(causes, durations, (event, duration), stated or _STATED in table.attrs), markers


def check_codes(events: Events, name: str = "y") -> None:
    """Refuse causes among which the code for censored may hide."""
    if events.ambiguous:
        event = events.names[0]
        raise ValueError(
            f"The column {event!r} of {name} has the codes {np.unique(events.cause).tolist()} and "
            "no 0, so it does not show whether anybody was censored. If 1 means censored, as it "
            "does in R, subtract 1; if another code does, make it 0. If all are causes, label them "
            "'cause 1', 'cause 2', ... (and 0 'censored') before any split into folds, or give "
            "pandas the categories, as in "
            f"pd.Categorical(y[{event!r}], categories={list(range(events.n_causes + 1))})."
        )


def check_has_events(events: Events) -> None:
    """Refuse training data without events or follow-up, or whose causes look like other codes."""
    (event, duration), counts = events.names, np.bincount(events.cause, minlength=2)
    if not counts[1:].any():
        raise ValueError(
            f"The column {event!r} of y has no events: all {counts[0]:,} sample(s) are censored, "
            f"so there is nothing to learn from. {_CODING}"
        )
    check_codes(events)
    # A split may lose one rare cause, but the first is the one that is reported by default.
    if not counts[1] or np.count_nonzero(counts[1:] == 0) > 1:
        raise ValueError(
            f"The column {event!r} of y has the codes {np.flatnonzero(counts).tolist()}, so the "
            f"cause {1 + counts[1:].argmin()} has no events. {_CODING}"
        )
    if not events.duration.any():
        raise ValueError(f"The column {duration!r} of y is 0 throughout: nobody was followed.")


def check_follow_up(times: ArrayLike, last: float, name: str, column: str = DURATION) -> None:
    """Refuse ``times``, which the user calls ``name``, beyond the longest follow-up, ``last``."""
    if (latest := np.max(times)) > last * (1 + 1e-9):
        raise ValueError(
            f"{name} reaches {latest:g}, past all follow-up: the longest {column!r} is {last:g}. "
            "Choose an earlier time, in the unit of that column."
        )
