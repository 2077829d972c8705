"""A cohort's curves without covariates: Kaplan-Meier and Aalen-Johansen."""

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Floats, Mask
from .outcome import Events


def _life_table(events: Events, n_causes: int, weight: Floats | None) -> tuple[Floats, ...]:
    """Return the distinct times, who is at risk at each, and the (1 + causes, times) exits."""
    times, place = np.unique(events.duration, return_inverse=True)
    exits = np.zeros((1 + max(n_causes, events.n_causes), len(times)))
    np.add.at(exits, (events.cause, place), 1.0 if weight is None else weight)
    return times, exits.sum(0)[::-1].cumsum()[::-1], exits


def _share(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.zeros_like(part), where=part > 0).clip(0, 1)


def aalen_johansen(
    events: Events, times: ArrayLike, *, n_causes: int = 1, weight: Floats | None = None
) -> Floats:
    """Return, as (1 + causes, *times.shape), who is event-free and who has had each cause.

    The first row is the Kaplan-Meier estimate. There are at least ``n_causes`` others.
    """
    steps, at_risk, exits = _life_table(events, n_causes, weight)
    hazards = _share(exits[1:], at_risk)
    free = np.append(1, np.cumprod(1 - hazards.sum(0).clip(0, 1)))
    incidence = np.pad(np.cumsum(free[:-1] * hazards, axis=1), [(0, 0), (1, 0)])
    return np.vstack([free, incidence])[:, np.searchsorted(steps, np.asarray(times), "right")]


def censoring_survival(
    events: Events, times: ArrayLike, *, before: bool = False, weight: Floats | None = None
) -> Floats:
    """Return the Kaplan-Meier chance of being uncensored at ``times``, or just ``before`` them.

    Where an event and a censoring share a time, the event came first.
    """
    steps, at_risk, exits = _life_table(events, 1, weight)
    kept = np.append(1, np.cumprod(1 - _share(exits[0], at_risk - exits[1:].sum(0))))
    return kept[np.searchsorted(steps, np.asarray(times), "left" if before else "right")]


def hazard_met(duration: Floats, ended: Mask) -> Floats:
    """Return the Nelson-Aalen hazard at each duration: how many such ends the row should have."""
    place = np.unique(duration, return_inverse=True)[1]
    at_risk = np.bincount(place)[::-1].cumsum()[::-1]
    return np.cumsum(np.bincount(place, ended) / at_risk)[place]
