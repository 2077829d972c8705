"""Move thresholds to where they fit best, now that the terms chosen after them are known."""

import numpy as np

from .._typing import Floats
from .columns import Columns
from .score_test import ScoreTest
from .terms import Term, evaluate, factors_in, is_index, is_step, step

_REACH = 0.1  # the share of rows that a cut may pass; cuts this near are taken for one
_MIN_GAIN = 5.0  # in deviance


def _moved(term: Term, column: int, low: float, high: float, cut: float) -> Term:
    """Return the term with its steps in this column, between low and high, moved to ``cut``."""
    result = []
    for factor in term:
        argument, x, f = factor
        if is_index(factor):
            factor = [_moved(part, column, low, high, cut) for part in argument], x, f
        elif argument == column and is_step(factor) and low <= x[0] <= high:
            factor = step(column, cut, (f[0], f[1]))
        result.append(factor)
    return result


def _has_step(term: Term, column: int) -> bool:
    return any(factor[0] == column and is_step(factor) for factor in factors_in(term))


def with_better_cuts(columns: Columns, fit: ScoreTest, terms: list[Term]) -> list[Term] | None:
    """Return the terms with their steps moved, or None if no move clearly lowers the deviance."""
    n, coef = len(fit.design), fit.coef[len(fit.coef) - len(terms) :]
    rest = fit.predictor - fit.design[:, len(fit.coef) - len(terms) :] @ coef

    def losses(values: Floats) -> Floats:
        return fit.target.losses(rest + values @ coef) / fit.dispersion / fit.target.copies

    def values_after(j: int, low: float, high: float, cut: float) -> Floats:
        """Evaluate again only the terms that have a step in column j."""
        own = [k for k, term in enumerate(result) if _has_step(term, j)]
        moved = values.copy(order="K")
        moved[:, own] = evaluate(
            [_moved(result[k], j, low, high, cut) for k in own], columns.inputs
        )
        return moved

    result, values = terms, evaluate(terms, columns.inputs)
    for j, cut in sorted({(f[0], f[1][0]) for t in terms for f in factors_in(t) if is_step(f)}):
        ordered, order = columns.ordered[j], np.argsort(columns.inputs[:, j], kind="stable")
        at, reach = np.searchsorted(ordered, cut), int(_REACH * n)
        places = np.arange(max(at - reach, n // 100 + 1), min(at + reach, n - n // 100))
        if not (places := places[ordered[places - 1] < ordered[places]]).size:
            continue
        cuts = (ordered[places - 1] + ordered[places]) / 2
        # A row is either below the cut or above it, so a running sum gives every cut's loss.
        below, above = (
            losses(values_after(j, cuts[0], cuts[-1], far))
            for far in (ordered[-1] + 1, ordered[0] - 1)
        )
        totals = above.sum() + (below - above)[order].cumsum()[places - 1]
        if totals.min() < losses(values).sum() - _MIN_GAIN:
            best = cuts[totals.round(6).argmin()]
            values = values_after(j, cuts[0], cuts[-1], best)
            result = [_moved(term, j, cuts[0], cuts[-1], best) for term in result]
    return None if result is terms else result
