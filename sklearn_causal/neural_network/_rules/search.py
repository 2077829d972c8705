"""Searches for rules: conjunctions of a few conditions.

Gradient descent from random weights spreads one conjunction over several units and leaves stray
columns in each. So candidates are grown a condition at a time, and one is kept only if it explains
more than its parts do, by a margin that allows for how many were tried.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, expit, logit

from ..._typing import Floats
from .._rows import Sample
from .._screening import score_statistics
from .conditions import Condition, Rule, plain_condition, sharp_conditions, trend_condition
from .stepwise import deviance, fit_logits, quadratic_model, select_terms

_BEAM = 16  # new sets of columns of each size, in each round
_ROUNDS = 6
_MIN_STATISTIC = 2.5  # standard errors
_CLEARLY = 4.0  # two standard errors, as a deviance
_FALSE_POSITIVES = 0.05  # rules of each size that are expected from noise alone

# A rule, as sorted indices of conditions. The second half of the conditions negates the first.
Term = tuple[int, ...]


class Search:
    """The conditions, and a logistic model of the terms chosen so far."""

    def __init__(self, block: Floats, sample: Sample, max_conditions: int, n_tried: int) -> None:
        self.y, self.counts = sample.y.astype(np.float64), sample.counts
        self.sizes = range(2, min(max_conditions, block.shape[1]) + 1)  # of conjunctions
        # Bonferroni's critical deviances. A column's thresholds are so alike as to count as two.
        tries = {size: math.comb(n_tried, size) * 2**size for size in (1, *self.sizes)}
        self.critical = {size: chdtri(1, _FALSE_POSITIVES / n) for size, n in tries.items()}
        sharp = [c for j, values in enumerate(block.T) for c in sharp_conditions(j, values)]
        trends = [trend_condition(j, values) for j, values in enumerate(block.T)]
        plain = list(map(plain_condition, trends, block.T))
        above = list(dict.fromkeys(sharp + plain + trends))
        self.conditions: list[Condition] = above + [c.negated() for c in above]
        self.half, self.n_sharp = len(above), len(sharp)
        self.met = np.empty((len(block), len(above)), np.float32, order="F")
        for i, condition in enumerate(above):
            self.met[:, i] = condition.met(block[:, condition.column])
        self.column = np.array([c.column for c in self.conditions])
        self.plain: list[Term] = [(above.index(c),) for c in plain]
        self.chosen: list[Term] = []
        self.logits = np.full(len(block), logit(self.y.mean()))

    def values(self, terms: list[Term]) -> NDArray[np.float32]:
        """Return how far each row meets each term."""
        values = np.ones((len(self.y), len(terms)), np.float32, order="F")
        for k, term in enumerate(terms):
            for i in term:
                values[:, k] *= self.met[:, i] if i < self.half else 1 - self.met[:, i - self.half]
        return values

    def cost(self, term: Term) -> float:
        """Return the deviance that a term must explain, which grows with the number tried."""
        if term == self.plain[self.column[term[0]]]:
            return _CLEARLY
        if self.column[term[0]] != self.column[term[-1]]:  # a conjunction
            return float(self.critical[len(term)])
        if term[0] >= self.n_sharp:  # a trend that bends
            return 2 * _CLEARLY
        # A step must beat the whole column by the critical margin, and a band the step clearly.
        return float(self.critical[1]) + len(term) * _CLEARLY

    def refit(self, terms: list[Term]) -> None:
        self.logits = fit_logits(self.values(terms), self.y, self.counts, self.logits)

    def grow(self, seeds: list[Term]) -> list[Term]:
        """Return the best terms that add a condition to a seed, one for each set of columns."""
        risk = expit(self.logits)
        residual, variance = self.counts * (self.y - risk), self.counts * risk * (1 - risk)
        share = (variance / variance.sum()).astype(np.float32)
        left, right = (v - share @ v for v in (self.values(seeds), self.met[:, : self.n_sharp]))
        statistic = score_statistics(left, right, residual, variance, self.counts)
        found: dict[frozenset[int], Term] = {}
        for place in np.argsort(-statistic, axis=None, kind="stable"):
            k, i = divmod(int(place), self.n_sharp)
            if statistic[k, i] < _MIN_STATISTIC or len(found) == _BEAM:
                break
            term = (*seeds[k], i)
            if len(columns := frozenset(self.column[list(term)])) == len(term):
                found.setdefault(columns, term)
        return list(found.values())

    def negations(self, term: Term) -> list[Term]:
        """Return a term with its conditions negated in each way."""
        flips = itertools.product([0, self.half], repeat=len(term))
        return [
            tuple(sorted((i + f) % (2 * self.half) for i, f in zip(term, flip, strict=True)))
            for flip in flips
        ]

    def candidates(self) -> list[Term]:
        """Return the chosen terms, all single conditions, and terms one change away from them."""
        singles: list[Term] = [(i,) for i in range(self.half)]
        terms, seeds = self.chosen + singles, singles[: self.n_sharp]
        for size in self.sizes:
            grown = [t for term in self.grow(seeds) for t in self.negations(term)] if seeds else []
            kept = [term for term in self.chosen if len(term) == size]
            parts = [part for t in self.chosen if len(t) == size + 1 for part in self.shorter(t)]
            terms += grown + parts + [t for term in kept for t in self.negations(term)]
            seeds = list(dict.fromkeys(kept + grown))
        return list(dict.fromkeys(terms))

    def quadratic(self, terms: list[Term]) -> tuple[Floats, Floats]:
        """Return the Gram matrix and the target of some terms, about the present model."""
        return quadratic_model(self.values(terms), self.y, self.counts, self.logits)[:2]

    def deviance(self, terms: list[Term]) -> float:
        """Return that of the best model of some terms."""
        logits = fit_logits(self.values(terms), self.y, self.counts, self.logits)
        return deviance(self.y, self.counts, logits)

    def starts(self) -> list[set[Term]]:
        """Return several models to start from, since each ends in a local optimum."""
        return [set(self.chosen), set(self.plain), set()]

    def choose(self, terms: list[Term]) -> None:
        """Choose among terms, and refit."""
        gram, target = self.quadratic(terms)
        cost = np.array([self.cost(term) for term in terms])
        starts = [[k for k, term in enumerate(terms) if term in start] for start in self.starts()]
        best, _ = max((select_terms(gram, target, cost, s) for s in starts), key=lambda r: r[1])
        self.chosen = [terms[k] for k in best]
        self.refit(self.chosen)

    def columns(self, term: Term) -> frozenset[int]:
        return frozenset(self.conditions[i].column for i in term)

    def singles(self, term: Term) -> list[Term]:
        """Return each column of a term by itself: as a whole, and under the term's condition."""
        return [self.plain[self.column[i]] for i in term] + [(i % self.half,) for i in term]

    def shorter(self, term: Term) -> list[Term]:
        """Return a term without each of its conditions in turn."""
        return list(itertools.combinations(term, len(term) - 1))

    def confirm(self) -> None:
        """Replace by its columns each conjunction that fails an exact test against them."""
        for term in [term for term in self.chosen if len(term) > 1]:
            # A third condition can merely patch a pair's poor fit, so that pair is a part too.
            known = set(map(self.columns, self.chosen))
            parts = self.singles(term) + [
                p for p in self.shorter(term) if len(p) > 1 and self.columns(p) in known
            ]
            rest = list(dict.fromkeys(t for t in self.chosen + parts if t != term))
            if self.deviance(rest) - self.deviance([*rest, term]) < self.critical[2]:
                self.chosen.remove(term)
                self.choose([other for other in rest if len(other) == 1 or other in self.chosen])
                return self.confirm()

    def bands(self, terms: list[Term]) -> list[Term]:
        """Return the rule that a column lies between two thresholds, for any two among terms."""
        steps = sorted(term[0] for term in terms if len(term) == 1 and term[0] < self.n_sharp)
        pairs = itertools.combinations(steps, 2)
        return [(i, j + self.half) for i, j in pairs if self.column[i] == self.column[j]]

    def conclude(self) -> list[Term]:
        """Confirm the chosen terms, and return the best model with one for each set of columns."""
        self.confirm()
        plain = [self.plain[self.column[term[0]]] for term in self.chosen if len(term) == 1]
        terms = list(dict.fromkeys(self.chosen + plain + self.bands(self.chosen)))
        _, first, family = np.unique(
            [str(sorted(self.columns(term))) for term in terms], True, return_inverse=True
        )
        cost = np.array([self.cost(term) for term in terms])
        return [
            terms[k] for k in select_terms(*self.quadratic(terms), cost, list(first), family)[0]
        ]

    def run(self) -> list[Term]:
        """Grow and choose terms until nothing changes, and conclude."""
        self.refit(self.plain)
        for _ in range(_ROUNDS):
            before = set(self.chosen)
            self.choose(self.candidates())
            if before == set(self.chosen):
                break
        return self.conclude()

    def rules(self, terms: list[Term]) -> list[Rule]:
        return [tuple(self.conditions[i] for i in term) for term in terms]


def find_rules(block: Floats, sample: Sample, max_conditions: int, n_tried: int) -> list[Rule]:
    """Return rules of up to ``max_conditions`` conditions, at most one for each set of columns.

    The block's columns were chosen from ``n_tried`` by looking at y, which the tests allow for.
    """
    if not block.size:
        return []
    search = Search(block, sample, max_conditions, n_tried)
    return search.rules(search.run())
