"""The library's own regression, behind its propensities and its adjustment for confounders.

It selects a few strong terms (curves, thresholds, cycles, products and curves of indices) among
many columns, and shrinks all the rest. Read ``fit.py`` for the model, ``search.py`` for the
selection, ``terms.py``, ``waves.py``, ``index.py`` and ``any_shape.py`` for the candidates, and
``glm.py`` for the solver.
"""

from .fit import Fit, Regression, fit_regression, predict, side_by_side
from .terms import Term, columns_in, evaluate, products

__all__ = [
    "Fit",
    "Regression",
    "Term",
    "columns_in",
    "evaluate",
    "fit_regression",
    "predict",
    "products",
    "side_by_side",
]
