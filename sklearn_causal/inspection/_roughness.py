"""The confounding that is left where a pattern in several columns was only roughly fitted.

A few strong terms may be the whole truth. A tail of faint ones, or a surface, stands for an
intricate shape whose finer parts no test can find. Those parts confound as the last ones found did,
so the bias that these removed is a guide to the bias that is left.
"""

import numpy as np

from .._regression import Term, columns_in, evaluate
from .._typing import Floats, Mask

# These were set on the patterns of benchmarks/intricate_confounders.py that are not random.
_IDLE, _FAINT = 6.0, 100.0  # Wald statistics
_LEFT = 0, 0.7, 1.4, 2.0  # times the bias that they removed, for 0, 1, 2 and more faint terms
_SURFACE, _LEFT_BY_SURFACE = 20, 0.2  # the factors that make a term one, and the same multiple
_MOST = 3.0  # standard errors; with more subjects, the search finds finer parts


def roughness(terms: list[Term], table: Floats, y: Floats) -> float:
    """Return the bias to allow for in the treatment's effect on y, in standard errors.

    ``terms`` were chosen to predict y or the treatment, which is the last column of the ``table``.
    y may have gaps.
    """
    terms = [term for term in terms if table.shape[1] - 1 not in columns_in(term)]
    joint = np.array([len(set(columns_in(term))) > 1 for term in terms], dtype=bool)
    if not joint.any():
        return 0.0
    table, y = table[seen := ~np.isnan(y)], y[seen]
    values = evaluate(terms, table)

    def regress(without: Mask) -> tuple[Floats, Floats]:
        design = np.column_stack([table[:, -1], np.ones(len(y)), values[:, ~without]])
        inverse = np.linalg.pinv(design.T @ design, 1e-12, hermitian=True)
        coef = inverse @ (y @ design)
        return coef, np.sqrt(inverse.diagonal().clip(0) * np.var(y - design @ coef)) + 1e-12

    coef, errors = regress(np.zeros_like(joint))
    tests = (coef / errors)[2:] ** 2
    faint = joint & (tests < _FAINT)
    # Terms that only predict the treatment confound nothing.
    faint &= np.any(tests[faint] > _IDLE)
    left = _LEFT[min(faint.sum(), len(_LEFT) - 1)] * (regress(faint)[0][0] - coef[0])
    if max(len(columns_in(term)) for term in terms) > _SURFACE:
        left = np.hypot(left, _LEFT_BY_SURFACE * (regress(joint)[0][0] - coef[0]))
    return float(min(abs(left) / errors[0], _MOST))
