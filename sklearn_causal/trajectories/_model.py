"""The whole model, on arrays, and the function that fits it."""

import numpy as np

from .._baseline import Baseline
from .._cohort.features import Scaling
from .._cohort.order import renumbered
from .._parts import part
from .._propensity import balancing_score
from .._training import History, saved_weights
from .._typing import Floats, Indices
from ._dose_scale import with_best_scale
from ._gaussian.likelihood import Gaussian
from ._gaussian.scale import OutcomeScale
from ._latent.module import Architecture, LatentSDE
from ._latent_model import LatentModel
from ._likelihoods import Likelihood, Loss, OutcomeModel
from ._sample import FIRST_ROWS, Sample, Study, last_value_slopes
from ._settings import Settings
from ._shrinkage import fit_shift
from ._support import fit_support
from ._time_grid import TimeGrid
from ._training import MANY_SUBJECTS, Problem, hold_out, missing_share, train_networks
from ._treatments import Dose, Treatment

_ENOUGH = 50  # subjects of each outcome and arm, among the first rows
_GAPPY = 0.05  # the unmeasured share of a history from which the encoder refines its answer
_REFINEMENTS = 2
_PAIRS = 25  # of Brownian paths: the paper draws 50


@part
class Model:
    """Everything that fit learns."""

    latent: LatentModel
    outcomes: OutcomeModel
    seed: int  # of the draws of sample_y
    leak: str | None = None  # as in Study


def _training_rows(y: Floats, arm: Indices, rng: np.random.Generator) -> Indices:
    """Shuffle the rows that have an outcome; a subject with none adds nothing to the likelihood.

    Some stages read only the first rows, so rare outcomes and arms are moved there.
    """
    rows = rng.permutation(np.flatnonzero(~np.isnan(y).all((1, 2))))
    strata = np.hstack([np.any(~np.isnan(y[rows]), axis=1), np.eye(arm.max() + 1)[arm[rows]] > 0])
    scarce = strata[:FIRST_ROWS].sum(0) < np.minimum(strata.sum(0), _ENOUGH)
    rank = np.where(strata & scarce, strata.cumsum(0), _ENOUGH + 1).min(1)
    return rows[np.argsort(np.minimum(rank, _ENOUGH + 1), kind="stable")]


def brownian_paths(
    settings: Settings, sizes: Architecture, n_steps: int, rng: np.random.Generator
) -> Floats:
    """Draw the paths that every prediction uses, in antithetic pairs."""
    # A calibrated model needs only their mean. For a small diffusion that takes few paths, and
    # below 0.004 the one without noise is enough.
    pairs = min(int(10 * settings.diffusion * _PAIRS), _PAIRS) if settings.calibrate else _PAIRS
    shape = n_steps, sizes.members, sizes.latent
    noise = rng.standard_normal((pairs, *shape))
    return np.concatenate([noise, -noise]) if pairs else np.zeros((1, *shape))


def choose_architecture(
    sample: Sample,
    scaling: Scaling,
    treatment: Treatment,
    likelihood: Loss,
    settings: Settings,
) -> Architecture:
    """Size the networks for a sample."""
    refines = settings.encoder == "curves" and "augmentation" in settings.corrections
    refines = refines and missing_share(sample) > _GAPPY
    # On a few hundred gappy records it is the data that limit accuracy, and smaller networks lose
    # nothing. On complete and precise ones they can: see doc/benchmarks/interfaces.rst.
    small = refines and len(sample.y) < MANY_SUBJECTS and sample.y.shape[2] <= 2
    latent, width = (16, 48) if small else (32, 64)
    return Architecture(
        members=int(settings.n_estimators),
        encoder=str(settings.encoder),
        refinements=_REFINEMENTS if refines else 0,
        latent=latent if settings.latent_size == "auto" else int(settings.latent_size),
        width=width if settings.hidden_size == "auto" else int(settings.hidden_size),
        diffusion=float(settings.diffusion),
        n_static=sample.score.shape[1] + 2 * sample.cohort.static.shape[1],
        n_variables=sample.cohort.values.shape[2],
        n_history_knots=len(scaling.knots),
        n_controls=treatment.encode(sample.given[:1]).shape[1],
        n_outcomes=sample.y.shape[2],
        n_parameters=likelihood.n_parameters,
    )


def as_latent_model(
    module: LatentSDE,
    problem: Problem,
    baseline: Baseline,
    times: Floats,
    own_history: list[int],
    balanced: bool,
) -> LatentModel:
    """Save trained networks with what prepares their inputs. ``times`` are the sample's visits."""
    sample, treatment, grid = problem.sample, problem.treatment, problem.grid
    return LatentModel(
        codes=baseline.codes,
        scaling=baseline.scaling,
        treatment=treatment,
        propensity=baseline.propensity and baseline.propensity.model,
        balanced=balanced,
        own_history=own_history,
        support=fit_support(sample, times, baseline.scaling, treatment, len(grid.knots)),
        grid=grid,
        architecture=module.sizes,
        weights=saved_weights(module),
        brownian=problem.brownian,
    ).in_single_precision(sample.cohort, sample.given)


def fit_model(study: Study, settings: Settings, rng: np.random.Generator) -> tuple[Model, History]:
    """Train the networks, and fit the outcome model on top of them."""
    baseline, treatment = study.baseline, study.treatment
    propensity = baseline.propensity and baseline.propensity.model
    if isinstance(treatment, Dose) and propensity:
        treatment = with_best_scale(treatment, baseline, study.given, study.y)

    arm = treatment.arm(study.given)
    rows = _training_rows(study.y, arm, rng)
    y, times, covariates = study.y[rows], study.times[rows], baseline.covariates.take(rows)
    n_knots = None if settings.n_steps == "auto" else settings.n_steps
    grid = TimeGrid.for_visits(times[~np.isnan(y).all(2)], n_knots)
    if n_knots is None:
        grid = grid.refined(y, times, treatment.encode(study.given[rows]))
    positions = grid.position(times)
    fixed_std = None if settings.output_scale == "learned" else float(settings.output_scale)
    scale = OutcomeScale.of(y, positions, len(grid.knots), arm[rows], fixed_std, study.families)
    likelihood: Likelihood = Gaussian(scale)
    balanced = "balancing_score" in settings.corrections
    sample = Sample(
        cohort=baseline.cohort.take(rows),
        covariates=covariates,
        score=balancing_score(propensity if balanced else None, covariates),
        given=study.given[rows],
        y=likelihood.transform(y, positions),
        positions=positions,
        groups=renumbered(baseline.groups, rows),
        treatment_terms=baseline.propensity.terms if baseline.propensity else [],
    )

    sizes = choose_architecture(sample, baseline.scaling, treatment, likelihood, settings)
    module = LatentSDE(sizes, rng)
    if "last_value" in settings.corrections:
        module.carry_forward(last_value_slopes(sample, study.own_history))
    held_out = hold_out(sample.y, sample.groups, sizes.members, rng)
    brownian = brownian_paths(settings, sizes, len(grid.ends), rng.spawn(1)[0])
    problem = Problem(sample, held_out, baseline.scaling, treatment, grid, likelihood, brownian)
    history = train_networks(module, problem, settings, rng)

    latent = as_latent_model(module, problem, baseline, times, study.own_history, balanced)
    seed = int(rng.integers(2**63))
    outcomes = likelihood.fit_outcome_model(latent, sample, held_out, settings, rng)
    if "weak_confounders" in settings.corrections and propensity:
        shift = fit_shift(outcomes, latent, baseline, study.given, study.y, study.times)
        outcomes = outcomes.shifted(shift) if shift else outcomes
    return Model(latent=latent, outcomes=outcomes, seed=seed, leak=study.leak), history
