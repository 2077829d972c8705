"""A Gaussian-process last layer on each member's latent state and the treatment.

Its mean removes the smooth error that gradient descent leaves on precise data. Its variance says
how far a subject, under a treatment, is from those that training saw. It keeps points of
the latent space, and no subject's own.
"""

from typing import TypedDict

import numpy as np
from scipy.spatial.distance import cdist

from .._typing import Floats, Indices, Mask
from ._ridge import ridge_path

_CENTRES = 250
_REACH = 2.0  # the length scale, in typical distances between subjects
_NOISE = 0.1  # for the variance alone, against a prior variance of 1
_PENALTIES = 10.0 ** np.array([-8, -6, -4.5, -3, -2, -1, 0, 1, 9])


class LastLayer(TypedDict):
    """One member's last layer."""

    scale: float
    centres: Floats  # (centres, latent + n_code)
    coef: Floats  # (centres, knots, outcomes)
    explained: Floats  # (centres, centres): what the data took from the prior variance of 1


def _points(start: Floats, code: Floats, scale: float) -> Floats:
    return np.hstack([start / scale, code])


def _matern(a: Floats, b: Floats) -> Floats:
    r = np.sqrt(5 * cdist(a, b, "sqeuclidean"))
    return (1 + r + r**2 / 3) * np.exp(-r)


def _centres(points: Floats) -> Floats:
    """Spread centres evenly over the points, each halfway between two subjects."""
    chosen, distance = [], np.full(len(points), np.inf)
    for _ in range(min(_CENTRES, len(points) // 2)):
        here = int(distance.argmax())
        new = cdist(points[[here]], points, "sqeuclidean")[0]
        chosen.append(points[[here, int(np.where(new > 0, new, np.inf).argmin())]].mean(0))
        distance = np.minimum(distance, new)
    return np.unique(chosen, axis=0)


def fit_last_layers(
    start: Floats,
    code: Floats,
    residual: Floats,
    weight: Floats,
    held: Mask,
    groups: Indices | None = None,
) -> tuple[list[LastLayer], Floats, Floats]:
    """Fit each member's residuals, with the penalty that does best on held-out subjects.

    Parameters
    ----------
    start : ndarray of shape (members, n, latent)
    code : ndarray of shape (n, n_code)
    residual : ndarray of shape (members, n, knots, outcomes)
    weight : ndarray of shape (n, knots, outcomes)
        How much of a measurement each residual stands for.
    held : ndarray of shape (members, n)
    groups : ndarray of shape (n,), default=None
        Each row's patient.

    Returns
    -------
    layers : list of LastLayer
    correction : ndarray of shape (members, n, knots, outcomes)
    novelty : ndarray of shape (members, n)
        Both as if the layer had not seen the subject.
    """
    members, n = held.shape
    patterns, pattern_of = np.unique(weight.reshape(n, -1), axis=1, return_inverse=True)
    fits, novelty = [], np.empty((members, n))
    left_out = np.empty((len(_PENALTIES), members, n, len(pattern_of)))
    for m in range(members):
        scale = _REACH * float(np.sqrt(2 * start[m].var(0).sum())) + 1e-3
        points = _points(start[m], code, scale)
        centres = _centres(points)
        variance, axes = np.linalg.eigh(_matern(centres, centres))
        root = axes / np.sqrt(np.abs(variance) + 1e-9)
        features = _matern(points, centres) @ root
        coefs = np.empty((len(_PENALTIES), len(centres), len(pattern_of)))
        for k, pattern in enumerate(patterns.T):
            cells = pattern_of == k
            targets = residual[m].reshape(n, -1)[:, cells]
            coefs[..., cells], left_out[:, m][..., cells] = ridge_path(
                features, targets, pattern, _PENALTIES, groups
            )
        gram = features.T @ features
        explained = np.linalg.solve(gram + _NOISE * np.eye(len(gram)), gram)
        prior = np.sum(features**2, axis=1)
        left = prior - np.sum(features @ explained * features, axis=1)
        novelty[m] = 1 - prior + left / np.maximum(1 - left / _NOISE, 1e-3)
        fits.append((scale, centres, root @ coefs, root @ explained @ root.T))

    left_out = left_out.reshape(len(_PENALTIES), *residual.shape)
    error = np.einsum("pmnko,nko,mn->pno", np.abs(left_out - residual), weight, held * 1.0)
    # A correction must beat none, the last penalty, by more than chance would.
    gain = (error[-1] - error)[:, held.any(0)]
    best = np.argmax((gain.mean(1) - 2 * gain.std(1) / np.sqrt(gain.shape[1]))[::-1], axis=0)
    best, outcomes = len(_PENALTIES) - 1 - best, np.arange(residual.shape[3])

    def chosen(path: Floats) -> Floats:
        return np.moveaxis(path[best, ..., outcomes], 0, -1)

    layers = [
        LastLayer(
            scale=scale,
            centres=centres,
            coef=chosen(coefs.reshape(*coefs.shape[:2], *residual.shape[2:])),
            explained=explained,
        )
        for scale, centres, coefs, explained in fits
    ]
    return layers, chosen(left_out), np.clip(novelty, 0, 1)


def apply_last_layers(
    layers: list[LastLayer], start: Floats, code: Floats
) -> tuple[Floats, Floats]:
    """Return the corrections, (members, n, knots, outcomes), and the novelty, (members, n)."""
    corrections, novelty = [], []
    for layer, state in zip(layers, start, strict=True):
        kernel = _matern(_points(state, code, layer["scale"]), layer["centres"])
        corrections.append(np.tensordot(kernel, layer["coef"], 1))
        novelty.append(1 - np.sum(kernel @ layer["explained"] * kernel, axis=1))
    return np.stack(corrections), np.clip(novelty, 0, 1)
