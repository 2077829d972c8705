"""From a table of visits to one row a subject."""

from collections.abc import Iterable, Mapping
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from .._layout import TIME, is_time_column, split_name
from .._tabular.cells import decode, fold, read_numbers
from .._typing import Floats
from ._calendar import Calendar
from ._exported import Column
from ._grid import Grid, check_size, check_visits
from ._like import arranged_like, like_columns, read_like
from ._measurements import Measurements, joined, measured, read_measurements
from ._subjects import (
    TREATMENT,
    check_day_of_start,
    check_local_day,
    plain,
    read_arm,
    start_untreated,
    static_label,
    static_variable,
)
from ._table import Records
from ._time_arguments import TimeArguments
from ._times import DURATIONS, NUMBERS, ZONED, Clock, spells_a_time


def pivot_visits(
    visits: Any,
    *,
    id: Any,
    outcome: Any,
    time: Any = None,
    treatment: Any = None,
    start: Any = None,
    covariates: Any = (),
    static: Any = (),
    variable: Any = None,
    value: Any = None,
    baseline: Any = None,
    untreated_start: Any = None,
    lookback: Any = None,
    horizon: Any = None,
    resolution: Any = None,
    pack: bool | None = None,
    time_unit: str = "D",
    date_format: str | None = None,
    time_zone: str | tzinfo | None = None,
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
    outcome : str, list of str, or dict
        The variables to predict. With a row a subject, each one's columns by time, as in
        ``{"bp": {0: "bp_before", 6: "bp_month6"}}``; a column's name may stand for a time.
    time : str, default=None
        The column with each row's time: numbers, dates or durations.
    treatment : str, default=None
        The column with each subject's one arm or dose. It becomes X's ``treatment``.
    start : str or a time, default=None
        Time zero, when treatment is decided: a column, or one time for all. By default, 0.
        If only one of a start and a measurement on that day has a time of day, it is an error.
    covariates : list of str, or dict, default=()
        Other numeric variables, given like `outcome`. Only their history is used.
    static : list of str, default=()
        Columns, or values of `variable`, that have one value a subject and are known at time
        zero: numbers, booleans or categories. Naming `start` gives each subject's time zero.
        A value of `variable` that never has a `value`, such as ``"SEX//F"``, gives 1 or 0.
    variable, value : str, default=None
        With a row a measurement, the columns that say what was measured and hold the result.
    baseline : str or dict, default=None
        A column with the outcome at time zero, or a dict from variable to such a column.
    untreated_start : "sample", "drop" or a time, default=None
        Required if the column `start` has gaps. ``"sample"`` draws one of the other subjects'
        starts, among those between the subject's first and last measurement. A time is used
        for all who were still measured then. With either, and no `treatment`, the treatment is
        whether a subject has a start. Both can bias an effect: see :ref:`untreated_start`.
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
        another, such as UTC. Without it, a plain date that may be the day of the start
        somewhere is an error.
    like : DataFrame or pair of DataFrames, default=None
        An earlier X, or ``(X, y)``, whose columns and spellings the result takes. Subjects
        then need no arm or outcome. Pass the other arguments as before.
    random_state : int, Generator or None, default=0
        The seed of ``untreated_start="sample"``.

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
    clock = Clock(time_unit, date_format, time_zone)
    back, ahead = clock.span(lookback, "lookback"), clock.span(horizon, "horizon")
    step = clock.span(resolution, "resolution", 0)
    outcomes, static = _named(outcome), list(_named(static))
    columns = _named(covariates) | outcomes
    names = list(dict.fromkeys([*outcomes, *columns]))
    variables = [str(name).strip() for name in names]
    _check_arguments(list(outcomes), names, static, pack, untreated_start)
    baselines = _baseline_columns(baseline, list(outcomes), names)
    like_x, like_y = read_like(like)
    like_past, like_future = like_columns(like_x, like_y, variables[: len(outcomes)])
    for is_past, wanted in [(True, like_past), (False, like_future)]:
        check_visits(len({split_name(name)[1] for name in wanted or []}), is_past)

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

    def like_column(name: str) -> pd.Series | None:
        return like_x[name] if like_x is not None and name in like_x else None

    # Find each subject's time zero and arm, and leave out those who lack either.
    start = 0.0 if start is None else start
    zero = arguments.by_subject(start, "start")
    arm, has_start = None, ~zero.blank
    if treatment is not None and (like is None or treatment in table):
        arm = read_arm(table, table[treatment], like_column(TREATMENT))
    zero = start_untreated(table, clock, zero, arm, entries, untreated_start, random_state)
    calendar = Calendar(clock)
    each = np.arange(len(has_start))
    starts = Column(zero, calendar.settle(zero, each), each)
    zero = starts.settled
    if treatment is None and untreated_start not in (None, "drop"):
        arm = pd.Series(has_start)
    reasons = {}
    if arm is not None and like is None:
        reasons["without a treatment"] = arm.isna().to_numpy()
    why = "without a start" if untreated_start == "drop" else "not observed at any possible start"
    kept = table.leave_out(table.ids, reasons | {why: zero.blank})
    ids = table.ids[kept]

    # Count times from time zero, and split the measurements into history and outcomes.
    entries = entries.where(kept[entries.subject])
    settled = calendar.settle(entries.time, entries.subject, entries.variable)
    times_given = Column(entries.time, settled, entries.subject)
    entries = entries._replace(time=settled)
    lags = calendar.since(entries.time, zero[entries.subject])
    check_day_of_start(table, entries, lags.unclear, calendar.guessed)
    if clock.kind == ZONED and time_zone is None:
        readings = calendar.readings([times_given, starts], wary=False)
        check_local_day(table, entries.subject, *readings)
    early = lags.elapsed <= 0
    after = ~early & (lags.against(ahead) <= round(ahead.length, 9))
    after &= entries.variable < len(outcomes)
    n_after = np.bincount(entries.variable[after], minlength=len(outcomes))
    if like is None and len(unseen := np.flatnonzero(n_after == 0)):
        raise ValueError(
            f"No subject has {names[unseen[0]]!r} measured after time zero and within the "
            "horizon. Check start and horizon; for new subjects, pass like=X."
        )

    since_zero = calendar.reported(lags, entries.subject, step)
    timed = Measurements(entries.subject, entries.variable, since_zero, entries.value)
    before = timed.where(early & lags.within(back))
    if baselines:
        before = joined([before, *_baselines(table, baselines, names)])
        before = before.where(kept[before.subject])
    row = np.cumsum(kept) - 1
    past, future = (
        Grid(
            side._replace(subject=row[side.subject]),
            variables,
            history=history,
            resolution=step.length,
            pack=pack if like is None else False,
            like=wanted,
        )
        for side, history, wanted in [
            (before, True, like_past),
            (timed.where(after), False, like_future),
        ]
    )
    fixed = {} if arm is None else {TREATMENT: arm}
    check_size(len(ids), len(fixed) + len(static) + past.n_columns + future.n_columns)

    if static:
        of_rows = calendar.since(calendar.settle(row_time, table.subject), zero[table.subject])
        later = (of_rows.elapsed > 0) & ~of_rows.unclear
        has_history = np.zeros(len(kept), dtype=bool)
        has_history[entries.subject[early]] = True
    for name in static:
        is_start = fold(name) == fold(start) and arguments.names_column(start, "start")
        if is_start and clock.kind in (NUMBERS, DURATIONS):
            label = pd.Series(clock.in_unit(zero.instant))
        elif long_table is not None and name not in table:
            label = static_variable(long_table, name, like_column(name), later, kept)
        else:
            label = static_label(table, table[name], like_column(name), later, kept & has_history)
        fixed[str(name)] = label
    if like is None and (empty := [name for name, v in fixed.items() if v[kept].isna().all()]):
        table.notes.append(f"The static columns {empty} have no value for any subject.")

    history, y = past.fill(ids, table.notes), future.fill(ids, table.notes)
    counts = sum(np.bincount(g.entries.variable, minlength=len(variables)) for g in (past, future))
    if like is None and (unused := np.compress(counts == 0, variables).tolist()):
        table.notes.append(f"The covariates {unused} have no value in the history of any subject.")
    times = list(filter(is_time_column, y))
    front = {k: plain(v[kept], whole=k == TREATMENT).set_axis(ids) for k, v in fixed.items()}
    X = pd.concat([pd.DataFrame(front, index=ids), history, y[times]], axis=1)
    if like_x is not None:
        X = arranged_like(X, like_x, id)
    table.warn()
    return X, y.drop(columns=times)


def _named(names: Any) -> dict[Any, Any]:
    """Take one name, several, or a mapping from name to columns."""
    if isinstance(names, Mapping):
        return dict(names)
    if isinstance(names, set | frozenset):
        names = sorted(names)
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return dict.fromkeys(names if several else [] if names is None else [names])


def _check_arguments(
    outcomes: list[Any], names: list[Any], static: list[Any], pack: Any, rule: Any
) -> None:
    if not outcomes:
        raise ValueError("outcome must name at least one variable.")
    if pack not in (None, True, False):
        raise ValueError(f"pack must be None, True or False, got {pack!r}.")
    if isinstance(rule, str) and rule not in ("sample", "drop") and not spells_a_time(rule):
        raise ValueError(f"untreated_start must be 'sample', 'drop' or a time, got {rule!r}.")
    for group, reserved in [(names, TIME), (static, TREATMENT)]:
        for name in group:
            if "@" in str(name) or fold(name) == reserved:
                raise ValueError(
                    f"The name {name!r} has a meaning of its own in X, as have all names with "
                    "'@'. Rename it."
                )
    if both := [name for name in static if name in names]:
        raise ValueError(f"{both[0]!r} cannot be both static and measured over time.")


def _baseline_columns(baseline: Any, outcomes: list[Any], names: list[Any]) -> dict[Any, Any]:
    """Return the baseline column of each variable that has one."""
    if baseline is None:
        return {}
    if not isinstance(baseline, Mapping):
        if len(outcomes) > 1:
            raise ValueError("With several outcomes, baseline is a dict from variable to column.")
        return {outcomes[0]: baseline}
    if unknown := [name for name in baseline if name not in names]:
        raise ValueError(f"baseline names {unknown[0]!r}, which is not an outcome or a covariate.")
    return dict(baseline)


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
