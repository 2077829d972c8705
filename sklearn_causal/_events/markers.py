"""Check the times of y's later measurements against the ends of follow-up."""

import warnings

import numpy as np
import pandas as pd

from .._tabular.cells import distinct_text, read_numbers
from .._typing import Floats, Mask
from .outcome import Events

_OTHER_UNIT = 3  # a ratio of times that no delay explains; weeks to months is 4.3
_ROUNDING = 0.02  # such as a month of 30 days against one of 30.4
_BY_CHANCE = 1e-9
_MANY, _MANY_SHARE = 10, 0.2


def check_no_marker_after_event(markers: pd.DataFrame, times: Floats, events: Events) -> None:
    """Refuse a measurement after a subject's event. ``times`` is shaped like ``markers``."""
    ended = np.where(events.cause > 0, events.duration, np.inf)
    for (name, column), at in zip(markers.items(), times.T, strict=True):
        if (late := ~np.isnan(read_numbers(column)) & (at > ended * (1 + 1e-6))).any():
            row = late.argmax()
            raise ValueError(
                f"The column {name!r} of y was measured after the subject's death or other event "
                f"in {late.sum():,} row(s): at position {row}, at time {at[row]:g}, but "
                f"{events.names[1]!r} is {ended[row]:g}. Give visits and durations in one unit, "
                "and blank what was measured or carried forward after the event."
            )


def _check_unit(name: str, seen: Mask, at: Floats, events: Events) -> None:
    """Refuse a visit that only those attended whose follow-up lasted many times as long."""
    # Subjects who missed the visit have no time of their own for it.
    ratio = events.duration / np.where(np.isnan(at), np.median(at[seen]), at).clip(1e-12)
    least = ratio[seen].min()
    absent = np.sum((ratio > 1) & (ratio < least))
    # The smoothed share of the others who missed it says how likely so many absences are.
    missed = (np.sum(~seen[ratio >= least]) + 1) / (np.sum(ratio >= least) + 2)
    if least > _OTHER_UNIT and absent >= _MANY and missed**absent < _BY_CHANCE:
        raise ValueError(
            f"The column {name!r} of y was measured only in subjects whose {events.names[1]!r} is "
            f"at least {least:.3g} times the time of that visit, and in none of the {absent:,} "
            "others who were still followed then. Give visits and durations in one unit."
        )


def check_marker_times(markers: pd.DataFrame, times: Floats, events: Events) -> None:
    """Check that visits and durations are on one clock. ``times`` is shaped like ``markers``.

    Censoring is modelled on the measurements before it, so a wrong clock would bias the risks.
    """
    # Follow-up that was cut at a common horizon may well be outlived by the visits.
    lost = (events.cause == 0) & (events.duration < events.duration.max())
    next_visit = np.full(len(lost), np.inf)
    for (name, column), at in zip(markers.items(), times.T, strict=True):
        if (seen := (distinct_text(column)[0] >= 0) & (at > 0)).any():
            _check_unit(str(name), seen, at, events)
            after = lost & seen & (at > events.duration * (1 + 1e-6))
            next_visit[after] = np.minimum(next_visit, at)[after]
    late = np.isfinite(next_visit)
    if late.sum() < max(_MANY, _MANY_SHARE * lost.sum()):
        return
    found = (
        f"{late.sum():,} of {lost.sum():,} censored subjects have a measurement in y after their "
        f"{events.names[1]!r}, first at position {late.argmax()}"
    )
    if 2 * np.sum(next_visit < events.duration * (1 + _ROUNDING)) > late.sum():
        raise ValueError(
            f"{found}. Most are so soon after that they seem to be from the last contact itself. "
            "Compute the visits' times and the durations in the same way."
        )
    warnings.warn(
        f"{found}, which so cannot explain why they left. Give visits and durations in one unit, "
        "and censor at the last contact.",
        stacklevel=6,
    )
