"""Held-out hazards: of the events under each arm, and of censoring under the arm given."""

from typing import Any

import numpy as np
from sklearn.base import clone

from ..._cohort.order import renumbered
from ..._events import DURATION, EVENT, Events, choose_cuts, exposures
from ..._hazard import Columns, find_terms, fit_hazard_inputs, fit_linear_hazard
from ..._propensity import balancing_score
from ..._regression import evaluate
from ..._tabular.frames import take
from ..._typing import Floats, Indices
from ..._unwrap import unwrap
from ..._weak_confounders import baseline_inputs
from .._crossfit import Folds, arm_table, mean_by_row, stratified_folds
from .._parallel import run
from .._study import Study
from .._wrapped import Subjects, transform
from .censoring import Censoring, fit_censoring
from .prompted import prompted_hazards

_FOLDS = 20  # holding one out costs a single Newton step, so the split leaves little to luck
_MIN_EVENTS = 10  # with fewer, censoring is the same for all
_MAX_HAZARD = 20.0  # cumulative; it keeps the chance of being event-free above rounding errors


def is_survival_model(estimator: Any) -> bool:
    """Tell whether a model predicts curves, as those of hazardous and scikit-survival do too."""
    names = ("predict_cumulative_incidence", "predict_survival_function")
    return any(hasattr(estimator, name) for name in names)


def until(events: Events, time: float) -> Events:
    """End all follow-up at a time."""
    cause = np.where(events.duration <= time, events.cause, 0)
    return events._replace(cause=cause, duration=np.minimum(events.duration, time))


def _columns(events: Events, study: Study) -> dict[str, Columns]:
    """Return the linear hazard's inputs, with the terms that predict the events or the arm.

    A confounder's effect on the events may be too weak for it to be found there.
    """
    baseline, inputs = study.baseline, baseline_inputs(study.baseline)
    covariates, fit = baseline.covariates, baseline.propensity
    terms = find_terms(inputs, events, study.in_arm, baseline.categories, baseline.groups)
    terms += fit.terms if fit else []
    values = np.hstack([evaluate(terms, inputs), balancing_score(fit and fit.model, covariates)])
    values = values[:, np.ptp(values, axis=0) > 0]
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    columns = fit_hazard_inputs(covariates, baseline.scaling, baseline.categories)
    return columns.columns(covariates) | {"confounder": Columns(values, np.arange(values.shape[1]))}


def linear_hazards(events: Events, study: Study, cuts: Floats, n_causes: int) -> Floats:
    """Return the library's held-out hazards under both arms, (2, n, causes, intervals)."""
    n, groups, folds = len(study.rows), study.baseline.groups, np.empty(len(study.rows), np.intp)
    rng, had = np.random.RandomState(0), events.cause[:, None] == np.arange(1, n_causes + 1)
    for k, (_, test) in enumerate(stratified_folds(study.in_arm, had, groups, min(_FOLDS, n), rng)):
        folds[test] = k
    # Each subject has a row in both arms. One without weight is only predicted.
    twice, weights = np.tile(np.arange(n), 2), (study.in_arm * study.survey).ravel()
    # Survey weights are scaled to carry as much information as the events that were seen.
    of_events = weights[(events.cause[twice] > 0) & (weights > 0)]
    columns = {kind: part.take(twice) for kind, part in _columns(events, study).items()}
    controls = np.repeat([[0.5], [-0.5]], n, axis=0)
    fit = fit_linear_hazard(
        columns,
        controls,
        events.take(twice),
        cuts,
        n_causes=n_causes,
        weight=weights * (of_events.sum() / np.sum(of_events**2) if of_events.size else 1),
        groups=renumbered(groups, twice),
        folds=folds[twice],
    )
    return fit.held_out(columns, controls).reshape(2, n, n_causes, -1)


def censoring_models(events: Events, study: Study, horizon: float) -> list[Censoring]:
    """Model, for each arm, who is censored before the horizon."""
    left = Events(1 * ((events.cause == 0) & (events.duration < horizon)), events.duration)
    cuts, relative = np.array([0, horizon]), np.ones((2, len(study.rows), 1))
    if left.cause.sum() >= _MIN_EVENTS:
        cuts = choose_cuts(left)
        relative = linear_hazards(left, study, cuts, 1)[:, :, 0]
    models = []
    for rows, own in zip(map(np.flatnonzero, study.in_arm), relative, strict=True):
        survey, hazards = study.survey[rows], (own[rows], cuts)
        if markers := [marker.take(rows) for marker in study.markers]:
            table = baseline_inputs(study.baseline)[rows]
            groups = renumbered(study.baseline.groups, rows)
            hazards = prompted_hazards(left.take(rows), markers, table, *hazards, survey, groups)
        models.append(fit_censoring(events.take(rows), *hazards, survey))
    return models


def _from_curves(curves: Floats, cuts: Floats) -> Floats:
    """Return the hazards that give these (..., causes, cuts) cumulative incidences."""
    steps = np.maximum(np.diff(curves), 1e-9)
    free = np.maximum(1 - np.cumsum(steps.sum(axis=-2, keepdims=True), axis=-1), 1e-6)
    total = np.maximum(-np.diff(np.log(free), prepend=0), 1e-9) / np.diff(cuts)
    return total * steps / steps.sum(axis=-2, keepdims=True)


def _padded(curves: Floats, n_causes: int) -> Floats:
    """Drop the event-free curve, and add one of zeros for a last cause that a fold lacked."""
    return np.pad(curves[:, 1:], [(0, 0), (0, 1 + n_causes - curves.shape[1]), (0, 0)])


def _forecast(
    estimator: Any,
    X: Any,
    study: Study,
    events: Events,
    cuts: Floats,
    train: Indices,
    test: Indices,
) -> Floats:
    """Return the (n_test, 2, causes, cuts) incidences of a model that knows of treatments."""
    times = np.minimum(cuts, events.duration[train].max())
    fitted = clone(estimator).fit(take(X, study.rows[train]), take(study.y, study.rows[train]))
    subjects = Subjects(fitted, take(X, study.rows[test]), study.treatment_index)
    predict = subjects.model.predict_cumulative_incidence
    curves = [predict(x, times=times) for x in subjects.compared(*study.arms)]
    return np.stack([_padded(one, events.n_causes) for one in curves], axis=1)


def _fit_by_arm(
    estimator: Any,
    X: Any,
    study: Study,
    events: Events,
    cuts: Floats,
    train: Indices,
    test: Indices,
) -> Floats:
    """Return the same for any other survival model, which is fitted to each arm."""
    curves, final = np.zeros((len(test), 2, events.n_causes, len(cuts))), unwrap(estimator)[1]
    competing = hasattr(final, "predict_cumulative_incidence")
    if events.n_causes > 1 and not competing:
        raise TypeError(f"y has {events.n_causes} causes, and {type(final).__name__} models one.")
    for arm, in_arm in enumerate(study.in_arm):
        own = events.take(rows := train[in_arm[train]])
        if not own.cause.any():
            continue
        y = np.empty(len(rows), [(EVENT, int if competing else bool), (DURATION, float)])
        y[EVENT], y[DURATION] = own.cause, own.duration
        steps, model = unwrap(clone(estimator).fit(take(X, rows), y))
        asked, times = transform(steps, take(X, test)), np.minimum(cuts, own.duration.max())
        if competing:
            found = model.predict_cumulative_incidence(asked, times=times)
            curves[:, arm] = _padded(found, events.n_causes)
        else:
            curves[:, arm, 0] = [1 - free(times) for free in model.predict_survival_function(asked)]
    return curves


def users_hazards(
    estimator: Any, X: Any, study: Study, cuts: Floats, splits: list[Folds], n_jobs: int | None
) -> Floats:
    """Cross-fit the user's survival model, and return (2, n, causes, intervals) hazards."""
    folds, fit = [fold for split in splits for fold in split], _forecast
    if not hasattr(unwrap(estimator)[1], "predict_effect"):
        fit, X = _fit_by_arm, arm_table(estimator, study)
    by_fold = run(fit, [(estimator, X, study, study.events, cuts, *fold) for fold in folds], n_jobs)
    curves = mean_by_row(by_fold, folds, len(study.rows)).swapaxes(0, 1)
    if not np.isfinite(curves).all():
        raise ValueError("The outcome model predicted NaN or infinity.")
    curves[..., 0] = 0  # events at time zero fall into the first interval
    return _from_curves(curves, cuts)


def stacked(first: Floats, second: Floats, events: Events, study: Study, cuts: Floats) -> Floats:
    """Return the mixture of two models' hazards that has the best held-out likelihood."""
    exposure, counts = exposures(events, cuts, first.shape[2])

    def mixture(share: float) -> Floats:
        return first + share * (second - first)

    def likelihood(share: float) -> float:
        terms = counts * np.log(mixture(share)) - exposure[:, None] * mixture(share)
        return float(np.sum(study.in_arm * study.survey * terms.sum(axis=(2, 3))))

    return mixture(max([0, 0.25, 0.5, 0.75, 1], key=likelihood))


def bounded(hazards: Floats, cuts: Floats) -> Floats:
    """Lower the hazards of subjects who are all but certain to have an event."""
    total = hazards.sum(axis=-2, keepdims=True) @ np.diff(cuts)[:, None]
    return hazards * np.minimum(1, _MAX_HAZARD / total)
