"""The times at which the solver steps, and at which the outcomes are read."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._cohort.splines import choose_knots, linear_weights, position, spline_weights
from .._parts import part
from .._typing import Floats, Indices

_AUTO_KNOTS = 4, 16  # the fewest and the most
_REFINEMENTS, _MOST_REFINED = (1.5, 2, 3, 4), 48  # multiples of those knots to try, and a limit
_MATTERS = 0.5  # of the noise: the change in a mean course that is worth more knots
_CELLS, _CONTROLS = 10_000, 3  # the most measurements and controls to judge that on


@part
class TimeGrid:
    """Steps in real time, counted from the treatment decision.

    The SDE runs in solver time, from 0 to 1, in which the knots are evenly spaced. So it steps
    finely where visits are dense, and does not depend on the unit of time.
    """

    knots: Floats  # where the outcomes are read; splines give the times between
    ends: Floats  # of the steps: every knot, and any time between at which a step must end

    @classmethod
    def through(cls, knots: Floats, breaks: ArrayLike = ()) -> Self:
        """Step from knot to knot, and also stop at ``breaks``, such as where a dose changes."""
        # A single Euler step would leave the state no time to act on itself.
        halfway = knots / 2 if len(knots) == 1 else knots
        return cls(knots=knots, ends=np.union1d(knots, np.append(halfway, breaks)))

    @classmethod
    def for_visits(cls, times: Floats, n_knots: int | None) -> Self:
        """Place at most ``n_knots`` among the times of measurements; by default, by their count."""
        most = n_knots or int(np.clip(np.sqrt(len(times)) / 4, *_AUTO_KNOTS))
        return cls.through(choose_knots(times, most))

    def refined(self, y: Floats, times: Floats, controls: Floats) -> Self:
        """Add knots if the arms' mean courses show a turn, such as a peak, that these would miss.

        No model on the grid could follow it, and its uncertainty would not show that.
        """
        measured, best = times[~np.isnan(y).all(2)], self
        if len(np.unique(measured)) <= len(self.knots):
            return self
        rows = slice(max(_CELLS // y.shape[1], 50))
        data = y[rows], times[rows], controls[rows, :_CONTROLS]
        criterion, fitted, _ = _mean_courses(self, *data)
        for factor in _REFINEMENTS:
            finer = self.for_visits(measured, min(round(factor * len(self.knots)), _MOST_REFINED))
            own, closer, noise = _mean_courses(finer, *data)
            if np.any((own < criterion) & (np.abs(closer - fitted).max((0, 1)) > _MATTERS * noise)):
                best, criterion, fitted = finer, own, closer
        return best

    @cached_property
    def step_sizes(self) -> Floats:
        """The length of each step in solver time."""
        real = np.append(0, self.knots)
        return np.diff(np.interp(self.ends, real, np.linspace(0, 1, len(real))), prepend=0)

    @cached_property
    def knot_steps(self) -> Indices:
        """The step that ends at each knot."""
        return np.searchsorted(self.ends, self.knots)

    def position(self, times: Floats) -> Floats:
        """Map times onto [0, 1], from the first knot to the last."""
        return position(times, self.knots)


def _mean_courses(
    grid: TimeGrid, y: Floats, times: Floats, controls: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fit a spline for each arm, around each subject's own level, by least squares.

    Returns each outcome's Akaike criterion, the fitted values, and the noise.
    """
    splines = spline_weights(grid.position(times), len(grid.knots))
    by_arm = np.einsum("nvk,nc->nvkc", splines, np.c_[np.ones(len(y)), controls])
    by_arm, fitted = by_arm.reshape(*times.shape, -1), np.zeros(y.shape)
    criterion, noise = np.zeros((2, y.shape[2]))
    for k, seen in enumerate(np.moveaxis(~np.isnan(y), 2, 0)):
        table = np.dstack([np.nan_to_num(y[..., k]), by_arm]) * seen[..., None]
        table -= table.sum(1, keepdims=True) / np.maximum(seen.sum(1), 1)[:, None, None]
        values, design = table[seen][:, 0], table[seen][:, 1:]
        coef, _, rank, _ = np.linalg.lstsq(design.T @ design, values @ design, rcond=1e-8)
        fitted[seen, k], n = design @ coef, seen.sum() - seen.any(1).sum()
        squares = np.sum((values - design @ coef) ** 2) + 1e-12 * values @ values + 1e-300
        noise[k] = np.sqrt(squares / max(n - rank, 1))
        # With few measurements for each coefficient, a close fit shows nothing.
        criterion[k] = n * np.log(squares) + 2 * rank if n > 4 * rank else np.inf
    return criterion, fitted, noise


def at_knots(values: Floats, positions: Floats, n_knots: int) -> tuple[Floats, Floats]:
    """Average (..., n, visits, outcomes) with gaps around each knot; also return the weights."""
    near = linear_weights(positions, n_knots).mT
    near = np.where(near > 1e-9, near, 0)
    weight = near @ ~np.isnan(values)
    return near @ np.nan_to_num(values) / np.maximum(weight, 1e-9), weight
