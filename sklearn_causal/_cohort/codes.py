"""Numbers that are labels: a code such as 999 among measurements, or the number of a site."""

import numpy as np
import pandas as pd

from .._parts import part
from .._typing import Floats, Indices
from .._validation import far_codes
from .features import Cohort

_SITES = 9, 500  # fewer are told apart by steps
_MAX_SITE_FLAGS = 1_000


@part
class Codes:
    """The values that get a flag of their own."""

    far: list[Floats]  # for each static column, then each variable; they leave their column
    sites: list[Floats]  # for each static column, which stays as it is


def _site_numbers(column: Floats, given: Floats) -> Floats:
    """Return a column's whole values if the treatment jumps about from each to the next.

    It changes smoothly with a quantity such as age, but each hospital has habits of its own.
    """
    seen = ~np.isnan(column)
    values, site, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
    if not _SITES[0] <= len(values) <= min(_SITES[1], seen.sum() / 3) or np.any(values % 1):
        return values[:0]
    jumps = np.diff(np.bincount(site, given[seen]) / counts)
    by_chance = given[seen].var() * (1 / counts[1:] + 1 / counts[:-1]) + 1e-300
    # By chance alone this mean is 1, with a variance of about 3 / sites.
    return (
        values if np.mean(jumps**2 / by_chance) > 1 + 3 * np.sqrt(3 / len(values)) else values[:0]
    )


def find_codes(cohort: Cohort, given: Floats, groups: Indices | None) -> Codes:
    """Find the numbers that are labels, given each row's treatment and patient."""
    rows = np.arange(len(given))
    if groups is not None and pd.Series(given).groupby(groups).nunique().mean() < 1.5:
        rows = np.unique(groups, return_index=True)[1]  # a patient's other rows repeat the choice
    sites = [_site_numbers(column, given[rows]) for column in cohort.static_columns[rows].T]
    within_limit = np.cumsum([len(values) for values in sites]) <= _MAX_SITE_FLAGS
    return Codes(
        far=[far_codes(x) for x in (*cohort.static_columns.T, *np.moveaxis(cohort.values, 2, 0))],
        sites=[
            values if ok else values[:0] for values, ok in zip(sites, within_limit, strict=True)
        ],
    )


def site_categories(categories: Indices, codes: Codes) -> Indices:
    """Extend the numbers of large categories, one for each static column, to the sites' flags."""
    sizes = np.array([len(values) for values in codes.sites], dtype=np.intp)
    return np.append(categories, np.repeat(categories.max(initial=0) + np.cumsum(sizes > 0), sizes))


def with_codes_as_flags(cohort: Cohort, codes: Codes) -> Cohort:
    """Add a static flag for each site and then each code, whose meaning the models learn.

    A variable's code gets two: whether any visit has it, and whether the latest measured one does.
    """
    if not any(found.size for found in codes.far + codes.sites):
        return cohort
    static, values = cohort.static_columns.copy(), cohort.values.copy()
    flags = [x == site for x, sites in zip(static.T, codes.sites, strict=True) for site in sites]
    of_static, of_variables = codes.far[: static.shape[1]], codes.far[static.shape[1] :]
    for column, found in zip(static.T, of_static, strict=True):
        flags += [column == code for code in found]
        column[np.isin(column, found)] = np.nan
    for variable, found in zip(np.moveaxis(values, 2, 0), of_variables, strict=True):
        last = np.where(np.isnan(variable), -np.inf, cohort.times).argmax(1, keepdims=True)
        for cells in (variable == code for code in found):
            flags += [cells.any(1), np.take_along_axis(cells, last, 1)[:, 0]]
        variable[np.isin(variable, found)] = np.nan
    counts = cohort.static[:, static.shape[1] :]
    return Cohort(np.column_stack([static, *flags, counts]), values, cohort.times)
