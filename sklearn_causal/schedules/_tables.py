"""Checks of what a user passes, beyond the schedule table itself."""

from typing import Any

import numpy as np
import pandas as pd

from .._layout import column_name
from .._schedule import Records, Timetable, check_different_plans
from .._tabular.arms import fill_contrast
from .._tabular.frames import as_frame, check_same_length, text_labels
from .._tabular.groups import read_groups
from .._tabular.matching import match_rows
from .._typing import Indices
from .._validation.codes import far_codes, is_usual_code

_MIN_SUBJECTS = 4


def training_rows(
    timetable: Timetable, records: Records, X: Any, groups: Any
) -> tuple[Records, Indices | None]:
    """Return the subjects who teach anything, by a measurement after their first visit."""
    used = np.any(~np.isnan(records.values[:, 1:, timetable.in_y.any(0)]), axis=(1, 2))
    patients, followed = read_groups(X, groups, used), records.last_seen[used] > timetable.zero
    count = followed.sum() if patients is None else len(np.unique(patients[followed]))
    if count < _MIN_SUBJECTS:
        what = "sample(s)" if patients is None else "patient(s), by groups or X's named index"
        raise ValueError(
            f"y has a measured outcome for {count} {what}; at least {_MIN_SUBJECTS} are needed."
        )
    return records.take(np.flatnonzero(used)), patients


def check_history_for_codes(timetable: Timetable, records: Records) -> None:
    """Refuse a code such as 999 among X's measurements, which the filter would take for a level."""
    for k, name in enumerate(timetable.variables):
        values = records.values[..., k]
        codes = far_codes(values.ravel(), repeats=1)
        if (cells := np.isin(values, codes[is_usual_code(codes)])).any():
            row, j = np.argwhere(cells)[0]
            raise ValueError(
                f"The column {column_name(name, timetable.visits[j])!r} has {values[row, j]:g} in "
                f"row {row}, far from the ordinary values. If it means missing, make it NaN."
            )


def read_observed(X: Any, observed: Any, names: list[str] | None, n_columns: int) -> pd.DataFrame:
    """Return the measurements so far with all of y's columns, in the order of X's rows."""
    observed = match_rows(X=X, observed=observed)[1]
    check_same_length(X, observed, "observed")
    table = as_frame(observed, "observed")
    if names and text_labels(observed):
        if unknown := [name for name in table if name not in names]:
            raise ValueError(f"The column {unknown[0]!r} was not in y, which began {names[:5]}.")
        return table.reindex(columns=names)
    if table.shape[1] != n_columns:
        raise ValueError(
            f"The measurements have {table.shape[1]} columns, but y had {n_columns}. Give them "
            "all, with NaN where not yet known, or name them."
        )
    return table.set_axis(names or range(n_columns), axis=1)


def contrast(timetable: Timetable, treatment: Any, baseline: Any) -> tuple[Any, Any]:
    """Fill in the defaults of two plans to compare."""
    if not timetable.drugs:
        raise ValueError(
            "This model was fitted without a treatment, so it has no effects. Name its columns "
            "'treatment@0', 'treatment@1', ..., or set treatment_column."
        )
    drug, *others = timetable.drugs
    if drug.arms and not others and (baseline is None or np.isscalar(baseline)):
        treatment, baseline = fill_contrast(drug.arms, drug.ordered, treatment, baseline)
    if baseline is None:
        raise ValueError("Say which plan is the baseline=, such as a dose of 0 or an arm.")
    check_different_plans(treatment, baseline)
    return treatment, baseline
