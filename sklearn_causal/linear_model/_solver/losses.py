"""The losses that the solver can minimise."""

from typing import NamedTuple, Protocol

import numpy as np

from ..._typing import Floats
from .kernels import logistic_terms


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
        # NumPy's exp and log are vectorised and numba's are not, so the kernel is handed
        # exp(-|z|) and log(1 + that). Capping |z| keeps the curvature above zero.
        tail = np.copysign(z, -1.0)
        np.exp(np.maximum(tail, -40.0, out=tail), out=tail)
        softplus = tail + 1.0
        np.log(softplus, out=softplus)
        value = logistic_terms(z, y, weight, tail, softplus)
        return Evaluation(value, gradient=tail, curvature=softplus)


class Squared:
    """``(y - z)^2 / 2``."""

    def initial_intercept(self, y: Floats, weight: Floats) -> float:
        return float(weight @ y / weight.sum())

    def evaluate(self, z: Floats, y: Floats, weight: Floats) -> Evaluation:
        error = z - y
        gradient = weight * error
        return Evaluation(float(gradient @ error / 2), gradient, curvature=weight)
