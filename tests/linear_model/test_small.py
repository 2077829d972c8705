"""The compiled short cut for small logistic fits agrees with the general solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_causal.linear_model._solver.design import make_design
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
