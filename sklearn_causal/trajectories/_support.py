"""Questions on which training had no data, and which held-out subjects so cannot calibrate."""

from functools import cached_property

import numpy as np

from .._cohort.features import Cohort, Scaling
from .._cohort.splines import interpolation
from .._parts import part
from .._typing import Floats, Indices, Mask
from ._gaps import Gaps, find_gaps, near_in_time, no_gaps
from ._sample import Sample
from ._time_grid import TimeGrid, at_knots
from ._treatments import Treatment

_FEW = 3  # subjects, below which an arm's course is partly a guess


@part
class Support:
    """Where the training data end. A dose, or no treatment, counts as one arm."""

    constant: Floats  # (static columns + variables,): the only value seen, or else NaN
    span: Floats  # (2, outcomes): the first and the last time measured
    unobserved: Floats  # (arms, knots, outcomes): from 0, to 1 where the arm has no subject
    doses: Gaps
    times: list[Gaps]  # for each outcome
    times_by_arm: list[list[Gaps]]  # for each outcome and arm

    @cached_property
    def _has_constants(self) -> bool:
        return not np.isnan(self.constant).all()

    def new_values(self, cohort: Cohort) -> Mask:
        """Tell, as (n, static columns + variables), what differs from the only value seen."""
        if not self._has_constants:
            return np.zeros((len(cohort.static), len(self.constant)), dtype=bool)
        static = cohort.static_columns[:, None]
        constants = np.split(self.constant, [static.shape[2]])
        return np.hstack(
            [
                np.any(np.abs(part - constant) > 1e-6 * np.abs(constant), axis=1)
                for part, constant in zip((static, cohort.values), constants, strict=True)
            ]
        )

    def covers(self, arm: Indices, times: Floats, grid: TimeGrid) -> Mask:
        """Tell, as (n, times, outcomes), which times have data near under a subject's arm."""
        near = interpolation(times, grid.knots).lines
        covered = near @ self.unobserved[arm] < 0.5
        for k, (first, last) in enumerate(self.span.T):
            covered[..., k] &= (times >= first * (1 - 1e-9)) & (times <= last * (1 + 1e-9))
            for one in np.bincount(arm).nonzero()[0]:
                rows, own = arm == one, self.times_by_arm[k][one]
                covered[rows, :, k] &= near_in_time(own, self.times[k], times[rows])
        return covered


def _gaps_in_time(times: Floats, last: float) -> Gaps:
    edges = find_gaps(times, last).edges
    # The step before the first visit starts at time zero, where all treatments are alike.
    edges[edges[:, 0] == edges[:, 1], 0] = 0
    # Times before the first visit and after the last have rules of their own.
    return Gaps(edges=edges, extent=no_gaps().extent, scale=float(last))


def fit_support(
    sample: Sample, times: Floats, scaling: Scaling, treatment: Treatment, n_knots: int
) -> Support:
    """Find the columns that never varied, and the doses and times that were never seen."""
    static, arm = sample.cohort.static_columns, treatment.arm(sample.given)
    in_arm = arm == np.arange(arm.max() + 1)[:, None]
    centre, spread = np.hstack([scaling.static[:, : static.shape[1]], scaling.values])
    blank = np.append(np.isnan(static).all(0), np.isnan(sample.cohort.values).all((0, 1)))
    measured = at_knots(sample.y, sample.positions, n_knots)[1] > 0
    # A knot counts as observed in subjects who were measured at or before it, and at or after it.
    before, after = (np.maximum.accumulate(measured[:, ::way], axis=1)[:, ::way] for way in (1, -1))
    count = np.array([np.minimum(before[rows].sum(0), after[rows].sum(0)) for rows in in_arm])
    seen = np.moveaxis(~np.isnan(sample.y), 2, 0)
    doses = treatment.dose_range
    return Support(
        constant=np.where(np.isinf(spread) & ~blank, centre, np.nan),
        span=np.transpose([[times[cells].min(), times[cells].max()] for cells in seen]),
        unobserved=np.maximum(1 - count / _FEW, 0),
        doses=no_gaps() if doses is None else find_gaps(sample.given, float(np.ptp(doses))),
        times=[_gaps_in_time(times[cells], times[cells].max()) for cells in seen],
        times_by_arm=[
            [_gaps_in_time(times[cells & rows[:, None]], times[cells].max()) for rows in in_arm]
            for cells in seen
        ],
    )
