"""Doses that change over time, from the rows of the visits or from a table of periods."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._layout import split_name
from .._tabular.cells import (
    as_number,
    as_text,
    decode,
    fold,
    levels_of,
    read_labels,
    read_numbers,
    respell,
)
from .._typing import Floats
from ._calendar import Calendar
from ._durations import DAY
from ._grid import rounded
from ._ids import distinct_codes, match_ids
from ._measurements import LongTable, Measurements, joined, measured
from ._subjects import TREATMENT, UNTREATED
from ._table import Records, Table, column_of, name_subject
from ._times import Clock, Times, day_of


class Doses(NamedTuple):
    """The doses given, with the drugs numbered as variables.

    Attributes
    ----------
    given : Measurements
        When each dose began. An arm's value is its place in `arms`.
    stop : Times or None
        When each ended, if they come from a table of periods. Outside those, the dose is 0.
    arms : dict
        By each drug's name in X, its labels, or None if it is given in amounts.
    """

    given: Measurements[Times]
    stop: Times | None
    arms: dict[str, list[Any] | None]

    def labelled(self, X: pd.DataFrame) -> pd.DataFrame:
        """Turn the numbers of arms back into labels."""
        arms = {name: self.arms.get(split_name(name)[0]) for name in X}
        return X.assign(
            **{
                name: pd.Categorical.from_codes(X[name].fillna(-1).astype(int), labels)
                for name, labels in arms.items()
                if labels is not None
            }
        )


def drug_names(treatment: Any) -> dict[str, Any]:
    """Return each drug's column by its name in X."""
    if isinstance(treatment, list):
        return {as_text(name): name for name in treatment}
    return {TREATMENT: treatment}


def _read_columns(
    columns: dict[str, pd.Series], like: Table | None, first: list[str], notes: list[str]
) -> tuple[list[Floats], dict[str, list[Any] | None]]:
    """Read each drug as amounts, or as places among its labels, which begin with `first`."""
    values, arms = [], dict.fromkeys(columns)
    for name, column in columns.items():
        read = read_labels(column, column_of(like, f"{name}@0"), notes)
        if read.dtype == "category":
            seen = levels_of(read)  # refuses free text
            if column.dtype != "category" and any(as_number(as_text(v)) for v in seen):
                # Amounts beside text, such as "held", must not become so many unrelated arms.
                read_numbers(column, " If these are arms, give the column a categorical dtype.")
            spelt = {fold(label): label for label in read.cat.categories}
            leading = [spelt.get(fold(label), label) for label in first]
            arms[name] = labels = list(dict.fromkeys([*leading, *read.cat.categories]))
            read = read.cat.set_categories(labels).cat.codes.where(read.notna())
        values.append(read.to_numpy(np.float64, na_value=np.nan))
    return values, arms


def read_visit_doses(
    table: Records, treatment: Any, time: Times, long_table: LongTable | None, like: Table | None
) -> Doses:
    """Read the doses on the rows of the visits. New subjects may have none yet."""

    def column(name: Any) -> pd.Series:
        if long_table is not None and name not in table:
            return long_table.column(name)
        return table[name] if like is None or name in table else pd.Series(time.instant * np.nan)

    columns = {name: column(label) for name, label in drug_names(treatment).items()}
    values, arms = _read_columns(columns, like, [], table.notes)
    given = joined(measured(table.subject, j, time, dose) for j, dose in enumerate(values))
    _check_dated(given, table.ids, "time")
    return Doses(given, None, arms)


def check_rates(doses: Doses, measurements: Measurements[Times]) -> None:
    """Refuse single doses, such as injections, which the blanks between them would continue.

    They show by having rows of their own, in which an amount is often repeated and is never 0.
    """
    given = doses.given
    measured_at = pd.MultiIndex.from_arrays([measurements.subject, measurements.time.instant])
    for j, name in enumerate(doses.arms):
        own = given.where(given.variable == j)
        if doses.arms[name] is not None or not own.value.all():
            continue
        table = pd.DataFrame({"subject": own.subject, "time": own.time.instant, "dose": own.value})
        table = table.drop_duplicates().sort_values("time")
        repeated = table.groupby("subject")["dose"].diff() == 0
        when = pd.MultiIndex.from_frame(table[["subject", "time"]])
        if repeated.mean() > 0.5 and measured_at.isin(when).mean() < 0.1:
            raise ValueError(
                f"The doses of {name!r} have rows of their own, repeat and are never 0, so they "
                "may be single doses. A dose here is a rate, which a blank continues. Sum single "
                "doses by day or by visit, with 0 where none was given. If they are rates, fill "
                "the blanks with the dose in force."
            )


def read_periods(
    doses: Any,
    visits: Records,
    clock: Clock,
    treatment: Any,
    period: tuple[Any, Any],
    drug: Any,
    like: Table | None,
    known: list[str],
) -> Doses:
    """Read a table with a row for each period on one dose. `known` are the drugs of `like`."""
    table = Records(doses, visits.id, "doses")
    subject = match_ids(table.ids, visits.ids, "doses")
    if len(strangers := np.flatnonzero(subject < 0)):
        note = f"doses has {len(strangers):,} subject(s) without visits, such as "
        note += f"{name_subject(table.ids, strangers[0])}."
        if len(strangers) == len(subject) and like is None:
            raise ValueError(f"{note} None of its subjects is in visits.")
        visits.notes.append(note)
    subject = subject[table.subject]
    columns = {name: table[label] for name, label in drug_names(treatment).items()}
    blank = np.all([column.isna() for column in columns.values()], axis=0)
    if drug is not None:
        codes, text = distinct_codes(table[drug])
        text = respell(drug, codes, text, known, visits.notes)
        names, dose = decode(np.array(text, dtype=object), codes, None), columns[TREATMENT]
        columns = {name: dose.where(names == name) for name in known or sorted(set(text))}
        blank |= ~np.isin(names, list(columns))
    if blank.any():
        raise ValueError(
            f"In doses, a period of {table.example(blank.argmax())} has no {treatment!r}"
            f"{'' if drug is None else f', or a {drug!r} other than {list(columns)[:12]}'}. "
            "Fill it in, or drop the row if nothing was given."
        )
    values, arms = _read_columns(columns, like, [UNTREATED], visits.notes)
    start = clock.read(table[period[0]])
    stop = Times(start.instant * np.nan) if period[1] is None else clock.read(table[period[1]])
    variable, rows = np.nonzero(~np.isnan(values) & (subject >= 0))
    given = Measurements(subject[rows], variable, start[rows], np.array(values)[variable, rows])
    _check_dated(given, visits.ids, period[0])
    return Doses(given, stop[rows], arms)


def _check_dated(given: Measurements[Times], ids: pd.Index, name: Any) -> None:
    if (undated := given.time.blank).any():
        raise ValueError(
            f"A dose of {name_subject(ids, given.subject[undated].min())} has a blank {name!r}. "
            "Fill it in, or drop the row."
        )


def changes_of_periods(
    doses: Doses, stop: Times, calendar: Calendar, ids: pd.Index, notes: list[str]
) -> Measurements[Times]:
    """List when each dose changes. A period without a stop lasts until the next begins."""
    given = doses.given
    start, stop = (calendar.settle(times, given.subject) for times in (given.time, stop))
    after = calendar.later(stop, DAY * np.asarray(stop.dated))  # a plain date is the last day
    series = given.subject * len(doses.arms) + given.variable
    table = pd.DataFrame({"series": series, "start": start.wall, "dose": given.value})
    table = table.assign(stop=stop.wall, after=after.wall).drop_duplicates()
    table = table.sort_values(list(table.columns))
    following = table.groupby("series")["start"].shift(-1, fill_value=np.inf)
    table = table.fillna({"stop": following, "after": following})
    before = table.groupby("series")[["start", "dose"]].shift()
    reach = table.groupby("series")[["stop", "after"]].cummax()
    earlier = reach.groupby(table["series"]).shift()
    overlaps = (table["start"] < earlier["stop"]) | (table["start"] == before["start"])
    changed = table["dose"] != before["dose"]

    def example(wrong: pd.Series) -> str:
        row = wrong.idxmax()
        name = list(doses.arms)[given.variable[row]]
        return f"{name!r} for {name_subject(ids, given.subject[row])}"

    if (clash := overlaps & changed).any():
        raise ValueError(
            f"In doses, periods with different doses overlap, as those of {example(clash)} do. "
            "End one where the next begins, or give their sum a period of its own."
        )
    if (empty := table["after"] <= table["start"]).any():
        raise ValueError(
            f"In doses, a period of {example(empty)} does not stop after it starts. Give a "
            "single dose the length of time over which it acts."
        )
    if overlaps.any():
        notes.append(
            f"In doses, {overlaps.sum():,} period(s) overlap another with the same dose, such as "
            f"one of {example(overlaps)}. They were taken for renewals, and not added up."
        )
    begins = table.index[changed | (table["start"] > earlier["after"])].to_numpy()
    # Among renewals, the period that reaches furthest need not be the one that began last.
    furthest = table.index.to_series().where(table["after"] == reach["after"]).ffill()
    ends = furthest[reach["after"] < following].to_numpy(np.intp)
    subject, variable, _, dose = given
    return joined(
        [
            Measurements(subject[begins], variable[begins], start[begins], dose[begins]),
            Measurements(subject[ends], variable[ends], after[ends], np.zeros(len(ends))),
        ]
    )


def check_day_of_dose(
    changes: Measurements[Times], entries: Measurements[Times], ids: pd.Index
) -> None:
    """Refuse a dose that has only a date, on a day with a measurement that may have prompted it."""
    dated = changes.where(np.logical_and(changes.time.dated, changes.value != 0))
    if not len(dated.subject):
        return
    timed = entries.where(entries.time.wall != day_of(entries.time.wall))
    days = [pd.MultiIndex.from_arrays([e.subject, day_of(e.time.wall)]) for e in (dated, timed)]
    if (unclear := days[0].isin(days[1])).any():
        raise ValueError(
            f"A dose of {name_subject(ids, dated.subject[unclear].min())} has a plain date, and "
            "may be before or after a measurement of that day. If such measurements come first, "
            "give them as plain dates too; otherwise give the doses their time of day."
        )


def doses_in_force(
    doses: Doses,
    changes: Measurements[Floats],
    visits: Measurements[Floats],
    resolution: float,
    ids: pd.Index,
    notes: list[str],
) -> Measurements[Floats]:
    """Return each drug's dose from each of the `visits` on, and from each subject's time zero."""
    given = pd.DataFrame(changes._asdict()).drop_duplicates().sort_values("time", kind="stable")
    if (twice := given.duplicated(["subject", "variable", "time"])).any():
        row = given[twice].iloc[0]
        raise ValueError(
            f"The {name_subject(ids, int(row['subject']))} has two doses of "
            f"{list(doses.arms)[int(row['variable'])]!r} at time {row['time']:g}. Keep one."
        )
    given["visit"] = rounded(given["time"].to_numpy(), resolution)
    subject = np.append(visits.subject, np.arange(len(ids)))
    visit = np.append(rounded(visits.time, resolution), np.zeros(len(ids)))
    asked = pd.DataFrame({"subject": subject, "visit": visit}).drop_duplicates()
    asked = asked.sort_values("visit")
    parts = []
    for j, name in enumerate(doses.arms):
        own = given[given["variable"] == j]
        new = own[own["value"] != own.groupby("subject")["value"].shift()]
        brief = new.duplicated(["subject", "visit"]) & new["visit"].between(0, visit.max())
        if brief.any():
            notes.append(
                f"At this resolution, {brief.sum():,} dose(s) of {name!r} are too brief to show, "
                f"such as one of {name_subject(ids, new['subject'][brief].min())}."
            )
        found = pd.merge_asof(asked, own, on="visit", by="subject")
        dose = found["value"].to_numpy(na_value=np.nan if doses.stop is None else 0.0)
        parts.append(measured(found["subject"].to_numpy(), j, found["visit"].to_numpy(), dose))
    return joined(parts)


def drugs_of(like: Table | None, variables: list[str]) -> list[str]:
    """Return the drugs of an earlier X: whatever it has after time zero besides the `variables`."""
    cells = [] if like is None else [split_name(str(name)) for name in like.names]
    others = {fold(name) for name in ["time", *variables]}
    later = dict.fromkeys(name for name, visit in cells if (visit or 0) > 0)
    return [name for name in later if fold(name) not in others]
