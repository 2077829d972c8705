"""How often an honest column loses a cell as wild, and how often a planted wild cell is found.

Run with ``python benchmarks/wild_cells.py``.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sklearn_causal._validation import check_new_variables, check_training_data

N_COLUMNS = 300
HONEST = {
    "normal": lambda rng, size: rng.normal(1, 0.25, size),
    "age in years": lambda rng, size: rng.normal(60, 12, size).round(),
    "log-normal, sigma 1": lambda rng, size: rng.lognormal(1.5, 1, size).round(1),
    "log-normal, sigma 2": lambda rng, size: rng.lognormal(6, 2, size),
    "Pareto, index 1": lambda rng, size: rng.pareto(1, size),
    "t, 3 degrees": lambda rng, size: rng.standard_t(3, size),
    "overdispersed counts": lambda rng, size: rng.negative_binomial(0.1, 0.1, size),
    "rare counts": lambda rng, size: (rng.random(size) < 0.02) * rng.zipf(3, size),
    "costs, 90% zero": lambda rng, size: (rng.random(size) < 0.1) * rng.lognormal(6, 1.5, size),
    "costs, capped": lambda rng, size: rng.lognormal(6, 1.5, size).clip(max=9999),
    "prices": lambda rng, size: 100 * np.ceil(rng.lognormal(1.5, 1, size)) - 1,
    "doses": lambda rng, size: rng.choice([0, 1, 2, 5, 10, 20, 1000], size),
    "flags": lambda rng, size: rng.random(size) < 0.05,
}
FAULTS = {
    "999": lambda x: 999,
    "-99": lambda x: -99,
    "x 10": lambda x: 10 * x,
    "x 1000": lambda x: 1000 * x,
}


MEASUREMENTS = {
    "body mass index": lambda rng, size: rng.normal(28, 5, size).round(1),
    "glucose": lambda rng, size: rng.lognormal(4.7, 0.25, size).round(),
    "skin fold": lambda rng, size: rng.gamma(8, 3.6, size).round(),
    "insulin": lambda rng, size: rng.lognormal(4.8, 0.7, size).round(),
}


def blanked(X, y=None):
    """Return the checker, and which cells of X it reads as gaps."""
    checker = BaseEstimator()
    checker.fit = None  # so that it passes for a fitted estimator
    y = np.arange(len(X)) % 2 if y is None else y
    return checker, np.isnan(check_training_data(checker, X, y).variables.X)


def measure(draw, n, rng):
    X, new = 1.0 * draw(rng, (2, n, N_COLUMNS))
    checker, gaps = blanked(X)
    row = {
        "honest columns touched": gaps.any(axis=0).mean(),
        "honest new cells": np.isnan(check_new_variables(checker, new)[0]).mean(),
    }
    for name, fault in FAULTS.items():
        wrong, few = X.copy(), slice(max(1, n // 400))
        wrong[few] = fault(X[few])
        row[name] = blanked(wrong)[1][few].mean()
        row[f"{name}, new"] = np.isnan(check_new_variables(checker, wrong[few])[0]).mean()
    for code in 777, 8888, 5000:
        coded = rng.random(X.shape) < rng.uniform(0.05, 0.4, N_COLUMNS)
        row[f"common {code}"] = blanked(np.where(coded, code, X))[1][coded].mean()
    coded = rng.random(X.shape) < 0.01
    row["999 in 1%"] = blanked(np.where(coded, 999, X))[1][coded].mean()
    return row


def measure_zeros(draw, n, rng):
    """Zeros fill 5 to 40% of a column that has an odds ratio of 2 for each standard deviation."""
    found = []
    for _ in range(100):
        x, zero = draw(rng, n), rng.random(n) < rng.uniform(0.05, 0.4)
        z, noise = 0.7 * (x - x.mean()) / x.std(), rng.logistic(size=n) - 1
        at_zero = {"missing": z, "real": -0.7 * x.mean() / x.std(), "real, flat": z.min() / 2}
        X = np.where(zero, 0, x)[:, None]
        labels = {name: np.where(zero, own, z) + noise > 0 for name, own in at_zero.items()}
        found.append({name: blanked(X, y)[1][zero].mean() for name, y in labels.items()})
        # The hardest real zeros: those below a detection limit, with an ordinary outcome.
        low = x < np.quantile(x, zero.mean())
        gaps = blanked(np.where(low, 0, x)[:, None], z * ~low + noise > 0)[1]
        found[-1]["below a limit"] = gaps[low].mean()
    return pd.DataFrame(found).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    rows = {(n, name): measure(draw, n, rng) for n in (200, 2000) for name, draw in HONEST.items()}
    print((100 * pd.DataFrame(rows).T).round(3).to_string())
    sizes = 500, 2000
    rows = {(n, k): measure_zeros(draw, n, rng) for n in sizes for k, draw in MEASUREMENTS.items()}
    print("Zeros read as gaps", (100 * pd.DataFrame(rows).T).round().to_string(), sep="\n")
