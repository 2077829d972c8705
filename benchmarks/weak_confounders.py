"""Small cohorts confounded by many weak columns, or by a cycle, in which the drug does nothing.

Each function returns the columns that the record holds, and the confounder.

Usage: python benchmarks/weak_confounders.py
"""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from sklearn_causal.inspection import average_treatment_effect

RUNS, SEED = 40, 100


def seasons(n, rng):
    day = rng.integers(4 * 365, size=n)
    return {"day": day}, np.cos(2 * np.pi * day / 365 + rng.uniform(0, 7))


def weighted_count_of_20_diagnoses(n, rng):
    flags = rng.random((n, 20)) < 0.15
    return flags, flags @ rng.choice([0, 1, 1, 2, 3], 20)


def count_of_100_among_300_diagnoses(n, rng):
    flags = rng.random((n, 300)) < 0.05
    return flags, flags[:, :100].sum(axis=1)


def sum_of_30_measurements(n, rng, width=30):
    values = rng.normal(size=(n, width))
    return values, values @ rng.normal(size=width)


def sum_of_300_measurements(n, rng):
    return sum_of_30_measurements(n, rng, 300)


def category_with_a_long_tail(n, rng):
    label = np.minimum(rng.zipf(1.3, n), 150)
    return {"label": pd.Categorical(label)}, rng.normal(size=151)[label]


KINDS = [
    seasons,
    weighted_count_of_20_diagnoses,
    count_of_100_among_300_diagnoses,
    sum_of_30_measurements,
    sum_of_300_measurements,
    category_with_a_long_tail,
]


def estimate(kind, n, rng):
    """Return the estimate in standard errors, and whether its interval covers zero."""
    columns, cause = kind(n, rng)
    cause = (cause - cause.mean()) / cause.std()
    X = pd.DataFrame(columns).add_prefix("x")
    X = X.assign(age=rng.normal(size=n), treatment=rng.random(n) < expit(0.7 * cause))
    row = average_treatment_effect("auto", X, 0.8 * cause + X["age"] + rng.normal(size=n)).iloc[0]
    return row["effect"] / row["std_error"], row["lower"] < 0 < row["upper"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for kind in KINDS:
        for n in (200, 400, 1000):
            rng = np.random.default_rng([SEED, n])
            bias, covered = np.mean([estimate(kind, n, rng) for _ in range(RUNS)], axis=0)
            print(f"{kind.__name__}, {n}: bias {bias:+.1f} SE, {covered:.0%} cover", flush=True)
