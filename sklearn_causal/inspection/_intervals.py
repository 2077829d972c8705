"""From predictions, residuals and weights to an average effect and its interval."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices

_FEW_EVENTS = 5
_COPIES = 5  # at most; a larger group is a site, whose patients are far less alike


class Scores(NamedTuple):
    """What cross-fitting found. The axes are (2 arms, n, targets) unless said otherwise."""

    predicted: Floats
    residuals: Floats  # completed for dropout; 0 outside the arm
    weights: Floats  # (2, n): inverse propensities with a mean of 1; 0 outside the arm
    values: Floats  # the outcomes; NaN outside the arm, or where not measured
    unsupported: Floats  # (2, targets): the share of subjects like whom hardly any was measured


def _kish(weights: Floats) -> Floats:
    """Return the effective number of rows, along the first axis."""
    return weights.sum(axis=0) ** 2 / (np.sum(weights**2, axis=0) + np.finfo(float).tiny)


def _few_events(values: Floats, weights: Floats, groups: Floats, z: float) -> Floats:
    """Return what a target's squared margins, below and above, gain where its events are few.

    The events are the departures from a value that most subjects have. Their standard deviation
    is zero if there is none, so each arm takes Wilson's interval for their rate where that is
    wider, and the arms are joined as Newcombe (1998) does. ``values`` and ``weights`` are (2, n),
    and ``groups`` is each arm's effective number of them.
    """
    seen = ~np.isnan(values)
    found, counts = np.unique(values[seen], return_counts=True)
    if not found.size or 2 * counts.max() < counts.sum():
        return np.zeros(2)
    usual = found[counts.argmax()]
    events = seen & (values != usual)
    if not events.any() and usual not in (0, 1):  # not yes or no, so nothing gives it a scale
        return np.full(2, np.nan)
    jumps = values[events] - usual if events.any() else np.array([1 - 2 * usual])
    rate = np.sum(weights * events, axis=1) / np.sum(weights * seen, axis=1)
    # With hardly any events, nothing shows how alike a group's rows are: take them for copies.
    rows = _kish((weights * seen).T)
    sizes = np.where(events.sum(axis=1) < _FEW_EVENTS, np.maximum(groups, rows / _COPIES), rows)
    wald = z**2 * rate * (1 - rate) / sizes  # the plain interval's squared half-width
    centre = (rate + z**2 / sizes / 2) / (1 + z**2 / sizes)
    half = np.sqrt(wald + (z**2 / sizes / 2) ** 2) / (1 + z**2 / sizes)
    fewer, more = (
        np.maximum((end - rate) ** 2 - wald, 0) for end in (centre - half, centre + half)
    )
    gains = np.mean(jumps**2) * np.array([fewer[0] + more[1], more[0] + fewer[1]])
    return gains if jumps.mean() > 0 else gains[::-1]


def estimates(scores: Scores, groups: Indices | None, level: float) -> dict[str, Floats]:
    """Correct each arm's mean prediction, and take the error from each patient's influence."""
    predicted, residuals, weights, values, unsupported = scores
    n, measured = predicted.shape[1], ~np.isnan(values)
    correction = np.mean(weights[..., None] * residuals, axis=1, keepdims=True)
    means = predicted.mean(axis=1) + correction[:, 0]
    noise = weights[..., None] * (residuals - correction)
    effect, contrast = means[0] - means[1], predicted[0] - predicted[1]
    influence = sum_by_group(contrast + noise[0] - noise[1] - (contrast.mean(axis=0)), groups)
    variance = np.sum(influence**2, axis=0) / n**2 * len(influence) / (len(influence) - 1)

    # Welch's degrees of freedom, so that a small or unevenly weighted arm widens the interval.
    sizes = np.array([_kish(sum_by_group(arm, groups)) for arm in weights[..., None] * measured])
    shares = np.array([np.sum(sum_by_group(arm, groups) ** 2, axis=0) for arm in noise])
    shares = (shares + np.finfo(float).tiny) / np.sum(shares + np.finfo(float).tiny, axis=0)
    freedom = 1 / np.sum(shares**2 / np.maximum(sizes - 1, 1), axis=0)
    # Where there are no data, the outcome may be off by as much as it varies between subjects.
    spread = np.ma.masked_invalid(values).std(axis=1).filled(np.nan)
    variance += np.sum((unsupported * spread) ** 2, axis=0)

    def margins(level: float) -> Floats:
        z = stats.norm.ppf((1 + level) / 2)
        gains = [_few_events(values[..., j], weights, sizes[:, j], z) for j in range(len(effect))]
        return np.sqrt(stats.t.ppf((1 + level) / 2, freedom) ** 2 * variance + np.transpose(gains))

    below, above = margins(level)
    return {
        "effect": effect,
        "std_error": margins(0.95).mean(axis=0) / stats.t.ppf(0.975, freedom),
        "lower": effect - below,
        "upper": effect + above,
        "mean_treatment": means[0],
        "mean_baseline": means[1],
    }
