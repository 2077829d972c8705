"""The causal lasso's shell, and on it the logistic regression of Bahadori et al. (2017)."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._base import CausalEstimator, atomic, public
from .._causal_penalty import from_detector, resolve_penalty
from .._typing import Array
from .._validation import TrainingData, check_training_data
from .._verdicts import LIMITS, evidence_table, score_table, summary_table
from ._fit import check_alpha, check_solver_options, fit_lasso
from ._linear import PENALTY_ARRAYS, LinearMixin, LinearPredictionsMixin


class CausalLasso(LinearMixin, CausalEstimator):
    """The shell of both lassos. They differ in what y is, and in the shapes of their attributes."""

    n_iter_: Any

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        causal_strength: float | str = 1.0,
        detector: Any = "multivariate",
        penalty_weights: Any = None,
        timing: Any = None,
        standardize: bool = True,
        feature_names: ArrayLike | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.causal_strength = causal_strength
        self.detector = detector
        self.penalty_weights = penalty_weights
        self.timing = timing
        self.standardize = standardize
        self.feature_names = feature_names
        self.tol = tol
        self.max_iter = max_iter
        self.memory = memory
        self.n_jobs = n_jobs

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, class_weight: Any = None
    ) -> TrainingData:
        """Set the fitted attributes, with a row for each label, and return the checked data."""
        check_alpha(self.alpha)
        check_solver_options(self.standardize, self.tol, self.max_iter)
        data = check_training_data(
            self,
            X,
            y,
            sample_weight,
            groups=groups,
            class_weight=class_weight,
            feature_names=self.feature_names,
            timing=self.timing,
        )
        penalty, self._evidence_ = resolve_penalty(
            data,
            detector=self.detector,
            penalty_weights=self.penalty_weights,
            causal_strength=self.causal_strength,
            memory=self.memory,
            n_jobs=self.n_jobs,
        )
        self.penalty_weights_, self.causal_scores_, self.causal_scores_std_ = penalty
        self._verdict_limits_ = LIMITS
        self.coef_, self.intercept_, alpha, self.n_iter_, self._curvature_, self._std_ = fit_lasso(
            data,
            self.penalty_weights_,
            scored=from_detector(self.causal_scores_, self.penalty_weights, data.variables),
            alpha=self.alpha,
            standardize=self.standardize,
            tol=self.tol,
            max_iter=self.max_iter,
            n_jobs=self.n_jobs,
        )
        self.alpha_ = float(alpha[0]) if len(alpha) == 1 else alpha
        return data

    def _own_columns(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the summary's further columns: those that follow ``coef``, and the last."""
        return {}, {}

    def summary(self) -> pd.DataFrame:
        """Tabulate every column, those that move the prediction most first.

        The coefficients are penalised associations, not causal effects. A column can be in the
        model without being a cause: read its verdict. Gaps, and values that stand apart, may have
        rows of their own, such as ``crp=(missing)`` and ``bmi=0``: see :ref:`wild_cells`.

        Returns
        -------
        table : DataFrame
            Indexed by column name, with ``coef`` for one unit, ``importance``
            (``|coef|`` times the column's standard deviation), ``causal_score``,
            ``causal_score_std``, ``verdict`` and ``penalty_weight``. The classifier adds
            ``odds_ratio``, and the ``class`` whose odds these are: the second of two in sorted
            order. With more, there is a row for each class and column. The verdict, and the
            columns of evidence that come last, are those of
            :meth:`~sklearn_causal.feature_selection.CausalityDetector.summary`. If no detector
            ran, the verdict is "not scored".
        """
        check_is_fitted(self)
        early, last = self._own_columns()
        coef, weights, scores, std = map(self._whole, ["coef_", *PENALTY_ARRAYS])
        scored = score_table(scores, std, self._verdict_limits_, self._evidence_)
        columns = {
            "coef": coef,
            **early,
            "importance": np.abs(coef) * self._std_,
            **scored,
            "penalty_weight": weights,
            **last,
            **evidence_table(scored["verdict"], self._evidence_, self._names_),
        }
        names = self._encoding_.names(self._names_)
        return summary_table(columns, names, ["importance", "causal_score"])


@public("sklearn_causal.linear_model")
class CausalLassoClassifier(LinearPredictionsMixin, CausalLasso):
    """Logistic regression that leans on the likely causes of the label.

    A detector gives each column a probability of being a cause. Those become weights ``c``, and
    the model minimises ``mean log loss + alpha * sum(c * |coef|)`` with a free intercept. Effects
    of the label often predict it best, so this gives up some accuracy for a model that holds when
    they change. More than two classes are fitted one against the rest.

    Read more in the :doc:`user guide </user_guide/causes>`.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The overall size of the penalty. ``"auto"`` sets it at the level of sampling noise. Tuning
        it for prediction undoes the causal penalty; change `causal_strength` instead.
    causal_strength : float or "paper", default=1.0
        Trades prediction for causality. At 0 the model is a plain lasso; higher values push likely
        non-causes out harder. A column with a score of 0.5 has a weight of 1 at any strength.
        ``"paper"`` takes ``c = 1 - score``, as Bahadori et al. do.
    detector : {"multivariate", "pairwise"} or callable, default="multivariate"
        A method of :func:`~sklearn_causal.detection.causal_scores`, or a function
        ``(X, y) -> scores`` of the validated X and a boolean y, with further arguments as there.
    penalty_weights : array-like of shape (n_features,) or mapping, default=None
        An array is ``c`` itself, and no detector runs. A mapping or Series, from column name or
        index to weight, overrides the detector for those columns: 0 for a known cause, 1 for the
        plain penalty, ``inf`` to forbid a column. Weights are never rescaled.
    timing : "before" or mapping, default=None
        Which columns were settled ``"before"`` or ``"after"`` the label, by name or index;
        the string ``"before"`` applies to all. An earlier column cannot be an effect. A later one
        scores 0 and is forbidden, unless a mapping in `penalty_weights` names it.
        By default it is read from names such as ``bp@-3``: see :ref:`time_order`.
    standardize : bool, default=True
        Whether the penalty falls on the coefficients of unit-variance columns, so that units do
        not matter. `coef_` is in the units of X either way.
    class_weight : "balanced" or mapping, default=None
        Multiplies the rows' weights in the loss, so that predicted probabilities are no longer
        risks. The detector never sees it.
    feature_names : array-like of shape (n_features,), default=None
        Names for the columns of an array or a sparse matrix.
    tol : float, default=1e-6
        The relative error in the objective to aim for.
    max_iter : int, default=1000
        The most Newton steps to take. Reaching it gives a ``ConvergenceWarning``.
    memory : str or joblib.Memory, default=None
        A folder in which to cache the detector's work, so that a search runs it once a fold.
    n_jobs : int, default=None
        Number of threads that share the detector's work and the classes. The result is the same.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        Log odds for each unit of each column. A category has a column for each level. A term for
        a column's gaps, or for values that stand apart, is only in `summary`.
    coef_names_ : ndarray of shape (n_columns,)
        Their names, such as ``"age"`` or ``"site=Leeds"``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Log odds where every column is zero.
    alpha_ : float or ndarray of shape (n_classes,)
        The alpha used.
    penalty_weights_ : ndarray, shaped like `coef_`
        The weights ``c`` used.
    causal_scores_ : ndarray, shaped like `coef_`
        The probability that each column is a cause; NaN if no detector ran. The levels of a
        category share its score and its weight.
    causal_scores_std_ : ndarray, shaped like `coef_`
        Their standard deviations, as in :func:`~sklearn_causal.detection.score_columns`.
    n_iter_ : ndarray of shape (1,) or (n_classes,)
        The Newton steps taken.
    timing_ : ndarray of shape (n_features,)
        The time order used: ``"before"``, ``"after"`` or ``"unknown"`` for each column of X.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    CausalLassoRegressor : The same for a measurement.
    causal_lasso_path : The coefficients for many values of alpha.
    sklearn_causal.feature_selection.CausalityDetector : Keeps or drops each column outright.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_causal import CausalLassoClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["smoking", "height"])
    >>> cancer = X["smoking"] + rng.logistic(size=2000) > 1
    >>> X["cough"] = 2 * cancer + rng.normal(size=2000)
    >>> timing = {"smoking": "before", "cough": "after"}
    >>> model = CausalLassoClassifier(timing=timing).fit(X, cancer)
    >>> model.summary().index[0]
    'smoking'
    >>> float(model.summary().loc["cough", "coef"])
    0.0
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        causal_strength: float | str = 1.0,
        detector: Any = "multivariate",
        penalty_weights: Any = None,
        timing: Any = None,
        standardize: bool = True,
        class_weight: Any = None,
        feature_names: ArrayLike | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            causal_strength=causal_strength,
            detector=detector,
            penalty_weights=penalty_weights,
            timing=timing,
            standardize=standardize,
            feature_names=feature_names,
            tol=tol,
            max_iter=max_iter,
            memory=memory,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight

    @atomic
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score the columns, then fit the penalised model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Numbers in any units, text or categories, with or without gaps. Sparse stays sparse.
        y : array-like of shape (n_samples,)
            The labels, with none missing. Like the weights, y is matched to X by index if
            both have one.
        sample_weight : array-like of shape (n_samples,), default=None
            Survey or propensity weights on any scale, or the counts of a frequency table.
        groups : array-like of shape (n_samples,), default=None
            The patient of each row, if some have several. By default, a named index that repeats.

        Returns
        -------
        self : estimator
            The fitted model.
        """
        self.classes_ = self._fit(X, y, sample_weight, groups, self.class_weight).classes
        self._hide_added("coef_", *PENALTY_ARRAYS)
        return self

    def _own_columns(self) -> tuple[dict[str, Array], dict[str, Array]]:
        coef = self._linear_coef()
        with np.errstate(over="ignore"):  # a column in tiny units
            odds_ratio = np.exp(coef)
        classes = np.repeat(self.classes_[-len(coef) :], coef.shape[1])
        return {"odds_ratio": odds_ratio}, {"class": classes}
