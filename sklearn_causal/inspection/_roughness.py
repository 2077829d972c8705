"""The confounding that is left where a pattern in several columns was only roughly fitted.

One product may be the whole truth. Several joint terms, or a surface, more often stand for an
intricate shape, whose finer parts no test can find. Those parts confound as the rest did, so a
share of the bias that the joint terms removed is added to the standard error.
"""

import numpy as np

from .._regression import columns_in
from .._typing import Floats
from ._aipw import TINY, Estimate
from ._outcome_model import regression_table
from ._study import Study

# These were set on benchmarks/intricate_confounders.py.
_SHARES = 0.1, 0.4  # for one joint term, and for more
_MOST = 3.0  # standard errors; with more subjects, the search finds finer parts
_SURFACE = 20  # factors, from which one term is as rough as several


def rough_contrast(study: Study) -> Floats:
    """Return weights whose sum with the predicted outcomes is the bias to allow for."""
    contrast, fit = np.zeros(study.in_arm.shape[1]), study.baseline.propensity
    terms = [columns_in(term) for term in fit.terms] if fit else []
    count = sum(1 + (len(term) >= _SURFACE) for term in terms if len(set(term)) > 1)
    if not count:
        return contrast
    # The arms' difference in their predictions, after adjusting for each column on its own.
    rows, columns = np.flatnonzero(study.in_arm.any(axis=0)), np.unique(np.concatenate(terms))
    x = regression_table(study)[np.ix_(rows, columns)]
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12)
    additive, treated = np.column_stack([np.ones(len(x)), x, x**2]), study.in_arm[0, rows]
    left = treated - additive @ np.linalg.lstsq(additive, 1.0 * treated, rcond=1e-9)[0]
    contrast[rows] = _SHARES[count > 1] * left / (left @ left + 1e-9)
    return contrast


def allow_for_roughness(found: Estimate, contrast: Floats | None, predicted: Floats) -> Estimate:
    """Widen the estimate of one target, whose predictions under both arms are (2, n)."""
    if contrast is None:
        return found
    by_arm = np.abs(predicted @ contrast) / 2
    most = _MOST * np.sqrt(found.variance())
    return found.in_doubt(by_arm * min(most, by_arm.sum()) / (by_arm.sum() + TINY))
