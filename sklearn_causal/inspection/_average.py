"""The average effect of a treatment: cross-fitted, doubly robust and weighted for dropout."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.utils import check_random_state

from .._cohort.order import renumbered, sum_by_group
from .._propensity import MIN_RATIO, excluded, propensity, regression_inputs
from .._tabular.matching import match_rows
from .._typing import Floats, Mask
from .._underflow import allow_underflow
from .._unwrap import unwrap
from .._validation import check_number
from ..exceptions import OverlapWarning
from . import _crossfit
from ._dropout import Arm, complete
from ._encoding import encode
from ._frames import take
from ._intervals import Scores, estimates
from ._outcome_model import built_in_predictions, prefer, stack
from ._parallel import run, seeded_clone
from ._study import MIN_GROUPS, MIN_MEASURED, Study, read_study

_WARN_SHARE, _REFUSE_SHARE = 0.05, 0.25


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

    An outcome model predicts both arms for subjects that it has not seen, and its errors,
    weighted by the inverse propensities of the arm and of being measured, correct its bias. The
    result is right if either that model or those propensities are. It is causal only if X holds
    everything that drove both treatment and outcome, and if missed visits depend only on X, the
    arm and earlier outcomes. See :ref:`decisions`.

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
    targets, members, groups = study.targets, study.members, study.baseline.groups
    counts = members.astype(int) @ ~np.isnan(targets.values)
    usable = _enough_measured(study, counts)
    rng = check_random_state(random_state)
    folds = _crossfit.deal_folds(members, ~np.isnan(targets.values[:, usable]), groups, cv, rng)
    estimator = None if final is None else seeded_clone(estimator, rng)

    if propensity is None:
        propensities, supported = _built_in_propensities(study)
    else:
        table = study.known.drop(columns=study.treatment_name)
        table = table if _crossfit.encodes_for_itself(propensity) else encode(table)
        classifier = seeded_clone(propensity, rng)
        propensities = _crossfit.propensity_by_classifier(classifier, table, members, folds, n_jobs)
        supported = propensities >= MIN_RATIO * members.mean(axis=1, keepdims=True)
    _check_overlap(supported, study.arms)
    weights = members / np.maximum(propensities, MIN_RATIO * members.mean(axis=1, keepdims=True))
    weights /= weights.mean(axis=1, keepdims=True)

    if estimator is None:
        predicted = _built_in_predictions(study, usable, folds, rng.randint(2**31 - 1), n_jobs)
    else:
        predicted = _users_predictions(estimator, X, y, study, usable, folds, n_jobs)
    if estimator is not None and propensity is None:
        # The built-in weights cannot undo all that a poor model leaves, as with small sites.
        built_in = _built_in_predictions(study, usable, None, 0, n_jobs)
        # A mix would shrink the levels of sites again, which predicts better but adjusts worse.
        sites = np.flatnonzero(study.baseline.categories)
        join = prefer if np.isin(sites, study.propensity.model["score"]["columns"]).any() else stack
        for j in np.flatnonzero(usable):
            predicted[..., j] = join(
                predicted[..., j], built_in[..., j], targets.values[:, j], members
            )

    residuals, lost = _residuals(study, predicted, usable)
    values = np.where(members[..., None] & usable, targets.values, np.nan)
    unsupported = np.maximum(lost, 1 - supported.mean(axis=1, keepdims=True))
    shown, index = slice(len(targets.rows)), targets.rows.index
    scores = Scores(
        predicted[..., shown],
        residuals[..., shown],
        weights,
        values[..., shown],
        unsupported[:, shown],
    )
    result = pd.DataFrame(estimates(scores, study.baseline.clusters, confidence_level), index)
    if (constant := usable[shown] & result["std_error"].isna()).any():
        warnings.warn(
            f"Every subject has the same value of {index[constant][0]!r}, so nothing shows how far "
            "it can vary, and its effect has no interval. Code a yes/no outcome as 0 and 1.",
            stacklevel=3,
        )
    result["n_treatment"], result["n_baseline"] = counts[:, shown]
    labels = targets.rows.assign(treatment=study.arms[0], baseline=study.arms[1])
    result = pd.concat([result, labels], axis=1)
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


def _enough_measured(study: Study, counts: Any) -> Mask:
    arms, index = study.arms, study.targets.rows.index
    measured = study.members.T[..., None] & ~np.isnan(study.targets.values[:, None])
    n_groups = np.count_nonzero(sum_by_group(measured, study.baseline.clusters), axis=0)
    usable = (counts.min(axis=0) >= MIN_MEASURED) & (n_groups.min(axis=0) >= MIN_GROUPS)
    if (short := ~usable[: len(index)]).any():
        first, second = counts[:, short.argmax()]
        grouped = f", from {MIN_GROUPS} groups" * (study.baseline.clusters is not None)
        message = (
            f"No effect can be given for {short.sum()} of {len(index)} rows: each arm needs "
            f"{MIN_MEASURED} subjects with a measurement{grouped}, but {index[short][0]!r} has "
            f"{first} under {arms[0]!r} and {second} under {arms[1]!r}. Wider windows= pool visits."
        )
        if short.all():
            raise ValueError(message)
        warnings.warn(message, stacklevel=4)
    return usable


def _built_in_propensities(study: Study) -> tuple[Floats, Mask]:
    """Return the two arms' (2, n) held-out propensities, and where each arm is supported."""
    baseline, fit = study.baseline, study.propensity
    supported = [
        (propensity(fit.model, baseline.covariates, given)[1] >= MIN_RATIO)
        & ~excluded(fit.model, baseline.cohort, given)
        for given in np.outer(study.levels, np.ones(len(study.rows)))
    ]
    return fit.held_out[:, study.levels].T, np.array(supported)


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


def _built_in_predictions(
    study: Study, usable: Mask, folds: _crossfit.Folds | None, seed: int, n_jobs: int | None
) -> Floats:
    """Return the library's own (2, n, n_targets) held-out predictions."""
    inputs = regression_inputs(study.baseline.covariates, study.propensity.model["axes"])
    shared = study.members, study.propensity.terms, study.baseline.categories, study.baseline.groups
    tasks = [(inputs, y, *shared, folds, seed) for y in study.targets.values.T[usable]]
    predicted = np.full((2, *study.targets.values.shape), np.nan)
    predicted[..., usable] = np.stack(run(built_in_predictions, tasks, n_jobs), axis=-1)
    return predicted


def _users_predictions(
    estimator: Any, X: Any, y: Any, study: Study, usable: Mask, folds: _crossfit.Folds, n_jobs: Any
) -> Floats:
    """Return the (2, n, n_targets) cross-fitted predictions of the user's model."""
    if hasattr(unwrap(estimator)[1], "predict_effect"):
        tables = take(X, study.rows), take(y, study.rows)
        predicted = _crossfit.by_trajectory_model(
            estimator, *tables, study.targets, usable, study.arms, study.place, folds, n_jobs
        )
    else:
        table = study.known
        if not _crossfit.encodes_for_itself(estimator):
            # Each arm has its own fit, so this column is constant; it keeps X from being empty.
            name = study.treatment_name
            table = encode(table.drop(columns=name).assign(**{name: 0.0}))
        predicted = _crossfit.by_regressor(
            estimator, table, study.targets.values, usable, study.members, folds, n_jobs
        )
    if not np.isfinite(predicted[..., usable]).all():
        raise ValueError("The outcome model predicted NaN or infinity.")
    return predicted


def _residuals(study: Study, predicted: Floats, usable: Mask) -> tuple[Floats, Floats]:
    """Return each arm's errors, completed for dropout, and the share like whom none stayed."""
    targets, table = study.targets, study.baseline.covariates.table
    residuals, lost = np.zeros(predicted.shape), np.zeros((2, len(usable)))
    for a, rows in enumerate(map(np.flatnonzero, study.members)):
        arm = Arm(table[rows], study.baseline.categories, renumbered(study.baseline.groups, rows))
        both = np.stack([np.where(usable, targets.values[rows], np.nan), predicted[a, rows]])
        for chain in targets.chains:
            real = chain >= 0
            filled, unlike = complete(arm, *np.where(real, both[..., chain], np.nan))
            residuals[a][np.ix_(rows, chain[real])] = filled[:, real]
            lost[a, chain[real]] = unlike[:, real].mean(axis=0)
    share = lost.max(axis=0)[: len(targets.rows)]
    if share.max() > _WARN_SHARE:
        warnings.warn(
            f"For {share.max():.0%} of one arm, similar subjects were hardly ever measured at "
            f"{targets.rows.index[share.argmax()]!r}, so their part of the average is an "
            "extrapolation, which widens the interval.",
            OverlapWarning,
            stacklevel=4,
        )
    return residuals, lost
