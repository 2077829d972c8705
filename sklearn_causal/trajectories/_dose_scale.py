"""The scale on which a dose is encoded, chosen by how the outcomes respond to it.

A response that saturates or jumps does so over a small part of the range. Polynomials in the dose
itself would smooth that away, and be sure of the result.
"""

import numpy as np

from .._baseline import Baseline
from .._regression import fit_regression
from .._typing import Floats
from ._outcomes import subject_means
from ._treatments import Treatments, encode

_WIDTHS = np.array([0.003, 0.01, 0.03, 0.1])  # of the steep part, as shares of the range
_MIN_GAIN = 8  # in deviance, to leave the scale that the doses alone suggest
_MAX_OUTCOMES = 10


def with_best_scale(
    treatments: Treatments, baseline: Baseline, doses: Floats, y: Floats
) -> Treatments:
    """Stretch the doses around the point where that best fits ``y``, (n, visits, outcomes)."""
    table, span = baseline.covariates.table, np.ptp(treatments["doses"])
    own, usual = (
        np.column_stack([table, (given - doses.mean()) / doses.std()])
        for given in (doses, np.full(len(doses), np.median(doses)))
    )
    centres = np.unique(np.quantile(doses, np.linspace(0, 0.9, 10)))
    crowds = [np.array([centre, width]) for centre in centres for width in span * _WIDTHS]
    options = [treatments, *(treatments | {"crowd": crowd} for crowd in crowds)]
    deviance = np.zeros(len(options))
    for mean in subject_means(y).T[:_MAX_OUTCOMES]:
        # What is left when the covariates are accounted for is the response to the dose.
        fit = fit_regression(
            own, mean, groups=baseline.groups, forced=[table.shape[1]], asked=usual[None]
        )
        seen = ~np.isnan(mean)
        response = (mean - fit.held_out[0])[seen]
        for k, option in enumerate(options):
            design = np.column_stack([np.ones(seen.sum()), encode(option, doses[seen])])
            miss = response - design @ np.linalg.lstsq(design, response)[0]
            deviance[k] += seen.sum() * np.log(miss @ miss + 1e-6 * response @ response + 1e-300)
    deviance[0] -= _MIN_GAIN
    return options[deviance.round(6).argmin()]
