"""The losses that the solver can minimise."""

from typing import NamedTuple, Protocol

import numpy as np

from ..._typing import Floats
from .kernels import logistic_terms, minus_abs, sum_log1p


class Evaluation(NamedTuple):
    """A weighted loss, summed over rows, and its two derivatives in each row's linear predictor."""

    value: float
    gradient: Floats
    curvature: Floats


class Loss(Protocol):
    """A convex negative log-likelihood of labels y, given linear predictors z.

    The solver's thresholds are in nats, so a squared loss needs y scaled to unit variance.
    """

    def initial_intercept(self, y: Floats, weight: Floats) -> float:
        """Return the constant z that has the least loss."""

    def evaluate(self, z: Floats, y: Floats, weight: Floats) -> Evaluation:
        """Return the loss at z. The curvature must be positive wherever the weight is."""


class Logistic:
    """``log(1 + exp(z)) - y * z``, for labels 0 and 1 that both occur with positive weight."""

    def initial_intercept(self, y: Floats, weight: Floats) -> float:
        return float(np.log(weight @ y / (weight @ (1 - y))))

    def evaluate(self, z: Floats, y: Floats, weight: Floats) -> Evaluation:
        # The loss is log(1 + exp(-|z|)), plus |z| where z is on the wrong side. Capping |z| keeps
        # the curvature above zero.
        tail, curvature = np.empty(len(z)), np.empty(len(z))
        uniform = minus_abs(z, weight, tail)
        np.exp(tail, out=tail)
        value = sum_log1p(tail) if uniform else weight @ np.log(tail + 1, out=curvature)
        value += logistic_terms(z, y, weight, tail, curvature)
        return Evaluation(float(value), gradient=tail, curvature=curvature)


class Squared:
    """``(y - z)^2 / 2``."""

    def initial_intercept(self, y: Floats, weight: Floats) -> float:
        return float(weight @ y / weight.sum())

    def evaluate(self, z: Floats, y: Floats, weight: Floats) -> Evaluation:
        error = z - y
        gradient = weight * error
        return Evaluation(float(gradient @ error / 2), gradient, curvature=weight)
