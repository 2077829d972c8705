"""What a user asks to be given: a constant, a schedule or a rule, as one kind of object."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._layout import TIME, column_name, split_name
from .._tabular.arms import check_different
from .._tabular.frames import check_row_order, is_table, text_labels, to_pandas
from .._typing import Floats, Indices
from .drugs import Drug
from .records import Records, Timetable, carried

VISIT = "visit"
_READS_ACROSS_ROWS = (
    "The rule's answer for a row depends on the other rows, as with now['bp'].median(). Those are "
    "a batch of simulated futures, not the cohort, so it must treat each row on its own. Work out "
    "such a threshold beforehand, from X."
)


class _Visit:
    """One decision, for some rows. A row may repeat, as it does for each simulated path."""

    def __init__(self, plan: "Plan", place: int, rows: Indices, last: Floats, before: Floats):
        self.plan, self.timetable, self.records = plan, plan.timetable, plan.records
        self.place, self.rows, self.last, self.before = place, rows, last, before
        self.answers: dict[int, Any] = {}

    def take(self, at: slice | Indices) -> "_Visit":
        """Return the same decision for some of the rows, with no rule asked yet."""
        return _Visit(self.plan, self.place, self.rows[at], self.last[at], self.before[at])

    @cached_property
    def times(self) -> Floats:
        return np.maximum(self.records.times[self.rows, self.place], 0)

    def now(self) -> pd.DataFrame:
        """Return the table that a rule reads."""
        timetable, static = self.timetable, self.records.static_table
        columns: dict[str, Any] = {name: static[name].array.take(self.rows) for name in static}
        for k in np.unique(timetable.y_variable):
            columns[timetable.variables[k]] = self.last[:, k]
        columns |= {VISIT: np.full(len(self.rows), timetable.visits[self.place]), TIME: self.times}
        for drug, codes in zip(timetable.drugs, self.before.T, strict=True):
            columns[drug.name] = drug.decode(np.where(np.isnan(codes), drug.untreated, codes))
        if len(timetable.drugs) == 1:
            columns.setdefault("treatment", columns[timetable.drugs[0].name])
        return pd.DataFrame(columns)

    def ask(self, rule: Callable[[pd.DataFrame], Any]) -> Any:
        """Call a rule, once for all the drugs that it sets."""
        if id(rule) not in self.answers:
            now = self.now()
            names = list(now.columns)
            try:
                answer = to_pandas(rule(now))
            except (KeyError, AttributeError) as error:
                name = getattr(error, "name", None) or next(iter(error.args), None)
                unfollowed = name in self.timetable.variables and name not in names
                if not unfollowed and isinstance(error, AttributeError):
                    raise
                raise ValueError(
                    f"The rule reads {name!r}, but its table has the columns {names}. "
                    + "A variable is there only if y has its later measurements. " * unfollowed
                    + "Variables go by their names alone, without a visit."
                ) from error
            except ValueError as error:
                error.add_note(
                    "A rule gets a table of many rows at once, so it cannot use if, and, or. "
                    "Write, for example, np.where(now['bp'] > 140, 1, 0)."
                )
                raise
            if isinstance(answer, pd.Series | pd.DataFrame):
                check_row_order(pd.DataFrame(index=range(len(now))), answer, "now", "the rule")
            self.answers[id(rule)] = answer
        return self.answers[id(rule)]


# One drug's codes at a visit, for the visit's rows; NaN continues what is in force.
_Choice = Callable[[_Visit], Floats]


def _codes(drug: Drug, values: Any) -> Floats:
    cells = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    return drug.encode(pd.Series(cells.ravel(), name=drug.name)).reshape(cells.shape)


def _rule(rule: Callable[..., Any], drug: Drug, among: list[str]) -> _Choice:
    """Read the answers of a rule that sets the drugs ``among``."""

    def read(visit: _Visit) -> Floats:
        answer, n = visit.ask(rule), len(visit.rows)
        if isinstance(answer, Mapping | pd.DataFrame) and set(answer.keys()) == set(among):
            answer = answer[drug.name]
        elif np.shape(answer) == (n, len(among)) and not is_table(answer):
            answer = np.asarray(answer)[:, among.index(drug.name)]
        elif len(among) > 1 or answer is None or isinstance(answer, Mapping):
            raise ValueError(
                f"The rule returned a {type(answer).__name__} of shape {np.shape(answer)}. It must "
                f"return a treatment for each of its table's {n} rows and for each of {among}: "
                "an array or, for several drugs, a dict by their names."
            )
        if np.shape(answer) not in ((), (n,)):
            raise ValueError(
                f"The rule returned the shape {np.shape(answer)}. It gets a table of {n} rows, "
                f"and must return one treatment for each: the shape ({n},)."
            )
        return np.broadcast_to(_codes(drug, answer), n)

    return partial(_row_by_row, read)


def _row_by_row(read: _Choice, visit: _Visit) -> Floats:
    """Return a rule's answers, unless a row gets another one when it is alone in the table."""
    codes = read(visit)
    order, size = np.argsort(codes), np.abs(np.nan_to_num(codes)).max()
    same = partial(np.allclose, rtol=1e-5, atol=1e-5 * size, equal_nan=True)
    # Alone, a row is its own median or mean, so the two extreme answers cannot both stand.
    for row in order[[0, -1], None]:
        try:
            alone = read(visit.take(row))
        except (ValueError, IndexError) as error:
            raise ValueError(_READS_ACROSS_ROWS) from error
        if same(alone, codes[row]):
            continue
        # A rule that tosses a coin is allowed. It shows by not repeating itself.
        if same(read(visit.take(slice(None))), codes) and same(read(visit.take(row)), alone):
            raise ValueError(_READS_ACROSS_ROWS)
    return codes


def _by_time(steps: Mapping[Any, Any], read: Callable[[Any], _Choice], last: float) -> _Choice:
    """Read ``{time: plan}``. Each plan starts at a subject's first visit at or after its time.

    ``last`` is the time of the latest decision that anybody has.
    """
    if not steps or not all(isinstance(key, Real) and 0 <= float(key) < np.inf for key in steps):
        raise ValueError(
            "A plan given as a dict has times from 0 on as its keys, as in {0: 0, 3: 20}, or the "
            f"names of drugs; got the keys {list(steps)}."
        )
    starts = sorted(steps)
    if starts[-1] > last * (1 + 1e-9):
        raise ValueError(
            f"The plan changes at time {starts[-1]:g}, but the last visit at which a treatment is "
            f"chosen is at {last:g}, so the change would have no effect. Check the unit of time."
        )
    choices = [read(steps[start]) for start in starts]

    def choose(visit: _Visit) -> Floats:
        step = np.searchsorted(starts, visit.times * (1 + 1e-9), side="right") - 1
        codes = np.full(len(step), np.nan)
        for k in np.unique(step[step >= 0]):
            codes = np.where(step == k, choices[k](visit), codes)
        return codes

    return choose


def _schedule(values: Any, drug: Drug, timetable: Timetable, records: Records) -> _Choice:
    """Read a constant, or an array or table of treatments by subject, by visit or by both."""
    n, decisions = len(records.times), timetable.visits[timetable.decisions]
    check_row_order(records.static_table, values, "X", "treatment")
    values, visits = to_pandas(values), None
    if is_table(values) and any("@" in name for name in text_labels(values) or []):
        own = {split_name(name): name for name in values if split_name(name)[0] == drug.name}
        visits = np.array([visit for _, visit in own], dtype=float)
        if not own or not np.isin(visits, [*timetable.visits, *drug.visits]).all():
            raise ValueError(
                f"A table of treatments needs columns such as {column_name(drug.name, 0)!r}, at "
                f"visits seen in fit; got {list(values.columns)[:5]}."
            )
        values = values[list(own.values())]
    codes = _codes(drug, values)
    if not codes.ndim and np.isnan(codes):
        raise ValueError("The treatment is blank. Give a dose or an arm.")
    lengths = {len(option): option for option in (drug.visits[drug.visits >= 0], decisions)}
    by_row = codes.shape == (n,)
    if by_row and n in lengths and np.ptp(codes) != 0 and not isinstance(values, pd.Series):
        raise ValueError(
            f"The {n} treatments could be one for each row of X, or one for each visit. Give "
            f"the shape ({n}, 1) for rows, or (1, {n}) for visits."
        )
    codes = codes[:, None] if by_row else np.atleast_2d(codes)
    if visits is None:
        visits = (lengths | {1: decisions[:1]}).get(codes.shape[1])
    if visits is None or codes.ndim > 2 or len(codes) not in (1, n):
        raise ValueError(
            f"The treatment has the shape {np.shape(values)}. A schedule has a row for each of X's "
            f"{n}, or one for all, and a column for each of the {len(decisions)} visits from "
            f"{decisions[0]:g} to {decisions[-1]:g}."
        )
    by_visit = np.full((len(codes), len(timetable.visits)), np.nan)
    kept = visits <= timetable.visits[-1]
    by_visit[:, np.searchsorted(timetable.visits, visits[kept])] = codes[:, kept]
    by_visit = np.broadcast_to(carried(by_visit), records.times.shape)
    return lambda visit: by_visit[visit.rows, visit.place]


class Plan(NamedTuple):
    """What each subject is to be given, from time zero on. :func:`read_plan` makes one."""

    timetable: Timetable
    records: Records
    choices: list[_Choice]  # for each drug
    is_rule: bool  # whether it reads the measurements

    def choose(self, place: int, rows: Indices, last: Floats, before: Floats) -> Floats:
        """Return the codes, (rows, drugs), from the visit at this place until the next.

        ``last`` is (rows, variables): each one's last measured value, this visit included.
        ``before`` is (rows, drugs): the codes in force until now. ``rows`` may repeat.
        """
        visit, codes = _Visit(self, place, rows, last, before), before.copy()
        for d, drug in enumerate(self.timetable.drugs):
            for filler in (self.choices[d](visit), before[:, d], drug.untreated)[::-1]:
                codes[:, d] = np.where(np.isnan(filler), codes[:, d], filler)
            if (blank := np.isnan(codes[:, d])).any():
                raise ValueError(
                    f"{drug.name!r} is blank at visit {self.timetable.visits[place]:g} in row "
                    f"{rows[blank][0]}, and there is no earlier treatment to continue. Fill it "
                    "in, or pass a treatment= that starts at time zero."
                )
        return codes

    def along_records(self) -> Floats:
        """Return, as (n, decisions, drugs), what the plan asks for after each real history.

        Where that equals ``records.given[:, timetable.decisions]``, a subject kept to the plan.
        """
        values, given = carried(self.records.values), self.records.given
        before = np.concatenate([np.full_like(given[:, :1], np.nan), given], axis=1)
        rows = np.arange(len(values))
        chosen = [
            self.choose(j, rows, values[:, j], before[:, j]) for j in self.timetable.decisions
        ]
        return np.stack(chosen, axis=1)


def _has_rule(treatment: Any) -> bool:
    if isinstance(treatment, Mapping):
        return any(map(_has_rule, treatment.values()))
    return callable(treatment)


def read_plan(treatment: Any, timetable: Timetable, records: Records) -> Plan:
    """Read a user's ``treatment=`` for these subjects.

    It is None for each row's own schedule; a dose or an arm to give throughout; an array or table
    by subject and visit; ``{time: plan}``; a rule; or ``{drug: plan}``, where a drug that is left
    out keeps its own schedule.
    """
    names = [drug.name for drug in timetable.drugs]
    if treatment is not None and not names:
        raise ValueError(
            "A treatment was given, but fit saw none. Name its columns 'treatment@0', "
            "'treatment@1', ..., or set treatment_column."
        )

    def read(value: Any, d: int, among: list[str]) -> _Choice:
        drug = timetable.drugs[d]
        if value is None:
            return lambda visit: records.given[visit.rows, visit.place, d]
        if callable(value):
            return _rule(value, drug, among)
        if isinstance(value, Mapping) and any(isinstance(key, str) for key in value):
            if unknown := [key for key in value if key not in among]:
                raise ValueError(f"The plan names {unknown[0]!r}, but the drugs are {among}.")
            return read(value.get(drug.name), d, [drug.name])
        if isinstance(value, Mapping):
            times = np.vstack([timetable.usual_times, records.times])[:, timetable.decisions]
            return _by_time(value, lambda step: read(step, d, among), np.nanmax(times, initial=0))
        if (
            len(among) > 1
            and np.ndim(value)
            and not (is_table(value) and "@" in str(value.columns))
        ):
            if np.shape(value)[2:] != (len(among),):
                raise ValueError(
                    f"With the drugs {among}, give a dict of plans by their names, or an array of "
                    f"shape (rows, visits, {len(among)}); got the shape {np.shape(value)}."
                )
            value = np.asarray(value)[..., d]
        return _schedule(value, drug, timetable, records)

    choices = [read(treatment, d, names) for d in range(len(names))]
    return Plan(timetable, records, choices, _has_rule(treatment))


def check_different_plans(treatment: Any, baseline: Any) -> None:
    """Refuse to compare a plan with itself, which would look like proof of no effect."""
    if np.isscalar(treatment) and np.isscalar(baseline):
        check_different(treatment, baseline)
    elif treatment is baseline:
        raise ValueError("Say which two plans to compare, with treatment= and baseline=.")
