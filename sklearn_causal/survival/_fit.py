"""Fits the whole model, one stage after another."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.stats import beta

from .._cohort.order import renumbered
from .._events import Events, exposures, visit_dates
from .._hazard import (
    Columns,
    LinearHazard,
    find_modifiers,
    find_terms,
    fit_hazard_inputs,
    fit_linear_hazard,
    fit_unexplained,
    martingale_residuals,
    surface,
)
from .._regression import Term, evaluate
from .._training import History
from .._typing import Floats, Indices, Mask
from ..trajectories._dose_scale import with_best_scale
from ..trajectories._gaussian.linear_inputs import term_inputs
from ..trajectories._settings import Settings
from ..trajectories._treatments import Dose
from ._clock import on_own_clock
from ._dropout import calibration, choose_steps, dropout_weights, interval_of
from ._episodes import MOST_SHAPES, choose_risk_factors, find_episodes
from ._markers import average_forecasts, fit_marker_models, in_intervals, marker_residuals
from ._model import (
    SurvivalInputs,
    SurvivalModel,
    blend,
    held_out_read_out,
    latest_values,
    modifier_table,
)
from ._networks import fit_networks
from ._shrinkage import fit_shift
from ._study import Study
from ._updates import Updates, among_survivors, follow_markers

_DRAWS = 50
_MAX_CELLS, _ROW_LIMITS = 2e7, (3_000, 50_000)  # of the linear model's design
_MAX_MODIFIERS = 500  # coefficients
_AT_RISK = 5  # subjects, below which an arm's curve is a guess
_WEIGHTS = np.linspace(0, 1, 21)[1:-1]
# The networks' share is expected to approach these, without and with markers, and to be halfway at
# so many events. Set on benchmarks/survival_simulated.py.
_SHARES, _HALFWAY, _FIRMNESS = (0.35, 0.75), 130, 14


def _linear_rows(study: Study, n_intervals: int, n_episodes: int) -> tuple[Indices, Floats]:
    """Return the rows that the linear model has room for, and their weights.

    Subjects with an event tell the most, so they may take up to half of the room.
    """
    had, n_controls = study.events.cause > 0, study.treatment.encode(study.given[:1]).shape[1]
    in_time = n_intervals * (n_intervals + 3 * study.markers.shape[2] + MOST_SHAPES * n_episodes)
    cells = (1 + n_controls) * (in_time + 2 * study.baseline.covariates.summary.shape[1])
    room = int(np.clip(_MAX_CELLS / cells, *_ROW_LIMITS))
    cases = np.flatnonzero(had)[: max(room // 2, room - np.sum(~had))]
    rows = np.union1d(cases, np.flatnonzero(~had)[: room - len(cases)])
    stands_for = np.bincount(had, minlength=2) / np.bincount(had[rows], minlength=2).clip(1)
    return rows, stands_for[1 * had[rows]] / stands_for[1]


def _scale(values: Floats) -> Floats:
    return np.stack([values.mean(0), np.maximum(values.std(0), 0.05)])


def _with_terms(inputs: SurvivalInputs, for_terms: Floats, **added: list[Term]) -> SurvivalInputs:
    """Add terms, by their kind of column."""
    scales = {name: _scale(evaluate(own, for_terms)) for name, own in added.items()}
    return replace(inputs, terms=inputs.terms | added, term_scale=inputs.term_scale | scales)


def _of_record(linear: LinearHazard, columns: dict[str, Columns], controls: Floats) -> Floats:
    """Return (n, causes): what the record adds to the log hazards, under one treatment for all."""
    factor = linear.only([kind for kind, part in columns.items() if part.values.ndim == 2])
    everyone = np.tile(controls, (len(columns["score"].values), 1))
    return np.asarray(np.log(factor.hazards(columns, everyone)).mean(-1), float)


def _slopes(linear: LinearHazard, columns: dict[str, Columns], n_controls: int) -> Floats:
    """Return what the record adds to each control's log hazard ratio, as (controls, n, causes)."""
    units = np.eye(1 + n_controls, n_controls, -1)
    logs = np.stack([_of_record(linear, columns, unit) for unit in units])
    return np.asarray(logs[1:] - logs[0])


def _network_weight(
    linear: Floats, networks: Floats, exposure: Floats, counts: Floats, weight: Floats, most: float
) -> float:
    """Return the posterior mean of the networks' share, given held-out hazards."""
    expected = most * counts.sum() / (counts.sum() + _HALFWAY)
    log_posterior = beta.logpdf(_WEIGHTS, _FIRMNESS * expected, _FIRMNESS * (1 - expected))
    for k, share in enumerate(_WEIGHTS):
        hazards = blend(linear, networks, share)
        each = np.sum(counts * np.log(hazards) - exposure[:, None] * hazards, axis=(1, 2))
        log_posterior[k] += weight @ each
    return float(np.average(_WEIGHTS, weights=np.exp(log_posterior - log_posterior.max())))


def _followed(events: Events, in_arm: Mask) -> Floats:
    """Return until when each arm has a few subjects at risk; for ever if none is censored later."""
    result = []
    for own in map(events.take, in_arm):
        last = np.sort(own.duration)[-_AT_RISK] if len(own.cause) >= _AT_RISK else 0
        result.append(np.inf if last and own.cause[own.duration >= last].all() else last)
    return np.array(result, dtype=float)


def fit_model(
    study: Study, settings: Settings, rng: np.random.Generator
) -> tuple[SurvivalModel, History]:
    """Train the networks, fit the linear hazard on the markers' courses, and blend the two."""
    baseline, arm = study.baseline, study.treatment.arm(study.given)
    in_arm = arm == np.arange(arm.max() + 1)[:, None]
    is_dose = isinstance(study.treatment, Dose)
    episodes = find_episodes(study.events, in_arm, study.given if is_dose else None)
    clock, events, cuts, during = on_own_clock(study.events, episodes)
    if isinstance(study.treatment, Dose) and baseline.propensity:
        residuals = martingale_residuals(events, in_arm)[:, None]
        dose = with_best_scale(study.treatment, baseline, study.given, residuals)
        study = study._replace(treatment=dose)
    middles = clock.time_of((cuts[1:] + cuts[:-1]) / 2)
    networks = fit_networks(study, events, cuts, middles, during.sum(1) == 0, settings, rng)

    rows, weight = _linear_rows(study, *during.shape)
    sample, latent, cases = networks.sample.take(rows), networks.latent, events.take(rows)
    at_knots, log_ratios = held_out_read_out(networks, rows, networks.sample.given)
    of_markers = sample._replace(
        y=study.markers[rows], positions=latent.grid.position(study.times[rows])
    )
    marker_models, linear_at_knots = fit_marker_models(latent, of_markers, at_knots, rng)
    at_knots = average_forecasts(at_knots, linear_at_knots)
    forecasts = in_intervals(at_knots, networks.splines)
    updates = Updates(forecasts, forecasts, forecasts[:0])
    if marker_models:
        dates = visit_dates(np.any(~np.isnan(study.markers), axis=2), study.times, study.events)
        visits = *marker_residuals(of_markers, at_knots), clock.read(dates[rows])
        splines = networks.splines[: len(marker_models)]
        updates = follow_markers(*visits, cases, cuts, splines, weight)
    markers = forecasts + updates.known

    for_terms = term_inputs(sample.covariates, latent.propensity)
    terms = find_terms(for_terms, cases, in_arm[:, rows], baseline.categories, sample.groups)
    record = fit_hazard_inputs(baseline.covariates, baseline.scaling, baseline.categories)
    latest = latest_values(record.columns(sample.covariates))
    inputs = SurvivalInputs(
        record=record,
        terms={},
        term_scale={},
        marker_scale=_scale(np.vstack(list(markers.swapaxes(0, 1)))),
        courses=updates.courses,
        episodes=during,
        in_episodes=choose_risk_factors(latest, cases, cuts, during),
    )
    inputs = _with_terms(inputs, for_terms, term=terms, surface=surface(terms, for_terms))
    controls = study.treatment.encode(sample.given)
    columns = inputs.columns(sample.covariates, sample.score, for_terms, markers)
    fit_linear = partial(
        fit_linear_hazard,
        controls=controls,
        events=cases,
        cuts=cuts,
        n_causes=events.n_causes,
        weight=weight,
        groups=renumbered(baseline.clusters, rows),
        folds=networks.folds[rows],
        n_draws=_DRAWS,
    )
    fit, (exposure, counts) = fit_linear(columns), exposures(cases, cuts, events.n_causes)
    expected = fit.model.hazards(columns, controls) * exposure[:, None]
    n_seen, n_expected = (weight[:, None] * part.sum(2) for part in (counts, expected))
    slopes = _slopes(fit.model, columns, controls.shape[1])
    if terms := find_modifiers(
        for_terms, n_seen, n_expected, controls, slopes, baseline.categories, sample.groups
    ):
        # In one block, a term that was selected by luck is shrunk like the ramps beside it.
        terms = (terms + surface(terms, for_terms))[: _MAX_MODIFIERS // controls.shape[1] + 1]
        inputs = _with_terms(inputs, for_terms, modifier=terms)
        columns = inputs.columns(sample.covariates, sample.score, for_terms, markers)
        fit = fit_linear(columns)

    arms = weight * in_arm[:, rows]
    if marker_models:
        steps = choose_steps(cases, cuts)
        levels = inputs.marker_columns(forecasts[:, interval_of(steps, cuts)] + updates.current)
        balanced = np.dstack([updates.current, *(part.values for part in levels.values())])
        stands_for = dropout_weights(balanced, cases, steps, cuts, arms)
        exposure, counts = exposure * stands_for, counts * stands_for[:, None]
    at_forecast = columns | inputs.marker_columns(forecasts)
    known, central = (fit.model.hazards(own, controls) for own in (columns, at_forecast))
    averaged = among_survivors(inputs.on_courses(fit.model, central, forecasts, controls), cuts)
    smooth = networks.base * np.exp(log_ratios)
    parts = np.stack([averaged, inputs.outside_episodes(smooth, averaged)])
    factors = calibration(known, parts, exposure, arms)

    of_linear, of_networks = parts * factors[:, arm[rows]]
    of_linear *= fit.held_out(at_forecast, controls) / central
    of_networks = inputs.outside_episodes(of_networks, of_linear)
    unseen, most = weight * networks.held_out[:, rows].any(0), _SHARES[bool(marker_models)]
    share = _network_weight(of_linear, of_networks, exposure, counts, unseen, most)
    expected = blend(of_linear, of_networks, share) * exposure[:, None]
    as_measured = fit.held_out(columns, controls) * exposure[:, None]
    unexplained = fit_unexplained(
        modifier_table(columns),
        sample.score,
        controls,
        *(weight[:, None] * part.sum(2) for part in (counts, expected)),
        risks=_of_record(fit.model, columns, np.zeros(controls.shape[1])),
        slopes=_slopes(fit.model, columns, controls.shape[1]),
        given_markers=weight[:, None] * as_measured.sum(2),
        groups=renumbered(baseline.clusters, rows),
    )
    model = SurvivalModel(
        latent=latent,
        clock=clock,
        splines=networks.splines,
        base=networks.base,
        calibration=factors,
        markers=marker_models,
        inputs=inputs,
        linear=fit.model,
        network_weight=share,
        unexplained=unexplained,
        followed=_followed(study.events, in_arm),
        arm_sizes=in_arm.sum(1).clip(1) / (3 if is_dose else 1),
    )
    if baseline.propensity:
        model = replace(model, shift=fit_shift(model, baseline, study.given, events))
    return model, networks.history
