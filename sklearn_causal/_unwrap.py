"""Reach the model inside any nest of Pipelines and searches."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


def _is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """Return the transformers in order, and the final model.

    A fitted wrapper gives the model that it predicts with, not the unfitted one that it was given.
    """
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if isinstance(estimator, Pipeline):
        *early, last = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        steps, final = unwrap(last)
        return early + steps, final
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return unwrap(getattr(estimator, "estimator_", estimator.estimator))
    is_search = hasattr(estimator, "refit") and hasattr(estimator, "estimator")
    if is_search and not estimator.refit:
        raise ValueError("This search has refit=False, so it keeps no model. Set refit=True.")
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_)
    if is_search and not _is_fitted(estimator):
        return unwrap(estimator.estimator)
    return [], estimator
