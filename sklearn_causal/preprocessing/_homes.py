"""Weigh a table's time zone against each other zone in which its subjects may live.

A table that was converted to a third zone has its plain dates at some odd hour, such as 19:00. A
ward's evening round looks much the same. So each zone gets its odds of being home, from two Bayes
factors: whether more values are at its midnight than chance or a timetable on the table's own clock
would put there, and whether the other values make a working day in it.
"""

from datetime import UTC, tzinfo
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln

from .._tabular.cells import Codes
from .._typing import Floats, Mask
from ._crowding import QUARTER
from ._durations import DAY
from ._zones import offsets_in, usual_zones

_PRIOR = 1 / 300  # the odds of any one other zone, before the times are seen
_FAINT, _FAIR = 0.004, 0.2  # the odds that put a lone value in doubt, and any number of them
_WHERE = [0.45, 0.1, 0.45]  # the chances that dates are among the records, the starts, or both
_SAMPLE = 500  # values that show a column's hours and seasons
_MOST = 300  # larger counts are scaled down to this, since no table is exactly as modelled
_RATES = np.geomspace(1e-3, 2 * _MOST, 120)  # the expected counts that are summed over

# The chance that a timetable crowds a mark: often from 04:00 to 09:00 and at noon, seldom at night.
_HOURLY = np.repeat([0.001, 0.04, 0.007, 0.04, 0.007, 0.001], [4, 6, 2, 1, 10, 1])
_TIMETABLE = np.outer(_HOURLY, [1, 0.03, 0.2, 0.03]).ravel()
# The chances of the hours at which work begins and ends, and of how busy the other hours are.
_OPENS = {5: 0.02, 6: 0.05, 7: 0.28, 8: 0.4, 9: 0.25}
_CLOSES = {13: 0.05, 16: 0.15, 18: 0.4, 20: 0.15, 22: 0.2, 24: 0.05}
_AFTER_HOURS = {0.005: 0.5, 0.3: 0.2, 1.0: 0.3}
_DAYS = np.array(list(product(_OPENS.items(), _CLOSES.items(), _AFTER_HOURS.items())))


class Stamps(NamedTuple):
    """A column's times, how far its clock is ahead of UTC, and whose each is."""

    instant: Floats
    offset: Floats
    subject: Codes


class Homes(NamedTuple):
    """What follows from the other zones in which the subjects may live."""

    possible: Floats  # the instants that may be the plain dates of such a zone
    likely: Floats  # those of them for which the table gives good reason
    offsets: Floats  # of the zones whose dates may have been written as 00:00 UTC


def _mark(wall: Floats) -> Codes:
    return (wall % DAY // QUARTER).astype(np.intp)


def _gamma(shape: Floats | float, mean: Floats | float) -> Floats:
    """Return the chances of `_RATES`, along the last axis, under gamma distributions."""
    shape = np.asarray(shape)[..., None]
    scaled = shape * _RATES / np.asarray(mean)[..., None]
    density: Floats = np.exp(shape * np.log(scaled) - scaled - gammaln(shape))
    return density * float(np.log(_RATES[1] / _RATES[0]))


def _real_rates(mark: int, counts: Floats, busy: Floats, n: float) -> Floats:
    """Return the chances of `_RATES` for the real times at a mark, among `n` values.

    `counts` is NaN at the marks that may hold dates. The other hours show how often times are
    round, for how `busy` they are. Either all hours are alike in that, or this one is like some
    other, most likely a neighbour. Or a timetable crowds it, the more readily if it crowds others.
    """
    known = np.flatnonzero(~np.isnan(counts))
    peers, rounds = known[known % 4 == mark % 4], counts[counts >= 3]
    if not len(peers):
        return _gamma(1, n / 4)
    timetable = _TIMETABLE[mark] * _gamma(1, n / 4)
    timetable += _gamma(3, rounds).sum(axis=0) * 0.1 / max(len(rounds), 3)
    seen, size = counts[peers], busy[peers] / busy[mark]
    total, share = seen.sum(), size / size.sum()
    mean = (total + 0.5) / size.sum()
    alike = _gamma(min(total + 0.5, 200), mean)
    near = 1 / np.minimum((peers - mark) % 96, (mark - peers) % 96) ** 2
    like_one = near / near.sum() @ _gamma(np.minimum(seen + 1, 50), (seen + 1) / (size + 1 / mean))
    # The counts choose between the two, as a multinomial against a Dirichlet-multinomial.
    prior = 3 * len(peers) * share
    uneven = np.sum(gammaln(prior + seen) - gammaln(prior) - seen * np.log(share))
    even = expit(gammaln(prior.sum() + total) - gammaln(prior.sum()) - uneven)
    return np.asarray(timetable + even * alike + (1 - even) * like_one)


class _Tally:
    """The values on each quarter hour of a column's clock, and a sample of all its values."""

    def __init__(self, instant: Floats, offset: Floats, subject: Floats) -> None:
        self.n, on_mark = len(instant), instant % QUARTER == 0
        rows = np.argsort(instant)[:: self.n // _SAMPLE + 1]
        self.sample, self.offset = instant[rows], offset[rows]
        self.round, first, self.repeats = np.unique(
            instant[on_mark], return_index=True, return_counts=True
        )
        self.mark = _mark(self.round + offset[on_mark][first])
        self.counts = np.bincount(self.mark, self.repeats, 96)
        # A subject who keeps to one hour for some weeks brings several values to its mark at once.
        wall = (instant + offset)[on_mark]
        habits = pd.DataFrame({"of": subject[on_mark], "at": _mark(wall), "in": wall // (30 * DAY)})
        habit = habits.groupby(list(habits), sort=False).ngroup().to_numpy()
        self.clumps = np.bincount(_mark(wall), np.bincount(habit)[habit].clip(max=5), 96)
        between = np.bincount(_mark((instant + offset)[~on_mark]), minlength=96)
        around = sum(np.roll(between, step) for step in (-1, 0, 1, 2))
        # How busy the hour around each mark is. Few exact times say little, so it is then level.
        self.busy = around + np.mean(around) / 4 + 5

    def dates(self, zone: tzinfo | None) -> tuple[float, Mask]:
        """Return the log Bayes factor for dates at a zone's midnight, and which of `round` are.

        None is the column's own zone. Real times and dates come as Poisson processes, whose rates
        are summed over. Real times keep their mark all year, and dates move with the zone's clocks.
        """
        there = self.offset if zone is None else offsets_in(zone, self.sample)
        # A value at 00:00 UTC may be a written date from anywhere, so it speaks for no other zone.
        hides = zone is not UTC
        # The shares of the days on which each mark is the zone's midnight, and is hidden so.
        each = np.ones(len(there)) / len(there)
        days = np.bincount(_mark(self.offset - there), each * ~(hides & (there == 0)), 96)
        hidden = np.bincount(_mark(self.offset), each * hides, 96)
        seen = (days > 0)[self.mark] & ~(hides & (self.round % DAY == 0))
        found = seen & (self.mark == 0)
        if zone is not None and seen.any():
            found[seen] = (self.round[seen] + offsets_in(zone, self.round[seen])) % DAY == 0
        if not found.any():  # the sum below, in closed form
            return -np.log1p(self.n * days.sum() / 2) / 2, found
        hits = np.bincount(self.mark, self.repeats * found, 96)
        misses = np.bincount(self.mark, self.repeats * seen, 96) - hits
        marks = np.flatnonzero(days)
        known = (days + hidden == 0) & (np.arange(96) > 0)
        # Values that come in clumps count for less.
        scale = (self.counts[known].sum() + 5) / (self.clumps[known].sum() + 5)
        scale = min(scale, _MOST / np.max(hits[marks] / days[marks] + misses[marks]))
        counts = np.where(known, self.counts * scale, np.nan)
        dates, fit = np.append(0, _RATES)[:, None], np.zeros(len(_RATES) + 1)
        for m in marks.tolist():
            terms = np.log(_real_rates(m, counts, self.busy, self.n * scale) + 1e-300)
            terms += scale * misses[m] * np.log(_RATES) - (1 - hidden[m]) * _RATES
            terms = terms + scale * hits[m] * np.log(_RATES + dates) - days[m] * dates
            fit += _log_sum(terms)
        chance = np.log(_gamma(0.5, self.n * scale / 4) + 1e-300)
        return float(_log_sum(fit[1:] - fit[0] + chance)), found


def _log_sum(terms: Floats) -> Floats:
    """Sum along the last axis, as SciPy's ``logsumexp`` does, but faster on small arrays."""
    top = terms.max(axis=-1)
    return np.asarray(top + np.log(np.exp(terms - top[..., None]).sum(axis=-1)))


def _by_day(own: Floats, other: Floats) -> float:
    """Return the log Bayes factor for times being local as the `other` clock shows them."""
    if not len(own):
        return 0.0
    # The times are not independent: a round counts for less than its size, and all for at most 30.
    _, same, repeats = np.unique(own % DAY, return_inverse=True, return_counts=True)
    weight = repeats[same] ** -0.5
    weight *= min(1, 30 / weight.sum())
    here, there = (np.bincount(_mark(wall), weight, 96) for wall in (own, other))
    (opens, closes, after), hour = _DAYS[:, :, :1].swapaxes(0, 1), np.arange(96) / 4
    busy = np.where((hour >= opens) & (hour < closes), 1, after)
    turned = here[(np.arange(96) + np.arange(0, 96, 4)[:, None]) % 96]
    fit = np.log(busy / busy.mean(axis=1, keepdims=True)) @ np.vstack([turned, there]).T
    fit = _DAYS[:, :, 1].prod(axis=1) @ np.exp(fit)
    fit += 0.02 * fit[:-1].mean()  # some work begins at any hour
    # Many a sleep laboratory or bedtime diary makes a better working day somewhere else.
    return min(float(np.log(fit[-1] / fit[0])), 3)


def other_homes(records: Stamps, starts: Stamps) -> Homes:
    """Find the values that may be plain dates, since the subjects may live in another zone."""
    columns = []
    for instant, offset, subject in (records, starts):
        once = ~pd.DataFrame({"subject": subject, "at": instant}).duplicated().to_numpy()
        columns.append(np.array([instant, offset, subject])[:, once & ~np.isnan(instant)])
    tallies = [_Tally(*column) for column in (*columns, np.hstack(columns))]
    both, n = tallies[-1], np.array([tally.n for tally in tallies])

    def weigh(zone: tzinfo | None) -> tuple[float, float, Floats]:
        """Return the log Bayes factor for the zone's dates, the cost of doubting them, and them."""
        factors, found = zip(*(tally.dates(zone) for tally in tallies), strict=True)
        hits = np.array([tally.repeats @ at for tally, at in zip(tallies, found, strict=True)])
        # Doubt costs the share of a column that it touches; less in a small one, unless it is all.
        cost = 1 if hits[0] == n[0] else np.max(hits / (n + 100))
        return float(_log_sum(factors + np.log(_WHERE))), cost, both.round[found[-1]]

    # The table's own zone needs no dates to be home. One table in eleven has written ones.
    own, written = np.logaddexp(weigh(None)[0], 0), expit(weigh(UTC)[0] - np.log(10))
    possible, likely, offsets = ([np.empty(0)] for _ in range(3))
    fits = [(0.0, both.offset)]
    wall = both.sample + both.offset
    for zone in usual_zones():
        if np.array_equal(there := offsets_in(zone, both.sample), both.offset):
            continue
        factor, cost, found = weigh(zone)
        timed = (both.sample % DAY > 0) & (wall % DAY > 0) & ((both.sample + there) % DAY > 0)
        support = _by_day(wall[timed], (both.sample + there)[timed]) - own
        # A table with written dates has been converted at least once.
        odds = _PRIOR * (1 + 3 * written) * np.exp(min(factor + support, 50))
        # Leaving out a few values costs little, so it takes little reason. Many are not left out.
        needed = _FAINT + 20 * cost**3
        if odds > min(needed, _FAIR):
            (likely if odds > 1 or needed > _FAIR else possible).append(found)
        fits.append((np.logaddexp(factor, 0) + support, there))
    # Written dates may be from any zone that fits about as well as the best.
    if written > _FAIR or any(map(len, possible + likely)):
        best = max(fit for fit, _ in fits)
        offsets += [there for fit, there in fits if fit > best - 2]
    return Homes(*map(np.concatenate, (possible + likely, likely, offsets)))
