"""The times at which the solver steps, and at which the outcomes are read."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._cohort.splines import choose_knots, linear_weights, position
from .._parts import part
from .._typing import Floats, Indices

_AUTO_KNOTS = 4, 16  # the fewest and the most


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


def at_knots(values: Floats, positions: Floats, n_knots: int) -> tuple[Floats, Floats]:
    """Average (..., n, visits, outcomes) with gaps around each knot; also return the weights."""
    near = linear_weights(positions, n_knots).mT
    near = np.where(near > 1e-9, near, 0)
    weight = near @ ~np.isnan(values)
    return near @ np.nan_to_num(values) / np.maximum(weight, 1e-9), weight
