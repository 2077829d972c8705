"""Propose a term that is a curve of an index of several columns, in place of many rough terms.

The terms so far suggest where to start: their fitted combinations, and the sums, differences,
distances and extremes of the columns that act in a curved way. The best starts are fitted by
:class:`Pursuit`. The terms that the result makes needless are dropped, and the change is kept if
the deviance falls by more than a charge for each weight, knot and new column.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product

import numpy as np

from .._typing import Floats, Indices
from .columns import Columns
from .pursuit import MAX_PARTS, Curve, Index, Pursuit
from .score_test import ScoreTest
from .terms import (
    Factor,
    Term,
    columns_in,
    cut_points,
    evaluate,
    factors_in,
    is_index,
    is_step,
    line,
    normal_score,
    step,
)

# These were set on the cohorts DESIGNED_ON in benchmarks/joint_confounders.py.
_MAX_COMBINED, _MAX_CURVED = 6, 4  # columns, of which all subsets are tried
_MAX_LINES = 20  # further columns, which may join an index without having shown an effect alone
_STARTS = 3
_WORTH_FITTING, _WORTH_FINISHING = 18.0, 30.0  # in deviance, as are the costs
_INDEX_COST, _PARAMETER_COST, _TERM_COST = 12.0, 4.0, 10.0
_SHARPNESS = 2.5  # of the exponentials, whose sum ranks subjects nearly as their maximum does
_LINE, _SQUARE, _RISING, _FALLING = range(4)
_TERM, _STEP = -1, -2  # further kinds of part: one of the terms so far, and a threshold


def _shapes(column: int, ordered: Floats) -> list[Factor]:
    """List what a column may add to an index: its line, square, exponentials and normal score."""
    straight, score = line(column, ordered), normal_score(column, ordered)
    if len(x := score[1]) < 3:
        return [straight]
    z = np.interp(x, *straight[1:])
    rising, falling = (np.exp(sign * _SHARPNESS * z.clip(-4, 4)) / 20 for sign in (1, -1))
    return [straight, *((column, x, f) for f in (z**2 / 2, rising, falling)), score]


def _best_step(column: int, columns: Columns, y: Floats) -> Factor:
    cuts = cut_points(columns.ordered[column])
    above = columns.inputs[:, column] > cuts[:, None]
    return step(column, cuts[((above @ (y - y.mean())) ** 2 / above.var(1)).round(6).argmax()])


def _subsets(items: Sequence[int], fewest: int) -> Iterator[tuple[int, ...]]:
    return (some for k in range(fewest, len(items) + 1) for some in combinations(items, k))


class _Parts:
    """What an index may be made of: shapes of the promising columns, and the curved terms."""

    def __init__(self, columns: Columns, fit: ScoreTest, terms: list[Term], among: Indices) -> None:
        own, allowed = slice(fit.design.shape[1] - len(terms), None), columns.varied[among].tolist()
        by_strength = np.argsort(-fit.wald()[own].round(6), kind="stable").tolist()
        ranked = [k for k in by_strength if set(columns_in(terms[k])).issubset(allowed)]

        def is_curved(k: int) -> bool:
            first, *others = columns_in(terms[k])
            pair = np.stack([fit.design[:, own][:, k], columns.inputs[:, first]])
            return bool(others or not np.ptp(pair[0]) or abs(np.corrcoef(*pair)[0, 1]) < 0.95)

        def columns_of(some: list[int]) -> list[int]:
            return list(dict.fromkeys(j for k in some for j in columns_in(terms[k])))

        self.curved_terms = list(filter(is_curved, ranked))
        self.known = columns_of(ranked)[:MAX_PARTS]
        self.curved = columns_of(self.curved_terms)[:_MAX_CURVED]
        self.pair = columns.best_difference(fit.residual, among)
        parts = {
            (j, kind): [shape]
            for j in dict.fromkeys([*self.known, *self.curved, *self.pair, *allowed[:3]])
            for kind, shape in enumerate(_shapes(j, columns.ordered[j]))
        }
        parts |= {(j, _LINE): [line(j, columns.ordered[j])] for j in allowed[:_MAX_LINES]}
        parts |= {(j, _STEP): [_best_step(j, columns, fit.target.y)] for j in self.curved}
        steps = [f for k in ranked[::-1] for f in factors_in(terms[k]) if is_step(f)]
        parts |= {(j, _STEP): [step(j, x[0])] for j, x, _ in steps}
        self.term_slopes = {k: fit.coef[own][k] for k in self.curved_terms[:3]}
        parts |= {(k, _TERM): terms[k] for k in self.term_slopes}
        self.place, self.terms = {name: k for k, name in enumerate(parts)}, list(parts.values())
        self.values = evaluate(self.terms, columns.inputs)
        self.source = np.array([-1 - j if kind == _TERM else j for j, kind in parts])

    def starts(self, predictor: Floats) -> list[Index]:
        """List first guesses, given the linear predictor so far."""
        lines = self.values[:, [self.place[j, _LINE] for j in self.known]]
        fitted = np.linalg.lstsq(lines, predictor - predictor.mean())[0]
        slopes = dict(zip(self.known, fitted, strict=True))
        by_size = sorted(slopes, key=lambda j: -round(abs(slopes[j]), 9))
        straight = _subsets(by_size[:_MAX_COMBINED], 2)
        guesses = [(some, _LINE, [slopes[j] for j in some]) for some in straight]
        for some in _subsets(list(self.term_slopes), 1):
            guesses.append((some, _TERM, [self.term_slopes[k] for k in some]))
        for some in dict.fromkeys([tuple(self.pair), *_subsets(self.curved, 2)]):
            guesses.append((some, _STEP, [np.sign(slopes.get(j, 1)) for j in some]))
            if len(some) < 4:
                signs = [[1, *rest] for rest in product([1, -1], repeat=len(some) - 1)]
                guesses += [(some, _LINE, theta) for theta in signs]
                guesses += [(some, _SQUARE, theta) for theta in signs[1:]]
            guesses += [(some, kind, [1] * len(some)) for kind in (_SQUARE, _RISING, _FALLING)]
        return [
            Index([self.place[j, kind] for j in some], theta / np.abs(theta).max())
            for some, kind, theta in guesses
            if all((j, kind) in self.place for j in some) and np.any(theta)
        ]

    def long_score(self, y: Floats) -> list[Index]:
        """Return the least-squares index of all columns that show a slope, if they are many.

        A long score shows no bend until it is nearly right, so no small subset leads to it.
        """
        places = np.array([k for (_, kind), k in self.place.items() if kind == _LINE])
        if len(self.known) < _MAX_COMBINED - 1:
            return []
        lines = self.values[:, places]
        theta, size = np.linalg.lstsq(lines, y - y.mean())[0], lines.std(0)
        tests = np.abs(theta) * size * np.sqrt(len(y)) / (np.std(y - lines @ theta) + 1e-12)
        best = np.argsort(-tests.round(6), kind="stable")[: min(np.sum(tests > 2), MAX_PARTS)]
        return [Index(places[best].tolist(), theta[best] / y.std())] if len(best) > 2 else []

    def pursuit(self, fit: ScoreTest, design: Floats) -> Pursuit:
        """Set up an index's fit beside ``design``, as weighted least squares around ``fit``."""
        weight = fit.weight + 0.01 * fit.target.binary  # which bounds the working response
        working = fit.predictor + fit.residual / weight
        weight /= fit.dispersion * fit.target.copies
        return Pursuit(design, working, weight, self.values, self.source)

    def as_term(self, index: Index, curve: Curve) -> Term:
        """Return the curve of an index as a standardised term."""
        summed = []
        for k, weight in zip(*index, strict=True):
            (column, x, f), *others = self.terms[k]
            summed.append([(column, x, weight * f), *others])
        fitted = np.interp(index.of(self.values), curve.knots, curve.heights)
        return [(summed, curve.knots, (curve.heights - fitted.mean()) / (fitted.std() + 1e-9))]


def with_index(
    columns: Columns, fit: ScoreTest, terms: list[Term], n_given: int, among: Indices
) -> list[Term] | None:
    """Return the terms with an index added and others dropped, or None if that is no better.

    The first ``n_given`` terms stay. ``among`` has the places in ``columns.varied`` that an index
    may use, the most promising first.
    """
    if len(among) < 2:
        return None
    parts, n_fixed = _Parts(columns, fit, terms, among), fit.design.shape[1] - len(terms)
    starts, search = parts.starts(fit.predictor), parts.pursuit(fit, fit.design)
    gains = np.array([search.screen(start) for start in starts])
    best = np.argsort(-gains.round(6), kind="stable")[:_STARTS]
    fits = [search.fit(starts[k], steps=3) for k in best if gains[k] > _WORTH_FITTING]
    for start in parts.long_score(fit.target.y):
        # With a slope of its own for each column, only those that share the bend stay in the score.
        free = parts.pursuit(fit, np.hstack([fit.design, parts.values[:, start.places]]))
        if free.screen(thinned := free.thinned(start)) > _WORTH_FITTING:
            fits.append(search.fit(thinned, steps=8))
    if max((search.gain(curve) for _, curve in fits), default=0) < _WORTH_FINISHING:
        return None
    index, curve = min(fits, key=lambda found: round(found[1].loss, 6))

    # Rough terms in the same columns hide the curve's shape, so it is first fitted without them.
    inside = set(columns_in(parts.as_term(index, curve)))
    rough = [
        n_fixed + k
        for k in parts.curved_terms
        if inside.issuperset(columns_in(terms[k])) and (k < n_given or not is_index(terms[k][0]))
    ]
    index, curve = parts.pursuit(fit, np.delete(fit.design, rough, axis=1)).fit(index)

    def beside(design: Floats, term: Term, start: Floats) -> ScoreTest:
        return ScoreTest(np.hstack([design, evaluate([term], columns.inputs)]), fit.target, start)

    kept, after = (
        list(terms),
        beside(fit.design, parts.as_term(index, curve), np.append(fit.coef, 0)),
    )
    while (tests := after.wald()[n_fixed + n_given : -1]).min(initial=np.inf) < _TERM_COST:
        del kept[k := n_given + int(tests.argmin())]
        after = after.without(n_fixed + k)
    search = parts.pursuit(after, after.design[:, :-1])
    index, curve = search.fit(index, curve)
    for _ in range(2):
        index, curve = search.polished(index, search.simplified(index, curve))
    term = parts.as_term(index, curve)
    after = beside(after.design[:, :-1], term, after.coef)

    # Discount a gain that rests on a few outliers, or on one patient's many rows.
    change = (after.predictor - fit.predictor)[:, None]
    trust = min(fit.robust(change)[0] / (fit.gains(change)[0] + 1e-300), 1 / fit.target.copies)
    gain = trust * (fit.deviance - after.deviance) / after.dispersion
    cost = _INDEX_COST + _PARAMETER_COST * (len(index.places) + len(curve.knots) - 2)
    cost += 2 * np.log(len(among)) * len(set(columns_in(term)).difference(parts.known))
    return [*kept, term] if gain + _TERM_COST * (len(terms) - len(kept)) > cost else None


def creases(
    terms: list[Term], inputs: Floats, apart: list[int], count: int
) -> Callable[[Floats], Floats]:
    """Return a map from inputs to ``count`` columns ``|w . z - b|``, with random w and b.

    z holds the normal scores of the columns that act together; if none do, there are no creases.
    Under a ridge penalty, they make a smooth surface of any shape in those columns.
    """
    own = [[j for j in dict.fromkeys(columns_in(term)) if j not in apart] for term in terms[::-1]]
    joint = list(dict.fromkeys(j for some in own if len(some) > 1 for j in some))[:_MAX_COMBINED]
    scores = [[normal_score(j, np.sort(inputs[:, j].round(9)))] for j in joint]
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(count if joint else 0, len(joint)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    corners = 0.8 * rng.normal(size=len(directions))
    return lambda rows: np.abs(evaluate(scores, rows) @ directions.T - corners)
