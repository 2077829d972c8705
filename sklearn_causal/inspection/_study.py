"""A user's X and y, read for a comparison of two arms, with the rows in canonical order."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from .._baseline import Baseline, fit_baseline
from .._cohort.leaks import check_leaks
from .._cohort.order import sum_by_group
from .._cohort.schema import fit_schema, large_categories, read_cohort
from .._events import Events, check_no_marker_after_event, check_rows
from .._layout import Layout, outcome_cells, parse_layout, split_name, visit_times
from .._propensity import PropensityFit
from .._tabular.arms import choose_contrast, is_arm, list_arms, places_among, read_arms
from .._tabular.cells import distinct_text, read_labels
from .._tabular.frames import as_frame, check_same_length, take, text_labels
from .._tabular.groups import read_groups
from .._tabular.matching import empty_rows
from .._tabular.yes_no import named_outcome, read_yes_no
from .._typing import Floats, Indices, Mask
from .._validation import check_sample_weight
from .._validation.codes import refuse_outcome_codes
from ._frames import numbers
from ._survival.prompted import Marker, read_markers
from ._survival.targets import Question, event_targets, number_followed, read_question
from ._targets import Targets, at_visits, over_windows
from ._warn import warn

MIN_MEASURED = 10  # subjects in each arm; with fewer, the standard error is unreliable
MIN_GROUPS = 3  # groups in each arm, for the same reason
_MAX_ARMS = 50  # with more, all but the two compared are modelled as one


class Study(NamedTuple):
    """The subjects, the two arms and what to average."""

    index: pd.Index  # of X, in the user's order
    y: Any  # in the user's order, with labels as 0 and 1
    counted: dict[str, Any]  # the label that became 1, by outcome
    rows: Indices  # each subject's row in the user's tables
    known: pd.DataFrame  # the columns from time zero or before, the treatment among them
    treatment_index: int  # the treatment's column in X
    treatment_name: str
    arms: tuple[Any, Any]  # the treatment, then the baseline
    arm_numbers: Indices  # the arms' numbers in the propensity model
    in_arm: Mask  # (2, n)
    targets: Targets
    usable: Mask  # the targets that were measured often enough in both arms
    baseline: Baseline  # the cohort at time zero
    survey: Floats  # the sample weights, with a mean of 1
    events: Events | None = None
    markers: Sequence[
        Marker
    ] = ()  # beside events: the later measurements, which may prompt censoring

    @property
    def propensity(self) -> PropensityFit:
        """The built-in model of the arms, which is fitted unless the user gave their own."""
        return cast(PropensityFit, self.baseline.propensity)

    @property
    def covariates(self) -> pd.DataFrame:
        """What was known at time zero, without the treatment."""
        return self.known.drop(columns=self.treatment_name)

    @property
    def yes_no(self) -> Mask:
        """Which targets are 0 or 1 wherever they were measured."""
        values = self.targets.values
        return np.all(np.isnan(values) | (values == 0) | (values == 1), axis=0)

    def in_users_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table of the subjects the rows and the index of X."""
        return table.set_axis(self.rows).reindex(range(len(self.index))).set_axis(self.index)

    @property
    def usable_values(self) -> Floats:
        """The (n, n_targets) outcomes, with NaN throughout a target that is not usable."""
        return np.where(self.usable, self.targets.values, np.nan)


def _read_targets(
    frame: pd.DataFrame, layout: Layout, y: Floats, names: Any, windows: Any, in_arm: Mask
) -> Targets:
    for own in (layout.outcome_variable == k for k in range(len(layout.outcomes))):
        refuse_outcome_codes(y[:, own], np.array(names, dtype=object)[own])
    if windows is not None:
        times = visit_times(frame, layout.outcome_visit, layout.outcome_visit)
        return over_windows(layout, y, times, windows, in_arm)
    if (layout.outcome_time >= 0).any():
        raise ValueError(
            f"X has outcome times, such as {frame.columns[layout.outcome_time.max()]!r}, so a "
            "column of y is no fixed time. Say which times to average over, in their unit, as in "
            "windows=[(0, 400)]."
        )
    return at_visits(layout, y, names)


def _with_events(
    question: Question,
    frame: pd.DataFrame,
    layout: Layout,
    y: Floats,
    windows: Any,
    counted: Any,
    in_arm: Mask,
) -> Targets:
    if (table := question.markers) is None:
        return event_targets(question, None, [])
    times = visit_times(frame, layout.outcome_visit, layout.outcome_visit)
    check_no_marker_after_event(pd.DataFrame(y, columns=table.columns), times, question.events)
    markers = _read_targets(frame, layout, y, list(table), windows, in_arm)
    markers = markers._replace(rows=named_rows(markers.rows, list(table), counted))
    return event_targets(question, markers, layout.outcomes)


def _read_arms(
    given: pd.Series, treatment: Any, baseline: Any
) -> tuple[tuple[Any, Any], Mask, Floats]:
    """Return the two arms, a row for each that marks its subjects, and every subject's arm."""
    if (missing := distinct_text(given)[0] < 0).any():
        raise ValueError(
            f"The treatment {given.name!r} is missing for {missing.sum()} of {len(given)} "
            f"subjects, first at index {given.index[missing][0]}. Fill it in, or drop them."
        )
    if np.ndim(treatment) or np.ndim(baseline):
        raise ValueError("An average effect compares one treatment with one baseline for all.")
    found, ordered = read_arms(given)
    if len(found) < 2:
        raise ValueError(f"Every subject was given {found[0]!r}, so there is nothing to compare.")
    arms = choose_contrast(found, ordered, treatment, baseline)
    in_arm = np.stack([is_arm(given, arm) for arm in arms])
    for arm, count in zip(arms, in_arm.sum(axis=1), strict=True):
        if count < MIN_MEASURED:
            advice = " Group doses or rare arms into a few larger ones." * (len(found) > 2)
            raise ValueError(
                f"{count} of {len(given)} subjects were given {arm!r}, and an average effect "
                f"needs {MIN_MEASURED} in each arm. The treatments are {list_arms(found)}.{advice}"
            )
    places = places_among(given, found if len(found) <= _MAX_ARMS else list(arms))
    return arms, in_arm, np.unique(places, return_inverse=True)[1].astype(float)


def _check_groups(groups: Indices | None, in_arm: Mask, arms: tuple[Any, Any]) -> None:
    counts = np.count_nonzero(sum_by_group(in_arm.T, groups), axis=0)
    if counts.min() < MIN_GROUPS:
        raise ValueError(
            f"{arms[counts.argmin()]!r} was given in {counts.min()} group(s), and a standard error "
            f"needs {MIN_GROUPS} in each arm. Rows are grouped by groups=, or else by X's named "
            "index; if that is not the patient or the cluster, reset it."
        )


def count_measured(study: Study, members: Any = True) -> tuple[Indices, Mask]:
    """Count, as (2, n_targets), the members who were measured, and tell where they are enough."""
    in_arm, targets = study.in_arm & members, study.targets
    # A censored subject counts towards a risk, for as long as they were followed.
    measured = in_arm.T[..., None] & (~np.isnan(targets.values) | (targets.outcome < 0))[:, None]
    counts = measured.sum(axis=0)
    n_groups = np.count_nonzero(sum_by_group(measured, study.baseline.clusters), axis=0)
    enough = (counts.min(axis=0) >= MIN_MEASURED) & (n_groups.min(axis=0) >= MIN_GROUPS)
    if study.events is not None:
        followed = number_followed(study.events, in_arm, np.nan_to_num(targets.followed_until))
        enough &= followed.min(axis=0).round(6) >= MIN_MEASURED
    return counts, enough


def _usable(study: Study) -> Mask:
    """Tell which targets can be estimated, and warn of rows of the result that cannot."""
    (counts, usable), index, arms = count_measured(study), study.targets.rows.index, study.arms
    if (short := ~usable[: len(index)]).any():
        first, second = counts[:, short.argmax()]
        grouped = "" if study.baseline.clusters is None else f", from {MIN_GROUPS} groups"
        message = (
            f"No effect can be given for {short.sum()} of {len(index)} rows: each arm needs "
            f"{MIN_MEASURED} subjects with a measurement{grouped}, but {index[short][0]!r} has "
            f"{first} under {arms[0]!r} and {second} under {arms[1]!r}. Wider windows= pool visits."
        )
        if study.events is not None and min(first, second) >= MIN_MEASURED:
            message = (
                f"No effect can be given for {short.sum()} of {len(index)} rows, such as "
                f"{index[short][0]!r}: each arm needs {MIN_MEASURED} subjects{grouped} who could "
                "be followed for that long. Choose an earlier time."
            )
        if short.all():
            raise ValueError(message)
        warn(message)
    return usable


def labels_as_static(known: pd.DataFrame) -> pd.DataFrame:
    """Rename labels with a visit, such as 'stage@0', as static: they cannot be smoothed."""
    dated = [name for name in known if split_name(name)[1] is not None]
    text = [name for name in dated if not is_numeric_dtype(read_labels(known[name], None, []))]
    return known.rename(columns={name: name.replace("@", " at visit ") for name in text})


def named_rows(
    rows: pd.DataFrame, names: list[str] | None, counted: dict[str, Any]
) -> pd.DataFrame:
    """Give no time to an outcome that came without one, and say which label is counted."""
    undated = len(rows) == 1 if names is None else not any("@" in name for name in names)
    if undated and "time" in rows:
        rows = rows.assign(time=np.nan).set_axis(names or ["y"])
    labels = {name: named_outcome(name, counted) for name in counted}
    index = [
        label.replace(name, labels.get(name, name), 1) for label, name in rows["outcome"].items()
    ]
    return rows.assign(outcome=[labels.get(name, name) for name in rows["outcome"]]).set_axis(index)


class Tables(NamedTuple):
    """X and y with matching rows, and which of these rows are subjects."""

    frame: pd.DataFrame  # X
    y: Any  # with labels as 0 and 1
    outcomes: pd.DataFrame  # the same, as a frame
    cells: list[tuple[str, float]]  # the variable and the visit of each of its columns
    counted: dict[str, Any]  # the label that became 1, by outcome
    rows: Indices
    survey: Floats  # of those rows
    groups: Indices | None  # likewise

    @property
    def names(self) -> list[str]:
        """The names of y's columns."""
        return text_labels(self.y) or [f"{outcome}@{visit:g}" for outcome, visit in self.cells]


def read_tables(
    X: Any, y: Any, *, groups: Any, sample_weight: Any, pos_label: Any, measured: Any = None
) -> Tables:
    """Read the arguments that do not depend on what is compared. Their rows are matched.

    If y holds events, the table ``measured`` is read in its place.
    """
    frame = as_frame(X)
    rows = np.delete(np.arange(len(frame)), empty_rows(frame, y))
    y = y if measured is None else measured.set_axis(frame.index)
    spelled = as_frame(y, "y")
    check_same_length(X, y)
    cells = outcome_cells(text_labels(y), spelled.shape[1])
    outcomes, counted = read_yes_no(spelled, [outcome for outcome, _ in cells], pos_label)
    if counted:
        y = outcomes if text_labels(y) else outcomes.to_numpy()

    if np.shape(sample_weight) == (len(frame),):
        sample_weight = take(sample_weight, rows)
    survey = check_sample_weight(sample_weight, len(rows))
    rows, survey = rows[survey > 0], survey[survey > 0]  # a row without weight is no subject either
    groups = read_groups(X, groups, np.bincount(rows, minlength=len(frame)) > 0)
    return Tables(frame, y, outcomes, cells, counted, rows, survey, groups)


def read_study(
    X: Any,
    y: Any,
    column: Any,
    contrast: tuple[Any, Any],
    *,
    windows: Any = None,
    times: Any = None,
    truncation: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    with_propensity: bool = True,
) -> Study:
    """Check the tables, whose rows are matched, and fit the propensity."""
    question, as_given = read_question(X, y, times, truncation, windows), y
    options = {"groups": groups, "sample_weight": sample_weight, "pos_label": pos_label}
    tables = read_tables(X, y, **options, measured=question and question.measured)
    frame, y, outcomes, cells, counted, rows, survey, groups = tables
    layout = parse_layout(list(frame), cells, "treatment" if column is None else column)
    if layout.treatment < 0:
        raise ValueError("X has no column 'treatment'. Name the right one with treatment_column=.")
    values, name = numbers(outcomes), frame.columns[layout.treatment]
    arms, in_arm, given = _read_arms(frame[name].iloc[rows], *contrast)
    _check_groups(groups, in_arm, arms)
    by_row = np.zeros((2, len(frame)), dtype=bool)
    by_row[:, rows] = in_arm
    if question:
        targets = _with_events(question, frame, layout, values, windows, counted, by_row)
        fates = np.column_stack([question.events.duration, question.events.cause])
    else:
        targets, fates = (
            _read_targets(frame, layout, values, tables.names, windows, by_row),
            values[:, :0],
        )
        targets = targets._replace(rows=named_rows(targets.rows, text_labels(y), counted))

    # The treatment may affect when later visits take place, so their times are not adjusted for.
    known = frame[[c for c in frame if c == name or (split_name(c)[1] or 0) <= 0]].iloc[rows]
    table = labels_as_static(known.drop(columns=name))
    schema = fit_schema(table, y, outcomes, None)
    events = question.events.take(rows) if question else None
    measured = outcomes[[]] if question and question.markers is None else outcomes
    if events is not None:
        check_rows(table, events, groups)
    check_leaks(schema, table, measured.iloc[rows], groups, events)
    by_name = np.lexsort([layout.outcome_visit, layout.outcome_rank[layout.outcome_variable]])
    baseline = fit_baseline(
        read_cohort(schema, table)[0],
        given,
        np.hstack([fates, values[:, by_name], targets.values])[rows],
        is_dose=False,
        categories=large_categories(schema),
        groups=groups,
        with_propensity=with_propensity,
    )
    order = baseline.order
    study = Study(
        index=frame.index,
        y=as_given if question else y,
        counted=counted,
        rows=rows[order],
        known=known.iloc[order],
        treatment_index=layout.treatment,
        treatment_name=name,
        arms=arms,
        arm_numbers=given[in_arm.argmax(axis=1)].astype(np.intp),
        in_arm=in_arm[:, order],
        targets=targets.take(rows[order]),
        usable=np.ones(len(targets.outcome), dtype=bool),
        baseline=baseline,
        survey=survey[order] / survey.mean(),
    )
    if question:
        markers = read_markers(
            question.later.iloc[rows], frame.iloc[rows], question.events.take(rows)
        )
        study = study._replace(
            events=question.events.take(study.rows),
            markers=[marker.take(order) for marker in markers],
        )
    return study._replace(usable=_usable(study))
