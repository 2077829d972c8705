"""From the causal lasso of one label to its fitted hypotheses."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._causal_penalty import CausalPenalty
from ..._training import History
from ..._typing import Indices, Mask
from ..._validation import TrainingData
from ..._verdicts import is_likely_cause
from ...linear_model._fit import LassoFit, fit_lasso
from .._rescoring import Scorer
from .._rows import Sample
from .._screening import Screened, Start
from .._squash import spread
from .._training import can_hold_out
from .._uncertainty import tangent_errors
from .hypotheses import Hypotheses
from .layer import Layer
from .lines import Lines
from .module import Member, train_perceptron, tune_thresholds
from .replicas import replicate
from .search import Search


def _search(
    sample: Sample, screened: Screened, max_conditions: int, alpha: float
) -> tuple[Layer, Indices, dict[str, Any] | None]:
    """Return the rules found, the columns best read as lines, and the search's replicas."""
    if not len(screened.columns):
        return Layer.from_rules([], screened.columns), screened.columns, None
    search = Search(screened.block, sample, max_conditions, screened.n_tried)
    found = search.rules(terms := search.run())
    straight = [rule[0].column for rule in found if np.isinf(rule[0].width)]
    found = [rule for rule in found if np.isfinite(rule[0].width)]
    rules = [tuple(sorted(rule, key=lambda c: screened.columns[c.column])) for rule in found]
    replicas = replicate(search, terms, sample, screened, alpha)
    return Layer.from_rules(rules, screened.columns), screened.columns[straight], replicas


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
) -> tuple[Hypotheses, CausalPenalty, LassoFit]:
    """Solve for the output weights exactly, and keep the hypotheses that have one."""
    features, kept = hypotheses.features(data.X), np.ones(len(penalty.weights), dtype=bool)
    scored = np.array([start.from_detector[c].all() for c in hypotheses.columns()], dtype=bool)
    stack: Any = partial(sparse.hstack, format="csc") if sparse.issparse(features) else np.hstack
    while True:  # the refit numbers the curvature's columns afresh, and may zero further weights
        # A last, constant column lets the solver run when no hypothesis is left. It also shows
        # `fit_lasso` the weight of 1 that a hypothesis pays unless it is scored as a cause.
        X = stack([features[:, kept], np.zeros((len(start.y), 1))])
        names = np.array([f"hypothesis {k}" for k in range(X.shape[1])], dtype=object)
        table = data._replace(X=X, labels=start.y[None], names=names)
        weights, own = np.append(penalty.weights[kept], 1), np.append(scored[kept], True)
        lasso = fit_lasso(table, weights[None], scored=own, alpha=start.alpha)
        lasso = lasso._replace(coef=lasso.coef[:, :-1], std=lasso.std[:-1])
        if lasso.coef.all():
            return hypotheses.only(kept), CausalPenalty(*(v[kept] for v in penalty)), lasso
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
    left_out, replicas = start.coef != 0, None
    members: list[Member] = []  # only dense units differ between members
    if init == "dense" and len(combinable.columns) and can_hold_out(sample):
        members, history = train_perceptron(scorer, start, sample, combinable, **options)
        # The members' units do not correspond and cannot be averaged, so the lasso sees them all.
        layer = Layer.join(*(own.only(own.W.any(axis=0)) for own, _ in members))
        left_out[combinable.columns] = False
        penalty = _penalty(scorer, start, screened, layer, dense=True)
        found = _add_lines(data.X, start, layer, penalty, left_out)
        # The members' disagreement already covers which units the detector happens to favour.
        unscored = start._replace(from_detector=np.zeros_like(left_out))
        hypotheses, penalty, lasso = _fit_output(data, unscored, *found)
    else:
        layer, straight, replicas = _search(sample, combinable, max_conditions, start.alpha)
        penalty = _penalty(scorer, start, screened, layer, dense=False)
        for columns, weight in zip(layer.hypotheses(), penalty.weights, strict=True):
            # A raised penalty may take a conjunction out, and its columns must not go with it.
            left_out[columns] &= (len(columns) > 1) & (weight > 1) & (start.coef[columns] != 0)
        left_out[straight] = True
        found = _add_lines(data.X, start, layer, penalty, left_out)
        hypotheses, penalty, lasso = _fit_output(data, start, *found)
        (layer, lines), (coef, slopes) = hypotheses, hypotheses.split(lasso.coef[0])
        layer, history = tune_thresholds(
            data.X,
            sample,
            (layer, np.append(coef, lasso.intercept)),
            start.alpha,
            hypotheses.split(penalty.weights)[0],
            offset=(lines.from_zero(data.X) @ slopes)[sample.rows],
            **options,
        )
        hypotheses, penalty, lasso = _fit_output(data, start, Hypotheses(layer, lines), penalty)
    spreads = dict(zip(screened.columns.tolist(), map(spread, screened.block.T), strict=True))
    X, (coef, _) = data.X[sample.rows], hypotheses.split(lasso.coef[0])
    logits = hypotheses.features(X) @ lasso.coef[0] + lasso.intercept[0]
    return {
        "errors": tangent_errors(*hypotheses.layer.tangents(X, coef, spreads), sample, logits),
        "replicas": replicas,
        "layer": hypotheses.layer._asdict(),
        "lines": hypotheses.lines._asdict(),
        "order": np.argsort(-np.abs(lasso.coef[0]) * lasso.std, kind="stable"),
        "members": [(own._asdict(), output) for own, output in members],
        "spreads": spreads,
        "coef": lasso.coef[0],
        "intercept": lasso.intercept[0],
        "curvature": lasso.curvature[0],
        "std": lasso.std,
        "support": hypotheses.support(data.X),
        "penalty_weight": penalty.weights,
        "score": penalty.scores,
        "score_std": penalty.scores_std,
    }, history
