"""Whole trajectories drawn from the calibrated forecast, through a Gaussian copula."""

import zlib
from collections import Counter

import numpy as np

from .._cohort.splines import position
from .._typing import Floats
from ._calibration import SCORES, Calibration
from ._query import Query


def _correlate_in_time(calibration: Calibration, positions: Floats, normal: Floats) -> Floats:
    """Mix independent draws, (3, times, n_draws), into a lasting, a fading and a passing part."""
    order = np.argsort(positions, kind="stable")
    fading = normal[1].copy()
    for k, kept in enumerate(np.exp(-np.diff(positions[order]) / calibration["memory"])):
        fading[k + 1] = kept * fading[k] + np.sqrt(1 - kept**2) * fading[k + 1]
    shares = calibration["lasting"], calibration["fading"]
    scores = np.sqrt(shares[0]) * normal[0, :1] + np.sqrt(shares[1]) * fading
    return (scores + np.sqrt(max(1 - sum(shares), 0)) * normal[2])[np.argsort(order)]


def draw_courses(query: Query, n_draws: int, seed: int) -> Floats:
    """Return draws shaped like a prediction, with a last axis of ``n_draws``."""
    model, result = query.model, query.empty(n_draws)
    repeats: Counter[int] = Counter()
    for rows, (forecast,) in query.answers():
        positions = position(query.times[rows], model["outcomes"]["knots"])
        mean = np.stack([outcome.mean for outcome in forecast.outcomes], axis=-1)
        std = np.sqrt(np.stack([outcome.total for outcome in forecast.outcomes], axis=-1))
        for i, row in enumerate(range(rows.start, rows.start + len(mean))):
            # Seeded by the subject's own values: independent of the others, and of the batch.
            own = np.concatenate([part[row].ravel() for part in (*query.cohort, *query.options)])
            key = zlib.crc32(np.nan_to_num(own, nan=np.pi).tobytes())
            # Equal rows are different subjects, so each repeat takes the next stream.
            rng = np.random.default_rng([model["seed"], seed, key + (repeats[key] << 32)])
            repeats[key] += 1
            normal = model["outcome_correlation"] @ rng.standard_normal(
                (3, *mean[i].shape, n_draws)
            )
            errors = [
                np.interp(
                    _correlate_in_time(c, positions[i], normal[:, :, k]), SCORES, c["quantiles"]
                )
                for k, c in enumerate(model["calibration"])
            ]
            draws = mean[i, ..., None] + std[i, ..., None] * np.stack(errors, axis=1)
            result[row] = query.shaped(draws[None])[0]
    return result
