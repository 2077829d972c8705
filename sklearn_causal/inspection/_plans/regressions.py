"""Iterated regressions, from an outcome's visit back to time zero (Bang and Robins 2005).

``Q_k`` is a subject's expected outcome if a plan is followed from decision k on. It is the
regression of ``Q_{k+1}``, or at the last step of the outcome itself, on the history and the
treatment given, evaluated at the treatment that the plan asks for. It is fitted to all who stayed,
whatever they were given, and predicts each subject from a fit without them.

A long follow-up needs hundreds of these. So the search for curves and products runs once for each
outcome, one visit ahead and on all steps together. Each ``Q_k`` is a ridge regression on the
history, fixed curves and what the searches found, and all those of one step share the work.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from ..._regression import Term, evaluate, fit_regression, products
from ..._typing import Floats, Indices, Mask
from .._crossfit import Folds, mean_by_row
from .._study import MIN_MEASURED
from .history import Decisions, curves, recent, standardised
from .weights import Propensities

_PENALTIES = 3.0, 30.0, 300.0, 3000.0
_CORE_PENALTY = 0.1  # only enough to settle columns that repeat one another
_MAX_MODIFIERS = 10  # static columns whose product with the treatment is there without a search
_SEARCH_ROWS = 4_000


class Step(NamedTuple):
    """One step's regressions, for the n subjects present at it."""

    inputs: Floats  # (3, n, columns): with the treatment given, and then with each plan's
    targets: Floats  # (n, m), with NaN where not known
    as_planned: Mask  # (2, n): who was given what each plan asks for
    folds: Folds


# From a step and its built-in (2, n, m) predictions under the two plans, to better ones.
Learner = Callable[[Step, Floats], Floats]


def _inputs(data: Decisions, subject: Indices, step: Indices | int) -> Floats:
    """Return the history with the treatment given, and with each plan's."""
    doses = [data.doses[subject, step], *data.options[data.planned[:, subject, step]]]
    history = data.history(subject, step)
    return np.stack([np.hstack([history, dose]) for dose in doses])


def _bends(data: Decisions, subject: Indices, step: Indices | int, dose: Floats) -> Floats:
    """Return curves of the latest values, and the products that let the effect vary."""
    latest = data.latest[subject, step]
    bent, before = curves(latest), data.options[data.before[subject, step].clip(0)]
    modifiers = np.hstack([latest, bent, before, data.static[subject, :_MAX_MODIFIERS]])
    varied = products(dose - dose[0].mean(axis=0), modifiers - modifiers.mean(axis=0))
    return np.concatenate([np.broadcast_to(bent, (len(dose), *bent.shape)), varied], axis=-1)


def one_ahead(data: Decisions) -> Iterator[tuple[Indices, Indices, Floats]]:
    """Yield each outcome's decisions to search on: the subjects, the steps and the next values."""
    for y in np.moveaxis(data.outcomes, -1, 0):
        subject, step = (part[:_SEARCH_ROWS] for part in np.nonzero(~np.isnan(y)))
        if len(subject) >= MIN_MEASURED:
            yield subject, step, y[subject, step]


def find_terms(data: Decisions) -> list[Term]:
    """Search, one visit ahead, for the curves and products that the fixed columns leave out."""
    terms = []
    for subject, step, y in one_ahead(data):
        dose = data.doses[subject, step]
        inputs = np.hstack([data.history(subject, step), dose])
        fixed = np.hstack([inputs, _bends(data, subject, step, dose[None])[0]])
        left = y - Ridge().fit(fixed, y).predict(fixed)
        terms += fit_regression(inputs, left, groups=data.groups_of(subject)).chosen
    return terms


def _drivers(data: Decisions, propensities: Propensities) -> Floats:
    """Return, at each step, each option's propensity, and its earlier propensities and choices.

    Without them, an earlier treatment would take the blame for whatever it was given for, as far
    as the other columns miss that, and the next regression would mistake this for its effect.
    """
    propensity = np.moveaxis(propensities.options, 0, -1)
    past = np.roll(np.dstack([propensity, data.doses]), 1, axis=1)
    past[:, 0] = 0
    return np.dstack([propensity, recent(past)])


def _design(
    data: Decisions, k: int, inputs: Floats, drivers: Floats, terms: list[Term]
) -> tuple[Floats, Mask]:
    """Return step k's (3, n_present, columns) design, and which columns are not to be shrunk.

    These are the treatment and whatever drove it, since shrinking either leaves confounding.
    """
    rows, dose = np.flatnonzero(data.present[:, k]), inputs[..., -data.doses.shape[-1] :]
    now = drivers[rows, k, : len(data.options)]
    varied = products(dose - dose[0].mean(axis=0), now - now.mean(axis=0))
    core = [dose, data.latest[rows, k], drivers[rows, k], varied]
    rest = [
        inputs[..., : -dose.shape[-1]],
        np.stack([evaluate(terms, view) for view in inputs]),
        _bends(data, rows, k, dose),
        *data.options[data.planned[:, rows, k]],
    ]
    design = np.concatenate([np.broadcast_to(p, (3, *p.shape[-2:])) for p in core + rest], axis=-1)
    is_core = np.arange(design.shape[-1]) < sum(part.shape[-1] for part in core)
    varies = design[0].std(axis=0) > 1e-9
    return standardised(design[..., varies]), is_core[varies]


def ridge(design: Floats, is_core: Mask, y: Floats, weights: Floats, folds: Folds) -> Floats:
    """Return held-out (3, n, m) predictions of the (n, m) targets, each with its best penalty.

    The fit is to ``design[0]``. Rows of weight 0 are only predicted.
    """
    y = np.where(weights[:, None] > 0, y, 0)
    centre = weights @ y / weights.sum()
    design = np.concatenate([design, np.ones((*design.shape[:2], 1))], axis=-1)
    penalties = [np.diag(np.where([*is_core, True], _CORE_PENALTY, p)) for p in _PENALTIES]
    coefs = []
    for train, _ in folds:
        weighted = design[0, train].T * weights[train]
        gram, moment = weighted @ design[0, train], weighted @ (y[train] - centre)
        coefs.append(np.linalg.solve(gram + penalties, moment[None]))
    pairs = list(zip(coefs, (test for _, test in folds), strict=True))
    loss = sum(
        weights[test] @ (design[0, test] @ coef + centre - y[test]) ** 2 for coef, test in pairs
    )
    best = np.argmin(loss, axis=0), slice(None), np.arange(y.shape[1])
    by_fold = [(design[:, test] @ coef[best].T).swapaxes(0, 1) for coef, test in pairs]
    return centre + mean_by_row(by_fold, folds, len(y)).swapaxes(0, 1)


def among(folds: Folds, rows: Indices, n: int) -> Folds:
    """Return the folds of a table whose rows belong to these of the n subjects."""
    marks = np.zeros((len(folds), 2, n), dtype=bool)
    for mark, (train, test) in zip(marks, folds, strict=True):
        mark[0, train] = mark[1, test] = True
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in marks[..., rows]]


def iterate(
    data: Decisions,
    cells: Indices,
    propensities: Propensities,
    folds: Folds,
    users: Learner | None = None,
) -> tuple[list[Floats], Floats]:
    """Return, for each (step, outcome) in ``cells``, Q as (2, n, step + 2), ending in the outcome.

    It is NaN for those who had dropped out, and for an outcome that was not measured. Also return,
    as (cells, n), by how much the treatments given moved each outcome from between the two plans.
    """
    n, terms = len(data.static), propensities.terms + find_terms(data)
    drivers = _drivers(data, propensities)
    found = [np.full((2, n, step + 2), np.nan) for step, _ in cells]
    moved = np.zeros((len(cells), n))
    for expected, (step, outcome) in zip(found, cells, strict=True):
        expected[..., -1] = data.outcomes[:, step, outcome]
    for k in reversed(range(cells[:, 0].max() + 1)):
        rows = np.flatnonzero(data.present[:, k])
        inputs, own_folds = _inputs(data, rows, k), among(folds, rows, n)
        design, is_core = _design(data, k, inputs, drivers, terms)
        as_planned = data.planned[:, rows, k] == data.given[rows, k]
        # Each outcome of this step has its own gaps, but is the same under both plans.
        batches: list[tuple[Any, list[int]]] = [
            ([j], [0]) for j in np.flatnonzero(cells[:, 0] == k)
        ]
        if len(later := np.flatnonzero(cells[:, 0] > k)):
            batches.append((np.repeat(later, 2), [0, 1] * len(later)))
        for targets, plans in batches:
            y = np.column_stack(
                [found[j][p, rows, k + 1] for j, p in zip(targets, plans, strict=True)]
            )
            weights = data.survey[rows] * ~np.isnan(y[:, 0])
            built_in = ridge(design, is_core, y, weights, own_folds)
            predicted = built_in[1:]
            if users is not None:
                predicted = users(Step(inputs, y, as_planned, own_folds), predicted)
            for column, (j, plan) in enumerate(zip(targets, plans, strict=True)):
                for p in [plan] if len(plans) > 1 else [0, 1]:
                    found[j][p, rows, k] = predicted[p, :, column]
                    moved[j, rows] += (built_in[0] - built_in[1 + p])[:, column] / 2
    return found, moved
