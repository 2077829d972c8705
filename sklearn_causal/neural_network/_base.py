"""What both networks share: the checks, the causal lasso that they start from, and screening."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import CausalEstimator
from .._causal_penalty import CausalPenalty, from_detector, resolve_penalty
from .._training import History, check_callbacks, check_device
from .._typing import Floats
from .._validation import TrainingData, check_number, check_training_data
from .._verdicts import LIMITS
from ..linear_model._fit import LassoFit, check_alpha, fit_lasso
from ..linear_model._linear import LinearPredictionsMixin, linear_logits
from ._rescoring import Scorer, rescore_pairs
from ._rows import Sample
from ._screening import MAX_SCREENED, Screened, Start, leading_columns, screen


class CausalNet(LinearPredictionsMixin, CausalEstimator):
    """Base of the networks, which supply ``_logits`` and ``_logit_std``."""

    alpha: float | str
    causal_strength: float | str
    detector: Any
    penalty_weights: Any
    timing: Any
    class_weight: Any
    feature_names: ArrayLike | None
    screen: bool
    rescore_pairs: bool
    max_columns: int
    max_updates: int | None
    callbacks: Any
    device: Any
    memory: Any
    n_jobs: int | None
    verbose: bool | int
    _published: ClassVar[dict[str, Any]]

    @classmethod
    def as_published(cls, **params: Any) -> Self:
        """Make an unfitted estimator that is set to the method of Bahadori et al. (2017).

        It has their pairwise detector, their weights of ``1 - score`` and no screening, and so
        lets effects of the label in. The :doc:`user guide </user_guide/nets>` lists the settings.

        Parameters
        ----------
        **params
            Any parameters of the constructor. They override the paper's.

        Returns
        -------
        estimator : estimator of this class
        """
        shared = {"detector": "pairwise", "causal_strength": "paper", "max_columns": 256}
        return cls(**shared | {"screen": False, "rescore_pairs": False} | cls._published | params)

    def _check_choice(self, name: str, *allowed: Any) -> None:
        value = getattr(self, name)
        if not (isinstance(value, str | bool | np.bool_) and value in allowed):
            raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, got {value!r}.")

    def _check_fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None) -> TrainingData:
        check_alpha(self.alpha)
        self._check_choice("screen", True, False)
        self._check_choice("rescore_pairs", True, False)
        most = MAX_SCREENED if self.screen else np.inf
        check_number("max_columns", self.max_columns, 1, most, integer=True)
        if self.max_updates is not None:
            check_number("max_updates, unless None,", self.max_updates, 1, integer=True)
        check_callbacks(self.callbacks)
        check_device(self.device)
        return check_training_data(
            self,
            X,
            y,
            groups=groups,
            class_weight=self.class_weight,
            feature_names=self.feature_names,
            timing=self.timing,
        )

    def _fit_lasso(self, data: TrainingData) -> tuple[LassoFit, list[Start]]:
        """Set the attributes that describe the columns, and return a start for each label."""
        penalty, _ = resolve_penalty(
            data,
            detector=self.detector,
            penalty_weights=self.penalty_weights,
            causal_strength=self.causal_strength,
            memory=self.memory,
            n_jobs=self.n_jobs,
        )
        self.penalty_weights_, self.causal_scores_, self.causal_scores_std_ = penalty
        # A low score alone is too often wrong, and the nets keep no test to back a rejection.
        self._verdict_limits_ = 0.0, LIMITS[1]
        scored = from_detector(penalty.scores, self.penalty_weights, data.variables)
        lasso = fit_lasso(
            data, penalty.weights, scored=scored, alpha=self.alpha, n_jobs=self.n_jobs
        )
        self.alpha_ = float(lasso.alpha[0]) if len(lasso.alpha) == 1 else lasso.alpha
        self.classes_, self._coef_ = data.classes, lasso.coef
        logits = linear_logits(data.X, lasso.coef, lasso.intercept).T
        penalties = map(CausalPenalty, *penalty)
        return lasso, [
            Start(y, data.weight, z, float(alpha), coef, lasso.std, own, scored)
            for y, z, alpha, coef, own in zip(
                data.labels, logits, lasso.alpha, lasso.coef, penalties, strict=True
            )
        ]

    def _linear_coef(self) -> Floats:
        return self._coef_

    def _scorer(self, data: TrainingData) -> Scorer:
        return Scorer(data, self.detector, self.causal_strength, self.n_jobs)

    def _choose_columns(
        self, data: TrainingData, start: Start, sample: Sample, max_conditions: int
    ) -> Screened:
        """Choose a network's columns. A high-penalty one stays only if the lasso uses it."""
        if not self.screen:
            return leading_columns(data.X, start, sample, self.max_columns)
        screened = screen(data.X, start, sample, self.max_columns)
        if self.rescore_pairs and max_conditions > 1:
            screened = rescore_pairs(self._scorer(data), start, sample, screened, max_conditions)
        return screened.only(~screened.high_penalty | (start.coef[screened.columns] != 0))

    def _training_options(self, *own: str) -> dict[str, Any]:
        names = "max_updates", "callbacks", "device", "verbose", *own
        return {name: getattr(self, name) for name in names}

    def _set_history(self, histories: list[History]) -> None:
        """Join the histories of the labels."""
        by_class = zip(self.classes_[-len(histories) :].tolist(), histories, strict=True)
        self.history_ = [epoch | {"class": name} for name, epochs in by_class for epoch in epochs]
        self.n_updates_ = np.array([epochs[-1]["updates"] if epochs else 0 for epochs in histories])

    def predict_uncertainty(self, X: Any) -> Floats:
        """Estimate how far the predicted class's probability would move in another sample.

        It counts the sampling error of the weights and of the curves and thresholds, and the
        chance that another sample would keep other rules, keep or discard the networks, or spare a
        borderline column its penalty. It leaves out bias, such as that from the penalty.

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
