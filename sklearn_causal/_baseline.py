"""The first steps of every analysis of a treatment, which read X and not the outcomes' values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ._cohort.codes import Codes, find_codes, site_categories, with_codes_as_flags
from ._cohort.covariates import Covariates, covariates_of
from ._cohort.features import Cohort, Scaling, fit_scaling
from ._cohort.order import canonical_order
from ._propensity import PropensityFit, fit_propensity
from ._tabular.groups import copied_rows
from ._typing import Floats, Indices

_MOST, _SOME = 0.5, 0.1  # shares of the rows


@dataclass
class Baseline:
    """A cohort at time zero. All its rows are in canonical order.

    Each property is computed when first read, since an analysis with the user's own models may
    need none of them.
    """

    order: Indices  # each row's place in the user's table
    clusters: Indices | None  # rows that are not independent
    _cohort: Cohort
    _given: Floats
    _categories: Indices
    propensity: PropensityFit | None = None  # None if all had one treatment, or if it is not wanted

    @cached_property
    def codes(self) -> Codes:
        """The numbers that are labels."""
        return find_codes(self._cohort, self._given, self.clusters)

    @property
    def categories(self) -> Indices:
        """The numbers of the large categories, as :func:`fit_regression` takes them."""
        return site_categories(self._categories, self.codes)

    @cached_property
    def cohort(self) -> Cohort:
        """The cohort, with the codes as flags."""
        return with_codes_as_flags(self._cohort, self.codes)

    @cached_property
    def groups(self) -> Indices | None:
        """The rows that a model must hold out together."""
        if self.clusters is None or _adjusts_for(self.cohort, self._given, self.clusters):
            return None
        return self.clusters

    @cached_property
    def scaling(self) -> Scaling:
        """The scales of the columns, and the cohort's curves."""
        return fit_scaling(self.cohort)

    @cached_property
    def covariates(self) -> Covariates:
        """The cohort as one table of numbers."""
        return covariates_of(self.cohort, self.scaling)


def _adjusts_for(cohort: Cohort, given: Floats, clusters: Indices) -> bool:
    """Tell whether X has a flag for most clusters, and the treatment varies within them.

    The clusters are then sites to adjust for, and holding out a whole site would hide its level.
    """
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
    and which rows are copies, and orders rows that are otherwise equal.
    """
    groups = copied_rows([*cohort, given], y) if groups is None else groups
    order, clusters = canonical_order([*cohort], [given, y], groups)
    baseline = Baseline(order, clusters, cohort.take(order), given[order], categories)
    if with_propensity and np.ptp(given) > 0:
        baseline.propensity = fit_propensity(
            baseline.cohort,
            baseline.covariates,
            given[order],
            is_dose=is_dose,
            measured=np.any(~np.isnan(y[order].reshape(len(y), -1)), axis=1),
            categories=baseline.categories,
            groups=baseline.groups,
        )
    return baseline
