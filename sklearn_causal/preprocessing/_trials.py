"""Emulate a trial at each time when somebody starts treatment.

The controls of a trial are drawn from its risk set: all who are under observation and have not
started yet. Whether they start later plays no part, so nobody is selected by their future.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._tabular.cells import Codes
from .._typing import Floats, Mask
from ._calendar import Calendar
from ._measurements import Measurements, When
from ._times import DATES, ZONED, Times

# The usual ratio in matched studies: more controls could cut the variance by only a fifth.
CONTROLS = 4

TIME_ZERO, SINCE_ENTRY = "time_zero", "time_since_entry"


class Trials(NamedTuple):
    """A row for each subject in each trial, in the order of subject and time."""

    subject: Codes
    zero: Times
    treated: Mask
    known_by: Times  # for each subject, the earliest time zero that any trial could give them


def draw_visits(starts: Floats, visits: Floats, rng: np.random.Generator) -> Mask:
    """Draw controls for treatments that began at a visit, from the visits of those at risk.

    At any other time a control's last measurement would be old, and the treated subject's new.
    """
    times, n_treated = np.unique(starts, return_counts=True)
    if not len(times):
        return np.zeros(len(visits), dtype=bool)
    place = np.searchsorted(times, visits).clip(max=len(times) - 1)
    shared = times[place] == visits
    n_shared = np.bincount(place[shared], minlength=len(times))
    chance = np.where(shared, (CONTROLS * n_treated / n_shared.clip(1))[place], 0.0)
    # Where visits are irregular, nobody else has one at that very time, and any visit will do.
    if (alone := n_shared == 0).any():
        near = (visits >= times[0]) & (visits <= times[-1])
        chance += near * CONTROLS * n_treated[alone].sum() / max(near.sum(), 1)
    return rng.random(len(visits)) < chance


def draw_times(
    starts: Floats, first: Floats, until: Floats, rng: np.random.Generator
) -> tuple[Codes, Floats]:
    """Draw controls at the `starts`, among subjects at risk from `first` to just before `until`."""
    times, n_treated = np.unique(starts, return_counts=True)
    low = np.searchsorted(times, first)
    high = np.maximum(np.searchsorted(times, until), low)
    at_risk = np.cumsum(
        np.subtract(*(np.bincount(k, minlength=len(times) + 1) for k in (low, high)))
    )
    chance = np.minimum(CONTROLS * n_treated / at_risk[:-1].clip(1), 1)
    # Systematic sampling: lay a subject's chances end to end, and step along them by 1 from a
    # random point. Each is hit with its own probability, and no risk set has to be listed.
    total = np.append(0, np.cumsum(chance))
    begin = total[low] + rng.random(len(low))
    subject, step = ranges(np.ceil(total[high] - begin).clip(0).astype(np.intp))
    return subject, times[np.searchsorted(total, begin[subject] + step, side="right") - 1]


def ranges(counts: Codes) -> tuple[Codes, Codes]:
    """Return i and k for every k below ``counts[i]``."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def emulate_trials(
    calendar: Calendar,
    start: Times,
    entry: Times,
    end: Times | None,
    entries: Measurements[Times],
    rng: np.random.Generator,
) -> Trials:
    """Return the treated at their `start`, and about `CONTROLS` controls for each.

    A subject is under observation from `entry` to `end`, or else to their last measurement.
    """
    n = len(start.instant)
    # Dates are aligned by each subject's entry: on the calendar, few stays may overlap.
    is_dates = calendar.clock.kind in (DATES, ZONED)
    origin = entry if is_dates else Times(np.zeros(n))
    began, first = start.wall - origin.wall, entry.wall - origin.wall
    when = entries.time.wall - origin.wall[entries.subject]
    visits = pd.DataFrame({"subject": entries.subject, "time": when}).drop_duplicates()
    visits = visits.sort_values(["subject", "time"])
    subject, time = visits["subject"].to_numpy(), visits["time"].to_numpy()
    if end is None:
        until = np.full(n, -np.inf)
        np.maximum.at(until, subject, np.nextafter(time, np.inf))
    else:
        until = end.wall - origin.wall
    treated = np.flatnonzero((first <= began) & (began < until))
    at_visit = np.isin(treated, subject[time == began[subject]])

    until = np.fmin(until, began)
    waiting = np.flatnonzero(time < until[subject])
    drawn = waiting[draw_visits(began[treated[at_visit]], time[waiting], rng)]
    others, at = draw_times(began[treated[~at_visit]], first, until, rng)
    zero = Times.joined(
        [
            start[treated],
            entries.time[visits.index.to_numpy()[drawn]],
            calendar.later(origin[others], at),
        ]
    )
    rows = pd.DataFrame(
        {
            "subject": np.concatenate([treated, subject[drawn], others]),
            "time": np.concatenate([began[treated], time[drawn], at]),
        }
    )
    rows = rows.drop_duplicates().sort_values(["subject", "time"])
    order = rows.index.to_numpy()
    known_by = calendar.later(origin, np.fmax(first, rows["time"].min()))
    return Trials(rows["subject"].to_numpy(), zero[order], order < len(treated), known_by)


def repeated(entries: Measurements[When], subject: Codes) -> Measurements[When]:
    """Give each row, of the sorted `subject`, a copy of that subject's measurements."""
    if (np.diff(subject) > 0).all():  # no copies are needed, and this is much the faster way
        row = np.full(max(subject[-1], entries.subject.max(initial=0)) + 1, -1)
        row[subject] = np.arange(len(subject))
        return entries._replace(subject=row[entries.subject]).where(row[entries.subject] >= 0)
    low = np.searchsorted(subject, entries.subject)
    which, copy = ranges(np.searchsorted(subject, entries.subject, side="right") - low)
    return entries.take(which)._replace(subject=low[which] + copy)
