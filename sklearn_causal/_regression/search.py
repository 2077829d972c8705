"""Forward selection of terms, by score tests that allow for the number of candidates.

Each round screens all columns and products cheaply, and tries every shape of the best few. The
threshold of the test is ``2 log(m) + 6``, where m counts the candidates of its kind, and the one
whose deviance most exceeds that is added. Pure noise passes in about one fit of 20. When none is
left, or products keep coming, the terms are revised: thresholds are moved, and a curve of an
index of several columns is tried. The last resort is a surface of any shape.
"""

import numpy as np

from .._typing import Floats, Indices
from .any_shape import any_shape
from .columns import Columns
from .cuts import with_better_cuts
from .glm import Target
from .index import with_index
from .score_test import ScoreTest
from .shapes import Shapes
from .terms import Factor, Term, columns_in, evaluate, finer_steps, is_index
from .waves import N_WAVES

_MAX_TERMS, _MAX_REVISIONS = 40, 8
_MAX_FACTORS = 3
_SHORTLIST = 3
_THRESHOLD = 6.0
_DISTINCT_SHAPES = 8  # in m, a column's many correlated steps and hinges count as this many
_PAIR_WORK = 4e9  # the most multiplications to spend on screening pairs of columns
_PATIENCE = 5  # terms added before a further product prompts a try at an index


# A parent term (empty for a main effect), a column to multiply it by, and m.
_Candidate = tuple[Term, int, int]


def _best(statistics: Floats, among: Indices) -> Indices:
    return among[np.argsort(-statistics[among].round(9), kind="stable")[:_SHORTLIST]]


def _singles(
    columns: Columns, screened: Floats, terms: list[Term], allowed: Indices
) -> list[_Candidate]:
    """Shortlist main effects: of columns that are in a term already, and of the others."""
    known = np.isin(columns.varied[allowed], [j for term in terms for j in columns_in(term)])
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
        row[np.isin(columns.varied[among], columns_in(parent))] = 0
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
        others = allowed[~np.isin(columns.varied[allowed], columns_in(parent))]
        found = columns.screen(residual * (values - values.mean()))
        nonlinear += [(found[k], parent, int(columns.varied[k])) for k in _best(found, others)]
    nonlinear = sorted(nonlinear, key=lambda candidate: -round(candidate[0], 6))[: 2 * _SHORTLIST]
    return candidates + [(parent, j, len(parents) * len(allowed)) for _, parent, j in nonlinear]


def _triples(columns: Columns, residual: Floats, allowed: Indices) -> list[_Candidate]:
    """Shortlist a product of three columns, of which no two need show anything."""
    triple, statistic, count = columns.best_triple(residual, allowed)
    if not count or statistic < np.log(count):
        return []
    return [([columns.main_effects[k] for k in triple[:2]], int(columns.varied[triple[2]]), count)]


def _choose(
    columns: Columns, fit: ScoreTest, candidates: list[_Candidate], wave: Factor | None = None
) -> Term | None:
    """Try every shape of each candidate, and a wave; return the best eligible term, if any."""

    def best_of(parent: Term, *groups: tuple[Shapes, Floats | float]) -> tuple[float, Term]:
        """Search groups of shapes, each with its thresholds. A tie goes to the earlier."""
        values = evaluate([parent], columns.inputs)
        found = [(*fit.best(shapes, values, limits), shapes) for shapes, limits in groups]
        margin, best, shapes = max(found, key=lambda one: round(one[0], 6))
        return margin, [*parent, shapes.factors[best]]

    def around(factor: Factor) -> Shapes:
        j = factor[0]
        return Shapes([factor, *finer_steps(factor, columns.ordered[j])], columns.inputs[:, j])

    margin, term = 0.0, None
    for parent, column, count in candidates:
        shapes, limit = columns.shapes(column, bool(parent)), 2 * np.log(count) + _THRESHOLD
        strict = limit + 2 * np.log(_DISTINCT_SHAPES)
        groups = [(shapes, np.where(np.arange(len(shapes.factors)) < 2, limit, strict))]
        if not parent and shapes.steps.any():
            # Refine the best cut point first, or a smooth curve would beat a slightly wrong step.
            rough = best_of([], (shapes, np.where(shapes.steps, 0, np.inf)))[1][0]
            groups.append((around(rough), strict))
        found = best_of(parent, *groups)
        if found[0] > margin + 1e-6:
            margin, term = found
    if wave:
        limit = 2 * np.log(N_WAVES * len(columns.waves.columns)) + _THRESHOLD
        if best_of([], (around(wave), limit))[0] > margin + 1e-6:
            return [wave]
    if term is None:
        return None
    # Each factor's shape was chosen without the later factors, so choose it again given them.
    for _ in range(len(term)):
        factor, *others = term
        if is_index(factor):
            term = [*others, factor]
            continue
        if others:
            own = Shapes([factor], columns.inputs[:, factor[0]])
            every = columns.shapes(factor[0], True)
            factor = best_of(others, (own, _THRESHOLD), (every, _THRESHOLD))[1][-1]
        term = best_of(others, (around(factor), _THRESHOLD))[1]
    return term


def _next_term(
    columns: Columns, fit: ScoreTest, terms: list[Term], screened: Floats, allowed: Indices
) -> Term | None:
    """Return the best eligible term, trying the costlier kinds only if the cheaper have none."""
    shortlist = _singles(columns, screened, terms, allowed)
    if parents := [term for term in terms if len(term) < _MAX_FACTORS]:
        shortlist += _products(columns, fit.residual, parents, allowed)
    return (
        _choose(columns, fit, shortlist, columns.waves.best(fit.residual, columns.varied[allowed]))
        or _choose(columns, fit, _further_products(columns, fit.residual, terms, screened, allowed))
        or _choose(columns, fit, _triples(columns, fit.residual, allowed))
    )


def select_terms(
    columns: Columns,
    target: Target,
    apart: list[int],
    terms: list[Term],
    offset: Floats,
    allowed: Indices,
) -> list[Term]:
    """Extend ``terms`` while any candidate is eligible.

    ``offset`` holds (n, k) further columns of the fit, and ``allowed`` the places in
    ``columns.varied`` to choose from. The columns ``apart``, such as the treatment, enter no index.
    """
    n, n_given, terms = len(target.y), len(terms), list(terms)
    fixed = np.column_stack([np.ones(n), offset])
    design = np.hstack([fixed, evaluate(terms, columns.inputs)])
    coef, most = np.zeros(design.shape[1]), min(len(terms) + _MAX_TERMS, n // 5)
    free, revisions, waited = allowed[~np.isin(columns.varied[allowed], apart)], 0, 0
    while len(terms) < most and allowed.size:
        fit = ScoreTest(design, target, coef)
        screened = columns.screen(fit.residual)
        term = _next_term(columns, fit, terms, screened, allowed)
        found = None
        if revisions < _MAX_REVISIONS and (term is None or (waited >= _PATIENCE and len(term) > 1)):
            among = free[np.argsort(-screened[free].round(9), kind="stable")]
            if not (found := with_better_cuts(columns, fit, terms)):
                found, waited = with_index(columns, fit, terms, n_given, among), 0
            if not (found or term) and (surface := any_shape(columns, fit, among)):
                found = [*terms, surface]
        if found:
            terms, revisions = found, revisions + 1
            design = np.hstack([fixed, evaluate(terms, columns.inputs)])
            coef = np.zeros(design.shape[1])
        elif term:
            terms.append(term)
            design = np.column_stack([design, evaluate([term], columns.inputs)])
            coef, waited = np.append(fit.coef, 0), waited + 1
        else:
            break
    return terms
