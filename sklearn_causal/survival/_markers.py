"""A second forecast of each later marker, by the linear model of ``CFODERegressor``.

The networks stop as soon as they would learn the few events by heart, which is before they have
learned all that the markers can teach.
"""

from dataclasses import replace

import numpy as np

from .._parts import part
from .._typing import Floats
from ..trajectories._gaussian.fit import linear_problem
from ..trajectories._gaussian.linear import LinearModel, fit_linear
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


def fit_marker_models(
    latent: LatentModel, sample: Sample, rng: np.random.Generator
) -> tuple[list[MarkerModel], list[Floats]]:
    """Fit a model to each outcome of the sample; also return its held-out (n, knots) forecasts."""
    models, held_out, everyone = [], [], np.arange(len(sample.y))
    own = last_value_slopes(sample, latent.own_history).T != 0 if latent.own_history else []
    for k, is_own in enumerate(own):
        inputs = choose_inputs(latent, sample, k, unseen=everyone[:0])
        problem = linear_problem(latent, sample, inputs, is_own, sample.y[..., k], sample.positions)
        linear, forecast = fit_linear(problem, everyone, rng)
        models.append(MarkerModel(inputs=inputs, linear=replace(linear, coef=linear.coef[:1])))
        held_out.append(forecast.mean)
    return models, held_out


def average_forecasts(networks: Floats, at_knots: list[Floats], splines: Floats) -> Floats:
    """Average the networks' (n, intervals, markers) forecasts with the linear models'."""
    result = networks.copy()
    for k, linear in enumerate(at_knots):
        result[..., k] = (networks[..., k] + linear @ splines[k].T) / 2
    return result
