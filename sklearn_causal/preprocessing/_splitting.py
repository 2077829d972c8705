"""The third step of ``pivot_visits``: split the measurements into history and outcomes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._tabular.cells import Codes, decode, read_numbers
from .._typing import Floats
from ._aligning import Aligned
from ._doses import doses_in_force
from ._follow_up import before_event, event_columns
from ._measurements import Measurements, joined, measured
from ._reading import Visits
from ._request import Request
from ._subjects import check_day_of_start
from ._table import Records
from ._trials import repeated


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
    in_horizon = lags.against(asked.ahead) <= round(asked.ahead.length, 9)
    inside = np.where(early, lags.within(asked.back), in_horizon)
    after = inside & ~early & (entries.variable < asked.n_later)
    _check_measured(entries.variable[after], asked)
    since_zero = calendar.reported(lags, entries.subject, step)
    timed = Measurements(entries.subject, entries.variable, since_zero, entries.value)
    before, later = timed.where(early & inside & (timed.variable < n)), timed.where(after)
    events = pd.DataFrame(index=ids)
    if follow_up is not None:
        markers = entries.where(after)
        events = event_columns(
            follow_up, calendar, rows.zero, markers, later.time, ids, asked.variables
        )
        later = before_event(later, events, step.length, notes)
    if asked.baselines:
        at_zero = joined(_baselines(visits.table, asked.baselines, asked.names))
        before = joined([before, repeated(at_zero, rows.subject)])
    if visits.doses is not None:
        # A change of dose is a visit too, unless it comes after everything that it could affect.
        is_dose, last = timed.variable >= n, later.time.max(initial=0)
        shown = timed.where(is_dose & inside & ((timed.time <= last) | asked.is_new))
        changed, at = timed.where(is_dose).renumbered(-n), joined([before, later, shown])
        in_force = doses_in_force(visits.doses, changed, at, step.length, ids, notes)
        before = joined([before, in_force.where(in_force.time <= 0).renumbered(n)])
        later = joined([later, in_force.where(in_force.time > 0).renumbered(n)])
    return Sides(before, later, events, entries.subject[early])


def _check_measured(variable: Codes, asked: Request) -> None:
    """Refuse an outcome that is not among the variables of the later values."""
    counts = np.bincount(variable, minlength=asked.n_later)[: len(asked.outcomes)]
    if not asked.is_new and len(unseen := np.flatnonzero(counts == 0)):
        raise ValueError(
            f"No subject has {asked.names[unseen[0]]!r} measured after time zero and within the "
            "horizon. Check start and horizon; for new subjects, pass like=X."
        )


def _baselines(
    table: Records, baselines: dict[Any, Any], names: list[Any]
) -> Iterable[Measurements[Floats]]:
    """List the baseline columns as measurements at time zero."""
    for name, label in baselines.items():
        column = table[label]
        values = read_numbers(column)
        rows = table.row_of_each(pd.Series(values), "A subject has one baseline.", column)
        subjects = np.arange(len(rows))
        time_zero = np.zeros(len(rows))
        yield measured(subjects, names.index(name), time_zero, decode(values, rows, np.nan))
