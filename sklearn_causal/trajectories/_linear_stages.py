"""The stages of the fit that use a linear model: its terms, its fit, and dropout."""

from typing import NamedTuple

import numpy as np

from .._cohort.covariates import Covariates
from .._cohort.splines import basis, nearness
from .._regression import Term, evaluate, fit_regression
from .._typing import Array, Floats, Indices
from ._batches import Trial
from ._dropout import Dropout, by_stage, impute, informative, variance_ratio
from ._forecast import ChosenTerms, Model, forecasts, linear_inputs, term_inputs
from ._linear import apply_linear, column_kinds, fit_linear
from ._outcomes import subject_means
from ._support import arm_of
from ._treatments import Treatments


class Sample(NamedTuple):
    """The subjects that the linear models learn from."""

    trial: Trial
    covariates: Covariates
    given: Floats
    groups: Indices | None


def add_terms(model: Model, sample: Sample, of_treatment: list[Term]) -> None:
    """Choose the terms that predict each outcome's mean, beside those that predict the treatment.

    One prior variance for all static columns would shrink a confounder as hard as the idle columns
    around it. A confounder predicts both, so it has two chances of being chosen.
    """
    inputs, code = term_inputs(model, sample.covariates), sample.trial.code
    table, width = np.hstack([inputs, code]), inputs.shape[1]
    for mean in subject_means(sample.trial.y).T:
        forced = [*range(width, table.shape[1]), *of_treatment]
        chosen = fit_regression(table, mean, groups=sample.groups, forced=forced).chosen
        # The linear model multiplies its inputs by the treatment itself.
        terms = [own for term in chosen if (own := [f for f in term if f[0] < width])]
        model["chosen"].append(ChosenTerms(terms=terms, centre=evaluate(terms, inputs).mean(0)))


def _kinds(model: Model, trial: Trial, outcome: int) -> Array:
    return column_kinds(
        n_static=trial.cohort.static.shape[1],
        n_variables=model["architecture"]["n_variables"],
        n_knots=model["architecture"]["n_history_knots"],
        own=model["architecture"]["guides"][outcome][0],
        n_scores=trial.score.shape[1],
        n_terms=len(model["chosen"][outcome]["terms"]),
    )


def add_linear(model: Model, sample: Sample, rows: Indices, rng: np.random.Generator) -> Floats:
    """Fit a linear model to each outcome; return their forecasts for ``rows`` when left out."""
    trial, held_out = sample.trial, []
    weights = basis(trial.positions, model["architecture"]["n_knots"])
    for k, inputs in enumerate(linear_inputs(model, sample.covariates, trial.score)):
        kinds, y = _kinds(model, trial, k), trial.y[..., k]
        linear, forecast = fit_linear(
            inputs, trial.code, kinds, y, weights, rows, sample.groups, rng
        )
        model["linear"].append(linear)
        held_out.append(forecast)
    return np.stack(held_out, axis=-1)


def add_dropout(
    model: Model, sample: Sample, treatments: Treatments | None, rng: np.random.Generator
) -> None:
    """Correct the outcomes whose missed visits follow earlier ones, if there are any."""
    trial, scale = sample.trial, model["outcomes"]
    n_knots, stages = len(scale["knots"]), by_stage(trial.positions)
    if not np.isnan(by_stage(trial.y)[:, 1:]).any():
        return
    times = np.tile(scale["knots"], (len(stages), 1))
    parts = [
        [(outcome.mean, np.sqrt(outcome.total)) for outcome in own.outcomes]
        for _, (own,) in forecasts(model, trial.cohort, treatments, [sample.given], times)
    ]
    mean, std = np.concatenate(parts, axis=2).transpose(1, 2, 3, 0)
    mean, std = (mean - scale["mean"]) / scale["spread"], std / scale["spread"]
    residual = by_stage(trial.y - basis(trial.positions, n_knots) @ mean)
    arm = arm_of(treatments, sample.given)
    biased = informative(residual, arm, sample.groups)
    if not biased.any():
        return
    weights = basis(stages, n_knots)
    mean, std = weights @ mean, nearness(stages, n_knots) @ std
    filled = impute(residual, mean, std, sample.covariates.table, trial.code, sample.groups, rng)
    nobody = np.empty(0, np.intp)
    for k, inputs in enumerate(linear_inputs(model, sample.covariates, trial.score)):
        if biased[k]:
            kinds, target = _kinds(model, trial, k), filled.expected[..., k]
            linear, _ = fit_linear(
                inputs, trial.code, kinds, target, weights, nobody, sample.groups, rng
            )
            shift = np.einsum("nvk,nk->nv", weights, apply_linear(linear, inputs, trial.code)[0])
            everyone, measured = [filled.drawn[..., k] - shift, residual[..., k]] / std[..., k]
            widening = variance_ratio(everyone, measured, nearness(stages, n_knots), arm)
            model["dropout"][k] = Dropout(linear=linear, widening=widening)
