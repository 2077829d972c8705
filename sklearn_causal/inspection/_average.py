"""The average effect of a treatment: cross-fitted, doubly robust and weighted for dropout."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.utils import check_random_state

from .._propensity import MIN_RATIO, excluded, propensity
from .._tabular.matching import match_rows
from .._typing import Floats, Mask
from .._underflow import allow_underflow
from .._unwrap import unwrap
from .._validation import check_number
from ..exceptions import OverlapWarning
from ._aipw import aipw
from ._crossfit import cross_fit_outcomes, cross_fit_propensities, stratified_folds
from ._dropout import adjust_for_dropout
from ._outcome_model import built_in_predictions, with_built_in
from ._parallel import seeded_clone
from ._study import Study, read_study

_WARN_SHARE, _REFUSE_SHARE = 0.05, 0.25  # of the subjects, who lack overlap


@allow_underflow
def average_treatment_effect(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    treatment: Any = None,
    baseline: Any = None,
    windows: Any = None,
    groups: Any = None,
    confidence_level: float = 0.95,
    propensity: Any = None,
    treatment_column: str | int | None = None,
    cv: int = 5,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Estimate the mean outcome had everyone got one treatment, minus that under another.

    The estimator is augmented inverse probability weighting. With an outcome model ``m_a`` and
    a propensity ``e_a``, both fitted without the subject, the mean under arm ``a`` is::

        mean(m_a(X)) + weighted mean of y - m_a(X) in arm a, with the weights 1 / e_a(X)

    Missed visits are weighted for likewise. The result is right if either the outcome model or
    the propensities are. It is causal only if X holds everything that drove both treatment and
    outcome, and if missed visits depend only on X, the arm and earlier outcomes. See
    :ref:`decisions`.

    Parameters
    ----------
    estimator : "auto" or regressor
        The outcome model. "auto" is the library's own regression, which finds curves, thresholds
        and products among many columns, with boosted trees added as far as they help. A regressor
        is cloned, and stacked with that regression unless `propensity` is given too. A
        :class:`~sklearn_causal.trajectories.CFODERegressor` is fitted once a fold. Any other is
        fitted for each arm and row of the result, with labels one-hot encoded and gaps filled and
        flagged, unless it is a Pipeline that starts with a ColumnTransformer. Either may be inside
        a Pipeline or a search.
    X : DataFrame or array-like of shape (n_samples, n_features)
        One row a subject: what was known at time zero, and the treatment given. Keep the subjects
        who have no outcome.
    y : DataFrame or array-like of shape (n_samples,) or (n_samples, n_columns)
        The outcomes, with NaN where not measured.
    treatment, baseline : scalar, default=None
        The arms to compare, as X spells them. Two bool, numeric or ordered arms default to the
        higher against the lower; with any two, `baseline` is enough. Subjects of further arms
        count towards the population. A dose must be cut into arms first.
    windows : list of (start, end), default=None
        Compare each subject's mean over ``start < time <= end``, in place of single visits.
        Required if X has outcome-time columns, since the k-th visit is then no fixed time.
    groups : array-like of shape (n_samples,), default=None
        The patient or cluster of each row, if rows are not independent. A group's rows count
        as one in the standard error. By default, X's index if it has a name: of several levels,
        the one named for the patient or subject, or else the first.
    confidence_level : float, default=0.95
        The level of each row's interval.
    propensity : classifier, default=None
        A model of the arm given, fed like a regressor. By default, the library's own, which
        :func:`overlap_report` uses too. For a trial with one allocation ratio,
        ``DummyClassifier()`` is the truth.
    treatment_column : str or int, default=None
        The treatment's column in X; by default the estimator's own, or "treatment".
    cv : int, default=5
        The number of folds.
    n_jobs : int, default=None
        The number of fits to run at once. See :ref:`scaling_out`.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, and any step of the models that has no seed.

    Returns
    -------
    table : DataFrame
        A row for each column of y, or each window and outcome: ``effect``, ``std_error``,
        ``lower``, ``upper``, the arms' adjusted means ``mean_treatment`` and ``mean_baseline``,
        and how many subjects were measured, ``n_treatment`` and ``n_baseline``. ``outcome``,
        ``time`` (or ``start`` and ``end``), ``treatment`` and ``baseline`` label the row. With
        fewer than 10 measured in an arm, the estimates are NaN and a warning says so.

    Raises
    ------
    ValueError
        If over a quarter of the subjects were hardly ever given one of the arms.

    Warns
    -----
    OverlapWarning
        If over one in twenty were hardly ever given an arm, or measured. The interval is
        widened for them.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_causal.inspection import average_treatment_effect
    >>> age, luck, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> X = pd.DataFrame({"age": age, "treatment": age + 2 * luck > 0})
    >>> y = pd.DataFrame({"bp@30": 5 * age - 3 * X["treatment"] + noise})
    >>> average_treatment_effect("auto", X, y)[["effect"]].round()
           effect
    bp@30    -3.0
    """
    check_number("confidence_level", confidence_level, 0, 1, strict=True)
    check_number("cv", cv, 2, integer=True)
    final = _check_models(estimator, propensity)
    if treatment_column is None:
        treatment_column = getattr(final, "treatment_column", None)
    X, y, groups = match_rows(X=X, y=y, groups=groups)
    study = read_study(X, y, treatment_column, (treatment, baseline), windows, groups)
    in_arm, usable, rng = study.in_arm, study.usable, check_random_state(random_state)
    measured = ~np.isnan(study.targets.values)
    folds = stratified_folds(in_arm, measured[:, usable], study.baseline.groups, cv, rng)
    estimator = None if final is None else seeded_clone(estimator, rng)

    floor = MIN_RATIO * in_arm.mean(axis=1, keepdims=True)
    if propensity is None:
        propensities, supported = _built_in_propensities(study)
    else:
        propensities = cross_fit_propensities(seeded_clone(propensity, rng), study, folds, n_jobs)
        supported = propensities >= floor
    _check_overlap(supported, study.arms)
    weights = in_arm / np.maximum(propensities, floor)
    weights /= weights.mean(axis=1, keepdims=True)

    if estimator is None:
        means = built_in_predictions(study, n_jobs, folds, rng.randint(2**31 - 1))
    else:
        means = cross_fit_outcomes(estimator, X, y, study, folds, n_jobs)
        if not np.isfinite(means).all():
            raise ValueError("The outcome model predicted NaN or infinity.")
        if propensity is None:
            # The built-in propensities are shrunk, so they cannot correct a poor model in full.
            means = with_built_in(means, study, n_jobs)
    predicted = np.full((2, *measured.shape), np.nan)
    predicted[..., usable] = means
    residuals, unmeasured = adjust_for_dropout(study, predicted)

    values = np.where(in_arm[..., None], study.usable_values, np.nan)
    unsupported = np.maximum(unmeasured, 1 - supported.mean(axis=1, keepdims=True))
    result = aipw(
        values,
        predicted,
        residuals,
        weights,
        unsupported,
        study.baseline.clusters,
        confidence_level,
    )
    result["n_treatment"], result["n_baseline"] = in_arm.astype(int) @ measured
    labels = study.targets.rows.assign(treatment=study.arms[0], baseline=study.arms[1])
    result = pd.concat([result[: len(labels)].set_axis(labels.index), labels], axis=1)
    _warn_of_weak_rows(result, unmeasured.max(axis=0)[: len(labels)])
    result.attrs["confidence_level"] = confidence_level
    return result


def _check_models(estimator: Any, classifier: Any) -> Any:
    """Return the last step of the outcome model; None for "auto"."""
    if classifier is not None and not hasattr(classifier, "predict_proba"):
        raise TypeError(f"propensity must be a classifier with predict_proba, got {classifier!r}.")
    if isinstance(estimator, str):
        if estimator != "auto":
            raise ValueError(f"estimator must be 'auto' or a regressor, got {estimator!r}.")
        return None
    final = unwrap(estimator)[1]
    if not hasattr(final, "fit") or not is_regressor(final):
        raise TypeError(
            f"The outcome model must be a regressor or 'auto', got {type(final).__name__}."
        )
    return final


def _built_in_propensities(study: Study) -> tuple[Floats, Mask]:
    """Return the two arms' (2, n) held-out propensities, and where each arm is supported."""
    baseline, fit = study.baseline, study.propensity
    supported = [
        (propensity(fit.model, baseline.covariates, given)[1] >= MIN_RATIO)
        & ~excluded(fit.model, baseline.cohort, given)
        for given in np.outer(study.arm_numbers, np.ones(len(study.rows)))
    ]
    return fit.held_out[:, study.arm_numbers].T, np.array(supported)


def _check_overlap(supported: Mask, arms: tuple[Any, Any]) -> None:
    unsupported = np.any(~supported, axis=0)
    message = (
        f"The arms do not overlap: for {unsupported.sum()} of {len(unsupported)} subjects, similar "
        f"ones were hardly ever given one of {arms[0]!r} and {arms[1]!r} and then measured, so "
    )
    advice = " Restrict the cohort to subjects who could have had either."
    if unsupported.mean() > _REFUSE_SHARE:
        raise ValueError(f"{message}the data cannot tell the average effect.{advice}")
    if unsupported.mean() > _WARN_SHARE:
        warnings.warn(
            f"{message}their part of the average is an extrapolation, which widens the interval."
            f"{advice}",
            OverlapWarning,
            stacklevel=4,
        )


def _warn_of_weak_rows(result: pd.DataFrame, unmeasured: Floats) -> None:
    """Warn of a row that is extrapolated to subjects who left, or that has no interval."""
    if unmeasured.max() > _WARN_SHARE:
        warnings.warn(
            f"For {unmeasured.max():.0%} of one arm, similar subjects were hardly ever measured at "
            f"{result.index[unmeasured.argmax()]!r}, so their part of the average is an "
            "extrapolation, which widens the interval.",
            OverlapWarning,
            stacklevel=4,
        )
    if len(constant := result.index[result["effect"].notna() & result["std_error"].isna()]):
        warnings.warn(
            f"Every subject has the same value of {constant[0]!r}, so nothing shows how far "
            "it can vary, and its effect has no interval. Code a yes/no outcome as 0 and 1.",
            stacklevel=4,
        )
