"""Each family's likelihood, variance, quantiles and draws.

With m the mean's distance from the lower bound, as a share of the range if there is an upper
bound, and d the dispersion, the variances are::

    gaussian            size^2 d
    bernoulli           m (1 - m)
    negative_binomial   m + d m^2
    gamma, lognormal    d m^2
    beta                m (1 - m) d / (1 + d)
    beta_binomial       that of the beta, plus the binomial's around it

The last five may have extra mass at a bound, as costs have at zero. The formulas then hold for the
rest of the distribution, whose mean is set so that the mean of the whole is the one asked for.
"""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtri

from .._parts import part
from .._typing import Floats
from .arrays import namespaces
from .links import Link

FAMILIES = (
    "gaussian",
    "bernoulli",
    "negative_binomial",
    "gamma",
    "lognormal",
    "beta",
    "beta_binomial",
)
DISCRETE = ("bernoulli", "negative_binomial", "beta_binomial")
_DISPERSIONS = 1e-8, 1e4  # the least and the most
_TINY = 1e-30


@part
class Family:
    """What an outcome can be, and the shape of its distribution."""

    name: str = "gaussian"
    named: bool = False  # whether the user asked for it, so that no data may change it
    lower: float = -np.inf
    upper: float = np.inf
    whole: bool = False  # whether all values are whole numbers
    size: float = 1.0  # the mean distance from the lower bound; if Gaussian, the spread
    dispersion: float = 1.0  # a typical one
    # The log odds of extra mass at a bound: an intercept, and a slope in `level`. None for no mass.
    at_lower: list[float] | None = None
    at_upper: list[float] | None = None

    @property
    def link(self) -> Link:
        """The link that keeps a mean within the bounds; for a Gaussian, the identity."""
        if self.name == "gaussian":
            return Link()
        return Link(lower=self.lower, upper=self.upper, knee=self.size)

    def level(self, mean: Any) -> Any:
        """Return the log, or the log odds, of the mean against a typical one; 0 if Gaussian."""
        link = self.link
        if link.is_identity:
            return 0 * mean
        if link.is_logit:
            return link(mean) - float(link(np.float64(self.lower + self.size)))
        return namespaces(mean)[0].log(link.share(mean))

    def possible(self, values: Floats) -> Floats:
        """Return the nearest values that the outcome can take."""
        return np.clip(np.round(values) if self.whole else values, self.lower, self.upper)


def _split(family: Family, mean: Any) -> tuple[Any, Any, Any]:
    """Return the extra mass at each bound, and the mean of the rest, in the link's units."""
    link, expit = family.link, namespaces(mean)[1].expit
    share, level = link.share(mean), family.level(mean)
    low, high = (
        0 * share if odds is None else expit((odds[0] + odds[1] * level).clip(-12, 12))
        for odds in (family.at_lower, family.at_upper)
    )
    if not link.is_logit:
        return low, high, share / (1 - low)
    # Each bound takes a part of the mass that it would have if all values were at the bounds.
    above, below = share * (1 - high), (1 - share) * (1 - low)
    return (1 - share) * low, share * high, (above / (above + below)).clip(1e-6, 1 - 1e-6)


def _log_beta(a: Any, b: Any) -> Any:
    gammaln = namespaces(a)[1].gammaln
    return gammaln(a) + gammaln(b) - gammaln(a + b)


def _log_density(family: Family, x: Any, m: Any, d: Any) -> Any:
    """Return that of the rest at ``x`` above the lower bound, in the user's units."""
    (xp, special), unit = namespaces(m), family.link.unit
    if family.name == "negative_binomial":
        ratio = d * m * unit
        ways = -_log_beta(1 / d, x + 1) - xp.log(x + 1 / d)
        return ways + x * xp.log(ratio) - (x + 1 / d) * xp.log1p(ratio)
    if family.name == "beta_binomial":
        ways = -_log_beta(x + 1, unit - x + 1) - np.log(unit + 1)
        return ways + _log_beta(x + m / d, unit - x + (1 - m) / d) - _log_beta(m / d, (1 - m) / d)
    if family.name == "beta":
        powers = (m / d - 1) * xp.log(x / unit) + ((1 - m) / d - 1) * xp.log((unit - x) / unit)
        return powers - _log_beta(m / d, (1 - m) / d) - np.log(unit)
    ratio = x / (m * unit)
    if family.name == "gamma":
        return (xp.log(ratio / d) - ratio) / d - special.gammaln(1 / d) - xp.log(x)
    square = xp.log1p(d)
    misfit = (xp.log(ratio) + square / 2) ** 2 / square
    return -0.5 * (misfit + xp.log(2 * np.pi * square)) - xp.log(x)


def _gaussian_log_likelihood(family: Family, y: Any, mean: Any, dispersion: Any) -> Any:
    """Return the normal density or, for a value at a bound, the chance of reaching that far."""
    xp, special = namespaces(mean)
    # For whole numbers the density stands in for a probability, so it must not pass 1.
    std = xp.sqrt(family.size**2 * dispersion + family.whole / (2 * np.pi))
    z, half = (y - mean) / std, 0.5 * family.whole / std
    result = -0.5 * z**2 - xp.log(std * np.sqrt(2 * np.pi))
    result = xp.where(y <= family.lower, special.log_ndtr(half + z), result)
    return xp.where(y >= family.upper, special.log_ndtr(half - z), result)


def log_likelihood(family: Family, y: Any, mean: Any, dispersion: Any) -> Any:
    """Return each value's log density or log probability; ``y`` must have no NaN.

    Only for the Gaussian, Bernoulli, negative binomial and gamma without extra mass is it highest
    at the true mean when the family is wrong. ``family.link.deviance`` is so for all. Below a
    dispersion of about 0.001, single precision is not enough.
    """
    xp, link = namespaces(mean)[0], family.link
    if family.name == "bernoulli":
        return -link.deviance(y, mean) / 2
    if family.name == "gaussian":
        return _gaussian_log_likelihood(family, y, mean, dispersion)
    low, high, rest = _split(family, mean)
    at_lower, at_upper = y <= family.lower, y >= family.upper
    # A density is infinite or zero at a bound, so it is evaluated elsewhere and then left out.
    left_out = (at_lower | at_upper) & (family.name not in DISCRETE)
    x = xp.where(left_out, link.unit / 2, (y - family.lower).clip(0, family.upper - family.lower))
    inside = _log_density(family, x, rest, dispersion.clip(*_DISPERSIONS))
    inside = inside + xp.log((1 - low - high).clip(_TINY, None))
    mass = xp.log((low * at_lower + high * at_upper).clip(_TINY, None))
    either = xp.where(at_lower | at_upper, xp.logaddexp(mass, inside), inside)
    return xp.where(left_out, mass, either)


def variance(family: Family, mean: Floats, dispersion: Floats) -> Floats:
    """Return the variance. That of a Gaussian ignores its bounds."""
    link = family.link
    if family.name == "gaussian":
        return family.size**2 * dispersion + 0 * mean
    if family.name == "bernoulli":
        return link.variance(mean)
    low, high, m = _split(family, mean)
    if link.is_logit:
        shared = dispersion / (1 + dispersion)
        rest = m * (1 - m) * (shared + (family.name in DISCRETE) * (1 - shared) / link.unit)
    else:
        rest = dispersion * m**2 + (family.name in DISCRETE) * m / link.unit
    share = link.share(mean)
    between = low * share**2 + high * (1 - share) ** 2
    return link.unit**2 * (between + (1 - low - high) * (rest + (m - share) ** 2))


def widened(family: Family, mean: Floats, dispersion: Floats, extra: Floats) -> Floats:
    """Return the dispersion that adds an ``extra`` variance, as far as the bounds allow."""
    if family.name == "bernoulli":
        return dispersion
    # The variance is linear in the dispersion d or, between two bounds, in d / (1 + d).
    rise = variance(family, mean, np.ones(1)) - variance(family, mean, np.zeros(1))
    step = extra / np.maximum(rise, _TINY * family.size**2)
    if not family.link.is_logit:
        return np.clip(dispersion + step, *_DISPERSIONS)
    shared = np.minimum(dispersion / (1 + dispersion) + step / 2, 0.999)
    return np.clip(shared / (1 - shared), *_DISPERSIONS)


def _rest(family: Family, m: Floats, d: Floats) -> tuple[Any, tuple[Any, ...]]:
    """Return SciPy's distribution of the rest above the lower bound, and its arguments."""
    unit, d = family.link.unit, np.clip(d, *_DISPERSIONS)
    if family.name == "negative_binomial":
        return stats.nbinom, (1 / d, np.minimum(1 / (1 + d * m * unit), 1 - 1e-15))
    if family.name == "beta_binomial":
        return stats.betabinom, (int(unit), m / d, (1 - m) / d)
    if family.name == "beta":
        return stats.beta, (m / d, (1 - m) / d, 0, unit)
    if family.name == "gamma":
        return stats.gamma, (1 / d, 0, d * m * unit)
    return stats.lognorm, (np.sqrt(np.log1p(d)), 0, m * unit / np.sqrt(1 + d))


def quantile(family: Family, level: Any, mean: Floats, dispersion: Floats) -> Floats:
    """Return the quantile at each ``level``, which broadcasts against the other two."""
    if family.name == "gaussian":
        return family.possible(mean + ndtri(level) * np.sqrt(variance(family, mean, dispersion)))
    if family.name == "bernoulli":
        return np.where(level > 1 - family.link.share(mean), family.upper, family.lower)
    low, high, m = _split(family, mean)
    within = np.clip((level - low) / (1 - low - high), 1e-12, 1 - 1e-12)
    rest, arguments = _rest(family, m, dispersion)
    if family.name == "beta_binomial":  # SciPy would search for each quantile in a Python loop
        x, below = np.zeros(within.shape), 0.0
        for k in range(arguments[0]):
            below = below + np.exp(_log_density(family, np.float64(k), m, dispersion))
            x = x + (below < within)
    else:
        x = rest.ppf(within, *arguments)
    return _with_masses(family, level, low, high, x)


def draw(family: Family, mean: Floats, dispersion: Floats, rng: np.random.Generator) -> Floats:
    """Draw one value for each mean, independently; this is faster than :func:`quantile`."""
    level = rng.random(mean.shape)
    if family.name in ("gaussian", "bernoulli"):
        return quantile(family, level, mean, dispersion)
    low, high, m = _split(family, mean)
    rest, arguments = _rest(family, m, dispersion)
    return _with_masses(family, level, low, high, rest.rvs(*arguments, random_state=rng))


def _with_masses(family: Family, level: Any, low: Floats, high: Floats, rest: Floats) -> Floats:
    inside = family.possible(family.lower + rest)
    return np.where(level < low, family.lower, np.where(level > 1 - high, family.upper, inside))
