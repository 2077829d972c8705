"""Fits the model of the outcomes on top of the trained networks, one stage after another."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from ..._cohort.order import sum_by_group
from ..._cohort.splines import Interpolation, linear_weights, spline_weights
from ..._typing import Array, Floats, Indices, Mask
from .._latent_model import LatentModel
from .._sample import FIRST_ROWS, Sample, last_value_slopes
from .._settings import Settings
from .._time_grid import at_knots
from .blend import (
    Components,
    LinearForecast,
    NetworkForecast,
    blend,
    components,
)
from .calibration import BESIDE_LINEAR, BESIDE_SURFACE, calibrate, effect_floor
from .distribution import (
    GAUSSIAN_SERIES,
    event_size,
    fit_distribution,
    hermite_series,
    score_correlation,
    with_score_correlation,
)
from .dropout import Dropout, by_stage, impute, informative, variance_ratio
from .forecast import GaussianOutcomes, Outcome
from .glm import KNEES, fit_glm, held_out_deviance
from .linear import LinearModel, LinearProblem, fit_linear, no_linear_model
from .linear_inputs import LinearInputs, choose_inputs, term_inputs
from .link_scale import between_knots, fit_tilt, without_huge_values
from .residuals import ResidualModel, fit_residuals
from .sampling import correlation_root, unit_root
from .scale import OutcomeScale
from .stacking import stack_surface, suits_a_surface

_LINEAR_SUBJECTS = 10_000
_CORRELATION_SUBJECTS = 200
# With fewer subjects, the choice between two links is mostly chance, and one between them does
# better. Set on the panels of benchmarks/outcome_families.py.
_TO_CHOOSE_A_LINK = 100


def fit_outcomes(
    scale: OutcomeScale,
    latent: LatentModel,
    sample: Sample,
    held_out: Mask,
    settings: Settings,
    rng: np.random.Generator,
) -> GaussianOutcomes:
    """Fit the residual and the linear models, and calibrate on the subjects that they left out."""
    held_out, sample = held_out[:, :FIRST_ROWS], sample.take(slice(_LINEAR_SUBJECTS))
    rows = np.flatnonzero(held_out.any(0))
    residuals, networks, ratio = _fit_residuals(scale, latent, sample, held_out, rows, settings)
    held, n_knots, outcomes, errors = sample.take(rows), len(scale.mean), [], []
    own = last_value_slopes(sample, latent.own_history) != 0
    with_linear = "linear" in settings.corrections
    series = np.tile(GAUSSIAN_SERIES, (sample.y.shape[2], 1))
    for k, y in enumerate(np.moveaxis(held.y, 2, 0)):
        stacks = with_linear and "surface" in settings.corrections and suits_a_surface(sample, k)
        # Terms that the held-out rows helped to choose would win an unfair weight from a surface.
        unseen = rows[: len(rows) * stacks]
        amount = k in scale.linked and not scale.linked[k].link.is_logit
        inputs = choose_inputs(
            latent, _on_link_scale(scale, sample, k), k, unseen, own[:, k] if amount else None
        )
        problem = linear_problem(
            latent, sample, inputs, own[:, k], sample.y[..., k], sample.positions
        )
        if with_linear and k in scale.linked:
            knee, linear, forecast = _fit_with_best_link(scale, k, problem, rows, rng)
        else:
            knee = None
            linear, forecast = (fit_linear if with_linear else no_linear_model)(problem, rows, rng)
        stacked = None
        if stacks:
            stacked, forecast = stack_surface(
                sample, problem.controls, scale, k, knee, rows, forecast, rng
            )
        at = Interpolation(held.positions, len(scale.mean))
        terms_at = partial(components, networks, k, forecast, ratio, at, scale.fill[k])
        calibration, z = calibrate(
            terms_at,
            y,
            held.positions,
            n_knots,
            int(np.count_nonzero(sum_by_group(np.sum(~np.isnan(y), axis=1), held.groups))),
            doubt=BESIDE_SURFACE if stacks else BESIDE_LINEAR if with_linear else None,
            fit_variance=settings.calibrate,
            two_valued=scale.families[k].name == "bernoulli",
        )
        visits = np.sum(~np.isnan(sample.y[..., k]), axis=1)
        floor = effect_floor(problem.controls[visits > 0], sample.covariates.table.shape[1])
        outcome = Outcome(
            inputs=inputs,
            linear=linear,
            calibration=calibration,
            dropout=None,
            knee=knee,
            stacked=stacked,
            one_visit=bool(visits.max() == 1),
            effect_floor=floor if visits.max() == 1 else 0.0,
        )
        if k in scale.linked:
            terms = terms_at(calibration.mse)
            outcome, series[k] = _with_distribution(outcome, scale, k, terms, held, sample)
        outcomes.append(outcome)
        errors.append(z.ravel())
    if not settings.calibrate:
        _warn_if_overconfident(np.concatenate(errors))
    root = correlation_root(np.array(errors))
    if any(outcome.distribution for outcome in outcomes):
        between = [
            score_correlation(root @ row, own * series)
            for row, own in zip(root, series, strict=True)
        ]
        root = unit_root(np.array(between))
    model = GaussianOutcomes(
        scale=scale, residuals=residuals, outcomes=outcomes, correlation_root=root
    )
    # The model can forecast from here on, and the last stages learn from its forecasts.
    model = _with_tilts(model, latent, sample) if scale.linked else model
    if "informative_dropout" in settings.corrections:
        model = _with_dropout(model, latent, sample, own, rng)
    return model if latent.propensity is None else _with_arm_correlation(model, latent, sample)


def _on_link_scale(scale: OutcomeScale, sample: Sample, k: int) -> Sample:
    """Put outcome k roughly on its link's scale, for the search for the linear model's terms."""
    if k not in scale.linked:
        return sample
    own, y = scale.link_scale(k, KNEES[-1]), sample.y.copy()
    centre = spline_weights(sample.positions, len(own.centre)) @ own.centre
    # Each value moves a little towards the overall mean, since a bound has no logarithm.
    y[..., k] = own.link(0.8 * (y[..., k] + centre) + 0.2 * own.typical)
    return sample._replace(y=y)


def _fit_with_best_link(
    scale: OutcomeScale, k: int, problem: LinearProblem, rows: Indices, rng: np.random.Generator
) -> tuple[float, LinearModel, LinearForecast]:
    """Fit the linear model with the link that forecasts the held-out ``rows`` best."""
    knees = [1.0] if scale.linked[k].link.is_logit or len(problem.y) < _TO_CHOOSE_A_LINK else KNEES
    fits = [(knee, *fit_glm(problem, scale.link_scale(k, knee), rows, rng)) for knee in knees]
    return min(fits, key=lambda fit: held_out_deviance(problem, scale.linked[k], rows, fit[2]))


def _with_distribution(
    outcome: Outcome, scale: OutcomeScale, k: int, terms: Components, held: Sample, sample: Sample
) -> tuple[Outcome, Floats]:
    """Add the distribution that held-out subjects prefer; also return its Hermite series."""
    y, everyone = (scale.in_user_units(k, s.y[..., k], s.positions) for s in (held, sample))
    forecast, spread = blend(terms, outcome.calibration), scale.spread[k]
    forecast = forecast._replace(
        mean=spread * forecast.mean
        + spline_weights(held.positions, len(scale.mean)) @ scale.mean[:, k],
        deviations=spread * forecast.deviations,
        independent=spread**2 * forecast.independent,
        aleatoric=spread**2 * forecast.aleatoric,
    )
    everyone = everyone[~np.isnan(everyone)]
    own = fit_distribution(scale.families[k], y, everyone, forecast, held.positions)
    if own is None:
        return outcome, GAUSSIAN_SERIES
    forecast = forecast._replace(aleatoric=own.aleatoric(forecast.mean, forecast.aleatoric))
    series = hermite_series(own, forecast, ~np.isnan(y))
    # The distribution's hidden share takes the place of a noise that is the same for everyone.
    calibration = replace(with_score_correlation(outcome.calibration, series), noise=0.0)
    return replace(outcome, calibration=calibration, distribution=own), series


def _warn_if_overconfident(z: Floats) -> None:
    if (covered := np.mean(np.abs(z[~np.isnan(z)]) < 1.645)) < 0.7:
        warnings.warn(
            f"Without calibration, 90% intervals cover only {covered:.0%} of the held-out "
            "measurements. Set calibrate=True before you rely on this model's uncertainty.",
            stacklevel=7,
        )


def _fit_residuals(
    scale: OutcomeScale,
    latent: LatentModel,
    sample: Sample,
    held_out: Mask,
    rows: Indices,
    settings: Settings,
) -> tuple[list[ResidualModel], NetworkForecast, Floats]:
    """Return the residual models, and the held-out forecasts and propensity ratios of ``rows``."""
    sample, chunks, ratios = sample.take(slice(held_out.shape[1])), [], []
    for chunk, subjects in latent.encode(sample.cohort):
        given = sample.given[chunk]
        chunks.append((subjects.state, *scale.moments(subjects.parameters(given))))
        ratios.append(subjects.propensity_ratio(given))
    state, mean, variance, paths = (np.concatenate(c, axis=1) for c in zip(*chunks, strict=True))
    controls = latent.treatment.encode(sample.given)
    n_knots = len(latent.grid.knots)
    error = sample.y - spline_weights(sample.positions, n_knots) @ mean
    # Without the correction the process is fitted to zeros, since calibration needs its variance.
    error, weight = at_knots(
        ("gaussian_process" in settings.corrections) * error, sample.positions, n_knots
    )
    models, residual, gp_variance = fit_residuals(
        state, controls, error, weight[0], held_out, sample.groups, list(scale.linked)
    )
    parts: tuple[Array, ...] = (
        scale.corrected(mean, residual),
        variance,
        paths,
        gp_variance,
        held_out,
    )
    return models, NetworkForecast(*(part[:, rows] for part in parts)), np.concatenate(ratios)[rows]


def linear_problem(
    latent: LatentModel,
    sample: Sample,
    inputs: LinearInputs,
    own: Mask,
    y: Floats,
    positions: Floats,
) -> LinearProblem:
    """Pose the regression of ``y``, (n, visits), on the inputs and the treatment."""
    for_terms = term_inputs(sample.covariates, latent.propensity)
    return LinearProblem(
        table=inputs.table(sample.covariates, sample.score, for_terms),
        kinds=inputs.kinds(sample, latent.architecture.n_history_knots, own),
        missing=inputs.unusually_missing(sample.covariates),
        controls=latent.treatment.encode(sample.given),
        y=y,
        splines=spline_weights(positions, len(latent.grid.knots)),
        groups=sample.groups,
    )


def _forecast_knots(
    model: GaussianOutcomes, latent: LatentModel, sample: Sample, options: list[Floats]
) -> Floats:
    """Return the standardised mean and standard deviation, (2, options, n, knots, outcomes)."""
    times, chunks = np.tile(latent.grid.knots, (len(sample.y), 1)), []
    for rows, subjects in latent.encode(sample.cohort, times.shape[1]):
        arms = model.forecast(subjects, [given[rows] for given in options], times[rows])
        chunks.append([[a.mean - model.scale.mean for a in arms], [a.std("total") for a in arms]])
    return np.concatenate(chunks, axis=2) / model.scale.spread


def _with_tilts(model: GaussianOutcomes, latent: LatentModel, sample: Sample) -> GaussianOutcomes:
    """Bring the mean of each outcome with a link to the level measured in each arm."""
    scale, outcomes = model.scale, model.outcomes.copy()
    means = _forecast_knots(model, latent, sample, [sample.given])[0, 0]
    splines = spline_weights(sample.positions, len(scale.mean))
    controls = latent.treatment.encode(sample.given)
    arm = latent.treatment.arm(sample.given)
    for k, (link, centre, _) in scale.linked.items():
        fitted = between_knots(link, splines, means[..., k] + centre)
        heights = sample.y[..., k] + splines @ centre
        tilt = fit_tilt(link, heights, fitted, controls)
        y = scale.in_user_units(k, sample.y[..., k], sample.positions)
        subjects = np.bincount(arm, np.any(~np.isnan(y), axis=1))
        one_event = event_size(scale.families[k], y[~np.isnan(y)]) / (subjects + 1)
        # Another sample may well lack these huge values, so the arm's mean is unsure by their part.
        excess = heights - without_huge_values(link, heights, fitted)
        cut = np.bincount(arm, np.nansum(excess, axis=1)) * scale.spread[k]
        cut /= np.maximum(np.bincount(arm, np.sum(~np.isnan(y), axis=1)), 1)
        outcomes[k] = replace(outcomes[k], tilt=tilt, one_event=one_event + cut)
    return replace(model, outcomes=outcomes)


def _with_dropout(
    model: GaussianOutcomes,
    latent: LatentModel,
    sample: Sample,
    own: Mask,
    rng: np.random.Generator,
) -> GaussianOutcomes:
    """Correct the outcomes whose missed visits follow earlier ones, if there are any."""
    if not np.isnan(by_stage(sample.y)[:, 1:]).any():
        return model
    n_knots, stages = len(latent.grid.knots), by_stage(sample.positions)
    mean, std = _forecast_knots(model, latent, sample, [sample.given])[:, 0]
    residual = by_stage(sample.y - spline_weights(sample.positions, n_knots) @ mean)
    arm, controls = latent.treatment.arm(sample.given), latent.treatment.encode(sample.given)
    if not (biased := informative(residual, arm, sample.groups)).any():
        return model
    splines, near = spline_weights(stages, n_knots), linear_weights(stages, n_knots)
    mean, std = splines @ mean, near @ std
    filled = impute(residual, mean, std, sample.covariates.table, controls, arm, sample.groups, rng)
    outcomes = model.outcomes.copy()
    for k in np.flatnonzero(biased).tolist():
        inputs, target = outcomes[k].inputs, filled.expected[..., k]
        problem = linear_problem(latent, sample, inputs, own[:, k], target, stages)
        linear, _ = fit_linear(problem, np.empty(0, np.intp), rng)
        difference = linear.predict(problem.table, controls, problem.missing).mean
        drawn = filled.drawn[..., k] - np.einsum("nvk,nk->nv", splines, difference)
        widening = variance_ratio(drawn / std[..., k], residual[..., k] / std[..., k], near, arm)
        doubt = filled.doubt[..., k] @ near.sum(0) / np.maximum(near.sum((0, 1)), 1e-9)
        dropout = Dropout(linear=linear, widening=widening, doubt=doubt)
        outcomes[k] = replace(outcomes[k], dropout=dropout)
    return replace(model, outcomes=outcomes)


def _with_arm_correlation(
    model: GaussianOutcomes, latent: LatentModel, sample: Sample
) -> GaussianOutcomes:
    """Measure how well a subject's forecast under one treatment predicts that under another."""
    levels = (
        np.unique(sample.given) if latent.treatment.arms else np.quantile(sample.given, [0.1, 0.9])
    )
    sample = sample.take(slice(_CORRELATION_SUBJECTS))
    options = [np.full(len(sample.y), level) for level in levels]
    means, _ = _forecast_knots(model, latent, sample, options)
    means -= means.mean(1, keepdims=True)
    means /= np.linalg.norm(means, axis=1, keepdims=True) + 1e-300
    lowest = np.einsum("anko,bnko->oab", means, means).min((1, 2)) / means.shape[2]
    outcomes = [
        replace(outcome, calibration=replace(outcome.calibration, arm_correlation=correlation))
        for outcome, correlation in zip(model.outcomes, lowest.tolist(), strict=True)
    ]
    return replace(model, outcomes=outcomes)
