"""A prior that finds a few large coefficients among many small ones, by expectation propagation.

Each coefficient is normal around zero. Its variance is what was expected of it, times three unknown
multiples: those of its family of blocks, of its block, and of its variable. The multiples are
averaged over, not fixed at their best values, so a coefficient that may or may not be large keeps
a wide posterior. A coefficient may also have a chance of standing out: of being large however
small its neighbours are.

The prior reaches the fit as a normal stand-in for each coefficient, a *site*, which is adjusted
until it gives the same mean and variance (Minka, 2001).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from .._typing import Floats, Indices

# The mean and the standard deviation of each level's log multiple. Set on
# benchmarks/survival_simulated.py.
_MULTIPLES = (-0.5, 1.6), (-0.3, 0.9), (-0.8, 1.5)
_STANDING_OUT = 0.3  # the standard deviation of such a coefficient; set on the same benchmark
_GRID = np.arange(-12.0, 8)  # of the log of their product
_DAMPING = 0.6  # the share of each update that is made
_WIDEST = 3.0  # a site's variance, as a multiple of the coefficient's expected prior variance


class Prior(NamedTuple):
    """What is expected of each coefficient before the data are seen."""

    variance: Floats
    sets: Indices  # (3, coefficients): each one's family, block and variable, nested in this order
    chance: Floats  # of standing out


class Sites(NamedTuple):
    """The normal stand-in for each coefficient's prior."""

    precision: Floats
    pull: Floats  # the precision times the mean


def _log_product(log_weights: Floats, matrix: Floats) -> Floats:
    return np.log(softmax(log_weights, axis=1) @ matrix + 1e-300)


def _from_the_others(evidence: Floats, sets: Indices) -> Floats:
    """Return what the prior and all other items say of each item's multiple, as log weights.

    ``evidence`` is each item's own log likelihood on the grid. It is summed within the innermost
    sets, which then are the items of the level above.
    """
    if not len(sets):
        return np.where(_GRID == 0, 0, np.full_like(evidence, -np.inf))
    mean, spread = _MULTIPLES[len(sets) - 1]
    step = softmax(-(((_GRID - _GRID[:, None] - mean) / spread) ** 2) / 2, axis=1)
    first, member = np.unique(sets[-1], return_index=True, return_inverse=True)[1:]
    total = np.zeros((len(first), len(_GRID)))
    np.add.at(total, member, evidence)
    above = _from_the_others(_log_product(total, step.T), sets[:-1, first])
    return (_log_product(above, step) + total)[member] - evidence


def update_sites(sites: Sites, prior: Prior, mean: Floats, variance: Floats) -> Sites:
    """Improve the sites, given each coefficient's posterior under them."""
    # Without its own site, the posterior is what the data alone say of a coefficient.
    precision = np.maximum(1 / variance - sites.precision, 1e-9)
    pull = mean / variance - sites.pull
    candidates = np.vstack([np.outer(np.exp(_GRID), prior.variance), 0 * pull + _STANDING_OUT**2])
    variances = 1 / (precision + 1 / candidates)
    means = variances * pull
    evidence = (np.log(variances / candidates) + means * pull).T / 2
    chance = prior.chance[:, None] + 1e-300
    ordinary, standing_out = evidence[:, :-1] + np.log1p(-chance), evidence[:, -1:] + np.log(chance)
    others = _from_the_others(np.logaddexp(ordinary, standing_out), prior.sets)
    weights = softmax(np.hstack([ordinary + log_softmax(others, axis=1), standing_out]), axis=1).T
    mean = np.sum(weights * means, axis=0)
    variance = np.sum(weights * (variances + (means - mean) ** 2), axis=0)
    own = np.maximum(1 / variance - precision, 1 / (_WIDEST * np.sum(weights * candidates, axis=0)))
    target = own, mean * (own + precision) - pull
    return Sites(*(old + _DAMPING * (new - old) for old, new in zip(sites, target, strict=True)))
