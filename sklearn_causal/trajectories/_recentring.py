"""A shift of each member's forecasts that leaves no mean error under any treatment.

Early stopping shrinks a network's effect towards zero. Least squares on its residuals, with a
few unpenalised terms, gives the mean effect back.
"""

import numpy as np
from numpy.polynomial.legendre import legvander

from .._typing import Floats

_DEGREE = 2  # in time


def _with_intercept(code: Floats) -> Floats:
    return np.hstack([np.ones((len(code), 1)), code])


def fit_shift(code: Floats, residual: Floats, weight: Floats) -> Floats:
    """Regress (members, n, knots, outcomes) residuals on the treatment, smoothly in time.

    Returns the coefficients, (members, 1 + n_code, knots, outcomes).
    """
    members, _, n_knots, n_outcomes = residual.shape
    arms = _with_intercept(code)
    time = legvander(np.linspace(-1, 1, n_knots), min(_DEGREE, n_knots - 1))
    size = arms.shape[1] * time.shape[1]
    gram = np.einsum("mnko,na,nb,kp,kq->moapbq", weight, arms, arms, time, time, optimize=True)
    moment = np.einsum("mnko,na,kp->moap", weight * residual, arms, time, optimize=True)
    # One average measurement's worth of ridge, for arms and times that have next to none.
    ridge = weight.sum((1, 2)) / np.maximum(np.sum(weight > 0, axis=(1, 2)), 1) + 1e-300
    matrix = gram.reshape(members, n_outcomes, size, size) + ridge[..., None, None] * np.eye(size)
    coef = np.linalg.solve(matrix, moment.reshape(members, n_outcomes, size, 1))
    return np.einsum("moap,kp->mako", coef.reshape(moment.shape), time)


def apply_shift(shift: Floats, code: Floats) -> Floats:
    """Return each member's shift, (members, n, knots, outcomes)."""
    return np.einsum("mako,na->mnko", shift, _with_intercept(code))
