"""Which columns of a cohort count as weak, and which terms are strong enough to fit in full."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from .._baseline import Baseline
from .._propensity import PropensityFit, regression_inputs
from .._regression import Term, columns_in, evaluate, fit_regression
from .._typing import Floats, Indices

_MIN_COLUMNS, _SUBJECTS_A_COLUMN = 10, 50


def are_many(n: int, n_columns: int) -> bool:
    """Tell whether the bias can matter. In standard errors, it grows as ``n_columns / sqrt(n)``."""
    return bool(n_columns >= max(_MIN_COLUMNS, np.sqrt(2 * n), n / _SUBJECTS_A_COLUMN))


def weak_columns(baseline: Baseline) -> Floats:
    """Return the static columns and each variable's latest value, with a mean variance of 1."""
    summary, n_static = baseline.covariates.summary, baseline.cohort.static.shape[1]
    n_knots = len(baseline.scaling.knots)
    table = np.hstack([summary[:, :n_static], summary[:, n_static + n_knots - 1 :: n_knots or 1]])
    varies = np.ptp(table, axis=0) > 0
    # A rare level's effect is no larger than a common one's, so levels share a scale.
    if (levels := np.intersect1d(np.flatnonzero(baseline.categories), np.flatnonzero(varies))).size:
        flags = table[:, levels] / np.ptp(table[:, levels], axis=0)
        table[:, levels] = flags / np.sqrt(flags.var(axis=0).mean())
    return table[:, varies]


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


def baseline_terms(baseline: Baseline, controls: Floats, y: Floats) -> Floats:
    """Return the values of the terms that predict y or the treatment. y may have gaps."""
    fit = cast(PropensityFit, baseline.propensity)
    inputs = regression_inputs(baseline.covariates, fit.model.axes)
    terms = strong_terms(inputs, controls, y, baseline.groups, baseline.categories, fit.terms)
    return evaluate(terms, inputs)
