"""A score for a model's effects, by which a search can choose between models."""

from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from .._events import has_events
from .._layout import find_treatment, is_time_column, split_name
from .._tabular.arms import is_arm, spelled_as
from .._tabular.frames import as_frame, text_labels
from .._tabular.matching import match_columns, match_subjects
from .._typing import Floats
from .._underflow import allow_underflow
from .._unwrap import unwrap
from ._frames import with_column
from ._scores import Scores, cross_fit
from ._study import Study, read_study
from ._summary import overlap_problem

_CACHED = 10  # test sets; a search asks about each of them once for every candidate


class _EffectScorer:
    def __init__(self, contrast: tuple[Any, Any], treatment_column: str | int | None) -> None:
        self.contrast, self.treatment_column = contrast, treatment_column
        self._cache: dict[str, Scores] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A fitted search is pickled with its scorer, and must hold no subject's data.
        return vars(self) | {"_cache": {}}

    def __repr__(self) -> str:
        return "make_effect_scorer(treatment={!r}, baseline={!r})".format(*self.contrast)

    def _cross_fit(self, X: Any, y: Any, column: str, events: dict[str, Any]) -> Scores:
        key = joblib.hash((X, y, column, events))
        if (scores := self._cache.get(key)) is None:
            study = read_study(X, y, column, self.contrast, **events)
            design, scores = cross_fit("auto", None, X, study, "overlap", n_repeats=1, n_jobs=1)
            if scores is None:
                raise ValueError(overlap_problem(design))
            self._cache = dict([*self._cache.items(), (key, scores)][-_CACHED:])
        return scores

    @allow_underflow
    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        X, y = match_subjects(X=X, y=y)
        frame, final, column = as_frame(X), unwrap(estimator)[1], self.treatment_column
        column = getattr(final, "treatment_column", "treatment") if column is None else column
        if (place := find_treatment(list(frame), column)) < 0:
            raise ValueError("X has no column 'treatment'. Name it with treatment_column=.")
        if text_labels(y):
            y = match_columns(y, getattr(final, "outcome_columns_", None), "y")
        # The model predicts each outcome at the subject's own time, so no windows are needed.
        # With events the times stay, since they say which markers came before a censoring.
        later = [name for name in frame if is_time_column(name) and (split_name(name)[1] or 0) > 0]
        known = frame.drop(columns=later) if later and not has_events(y) else X
        if has_events(y) and not hasattr(final, "horizon_"):
            raise TypeError(f"Effects on events need a CFODESurvival, got {type(final).__name__}.")
        events = {"times": final.horizon_, "truncation": "omit"} if has_events(y) else {}
        scores = self._cross_fit(known, y, frame.columns[place], events)
        study = scores.design.study
        given = frame.iloc[:, place]
        one, other = (
            _predict(estimator, with_column(X, place, spelled_as(given, arm)), study)
            for arm in study.arms
        )
        effects = (one - other)[study.rows]
        # A survival model predicts only the first row, which is the first cause's risk.
        usable = np.flatnonzero(study.usable[: effects.shape[1]]).tolist()
        return float(np.mean([_r_score(scores, j, effects[:, j]) for j in usable]))


def _predict(estimator: Any, X: Any, study: Study) -> Floats:
    """Return the (n, n_targets) means: for a classifier, the risk of the event that is counted."""
    if not is_classifier(estimator):
        return np.reshape(np.asarray(estimator.predict(X), dtype=float), (len(study.index), -1))
    classes = pd.Series(estimator.classes_)
    if len(classes) != 2:
        raise ValueError(f"An effect needs a classifier of two classes, got {len(classes)}.")
    values = is_arm(classes, *study.counted.values()) if study.counted else classes
    return estimator.predict_proba(X) @ np.asarray(values, dtype=float)[:, None]


def _r_score(scores: Scores, j: int, effects: Floats) -> float:
    """Return one minus the R-loss of the effects, over that of the best constant effect."""
    design = scores.design
    in_arm, propensities = design.study.in_arm, design.propensities + 1e-12
    compared = in_arm.any(axis=0)
    surprise = compared * (in_arm[0] - propensities[0] / propensities.sum(axis=0))
    modelled = scores.predicted[0, :, j] - scores.predicted[1, :, j]
    left = surprise * modelled + scores.residuals[..., j].sum(axis=0)
    constant = surprise @ left / (surprise @ surprise)
    loss, reference = (np.sum((left - surprise * guess) ** 2) for guess in (effects, constant))
    return float(1 - loss / (reference + 1e-300))


def make_effect_scorer(
    *, treatment: Any = None, baseline: Any = None, treatment_column: str | int | None = None
) -> Any:
    """Make a scorer that judges a model by its effects, not by its fit to the outcome.

    A model's effect is its prediction with the treatment put into X, minus that with the baseline,
    so any regressor, classifier or Pipeline will do. The loss is Nie and Wager's (2021) R-loss::

        mean((y - m(X) - (treated - e(X)) * effect(X))**2)

    The mean outcome ``m`` and the propensity ``e`` are cross-fitted within the test set, as by
    :func:`effect_analysis` with "auto", and are the same for every candidate. The score is one
    minus this loss over that of the best constant effect, averaged over the columns of y. So it
    is positive if the model knows who gains more, and small even for a perfect model. For
    ``CFODESurvival``, the outcome is the first cause by its horizon, with censoring weighted out.

    Parameters
    ----------
    treatment, baseline, treatment_column
        As in :func:`effect_analysis`. Each test set needs 10 measured subjects in each arm.

    Returns
    -------
    scorer : callable
        Takes ``(estimator, X, y)``, and is ready for ``scoring=``. Higher is better.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import PolynomialFeatures
    >>> from sklearn_causal.inspection import make_effect_scorer
    >>> age, luck, noise = np.random.default_rng(0).normal(size=(3, 360))
    >>> X = pd.DataFrame({"age": age, "treatment": age + 2 * luck > 0})
    >>> model, grid = make_pipeline(PolynomialFeatures(), Ridge()), [1, 2]
    >>> search = GridSearchCV(
    ...     model, {"polynomialfeatures__degree": grid}, scoring=make_effect_scorer(), cv=2
    ... )
    >>> search.fit(X, 2 * age * X["treatment"] + noise).best_params_
    {'polynomialfeatures__degree': 2}
    """
    return _EffectScorer((treatment, baseline), treatment_column)
