"""The correction of the hazard ratios for the weak confounders that the model shrank."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from .._baseline import Baseline
from .._events import Events, exposures
from .._typing import Floats
from .._weak_confounders import Bias, GapShift, find_suspects, total_bias, uneven_bias
from ..trajectories._shrinkage import typical_treatments
from ._model import HazardShift, SurvivalModel

_MIN_EVENTS = 10
# So much of a change counts as linear, which keeps it finite where an arm has no events.
_LINEAR = 0.1


def _without_effect(
    model: SurvivalModel, baseline: Baseline, given: Floats, events: Events
) -> tuple[Floats, Floats, Floats]:
    """Return (n, causes) noisy log hazards without the effect, with it, and the expected events.

    The first is the forecast under typical treatments, plus the residual under the subject's own.
    This is the working response of a Poisson regression, with equal weights.
    """
    exposure, counts = exposures(events, model.linear.cuts, len(model.base))
    typical, shares = typical_treatments(given)
    own, usual = [], []
    for rows, subjects in model.latent.encode(baseline.cohort):
        own.append(model.hazards(subjects, given[rows])[0])
        each = [model.hazards(subjects, np.full(len(own[-1]), one))[0] for one in typical]
        usual.append(np.average(np.log(each).mean(axis=-1), axis=0, weights=shares))
    expected = np.sum(np.vstack(own) * exposure[:, None], axis=2)
    residuals = (counts.sum(axis=2) - expected) / expected.mean(axis=0)
    return np.vstack(usual) + residuals, np.log(np.vstack(own)).mean(axis=-1) + residuals, expected


def _as_log_ratios(bias: Bias, controls: Floats, expected: Floats) -> Floats:
    """Turn a bias in the events, as a share of their mean, into one of the log hazard ratios.

    The two agree only if the arms have similar hazards. Where one has few events, its log hazard
    must move much further to gain as many. Returns the mean, and below it the deviations.
    """
    centred, log_share = controls - controls.mean(0), np.log(expected / expected.sum() + 1e-300)
    even = centred.T @ centred / len(centred) + 1e-9 * np.eye(centred.shape[1])
    target = (1 - _LINEAR) * np.exp(log_share) @ centred - even @ bias.mean

    def loss(change: Floats) -> tuple[float, Floats]:
        logs, pull = log_share + centred @ change, _LINEAR * even @ change
        value = (1 - _LINEAR) * logsumexp(logs) + change @ (pull / 2 - target)
        return value, (1 - _LINEAR) * softmax(logs) @ centred + pull - target

    change = minimize(loss, -bias.mean, jac=True, tol=1e-9).x
    tilted = np.cov(centred.T, aweights=softmax(log_share + centred @ change), ddof=0)
    slope = (1 - _LINEAR) * tilted + _LINEAR * even
    return np.vstack([-change, np.linalg.solve(slope, even @ bias.deviations.T).T])


def fit_shift(
    model: SurvivalModel, baseline: Baseline, given: Floats, events: Events
) -> HazardShift | None:
    """Find any bias from the model's training subjects, whose events are on its clock."""
    controls = model.latent.treatment.encode(given)
    y, raw, expected = _without_effect(model, baseline, given, events)
    found = np.zeros((1 + controls.shape[1], controls.shape[1], y.shape[1]))
    by_gaps: dict[int, GapShift] = {}
    for k in np.flatnonzero(np.bincount(events.cause)[1:] >= _MIN_EVENTS):
        suspects = find_suspects(baseline, controls, y[:, k], raw[:, k])
        if kinds := suspects.among(np.arange(len(y))):
            mean, deviations = total_bias(kinds, controls, y[:, k])
            bias = Bias(mean, np.vstack([deviations, uneven_bias(kinds, controls, y[:, k])]))
            found[..., k], uneven = np.split(_as_log_ratios(bias, controls, expected[:, k]), [-2])
            by_gaps |= {int(k): suspects.gaps.shift(uneven)} if suspects.gaps else {}
    if not found.any():
        return None
    # Centred where the events are while it is being made, the change keeps their number.
    made = np.linspace(0.1, 0.9, 5)[:, None, None] * (controls @ found[0])
    centre = softmax(np.log(expected + 1e-300) - made, axis=1).mean(axis=0).T @ controls
    return HazardShift(centre=centre, mean=-found[0], deviations=found[1:], by_gaps=by_gaps)
