"""The augmented inverse-probability-weighted (AIPW) estimate of an effect, and its interval.

For arm a and subject i, let ``m_ai`` be the cross-fitted prediction and ``r_ai`` its residual.
``h_i`` is the subject's weight in the population, and ``w_ai`` the weight that makes arm a stand
for that population. Both have a mean of 1. Then::

    c_a    = mean_i(w_ai * r_ai)                    the outcome model's bias
    mean_a = mean_i(h_i * m_ai) + c_a
    phi_ai = h_i * (m_ai - mean(h * m_a)) + w_ai * (r_ai - c_a)
    V      = G / (G - 1) * sum_g(sum_{i in g} phi_1i - phi_0i)**2 / n**2 + sum_a(u_a * sd_a)**2

``phi`` is the influence function, summed within each of G clusters. The last term allows the
share ``u_a`` with little overlap to be mispredicted by the outcome's standard deviation. An error
that both arms share, as when neither was followed for long enough, adds its difference squared.
The interval of ``mean_1 - mean_0`` reaches ``sqrt(t**2 * V + extra)`` to each side, with Student's
quantile t, and an ``extra`` where events are rare. That of the ratio is Fieller's: it holds each
``k`` for which the interval of ``mean_1 - k * mean_0`` holds zero.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtr, stdtrit

from .._cohort.order import sum_by_group
from .._typing import Floats, Indices

# With this few events, nothing shows how correlated a cluster's rows are, so they count as one
# observation. But at most _MAX_COPIES rows do, since a larger cluster is a site, not a patient.
_FEW_EVENTS, _MAX_COPIES = 5, 5
_MANY_EVENTS = 20
_MIN_DF = 4  # one heavy subject among many would otherwise leave 1, and no usable interval
# How far a hazard may be off beyond the follow-up of similar subjects, as the standard deviation of
# its logarithm: in both arms alike, and in each alone. The latter allows the hazard ratio to be
# off by a factor of 4 at the ends of a 95% interval.
_OFF_IN_BOTH, _OFF_IN_EACH = 0.5, 0.5
_MOST_UNSEEN = 0.8  # of an arm's events; it keeps the interval finite where none was seen
TINY = np.finfo(float).tiny


def effective_size(weights: Floats) -> Floats:
    """Return Kish's effective sample size, along the first axis."""
    return weights.sum(axis=0) ** 2 / (np.sum(weights**2, axis=0) + TINY)


class Events(NamedTuple):
    """How often each arm has any value but the one that most subjects have."""

    rate: Floats
    n: Floats  # each arm's effective sample size
    jump: float  # the root mean square step from the usual value to an event, with its sign

    def squared_margins(self, z: float) -> tuple[Floats, Floats]:
        """Return Wald's for each arm's mean, and Wilson's (below, above)."""
        rate, n, jump = self
        wald = z**2 * rate * (1 - rate) / n
        centre = (rate + z**2 / n / 2) / (1 + z**2 / n)
        half = np.sqrt(wald + (z**2 / n / 2) ** 2) / (1 + z**2 / n)
        wilson = (np.array([centre - half, centre + half]) - rate) ** 2
        return jump**2 * wald, jump**2 * (wilson if jump > 0 else wilson[::-1])


def find_events(values: Floats, weights: Floats, n_clusters: Floats) -> Events:
    """Count events in (2, n) values. If no value is usual, their jump is zero."""
    seen = ~np.isnan(values) & (weights > 0)
    mode = np.median(values[seen])
    events = seen & (values != mode)
    if 2 * events.sum() > seen.sum():
        return Events(np.zeros(2), np.ones(2), 0.0)
    # With no event, its size is known only for a yes/no outcome.
    unseen = np.array([1 - 2 * mode if mode in (0, 1) else np.nan])
    jumps = values[events] - mode if events.any() else unseen
    rate = np.sum(weights * events, axis=1) / np.sum(weights * seen, axis=1)
    n = effective_size((weights * seen).T)
    n = np.where(events.sum(axis=1) < _FEW_EVENTS, np.maximum(n_clusters, n / _MAX_COPIES), n)
    # A sample that is rich in events, as in a case-control study, knows their rate better than
    # its size suggests. That shows only once there are many.
    n_events = effective_size((weights * events).T)
    n = np.where(n_events >= _MANY_EVENTS, np.maximum(n, n_events / (rate + TINY)), n)
    return Events(rate, n, float(np.copysign(np.sqrt(np.mean(jumps**2)), jumps.mean())))


def outcome_spread(values: Floats, weights: Floats) -> Floats:
    """Return each arm's weighted standard deviation."""
    shares, values = weights * ~np.isnan(values), np.nan_to_num(values)
    shares /= shares.sum(axis=1, keepdims=True) + TINY
    centred = values - np.sum(shares * values, axis=1, keepdims=True)
    return np.sqrt(np.sum(shares * centred**2, axis=1))


class Estimate(NamedTuple):
    """The mean of one target under the treatment and under the baseline, and their errors."""

    means: Floats
    influence: Floats  # (2, n_clusters): its products sum to the covariance of the means
    extrapolation: Floats  # u * sd, for each arm
    df: float
    events: Events
    shared: Floats = np.zeros(2)  # how far one error, of one standard deviation, moves both means

    @property
    def effect(self) -> float:
        """The difference of the means."""
        return float(self.means[0] - self.means[1])

    def in_doubt(self, errors: Floats) -> "Estimate":
        """Add a standard error to each arm's mean, from one source that moves them apart."""
        return self._replace(extrapolation=np.sqrt(self.extrapolation**2 + errors * errors.sum()))

    def unfollowed(self, beyond: Floats, eventless: float) -> "Estimate":
        """Doubt the part of each arm's mean that lies beyond similar subjects' follow-up.

        ``eventless`` is what the means would be if nobody had an event.
        """
        # That part is foretold from the events that were seen, so it repeats their chance error.
        share = np.abs(beyond) / np.maximum(np.abs(self.means - eventless), np.abs(beyond) + TINY)
        return self._replace(
            influence=self.influence / (1 - np.minimum(share, _MOST_UNSEEN))[:, None],
            extrapolation=np.hypot(self.extrapolation, _OFF_IN_EACH * beyond),
            shared=_OFF_IN_BOTH * beyond,
        )

    @property
    def _covariance(self) -> Floats:
        modelled = np.diag(self.extrapolation**2) + np.outer(self.shared, self.shared)
        return self.influence @ self.influence.T + modelled

    def variance(self, k: float = 1.0) -> float:
        """Return V for ``mean_1 - k * mean_0``."""
        influence = self.influence[0] - k * self.influence[1]
        modelled = self.extrapolation**2 @ [1, k**2] + (self.shared @ [1, -k]) ** 2
        return float(influence @ influence + modelled)

    def _wald_and_wilson(self, t: float) -> tuple[Floats, Floats]:
        return self.events.squared_margins(-ndtri(max(stdtr(self.df, -t), TINY)))

    def _extra(self, t: float) -> Floats:
        """Return what to add to the squared margins (below, above) of each arm's mean.

        Wald's interval for a rare event is too narrow, and has no width if there is none. So each
        arm adds the amount by which the squared margin of Wilson's interval exceeds Wald's, and
        the arms are then combined as Newcombe (1998) does.
        """
        wald, wilson = self._wald_and_wilson(t)
        return np.maximum(wilson - wald, 0)

    def _margins(self, t: float, k: float = 1.0) -> Floats:
        extra = self._extra(t)
        return np.sqrt(t**2 * self.variance(k) + extra[:, 0] + k**2 * extra[::-1, 1])

    def _quantile(self, level: float) -> float:
        return float(stdtrit(self.df, (1 + level) / 2))

    def std_error(self, k: float = 1.0) -> float:
        """Return the standard error of ``mean_1 - k * mean_0`` that its 95% interval implies."""
        t = self._quantile(0.95)
        return float(self._margins(t, k).mean() / t)

    def interval(self, level: float) -> Floats:
        """Return the limits of the difference."""
        return self.effect + self._margins(self._quantile(level)) * [-1, 1]

    def arm_intervals(self, level: float) -> Floats:
        """Return the limits (lower, upper) of each arm's mean."""
        t, variances = self._quantile(level), np.diag(self._covariance)
        return self.means + np.sqrt(t**2 * variances + self._extra(t)) * [[-1], [1]]

    def p_value(self) -> float:
        """Return one minus the level at which the interval reaches zero."""
        if np.isnan(self.events.jump):
            return np.nan

        def beyond_zero(t: float) -> float:
            return float(self._margins(t)[int(self.effect < 0)] - abs(self.effect))

        t = abs(self.effect) / max(np.sqrt(self.variance()), 1e-6 * abs(self.effect), TINY)
        if self.events.jump and beyond_zero(t) > 0:
            t = brentq(beyond_zero, 0, t)
        return float(2 * stdtr(self.df, -t))

    def ratio(self, level: float) -> tuple[float, float, float, float]:
        """Return the ratio of two means that cannot be negative, its standard error and limits."""
        means, t = np.maximum(self.means, 0), self._quantile(level)
        covariance = self._covariance
        (below, above), (wald, wilson) = self._extra(t), self._wald_and_wilson(t)
        # With a few events, Wald's margin reaches below zero, which would leave the ratio without
        # an end. So the limit that is further from 1 takes Wilson's for the smaller mean.
        shorter = np.sqrt(np.minimum((wilson[0] + TINY) / (wald + TINY), 1))

        def lower_limit(top: int, bottom: int) -> float:
            """Solve ``a * k**2 - 2 * b * k + c = 0`` for the least k that is not refuted."""
            scale = np.full(2, t)
            scale[top] *= shorter[top] if means[top] < means[bottom] else 1
            form = np.outer(means, means) - np.outer(scale, scale) * covariance
            a, b, c = form[bottom, bottom] - above[bottom], form[0, 1], form[top, top] - below[top]
            return 0.0 if c <= 0 else c / (b + np.sqrt(max(b**2 - a * c, 0)))

        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = means[0] / means[1]
            error = self.std_error(ratio) / means[1] if means[1] else np.nan
            return ratio, error, lower_limit(0, 1), np.divide(1, lower_limit(1, 0))


def aipw(
    values: Floats,
    predicted: Floats,
    residuals: Floats,
    population: Floats,
    weights: Floats,
    unsupported: Floats,
    clusters: Indices | None,
    stand_for: Floats | float = 1.0,
) -> Estimate:
    """Estimate one target's means.

    ``values`` (NaN outside the arm), ``predicted``, ``residuals`` and ``weights`` (w) are (2, n),
    with the treatment before the baseline. ``population`` is h, and ``unsupported`` is u.
    Under censoring, each subject with a value may ``stand_for`` several.
    """
    n = len(population)
    bias = np.mean(weights * residuals, axis=1, keepdims=True)
    modelled = np.mean(population * predicted, axis=1, keepdims=True)
    noise = sum_by_group((weights * (residuals - bias)).T, clusters)
    phi = noise + sum_by_group((population * (predicted - modelled)).T, clusters)
    n_clusters = np.count_nonzero(sum_by_group(population + weights.sum(axis=0), clusters))

    # Welch's degrees of freedom, so that a small or unevenly weighted arm widens the interval. An
    # arm's variance sums squares, so it is the squared weights that say how many subjects tell it.
    weights = weights * stand_for
    totals = sum_by_group((weights * ~np.isnan(values)).T, clusters)
    sizes, by_arm = effective_size(totals), np.sum(noise**2, axis=0) + TINY
    df = np.maximum(effective_size(totals**2) - 1, np.clip(sizes - 1, 1, _MIN_DF))
    # With no event in an arm, noise in the predictions can put its risk just below zero.
    limits = (0, 1) if np.isin(values[~np.isnan(values)], [0, 1]).all() else (-np.inf, np.inf)
    return Estimate(
        means=np.clip(modelled + bias, *limits)[:, 0],
        influence=phi.T * np.sqrt(n_clusters / (n_clusters - 1)) / n,
        extrapolation=unsupported * outcome_spread(values, weights),
        df=1 / np.sum((by_arm / by_arm.sum()) ** 2 / df),
        events=find_events(values, weights, sizes),
    )
