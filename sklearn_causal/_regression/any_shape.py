"""Propose a term of any shape in two to four columns, when no simpler candidate is left.

A pattern such as a chessboard or stripes shows in no single product or index, so a search for those
would miss a strong confounder. The surfaces' evidence names its columns. A ridge regression on many
products of their waves then draws it.
"""

import numpy as np

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices
from .columns import Columns
from .score_test import ScoreTest
from .surfaces import Kind, Surfaces, column_waves, wave_variances
from .terms import Term, evaluate, products

# These were set on benchmarks/intricate_confounders.py.
_KINDS = Kind(2, 10, 24, 0.5), Kind(3, 3, 10, 0.25), Kind(4, 1, 10, 0.25)
_SIZE = 0.6  # of a surface: in log odds, or in residual standard deviations
_LOG_ODDS, _Z_SCORE = 4.0, 3.5  # that a surface needs in the screen, and once it is drawn
_WAVES = {2: 18, 3: 6, 4: 3}  # of each column, to draw it with
_ROUGHNESS = 2.0, 5.0, 12.0  # as in wave_variances
_MIN_ROWS = 200


def _is_confirmed(pulls: Floats, hessian: Floats) -> bool:
    """Tell whether each patient's residual follows the surface that the others' would draw.

    Unlike the screen, this is not misled by outliers, rare flags or uneven noise.
    """
    agreement = np.vecdot(pulls @ np.linalg.inv(hessian), pulls.sum(axis=0) - pulls)
    # Each pair of patients is in the sum twice.
    return bool(agreement.sum() > _Z_SCORE * np.sqrt(2) * np.linalg.norm(agreement))


def _drawn(columns: Columns, fit: ScoreTest, chosen: Indices, size: float) -> Term | None:
    """Fit the residuals by a surface in the ``chosen`` columns; None if it is not confirmed."""
    each = [column_waves(columns.inputs[:, j], _WAVES[len(chosen)]) for j in chosen]
    widths = [1 + int(heights.any(axis=0).sum()) for *_, heights in each]
    basis, factors = np.ones((len(fit.design), 1)), []
    for j, (values, knots, heights), width in zip(chosen.tolist(), each, widths, strict=True):
        basis = products(basis, np.insert(values, 0, 1, axis=1)[:, :width])
        factors.append((j, knots, np.insert(heights, 0, 1, axis=1)[:, :width]))
    basis -= fit.design @ (fit.inverse @ (fit.weighted.T @ basis))
    noise = fit.dispersion * fit.target.copies
    gram, pull = basis.T * fit.weight @ basis / noise, fit.residual @ basis / noise
    frequencies, fits = np.linalg.norm(np.indices(widths), axis=0).ravel(), []
    for roughness in _ROUGHNESS:
        fading = wave_variances(frequencies, roughness)
        precision = fading.sum() / fading / size**2
        coef = np.linalg.solve(hessian := gram + np.diag(precision), pull)
        evidence = pull @ coef + np.log(precision).sum() - np.linalg.slogdet(hessian)[1]
        fits.append((round(evidence, 6), coef.reshape(widths), hessian))
    _, coef, hessian = max(fits, key=lambda one: one[0])
    if not _is_confirmed(sum_by_group(basis * fit.residual[:, None], fit.target.groups), hessian):
        return None
    # The last column's waves are summed at once, which leaves far fewer products to evaluate.
    *others, (last, knots, heights) = factors
    parts = [
        [(j, x, f[:, k].copy()) for (j, x, f), k in zip(others, waves, strict=True)]
        + [(last, knots, heights @ coef[waves])]
        for waves in np.ndindex(*widths[:-1])
    ]
    total = evaluate(parts, columns.inputs).sum(axis=1)
    ends = np.array([total.min(), total.max()])
    return [(parts, ends, (ends - total.mean()) / total.std())]


def any_shape(columns: Columns, fit: ScoreTest, among: Indices) -> Term | None:
    """Return a surface that is beyond doubt, if any. ``among`` is as in ``with_index``."""
    if len(among) < 2 or len(fit.design) < _MIN_ROWS:
        return None
    surfaces = Surfaces(columns.inputs, columns.varied[among], 1, _KINDS)
    size, noise = _SIZE * np.sqrt(fit.dispersion), fit.dispersion
    found = surfaces.weigh(fit.residual / noise, fit.weight / noise, fit.target.groups, size)
    log_odds = (np.log(surfaces.prior) + found.log_factor).round(6)
    if log_odds.max() < _LOG_ODDS:
        return None
    return _drawn(columns, fit, surfaces.columns_of(int(log_odds.argmax())), size)
