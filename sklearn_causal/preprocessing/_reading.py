"""The first step of ``pivot_visits``: read all that the tables say, with its times as given."""

from typing import Any, NamedTuple

import pandas as pd

from .._tabular.cells import fold
from ._arguments import check_drugs, named
from ._doses import Doses, check_rates, read_periods, read_visit_doses
from ._follow_up import FollowUp, read_follow_up
from ._grid import check_size
from ._measurements import LongTable, Measurements, joined, read_measurements
from ._request import Request
from ._subjects import TREATMENT, read_arm
from ._table import Records, column_of
from ._time_arguments import TimeArguments
from ._times import Times


class Visits(NamedTuple):
    """A table of visits, once read."""

    table: Records
    long_table: LongTable | None
    row_time: Times
    entries: Measurements[Times]  # with any doses on the visits' rows, as further variables
    start: Times  # of each subject
    static_start: Any  # the name in `static` that asks for the start, if any
    follow_up: FollowUp | None
    arm: pd.Series | None = None
    doses: Doses | None = None

    @property
    def drugs(self) -> list[str]:
        """The names of the schedule's drugs."""
        return [] if self.doses is None else list(self.doses.arms)


def read_visits(given: Any, asked: Request) -> Visits:
    """Read the table, and any table of doses. The clock then knows every time in them."""
    table, start = Records(given, asked.id, "visits"), asked.start
    if not len(table.ids):
        raise ValueError("visits has no row with a subject.")
    if asked.untreated_start is None:  # with like, the size of the result is known already
        check_size(len(table.ids), len(asked.like_past or []) + len(asked.like_future or []))
    arguments = TimeArguments(table, asked.clock, asked.taken)
    entries, row_time, long_table = read_measurements(
        arguments, asked.columns, asked.time, asked.variable, asked.value, asked.is_new
    )
    starts = None if start is None else arguments.by_subject(start, "start")
    static_start = None
    if start is not None and arguments.names_column(start, "start"):
        static_start = next((n for n in asked.static_names if fold(n) == fold(start)), None)
    causes = list(named(asked.causes))
    follow_up = read_follow_up(arguments, asked.event, asked.duration, causes, not asked.is_new)
    starts = arguments.by_subject(0.0, "start") if starts is None else starts
    visits = Visits(table, long_table, row_time, entries, starts, static_start, follow_up)
    visits = _with_treatment(visits, asked)
    check_drugs(visits.drugs, [*asked.names, *asked.static_names])
    return visits


def _with_treatment(visits: Visits, asked: Request) -> Visits:
    """Add the periods on each dose, the doses at each visit, or each subject's arm."""
    table, treatment, like = visits.table, asked.treatment, asked.like_x
    if asked.doses is not None:
        columns = treatment, asked.period, asked.drug
        doses = read_periods(asked.doses, table, asked.clock, *columns, like, asked.like_drugs)
        return visits._replace(doses=doses)
    if asked.schedule:
        doses = read_visit_doses(table, treatment, visits.row_time, visits.long_table, like)
        if visits.long_table is None and not asked.is_new:
            check_rates(doses, visits.entries)
        entries = joined([visits.entries, doses.given.renumbered(len(asked.names))])
        return visits._replace(entries=entries, doses=doses)
    if treatment is not None and (not asked.is_new or treatment in table):
        return visits._replace(arm=read_arm(table, table[treatment], column_of(like, TREATMENT)))
    return visits
