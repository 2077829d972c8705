"""Forward selection of terms, each of which must show more than chance would among its kind.

A round screens every column and product cheaply, tries all shapes of the most promising few, and
adds the term whose score statistic most exceeds ``2 log(number of such candidates) + 6``. Pure
noise passes that bar in about one fit of twenty.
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

TERM_VARIANCE = 16.0  # the prior of a chosen term's coefficient; it only keeps it finite
_MAX_TERMS = 40
_MAX_FACTORS = 3
_SHORTLIST = 3
_BAR = 6.0
_DISTINCT_SHAPES = 8  # neighbouring steps and hinges are so alike that they count as about this
_PAIR_WORK = 4e9  # multiplications in the screen of all pairs


# A parent term (or none), a column to multiply it by, and the number of such leads screened.
_Lead = tuple[Term, int, int]


class Columns:
    """The inputs, prepared once for all rounds of selection."""

    def __init__(self, inputs: Floats) -> None:
        # Rounded, so that no cut falls between values that differ by rounding error alone.
        self.inputs = np.asfortranarray(inputs).round(9)
        self.ordered = np.sort(self.inputs.T, axis=1)
        self.varied = np.flatnonzero(self.ordered[:, -1] - self.ordered[:, 0] > 1e-8)
        self.shapes = cache(lambda j, in_product: shapes(j, self.ordered[j], in_product))
        cuts = [cut_points(self.ordered[j]) for j in self.varied]
        self.plain = [
            (normal_score if len(at) > 1 else line)(int(j), self.ordered[j])
            for j, at in zip(self.varied, cuts, strict=True)
        ]
        self.scores = evaluate([[factor] for factor in self.plain], self.inputs)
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
        """Return, for each varied column, how well a line, a square or a step fits the residual."""
        residual = residual - residual.mean()
        energy = residual**2 + np.mean(residual**2) + 1e-300
        straight = (residual @ self.scores) ** 2 / (energy @ self.squares + 1e-300)
        square = (residual @ self.squares) ** 2 / (energy @ self.fourths + 1e-9 * energy.sum())
        sums = self.in_bin @ np.column_stack([residual, energy])
        total, below = sums.T.reshape(2, -1, self.n_bins).cumsum(2)
        steps = total**2 / (below * np.maximum(1 - below / energy.sum(), 1e-9) + 1e-300)
        return np.maximum(straight, 0.8 * np.maximum(square, steps.max(1)))

    def screen_products(self, residual: Floats, parents: Floats, among: Indices) -> Floats:
        """Return, as (parents, among), how well each product fits the residual."""
        energy = residual**2 + np.mean(residual**2) + 1e-300
        total = (parents.T * residual) @ self.scores[:, among]
        return total**2 / ((parents.T**2 * energy) @ self.squares[:, among] + 1e-300)


class _Round:
    """The fit so far, and the score test of further terms against it."""

    def __init__(self, design: Floats, target: Target, start: Floats) -> None:
        penalty = np.full(design.shape[1], 1 / TERM_VARIANCE if target.binary else 1e-6)
        self.coef, hessian, self.residual, self.weight = solve(design, target, penalty, start)
        self.design, self.inverse = design, np.linalg.inv(hessian)
        # Uncentred, a statistic cannot exceed the number of groups. That suits a treatment given
        # to whole groups, a few of which some column will separate by luck.
        self.centred = target.copies == 1
        n, self.members = len(design), None
        self.noise = 1 if target.binary else np.sum(self.residual**2) / (n - len(start)) + 1e-9
        if target.groups is not None:
            self.members = sparse.csr_array((np.ones(n), (target.groups, np.arange(n))))

    def statistics(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the gain in deviance from each of (n, candidates) values, and its robust test."""
        new = values - self.design @ (self.inverse @ ((self.design.T * self.weight) @ values))
        scores = new * self.residual[:, None]
        total = scores.sum(0)
        if self.centred:
            scores -= total / len(scores)
        by_group = scores if self.members is None else self.members @ scores
        information = self.noise * (self.weight @ new**2 + 1 / TERM_VARIANCE)
        # The sandwich variance keeps an outlier, or one patient's many rows, from being evidence.
        sandwich = np.sum(by_group**2, axis=0)
        return total**2 / information, total**2 / np.maximum(information, sandwich)


def _best(statistics: Floats, among: Indices) -> Indices:
    return among[np.argsort(-statistics[among].round(9), kind="stable")[:_SHORTLIST]]


def _singles(
    columns: Columns, screened: Floats, terms: list[Term], allowed: Indices
) -> list[_Lead]:
    """Shortlist columns, as (no parent, column, number of such candidates)."""
    known = np.isin(columns.varied[allowed], [factor[0] for term in terms for factor in term])
    return [
        ([], int(columns.varied[k]), len(among))
        for among in (allowed[known], allowed[~known])
        for k in _best(screened, among)
    ]


def _products(
    columns: Columns, residual: Floats, parents: list[Term], among: Indices
) -> list[_Lead]:
    """Shortlist products of a parent and a column, with the number of such candidates."""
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
) -> list[_Lead]:
    """Shortlist pairs of which neither matters alone, and products with a bend in them."""
    among = allowed[np.argsort(-screened[allowed])[: int(np.sqrt(_PAIR_WORK / len(residual)))]]
    leads = _products(columns, residual, [[columns.plain[k]] for k in among], among)
    parents = [term for term in terms if len(term) == 1]
    parents += [term[:k] + term[k + 1 :] for term in terms if term[1:] for k in range(len(term))]
    bent = []
    for parent, values in zip(parents, evaluate(parents, columns.inputs).T, strict=True):
        others = allowed[~np.isin(columns.varied[allowed], [factor[0] for factor in parent])]
        found = columns.screen(residual * (values - values.mean()))
        bent += [(found[k], parent, int(columns.varied[k])) for k in _best(found, others)]
    bent = sorted(bent, key=lambda lead: -round(lead[0], 6))[: 2 * _SHORTLIST]
    return leads + [(parent, j, len(parents) * len(allowed)) for _, parent, j in bent]


def _choose(columns: Columns, fit: _Round, leads: list[_Lead]) -> Term | None:
    """Return the term that gains most, among those of the leads whose test passes its bar."""

    def best_of(parent: Term, factors: list[Factor], bars: Floats | float) -> tuple[float, Term]:
        values = evaluate([[factor] for factor in factors], columns.inputs)
        gain, test = fit.statistics(values * evaluate([parent], columns.inputs))
        margins = np.where(test > bars, gain - bars, 0)
        best = int(margins.round(6).argmax())
        return float(margins[best]), [*parent, factors[best]]

    margin, term = 0.0, None
    for parent, column, count in leads:
        factors = columns.shapes(column, bool(parent))
        if not parent and (steps := list(filter(is_step, factors))):
            # A step that misses its threshold a little would lose to a smooth curve.
            rough = best_of([], steps, 0)[1][0]
            factors = factors + finer_steps(rough, columns.ordered[column])
        tries = count * np.where(np.arange(len(factors)) < 2, 1, _DISTINCT_SHAPES)
        found = best_of(parent, factors, 2 * np.log(tries) + _BAR)
        if found[0] > margin + 1e-6:
            margin, term = found
    if term is None:
        return None
    # Each factor was shaped without the later ones, so shape it again beside them.
    for _ in range(len(term)):
        factor, *others = term
        if others:
            factor = best_of(others, [factor, *columns.shapes(factor[0], True)], _BAR)[1][-1]
        finer = finer_steps(factor, columns.ordered[factor[0]])
        term = best_of(others, [factor, *finer], _BAR)[1]
    return term


def select_terms(
    columns: Columns, target: Target, terms: list[Term], offset: Floats, allowed: Indices
) -> list[Term]:
    """Extend ``terms`` while any candidate passes its bar.

    ``offset`` holds (n, k) further columns of the fit, and ``allowed`` the places in
    ``columns.varied`` to choose from.
    """
    n, terms = len(target.y), list(terms)
    design = np.column_stack([np.ones(n), offset, evaluate(terms, columns.inputs)])
    coef, most = np.zeros(design.shape[1]), min(len(terms) + _MAX_TERMS, n // 5)
    while len(terms) < most and allowed.size:
        fit = _Round(design, target, coef)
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
