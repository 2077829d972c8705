"""Scores for outcomes with gaps, for treatment effects and for rankings of causes.

``masked_r2_scorer`` and ``neg_masked_rmse_scorer`` are ready for ``scoring=``, where
scikit-learn's own scorers fail on a missing outcome. Tables are matched by their index and their
column names, and arrays by position.
"""

from ._causes import causality_score
from ._curves import false_discovery_curve, retention_curve
from ._outcomes import masked_r2_score, masked_rmse, pehe
from ._scorers import masked_r2_scorer, neg_masked_rmse_scorer

__all__ = [
    "causality_score",
    "false_discovery_curve",
    "masked_r2_score",
    "masked_r2_scorer",
    "masked_rmse",
    "neg_masked_rmse_scorer",
    "pehe",
    "retention_curve",
]
