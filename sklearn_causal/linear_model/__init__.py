"""Logistic regression whose L1 penalty falls hardest on columns that are not causes."""

from ._lasso import CausalLassoClassifier
from ._path import causal_lasso_path

__all__ = ["CausalLassoClassifier", "causal_lasso_path"]
