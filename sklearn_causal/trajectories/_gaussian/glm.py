"""The linear model through a link, by iteratively reweighted least squares.

Each step makes the mean linear around the last fit. That is again a :class:`LinearProblem`, in
which the slope of the link and the weight of each measurement have gone into the splines.
"""

import numpy as np

from ..._typing import Floats, Indices
from .blend import LinearForecast
from .linear import LinearModel, LinearProblem, fit_linear
from .link_scale import LinkScale, between_knots, without_huge_values

_STEPS = 6
_LONGEST_STEP = 1.5  # on the link's scale, or above its knee as a ratio: a huge value pulls hard
_SETTLED = 0.05
# These three were set on the simulators and the panels of benchmarks/outcome_families.py.
_POWER = 1.75  # of the mean, in the variance above a lower bound: between a count's and an amount's
_INTERACTION = 0.01  # the link already lets an effect grow with the risk, so less is left for them
KNEES = 0.1, 3.0  # mostly the identity, and mostly the log


def through_link(scale: LinkScale, forecast: LinearForecast) -> LinearForecast:
    """Turn a forecast on the link's scale into one of the standardised mean."""
    height = scale.height(forecast.mean)
    slope = scale.gain * scale.link.slope(height)
    return LinearForecast(
        height - scale.centre, slope * forecast.deviations, slope**2 * forecast.missing_variance
    )


def _linearised(problem: LinearProblem, scale: LinkScale, output: Floats) -> LinearProblem:
    height = scale.height(output)
    fitted = between_knots(scale.link, problem.splines, height)
    power = 1.0 if scale.link.is_logit else _POWER
    root_weight = scale.relative_variance(fitted) ** (-power / 2)
    slopes = problem.splines * (scale.gain * scale.link.slope(height))[:, None]
    y = without_huge_values(scale.link, problem.y + problem.splines @ scale.centre, fitted)
    working = y - fitted + np.einsum("nvk,nk->nv", slopes, output)
    return problem._replace(
        y=root_weight * working, splines=root_weight[..., None] * slopes, interaction=_INTERACTION
    )


def fit_glm(
    problem: LinearProblem, scale: LinkScale, held_out: Indices, rng: np.random.Generator
) -> tuple[LinearModel, LinearForecast]:
    """Do as :func:`fit_linear` does. The model's own forecasts need :func:`through_link`."""
    output = np.zeros(problem.splines.shape[::2])
    for _ in range(_STEPS):
        # These fits only find where to linearise, so rough prior variances will do.
        model, _ = fit_linear(_linearised(problem, scale, output), held_out[:0], rng, steps=2)
        step = model.predict(problem.table, problem.controls, problem.missing).mean - output
        limit = _LONGEST_STEP / scale.gain * np.maximum(scale.link.share(scale.height(output)), 1)
        output += np.clip(step, -limit, limit)
        if np.sqrt(np.mean(step**2)) < _SETTLED:
            break
    model, forecast = fit_linear(_linearised(problem, scale, output), held_out, rng)
    return model, through_link(scale, forecast)


def held_out_deviance(
    problem: LinearProblem, scale: LinkScale, rows: Indices, forecast: LinearForecast
) -> float:
    """Score a forecast of the ``rows`` that it did not see."""
    splines = problem.splines[rows]
    fitted = between_knots(scale.link, splines, forecast.mean + scale.centre)
    return float(np.nansum(scale.deviance(problem.y[rows] + splines @ scale.centre, fitted)))
