"""From a fitted model, Pipeline or search to tables, decisions and pictures."""

from ._analysis import EffectAnalysis
from ._average import average_treatment_effect, effect_analysis
from ._effects import overlap_report, predict_uncertainty, recommend_treatment, treatment_effects
from ._plans.display import PlanDisplay
from ._plans.futures import compare_plans
from ._plot_analysis import BalanceDisplay, SensitivityDisplay
from ._plot_causes import CausalScoreDisplay, CoefficientPathDisplay
from ._plot_outcomes import EffectDisplay, TrajectoryDisplay
from ._plot_survival import SurvivalDisplay
from ._plot_trust import OverlapDisplay, RetentionDisplay
from ._scorer import make_effect_scorer
from ._stability import selection_stability

__all__ = [
    "BalanceDisplay",
    "CausalScoreDisplay",
    "CoefficientPathDisplay",
    "EffectAnalysis",
    "EffectDisplay",
    "OverlapDisplay",
    "PlanDisplay",
    "RetentionDisplay",
    "SensitivityDisplay",
    "SurvivalDisplay",
    "TrajectoryDisplay",
    "average_treatment_effect",
    "compare_plans",
    "effect_analysis",
    "make_effect_scorer",
    "overlap_report",
    "predict_uncertainty",
    "recommend_treatment",
    "selection_stability",
    "treatment_effects",
]
