"""The library's linear model of hazards, on a cohort's covariates.

``CFODESurvival`` blends it with its networks, and the average effect on events adjusts by it. Read
``inputs.py`` for its columns, ``linear.py`` for its priors, and ``_events/poisson.py`` for the fit.
``terms.py`` searches for what it would miss, and ``unexplained.py`` weighs what is still missed.
"""

from .inputs import Columns, HazardInputs, fit_hazard_inputs
from .linear import LinearHazard, fit_linear_hazard
from .terms import find_modifiers, find_terms, martingale_residuals, surface
from .unexplained import Unexplained, fit_unexplained

__all__ = [
    "Columns",
    "HazardInputs",
    "LinearHazard",
    "Unexplained",
    "find_modifiers",
    "find_terms",
    "fit_hazard_inputs",
    "fit_linear_hazard",
    "fit_unexplained",
    "martingale_residuals",
    "surface",
]
