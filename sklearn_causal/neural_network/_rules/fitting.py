"""From the causal lasso of one label to its fitted hypotheses."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._causal_penalty import CausalPenalty, is_likely_cause
from ..._training import History
from ..._typing import Indices, Mask
from ..._validation import TrainingData
from ...linear_model._fit import LassoFit, fit_lasso
from .._rescoring import Scorer
from .._rows import Sample
from .._screening import Screened, Start
from .._squash import spread
from .._training import can_hold_out
from .hypotheses import Hypotheses
from .layer import Layer
from .lines import Lines
from .module import train_perceptron, tune_thresholds
from .search import find_rules


def _search(sample: Sample, screened: Screened, max_conditions: int) -> tuple[Layer, Indices]:
    """Search for rules. Return them, and the columns of X that are best read as straight lines."""
    found = find_rules(screened.block, sample, max_conditions, screened.n_tried)
    straight = [rule[0].column for rule in found if np.isinf(rule[0].width)]
    found = [rule for rule in found if np.isfinite(rule[0].width)]
    rules = [tuple(sorted(rule, key=lambda c: screened.columns[c.column])) for rule in found]
    return Layer.from_rules(rules, screened.columns), screened.columns[straight]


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


def _add_lines(
    X: Any, start: Start, layer: Layer, penalty: CausalPenalty, left_out: Mask
) -> tuple[Hypotheses, CausalPenalty]:
    """Add a line for each column of X that is ``left_out``, under that column's own penalty."""
    lines = Lines.of(X, np.flatnonzero(left_out))
    joined = (np.append(a, b[left_out]) for a, b in zip(penalty, start.penalty, strict=True))
    return Hypotheses(layer, lines), CausalPenalty(*joined)


def _fit_output(
    data: TrainingData, start: Start, hypotheses: Hypotheses, penalty: CausalPenalty
) -> tuple[Hypotheses, CausalPenalty, LassoFit, Mask]:
    """Solve for the output weights exactly, and keep the hypotheses that have one.

    Returns those, their penalty, their lasso, and which of the given hypotheses they are.
    """
    features, kept = hypotheses.features(data.X), np.ones(len(penalty.weights), dtype=bool)
    stack: Any = partial(sparse.hstack, format="csc") if sparse.issparse(features) else np.hstack
    while True:  # the refit numbers the curvature's columns afresh, and may zero further weights
        # A last, constant column lets the solver run when no hypothesis is left.
        X = stack([features[:, kept], np.zeros((len(start.y), 1))])
        names = np.array([f"hypothesis {k}" for k in range(X.shape[1])], dtype=object)
        table = data._replace(X=X, labels=start.y[None], names=names)
        lasso = fit_lasso(table, np.append(penalty.weights[kept], 1)[None], alpha=start.alpha)
        lasso = lasso._replace(coef=lasso.coef[:, :-1], std=lasso.std[:-1])
        if lasso.coef.all():
            return hypotheses.only(kept), CausalPenalty(*(v[kept] for v in penalty)), lasso, kept
        kept[kept] = lasso.coef[0] != 0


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
    left_out = start.coef != 0
    if init == "dense" and len(combinable.columns) and can_hold_out(sample):
        members, history = train_perceptron(scorer, start, sample, combinable, **options)
        # The members' units do not correspond and cannot be averaged, so the lasso sees them all.
        layer = Layer.join(*(own.only(own.W.any(axis=0)) for own, _ in members))
        left_out[combinable.columns] = False
        penalty = _penalty(scorer, start, screened, layer, dense=True)
        found = _add_lines(data.X, start, layer, penalty, left_out)
        hypotheses, penalty, lasso, _ = _fit_output(data, start, *found)
    else:
        layer, straight = _search(sample, combinable, max_conditions)
        penalty = _penalty(scorer, start, screened, layer, dense=False)
        for columns, weight in zip(layer.hypotheses(), penalty.weights, strict=True):
            # A raised penalty may take a conjunction out, and its columns must not go with it.
            left_out[columns] &= (len(columns) > 1) & (weight > 1) & (start.coef[columns] != 0)
        left_out[straight] = True
        found = _add_lines(data.X, start, layer, penalty, left_out)
        hypotheses, penalty, lasso, _ = _fit_output(data, start, *found)
        (layer, lines), (coef, slopes) = hypotheses, hypotheses.split(lasso.coef[0])
        layer, tuned, history = tune_thresholds(
            data.X,
            sample,
            (layer, np.append(coef, lasso.intercept)),
            start.alpha,
            hypotheses.split(penalty.weights)[0],
            offset=(lines.from_zero(data.X) @ slopes)[sample.rows],
            **options,
        )
        hypotheses, penalty, lasso, kept = _fit_output(
            data, start, Hypotheses(layer, lines), penalty
        )
        output = np.append(hypotheses.split(lasso.coef[0])[0], lasso.intercept)
        members = [(own.only(kept[: len(coef)]), output) for own in tuned]
    return {
        "layer": hypotheses.layer._asdict(),
        "lines": hypotheses.lines._asdict(),
        "order": np.argsort(-np.abs(lasso.coef[0]) * lasso.std, kind="stable"),
        "members": [(own._asdict(), output) for own, output in members],
        "spreads": dict(zip(screened.columns.tolist(), map(spread, screened.block.T), strict=True)),
        "coef": lasso.coef[0],
        "intercept": lasso.intercept[0],
        "curvature": lasso.curvature[0],
        "std": lasso.std,
        "support": hypotheses.support(data.X),
        "penalty_weight": penalty.weights,
        "score": penalty.scores,
        "score_std": penalty.scores_std,
    }, history
