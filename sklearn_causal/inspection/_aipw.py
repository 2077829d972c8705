"""The augmented inverse-probability-weighted (AIPW) estimate of an effect, and its interval.

For arm a and subject i, let ``m_ai`` be the cross-fitted prediction, ``r_ai`` its residual, and
``w_ai = [i was given a] / propensity_ai``, scaled to a mean of 1. Then::

    c_a    = mean_i(w_ai * r_ai)                    the outcome model's bias
    effect = (mean_i(m_1i) + c_1) - (mean_i(m_0i) + c_0)
    phi_i  = m_1i - m_0i - mean(m_1 - m_0) + w_1i * (r_1i - c_1) - w_0i * (r_0i - c_0)
    V      = G / (G - 1) * sum_g(sum_{i in g} phi_i)**2 / n**2 + sum_a(u_a * sd_a)**2

``phi`` is the influence function, summed within each of G clusters. The last term allows the
share ``u_a`` of subjects without overlap to be mispredicted by the outcome's standard deviation.
The interval is ``effect +- sqrt(t**2 * V + extra)``, with Student's quantile t, and an ``extra``
for each side where events are rare.
"""

import numpy as np
import pandas as pd
from scipy import stats

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices

# With this few events, nothing shows how correlated a cluster's rows are, so they count as one
# observation. But at most _MAX_COPIES rows do, since a larger cluster is a site, not a patient.
_FEW_EVENTS, _MAX_COPIES = 5, 5
_TINY = np.finfo(float).tiny


def _effective_size(weights: Floats) -> Floats:
    """Return Kish's effective sample size, along the first axis."""
    return weights.sum(axis=0) ** 2 / (np.sum(weights**2, axis=0) + _TINY)


def _extra_for_rare_events(values: Floats, weights: Floats, n_clusters: Floats, z: float) -> Floats:
    """Return what to add to the squared margins below and above one target's effect.

    An event is any value but the one that most subjects have. Wald's interval for a rare event
    is too narrow, and has no width if there is none. So each arm adds the amount by which the
    squared margin of Wilson's interval exceeds Wald's, and the arms are combined as Newcombe
    (1998) does. ``values`` and ``weights`` are (2, n); ``n_clusters`` is each arm's effective one.
    """
    seen = ~np.isnan(values)
    distinct, counts = np.unique(values[seen], return_counts=True)
    if not distinct.size or 2 * counts.max() < counts.sum():
        return np.zeros(2)
    mode = distinct[counts.argmax()]
    events = seen & (values != mode)
    if not events.any() and mode not in (0, 1):  # not yes/no, so an event's size is unknown
        return np.full(2, np.nan)
    jumps = values[events] - mode if events.any() else np.array([1 - 2 * mode])
    rate = np.sum(weights * events, axis=1) / np.sum(weights * seen, axis=1)
    n = _effective_size((weights * seen).T)
    n = np.where(events.sum(axis=1) < _FEW_EVENTS, np.maximum(n_clusters, n / _MAX_COPIES), n)
    wald = z**2 * rate * (1 - rate) / n
    centre = (rate + z**2 / n / 2) / (1 + z**2 / n)
    half = np.sqrt(wald + (z**2 / n / 2) ** 2) / (1 + z**2 / n)
    fewer, more = np.maximum((np.array([centre - half, centre + half]) - rate) ** 2 - wald, 0)
    extra = np.mean(jumps**2) * np.array([fewer[0] + more[1], more[0] + fewer[1]])
    return extra if jumps.mean() > 0 else extra[::-1]


def aipw(
    values: Floats,
    predicted: Floats,
    residuals: Floats,
    weights: Floats,
    unsupported: Floats,
    clusters: Indices | None,
    level: float,
) -> pd.DataFrame:
    """Return a row of estimates for each target.

    ``values`` (NaN outside the arm), ``predicted`` and ``residuals`` are (2, n, n_targets), with
    the treatment before the baseline. ``weights`` is w, and ``unsupported`` is u for each target.
    """
    bias = np.mean(weights[..., None] * residuals, axis=1, keepdims=True)
    means = predicted.mean(axis=1) + bias[:, 0]
    noise = weights[..., None] * (residuals - bias)
    effect, contrast = means[0] - means[1], predicted[0] - predicted[1]
    phi = sum_by_group(contrast + noise[0] - noise[1] - contrast.mean(axis=0), clusters)
    variance = np.sum(phi**2, axis=0) / len(contrast) ** 2 * len(phi) / (len(phi) - 1)
    sd = np.ma.masked_invalid(values).std(axis=1).filled(np.nan)
    variance += np.sum((unsupported * sd) ** 2, axis=0)

    # Welch's degrees of freedom, so that a small or unevenly weighted arm widens the interval.
    measured = weights[..., None] * ~np.isnan(values)
    sizes = np.array([_effective_size(sum_by_group(arm, clusters)) for arm in measured])
    by_arm = np.array([np.sum(sum_by_group(arm, clusters) ** 2, axis=0) for arm in noise]) + _TINY
    df = 1 / np.sum((by_arm / by_arm.sum(axis=0)) ** 2 / np.maximum(sizes - 1, 1), axis=0)

    def margins(level: float) -> Floats:
        z, t = stats.norm.ppf((1 + level) / 2), stats.t.ppf((1 + level) / 2, df)
        extra = [
            _extra_for_rare_events(values[..., j], weights, sizes[:, j], z) for j in range(len(df))
        ]
        return np.sqrt(t**2 * variance + np.transpose(extra))

    below, above = margins(level)
    columns = {
        "effect": effect,
        "std_error": margins(0.95).mean(axis=0) / stats.t.ppf(0.975, df),
        "lower": effect - below,
        "upper": effect + above,
        "mean_treatment": means[0],
        "mean_baseline": means[1],
    }
    return pd.DataFrame(columns)
