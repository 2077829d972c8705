"""Studies with known effects that share nothing with the CF-ODE paper's three systems.

The SIMULATORS have exact irregular times, gaps, static effect modifiers, skewed noise, and a
treatment that follows what was observed. Each returns a Bunch with ``X``, ``y``, the ``contrasts``
to estimate as (treatment, baseline), and ``truth(treatment)``: the noise-free y.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.utils import Bunch


def skewed_noise(rng, shape):
    """Mean 0, variance 1 and skewness 1.4."""
    return (rng.gamma(2, size=shape) - 2) / np.sqrt(2)


def study(rng, static, course, noise, choose, contrasts, lookback, horizon, n_visits=(10, 6)):
    """Observe ``course(times, treatment)``, a dict of variables, as a clinic would."""
    n = len(static)
    before = np.sort(rng.uniform(-lookback, 0, (n, n_visits[0])), axis=1)
    after = np.sort(rng.uniform(0.02 * horizon, horizon, (n, n_visits[1])), axis=1)

    def columns(variables, first):
        return pd.DataFrame(
            {
                f"{name}@{first + k}": visit
                for name, values in variables.items()
                for k, visit in enumerate(values.T)
            }
        )

    def measure(variables):
        noisy = {k: v + noise[k] * skewed_noise(rng, v.shape) for k, v in variables.items()}
        return {k: np.where(rng.random(v.shape) < 0.2, np.nan, v) for k, v in noisy.items()}

    history = measure(course(before, np.full(n, contrasts[0][1])))
    levels = {name: pd.DataFrame(values).mean(axis=1) for name, values in history.items()}
    treatment = choose(pd.DataFrame(levels).pipe(lambda d: (d - d.mean()) / d.std()).fillna(0))
    parts = [
        static,
        columns({**history, "time": before}, -n_visits[0]),
        columns({"time": after}, 1),
    ]
    return Bunch(
        X=pd.concat(parts, axis=1).assign(treatment=treatment),
        y=columns(measure(course(after, treatment)), 1),
        contrasts=contrasts,
        truth=lambda given: columns(course(after, np.broadcast_to(given, n)), 1).to_numpy(),
    )


def glucose(n, seed):
    """A continuous dose, which acts by body weight and saturates, on a drifting glucose level."""
    rng = np.random.default_rng([1, seed])
    weight, kidney = rng.lognormal(4.35, 0.2, (n, 1)), rng.uniform(30, 120, (n, 1))
    level, trend = rng.normal(180, 30, (n, 1)), rng.normal(0, 1, (n, 1))

    def course(hours, dose):
        t = np.maximum(hours, 0)
        drug = dose[:, None] / weight * (np.exp(-t * kidney / 600) - np.exp(-t / 1.2))
        return {"glucose": 70 + (level + trend * hours - 70) / (1 + 12 * drug)}

    def choose(level):
        return 20 * expit(0.7 * level["glucose"].to_numpy() + rng.normal(0, 1.3, n))

    static = pd.DataFrame(
        {"weight": weight[:, 0], "kidney": kidney[:, 0], "age": rng.normal(60, 12, n)}
    )
    return study(rng, static, course, {"glucose": 6}, choose, [(15.0, 3.0), (9.0, 3.0)], 24, 18)


def tumour(n, seed):
    """Three arms and two outcomes: one drug needs a mutation, the other lowers white cells."""
    rng = np.random.default_rng([2, seed])
    size, growth = rng.lognormal(3.7, 0.25, (n, 1)), rng.uniform(0, 0.04, (n, 1))
    cells, age = rng.normal(6, 1, (n, 1)), rng.uniform(40, 85, (n, 1))
    gene = rng.choice(["wild", "mutated", "unknown"], (n, 1), p=[0.5, 0.35, 0.15])

    def course(weeks, arm):
        t, chemo, targeted = (
            np.maximum(weeks, 0),
            *(arm[:, None] == a for a in ("chemo", "targeted")),
        )
        kill = chemo * 25 * growth * -np.expm1(-t / 6)
        kill += targeted * np.where(gene == "mutated", 0.8, 0.15) * -np.expm1(-t / 3)
        nadir = chemo * age / 130 * t / 3 * np.exp(1 - t / 3)
        return {"size": size * np.exp(growth * weeks - kill), "cells": cells * (1 - nadir)}

    def choose(level):
        odds = np.column_stack([np.zeros(n), 0.8 * level["size"], gene[:, 0] == "mutated"])
        arm = np.sum(rng.random((n, 1)) > softmax(odds, axis=1).cumsum(1), axis=1)
        return np.array(["watch", "chemo", "targeted"])[arm]

    static = pd.DataFrame({"age": age[:, 0], "gene": gene[:, 0]})
    contrasts = [("chemo", "watch"), ("targeted", "watch")]
    return study(rng, static, course, {"size": 1.5, "cells": 0.3}, choose, contrasts, 24, 16)


def pressure(n, seed):
    """Two arms: the drug lowers blood pressure and flattens each subject's daily rhythm."""
    rng = np.random.default_rng([3, seed])
    level, swing = rng.normal(150, 12, (n, 1)), rng.uniform(6, 18, (n, 1))
    phase, salt = rng.uniform(0, 2 * np.pi, (n, 1)), rng.random((n, 1)) < 0.4

    def course(hours, treated):
        onset = treated[:, None] * -np.expm1(-np.maximum(hours, 0) / 4)
        rhythm = swing * np.cos(2 * np.pi * hours / 24 + phase)
        return {"bp": level + rhythm - onset * (0.7 * rhythm + (level - 120) * (0.3 + 0.3 * salt))}

    def choose(level):
        return rng.random(n) < expit(level["bp"].to_numpy())

    static = pd.DataFrame({"salt_sensitive": salt[:, 0], "bmi": rng.normal(28, 4, n)})
    return study(rng, static, course, {"bp": 2.5}, choose, [(True, False)], 36, 24, (14, 6))


def weak_effect(n, seed, confounding):
    """A small effect under much noise, with one earlier visit and 20 columns, most of them idle."""
    rng = np.random.default_rng([4, seed])
    X = pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("x")
    risk = X.iloc[:, :6].sum(axis=1) / np.sqrt(6) + 0.5 * np.abs(X["x0"]) - 0.4
    X["score@0"] = risk + rng.normal(size=n)
    X["treatment"] = rng.random(n) < expit(confounding * risk)

    def truth(treated):
        effect = np.outer(treated * (0.5 + 0.2 * X["x1"]), [0.5, 1, 1])
        return (0.7 * X["score@0"] + 0.7 * risk).to_numpy()[:, None] + effect

    noise = rng.normal(size=(n, 1)) + rng.normal(size=(n, 3))
    y = pd.DataFrame(truth(X["treatment"]) + noise, columns=["score@1", "score@2", "score@3"])
    return Bunch(X=X, y=y, contrasts=[(True, False)], truth=truth)


def skipped_visits(n, seed, effect, skipped, both, jitter):
    """Return X and y of a trial with six visits, of which the treated, or both arms, skip some."""
    rng = np.random.default_rng([6, seed])
    X = pd.DataFrame({"age": rng.normal(size=n), "treatment": rng.random(n) < 0.5})
    visits, treated = np.arange(1, 7), X[["treatment"]].to_numpy()
    times = visits + rng.uniform(-jitter, jitter, (n, 6))
    y = X[["age"]].to_numpy() + treated * effect(times) + rng.normal(0, 0.3, (n, 6))
    y[(treated | both) & np.isin(visits, skipped)] = np.nan
    if jitter:
        X[[f"time@{k}" for k in visits]] = times
    return X, pd.DataFrame(y, columns=[f"y@{k}" for k in visits])


# Effects over time, for skipped_visits. The bell hardly shows at the first and the last visit.
COURSES = {
    "rising": np.sqrt,
    "arch": lambda t: 3 * np.sin(np.pi * t / 6),
    "bell": lambda t: 3 * np.exp(-(((t - 3.3) / 1.3) ** 2)),
    "peak": lambda t: 3 * np.exp(-(((t - 3.5) / 0.7) ** 2)),
}
SIMULATORS = {"glucose": glucose, "tumour": tumour, "pressure": pressure}
