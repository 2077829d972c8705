"""Short spells in which a treatment has an effect of its own, such as the days after surgery.

An interval has too many events to show one, and the models would smooth it away. So every short
run of events is compared with those around it. One that stands out gets its own intervals, and in
them its own hazard ratios, risk factors and subgroups.
"""

import numpy as np
from scipy.special import kl_div, ndtr

from .._events import Events
from .._hazard import Columns
from .._typing import Floats, Indices, Mask

_MAX_EPISODES, _MIN_EVENTS = 4, 3
_LONGEST = 0.1  # of the follow-up
_EDGES = 300  # evenly spaced among the events, beside closer ones at the start
_AROUND = 3, 0.15  # on each side: a multiple of a run's length, and a share of all events
# The log likelihood ratios that a run needs: for a surge of a group's hazard, and for a change
# that the others do not share. Harm is common at the start, and a false alarm there costs little.
# Later runs are many, so the log of the number of events is added to their first bar.
_AT_START, _LATER = (4.0, 1.5), (4.0, 3.0)
_FIRST = 0.1  # of the events: a surge within them counts even if all arms share it
_SURGE = 2.5  # times the hazard around it
_UNSHARED = 0.03  # for each event: about a hazard ratio 1.6 times that around it
_RISK_FACTORS, _PAIRED = 6, 4
_STEPS, _STEEP = np.linspace(-1.4, 1.4, 8), 5  # in standard deviations
MOST_SHAPES = _RISK_FACTORS * (1 + len(_STEPS)) + _PAIRED * (_PAIRED - 1) // 2


def _totals(events: Events, groups: Mask, edges: Floats) -> Floats:
    """Return (groups, 1 + causes, cells): the time at risk and the events between the edges."""
    cell, size = np.searchsorted(edges[1:], events.duration), len(edges) - 1
    causes = [events.cause == k for k in range(1, events.n_causes + 1)]
    values = [np.ones(len(cell)), events.duration - edges[cell], *causes]
    totals = np.array([[np.bincount(cell, own * x, size) for x in values] for own in groups])
    leaving = totals[:, 0]
    totals[:, 1] += (leaving.sum(1, keepdims=True) - leaving.cumsum(1)) * np.diff(edges)
    return totals[:, 1:]


def _ratios(inside: Floats, around: Floats) -> tuple[Floats, Floats, Mask]:
    """Compare (2, 1 + causes, runs) totals, of a group and of the others, with those around them.

    Returns both log likelihood ratios, and whether the group has a surge, each as (causes, runs).
    """
    share = inside[:, :1] / (around[:, :1] + inside[:, :1] / 10 + 1e-300) + 1e-12
    seen, expected = inside[:, 1:], share * (around[:, 1:] + 0.5)
    unshared = kl_div(seen, expected * seen.sum(0) / expected.sum(0)).sum(0)
    noise = 1 + share.max(0)  # the rates around a run are themselves uncertain
    # A large study would also show the slow drift that the intervals follow anyway.
    unshared *= unshared > _UNSHARED * seen.sum(0)
    surge = seen[0] > _SURGE * expected[0]
    own = np.maximum(surge * kl_div(seen[0], expected[0]), unshared)
    return own / noise, unshared / noise, surge


def _strongest(totals: Floats, start: Indices, stop: Indices, at_start: Mask) -> Floats:
    """Return by how much each run of cells passes its bar, for any group and cause."""
    sums, n_cells = np.pad(totals.cumsum(2), [(0, 0), (0, 0), (1, 0)]), totals.shape[2]
    rank = sums[0, 1:].sum(0)
    reach = _AROUND[0] * (rank[stop] - rank[start]) + _AROUND[1] * rank[-1]
    before = np.searchsorted(rank, rank[start] - reach)
    after = np.searchsorted(rank, rank[stop] + reach, "right").clip(max=n_cells)
    bar = np.where(at_start, _AT_START[0], _LATER[0] + np.log1p(rank[-1]))
    result = np.zeros(len(start))
    for group in sums[1:]:
        pair = np.stack([group, sums[0] - group]).clip(0)
        inside = (pair[..., stop] - pair[..., start]).clip(0)
        around = (pair[..., after] - pair[..., before] - inside).clip(0)
        own, unshared, surge = _ratios(inside, around)
        counts = unshared > np.where(at_start, _AT_START[1], _LATER[1])
        counts |= surge & at_start & (rank[stop] <= _FIRST * rank[-1])
        counts &= inside[:, 1:].sum(0) >= _MIN_EVENTS
        result = np.maximum(result, np.max(counts * (own - bar), axis=0))
    return result


def find_episodes(events: Events, in_arm: Mask, dose: Floats | None = None) -> Floats:
    """Return (episodes, 2): the time after which each starts, and that of its last event."""
    if dose is not None:
        low, high = np.quantile(dose, [[1 / 3], [2 / 3]], method="lower")
        in_arm = np.stack([dose <= low, (low < dose) & (dose <= high), high < dose])
    groups = np.unique(np.vstack([in_arm, ~in_arm]), axis=0)
    groups = np.vstack([in_arm.any(0), groups[groups.any(1)]])
    # An event at time zero needs some time at risk, or it would always stand out.
    zero, last = events.duration[events.duration > 0].min() / 2, events.duration.max()
    events = events._replace(duration=np.maximum(events.duration, zero))
    times = np.sort(events.duration[events.cause > 0])
    ranks = np.r_[np.geomspace(1, len(times), _EDGES // 5), np.linspace(1, len(times), _EDGES)]
    edges = np.unique([0, *times[ranks.round().astype(int) - 1], last])
    totals, taken = _totals(events, groups, edges), np.zeros(len(edges) - 1, bool)
    # If times are rounded to a few visits, one visit is as short as a run can be.
    short = (edges - edges[:, None] <= (_LONGEST + 1e-9) * last) | np.eye(
        len(edges), k=1, dtype=bool
    )
    start, stop = np.nonzero(np.triu(short, 1))
    found: list[tuple[int, int]] = []
    while len(found) < _MAX_EPISODES and len(start):
        strength = _strongest(totals * ~taken, start, stop, start == taken.argmin()).round(6)
        if strength[best := strength.argmax()] <= 0:
            break
        found.append((start[best], stop[best]))
        taken[start[best] : stop[best]] = True
        apart = (stop <= start[best]) | (start >= stop[best])
        start, stop = start[apart], stop[apart]
    return edges[np.array(sorted(found), np.intp).reshape(-1, 2)]


def choose_risk_factors(record: Floats, events: Events, cuts: Floats, during: Mask) -> Indices:
    """Return the columns that may act differently in an episode: the strongest there or outside."""
    had = events.cause > 0
    inside = had & during[np.searchsorted(cuts[1:-1], events.duration)].any(1)
    strength = sum(record[own].sum(0) ** 2 / max(own.sum(), 1) for own in (inside, had & ~inside))
    # A value such as sodium is dangerous at either end.
    ends = np.abs(record) - np.abs(record).mean(0)
    strength += (ends[inside].sum(0) / (ends.std(0) + 1e-9)) ** 2 / max(inside.sum(), 1)
    return np.argsort(-np.round(strength, 6), kind="stable")[:_RISK_FACTORS]


def episode_shapes(factors: Floats) -> dict[str, Columns]:
    """Return the risk factors, and steps in them and their pairs, which can mark out a subgroup."""
    n, count = factors.shape
    # Each step is centred for a normal column, so that it leaves the episode's level alone.
    steps = np.tanh(_STEEP * (factors[..., None] - _STEPS)) - (1 - 2 * ndtr(_STEPS))
    signs = np.tanh(_STEEP * factors[:, :_PAIRED])
    first, second = np.triu_indices(signs.shape[1], 1)
    table = np.hstack([steps.reshape(n, count * len(_STEPS)), signs[:, first] * signs[:, second]])
    source = np.r_[np.arange(count).repeat(len(_STEPS)), count + np.arange(len(first))]
    return {"in episode": Columns(factors, np.arange(count)), "subgroup": Columns(table, source)}
