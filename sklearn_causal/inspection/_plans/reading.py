"""A schedule table and two plans, as arrays with the subjects in canonical order."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._baseline import fit_baseline
from ..._cohort.features import Cohort
from ..._cohort.schema import large_categories, read_cohort
from ..._layout import split_name
from ..._schedule import (
    Records,
    Timetable,
    check_different_plans,
    check_drivers_are_followed,
    fit_timetable,
    has_schedule,
    read_plan,
    read_records,
)
from ..._schedule.drugs import drug_columns
from ..._tabular.arms import fill_contrast
from ..._tabular.frames import text_labels
from ..._typing import Floats, Indices
from .._study import MIN_MEASURED, Study, Tables, labels_as_static, named_rows, read_tables
from .._targets import at_visits
from .history import Decisions, describe_record
from .names import name_plans

_MAX_OPTIONS = 20
_USE_A_MODEL = (
    "Weighting needs subjects who had exactly what a plan asks for. Cut the doses into a few arms, "
    "or forecast the plans with ScheduleRegressor, which relies on its model alone."
)


class Course(NamedTuple):
    """A cohort's follow-up. The arms of its study are those who kept to each plan to the end."""

    study: Study
    data: Decisions
    cells: Indices  # (targets, 2): the step and the outcome of each column of y
    times: Floats  # (n, steps): when the visit at the end of each step fell
    visits: Floats  # the numbers of the visits from time zero on


def asks_for_plans(X: Any, column: Any, contrast: tuple[Any, Any]) -> bool:
    """Tell whether the treatment changes over time, in X or in the question."""
    if isinstance(column, list | tuple) or any(
        callable(plan) or isinstance(plan, Mapping) for plan in contrast
    ):
        return True
    names, column = text_labels(X) or [], "treatment" if column is None else column
    if column in names:  # columns of that name up to time zero are then its history
        names = [name for name in names if (split_name(name)[1] or 0) > 0]
    return has_schedule(names, column)


def check_options(population: str, windows: Any, of_events: bool) -> None:
    """Refuse the arguments of an analysis that have no meaning for plans."""
    if of_events:
        raise ValueError(
            "Plans are compared on measurements at visits, so events, times= and truncation= need "
            "a single treatment decision: give the treatment at time zero, without a visit."
        )
    if population != "all":
        raise ValueError(
            f"population={population!r} is defined by a single treatment decision, so plans are "
            "compared in all subjects. For some of them, use summary(by=), or select their rows."
        )
    if windows is not None:
        raise ValueError(
            "Plans are compared visit by visit, so windows= has no meaning. For fixed times, put "
            "the visits on a regular grid with pivot_visits."
        )


def _check_dated(tables: Tables, last: float) -> None:
    """Refuse a y without visits that may be the end of a schedule, rather than its start."""
    named = any("@" in name for name in text_labels(tables.y) or [])
    visits = max(visit for _, visit in tables.cells)
    if not named and last > (visits if visits > 1 else 0):
        raise ValueError(
            f"X has treatments up to visit {last:g}, but y does not say when it was measured. Name "
            f"each column with its visit, as in 'outcome@{last + 1:g}'."
        )


def _check_same_for_all(plan: Any, drugs: list[str], n: int) -> None:
    """Refuse a plan that could have been copied from what each subject was later given."""
    if isinstance(plan, Mapping):
        if any(isinstance(key, str) for key in plan) and (left := set(drugs) - set(plan)):
            raise ValueError(
                f"The plan leaves out {min(left)!r}. Say what to give of each drug; or move that "
                "one's later columns to y, which leaves it to usual care."
            )
        for part in plan.values():
            _check_same_for_all(part, drugs, n)
    elif plan is None:
        raise ValueError(
            "Say which two plans to compare, with treatment= and baseline=: each an arm or a dose, "
            "a schedule such as {0: 0, 3: 20}, or a rule."
        )
    elif not callable(plan) and np.shape(plan)[:1] == (n,):
        raise ValueError(
            "An average effect compares one plan with one baseline for all. To let the treatment "
            "differ between subjects, write it as a rule, such as lambda now: now['age'] > 65."
        )


def _describe(timetable: Timetable, codes: Floats) -> str:
    labels = [drug.decode(codes[[d]]).tolist()[0] for d, drug in enumerate(timetable.drugs)]
    return ", ".join(
        f"{drug.name} = {label:{'' if isinstance(label, str) else 'g'}}"
        for drug, label in zip(timetable.drugs, labels, strict=True)
    )


def _places(codes: Floats, options: Floats) -> Indices:
    """Return the number of each (..., drugs) treatment among the options, or -1."""
    places = np.full(codes.shape[:-1], -1)
    for k, option in enumerate(options):
        places[np.isclose(codes, option, rtol=1e-6, atol=0).all(axis=-1)] = k
    return places


def _find_options(timetable: Timetable, planned: Floats, given: Floats) -> Floats:
    """List the treatments that the plans ask for, each of which some subjects must have had."""
    options = np.unique(planned, axis=0)
    if len(options) <= 10 * _MAX_OPTIONS:  # merge those that differ by rounding alone
        options = options[np.unique(_places(options, options))]
    if len(options) > _MAX_OPTIONS:
        raise ValueError(f"The plans ask for {len(options):,} different doses. {_USE_A_MODEL}")
    places, asked = _places(given, options), _places(planned, options)
    for k, option in enumerate(options):
        count = np.sum(places == k)
        # A rule may call for a rare treatment in rare cases. That only counts against overlap.
        if count < MIN_MEASURED and np.mean(asked == k) > 0.01:
            raise ValueError(
                f"A plan asks for {_describe(timetable, option)}, which was given at {count} of "
                f"{len(given):,} visits. {_USE_A_MODEL}"
            )
    return options


def _as_numbers(timetable: Timetable, codes: Floats, options: Floats) -> Floats:
    """Return the doses, flags for arms, and flags for the options if these do not tell them."""
    parts = [
        drug.indicators(codes[..., d])[..., int(len(drug.arms or []) == 2) :]
        for d, drug in enumerate(timetable.drugs)
    ]
    if len(parts) > 1 or timetable.drugs[0].arms is None:
        parts.append(_places(codes, options)[..., None] == np.arange(len(options)))
    return np.concatenate(parts, axis=-1, dtype=float)


def _decisions(timetable: Timetable, records: Records, planned: Floats, **cohort: Any) -> Decisions:
    steps, zero = np.array(timetable.decisions), timetable.zero
    present = np.maximum(records.last_seen, zero)[:, None] >= steps
    given = records.given[:, steps]
    options = _find_options(
        timetable, planned[:, present].reshape(-1, given.shape[-1]), given[present]
    )
    in_force = np.roll(records.given, 1, axis=1)
    in_force[:, 0] = np.nan
    unknown = np.isnan(in_force.sum(axis=-1))
    past = np.where(unknown[..., None], np.nan, _as_numbers(timetable, in_force, options))
    values = records.values[..., timetable.in_y.any(axis=0)]
    latest, earlier = describe_record(values[:, :-1], past[:, :-1], records.times[:, :-1], zero)
    doses = _as_numbers(timetable, given, options)
    unit = np.ptp(doses[present], axis=0) + (np.ptp(doses[present], axis=0) == 0)
    return Decisions(
        latest=latest,
        earlier=earlier,
        doses=doses / unit,
        options=_as_numbers(timetable, options, options) / unit,
        before=np.where(unknown, -2, _places(in_force, options))[:, steps],
        given=_places(given, options),
        planned=_places(planned, options).clip(0),  # it is -1 only after dropout
        present=present,
        outcomes=values[:, zero + 1 :],
        **cohort,
    )


def _not_followed(timetable: Timetable, cohort: Cohort) -> Cohort:
    """Leave out the variables of y, whose history is described anew at each visit."""
    layout, static = timetable.schema.layout, cohort.static_columns
    kept = ~np.isin(layout.variables, layout.outcomes)
    counts = cohort.static[:, static.shape[1] :][:, kept]
    return Cohort(np.hstack([static, counts]), cohort.values[..., kept], cohort.times)


def read_course(X: Any, y: Any, column: Any, contrast: tuple[Any, Any], **arguments: Any) -> Course:
    """Check the tables and the plans. ``arguments`` are those of :func:`read_tables`."""
    tables = read_tables(X, y, **arguments)
    frame, column = tables.frame, "treatment" if column is None else column
    found = drug_columns(list(frame), column)
    if not found:
        raise ValueError("X has no column 'treatment@0'. Name the drug with treatment_column=.")
    drugs, in_x = list(found), [frame.columns[j] for own in found.values() for j in own.values()]
    _check_dated(tables, max(max(own) for own in found.values()))
    column, others = drugs, labels_as_static(frame.drop(columns=in_x))
    frame = pd.concat([others, frame[in_x]], axis=1)
    timetable = fit_timetable(frame, tables.y, tables.outcomes, column)
    rows, survey, groups = tables.rows, tables.survey, tables.groups
    records = read_records(timetable, frame, tables.outcomes).take(rows)
    check_drivers_are_followed(timetable, records)
    if (
        len(drugs) == 1
        and (drug := timetable.drugs[0]).arms
        and all(plan is None or np.isscalar(plan) for plan in contrast)
    ):
        contrast = fill_contrast(drug.arms, drug.ordered, *contrast)
    for plan in contrast:
        _check_same_for_all(plan, drugs, len(frame))
    check_different_plans(*contrast)
    planned = np.stack([read_plan(plan, timetable, records).along_records() for plan in contrast])
    if np.array_equal(*planned):
        raise ValueError(
            "The two plans ask for the same treatment at every visit of every subject."
        )

    baseline = fit_baseline(
        _not_followed(timetable, read_cohort(timetable.schema, others.iloc[rows])[0]),
        records.given[:, timetable.zero, 0],
        np.concatenate([records.values, records.given], axis=-1),
        is_dose=False,
        categories=large_categories(timetable.schema),
        groups=groups,
        with_propensity=False,
    )
    order = baseline.order
    data = _decisions(
        timetable,
        records.take(order),
        planned[:, order],
        static=baseline.covariates.table,
        categories=baseline.categories,
        groups=baseline.groups,
        survey=survey[order] / survey.mean(),
    )
    outcome = np.unique(timetable.y_variable, return_inverse=True)[1]
    cells = np.column_stack([timetable.y_visit - timetable.zero - 1, outcome])
    targets = at_visits(
        timetable.schema.layout, data.outcomes[:, cells[:, 0], cells[:, 1]], tables.names
    )
    labels = targets.rows.assign(time=timetable.usual_times[timetable.y_visit])
    usable = np.sum(~np.isnan(targets.values), axis=0) >= MIN_MEASURED
    if not usable.any():
        raise ValueError(f"No column of y was measured in {MIN_MEASURED} subjects.")
    # The treatment at visit 0 is part of the plan. Those before it are covariates.
    visits = {name: split_name(name)[1] or 0 for name in tables.frame}
    later = [name for name, visit in visits.items() if visit > 0 or (name in in_x and not visit)]
    known = tables.frame.drop(columns=later).assign(**{drugs[0]: np.nan})
    study = Study(
        index=frame.index,
        y=tables.y,
        counted=tables.counted,
        rows=rows[order],
        known=known.iloc[rows[order]],
        treatment_index=-1,
        treatment_name=drugs[0],
        arms=tuple(name_plans(contrast)),
        arm_numbers=np.arange(2),
        in_arm=data.kept[..., cells[usable, 0].max()],
        targets=targets._replace(rows=named_rows(labels, text_labels(tables.y), tables.counted)),
        usable=usable,
        baseline=baseline,
        survey=data.survey,
    )
    return Course(
        study,
        data,
        cells,
        records.times[order, timetable.zero + 1 :],
        timetable.visits[timetable.zero :],
    )
