"""A second forecast of each later marker, by the linear model of ``CFODERegressor``.

The networks stop as soon as they would learn the few events by heart, which is before they have
learned all that the markers can teach.
"""

from dataclasses import replace

import numpy as np

from .._cohort.curves import fit_curves
from .._cohort.splines import spline_weights
from .._parts import part
from .._typing import Floats
from ..trajectories._gaussian.fit import linear_problem
from ..trajectories._gaussian.linear import LinearModel, LinearProblem, fit_linear
from ..trajectories._gaussian.linear_inputs import LinearInputs, choose_inputs
from ..trajectories._latent_model import LatentModel, Subjects
from ..trajectories._sample import Sample, last_value_slopes


@part
class MarkerModel:
    """One marker's linear model."""

    inputs: LinearInputs
    linear: LinearModel

    def predict(self, subjects: Subjects, for_terms: Floats, controls: Floats) -> Floats:
        """Return the forecast at the knots, (n, knots)."""
        table = self.inputs.table(subjects.covariates, subjects.score, for_terms)
        return self.linear.predict(table, controls, table[:, :0]).mean


def marker_residuals(sample: Sample, forecasts: Floats) -> tuple[Floats, Floats]:
    """Return the measurements less (n, markers, knots) forecasts, and the visits' splines."""
    weights = spline_weights(sample.positions, forecasts.shape[2])
    return sample.y - weights @ forecasts.mT, weights


def _decorrelated(problem: LinearProblem, precision: Floats) -> LinearProblem:
    """Pose generalised least squares, in which each subject has a curve of their own.

    ``precision`` is that of such a curve at the knots, times the variance of a measurement.
    Those who die or leave early have few visits. Ordinary least squares would give their later
    course to the healthier subjects who stayed, whereas this infers it from the visits they had.
    """
    seen = ~np.isnan(problem.y)
    both = np.dstack([np.nan_to_num(problem.y), problem.splines * seen[..., None]])
    root = np.linalg.cholesky(np.linalg.inv(precision))
    axes, sizes, _ = np.linalg.svd(both[..., 1:] @ root, full_matrices=False)
    both -= axes * (1 - (1 + sizes[:, None] ** 2) ** -0.5) @ (axes.mT @ both)
    return problem._replace(y=np.where(seen, both[..., 0], np.nan), splines=both[..., 1:])


def fit_marker_models(
    latent: LatentModel, sample: Sample, networks: Floats, rng: np.random.Generator
) -> tuple[list[MarkerModel], list[Floats]]:
    """Fit a model to each outcome of the sample; also return its held-out (n, knots) forecasts.

    The errors of the ``networks``, whose forecasts are (n, markers, knots), show how far a
    subject's visits are alike.
    """
    if not latent.own_history:
        return [], []
    models, held_out, everyone = [], [], np.arange(len(sample.y))
    curves = fit_curves(*marker_residuals(sample, networks))
    for k, is_own in enumerate(last_value_slopes(sample, latent.own_history).T != 0):
        inputs = choose_inputs(latent, sample, k, unseen=everyone[:0])
        problem = linear_problem(latent, sample, inputs, is_own, sample.y[..., k], sample.positions)
        problem = _decorrelated(problem, curves.precision[k] * curves.noise[k])
        linear, forecast = fit_linear(problem, everyone, rng)
        models.append(MarkerModel(inputs=inputs, linear=replace(linear, coef=linear.coef[:1])))
        held_out.append(forecast.mean)
    return models, held_out


def average_forecasts(networks: Floats, linear: list[Floats]) -> Floats:
    """Average the networks' (n, markers, knots) forecasts with the linear models'."""
    return (networks + np.stack(linear, axis=1)) / 2 if linear else networks


def in_intervals(forecasts: Floats, splines: Floats) -> Floats:
    """Turn (n, markers, knots) forecasts into (n, intervals, markers)."""
    return np.einsum("nmk,mik->nim", forecasts, splines[: forecasts.shape[1]], optimize=True)
