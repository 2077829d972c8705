"""Refuses a measurement whose few wild values would decide a least-squares fit."""

import numpy as np

from .._typing import Floats, Mask
from ._solver.design import Design

# How many times as far from the median as all the rest a wild value lies: where the rest have a
# light tail, and where they have a heavy one.
LEAST_GAP, MOST_GAP = 4, 15
N_TAIL = 15  # the values that show how heavy it is


def refuse_wild_values(y: Floats, design: Design) -> None:
    """Raise an error for values far beyond all others, unless a column says which rows they are."""
    weight = design.weight
    counted = y[weight > 0]
    distance = np.abs(y - np.partition(counted, len(counted) // 2)[len(counted) // 2]) * (
        weight > 0
    )
    wild = _beyond_a_gap(distance)
    if not wild.any():
        return
    centred = wild - weight @ wild / len(y)
    products = design.dots(np.arange(len(design.std)), weight * centred)
    correlation = np.abs(products).max() / np.sqrt(len(y) * (weight @ centred**2))
    if wild.sum() < 3 or correlation < 0.5:  # some rare code would mark any one or two rows
        row, ordinary = distance.argmax(), y[~wild & (weight > 0)]
        raise ValueError(
            f"y has {wild.sum():,} wild value(s), such as {y[row]:g} at position {row}, while the "
            f"rest lie from {ordinary.min():g} to {ordinary.max():g}. They would decide the whole "
            "fit. If they are errors or mean missing, drop those rows; if they are real, cap them "
            "or model the logarithm of y."
        )


def _beyond_a_gap(distance: Floats) -> Mask:
    """Mark the distances above a gap that the tail of those below it cannot account for."""
    ranked = np.sort(distance[distance > 0])[::-1]
    for k in 1 + np.flatnonzero(ranked[:-1] > LEAST_GAP * ranked[1:]):
        rest = ranked[k:]
        # Only a code such as 999 can fill many rows and still be wild.
        most = len(distance) / (2 if len(np.unique(ranked[:k])) <= 3 else 20)
        if len(rest) <= N_TAIL or k > max(most, 3):
            break
        # Hill's estimate: the k-th gap between a tail's logarithms is about heaviness / k.
        heaviness = np.log(rest[:N_TAIL] / rest[N_TAIL]).mean()
        coarse = len(np.unique(rest)) < 5
        needed = np.log(MOST_GAP) if coarse else min(8 * heaviness / k, np.log(MOST_GAP))
        if np.log(ranked[k - 1] / rest[0]) > needed:
            return distance > rest[0]
    return np.zeros(len(distance), dtype=bool)
