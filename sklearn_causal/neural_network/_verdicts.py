"""The causal score and the penalty weight of each hypothesis."""

from typing import Any, NamedTuple

import numpy as np

from .._causal_penalty import CausalPenalty, detect, is_likely_cause, weights_from_scores
from .._typing import Floats, Indices
from .._validation import BEFORE, UNKNOWN, TrainingData
from ._rows import Sample, dense_block
from ._screen import Screened, Start, by_association
from ._search import conjunctions_with
from ._units import Unit, activate, columns_of, renumbered, used_columns

_CONTEXT = 24  # columns shown to the detector beside the conjunctions and their own
_DOUBTED = 2.0  # a penalty weight that is worth an appeal


class Judge(NamedTuple):
    """The estimator's settings that turn an activation into a penalty weight."""

    detector: Any
    causal_strength: float | str
    n_jobs: int | None


def _score_conjunctions(data: TrainingData, start: Start, units: list[Unit], judge: Judge) -> Any:
    """Score whether each row meets each conjunction, as one more column of the table.

    The detector orients a column by its neighbours, so it also sees the conjunctions' own columns
    and those closest to the label.
    """
    context: Indices = np.union1d(used_columns(units), by_association(data.X, start)[:_CONTEXT])
    met = activate(data.X, units) > 0.5
    table = np.hstack([met, dense_block(data.X, np.arange(len(met)), context)])
    earlier = [(data.timing[list(columns_of(unit))] == BEFORE).all() for unit in units]
    timing = np.append(np.where(earlier, BEFORE, UNKNOWN), data.timing[context]).astype(np.int8)
    shown = data._replace(X=table, labels=start.y[None], timing=timing)
    return [found[0, : len(units)] for found in detect(shown, judge.detector, judge.n_jobs)]


def _weight(data: TrainingData, score: Floats, std: Floats, judge: Judge) -> Floats:
    """Return the penalty weight of a score, by the rule that the columns' weights came from."""
    return weights_from_scores(
        score, std, judge.causal_strength, n_samples=data.counts.sum(), n_features=len(data.names)
    )


def judge_units(
    data: TrainingData, start: Start, units: list[Unit], columns: CausalPenalty, judge: Judge
) -> CausalPenalty:
    """Return a weight, a score and its deviation for each unit, given those of each column.

    A unit of one column takes that column's. A conjunction gets a score of its own. It pays the
    largest of that score's weight and its columns' weights, but a likely cause is let off the
    weights that the detector gave its columns. Those that the user gave always stand.
    """
    first = [unit[0].column for unit in units]
    weights, scores, std = (values[first] for values in columns)
    joint = [k for k, unit in enumerate(units) if len(unit) > 1]
    if joint and not np.isnan(scores).any():
        scores[joint], std[joint] = _score_conjunctions(
            data, start, [units[k] for k in joint], judge
        )
    for k in joint:
        members = list(columns_of(units[k]))
        earned = _weight(data, scores[k], std[k], judge)
        if not is_likely_cause(scores[k], std[k]):
            earned = np.maximum(earned, start.weights)
        weights[k] = np.where(start.from_detector, earned, start.weights)[members].max()
    return CausalPenalty(weights, scores, std)


def appeal(
    data: TrainingData, start: Start, sample: Sample, screened: Screened, judge: Judge
) -> Screened:
    """Lighten the penalty on doubted columns that form a pair which is a likely cause.

    Causes that act only together are strongly dependent among the cases, as effects are, and the
    detector often takes one of them for an effect. It reads their conjunction far better.
    """
    judged = start.from_detector[screened.columns]
    weights, suspect = screened.weights.copy(), screened.suspect.copy()
    pairs = conjunctions_with(screened, judged & (weights > _DOUBTED), sample.y, 2)
    if pairs:
        verdicts = _score_conjunctions(data, start, renumbered(pairs, screened.columns), judge)
        for pair, score, std in zip(pairs, *verdicts, strict=True):
            if is_likely_cause(score, std):
                cleared = [j for j in columns_of(pair) if judged[j]]
                weights[cleared] = weights[cleared].clip(max=_weight(data, score, std, judge))
                suspect[cleared] = False
    return screened._replace(weights=weights, suspect=suspect)
