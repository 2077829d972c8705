"""The library's own regression, behind its propensities and its adjustment for confounders.

It finds a few strong terms (curves, thresholds and products) among many columns, and shrinks all
the rest. A fitted model is plain data, and predicts each training row as if it had not seen it.
"""

from .fit import Fit, Regression, fit_regression, predict, side_by_side
from .terms import Term, evaluate

__all__ = ["Fit", "Regression", "Term", "evaluate", "fit_regression", "predict", "side_by_side"]
