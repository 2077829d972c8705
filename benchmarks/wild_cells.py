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
    "doses": lambda rng, size: rng.choice([0, 1, 2, 5, 10, 20, 1000], size),
    "flags": lambda rng, size: rng.random(size) < 0.05,
}
FAULTS = {
    "999": lambda x: 999,
    "-99": lambda x: -99,
    "x 10": lambda x: 10 * x,
    "x 1000": lambda x: 1000 * x,
}


def blanked(X):
    """Return the checker, and which cells of X it reads as gaps."""
    checker = BaseEstimator()
    checker.fit = None  # so that it passes for a fitted estimator
    return checker, np.isnan(check_training_data(checker, X, np.arange(len(X)) % 2).variables.X)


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
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    rows = {(n, name): measure(draw, n, rng) for n in (200, 2000) for name, draw in HONEST.items()}
    print((100 * pd.DataFrame(rows).T).round(3).to_string())
