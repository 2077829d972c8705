"""Stretches of dose or time in which training had no data, and how to cross them.

A flexible model is free to do anything there, and held-out subjects cannot show it, since none
of them is there either. So the forecast runs straight from one side to the other, and is
uncertain by as much as the curve bends at the two sides.
"""

from typing import NamedTuple

import numpy as np

from .._parts import part
from .._typing import Floats, Mask

# All distances are shares of the range of the data.
MAX_DISTANCE = 0.25  # farther than this from any data, a forecast is unsupported
_NEAR, _EDGE = 0.05, 0.01
_FEW = 3  # measurements within _NEAR of each other, for a place to count as seen
_NEIGHBOURS, _SPACINGS = 10, 5  # a gap is also so many times the span of the neighbours beside it
_OUTSIDE = 2.5  # a distance counts this much more with data on one side only


@part
class Gaps:
    """Where the data on one axis are."""

    edges: Floats  # (gaps, 4): a point before the gap, its start, its end, and a point after it
    extent: Floats  # the lowest and the highest place seen
    scale: float


class Bridge(NamedTuple):
    """How to get a curve's value at some points from its values ``at`` four others each."""

    at: Floats  # (..., 4)
    straight: Floats  # (..., 4): the weights of the straight line
    bends: Floats  # (2, ..., 4): the weights of two independent errors of that line
    excess: Floats  # (2, ...): from 0 to 1, how much wider the gap is than the step beside it
    sizes: Floats  # (2, ...): the error that a unit change of slope at each edge stands for


def no_gaps() -> Gaps:
    """Return an axis on which every point counts as seen."""
    return Gaps(edges=np.empty((0, 4)), extent=np.array([-np.inf, np.inf]), scale=1.0)


def find_gaps(values: Floats, scale: float) -> Gaps:
    """Find the gaps among measured doses or times, whose range is ``scale``."""
    x = np.sort(values)
    neighbours = np.searchsorted(x, x + _NEAR * scale, "right") - np.searchsorted(
        x, x - _NEAR * scale
    )
    seen = neighbours >= min(_FEW, neighbours.max())
    extent = x[seen][[0, -1]]
    seen[[0, -1]] = True  # stray values at the ends still close the outermost gaps
    x = x[seen]
    width, k = np.diff(x), np.arange(len(x) - 1)
    beside = x[np.minimum(k + 1 + _NEIGHBOURS, len(x) - 1)] - x[np.maximum(k - _NEIGHBOURS, 0)]
    wide = width > np.clip(_SPACINGS * (beside - width), 1e-6 * scale, _NEAR * scale)
    start, end, width = x[:-1][wide], x[1:][wide], width[wide]
    # The slope beside a gap is taken over about the gap's own width, and at least one step.
    before = np.minimum(np.searchsorted(x, start - width), np.searchsorted(x, start) - 1)
    after = np.maximum(
        np.searchsorted(x, end + width, "right") - 1, np.searchsorted(x, end, "right")
    )
    edges = np.column_stack(
        [x[np.maximum(before, 0)], start, end, x[np.minimum(after, len(x) - 1)]]
    )
    return Gaps(edges=edges, extent=extent, scale=float(scale))


def in_gap(gaps: Gaps, points: Floats) -> Mask:
    """Tell which points lie in a gap: more gaps start before them than end by then."""
    return gaps.edges[:, 1].searchsorted(points) > gaps.edges[:, 2].searchsorted(points, "right")


def any_in_gap(gaps: Gaps, points: Floats) -> bool:
    """Tell whether any of the points lies in a gap."""
    return len(gaps.edges) > 0 and bool(in_gap(gaps, points).any())


def _edges_around(gaps: Gaps, points: Floats) -> Floats:
    """Return the edges of each point's gap; for a point in none, the point four times."""
    edges, inside = points[..., None].repeat(4, axis=-1).astype(float), in_gap(gaps, points)
    edges[inside] = gaps.edges[gaps.edges[:, 2].searchsorted(points[inside])]
    return edges


def _steps(edges: Floats) -> list[Floats]:
    """Return the step before each gap, its width, and the step after it."""
    return [edges[..., k + 1] - edges[..., k] for k in range(3)]


def _ends_around(gaps: Gaps, points: Floats) -> tuple[Floats, Floats]:
    """Return the start and the end of each point's gap; for a point in none, the point twice."""
    if not any_in_gap(gaps, points):
        return points, points
    edges = _edges_around(gaps, points)
    return edges[..., 1], edges[..., 2]


def distance(gaps: Gaps, points: Floats) -> Floats:
    """Return how far each point is from the data."""
    start, end = _ends_around(gaps, points)
    outside = np.maximum(gaps.extent[0] - points, points - gaps.extent[1])
    return np.maximum(np.minimum(points - start, end - points), _OUTSIDE * outside) / gaps.scale


def unseen_variance(gaps: Gaps, points: Floats) -> Floats:
    """Return the variance, in the outcome's own, of a turn that leaves no trace where data are.

    The curve's slope is taken to be a random walk. The variance is then the cube of twice the
    distance, both beyond the data and in the middle of a gap. Near the edge of a wide gap it is far
    more than that, since a hump that fills the gap is already rising there.
    """
    start, end = _ends_around(gaps, points)
    left, right = (points - start) / gaps.scale, (end - points) / gaps.scale
    between = 16 * (left * right) ** 2 / np.maximum(left + right, 1e-12)
    return np.minimum(np.maximum(between, np.minimum(2 * distance(gaps, points), 1) ** 3), 1)


def skipped_visit(own: Gaps, everyone: Gaps, times: Floats) -> Mask:
    """Tell which times lie in a gap of an arm's ``own`` in which another arm had a visit."""
    start, end = _ends_around(own, times)
    middle = (start + end) / 2
    return distance(everyone, middle) < distance(own, middle) / 2


def near_in_time(own: Gaps, everyone: Gaps, times: Floats) -> Mask:
    """Tell which times are near enough to an arm's ``own`` visits to be supported.

    The limit is halved where a whole hump could hide: in a gap of over half the study, or of over
    twice the stretch seen on either side of it. Where the arm skipped a visit, the study itself
    expected the course to change, so all but the very edges of a wide gap are unsupported.
    """
    if not any_in_gap(own, times):
        return distance(own, times) <= MAX_DISTANCE
    left, width, right = _steps(_edges_around(own, times))
    long = width > 2 * np.minimum(MAX_DISTANCE * own.scale, np.maximum(left, right))
    skipped = skipped_visit(own, everyone, times) & (width > 2 * _NEAR * own.scale)
    return distance(own, times) <= np.where(skipped, _EDGE, MAX_DISTANCE / (1 + long))


def bridge(gaps: Gaps, points: Floats) -> Bridge:
    """Lay a straight line over the gap that each point is in."""
    at = _edges_around(gaps, points)
    left, width, right = _steps(at)
    inside, zero = width > 0, np.zeros(points.shape)
    width = np.where(inside, width, 1)
    along = (points - at[..., 1]) / width
    slope = np.stack([zero, zero - 1, zero + 1, zero], -1) / width[..., None]
    bends, excess, sizes = [], [], []
    for step, rise, other in ((left, [-1, 1, 0, 0], right), (right, [0, 0, -1, 1], left)):
        # With nothing on either side, the whole change may come at once: compare with no slope.
        length = np.where((step == 0) & (other == 0), width / 2, np.minimum(step, width))
        outer = np.multiply.outer(np.divide(1, step, out=zero.copy(), where=step > 0), rise)
        # A Brownian bridge, whose rate the change of slope at this edge sets.
        sizes.append(np.sqrt(along * (1 - along) * width * length))
        bends.append(sizes[-1][..., None] * (slope - outer))
        excess.append(inside * (length > 0) * (1 - length / width))
    straight = np.stack([zero, 1 - along, along, zero], -1)
    return Bridge(at, straight, np.array(bends), np.array(excess), np.array(sizes))
