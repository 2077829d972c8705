"""Outcomes with two labels, such as "yes" and "no", as 1 and 0."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._layout import outcome_cells, split_name
from .._typing import Floats
from .arms import is_arm
from .cells import as_number, decode, distinct_text, fold, levels_of, read_labels, read_numbers
from .frames import as_frame, text_labels

_YES = {"yes", "y", "true", "t", "positive", "pos", "present", "+"}
_UNKNOWN = {"unknown", "missing", "na", "n/a", "nan", "null", "?", "."}
_PLAIN_NO = {"no", "n", "false", "negative", "neg", "absent"}
_NO = re.compile(rf"({'|'.join(sorted(_PLAIN_NO))}|f|none|-)$|(no|non|not|never)[ _-]")
# A pattern for the words that name an event, in a label or in the name of a column.
EVENT_WORDS = (
    "events?|dead|death|died|deceased|relapsed?|recur(red|rence)?"
    "|progress(ed|ion|ive)|fail(ed|ure)?"
)


def means_yes(label: Any) -> bool:
    """Tell whether a label is so plainly the event that a table need not name it."""
    return fold(label) in _YES


def means_no(label: Any) -> bool:
    """Tell whether a label plainly says that there was no event."""
    return fold(label) in _PLAIN_NO


def read_measured(column: pd.Series) -> Floats:
    """Return a column's numbers, or 1 and 0 if all its labels plainly mean yes or no."""
    if column.dtype.kind not in "biuf":
        codes, text = distinct_text(column)
        if {fold(label) for label in text} <= _YES | _PLAIN_NO:
            return decode(np.array([means_yes(label) for label in text], float), codes, np.nan)
    return read_numbers(column)


def named_outcome(name: str, counted: dict[str, Any]) -> str:
    """Name an outcome for a table or an axis, with the label counted unless that is plain."""
    return name if name not in counted or means_yes(counted[name]) else f"{name}={counted[name]}"


def _default_event(cells: pd.Series) -> Any:
    """Return the last label that does not mean no."""
    labels = levels_of(read_labels(cells, None, []))
    if unknown := [label for label in labels if fold(label) in _UNKNOWN]:
        raise ValueError(
            f"The outcome {cells.name!r} has the label {unknown[0]!r}. Make it NaN if it means "
            "missing. Otherwise code the event as 1, or name it with pos_label= in an analysis."
        )
    others = [label for label in labels if not _NO.match(fold(label))]
    return (others or (labels if len(labels) == 2 else ["yes"]))[-1]


def read_yes_no(
    outcomes: pd.DataFrame,
    variables: list[str],
    pos_label: Any,
    known: dict[str, Any] | None = None,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Recode the outcomes that have two labels. Columns of the same variable are read together.

    Also returns, by outcome, the label that is counted. ``known`` holds those of an earlier call.
    """
    recoded, counted = outcomes.copy(deep=False), {}
    used = pos_label is None
    for variable, names in outcomes.columns.groupby(pd.Index(variables)).items():
        if pos_label is None and all(outcomes[name].dtype.kind in "biuf" for name in names):
            continue
        cells = pd.concat([outcomes[name] for name in names], ignore_index=True).rename(variable)
        text = {fold(spelling) for spelling in distinct_text(cells)[1]}
        are_numbers = [as_number(spelling) is not None for spelling in text]
        named = pos_label is not None and bool(is_arm(cells, pos_label).any())
        if len(text) > 2 and not any(are_numbers):
            raise ValueError(
                f"The outcome {variable!r} has {len(text)} labels, such as {sorted(text)[:4]}, and "
                "a yes/no outcome has two. Make any that means unknown NaN, and merge the others."
            )
        if len(text) > 2 or not text or (any(are_numbers) and not named):
            continue
        event = pos_label if named else _default_event(cells)
        event = counted[variable] = (known or {}).get(variable, event)
        if known is not None and (variable not in known or len(text - {fold(event)}) > 1):
            raise ValueError(
                f"The outcome {variable!r} has the labels {sorted(text)}, unlike in fit."
            )
        used |= named
        for name in names:
            blank = distinct_text(outcomes[name])[0] < 0
            recoded[name] = np.where(blank, np.nan, is_arm(outcomes[name], event))
    if not used:
        raise ValueError(f"pos_label={pos_label!r} is not a value of any outcome with two values.")
    return recoded, counted


def with_history_recoded(X: pd.DataFrame, counted: dict[str, Any]) -> pd.DataFrame:
    """Recode the earlier visits, in X, of the outcomes whose labels were ``counted`` in y."""
    cells = {name: split_name(name) for name in (X if counted else [])}
    own = {name: of for name, (of, visit) in cells.items() if of in counted and visit is not None}
    return X.assign(**read_yes_no(X[list(own)], list(own.values()), None, counted)[0]) if own else X


def read_outcome_table(
    y: Any, known: dict[str, Any] | None = None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return a user's y as a table in which yes and no are 1 and 0, and the labels counted."""
    try:
        table = as_frame(y, "y", float)
    except ValueError:  # an array of text; any other fault is raised again
        table = as_frame(y, "y", object)
    cells = outcome_cells(text_labels(y), table.shape[1])
    return read_yes_no(table, [outcome for outcome, _ in cells], None, known)
