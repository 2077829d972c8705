"""The prediction methods of a fitted linear model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import log_expit, logsumexp
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._tabular.classes import read_classes
from .._tabular.matching import match_subjects
from .._tabular.numeric import as_numeric
from .._typing import Array, Floats
from .._underflow import allow_underflow
from .._validation import Encoding, check_new_rows, check_new_variables
from ._uncertainty import leading_logit, logit_std, probability_std

PENALTY_ARRAYS = "penalty_weights_", "causal_scores_", "causal_scores_std_"


def linear_logits(X: Any, coef: Floats, intercept: Floats) -> Floats:
    """Return the log odds of each row under each row of ``coef``."""
    if sparse.issparse(X) or X.dtype == np.float64:
        return X @ coef.T + intercept
    # Unlike a matrix product, this makes no copy of X in double precision.
    return np.einsum("ij,kj->ik", X, coef) + intercept


class LinearMixin:
    """Reads new rows, and gives their linear predictors from ``coef_`` and ``_curvature_``."""

    coef_: Floats
    intercept_: Any
    _curvature_: list[dict[str, Any]]
    _encoding_: Encoding
    _names_: NDArray[np.object_]

    @property
    def coef_names_(self) -> NDArray[np.object_]:
        """The names of the columns of X, in which a category has one for each level."""
        return self._encoding_.names(self._names_)[: len(self._encoding_.fill)]

    def _hide_added(self, *names: str) -> None:
        """Cut these public arrays down to the columns of X, as scikit-learn's tools expect."""
        n_own, whole = len(self._encoding_.fill), {name: getattr(self, name) for name in names}
        if n_own < whole[names[0]].shape[-1]:
            self._added_ = {name: array[..., n_own:].copy() for name, array in whole.items()}
            vars(self).update({name: array[..., :n_own].copy() for name, array in whole.items()})

    def _whole(self, name: str) -> Array:
        """Return a public array with the columns that `_hide_added` cut off, if any."""
        own, added = getattr(self, name), getattr(self, "_added_", {})
        return np.concatenate([own, added[name]], axis=-1) if name in added else own

    def _rows(self, X: Any) -> Any:
        return check_new_rows(self, X)

    def _linear_coef(self) -> Floats:
        return np.atleast_2d(self._whole("coef_"))

    def _logits_with_std(self, X: Any) -> tuple[Floats, Floats]:
        """Read new rows, and add what their gaps leave unknown to the sampling error."""
        believed, given, cautious, complete = check_new_variables(self, X)
        X = self._encoding_.matrix(believed, complete)
        z, std = self._logits(X), self._logit_std(X)
        if complete:
            return z, std
        # A code may as well be real, and a remote value may as well be a slip.
        for other in (each for each in (given, cautious) if each is not believed):
            X = self._encoding_.matrix(other)
            std = np.hypot(np.maximum(std, self._logit_std(X)), (self._logits(X) - z) / np.sqrt(2))
        return z, np.sqrt(std**2 + self._encoding_.gap_variance(believed, self._linear_coef()))

    def _logits(self, X: Any) -> Floats:
        return linear_logits(X, self._linear_coef(), self.intercept_)

    def _logit_std(self, X: Any) -> Floats:
        return np.column_stack([logit_std(X, curvature) for curvature in self._curvature_])

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class LinearPredictionsMixin(LinearMixin, ClassifierMixin):
    """Predicts classes from linear predictors, one class against the rest."""

    classes_: Array

    def decision_function(self, X: Any) -> Floats:
        """Predict log odds.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        log_odds : ndarray of shape (n_samples,) or (n_samples, n_classes)
            Of ``classes_[1]``; with more than two classes, of each against the rest.
        """
        z = self._logits(self._rows(X))
        return z[:, 0] if z.shape[1] == 1 else z

    def predict(self, X: Any) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        z = self.decision_function(X)
        return self.classes_[(z > 0).astype(np.intp) if z.ndim == 1 else z.argmax(axis=1)]

    @allow_underflow
    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``. Each row sums to 1.
        """
        z = self.decision_function(X)
        if z.ndim == 1:
            # expit of -z and of z, in place for speed; 1 - p would round a small probability to 0.
            against = np.empty((len(z), 2))
            against[:, 0] = z
            np.negative(z, out=against[:, 1])
            with np.errstate(over="ignore"):
                np.exp(against, out=against)
                against += 1
                return np.reciprocal(against, out=against)
        logs = log_expit(z)
        return np.exp(logs - logsumexp(logs, axis=1, keepdims=True))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of rows whose class is predicted correctly.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict for.
        y : array-like of shape (n_samples,)
            Their labels, matched to X by index if both have one.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts, matched likewise.

        Returns
        -------
        accuracy : float
            From 0 to 1.
        """
        check_is_fitted(self)
        X, y, weight = match_subjects(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, read_classes(y, self.classes_), as_numeric(weight, "sample_weight"))

    def predict_uncertainty(self, X: Any) -> Floats:
        """Estimate how far the predicted class's probability would move in another sample.

        It comes from the curvature of the loss on the columns that the model uses. If `fit` had
        `groups`, it lets a patient's rows err together. It leaves out the bias from the penalty,
        and the chance that another sample would bring in other columns. It does count that a
        borderline column may be scored as a cause in one sample and not in the next.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        std : ndarray of shape (n_samples,)
            Standard deviations, on the scale of probability.
        """
        z, std = self._logits_with_std(X)
        if z.shape[1] == 1:
            return probability_std(z[:, 0], std[:, 0])
        return probability_std(*leading_logit(z, std))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The columns of scikit-learn's test blobs are effects of the label.
        tags.classifier_tags.poor_score = True
        return tags
