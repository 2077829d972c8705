"""The diffuse part of a surface: many small contributions, of which none would earn a term.

It is a Gaussian process, written as a regression on two kinds of features: lines along the inputs'
principal axes, and random cosines (Rahimi and Recht, 2007) of the columns that the terms use. Each
kind enters alone and times the treatment. These four blocks have a prior scale each, which may be
zero. So a surface whose terms leave structure unexplained is unsure by that much, and no other is.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.utils.extmath import randomized_svd

from .._typing import Array, Floats, Indices
from .laplace import Laplace
from .model import FARTHEST, N_LINES

# These four were set on seed 0 of benchmarks/response_surfaces.py.
_COSINES = 192  # in all, shared between the outcome's level and each control
_FREQUENCY = 0.7  # in radians, for a standard deviation of the inputs
_EVEN_SHARE = 0.1  # of the cosines' frequency, which all columns share alike
_SCALES = np.array(
    [0, 0, 0, 0.06, 0.12, 0.25, 0.5, 1, 2, 4]
)  # of the noise; equally likely at first


def principal_axes(inputs: Array) -> Floats:
    """Return (N_LINES, columns) axes, on which (columns, n) inputs have a total variance of 1."""
    inputs = inputs.clip(-FARTHEST, FARTHEST)
    centred = (inputs.T - inputs.mean(1)).astype(float) / np.sqrt(inputs.shape[1])
    _, spread, axes = randomized_svd(centred, min(N_LINES, *centred.shape), random_state=0)
    return np.pad(axes / (np.linalg.norm(spread) + 1e-12), ((0, N_LINES - len(axes)), (0, 0)))


def draw_directions(
    axes: Floats, relevance: Floats, n_controls: int, rng: np.random.Generator
) -> Floats:
    """Return the weights of each feature on 1 and on the columns; see ``model.features``."""
    count = _COSINES // (1 + n_controls)
    share = relevance / (relevance.sum() + 1e-12) + _EVEN_SHARE / len(relevance)
    frequencies = _FREQUENCY * np.sqrt(share) * rng.standard_normal((count, len(share)))
    phases = np.append(np.zeros(N_LINES), rng.uniform(0, 2 * np.pi, count))
    return np.column_stack([phases, np.vstack([axes, frequencies])])


def draw_diffuse(
    fit: Laplace,
    working: Floats,
    features: Array,
    controls: Floats,
    scales: Floats,
    noise: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Move the blocks' scales and draw their coefficients, with those of ``fit`` integrated out.

    Returns the scales, the (1 + n_controls, features) coefficients, and the mode of the others.
    """
    by = np.vstack([np.ones(len(controls)), controls.T]) * fit.weights[0]
    design = by.astype(np.float32)[:, None] * features
    design[0, :N_LINES] = fit.weights[1] * features[:N_LINES]  # these are part of the index
    block: Indices = np.add.outer(2 * (np.arange(len(by)) > 0), np.arange(len(features)) >= N_LINES)
    design, block = design.reshape(-1, len(working)), block.ravel()
    products = fit.design.astype(np.float32) @ design.T
    slopes, mode = fit.solve(products), fit.solve(fit.design @ working)
    gram = design @ design.T
    # The ridge covers the rounding error of single precision, as in laplace.
    gram = gram - products.T @ slopes + 1e-4 * np.diag(np.diag(gram))
    score = design @ (working - mode @ fit.design).astype(np.float32)

    def posterior(scales: Floats) -> tuple[float, Floats, Floats]:
        """Return the log evidence and, for the coefficients over their scale, root and centre."""
        std, on = noise * scales[block], scales[block] > 0
        root = cholesky((gram * std * std[:, None])[on][:, on] + np.eye(on.sum()))
        centre = solve_triangular(root, (score * std)[on], trans="T")
        return centre @ centre / 2 - np.log(np.diag(root)).sum(), root, centre

    current = posterior(scales)
    for one in np.tile(np.unique(block), 2):
        other = np.where(np.arange(len(scales)) == one, rng.choice(_SCALES), scales)
        if (trial := posterior(other))[0] - current[0] > np.log(rng.random()):
            scales, current = other, trial
    (_, root, centre), coef = current, noise * scales[block]
    coef[coef > 0] *= solve_triangular(root, centre + rng.standard_normal(len(centre)))
    return scales, coef.reshape(len(by), -1), mode - slopes @ coef
