"""The training subjects: from the user's tables to arrays."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from .._baseline import Baseline, fit_baseline
from .._cohort.leaks import check_leaks
from .._cohort.order import sum_by_group
from .._cohort.schema import (
    Schema,
    check_guessed_times,
    large_categories,
    read_cohort,
    read_outcomes,
)
from .._events import DURATION, EVENT, Events, check_rows, within_follow_up
from .._events.outcome import is_structured
from .._layout import visit_times
from .._regression.terms import normal_score
from .._tabular.frames import as_frame, is_table
from .._tabular.groups import read_groups
from .._typing import Floats
from ..trajectories._sample import MIN_SUBJECTS, check_arms_measured
from ..trajectories._treatments import NoTreatment, Treatment, infer_treatment

_STATUS_CODES = 1, 2, 3  # as in R's 1 for censored, 2 for the event and 3 for a competing one
_SMALL = 150  # rows


class Study(NamedTuple):
    """The user's data, checked and in the order of ``baseline``."""

    baseline: Baseline
    treatment: Treatment
    given: Floats  # (n,)
    events: Events
    markers: Floats  # (n, visits, markers), as normal scores; NaN where not measured
    times: Floats  # (n, visits)
    own_history: list[int]  # each marker's place among the history's variables, or -1


def with_event_column(y: Any, *, has_treatment: bool, has_names: bool) -> Any:
    """Turn a plain vector into durations that all ended in the event, and leave any other y.

    scikit-learn's checks fit every regressor to a vector, some of them to class labels. So a vector
    passes where X is like theirs: without a treatment and, for labels, small and without names.
    """
    if is_table(y) or is_structured(y) or np.asarray(y).shape[1:] not in ((), (1,)):
        return y
    advice = f"Give a table with the columns {EVENT!r} and {DURATION!r}."
    if has_treatment:
        raise ValueError(f"y is a plain vector, which does not say who was censored. {advice}")
    duration = as_frame(column_or_1d(y, warn=True), "y", float).iloc[:, 0]
    if not (duration > 0).all():
        raise ValueError(
            "Input y contains NaN, zero or a negative number, so it is no vector of durations. "
            + advice
        )
    is_named, has_codes = getattr(y, "name", None), duration.isin(_STATUS_CODES).all()
    is_study = is_named or len(duration) > _SMALL
    if (is_study and duration.nunique() <= 2) or ((is_study or has_names) and has_codes):
        raise ValueError(
            f"y has only the values {np.unique(duration).tolist()}, so it is a status and no "
            f"vector of durations. {advice}"
        )
    warnings.warn(
        "y is a plain vector, so it is read as durations that all ended in the event. If any "
        f"subject was censored, give a table with the columns {EVENT!r} and {DURATION!r}.",
        stacklevel=2,
    )
    return pd.DataFrame({EVENT: 1, DURATION: duration}).to_records(index=False)


def without_later_times(schema: Schema) -> Schema:
    """Return the schema for prediction. Later visits stop at the event, and would give it away."""
    unread = np.full_like(schema.layout.outcome_time, -1)
    return replace(schema, layout=replace(schema.layout, outcome_time=unread))


def _read_markers(schema: Schema, X: pd.DataFrame, y: pd.DataFrame, events: Events) -> Floats:
    """Return normal scores: markers only serve the hazard, so their skew and units do not count."""
    if not y.shape[1]:
        return np.empty((len(y), 0, 0))
    times = visit_times(X, schema.layout.outcome_visit, schema.layout.outcome_visit)
    markers = read_outcomes(schema, within_follow_up(y, times, events))
    for values in np.moveaxis(markers, 2, 0):
        seen = ~np.isnan(values)
        values[seen] = np.interp(values[seen], *normal_score(0, np.sort(values[seen]))[1:])
    return markers


def read_study(
    schema: Schema, X: Any, table: pd.DataFrame, events: Events, y: pd.DataFrame, groups: Any
) -> Study:
    """Read the subjects. ``table`` holds the cells of the user's ``X``, and ``y`` the markers."""
    everyone = np.ones(len(table), dtype=bool)
    patients = read_groups(X, groups, everyone)
    if (count := len(sum_by_group(everyone, patients))) < MIN_SUBJECTS:
        what = "sample(s)" if patients is None else "patient(s), by groups or X's named index"
        raise ValueError(f"X has {count} {what}; at least {MIN_SUBJECTS} are needed.")
    check_rows(table, events, patients)
    if hasattr(X, "columns") or schema.layout.treatment >= 0:
        check_leaks(schema, table, y, patients, events)
    cohort, times = read_cohort(schema, table)
    markers = _read_markers(schema, table, y, events)
    check_guessed_times(schema, table, cohort, markers)
    column = table.iloc[:, schema.layout.treatment]
    treatment = infer_treatment(column) if schema.layout.treatment >= 0 else NoTreatment()
    given = treatment.read(column)
    check_arms_measured(treatment, given, markers, sorted(schema.layout.outcomes))
    baseline = fit_baseline(
        cohort,
        given,
        np.column_stack([events.duration, events.cause, markers.reshape(len(table), -1)]),
        is_dose=treatment.dose_range is not None,
        categories=large_categories(schema),
        groups=patients,
    )
    rows, own = baseline.order, schema.layout.own_history
    return Study(
        baseline, treatment, given[rows], events.take(rows), markers[rows], times[rows], own
    )
