"""Small cohorts confounded by many weak columns, or by a cycle, in which the drug does nothing.

Each function returns the columns that the record holds, and the confounder.

Usage: python benchmarks/weak_confounders.py
"""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from sklearn_causal import CFODERegressor, CFODESurvival, ScheduleRegressor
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


def idle_300_measurements(n, rng):
    values = rng.normal(size=(n, 300))
    return values, values[:, 0]


def cohort(kind, n, rng, strength=1):
    """Return X, y and the confounder."""
    columns, cause = kind(n, rng)
    cause = strength * (cause - cause.mean()) / cause.std()
    X = pd.DataFrame(columns).add_prefix("x")
    X = X.assign(age=rng.normal(size=n), treatment=rng.random(n) < expit(0.7 * cause))
    return X, 0.8 * cause + X["age"] + rng.normal(size=n), cause


# Each of the following returns its errors in standard errors, and whether its 95% intervals cover.


def average(X, y, **options):
    row = average_treatment_effect("auto", X, y, **options).iloc[0 if "times" in options else -1]
    return row["effect"] / row["std_error"], row["lower"] < 0 < row["upper"]


def individual(model, X, y, **options):
    effect, std = model(random_state=0).fit(X, y).predict_effect(X[:50], return_std=True, **options)
    return np.mean(effect / std), np.mean(np.abs(effect) < 1.96 * std)


def questions(X, y, cause, rng):
    death, left = 10 * np.exp(-y), rng.exponential(40, len(y))
    events = pd.DataFrame({"event": 1 * (death < left), "duration": np.minimum(death, left)})
    again = rng.random(len(y)) < expit(0.7 * cause + 0.3 * y)
    schedule = X.rename(columns={"treatment": "treatment@0"}).assign(**{"treatment@1": again})
    course = pd.DataFrame({"y@1": y, "y@2": y / 2 + 0.8 * cause + rng.normal(size=len(y))})
    plans = {"treatment": True, "baseline": False}
    return {
        "average, amount": average(X, y),
        "average, yes or no": average(X, y > 0),
        "average, risk": average(X, events, times=[8]),
        "average, two plans": average(schedule, course, **plans),
        "CFODERegressor": individual(CFODERegressor, X, y),
        "CFODESurvival": individual(CFODESurvival, X, events, times=[8]),
        "ScheduleRegressor": individual(ScheduleRegressor, schedule, course, **plans),
    }


def by_kind():
    for kind in KINDS:
        for n in (200, 400, 1000):
            rng = np.random.default_rng([SEED, n])
            found = [average(*cohort(kind, n, rng)[:2]) for _ in range(RUNS)]
            bias, covered = np.mean(found, axis=0)
            print(f"{kind.__name__}, {n}: bias {bias:+.1f} SE, {covered:.0%} cover", flush=True)


def by_question():
    for strength in 1, 2:
        rng = np.random.default_rng([SEED, strength])
        cohorts = (cohort(sum_of_300_measurements, 200, rng, strength) for _ in range(RUNS // 2))
        for name, found in pd.DataFrame([questions(*one, rng) for one in cohorts]).items():
            bias, covered = np.mean(found.tolist(), axis=0)
            print(f"{name}, strength {strength}: {bias:+.1f} SE, {covered:.0%} cover", flush=True)


def cost_of_idle_columns():
    rng, ratios = np.random.default_rng(SEED), []
    for _ in range(RUNS):
        X, y, _ = cohort(idle_300_measurements, 200, rng)
        wide, narrow = (
            average_treatment_effect("auto", table, y)["std_error"].item()
            for table in (X, X[["x0", "age", "treatment"]])
        )
        ratios.append(wide / narrow)
    print(f"299 idle columns in 200 subjects multiply the standard error by {np.mean(ratios):.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    by_kind()
    by_question()
    cost_of_idle_columns()
