"""One cause's piecewise-exponential hazard, as a Bayesian Poisson regression.

    log hazard[i, k] = steady[i] @ a + (trending[i] @ b) * line[k] + varying[i, k] @ c

The line rises from -1 to 1 over the intervals. Coefficients are normal around zero, and come in
blocks whose variances are learned from the evidence. So nothing is cross-validated, and a study in
which an effect does not vary shrinks its interactions away.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from .._typing import Floats, Indices

MAX_LOG_HAZARD = 15.0  # above the cohort's; it keeps exp finite for any input
_ROUNDS = 12
# How firmly each level of sets holds to its prior. Set on benchmarks/survival_simulated.py.
_WEIGHTS = 1.5, 3.0, 3.0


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


class Prior(NamedTuple):
    """What is expected of each coefficient before the data are seen."""

    variance: Floats
    # (3, coefficients): each one's family of blocks, its block, and its variable within the block.
    # The members of each such set share a learned multiple of their variances.
    sets: Indices


class Posterior(NamedTuple):
    """The Laplace approximation."""

    coef: Floats
    covariance: Floats
    expected: Floats  # (n, intervals): the fitted numbers of events


def _multiples(sets: Indices, size: Floats, freedom: Floats, weight: float) -> Floats:
    """Return MacKay's update of each set's variance, as if ``weight`` coefficients had shown 1."""
    return ((np.bincount(sets, size) + weight) / (np.bincount(sets, freedom) + weight))[sets]


def fit_poisson(design: Design, prior: Prior, exposure: Floats, counts: Floats) -> Posterior:
    """Alternate a Newton step on the coefficients with an update of their variances.

    ``exposure`` and ``counts`` are (n, intervals), and multiplied by any weights. The hazard is
    per unit of ``exposure``, so give that in expected events.
    """
    coef, variance = np.zeros(len(prior.variance)), prior.variance
    multiples = np.ones(prior.sets.shape)

    def loss(coef: Floats) -> tuple[float, Floats]:
        log_hazard = np.minimum(design.predict(coef), MAX_LOG_HAZARD)
        expected = exposure * np.exp(log_hazard)
        penalty = np.sum(coef**2 / variance) / 2
        return float(np.sum(expected - counts * log_hazard) + penalty), expected

    for done in range(_ROUNDS):
        before, expected = loss(coef)
        factor = cho_factor(design.information(expected) + np.diag(1 / variance))
        covariance = cho_solve(factor, np.eye(len(coef)))
        step = covariance @ (design.scores(counts - expected).sum(0) - coef / variance)
        while loss(coef + step)[0] > before + 1e-9 * (1 + abs(before)):
            step /= 2
        coef = coef + step
        if 1 <= done < _ROUNDS - 2:
            size, freedom = coef**2 / prior.variance, 1 - np.diag(covariance) / variance
            for own, sets, weight in zip(multiples, prior.sets, _WEIGHTS, strict=True):
                own[:] = _multiples(sets, size * own / multiples.prod(0), freedom, weight)
            variance = prior.variance * multiples.prod(0)
    return Posterior(coef, covariance, loss(coef)[1])
