"""How measurements scatter around the filter's forecasts, as held-out subjects show it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from .._families import Family, best_family, quantile, variance
from .._parts import part
from .._typing import Floats, Mask

_PRIOR_PAIRS = 20  # the weight, in visits, of the guess that two variables err independently


@part
class Scatter:
    """One variable's distribution, given a network's mean and standard deviation."""

    family: Family
    centre: Floats  # of the hints
    slopes: Floats  # of the log dispersion in the hints

    def dispersion(self, mean: Floats, std: Floats) -> Floats:
        """Return the family's dispersion."""
        hints = (_hints(self.family, mean, std) - self.centre) @ self.slopes
        return self.family.dispersion * np.exp(hints.clip(-40, 40))

    def variance(self, mean: Floats, std: Floats) -> Floats:
        """Return the calibrated variance."""
        return variance(self.family, mean, self.dispersion(mean, std))

    def draw(self, mean: Floats, std: Floats, normal: Floats) -> Floats:
        """Return the measurements that lie at these normal scores."""
        return quantile(self.family, ndtr(normal.clip(-6, 6)), mean, self.dispersion(mean, std))


def _hints(family: Family, mean: Floats, std: Floats) -> Floats:
    """Return the logs of the network's variance and of the mean; each family weighs them anew."""
    above = mean - family.lower if np.isfinite(family.lower) else np.ones_like(mean)
    return 2 * np.log(np.stack([std, np.maximum(above, 1e-3 * std)], axis=-1))


def fit_scatter(family: Family, y: Floats, mean: Floats, std: Floats) -> Scatter:
    """Choose the family and its dispersion from held-out forecasts; y is NaN where unmeasured."""
    y, mean, std = (part[~np.isnan(y)] for part in (y, mean, std))
    if not y.size:
        return Scatter(family=Family(size=family.size), centre=np.zeros(2), slopes=np.zeros(2))
    hints = _hints(family, mean, std)
    centre = hints.mean(0)
    if family.name == "gaussian":
        family = replace(family, size=float(np.exp(centre[0] / 2)))
    family, slopes = best_family(family, y, mean, hints - centre, 0 * y)
    return Scatter(family=family, centre=centre, slopes=slopes)


def error_mixing(z: Floats) -> Floats:
    """Return the matrix that correlates independent normals as errors, (visits, variables), are."""
    seen = 1.0 * ~np.isnan(z)
    pairs = seen.T @ seen
    correlation = np.nan_to_num(pd.DataFrame(z).rank().corr().to_numpy())
    correlation = np.where(np.eye(len(pairs)), 1, correlation * pairs / (pairs + _PRIOR_PAIRS))
    sizes, axes = np.linalg.eigh(correlation)
    root = (axes * np.sqrt(sizes.clip(0))) @ axes.T
    return root / np.linalg.norm(root, axis=0)


def skip_rates(values: Floats, followed: Mask) -> Floats:
    """Return, as (visits, variables), how often subjects still in the study were not measured."""
    counts = followed.sum(0)[:, None]
    skipped = np.sum(np.isnan(values) & followed[..., None], axis=0)
    return skipped / np.maximum(counts, 1)
