"""A causality detector as a feature selector, and the two-step model built on it."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import CausalEstimator, atomic, public
from .._causal_penalty import detect, score_table, summary_table
from .._missing import fill_missing, mean_fill_values
from .._tabular.frames import column_labels, is_table
from .._tabular.indices import spell
from .._tabular.matching import match_columns
from .._tabular.numeric import as_numeric
from .._typing import Mask
from .._validation import as_seen_in_fit, check_number, check_training_data
from ..linear_model._fit import fit_lasso
from ..linear_model._linear import LinearPredictionsMixin


@public("sklearn_causal.feature_selection")
class CausalityDetector(LinearPredictionsMixin, SelectorMixin, CausalEstimator):
    """Select the columns that are likely causes of the label.

    `transform` keeps the columns whose causal score passes a threshold. `predict` is the two-step
    model of Bahadori et al. (2017): a plain L1 logistic regression on those columns. If none
    passes, it predicts the classes' frequencies.

    Read more in the :doc:`user guide </user_guide/causes>`.

    Parameters
    ----------
    method : {"multivariate", "pairwise"} or callable, default="multivariate"
        A method of :func:`~sklearn_causal.detection.causal_scores`, or a function
        ``(X, y) -> scores`` of the validated X and a boolean y.
    threshold : float, default=0.5
        A column is kept if its score is above this.
    timing : "before" or mapping, default=None
        Which columns were settled ``"before"`` or ``"after"`` the label, by name or index;
        the string ``"before"`` applies to all. An earlier column cannot be an effect, and a later
        one scores 0.
    feature_names : array-like of shape (n_features,), default=None
        Names for the columns of an array or a sparse matrix.
    n_jobs : int, default=None
        Number of threads that share the work. The result is the same.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        The probability that each column is a cause; with more than two classes, the largest over
        each class against the rest.
    scores_std_ : ndarray of shape (n_features,)
        Their standard deviations, as in :func:`~sklearn_causal.detection.score_columns`.
    support_ : ndarray of shape (n_features,)
        Whether each column is kept.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The two-step model's log odds for each unit of each column; 0 for a column not kept.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Its log odds where every column is zero.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    sklearn_causal.linear_model.CausalLassoClassifier : Penalises by score, with no threshold.

    Notes
    -----
    X may hold NaN. The detector reads it as missing and `transform` passes it on. The two-step
    model puts the column's training mean in its place, and `predict_uncertainty` does not count
    what that leaves unknown. A column that holds one value or NaN is read as a flag, present or
    absent.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_causal import CausalityDetector
    >>> rng = np.random.default_rng(0)
    >>> causes = rng.normal(size=(3000, 3))
    >>> y = causes.sum(axis=1) + rng.logistic(size=3000) > 0
    >>> X = np.column_stack([causes, y + rng.normal(size=3000)])
    >>> timing = {0: "before", 1: "before", 2: "before", 3: "after"}
    >>> CausalityDetector(timing=timing).fit(X, y).get_support()
    array([ True,  True,  True, False])
    """

    def __init__(
        self,
        method: Any = "multivariate",
        *,
        threshold: float = 0.5,
        timing: Any = None,
        feature_names: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.threshold = threshold
        self.timing = timing
        self.feature_names = feature_names
        self.n_jobs = n_jobs

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Score the columns, and fit the two-step model on those that pass.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Binary, ordinal, count or continuous columns, in any units. NaN marks a missing value.
        y : array-like of shape (n_samples,)
            Class labels. Like the weights, they are matched to X by index if both have one.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts: the sum is taken for the sample size.

        Returns
        -------
        self : CausalityDetector
            The fitted selector.
        """
        check_number("threshold", self.threshold, 0, 1)
        data = check_training_data(
            self, X, y, sample_weight, feature_names=self.feature_names, timing=self.timing
        )
        scores, std = detect(data, self.method, self.n_jobs)
        highest = scores.argmax(axis=0), np.arange(len(data.names))
        self.scores_, self.scores_std_ = scores[highest], std[highest]
        self._score_class_ = data.classes[-len(scores) :][highest[0]]
        self.support_ = self.scores_ > self.threshold
        self._means_ = np.zeros(len(data.names))
        self._means_[self.support_] = mean_fill_values(data.X[:, self.support_], data.counts)
        filled = data._replace(X=fill_missing(data.X, self._means_))
        penalty_weights = np.broadcast_to(np.where(self.support_, 1.0, np.inf), scores.shape)
        lasso = fit_lasso(filled, penalty_weights, n_jobs=self.n_jobs)
        self.coef_, self.intercept_, self._curvature_ = lasso.coef, lasso.intercept, lasso.curvature
        self.classes_, self._names_ = data.classes, data.names
        return self

    def summary(self) -> pd.DataFrame:
        """Tabulate every column, the likeliest cause first.

        Returns
        -------
        table : DataFrame
            Indexed by column name, with ``causal_score``, ``causal_score_std``, ``verdict``,
            ``selected`` and the ``class`` that the score is for: of more than two, the one with
            the highest. The verdict is "likely cause" above 0.7 and "likely not a cause" below
            0.2, if that is more than two standard deviations from 0.5, and else "undetermined".
        """
        check_is_fitted(self)
        columns = {
            **score_table(self.scores_, self.scores_std_),
            "selected": self.support_,
            "class": self._score_class_,
        }
        return summary_table(columns, self._names_, ["causal_score"])

    def transform(self, X: Any) -> Any:
        """Keep the likely causes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        X_selected : {ndarray, sparse matrix} of shape (n_samples, n_selected_features)
            The kept columns, in the order of `get_feature_names_out`.
        """
        return super().transform(as_seen_in_fit(self, X))

    def inverse_transform(self, X: Any) -> Any:
        """Put zeros in place of the columns that `transform` removed.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_selected_features)
            The kept columns, of which there may be none.

        Returns
        -------
        X_original : {ndarray, sparse matrix} of shape (n_samples, n_features)
            Sparse if X is.
        """
        kept = self.get_support(indices=True)
        if is_table(X) and set(spell(column_labels(X))) == set(spell(self._names_[kept])):
            X = match_columns(X, self._names_[kept])
        X = X.tocsr() if sparse.issparse(X) else np.asarray(as_numeric(X))
        if X.ndim != 2 or X.shape[1] != len(kept):
            raise ValueError(f"X has shape {X.shape}, but {len(kept)} columns were selected.")
        shape = (X.shape[0], self.n_features_in_)
        if sparse.issparse(X):
            return type(X)((X.data.copy(), kept[X.indices], X.indptr.copy()), shape=shape)
        restored = np.zeros(shape, X.dtype)
        restored[:, kept] = X
        return restored

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Name the kept columns.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None
            Names for all the columns; by default those from `fit`.

        Returns
        -------
        names : ndarray of shape (n_selected_features,)
            In the order of the columns.
        """
        check_is_fitted(self)
        names = list(map(str, self._names_)) if input_features is None else input_features
        return super().get_feature_names_out(names)

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def _rows(self, X: Any) -> Any:
        return fill_missing(super()._rows(X), self._means_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
