"""A regression of each member's residuals on the treatment and on a kernel of its latent state.

    residual(t) = [1, controls, k(z, centres)] @ coef(t),    z = (state / length_scale, controls)

The first two terms are the *shift*. Early stopping shrinks a network's effect towards zero, and
unpenalised least squares gives the mean effect back. The third is a sparse Gaussian process. Its
mean removes the smooth error that gradient descent leaves on precise data, and its variance says
how far a subject, under a treatment, is from those that training saw.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern

from ..._cohort.splines import spline_weights
from ..._parts import part
from ..._typing import Floats, Indices, Mask
from .._sample import Sample
from .._time_grid import at_knots

_SHIFT_DEGREE = 2  # in time
_CENTRES = 250
_LENGTH_SCALE = 2.0  # in typical distances between subjects
_NOISE = 0.1  # for the variance alone, against a prior variance of 1
_PENALTIES = 10.0 ** np.array([-8, -6, -4.5, -3, -2, -1, 0, 1, 9])  # the last gives no correction
_FOLDS = 5

_kernel = Matern(nu=2.5)


@part
class ResidualModel:
    """One member's regression."""

    length_scale: float
    centres: Floats  # (centres, latent + n_controls); none is a subject's own point
    coef: Floats  # (1 + n_controls + centres, knots, outcomes)
    explained: Floats  # (centres, centres): what the data took from the prior variance of 1

    def predict(self, state: Floats, controls: Floats) -> tuple[Floats, Floats]:
        """Return the residual, (n, knots, outcomes), and the Gaussian process's variance, (n,)."""
        kernel = _kernel(np.hstack([state / self.length_scale, controls]), self.centres)
        residual = np.tensordot(np.hstack([_with_intercept(controls), kernel]), self.coef, 1)
        return residual, np.clip(1 - np.sum(kernel @ self.explained * kernel, axis=1), 0, 1)


def _with_intercept(controls: Floats) -> Floats:
    return np.hstack([np.ones((len(controls), 1)), controls])


def fit_shift(design: Floats, residual: Floats, weight: Floats) -> Floats:
    """Regress (members, n, knots, outcomes) residuals on the ``design``, smoothly in time.

    Returns the coefficients, (members, columns, knots, outcomes).
    """
    members, _, n_knots, n_outcomes = residual.shape
    time = legvander(np.linspace(-1, 1, n_knots), min(_SHIFT_DEGREE, n_knots - 1))
    size = design.shape[1] * time.shape[1]
    gram = np.einsum("mnko,na,nb,kp,kq->moapbq", weight, design, design, time, time, optimize=True)
    moment = np.einsum("mnko,na,kp->moap", weight * residual, design, time, optimize=True)
    # One average measurement's worth of ridge, for arms and times that have next to none.
    ridge = weight.sum((1, 2)) / np.maximum(np.sum(weight > 0, axis=(1, 2)), 1) + 1e-300
    matrix = gram.reshape(members, n_outcomes, size, size) + ridge[..., None, None] * np.eye(size)
    coef = np.linalg.solve(matrix, moment.reshape(members, n_outcomes, size, 1))
    return np.einsum("moap,kp->mako", coef.reshape(moment.shape), time)


def ridge_path(
    features: Floats,
    targets: Floats,
    weight: Floats,
    penalties: Floats,
    groups: Indices | None = None,
) -> tuple[Floats, Floats]:
    """Fit (n, d) features to (n, t) targets without an intercept, at each penalty.

    Returns
    -------
    coefs : ndarray of shape (n_penalties, d, t)
    left_out : ndarray of shape (n_penalties, n, t)
        Each row's prediction from a fit to the other rows or, with ``groups``, to other groups.
    """
    variance, axes = np.linalg.eigh(features.T @ (features * weight[:, None]))
    rotated = features @ axes
    shrink = 1 / (np.abs(variance) + penalties[:, None])
    coefs = shrink[..., None] * (rotated.T @ (targets * weight[:, None]))
    leverage = (shrink @ (rotated**2).T * weight)[..., None]
    left_out = (rotated @ coefs - leverage * targets) / np.maximum(1 - leverage, 1e-9)
    for fold in [] if groups is None else groups % _FOLDS == np.arange(_FOLDS)[:, None]:
        others = ridge_path(features, targets, weight * ~fold, penalties)[0]
        left_out[:, fold] = features[fold] @ others
    return axes @ coefs, left_out


def _choose_centres(points: Floats) -> Floats:
    """Take points by farthest-point sampling, each moved halfway to its nearest neighbour."""
    chosen, distance = [], np.full(len(points), np.inf)
    for _ in range(min(_CENTRES, len(points) // 2)):
        here = int(distance.argmax())
        new = cdist(points[[here]], points, "sqeuclidean")[0]
        chosen.append(points[[here, int(np.where(new > 0, new, np.inf).argmin())]].mean(0))
        distance = np.minimum(distance, new)
    return np.unique(chosen, axis=0)


class _Process(NamedTuple):
    """One member's Gaussian process, at every penalty."""

    length_scale: float
    centres: Floats
    explained: Floats
    coefs: Floats  # (penalties, centres, knots, outcomes)
    left_out: Floats  # (penalties, n, knots, outcomes)
    left_out_variance: Floats  # (n,)


def _fit_process(
    state: Floats, controls: Floats, residual: Floats, weight: Floats, groups: Indices | None
) -> _Process:
    """Fit (n, knots, outcomes) residuals by ridge regression on Nystrom features."""
    length_scale = _LENGTH_SCALE * float(np.sqrt(2 * state.var(0).sum())) + 1e-3
    points = np.hstack([state / length_scale, controls])
    centres = _choose_centres(points)
    variance, axes = np.linalg.eigh(_kernel(centres))
    root = axes / np.sqrt(np.abs(variance) + 1e-9)
    features = _kernel(points, centres) @ root

    coefs = np.empty((len(_PENALTIES), len(centres), *residual.shape[1:]))
    left_out = np.empty((len(_PENALTIES), *residual.shape))
    # Knots and outcomes that were measured on the same subjects share one decomposition.
    patterns, which = np.unique(weight.reshape(len(weight), -1), axis=1, return_inverse=True)
    for k, pattern in enumerate(patterns.T):
        cells = which.reshape(residual.shape[1:]) == k
        coef, left_out[..., cells] = ridge_path(
            features, residual[:, cells], pattern, _PENALTIES, groups
        )
        coefs[..., cells] = root @ coef

    gram = features.T @ features
    explained = np.linalg.solve(gram + _NOISE * np.eye(len(gram)), gram)
    # The features span only part of the prior variance of 1; the rest always remains.
    spanned = np.sum(features**2, axis=1)
    posterior = spanned - np.sum(features @ explained * features, axis=1)
    without_self = posterior / np.maximum(1 - posterior / _NOISE, 1e-3)
    gp_variance = np.clip(1 - spanned + without_self, 0, 1)
    return _Process(length_scale, centres, root @ explained @ root.T, coefs, left_out, gp_variance)


def _best_penalties(miss: Floats, weight: Floats, held_out: Mask) -> Indices:
    """Choose each outcome's penalty, from (members, penalties, n, knots, outcomes) errors."""
    error = np.einsum("mpnko,nko,mn->pno", np.abs(miss), weight, held_out * 1.0)
    # A correction must beat none by two standard errors. Ties go to the larger penalty.
    gain = (error[-1] - error)[::-1, held_out.any(0)]
    lower = gain.mean(1) - 2 * gain.std(1) / np.sqrt(gain.shape[1])
    return len(_PENALTIES) - 1 - lower.argmax(0)


def fit_residuals(
    state: Floats,
    controls: Floats,
    mean: Floats,
    variance: Floats,
    sample: Sample,
    held_out: Mask,
    corrections: Collection[str],
) -> tuple[list[ResidualModel], Floats, Floats]:
    """Fit each member's residuals.

    Parameters
    ----------
    state : ndarray of shape (members, n, latent)
    controls : ndarray of shape (n, n_controls)
    mean, variance : ndarray of shape (members, n, knots, outcomes)
        The networks' forecasts for ``sample``.
    sample : Sample
    held_out : ndarray of shape (members, n)
    corrections : collection of str
        Without "shift" or "kernel", the coefficients of that part are zero.

    Returns
    -------
    models : list of ResidualModel
    residual : ndarray of shape (members, n, knots, outcomes)
    gp_variance : ndarray of shape (members, n)
        What the models predict for each held-out subject, had they not seen that subject.
    """
    n_knots, design = mean.shape[2], _with_intercept(controls)
    error = sample.y - spline_weights(sample.positions, n_knots) @ mean
    residual, weight = at_knots(error, sample.positions, n_knots)
    precision = ("shift" in corrections) * weight / variance
    shift = fit_shift(design, residual, precision)
    unseen_shift = fit_shift(design, residual, precision * ~held_out[..., None, None])
    residual = ("kernel" in corrections) * (residual - np.einsum("mako,na->mnko", shift, design))

    fits = [
        _fit_process(*member, weight[0], sample.groups)
        for member in zip(state, [controls] * len(state), residual, strict=True)
    ]
    left_out = np.stack([fit.left_out for fit in fits])
    best = _best_penalties(left_out - residual[:, None], weight[0], held_out)

    def chosen(path: Floats) -> Floats:
        return np.take_along_axis(path, best[None, None, None], axis=0)[0]

    models = [
        ResidualModel(
            length_scale=fit.length_scale,
            centres=fit.centres,
            coef=np.concatenate([own_shift, chosen(fit.coefs)]),
            explained=fit.explained,
        )
        for fit, own_shift in zip(fits, shift, strict=True)
    ]
    predicted = np.einsum("mako,na->mnko", unseen_shift, design) + [chosen(p) for p in left_out]
    return models, predicted, np.stack([fit.left_out_variance for fit in fits])
