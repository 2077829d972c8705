"""The scale on which a dose is encoded, chosen by how the outcomes respond to it.

A response that saturates or jumps does so over a small part of the range. Polynomials in the dose
itself would smooth that away, and be sure of the result.
"""

from dataclasses import replace

import numpy as np

from .._baseline import Baseline
from .._regression import fit_regression
from .._typing import Floats
from ._sample import subject_means
from ._treatments import Dose

_WIDTHS = np.array([0.003, 0.01, 0.03, 0.1])  # of the steep part, as shares of the range
_MIN_GAIN = 8  # in deviance, to leave the scale that the doses alone suggest
_MAX_OUTCOMES = 10


def with_best_scale(dose: Dose, baseline: Baseline, given: Floats, y: Floats) -> Dose:
    """Choose the warp of the doses that best fits ``y``, (n, visits, outcomes)."""
    table, span = baseline.covariates.table, np.ptp(dose.dose_range)
    at_own_dose, at_median = (
        np.column_stack([table, (doses - given.mean()) / given.std()])
        for doses in (given, np.full(len(given), np.median(given)))
    )
    centres = np.unique(np.quantile(given, np.linspace(0, 0.9, 10)))
    warps = [np.array([centre, width]) for centre in centres for width in span * _WIDTHS]
    options = [dose, *(replace(dose, warp=warp) for warp in warps)]
    deviance = np.zeros(len(options))
    for mean in subject_means(y).T[:_MAX_OUTCOMES]:
        # What is left when the covariates are accounted for is the response to the dose.
        fit = fit_regression(
            at_own_dose, mean, groups=baseline.groups, forced=[len(table.T)], asked=at_median[None]
        )
        seen = ~np.isnan(mean)
        response = (mean - fit.held_out[0])[seen]
        for k, option in enumerate(options):
            design = np.column_stack([np.ones(seen.sum()), option.encode(given[seen])])
            miss = response - design @ np.linalg.lstsq(design, response)[0]
            deviance[k] += seen.sum() * np.log(miss @ miss + 1e-6 * response @ response + 1e-300)
    deviance[0] -= _MIN_GAIN
    return options[deviance.round(6).argmin()]
