"""Forecasts from a fitted model, on arrays, a chunk of subjects at a time."""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from .._training import load_weights
from ._calibration import Blend, Calibration, Parts, blend
from ._encoder import as_record
from ._ensemble import follow
from ._features import Cohort, Features, Scaling, cells_a_row, chunks, featurise
from ._kernel import LastLayer, apply_last_layers
from ._linear import DRAWS, Linear, apply_linear, variance_of_gaps
from ._network import Architecture, Network
from ._outcomes import OutcomeScale
from ._overlap import Assignment, balancing_score, propensity
from ._recentring import apply_shift
from ._splines import Floats, basis, nearness, position
from ._support import Support, guessed
from ._treatments import Treatments, encode


class Model(TypedDict):
    """Everything that fit learns, as plain data. Lists have an entry an outcome, or a member."""

    scaling: Scaling
    outcomes: OutcomeScale
    own: list[int]  # each outcome's place among the history's variables, or -1
    architecture: Architecture
    weights: dict[str, NDArray[np.float32]]
    brownian: Floats
    shift: Floats
    last_layers: list[LastLayer]
    linear: list[Linear]
    usual_gaps: Floats  # the mean and spread of Features.unknown
    assignment: Assignment | None
    support: Support
    usual_error: Floats  # (knots, outcomes)
    calibration: list[Calibration]
    outcome_correlation: Floats  # a square root of it
    likeness: Floats  # how alike subjects rank under different treatments
    seed: int


class AtKnots(NamedTuple):
    """The models' standardised forecasts at the knots."""

    members: Floats  # (members, n, knots, outcomes)
    counted: NDArray[np.bool_]  # (members, n): the members that speak for each subject
    variance: Floats  # (members, n, knots, outcomes)
    novelty: Floats  # (members, n)
    linear: Floats  # (1 + draws, n, knots, outcomes)
    gap_variance: Floats  # (n, knots, outcomes)
    odds: Floats  # (n,)


class Forecast(NamedTuple):
    """A chunk of subjects under one treatment."""

    outcomes: list[Blend]  # in the user's units
    odds: Floats
    code: Floats


def gap_variance(model: Model, unknown: Floats) -> Floats:
    """Return, as (n, knots, outcomes), the variance added by gaps that training rarely saw."""
    mean, spread = model["usual_gaps"]
    unusual = np.maximum(unknown - mean - 2 * spread, 0)
    return np.stack([variance_of_gaps(linear, unusual) for linear in model["linear"]], axis=-1)


def between_knots(model: Model, forecast: AtKnots, positions: Floats, outcome: int) -> Parts:
    """Interpolate one outcome's forecasts to (n, times) positions."""
    fill = model["outcomes"]["fill"][outcome]
    smooth, straight = (kind(positions, len(fill)) @ fill for kind in (basis, nearness))

    def along(values: Floats, weights: Floats) -> Floats:
        return np.moveaxis(weights @ np.moveaxis(values[..., outcome], 0, -1), -1, 0)

    count = forecast.counted.sum(0)[:, None]
    share = forecast.counted[..., None] / count
    members, linear = along(forecast.members, smooth), along(forecast.linear, smooth)
    mean = np.sum(share * members, axis=0)
    unbiased = share * count / np.maximum(count - 1, 1)
    at_knots = forecast.members[..., outcome]
    scatter = np.sum(unbiased * (at_knots - np.sum(share * at_knots, axis=0)) ** 2, axis=0)
    return Parts(
        network=mean,
        departures=(members - mean) * np.sqrt(unbiased),
        scatter=(scatter * model["usual_error"][:, outcome] ** -1).mean(1, keepdims=True),
        variance=np.sum(share * along(forecast.variance, straight), axis=0),
        novelty=np.sum(share * forecast.novelty[..., None], axis=0),
        linear=linear[0],
        linear_departures=linear[1:],
        gap_variance=along(forecast.gap_variance[None], straight)[0],
        odds=forecast.odds[:, None],
        usual=straight @ model["usual_error"][:, outcome],
    )


def _in_user_units(
    model: Model,
    forecast: AtKnots,
    guess: Floats,
    times: Floats,
    outcome: int,
    last_value: Floats | None,
) -> Blend:
    scale, calibration = model["outcomes"], model["calibration"][outcome]
    (first, last), spread = scale["span"][:, outcome], scale["spread"][outcome]
    positions = position(np.clip(times, first, last), scale["knots"])
    parts = between_knots(model, forecast, positions, outcome)
    result = blend(parts, calibration["weight"], calibration["multipliers"])
    mean = spread * result.mean + basis(positions, len(scale["knots"])) @ scale["mean"][:, outcome]
    # Where there were no data, the outcome may be off by as much as it varies between subjects.
    novel = result.novel + np.einsum("ntk,nk->nt", nearness(positions, guess.shape[1]), guess)
    # Past the last time seen the forecast is held, and may drift off like a random walk.
    novel = novel + np.maximum(times / last - 1, 0)
    if last_value is not None:
        # Before the first it is a straight line from the subject's own value at time zero.
        early = np.maximum(1 - times / first, 0)
        change = last_value[:, None] - mean
        mean, novel = mean + early * change, novel + early * (1 - early) * (change / spread) ** 2
    else:
        novel = novel + np.maximum(1 - times / first, 0)
    return Blend(
        mean, spread * result.departures, spread**2 * novel, spread**2 * result.unexplained
    )


def _last_values(model: Model, features: Features) -> list[Floats | None]:
    """Return each outcome's own curve at the history's last knot, where it has a history."""
    scaling = model["scaling"]
    centre, spread = scaling["values"]
    spread = np.where(np.isfinite(spread), spread, 0)
    return [
        None if own < 0 else centre[own] + spread[own] * features.curves[:, own, -1]
        for own in model["own"]
    ]


def forecasts(
    model: Model,
    cohort: Cohort,
    treatments: Treatments | None,
    options: list[Floats],
    times: Floats,
) -> Iterator[tuple[slice, list[Forecast]]]:
    """Yield rows, and their forecasts at (n, times) under each of the treatments ``options``."""
    network = load_weights(Network(model["architecture"]), model["weights"])
    sizes = network.sizes
    in_solver = len(model["brownian"]) * sizes["members"] * network.steps * sizes["latent"]
    in_results = (times.shape[1] + sizes["n_knots"]) * sizes["n_outcomes"] * 2 * DRAWS
    for rows in chunks(len(times), cells_a_row(cohort, model["scaling"]) + in_solver + in_results):
        subjects = cohort.take(rows)
        features = featurise(subjects, model["scaling"])
        summary, score = features.summary, balancing_score(model["assignment"], features.summary)
        start = network.encode(as_record(features, score, network.like))[0]
        inputs = np.hstack([summary, features.unknown - model["usual_gaps"][0], score])
        of_gaps, last_values = gap_variance(model, features.unknown), _last_values(model, features)
        results = []
        for given in options:
            code, odds = encode(treatments, given[rows]), np.ones(len(summary))
            if model["assignment"] is not None:
                odds = propensity(model["assignment"], summary, given[rows])[1]
            mean, variance = follow(network, start, code, model["brownian"])
            correction, novelty = apply_last_layers(model["last_layers"], start.numpy(), code)
            at_knots = AtKnots(
                members=mean + apply_shift(model["shift"], code) + correction,
                counted=np.ones(novelty.shape, dtype=bool),
                variance=variance,
                novelty=novelty,
                linear=np.stack([apply_linear(m, inputs, code) for m in model["linear"]], -1),
                gap_variance=of_gaps,
                odds=odds,
            )
            guess = guessed(model["support"], subjects, treatments, given[rows])
            outcomes = [
                _in_user_units(model, at_knots, guess[..., k], times[rows], k, last_value)
                for k, last_value in enumerate(last_values)
            ]
            results.append(Forecast(outcomes, odds, code))
        yield rows, results
