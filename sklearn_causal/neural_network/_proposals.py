"""From the causal lasso of one label to its fitted hypotheses."""

from typing import Any

import numpy as np

from .._causal_penalty import CausalPenalty, is_likely_cause
from .._validation import TrainingData
from ._rows import Sample, sample_rows
from ._screen import Screened, Start, screen
from ._search import conjunctions_with, find_units
from ._squash import spread
from ._tuning import fit_output, tune_units
from ._units import Unit, activate, plain_condition, renumbered, used_columns
from ._verdicts import Judge, judge_units


def _propose(start: Start, sample: Sample, screened: Screened, max_conditions: int) -> list[Unit]:
    """Search among the columns that may be causes, and add what else the lasso uses."""
    free = np.flatnonzero(~screened.suspect)
    found = []
    if len(free):
        found = find_units(screened.block[:, free], sample.y, max_conditions, screened.n_tried)
    units = renumbered(found, free)
    for j in np.setdiff1d(np.flatnonzero(start.coef[screened.columns]), used_columns(units)):
        units.append((plain_condition(j, screened.block[:, j]),))
    return renumbered(units, screened.columns)


def fit_hypotheses(
    data: TrainingData,
    start: Start,
    columns: CausalPenalty,
    judge: Judge,
    *,
    max_columns: int,
    max_conditions: int,
    rng: np.random.Generator,
    **options: Any,
) -> dict[str, Any]:
    """Return one label's hypotheses, strongest first, and their model, as plain data."""
    sample = sample_rows(start.y, data.weight, rng)
    screened = screen(data.X, start, sample, max_columns)
    proposed = _propose(start, sample, screened, max_conditions)
    # Effects would blunt that search by explaining the label, so suspects get one of their own.
    doubted = screened.suspect & start.from_detector[screened.columns]
    appeals = conjunctions_with(screened, doubted, sample.y, max_conditions)
    units = proposed + renumbered(appeals, screened.columns)
    excused = start.weights.copy()
    excused[screened.columns] = screened.weights
    start = start._replace(weights=excused)
    weights, scores, scores_std = judge_units(data, start, units, columns, judge)
    for k in range(len(proposed), len(units)):
        if not is_likely_cause(scores[k], scores_std[k]):
            weights[k] = np.inf
    kept, lasso = fit_output(data, start, activate(data.X, units), weights)
    units, members, n_updates = tune_units(
        data.X, start, sample, [units[k] for k in kept], weights[kept], lasso, rng=rng, **options
    )
    active, order = activate(data.X, units), np.arange(len(units))
    for _ in range(2):  # the second time in order of importance, which the curvature must share
        left, lasso = fit_output(data, start, active[:, order], weights[kept[order]])
        used = order[left]
        order = used[np.argsort(-np.abs(lasso.coef[0]) * lasso.std, kind="stable")]

    def plain(units: list[Unit]) -> list[Any]:
        return [tuple(sorted(map(tuple, units[k]))) for k in used]

    return {
        "units": plain(units),
        "members": list(map(plain, members)),
        "spreads": {
            int(j): spread(v) for j, v in zip(screened.columns, screened.block.T, strict=True)
        },
        "coef": lasso.coef[0],
        "intercept": lasso.intercept[0],
        "curvature": lasso.curvature[0],
        "std": lasso.std,
        "support": (active[:, used] > 0.5).mean(axis=0),
        "penalty_weight": weights[kept[used]],
        "score": scores[kept[used]],
        "score_std": scores_std[kept[used]],
        "n_updates": n_updates,
    }
