"""Which columns of a cohort count as weak, and which terms are strong enough to fit in full."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from .._baseline import Baseline
from .._cohort.order import sum_by_group
from .._propensity import PropensityFit, regression_inputs
from .._regression import Term, columns_in, fit_regression
from .._typing import Floats, Indices, Mask

_MIN_COLUMNS, _SUBJECTS_A_COLUMN = 10, 50


def are_many(n: int, n_columns: int) -> bool:
    """Tell whether the bias can matter. In standard errors, it grows as ``n_columns / sqrt(n)``."""
    return bool(n_columns >= max(_MIN_COLUMNS, np.sqrt(2 * n), n / _SUBJECTS_A_COLUMN))


def baseline_inputs(baseline: Baseline) -> Floats:
    """Return the columns that the built-in regressions read."""
    covariates, fit = baseline.covariates, baseline.propensity
    return covariates.table if fit is None else regression_inputs(covariates, fit.model.axes)


def _name_one_group(baseline: Baseline, places: Indices) -> Mask:
    """Mark the flags of a single group, such as a site, whose own level is in the group's error."""
    table = baseline.covariates.summary[:, places]
    raised = sum_by_group(table > table.min(axis=0), baseline.groups)
    return np.asarray(np.count_nonzero(raised, axis=0) == 1)


def plain_columns(baseline: Baseline) -> Indices:
    """List the inputs that vary among the static columns and each variable's latest value."""
    summary, n_static = baseline.covariates.summary, baseline.cohort.static.shape[1]
    n_knots = len(baseline.scaling.knots)
    places = np.r_[:n_static, n_static + n_knots - 1 : summary.shape[1] : n_knots or 1]
    places = places[np.ptp(summary, axis=0)[places] > 0]
    return places if baseline.groups is None else places[~_name_one_group(baseline, places)]


def weak_columns(baseline: Baseline) -> Floats:
    """Return the plain columns, with a mean variance of 1."""
    places = plain_columns(baseline)
    table = baseline.covariates.summary[:, places]
    # A rare level's effect is no larger than a common one's, so levels share a scale.
    if (levels := np.isin(places, np.flatnonzero(baseline.categories))).any():
        flags = table[:, levels] / np.ptp(table[:, levels], axis=0)
        table[:, levels] = flags / np.sqrt(flags.var(axis=0).mean())
    return table


def has_many_columns(baseline: Baseline) -> bool:
    """Apply :func:`are_many` to a cohort, without building its table if that is plainly narrow."""
    n, n_static = baseline.cohort.static.shape
    most = n_static + baseline.cohort.values.shape[2]
    return are_many(n, most) and are_many(*weak_columns(baseline).shape)


def strong_terms(
    inputs: Floats,
    controls: Floats,
    y: Floats,
    groups: Indices | None,
    categories: Indices | None = None,
    forced: Sequence[Term] = (),
) -> list[Term]:
    """Select the terms of the inputs that clearly predict y, beside the treatment's controls."""
    table, width = np.hstack([inputs, controls]), inputs.shape[1]
    given: list[Term | int] = [*range(width, table.shape[1]), *forced]
    chosen = fit_regression(table, y, categories=categories, groups=groups, forced=given).chosen
    return [term for term in chosen if max(columns_in(term)) < width]


def baseline_terms(baseline: Baseline, controls: Floats, y: Floats) -> list[Term]:
    """Select the terms that predict y or the treatment. y may have gaps."""
    inputs, forced = baseline_inputs(baseline), cast(PropensityFit, baseline.propensity).terms
    return strong_terms(inputs, controls, y, baseline.groups, baseline.categories, forced)
