"""How often an honest or a planted cell is set aside, and what zeros do to a slope.

Run with ``python benchmarks/wild_cells.py``.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sklearn_causal import CausalLassoClassifier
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


def set_aside(X):
    """Return the checker, and which cells of X do not count towards their column's slope."""
    checker = BaseEstimator()
    checker.fit = None  # so that it passes for a fitted estimator
    return checker, check_training_data(checker, X, np.arange(len(X)) % 2).X[:, : X.shape[1]] != X


def measure(draw, n, rng):
    X, new = 1.0 * draw(rng, (2, n, N_COLUMNS))
    checker, gaps = set_aside(X)
    row = {
        "honest columns touched": gaps.any(axis=0).mean(),
        "honest new cells": np.isnan(check_new_variables(checker, new).believed).mean(),
    }
    for name, fault in FAULTS.items():
        wrong, few = X.copy(), slice(max(1, n // 400))
        wrong[few] = fault(X[few])
        row[name] = set_aside(wrong)[1][few].mean()
        row[f"{name}, new"] = np.isnan(check_new_variables(checker, wrong[few]).cautious).mean()
    for code in 777, 8888, 5000:
        coded = rng.random(X.shape) < rng.uniform(0.05, 0.4, N_COLUMNS)
        row[f"common {code}"] = set_aside(np.where(coded, code, X))[1][coded].mean()
    coded = rng.random(X.shape) < 0.01
    row["999 in 1%"] = set_aside(np.where(coded, 999, X))[1][coded].mean()
    return row


def measure_zeros(draw, n, rng):
    """Zeros fill 5 to 40% of a column that has an odds ratio of 2 for each standard deviation."""
    found = []
    for _ in range(50):
        x, zero = draw(rng, n), rng.random(n) < rng.uniform(0.05, 0.4)
        slope, noise = 0.7 / x.std(), rng.logistic(size=n) - 1
        z, X = slope * (x - x.mean()), np.where(zero, 0, x)[:, None]
        for name, own in {"missing": z, "on the line": -slope * x.mean(), "risky": 1}.items():
            y = np.where(zero, own, z) + noise > 0
            model = CausalLassoClassifier(penalty_weights=[1]).fit(X, y)
            error = abs(model.predict_proba(X[zero])[:, 1].mean() - y[zero].mean())
            found.append((name, model.coef_[0, 0] / slope, error))
    table = pd.DataFrame(found, columns=["zeros", "slope / truth", "error of their risk"])
    return table.groupby("zeros").mean().stack()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    rows = {name: measure(draw, 2000, rng) for name, draw in HONEST.items()}
    print((100 * pd.DataFrame(rows).T).round(3).to_string())
    rows = {name: measure_zeros(draw, 2000, rng) for name, draw in MEASUREMENTS.items()}
    print(pd.DataFrame(rows).round(3).to_string())
