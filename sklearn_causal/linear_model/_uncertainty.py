"""Standard deviations of predictions, from the curvature of the loss on the active columns.

The coefficients' covariance is the inverse curvature times one number, the dispersion: how large
the residuals are beside what the predicted probabilities imply. A penalty pulls probabilities to
the middle, so without it the spread would be overstated, up to twofold on well-separated classes.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit, log_expit, logsumexp, softmax
from sklearn.utils import gen_batches

from .._typing import Floats
from .._underflow import allow_underflow
from ._solver.design import SparseDesign
from ._solver.kernels import sparse_quadratic_forms
from ._solver.prox_newton import Solver

# Past this many active columns, the rarest or weakest count as uncorrelated with the others.
MAX_JOINT = 1000
_BATCH = 2**18  # cells of the largest dense temporary


def measure_curvature(solver: Solver, coef: Floats, counts: Floats) -> dict[str, Any]:
    """Return the information matrix of the nonzero coefficients, as arrays for `logit_std`."""
    design, active, (_, residual, h) = solver.design, np.flatnonzero(coef), solver.at
    priority = design.sizes if isinstance(design, SparseDesign) else np.abs(coef) * design.std
    active = active[np.argsort(-priority[active], kind="stable")]
    if np.array_equal(design.weight, counts / counts.mean()):  # no class weights
        information = implied = h
        centre, gram = solver.gram(active[:MAX_JOINT])
    else:
        inflation = _expected_class_weight(solver, counts)
        information, implied = h / inflation, h * inflation
        centre, gram = design.gram(active[:MAX_JOINT], information, design.dtype)
    diagonal = np.empty(0)
    for first in range(MAX_JOINT, len(active), 256):
        centres, block = design.gram(active[first : first + 256], information, design.dtype)
        centre, diagonal = np.append(centre, centres), np.append(diagonal, block.diagonal())
    # A ridge above the rounding error keeps duplicate columns positive definite.
    ridge = max(100 * np.finfo(design.dtype).eps, 1e-9)
    scale = np.abs(gram.diagonal()) + information.sum() * centre[:MAX_JOINT] ** 2
    gram.flat[:: len(gram) + 1] += ridge * scale + 1e-30
    each = np.divide(residual, counts, out=np.zeros(len(counts)), where=counts > 0)
    return {
        "columns": active,
        "centre": design.shift[active] + centre * design.std[active],
        "std": design.std[active],
        "dispersion": residual @ each / implied.sum(),
        "total": information.sum(),
        "gram": gram,
        "diagonal": np.abs(diagonal) + 1e-30,
    }


def _expected_class_weight(solver: Solver, counts: Floats) -> Floats:
    """Return what class weights multiply each row's curvature by, though they add no evidence.

    Dividing by it gives the sandwich estimate, exactly so where rows fall into separate groups.
    """
    positive, negative = (
        counts.mean() * (solver.design.weight @ side) / (counts @ side)
        for side in (solver.y, 1 - solver.y)
    )
    return positive * expit(-solver.z) + negative * expit(solver.z)


def logit_std(X: Any, curvature: dict[str, Any]) -> Floats:
    """Return the standard deviation of each row's logit."""
    columns, centre, std = (curvature[name] for name in ("columns", "centre", "std"))
    k = len(curvature["gram"])
    factor = linalg.cho_factor(curvature["gram"], check_finite=False)
    joint = linalg.cho_solve(factor, np.eye(k), check_finite=False).T / np.outer(std[:k], std[:k])
    alone = 1 / (curvature["diagonal"] * std[k:] ** 2)
    variance = np.empty(X.shape[0])
    if sparse.issparse(X):
        # Centring would fill the matrix, so the square is expanded instead.
        X = X[:, columns].tocsr().astype(np.float64, copy=False)
        X.sum_duplicates()
        rows = (X.data, X.indices.astype(np.uint32), X.indptr.astype(np.int64))
        sparse_quadratic_forms(rows, joint, alone, variance)
        pull = np.append(joint @ centre[:k], alone * centre[k:])
        variance += centre @ pull - 2 * (X @ pull)
    else:
        for batch in gen_batches(len(X), _BATCH // (len(columns) + 1) + 1):
            block = X[batch, columns] - centre
            part = np.einsum("ij,ij->i", block[:, :k] @ joint, block[:, :k])
            variance[batch] = part + block[:, k:] ** 2 @ alone
    return np.sqrt(curvature["dispersion"] * (np.maximum(variance, 0) + 1 / curvature["total"]))


@allow_underflow
def leading_logit(z: Floats, std: Floats) -> tuple[Floats, Floats]:
    """Return the log odds of the likeliest of several classes, and their standard deviation.

    Columns of z are the logits of each class against the rest. What one class gains in a sample
    the others lose, so their errors are taken to be equally and negatively correlated.
    """
    logs, leading = log_expit(z), (np.arange(len(z)), z.argmax(axis=1))
    own, logs[leading] = logs[leading], -np.inf
    share = -softmax(logs, axis=1)
    share[leading] = 1
    terms, correlation = share * expit(-z) * std, -1 / (z.shape[1] - 1)
    variance = (1 - correlation) * (terms**2).sum(axis=1) + correlation * terms.sum(axis=1) ** 2
    return own - logsumexp(logs, axis=1), np.sqrt(np.maximum(variance, 0))


@allow_underflow
def probability_std(z: Floats, std: Floats) -> Floats:
    """Return the standard deviation of ``expit`` of normal logits, by quadrature.

    The slope at z alone would call a row certain just where its logit is wildly uncertain.
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    z, first, second = -np.abs(z), np.zeros(len(z)), np.zeros(len(z))
    middle = expit(z)
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        change = expit(z + node * std) - middle
        first += weight * change
        second += weight * change**2
    return np.sqrt(np.maximum(second - first**2, 0))
