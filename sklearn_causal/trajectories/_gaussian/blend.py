"""One outcome's forecast and its variance, from those of the networks and of the linear model.

With the networks' weight w, and the :class:`Multipliers` a to f that calibration fits::

    mean       = w networks + (1 - w) linear
    base       = a mse(t) + b learned variance
    aleatoric  = base + (1 - w) f variance from missing inputs
    epistemic  = r [w^2 (c members' variance + d course spread mse(t)) + e gp_variance base]
                 + (1 - w)^2 f linear posterior variance

``mse`` is the mean squared error on held-out subjects. They rarely have a treatment that is rare
for them, so they cannot calibrate it, and ``r = min(propensity_ratio / 0.3, 1) ** -rarity_power``
widens it by a rule.
"""

from typing import NamedTuple

import numpy as np

from ..._cohort.splines import Interpolation, along
from ..._parts import part
from ..._typing import Floats, Mask

NORMAL_SCORES = np.linspace(-6, 6, 241)

# Saved models do not hold these two, so a change to either needs a field and a migration.
_COMMON_RATIO = 0.3
_HIDDEN_CORRELATION = 0.75  # as a share of the arm correlation; see effect_variance


@part
class Multipliers:
    """The weights of the variance terms, a to f above."""

    mse: float
    learned: float
    members: float
    course: float
    gp: float
    linear: float


@part
class Calibration:
    """How to blend one outcome's forecasts, and how wrong they are then."""

    weight: float  # of the networks
    multipliers: Multipliers
    mse: Floats  # (knots,)
    rarity_power: float
    epistemic_paths: bool  # whether the variance between Brownian paths counts as epistemic
    quantiles: Floats  # of the standardised error, at NORMAL_SCORES
    noise: float  # the variance of a measurement
    # The errors' correlation at a lag is intercept_share + ar1_share * exp(-lag / time_scale).
    intercept_share: float
    ar1_share: float
    time_scale: float
    # These three enter effect_variance.
    arm_correlation: float  # the lowest correlation between two arms' forecasts, over subjects
    unlikely_arm: float  # what the hidden variance gains as the propensity falls to zero
    disagreement: float  # the multiplier of the variance between the networks and the linear model


class NetworkForecast(NamedTuple):
    """The members' standardised forecasts at the knots, each (members, n, knots, outcomes)."""

    mean: Floats
    variance: Floats  # the networks' own estimate of what they cannot explain
    path_variance: Floats
    gp_variance: Floats  # (members, n)
    counted: Mask  # (members, n): the members that forecast each subject


class LinearForecast(NamedTuple):
    """The linear model's standardised forecast of one outcome, at the knots."""

    mean: Floats  # (n, knots)
    deviations: Floats  # (draws, n, knots): their squares sum to the posterior variance
    missing_variance: Floats  # (n, knots)


class Components(NamedTuple):
    """The terms of the equations above; the last axes are (n, times)."""

    network: Floats
    member_deviations: Floats  # (members, ...): their squares sum to the members' variance
    course_spread: Floats  # the members' variance over mse, averaged over all knots
    learned_variance: Floats
    path_variance: Floats
    gp_variance: Floats
    linear: Floats
    linear_deviations: Floats
    missing_variance: Floats
    mse: Floats
    propensity_ratio: Floats


class Blend(NamedTuple):
    """One outcome's forecast, (n, times). Its variance is split by how two treatments share it."""

    mean: Floats
    deviations: Floats  # epistemic: the same members and draws under every treatment
    independent: Floats  # epistemic: shared only by treatments that are close
    between_doses: Floats  # epistemic: not shared even by two doses that are close
    aleatoric: Floats
    disagreement: Floats  # between the networks and the linear model, as a signed deviation
    # Only mean_effect_variance reads these two.
    sampling: Floats  # further deviations, for the noise that all the models saw alike
    spare: Floats  # the part of ``independent`` that the linear model's deviations cover too

    @property
    def epistemic(self) -> Floats:
        """The variance that more subjects would remove."""
        return (self.deviations**2).sum(0) + self.independent + self.between_doses

    @property
    def total(self) -> Floats:
        """The variance of the outcome as it will be measured."""
        return self.epistemic + self.aleatoric


def components(
    networks: NetworkForecast,
    outcome: int,
    linear: LinearForecast,
    propensity_ratio: Floats,
    at: Interpolation,
    fill: Floats,
    mse: Floats,
) -> Components:
    """Interpolate one outcome's forecasts from the knots to the times ``at``."""
    # Variances follow straight lines, since a spline could take them below zero.
    smooth, straight = at.splines @ fill, at.lines @ fill
    count = networks.counted.sum(0)[:, None]
    share = networks.counted[..., None] / count

    def average(values: Floats) -> Floats:
        return (share * values).sum(0)

    mean = average(members := networks.mean[..., outcome])
    deviations = (members - mean) * np.sqrt(share * count / np.maximum(count - 1, 1))
    return Components(
        network=along(smooth, mean),
        member_deviations=along(smooth, deviations),
        course_spread=((deviations**2).sum(0) / mse).sum(1, keepdims=True) / len(fill),
        learned_variance=along(straight, average(networks.variance[..., outcome])),
        path_variance=along(straight, average(networks.path_variance[..., outcome])),
        gp_variance=average(networks.gp_variance[..., None]),
        linear=along(smooth, linear.mean),
        linear_deviations=along(smooth, linear.deviations),
        missing_variance=along(straight, linear.missing_variance),
        mse=straight @ mse,
        propensity_ratio=propensity_ratio[:, None],
    )


def blend(terms: Components, calibration: Calibration) -> Blend:
    """Combine the forecasts and their variance terms, by the equations above."""
    w, by = calibration.weight, calibration.multipliers
    rarity = (terms.propensity_ratio / _COMMON_RATIO).clip(1e-3, 1) ** -calibration.rarity_power
    paths = calibration.epistemic_paths * terms.path_variance
    base = by.mse * terms.mse + by.learned * (terms.learned_variance + terms.path_variance - paths)
    course = by.course * w**2 * terms.course_spread * terms.mse
    remote = by.gp * terms.gp_variance * base
    deviations = [
        terms.member_deviations * (w * np.sqrt(by.members * rarity)),
        terms.linear_deviations * ((1 - w) * np.sqrt(by.linear)),
    ]
    return Blend(
        mean=w * terms.network + (1 - w) * terms.linear,
        deviations=np.concatenate(deviations),
        independent=rarity * (remote + course) + w**2 * paths,
        between_doses=np.zeros(terms.network.shape),
        aleatoric=base + (1 - w) * by.linear * terms.missing_variance,
        disagreement=np.sqrt(w * (1 - w)) * (terms.network - terms.linear),
        sampling=terms.linear_deviations * np.sqrt(2 * w * (1 - w) * by.linear),
        spare=(1 - w**2) * rarity * remote,
    )


def hidden_std(arm: Blend, ratio: Floats, calibration: Calibration, spread: float) -> Floats:
    """Return the standard deviation of what the history leaves unknown, without the noise.

    It was learned from those who had the treatment, and is less sure for those unlike them.
    """
    hidden = np.maximum(arm.aleatoric - calibration.noise * spread**2, 0)
    return np.sqrt(hidden * (1 + calibration.unlikely_arm * np.maximum(1 - ratio[:, None], 0)))


def effect_variance(
    one: Blend, other: Blend, hidden: list[Floats], distance: Floats, calibration: Calibration
) -> Floats:
    """Return the variance of a subject's own noise-free effect.

    Each arm has a ``hidden`` standard deviation, from traits that the history does not show. The
    effect's variance depends on how the two errors correlate, which no data can tell, since no
    subject has both treatments. It is assumed to be 0.75 of the correlation between the two
    forecasts, and to rise to 1 as the ``distance`` between the treatments falls from 1 to 0.
    """
    correlation = 1 - distance * (1 - _HIDDEN_CORRELATION * max(calibration.arm_correlation, 0))
    variance = (hidden[0] - hidden[1]) ** 2 + 2 * (1 - correlation) * hidden[0] * hidden[1]
    return variance + _epistemic_variance(one, other, distance, calibration.disagreement)


def mean_effect_variance(
    one: Blend, other: Blend, distance: Floats, calibration: Calibration
) -> Floats:
    """Return the variance of the mean effect of subjects like this one.

    Nothing is hidden in a mean, so the sampling error is most of it, and needs more care than in
    :func:`effect_variance`. The networks saw the same noise as the linear model, which their own
    spread does not show, so its posterior variance counts ``1 - w^2`` times and not ``(1 - w)^2``.
    The Gaussian process's term then counts only ``w^2`` times, and the models' disagreement as far
    as the lesser of them moves the blend. benchmarks/one_visit.py checks the coverage.
    """
    lesser = min(calibration.weight, 1 - calibration.weight)
    disagreement = calibration.disagreement * lesser / (1 - lesser)
    variance = _epistemic_variance(one, other, distance, disagreement)
    variance += np.sum((one.sampling - other.sampling) ** 2, axis=0)
    return np.maximum(variance - distance * (one.spare + other.spare), 0)


def _epistemic_variance(one: Blend, other: Blend, distance: Floats, disagreement: float) -> Floats:
    variance = np.sum((one.deviations - other.deviations) ** 2, axis=0)
    # Measured outcomes chose the blend, and cannot tell which model has the effects right.
    variance += disagreement * (one.disagreement - other.disagreement) ** 2
    variance += (distance > 0) * (one.between_doses + other.between_doses)
    return variance + distance * (one.independent + other.independent)
