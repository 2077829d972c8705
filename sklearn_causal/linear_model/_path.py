"""The causal lasso for many values of alpha, each solved from the one before."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from .._causal_penalty import resolve_penalty
from .._typing import Floats
from .._validation import TrainingData, check_number, check_training_data
from ._fit import (
    check_solver_options,
    column_costs,
    for_each_label,
    make_solver,
    ready_for_solver,
    unpenalised,
    warn_of_trouble,
)
from ._solver.design import Design
from ._solver.prox_newton import Solution

MAX_COEFFICIENTS = 250_000_000  # 2 GB


def causal_lasso_path(
    X: Any,
    y: ArrayLike,
    *,
    alphas: ArrayLike | int = 50,
    causal_strength: float | str = 1.0,
    detector: Any = "multivariate",
    penalty_weights: Any = None,
    timing: Any = None,
    standardize: bool = True,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    class_weight: Any = None,
    feature_names: ArrayLike | None = None,
    tol: float = 1e-6,
    max_iter: int = 1000,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Fit the causal lasso for each of many values of alpha. The detector runs once.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Numbers in any units, text or categories, with or without gaps. Sparse stays sparse.
    y : array-like of shape (n_samples,)
        Class labels, or a measurement: numbers with fractions, or over a dozen different whole
        numbers. That gives the path of :class:`CausalLassoRegressor`, which has no `class_weight`.
    alphas : int or array-like of shape (n_alphas,), default=50
        The values, or how many to space on a log scale. Those run from where the first penalised
        column enters down to a hundredth of where it would if no penalty weight were below 1.
    causal_strength, detector, penalty_weights, timing, standardize
        As in :class:`CausalLassoClassifier`.
    sample_weight : array-like of shape (n_samples,), default=None
        As in :meth:`CausalLassoClassifier.fit`.
    groups : array-like of shape (n_samples,), default=None
        The patient of each row, if some have several. By default, a named index that repeats.
    class_weight, feature_names, tol, max_iter, n_jobs
        As in :class:`CausalLassoClassifier`.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        The values, largest first.
    coefs : ndarray of shape (n_columns, n_alphas) or (n_classes, n_columns, n_alphas)
        In the units of X, and in the order of the classifier's ``coef_names_``. With more than two
        classes, each is fitted against the rest. As in ``coef_``, any term for a column's gaps, or
        for values that stand apart, is fitted but left out.
    intercepts : ndarray of shape (n_alphas,) or (n_classes, n_alphas)
        The intercept at each value.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_causal import causal_lasso_path
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 3))
    >>> y = X @ [2, 1, 1] + rng.logistic(size=500) > 0
    >>> alphas, coefs, _ = causal_lasso_path(X, y, alphas=5, penalty_weights=[1, 1, np.inf])
    >>> np.count_nonzero(coefs, axis=0)
    array([0, 2, 2, 2, 2])
    """
    if y is None:
        raise ValueError("causal_lasso_path needs the outcome, but y is None.")
    check_solver_options(standardize, tol, max_iter)
    data = check_training_data(
        BaseEstimator(),
        X,
        y,
        sample_weight,
        groups=groups,
        class_weight=class_weight,
        feature_names=feature_names,
        timing=timing,
    )
    _check_alphas(alphas, len(data.labels) * len(data.names))  # before the detector takes its time
    penalty, _ = resolve_penalty(
        data,
        detector=detector,
        penalty_weights=penalty_weights,
        causal_strength=causal_strength,
        n_jobs=n_jobs,
    )
    grid, coefs, intercepts = lasso_path(
        data, penalty.weights, alphas, standardize, tol, max_iter, n_jobs
    )
    return grid, coefs[..., : data.n_own, :], intercepts


def lasso_path(
    data: TrainingData,
    weights: Floats,
    alphas: ArrayLike | int,
    standardize: bool,
    tol: float,
    max_iter: int,
    n_jobs: int | None,
) -> tuple[Floats, Floats, Floats]:
    """Do the work of `causal_lasso_path`, on checked input and a row of weights for each label."""
    n_alphas, grid = _check_alphas(alphas, weights.size)
    data, design, _ = ready_for_solver(data, tol)
    if grid is None:
        grid = np.geomspace(*_ends(data, design, weights, standardize, tol, max_iter), n_alphas)
    costs = [column_costs(design, row, standardize) for row in weights]
    free = [unpenalised(grid[-1], cost) for cost in costs]

    def follow(k: int) -> Solution:
        solver = make_solver(design, data.labels[k], path=n_alphas > 1)
        return solver.solve(grid, costs[k], tol, max_iter)

    paths = for_each_label(follow, data, n_jobs)
    for label, path, columns in zip(data.labels, paths, free, strict=True):
        warn_of_trouble(data, label, path, columns, stacklevel=4)
    if len(paths) == 1:
        return grid, paths[0].coef.T, paths[0].intercept
    coefs, intercepts, *_ = map(np.array, zip(*paths, strict=True))
    return grid, coefs.transpose(0, 2, 1), intercepts


def _check_alphas(alphas: Any, n_coefficients: int) -> tuple[int, Floats | None]:
    """Return how many alphas there are and, if given, their values from the largest down."""
    if np.ndim(alphas) != 1:
        check_number("alphas, unless a list of values,", alphas, 1, integer=True)
        n_alphas, given = int(alphas), None
    else:
        values = check_array(alphas, dtype=np.float64, ensure_2d=False, input_name="alphas")
        check_number("Each of alphas", float(values.min()), 0)
        n_alphas, given = len(values), -np.sort(-values)
    if n_alphas * n_coefficients > MAX_COEFFICIENTS:
        raise ValueError(
            f"This path would hold {n_alphas * n_coefficients:,} coefficients, and the limit is "
            f"{MAX_COEFFICIENTS:,}. Ask for fewer alphas."
        )
    return n_alphas, given


def _ends(
    data: TrainingData,
    design: Design,
    weights: Floats,
    standardize: bool,
    tol: float,
    max_iter: int,
) -> tuple[float, float]:
    """Return the ends of the automatic grid, from the gradient with unpenalised columns fitted."""
    top = plain_top = 0.0
    for y, row in zip(data.labels, weights, strict=True):
        cost = column_costs(design, row, standardize)
        unpenalised(1, cost)
        penalised = np.flatnonzero((cost > 0) & (cost < np.inf))
        solver = make_solver(design, y)
        solver.solve(np.ones(1), np.where(cost == 0, 0, np.inf), tol, max_iter)
        slope = np.abs(design.dots(penalised, solver.at.gradient)) * design.std[penalised] / len(y)
        entry = solver.unit * slope / cost[penalised]  # the alpha at which each column would enter
        top = max(top, entry.max(initial=0))
        # One nearly unpenalised column must not use up the whole grid before any other enters.
        plain_top = max(plain_top, (entry * np.minimum(row[penalised], 1)).max(initial=0))
    # The margin keeps rounding from letting a column in at the top.
    return (top * (1 + 1e-6), plain_top / 100) if top > 0 else (1.0, 0.01)
