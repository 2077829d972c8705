"""A sparse Gaussian process on each member's latent state and the treatment.

    residual(t) = [1, controls, k(z, centres)] @ coef(t),    z = (state / length_scale, controls)

Its mean removes the smooth error that gradient descent leaves on precise data. Its variance says
how far a subject, under a treatment, is from those that training saw.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from scipy.linalg.blas import dtrmm, dtrmv
from scipy.spatial.distance import cdist

from ..._parts import part
from ..._typing import Floats, Indices, Mask

_CENTRES = 250
_LENGTH_SCALE = 2.0  # in typical distances between subjects
_NOISE = 0.1  # for the variance alone, against a prior variance of 1
_PENALTIES = 10.0 ** np.array([-8, -6, -4.5, -3, -2, -1, 0, 1, np.inf])  # the last is no correction
_FOLDS = 5
_MINUS_LOG2_E = -np.log2(np.e)


class Matern:
    """The Matern 5/2 kernel, ``(1 + r + r^2 / 3) exp(-r)`` with ``r^2 = 5 distance^2``.

    The distances come from one matrix product, which is faster than scikit-learn's way.
    """

    def __init__(self, centres: Floats) -> None:
        self._factor, self._squares = -10 * centres.T, 5 * np.vecdot(centres, centres)

    def __call__(self, points: Floats) -> Floats:
        """Return the kernel between the points and the centres."""
        squares = points @ self._factor
        squares += self._squares
        squares += 5 * np.vecdot(points, points)[:, None]
        r = np.sqrt(np.abs(squares, out=squares))
        squares /= 3
        squares += r
        squares += 1
        r *= _MINUS_LOG2_E
        torch.from_numpy(r).exp2_()  # in place; it is vectorised on more processors than exp
        squares *= r
        return squares


def matern(points: Floats, centres: Floats) -> Floats:
    """Return the :class:`Matern` kernel at centres that are used only once."""
    return Matern(centres)(points)


@part
class ResidualModel:
    """One member's regression."""

    length_scale: float
    centres: Floats  # (centres, latent + n_controls); none is a subject's own point
    coef: Floats  # (1 + n_controls + centres, knots, outcomes)
    explained: Floats  # (centres, centres): what the data took from the prior variance of 1

    @cached_property
    def corrects(self) -> bool:
        """Whether it changes any mean. On noisy data it seldom does."""
        return bool(self.coef.any())

    def kernel(self, state: Floats, controls: Floats) -> Floats:
        """Return the kernel at the centres, (n, centres)."""
        return self._matern(np.concatenate([state / self.length_scale, controls], axis=1))

    @cached_property
    def _matern(self) -> Matern:
        return Matern(self.centres)

    def predict(self, kernel: Floats, controls: Floats) -> Floats:
        """Return the residual, (n, knots, outcomes)."""
        intercept, of_controls, of_kernel = self._coefs
        residual = intercept + controls @ of_controls + kernel @ of_kernel
        return residual.reshape(-1, *self.coef.shape[1:])

    @cached_property
    def _coefs(self) -> list[Floats]:
        coef = self.coef.reshape(len(self.coef), -1)
        return np.split(coef, [1, len(coef) - len(self.centres)])

    def variance(self, kernel: Floats) -> Floats:
        """Return the Gaussian process's variance, (n,)."""
        # The routine for matrices first copies the triangle, which does not pay for one row.
        folded = self._folded
        product = dtrmv(folded, kernel[0]) if len(kernel) == 1 else dtrmm(1, folded, kernel.T).T
        return (1 - np.vecdot(product, kernel)).clip(0, 1)

    @cached_property
    def _folded(self) -> Floats:
        """A triangle with the same quadratic form as ``explained``, for half the work."""
        return np.asfortranarray(np.triu(self.explained) + np.tril(self.explained, -1).T)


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


def choose_centres(points: Floats, most: int) -> Floats:
    """Take points by farthest-point sampling, each moved halfway to its nearest neighbour."""
    chosen, distance = [], np.full(len(points), np.inf)
    for _ in range(min(most, len(points) // 2)):
        here = int(distance.argmax())
        new = cdist(points[[here]], points, "sqeuclidean")[0]
        chosen.append(points[[here, int(np.where(new > 0, new, np.inf).argmin())]].mean(0))
        distance = np.minimum(distance, new)
    return np.unique(chosen, axis=0)


def nystrom_root(centres: Floats) -> Floats:
    """Return the map from the kernel at the centres to features whose products give the kernel."""
    variance, axes = np.linalg.eigh(matern(centres, centres))
    return axes / np.sqrt(np.abs(variance) + 1e-9)


class _Process(NamedTuple):
    """One member's Gaussian process, at every penalty."""

    model: ResidualModel  # whose coef has a first axis of penalties
    left_out: Floats  # (penalties, n, knots, outcomes)
    left_out_variance: Floats  # (n,)


def _fit_process(
    state: Floats, controls: Floats, residual: Floats, weight: Floats, groups: Indices | None
) -> _Process:
    """Fit (n, knots, outcomes) residuals by ridge regression on Nystrom features."""
    length_scale = _LENGTH_SCALE * float(np.sqrt(2 * state.var(0).sum())) + 1e-3
    points = np.hstack([state / length_scale, controls])
    centres = choose_centres(points, _CENTRES)
    root = nystrom_root(centres)
    features = matern(points, centres) @ root

    design = np.c_[np.ones(len(state)), controls, features]
    to_kernel = block_diag(np.eye(1 + controls.shape[1]), root)
    coefs = np.empty((len(_PENALTIES), len(to_kernel), *residual.shape[1:]))
    left_out = np.empty((len(_PENALTIES), *residual.shape))
    # Knots and outcomes that were measured on the same subjects share one decomposition.
    patterns, which = np.unique(weight.reshape(len(weight), -1), axis=1, return_inverse=True)
    for k, pattern in enumerate(patterns.T):
        cells = which.reshape(residual.shape[1:]) == k
        coef, left_out[..., cells] = ridge_path(
            design, residual[:, cells], pattern, _PENALTIES, groups
        )
        coefs[..., cells] = to_kernel @ coef

    gram = features.T @ features
    explained = np.linalg.solve(gram + _NOISE * np.eye(len(gram)), gram)
    # The features span only part of the prior variance of 1; the rest always remains.
    spanned = np.sum(features**2, axis=1)
    posterior = spanned - np.sum(features @ explained * features, axis=1)
    without_self = posterior / np.maximum(1 - posterior / _NOISE, 1e-3)
    gp_variance = np.clip(1 - spanned + without_self, 0, 1)
    explained = root @ explained @ root.T
    model = ResidualModel(
        length_scale=length_scale, centres=centres, coef=coefs, explained=explained
    )
    return _Process(model, left_out, gp_variance)


def _best_penalties(miss: Floats, weight: Floats, held_out: Mask, skewed: Sequence[int]) -> Indices:
    """Choose each outcome's penalty, from (members, penalties, n, knots, outcomes) errors."""
    miss = np.abs(miss)
    miss[..., list(skewed)] **= 2  # the absolute error would reward a shift towards the median
    error = np.einsum("mpnko,nko,mn->pno", miss, weight, held_out * 1.0)
    # A correction must beat none by two standard errors. Ties go to the larger penalty.
    gain = (error[-1] - error)[::-1, held_out.any(0)]
    lower = gain.mean(1) - 2 * gain.std(1) / np.sqrt(gain.shape[1])
    return len(_PENALTIES) - 1 - lower.argmax(0)


def fit_residuals(
    state: Floats,
    controls: Floats,
    residual: Floats,
    weight: Floats,
    held_out: Mask,
    groups: Indices | None,
    skewed: Sequence[int] = (),
) -> tuple[list[ResidualModel], Floats, Floats]:
    """Fit each member's residuals, with the penalty that does best on held-out subjects.

    ``residual`` is (members, n, knots, outcomes), and ``weight`` says how much of a measurement
    each stands for. Beside the models, this returns what they would predict for each subject had
    they not seen that subject: the residual, and the variance as (members, n). ``skewed`` lists the
    outcomes that are not Gaussian.
    """
    fits = [
        _fit_process(own_state, controls, own_residual, weight, groups)
        for own_state, own_residual in zip(state, residual, strict=True)
    ]
    left_out = np.stack([fit.left_out for fit in fits])
    best = _best_penalties(left_out - residual[:, None], weight, held_out, skewed)

    def chosen(path: Floats) -> Floats:
        return np.take_along_axis(path, best[None, None, None], axis=0)[0]

    models = [replace(fit.model, coef=chosen(fit.model.coef)) for fit in fits]
    variance = np.stack([fit.left_out_variance for fit in fits])
    return models, np.stack([chosen(path) for path in left_out]), variance
