"""Codes such as 999, which stand in a column of measurements but are not on its scale."""

import numpy as np

from .features import Cohort
from .order import Indices
from .splines import Floats

_MOST_CODES = 3  # at either end of a column, as in 997, 998 and 999
_FAR = 4  # times the range of all other values
_MIN_DISTINCT = 5


def _high_codes(values: Floats, counts: Indices) -> Floats:
    """Return the top few of sorted distinct values, if they repeat and lie far above the rest."""
    for k in range(min(_MOST_CODES, len(values) - _MIN_DISTINCT), 0, -1):
        rest = values[:-k]
        # From the middle, so that codes at the other end do not count towards the range.
        width = 2 * (rest[-1] - rest[len(rest) // 2])
        if counts[-k:].max() > 1 and values[-k] - rest[-1] > _FAR * width:
            return values[-k:]
    return values[:0]


def find_codes(cohort: Cohort) -> list[Floats]:
    """List the codes of each static column, and then of each variable."""
    codes = []
    for column in (*cohort.covariates.T, *np.moveaxis(cohort.values, 2, 0)):
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        low, high = -_high_codes(-values[::-1], counts[::-1]), _high_codes(values, counts)
        codes.append(np.append(low, high))
    return codes


def without_codes(cohort: Cohort, codes: list[Floats]) -> Cohort:
    """Turn codes into gaps. The models see which cells those are, and learn what they mean."""
    if not any(found.size for found in codes):
        return cohort
    cohort = Cohort(cohort.static.copy(), cohort.values.copy(), cohort.times)
    columns = (*cohort.covariates.T, *np.moveaxis(cohort.values, 2, 0))
    for column, found in zip(columns, codes, strict=True):
        column[np.isin(column, found)] = np.nan
    return cohort
