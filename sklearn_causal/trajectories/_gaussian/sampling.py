"""Whole trajectories of standardised errors, drawn through a Gaussian copula."""

import numpy as np

from ..._typing import Floats
from .blend import Calibration


def correlation_root(errors: Floats) -> Floats:
    """Return a square root of the correlation between (outcomes, cells) errors with gaps."""
    seen, z = 1.0 * ~np.isnan(errors), np.nan_to_num(np.clip(errors, -3, 3))
    # Outcomes that are rarely measured together are taken as independent.
    return unit_root(z @ z.T / (seen @ seen.T + 10) + 1e-6 * np.eye(len(z)))


def unit_root(covariance: Floats) -> Floats:
    """Return a square root of the correlation matrix that is nearest to this estimate."""
    variance, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(np.maximum(variance, 1e-6))
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def _correlate_in_time(calibration: Calibration, positions: Floats, normal: Floats) -> Floats:
    """Turn (3, times, n_draws) draws into a random intercept, an AR(1) process and white noise."""
    order = np.argsort(positions, kind="stable")
    process = normal[1].copy()
    for k, kept in enumerate(np.exp(-np.diff(positions[order]) / calibration.time_scale)):
        process[k + 1] = kept * process[k] + np.sqrt(1 - kept**2) * process[k + 1]
    shares = calibration.intercept_share, calibration.ar1_share
    scores = np.sqrt(shares[0]) * normal[0, :1] + np.sqrt(shares[1]) * process
    return (scores + np.sqrt(max(1 - sum(shares), 0)) * normal[2])[np.argsort(order)]


def draw_scores(
    calibrations: list[Calibration],
    root: Floats,
    positions: Floats,
    n_draws: int,
    rng: np.random.Generator,
) -> Floats:
    """Draw the normal scores of one subject's errors, (times, outcomes, n_draws)."""
    normal = root @ rng.standard_normal((3, len(positions), len(root), n_draws))
    scores = [_correlate_in_time(c, positions, normal[:, :, k]) for k, c in enumerate(calibrations)]
    return np.stack(scores, axis=1)
