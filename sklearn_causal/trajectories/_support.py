"""Questions on which training had no data, and which held-out subjects so cannot calibrate."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from ._features import Cohort, Scaling
from ._outcomes import at_knots
from ._splines import Floats
from ._treatments import Treatments

_CHANCE = 0.001  # that a randomised trial shows any subgroup as kept from an arm
_FEW = 3  # subjects, below which an arm's course is partly a guess


class Support(TypedDict):
    """Where the training data end. A dose, or no treatment, counts as one arm."""

    constant: Floats  # (static columns + variables,): the only value seen, or else NaN
    limits: Floats  # (arms, 2, static columns): nobody below the first or above the second had it
    guessed: Floats  # (arms, knots, outcomes): from 0 to 1


def _arm_of(treatments: Treatments | None, given: Floats) -> NDArray[np.intp]:
    return (given if treatments and treatments["arms"] else 0 * given).astype(np.intp)


def _covariates(cohort: Cohort) -> Floats:
    """Return the static columns without the counts of measurements."""
    return cohort.static[:, : cohort.static.shape[1] - cohort.values.shape[2]]


def _upper_limit(column: Floats, in_arm: NDArray[np.bool_], chance: float) -> float:
    """Return the value above which too many subjects lack the arm for chance to explain it."""
    in_arm, column = in_arm[~np.isnan(column)], column[~np.isnan(column)]
    highest = column[in_arm].max(initial=-np.inf)
    above = column[column > highest]
    if not above.size or (1 - in_arm.mean()) ** len(above) > chance:
        return np.inf
    return float(highest + above.min()) / 2


def fit_support(
    cohort: Cohort,
    scaling: Scaling,
    treatments: Treatments | None,
    given: Floats,
    y: Floats,
    positions: Floats,
    n_knots: int,
) -> Support:
    """Find the columns that never varied, and the subgroups and times that an arm never reached."""
    static, arm = _covariates(cohort), _arm_of(treatments, given)
    members = arm == np.arange(arm.max() + 1)[:, None]
    centre, spread = np.hstack([scaling["static"][:, : static.shape[1]], scaling["values"]])
    blank = np.append(np.isnan(static).all(0), np.isnan(cohort.values).all((0, 1)))
    chance = _CHANCE / max(2 * len(members) * static.shape[1], 1)
    limits = [
        [[side * _upper_limit(side * x, rows, chance) for x in static.T] for side in (-1, 1)]
        for rows in members
    ]
    # A course is interpolated safely between an arm's visits, but not before or after them.
    measured = at_knots(y, positions, n_knots)[1] > 0
    before, after = (np.maximum.accumulate(measured[:, ::way], axis=1)[:, ::way] for way in (1, -1))
    count = np.array([np.minimum(before[rows].sum(0), after[rows].sum(0)) for rows in members])
    return Support(
        constant=np.where(np.isinf(spread) & ~blank, centre, np.nan),
        limits=np.array(limits),
        guessed=np.maximum(1 - count / _FEW, 0),
    )


def new_values(support: Support, cohort: Cohort) -> NDArray[np.bool_]:
    """Tell, as (n, static columns + variables), what differs from the only value seen in fit."""
    static = _covariates(cohort)[:, None]
    constants = np.split(support["constant"], [static.shape[2]])
    return np.hstack(
        [
            np.any(np.abs(part - constant) > 1e-6 * np.abs(constant), axis=1)
            for part, constant in zip((static, cohort.values), constants, strict=True)
        ]
    )


def unprecedented(
    support: Support, cohort: Cohort, treatments: Treatments | None, given: Floats
) -> NDArray[np.bool_]:
    """Tell which subjects belong to a group in which nobody had this treatment."""
    static, limits = _covariates(cohort), support["limits"][_arm_of(treatments, given)]
    outside = (static < limits[:, 0]) | (static > limits[:, 1])
    return np.asarray(outside.any(1) | new_values(support, cohort).any(1))


def guessed(
    support: Support, cohort: Cohort, treatments: Treatments | None, given: Floats
) -> Floats:
    """Return, as (n, knots, outcomes) from 0 to 1, how far a forecast rests on no data."""
    whole = unprecedented(support, cohort, treatments, given)[:, None, None]
    return np.maximum(support["guessed"][_arm_of(treatments, given)], whole)
