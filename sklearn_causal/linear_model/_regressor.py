"""The causal lasso for a measurement."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._base import atomic, public
from .._tabular.matching import match_subjects
from .._tabular.numeric import as_numeric
from .._typing import Floats
from .._validation import read_measurement
from ._lasso import CausalLasso
from ._linear import PENALTY_ARRAYS


@public("sklearn_causal.linear_model")
class CausalLassoRegressor(RegressorMixin, CausalLasso):
    """Linear regression that leans on the likely causes of a measurement.

    It is :class:`CausalLassoClassifier` with a squared loss: it minimises
    ``mean((y - prediction)^2) / 2 + alpha * sum(c * |coef|)`` with a free intercept. A few values
    of y that lie far beyond all others, such as a 999 that means missing, are refused. Nearer
    ones that would hide a column's clear link with y are capped for the slopes, with a warning.
    The mean prediction and `predict_uncertainty` still count them in full.

    Read more in the :doc:`user guide </user_guide/causes>`.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The overall size of the penalty, in the units of y. ``"auto"`` sets it at the level of the
        noise in the residuals, so that the units of y change no answer. Tuning it for prediction
        undoes the causal penalty; change `causal_strength` instead.
    causal_strength, detector, penalty_weights, timing, standardize
        As in :class:`CausalLassoClassifier`.
    feature_names, tol, max_iter, memory, n_jobs
        As in :class:`CausalLassoClassifier`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_columns,)
        The change in y for each unit of each column. A category has a column for each level.
    intercept_ : float
        The prediction where every column is zero.
    alpha_ : float
        The alpha used.
    n_iter_ : int
        The Newton steps taken at that alpha.
    coef_names_, penalty_weights_, causal_scores_, causal_scores_std_ : ndarray, shaped like `coef_`
        As in :class:`CausalLassoClassifier`.
    timing_, n_features_in_, feature_names_in_
        As in :class:`CausalLassoClassifier`.

    See Also
    --------
    causal_lasso_path : The coefficients for many values of alpha.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_causal import CausalLassoRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["salt", "height"])
    >>> pressure = 120 + 5 * X["salt"] + rng.normal(0, 5, 2000)
    >>> X["headache"] = pressure + rng.normal(0, 5, 2000)
    >>> timing = {"salt": "before", "height": "before", "headache": "after"}
    >>> model = CausalLassoRegressor(timing=timing).fit(X, pressure)
    >>> model.summary()["coef"].round().abs().to_dict()
    {'salt': 5.0, 'height': 0.0, 'headache': 0.0}
    """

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
            The measurement, with none missing. Like the weights, y is matched to X by index if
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
        self._fit(X, y, sample_weight, groups)
        for name in "coef_", *PENALTY_ARRAYS:
            setattr(self, name, getattr(self, name)[0])
        self._hide_added("coef_", *PENALTY_ARRAYS)
        self.intercept_, self.n_iter_ = self.intercept_.item(), self.n_iter_.item()
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the measurement.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Its expected value for each row.
        """
        return self._logits(self._rows(X))[:, 0]

    def predict_uncertainty(self, X: Any) -> Floats:
        """Estimate how far each prediction would move in another sample.

        This is the error of the expected value; one patient's y lies much further from it. It
        allows for noise that differs between rows, and is otherwise as in
        :meth:`CausalLassoClassifier.predict_uncertainty`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        std : ndarray of shape (n_samples,)
            Standard deviations, in the units of y.
        """
        return self._logits_with_std(X)[1][:, 0]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the variance of y that the predictions explain.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        r2 : float
            At most 1; 0 for predicting the mean of y.
        """
        check_is_fitted(self)
        X, y, weight = match_subjects(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, read_measurement(y), as_numeric(weight, "sample_weight"))
