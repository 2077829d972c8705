"""Regressions whose L1 penalty falls hardest on columns that are not causes."""

from ._lasso import CausalLassoClassifier
from ._path import causal_lasso_path
from ._regressor import CausalLassoRegressor

__all__ = ["CausalLassoClassifier", "CausalLassoRegressor", "causal_lasso_path"]
