"""Curves in time, described by their values at a few knots."""

from functools import cache, lru_cache
from typing import NamedTuple, Self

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


class Interpolation(NamedTuple):
    """Some times, (n or 1, times), and the weights that take values at the knots to them."""

    positions: Floats
    splines: Floats  # (n or 1, times, knots)
    lines: Floats

    @classmethod
    def at(cls, positions: Floats, n_knots: int) -> Self:
        """Find both kinds of weights."""
        return cls(
            positions, spline_weights(positions, n_knots), linear_weights(positions, n_knots)
        )


def along(weights: Floats, values: Floats) -> Floats:
    """Take (..., n, knots) values to (..., n, times), by weights of (n or 1, times, knots)."""
    if len(weights) == 1:
        return values @ weights[0].T
    return (weights @ values[..., None])[..., 0]
