"""The first step of ``pivot_visits``: read all that the tables say, with its times as given."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from .._layout import split_name
from .._tabular.cells import fold
from ._arguments import check_drugs, named
from ._doses import Doses, check_rates, read_periods, read_visit_doses
from ._follow_up import FollowUp, check_entry, read_follow_up
from ._grid import check_size
from ._measurements import LongTable, Measurements, joined, read_long_table, read_measurements
from ._request import Request
from ._subjects import TREATMENT, read_arm
from ._table import Records, column_of
from ._time_arguments import TimeArguments
from ._times import Times
from ._two_labels import Labels, find_labels


class Visits(NamedTuple):
    """A table of visits, once read."""

    table: Records
    long_table: LongTable | None
    row_time: Times
    entries: Measurements[Times]  # with any doses on the visits' rows, as further variables
    labels: Labels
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
    long_table = read_long_table(table, asked.time, asked.variable, asked.value, asked.is_new)
    labels = _outcome_labels(table, long_table, asked)
    entries, row_time = read_measurements(
        arguments, asked.columns, asked.time, long_table, labels, asked.is_new
    )
    starts = None if start is None else arguments.by_subject(start, "start")
    static_start = None
    if start is not None and arguments.names_column(start, "start"):
        static_start = next((n for n in asked.static_names if fold(n) == fold(start)), None)
    causes = list(named(asked.causes))
    follow_up = read_follow_up(arguments, asked.event, asked.duration, causes, not asked.is_new)
    starts = arguments.by_subject(0.0, "start") if starts is None else starts
    if follow_up is not None and asked.time is not None and not follow_up.relative:
        ends = arguments.clock.read(table[asked.duration]).instant
        check_entry(table, asked.time, row_time.instant, ends, starts.instant)
    visits = Visits(table, long_table, row_time, entries, labels, starts, static_start, follow_up)
    visits = _with_treatment(visits, asked)
    check_drugs(visits.drugs, [*asked.names, *asked.static_names])
    return visits


def _outcome_labels(table: Records, long_table: LongTable | None, asked: Request) -> Labels:
    """Return the labels of each variable of y that has two, in all its columns together."""
    labels = {}
    earlier = [(like, n) for like in (asked.like_x, asked.like_y) if like for n in like.names]
    for name, variable in zip(asked.names[: asked.n_later], asked.variables, strict=False):
        by_time = asked.columns[name]
        own = list(by_time.values()) if isinstance(by_time, Mapping) else [name]
        columns = [table[n] for n in own if n in table and long_table is None]
        if long_table is not None and long_table.values.dtype.kind not in "biuf":
            columns.append(long_table.column(name))
        if name in asked.baselines:
            columns.append(table[asked.baselines[name]])
        if all(column.dtype.kind in "biuf" for column in columns):
            continue
        like = [like[n] for like, n in earlier if split_name(str(n))[0] == variable]
        found = find_labels(variable, columns, like, table.notes)
        if found is not None and (len(found.categories) == 2 or asked.is_new):
            labels[name] = found
    return labels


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
