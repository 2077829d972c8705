"""Runs the solver on checked input, for each label, and warns of answers not to be trusted."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from .._jobs import map_in_threads
from .._typing import Array, Floats, Indices, Mask
from .._validation import TrainingData, check_number
from ._adaptive import allow_for_scores
from ._alpha import HEAVY, alpha_for_noise, automatic_alpha
from ._solver.design import Design, make_design
from ._solver.least_squares import LeastSquaresSolver
from ._solver.losses import Logistic
from ._solver.prox_newton import Solution, Solver, penalties_at
from ._solver.small import SmallLogisticSolver, is_small
from ._uncertainty import measure_curvature
from ._wild import wild_excess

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
    scored: Mask | None = None,
    alpha: float | str = "auto",
    standardize: bool = True,
    tol: float = 1e-6,
    max_iter: int = 1000,
    n_jobs: int | None = None,
) -> LassoFit:
    """Fit a lasso to each row of ``data.labels``, with that row of penalty ``weights``.

    ``scored`` marks the columns whose weights a detector found from these same data.
    """
    data, design, excess = ready_for_solver(data, tol)

    def fit_one(k: int) -> tuple[Solution, float, Indices, dict[str, Any]]:
        solver = make_solver(design, data.labels[k])
        cost = column_costs(design, weights[k], standardize)
        if alpha == "auto":
            own = _automatic_alpha(data, solver, weights[k], standardize, tol, max_iter)
        else:
            own = float(alpha)
        free = unpenalised(own, cost)
        solution = solver.solve(np.array([own]), cost, tol, max_iter)
        coef, penalty = solution.coef[0], penalties_at(own, cost)
        if excess is not None:  # capped values make the fit no surer than they would in full
            solver.at.gradient[:] -= design.weight * excess / solver.unit
        curvature = measure_curvature(solver, coef, penalty, data.counts, data.groups)
        return solution, own, free, curvature

    solutions, alphas, free, curvature = zip(*for_each_label(fit_one, data, n_jobs), strict=True)
    for y, solution, columns in zip(data.labels, solutions, free, strict=True):
        warn_of_trouble(data, y, solution, columns, stacklevel=6)
    coef, intercept, n_iter, _ = map(np.array, zip(*solutions, strict=True))
    curvatures = list(curvature)
    if scored is not None:
        cost = len(data.weight) * column_costs(design, np.ones(len(scored)), standardize)
        n_tested = len(data.variables.names)
        curvatures = [
            allow_for_scores(
                own, coef[k, 0], penalties_at(alphas[k], cost), weights[k], scored, n_tested
            )
            for k, own in enumerate(curvature)
        ]
    return LassoFit(coef[:, 0], intercept[:, 0], np.array(alphas), n_iter, curvatures, design.std)


def ready_for_solver(data: TrainingData, tol: float) -> tuple[TrainingData, Design, Floats | None]:
    """Return the data with a y fit for least squares, the design, and what was taken off y."""
    design = make_design(data.X, data.weight, tol)
    excess = None if data.labels.dtype == bool else wild_excess(data, design, tol)
    return data if excess is None else data._replace(labels=data.labels - excess), design, excess


def make_solver(design: Design, y: Array, *, path: bool = False) -> Solver:
    """Return the logistic solver for booleans, and that of least squares for a measurement."""
    if y.dtype == bool:
        kind = SmallLogisticSolver if is_small(design) else Solver
        return kind(design, y, Logistic(), path=path)
    return LeastSquaresSolver(design, y, path=path)


def for_each_label(function: Any, data: TrainingData, n_jobs: int | None) -> list[Any]:
    """Call ``function(k)`` for each row of the labels. Threads share the design without a copy."""
    if len(data.labels) == 1:
        return [function(0)]
    return map_in_threads(function, range(len(data.labels)), n_jobs)


def column_costs(design: Design, weights: Floats, standardize: bool) -> Floats:
    """Return what multiplies each ``alpha * |coef|``: infinite if forbidden or constant."""
    usable = design.std > 0
    cost = np.full(len(weights), np.inf)
    cost[usable] = weights[usable] * (design.std[usable] if standardize else 1)
    return cost


def unpenalised(alpha: float, cost: Floats) -> Indices:
    """Return the columns that have no penalty, unless they are more than the solver can hold."""
    free = np.flatnonzero(penalties_at(alpha, cost) == 0)
    if len(free) > MAX_UNPENALISED:
        raise ValueError(
            f"{len(free):,} columns have no penalty, and the limit is {MAX_UNPENALISED:,}. Give "
            "alpha and their penalty weights a positive value."
        )
    return free


def _automatic_alpha(
    data: TrainingData,
    solver: Solver,
    weights: Floats,
    standardize: bool,
    tol: float,
    max_iter: int,
) -> float:
    """Choose alpha from the usable columns alone, so that forbidding one equals removing it."""
    design = solver.design
    std = design.std[np.isfinite(weights) & (design.std > 0)]
    n_features = max(len(std), 1)
    # The median keeps one column in large units from emptying the model.
    unit = 1.0 if standardize or len(std) == 0 else float(np.median(std))
    if not isinstance(solver, LeastSquaresSolver):
        return unit * automatic_alpha(solver.y, data.counts, data.weight, n_features)
    cost = unit * column_costs(design, np.where(weights > HEAVY, np.inf, weights), standardize)
    unpenalised(1, cost)
    return unit * alpha_for_noise(solver, cost, data.counts, n_features, tol, max_iter)


def warn_of_trouble(
    data: TrainingData, y: Array, solution: Solution, free: Indices, stacklevel: int
) -> None:
    """Warn if the solver stopped short, or if the ``free`` columns leave no finite optimum."""
    if not solution.converged:
        warnings.warn(
            "The solver reached max_iter before it converged. Raise max_iter, tol or alpha.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
    if len(free) == 0 or y.dtype != bool:
        return
    X, counted = data.X[:, free], data.weight > 0
    (low, high), (other_low, other_high) = (_min_max(X[counted & side]) for side in (y, ~y))
    separating = free[(low >= other_high) | (high <= other_low)]
    z = X @ solution.coef[-1, free]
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
