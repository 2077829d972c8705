"""From the causal lasso of one label to its fitted hypotheses."""

from typing import Any

import numpy as np

from ..._causal_penalty import CausalPenalty, is_likely_cause
from ..._training import History
from ..._typing import Floats, Indices, Mask
from ..._validation import TrainingData
from ...linear_model._fit import LassoFit, fit_lasso
from .._rescoring import Scorer
from .._rows import Sample
from .._screening import Screened, Start
from .._squash import spread
from .._training import can_hold_out
from .conditions import plain_condition
from .layer import Layer
from .module import train_perceptron, tune_thresholds
from .search import find_rules


def _alone(screened: Screened, which: Mask) -> Layer:
    """Make a hypothesis of each of some columns by itself."""
    conditions = (plain_condition(int(j), screened.block[:, j]) for j in np.flatnonzero(which))
    return Layer.from_rules([(condition,) for condition in conditions], screened.columns)


def _search(sample: Sample, screened: Screened, max_conditions: int) -> Layer:
    """Search for rules, and write each one's conditions in the order of X's columns."""
    found = find_rules(screened.block, sample.y, max_conditions, screened.n_tried)
    rules = [tuple(sorted(rule, key=lambda c: screened.columns[c.column])) for rule in found]
    return Layer.from_rules(rules, screened.columns)


def _penalty(
    scorer: Scorer, start: Start, screened: Screened, layer: Layer, dense: bool
) -> CausalPenalty:
    """Return a weight, a score and its standard deviation for each hypothesis.

    A hypothesis on one column takes that column's. Any other is scored itself. Its weight is then
    the largest over its columns of: the user's weight for the column, if there is one, or else its
    own. A searched rule that is no likely cause pays at least each column's weight.
    """
    hypotheses, by_column = layer.hypotheses(), start.penalty.weights.copy()
    by_column[screened.columns] = screened.weights
    first = [columns[0] for columns in hypotheses]
    weights, scores, std = (values[first] for values in start.penalty)
    joint = [k for k, columns in enumerate(hypotheses) if len(columns) > 1]
    if joint and not np.isnan(scores).any():
        found = scorer.score_hypotheses(start, layer.only(joint), binary=not dense)
        weights[joint], scores[joint], std[joint] = found
    for k in joint:
        own, inherited = weights[k], by_column[hypotheses[k]]
        if not (dense or is_likely_cause(scores[k], std[k])):
            own = np.maximum(own, inherited)
        weights[k] = np.where(start.from_detector[hypotheses[k]], own, inherited).max()
    return CausalPenalty(weights, scores, std)


def _fit_output(
    data: TrainingData, start: Start, layer: Layer, weights: Floats
) -> tuple[Indices, LassoFit]:
    """Solve for the output weights exactly. Return the hypotheses that keep one, and their lasso.

    The hypotheses are in order of importance.
    """
    active, kept = layer.activations(data.X), np.arange(len(weights))

    def fit(kept: Indices) -> LassoFit:
        # A last, constant column lets the solver run when no hypothesis is left.
        X = np.column_stack([active[:, kept], np.zeros(len(active))])
        names = np.array([f"hypothesis {k}" for k in range(X.shape[1])], dtype=object)
        table = data._replace(X=X, labels=start.y[None], names=names)
        lasso = fit_lasso(table, np.append(weights[kept], 1)[None], alpha=start.alpha)
        return lasso._replace(coef=lasso.coef[:, :-1], std=lasso.std[:-1])

    lasso = fit(kept)
    while True:  # the refit puts the curvature in the new order, and may zero further weights
        importance = np.abs(lasso.coef[0]) * lasso.std
        kept = kept[np.argsort(-importance, kind="stable")[: np.count_nonzero(importance)]]
        lasso = fit(kept)
        if lasso.coef.all():
            return kept, lasso


def fit_hypotheses(
    scorer: Scorer,
    start: Start,
    sample: Sample,
    screened: Screened,
    *,
    init: str,
    max_conditions: int,
    **options: Any,
) -> tuple[dict[str, Any], History]:
    """Return one label's hypotheses and their model, as plain data, and the training history."""
    data, combinable = scorer.data, screened.only(~screened.high_penalty)
    if init == "dense" and len(combinable.columns) and can_hold_out(sample):
        members, history = train_perceptron(scorer, start, sample, combinable, **options)
        # The members' units do not correspond and cannot be averaged, so the lasso sees them all.
        units = [own.only(own.W.any(axis=0)) for own, _ in members]
        layer = Layer.join(*units, _alone(screened, screened.high_penalty))
        penalty = _penalty(scorer, start, screened, layer, dense=True)
        kept, lasso = _fit_output(data, start, layer, penalty.weights)
    else:
        layer = _search(sample, combinable, max_conditions)
        left_out = (start.coef[screened.columns] != 0) & ~np.isin(screened.columns, layer.columns)
        layer = Layer.join(layer, _alone(screened, left_out))
        penalty = _penalty(scorer, start, screened, layer, dense=False)
        kept, lasso = _fit_output(data, start, layer, penalty.weights)
        rules = layer.only(kept), np.append(lasso.coef, lasso.intercept)
        penalty = CausalPenalty(*(values[kept] for values in penalty))
        layer, tuned, history = tune_thresholds(
            data.X, sample, rules, start.alpha, penalty.weights, **options
        )
        kept, lasso = _fit_output(data, start, layer, penalty.weights)
        members = [(own.only(kept), np.append(lasso.coef, lasso.intercept)) for own in tuned]
    layer = layer.only(kept)
    return {
        "layer": layer._asdict(),
        "members": [(own._asdict(), output) for own, output in members],
        "spreads": dict(zip(screened.columns.tolist(), map(spread, screened.block.T), strict=True)),
        "coef": lasso.coef[0],
        "intercept": lasso.intercept[0],
        "curvature": lasso.curvature[0],
        "std": lasso.std,
        "support": (layer.activations(data.X) > 0.5).mean(axis=0),
        "penalty_weight": penalty.weights[kept],
        "score": penalty.scores[kept],
        "score_std": penalty.scores_std[kept],
    }, history
