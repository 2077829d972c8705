"""How far the arms differ in each covariate, before and after weighting."""

import numpy as np
import pandas as pd

from .._typing import Floats
from ._encoding import encoded_columns
from ._scores import Design


def _moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each arm's weighted mean and variance, over the values that are not missing."""
    seen = ~np.isnan(values)
    values, weights = values[seen], weights[:, seen]
    shares = weights / weights.sum(axis=1, keepdims=True)
    means = shares @ values
    return means, np.sum(shares * (values - means[:, None]) ** 2, axis=1)


@np.errstate(divide="ignore", invalid="ignore")
def balance_table(design: Design) -> pd.DataFrame:
    """Return a row for each number, each label of a category and each kind of gap."""
    study, rows = design.study, []
    before, after = study.in_arm * study.survey, design.weights().arms
    columns = encoded_columns(study.covariates)
    for column in columns:
        varies = np.fmax.reduce(column.values) > np.fmin.reduce(column.values)
        means, variances = _moments(column.values, before)
        weighted = _moments(column.values, after)[0]
        # The same unit serves before and after, so that only a change in the means shows.
        unit = np.sqrt(variances.mean()) if varies else np.inf
        gaps = (means[0] - means[1]) / unit, (weighted[0] - weighted[1]) / unit
        rows.append([*gaps, *means, *weighted])
    names = ["smd_before", "smd_after", "mean_treatment", "mean_baseline"]
    names += ["weighted_treatment", "weighted_baseline"]
    index = pd.Index([column.name for column in columns], name="covariate")
    table = pd.DataFrame(rows, index, names, dtype=float)
    table.attrs = {"treatment": study.arms[0], "baseline": study.arms[1]}
    return table
