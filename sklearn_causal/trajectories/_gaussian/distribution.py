"""The distribution around the mean of an outcome that is not Gaussian.

Held-out subjects choose the family, and fit its dispersion d::

    log d = a + b level(mean) + c log(the variance that ``blend`` gives / variance function)

A forecast then takes the member of that family with its own mean and total variance.
"""

from dataclasses import replace

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial, ndtr, softmax

from ..._families import Family, best_family, quantile, variance, widened
from ..._parts import part
from ..._typing import Floats, Mask
from .blend import NORMAL_SCORES, Blend, Calibration
from .calibration import autocorrelation

_CELLS = 30  # whose distributions stand for all, in the correlation
_DEGREES = np.arange(1, 21)
_CORRELATIONS = np.linspace(-0.99, 0.99, 67)
GAUSSIAN_SERIES = 1.0 * (_DEGREES == 1)


@part
class Distribution:
    """The family of one outcome, and how its dispersion varies."""

    family: Family
    slopes: Floats  # b and c
    hint_range: Floats  # (3, 2): the least, the mean and the most of what they multiply, in fit
    hidden_share: float  # of the variance: what comes from lasting traits, and is not noise

    def aleatoric(self, mean: Floats, blended: Floats) -> Floats:
        """Return the variance around a known mean, given the one that ``blend`` gives."""
        least, centre, most = self.hint_range
        hints = np.clip(_hints(self.family, mean, blended), least, most) - centre
        return variance(self.family, mean, self.family.dispersion * np.exp(hints @ self.slopes))

    def dispersion(self, forecast: Blend) -> Floats:
        """Return the dispersion that gives a forecast's total variance, or comes nearest to it."""
        none = np.zeros(forecast.mean.shape)
        least = variance(self.family, forecast.mean, none)
        return widened(self.family, forecast.mean, none, forecast.total - least)

    def total(self, forecast: Blend) -> Floats:
        """Return the total variance, which the bounds may limit."""
        return variance(self.family, forecast.mean, self.dispersion(forecast))


def _hints(family: Family, mean: Floats, blended: Floats) -> Floats:
    relative = np.log(blended / family.link.variance(mean) + 1e-300)
    return np.stack([family.level(mean), relative], axis=-1)


def fit_distribution(
    family: Family, y: Floats, everyone: Floats, forecast: Blend, positions: Floats
) -> Distribution | None:
    """Fit it to held-out (n, visits) values in the user's units; None if a Gaussian does best.

    ``everyone`` holds the values of all subjects.
    """
    seen = ~np.isnan(y)
    mean = family.lower + family.link.unit * family.link.share(forecast.mean[seen])
    hints = _hints(family, mean, forecast.aleatoric[seen])
    hint_range = np.array([hints.min(0), hints.mean(0), hints.max(0)])
    # All subjects know better than the few held out how many values are at each bound.
    place, places = (1 * (v <= family.lower) + 2 * (v >= family.upper) for v in (y[seen], everyone))
    shares = [np.bincount(each, minlength=3)[place] / len(each) for each in (places, place)]
    family, slopes = best_family(
        family,
        y[seen],
        mean,
        hints=hints - hint_range[1],
        extra=forecast.epistemic[seen],
        weight=shares[0] / shares[1],
    )
    if family.name == "gaussian":
        return None
    fitted = Distribution(family=family, slopes=slopes, hint_range=hint_range, hidden_share=0.0)
    z = (y - forecast.mean) / np.sqrt(fitted.aleatoric(forecast.mean, forecast.aleatoric))
    return replace(fitted, hidden_share=float(autocorrelation(z, positions)[3]))


def event_size(family: Family, y: Floats) -> float:
    """Return how far values are from a bound when not at it, times the share that are at it."""
    sizes = [0.0]
    for bound in {family.lower, family.upper} - {np.inf}:
        away = np.abs(y - bound)[y != bound]
        sizes.append(np.mean(y == bound) * (away.mean() if away.size else family.whole * 1.0))
    return float(max(sizes))


def hermite_series(distribution: Distribution, forecast: Blend, seen: Mask) -> Floats:
    """Expand a typical standardised error in the Hermite polynomials of its normal score.

    Two errors whose normal scores correlate by r, with the series a and b, correlate by
    ``sum(a_j b_j r**j)``. That is less than r, most of all for yes or no.
    """
    cells = np.linspace(0, seen.sum() - 1, _CELLS).astype(int)
    mean, dispersion, total = (
        part[seen][cells, None]
        for part in (forecast.mean, distribution.dispersion(forecast), distribution.total(forecast))
    )
    values = quantile(distribution.family, ndtr(NORMAL_SCORES), mean, dispersion)
    z, mass = np.clip((values - mean) / np.sqrt(total), -3, 3), softmax(-(NORMAL_SCORES**2) / 2)
    basis = hermevander(NORMAL_SCORES, _DEGREES[-1])[:, 1:] / np.sqrt(factorial(_DEGREES))
    series = (z * mass) @ basis
    return np.sign(series.mean(0)) * np.sqrt(np.mean(series**2, 0) / (np.mean(z**2 @ mass) + 1e-12))


def score_correlation(of_errors: Floats | float, products: Floats) -> Floats:
    """Return the normal scores' correlation, from the errors' and the products a_j b_j."""
    given = products @ _CORRELATIONS ** _DEGREES[:, None]
    # Even terms make the curve rise again towards -1, so the search starts from its lowest point.
    allowed = np.arange(len(_CORRELATIONS)) >= given.argmin(-1)[..., None]
    miss = np.where(allowed, np.abs(given - np.asarray(of_errors)[..., None]), np.inf)
    return _CORRELATIONS[miss.argmin(-1)]


def with_score_correlation(calibration: Calibration, series: Floats) -> Calibration:
    """Raise the correlation in time to that which makes draws as persistent as the errors were."""
    shares = np.cumsum([calibration.intercept_share, calibration.ar1_share])
    lasting, both = np.maximum(score_correlation(shares, series**2), 0).tolist()
    return replace(calibration, intercept_share=lasting, ar1_share=both - lasting)
