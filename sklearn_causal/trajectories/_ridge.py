"""Ridge regression at many penalties, with exact leave-one-out predictions."""

import numpy as np

from ._splines import Floats


def ridge_path(
    features: Floats, targets: Floats, weight: Floats, penalties: Floats, centred: bool = False
) -> tuple[Floats, Floats]:
    """Fit (n, d) features to (n, t) targets without an intercept.

    If both were ``centred``, with even weights, a row is left out of those means too.

    Returns
    -------
    coefs : ndarray of shape (n_penalties, d, t)
    left_out : ndarray of shape (n_penalties, n, t)
        Each row's prediction from a fit to the other rows.
    """
    variance, axes = np.linalg.eigh(features.T @ (features * weight[:, None]))
    rotated = features @ axes
    shrink = 1 / (np.abs(variance) + penalties[:, None])
    coefs = shrink[..., None] * (rotated.T @ (targets * weight[:, None]))
    leverage = (shrink @ (rotated**2).T * weight)[..., None] + centred / len(features)
    left_out = (rotated @ coefs - leverage * targets) / np.maximum(1 - leverage, 1e-9)
    return axes @ coefs, left_out
