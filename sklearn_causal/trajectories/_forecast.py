"""Forecasts from a fitted model, on arrays, a chunk of subjects at a time."""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from .._cohort.codes import Codes
from .._cohort.covariates import Covariates, as_covariates
from .._cohort.features import Cohort, Features, Scaling, cells_a_row, chunks, featurise
from .._cohort.splines import basis, nearness, position
from .._propensity import Propensity, balancing_score, propensity, regression_inputs
from .._regression import Term, evaluate
from .._training import load_weights
from .._typing import Floats, Indices, Mask
from .._underflow import allow_underflow
from ._bridging import across_dose_gaps, across_time_gaps
from ._calibration import Blend, Calibration, Parts, blend
from ._dropout import Dropout
from ._encoder import as_record
from ._ensemble import follow
from ._gaps import bridge, unseen_variance
from ._kernel import LastLayer, apply_last_layers
from ._linear import DRAWS, Linear, apply_linear, variance_of_gaps
from ._network import Architecture, Network
from ._outcomes import OutcomeScale
from ._recentring import apply_shift
from ._support import Support, arm_of, unprecedented
from ._treatments import Treatments, encode


class ChosenTerms(TypedDict):
    """The curves, thresholds and products that predict an outcome or the treatment."""

    terms: list[Term]
    centre: Floats


class Model(TypedDict):
    """Everything that fit learns, as plain data. Lists have an entry an outcome, or a member."""

    codes: Codes
    scaling: Scaling
    outcomes: OutcomeScale
    own: list[int]  # each outcome's place among the history's variables, or -1
    architecture: Architecture
    weights: dict[str, NDArray[np.float32]]
    brownian: Floats
    shift: Floats
    last_layers: list[LastLayer]
    chosen: list[ChosenTerms]  # further inputs of the linear model
    linear: list[Linear]
    dropout: list[Dropout | None]
    usual_gaps: Floats  # the mean and spread of Features.unknown
    propensity: Propensity | None
    support: Support
    usual_error: Floats  # (knots, outcomes)
    calibration: list[Calibration]
    outcome_correlation: Floats  # a square root of it
    likeness: Floats  # how alike subjects rank under different treatments
    seed: int


class AtKnots(NamedTuple):
    """The models' standardised forecasts at the knots."""

    members: Floats  # (members, n, knots, outcomes)
    counted: Mask  # (members, n): the members that speak for each subject
    variance: Floats  # (members, n, knots, outcomes)
    novelty: Floats  # (members, n)
    linear: Floats  # (1 + draws, n, knots, outcomes)
    gap_variance: Floats  # (n, knots, outcomes)
    propensity_ratio: Floats  # (n,)


class Forecast(NamedTuple):
    """A chunk of subjects under one treatment."""

    outcomes: list[Blend]  # in the user's units
    propensity_ratio: Floats
    code: Floats


def gap_variance(model: Model, unknown: Floats) -> Floats:
    """Return, as (n, knots, outcomes), the variance added by gaps that training rarely saw."""
    mean, spread = model["usual_gaps"]
    unusual = np.maximum(unknown - mean - 2 * spread, 0)
    return np.stack([variance_of_gaps(linear, unusual) for linear in model["linear"]], axis=-1)


def term_inputs(model: Model, covariates: Covariates) -> Floats:
    """Return the columns that the chosen terms refer to."""
    fitted = model["propensity"]
    return covariates.table if fitted is None else regression_inputs(covariates, fitted["axes"])


def linear_inputs(model: Model, covariates: Covariates, score: Floats) -> Iterator[Floats]:
    """Yield the inputs of each outcome's linear model."""
    shared = [covariates.summary, covariates.unknown - model["usual_gaps"][0], score]
    inputs = term_inputs(model, covariates)
    for chosen in model["chosen"]:
        yield np.hstack([*shared, evaluate(chosen["terms"], inputs) - chosen["centre"]])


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
        propensity_ratio=forecast.propensity_ratio[:, None],
        usual=straight @ model["usual_error"][:, outcome],
    )


def _course(model: Model, forecast: AtKnots, dropout: Floats, outcome: int) -> Floats:
    """Return one outcome's mean at the knots, (n, knots), in the user's units."""
    scale, weight = model["outcomes"], model["calibration"][outcome]["weight"]
    mean = weight * forecast.members[..., outcome].mean(0)
    mean += (1 - weight) * forecast.linear[0, ..., outcome] + dropout[0]
    return scale["spread"][outcome] * mean @ scale["fill"][outcome].T + scale["mean"][:, outcome]


def _in_user_units(
    model: Model,
    forecast: AtKnots,
    dropout: Floats,
    guess: Floats,
    arm: Indices,
    times: Floats,
    outcome: int,
    origin: Floats,
) -> Blend:
    """Return one outcome's calibrated forecast at (n, times).

    ``dropout`` is the correction for it at the knots, with its draws. ``guess`` is, from 0 to 1,
    how far each knot rests on no data, and ``origin`` is the outcome at time zero.
    """
    scale, calibration = model["outcomes"], model["calibration"][outcome]
    (first, last), spread = scale["span"][:, outcome], scale["spread"][outcome]
    within = np.clip(times, first, last)
    positions = position(within, scale["knots"])
    parts = between_knots(model, forecast, positions, outcome)
    result = blend(parts, calibration["weight"], calibration["multipliers"])
    course = _course(model, forecast, dropout, outcome)
    mean, errors, unseen = across_time_gaps(
        model["support"], scale["knots"], course, origin, arm, within, outcome
    )
    # Where there were no data, the outcome may be off by as much as it varies between subjects.
    near = nearness(positions, guess.shape[1])
    at_knots = guess + np.sum(dropout[1:] ** 2, axis=0)
    novel = result.novel + np.einsum("ntk,nk->nt", near, at_knots)
    # Past the last time seen the forecast is held, and may drift off like a random walk.
    novel = novel + unseen + np.maximum(times / last - 1, 0)
    if model["own"][outcome] >= 0:
        # Before the first it is a straight line from the subject's own value at time zero.
        early = np.maximum(1 - times / first, 0)
        change = origin[:, None] - mean
        mean, novel = mean + early * change, novel + early * (1 - early) * (change / spread) ** 2
    else:
        novel = novel + np.maximum(1 - times / first, 0)
    unexplained = result.unexplained
    if (left := model["dropout"][outcome]) is not None:
        unexplained = unexplained * np.einsum("ntk,nk->nt", near, left["widening"][arm])
    return result._replace(
        mean=mean,
        departures=np.concatenate([spread * result.departures, errors]),
        novel=spread**2 * novel,
        unexplained=spread**2 * unexplained,
        disagreement=spread * result.disagreement,
    )


def _origins(model: Model, features: Features, inputs: list[Floats]) -> list[Floats]:
    """Return each outcome at time zero: by its own history, or else as at the first visit."""
    scale, (centre, spread) = model["outcomes"], model["scaling"]["values"]
    spread = np.where(np.isfinite(spread), spread, 0)
    average_treatment = np.zeros((len(features.curves), model["architecture"]["n_code"]))
    origins = []
    for k, (own, table) in enumerate(zip(model["own"], inputs, strict=True)):
        if own >= 0:
            origins.append(centre[own] + spread[own] * features.curves[:, own, -1])
        else:
            first = apply_linear(model["linear"][k], table, average_treatment)[0, :, 0]
            origins.append(scale["mean"][0, k] + scale["spread"][k] * first)
    return origins


class _Chunk:
    """Some subjects, encoded once, to be forecast under any treatment."""

    def __init__(
        self,
        model: Model,
        network: Network,
        treatments: Treatments | None,
        subjects: Cohort,
        times: Floats,
    ) -> None:
        self.model, self.network, self.treatments = model, network, treatments
        self.subjects, self.times = subjects, times
        features = featurise(subjects, model["scaling"])
        self.covariates = as_covariates(features)
        self.score = balancing_score(model["propensity"], self.covariates)
        self.start = network.encode(as_record(features, self.score, network.like))[0]
        self.linear_inputs = list(linear_inputs(model, self.covariates, self.score))
        self.origins = _origins(model, features, self.linear_inputs)
        self.gap_variance = gap_variance(model, features.unknown)

    def _ratio(self, given: Floats) -> Floats:
        fitted = self.model["propensity"]
        return (
            np.ones(len(given)) if fitted is None else propensity(fitted, self.covariates, given)[1]
        )

    def _outcomes(self, given: Floats, ratio: Floats) -> list[Blend]:
        model, code = self.model, encode(self.treatments, given)
        mean, variance = follow(self.network, self.start, code, model["brownian"])
        correction, novelty = apply_last_layers(model["last_layers"], self.start.numpy(), code)
        linear, dropout = [], []
        for k, inputs in enumerate(self.linear_inputs):
            linear.append(apply_linear(model["linear"][k], inputs, code))
            left = model["dropout"][k]
            dropout.append(
                0 * linear[k][:1] if left is None else apply_linear(left["linear"], inputs, code)
            )
        at_knots = AtKnots(
            members=mean + apply_shift(model["shift"], code) + correction,
            counted=np.ones(novelty.shape, dtype=bool),
            variance=variance,
            novelty=novelty,
            linear=np.stack(linear, axis=-1),
            gap_variance=self.gap_variance,
            propensity_ratio=ratio,
        )
        arm = arm_of(self.treatments, given)
        new = unprecedented(model["support"], model["propensity"], self.subjects, given)
        guess = np.maximum(model["support"]["guessed"][arm], new[:, None, None])
        return [
            _in_user_units(model, at_knots, dropout[k], guess[..., k], arm, self.times, k, value)
            for k, value in enumerate(self.origins)
        ]

    @allow_underflow
    def forecast(self, given: Floats) -> Forecast:
        """Forecast every outcome under the treatments ``given``."""
        ratio, doses = self._ratio(given), self.model["support"]["doses"]
        if (over := bridge(doses, given)).inside.any():
            around = [self._outcomes(dose, ratio) for dose in over.at.T]
            outcomes = [across_dose_gaps(over, blends) for blends in zip(*around, strict=True)]
        else:
            outcomes = self._outcomes(given, ratio)
        unseen = unseen_variance(doses, given)[:, None]
        outcomes = [
            one._replace(between_doses=one.between_doses + spread**2 * unseen)
            for one, spread in zip(outcomes, self.model["outcomes"]["spread"], strict=True)
        ]
        return Forecast(outcomes, ratio, encode(self.treatments, given))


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
        chunk = _Chunk(model, network, treatments, cohort.take(rows), times[rows])
        yield rows, [chunk.forecast(given[rows]) for given in options]
