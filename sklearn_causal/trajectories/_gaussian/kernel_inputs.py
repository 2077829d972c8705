"""Inputs with which the linear model follows a smooth, nonlinear function of the history.

Where a treatment is rare, a network learns its few subjects by heart, and forecasts their
neighbours like the average treated subject. That biases the effect. A Gaussian process on a few
directions of the history needs far fewer subjects, and its Nystrom features are just more columns.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from ..._parts import part
from ..._typing import Floats, Indices
from .._latent_model import LatentModel
from .._sample import Sample
from .residuals import Matern, choose_centres, matern, nystrom_root

_COMPONENTS = 6
_AXES_SUBJECTS = 1000
_CENTRES = 80
_MIN_SUBJECTS, _MAX_SUBJECTS = 100, 400  # from which the length scales are learned
_LENGTH_SCALE, _PRIOR_WIDTH = 4.0, 1.5  # their log-normal prior, in standard deviations


@part
class KernelInputs:
    """A Matern kernel on the balancing score and the history's principal components."""

    projection: Floats  # (summary + scores, directions), each divided by its length scale
    centres: Floats  # (centres, directions); none is a subject's own point
    root: Floats  # (centres, features)
    mean: Floats  # (features,)

    def table(self, summary: Floats, score: Floats) -> Floats:
        """Return the features, centred."""
        points = np.concatenate([summary, score], axis=1) @ self.projection
        return self._matern(points) @ self.root - self.mean

    @cached_property
    def _matern(self) -> Matern:
        return Matern(self.centres)


def _directions(sample: Sample, knot_spread: Floats) -> Floats:
    """Return the map from the summary and the score to a few columns with a variance of 1."""
    n_static, n_scores = sample.cohort.static.shape[1], sample.score.shape[1]
    # Each knot gets its own spread back. Standardised, one that hardly varies is mostly noise.
    curves = sample.covariates.summary[:, n_static:] * knot_spread
    axes = np.linalg.svd(curves[:_AXES_SUBJECTS], full_matrices=False)[2][:_COMPONENTS]
    projection = block_diag(np.empty((n_static, 0)), (axes * knot_spread).T, np.eye(n_scores))
    spread = np.std(np.hstack([sample.covariates.summary, sample.score]) @ projection, axis=0)
    return projection[:, spread > 1e-6] / spread[spread > 1e-6]


def log_evidence(logs: Floats, points: Floats, y: Floats) -> tuple[float, Floats]:
    """Return a Gaussian process's log marginal likelihood and its gradient.

    ``logs`` holds the logarithms of the signal's variance, each length scale, and the noise's
    variance. scikit-learn's gradient builds a matrix for each of them, which this does not need.
    """
    (signal, *_, noise), z = np.exp(logs), points / np.exp(logs[1:-1])
    kernel, r = signal * matern(z, z), np.sqrt(5) * cdist(z, z)
    factor = cho_factor(kernel + noise * np.eye(len(y)))
    weights = cho_solve(factor, y)
    by_entry = (np.outer(weights, weights) - cho_solve(factor, np.eye(len(y)))) / 2
    # A log length scale moves an entry by this factor times the squared distance along its column.
    by_square = by_entry * kernel * 5 * (1 + r) / (3 + r * (3 + r))
    by_length = 2 * (by_square.sum(1) @ z**2 - np.sum(by_square @ z * z, axis=0))
    gradient = np.r_[np.sum(by_entry * kernel), by_length, noise * np.trace(by_entry)]
    return float(
        -y @ weights / 2 - np.log(np.sqrt(2 * np.pi) * factor[0].diagonal()).sum()
    ), gradient


def _length_scales(points: Floats, y: Floats) -> Floats:
    """Return each column's most probable length scale: automatic relevance determination."""
    prior, y = np.log([1, *[_LENGTH_SCALE] * points.shape[1], 0.3]), (y - y.mean()) / (y.std() or 1)

    def loss(logs: Floats) -> tuple[float, Floats]:
        evidence, gradient = log_evidence(logs, points, y)
        z = (logs - prior) / _PRIOR_WIDTH
        return float(z @ z / 2 - evidence), z / _PRIOR_WIDTH - gradient

    best = minimize(loss, prior, jac=True, bounds=[np.log([1e-5, 1e5])] * len(prior), tol=1e-4)
    return np.exp(best.x[1:-1])


def fit_kernel_inputs(latent: LatentModel, sample: Sample, y: Floats) -> KernelInputs | None:
    """Fit the kernel to each subject's mean outcome ``y``, given a history and enough subjects."""
    arm = latent.treatment.arm(sample.given)
    arms = [np.flatnonzero((arm == one) & ~np.isnan(y))[:_MAX_SUBJECTS] for one in np.unique(arm)]
    arms = [rows for rows in arms if len(rows) >= _MIN_SUBJECTS]
    if len(latent.scaling.knots) < 2 or not arms:
        return None
    columns = np.hstack([sample.covariates.summary, sample.score])
    projection = _directions(sample, latent.scaling.fitted[1])
    if not projection.size:  # every subject has the same history
        return None
    points, controls = columns @ projection, latent.treatment.encode(sample.given)
    linear = np.column_stack([np.ones(len(y)), points, controls])

    def residual(rows: Indices) -> Floats:
        return y[rows] - linear[rows] @ np.linalg.lstsq(linear[rows], y[rows])[0]

    # The arm that a straight line fits worst shows best which directions matter.
    rows = max(arms, key=lambda rows: np.var(residual(rows)))
    lengths = _length_scales(np.hstack([points, controls])[rows], residual(rows))
    projection = projection / lengths[: points.shape[1]]
    centres = choose_centres(points := columns @ projection, _CENTRES)
    root = nystrom_root(centres)
    features = matern(points, centres) @ root
    # The linear model's priors are for columns whose variance is 1 on average.
    size = np.sqrt(features.var(0).mean())
    return KernelInputs(
        projection=projection, centres=centres, root=root / size, mean=features.mean(0) / size
    )
