"""Fits the whole model, one stage after another."""

import numpy as np

from .._cohort.order import renumbered
from .._events import Events, exposures
from .._hazard import fit_hazard_inputs, fit_linear_hazard
from .._regression import Term, evaluate
from .._training import History
from .._typing import Floats, Indices
from ..trajectories._dose_scale import with_best_scale
from ..trajectories._gaussian.linear_inputs import term_inputs
from ..trajectories._settings import Settings
from ..trajectories._treatments import Dose
from ._clock import on_own_clock
from ._model import ReadOut, SurvivalInputs, SurvivalModel, blend, read_out
from ._networks import Networks, fit_networks
from ._study import Study

_DRAWS = 50
_MAX_CELLS, _ROW_LIMITS = 2e7, (3_000, 50_000)  # of the linear model's design
_AT_RISK = 5  # subjects, below which an arm's curve is a guess
_WEIGHTS = np.linspace(0, 1, 21)[1:-1]
_WEIGHT_PRIOR = 4.0


def _martingale_residuals(events: Events) -> Floats:
    """Return, as (n, causes), each subject's events less those that the cohort's hazard expects."""
    had = events.cause[:, None] == np.arange(1, events.n_causes + 1)
    return had - np.outer(events.duration / events.duration.sum(), had.sum(0))


def _linear_rows(study: Study, n_intervals: int) -> tuple[Indices, Floats]:
    """Return the rows that the linear model has room for, and their weights.

    Subjects with an event tell the most, so they may take up to half of the room.
    """
    had, n_controls = study.events.cause > 0, study.treatment.encode(study.given[:1]).shape[1]
    in_time = n_intervals * (n_intervals + 3 * study.markers.shape[2])
    cells = (1 + n_controls) * (in_time + 2 * study.baseline.covariates.summary.shape[1])
    room = int(np.clip(_MAX_CELLS / cells, *_ROW_LIMITS))
    cases = np.flatnonzero(had)[: max(room // 2, room - np.sum(~had))]
    rows = np.union1d(cases, np.flatnonzero(~had)[: room - len(cases)])
    stands_for = np.bincount(had, minlength=2) / np.bincount(had[rows], minlength=2).clip(1)
    return rows, stands_for[1 * had[rows]] / stands_for[1]


def _held_out_read_out(networks: Networks, rows: Indices) -> ReadOut:
    """Return what the member that never saw a subject says of them, or else the ensemble."""
    sample, held, chunks = networks.sample, networks.held_out[:, rows], []
    share = np.where(held.any(0), held, 1 / len(held))
    for chunk, subjects in networks.latent.encode(sample.cohort.take(rows)):
        each = read_out(subjects, sample.given[rows[chunk]], networks.splines, len(networks.base))
        chunks.append([np.einsum("mn,mn...->n...", share[:, chunk], part) for part in each])
    return ReadOut(*map(np.concatenate, zip(*chunks, strict=True)))


def _choose_terms(study: Study, networks: Networks, residuals: Floats) -> list[Term]:
    return []


def _scale(values: Floats) -> Floats:
    return np.stack([values.mean(0), np.maximum(values.std(0), 0.05)])


def _network_weight(
    linear: Floats, networks: Floats, exposure: Floats, counts: Floats, weight: Floats
) -> float:
    """Return the posterior mean of the networks' share, given held-out hazards."""
    log_posterior = _WEIGHT_PRIOR * np.log(_WEIGHTS * (1 - _WEIGHTS))
    for k, share in enumerate(_WEIGHTS):
        hazards = blend(linear, networks, share)
        each = np.sum(counts * np.log(hazards) - exposure[:, None] * hazards, axis=(1, 2))
        log_posterior[k] += weight @ each
    return float(np.average(_WEIGHTS, weights=np.exp(log_posterior - log_posterior.max())))


def _followed(study: Study) -> Floats:
    """Return until when each arm has a few subjects at risk; for ever if none is censored later."""
    arm, result = study.treatment.arm(study.given), []
    for own in (study.events.take(arm == k) for k in range(arm.max() + 1)):
        last = np.sort(own.duration)[-_AT_RISK] if len(own.cause) >= _AT_RISK else 0
        result.append(np.inf if last and own.cause[own.duration >= last].all() else last)
    return np.array(result, dtype=float)


def fit_model(
    study: Study, settings: Settings, rng: np.random.Generator
) -> tuple[SurvivalModel, History]:
    """Train the networks, fit the linear hazard on their forecasts, and blend the two."""
    baseline, (clock, events, cuts) = study.baseline, on_own_clock(study.events)
    residuals = _martingale_residuals(events)
    if isinstance(study.treatment, Dose) and baseline.propensity:
        dose = with_best_scale(study.treatment, baseline, study.given, residuals[:, None])
        study = study._replace(treatment=dose)
    middles = clock.time_of((cuts[1:] + cuts[:-1]) / 2)
    networks = fit_networks(study, events, cuts, middles, settings, rng)

    rows, weight = _linear_rows(study, len(middles))
    sample, propensity = networks.sample.take(rows), networks.latent.propensity
    markers, log_ratios = _held_out_read_out(networks, rows)
    terms = _choose_terms(study, networks, residuals)
    inputs = SurvivalInputs(
        record=fit_hazard_inputs(baseline.covariates, baseline.scaling, baseline.categories),
        terms=terms,
        term_scale=_scale(evaluate(terms, term_inputs(sample.covariates, propensity))),
        marker_scale=_scale(np.vstack(list(markers.swapaxes(0, 1)))),
    )
    linear, held_out = fit_linear_hazard(
        inputs.columns(sample.covariates, sample.score, propensity, markers),
        study.treatment.encode(sample.given),
        events.take(rows),
        cuts,
        n_causes=events.n_causes,
        weight=weight,
        groups=renumbered(baseline.clusters, rows),
        folds=networks.folds[rows],
        n_draws=_DRAWS,
    )
    exposure, counts = exposures(events.take(rows), cuts, events.n_causes)
    unseen = weight * networks.held_out[:, rows].any(0)
    share = _network_weight(held_out, networks.base * np.exp(log_ratios), exposure, counts, unseen)
    model = SurvivalModel(
        latent=networks.latent,
        clock=clock,
        splines=networks.splines,
        base=networks.base,
        inputs=inputs,
        linear=linear,
        network_weight=share,
        followed=_followed(study),
    )
    return model, networks.history
