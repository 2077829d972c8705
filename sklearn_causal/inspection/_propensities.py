"""The propensities that an analysis weights by, and where each arm is supported."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from .._cohort.order import sum_by_group
from .._propensity import MIN_RATIO, excluded, propensity
from .._regression import fit_regression
from .._typing import Floats, Mask
from ._crossfit import Folds, cross_fit_propensities
from ._study import Study

PER_COLUMN = 10  # subjects in the smaller arm: the usual rule for an unshrunk logistic regression


def _built_in_propensities(study: Study) -> tuple[Floats, Mask]:
    """Return the two arms' (2, n) held-out propensities, and where each arm is supported."""
    baseline, fit = study.baseline, study.propensity
    supported = [
        (propensity(fit.model, baseline.covariates, given)[1] >= MIN_RATIO)
        & ~excluded(fit.model, baseline.cohort, given)
        for given in np.outer(study.arm_numbers, np.ones(len(study.rows)))
    ]
    return fit.held_out[:, study.arm_numbers].T, np.array(supported)


def _in_surveyed_population(propensities: Floats, study: Study) -> Floats:
    """Turn the sample's propensities into those of the population that it was drawn from.

    By Bayes' rule, each is multiplied by the mean survey weight of similar subjects in that arm.
    This matters if sampling depended on the treatment or the outcome, as in a case-control study.
    """
    table, survey = study.baseline.covariates.table, study.survey
    arm = np.select(list(study.in_arm), [0, 1], 2)
    flags = np.eye(3)[:, : arm.max()]
    asked = np.stack([np.hstack([table, np.tile(row, (len(arm), 1))]) for row in flags])
    typical = fit_regression(
        asked[arm, np.arange(len(arm))],
        survey,
        categories=study.baseline.categories,
        groups=study.baseline.groups,
        asked=asked,
    ).held_out
    shares = np.vstack([propensities, np.maximum(1 - propensities.sum(axis=0), 0)])
    shares *= np.clip(typical, survey.min(), survey.max())
    return shares[:2] / shares.sum(axis=0)


def _rebalanced(propensities: Floats, study: Study) -> Floats:
    """Add a line in each covariate to the log odds, if the arms are large enough to afford it.

    The built-in model ignores a covariate whose imbalance could be chance. That predicts best, but
    leaves the imbalance in the weighted arms. This fit need not hold anybody out, since it reads
    no outcome.
    """
    baseline, compared = study.baseline, study.in_arm.any(axis=0)
    table = np.hstack([baseline.covariates.summary, baseline.covariates.missing])
    table = np.delete(table, np.flatnonzero(baseline.categories), axis=1)
    table = table[:, np.ptp(table, axis=0) > 0]
    sizes = np.count_nonzero(sum_by_group(study.in_arm.T, baseline.clusters), axis=0)
    table -= table.mean(axis=0)
    # A category's labels sum to 1, and each has the same flag for a gap, so count what is distinct.
    n_lines = np.linalg.matrix_rank(table.T @ table, rtol=1e-9, hermitian=True) if table.size else 0
    if not 0 < PER_COLUMN * n_lines <= sizes.min():
        return propensities
    table = np.column_stack([table, np.ones(len(table))])
    offset = np.subtract(*np.log(propensities + 1e-12))
    treated, weights = study.in_arm[0], study.survey * compared

    def loss(coef: Floats) -> tuple[float, Floats]:
        """Return the log loss and its gradient, with a weak penalty against separation."""
        odds = offset + table @ coef
        value = weights @ (np.logaddexp(0, odds) - treated * odds) + coef @ coef / 2
        return value, (weights * (expit(odds) - treated)) @ table + coef

    start, options = np.zeros(table.shape[1]), {"ftol": 1e-13}
    odds = offset + table @ minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    return propensities.sum(axis=0) * expit([odds, -odds])


def fit_propensities(
    classifier: Any, study: Study, splits: list[Folds], n_jobs: int | None
) -> tuple[Floats, Mask]:
    """Return both as (2, n). Without a classifier, the built-in model is used."""
    if classifier is None:
        propensities, supported = _built_in_propensities(study)
    else:
        propensities = cross_fit_propensities(classifier, study, splits, n_jobs)
        supported = propensities >= MIN_RATIO * study.in_arm.mean(axis=1, keepdims=True)
    if np.ptp(study.survey):
        propensities = _in_surveyed_population(propensities, study)
    return _rebalanced(propensities, study) if classifier is None else propensities, supported
