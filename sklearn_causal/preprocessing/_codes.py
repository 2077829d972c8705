"""From a table of coded events to sparse counts."""

from datetime import tzinfo
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Bunch

from .._tabular.cells import Codes, as_text, decode, respell
from .._tabular.frames import to_series
from .._typing import Floats, Mask
from .._validation import check_number, is_mapping
from ._calendar import Calendar
from ._durations import DAY, Span
from ._exported import Column, in_run
from ._ids import check_digits, check_same_form, distinct_codes, match_ids, read_ids
from ._table import Records, name_subject
from ._time_arguments import TimeArguments
from ._time_zero import match_controls
from ._times import DURATIONS, ZONED, Clock, Times, day_of


def count_codes(
    events: Any,
    *,
    id: Any,
    code: Any,
    time: Any = None,
    index_time: Any = None,
    lookback: Any = None,
    subjects: Any = None,
    observed_until: Any = None,
    observed_from: Any = None,
    min_subjects: int = 1,
    vocabulary: Any = None,
    case_sensitive: bool = False,
    time_unit: str = "D",
    date_format: str | None = None,
    time_zone: str | tzinfo | None = None,
    exact_times: bool = False,
    random_state: int | np.random.Generator | None = 0,
) -> Bunch:
    """Count each subject's codes in a window that ends just before their index time.

    An event counts if ``index_time - lookback <= time < index_time``: the outcome's own code
    falls on the index day. An event on that day counts only if both it and the index time have
    a time of day, and 00:00 is taken for none. A code counts once for each distinct time.
    See :ref:`data_in`.

    Parameters
    ----------
    events : pandas, polars or pyarrow table
        A row an event.
    id : str
        The column, or index level, that identifies the subject.
    code : str or list of str
        The column or columns with codes. Read them as text, to keep their leading zeros.
    time : str, default=None
        The column with each event's time: numbers, dates or durations. Without it there is no
        window, and each distinct row counts once.
    index_time : a time, str, Series or dict, default=None
        The end of the window, required with `time`: one for all, a column of `events`, or a
        Series or dict by subject id. Subjects without one are controls.
    lookback : number or duration, default=None
        The length of the window. A duration, such as ``"540D"``, is in weeks or smaller units.
        Days are calendar days. By default, all earlier events count.
    subjects : array-like, default=None
        The ids of the rows, in order, including subjects without events. By default, all
        whom `events`, `index_time` or `observed_until` names, sorted.
    observed_until, observed_from : a time, str, Series or dict, default=None
        The end and the beginning of each subject's follow-up. With `observed_until`, the
        controls are shared evenly among the cases' index times, each at a time when they were
        observed. Those left over are left out, and counted in a warning.
    min_subjects : int, default=1
        Keep only codes that at least this many subjects have in their window.
    vocabulary : array-like of str, default=None
        The columns of the result, such as an earlier ``feature_names``. Other codes are
        counted in a warning, and `min_subjects` is not applied.
    case_sensitive : bool, default=False
        Whether codes that differ only in letter case are different, as Read codes are.
    time_unit : {"W", "D", "h", "min", "s"}, default="D"
        For dates and durations, the unit of a `lookback` given as a number.
    date_format : str, default=None
        The ``strptime`` format of dates that would be ambiguous, such as ``"%d/%m/%Y"``.
    time_zone : str or tzinfo, default=None
        The subjects' local zone, such as ``"America/New_York"``, for times that were exported in
        another, such as UTC. Without it, an event is left out if it may be a plain date that
        is the index day somewhere, and counted in a warning.
    exact_times : bool, default=False
        Whether every timestamp is the instant that it says. By default, one at midnight, locally
        or in UTC, may stand for a plain date.
    random_state : int, Generator or None, default=0
        The seed of the controls' index times.

    Returns
    -------
    codes : Bunch
        X : sparse CSR array of shape (n_subjects, n_codes)
            The counts.
        feature_names : ndarray of str
            The code of each column.
        subjects : Index
            The id of each row. Select labels with it: ``y.loc[codes.subjects]``.
        index_time : Series or None
            Each subject's index time, given or matched.
        timing : "before" or None
            To pass as a causal estimator's ``timing``: every counted event precedes the index
            time. None without a window.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_causal.preprocessing import count_codes
    >>> events = pd.DataFrame({"id": 1, "icd": ["038", "038", "428"], "day": [-30, -5, 0]})
    >>> codes = count_codes(events, id="id", code="icd", time="day", index_time=0, subjects=[1, 2])
    >>> codes.feature_names.tolist(), codes.X.toarray().tolist()
    (['038'], [[2.0], [0.0]])
    """
    check_number("min_subjects", min_subjects, 1, integer=True)
    window = (index_time, lookback, observed_until, observed_from)
    if index_time is None if time is not None else any(part is not None for part in window):
        raise ValueError(
            "A window needs both time and index_time. Codes dated at or after the outcome would "
            "leak it; to count them all even so, give neither."
        )
    clock = Clock(time_unit, date_format, time_zone, exact_times)
    back, rng = clock.span(lookback, "lookback"), np.random.default_rng(random_state)
    known = None if vocabulary is None else _read_vocabulary(vocabulary)
    names = list(code) if pd.api.types.is_list_like(code) else [code]
    if not names:
        raise ValueError("code must name at least one column.")
    table = Records(events, id, "events")
    place, labels = _read_codes(table, names, known, case_sensitive)
    ids = _choose_subjects(table, subjects, observed_until, index_time)
    row = match_ids(table.ids, ids, "events")[table.subject]
    if len(row) and (row < 0).all():
        check_same_form(table.ids, ids, "events")
        table.notes.append(
            f"No event belongs to any of the subjects: events has {table.example(0)}, and the "
            f"first row is for {name_subject(ids, 0)}."
        )

    kept, index = np.ones(len(ids), dtype=bool), None
    if time is None:
        moment, undated = np.arange(len(row)), np.zeros(len(row), dtype=bool)
        counted = (row >= 0) & ~table.repeated()
        if n_repeats := (row >= 0).sum() - counted.sum():
            table.notes.append(
                f"Left out {n_repeats:,} row(s) that repeat another in every column. If they are "
                "separate events, add a column that tells them apart."
            )
    else:
        when = clock.read(table[time])
        arguments = TimeArguments(table, clock, [id, time, *names])
        end = _index_times(arguments, ids, index_time, observed_from, observed_until, rng)
        kept = table.leave_out(ids, {"not matched to a case's index time": end.blank})
        index = pd.Series(clock.restore(end[kept]), index=ids[kept], name="index_time")
        counted = _in_window(table, clock, when, end, row, place, back)
        moment, undated = pd.factorize(when.instant)[0], when.blank & decode(kept, row, False)

    if (undated := undated & (place >= 0).any(axis=0)).any():
        table.notes.append(
            f"Left out {undated.sum():,} event(s) without a time, such as one of "
            f"{table.example(undated.argmax())}."
        )
    which, event = np.nonzero(counted & (place >= 0))
    X = _tally(row[event], place[which, event], moment[event], (len(ids), len(labels)))[kept]

    n_subjects = np.bincount(X.indices, minlength=len(labels))
    if known is None:
        columns = np.flatnonzero(n_subjects >= min_subjects)
        if not len(columns):
            raise ValueError(
                f"No code occurs in the windows of {min_subjects} or more subjects. Check "
                f"index_time, lookback and subjects. {' '.join(table.notes)}".strip()
            )
    else:
        columns = np.arange(len(known))
        if len(unseen := np.flatnonzero(n_subjects[len(known) :]) + len(known)):
            table.notes.append(
                f"Left out {len(unseen):,} code(s) that the vocabulary lacks, such as "
                f"{labels[unseen[0]]!r}."
            )
    table.warn()
    feature_names = np.array(labels, dtype=object)[columns]
    return Bunch(
        X=X[:, columns],
        feature_names=feature_names,
        subjects=ids[kept],
        index_time=index,
        timing=None if time is None else "before",
    )


def _unique_ids(values: Any, what: str) -> pd.Index:
    column = to_series(sorted(values) if isinstance(values, set) else values, what)
    codes, ids = read_ids(column)
    if not len(codes) or (codes < 0).any():
        raise ValueError(f"{what} must have at least one subject id, and no blank one.")
    if len(ids) < len(codes):
        twice = name_subject(ids, np.bincount(codes).argmax())
        raise ValueError(f"{what} has {twice} more than once.")
    return ids[codes]


def _choose_subjects(
    table: Records, subjects: Any, observed_until: Any, index_time: Any
) -> pd.Index:
    if subjects is not None:
        return _unique_ids(subjects, "subjects").rename(table.ids.name)
    # Take all three sources, since index_time may name only the cases.
    named = [table.ids, *(t.keys() for t in (index_time, observed_until) if is_mapping(t))]
    for group in named[1:]:
        match_ids(
            table.ids, pd.Index(list(group)), "events"
        )  # refuses 7 in one and '007' in another
    _, ids = read_ids(pd.Series([subject for group in named for subject in group], dtype=object))
    if not len(ids):
        raise ValueError("events has no row with a subject, and subjects is not given.")
    return ids.rename(table.ids.name)


def _in_window(
    table: Records, clock: Clock, when: Times, end: Times, row: Codes, place: Codes, lookback: Span
) -> Mask:
    """Mark the events that are within `lookback` of their index time, and surely before it."""
    calendar = Calendar(clock)
    each = np.arange(len(end.instant))
    index = Column(end, calendar.settle(end, each), each)
    end = index.settled.take(row)
    settled = calendar.settle(when, table.subject)
    lags = calendar.since(settled, end)
    inside = (lags.elapsed < 0) & lags.within(lookback)
    # Even among hourly records, the outcome's own code may be the one that has only a date.
    midnight = calendar.local(when)
    rows = np.flatnonzero(np.logical_and(inside, midnight.dated != settled.dated))
    doubtful = lags.unclear & settled.moved & calendar.guessed & (when.instant < end.instant)
    doubtful[rows] = calendar.since(midnight[rows], end[rows]).unclear
    if clock.kind == DURATIONS and not clock.exact:
        whole = when.instant == day_of(when.instant)
        if 2 * whole.sum() > (~when.blank).sum():  # differences of plain dates
            doubtful = inside & (when.instant == day_of(end.instant))
    if doubtful.any():
        table.notes.append(
            f"Left out {doubtful.sum():,} event(s) at the very start of the index day"
            f"{' in another time zone' if calendar.guessed else ''}, such as one of "
            f"{table.example(doubtful.argmax())}. They may have only a date, and so be the "
            "outcome itself. If their times are exact, pass exact_times=True."
        )
    inside &= ~lags.unclear & ~doubtful
    if clock.kind != ZONED or clock.exact:
        return inside
    events, ends = calendar.readings([Column(when, settled, table.subject), index], wary=True)
    ends = ends.take(row)
    # A code with a run of records before the index time was there, whatever any one of them is.
    near = np.flatnonzero(inside & (ends.instant - events.instant < 3 * DAY))
    charted = np.zeros(len(row), dtype=bool)
    charted[near] = in_run(events.instant[near], [row[near], *place[:, near]])
    if (doubtful := inside & events.literal(charted).may_reach(ends)).any():
        table.notes.append(
            f"Left out {doubtful.sum():,} event(s) that may be on the local index day, such as one "
            f"of {table.example(doubtful.argmax())}. The event or its index time may be a plain "
            f"date from another time zone, and so the event may be the outcome itself. "
            f"{calendar.remedy}"
        )
    return inside & ~doubtful


def _by_subject(arguments: TimeArguments, ids: pd.Index, given: Any, name: str) -> Times:
    """Return a time for each of `ids`, blank for those who have none."""
    table, clock = arguments.table, arguments.clock
    if is_mapping(given):
        series = pd.Series(given)
        owners, times = _unique_ids(series.index, name), clock.read(to_series(series, name))
    elif np.ndim(given) and not isinstance(given, tuple):
        raise ValueError(f"{name} must say whose each time is: give a Series or dict by subject.")
    elif arguments.names_column(given, name):
        owners, times = table.ids, arguments.by_subject(given, name)
    else:
        return clock.read_one(given, name).repeat(len(ids))
    places, rows = match_ids(owners, ids, name), np.full(len(ids), -1)
    rows[places[places >= 0]] = np.flatnonzero(places >= 0)
    return times.take(rows)


def _index_times(
    arguments: TimeArguments,
    ids: pd.Index,
    index_time: Any,
    observed_from: Any,
    observed_until: Any,
    rng: np.random.Generator,
) -> Times:
    """Return the cases' index times, and those matched to the controls."""
    index = _by_subject(arguments, ids, index_time, "index_time")
    # In the order of their ids, so that the order of `subjects` does not change the draw.
    order = np.argsort(read_ids(pd.Series(ids))[0])
    controls, cases = order[index.blank[order]], index[order[~index.blank[order]]]
    if not len(controls):
        return index
    if len(controls) == len(ids):
        raise ValueError("index_time has no time for any of the subjects.")
    if observed_until is None:
        raise ValueError(
            f"{len(controls):,} subjects have no index_time, such as "
            f"{name_subject(ids, controls[0])}. To date these controls by the cases, pass the end "
            "of each subject's follow-up as observed_until."
        )

    def bound(given: Any, name: str) -> Floats:
        times = _by_subject(arguments, ids, given, name).instant[controls]
        if np.isnan(times).any():
            lacking = name_subject(ids, controls[np.isnan(times)][0])
            raise ValueError(f"{name} has no time for {lacking}, who is a control.")
        return times

    last = bound(observed_until, "observed_until")
    first = last - np.inf if observed_from is None else bound(observed_from, "observed_from")
    matched = np.full(len(ids), np.nan)
    matched[controls] = match_controls(cases.instant, first, last, rng)
    return index.filled(matched, cases)


def _read_vocabulary(vocabulary: Any) -> list[str]:
    if isinstance(vocabulary, str | set | dict):
        raise ValueError("vocabulary must list the codes in order, as feature_names does.")
    vocabulary = to_series(vocabulary, "vocabulary")
    check_digits(vocabulary, "vocabulary")
    known = [as_text(label) for label in vocabulary]
    if len(set(known)) < len(known) or not known:
        raise ValueError("vocabulary must have at least one code, and no code twice.")
    return known


def _is_numbers(column: pd.Series) -> bool:
    values = column.cat.categories if column.dtype == "category" else column
    kind = pd.api.types.infer_dtype(values)
    return kind in ("integer", "floating", "mixed-integer-float")


def _read_codes(
    table: Records, names: list[Any], known: list[str] | None, case_sensitive: bool
) -> tuple[Codes, list[str]]:
    """Return a row of codes for each column, into the vocabulary and then the other labels."""
    columns = [table[name] for name in names]
    # Convert each column to text separately, since joining integers to floats would round them.
    parts = [distinct_codes(column) for column in columns]
    numeric = [_is_numbers(column) for column in columns]
    for column, (_, spellings) in compress(zip(columns, parts, strict=True), numeric):
        if inexact := [spelling for spelling in spellings if "." in spelling]:
            raise ValueError(
                f"The column {column.name!r} was read as numbers, such as {inexact[0]}, so "
                "codes like '250.1' and '250.10' are no longer told apart. Read it as text."
            )
    text = sorted({spelling for _, spellings in parts for spelling in spellings})
    shared = pd.Index(text, dtype=object)
    codes = np.stack([decode(shared.get_indexer(own), part, -1) for part, own in parts])
    known = known or []
    if not case_sensitive:
        text = respell(names[0], codes, text, known, table.notes)
    new = sorted(set(text).difference(known))
    # Numbers have lost their leading zeros. As text, '0389' and '389' are different diagnoses.
    if any(numeric):
        padded = {label.lstrip("0"): label for label in known if label.startswith("0")}
        if lost := [label for label in new if label in padded]:
            raise ValueError(
                f"The column {names[0]!r} was read as numbers, and its {lost[0]} may be the "
                f"vocabulary's {padded[lost[0]]!r}. Read it as text."
            )
    places = {label: j for j, label in enumerate(known + new)}
    return decode(np.array([places[t] for t in text], dtype=np.intp), codes, -1), known + new


def _tally(row: Codes, column: Codes, moment: Codes, shape: tuple[int, int]) -> sparse.csr_array:
    """Count the distinct times, numbered by `moment`, in each cell."""
    # Sorting is faster here than pandas' hash table, since most of the keys are distinct.
    cells, cell = np.unique(row * shape[1] + column, return_inverse=True)
    n_moments = moment.max(initial=0) + 1
    keys = np.sort(cell * n_moments + moment)
    counts = np.bincount(keys[np.diff(keys, prepend=-1) > 0] // n_moments)
    rows, columns = np.divmod(cells, max(shape[1], 1))
    coordinates = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((counts.astype(np.float64), coordinates), shape=shape)
