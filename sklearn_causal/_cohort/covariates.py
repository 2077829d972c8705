"""A cohort as one table of numbers, for the regressions that adjust for confounders."""

from typing import NamedTuple

import numpy as np

from .._typing import Floats, Indices
from .features import Cohort, Features, Scaling, cells_a_row, chunks, featurise

_MAX_READINGS = 500  # visits times variables; a longer history is read by its curves


class Covariates(NamedTuple):
    """What may confound a treatment, a row for each subject."""

    summary: Floats  # the static columns, then each variable's curve
    missing: Floats  # from 0 to 1, for each entry of the summary
    readings: Floats  # single measurements, since a decision may follow one that a curve smooths

    @property
    def table(self) -> Floats:
        """All columns, side by side."""
        return np.hstack(self)

    def take(self, rows: slice | Indices) -> "Covariates":
        """Select subjects."""
        return Covariates(*(part[rows] for part in self))


def as_covariates(features: Features) -> Covariates:
    """Add each variable's latest measurement and, if they are few, all of them in order of time."""
    n, n_visits, n_variables = features.values.shape
    summary = np.concatenate([features.static, features.smoothed], axis=1)
    missing = np.concatenate([features.static_missing, features.curves_missing], axis=1)
    if n_visits < 2:  # the curves are these measurements already
        return Covariates(summary, missing, np.empty((n, 0)))
    gaps = np.isnan(features.values)
    filled = np.where(gaps, features.weights @ features.curves.mT, features.values)
    visits = np.where(gaps, -1, features.positions[..., None]).argmax(1, keepdims=True)
    if n_visits * n_variables <= _MAX_READINGS:
        in_order = features.positions.argsort(axis=1, kind="stable")[..., None]
        visits = np.concatenate([visits, in_order.repeat(n_variables, axis=2)], axis=1)
    readings = filled[np.arange(n)[:, None, None], visits, np.arange(n_variables)].reshape(n, -1)
    return Covariates(summary, missing, readings)


def covariates_of(cohort: Cohort, scaling: Scaling) -> Covariates:
    """Return the covariates of a cohort of any size."""
    rows = chunks(len(cohort.static), cells_a_row(cohort, scaling))
    parts = [as_covariates(featurise(cohort.take(part), scaling)) for part in rows]
    return Covariates(*map(np.vstack, zip(*parts, strict=True)))
