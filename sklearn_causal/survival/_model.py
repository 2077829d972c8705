"""The fitted model: the networks' hazards, blended with a linear hazard on the markers."""

from collections.abc import Callable
from dataclasses import field
from typing import NamedTuple

import numpy as np

from .._cohort.covariates import Covariates
from .._cohort.features import Cohort
from .._events import incidence, restricted_mean, time_in_intervals
from .._hazard import Columns, HazardInputs, LinearHazard, Unexplained
from .._parts import part
from .._regression import Term, evaluate
from .._typing import Floats, Indices, Mask
from .._weak_confounders import GapShift
from ..trajectories._gaussian.linear_inputs import term_inputs
from ..trajectories._latent_model import LatentModel, Subjects
from ._clock import Clock
from ._episodes import episode_shapes
from ._markers import MarkerModel, average_forecasts, in_intervals
from ._networks import MAX_LOG_RATIO, Networks
from ._updates import among_survivors

_UNPRECEDENTED = 1.0  # the standard deviation of a log hazard about which the data say nothing
_NUDGE = 1.1  # a small change of a hazard, to take a derivative by
_FIRST_EVENTS = 8  # in an arm; a short-lived effect on more would be found as an episode
_MIGHT_HAVE = 2  # events: a 95% interval then reaches the 3 that a count of none leaves possible


class ReadOut(NamedTuple):
    """What each network says of each subject and interval."""

    markers: Floats  # (members, n, markers, knots)
    log_ratios: Floats  # (members, n, causes, intervals), to the cohort's hazards


def read_out(subjects: Subjects, given: Floats, splines: Floats, n_causes: int) -> ReadOut:
    """Follow the subjects under a treatment."""
    at_knots = subjects.parameters(given).mean(0)[..., 0].numpy()
    values = at_knots.transpose(0, 3, 1, 2)[:, -n_causes:] @ splines[-n_causes:].mT
    log_ratios = values.swapaxes(1, 2).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)
    return ReadOut(at_knots[..., :-n_causes].mT, log_ratios)


def held_out_read_out(networks: Networks, rows: Indices, given: Floats) -> ReadOut:
    """Return what the member that never saw a subject says of them, or else the ensemble."""
    sample, held, chunks = networks.sample, networks.held_out[:, rows], []
    share = np.where(held.any(0), held, 1 / len(held))
    for chunk, subjects in networks.latent.encode(sample.cohort.take(rows)):
        each = read_out(subjects, given[rows[chunk]], networks.splines, len(networks.base))
        chunks.append([np.einsum("mn,mn...->n...", share[:, chunk], part) for part in each])
    return ReadOut(*map(np.concatenate, zip(*chunks, strict=True)))


def modifier_table(columns: dict[str, Columns]) -> Floats:
    """Return the columns of the record in which a modifier may have been missed."""
    return np.hstack([columns[kind].values for kind in ("static", "last", "history")])


def latest_values(columns: dict[str, Columns]) -> Floats:
    """Return the columns of the record that may act differently in an episode."""
    return np.hstack([columns[kind].values for kind in ("static", "last")])


@part
class SurvivalInputs:
    """The linear hazard's columns: the record, chosen terms, and the markers' forecasts."""

    record: HazardInputs
    terms: dict[str, list[Term]]  # by their kind of column
    term_scale: dict[str, Floats]  # each (2, terms): centre and spread
    marker_scale: Floats  # (2, markers)
    courses: Floats  # as in Updates
    episodes: Mask  # (intervals, episodes)
    in_episodes: Indices  # among the latest values: those that may act differently there

    def columns(
        self, covariates: Covariates, score: Floats, for_terms: Floats, markers: Floats
    ) -> dict[str, Columns]:
        """Return the columns by kind. ``markers`` is (n, intervals, markers)."""
        tables = {"score": score} | {
            kind: (evaluate(self.terms[kind], for_terms) - centre) / spread
            for kind, (centre, spread) in self.term_scale.items()
        }
        columns = {kind: Columns(x, np.arange(x.shape[-1])) for kind, x in tables.items()}
        record = self.record.columns(covariates)
        return record | columns | self.marker_columns(markers) | self._episode_columns(record)

    def _episode_columns(self, record: dict[str, Columns]) -> dict[str, Columns]:
        values, (n_intervals, count) = latest_values(record), self.episodes.shape
        # The columns of a kind share its prior variance, but each episode needs all of it.
        during = np.broadcast_to(self.episodes * np.sqrt(count), (len(values), n_intervals, count))
        tables = {"episode": Columns(during, np.arange(count))}
        for kind, (own, source) in episode_shapes(values[:, self.in_episodes]).items():
            each = (during[..., None] * own[:, None, None]).reshape(len(own), n_intervals, -1)
            tables[kind] = Columns(
                each, np.add.outer(np.arange(count) * len(source), source).ravel()
            )
        return tables

    def outside_episodes(self, networks: Floats, linear: Floats) -> Floats:
        """Return the networks' hazards, with the linear ones where the networks did not learn."""
        return np.where(self.episodes.any(1), linear, networks)

    def marker_columns(self, markers: Floats) -> dict[str, Columns]:
        """Return those of the columns that follow the markers."""
        z = (markers - self.marker_scale[0]) / self.marker_scale[1]
        source = np.arange(z.shape[2])
        # Soft hinges let the risk rise faster at either end of a marker's range.
        hinges = np.dstack([np.logaddexp(0, 3 * side * z - 2) / 1.2 - 0.4 for side in (1, -1)])
        return {"forecast": Columns(z, source), "hinge": Columns(hinges, np.tile(source, 2))}

    def on_courses(
        self, linear: LinearHazard, hazards: Floats, markers: Floats, controls: Floats
    ) -> Floats:
        """Turn the hazards at the forecast ``markers`` into those on each course, on a new axis."""
        if not markers.size:
            return hazards[None]
        columns = self.marker_columns(markers)
        factor = linear.only(list(columns))
        each = [factor.hazards(self.marker_columns(markers + u), controls) for u in self.courses]
        return hazards / factor.hazards(columns, controls) * each


@part
class HazardShift:
    """A change of each cause's log hazard, linear in the treatment's controls."""

    centre: Floats  # (causes, controls): where there is no change
    mean: Floats  # (controls, causes)
    deviations: Floats  # (errors, controls, causes): independent errors of ``mean``
    by_gaps: dict[int, GapShift] = field(default_factory=dict)  # by cause

    def at(self, cohort: Cohort, controls: Floats) -> tuple[Floats, Floats]:
        """Return the (n, causes) change, and its errors on a first axis."""
        away = controls[:, None] - self.centre
        change = np.einsum("nck,kc->nc", away, self.mean)
        errors = np.einsum("nck,ekc->enc", away, self.deviations)
        for k, own in self.by_gaps.items():
            more, error = own.at(cohort, away[:, k])
            change[:, k] += more
            errors = np.vstack([errors, [np.outer(error, np.arange(len(self.centre)) == k)]])
        return change, errors


@part
class SurvivalModel:
    """Everything that fit learns. Hazards are per unit of the clock."""

    latent: LatentModel
    clock: Clock
    splines: Floats  # as in Networks
    base: Floats
    calibration: Floats  # (2, arms, causes, intervals): factors of the linear and networks' hazards
    markers: list[MarkerModel]
    inputs: SurvivalInputs
    linear: LinearHazard
    network_weight: float
    unexplained: Unexplained | None
    followed: Floats  # (arms,): until when each had enough subjects at risk
    arm_sizes: Floats  # (arms,): in subjects; for a dose, about as many as had a similar one
    shift: HazardShift | None = None  # for weak confounders

    def hazards(self, subjects: Subjects, given: Floats, draws: int | None = None) -> Floats:
        """Return (versions, n, causes, intervals), whose first version is the forecast.

        With a number for ``draws``, which seeds them, the networks' and the linear model's own
        hazards follow, then draws around the forecast, and then the forecast with each error of the
        missed modifiers added and taken away. :meth:`estimate` reads them.
        """
        latent, controls = self.latent, self.latent.treatment.encode(given)
        markers, log_ratios = read_out(subjects, given, self.splines, len(self.base))
        for_terms = term_inputs(subjects.covariates, latent.propensity)
        at_knots = [model.predict(subjects, for_terms, controls) for model in self.markers]
        markers = in_intervals(average_forecasts(markers.mean(0), at_knots), self.splines)
        columns = self.inputs.columns(subjects.covariates, subjects.score, for_terms, markers)
        linear = self.linear.hazards(columns, controls, draws is not None)
        central = linear if draws is None else linear[0]
        each = self.inputs.on_courses(self.linear, central, markers, controls)
        averaged, arm = among_survivors(each, self.linear.cuts), latent.treatment.arm(given)
        parts = averaged, self.base * np.exp(log_ratios.mean(0))
        missed = np.zeros(central.shape[:2])
        errors = missed[None][:0]
        if self.unexplained is not None:
            table = modifier_table(columns)
            missed, errors = self.unexplained.log_factors(table, subjects.score, controls)
        if self.shift is not None:
            change, doubt = self.shift.at(subjects.cohort, controls)
            missed, errors = missed + change, np.vstack([errors, doubt])
        calibrated, networks = self.calibration[:, arm] * parts * np.exp(missed)[..., None]
        networks = self.inputs.outside_episodes(networks, calibrated)
        forecast = blend(calibrated, networks, self.network_weight)
        if draws is None:
            return forecast[None]
        # A higher hazard removes the worst courses sooner, so only a part of an error in it shows.
        shown = np.log(among_survivors(_NUDGE * each, self.linear.cuts) / averaged) / np.log(_NUDGE)
        # Both parts learned from the same events, so blending does not average away their errors.
        shift = np.random.default_rng(draws).normal(0, _UNPRECEDENTED, (len(linear) - 1, 1))
        unknown = np.exp(shift * latent.unprecedented(subjects.cohort, given))[..., None, None]
        around = forecast * (linear[1:] / central) ** shown * unknown
        either_way = forecast * np.exp(np.vstack([errors, -errors]))[..., None]
        return np.concatenate([[forecast, networks, calibrated], around, either_way])

    def estimate(self, versions: Floats, early: Floats) -> tuple[Floats, Floats]:
        """Return a statistic and its standard deviation, given its value for each version.

        ``early`` is its :meth:`early_variance`.
        """
        forecast, networks, linear, *_ = versions
        # The variance of a choice between the two parts, with their weights as the odds.
        between = self.network_weight * (1 - self.network_weight) * (networks - linear) ** 2
        drawn, missed = np.split((versions[3:] - forecast) ** 2, [len(self.linear.coef) - 1])
        return forecast, np.sqrt(drawn.mean(0) + missed.sum(0) / 2 + between + early)

    def early_variance(
        self, statistic: "Statistic", forecast: Floats, given: Floats, times: Floats
    ) -> Floats:
        """Return the (n, times) variance from an early effect that is too small to be found.

        Later events say little of the first days. So a cumulative hazard is no surer than a count
        of the arm's first few events, with a couple more that might have happened.
        """
        sizes = self.arm_sizes[self.latent.treatment.arm(given), None, None]
        spans = time_in_intervals(self.clock.read_through(times), self.linear.cuts)
        expected = sizes * (forecast @ spans.mT) + 1e-100  # (n, causes, times)
        variance = (_MIGHT_HAVE + expected) / (1 + expected / _FIRST_EVENTS)
        nudges = _NUDGE ** np.eye(1 + len(self.base), len(self.base), -1)[:, None, :, None]
        values = statistic(nudges * forecast, times)
        slopes = (values[1:] - values[0]).swapaxes(0, 1) / (_NUDGE - 1) / expected
        return np.asarray(np.sum(slopes**2 * variance, axis=1), float)

    def curves(self, hazards: Floats, times: Floats) -> Floats:
        """Return (..., 1 + causes, times): the chance of being event-free, and of each cause."""
        return incidence(hazards, self.linear.cuts, self.clock.read_through(times))

    def event_free_time(self, hazards: Floats, times: Floats) -> Floats:
        """Return (..., times): the restricted mean up to each, in the user's unit."""
        cuts = np.union1d(self.clock.times, self.clock.time_of(self.linear.cuts))
        readings = self.clock.read(cuts)
        place = np.searchsorted(self.linear.cuts[1:-1], (readings[1:] + readings[:-1]) / 2)
        total = hazards.sum(-2, keepdims=True)[..., place] * (np.diff(readings) / np.diff(cuts))
        return np.stack([restricted_mean(total, cuts, time) for time in times.T], axis=-1)


Statistic = Callable[[Floats, Floats], Floats]  # of hazards and times


def blend(linear: Floats, networks: Floats, weight: float) -> Floats:
    """Return the weighted geometric mean of the two parts' hazards."""
    return linear * (networks / linear) ** weight
