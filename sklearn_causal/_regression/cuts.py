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


def with_better_cuts(columns: Columns, fit: ScoreTest, terms: list[Term]) -> list[Term] | None:
    """Return the terms with their steps moved, or None if no move clearly lowers the deviance."""
    n, coef = len(fit.design), fit.coef[len(fit.coef) - len(terms) :]
    rest = fit.predictor - fit.design[:, len(fit.coef) - len(terms) :] @ coef

    def losses(terms: list[Term]) -> Floats:
        predictor = rest + evaluate(terms, columns.inputs) @ coef
        return fit.target.losses(predictor) / fit.dispersion / fit.target.copies

    result = terms
    for j, cut in sorted({(f[0], f[1][0]) for t in terms for f in factors_in(t) if is_step(f)}):
        ordered, order = columns.ordered[j], np.argsort(columns.inputs[:, j], kind="stable")
        at, reach = np.searchsorted(ordered, cut), int(_REACH * n)
        places = np.arange(max(at - reach, n // 100 + 1), min(at + reach, n - n // 100))
        if not (places := places[ordered[places - 1] < ordered[places]]).size:
            continue
        cuts = (ordered[places - 1] + ordered[places]) / 2
        # A row is either below the cut or above it, so a running sum gives every cut's loss.
        below, above = (
            losses([_moved(term, j, cuts[0], cuts[-1], far) for term in result])
            for far in (ordered[-1] + 1, ordered[0] - 1)
        )
        totals = above.sum() + (below - above)[order].cumsum()[places - 1]
        if totals.min() < losses(result).sum() - _MIN_GAIN:
            best = cuts[totals.round(6).argmin()]
            result = [_moved(term, j, cuts[0], cuts[-1], best) for term in result]
    return None if result is terms else result
