"""Recognising an event and its time where an estimator would take them for measurements."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._tabular.frames import column_labels, is_table, to_pandas
from .._tabular.yes_no import EVENT_WORDS
from .outcome import DURATION, EVENT, MAX_CAUSES, has_events, is_structured

# Both are matched to a name's words, joined by "_". The length of a stay is no follow-up time.
_EVENT_NAME = re.compile(
    rf"(.*_)?({EVENT_WORDS}|f?u?stat(us)?|cens(or(ed|ing)?)?|cnsr|delta|observed)(_.*)?"
    r"|e|d|os|pfs|dfs|rfs"
)
_DURATION_NAME = re.compile(
    r"((.*_)?(fu|s|f|e|os|pfs|dfs|rfs|surv|survival|event|death|follow_?up)_?)?"
    r"(time|duration|days?|weeks?|months?|years?)(_(days|weeks|months|years|to_.*|os|pfs|dfs|rfs))?"
    r"|t|tte|aval|lenfol|fu|follow_?up|survival"
)
_MANY_TIMES = 10  # distinct values


def _words(label: Any) -> str:
    return "_".join(re.findall(r"[a-z0-9@]+", str(label).lower()))


def _ends_together(pair: pd.DataFrame) -> bool:
    """Tell whether most subjects with one value of a flag have the last time, as if censored."""
    flag, time = pair.iloc[:, 0], pd.to_numeric(pair.iloc[:, -1], errors="coerce")
    return time.nunique() > _MANY_TIMES and bool(time.groupby(flag).median().max() == time.max())


def _named_pair(y: Any) -> tuple[Any, Any] | None:
    """Find an event and a time under the names that other software gives them."""
    labels = [label for label in column_labels(y) if "@" not in str(label)]
    times = [label for label in labels if _DURATION_NAME.fullmatch(_words(label))]
    if not times:
        return None
    table = to_pandas(y)
    for label in [label for label in labels if label not in times]:
        n_values = np.max(table[label].nunique())
        named = _EVENT_NAME.fullmatch(_words(label)) and n_values <= MAX_CAUSES + 1
        if named or (n_values == 2 and _ends_together(table[[label, times[0]]])):
            return label, times[0]
    return None


def _is_unnamed_pair(y: Any) -> bool:
    """Tell whether two columns, one of 0 and 1 and one of many times, cannot be two visits."""
    if not (isinstance(y, np.ndarray) and y.shape[1:] == (2,) and y.dtype.kind in "iuf"):
        return False
    few, many = sorted(map(pd.unique, np.asarray(y).T), key=len)
    return set(few) == {0, 1} and len(many) > _MANY_TIMES and bool(np.all(many > 0))


def refuse_events(y: Any, who: str, instead: str = "Use CFODESurvival") -> None:
    """Refuse a y that holds an event and its time, in the name of an estimator or a function."""
    rename = f", with the columns named {EVENT!r} (0 for censored) and {DURATION!r}"
    if has_events(y):
        found, advice = "an event and a duration", "."
    elif is_structured(y):
        found, advice = f"the fields {list(y.dtype.names)}", f"{rename}."
    elif is_table(y) and (pair := _named_pair(y)):
        found = f"{pair[0]!r} and {pair[1]!r}, which look like an event and its time"
        advice = f"{rename}. If they are ordinary outcomes, give them other names."
    elif _is_unnamed_pair(y):
        found = "two columns that look like an event and its time"
        advice = f"{rename}. If they are ordinary outcomes, pass a table that names them."
    else:
        return
    raise ValueError(
        f"y holds {found}. {who} cannot use them, since it would take a censored time for the "
        f"time of an event. {instead}{advice}"
    )
