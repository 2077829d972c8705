"""The longitudinal targeted estimate of a plan's mean (van der Laan and Gruber 2012).

Let ``Q_k`` be the iterated regressions, ``r_k = Q_{k+1} - Q_k`` their residuals, and ``w_k`` the
inverse probability of having followed the plan and stayed until the end of step k, scaled to sum
to 1. Targeting shifts each regression by its weighted mean residual, and these shifts add up::

    c_k   = sum_i(w_ki * r_ki)
    mean  = mean_i(Q_0i) + sum_k(c_k)
    phi_i = (Q_0i - mean(Q_0)) / n + sum_k(w_ki * (r_ki - c_k) / sqrt(1 - w_ki))

The estimate is right if the regressions are, or the weights. The variance is the sum of the squared
influence values ``phi``. Few subjects keep to a plan for long, and the plain interval is then too
short, so it gets three corrections:

- A heavy subject pulls ``c_k`` towards their own residual. The square root undoes that, and
  Student's quantile allows for a variance that rests on a few subjects (Bell and McCaffrey 2002).
- Before scaling, the weights should add up to the population. They fall short where they are
  capped, and where by chance none of the least likely followers turned up. That share rests on
  the regressions alone, and may be mispredicted by the spread of that step's residuals.
- The share without overlap may be mispredicted by the outcome's spread, as for a single decision.
"""

from typing import NamedTuple

import numpy as np

from ..._cohort.order import sum_by_group
from ..._typing import Floats, Indices
from .._aipw import TINY, Estimate, effective_size, find_events, outcome_spread
from .weights import Paths

# Of m followers, none weighs more than _CAP * sqrt(m) times their mean. Intervals were shortest
# from 0.5 to 0.7 on the designs of benchmarks/plans.py.
_CAP = 0.5


class Followers(NamedTuple):
    """Who stands for a population on the way to one outcome. The first axis is the plan."""

    population: Floats  # (n,), with a sum of 1
    weights: Floats  # (2, n, steps): w, after the cap
    shortfall: Floats  # (2, steps): the share of the population that no follower stands for
    lacking: Floats  # (2,): the share whom the plan leads, at some step, where there is no overlap
    unmeasured: Floats  # (2,): the share who end where hardly anybody was measured

    def sizes(self, clusters: Indices | None) -> Floats:
        """Return the effective sample size of each plan at the last step."""
        return effective_size(sum_by_group(self.weights[..., -1].T, clusters))


def _shares(weights: Floats) -> Floats:
    return weights / (weights.sum(axis=1, keepdims=True) + TINY)


def capped(inverse: Floats, population: Floats) -> Floats:
    """Cap (2, n, steps) weights in proportion to the root of their number (Ionides 2008)."""
    followers = (inverse > 0) * population[:, None]
    mean = np.sum(_shares(followers) * inverse, axis=1, keepdims=True)
    root = np.sqrt(np.count_nonzero(followers, axis=1, keepdims=True))
    return np.minimum(inverse, mean * np.maximum(_CAP * root, 2))


def follow(paths: Paths, population: Floats, step: int, outcome: int | None = None) -> Followers:
    """Weigh the followers up to an outcome's measurement or, without one, the last decision."""
    population, n = population / population.sum(), len(population)
    last = np.ones(n) if outcome is None else paths.measure[:, step, outcome]
    inverse = paths.inverse[..., : step + 1] * np.column_stack([paths.stay[:, :step], last])
    weights = capped(inverse, population) * population[:, None]
    shortfall, weights = np.maximum(1 - weights.sum(axis=1), 0), _shares(weights)
    arriving = np.dstack([np.tile(population, (2, 1)), weights[..., :-1]])
    lacking = 1 - np.prod(1 - np.sum(arriving * paths.lacking[..., : step + 1], axis=1), axis=1)
    unmeasured = np.zeros(2)
    if outcome is not None:
        unmeasured = (
            _shares(paths.inverse[..., step] * population) @ paths.unmeasured[:, step, outcome]
        )
    return Followers(population, weights, shortfall, lacking, unmeasured)


def _residuals(expected: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return ``r - c`` as (2, n, steps), with NaN after dropout, and the sum of each plan's c."""
    residuals = np.diff(expected, axis=-1)
    shifts = np.nansum(weights * residuals, axis=1, keepdims=True)
    return residuals - shifts, shifts.sum(axis=(1, 2))


def subject_scores(expected: Floats, followers: Followers) -> Floats:
    """Return scores whose mean at any X is the effect there, times the population's weight."""
    residuals, shift = _residuals(expected, followers.weights)
    modelled = followers.population * (expected[..., 0] + shift[:, None])
    scores = modelled + np.nansum(followers.weights * residuals, axis=-1)
    return len(scores.T) * (scores[0] - scores[1])


def target(
    expected: Floats, followers: Followers, clusters: Indices | None, bias: Floats | float = 0.0
) -> Estimate:
    """Estimate both plans' means of one outcome, from Q as (2, n, steps + 1), less a known bias."""
    population, weights = followers.population, followers.weights
    (residuals, shift), y = _residuals(expected, weights), expected[0, :, -1]
    modelled = expected[..., 0] @ population

    def by_cluster(values: Floats) -> Floats:
        return sum_by_group(values.swapaxes(0, 1), clusters).swapaxes(0, 1)

    shares = by_cluster(weights)
    noise = by_cluster(np.nan_to_num(weights * residuals)) / np.sqrt(np.maximum(1 - shares, 1e-6))
    between = by_cluster(population * (expected[..., 0] - modelled[:, None]))
    between /= np.sqrt(np.maximum(1 - sum_by_group(population, clusters), 1e-6))
    spread = np.sqrt(np.nansum(weights * residuals**2, axis=1))
    # Satterthwaite's degrees of freedom, from each cluster's expected part in the variance.
    parts = np.sum((shares * spread[:, None]) ** 2, axis=(0, 2)) + (between[0] - between[1]) ** 2
    df = effective_size(parts / (parts.max() + TINY))
    unchecked = np.linalg.norm(followers.shortfall * spread, axis=1)
    unsupported = np.maximum(followers.lacking, followers.unmeasured) * outcome_spread(
        expected[..., -1], weights[..., -1]
    )
    limits = (0, 1) if np.isin(y[~np.isnan(y)], [0, 1]).all() else (-np.inf, np.inf)
    return Estimate(
        means=np.clip(modelled + shift - bias, *limits),
        influence=between + noise.sum(axis=-1),
        extrapolation=np.hypot(unchecked, unsupported),
        df=max(float(df) - 1, 1),
        events=find_events(expected[..., -1], weights[..., -1], followers.sizes(clusters)),
    )
