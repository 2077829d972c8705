"""The confounding that is left where a pattern in several columns was only roughly fitted.

A few strong terms may be the whole truth. A tail of faint ones, or a surface, stands for an
intricate shape whose finer parts no test can find. Those parts confound as the last ones found did,
so the bias that these removed is a guide to the bias that is left.
"""

import numpy as np

from .._regression import Term, columns_in, evaluate
from .._typing import Floats, Mask

# These were set on the patterns of benchmarks/intricate_confounders.py that are not random.
_FAINT = 100.0  # a Wald statistic
_LEFT = 0, 0.7, 1.4, 2.0  # times the bias that they removed, for 0, 1, 2 and more faint terms
_SURFACE, _LEFT_BY_SURFACE = 20, 0.2  # the factors that make a term one, and the same multiple
_MOST = 3.0  # standard errors; with more subjects, the search finds finer parts


def roughness(terms: list[Term], by_arm: Floats, treated: Mask, y: Floats) -> float:
    """Return the bias to allow for in the treatment's effect on y, in standard errors.

    ``terms`` were chosen to predict y or the treatment. They read ``by_arm``, the (2, n, columns)
    inputs under each arm, whose last column is the treatment. y may have gaps.
    """
    columns, seen = [columns_in(term) for term in terms], ~np.isnan(y)
    joint = np.array([len(set(own)) > 1 and by_arm.shape[2] - 1 not in own for own in columns])
    if not joint.any():
        return 0.0
    values, y = [evaluate(terms, table[seen]) for table in by_arm], y[seen] - y[seen].mean()
    contrast, given = np.mean(values[0] - values[1], axis=0), np.where(treated[seen, None], *values)
    given -= given.mean(axis=0)

    def regress(kept: Mask) -> tuple[Floats, Floats]:
        """Return the average effect and then the coefficients, and their standard errors."""
        design, shown = given[:, kept], np.vstack([contrast[kept], np.eye(kept.sum())])
        inverse = np.linalg.pinv(design.T @ design, 1e-12, hermitian=True)
        coef = inverse @ (y @ design)
        variances = np.vecdot(shown @ inverse, shown).clip(0) * np.var(y - design @ coef)
        return shown @ coef, np.sqrt(variances) + 1e-12

    found, errors = regress(np.ones_like(joint))
    faint = joint & ((found / errors)[1:] ** 2 < _FAINT)
    left = _LEFT[min(faint.sum(), len(_LEFT) - 1)] * (regress(~faint)[0][0] - found[0])
    if max(map(len, columns)) > _SURFACE:
        left = np.hypot(left, _LEFT_BY_SURFACE * (regress(~joint)[0][0] - found[0]))
    return float(min(abs(left) / errors[0], _MOST))
