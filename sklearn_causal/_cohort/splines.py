"""Curves in time, described by their values at a few knots."""

from functools import cache, cached_property, lru_cache

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from .._typing import Floats


def choose_knots(times: Floats, most: int) -> Floats:
    """Return the distinct times if they are few, and otherwise their quantiles."""
    knots = np.unique(times)
    if len(knots) > most:
        knots = np.quantile(times, np.linspace(0, 1, most), method="nearest")  # never in a gap
    # Times that differ by rounding alone are one time, in any unit.
    return knots[np.diff(knots, prepend=-np.inf) > 1e-9 * np.abs(knots).max()]


def position(times: Floats, knots: Floats) -> Floats:
    """Map time smoothly onto [0, 1], with the knots evenly spaced and the ends held."""
    if len(knots) < 2:
        return np.zeros_like(times)
    return _warp(tuple(knots.tolist()))(times.clip(knots[0], knots[-1]))


@lru_cache(maxsize=8)
def _warp(knots: tuple[float, ...]) -> PchipInterpolator:
    return PchipInterpolator(knots, np.linspace(0, 1, len(knots)))


@cache
def _cardinal_splines(n_knots: int) -> CubicSpline:
    ends = "natural" if n_knots < 6 else "not-a-knot"  # few knots would overshoot
    return CubicSpline(np.linspace(0, 1, n_knots), np.eye(n_knots), bc_type=ends)


def linear_weights(positions: Floats, n_knots: int) -> Floats:
    """Share each time between the two knots around it, on a new last axis."""
    return np.maximum(1 - np.abs(positions[..., None] * (n_knots - 1) - np.arange(n_knots)), 0)


def spline_weights(positions: Floats, n_knots: int) -> Floats:
    """Return the weights, on a new last axis, that interpolate a curve from its knots."""
    if n_knots < 2:
        return np.ones((*positions.shape, n_knots))
    return _cardinal_splines(n_knots)(positions)


class Interpolation:
    """The weights, (n or 1, times, knots), that take values at the knots to some positions."""

    def __init__(self, positions: Floats, n_knots: int) -> None:
        self.positions, self.n_knots = positions, n_knots

    @cached_property
    def splines(self) -> Floats:
        """The weights of a smooth curve."""
        return spline_weights(self.positions, self.n_knots)

    @cached_property
    def lines(self) -> Floats:
        """The weights of straight lines."""
        return linear_weights(self.positions, self.n_knots)


def interpolation(times: Floats, knots: Floats) -> Interpolation:
    """Return the weights at (n or 1, times). They may be shared, and must not be changed."""
    # In a study with fixed visits these are the knots, whose weights depend on the model alone.
    if times.shape == (1, len(knots)) and (times == knots).all():
        return _at_the_knots(tuple(knots.tolist()))
    return Interpolation(position(times, knots), len(knots))


@lru_cache(maxsize=8)
def _at_the_knots(knots: tuple[float, ...]) -> Interpolation:
    return Interpolation(position(np.array([knots]), np.array(knots)), len(knots))


def along(weights: Floats, values: Floats) -> Floats:
    """Take (..., n, knots) values to (..., n, times), by weights of (n or 1, times, knots)."""
    if len(weights) == 1:
        return values @ weights[0].T
    return (weights @ values[..., None])[..., 0]
