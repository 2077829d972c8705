"""Cohorts confounded by one function of a few columns, in which the drug does nothing.

Each function takes independent standard normal columns, may overwrite some of them with what the
record holds, and returns the confounder.
"""

import numpy as np
import pandas as pd
from scipy.special import expit


def gap(x):
    return np.abs(x[0] - x[1])


def change_from_baseline(x):
    x[1] = 0.9 * x[0] + 0.45 * x[1]
    return np.abs(x[1] - x[0])


def wide_pulse_pressure(x):
    x[0], x[1] = 130 + 18 * x[0], 80 + 7 * x[0] + 8 * x[1]
    return x[0] - x[1] > 60


def obesity(x):
    x[0], x[1] = 1.7 + 0.1 * x[0], 78 * np.exp(0.1 * x[0] + 0.17 * x[1])
    return x[1] / x[0] ** 2 > 30


def ratio_of_two_labs(x):
    x[:2] = np.exp(0.5 * x[:2])
    return np.minimum(x[0] / x[1], 4)


def worst_of_three(x):
    return x[:3].max(axis=0)


def sum_of_four_over_a_limit(x):
    return x[:4].sum(axis=0) > 1


def distance(x):
    return np.hypot(x[0] - 0.5, x[1])


def parity_of_three_flags(x):
    x[:3] = x[:3] > 0
    return x[:3].sum(axis=0) % 2


def product_of_three(x):
    return np.clip(x[0] * x[1] * x[2], -3, 3)


def outside_a_band(x):
    return np.abs(x[0] - 0.6 * x[1]) > 1


def wave_along_a_sum(x):
    return np.sin(1.5 * (x[0] + x[1]))


def anion_gap(x):
    x[0], x[1], x[2] = 140 + 3 * x[0], 103 + 2 * x[0] + 3 * x[1], 24 + 3 * x[2]
    return np.maximum(x[0] - x[1] - x[2] - 12, 0)


def shock_index(x):
    x[0], x[1] = 90 + 18 * x[0], 120 + 20 * x[1]
    return x[0] / x[1] > 0.9


def two_of_three_signs(x):
    return np.sum(x[:3] > [[0.3], [0.6], [0]], axis=0) >= 2


def points_for_five_flags(x):
    x[:5] = x[:5] > 0.3
    return [2, 1, 1, 2, 1] @ x[:5] >= 3


def lesser_of_two(x):
    return np.minimum(x[0], 0.7 * x[1] + 0.3)


def range_of_three(x):
    return np.ptp(x[:3], axis=0)


def inside_a_ball(x):
    return np.sum(x[:3] ** 2, axis=0) < 2.4


def distance_between_two_points(x):
    return np.hypot(x[0] - x[1], x[2] - x[3])


def signs_of_three(x):
    return np.sign(x[:3]).prod(axis=0)


def kidney_function(x):
    x[0], x[1], x[2] = 60 + 12 * x[0], np.exp(0.35 * x[1]), x[2] > 0
    return x[1] ** -1.154 * x[0] ** -0.203 * np.where(x[2], 0.742, 1) < 0.33


def gap_in_one_sex(x):
    x[2] = x[2] > 0
    return x[2] * np.abs(x[0] - x[1])


def two_gaps(x):
    return np.abs(x[0] - x[1]) + np.abs(x[2] + x[3])


def low_mean_pressure(x):
    x[0], x[1] = 115 + 20 * x[0], 65 + 8 * x[0] + 8 * x[1]
    return x[0] + 2 * x[1] < 3 * 72


def relative_change(x):
    x[0], x[1] = np.exp(0.4 * x[0]), np.exp(0.4 * x[0] + 0.25 * x[1])
    return np.minimum(np.abs(x[1] / x[0] - 1), 0.7)


def median_of_three(x):
    return np.median(x[:3], axis=0)


def nearer_of_two_clinics(x):
    return np.minimum(np.hypot(x[0] - 1, x[1] - 0.5), np.hypot(x[0] + 0.8, x[1] + 0.7))


def fibrosis_score(x):
    x[0], x[1:4] = 55 + 10 * x[0], np.exp(0.35 * x[1:4])
    return x[0] * x[1] / (x[2] * np.sqrt(x[3])) > 70


def larger_in_size(x):
    return np.abs(x[0]) > np.abs(x[1])


def risk_score_of_eight(x):
    return np.linspace(1, 0.5, 8) @ x[:8] > 0.8


DESIGNED_ON = [
    gap,
    change_from_baseline,
    wide_pulse_pressure,
    obesity,
    ratio_of_two_labs,
    worst_of_three,
    sum_of_four_over_a_limit,
    distance,
    parity_of_three_flags,
    product_of_three,
    outside_a_band,
    wave_along_a_sum,
    two_of_three_signs,
    range_of_three,
    inside_a_ball,
    distance_between_two_points,
    kidney_function,
    gap_in_one_sex,
    two_gaps,
    larger_in_size,
    risk_score_of_eight,
]
SET_ASIDE = [
    anion_gap,
    shock_index,
    points_for_five_flags,
    lesser_of_two,
    signs_of_three,
    low_mean_pressure,
    relative_change,
    median_of_three,
    nearer_of_two_clinics,
    fibrosis_score,
]


def cohort(kind, n, rng, width=15):
    """Return X, y, and the estimate of least squares that is told the confounder."""
    x = rng.normal(size=(width, n))
    cause = 1.0 * kind(x)
    cause = (cause - cause.mean()) / cause.std()
    treated = rng.random(n) < expit(0.8 * cause + 0.3 * x[-1])
    y = 1.2 * cause + 0.5 * x[-1] + 0.5 * x[-2] + rng.normal(size=n)
    told = np.linalg.lstsq(np.column_stack([treated, cause, *x[-2:], np.ones(n)]), y)[0][0]
    return pd.DataFrame(x.T).add_prefix("x").assign(treatment=treated), pd.Series(y), told
