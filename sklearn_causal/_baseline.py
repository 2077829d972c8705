"""The first steps of every analysis of a treatment, which read X and not the outcomes' values."""

from typing import NamedTuple

import numpy as np

from ._cohort.codes import find_codes, without_codes
from ._cohort.covariates import Covariates, covariates_of
from ._cohort.features import Cohort, Scaling, fit_scaling
from ._cohort.order import Indices, canonical_order
from ._cohort.splines import Floats
from ._propensity import PropensityFit, fit_propensity


class Baseline(NamedTuple):
    """A cohort at time zero. All its rows are in canonical order."""

    order: Indices  # each row's place in the user's table
    groups: Indices | None
    codes: list[Floats]
    cohort: Cohort  # without those codes
    scaling: Scaling
    covariates: Covariates
    propensity: PropensityFit | None  # None if all had one treatment


def fit_baseline(
    cohort: Cohort,
    given: Floats,
    y: Floats,
    *,
    is_dose: bool,
    categories: Indices,
    groups: Indices | None,
) -> Baseline:
    """Order the rows, scale the columns, smooth the histories and fit the propensity.

    ``given`` holds doses or arms' numbers. ``y``, of shape (n, ...), only tells who was measured
    and orders rows that are otherwise equal.
    """
    order, groups = canonical_order([*cohort], [given, y], groups)
    codes = find_codes(cohort)
    cohort = without_codes(cohort.take(order), codes)
    scaling = fit_scaling(cohort)
    covariates, propensity = covariates_of(cohort, scaling), None
    if np.ptp(given) > 0:
        propensity = fit_propensity(
            cohort,
            covariates,
            given[order],
            is_dose=is_dose,
            measured=np.any(~np.isnan(y[order].reshape(len(y), -1)), axis=1),
            categories=categories,
            groups=groups,
        )
    return Baseline(order, groups, codes, cohort, scaling, covariates, propensity)
