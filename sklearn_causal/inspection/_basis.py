"""Covariates as standardised columns, for the small regressions that describe a cross-fit."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from .._typing import Floats


def standardised(values: Floats) -> Floats:
    """Centre a column, and scale it if it varies."""
    return (values - values.mean()) / values.std() if np.ptp(values) else 0 * values


def shapes(values: Floats) -> list[Floats]:
    """Return a column and, if it has over two values, its normal scores and their square."""
    if np.all((values == values.min()) | (values == values.max())):
        return [standardised(values)]
    score = ndtri(rankdata(values) / (len(values) + 1))
    return [standardised(part) for part in (values, score, score**2)]
