"""The two calls that compare treatments in a cohort: a whole analysis, and its short form."""

from typing import Any

import pandas as pd

from .._events import has_events
from .._tabular.matching import match_rows
from .._underflow import allow_underflow
from .._validation import check_number
from ._analysis import EffectAnalysis
from ._plans.analysis import PlanAnalysis
from ._plans.comparison import compare
from ._plans.reading import asks_for_plans, check_options, read_course
from ._population import POPULATIONS
from ._scores import cross_fit, final_model
from ._study import read_study


@allow_underflow
def effect_analysis(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    treatment: Any = None,
    baseline: Any = None,
    population: str = "all",
    windows: Any = None,
    times: Any = None,
    truncation: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    confidence_level: float = 0.95,
    propensity: Any = None,
    treatment_column: str | int | None = None,
    cv: Any = 5,
    n_repeats: int | str = "auto",
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> EffectAnalysis:
    """Cross-fit a comparison of two treatments, for its effects, diagnostics and sensitivity.

    The estimator is augmented inverse probability weighting. With an outcome model ``m_a`` and
    a propensity ``e_a``, both fitted without the subject, the mean of all under arm ``a`` is::

        mean(m_a(X)) + weighted mean of y - m_a(X) in arm a, with the weights 1 / e_a(X)

    Missed visits and censoring are weighted for likewise. The result is right if either the
    outcome model or the propensities are. It is causal only if X holds everything that drove both
    treatment and outcome, and if missed visits and censoring depend only on X, the arm and the
    earlier measurements in y. See :ref:`analysis`.

    If X has the treatment at visits, as ``treatment@0``, ``treatment@1``, ..., two plans are
    compared by longitudinal targeted estimation. y must then hold every later measurement that
    drove the treatment. See :ref:`plans`.

    Parameters
    ----------
    estimator : "auto", regressor, classifier or survival model
        The outcome model. "auto" is the library's own regression, which finds curves, thresholds
        and products among many columns, with boosted trees added as far as they help. Your own
        model, which for yes/no outcomes may be a classifier, is cloned, and stacked with that
        regression unless `propensity` is given too. A
        :class:`~sklearn_causal.trajectories.CFODERegressor` is fitted once a fold. Any other is
        fitted for each arm and row of the result, with labels one-hot encoded and gaps filled and
        flagged, unless it is a Pipeline that starts with a ColumnTransformer. Either may be inside
        a Pipeline or a search. For events, "auto" is a penalised hazard with the same curves and
        products, and your own model is a survival model, such as ``CFODESurvival``.
    X : DataFrame or array-like of shape (n_samples, n_features)
        One row a subject: what was known at time zero, and the treatment given. Keep the subjects
        who have no outcome.
    y : DataFrame or array-like of shape (n_samples,) or (n_samples, n_columns)
        The outcomes, with NaN where not measured: numbers, or two labels such as "yes" and "no".
        Or ``event`` (0 if censored; 1, 2, ... for the causes) and ``duration``, beside any later
        markers; or scikit-survival's structured array. See :ref:`average_events`.
    treatment, baseline : scalar, list, dict or callable, default=None
        The arms to compare, as X spells them. Two bool, numeric or ordered arms default to the
        higher against the lower; with any two, `baseline` is enough. Subjects of further arms
        count towards the population. A dose must be cut into arms first. On a schedule table, each
        is a plan for all subjects: an arm, one for each visit, ``{time: arm}`` or a rule.
    population : {"all", "treated", "overlap"}, default="all"
        Whom to average over: everybody, those given `treatment`, or everybody weighted by how
        open the choice between the two arms was.
    windows : list of (start, end), default=None
        Compare each subject's mean over ``start < time <= end``, in place of single visits.
        Required if X has outcome-time columns, since the k-th visit is then no fixed time.
    times : float or list of float, default=None
        For events: by when to compare each cause's risk, and the mean event-free time (RMST).
    truncation : float, "hypothetical", "omit" or dict, default=None
        What the effect on a marker means, if events end its measurements. A number, such as the
        worst score, is counted after an event. "hypothetical" is the mean had nobody had an event,
        and assumes that events follow X and the marker's true course. A dict chooses for
        each marker. With "omit", the markers get no rows, and only explain censoring; so it is
        with None, but with a warning.
    groups : array-like of shape (n_samples,), default=None
        The patient or cluster of each row, if rows are not independent. A group's rows count
        as one in the standard error. By default, X's index if it has a name: of several levels,
        the one named for the patient or subject, or else the first.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights: how many people each row stands for. Their scale does not matter, and a
        row is still one observation. A row of weight 0 is left out.
    pos_label : scalar, default=None
        The event to count, of an outcome with two values. By default it is the label that means
        yes, or else the later in order, which the row's name then shows, as in ``status=dead``.
    confidence_level : float, default=0.95
        The level of each row's interval.
    propensity : classifier, default=None
        A model of the arm given, fed like a regressor. By default, the library's own, which
        :func:`overlap_report` uses too. For a trial with one allocation ratio,
        ``DummyClassifier()`` is the truth.
    treatment_column : str, int or list of str, default=None
        The treatment's column in X; by default the estimator's own, or "treatment". On a schedule
        table, its name without a visit, or those of several drugs.
    cv : int, splitter or iterable of (train, test), default=5
        The number of folds, or the folds themselves.
    n_repeats : int or "auto", default="auto"
        How many random splits into `cv` folds to average the held-out predictions over. "auto" is
        up to 10 with few subjects or groups, and 1 from 2,000 on or for a trajectory model.
    n_jobs : int, default=None
        The number of fits to run at once. See :ref:`scaling_out`.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, and any step of the models that has no seed.

    Returns
    -------
    study : EffectAnalysis
        Its methods give the tables.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_causal.inspection import effect_analysis
    >>> age, luck, noise = np.random.default_rng(0).normal(size=(3, 2000))
    >>> X = pd.DataFrame({"age": age, "old": age > 0, "treatment": age + 2 * luck > 0})
    >>> y = pd.DataFrame({"bp": 5 * age - 3 * X["treatment"] * X["old"] + noise})
    >>> effect_analysis("auto", X, y).summary(by="old")[["old", "effect"]].round().abs()
          old  effect
    bp  False     0.0
    bp   True     3.0
    """
    check_number("confidence_level", confidence_level, 0, 1, strict=True)
    if not isinstance(population, str) or population not in POPULATIONS:
        raise ValueError(f"population must be one of {list(POPULATIONS)}, got {population!r}.")
    final = final_model(estimator, propensity)
    if treatment_column is None:
        treatment_column = getattr(final, "treatment_column", None)
    splitting = {"cv": cv, "n_repeats": n_repeats, "n_jobs": n_jobs, "random_state": random_state}
    X, y, groups, sample_weight = match_rows(X=X, y=y, groups=groups, sample_weight=sample_weight)
    if asks_for_plans(X, treatment_column, (treatment, baseline)):
        given = {"groups": groups, "sample_weight": sample_weight, "pos_label": pos_label}
        check_options(
            population, windows, has_events(y) or times is not None or truncation is not None
        )
        course = read_course(X, y, treatment_column, (treatment, baseline), **given)
        return PlanAnalysis(compare(estimator, propensity, course, **splitting), confidence_level)
    study = read_study(
        X,
        y,
        treatment_column,
        (treatment, baseline),
        windows=windows,
        times=times,
        truncation=truncation,
        groups=groups,
        sample_weight=sample_weight,
        pos_label=pos_label,
        with_propensity=final is None or propensity is None,
    )
    design, scores = cross_fit(estimator, propensity, X, study, population, **splitting)
    return EffectAnalysis(design, scores, confidence_level, X)


def average_treatment_effect(
    estimator: Any, X: Any, y: Any, *, scale: str = "difference", by: Any = None, **params: Any
) -> pd.DataFrame:
    """Estimate the mean outcome had everyone got one treatment, minus that under another.

    This is short for ``effect_analysis(estimator, X, y, **params).summary(scale=scale, by=by)``.
    The estimate is cross-fitted, doubly robust and weighted for dropout. It is causal only if X
    holds everything that drove both treatment and outcome. See :ref:`decisions`.

    Parameters
    ----------
    estimator, X, y
        As in :func:`effect_analysis`: "auto" or an outcome model, what was known at time zero with
        the treatment given, and the outcomes.
    scale, by
        As in :meth:`EffectAnalysis.summary`.
    **params : dict
        Passed to :func:`effect_analysis`, such as ``treatment``, ``baseline``, ``population``,
        ``windows``, ``groups`` and ``sample_weight``.

    Returns
    -------
    table : DataFrame
        A row for each column of y, or each window and outcome, with ``effect``, ``std_error``,
        ``lower``, ``upper`` and ``p_value``. :meth:`EffectAnalysis.summary` lists the others.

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
    return effect_analysis(estimator, X, y, **params).summary(scale=scale, by=by)
