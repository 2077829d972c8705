"""From a schedule table to arrays on one axis of visits, which runs through time zero.

At each visit the variables are measured first. Then a dose is chosen, which holds until the next.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._cohort.leaks import check_leaks
from .._cohort.schema import Schema, fit_schema, gather, median_times, read_cohort, read_outcomes
from .._layout import TIME, column_name, is_time_column, split_name
from .._parts import part
from .._typing import Floats, Indices, Mask
from .drugs import Drug, drug_columns, fit_drug


@part
class Timetable:
    """How to read a schedule table like the training one."""

    schema: Schema  # of X without the drugs' columns
    drugs: list[Drug]
    variables: list[str]  # of X and of y, sorted
    visits: Floats  # the numbers of all visits up to y's last, ascending, 0 among them
    time_columns: Indices  # for each visit, a column of X or -1
    usual_times: Floats  # for each visit
    y_visit: Indices  # for each column of y: its place in ``visits`` ...
    y_variable: Indices  # ... and in ``variables``

    @property
    def zero(self) -> int:
        """The place of visit 0."""
        return int(np.searchsorted(self.visits, 0))

    @property
    def decisions(self) -> range:
        """The places of the visits at which a plan chooses: from visit 0 to the last but one."""
        return range(self.zero, len(self.visits) - 1)

    @property
    def in_y(self) -> Mask:
        """Tell, as (visits, variables), which cells are a column of y."""
        cells = np.zeros((len(self.visits), len(self.variables)), dtype=bool)
        cells[self.y_visit, self.y_variable] = True
        return cells


class Records(NamedTuple):
    """Subjects' visits in order."""

    static: Floats  # (n, static columns), categories one-hot; NaN where blank
    times: Floats  # (n, visits): ascending, with blanks filled in
    values: Floats  # (n, visits, variables): NaN where not measured
    # (n, visits, drugs): the code in force from each visit to the next. It is NaN only where
    # unknown, which is before a drug's first column, or before a subject's first arm.
    given: Floats
    static_table: pd.DataFrame  # the static columns as the user gave them

    def take(self, rows: slice | Indices) -> "Records":
        """Select subjects."""
        static, times, values, given = (array[rows] for array in self[:-1])
        return Records(static, times, values, given, self.static_table.iloc[rows])

    @property
    def last_seen(self) -> Indices:
        """The place of each subject's last visit with a measurement, or -1."""
        measured = ~np.isnan(self.values).all(2)
        return np.max(measured * np.arange(1, measured.shape[1] + 1), axis=1) - 1


def carried(values: Floats) -> Floats:
    """Fill the blanks of (n, visits, ...) with the last value before them."""
    filled = values.copy()
    for j in range(1, filled.shape[1]):
        np.copyto(filled[:, j], filled[:, j - 1], where=np.isnan(filled[:, j]))
    return filled


def has_schedule(names: list[str], treatment_column: Any) -> bool:
    """Tell whether X, with these column names, has the treatment at visits."""
    wanted = {str(name).lower() for name in np.ravel(treatment_column)}
    return any(v is not None and name.lower() in wanted for name, v in map(split_name, names))


def _without(X: pd.DataFrame, drugs: list[Drug]) -> pd.DataFrame:
    return X.drop(columns=[X.columns[j] for drug in drugs for j in drug.columns])


def _stated_times(X: pd.DataFrame, columns: Indices, visits: Floats) -> Floats:
    """Return the times in X. A visit without a column is at its number; a blank visit 0 at 0."""
    times = np.where(columns < 0, visits, gather(X, columns))
    times[:, visits == 0] = np.nan_to_num(times[:, visits == 0])
    latest = carried(times)
    if (early := times[:, 1:] < latest[:, :-1]).any():
        row, j = np.argwhere(early)[0]
        raise ValueError(
            f"Row {row} has visit {visits[j + 1]:g} at time {times[row, j + 1]:g}, before an "
            f"earlier visit at time {latest[row, j]:g}. Number the visits in order of time. If X "
            f"has times, give them for every visit, as in {column_name(TIME, visits[j + 1])!r}."
        )
    return times


def _usual_times(times: Floats, columns: Indices, visits: Floats) -> Floats:
    """Add up the median gaps, since the median times of a thinning cohort need not ascend."""
    gaps = pd.DataFrame(np.diff(times)).median().to_numpy()
    gaps = np.where(np.isnan(gaps), np.diff(median_times(times, columns, visits)), gaps)
    gaps = np.where(gaps > 0, gaps, gaps[gaps > 0].min(initial=gaps.max() or 1.0))
    usual = np.append(0, np.abs(gaps).cumsum())
    return usual - usual[visits == 0]


def _filled_times(times: Floats, usual: Floats) -> Floats:
    """Put an undated visit in proportion between its dated neighbours, or the usual gap away."""
    if not (blank := np.isnan(times)).any():
        return times
    pairs = np.dstack([times, np.where(blank, np.nan, usual)])
    before, after = carried(pairs), carried(pairs[:, ::-1])[:, ::-1]
    start, usual_start = np.moveaxis(np.where(np.isnan(before), after, before), 2, 0)
    span, usual_span = np.moveaxis(after - before, 2, 0)
    pace = np.divide(span, usual_span, out=np.ones_like(span), where=usual_span > 0)
    return start + pace * (usual - usual_start)


def fit_timetable(
    X: pd.DataFrame, y: Any, y_frame: pd.DataFrame, treatment_column: Any = "treatment"
) -> Timetable:
    """Find the drugs, the variables and the visits.

    ``X`` and ``y_frame`` are results of ``as_frame``, and ``y`` is the user's own.
    """
    names = list(X.columns)
    found = drug_columns(names, treatment_column)
    for name, (variable, visit) in zip(names, map(split_name, names), strict=True):
        if (visit or 0) > 0 and variable not in (TIME, *found):
            raise ValueError(
                f"The column {name!r} of X was measured after time zero, where the treatment can "
                "move it, so it would leak the outcome. Move it to y; or, if it is a treatment, "
                f"name {variable!r} in treatment_column."
            )
    drugs = [fit_drug(name, columns, X) for name, columns in found.items()]
    rest = _without(X, drugs)
    schema = fit_schema(rest, y, y_frame, None)
    if drugs:
        check_leaks(schema, rest, y_frame)
    read_outcomes(schema, y_frame)  # refuses an empty variable, and codes such as 999
    layout = schema.layout
    if both := sorted(set(found) & set(layout.outcomes)):
        raise ValueError(f"y has the treatment {both[0]!r}. Its columns all belong in X.")
    every = np.concatenate([[0], layout.visits, layout.outcome_visit, *(d.visits for d in drugs)])
    visits = np.unique(every[every <= layout.outcome_visit.max()])
    dated = {split_name(name)[1]: j for j, name in enumerate(names) if is_time_column(name)}
    time_columns = np.array([dated.get(visit, -1) for visit in visits], dtype=np.intp)
    variables = sorted({*layout.variables, *layout.outcomes})
    return Timetable(
        schema=schema,
        drugs=drugs,
        variables=variables,
        visits=visits,
        time_columns=time_columns,
        usual_times=_usual_times(_stated_times(X, time_columns, visits), time_columns, visits),
        y_visit=np.searchsorted(visits, layout.outcome_visit),
        y_variable=np.array([variables.index(layout.outcomes[k]) for k in layout.outcome_variable]),
    )


def _in_force(drug: Drug, X: pd.DataFrame, visits: Floats) -> Floats:
    """Return a drug's code at each visit. Until a subject's first entry, it has not started."""
    codes = np.full((len(X), len(visits)), np.nan)
    for visit, j in zip(drug.visits, drug.columns, strict=True):
        if visit <= visits[-1]:
            codes[:, np.searchsorted(visits, visit)] = drug.encode(X.iloc[:, j])
    codes = carried(codes)
    return np.where(np.isnan(codes) & (visits >= min(drug.visits[0], 0)), drug.untreated, codes)


def read_records(timetable: Timetable, X: pd.DataFrame, y: pd.DataFrame | None = None) -> Records:
    """Return the subjects as arrays. X and y have the columns seen in fit, in that order."""
    layout, visits, rest = timetable.schema.layout, timetable.visits, _without(X, timetable.drugs)
    cohort = read_cohort(timetable.schema, rest)[0]
    values = np.full((len(X), len(visits), len(timetable.variables)), np.nan)
    places = np.array([timetable.variables.index(name) for name in layout.variables], np.intp)
    values[:, np.searchsorted(visits, layout.visits)[:, None], places] = cohort.values
    if y is not None:
        values[:, timetable.y_visit, timetable.y_variable] = gather(y, np.arange(y.shape[1]))
    given = np.empty((len(X), len(visits), len(timetable.drugs)))
    for d, drug in enumerate(timetable.drugs):
        given[..., d] = _in_force(drug, X, visits)
    times = _filled_times(_stated_times(X, timetable.time_columns, visits), timetable.usual_times)
    records = Records(cohort.static_columns, times, values, given, rest.iloc[:, layout.static])
    unknown = np.isnan(given[:, timetable.zero]) & (records.last_seen > timetable.zero)[:, None]
    if unknown.any():
        row, d = np.argwhere(unknown)[0]
        name = column_name(timetable.drugs[d].name, 0)
        raise ValueError(
            f"{name!r} is blank for {unknown[:, d].sum()} subject(s) with later measurements, the "
            f"first in row {row}, and there is no earlier treatment to continue. Fill it in; no "
            "treatment is a dose of 0, or an arm of its own."
        )
    return records
