"""The causal score and the penalty weight of each hypothesis."""

from typing import Any, NamedTuple

import numpy as np

from .._validation import BEFORE, UNKNOWN, TrainingData
from ..linear_model._penalty import weights_from_scores
from ..linear_model._weights import Penalty, detect
from ._rows import Indices, dense_block
from ._screen import Start, by_association
from ._units import Unit, activate, columns_of, used_columns

_CONTEXT = 24  # columns shown to the detector beside the conjunctions and their own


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


def judge_units(
    data: TrainingData, start: Start, units: list[Unit], columns: Penalty, judge: Judge
) -> Penalty:
    """Return a weight, a score and its deviation for each unit, given those of each column.

    A unit of one column takes that column's. A conjunction gets a verdict of its own, which
    stands for those of its columns that the user gave no weight; it pays the largest weight.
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
        # The rule depends on how many columns there are, so it is given as many scores.
        alike = np.full(len(start.weights), scores[k])
        earned = weights_from_scores(alike, data.counts.sum(), judge.causal_strength)
        weights[k] = np.where(start.from_detector, earned, start.weights)[members].max()
    return Penalty(weights, scores, std)
