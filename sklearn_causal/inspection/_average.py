"""The average effect of a treatment: cross-fitted, doubly robust and weighted for dropout."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import is_regressor
from sklearn.utils import check_random_state

from .._layout import Layout, outcome_cells, parse_layout, split_name
from .._tabular.arms import MIN_ODDS, choose_contrast, is_arm, list_arms, read_arms
from .._tabular.cells import distinct_text
from .._tabular.frames import as_frame, check_same_subjects, text_labels
from .._validation import check_number
from ..exceptions import OverlapWarning
from . import _crossfit
from ._dropout import complete
from ._frames import Floats, Mask, encode, numbers
from ._parallel import seeded_clone
from ._targets import Targets, at_visits, over_windows
from ._wrapped import unwrap, visit_times

MIN_MEASURED = 10  # in each arm; with fewer, a standard error is itself a guess
_WARN_SHARE, _REFUSE_SHARE = 0.05, 0.25


def average_treatment_effect(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    treatment: Any = None,
    baseline: Any = None,
    windows: Any = None,
    confidence_level: float = 0.95,
    propensity: Any = None,
    treatment_column: str | int | None = None,
    cv: int = 5,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Estimate the mean outcome had everyone got one treatment, minus that under another.

    An outcome model predicts both arms for subjects that it has not seen, and its errors,
    weighted by the inverse chances of the arm and of being measured, correct its bias. The result
    is right if either that model or those chances are. It is causal only if X holds everything
    that drove both treatment and outcome, and if missed visits depend only on X, the arm and
    earlier outcomes. See :ref:`decisions`.

    Parameters
    ----------
    estimator : regressor
        The outcome model, which is cloned. A :class:`~sklearn_causal.trajectories.CFODERegressor`
        is fitted once a fold. Any other regressor is fitted for each arm and row of the result,
        with labels one-hot encoded and gaps filled and flagged, unless it is a Pipeline that
        starts with a ColumnTransformer. Either may be inside a Pipeline or a search.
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
    confidence_level : float, default=0.95
        The level of each row's interval.
    propensity : classifier, default=None
        A model of the arm given, fed like a regressor. By default, a ridge logistic regression,
        with squares and products where they help. For a trial with one allocation ratio,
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
        If over a quarter of the subjects had next to no chance of one of the arms.

    Warns
    -----
    OverlapWarning
        If over one in twenty had next to no chance of an arm, or of being measured.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn.linear_model import RidgeCV
    >>> from sklearn_causal.inspection import average_treatment_effect
    >>> age, luck, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> X = pd.DataFrame({"age": age, "treatment": age + 2 * luck > 0})
    >>> y = pd.DataFrame({"bp@30": 5 * age - 3 * X["treatment"] + noise})
    >>> average_treatment_effect(RidgeCV(), X, y)[["effect"]].round()
           effect
    bp@30    -3.0
    """
    check_number("confidence_level", confidence_level, 0, 1, strict=True)
    check_number("cv", cv, 2, integer=True)
    final = unwrap(estimator)[1]
    if not is_regressor(final):
        raise TypeError(f"The outcome model must be a regressor, got {type(final).__name__}.")
    if propensity is not None and not hasattr(propensity, "predict_proba"):
        raise TypeError(f"propensity must be a classifier with predict_proba, got {propensity!r}.")
    if treatment_column is None:
        treatment_column = getattr(final, "treatment_column", None)
    frame, layout, targets = _read(X, y, treatment_column, windows)
    arms, members = _read_members(frame.iloc[:, layout.treatment], treatment, baseline)
    counts = members.astype(int) @ ~np.isnan(targets.values)
    usable = _enough_measured(targets, counts, arms)

    # The times of outcome visits, and whether there are any, come after the treatment.
    known = frame[[name for name in frame if (split_name(name)[1] or 0) <= 0]]
    name = frame.columns[layout.treatment]
    encoded = encode(known.drop(columns=name))
    features = _crossfit.baseline_features(encoded)
    rng = check_random_state(random_state)
    folds = _deal(members, ~np.isnan(targets.values[:, usable]), cv, rng)
    estimator = seeded_clone(estimator, rng)

    if propensity is None:
        chance = _crossfit.default_propensity(features, members)
    else:
        own = _crossfit.encodes_for_itself(propensity)
        chance = _crossfit.propensity_by_classifier(
            seeded_clone(propensity, rng),
            known.drop(columns=name) if own else encoded,
            members,
            folds,
            n_jobs,
        )
    weights = _weights(chance, members, arms)

    if hasattr(final, "predict_effect"):
        predicted = _crossfit.by_trajectory_model(
            estimator, X, y, targets, usable, arms, layout.treatment, folds, n_jobs
        )
    else:
        # Each arm has its own fit, so this column is constant there; it keeps X from being empty.
        table = known if _crossfit.encodes_for_itself(estimator) else encoded.assign(**{name: 0.0})
        predicted = _crossfit.by_regressor(
            estimator, table, targets.values, usable, members, folds, n_jobs
        )
    if not np.isfinite(predicted[..., usable]).all():
        raise ValueError("The outcome model predicted NaN or infinity.")

    residuals = _residuals(targets, predicted, features, members, usable)
    n_rows = len(targets.rows)
    sizes = np.minimum(counts.T, weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)).T
    estimates = _estimates(predicted, residuals, weights, sizes, confidence_level)
    result = pd.DataFrame(estimates)[:n_rows].set_axis(targets.rows.index)
    result["n_treatment"], result["n_baseline"] = counts[:, :n_rows]
    result = pd.concat([result, targets.rows.assign(treatment=arms[0], baseline=arms[1])], axis=1)
    result.attrs["confidence_level"] = confidence_level
    return result


def _read(X: Any, y: Any, column: Any, windows: Any) -> tuple[pd.DataFrame, Layout, Targets]:
    frame, outcomes = as_frame(X), as_frame(y, "y")
    check_same_subjects(X, y)
    cells = outcome_cells(text_labels(y), outcomes.shape[1])
    layout = parse_layout(list(frame), cells, "treatment" if column is None else column)
    if layout.treatment < 0:
        raise ValueError("X has no column 'treatment'. Name the right one with treatment_column=.")
    if windows is not None:
        times = visit_times(frame, layout.outcome_visit, layout.outcome_visit)
        return frame, layout, over_windows(layout, numbers(outcomes), times, windows)
    if (layout.outcome_time >= 0).any():
        raise ValueError(
            f"X has outcome times, such as {frame.columns[layout.outcome_time.max()]!r}, so a "
            "column of y is no fixed time. Say which times to average over, in their unit, as in "
            "windows=[(0, 400)]."
        )
    names = text_labels(y) or [f"{name}@{visit:g}" for name, visit in cells]
    return frame, layout, at_visits(layout, numbers(outcomes), names)


def _read_members(given: pd.Series, treatment: Any, baseline: Any) -> tuple[tuple[Any, Any], Mask]:
    """Return the two arms, and a row for each that marks its subjects."""
    if (missing := distinct_text(given)[0] < 0).any():
        raise ValueError(
            f"The treatment {given.name!r} is missing for {missing.sum()} of {len(given)} "
            f"subjects, first at index {given.index[missing][0]}. Fill it in, or drop them."
        )
    if np.ndim(treatment) or np.ndim(baseline):
        raise ValueError("An average effect compares one treatment with one baseline for all.")
    found, ordered = read_arms(given)
    if len(found) < 2:
        raise ValueError(f"Every subject was given {found[0]!r}, so there is nothing to compare.")
    arms = choose_contrast(found, ordered, treatment, baseline)
    members = np.stack([is_arm(given, arm) for arm in arms])
    for arm, count in zip(arms, members.sum(axis=1), strict=True):
        if count < MIN_MEASURED:
            advice = " Group doses or rare arms into a few larger ones." * (len(found) > 2)
            raise ValueError(
                f"{count} of {len(given)} subjects were given {arm!r}, and an average effect "
                f"needs {MIN_MEASURED} in each arm. The treatments are {list_arms(found)}.{advice}"
            )
    return arms, members


def _enough_measured(targets: Targets, counts: Any, arms: tuple[Any, Any]) -> Mask:
    usable, index = counts.min(axis=0) >= MIN_MEASURED, targets.rows.index
    if (short := ~usable[: len(index)]).any():
        first, second = counts[:, short.argmax()]
        message = (
            f"No effect can be given for {short.sum()} of {len(index)} rows: each arm needs "
            f"{MIN_MEASURED} subjects with a measurement, but {index[short][0]!r} has {first} "
            f"under {arms[0]!r} and {second} under {arms[1]!r}. Wider windows= pool visits."
        )
        if short.all():
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)
    return usable


def _deal(members: Mask, measured: Mask, cv: int, rng: np.random.RandomState) -> _crossfit.Folds:
    """Deal subjects out like cards, sorted so that each fold gets its share of the scarce ones."""
    if cv > len(measured):
        raise ValueError(f"cv={cv} is more than the {len(measured)} subjects.")
    scarcest_last = np.argsort(-measured.sum(axis=0), kind="stable")
    order = np.lexsort([rng.permutation(len(measured)), *measured.T[scarcest_last], *members])
    fold = np.argsort(order) % cv
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(cv)]


def _weights(chance: Floats, members: Mask, arms: tuple[Any, Any]) -> Floats:
    """Return inverse propensities with a mean of 1, if the arms overlap enough."""
    floor = MIN_ODDS * members.mean(axis=1, keepdims=True)
    unsupported = (chance < floor).any(axis=0)
    message = (
        f"The arms do not overlap: for {unsupported.sum()} of {len(unsupported)} subjects, similar "
        f"ones were hardly ever given one of {arms[0]!r} and {arms[1]!r}, so "
    )
    advice = " Restrict the cohort to subjects who could have had either."
    if unsupported.mean() > _REFUSE_SHARE:
        raise ValueError(f"{message}the data cannot tell the average effect.{advice}")
    if unsupported.mean() > _WARN_SHARE:
        warnings.warn(
            f"{message}their part of the average is an extrapolation, whose error the interval "
            f"leaves out.{advice}",
            OverlapWarning,
            stacklevel=3,
        )
    weights = members / np.maximum(chance, floor)
    return weights / weights.mean(axis=1, keepdims=True)


def _residuals(
    targets: Targets, predicted: Floats, features: Floats, members: Mask, usable: Mask
) -> Floats:
    """Return each arm's (2, n, n_targets) errors, completed for dropout; 0 outside the arm."""
    residuals, lost = np.zeros(predicted.shape), np.zeros((2, len(usable)))
    for a, rows in enumerate(map(np.flatnonzero, members)):
        values = np.where(usable, targets.values[rows], np.nan)
        both = np.stack([values, values - predicted[a, rows]])
        for chain in targets.chains:
            real = chain >= 0
            filled, unlike = complete(features[rows], *np.where(real, both[..., chain], np.nan))
            residuals[a][np.ix_(rows, chain[real])] = filled[:, real]
            lost[a, chain[real]] = unlike[:, real].mean(axis=0)
    share = lost.max(axis=0)[: len(targets.rows)]
    if share.max() > _WARN_SHARE:
        warnings.warn(
            f"For {share.max():.0%} of one arm, similar subjects were hardly ever measured at "
            f"{targets.rows.index[share.argmax()]!r}, so their part of the average is an "
            "extrapolation, whose error the interval leaves out.",
            OverlapWarning,
            stacklevel=3,
        )
    return residuals


def _estimates(
    predicted: Floats, residuals: Floats, weights: Floats, sizes: Floats, level: float
) -> dict[str, Floats]:
    """Correct each arm's mean prediction, and take the error from each subject's influence."""
    n, weights = predicted.shape[1], weights[..., None]
    correction = np.mean(weights * residuals, axis=1, keepdims=True)
    means = predicted.mean(axis=1) + correction[:, 0]
    noise = weights * (residuals - correction)
    influence = predicted + noise
    std_error = np.std(influence[0] - influence[1], axis=0, ddof=1) / np.sqrt(n)
    # Welch's degrees of freedom, so that a small or unevenly weighted arm widens the interval.
    shares = noise.var(axis=1) + np.finfo(float).tiny
    shares /= shares.sum(axis=0)
    freedom = 1 / np.sum(shares**2 / np.maximum(sizes - 1, 1), axis=0)
    effect, margin = means[0] - means[1], stats.t.ppf((1 + level) / 2, freedom) * std_error
    return {
        "effect": effect,
        "std_error": std_error,
        "lower": effect - margin,
        "upper": effect + margin,
        "mean_treatment": means[0],
        "mean_baseline": means[1],
    }
