"""The fitted model of the outcomes, and its forecasts in the user's units."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from ..._asking import shared_times
from ..._cohort.splines import along, interpolation
from ..._families import Family, quantile
from ..._parts import part
from ..._typing import Floats, Indices, Mask
from ..._underflow import allow_underflow
from .._gaps import any_in_gap, bridge, unseen_variance
from .._latent_model import Subjects
from .._likelihoods import Forecast, Shift
from .._time_grid import TimeGrid
from .blend import (
    NORMAL_SCORES,
    Blend,
    Calibration,
    LinearForecast,
    NetworkForecast,
    blend,
    components,
    effect_variance,
    hidden_std,
    mean_effect_variance,
)
from .bridging import across_dose_gaps, across_time_gaps, straight_line
from .distribution import Distribution
from .dropout import Dropout
from .glm import through_link
from .linear import LinearModel
from .linear_inputs import LinearInputs, term_inputs
from .link_scale import between_knots
from .residuals import ResidualModel
from .sampling import draw_scores
from .scale import OutcomeScale
from .stacking import Stacked


@part
class Outcome:
    """What is fitted for one outcome alone."""

    inputs: LinearInputs
    linear: LinearModel
    calibration: Calibration
    dropout: Dropout | None
    knee: float | None = None  # of the linear model's link, if it has one
    stacked: Stacked | None = None
    one_visit: bool = False  # if so, nothing tells a subject's hidden traits from noise
    effect_floor: float = 0.0  # with one visit; see effect_floor
    distribution: Distribution | None = None  # without one, the calibration's quantiles serve
    tilt: Floats | None = None  # of the mean, if it has a link; see fit_tilt
    one_event: Floats | None = None  # (arms,): what one more event would add to the arm's mean


@part
class GaussianOutcomes:
    """The networks with their residuals corrected, blended with a linear model, and calibrated."""

    scale: OutcomeScale
    residuals: list[ResidualModel]  # one for each member
    outcomes: list[Outcome]
    correlation_root: Floats  # of the outcomes' errors
    shift: Shift | None = None  # for weak confounders

    @property
    def network_weight(self) -> Floats:
        return np.array([outcome.calibration.weight for outcome in self.outcomes])

    @property
    def families(self) -> list[Family]:
        return [
            own.distribution.family if own.distribution else replace(family, name="gaussian")
            for own, family in zip(self.outcomes, self.scale.families, strict=True)
        ]

    @allow_underflow
    def forecast(self, subjects: Subjects, options: list[Floats], times: Floats) -> list[Forecast]:
        forecaster = _Forecaster(self, subjects, times, draws=True)
        return [forecaster.under(given) for given in options]

    @allow_underflow
    def means(self, subjects: Subjects, options: list[Floats], times: Floats) -> list[Floats]:
        forecaster = _Forecaster(self, subjects, times, draws=False)
        return [forecaster.mean_under(given) for given in options]

    def shifted(self, shift: Shift) -> Self:
        return replace(self, shift=shift)


def _by_outcome(each: Iterable[Floats]) -> Floats:
    """Join the outcomes' (n, times) arrays on a last axis."""
    return np.concatenate([one[..., None] for one in each], axis=2)


class GaussianForecast(NamedTuple):
    """Some subjects under one treatment; see :class:`Forecast`."""

    model: GaussianOutcomes
    blends: list[Blend]
    controls: Floats
    propensity_ratio: Floats
    grid: TimeGrid
    times: Floats  # (n or 1, times)

    @property
    def mean(self) -> Floats:
        return _by_outcome(one.mean for one in self.blends)

    def std(self, kind: str) -> Floats:
        variances = [getattr(one, kind) for one in self.blends]
        for k, outcome in enumerate(self.model.outcomes):
            if outcome.distribution:
                total = outcome.distribution.total(self.blends[k])
                variances[k] = total if kind == "total" else np.minimum(variances[k], total)
        return np.sqrt(_by_outcome(variances))

    def _from_scores(self, k: int) -> Callable[[slice | int, Any], Floats]:
        """Return the map from normal scores to some rows' values of outcome k, on a last axis."""
        outcome, one = self.model.outcomes[k], self.blends[k]
        mean, family = one.mean[..., None], self.model.scale.families[k]
        if own := outcome.distribution:
            dispersion = own.dispersion(one)[..., None]
            return lambda rows, z: quantile(own.family, ndtr(z), mean[rows], dispersion[rows])
        std, errors = np.sqrt(one.total)[..., None], outcome.calibration.quantiles
        return lambda rows, z: (mean[rows] + std[rows] * np.interp(z, NORMAL_SCORES, errors)).clip(
            family.lower, family.upper
        )

    def quantile(self, level: float) -> Floats:
        maps = map(self._from_scores, range(len(self.blends)))
        return np.concatenate([values(slice(None), ndtri(level)) for values in maps], axis=2)

    def effect_std(self, baseline: Self, of: str) -> Floats:
        contrast = np.sum((self.controls - baseline.controls) ** 2, 1, keepdims=True)
        distance, variances = np.minimum(contrast, 1), []
        for k, spread in enumerate(self.model.scale.spread):
            calibration = self.model.outcomes[k].calibration
            own = self.model.outcomes[k].distribution
            share = own.hidden_share if own else 1.0
            hidden = [
                share**0.5 * hidden_std(arm.blends[k], arm.propensity_ratio, calibration, spread)
                for arm in (self, baseline)
            ]
            arms = self.blends[k], baseline.blends[k]
            variance = effect_variance(*arms, hidden, distance, calibration)
            if of == "mean" or (of == "auto" and self.model.outcomes[k].one_visit):
                variance = np.minimum(variance, mean_effect_variance(*arms, distance, calibration))
            floor = self.model.outcomes[k].effect_floor * contrast
            noise = (arms[0].aleatoric + arms[1].aleatoric) / 2
            variances.append(np.maximum(variance, floor * noise))
        return np.sqrt(_by_outcome(variances))

    def sample(self, rngs: Iterable[np.random.Generator], n_draws: int) -> Iterator[Floats]:
        calibrations = [outcome.calibration for outcome in self.model.outcomes]
        maps = [self._from_scores(k) for k in range(len(self.blends))]
        families = self.model.scale.families
        positions = np.broadcast_to(self.grid.position(self.times), self.blends[0].mean.shape)
        for row, (rng, at) in enumerate(zip(rngs, positions, strict=True)):
            z = draw_scores(calibrations, self.model.correlation_root, at, n_draws, rng)
            yield np.stack([f.possible(maps[k](row, z[:, k])) for k, f in enumerate(families)], 1)


class _Course(NamedTuple):
    """One outcome's mean, with the by-products that its variance is made from."""

    mean: Floats  # (n, times), in the user's units
    linear: LinearForecast
    errors: Floats  # between visits, as from across_time_gaps, and of the shift
    unseen: Floats  # the standardised variance from times and events that training did not show
    dropout_variance: Floats | float  # of the correction for dropout, at the knots


class _Forecaster:
    """Forecasts some subjects at (n, times), sharing between treatments what it can.

    Without ``draws`` from the linear models' posteriors, it gives only means.
    """

    def __init__(
        self, model: GaussianOutcomes, subjects: Subjects, times: Floats, draws: bool
    ) -> None:
        self.model, self.subjects, self.latent = model, subjects, subjects.model
        self.times, self.draws = shared_times(times), draws
        covariates, inputs = subjects.covariates, [outcome.inputs for outcome in model.outcomes]
        for_terms = subjects.scored.inputs if subjects.scored else term_inputs(covariates, None)
        self.tables = [own.table(covariates, subjects.score, for_terms) for own in inputs]
        self.missing = [own.unusually_missing(covariates) for own in inputs]
        self.origins = [self._value_at_time_zero(k) for k in range(len(inputs))]
        # The times, held within each outcome's own visits.
        self.within = [self.times.clip(first, last) for first, last in self.latent.support.span.T]
        self.at = [interpolation(own, self.latent.grid.knots) for own in self.within]

    def mean_under(self, given: Floats) -> Floats:
        """Return the mean of every outcome under the treatments ``given``."""

        def at(dose: Floats) -> Floats:
            return np.array([course.mean for course in self._courses(dose)[0]])

        if not any_in_gap(gaps := self.latent.support.doses, given):
            return at(given).transpose(1, 2, 0)
        over = bridge(gaps, given)
        return straight_line(over, [at(dose) for dose in over.at.T]).transpose(1, 2, 0)

    def under(self, given: Floats) -> GaussianForecast:
        """Forecast every outcome under the treatments ``given``."""
        ratio, gaps = self.subjects.propensity_ratio(given), self.latent.support.doses
        if any_in_gap(gaps, given):
            over = bridge(gaps, given)
            around = [self._blends(dose, ratio) for dose in over.at.T]
            blends = [across_dose_gaps(over, each) for each in zip(*around, strict=True)]
        else:
            blends = self._blends(given, ratio)
        if self.latent.treatment.dose_range is not None:
            unseen = unseen_variance(gaps, given)[:, None]
            blends = [
                one._replace(between_doses=one.between_doses + spread**2 * unseen)
                for one, spread in zip(blends, self.model.scale.spread, strict=True)
            ]
        controls = self.latent.treatment.encode(given)
        return GaussianForecast(self.model, blends, controls, ratio, self.latent.grid, self.times)

    def _courses(self, given: Floats) -> tuple[list[_Course], tuple[Floats, ...]]:
        """Return each outcome's course, and the members' means and three kinds of variance."""
        controls, arm = self.latent.treatment.encode(given), self.latent.treatment.arm(given)
        mean, *variances = self.model.scale.moments(self.subjects.parameters(given))
        residual, gp_variance = np.zeros(mean.shape), np.zeros(mean.shape[:2])
        for m, process in enumerate(self.model.residuals):
            if process.corrects or self.draws:
                kernel = process.kernel(self.subjects.state[m], controls)
                if process.corrects:
                    residual[m] = process.predict(kernel, controls)
                if self.draws:
                    gp_variance[m] = process.variance(kernel)
        mean = self.model.scale.corrected(mean, residual)
        average = mean.sum(0) / len(mean)
        courses = [self._course(k, own, arm, controls) for k, own in enumerate(average.T)]
        return courses, (mean, *variances, gp_variance)

    def _course(self, k: int, networks: Floats, arm: Indices, controls: Floats) -> _Course:
        """Blend outcome k's mean from the networks', (knots, n), and the linear model's."""
        latent, scale, outcome = self.latent, self.model.scale, self.model.outcomes[k]
        within, at, spread = self.within[k], self.at[k], scale.spread[k]
        missing, origin = self.missing[k], self.origins[k]
        linear = self._linear(k, controls, missing)
        if outcome.stacked:
            link = None if outcome.knee is None else scale.link_scale(k, outcome.knee)
            linear = outcome.stacked.mixed_into(linear, self.subjects, controls, link)

        # The mean is blended at the knots, since the correction for dropout and the lines across
        # long gaps between visits both start from there.
        weight, dropout_variance = outcome.calibration.weight, 0.0
        course = weight * networks.T + (1 - weight) * linear.mean
        family, course = scale.families[k], spread * course @ scale.fill[k].T + scale.mean[:, k]
        if outcome.tilt is not None:
            tilt = outcome.tilt[0] + controls @ outcome.tilt[1:]
            course = family.link.tilted(course, tilt[:, None])
        if outcome.dropout is not None:
            difference = outcome.dropout.linear.predict(
                self.tables[k], controls, missing, draws=self.draws
            )
            change = spread * difference.mean @ scale.fill[k].T
            course = family.link.corrected(course, course + change)
            dropout_variance = np.sum(difference.deviations**2, axis=0)
            if outcome.dropout.doubt is not None:
                dropout_variance = dropout_variance + outcome.dropout.doubt[arm]
        if shift := self.model.shift:
            slope = self.model.families[k].link.tilt_slope(course)
            change, doubt = shift.at(k, self.subjects.cohort, controls)
            course = family.link.corrected(course, course + slope * change)

        mean, errors, unseen = across_time_gaps(latent, course, origin, arm, within, at.splines, k)
        if shift and self.draws:
            errors = np.concatenate([errors, along(at.lines, slope * doubt)])
        if k in scale.linked:
            mean = between_knots(family.link, at.splines, course, smooth=mean)
        mean, outside = self._outside_the_visits(k, mean, origin)
        # With few events the models see no errors, and would be surer than the arm's size allows.
        event = 0.0 if outcome.one_event is None else outcome.one_event[arm, None]
        margin = event / 4 * (family.name == "bernoulli")
        mean = mean.clip(family.lower + margin, family.upper - margin)
        unseen = unseen + outside + (event / spread) ** 2
        return _Course(mean, linear, errors, unseen, dropout_variance)

    def _blends(self, given: Floats, ratio: Floats) -> list[Blend]:
        courses, (mean, variance, paths, gp_variance) = self._courses(given)
        counted = np.ones(mean.shape[:2], dtype=bool)
        networks = NetworkForecast(mean, variance, paths, gp_variance, counted)
        arm = self.latent.treatment.arm(given)
        new = self.latent.unprecedented(self.subjects.cohort, given)
        return [self._blend(k, own, networks, arm, new, ratio) for k, own in enumerate(courses)]

    def _blend(
        self,
        k: int,
        course: _Course,
        networks: NetworkForecast,
        arm: Indices,
        unprecedented: Mask,
        ratio: Floats,
    ) -> Blend:
        """Return outcome k's forecast in the user's units."""
        scale, outcome = self.model.scale, self.model.outcomes[k]
        calibration, spread = outcome.calibration, scale.spread[k]
        terms = components(
            networks, k, course.linear, ratio, self.at[k], scale.fill[k], calibration.mse
        )
        result, near = blend(terms, calibration), self.at[k].lines
        # Where there were no data, the outcome may be off by as much as it varies between subjects.
        unobserved = np.maximum(self.latent.support.unobserved[arm, :, k], unprecedented[:, None])
        unknown = along(near, unobserved + course.dropout_variance) + course.unseen
        aleatoric = spread**2 * result.aleatoric
        if self.model.shift:
            aleatoric = aleatoric + near @ self.model.shift.unexplained[k]
        if outcome.distribution:
            aleatoric = outcome.distribution.aleatoric(course.mean, aleatoric)
        if outcome.dropout is not None:
            aleatoric = aleatoric * along(near, outcome.dropout.widening[arm])
        return result._replace(
            mean=course.mean,
            deviations=np.concatenate([spread * result.deviations, course.errors]),
            independent=spread**2 * (result.independent + unknown),
            aleatoric=aleatoric,
            disagreement=spread * result.disagreement,
            sampling=spread * result.sampling,
            spare=spread**2 * result.spare,
        )

    def _linear(self, k: int, controls: Floats, missing: Floats) -> LinearForecast:
        outcome = self.model.outcomes[k]
        forecast = outcome.linear.predict(self.tables[k], controls, missing, draws=self.draws)
        if outcome.knee is None:
            return forecast
        return through_link(self.model.scale.link_scale(k, outcome.knee), forecast)

    def _value_at_time_zero(self, k: int) -> Floats:
        """Return it from the outcome's own history, or else as at the first visit."""
        if (own := self.latent.own_history[k]) >= 0:
            centre, spread = self.latent.scaling.values[:, own]
            latest = self.subjects.features.curves[:, own, -1]
            return centre + (spread if spread < np.inf else 0) * latest
        table, scale = self.tables[k], self.model.scale
        average_treatment = np.zeros((len(table), self.latent.architecture.n_controls))
        linear = self._linear(k, average_treatment, table[:, :0])
        return scale.mean[0, k] + scale.spread[k] * linear.mean[:, 0]

    def _outside_the_visits(self, k: int, mean: Floats, origin: Floats) -> tuple[Floats, Floats]:
        """Return the mean, and the variance added before the first visit and after the last."""
        first, last = self.latent.support.span[:, k]
        # After the last visit the forecast is held level, and may drift off like a random walk.
        early, late = np.maximum(1 - self.times / first, 0), np.maximum(self.times / last - 1, 0)
        if self.latent.own_history[k] < 0:
            return mean, early + late
        # Before the first it is a straight line from time zero, with a Brownian bridge's variance.
        change = origin[:, None] - mean
        bridged = early * (1 - early) * (change / self.model.scale.spread[k]) ** 2
        return mean + early * change, bridged + late
