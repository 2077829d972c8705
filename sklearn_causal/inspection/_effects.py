"""What a fitted model says about each subject: uncertainty, effects, overlap and decisions."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import Bunch

from .._tabular.arms import is_arm
from .._tabular.frames import check_one_or_each, check_times_order
from .._tabular.yes_no import named_outcome
from .._typing import Floats
from .._validation import check_benefit, check_number
from ..metrics._curves import probability_above
from ._frames import for_each_row
from ._measures import Measures
from ._wrapped import Subjects, transform, unwrap_fitted

_DECISIONS = ["treat", "do not treat", "defer"]


def predict_uncertainty(
    estimator: Any,
    X: Any,
    *,
    treatment: Any = None,
    treatment_column: str | int | None = None,
    **params: Any,
) -> Floats:
    """Call the final model's ``predict_uncertainty`` through any Pipeline or search.

    Parameters
    ----------
    estimator : estimator
        A fitted model of this library, or a Pipeline or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        The rows, as `estimator` takes them.
    treatment : scalar or array-like of shape (n_samples,), default=None
        For a trajectory model, the treatment to assume, as X spells it.
    treatment_column : str or int, default=None
        The treatment's column in X. Needed only if a Pipeline renames it.
    **params : dict
        Passed on, such as ``times`` and ``kind``.

    Returns
    -------
    std : ndarray
        Standard deviations, shaped like the predictions.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_causal import CausalLassoClassifier, inspection
    >>> X, y = make_classification(n_features=4, random_state=0)
    >>> model = make_pipeline(StandardScaler(), CausalLassoClassifier(penalty_weights=[1] * 4))
    >>> inspection.predict_uncertainty(model.fit(X, y), X).shape
    (100,)
    """
    steps, model = unwrap_fitted(estimator, "predict_uncertainty")
    if treatment is None and not hasattr(model, "predict_effect"):
        return model.predict_uncertainty(transform(steps, X), **params)
    seen = Subjects(estimator, X, treatment_column).under(treatment)
    return model.predict_uncertainty(seen, **params)


def treatment_effects(
    estimator: Any,
    X: Any,
    *,
    treatment: Any = None,
    baseline: Any = None,
    times: ArrayLike | None = None,
    confidence_level: float = 0.95,
    std_of: Literal["auto", "mean", "subject"] = "auto",
    treatment_column: str | int | None = None,
) -> pd.DataFrame:
    """Tabulate each subject's outcomes under two treatments, and their difference.

    The effects are causal only if X holds everything that drove both the choice of treatment and
    the outcome. Their mean is shrunk towards zero and their spread is no standard error: for the
    cohort, use :func:`average_treatment_effect`.

    Parameters
    ----------
    estimator : estimator
        A fitted :class:`~sklearn_causal.trajectories.CFODERegressor` or
        :class:`~sklearn_causal.survival.CFODESurvival`, or a Pipeline or search that ends in one.
        A Pipeline must leave time columns as they are.
    X : DataFrame or array-like of shape (n_samples, n_features)
        The subjects. Their recorded treatment is not used, and may be missing.
    treatment, baseline : scalar or array-like of shape (n_samples,), default=None
        The treatments to compare, as X spells them. Two arms default to the higher against the
        lower if they are bool or numeric, or reached the model as ordered categories in `fit`.
        With any two arms, `baseline` is enough.
    times : array-like of shape (n_times,) or (n_samples, n_times), default=None
        Times since the treatment decision; by default, those of the columns of y, or the horizon.
    confidence_level : float, default=0.95
        The level of the interval.
    std_of : {"auto", "mean", "subject"}, default="auto"
        Whether ``std`` and the interval are for the mean effect of subjects like this one, or for
        this subject's own; see :meth:`~sklearn_causal.trajectories.CFODERegressor.predict_effect`.
    treatment_column : str or int, default=None
        The treatment's column in X. Needed only if a Pipeline renames it.

    Returns
    -------
    table : DataFrame
        A row for each ``subject`` (X's index), ``outcome`` and ``time``, with the two treatments'
        names, the outcomes ``mean_treatment`` and ``mean_baseline``, their difference ``effect``,
        its ``std``, ``lower``, ``upper`` and ``probability_positive``, and ``supported``: whether
        similar subjects were given both treatments, and measured near the time asked for. A
        survival model's outcomes are each cause's risk and "rmst", with ``measure`` and ``cause``.

    Warns
    -----
    OverlapWarning
        If more than one subject in twenty is not supported.

    Examples
    --------
    >>> from sklearn_causal import CFODERegressor, inspection
    >>> from sklearn_causal.datasets import make_oscillator
    >>> data = make_oscillator(60, confounding=0, random_state=0)
    >>> model = CFODERegressor(max_iter=10, random_state=0).fit(data.X, data.y)
    >>> inspection.treatment_effects(model, data.X[:2], times=[1, 2])[["subject", "time"]]
       subject  time
    0        0   1.0
    1        0   2.0
    2        1   1.0
    3        1   2.0
    """
    check_number("confidence_level", confidence_level, 0, 1, strict=True)
    subjects = Subjects(estimator, X, treatment_column)
    if is_survival := hasattr(subjects.model, "n_causes_"):
        subjects.model = Measures(subjects.model)
        times = [subjects.model.horizon_] if times is None else times
    found = _effects(subjects, treatment, baseline, times, std_of)
    mean, effect, std = found["mean_baseline"], found["effect"], found["std"]
    model, margin = subjects.model, ndtri((1 + confidence_level) / 2) * std
    names, outcome = model.outcome_names_, found["outcome"]
    # A difference of two risks, or of two bounded scores, cannot pass the width of their range.
    most = np.array([model.bounds_[name][1] - model.bounds_[name][0] for name in names])[outcome]
    labels = {"outcome": [named_outcome(name, subjects.pos_labels) for name in names]}
    if is_survival:
        labels["measure"], labels["cause"] = map(list, zip(*model.measures.values(), strict=True))
    columns = {
        "subject": found["subject"],
        # NumPy repeats the labels, since taking from an index of text is slow to start.
        **{
            name: pd.Index(np.array(each, object)[outcome].tolist())
            for name, each in labels.items()
        },
        **{name: found[name] for name in ("time", "treatment", "baseline")},
        "mean_treatment": mean + effect,
        "mean_baseline": mean,
        "effect": effect,
        "std": std,
        "lower": np.maximum(effect - margin, -most),
        "upper": np.minimum(effect + margin, most),
        "probability_positive": probability_above(effect, std, 0),
        "supported": found["supported"],
    }
    table = pd.DataFrame(columns, copy=False)
    table.attrs["confidence_level"] = confidence_level
    return table


def _repeated(treatment: Any, n_subjects: int, n_each: int) -> Any:
    """Return a column in which each subject's treatment stands ``n_each`` times."""
    if type(treatment) in (bool, int, float):  # pandas need not be asked for a plain number's dtype
        return np.full(n_subjects * n_each, treatment)
    return for_each_row(treatment, n_subjects).array.repeat(n_each)


def _effects(
    subjects: Subjects, treatment: Any, baseline: Any, times: Any, std_of: str
) -> dict[str, Any]:
    """Return columns with a row for each subject, time and outcome; outcomes are numbered."""
    model, n = subjects.model, len(subjects.frame)
    check_times_order(subjects.X, times)
    treatment, baseline = subjects.contrast(treatment, baseline)
    found = model._compare(*subjects.question(treatment, baseline), times, std_of)
    if times is None:
        outcomes, when = subjects.cells()
    else:
        asked = np.atleast_1d(np.asarray(times, dtype=float))
        outcomes = model.outcome_names_ * asked.shape[-1]
        when = np.broadcast_to(asked, (n, asked.shape[-1])).repeat(len(model.outcome_names_), 1)
    return {
        "subject": subjects.frame.index.to_flat_index().repeat(len(outcomes)),
        "outcome": np.tile([model.outcome_names_.index(name) for name in outcomes], n),
        "time": when.ravel(),
        "treatment": _repeated(treatment, n, len(outcomes)),
        "baseline": _repeated(baseline, n, len(outcomes)),
        "mean_baseline": found.baseline.ravel(),
        "effect": found.effect.ravel(),
        "std": found.std.ravel(),
        "supported": np.broadcast_to(found.supported.reshape(n, -1), when.shape).flatten(),
    }


def recommend_treatment(
    estimator: Any,
    X: Any,
    *,
    time: Any = None,
    greater_is_better: bool,
    min_effect: float = 0.0,
    confidence_level: float = 0.975,
    std_of: Literal["auto", "mean", "subject"] = "mean",
    treatment: Any = None,
    baseline: Any = None,
    outcome: str | None = None,
    treatment_column: str | int | None = None,
) -> pd.DataFrame:
    """Say for each subject whether to treat, not to treat, or to defer to a clinician.

    The decision rests on the probability that the benefit exceeds `min_effect`, as in section 5.3
    and Appendix D of De Brouwer et al. (2022). It weighs one outcome at one time, and knows nothing
    of harms that y does not hold.

    Parameters
    ----------
    estimator, X
        As in :func:`treatment_effects`.
    time : float or array-like of shape (n_samples,), default=None
        When the benefit is judged, counted from the treatment decision. Required unless all
        outcomes were measured at one time.
    greater_is_better : bool
        Whether a rise in `outcome` is a benefit. Of a survival model's "risk", that is more events
        by `time`: False for death, and True for recovery. For "rmst" it is the other way round.
    min_effect : float, default=0.0
        The benefit that makes treatment worth giving, in the outcome's units. Never negative,
        whichever direction is better.
    confidence_level : float, default=0.975
        How probable a benefit must be to treat, and its absence not to treat. Above 0.5. A study's
        subjects share its sampling error, so at 0.9 a useless drug can be advised for most of them
        in one study of ten. The default is a trial's standard: a 95% interval that excludes zero.
    std_of : {"auto", "mean", "subject"}, default="mean"
        Whose benefit that is. "mean" is that of subjects like this one on average, as a trial would
        measure it. "subject" is this subject's own, which also depends on traits that X does not
        show, so that more are deferred. "auto" is as in :func:`treatment_effects`.
    treatment, baseline : scalar or array-like of shape (n_samples,), default=None
        What "treat" and "do not treat" stand for, as in :func:`treatment_effects`.
    outcome : str, default=None
        The outcome to judge by, if the model has several. For a survival model of one cause, "rmst"
        or "risk", which is the default if less is better. With competing causes it is required:
        "rmst", "risk of cause 1", "risk of cause 2" and so on.
    treatment_column : str or int, default=None
        The treatment's column in X. Needed only if a Pipeline renames it.

    Returns
    -------
    table : DataFrame
        Indexed like X, with ``decision`` ("treat", "do not treat" or "defer"),
        ``probability_of_benefit``, ``effect`` (treatment minus baseline), ``std``,
        ``supported``, and the arms ``treatment`` and ``baseline`` that "treat" and "do not treat"
        stand for. However sure the model is, it defers a subject who is not supported, and a
        time outside or far from those at which it saw outcomes.

    Examples
    --------
    >>> from sklearn_causal import CFODERegressor, inspection
    >>> from sklearn_causal.datasets import make_oscillator
    >>> data = make_oscillator(60, confounding=0, random_state=0)
    >>> model = CFODERegressor(max_iter=10, random_state=0).fit(data.X, data.y)
    >>> advice = inspection.recommend_treatment(
    ...     model, data.X[:2], time=1, greater_is_better=True, min_effect=100
    ... )
    >>> advice["decision"].tolist()
    ['do not treat', 'do not treat']
    """
    check_benefit(greater_is_better, min_effect)
    check_number("confidence_level", confidence_level, 0.5, 1, strict=True)
    subjects = Subjects(estimator, X, treatment_column)
    if is_survival := hasattr(subjects.model, "n_causes_"):
        subjects.model = Measures(subjects.model)
        outcome = subjects.model.outcome(outcome, greater_is_better)
    index, outcome = subjects.frame.index, subjects.outcome(outcome)
    if time is None:
        first, time = getattr(subjects.model, "time_range_", (0, np.inf))
        if first < time:
            raise TypeError("Say when the benefit is to be judged, with time=.")
    check_one_or_each(X, len(index), time, "time")
    found = _effects(subjects, treatment, baseline, np.asarray(time)[..., None], std_of)
    kept = ["effect", "std", "supported", "treatment", "baseline"]
    rows = found["outcome"] == subjects.model.outcome_names_.index(outcome)
    table = pd.DataFrame({name: found[name][rows] for name in kept}, index)
    benefit = table["effect"].to_numpy() * (1 if greater_is_better else -1)
    probability = probability_above(benefit, table["std"].to_numpy(), min_effect)
    sure = np.array([probability, 1 - probability]) >= confidence_level
    decision = np.select(list(sure & table["supported"].to_numpy()), [0, 1], 2)
    if is_survival or outcome in subjects.pos_labels:  # show what greater_is_better is about
        table["outcome"] = named_outcome(outcome, subjects.pos_labels)
    table.insert(0, "probability_of_benefit", probability)
    table.insert(0, "decision", pd.Categorical.from_codes(decision, _DECISIONS))
    return table


def overlap_report(
    estimator: Any,
    X: Any,
    *,
    treatment: Any = None,
    baseline: Any = None,
    treatment_column: str | int | None = None,
) -> Bunch:
    """Report for whom the training data can support a comparison of two treatments.

    A treatment is supported for a subject if similar ones were given it at least 3% as often as
    the average subject was. Overlap cannot show that no confounder is missing.

    Parameters
    ----------
    estimator, X
        As in :func:`treatment_effects`.
    treatment, baseline : scalar, default=None
        The treatments to compare, as in :func:`treatment_effects`.
    treatment_column : str or int, default=None
        The treatment's column in X. Needed only if a Pipeline renames it.

    Returns
    -------
    report : Bunch
        share_supported : float
            The share of subjects for whom both treatments are supported.
        summary : DataFrame
            A row for each of the two treatments, with ``n_given`` in X, ``min_propensity``,
            ``median_propensity`` and ``n_unsupported``.
        subjects : DataFrame
            Indexed like X, with the treatment ``given``, ``propensity_treatment``,
            ``propensity_baseline`` and ``supported``. For a dose, propensities are densities.

    Examples
    --------
    >>> from sklearn_causal import CFODERegressor, inspection
    >>> from sklearn_causal.datasets import make_oscillator
    >>> trial = make_oscillator(60, confounding=0, random_state=0)
    >>> model = CFODERegressor(max_iter=10, random_state=0).fit(trial.X, trial.y)
    >>> inspection.overlap_report(model, trial.X).share_supported
    1.0
    """
    if np.ndim(treatment) or np.ndim(baseline):
        raise ValueError("An overlap report compares one treatment with one baseline for all.")
    subjects = Subjects(estimator, X, treatment_column)
    arms = subjects.contrast(treatment, baseline)
    seen, *spelled = subjects.question(*arms)
    found = [subjects.model.predict_propensity(seen, treatment=arm) for arm in spelled]
    propensity, supported = map(np.array, zip(*found, strict=True))
    summary = {
        "n_given": [is_arm(subjects.given, arm).sum() for arm in arms],
        "min_propensity": propensity.min(axis=1),
        "median_propensity": np.median(propensity, axis=1),
        "n_unsupported": (~supported).sum(axis=1),
    }
    rows = {
        "given": subjects.given.array,
        "propensity_treatment": propensity[0],
        "propensity_baseline": propensity[1],
        "supported": supported.all(axis=0),
    }
    return Bunch(
        share_supported=float(supported.all(axis=0).mean()),
        summary=pd.DataFrame(summary, pd.Index(arms, name=subjects.given.name)),
        subjects=pd.DataFrame(rows, subjects.frame.index),
    )
