"""From a table of visits to one row a subject."""

from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from ._aligning import align
from ._reading import read_visits
from ._request import Request
from ._splitting import split_at_time_zero
from ._times import Clock
from ._widening import widen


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
    order, empty rows and repeated rows change nothing. Repeated readings at one time are
    averaged and counted in a warning, and values that cannot be such readings are refused.
    Subjects without any outcome stay, so that dropout can be adjusted for. Those without an
    arm or a time zero are left out, and counted in a warning. See :ref:`data_in`.

    Parameters
    ----------
    visits : pandas, polars or pyarrow table
        A row a visit; or a row a measurement, with `variable` and `value`; or, without
        `time`, a row a subject.
    id : str or list of str
        The column, or index level, that identifies the subject. Where ids restart in each site,
        ``["site", "id"]`` gives ids such as ``"Leeds/7"``.
    outcome : str, list of str, or dict, default=None
        The variables to predict. With a row a subject, each one's columns by time, as in
        ``{"bp": {0: "bp_before", 6: "bp_month6"}}``; a column's name may stand for a time.
        Required, unless there is an `event`. Two labels, such as "good" and "poor", stay labels.
    time : str, default=None
        The column with each row's time: numbers, dates or durations.
    treatment : str or list of str, default=None
        The column with each subject's one arm or dose. It becomes X's ``treatment``. With
        `schedule`, it becomes ``treatment@k``, and the drugs in a list keep their own names.
    start : str or a time, default=None
        Time zero, when treatment is decided: a column, or one time for all. By default, 0,
        but it must be given if the first visit after 0, such as study day 1, may be the baseline.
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
        ``"90D"``, is in weeks or smaller units. Days are calendar days. With a `resolution`, both
        are rounded like the times, so that the first and last visits are kept whole.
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
        the start is left out, in a warning. If there are many, the table is refused.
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
    asked = Request(
        clock=Clock(time_unit, date_format, time_zone, exact_times),
        id=id,
        outcome=outcome,
        time=time,
        treatment=treatment,
        start=start,
        covariates=covariates,
        static=static,
        variable=variable,
        value=value,
        baseline=baseline,
        event=event,
        duration=duration,
        causes=causes,
        schedule=schedule,
        doses=doses,
        period=period,
        drug=drug,
        untreated_start=untreated_start,
        lookback=lookback,
        horizon=horizon,
        resolution=resolution,
        pack=pack,
        like=like,
    )
    read = read_visits(visits, asked)
    aligned = align(read, asked, random_state)
    X, y = widen(read, aligned, split_at_time_zero(read, aligned, asked), asked)
    read.table.warn()
    return X, y
