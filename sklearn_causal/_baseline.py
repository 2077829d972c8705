"""The first steps of every analysis of a treatment, which read X and not the outcomes' values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ._cohort.codes import Codes, find_codes, site_categories, with_codes_as_flags
from ._cohort.covariates import Covariates, covariates_of
from ._cohort.features import Cohort, Scaling, fit_scaling
from ._cohort.order import canonical_order
from ._propensity import PropensityFit, fit_propensity
from ._typing import Floats, Indices

_MOST, _SOME = 0.5, 0.1  # shares of the rows


class Baseline(NamedTuple):
    """A cohort at time zero. All its rows are in canonical order."""

    order: Indices  # each row's place in the user's table
    clusters: Indices | None  # rows that are not independent
    groups: Indices | None  # rows that a model must hold out together
    codes: Codes
    categories: Indices  # as fit_regression takes them
    cohort: Cohort  # with those codes as flags
    scaling: Scaling
    covariates: Covariates
    propensity: PropensityFit | None  # None if all had one treatment, or if it is not wanted


def _adjusts_for(cohort: Cohort, given: Floats, clusters: Indices | None) -> bool:
    """Tell whether X has a flag for most clusters, and the treatment varies within them.

    The clusters are then sites to adjust for, and holding out a whole site would hide its level.
    """
    if clusters is None:
        return False
    flagged = np.zeros(len(given), dtype=bool)
    for column in cohort.static_columns.T:
        rows = column == 1
        if rows.any() and not np.ptp(clusters[rows]) and not np.nansum(np.abs(column[~rows])):
            flagged |= rows
    mixed = pd.Series(given).groupby(clusters).transform("nunique") > 1
    return bool(flagged.mean() >= _MOST and (mixed.mean() > _SOME or not np.ptp(given)))


def fit_baseline(
    cohort: Cohort,
    given: Floats,
    y: Floats,
    *,
    is_dose: bool,
    categories: Indices,
    groups: Indices | None,
    with_propensity: bool = True,
) -> Baseline:
    """Order the rows, scale the columns, smooth the histories and fit the propensity.

    ``given`` holds doses or arms' numbers. ``y``, of shape (n, ...), only tells who was measured
    and orders rows that are otherwise equal.
    """
    order, clusters = canonical_order([*cohort], [given, y], groups)
    cohort, given = cohort.take(order), given[order]
    codes = find_codes(cohort, given, clusters)
    categories = site_categories(categories, codes)
    cohort = with_codes_as_flags(cohort, codes)
    groups = None if _adjusts_for(cohort, given, clusters) else clusters
    scaling = fit_scaling(cohort)
    covariates, propensity = covariates_of(cohort, scaling), None
    if with_propensity and np.ptp(given) > 0:
        propensity = fit_propensity(
            cohort,
            covariates,
            given,
            is_dose=is_dose,
            measured=np.any(~np.isnan(y[order].reshape(len(y), -1)), axis=1),
            categories=categories,
            groups=groups,
        )
    return Baseline(
        order, clusters, groups, codes, categories, cohort, scaling, covariates, propensity
    )
