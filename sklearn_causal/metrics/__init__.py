"""Scores for outcomes with gaps, for events, for treatment effects and for rankings of causes.

``masked_r2_scorer`` and ``neg_masked_rmse_scorer`` are ready for ``scoring=``, where
scikit-learn's own scorers fail on a missing outcome. So are ``neg_integrated_brier_scorer``,
``neg_brier_scorer`` and ``time_dependent_auc_scorer``, at a survival model's horizon. Tables are
matched by their index and their column names, and arrays by position.
"""

from ._causes import causality_score
from ._curves import false_discovery_curve, retention_curve
from ._event_scorers import (
    make_survival_scorer,
    neg_brier_scorer,
    neg_integrated_brier_scorer,
    time_dependent_auc_scorer,
)
from ._events import brier_score, integrated_brier_score, time_dependent_auc
from ._outcomes import masked_r2_score, masked_rmse, pehe
from ._scorers import masked_r2_scorer, neg_masked_rmse_scorer

__all__ = [
    "brier_score",
    "causality_score",
    "false_discovery_curve",
    "integrated_brier_score",
    "make_survival_scorer",
    "masked_r2_score",
    "masked_r2_scorer",
    "masked_rmse",
    "neg_brier_scorer",
    "neg_integrated_brier_scorer",
    "neg_masked_rmse_scorer",
    "pehe",
    "retention_curve",
    "time_dependent_auc",
    "time_dependent_auc_scorer",
]
