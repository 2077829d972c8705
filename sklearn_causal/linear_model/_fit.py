"""Runs the solver on checked input, for each label, and warns of answers not to be trusted."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from .._jobs import map_in_threads
from .._typing import Floats, Mask
from .._validation import TrainingData, check_number
from ._alpha import automatic_alpha
from ._solver.design import Design, make_design
from ._solver.losses import Logistic
from ._solver.prox_newton import Solution, Solver
from ._uncertainty import measure_curvature

# Each unpenalised column stays in the working set, whose Gram matrix grows with the square.
MAX_UNPENALISED = 5000


class LassoFit(NamedTuple):
    """One entry for each row of the labels, except ``std``: that of each column of X."""

    coef: Floats
    intercept: Floats
    alpha: Floats
    n_iter: NDArray[np.int64]
    curvature: list[dict[str, Any]]
    std: Floats


def check_solver_options(standardize: Any, tol: Any, max_iter: Any) -> None:
    """Refuse bad options; call it before the detector spends any time."""
    if not isinstance(standardize, bool | np.bool_):
        raise ValueError(f"standardize must be True or False, got {standardize!r}.")
    check_number("tol", tol, 0, 1, strict=True)
    check_number("max_iter", max_iter, 1, integer=True)


def check_alpha(alpha: Any) -> None:
    """Refuse an alpha that is neither "auto" nor a number from zero up."""
    if not (isinstance(alpha, str) and alpha == "auto"):
        check_number("alpha, unless 'auto',", alpha, 0)


def fit_lasso(
    data: TrainingData,
    weights: Floats,
    *,
    alpha: float | str = "auto",
    standardize: bool = True,
    tol: float = 1e-6,
    max_iter: int = 1000,
    n_jobs: int | None = None,
) -> LassoFit:
    """Fit a logistic lasso to each row of ``data.labels``, with that row of penalty ``weights``."""
    design = make_design(data.X, data.weight, tol)
    alphas = [
        _automatic_alpha(data, design, y, row, standardize) if alpha == "auto" else float(alpha)
        for y, row in zip(data.labels, weights, strict=True)
    ]

    def fit_one(k: int) -> tuple[Solution, Floats, dict[str, Any]]:
        penalty = column_penalties(design, alphas[k], weights[k], standardize)
        solver = Solver(design, data.labels[k], Logistic())
        solution = solver.solve(penalty, tol, max_iter)
        return solution, penalty, measure_curvature(solver, solution.coef, data.counts)

    solutions, penalties, curvature = zip(*for_each_label(fit_one, data, n_jobs), strict=True)
    for y, solution, penalty in zip(data.labels, solutions, penalties, strict=True):
        warn_of_trouble(data, y, [solution], penalty, stacklevel=5)
    coef, intercept, n_iter, _ = map(np.array, zip(*solutions, strict=True))
    return LassoFit(coef, intercept, np.array(alphas), n_iter, list(curvature), design.std)


def for_each_label(function: Any, data: TrainingData, n_jobs: int | None) -> list[Any]:
    """Call ``function(k)`` for each row of the labels. Threads share the design without a copy."""
    n_jobs = n_jobs if len(data.labels) > 1 else 1
    return map_in_threads(function, range(len(data.labels)), n_jobs)


def column_penalties(design: Design, alpha: float, weights: Floats, standardize: bool) -> Floats:
    """Return the multiplier of each ``|coef|``: infinite for a forbidden or constant column."""
    usable = np.isfinite(weights) & (design.std > 0)
    penalty = np.full(len(weights), np.inf)
    penalty[usable] = alpha * weights[usable] * (design.std[usable] if standardize else 1)
    n_free = np.count_nonzero(penalty == 0)
    if n_free > MAX_UNPENALISED:
        raise ValueError(
            f"{n_free:,} columns have no penalty, and the limit is {MAX_UNPENALISED:,}. Give alpha "
            "and their penalty weights a positive value."
        )
    return penalty


def _automatic_alpha(
    data: TrainingData, design: Design, y: Mask, weights: Floats, standardize: bool
) -> float:
    """Choose alpha from the usable columns alone, so that forbidding one equals removing it."""
    std = design.std[np.isfinite(weights) & (design.std > 0)]
    alpha = automatic_alpha(y, data.counts, data.weight, max(len(std), 1))
    if standardize or len(std) == 0:
        return alpha
    # The median keeps one column in large units from emptying the model.
    return alpha * float(np.median(std))


def warn_of_trouble(
    data: TrainingData, y: Mask, solutions: list[Solution], penalty: Floats, stacklevel: int
) -> None:
    """Warn if the solver stopped short, or if unpenalised columns leave no finite optimum."""
    if not all(solution.converged for solution in solutions):
        warnings.warn(
            "The solver reached max_iter before it converged. Raise max_iter, tol or alpha.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
    free = np.flatnonzero(penalty == 0)
    if len(free) == 0:
        return
    X, counted = data.X[:, free], data.weight > 0
    (low, high), (other_low, other_high) = (_min_max(X[counted & side]) for side in (y, ~y))
    separating = free[(low >= other_high) | (high <= other_low)]
    z = X @ solutions[-1].coef[free]
    if len(separating) == 0 and z[counted & y].min() > z[counted & ~y].max():
        separating = free
    if len(separating):
        warnings.warn(
            f"{len(separating)} unpenalised column(s) separate the classes, among them "
            f"{list(data.names[separating[:5]])}. Their coefficients have no finite optimum, so "
            "their size means nothing. Give them a small positive penalty.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )


def _min_max(X: Any) -> list[Floats]:
    ends = [X.min(axis=0), X.max(axis=0)]
    return [end.toarray().ravel() for end in ends] if sparse.issparse(X) else ends
