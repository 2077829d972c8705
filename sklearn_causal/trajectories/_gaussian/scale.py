"""The scale of the outcomes, and what the networks' outputs mean on it."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..._cohort.splines import spline_weights
from ..._families import Family
from ..._parts import part
from ..._typing import Floats, Indices
from .._time_grid import at_knots
from .link_scale import LinkScale

_MIN_STD = 0.003  # of the outcome's spread
_LEAST_SPREAD = 0.05  # of the mean's distance from a bound, for an outcome with a link
# Of the networks' link, as a share of the mean. A count tends to stay in proportion to its earlier
# values, which a low knee leaves a straight line. Set on the panels of outcome_families.py.
_KNEE = 0.25


def cohort_mean(values: Floats, positions: Floats, n_knots: int) -> tuple[Floats, Floats]:
    """Return the mean of (n, visits, outcomes) at each knot, and the matrices that fill it."""
    each, weight = at_knots(values, positions, n_knots)
    total, knots = weight.sum(0), np.arange(n_knots)
    fill = np.zeros((values.shape[2], n_knots, n_knots))
    for matrix, measured in zip(fill, (total > 0.25).T, strict=True):
        for knot, unit in zip(knots[measured], np.eye(measured.sum()), strict=True):
            matrix[:, knot] = np.interp(knots, knots[measured], unit)
    mean = np.sum(each * weight, axis=0) / np.maximum(total, 1e-9)
    return np.einsum("ojk,ko->jo", fill, mean), fill


def _without_arm_levels(y: Floats, positions: Floats, n_knots: int, arm: Indices) -> Floats:
    """Take each arm's level out of (n, visits, outcomes), keeping the cohort's.

    The cohort's mean would otherwise jump at a visit that one arm skipped. The models work on the
    difference from that mean, and would lose about half of the effect there.
    """
    in_arm = 1.0 * (arm == np.arange(arm.max() + 1)[:, None])
    each, weight = at_knots(y, positions, n_knots)
    total, count = (np.einsum("an,nko->oak", in_arm, part) for part in (each * weight, weight))
    # Least squares for a level at each knot plus one for each arm, with the knots' solved out.
    mix = count / np.maximum(count.sum(1, keepdims=True), 1e-9)
    matrix = count.sum(2)[..., None] * np.eye(len(in_arm)) - mix @ count.mT
    target = np.sum(total - mix * total.sum(1, keepdims=True), axis=2, keepdims=True)
    # The ridge, of one measurement, settles arms that never share a visit.
    level = np.linalg.solve(matrix + np.eye(len(in_arm)), target)[..., 0].T
    level -= in_arm.mean(1) @ level
    return y - level[arm, None]


@part
class OutcomeScale:
    """Every model works on ``(y - mean(t)) / spread``."""

    mean: Floats  # (knots, outcomes)
    spread: Floats  # (outcomes,)
    fill: Floats  # (outcomes, knots, knots): interpolates knots at which it was never measured
    fixed_std: float | None  # of the likelihood; None where the networks learn it
    families: list[Family]  # as the values alone suggest; they set the bounds and the links

    @classmethod
    def of(
        cls,
        y: Floats,
        positions: Floats,
        n_knots: int,
        arm: Indices,
        fixed_std: float | None,
        families: list[Family],
    ) -> Self:
        """Measure the scale of (n, visits, outcomes)."""
        mean, fill = cohort_mean(
            _without_arm_levels(y, positions, n_knots, arm), positions, n_knots
        )
        spread = np.sqrt(np.nanmean((y - spline_weights(positions, n_knots) @ mean) ** 2, (0, 1)))
        # The floor keeps a constant outcome from being divided by its rounding error.
        spread = spread + 1e-9 * np.abs(mean).max(0) + 1e-150
        # A link misses by a little even where all subjects are alike, which must not count as far.
        linked = [not family.link.is_identity for family in families]
        floor = _LEAST_SPREAD * np.array(
            [min(f.size, f.upper - f.lower - f.size) for f in families]
        )
        spread = np.where(linked, np.maximum(spread, floor + 1e-6 * np.abs(mean).max(0)), spread)
        return cls(mean=mean, spread=spread, fill=fill, fixed_std=fixed_std, families=families)

    def link_scale(self, outcome: int, knee: float = _KNEE) -> LinkScale:
        """Return the scale of an outcome that is not Gaussian."""
        return LinkScale.of(
            self.families[outcome], self.mean[:, outcome], self.spread[outcome], knee
        )

    @cached_property
    def linked(self) -> dict[int, LinkScale]:
        """The outcomes that are not Gaussian, each with the networks' scale."""
        places = [k for k, family in enumerate(self.families) if not family.link.is_identity]
        return {k: self.link_scale(k) for k in places}

    def in_user_units(self, outcome: int, y: Floats, positions: Floats) -> Floats:
        """Undo the scaling of (n, visits) values, so that those at a bound are exactly at it."""
        family, splines = self.families[outcome], spline_weights(positions, len(self.mean))
        y = self.spread[outcome] * y + splines @ self.mean[:, outcome]
        for bound in (family.lower, family.upper):
            y[np.abs(y - bound) < 1e-9 * self.spread[outcome]] = bound
        return family.possible(y)

    def mean_and_std(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Read the networks' outputs, whose last axis holds the parameters."""
        mean = parameters[..., 0]
        if self.fixed_std is None:
            std = softplus(parameters[..., 1]) + _MIN_STD
        else:
            std = torch.full_like(mean, self.fixed_std)
        if not self.linked:
            return mean, std
        means, stds = list(mean.unbind(-1)), list(std.unbind(-1))
        for k, scale in self.linked.items():
            height = scale.height(means[k])
            means[k] = height - height.new_tensor(scale.centre)
            stds[k] = stds[k] * (scale.relative_variance(height.detach()).sqrt() + _MIN_STD)
        return torch.stack(means, -1), torch.stack(stds, -1)

    def corrected(self, mean: Floats, change: Floats) -> Floats:
        """Add a change to (..., knots, outcomes) standardised means, keeping within the bounds."""
        result = mean + change
        for k, (link, centre, _) in self.linked.items():
            result[..., k] = link.corrected(mean[..., k] + centre, result[..., k] + centre) - centre
        return result

    def moments(self, parameters: Tensor) -> tuple[Floats, Floats, Floats]:
        """Sum up the paths on the first axis: the mean, the variance, and that between paths."""
        mean, std = (part.numpy() for part in self.mean_and_std(parameters))
        if len(mean) == 1:
            return mean[0], std[0] ** 2, np.zeros(mean.shape[1:])
        return mean.mean(0), np.mean(std**2, axis=0), mean.var(0)
