"""Outcomes over time under each treatment, with uncertainty."""

from ._regressor import CFODERegressor

__all__ = ["CFODERegressor"]
