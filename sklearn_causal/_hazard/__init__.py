"""The library's linear model of hazards, on a cohort's covariates.

``CFODESurvival`` blends it with its networks, and the average effect on events adjusts by it. Read
``inputs.py`` for its columns, ``linear.py`` for its priors, and ``_events/poisson.py`` for the fit.
"""

from .inputs import Columns, HazardInputs, fit_hazard_inputs
from .linear import LinearHazard, fit_linear_hazard
from .terms import find_modifiers, find_terms, martingale_residuals, surface

__all__ = [
    "Columns",
    "HazardInputs",
    "LinearHazard",
    "find_modifiers",
    "find_terms",
    "fit_hazard_inputs",
    "fit_linear_hazard",
    "martingale_residuals",
    "surface",
]
