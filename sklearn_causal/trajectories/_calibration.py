"""From held-out errors to the blend of the two models, and to uncertainty that can be trusted."""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy import stats
from scipy.optimize import minimize, nnls
from scipy.special import ndtr, softmax

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices

# The log of each variance term's multiplier before any data, and how far the data may move it.
_PRIOR = np.log([0.2, 0.7, 1.5, 1.5, 1.0])
_PRIOR_WIDTH = np.array([3.0, 1.0, 0.7, 0.7, 1.0])
_TAIL = 5  # degrees of freedom
_PSEUDO_SUBJECTS = 10  # the weight of a Student's t beside the held-out errors
# Held-out subjects rarely have a treatment that is rare for them, so they cannot calibrate it.
# Below this propensity ratio the epistemic variance is raised by this power of the shortfall.
_COMMON, _RARITY = 0.3, 0.9
_SHARED = 0.75  # see effect_variance
_UNLIKELY_ARM = 2.0  # the best log score on the noisy systems of trajectories_simulated.py
_FEW_MEMBERS = 0.8  # set by the coverage on both oscillators of trajectories_simulated.py
_LEAN = 2.5  # the prior's preference for the linear model
SCORES = np.linspace(-6, 6, 241)


class Parts(NamedTuple):
    """The models' forecasts of one outcome, standardised; the last axes are (n, times)."""

    network: Floats
    departures: Floats  # of the members from their mean; the squares sum to their variance
    scatter: Floats  # that variance over the whole course, as a share of the usual error
    variance: Floats  # the networks' own estimate of what they cannot explain
    novelty: Floats
    linear: Floats
    linear_departures: Floats
    gap_variance: Floats
    propensity_ratio: Floats  # of this treatment for this subject, against the average subject
    usual: Floats  # the mean squared held-out error at this time


class Calibration(TypedDict):
    """How to blend one outcome's forecasts, and how wrong they are then."""

    weight: float  # of the networks
    multipliers: Floats  # of the variance terms, then of the linear model's
    quantiles: Floats  # of the standardised error, at the normal scores SCORES
    noise: float  # the variance of a measurement
    lasting: float  # the errors' correlation at any lag ...
    fading: float  # ... and the part of it that fades ...
    memory: float  # ... over this share of the course
    unlikely_arm: float  # what an effect's hidden variance gains as the propensity falls to zero
    disagreement: float  # the multiplier, in an effect's variance, of that between the two models


class Blend(NamedTuple):
    """A calibrated forecast. Its variance is the sum of the next four fields, the first squared."""

    mean: Floats
    departures: Floats  # epistemic, and comparable between treatments
    novel: Floats  # epistemic
    unexplained: Floats
    between_doses: Floats  # epistemic, and independent even for two doses that are close
    disagreement: Floats  # between the networks and the linear model, as a signed deviation

    @property
    def epistemic(self) -> Floats:
        """The variance that more subjects would remove."""
        return np.sum(self.departures**2, axis=0) + self.novel + self.between_doses

    @property
    def total(self) -> Floats:
        """The variance of the outcome as it will be measured."""
        return self.epistemic + self.unexplained


def blend_weight(network: Floats, linear: Floats, y: Floats) -> float:
    """Return the networks' share: its posterior mean, so that a few subjects cannot swing it."""
    grid = np.linspace(0, 1, 201)
    seen = ~np.isnan(y)
    gap, miss = (np.where(seen, part - linear, 0) for part in (network, y))
    curvature, slope = np.sum(gap**2, axis=1), np.sum(gap * miss, axis=1)
    if (total := curvature.sum()) == 0:
        return 0.5
    best = slope.sum() / total
    n = seen.any(1).sum()
    # The sandwich error counts subjects, not visits.
    error = np.sqrt(np.sum((slope - best * curvature) ** 2)) / total * (1 + 3 / n) + 1e-4
    return float(softmax(-0.5 * ((grid - best) / error) ** 2 + _LEAN * (1 - grid)) @ grid)


def blend(parts: Parts, weight: float, multipliers: Floats) -> Blend:
    """Combine the forecasts and their variance terms."""
    usual, learned, spread, scatter, novel, linear = multipliers
    rarity = np.clip(parts.propensity_ratio / _COMMON, 1e-3, 1) ** -_RARITY
    unexplained = usual * parts.usual + learned * parts.variance
    departures = [
        parts.departures * (weight * np.sqrt(spread * rarity)),
        parts.linear_departures * ((1 - weight) * np.sqrt(linear)),
    ]
    return Blend(
        mean=weight * parts.network + (1 - weight) * parts.linear,
        departures=np.concatenate(departures),
        novel=rarity
        * (novel * parts.novelty * unexplained + scatter * weight**2 * parts.scatter * parts.usual),
        unexplained=unexplained + (1 - weight) * linear * parts.gap_variance,
        between_doses=np.zeros(parts.network.shape),
        disagreement=np.sqrt(weight * (1 - weight)) * (parts.network - parts.linear),
    )


def _error_quantiles(z: Floats, n_subjects: int) -> Floats:
    """Return quantiles of the errors pooled with a Student's t, which supplies the far tails."""
    student = stats.t.ppf(ndtr(SCORES), _TAIL)
    mass = stats.norm.pdf(SCORES)
    points = np.concatenate([z, student * np.sqrt(0.6 + 1 / np.sqrt(n_subjects))])
    mass = np.append(np.full(len(z), n_subjects / len(z)), _PSEUDO_SUBJECTS * mass / mass.sum())
    order = np.argsort(points)
    below = (np.cumsum(mass[order]) - mass[order] / 2) / mass.sum()
    # The last term keeps the quantiles strictly increasing where errors are tied.
    return np.interp(ndtr(SCORES), below, points[order]) + 1e-6 * SCORES


def _correlation_shares(decay: Floats, product: Floats) -> tuple[float, float, float]:
    """Fit ``lasting + fading * decay``, at most 1 at no lag; return the misfit and the two."""
    lasting, fading = nnls(np.column_stack([np.ones_like(decay), decay]), product)[0]
    if lasting + fading > 1:
        # Scaling both down instead would lose the correlation at the lags that were seen.
        fading = np.clip((1 - product) @ (1 - decay) / (np.sum((1 - decay) ** 2) + 1e-12), 0, 1)
        lasting = 1 - fading
    return float(np.sum((lasting + fading * decay - product) ** 2)), lasting, fading


def _autocorrelation(z: Floats, positions: Floats) -> tuple[float, float, float, float]:
    """Fit ``lasting + fading * exp(-lag / memory)``; also return that of neighbouring visits."""
    order = np.argsort(np.where(np.isnan(z), 2, positions), axis=1)
    z, positions = (np.take_along_axis(part, order, 1) for part in (np.clip(z, -3, 3), positions))
    first, second = np.triu_indices(min(z.shape[1], 40), 1)
    product = z[:, first] * z[:, second] / (np.nanmean(z**2) + 1e-12)
    seen = ~np.isnan(product)
    if seen.sum() < 10:
        return 0.25, 0.25, 1.0, 0.5
    lag = (positions[:, second] - positions[:, first])[seen]
    fits = [
        (*_correlation_shares(np.exp(-lag / memory), product[seen]), memory)
        for memory in (0.1, 0.2, 0.4, 0.8)
    ]
    # Few distinct lags fit several memories equally well; take the one that assumes least.
    _, lasting, fading, memory = min(fits, key=lambda fit: fit[0] + 1e-6 * fit[2])
    return lasting, fading, memory, min(abs(np.nanmean(product[:, second - first == 1])), 1)


def calibrate(
    parts: Parts, weight: float, y: Floats, positions: Floats, groups: Indices | None
) -> Calibration:
    """Scale the variance terms to fit the errors on ``y``, of subjects that no model saw."""
    seen = ~np.isnan(y)
    n_subjects = int(np.count_nonzero(sum_by_group(seen.sum(1), groups)))
    cells = Parts(*(np.broadcast_to(p, (*p.shape[:-2], *y.shape))[..., seen] for p in parts))
    cells = cells._replace(linear_departures=np.linalg.norm(cells.linear_departures, axis=0)[None])
    error = y[seen] - blend(cells, weight, np.ones(6)).mean
    worth = np.sqrt(n_subjects / len(error))  # of a visit, since a subject's are correlated

    def loss(log_multipliers: Floats) -> float:
        variance = blend(cells, weight, np.append(np.exp(log_multipliers), 1)).total + 1e-12
        misfit = np.log(variance) + (_TAIL + 1) * np.log1p(error**2 / variance / (_TAIL - 2))
        return worth * misfit.sum() + np.sum(((log_multipliers - _PRIOR) / _PRIOR_WIDTH) ** 2)

    fitted = minimize(loss, _PRIOR, bounds=[(-15, 8)] * len(_PRIOR)).x
    multipliers = np.append(np.exp(fitted), 1)
    total = blend(cells, weight, multipliers).total + 1e-12
    z = error / np.sqrt(total)
    size = (np.sum(np.minimum(z**2, 36)) + 1) / (len(z) + 1)
    standardised = np.full(y.shape, np.nan)
    standardised[seen] = z = z / np.sqrt(size)
    # Few subjects flatter a scale that was fitted to them. Novelty multiplies a scaled term.
    size *= 1 + 4 / n_subjects
    # These errors are those of half the members; all of them average out more of their spread.
    members = len(cells.departures)
    spread = weight**2 * np.sum(cells.departures**2, axis=0) / members
    # Half the members also estimate that spread less well, which fattens the tails of z.
    agreeing = cells._replace(departures=0 * cells.departures, scatter=0 * cells.scatter)
    by_spread = 1 - np.mean(blend(agreeing, weight, multipliers).total / total)
    size *= 1 - min(np.mean(spread / (size * total)) + _FEW_MEMBERS / members * by_spread, 0.4)
    multipliers *= [size, size, size, size, 1, size]
    lasting, fading, memory, neighbours = _autocorrelation(standardised, positions)
    floor = np.quantile(blend(cells, weight, multipliers).unexplained, 0.2)
    return Calibration(
        weight=weight,
        multipliers=multipliers,
        quantiles=_error_quantiles(z, n_subjects),
        noise=float((1 - neighbours) * floor),
        lasting=float(lasting),
        fading=float(fading),
        memory=float(memory),
        unlikely_arm=_UNLIKELY_ARM,
        disagreement=1.0,
    )


def _hidden_std(arm: Blend, ratio: Floats, calibration: Calibration, spread: float) -> Floats:
    """Return the standard deviation of what the history leaves unknown, without the noise.

    It was learned from those who had the treatment, and is less sure for those unlike them.
    """
    hidden = np.maximum(arm.unexplained - calibration["noise"] * spread**2, 0)
    return np.sqrt(hidden * (1 + calibration["unlikely_arm"] * np.maximum(1 - ratio[:, None], 0)))


def effect_variance(
    arms: tuple[Blend, Blend],
    ratios: tuple[Floats, Floats],
    calibration: Calibration,
    spread: float,
    likeness: float,
    contrast: Floats,
) -> Floats:
    """Return the variance of a subject's own noise-free effect.

    What the history leaves unknown about a subject acts under both treatments, but no data can
    show how alike, since no subject has both. It is taken to act somewhat less alike than what is
    known does (``likeness``), and fully alike as the ``contrast`` between them falls from 1 to 0.
    ``ratios`` are the two propensity ratios, and ``spread`` is the outcome's scale.
    """
    treated, baseline = arms
    one, other = (_hidden_std(*arm, calibration, spread) for arm in zip(arms, ratios, strict=True))
    correlation = 1 - contrast * (1 - _SHARED * max(likeness, 0))
    variance = (one - other) ** 2 + 2 * (1 - correlation) * one * other
    variance += np.sum((treated.departures - baseline.departures) ** 2, axis=0)
    # Measured outcomes chose the blend, and cannot tell which model has the effects right.
    variance += calibration["disagreement"] * (treated.disagreement - baseline.disagreement) ** 2
    variance += (contrast > 0) * (treated.between_doses + baseline.between_doses)
    return variance + contrast * (treated.novel + baseline.novel)
