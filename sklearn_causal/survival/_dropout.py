"""Weights by which the patients who stay stand for those who left with markers like theirs.

They are inverse probabilities of censoring, found by balancing, and assume nothing about how the
markers are distributed. Both parts of the model are calibrated, arm by arm, to the weighted
cohort. The networks need that since they learn from those who stayed, and the linear hazard
since its sample of courses is normal, which those of a rare complication are not.
"""

import numpy as np

from .._events import Events, time_in_intervals
from .._typing import Floats, Indices

_STEPS = 40  # with equally many patients leaving in each
_RIDGE = 3.0  # in patients
_FEW_EVENTS = 10


def choose_steps(events: Events, cuts: Floats) -> Floats:
    """Divide the intervals into steps that are short wherever patients leave."""
    left = events.duration[events.cause == 0]
    shares = np.arange(1, _STEPS + 1) / _STEPS
    return np.union1d(cuts, np.quantile(left, shares, method="inverted_cdf") if left.size else [])


def interval_of(steps: Floats, cuts: Floats) -> Indices:
    """Return the interval in which each step lies."""
    return np.searchsorted(cuts[1:-1], steps[1:])


def dropout_weights(
    markers: Floats, events: Events, steps: Floats, cuts: Floats, in_arm: Floats
) -> Floats:
    """Return (n, intervals) weights, under which the markers have made nobody leave.

    ``markers`` is (n, steps, columns), as known at the end of each step, and ``in_arm`` holds each
    arm's (n,) weights.
    """
    weight, result = np.ones(len(markers)), np.zeros((len(markers), len(cuts) - 1))
    spent = time_in_intervals(events.duration, steps)
    for k, interval in enumerate(interval_of(steps, cuts)):
        result[:, interval] += (weight - 1) * spent[:, k]
        stays = events.duration > steps[k + 1]
        leaves = (events.cause == 0) & (spent[:, k] > 0) & ~stays
        for own in in_arm * weight:
            if not ((rows := stays & (own > 0)).any() and own[leaves].any()):
                continue
            # The least change of the weights that gives those who stay the means of both groups.
            x = markers[:, k] - np.average(markers[rows, k], axis=0, weights=own[rows])
            gram = x[rows].T * own[rows] @ x[rows] + _RIDGE * np.eye(x.shape[1])
            tilt = np.linalg.solve(gram, own[leaves] @ x[leaves])
            staying = own[rows].sum() / own[rows | leaves].sum()
            weight[rows] *= np.maximum(1 + staying * x[rows] @ tilt, 0)
    return 1 + result / np.maximum(time_in_intervals(events.duration, cuts), 1e-300)


def calibration(known: Floats, parts: Floats, exposure: Floats, in_arm: Floats) -> Floats:
    """Return the factors by which hazards expect as many events in each arm as the ``known`` one.

    That one reads each subject's own later markers, and the (parts, n, causes, intervals) others
    do not. The result is (parts, arms, causes, intervals).
    """
    target, own = (np.einsum("an,...nci,ni->...aci", in_arm, h, exposure) for h in (known, parts))
    # An interval with few events takes the factor of its whole arm, and such an arm takes 1.
    overall = (target.sum(-1) + _FEW_EVENTS) / (own.sum(-1) + _FEW_EVENTS)
    return np.asarray((target + _FEW_EVENTS * overall[..., None]) / (own + _FEW_EVENTS), float)
