"""Standard deviations of predictions, from the curvature of the loss on the active columns."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from ._design import Design, Floats, SparseDesign

# Past this many active columns, the rarest or weakest count as uncorrelated with the others.
MAX_JOINT = 1000
_BATCH = 2**20  # cells of the largest dense temporary


def measure_curvature(design: Design, coef: Floats, information: Floats) -> dict[str, Any]:
    """Sum up the rows' information on the active columns, in plain arrays that hold no row."""
    active = np.flatnonzero(coef)
    rank = design.sizes if isinstance(design, SparseDesign) else np.abs(coef) * design.std
    active = active[np.argsort(-rank[active], kind="stable")]
    centre, gram = design.gram(active[:MAX_JOINT], information)
    other_centre, diagonal = design.gram_diagonal(active[MAX_JOINT:], information)
    # A ridge above the rounding error keeps duplicate columns positive definite.
    ridge = max(100 * np.finfo(design.dtype).eps, 1e-9)
    scale = np.abs(gram.diagonal()) + information.sum() * centre**2
    gram.flat[:: len(gram) + 1] += ridge * scale + 1e-30
    std = design.std[active]
    return {
        "columns": active,
        "centre": design.shift[active] + np.append(centre, other_centre) * std,
        "std": std,
        "total": information.sum(),
        "gram": gram,
        "diagonal": np.abs(diagonal) + 1e-30,
    }


def logit_std(X: Any, curvature: dict[str, Any]) -> Floats:
    """Return the standard deviation of each row's logit."""
    columns, k = curvature["columns"], len(curvature["gram"])
    factor = linalg.cholesky(curvature["gram"], lower=True, check_finite=False)
    variance = np.full(X.shape[0], 1 / curvature["total"])
    X = X[:, columns].tocsr() if sparse.issparse(X) else X
    height = _BATCH // (len(columns) + 1) + 1
    for first in range(0, X.shape[0], height):
        rows = slice(first, first + height)
        block = X[rows].toarray() if sparse.issparse(X) else X[rows].take(columns, axis=1)
        block = (block - curvature["centre"]) / curvature["std"]
        whitened = linalg.solve_triangular(factor, block[:, :k].T, lower=True, check_finite=False)
        variance[rows] += (whitened**2).sum(axis=0) + block[:, k:] ** 2 @ (
            1 / curvature["diagonal"]
        )
    return np.sqrt(variance)


def probability_std(z: Floats, std: Floats) -> Floats:
    """Return the standard deviation of ``expit`` of normal logits, by quadrature.

    The slope at z alone would call a row certain just where its logit is wildly uncertain.
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(16)
    z, first, second = -np.abs(z), np.zeros(len(z)), np.zeros(len(z))
    middle = expit(z)
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        change = expit(z + node * std) - middle
        first += weight * change
        second += weight * change**2
    return np.sqrt(np.maximum(second - first**2, 0))
