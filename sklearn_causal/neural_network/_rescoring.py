"""Causal scores and penalty weights for combinations of columns."""

from typing import Any, NamedTuple

import numpy as np

from .._causal_penalty import CausalPenalty, detect, weights_from_scores
from .._typing import Array, Mask
from .._validation import BEFORE, UNKNOWN, TrainingData, Variables
from .._verdicts import is_likely_cause
from ._rows import Sample, dense_block
from ._rules.layer import Layer
from ._rules.search import find_rules
from ._screening import Screened, Start, by_association

_CONTEXT = 24  # columns shown to the detector beside the hypotheses and their own


class Scorer(NamedTuple):
    """Scores new columns with the detector, and turns the scores into weights as for X's own."""

    data: TrainingData
    detector: Any
    causal_strength: float | str
    n_jobs: int | None

    def penalty_of(self, table: Array, y: Mask, timing: Any) -> CausalPenalty:
        """Return a weight, a score and its standard deviation for each column of a table."""
        variables = Variables.of_matrix(table, timing)
        shown = self.data._replace(variables=variables, labels=y[None])
        found = detect(shown, self.detector, self.n_jobs)
        scores, std = found["score"][0], found["std"][0]
        n, k = self.data.X.shape
        n *= self.data.evidence.mean()  # the effective size of all the rows, not only those shown
        weights = weights_from_scores(scores, std, self.causal_strength, n_samples=n, n_features=k)
        return CausalPenalty(weights, scores, std)

    def on_rows(self, rows: Any) -> "Scorer":
        """Return the scorer for tables that hold only some of the rows."""
        groups = self.data.groups
        groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        return self._replace(
            data=self.data._replace(evidence=self.data.evidence[rows], groups=groups)
        )

    def timing(self, hypotheses: list[Any]) -> Any:
        """Return the timing of hypotheses: before the label if all their columns are."""
        earlier = [(self.data.timing[columns] == BEFORE).all() for columns in hypotheses]
        return np.where(earlier, BEFORE, UNKNOWN).astype(np.int8)

    def score_hypotheses(self, start: Start, layer: Layer, binary: bool = True) -> CausalPenalty:
        """Score each activation, or if ``binary`` whether it passes 0.5, as one more column.

        The detector tells a cause from an effect by the other columns, so it also sees the
        hypotheses' own columns and those most correlated with the label.
        """
        X = self.data.X
        active = layer.activations(X)
        context = np.union1d(layer.columns, by_association(X, start)[:_CONTEXT])
        neighbours = dense_block(X, np.arange(len(active)), context)
        table = np.hstack([active > 0.5 if binary else active, neighbours])
        timing = np.append(self.timing(layer.hypotheses()), self.data.timing[context])
        found = self.penalty_of(table, start.y, timing)
        # Among earlier columns, the detector shares a rule's credit with the columns that make it
        # up. So such a rule is at least as likely a cause as the weakest of them.
        source = np.arange(active.shape[1])
        for k, columns in enumerate(layer.hypotheses()):
            members = len(source) + context.searchsorted(columns)
            if binary and len(members) > 1 and timing[k] == BEFORE:
                weakest = members[found.scores[members].argmin()]
                source[k] = weakest if found.scores[weakest] > found.scores[k] else k
        return CausalPenalty(*(values[source] for values in found))


def rescore_pairs(
    scorer: Scorer, start: Start, sample: Sample, screened: Screened, max_conditions: int
) -> Screened:
    """Lift the high penalty from the columns of any conjunction that is a likely cause.

    Causes that act only together are strongly dependent among the cases, as effects are, and the
    detector often takes one of them for an effect. It reads their conjunction far better.
    """
    eligible = screened.high_penalty & start.from_detector[screened.columns]
    if not eligible.any():
        return screened
    rules = find_rules(screened.block, sample, max_conditions, screened.n_tried)
    rules = [rule for rule in rules if len({c.column for c in rule}) > 1]
    if not any(eligible[c.column] for rule in rules for c in rule):
        return screened
    # All are scored together: the detector tells a cause by its relation to the other causes.
    layer = Layer.from_rules(rules, screened.columns)
    found, weights = scorer.score_hypotheses(start, layer), screened.weights.copy()
    for k in np.flatnonzero(is_likely_cause(found.scores, found.scores_std)):
        columns = [c.column for c in rules[k] if eligible[c.column]]
        weights[columns] = weights[columns].clip(max=found.weights[k])
    high_penalty = screened.high_penalty & (weights == screened.weights)
    return screened._replace(weights=weights, high_penalty=high_penalty)
