"""Ridge regression at many penalties, with exact leave-one-out predictions."""

import numpy as np

from .._typing import Floats, Indices

_FOLDS = 5


def ridge_path(
    features: Floats,
    targets: Floats,
    weight: Floats,
    penalties: Floats,
    groups: Indices | None = None,
) -> tuple[Floats, Floats]:
    """Fit (n, d) features to (n, t) targets without an intercept.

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
        left_out[:, fold] = (
            features[fold] @ ridge_path(features, targets, weight * ~fold, penalties)[0]
        )
    return axes @ coefs, left_out
