"""Fit a curve of an index of several columns, by projection pursuit.

A difference, a ratio, a distance, a maximum, or a score that crosses a threshold, is no short sum
of products. But each is, at least nearly::

    f(u),    u = sum_j(theta_j * part_j)

where a part is, say, a column or its square. The curve f is piecewise linear. It is fitted by least
squares, in turn with Gauss-Newton steps in theta, and its knots move to where it is steep, so that
it can sharpen into a step. The weights are scaled so that the loss is a deviance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._typing import Floats, Indices

# These were set on the cohorts DESIGNED_ON in benchmarks/joint_confounders.py.
_KNOTS = 14
_COARSE = np.array([0, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92, 1])  # quantiles, for a first look
_STEPS, _PATIENCE = 15, 3
_RIDGE = 0.25  # the penalty on the curve's rise from each knot to the next
# The deviance that a knot, a new column, or a further part of a column, must remove.
_KNOT_TEST, _COLUMN_TEST, _PART_TEST = 5.0, 12.0, 5.0
MAX_PARTS = 12


class Index(NamedTuple):
    """Places in a list of parts, and their weights."""

    places: list[int]
    theta: Floats

    def of(self, values: Floats) -> Floats:
        """Return u, given the (n, n_parts) values of the parts."""
        return values[:, self.places] @ self.theta


class Curve(NamedTuple):
    """A fitted f: a sum of ramps, one from each knot to the next."""

    knots: Floats
    rises: Floats
    ramps: Floats  # their weighted values, less what the fixed design explains
    residual: Floats
    loss: float

    @property
    def heights(self) -> Floats:
        """The values of f at the knots."""
        return np.append(0, self.rises.cumsum())

    def slope(self, u: Floats) -> Floats:
        """Return the derivative of f, as a column."""
        # The outer knots are at the ends of u, where rounding error must not decide the slope.
        slopes = np.append(self.rises / np.diff(self.knots), 0)
        return slopes[np.searchsorted(self.knots[1:-1], u), None]


def _ridge(design: Floats, y: Floats, penalty: Floats | float) -> tuple[Floats, Floats]:
    """Return the coefficients and their covariance."""
    gram = design.T @ design
    # The last term keeps collinear columns invertible when the noise is almost nil.
    inverse = np.linalg.inv(gram + np.diag(penalty + 1e-10 * np.diag(gram))).astype(np.float64)
    return inverse @ (design.T @ y), inverse


def _with_ends(u: Floats, inner: Floats) -> Floats:
    return np.unique(np.append(inner, [-np.inf, np.inf]).clip(u.min(), u.max()).round(9))


class Pursuit:
    """Weighted least squares on the curve of an index, beside a fixed design.

    ``values`` holds the (n, n_parts) parts, and ``source`` a number for the column of each.
    """

    def __init__(
        self, design: Floats, y: Floats, weight: Floats, values: Floats, source: Indices
    ) -> None:
        self.root, self.values, self.source = np.sqrt(weight)[:, None], values, source
        weighted = design * self.root
        variance, axes = np.linalg.eigh(weighted.T @ weighted)
        real = variance > 1e-9 * variance[-1]
        self.basis = weighted @ (axes[:, real] / np.sqrt(variance[real]))
        self.y = self._unexplained(y[:, None])[:, 0]
        self.normal_scores = ndtri(np.linspace(0.003, 0.997, len(y)))

    def _unexplained(self, columns: Floats) -> Floats:
        rows = columns.T * self.root.T
        rows -= rows @ self.basis @ self.basis.T
        return rows.T

    def _curve(self, u: Floats, inner: Floats) -> Curve:
        knots = _with_ends(u, inner)
        ramps = self._unexplained(((u - knots[:-1, None]) / np.diff(knots)[:, None]).clip(0, 1).T)
        rises = _ridge(ramps, self.y, _RIDGE)[0]
        residual = self.y - ramps @ rises
        loss = float(residual @ residual + _RIDGE * rises @ rises)
        return Curve(knots, rises, ramps, residual, loss)

    def _spaced_knots(self, u: Floats, curve: Curve | None) -> Floats:
        """Space knots evenly along the curve, as it is drawn against the normal scores of u."""
        ordered, length = np.sort(u), self.normal_scores
        if curve is not None:
            heights = np.interp(ordered, curve.knots, curve.heights)
            climb = np.abs(np.diff(heights, prepend=heights[0])).cumsum()
            length = length + 4 * climb / (climb[-1] + 1e-12)
        return np.interp(np.linspace(length[0], length[-1], _KNOTS)[1:-1], length, ordered)

    def _gauss_newton(self, u: Floats, curve: Curve, moves: Floats) -> tuple[Floats, ...]:
        """Regress the residual on the ramps and on the effects of ``moves`` of u, with damping."""
        design = np.hstack([curve.ramps, self._unexplained(curve.slope(u) * moves)])
        damping = np.full(moves.shape[1], 1 / (u.var() + 1e-12))
        penalty = np.append(np.full(len(curve.rises), _RIDGE), damping)
        return design, *_ridge(design, curve.residual, penalty)

    def _step(self, index: Index, curve: Curve, regroup: bool) -> tuple[Index, Curve]:
        """Improve theta. With ``regroup``, also add a part that helps or drop one that does not."""
        u, (places, theta), k = index.of(self.values), index, len(curve.rises)
        design, change, covariance = self._gauss_newton(u, curve, self.values[:, places])
        allowance = 0.0
        if regroup:
            others = self._unexplained(curve.slope(u) * self.values)
            cross = design.T @ others
            spread = np.einsum("nk,nk->k", others, others) - np.sum(cross * (covariance @ cross), 0)
            gains = ((curve.residual - design @ change) @ others) ** 2 / (np.abs(spread) + 1)
            gains -= np.where(np.isin(self.source, self.source[places]), _PART_TEST, _COLUMN_TEST)
            gains[places] = 0
            tests = (theta + change[k:]) ** 2 / np.diag(covariance)[k:]
            if gains.max() > 0 and len(places) < MAX_PARTS:
                places, theta = [*places, int(gains.round(6).argmax())], np.append(theta, 0)
                change = self._gauss_newton(u, curve, self.values[:, places])[1]
            elif tests.min() < 0.8 * _PART_TEST and len(places) > 2:
                j = int(tests.round(6).argmin())
                # The other weights make up for the one that is set to zero.
                change -= covariance[k + j] * (theta[j] + change[k + j]) / covariance[k + j, k + j]
                places, theta = places[:j] + places[j + 1 :], np.delete(theta, j)
                change, allowance = np.delete(change, k + j), _COLUMN_TEST
        for size in (1, 0.4, 0.1):
            moved = Index(places, theta + size * change[k:])
            after = self._curve(moved.of(self.values), curve.knots[1:-1])
            if after.loss < curve.loss + allowance:
                return moved, after
        return index, curve

    def gain(self, curve: Curve) -> float:
        """Return the deviance that a curve removes."""
        return float(self.y @ self.y - curve.loss)

    def screen(self, index: Index) -> float:
        """Return the gain of a coarse curve of the index as it is."""
        u = index.of(self.values)
        return self.gain(self._curve(u, np.sort(u)[(_COARSE * (len(u) - 1)).astype(int)]))

    def thinned(self, index: Index) -> Index:
        """Drop parts, one at a time, while a coarse curve fits better without them."""
        gain = self.screen(index)
        while len(index.places) > 2:
            places, theta = index
            fewer = [
                Index(places[:j] + places[j + 1 :], np.delete(theta, j)) for j in range(len(places))
            ]
            gains = np.round([self.screen(shorter) for shorter in fewer], 6)
            if gains.max() <= gain:
                break
            index, gain = fewer[gains.argmax()], gains.max()
        return index

    def fit(
        self, index: Index, curve: Curve | None = None, steps: int = _STEPS
    ) -> tuple[Index, Curve]:
        """Improve an index and its curve from a first guess, and return the best pair seen."""
        tried: list[tuple[Index, Curve]] = []
        costs, stalled = [np.inf], 0
        while len(tried) < steps and stalled < _PATIENCE:
            u = index.of(self.values)
            curve = self._curve(u, self._spaced_knots(u, curve))
            index, curve = self._step(index, curve, regroup=len(tried) > 0)
            cost = curve.loss + _PART_TEST * len(index.places)
            stalled = stalled + 1 if cost > min(costs) - 2 else 0
            tried.append((index, curve))
            costs.append(round(cost, 6))
        return tried[np.argmin(costs[1:])]

    def simplified(self, index: Index, curve: Curve) -> Curve:
        """Remove the knots at which the slope does not clearly change."""
        u = index.of(self.values)
        while len(curve.knots) > 2:
            bends = np.diff(np.diag(1 / np.diff(curve.knots)), axis=0)
            covariance = _ridge(curve.ramps, self.y, _RIDGE)[1]
            tests = (bends @ curve.rises) ** 2 / np.sum(bends @ covariance * bends, axis=1)
            if tests.min() > _KNOT_TEST:
                break
            curve = self._curve(u, np.delete(curve.knots[1:-1], tests.round(6).argmin()))
        return curve

    def polished(self, index: Index, curve: Curve) -> tuple[Index, Curve]:
        """Move the knots together with theta, which sharpens corners and steps."""
        for _ in range(_STEPS):
            u, k = index.of(self.values), len(curve.rises)
            # Moving a knot up is like moving the values of u around it down.
            around = [-np.interp(u, curve.knots, unit) for unit in np.eye(k + 1)[1:-1]]
            moves = np.column_stack([self.values[:, index.places], *around])
            turn, shift = np.split(self._gauss_newton(u, curve, moves)[1][k:], [len(index.places)])
            trials = []
            for size in (2, 1, 0.4):
                moved = Index(index.places, index.theta + size * turn)
                knots = curve.knots[1:-1] + size * shift
                trials.append((moved, self._curve(moved.of(self.values), knots)))
            best = min(trials, key=lambda trial: trial[1].loss)
            if best[1].loss > curve.loss - 0.2:
                break
            index, curve = best
        return index, curve
