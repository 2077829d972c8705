"""The bias that many weak confounders leave in a small cohort, whatever model adjusted for them.

The model's own effect is taken out of the outcome. Any effect that ``aligned_effect`` still finds
is the model's bias, as far as shrinkage can explain it.
"""

from typing import NamedTuple

import numpy as np

from ._baseline import Baseline
from ._cohort.order import sum_by_group
from ._propensity import regression_inputs
from ._regression import columns_in, evaluate, fit_regression
from ._regression.alignment import Spectrum, aligned_effect, spectrum
from ._typing import Floats, Indices

_MIN_COLUMNS, _MIN_DF = 10, 20
_SUBJECTS_A_COLUMN = 50
_HARDER = 2  # a model may leave this many times the bias that the best shrinkage would


class Bias(NamedTuple):
    """By how much a model overstates the effect of each control, and how unsure that is."""

    mean: Floats  # (controls,)
    deviations: Floats  # (parts, controls): each row is an independent error of ``mean``


def _weak_columns(baseline: Baseline) -> Floats:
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
    """Tell whether the bias can matter. In standard errors, it grows as ``columns / sqrt(n)``."""
    n, n_static = baseline.cohort.static.shape
    least = max(_MIN_COLUMNS, np.sqrt(2 * n), n / _SUBJECTS_A_COLUMN)
    if n_static + baseline.cohort.values.shape[2] < least:
        return False
    return _weak_columns(baseline).shape[1] >= least


def _units(weak: Floats, controls: Floats, clusters: Indices | None) -> Indices | None:
    """Return the rows to average: a patient's under one treatment, but not a site's.

    Rows that are near copies would pass for a pattern in the columns.
    """
    if clusters is None:
        return None
    units = np.unique(np.column_stack([clusters, controls]), axis=0, return_inverse=True)[1].ravel()
    within = np.sum((weak - _means(weak, units)[units]) ** 2)
    return units if within < (len(units) - units.max() - 1) * weak.var(axis=0).sum() / 2 else None


def _means(values: Floats, units: Indices | None) -> Floats:
    return values if units is None else (sum_by_group(values, units).T / np.bincount(units)).T


class Effects(NamedTuple):
    """As in ``aligned_effect``. Each is (parts, controls): independent parts of the effects."""

    aligned: Floats
    unaligned: Floats
    doubt: Floats


class WeakConfounders(NamedTuple):
    """Some subjects' columns and treatments, ready for any outcome of theirs."""

    columns: Spectrum
    parts: Floats  # (units, parts): orthonormal combinations of the controls, to take one at a time
    back: Floats  # (parts, controls): from an effect of each part to those of the controls
    units: Indices | None

    def slopes(self, y: Floats) -> Floats:
        """Regress (rows, k) values on the controls and the strong terms, as (controls, k)."""
        return self.back.T @ self.parts.T @ _means(y, self.units)

    def effects(self, y: Floats) -> Effects:
        """Estimate the effects of the controls on y."""
        y, found = _means(y, self.units), np.zeros((3, len(self.back), 1))
        if np.linalg.norm(self.columns.rest(y)) > 1e-8 * np.linalg.norm(y):
            for k, part in enumerate(self.parts.T):
                found[:, k, 0] = aligned_effect(self.columns, part, y)
        return Effects(*(found * self.back))

    def bias(self, y: Floats) -> Bias:
        """Estimate the bias from the outcome y, out of which the model's effect has been taken."""
        aligned, unaligned, doubt = self.effects(y)
        # This linear model differs from the caller's in other ways too, and those are no bias.
        parts = np.median([0 * aligned, -aligned, _HARDER * (unaligned - aligned)], axis=0)
        return Bias(parts.sum(axis=0), doubt)


def strong_terms(baseline: Baseline, controls: Floats, y: Floats) -> Floats:
    """Return a constant, and the values of the terms that clearly predict y or the treatment.

    ``controls``, (n, n_controls), encodes the treatment. y is NaN for subjects to leave out.
    """
    fit = baseline.propensity
    assert fit is not None
    inputs = regression_inputs(baseline.covariates, fit.model.axes)
    table, width = np.hstack([inputs, controls]), inputs.shape[1]
    chosen = fit_regression(
        table,
        y,
        categories=baseline.categories,
        groups=baseline.groups,
        forced=[*range(width, table.shape[1]), *fit.terms],
    ).chosen
    terms = [term for term in chosen if max(columns_in(term)) < width]
    return np.column_stack([np.ones(len(y)), evaluate(terms, inputs)])


def weak_confounders(
    baseline: Baseline, rows: Indices, controls: Floats, terms: Floats
) -> WeakConfounders:
    """Prepare some rows of the cohort. ``terms`` is the result of :func:`strong_terms`."""
    weak, clusters = _weak_columns(baseline)[rows], baseline.clusters
    units = _units(weak, controls[rows], None if clusters is None else clusters[rows])
    columns = spectrum(_means(weak, units), _means(terms[rows], units))
    rest = columns.rest(_means(controls[rows], units))
    parts, sizes, axes = np.linalg.svd(rest, full_matrices=False)
    told = (sizes > 1e-6 * np.sqrt(len(parts))) & (columns.df >= _MIN_DF)
    return WeakConfounders(columns, parts[:, told], axes[told] / sizes[told, None], units)
