"""What both networks do first: check the input, score the columns and fit the causal lasso."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._base import CausalEstimator
from .._causal_penalty import overridden_weights, resolve_penalty
from .._training import check_device
from .._typing import Floats
from .._validation import TrainingData, check_number, check_training_data
from ..linear_model._fit import LassoFit, check_alpha, fit_lasso
from ..linear_model._linear import LinearPredictionsMixin, linear_logits
from ._screen import MAX_COLUMNS, Start
from ._verdicts import Judge


class CausalNet(LinearPredictionsMixin, CausalEstimator):
    """Base of the networks, which supply ``_logits`` and ``_logit_std``."""

    alpha: float | str
    causal_strength: float | str
    detector: Any
    penalty_weights: Any
    timing: Any
    class_weight: Any
    feature_names: ArrayLike | None
    max_columns: int
    max_updates: int | None
    device: Any
    n_jobs: int | None
    verbose: bool | int

    def _check_fit(self, X: Any, y: ArrayLike) -> TrainingData:
        check_alpha(self.alpha)
        check_number("max_columns", self.max_columns, 1, MAX_COLUMNS, integer=True)
        if self.max_updates is not None:
            check_number("max_updates, unless None,", self.max_updates, 1, integer=True)
        check_device(self.device)
        return check_training_data(
            self,
            X,
            y,
            class_weight=self.class_weight,
            feature_names=self.feature_names,
            timing=self.timing,
        )

    def _fit_lasso(self, data: TrainingData) -> tuple[LassoFit, list[Start]]:
        """Set the attributes that describe the columns, and return a start for each label."""
        self.penalty_weights_, self.causal_scores_, self.causal_scores_std_ = resolve_penalty(
            data,
            detector=self.detector,
            penalty_weights=self.penalty_weights,
            causal_strength=self.causal_strength,
            n_jobs=self.n_jobs,
        )
        lasso = fit_lasso(data, self.penalty_weights_, alpha=self.alpha, n_jobs=self.n_jobs)
        self.alpha_ = float(lasso.alpha[0]) if len(lasso.alpha) == 1 else lasso.alpha
        self.classes_, self._names_ = data.classes, data.names
        judged = ~np.isnan(self.causal_scores_[0])
        judged[list(overridden_weights(self.penalty_weights, data.names))] = False
        logits = linear_logits(data.X, lasso.coef, lasso.intercept).T
        return lasso, [
            Start(y, data.weight, z, float(alpha), coef, lasso.std, weights, judged)
            for y, z, alpha, coef, weights in zip(
                data.labels, logits, lasso.alpha, lasso.coef, self.penalty_weights_, strict=True
            )
        ]

    def predict_uncertainty(self, X: Any) -> Floats:
        """Estimate how far the predicted class's probability would move in another sample.

        It adds the disagreement of the ensemble's members to the sampling error of the linear
        weights, which they share. It leaves out the bias from the penalty, and the chance that
        another sample would give other causal scores or bring in other columns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        std : ndarray of shape (n_samples,)
            Standard deviations, on the scale of probability.
        """
        return super().predict_uncertainty(X)

    def _judge(self) -> Judge:
        return Judge(self.detector, self.causal_strength, self.n_jobs)

    def _training_options(self) -> dict[str, Any]:
        return {"max_updates": self.max_updates, "device": self.device, "verbose": self.verbose}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        # The columns of scikit-learn's test blobs are effects of the label.
        tags.classifier_tags.poor_score = True
        return tags
