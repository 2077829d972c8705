"""Each variable's history as a Gaussian curve, which turns any visits into a fixed summary.

A subject's values at the knots are normal, with a mean and covariance shared by the cohort, and
each measurement is the curve at its exact time plus noise. The summary is the posterior mean.
"""

from functools import cached_property

import numpy as np

from .._parts import part
from .._typing import Floats

_EM_STEPS = 10
_PRIOR_SUBJECTS = 2  # the weight of the smooth starting covariance, which keeps it invertible


@part
class Curves:
    """The cohort's curves, a row for each variable."""

    mean: Floats  # (variables, knots)
    precision: Floats  # (variables, knots, knots)
    noise: Floats  # (variables,): the variance of a measurement

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """What the cohort adds to the two sides of each subject's normal equations."""
        matrix = self.precision * self.noise[:, None, None]
        return matrix, matrix @ self.mean[..., None]


def normal_equations(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the normal equations of each subject's and variable's curve.

    ``values`` is (n, visits, variables) with gaps, and ``weights`` is (n or 1, visits, knots).
    """
    seen = ~np.isnan(values).mT
    gram = np.multiply(weights[:, None], 1.0 * seen[..., None], order="C").mT @ weights[:, None]
    return gram, np.where(seen, values.mT, 0) @ weights


def _posterior_system(curves: Curves, gram: Floats, moment: Floats) -> tuple[Floats, Floats]:
    matrix, target = curves.prior
    return gram + matrix, moment[..., None] + target


def fit_curves(values: Floats, weights: Floats) -> Curves:
    """Estimate the cohort's curves from standardised values, by expectation-maximisation."""
    gram, moment = normal_equations(values, weights)
    n, n_variables, n_knots = moment.shape
    count, energy = np.sum(~np.isnan(values), (0, 1)), np.nansum(values**2, (0, 1))
    lag = 4 * np.abs(np.subtract.outer(*[np.arange(n_knots)] * 2)) / n_knots
    smooth = 0.99 * (1 + lag) * np.exp(-lag) + 0.01 * np.eye(n_knots)
    curves = Curves(
        mean=np.zeros((n_variables, n_knots)),
        precision=np.tile(np.linalg.inv(smooth), (n_variables, 1, 1)),
        noise=np.full(n_variables, 0.01),
    )
    for _ in range(_EM_STEPS):
        matrix, target = _posterior_system(curves, gram, moment)
        inverse = np.linalg.inv(matrix)
        fitted = inverse @ target
        misfit = energy + np.sum(fitted * (gram @ fitted - 2 * moment[..., None]), (0, 2, 3))
        spent = np.einsum("nvjk,nvjk->v", gram, inverse)
        mean = fitted.mean(0)[..., 0]
        centred = (fitted[..., 0] - mean).transpose(1, 0, 2)
        scatter = centred.mT @ centred + inverse.sum(0) * curves.noise[:, None, None]
        curves = Curves(
            mean=mean,
            precision=np.linalg.inv((scatter + _PRIOR_SUBJECTS * smooth) / (n + _PRIOR_SUBJECTS)),
            # MacKay's update, which converges much faster than EM's own.
            noise=np.clip((misfit + 1e-4) / (count - spent + 1), 1e-6, 1),
        )
    return curves


def posterior_mean(curves: Curves, gram: Floats, moment: Floats) -> Floats:
    """Return each subject's curves at the knots, (n, variables, knots)."""
    return np.asarray(np.linalg.solve(*_posterior_system(curves, gram, moment))[..., 0], float)
