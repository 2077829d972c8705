"""Each arm's adjusted curves: the same estimator as for a risk, at a grid of times."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from ..._typing import Floats
from .._aipw import aipw
from .._scores import Scores
from .scores import FollowUp
from .targets import read_times

_MAX_POINTS = 60


def _estimates(scores: Scores, follow_up: FollowUp, time: float, level: float) -> Floats:
    """Return (estimate, lower, upper), each of the shape (2, 1 + causes)."""
    design, study, weights = scores.design, scores.design.study, scores.design.weights()
    fates, found = follow_up.at(time), []
    for k, values in enumerate(fates.values.T[:-1]):
        one = aipw(
            np.where(study.in_arm, values, np.nan),
            fates.predicted[..., k],
            fates.residuals[..., k],
            weights.population,
            weights.arms,
            design.share_extrapolated(weights, fates.weights),
            study.baseline.clusters,
            fates.weights,
        ).in_doubt(np.mean(weights.population * fates.doubt[..., k], axis=1))
        one = one.unfollowed(np.mean(weights.arms * fates.beyond[..., k], axis=1), float(k == 0))
        found.append([one.means, *one.arm_intervals(level)])
    return np.stack(found, axis=-1)


def _monotone(curves: Floats) -> Floats:
    """Return the nearest (2, 1 + causes, times) curves that never turn back, and sum to one."""
    risks = np.apply_along_axis(lambda risk: isotonic_regression(risk).x, -1, curves[:, 1:])
    risks /= np.maximum(risks[..., -1:].sum(axis=1, keepdims=True), 1)
    return np.concatenate([1 - risks.sum(axis=1, keepdims=True), risks], axis=1)


def _round_times(last: float) -> Floats:
    """Return times up to the last, in steps of 1, 2 or 5 times a power of ten."""
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(last / _MAX_POINTS))
    step = steps[np.argmax(steps * _MAX_POINTS >= last * (1 - 1e-9))]
    times = [float(f"{k * step:.6g}") for k in range(1, int(np.ceil(last / step - 1e-6)))]
    return np.array([*times, last])


def curves_table(scores: Scores, level: float, times: Any) -> pd.DataFrame:
    """Return a row for each arm, cause and time."""
    study, follow_up = scores.design.study, scores.follow_up
    if follow_up is None:
        raise ValueError("Curves need an analysis of events: a y with events, and times=.")
    last = follow_up.cuts[-1]
    grid = _round_times(last) if times is None else read_times(times)
    if grid[-1] > last:
        raise ValueError(
            f"times reaches {grid[-1]:g}, and the analysis ends at {last:g}. Give effect_analysis "
            "a later time."
        )
    raw, *limits = np.stack([_estimates(scores, follow_up, t, level) for t in grid], axis=-1)
    curves = _monotone(raw)
    lower, upper = np.clip(limits, 0, 1)
    at_risk = study.in_arm @ (1 * (follow_up.events.duration[:, None] >= grid))
    arm, cause, place = np.indices(curves.shape).reshape(3, -1)
    table = pd.DataFrame(
        {
            "arm": pd.Index(study.arms)[arm],
            "cause": cause,
            "time": grid[place],
            "probability": curves.ravel(),
            "lower": np.minimum(lower, curves).ravel(),
            "upper": np.maximum(upper, curves).ravel(),
            "at_risk": at_risk[arm, place],
        }
    )
    table.attrs |= {"confidence_level": level, "population": scores.design.population}
    return table
