"""From a table of visits to one row a subject."""

from collections.abc import Iterable, Mapping
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from .._events import with_stated_codes
from .._layout import TIME, split_name
from .._tabular.cells import decode, fold, read_numbers
from .._typing import Floats
from ._arguments import (
    baseline_columns,
    check_arguments,
    check_drugs,
    check_outcomes,
    check_schedule,
    named,
)
from ._calendar import Calendar
from ._doses import (
    changes_of_periods,
    check_day_of_dose,
    check_rates,
    doses_in_force,
    drugs_of,
    read_periods,
    read_visit_doses,
)
from ._follow_up import before_event, check_origin, event_columns, read_follow_up
from ._grid import Grid, check_size, check_visits
from ._like import arranged_like, like_columns, read_like
from ._measurements import Measurements, joined, measured, read_measurements
from ._rows import entry_times, settle, subject_rows, trial_rows, trial_times
from ._static import static_columns
from ._subjects import (
    TREATMENT,
    check_day_of_start,
    check_starts,
    plain,
    read_arm,
    start_untreated,
)
from ._table import Records, column_of
from ._time_arguments import TimeArguments
from ._times import Clock
from ._trials import SINCE_ENTRY, TIME_ZERO, repeated


def pivot_visits(
    visits: Any,
    *,
    id: Any,
    outcome: Any = None,
    time: Any = None,
    treatment: Any = None,
    start: Any = None,
    covariates: Any = (),
    static: Any = (),
    variable: Any = None,
    value: Any = None,
    baseline: Any = None,
    event: Any = None,
    duration: Any = None,
    causes: Any = None,
    schedule: bool = False,
    doses: Any = None,
    period: tuple[Any, Any] = ("start", "stop"),
    drug: Any = None,
    untreated_start: Any = None,
    lookback: Any = None,
    horizon: Any = None,
    resolution: Any = None,
    pack: bool | None = None,
    time_unit: str = "D",
    date_format: str | None = None,
    time_zone: str | tzinfo | None = None,
    exact_times: bool = False,
    like: Any = None,
    random_state: int | np.random.Generator | None = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Turn a table of visits into X and y, with a row a subject and ``name@visit`` columns.

    Measurements up to and at time zero go to X, and later ones of the outcome go to y. Row
    order, empty rows and repeated rows change nothing; two values at one time are averaged.
    Subjects without any outcome stay, so that dropout can be adjusted for. Those without an
    arm or a time zero are left out, and counted in a warning. See :ref:`data_in`.

    Parameters
    ----------
    visits : pandas, polars or pyarrow table
        A row a visit; or a row a measurement, with `variable` and `value`; or, without
        `time`, a row a subject.
    id : str
        The column, or index level, that identifies the subject.
    outcome : str, list of str, or dict, default=None
        The variables to predict. With a row a subject, each one's columns by time, as in
        ``{"bp": {0: "bp_before", 6: "bp_month6"}}``; a column's name may stand for a time.
        Required, unless there is an `event`.
    time : str, default=None
        The column with each row's time: numbers, dates or durations.
    treatment : str or list of str, default=None
        The column with each subject's one arm or dose. It becomes X's ``treatment``. With
        `schedule`, it becomes ``treatment@k``, and the drugs in a list keep their own names.
    start : str or a time, default=None
        Time zero, when treatment is decided: a column, or one time for all. By default, 0.
        If only one of a start and a measurement on that day has a time of day, it is an error.
        A column with gaps is the start of a treatment that not all get: see `untreated_start`.
    covariates : list of str, or dict, default=()
        Other numeric variables, given like `outcome`. Without `schedule`, only their history
        is used.
    static : list of str, default=()
        Columns, or values of `variable`, that have one value a subject and are known at time
        zero: numbers, booleans or categories. Naming `start` gives each subject's time zero.
        A value of `variable` that never has a `value`, such as ``"SEX//F"``, gives 1 or 0.
    variable, value : str, default=None
        With a row a measurement, the columns that say what was measured and hold the result.
    baseline : str or dict, default=None
        A column with the outcome at time zero, or a dict from variable to such a column.
    event, duration : str, default=None
        The columns that say how and when each subject's follow-up ended. y gets ``event``, 0 if
        censored, and ``duration``, counted from time zero whatever the `horizon`. The end is
        given on the axis of `time` and `start`; beside dates, it may also be the time since
        `start`. Each row may instead have the end and the event of its own interval. Subjects
        whose follow-up ended before time zero are left out, in a warning.
    causes : value or list, default=None
        The values of `event` that are the causes 1, 2, ...; all others mean censored. Not needed
        for booleans, codes from 0, or two labels of which one is like "censored" or "alive".
    schedule : bool, default=False
        Whether the treatment changes over time. X then has the dose in force from each visit
        on, and y the later `covariates` too. A blank dose continues the one before.
    doses : pandas, polars or pyarrow table, default=None
        With `schedule`, a row for each period on one dose, with the columns `id`, `treatment`
        and `period`. Outside its periods a dose is 0, and an arm is ``"none"``.
    period : pair of str, default=("start", "stop")
        The columns of `doses` with each period's start and stop. A plain date is the last day
        of a period, and a blank stop, or None for its column, means until the next period.
    drug : str, default=None
        The column of `doses` that says which of several drugs a row is about.
    untreated_start : "sample", "drop" or a time, default=None
        What to do if the column `start` has gaps. By default, as with ``"sample"``, each start is
        compared with about four controls who were followed and untreated at that time, and may
        start later. This gives the effect of starting now rather than not now. A subject can
        have several rows, and X says when each began: see :ref:`untreated_start`. A time is the
        time zero of all who have no start, which is right only if they were assigned to no
        treatment then. Without `treatment`, the treatment is whether the row has a start.
    lookback, horizon : number or duration, default=None
        Keep only times from ``-lookback`` to ``horizon``, both included. A duration, such as
        ``"90D"``, is in weeks or smaller units. Days are calendar days.
    resolution : number or duration, default=None
        Round times to the nearest multiple, never moving an outcome into the history.
    pack : bool, default=None
        If True, visits are numbered outwards from time zero and X holds their exact times in
        ``time@k`` columns. If False, each distinct time has its own columns. By default, a
        side of time zero is packed if that makes it less than half as wide.
    time_unit : {"W", "D", "h", "min", "s"}, default="D"
        For dates and durations, the unit of the result and of spans given as numbers.
    date_format : str, default=None
        The ``strptime`` format of dates that would be ambiguous, such as ``"%d/%m/%Y"``.
    time_zone : str or tzinfo, default=None
        The subjects' local zone, such as ``"America/New_York"``, for times that were exported in
        another, such as UTC. Without it, a round hour may be a plain date from any zone.
    exact_times : bool, default=False
        Whether every timestamp is the instant that it says. By default, one at midnight, locally
        or in UTC, may stand for a plain date, and a measurement that this puts on either side of
        the start is left out, in a warning.
    like : DataFrame or pair of DataFrames, default=None
        An earlier X, or ``(X, y)``, whose columns and spellings the result takes. Subjects
        then need no arm or outcome. Pass the other arguments as before.
    random_state : int, Generator or None, default=0
        The seed of the controls for staggered starts.

    Returns
    -------
    X, y : pandas DataFrame
        Indexed by the sorted subject ids, with NaN where nothing was measured. A result of
        more than 250 million cells, or 2,000 visits on a side of time zero, is refused.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_causal.preprocessing import pivot_visits
    >>> visits = pd.DataFrame(
    ...     {"id": [1, 1, 2, 2], "day": [0, 7, 0, 7], "bp": [150, 130, 140, 142]}
    ... ).assign(arm=["drug", "drug", "placebo", "placebo"])
    >>> X, y = pivot_visits(visits, id="id", time="day", outcome="bp", treatment="arm")
    >>> list(X.columns), y["bp@7"].tolist()
    (['treatment', 'bp@0'], [130.0, 142.0])
    """
    clock = Clock(time_unit, date_format, time_zone, exact_times)
    back, ahead = clock.span(lookback, "lookback"), clock.span(horizon, "horizon")
    step = clock.span(resolution, "resolution", 0)
    outcomes, static = named(outcome), list(named(static))
    columns = named(covariates) | outcomes
    names = list(dict.fromkeys([*outcomes, *columns]))
    variables = [str(name).strip() for name in names]
    n_later = len(names if schedule else outcomes)  # the variables that y has
    check_outcomes(list(outcomes), event, duration, causes, schedule)
    check_arguments(names, static, pack, untreated_start)
    check_schedule(schedule, treatment, time, doses, period, drug)
    baselines = baseline_columns(baseline, list(outcomes), names)
    like_x, like_y = read_like(like)
    like_drugs = drugs_of(like_x, variables) if schedule else []
    like_past, like_future = like_columns(like_x, like_y, variables[:n_later], like_drugs)
    for is_past, wanted in [(True, like_past), (False, like_future)]:
        check_visits(len({split_name(name)[1] for name in wanted or []}), is_past)

    # Read the table. The calendar can be made only once every time is known.
    table = Records(visits, id, "visits")
    if not len(table.ids):
        raise ValueError("visits has no row with a subject.")
    if untreated_start is None:  # with like, the size of the result is known already
        check_size(len(table.ids), len(like_past or []) + len(like_future or []))
    by_time = [c for v in columns.values() if isinstance(v, Mapping) for c in v.values()]
    measures = by_time if time is None else names if variable is None else [variable, value]
    arguments = TimeArguments(table, clock, [id, time, treatment, *measures, *baselines.values()])
    entries, row_time, long_table = read_measurements(
        arguments, {name: columns[name] for name in names}, time, variable, value, like is not None
    )
    given = None if start is None else arguments.by_subject(start, "start")
    is_column = start is not None and arguments.names_column(start, "start")
    start_name = next((name for name in static if is_column and fold(name) == fold(start)), None)
    follow_up = read_follow_up(arguments, event, duration, list(named(causes)), like is None)
    given = arguments.by_subject(0.0, "start") if given is None else given
    arm, dosing = None, None
    if doses is not None:
        dosing = read_periods(doses, table, clock, treatment, period, drug, like_x, like_drugs)
    elif schedule:
        dosing = read_visit_doses(table, treatment, row_time, long_table, like_x)
        if long_table is None and like is None:
            check_rates(dosing, entries)
        entries = joined([entries, dosing.given.renumbered(len(names))])
    elif treatment is not None and (like is None or treatment in table):
        arm = read_arm(table, table[treatment], column_of(like_x, TREATMENT))
    drugs = [] if dosing is None else list(dosing.arms)
    check_drugs(drugs, [*names, *static])

    # Decide who gets a row, and from what time zero.
    is_trials = untreated_start in (None, "sample") and bool(given.blank.any())
    is_trials |= untreated_start == "sample" and like is None
    if is_trials and (schedule or baselines):
        raise ValueError(
            f"With {'schedule=True' if schedule else 'baseline'}, each subject needs one time zero "
            f"of their own, such as their entry, but {start!r} is taken for a start of treatment, "
            "which not all have. Fill its gaps, or pass untreated_start='drop'."
        )
    if given.blank.any() and untreated_start != "drop":
        check_starts(table, given, arm)
    if untreated_start not in (None, "sample", "drop"):
        arm = pd.Series(~given.blank) if treatment is None else arm
        given = start_untreated(clock, given, untreated_start, entries, follow_up is not None)
    calendar, each = Calendar(clock), np.arange(len(table.ids))
    zero = calendar.settle(given, each)
    if follow_up is not None and not follow_up.relative:
        follow_up = follow_up._replace(end=calendar.settle(follow_up.end, each))
    if is_trials:
        entries = settle(table, calendar, entries, given, zero, len(names))
        entry = entry_times(table, calendar, entries, row_time)
        rows = trial_rows(table, calendar, entry, zero, arm, follow_up, entries, random_state)
    else:
        reasons = {"without a treatment": arm.isna()} if arm is not None and like is None else {}
        why = (
            "without a start" if untreated_start == "drop" else "not observed at any possible start"
        )
        rows = subject_rows(table, calendar, zero, arm, follow_up, reasons | {why: zero.blank})
        if follow_up is not None:
            check_origin(follow_up, clock, zero, entries)
        entries = entries.where(np.isin(each, rows.subject)[entries.subject])
        entries = settle(table, calendar, entries, given, zero, len(names))
    if dosing is not None and dosing.stop is not None:
        changes = changes_of_periods(dosing, dosing.stop, calendar, table.ids, table.notes)
        check_day_of_dose(changes, entries, table.ids)
        entries = joined([entries, changes.renumbered(len(names))])
    when = {}
    if is_trials or (like_x is not None and (TIME_ZERO in like_x or SINCE_ENTRY in like_x)):
        entry = entry_times(table, calendar, entries, row_time)[rows.subject]
        when = trial_times(clock, rows.zero, entry, start_name is not None, like is not None)
    ids, entries = table.ids[rows.subject], repeated(entries, rows.subject)

    # Count times from time zero, and split the measurements into history and outcomes.
    lags = calendar.since(entries.time, rows.zero[entries.subject])
    if is_trials:
        check_day_of_start(ids, entries, lags.unclear, calendar.guessed)
    early = lags.elapsed <= 0
    inside = np.where(early, lags.within(back), lags.against(ahead) <= round(ahead.length, 9))
    after = inside & ~early & (entries.variable < n_later)
    n_after = np.bincount(entries.variable[after], minlength=n_later)[: len(outcomes)]
    if like is None and len(unseen := np.flatnonzero(n_after == 0)):
        raise ValueError(
            f"No subject has {names[unseen[0]]!r} measured after time zero and within the "
            "horizon. Check start and horizon; for new subjects, pass like=X."
        )
    since_zero = calendar.reported(lags, entries.subject, step)
    timed = Measurements(entries.subject, entries.variable, since_zero, entries.value)
    before, later = timed.where(early & inside & (timed.variable < len(names))), timed.where(after)
    events = pd.DataFrame(index=ids)
    if follow_up is not None:
        markers, follow_up = entries.where(after), follow_up.take(rows.subject)
        events = event_columns(follow_up, calendar, rows.zero, markers, later.time, ids, variables)
        later = before_event(later, events, step.length, table.notes)
    if baselines:
        at_zero = joined(_baselines(table, baselines, names))
        before = joined([before, repeated(at_zero, rows.subject)])
    if dosing is not None:
        # A change of dose is a visit too, unless it comes after everything that it could affect.
        is_dose, last = timed.variable >= len(names), later.time.max(initial=0)
        shown = timed.where(is_dose & inside & ((timed.time <= last) | (like is not None)))
        changed, at = timed.where(is_dose).renumbered(-len(names)), joined([before, later, shown])
        in_force = doses_in_force(dosing, changed, at, step.length, ids, table.notes)
        before = joined([before, in_force.where(in_force.time <= 0).renumbered(len(names))])
        later = joined([later, in_force.where(in_force.time > 0).renumbered(len(names))])
    past, future = (
        Grid(
            side,
            variables + drugs,
            history=history,
            resolution=step.length,
            pack=pack if like is None else False,
            like=wanted,
        )
        for side, history, wanted in [(before, True, like_past), (later, False, like_future)]
    )
    fixed = {} if rows.arm is None else {TREATMENT: rows.arm}
    check_size(len(ids), len(fixed) + len(static) + past.n_columns + future.n_columns)

    if static:
        has_history = np.bincount(rows.subject[entries.subject[early]], minlength=len(each)) > 0
        source = long_table or table
        fixed |= static_columns(
            source, static, start_name, calendar, rows, row_time, has_history, like_x
        )
    fixed |= {name: values for name, values in when.items() if name not in fixed}

    history, y = past.fill(ids, table.notes), future.fill(ids, table.notes)
    used = np.bincount(np.append(before.variable, later.variable), minlength=len(names)) > 0
    if like is None and (unused := np.compress(~used[: len(names)], variables).tolist()):
        table.notes.append(f"The covariates {unused} have no value in the history of any subject.")
    planned = [name for name in y if split_name(name)[0] in [TIME, *drugs]]
    front = {k: plain(v, whole=k == TREATMENT).set_axis(ids) for k, v in fixed.items()}
    X = pd.concat([pd.DataFrame(front, index=ids), history, y[planned]], axis=1)
    X = X if dosing is None else dosing.labelled(X)
    if like_x is not None:
        X = arranged_like(X, like_x, id)
    table.warn()
    y = pd.concat([y.drop(columns=planned), events], axis=1)
    # The table of new subjects need not show its codes, so only causes= vouches for them.
    stated = follow_up is not None and follow_up.cause.max() > 1 and (like is None or named(causes))
    return X, with_stated_codes(y) if stated else y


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
