"""The correction of the hazard ratios for the weak confounders that the model shrank."""

import numpy as np

from .._baseline import Baseline
from .._events import Events, exposures
from .._typing import Floats
from .._weak_confounders import baseline_terms, weak_columns, weak_confounders
from ..trajectories._shrinkage import typical_treatments
from ._model import HazardShift, SurvivalModel

_MIN_EVENTS = 10


def _without_effect(
    model: SurvivalModel, baseline: Baseline, given: Floats, events: Events
) -> Floats:
    """Return (n, causes) noisy log hazards, out of which the model's effect has been taken.

    Each is the forecast under typical treatments, plus the residual under the subject's own. This
    is the working response of a Poisson regression, with equal weights.
    """
    exposure, counts = exposures(events, model.linear.cuts, len(model.base))
    typical, shares = typical_treatments(given)
    own, usual = [], []
    for rows, subjects in model.latent.encode(baseline.cohort):
        own.append(model.hazards(subjects, given[rows])[0])
        each = [model.hazards(subjects, np.full(len(own[-1]), one))[0] for one in typical]
        usual.append(np.average(np.log(each).mean(axis=-1), axis=0, weights=shares))
    expected = np.sum(np.vstack(own) * exposure[:, None], axis=2)
    return np.vstack(usual) + (counts.sum(axis=2) - expected) / expected.mean(axis=0)


def fit_shift(
    model: SurvivalModel, baseline: Baseline, given: Floats, events: Events
) -> HazardShift:
    """Find the model's bias from its training subjects, whose events are on its clock."""
    controls, weak = model.latent.treatment.encode(given), weak_columns(baseline)
    y = _without_effect(model, baseline, given, events)
    found = np.zeros((1 + controls.shape[1], controls.shape[1], y.shape[1]))
    for k in np.flatnonzero(np.bincount(events.cause)[1:] >= _MIN_EVENTS):
        strong = baseline_terms(baseline, controls, y[:, k])
        confounders = weak_confounders(weak, strong, controls, baseline.clusters, np.arange(len(y)))
        found[..., k] = np.vstack(confounders.bias(y[:, k]))
    # Centred where the events are when it is half made, the change keeps the cohort's mean risk.
    had = events.cause[:, None] == np.arange(1, 1 + y.shape[1])
    weights = had * np.exp(-controls @ found[0] / 2) + 1e-12
    centre = (weights / weights.sum(axis=0)).T @ controls
    return HazardShift(centre=centre, mean=-found[0], deviations=found[1:])
