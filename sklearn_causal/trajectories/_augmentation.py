"""Data augmentation: in training, each history is shown as if it had been measured anew.

A network soon memorises a few hundred gappy records by their gaps. So it never sees one twice:
it gets a history with more values hidden, or one measured at another subject's visits, where the
encoder's own reconstruction stands in for the values that the subject does not have.
"""

import numpy as np
import torch

from .._cohort.features import Cohort, Scaling, featurise
from .._cohort.splines import position, spline_weights
from .._training import as_array
from .._typing import Floats, Mask
from ._latent.encoder import encoder_input
from ._latent.module import LatentSDE

_HIDDEN = 1.2  # the most that is hidden, as a multiple of the share that the data lack
_RARE = 0.03  # the share of subjects who lose much of their record
_RESAMPLED = 0.7  # the share of gappy histories that get another subject's visits


def hide_values(cohort: Cohort, missing_share: Floats, rng: np.random.Generator) -> Cohort:
    """Blank a random part of each history, in proportion to the subject's ``missing_share``.

    A few subjects lose much more, static values too, so that a gap is no surprise even to a
    model of complete records.
    """
    n = len(cohort.static)
    rare = (rng.random(n) < _RARE) * rng.random(n)
    rate = np.maximum(np.minimum(_HIDDEN * missing_share, 0.6) * rng.random(n), rare)
    static = np.where(rng.random(cohort.static.shape) < rare[:, None] / 2, np.nan, cohort.static)
    values = np.where(rng.random(cohort.values.shape) < rate[:, None, None], np.nan, cohort.values)
    return Cohort(static, values, cohort.times)


def reconstruct(
    module: LatentSDE, cohort: Cohort, score: Floats, scaling: Scaling
) -> tuple[Floats, Floats]:
    """Return the encoder's curves, (n, knots, variables), and each variable's noise around them."""
    features = featurise(cohort, scaling)
    with torch.no_grad():
        reconstruction = module.encode(encoder_input(features, score, module.like))[1][-1]
    curves = as_array(reconstruction.mean(0).mT)
    error = np.abs(features.weights @ curves - features.values)
    # A normal standard deviation is 1.25 mean absolute errors. These errors are in-sample, and so
    # a little too small.
    return curves, 1.4 * np.nansum(error, (0, 1)) / np.maximum(np.sum(~np.isnan(error), (0, 1)), 1)


def resample_visit_times(
    cohort: Cohort,
    everyone: Cohort,
    curves: Floats,
    noise: Floats,
    scaling: Scaling,
    rng: np.random.Generator,
) -> tuple[Cohort, Mask]:
    """Give most subjects the gaps, and half of the visit times, of a donor from ``everyone``.

    Also returns which subjects were changed.
    """
    rows = np.flatnonzero(changed := rng.random(len(curves)) < _RESAMPLED)
    own, donors = (
        cohort.take(rows),
        everyone.take(rng.integers(len(everyone.times), size=len(rows))),
    )
    at = np.where(rng.random(own.times.shape) < 0.5, donors.times, own.times)
    simulated = spline_weights(position(at, scaling.knots), curves.shape[1]) @ curves[rows]
    simulated += noise * rng.standard_normal(simulated.shape)
    centre, spread = scaling.values
    real = ~np.isnan(own.values) & (at == own.times)[..., None]
    filled = np.where(real, own.values, centre + np.nan_to_num(spread, posinf=0) * simulated)
    never_measured = np.isnan(own.values).all(1, keepdims=True)
    values, times = cohort.values.copy(), cohort.times.copy()
    values[rows] = np.where(np.isnan(donors.values) | never_measured, np.nan, filled)
    times[rows] = at
    return Cohort(cohort.static, values, times), changed
