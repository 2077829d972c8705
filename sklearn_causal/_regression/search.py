"""Forward selection of terms, by score tests that allow for the number of candidates.

Each round screens all columns and products cheaply, and tries every shape of the best few. For a
candidate, let ``z`` be its values less their weighted projection on the current design. With the
current residuals ``r`` and weights ``w``::

    U = sum(z * r)        I = dispersion * sum(w * z**2)        S = sum over groups of U_g**2

``U**2 / I`` is about the deviance that it would remove. It is eligible if the robust statistic
``U**2 / max(I, S)`` exceeds ``2 log(m) + 6``, where m counts the candidates of its kind, and the
one whose deviance most exceeds that threshold is added. Pure noise passes in about one fit of 20.
"""

from functools import cache

import numpy as np
from scipy import sparse

from .._typing import Floats, Indices
from .glm import Target, solve
from .terms import (
    Factor,
    Term,
    cut_points,
    evaluate,
    finer_steps,
    is_step,
    line,
    normal_score,
    shapes,
)

TERM_VARIANCE = 16.0  # the prior variance of a selected term's coefficient, to keep it finite
_MAX_TERMS = 40
_MAX_FACTORS = 3
_SHORTLIST = 3
_THRESHOLD = 6.0
_DISTINCT_SHAPES = 8  # in m, a column's many correlated steps and hinges count as this many
_PAIR_WORK = 4e9  # the most multiplications to spend on screening pairs of columns


# A parent term (empty for a main effect), a column to multiply it by, and m.
_Candidate = tuple[Term, int, int]


class Columns:
    """The inputs, prepared once for all rounds of selection.

    ``varied`` lists the columns that are not constant. For each, ``main_effects`` has its map to
    normal scores, ``scores`` the centred result, and ``in_bin`` the rows between its cut points.
    """

    def __init__(self, inputs: Floats) -> None:
        # Rounded, so that no cut falls between values that differ by rounding error alone.
        self.inputs = np.asfortranarray(inputs).round(9)
        self.ordered = np.sort(self.inputs.T, axis=1)
        self.varied = np.flatnonzero(self.ordered[:, -1] - self.ordered[:, 0] > 1e-8)
        self.shapes = cache(lambda j, in_product: shapes(j, self.ordered[j], in_product))
        cuts = [cut_points(self.ordered[j]) for j in self.varied]
        self.main_effects = [
            (normal_score if len(at) > 1 else line)(int(j), self.ordered[j])
            for j, at in zip(self.varied, cuts, strict=True)
        ]
        self.scores = evaluate([[factor] for factor in self.main_effects], self.inputs)
        self.scores -= self.scores.mean(0)
        self.squares = self.scores**2
        self.fourths = (self.squares - self.squares.mean(0)) ** 2
        self.n_bins = 1 + max(map(len, cuts), default=0)
        bins = [
            np.searchsorted(at, self.inputs[:, j]) for j, at in zip(self.varied, cuts, strict=True)
        ]
        places = np.reshape(bins, (-1, len(inputs))).T + self.n_bins * np.arange(len(cuts))
        self.in_bin = sparse.csc_array(
            (np.ones(places.size), places.ravel(), len(cuts) * np.arange(len(inputs) + 1)),
            shape=(self.n_bins * len(cuts), len(inputs)),
        )

    def screen(self, residual: Floats) -> Floats:
        """Return each varied column's best score statistic, among a line, a square and steps."""
        residual = residual - residual.mean()
        variance = residual**2 + np.mean(residual**2) + 1e-300
        straight = (residual @ self.scores) ** 2 / (variance @ self.squares + 1e-300)
        square = (residual @ self.squares) ** 2 / (variance @ self.fourths + 1e-9 * variance.sum())
        sums = self.in_bin @ np.column_stack([residual, variance])
        total, below = sums.T.reshape(2, -1, self.n_bins).cumsum(2)
        steps = total**2 / (below * np.maximum(1 - below / variance.sum(), 1e-9) + 1e-300)
        return np.maximum(straight, 0.8 * np.maximum(square, steps.max(1)))

    def screen_products(self, residual: Floats, parents: Floats, among: Indices) -> Floats:
        """Return the score statistic of each parent's product with each column ``among``."""
        variance = residual**2 + np.mean(residual**2) + 1e-300
        total = (parents.T * residual) @ self.scores[:, among]
        return total**2 / ((parents.T**2 * variance) @ self.squares[:, among] + 1e-300)


class _ScoreTest:
    """The fit so far, and the score test of further terms against it."""

    def __init__(self, design: Floats, target: Target, start: Floats) -> None:
        penalty = np.full(design.shape[1], 1 / TERM_VARIANCE if target.binary else 1e-6)
        self.coef, hessian, self.residual, self.weight = solve(design, target, penalty, start)
        self.design, self.inverse = design, np.linalg.inv(hessian)
        # If y is constant within groups, some column will separate a few groups by chance. So the
        # scores in S are then not centred, which caps the statistic at the number of groups.
        self.centred = target.copies == 1
        n, self.in_group = len(design), None
        self.dispersion = 1 if target.binary else np.sum(self.residual**2) / (n - len(start)) + 1e-9
        if target.groups is not None:
            self.in_group = sparse.csr_array((np.ones(n), (target.groups, np.arange(n))))

    def statistics(self, values: Floats) -> tuple[Floats, Floats]:
        """Return ``U**2 / I`` and ``U**2 / max(I, S)`` for each column of ``values``."""
        z = values - self.design @ (self.inverse @ ((self.design.T * self.weight) @ values))
        scores = z * self.residual[:, None]
        total = scores.sum(0)
        if self.centred:
            scores -= total / len(scores)
        by_group = scores if self.in_group is None else self.in_group @ scores
        information = self.dispersion * (self.weight @ z**2 + 1 / TERM_VARIANCE)
        # The sandwich variance limits the influence of an outlier, or of one patient's many rows.
        sandwich = np.sum(by_group**2, axis=0)
        return total**2 / information, total**2 / np.maximum(information, sandwich)


def _best(statistics: Floats, among: Indices) -> Indices:
    return among[np.argsort(-statistics[among].round(9), kind="stable")[:_SHORTLIST]]


def _singles(
    columns: Columns, screened: Floats, terms: list[Term], allowed: Indices
) -> list[_Candidate]:
    """Shortlist main effects: of columns that are in a term already, and of the others."""
    known = np.isin(columns.varied[allowed], [factor[0] for term in terms for factor in term])
    return [
        ([], int(columns.varied[k]), len(among))
        for among in (allowed[known], allowed[~known])
        for k in _best(screened, among)
    ]


def _products(
    columns: Columns, residual: Floats, parents: list[Term], among: Indices
) -> list[_Candidate]:
    """Shortlist products of a parent and a column that is not in it."""
    found = columns.screen_products(residual, evaluate(parents, columns.inputs), among)
    for row, parent in zip(found, parents, strict=True):
        row[np.isin(columns.varied[among], [factor[0] for factor in parent])] = 0
    best = np.argpartition(-found.ravel(), min(_SHORTLIST, found.size) - 1)[:_SHORTLIST]
    return [
        (parents[i], int(columns.varied[among[k]]), found.size)
        for i, k in zip(*np.unravel_index(best, found.shape), strict=True)
    ]


def _further_products(
    columns: Columns, residual: Floats, terms: list[Term], screened: Floats, allowed: Indices
) -> list[_Candidate]:
    """Shortlist pairs of columns that have no main effect, and products with a nonlinear factor."""
    among = allowed[np.argsort(-screened[allowed])[: int(np.sqrt(_PAIR_WORK / len(residual)))]]
    candidates = _products(columns, residual, [[columns.main_effects[k]] for k in among], among)
    parents = [term for term in terms if len(term) == 1]
    parents += [term[:k] + term[k + 1 :] for term in terms if term[1:] for k in range(len(term))]
    nonlinear = []
    for parent, values in zip(parents, evaluate(parents, columns.inputs).T, strict=True):
        others = allowed[~np.isin(columns.varied[allowed], [factor[0] for factor in parent])]
        found = columns.screen(residual * (values - values.mean()))
        nonlinear += [(found[k], parent, int(columns.varied[k])) for k in _best(found, others)]
    nonlinear = sorted(nonlinear, key=lambda candidate: -round(candidate[0], 6))[: 2 * _SHORTLIST]
    return candidates + [(parent, j, len(parents) * len(allowed)) for _, parent, j in nonlinear]


def _choose(columns: Columns, fit: _ScoreTest, candidates: list[_Candidate]) -> Term | None:
    """Try every shape of each candidate, and return the best eligible term, if any."""

    def best_of(
        parent: Term, factors: list[Factor], thresholds: Floats | float
    ) -> tuple[float, Term]:
        values = evaluate([[factor] for factor in factors], columns.inputs)
        gain, test = fit.statistics(values * evaluate([parent], columns.inputs))
        margins = np.where(test > thresholds, gain - thresholds, 0)
        best = int(margins.round(6).argmax())
        return float(margins[best]), [*parent, factors[best]]

    margin, term = 0.0, None
    for parent, column, count in candidates:
        factors = columns.shapes(column, bool(parent))
        if not parent and (steps := list(filter(is_step, factors))):
            # Refine the best cut point first, or a smooth curve would beat a slightly wrong step.
            rough = best_of([], steps, 0)[1][0]
            factors = factors + finer_steps(rough, columns.ordered[column])
        tries = count * np.where(np.arange(len(factors)) < 2, 1, _DISTINCT_SHAPES)
        found = best_of(parent, factors, 2 * np.log(tries) + _THRESHOLD)
        if found[0] > margin + 1e-6:
            margin, term = found
    if term is None:
        return None
    # Each factor's shape was chosen without the later factors, so choose it again given them.
    for _ in range(len(term)):
        factor, *others = term
        if others:
            factor = best_of(others, [factor, *columns.shapes(factor[0], True)], _THRESHOLD)[1][-1]
        finer = finer_steps(factor, columns.ordered[factor[0]])
        term = best_of(others, [factor, *finer], _THRESHOLD)[1]
    return term


def select_terms(
    columns: Columns, target: Target, terms: list[Term], offset: Floats, allowed: Indices
) -> list[Term]:
    """Extend ``terms`` while any candidate is eligible.

    ``offset`` holds (n, k) further columns of the fit, and ``allowed`` the places in
    ``columns.varied`` to choose from.
    """
    n, terms = len(target.y), list(terms)
    design = np.column_stack([np.ones(n), offset, evaluate(terms, columns.inputs)])
    coef, most = np.zeros(design.shape[1]), min(len(terms) + _MAX_TERMS, n // 5)
    while len(terms) < most and allowed.size:
        fit = _ScoreTest(design, target, coef)
        screened = columns.screen(fit.residual)
        shortlist = _singles(columns, screened, terms, allowed)
        if parents := [term for term in terms if len(term) < _MAX_FACTORS]:
            shortlist += _products(columns, fit.residual, parents, allowed)
        term = _choose(columns, fit, shortlist) or _choose(
            columns, fit, _further_products(columns, fit.residual, terms, screened, allowed)
        )
        if term is None:
            break
        terms.append(term)
        design = np.column_stack([design, evaluate([term], columns.inputs)])
        coef = np.append(fit.coef, 0)
    return terms
