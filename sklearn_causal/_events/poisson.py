"""One cause's piecewise-exponential hazard, as a Bayesian Poisson regression.

    log hazard[i, k] = steady[i] @ a + (trending[i] @ b) * line[k] + varying[i, k] @ c

The line rises from -1 to 1 over the intervals. The prior, in ``shrinkage.py``, learns how large
each block of coefficients is. So nothing is cross-validated, and a study in which an effect does
not vary shrinks its interactions away.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack

from .._typing import Floats
from .shrinkage import Prior, Sites, update_sites

MAX_LOG_HAZARD = 15.0  # above the cohort's; it keeps exp finite for any input
_ROUNDS = 12


class Design(NamedTuple):
    """The columns of a hazard model. The coefficients follow in this order."""

    steady: Floats  # (n, p): act alike at all times
    trending: Floats  # (n, r): act along the line
    varying: Floats  # (n, intervals, q): have a value in each interval

    @property
    def line(self) -> Floats:
        """The profile of the trending columns."""
        return np.linspace(-1, 1, self.varying.shape[1])

    def predict(self, coef: Floats) -> Floats:
        """Return the (..., n, intervals) log hazards for (..., coefficients)."""
        a, b, c = np.split(coef, np.cumsum([self.steady.shape[1], self.trending.shape[1]]), -1)
        in_time = np.tensordot(c, self.varying, (-1, 2))
        return (
            (a @ self.steady.T)[..., None] + (b @ self.trending.T)[..., None] * self.line + in_time
        )

    def scores(self, residual: Floats) -> Floats:
        """Return each subject's gradient, (n, coefficients), given (n, intervals) residuals."""
        return np.hstack(
            [
                self.steady * residual.sum(1, keepdims=True),
                self.trending * (residual @ self.line)[:, None],
                (residual[:, None] @ self.varying)[:, 0],
            ]
        )

    def information(self, expected: Floats) -> Floats:
        """Return the Fisher information, given the (n, intervals) expected events."""
        flat = (self.varying * np.sqrt(expected)[..., None]).reshape(expected.size, -1)
        upper = np.vstack(
            [
                self.steady.T @ self.scores(expected),
                self.trending.T @ self.scores(expected * self.line),
            ]
        )
        return np.block([[upper], [upper[:, len(upper) :].T, flat.T @ flat]])


class Posterior(NamedTuple):
    """The Laplace approximation."""

    coef: Floats
    covariance: Floats
    expected: Floats  # (n, intervals): the fitted numbers of events


def fit_poisson(design: Design, prior: Prior, exposure: Floats, counts: Floats) -> Posterior:
    """Alternate a Newton step on the coefficients with an update of their prior.

    ``exposure`` and ``counts`` are (n, intervals), and multiplied by any weights. The hazard is
    per unit of ``exposure``, so give that in expected events.
    """
    coef = np.zeros(len(prior.variance))
    sites = Sites(1 / prior.variance, coef)

    def loss(coef: Floats) -> tuple[float, Floats]:
        log_hazard = np.minimum(design.predict(coef), MAX_LOG_HAZARD)
        expected = exposure * np.exp(log_hazard)
        penalty = (sites.precision * coef / 2 - sites.pull) @ coef
        return float(np.sum(expected - counts * log_hazard) + penalty), expected

    for done in range(_ROUNDS):
        before, expected = loss(coef)
        upper = lapack.dpotri(cholesky(design.information(expected) + np.diag(sites.precision)))[0]
        covariance = upper + np.triu(upper, 1).T
        gradient = design.scores(counts - expected).sum(0) + sites.pull - sites.precision * coef
        step = covariance @ gradient
        while loss(coef + step)[0] > before + 1e-9 * (1 + abs(before)):
            step /= 2
        coef = coef + step
        if 1 <= done < _ROUNDS - 2:
            sites = update_sites(sites, prior, coef, np.diag(covariance))
    return Posterior(coef, covariance, loss(coef)[1])
