"""Fits the constants of ``blend`` to the errors on held-out subjects.

The multipliers m maximise a Student's t likelihood of the errors e, under a log-normal prior::

    minimise  s sum_i [log v_i + 6 log(1 + e_i^2 / (3 v_i))] + sum_j ((log m_j - mu_j) / tau_j)^2

Here v_i is the total variance of visit i, and ``s = sqrt(subjects / visits)`` discounts the visits
for being correlated within a subject. One last factor then gives ``e / sqrt(v)`` a variance of 1.
"""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
from scipy import stats
from scipy.optimize import minimize, nnls
from scipy.special import ndtr, softmax

from ..._typing import Floats
from .blend import NORMAL_SCORES, Calibration, Components, Multipliers, blend
from .scale import cohort_mean

# For each fitted multiplier, exp(mu) and tau.
_PRIOR = {
    "mse": (0.2, 3.0),
    "learned": (0.7, 1.0),
    "members": (1.5, 0.7),
    "course": (1.5, 0.7),
    "gp": (1.0, 1.0),
}
_DEGREES_OF_FREEDOM = 5
_PSEUDO_SUBJECTS = 10  # the weight of a Student's t beside the held-out errors
# How far to doubt the networks beside the linear model, and any model beside a surface; see
# blend_weight. The second was set on seed 0 of benchmarks/response_surfaces.py.
BESIDE_LINEAR, BESIDE_SURFACE = 2.5, 50.0
_RARITY_POWER = 0.9
_UNLIKELY_ARM = 2.0  # the best log score on the noisy systems of trajectories_simulated.py
_FEW_MEMBERS = 0.8  # set by the coverage on both oscillators of trajectories_simulated.py
_UNDETECTED = 2.5  # standard errors; set on the faint surfaces of response_surfaces.py


def effect_floor(controls: Floats, n_columns: int) -> float:
    """Return the least variance of an individual effect, as a share of the noise's variance.

    A study cannot tell a constant effect from one that varies between subjects by a few standard
    errors of the mean effect. The models then settle on the constant, which forecasts best, and
    would be about as sure of each subject's effect as of the mean. ``controls`` are the encoded
    treatments of the measured subjects, and the result is for two that are a distance of 1 apart.
    """
    information = len(controls) * controls.var(axis=0).max(initial=0)
    # With few columns, least squares on all their products with the treatment is surer than that.
    return float(min(_UNDETECTED**2, 1 + n_columns) / max(information, 1))


def blend_weight(first: Floats, second: Floats, y: Floats, doubt: float = BESIDE_LINEAR) -> float:
    """Return the first forecast's weight w, as its posterior mean, which few subjects cannot swing.

    Its prior density is proportional to ``exp(-doubt * w)``.
    """
    grid = np.linspace(0, 1, 201)
    seen = ~np.isnan(y)
    gap, miss = (np.where(seen, part - second, 0) for part in (first, y))
    curvature, slope = np.sum(gap**2, axis=1), np.sum(gap * miss, axis=1)
    if (total := curvature.sum()) == 0:
        return 0.5
    best = slope.sum() / total
    n = seen.any(1).sum()
    # A sandwich standard error, clustered by subject.
    error = np.sqrt(np.sum((slope - best * curvature) ** 2)) / total * (1 + 3 / n) + 1e-4
    return float(softmax(-0.5 * ((grid - best) / error) ** 2 - doubt * grid) @ grid)


def _mse_at_knots(error: Floats, positions: Floats, n_knots: int) -> Floats:
    """Return the mean squared error at each knot, shrunk by 20 measurements to that of all."""
    at_each = cohort_mean(error[..., None] ** 2, positions, n_knots)[0][:, 0]
    share = 20 * n_knots / (20 * n_knots + np.sum(~np.isnan(error)))
    return (1 - share) * at_each + share * np.nanmean(error**2) + 1e-12


def _error_quantiles(z: Floats, n_subjects: int) -> Floats:
    """Return quantiles of the errors pooled with a Student's t, which supplies the far tails."""
    student = stats.t.ppf(ndtr(NORMAL_SCORES), _DEGREES_OF_FREEDOM)
    mass = stats.norm.pdf(NORMAL_SCORES)
    # The t has a variance of 1 / 0.6, and is left wider where subjects are few.
    points = np.concatenate([z, student * np.sqrt(0.6 + 1 / np.sqrt(n_subjects))])
    mass = np.append(np.full(len(z), n_subjects / len(z)), _PSEUDO_SUBJECTS * mass / mass.sum())
    order = np.argsort(points)
    below = (np.cumsum(mass[order]) - mass[order] / 2) / mass.sum()
    # The last term keeps the quantiles strictly increasing where errors are tied.
    return np.interp(ndtr(NORMAL_SCORES), below, points[order]) + 1e-6 * NORMAL_SCORES


def _correlation_shares(decay: Floats, product: Floats) -> tuple[float, float, float]:
    """Fit ``intercept + ar1 * decay``, at most 1 at no lag; return the misfit and the two."""
    intercept, ar1 = nnls(np.column_stack([np.ones_like(decay), decay]), product)[0]
    if intercept + ar1 > 1:
        # Scaling both down instead would lose the correlation at the lags that were seen.
        ar1 = np.clip((1 - product) @ (1 - decay) / (np.sum((1 - decay) ** 2) + 1e-12), 0, 1)
        intercept = 1 - ar1
    misfit = np.sum((intercept + ar1 * decay - product) ** 2)
    return float(misfit), float(intercept), float(ar1)


def autocorrelation(z: Floats, positions: Floats) -> tuple[float, float, float, float]:
    """Fit the three constants of the errors' correlation; also return that of adjacent visits."""
    order = np.argsort(np.where(np.isnan(z), 2, positions), axis=1)
    z, positions = (np.take_along_axis(part, order, 1) for part in (np.clip(z, -3, 3), positions))
    first, second = np.triu_indices(min(z.shape[1], 40), 1)
    product = z[:, first] * z[:, second] / (np.nanmean(z**2) + 1e-12)
    seen = ~np.isnan(product)
    if seen.sum() < 10:
        return 0.25, 0.25, 1.0, 0.5
    lag = (positions[:, second] - positions[:, first])[seen]
    fits = [
        (*_correlation_shares(np.exp(-lag / time_scale), product[seen]), time_scale)
        for time_scale in (0.1, 0.2, 0.4, 0.8)
    ]
    # Few distinct lags fit several time scales equally well; take the one that assumes least.
    _, intercept, ar1, time_scale = min(fits, key=lambda fit: fit[0] + 1e-6 * fit[2])
    return (intercept, ar1, time_scale, min(abs(np.nanmean(product[:, second - first == 1])), 1))


def _fit_multipliers(
    terms: Components, start: Calibration, error: Floats, n_subjects: int
) -> Calibration:
    """Solve the problem at the top of this module. The terms and errors have an entry a visit."""
    centre, width = np.transpose(list(_PRIOR.values()))
    discount, df = np.sqrt(n_subjects / len(error)), _DEGREES_OF_FREEDOM

    def candidate(logs: Floats) -> Calibration:
        values = dict(zip(_PRIOR, np.exp(logs).tolist(), strict=True))
        return replace(start, multipliers=Multipliers(**values, linear=1.0))

    def loss(logs: Floats) -> float:
        variance = blend(terms, candidate(logs)).total + 1e-12
        misfit = np.log(variance) + (df + 1) * np.log1p(error**2 / variance / (df - 2))
        return discount * misfit.sum() + np.sum(((logs - np.log(centre)) / width) ** 2)

    return candidate(minimize(loss, np.log(centre), bounds=[(-15, 8)] * len(centre)).x)


def _rescaled(terms: Components, fitted: Calibration, error: Floats, n: int) -> Calibration:
    """Give the standardised errors of new subjects a variance of 1, and find their quantiles."""
    total = blend(terms, fitted).total + 1e-12
    z = error / np.sqrt(total)
    variance = (np.sum(np.minimum(z**2, 36)) + 1) / (len(z) + 1)
    # The scale was fitted on these errors, so inflate it by 1 + 4/n.
    factor = variance * (1 + 4 / n)
    # These errors are those of half the members. The whole ensemble averages out more of the
    # members' variance, and estimates it better, so its standardised errors are smaller.
    members = len(terms.member_deviations)
    averaged_out = fitted.weight**2 * np.sum(terms.member_deviations**2, axis=0) / members
    agreeing = replace(fitted, multipliers=replace(fitted.multipliers, members=0, course=0))
    estimated = 1 - np.mean(blend(terms, agreeing).total / total)
    gain = np.mean(averaged_out / (factor * total)) + _FEW_MEMBERS / members * estimated
    factor *= 1 - min(gain, 0.4) * (members > 1)
    scaled = {name: float(factor * value) for name, value in asdict(fitted.multipliers).items()}
    return replace(
        fitted,
        # The Gaussian process's term is a multiple of the base variance, which is scaled already.
        multipliers=Multipliers(**scaled | {"gp": fitted.multipliers.gp}),
        quantiles=_error_quantiles(z / np.sqrt(variance), n),
    )


def calibrate(
    terms_at: Callable[[Floats], Components],
    y: Floats,
    positions: Floats,
    n_knots: int,
    n_subjects: int,
    *,
    doubt: float | None,
    fit_variance: bool,
    two_valued: bool = False,
) -> tuple[Calibration, Floats]:
    """Fit one outcome's calibration, and return it with the standardised errors.

    ``y`` is (n, visits), of subjects that no model saw. ``terms_at(mse)`` gives the components of
    their forecasts. ``doubt`` is as in :func:`blend_weight`, or None if the networks are alone.
    Without ``fit_variance``, the networks' own variances are taken as they are.
    """
    terms, weight = terms_at(np.ones(n_knots)), 1.0
    if doubt is not None:
        # As in training, squared errors count by the inverse of their standard deviation.
        variance = terms.learned_variance + np.sum(terms.member_deviations**2, axis=0)
        root = variance**-0.25
        weight = blend_weight(root * terms.network, root * terms.linear, root * y, doubt)
    error = y - (weight * terms.network + (1 - weight) * terms.linear)
    mse = _mse_at_knots(error, positions, n_knots)

    terms, seen = terms_at(mse), ~np.isnan(y)
    # Only the total variance matters here, so the linear model's draws shrink to one.
    terms = terms._replace(linear_deviations=np.linalg.norm(terms.linear_deviations, axis=0)[None])
    terms = Components(*(np.broadcast_to(t, (*t.shape[:-2], *y.shape))[..., seen] for t in terms))
    result = Calibration(
        weight=weight,
        multipliers=Multipliers(mse=0.0, learned=1.0, members=1.0, course=0.0, gp=0.0, linear=1.0),
        mse=mse,
        rarity_power=_RARITY_POWER * fit_variance,
        epistemic_paths=not fit_variance,
        quantiles=NORMAL_SCORES.copy(),
        noise=np.inf,
        intercept_share=0.0,
        ar1_share=0.0,
        time_scale=1.0,
        arm_correlation=0.0,
        unlikely_arm=_UNLIKELY_ARM,
        disagreement=1.0 * fit_variance,
    )
    if fit_variance:
        result = _fit_multipliers(terms, result, error[seen], n_subjects)
        # A yes or no varies by p (1 - p) however well p is known, so the size of its errors says
        # nothing about the epistemic terms.
        result = result if two_valued else _rescaled(terms, result, error[seen], n_subjects)
    blended, z = blend(terms, result), np.full(y.shape, np.nan)
    z[seen] = error[seen] / np.sqrt(blended.total + 1e-12)
    intercept, ar1, time_scale, adjacent = autocorrelation(z, positions)
    # Measurement noise is the part of the smallest errors that the next visit does not share.
    noise = float((1 - adjacent) * np.quantile(blended.aleatoric, 0.2)) if fit_variance else np.inf
    return replace(
        result, noise=noise, intercept_share=intercept, ar1_share=ar1, time_scale=time_scale
    ), z
