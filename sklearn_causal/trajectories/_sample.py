"""The training subjects: from the user's tables to arrays."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._baseline import Baseline, fit_baseline
from .._cohort.covariates import Covariates
from .._cohort.features import Cohort
from .._cohort.leaks import find_leak
from .._cohort.leaving import refuse_unmarked_visits
from .._cohort.order import renumbered, sum_by_group
from .._cohort.schema import (
    Schema,
    check_guessed_times,
    large_categories,
    read_cohort,
    read_outcomes,
)
from .._families import Family, detect_family, families_asked
from .._regression import Term
from .._tabular.cells import distinct_text
from .._tabular.frames import text_labels
from .._tabular.groups import read_groups
from .._typing import Floats, Indices
from ._treatments import NoTreatment, Treatment, infer_treatment

FIRST_ROWS = 3_000  # of a sample; stages whose cost grows fast with the subjects read only these
MIN_SUBJECTS = 4
_CLOSE = 0.5  # the correlation from which a variable stands in for an outcome's own history


class Study(NamedTuple):
    """The user's data, checked and in the order of ``baseline``."""

    baseline: Baseline
    treatment: Treatment
    given: Floats  # (n,)
    y: Floats  # (n, visits, outcomes), with the outcomes sorted by name; NaN where not measured
    times: Floats  # (n, visits)
    own_history: list[int]  # each outcome's place among the history's variables, or -1
    families: list[Family]
    leak: str | None  # why no treatment can be asked for, if a column of X gives y away


class Sample(NamedTuple):
    """Subjects with an outcome, as every stage of the fit takes them."""

    cohort: Cohort
    covariates: Covariates
    score: Floats  # (n, scores): the balancing score
    given: Floats  # (n,)
    y: Floats  # (n, visits, outcomes), on the likelihood's scale
    positions: Floats  # (n, visits): the visits' times on the grid, from 0 to 1
    groups: Indices | None  # each row's patient, if any patient has several
    treatment_terms: list[Term]  # those that the propensity model chose

    def take(self, rows: slice | Indices) -> "Sample":
        """Select subjects."""
        return self._replace(
            cohort=self.cohort.take(rows),
            covariates=self.covariates.take(rows),
            groups=renumbered(self.groups, rows),
            **{name: getattr(self, name)[rows] for name in ("score", "given", "y", "positions")},
        )


def subject_means(y: Floats) -> Floats:
    """Average (n, visits, outcomes) over each subject's measured visits, less each visit's mean."""
    cells = np.ma.masked_invalid(y)
    return (cells - cells.mean(axis=0)).mean(axis=1).filled(np.nan)


def last_value_slopes(sample: Sample, own_history: list[int]) -> Floats:
    """Return, as (variables, outcomes), each outcome's correlation with its own latest value.

    The other entries are 0. An outcome whose name is not in X, as when y is an array, takes the
    variable that it follows most closely, if it follows any.
    """
    n_static, n_variables = sample.cohort.static.shape[1], sample.cohort.values.shape[2]
    if not n_variables:
        return np.empty((0, len(own_history)))
    curves = sample.covariates.summary[:, n_static:]
    latest = curves.reshape(len(curves), n_variables, -1)[..., -1]
    counts = np.sum(~np.isnan(sample.y), axis=1)
    norm = np.sqrt(latest.T**2 @ counts * counts.sum(0) + 1e-12)
    correlation = latest.T @ np.nansum(sample.y, axis=1) / norm
    closest = np.where(np.abs(correlation).max(0) > _CLOSE, np.abs(correlation).argmax(0), -1)
    chosen = np.where(np.less(own_history, 0), closest, own_history)
    return correlation * (np.arange(n_variables)[:, None] == chosen)


def check_arms_measured(treatment: Treatment, given: Floats, y: Floats, names: list[str]) -> None:
    """Refuse an outcome that one of the arms never had measured."""
    for index, arm in enumerate(treatment.arms or []):
        if (empty := np.isnan(y[given == index]).all((0, 1))).any():
            raise ValueError(
                f"The outcome {names[empty.argmax()]!r} was never measured under the arm {arm!r} "
                f"of {treatment.name!r}. Drop that arm's subjects, or that outcome."
            )


def read_study(
    schema: Schema,
    X: Any,
    table: pd.DataFrame,
    y: pd.DataFrame,
    groups: Any,
    family: Any = "gaussian",
) -> Study:
    """Read the subjects. ``table`` holds the cells of the user's ``X``, whose index may group."""
    layout, outcomes = schema.layout, read_outcomes(schema, y)
    refuse_unmarked_visits(
        text_labels(y) or [], ~np.isnan(outcomes[:, schema.y_visit, schema.y_outcome])
    )
    treated, column = layout.treatment >= 0, table.iloc[:, layout.treatment]
    measured = np.any(~np.isnan(outcomes), axis=(1, 2))
    # Subjects without an outcome still show who is given what.
    used = measured | (distinct_text(column)[0] >= 0) if treated else measured
    rows, patients = np.flatnonzero(used), read_groups(X, groups, used)
    if (count := np.count_nonzero(sum_by_group(measured[rows], patients))) < MIN_SUBJECTS:
        what = "sample(s)" if patients is None else "patient(s), by groups or X's named index"
        raise ValueError(
            f"y has a measured outcome for {count} {what}; at least {MIN_SUBJECTS} are needed."
        )
    if leak := find_leak(schema, table.iloc[rows], y.iloc[rows], patients) if treated else None:
        warnings.warn(f"{leak} This model will refuse to compare treatments.", stacklevel=4)
    names = sorted(layout.outcomes)
    asked = families_asked(family, names)
    families = list(map(detect_family, np.moveaxis(outcomes, 2, 0), asked, names))
    cohort, times = read_cohort(schema, table)
    check_guessed_times(schema, table, cohort, outcomes)
    treatment = infer_treatment(column) if treated else NoTreatment()
    given = treatment.read(column.iloc[rows])
    check_arms_measured(treatment, given, outcomes[rows], names)
    measured_at = np.where(np.isnan(outcomes).all(2), np.nan, times)
    baseline = fit_baseline(
        cohort.take(rows),
        given,
        np.dstack([outcomes, measured_at])[rows],
        is_dose=treatment.dose_range is not None,
        categories=large_categories(schema),
        groups=patients,
    )
    rows, given = rows[baseline.order], given[baseline.order]
    return Study(
        baseline, treatment, given, outcomes[rows], times[rows], layout.own_history, families, leak
    )
