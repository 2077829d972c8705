"""How the models forecast an outcome whose mean must stay within bounds.

The networks and the linear model each work through a link, and hand on a mean. Whatever follows,
such as the blend, averages means, so it stays within the bounds and adds no bias.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from ..._families import Family, Link
from ..._families.arrays import like
from ..._typing import Floats

_MOST_GAIN = 2.0  # less shrank effects towards zero in benchmarks/outcome_families.py
_OFF_THE_BOUND = 0.02  # of the way from a bound to the overall mean
_ODDS_TILT, _MEAN_TILT = 1.0, 0.5  # prior standard deviations in fit_tilt, on the log scale

# Over the root of the number of subjects with any amount: the most of the total that one subject's
# surprise may be. It was set on the samples of costs in benchmarks/outcome_families.py.
_MOST_SHARE = 1.25


class LinkScale(NamedTuple):
    """One outcome as a height above its lower bound, in units of its spread.

    Methods take NumPy arrays or tensors.
    """

    link: Link
    centre: Floats  # (knots,): the cohort's mean height
    typical: Floats  # (): its mean over all visits

    @classmethod
    def of(cls, family: Family, mean: Floats, spread: float, knee: float) -> Self:
        """Convert from the user's units. The link's ``knee`` is a multiple of the overall mean."""
        typical = family.size / spread
        link = Link(lower=0.0, upper=(family.upper - family.lower) / spread, knee=knee * typical)
        return cls(link, (mean - family.lower) / spread, np.array(typical))

    @property
    def gain(self) -> float:
        """What a unit of a model's output is on the link's scale.

        It is one spread near the mean, as without a link, so the same priors and learning rate
        serve. For a rare or very skewed outcome that would be an absurdly large ratio.
        """
        # Above a low knee, the same step on the link's scale is a smaller ratio.
        above = 1.0 if self.link.is_logit else max(float(self.typical) / self.link.knee, 1)
        return min(1 / float(self.link.slope(self.typical)), _MOST_GAIN * above**0.5)

    def height(self, output: Any) -> Any:
        """Return the mean for a model's (..., knots) output; zero gives the cohort's."""
        # A visit without a single event would otherwise start at minus infinity.
        ends = (b + _OFF_THE_BOUND * (self.typical - b) for b in (0, min(self.link.upper, 1e30)))
        offset = self.link(np.clip(self.centre, *ends))
        return self.link.inverse(like(output, offset) + self.gain * output)

    def relative_variance(self, height: Any) -> Any:
        """Return the variance function, against its value at the overall mean."""
        return self.link.variance(height) / float(self.link.variance(self.typical))

    def deviance(self, y: Any, height: Any) -> Any:
        """Return the deviance of heights, scaled to be about their squared error."""
        return self.link.deviance(y, height) * float(self.link.variance(self.typical))


def without_huge_values(link: Link, y: Floats, mean: Floats) -> Floats:
    """Scale down any subject whose (n, visits) heights pass their mean by much of the total.

    One such cost would otherwise decide the slopes. A value that the subject's history explains
    is left alone. :func:`fit_tilt` later gives what was cut off back to the arm's mean.
    """
    totals, surprise = np.nansum(y, axis=1), np.nansum(y - mean, axis=1)
    if link.is_logit or not (count := np.sum(totals > 1e-6 * link.unit)):
        return y
    excess = np.zeros(len(y))
    for _ in range(20):  # the total must not count what is cut off
        excess = np.maximum(surprise - _MOST_SHARE / np.sqrt(count) * np.sum(totals - excess), 0)
    return y * (1 - excess / np.maximum(totals, 1e-300))[:, None]


def fit_tilt(link: Link, y: Floats, mean: Floats, controls: Floats) -> Floats:
    """Return the tilt, linear in ``[1, controls]``, at which each arm's errors average zero.

    Trimming, early stopping and weights that discount large values leave a skewed outcome's mean
    too low, and the arms too alike. At the least deviance the errors sum to zero, as they do in
    least squares. ``y`` and ``mean`` are (n, visits).
    """
    rows, seen = np.nonzero(~np.isnan(y))[0], ~np.isnan(y)
    design, y, mean = np.c_[np.ones(len(rows)), controls[rows]], y[seen], mean[seen]
    # The prior holds back an arm with few events or none. It is never worth more than a few events
    # of the usual size, or else it would shrink away the huge values that make up a skewed mean.
    dispersion = np.sum((y - mean) ** 2) / np.sum(link.variance(mean))
    if not link.is_logit:
        dispersion = min(dispersion, mean.sum() / link.unit / max(np.sum(y > 1e-6 * link.unit), 1))
    ridge = dispersion / (_ODDS_TILT if link.is_logit else _MEAN_TILT) ** 2
    scale = np.sum(link.variance(mean)) / link.unit**2

    def loss(tilt: Floats) -> tuple[float, Floats]:
        tilted = link.tilted(mean, design @ tilt)
        value = (link.deviance(y, tilted).sum() + ridge * tilt @ tilt) / 2
        return value / scale, ((tilted - y) / link.unit @ design + ridge * tilt) / scale

    start = np.zeros(design.shape[1])
    return np.asarray(minimize(loss, start, jac=True, bounds=[(-5, 5)] * len(start)).x)


def between_knots(link: Link, splines: Any, at_knots: Any, smooth: Any = None) -> Any:
    """Interpolate (..., n, knots) means to (..., n, times), without overshooting a bound.

    ``smooth`` replaces the spline's own result.
    """
    if smooth is None:
        smooth = (splines @ at_knots[..., None])[..., 0]
    nearest = splines**4  # positive weights, nearly all on the two knots around each time
    return link.corrected((nearest @ at_knots[..., None])[..., 0] / nearest.sum(-1), smooth)
