"""Whom an effect is averaged over, and the weights that make each arm stand for them.

A population is the cohort, tilted by a function of the two propensities (Li, Morgan and Zaslavsky
2018). A subject of arm a has the weight ``tilt / e_a``:

==========  =========================  ==========================================================
Population  Tilt                       A subject's own weight in the population
==========  =========================  ==========================================================
all         1                          1
treated     e_1                        1 if treated
overlap     e_1 * e_0 / (e_1 + e_0)    The square of the other arm's share of e_1 + e_0
==========  =========================  ==========================================================

The last column is the tilt plus its first-order correction for the error in the propensities.
"""

from typing import NamedTuple

import numpy as np

from .._propensity import MIN_RATIO
from .._typing import Floats, Mask

POPULATIONS = {"all": "subjects", "treated": "treated subjects", "overlap": "subjects"}
WHOM = {"all": "all subjects", "treated": "the treated", "overlap": "the overlap population"}


class Weights(NamedTuple):
    """Survey weights included, ``population`` and each row of ``arms`` have a mean of 1."""

    population: Floats  # (n,)
    arms: Floats  # (2, n); zero outside the arm
    if_given: Floats  # (2, n): what anybody would weigh in each arm, before the survey weight


def tilt_over_propensity(name: str, propensities: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return the tilt, and the (2, n) weights. ``shares`` are the arms' (2, 1) shares of all."""
    if name == "overlap":
        other = (propensities[::-1] + 1e-12) / (propensities.sum(axis=0) + 2e-12)
        return propensities[0] * other[0], other
    floored = np.maximum(propensities, MIN_RATIO * shares)
    if name == "treated":
        return propensities[0], np.stack([np.ones(len(floored.T)), propensities[0] / floored[1]])
    return np.ones(len(floored.T)), 1 / floored


def weigh(name: str, propensities: Floats, in_arm: Mask, survey: Floats, members: Mask) -> Weights:
    """Return the weights for the part of a population that lies among the ``members``."""
    shares = (in_arm @ survey / survey.sum())[:, None]
    if_given = tilt_over_propensity(name, propensities, shares)[1]
    own = 1 if name == "all" else in_arm[0]
    if name == "overlap":
        own = np.sum(in_arm * if_given**2, axis=0)
    population, arms = survey * members * own, survey * members * in_arm * if_given
    scale = arms.mean(axis=1, keepdims=True) + np.finfo(float).tiny
    with np.errstate(over="ignore"):  # if no member is in an arm
        return Weights(population / (population.mean() or 1), arms / scale, if_given / scale)
