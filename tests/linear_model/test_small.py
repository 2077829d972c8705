"""The compiled short cuts for small problems agree with the general solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_causal.linear_model._solver.design import make_design
from sklearn_causal.linear_model._solver.least_squares import LeastSquaresSolver
from sklearn_causal.linear_model._solver.losses import Logistic
from sklearn_causal.linear_model._solver.prox_newton import Solver
from sklearn_causal.linear_model._solver.small import SmallLogisticSolver


@pytest.mark.parametrize(("noise", "alone"), [(1, True), (0, False)])
def test_a_path_is_the_general_solvers_even_if_the_classes_separate(noise, alone):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 12)) + 0.5 * rng.normal(size=(200, 1))
    y = X[:, :3].sum(axis=1) + noise * rng.logistic(size=200) > 1
    design = make_design(X, rng.integers(4, size=200).astype(float), 1e-6)
    problem = np.array([1, 0.05, 0.01, 1e-5]), np.append(rng.uniform(0.1, 1, 11), np.inf), 1e-6, 99
    small = SmallLogisticSolver(design, y, Logistic())
    ours, general = small.solve(*problem), Solver(design, y, Logistic()).solve(*problem)
    assert (small.model is None) == alone  # only the general solver builds one
    assert_allclose(ours.coef, general.coef, rtol=1e-4, atol=1e-6)
    assert_allclose(ours.intercept, general.intercept, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csc_array])
@pytest.mark.parametrize(("n_rows", "twins"), [(60, False), (60, True), (12, False)])
def test_a_least_squares_path_is_optimal_even_if_the_columns_become_dependent(
    n_rows, twins, form, monkeypatch
):
    rng = np.random.default_rng(0)
    X = np.maximum(rng.normal(size=(n_rows, 30)) + 2 * rng.normal(size=(n_rows, 1)), 0)
    y, weight = X @ rng.normal(size=30) + rng.normal(size=n_rows), rng.uniform(0.5, 2, n_rows)
    alphas, cost = np.geomspace(100, 1e-3, 30), np.r_[0, rng.uniform(0.1, 1, 28), np.inf]
    if twins:
        X[:, 2], cost[2] = X[:, 1], cost[1]
    descend, calls = LeastSquaresSolver._descend, []
    monkeypatch.setattr(LeastSquaresSolver, "_descend", lambda *a: calls.append(1) or descend(*a))
    solver = LeastSquaresSolver(make_design(form(X), weight, 1e-6), y, path=True)
    coef, intercept, _, converged = solver.solve(alphas, cost, 1e-6, 99)
    assert converged and bool(calls) == (twins or n_rows < 30) and len(calls) < len(alphas)
    assert np.any((coef[:-1] != 0) & (coef[1:] == 0))  # some column leaves on the way
    errors = (y - coef @ X.T - intercept[:, None]) * weight / weight.sum()
    pull, penalty, active = errors @ X, np.outer(alphas, cost), coef != 0
    assert_allclose(errors.sum(axis=1), 0, atol=1e-9)
    assert_allclose(pull[active], np.copysign(penalty, coef)[active], atol=1e-6)
    assert np.all(abs(pull) <= penalty + 1e-6)
    # The general solver can go on from where the short cut ends.
    slope = -n_rows * pull[-1] / (solver.design.std * solver.unit)
    assert_allclose(solver.exact.slope, slope[solver.exact.columns], atol=1e-6)
