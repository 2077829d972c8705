"""Causes of an outcome, and outcomes under each treatment, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .detection import causal_scores
    from .feature_selection import CausalityDetector
    from .linear_model import CausalLassoClassifier, CausalLassoRegressor, causal_lasso_path
    from .neural_network import CausalHypothesisNet, NonlinearCausalNet
    from .schedules import ScheduleRegressor
    from .survival import CFODESurvival
    from .trajectories import CFODERegressor

__version__ = "0.1.0"

__all__ = [
    "CFODERegressor",
    "CFODESurvival",
    "CausalHypothesisNet",
    "CausalLassoClassifier",
    "CausalLassoRegressor",
    "CausalityDetector",
    "NonlinearCausalNet",
    "ScheduleRegressor",
    "causal_lasso_path",
    "causal_scores",
]

# Imported on first use, since torch and numba take seconds to load.
_HOMES = {
    "CFODERegressor": "trajectories",
    "CFODESurvival": "survival",
    "CausalHypothesisNet": "neural_network",
    "CausalLassoClassifier": "linear_model",
    "CausalLassoRegressor": "linear_model",
    "CausalityDetector": "feature_selection",
    "NonlinearCausalNet": "neural_network",
    "ScheduleRegressor": "schedules",
    "causal_lasso_path": "linear_model",
    "causal_scores": "detection",
}
_PACKAGES = {*_HOMES.values(), "datasets", "exceptions", "inspection", "metrics", "preprocessing"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_PACKAGES, "__version__"])
