"""The masked scores, ready for ``scoring=``."""

from typing import Any

from sklearn.metrics import make_scorer

from .._tabular.frames import text_labels
from .._tabular.matching import match_columns, match_rows
from .._unwrap import unwrap
from ._outcomes import masked_r2_score, masked_rmse

_Scorer: Any = type(make_scorer(masked_rmse))


class _MatchingScorer(_Scorer):
    """Matches y to X first: the metric sees bare predictions, which have no labels."""

    def __call__(self, estimator: Any, X: Any, y_true: Any, sample_weight: Any = None) -> float:
        X, y_true, weight = match_rows(X=X, y_true=y_true, sample_weight=sample_weight)
        if text_labels(y_true):
            fitted = getattr(unwrap(estimator)[1], "outcome_columns_", None)
            y_true = match_columns(y_true, fitted, "y_true")
        return super().__call__(estimator, X, y_true, sample_weight=weight)


masked_r2_scorer = _MatchingScorer(masked_r2_score, sign=1, kwargs={})
neg_masked_rmse_scorer = _MatchingScorer(masked_rmse, sign=-1, kwargs={})
