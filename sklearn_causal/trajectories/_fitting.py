"""The whole fit, on arrays: scales, networks, last layers, the linear model and calibration."""

from typing import Any

import numpy as np

from .._baseline import Baseline
from .._cohort.features import Cohort, cells_a_row, chunks, featurise
from .._cohort.order import renumbered
from .._cohort.splines import basis
from .._propensity import balancing_score, propensity
from .._training import load_weights, saved_weights
from .._typing import Array, Floats, Indices
from ._batches import Trial
from ._calibration import blend, blend_weight, calibrate
from ._encoder import as_record
from ._ensemble import follow, hold_out, train_ensemble
from ._forecast import (
    AtKnots,
    Model,
    between_knots,
    forecasts,
    gap_variance,
)
from ._kernel import fit_last_layers
from ._linear_stages import Sample, add_dropout, add_linear, add_terms
from ._network import Architecture, Network
from ._outcomes import at_knots, cohort_mean, fit_outcome_scale
from ._recentring import apply_shift, fit_shift
from ._support import arm_of, fit_support
from ._treatments import Treatments, encode

_CLOSED_FORM_SUBJECTS = 3_000  # for the last layers; with more, the networks need no help
_LINEAR_SUBJECTS = 10_000
_ENOUGH = 50  # subjects of each outcome and arm, among those of the last layers
_CLOSE = 0.5  # the correlation that makes a variable an outcome's guide
_GAPPY = 0.05  # the unmeasured share of a history from which the encoder refines
_REFINEMENTS = 2


def _training_rows(y: Floats, arm: Indices, rng: np.random.Generator) -> Indices:
    """Shuffle the rows that have an outcome; a subject with none adds nothing to the likelihood.

    The closed-form stages read only the first rows, so rare outcomes and arms are moved there.
    """
    rows = rng.permutation(np.flatnonzero(~np.isnan(y).all((1, 2))))
    strata = np.hstack([np.any(~np.isnan(y[rows]), axis=1), np.eye(arm.max() + 1)[arm[rows]] > 0])
    scarce = strata[:_CLOSED_FORM_SUBJECTS].sum(0) < np.minimum(strata.sum(0), _ENOUGH)
    rank = np.where(strata & scarce, strata.cumsum(0), _ENOUGH + 1).min(1)
    return rows[np.argsort(np.minimum(rank, _ENOUGH + 1), kind="stable")]


def _guides(latest: Floats, y: Floats, own: list[int]) -> list[tuple[int, float]]:
    """Pair each outcome with its own history, or else with a variable that it follows closely."""
    guides = []
    for outcome, variable in zip(np.moveaxis(y, 2, 0), own, strict=True):
        seen = ~np.isnan(outcome)
        energy = seen.sum(1) @ latest**2 * seen.sum() + 1e-12
        correlation = np.nansum(outcome, axis=1) @ latest / np.sqrt(energy)
        if variable < 0 and np.any(np.abs(correlation) > _CLOSE):
            variable = int(np.abs(correlation).argmax())
        guides.append((variable, float(correlation[variable]) if variable >= 0 else 0.0))
    return guides


def _brownian_paths(network: Network, rng: np.random.Generator) -> Floats:
    """Draw mirrored pairs of paths: one pair gives the mean of a small diffusion."""
    sizes = network.sizes
    pairs = int(np.clip(200 * sizes["diffusion"], 1, 16))
    noise = rng.standard_normal((pairs, network.steps, sizes["members"], sizes["latent"]))
    return np.concatenate([noise, -noise]) if sizes["diffusion"] else noise


def fit_model(
    baseline: Baseline,
    treatments: Treatments | None,
    given: Floats,
    y: Floats,
    times: Floats,
    own: list[int],
    *,
    shape: dict[str, Any],
    n_knots: int | None,
    rng: np.random.Generator,
    **training: Any,
) -> tuple[Model, int]:
    """Fit everything, and return it with the number of updates made.

    Parameters
    ----------
    baseline : Baseline
        The subjects. The arrays below are in its order.
    treatments : Treatments or None
    given : ndarray of shape (n,)
        Doses, or indices of arms.
    y : ndarray of shape (n, visits, outcomes)
    times : ndarray of shape (n, visits)
    own : list of int
        Each outcome's place among the history's variables, or -1.
    shape : dict
        The entries of :class:`Architecture` that the user sets.
    n_knots : int or None
    rng : numpy.random.Generator
    **training
        Passed to :func:`train_ensemble`.
    """
    order = _training_rows(y, arm_of(treatments, given), rng)
    cohort, covariates = baseline.cohort.take(order), baseline.covariates.take(order)
    given, times, groups = given[order], times[order], renumbered(baseline.groups, order)
    outcomes, y, positions = fit_outcome_scale(y[order], times, n_knots)
    scaling, summary, unknown = baseline.scaling, covariates.summary, covariates.unknown
    propensity_model = baseline.propensity and baseline.propensity.model
    score = balancing_score(propensity_model, covariates)
    trial = Trial(cohort, score, encode(treatments, given), y, positions)
    n_static, curves = cohort.static.shape[1], scaling["curves"]["mean"].shape
    gappiness = float(unknown[:, n_static:].mean()) if curves[0] and curves[1] > 1 else 0.0
    sizes: Architecture = {
        **shape,  # type: ignore[typeddict-item]
        "refinements": _REFINEMENTS * (gappiness > _GAPPY),
        "n_inputs": trial.score.shape[1] + 2 * summary.shape[1],
        "guides": _guides(summary[:, n_static:].reshape(len(y), *curves)[..., -1], y, own),
        "n_variables": curves[0],
        "n_history_knots": curves[1],
        "n_code": trial.code.shape[1],
        "n_knots": len(outcomes["knots"]),
        "n_outcomes": y.shape[2],
    }
    network = Network(sizes, rng)
    held = hold_out(y, groups, sizes["members"], rng)
    updates = train_ensemble(network, trial, scaling, held, gappiness, rng=rng, **training)

    model = Model(
        codes=baseline.codes,
        scaling=scaling,
        outcomes=outcomes,
        own=own,
        architecture=sizes,
        weights=saved_weights(network),
        brownian=_brownian_paths(network, rng),
        shift=np.empty(0),
        last_layers=[],
        chosen=[],
        linear=[],
        dropout=[None] * y.shape[2],
        usual_gaps=np.stack([unknown.mean(0), unknown.std(0)]),
        propensity=propensity_model,
        support=fit_support(
            cohort, scaling, treatments, given, y, times, positions, sizes["n_knots"]
        ),
        usual_error=np.empty(0),
        calibration=[],
        outcome_correlation=np.empty(0),
        likeness=np.zeros(y.shape[2]),
        seed=int(rng.integers(2**63)),
    )
    rows = np.flatnonzero(held[:, :_CLOSED_FORM_SUBJECTS].any(0))
    few, many = slice(_CLOSED_FORM_SUBJECTS), slice(_LINEAR_SUBJECTS)
    networks = _add_last_layers(model, trial.take(few), held, renumbered(groups, few))
    sample = Sample(trial.take(many), covariates.take(many), given[many], renumbered(groups, many))
    add_terms(model, sample, baseline.propensity.terms if baseline.propensity else [])
    linear = add_linear(model, sample, rows, rng)
    propensity_ratio = np.ones(len(rows))
    if propensity_model is not None:
        propensity_ratio = propensity(propensity_model, covariates.take(rows), given[rows])[1]
    members, variance, novelty = (part[:, rows] for part in networks)
    held_out = AtKnots(
        members=members,
        counted=held[:, rows],
        variance=variance,
        novelty=novelty,
        linear=linear,
        gap_variance=gap_variance(model, unknown[rows]),
        propensity_ratio=propensity_ratio,
    )
    _add_calibration(model, held_out, y[rows], positions[rows], renumbered(groups, rows))
    add_dropout(model, sample, treatments, rng)
    if treatments is not None and propensity_model is not None:
        model["likeness"] = _likeness(model, cohort.take(slice(200)), treatments, given)
    return model, updates


def _likeness(model: Model, cohort: Cohort, treatments: Treatments, given: Floats) -> Floats:
    """Return, for each outcome, the least correlation of the forecasts under two arms."""
    n, knots = len(cohort.static), model["outcomes"]["knots"]
    levels = np.unique(given) if treatments["arms"] else np.quantile(given, [0.1, 0.9])
    options, times = [np.full(n, level) for level in levels], np.tile(knots, (n, 1))
    means = np.concatenate(
        [
            [[outcome.mean for outcome in arm.outcomes] for arm in arms]
            for _, arms in forecasts(model, cohort, treatments, options, times)
        ],
        axis=2,
    )
    means -= means.mean(2, keepdims=True)
    means /= np.sqrt(np.sum(means**2, axis=2, keepdims=True)) + 1e-300
    return np.einsum("aonk,bonk->oab", means, means).min((1, 2)) / len(knots)


def _add_last_layers(
    model: Model, trial: Trial, held: Array, groups: Indices | None
) -> tuple[Floats, Floats, Floats]:
    """Fit the last layers; return each member's corrected mean, its variance and the novelty."""
    network = load_weights(Network(model["architecture"]), model["weights"])
    n_knots, parts = model["architecture"]["n_knots"], []
    for rows in chunks(len(trial.y), cells_a_row(trial.cohort, model["scaling"])):
        features = featurise(trial.cohort.take(rows), model["scaling"])
        start = network.encode(as_record(features, trial.score[rows], network.like))[0]
        parts.append((start.numpy(), *follow(network, start, trial.code[rows], model["brownian"])))
    starts, mean, variance = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    error = trial.y - basis(trial.positions, n_knots) @ mean
    residual, weight = at_knots(error, trial.positions, n_knots)
    held, precision = held[:, : len(trial.y)], weight / variance
    model["shift"] = fit_shift(trial.code, residual, precision)
    residual_left = residual - apply_shift(model["shift"], trial.code)
    model["last_layers"], correction, novelty = fit_last_layers(
        starts, trial.code, residual_left, weight[0], held, groups
    )
    unseen = fit_shift(trial.code, residual, precision * ~held[..., None, None])
    return mean + apply_shift(unseen, trial.code) + correction, variance, novelty


def _add_calibration(
    model: Model, held_out: AtKnots, y: Floats, positions: Floats, groups: Indices | None
) -> None:
    n_knots, n_outcomes = model["outcomes"]["mean"].shape
    model["usual_error"], standardised = np.ones((n_knots, n_outcomes)), []
    for k, outcome in enumerate(np.moveaxis(y, 2, 0)):
        parts = between_knots(model, held_out, positions, k)
        # As in training, squared errors count by the inverse of their scale.
        worth = (parts.variance + np.sum(parts.departures**2, axis=0)) ** -0.25
        weight = blend_weight(worth * parts.network, worth * parts.linear, worth * outcome)
        error = outcome - blend(parts, weight, np.ones(6)).mean
        # The error at all times counts as 20 measurements at each knot, where they may be few.
        at_each = cohort_mean(error[..., None] ** 2, positions, n_knots)[0][:, 0]
        share = 20 * n_knots / (20 * n_knots + np.sum(~np.isnan(error)))
        model["usual_error"][:, k] = (1 - share) * at_each + share * np.nanmean(error**2) + 1e-12
        parts = between_knots(model, held_out, positions, k)
        calibration = calibrate(parts, weight, outcome, positions, groups)
        model["calibration"].append(calibration)
        total = blend(parts, weight, calibration["multipliers"]).total
        standardised.append(np.clip(error / np.sqrt(total + 1e-12), -3, 3).ravel())
    seen, z = 1.0 * ~np.isnan(standardised), np.nan_to_num(standardised)
    # Outcomes that are rarely measured together are taken as independent.
    scatter = z @ z.T / (seen @ seen.T + 10) + 1e-6 * np.eye(n_outcomes)
    variance, axes = np.linalg.eigh(scatter)
    root = axes * np.sqrt(np.maximum(variance, 1e-6))
    model["outcome_correlation"] = root / np.linalg.norm(root, axis=1, keepdims=True)
