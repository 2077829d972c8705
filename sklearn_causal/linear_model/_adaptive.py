"""What it adds to the sampling error that the penalty weights come from the same rows as the fit.

A column is taken for a cause only if its association stands out. So in a sample where it looks a
little stronger it is also spared its penalty, and its coefficient jumps. Take its estimate, in
standard errors, to be normal about z, and let it jump by J on passing a threshold t. Then::

    variance = 1 + 2 * J * pdf(z - t) + J**2 * cdf(z - t) * cdf(t - z)

benchmarks/causal_nets.py compares the result with fresh samples.
"""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from .._typing import Floats, Mask
from .._underflow import allow_underflow
from ._uncertainty import logit_std


@allow_underflow
def allow_for_scores(
    curvature: dict[str, Any],
    coef: Floats,
    penalty: Floats,
    weights: Floats,
    scored: Mask,
    n_tested: int,
) -> dict[str, Any]:
    """Flatten the curvature along each coefficient whose weight is the detector's.

    ``penalty`` is that on each ``|coef|`` in the summed loss, at a weight of 1. The threshold is
    Bonferroni's for ``n_tested`` variables.
    """
    active, std, gram = curvature["columns"], curvature["std"], curvature["gram"]
    if not scored[active].any():
        return curvature
    k, centre = len(gram), np.zeros((1, len(coef)))
    centre[0, active] = curvature["centre"]
    give = np.append(np.linalg.inv(gram).diagonal(), 1 / curvature["diagonal"])
    # At the centre only the intercept errs, which shows the scale of the noise.
    error = logit_std(centre, curvature)[0] * np.sqrt(curvature["total"] * give) + 1e-150
    shrinkage = give * penalty[active] / std / error
    z = np.abs(coef[active]) * std / error + shrinkage * weights[active]
    # Idle columns that chance let in would all seem about to pass, so each estimate is discounted
    # by its false discovery rate.
    z *= np.maximum(1 - 2 * n_tested * ndtr(-z) / rankdata(-z, method="max"), 0)
    threshold = -ndtri(0.025 / n_tested)
    margin = np.minimum(z - threshold, 40)
    # The penalty of a column that has a close correlate is worth many standard errors, but it can
    # take the estimate no further than from the threshold to zero.
    jump = np.minimum(shrinkage * np.ptp(weights[scored].clip(max=1)), threshold) * scored[active]
    density = np.exp(-(margin**2) / 2) / np.sqrt(2 * np.pi)
    variance = 1 + 2 * jump * density + jump * ndtr(margin) * jump * ndtr(-margin)
    # A sandwich has the inverse curvature on both sides.
    stretch = np.sqrt(variance) if "meat" in curvature else variance
    # This adds (stretch - 1) times each coefficient's variance, with the others' response to it.
    root = np.linalg.cholesky(gram + np.diag(((stretch - 1) / give)[:k]))
    half = solve_triangular(root, gram, lower=True)
    return curvature | {"gram": half.T @ half, "diagonal": curvature["diagonal"] / stretch[k:]}
