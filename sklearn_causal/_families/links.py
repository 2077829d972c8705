"""Links between an unbounded predictor and a mean that stays within an outcome's bounds."""

from typing import Any

import numpy as np

from .._parts import part
from .arrays import namespaces

_MARGIN = 1e-6  # of the unit: how near a mean may come to a bound, in single precision too
_MOST_OF_THE_WAY = 0.75


@part
class Link:
    """The logit between two bounds, the softplus above a lower one, and else the identity.

    The softplus is the log link for means well below ``knee``, and the identity well above it. So
    effects on small means multiply, and yet an unusual subject's forecast cannot explode.
    """

    lower: float = -np.inf
    upper: float = np.inf
    knee: float = 1.0  # as a distance from the lower bound

    @property
    def is_identity(self) -> bool:
        return self.lower == -np.inf

    @property
    def is_logit(self) -> bool:
        return not self.is_identity and self.upper < np.inf

    @property
    def unit(self) -> float:
        """The distance between the bounds, or else the knee."""
        return self.upper - self.lower if self.is_logit else self.knee

    def share(self, mean: Any) -> Any:
        """Return the distance from the lower bound in units, kept off the bounds."""
        most = 1 - _MARGIN if self.is_logit else None
        return ((mean - self.lower) / self.unit).clip(_MARGIN, most)

    def __call__(self, mean: Any) -> Any:
        """Return the predictor that gives this mean."""
        if self.is_identity:
            return mean
        (xp, special), share = namespaces(mean), self.share(mean)
        return special.logit(share) if self.is_logit else share + xp.log(-xp.expm1(-share))

    def inverse(self, predictor: Any) -> Any:
        """Return the mean."""
        if self.is_identity:
            return predictor
        xp, special = namespaces(predictor)
        if self.is_logit:
            return self.lower + self.unit * special.expit(predictor)
        return self.lower + self.unit * xp.logaddexp(predictor, xp.zeros_like(predictor))

    def slope(self, mean: Any) -> Any:
        """Return the derivative of the mean with respect to the predictor."""
        xp, _ = namespaces(mean)
        if self.is_identity:
            return xp.ones_like(mean)
        share = self.share(mean)
        return self.unit * (share * (1 - share) if self.is_logit else -xp.expm1(-share))

    def variance(self, mean: Any) -> Any:
        """Return the variance function that belongs to :meth:`deviance`."""
        if self.is_identity:
            return namespaces(mean)[0].ones_like(mean)
        share = self.share(mean)
        return self.unit**2 * (share * (1 - share) if self.is_logit else share)

    def deviance(self, y: Any, mean: Any) -> Any:
        """Return the binomial, Poisson or normal deviance.

        Whatever the true distribution is, the expected deviance is least at the true mean.
        """
        if self.is_identity:
            return (y - mean) ** 2
        xlogy = namespaces(mean)[1].xlogy
        y, mean = ((y - self.lower) / self.unit).clip(0, None), self.share(mean)
        if self.is_logit:
            rest = (1 - y).clip(0, None)
            return 2 * (xlogy(y, y) - xlogy(y, mean) + xlogy(rest, rest) - xlogy(rest, 1 - mean))
        return 2 * (xlogy(y, y) - xlogy(y, mean) - y + mean)

    def tilted(self, mean: Any, shift: Any) -> Any:
        """Add ``shift`` to the log of the distance from the lower bound, or to the log odds."""
        height, factor = mean - self.lower, namespaces(shift)[0].exp(shift)
        return self.lower + height * factor / (
            1 + height / (self.upper - self.lower) * (factor - 1)
        )

    def tilt_slope(self, mean: Any) -> Any:
        """Return how fast :meth:`tilted` moves a mean; 1 where there is no bound."""
        if self.is_identity:
            return namespaces(mean)[0].ones_like(mean)
        height = (mean - self.lower).clip(0, None)
        return height * (1 - height / (self.upper - self.lower)).clip(0, None)

    def corrected(self, mean: Any, to: Any) -> Any:
        """Move a mean ``to`` another value, but no more than most of the way to a bound."""
        if self.is_identity:
            return to
        return to.clip(*(mean + _MOST_OF_THE_WAY * (b - mean) for b in (self.lower, self.upper)))
