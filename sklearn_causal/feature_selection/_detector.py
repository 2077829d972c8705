"""A causality detector as a feature selector, and the two-step model built on it."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import CausalEstimator, atomic, public
from .._causal_penalty import detect
from .._tabular.frames import column_labels, is_table, to_pandas
from .._tabular.indices import spell
from .._tabular.matching import match_columns
from .._tabular.numeric import as_numeric
from .._typing import Mask
from .._validation import as_seen_in_fit, check_number, check_training_data
from .._verdicts import LIMITS, evidence_table, score_table, summary_table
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
        ``(X, y) -> scores`` of the validated X and a boolean y, with further arguments as there.
    threshold : float, default=0.5
        A column is kept if its score is above this.
    timing : "before" or mapping, default=None
        Which columns were settled ``"before"`` or ``"after"`` the label, by name or index;
        the string ``"before"`` applies to all. An earlier column cannot be an effect, and a later
        one scores 0.
        By default it is read from names such as ``bp@-3``: see :ref:`time_order`.
    feature_names : array-like of shape (n_features,), default=None
        Names for the columns of an array or a sparse matrix.
    memory : str or joblib.Memory, default=None
        A folder in which to cache the detector's work, so that a search runs it once a fold.
    n_jobs : int, default=None
        Number of threads that share the work. The result is the same.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        The probability that each column is a cause.
    scores_std_ : ndarray of shape (n_features,)
        Their standard deviations, as in :func:`~sklearn_causal.detection.score_columns`.
    support_ : ndarray of shape (n_features,)
        Whether each column is kept.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        The two-step model's log odds for each unit of each column; 0 for a column not kept.
    coef_names_ : ndarray of shape (n_columns,)
        Their names. A category has a column for each level, such as ``"site=Leeds"``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Its log odds where every column is zero.
    timing_ : ndarray of shape (n_features,)
        The time order used: ``"before"``, ``"after"`` or ``"unknown"`` for each column of X.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    sklearn_causal.linear_model.CausalLassoClassifier : Penalises by score, with no threshold.

    Notes
    -----
    A column of text or categories is one variable, with one score, and is kept or dropped whole.
    The detector reads NaN as missing, `transform` passes it on, and the two-step model puts the
    column's training mean in its place. See :ref:`raw_tables`.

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
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.threshold = threshold
        self.timing = timing
        self.feature_names = feature_names
        self.memory = memory
        self.n_jobs = n_jobs

    @atomic
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score the columns, and fit the two-step model on those that pass.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Numbers in any units, text or categories, with or without gaps. Sparse stays sparse.
        y : array-like of shape (n_samples,)
            Class labels. Like the weights, they are matched to X by index if both have one.
        sample_weight : array-like of shape (n_samples,), default=None
            Survey or propensity weights on any scale, or the counts of a frequency table.
        groups : array-like of shape (n_samples,), default=None
            The patient of each row, if some have several. By default, a named index that repeats.

        Returns
        -------
        self : CausalityDetector
            The fitted selector.
        """
        check_number("threshold", self.threshold, 0, 1)
        data = check_training_data(
            self,
            X,
            y,
            sample_weight,
            groups=groups,
            feature_names=self.feature_names,
            timing=self.timing,
            flag_gaps=False,
        )
        found = detect(data, self.method, self.n_jobs, self.memory)
        # Of classes with the same score, report the one with the strongest evidence.
        scores, p_values = found["score"], np.fmin(found["p_value"], found["adjusted_p_value"])
        highest = np.lexsort([p_values, -scores], axis=0)[0], np.arange(scores.shape[1])
        self._evidence_ = {name: values[highest] for name, values in found.items()}
        self.scores_, self.scores_std_ = self._evidence_.pop("score"), self._evidence_.pop("std")
        self._score_class_ = data.classes[-len(scores) :][highest[0]]
        self._verdict_limits_ = LIMITS
        self.support_ = self.scores_ > self.threshold
        weights = np.where(self.support_[data.variables.of_column], 1.0, np.inf)
        lasso = fit_lasso(data, np.tile(weights, (len(scores), 1)), n_jobs=self.n_jobs)
        self.coef_, self.intercept_, self._curvature_ = lasso.coef, lasso.intercept, lasso.curvature
        self.classes_ = data.classes
        self._hide_added("coef_")
        return self

    def summary(self) -> pd.DataFrame:
        """Tabulate every column, the likeliest cause first.

        Returns
        -------
        table : DataFrame
            Indexed by column name, with:

            - ``causal_score`` and ``causal_score_std``.
            - ``verdict``: "likely cause" above 0.8 and "likely not a cause" below 0.03 (0.1 for
              another ``method``), if that is more than two standard deviations from 0.5, and else
              "undetermined". Without timing, a rejection also needs a test of independence.
              "Likely cause" assumes that the column does not merely follow a cause that X lacks,
              which no test can rule out.
            - ``selected``, and the ``class`` that the evidence is for.
            - ``direct``: whether a likely cause is associated given the other earlier ones. It is
              missing for any other column, and where the timing or the data leave it open.
            - ``evidence``: the reason for the verdict, in words.
            - ``p_value`` for an association, and ``adjusted_p_value`` for one given the other
              earlier columns. Neither allows for the number of columns; the score does.
            - ``network_score``, the pretrained network's own probability, and ``network_trust``,
              the factor by which its log odds were tempered on this table.
        """
        check_is_fitted(self)
        scored = score_table(self.scores_, self.scores_std_, self._verdict_limits_, self._evidence_)
        columns = {
            **scored,
            "selected": self.support_,
            "class": self._score_class_,
            **evidence_table(scored["verdict"], self._evidence_, self._names_),
        }
        return summary_table(columns, self._names_, ["causal_score"])

    def transform(self, X: Any) -> Any:
        """Keep the columns whose causal score is above the threshold.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        X_selected : {ndarray, sparse matrix, DataFrame} of shape (n_samples, n_selected_features)
            The kept columns, in the order of `get_feature_names_out`. If `fit` saw text or
            categories, a table comes back as a DataFrame, which keeps their dtypes.
        """
        X = as_seen_in_fit(self, X)
        if not self._encoding_.levels:
            return super().transform(as_numeric(X))
        X = to_pandas(X) if is_table(X) else check_array(X, dtype=object, ensure_all_finite=False)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._transform(X)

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
        if sparse.issparse(X):
            X = X.tocsr()
        else:
            X = np.asarray(to_pandas(X) if self._encoding_.levels else as_numeric(X))
        if X.ndim != 2 or X.shape[1] != len(kept):
            raise ValueError(f"X has shape {X.shape}, but {len(kept)} columns were selected.")
        shape = (X.shape[0], self.n_features_in_)
        if sparse.issparse(X):
            return type(X)((X.data.copy(), kept[X.indices], X.indptr.copy()), shape=shape)
        restored = np.zeros(shape, object if X.dtype.kind in "SU" else X.dtype)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
