"""Questions on which training had no data, and which held-out subjects so cannot calibrate."""

from typing import TypedDict

import numpy as np

from .._cohort.features import Cohort, Scaling
from .._propensity import Propensity, excluded
from .._typing import Floats, Indices, Mask
from ._gaps import MAX_DISTANCE, Gaps, distance, find_gaps, no_gaps
from ._outcomes import at_knots
from ._treatments import Treatments

_FEW = 3  # subjects, below which an arm's course is partly a guess


class Support(TypedDict):
    """Where the training data end. A dose, or no treatment, counts as one arm."""

    constant: Floats  # (static columns + variables,): the only value seen, or else NaN
    guessed: Floats  # (arms, knots, outcomes): from 0 to 1
    doses: Gaps
    times: list[Gaps]  # for each outcome
    times_by_arm: list[list[Gaps]]  # for each outcome and arm


def arm_of(treatments: Treatments | None, given: Floats) -> Indices:
    """Return each subject's arm."""
    return (given if treatments and treatments["arms"] else 0 * given).astype(np.intp)


def _gaps_in_time(times: Floats, last: float) -> Gaps:
    gaps = find_gaps(times, last)
    # The step before the first visit starts at time zero, where all treatments are alike.
    before, start = gaps["edges"].T[:2]
    before[before == start] = 0
    # Times before the first visit and after the last have rules of their own.
    return gaps | {"reach": no_gaps()["reach"]}


def fit_support(
    cohort: Cohort,
    scaling: Scaling,
    treatments: Treatments | None,
    given: Floats,
    y: Floats,
    times: Floats,
    positions: Floats,
    n_knots: int,
) -> Support:
    """Find the columns that never varied, and the doses and times that were never seen."""
    static, arm = cohort.covariates, arm_of(treatments, given)
    members = arm == np.arange(arm.max() + 1)[:, None]
    centre, spread = np.hstack([scaling["static"][:, : static.shape[1]], scaling["values"]])
    blank = np.append(np.isnan(static).all(0), np.isnan(cohort.values).all((0, 1)))
    measured = at_knots(y, positions, n_knots)[1] > 0
    before, after = (np.maximum.accumulate(measured[:, ::way], axis=1)[:, ::way] for way in (1, -1))
    count = np.array([np.minimum(before[rows].sum(0), after[rows].sum(0)) for rows in members])
    seen = np.moveaxis(~np.isnan(y), 2, 0)
    dose_range = np.ptp(treatments["doses"]) if treatments and not treatments["arms"] else 0
    return Support(
        constant=np.where(np.isinf(spread) & ~blank, centre, np.nan),
        guessed=np.maximum(1 - count / _FEW, 0),
        doses=find_gaps(given, float(dose_range)) if dose_range else no_gaps(),
        times=[_gaps_in_time(times[cells], times[cells].max()) for cells in seen],
        times_by_arm=[
            [_gaps_in_time(times[cells & rows[:, None]], times[cells].max()) for rows in members]
            for cells in seen
        ],
    )


def new_values(support: Support, cohort: Cohort) -> Mask:
    """Tell, as (n, static columns + variables), what differs from the only value seen in fit."""
    static = cohort.covariates[:, None]
    constants = np.split(support["constant"], [static.shape[2]])
    return np.hstack(
        [
            np.any(np.abs(part - constant) > 1e-6 * np.abs(constant), axis=1)
            for part, constant in zip((static, cohort.values), constants, strict=True)
        ]
    )


def unprecedented(
    support: Support, propensity: Propensity | None, cohort: Cohort, given: Floats
) -> Mask:
    """Tell which subjects belong to a group in which nobody had this treatment."""
    new = np.any(new_values(support, cohort), axis=1)
    return new if propensity is None else new | excluded(propensity, cohort, given)


def unseen_times(support: Support, arm: Indices, times: Floats) -> Mask:
    """Tell, as (n, times, outcomes), which times are far from any visit under a subject's arm."""
    unseen = np.zeros((*times.shape, len(support["times"])), dtype=bool)
    for k, by_arm in enumerate(support["times_by_arm"]):
        for one in np.unique(arm):
            unseen[arm == one, :, k] = distance(by_arm[one], times[arm == one]) > MAX_DISTANCE
    return unseen
