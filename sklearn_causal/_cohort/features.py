"""From a cohort in the user's units to the unit-free inputs of the models."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._asking import shared_times
from .._parts import part
from .._typing import Floats, Indices
from .curves import Curves, fit_curves, normal_equations, posterior_mean
from .splines import choose_knots, interpolation, position, spline_weights

_CURVE_SUBJECTS = 1000  # enough for a covariance between two dozen knots
_LINEAR_RANGE = 8  # standard deviations; beyond them a value counts by its logarithm
_WHITE, _WHITE_NOISE = 0.01, 30  # whitening stops at this variance, plus this much of the noise
_CHUNK_CELLS = 2_000_000


class Cohort(NamedTuple):
    """What is known of each subject at time zero; NaN where not measured."""

    static: Floats  # (n, static columns), categories one-hot, then counts of measurements
    values: Floats  # (n, visits, variables)
    times: Floats  # (n, visits)

    @property
    def static_columns(self) -> Floats:
        """The static columns, without the counts of measurements."""
        return self.static[:, : self.static.shape[1] - self.values.shape[2]]

    def take(self, rows: slice | Indices) -> "Cohort":
        """Select subjects."""
        return Cohort(*(part[rows] for part in self))


class Features(NamedTuple):
    """A cohort as the models see it."""

    static: Floats  # (n, static columns), standardised, with 0 for a gap
    static_missing: Floats  # (n, static columns)
    smoothed: Floats  # (n, variables * knots): the curves, with each knot standardised
    whitened: Floats  # (n, variables * knots): the same, decorrelated
    curves_missing: Floats  # (n, variables * knots): from 0, to 1 where no visit is near the knot
    values: Floats  # (n, visits, variables), standardised
    positions: Floats  # (n, visits), from 0 to 1
    weights: Floats  # (n or 1, visits, knots), which interpolate each visit
    curves: Floats  # (n, variables, knots), on the scale of the values
    gram: Floats  # (n, variables, knots, knots): the curves' normal equations
    moment: Floats  # (n, variables, knots)


@part
class Scaling:
    """What :func:`featurise` learned from the training cohort. Pairs are (centre, spread)."""

    static: Floats
    values: Floats
    knots: Floats
    curves: Curves
    fitted: Floats
    whitening: Floats


def centre_and_spread(x: Floats) -> Floats:
    """Locate each column, skipping gaps, so that one wild value does not flatten the rest."""
    result = np.repeat([[0.0], [np.inf]], x.shape[1], axis=1)  # a column never seen has no say
    for j, column in enumerate(x.T):
        if (column := column[~np.isnan(column)]).size:
            low, high = np.quantile(column, [0.02, 0.98])
            if high > low:
                column = np.clip(column, 2 * low - high, 2 * high - low)
            varies = np.ptp(column) > 1e-12 * np.abs(column).max()
            result[:, j] = column.mean(), column.std() if varies else np.inf
    return result


def standardise(x: Floats, scale: Floats) -> Floats:
    """Centre and scale, and compress the far tails."""
    return _compress((x - scale[0]) / scale[1])


def _compress(z: Floats) -> Floats:
    near = z.clip(-_LINEAR_RANGE, _LINEAR_RANGE)
    return near + np.sign(z) * np.log1p(np.abs(z - near))


def chunks(n: int, cells_a_row: int) -> Iterator[slice]:
    """Split rows so that the work arrays stay small whatever n is."""
    size = min(max(_CHUNK_CELLS // max(cells_a_row, 1), 1), 512)
    return (slice(start, start + size) for start in range(0, n, size))


def _whitening(curves: Floats, noise: Floats) -> Floats:
    """Return the map that evens out the directions in which (n, d) curve values vary.

    In precise records the small directions carry the dynamics. Those near the noise stay small;
    it shows in the curves' own estimate, or else as the floor of the spectrum.
    """
    if not curves.size:
        return np.empty((0, 0))
    variance, axes = np.linalg.eigh(curves.T @ curves / len(curves))
    floor = max(np.median(noise), np.quantile(variance[-len(curves) // 2 :], 0.25))
    gain = (np.abs(variance) + _WHITE + _WHITE_NOISE * floor) ** -0.5
    return (axes * gain / np.sqrt(np.mean(variance * gain**2) + 0.01)) @ axes.T


def fit_scaling(cohort: Cohort) -> Scaling:
    """Learn the scales, the history's knots and the cohort's curves."""
    n, n_visits, n_variables = cohort.values.shape
    values = centre_and_spread(cohort.values.reshape(n * n_visits, n_variables))
    times = cohort.times[~np.isnan(cohort.values).all(2)]
    most = int(np.clip(min(160 / max(n_variables, 1), 2 * len(times) / n + 3), 4, 24))
    knots = choose_knots(times, most) if times.size else np.zeros(1)
    sample = cohort.take(slice(_CURVE_SUBJECTS))
    scaled = standardise(sample.values, values)
    weights = spline_weights(position(sample.times, knots), len(knots))
    curves = fit_curves(scaled, weights)
    fitted = posterior_mean(curves, *normal_equations(scaled, weights)).reshape(len(scaled), -1)
    # The floor keeps a knot that hardly varies, or is rarely measured, from being magnified.
    spread = np.maximum(fitted.std(0), 0.05)
    centre = fitted.mean(0)
    return Scaling(
        static=centre_and_spread(cohort.static),
        values=values,
        knots=knots,
        curves=curves,
        fitted=np.stack([centre, spread]),
        whitening=_whitening(_compress((fitted - centre) / spread), curves.noise),
    )


def featurise(cohort: Cohort, scaling: Scaling) -> Features:
    """Compute each subject's features, from their own row alone."""
    n = len(cohort.static)
    static = standardise(cohort.static, scaling.static)
    values = standardise(cohort.values, scaling.values)
    at = interpolation(shared_times(cohort.times), scaling.knots)
    weights = at.splines
    gram, moment = normal_equations(values, weights)
    curves = posterior_mean(scaling.curves, gram, moment)
    fitted = standardise(curves.reshape(n, -1), scaling.fitted)
    unmeasured = np.maximum(1 - gram.diagonal(axis1=2, axis2=3), 0) ** 2
    gaps = np.isnan(static)
    return Features(
        static=np.where(gaps, 0, static),
        static_missing=1.0 * gaps,
        smoothed=fitted,
        whitened=_compress(fitted @ scaling.whitening),
        curves_missing=unmeasured.reshape(n, -1),
        values=values,
        positions=at.positions.repeat(n // len(at.positions), axis=0),
        weights=weights,
        curves=curves,
        gram=gram,
        moment=moment,
    )


def cells_a_row(cohort: Cohort, scaling: Scaling) -> int:
    """Count the floats in the largest work array of one subject."""
    _, n_visits, n_variables = cohort.values.shape
    return cohort.static.shape[1] + (n_visits + 24) * (n_variables * len(scaling.knots) + 100)
