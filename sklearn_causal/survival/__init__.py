"""Each subject's survival and cumulative incidence under each treatment, with uncertainty."""

from ._estimator import CFODESurvival

__all__ = ["CFODESurvival"]
