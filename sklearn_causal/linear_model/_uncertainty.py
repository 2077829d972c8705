"""Standard deviations of predictions, from the curvature of the loss on the active columns.

For labels of independent, equally weighted rows, the coefficients' covariance is the inverse
curvature times one number, the dispersion: how large the residuals are beside what the predicted
probabilities imply. A penalty pulls probabilities to the middle, so without it the spread would be
overstated, up to twofold on well-separated classes.

A measurement's noise may differ from row to row, and a patient's rows may err together. Then the
covariance is the sandwich estimate: the inverse curvature on either side of the "meat", which is
the covariance of the gradient, summed over patients.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit, log_expit, logsumexp, softmax
from sklearn.utils import gen_batches

from .._typing import Array, Floats, Indices
from .._underflow import allow_underflow
from ._solver.design import SparseDesign
from ._solver.kernels import sparse_quadratic_forms
from ._solver.losses import Logistic
from ._solver.prox_newton import Solver

# Past this many active columns, the rarest or weakest count as uncorrelated with the others.
MAX_JOINT = 1000
# Patients beyond this many may be pooled in the meat, which costs each deviation about 2% of error.
MIN_POOLS = 1024
_BATCH = 2**18  # cells of the largest dense temporary


def measure_curvature(
    solver: Solver, coef: Floats, penalty: Floats, counts: Floats, groups: Indices | None
) -> dict[str, Any]:
    """Return the information matrix of the nonzero coefficients, as arrays for `logit_std`."""
    design, active, (_, residual, h) = solver.design, np.flatnonzero(coef), solver.at
    priority = design.sizes if isinstance(design, SparseDesign) else np.abs(coef) * design.std
    active = active[np.argsort(-priority[active], kind="stable")]
    unweighted = (design.weight == counts / counts.mean()).all()
    robust = groups is not None or not isinstance(solver.loss, Logistic)
    robust = robust or not (unweighted or _weighted_by_class(solver, counts))
    if robust or unweighted:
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
    curvature = {
        "columns": active,
        "centre": design.shift[active] + centre * design.std[active],
        "std": design.std[active],
        "dispersion": residual @ each / implied.sum(),
        "total": information.sum(),
        "gram": gram,
        "diagonal": np.abs(diagonal) + 1e-30,
    }
    if robust:
        std = design.std[active]
        curvature["size"] = np.abs(coef[active]) * std / solver.unit
        curvature["penalty"] = len(h) * penalty[active] / std / solver.unit
        curvature |= _sandwich(solver, active, centre, counts, groups)
    return curvature


def _weighted_by_class(solver: Solver, counts: Floats) -> bool:
    """Say whether all the observations of a class have the same weight."""
    each = np.divide(solver.design.weight, counts, out=np.zeros(len(counts)), where=counts > 0)
    sides = each * solver.y, each * (1 - solver.y)
    return all(side.max() * (side @ counts) <= (1 + 1e-9) * (side**2 @ counts) for side in sides)


def _sandwich(
    solver: Solver,
    active: Indices,
    centre: Floats,
    counts: Floats,
    groups: Indices | None,
) -> dict[str, Any]:
    """Return the meat of the active columns and then the intercept, and what `_robust` adds to it.

    Pooling patients with random signs leaves the meat's expectation as it is, and saves much time.
    """
    design, (_, residual, h) = solver.design, solver.at
    residual, counted = residual.copy(), design.weight > 0
    noise = np.sum(residual[counted] ** 2 / design.weight[counted]) / h.sum() + 1e-30
    if groups is None:
        patient, share = np.arange(len(h)), 0.0
        residual[counted] /= np.sqrt(counts[counted])
    else:
        patient, n_patients = groups, len(np.unique(groups[counted]))
        residual *= np.sqrt(n_patients / max(n_patients - 1, 1))
        share = 1 / n_patients
    n_pools = max(MIN_POOLS, 2**16 // (len(active) + 1))
    if (size := patient.max() + 1) > n_pools:
        residual *= np.random.default_rng(0).choice([-1.0, 1.0], size)[patient]
    pool = (patient % n_pools).astype(np.uint32)
    dtype = np.float32 if size > n_pools else design.dtype  # pooling costs far more precision
    totals = np.bincount(pool, residual).astype(dtype)

    def gradients(part: slice, spare: int = 0) -> Array:
        offsets = np.append(-centre[part], [1.0] * spare)
        sums = np.outer(offsets.astype(dtype), totals)
        design.sums(active[part], residual, pool, sums)
        return sums

    joint = gradients(slice(MAX_JOINT), spare=1)
    later = [slice(first, first + 256) for first in range(MAX_JOINT, len(active), 256)]
    return {
        "unit": solver.unit,
        "meat": joint @ joint.T,
        "meat_diagonal": np.concatenate([[], *(np.sum(gradients(at) ** 2, 1) for at in later)]),
        "noise": noise * len(h) / h.sum(),  # the variance of one observation, on the scale of z
        # A few patients give a meat of low rank, which must not leave any row certain.
        "dispersion": share * noise,
        "by_row": residual @ residual / h.sum(),  # the dispersion if no two rows erred together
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
    """Return the standard deviation of each row's linear predictor."""
    inverse, alone = _invert(curvature["gram"]), 1 / curvature["diagonal"]
    if "meat" in curvature:
        inverse, alone = _stiffened(curvature, inverse)
    plain = np.maximum(_quadratic_forms(X, curvature, inverse, alone), 0) + 1 / curvature["total"]
    variance = curvature["dispersion"] * plain
    if "meat" in curvature:
        variance += _robust(X, curvature, inverse, alone, plain)
    return curvature.get("unit", 1) * np.sqrt(variance)


def _invert(gram: Floats) -> Floats:
    factor = linalg.cho_factor(gram, check_finite=False)
    return linalg.cho_solve(factor, np.eye(len(gram)), check_finite=False).T


def _stiffened(curvature: dict[str, Any], inverse: Floats) -> tuple[Floats, Floats]:
    """Return the inverse curvature, joint and diagonal, with columns near zero made stiffer.

    In many other samples the penalty would hold such a column at zero, so it varies less than its
    standard error says. ``kept`` approximates that share of the variance for a normal estimate
    under soft thresholding; benchmarks/lasso_fresh_samples.py checks it.
    """
    k, diagonal = len(inverse), curvature["diagonal"]
    give = np.append(inverse.diagonal(), 1 / diagonal)
    joint = np.sum(inverse @ curvature["meat"][:k, :k] * inverse, axis=1)
    error = np.sqrt(np.abs(np.append(joint, curvature["meat_diagonal"] / diagonal**2))) + 1e-150
    held = np.minimum(curvature["penalty"] * give / error, 1)
    kept = 1 - held * (1 - np.tanh(1.4 * curvature["size"] / error))
    ridge = (1 / np.sqrt(np.maximum(kept, 0.01)) - 1) / give
    return _invert(curvature["gram"] + np.diag(ridge[:k])), 1 / (diagonal + ridge[k:])


def _robust(
    X: Any, curvature: dict[str, Any], inverse: Floats, alone: Floats, plain: Floats
) -> Floats:
    """Return the sandwich variance, with what the fit itself hides from the residuals.

    A fit follows the share of a row's noise that is its leverage: all of it, for a code that only
    one patient has. That share of the variance is taken from the residuals of all rows instead.
    """
    meat, total, noise = (curvature[name] for name in ("meat", "total", "noise"))
    bread = np.pad(inverse, (0, 1))
    bread[-1, -1] = 1 / total
    half, ratios = bread @ meat, curvature["meat_diagonal"] * alone
    covariance = half @ bread
    joint, cross = covariance[:-1, :-1], 2 * covariance[-1, :-1]
    sandwich = _quadratic_forms(X, curvature, joint, ratios * alone, cross) + covariance[-1, -1]
    trace = np.trace(half) + ratios.sum()
    free = max(1 - trace / (total * noise), 0.1)  # the residuals' share of the degrees of freedom
    pooled = plain * max(trace / (len(half) + len(ratios)), curvature["by_row"])
    return np.maximum(sandwich, 0) + pooled / free * np.minimum(pooled / noise, 1)


def _quadratic_forms(
    X: Any, curvature: dict[str, Any], joint: Floats, alone: Floats, linear: Floats | float = 0.0
) -> Floats:
    """Return ``x @ C @ x + linear @ x`` for each row's standardised active columns x.

    C is ``joint``, followed by the diagonal ``alone``.
    """
    columns, centre, std = (curvature[name] for name in ("columns", "centre", "std"))
    k = len(joint)
    joint, alone, linear = (
        joint / np.outer(std[:k], std[:k]),
        alone / std[k:] ** 2,
        linear / std[:k],
    )
    variance = np.empty(X.shape[0])
    if sparse.issparse(X):
        # Centring would fill the matrix, so the square is expanded instead.
        X = X[:, columns].tocsr().astype(np.float64, copy=False)
        X.sum_duplicates()
        rows = (X.data, X.indices.astype(np.uint32), X.indptr.astype(np.int64))
        sparse_quadratic_forms(rows, joint, alone, variance)
        pull = np.append(joint @ centre[:k], alone * centre[k:])
        slope = np.append(linear, np.zeros(len(alone)))
        variance += centre @ (pull - slope) - X @ (2 * pull - slope)
    else:
        for batch in gen_batches(len(X), _BATCH // (len(columns) + 1) + 1):
            block = X[batch, columns] - centre
            part = np.einsum("ij,ij->i", block[:, :k] @ joint + linear, block[:, :k])
            variance[batch] = part + block[:, k:] ** 2 @ alone
    return variance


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
