"""How often ScheduleRegressor's effects lie as near the truth as their standard deviations say.

Usage: python benchmarks/schedules_std.py
"""

import warnings

import numpy as np
import pandas as pd
from schedules_truth import TASKS, test_set
from scipy.special import expit

from sklearn_causal import ScheduleRegressor


def pressure(n, seed, effect, confounding):
    """Blood pressure drifts around a patient's own level, and the drug follows its readings."""
    rng = np.random.default_rng(seed)
    own = rng.normal(140, 10, n)
    level, table, on = own, {}, np.full(n, 0.5)
    for visit in range(5):
        table[f"bp@{visit}"] = reading = rng.normal(level, 3)
        odds = confounding * ((reading - 140) / 12 + 1.6 * (on - 0.5))
        table[f"treatment@{visit}"] = on = rng.binomial(1, expit(odds))
        level = rng.normal(own + 0.7 * (level - own) - 5 * effect * on, 5)
    table, later = pd.DataFrame(table), [f"bp@{visit}" for visit in range(1, 5)]
    return table.drop(columns=[*later, "treatment@4"]), table[later]


def report(name, effect, cohorts, X, columns, plans, truth):
    """Compare the other plans with the first, at the visits after they part."""
    errors, stds = [], []
    for cohort in cohorts:
        model = ScheduleRegressor(random_state=0).fit(*cohort)
        for plan, true in zip(plans[1:], truth, strict=True):
            mean, std = model.predict_effect(X, treatment=plan, baseline=plans[0], return_std=True)
            errors.append(mean[:, columns] - effect * true)
            stds.append(std[:, columns])
    error, std = (np.array(part)[np.array(stds) > 1e-7] for part in (errors, stds))
    z = 1.645 if effect else 1.96
    print(
        f"{name}, effect={effect}: {np.mean(np.abs(error) < z * std):.1%} within {z} std;",
        f"RMSE {np.sqrt(np.mean(error**2)):.2f}, std {np.sqrt(np.mean(std**2)):.2f}",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    X, truth = pressure(50, 0, 0, 1)[0], [-5 * np.cumsum(0.7 ** np.arange(4))]
    for name, effect, confounding in [("randomised", 0, 0), ("pressure", 0, 1), ("pressure", 1, 1)]:
        cohorts = (pressure(500, seed, effect, confounding) for seed in range(20, 30))
        report(name, effect, cohorts, X, slice(None), [0, 1], truth)
    for name, task in TASKS.items():
        X, columns, true = test_set(task)
        every = task.schedules | task.rules
        keys = [*list(task.schedules)[:3], next(iter(task.rules))]
        truth = [(true[key] - true[keys[0]])[:50] for key in keys[1:]]
        for effect, n in [(0, 400), (1, 1000)]:
            cohorts = (task.cohort(n, seed, effect) for seed in range(20, 23))
            new = X[:50] if effect else task.cohort(50, 99, effect).X
            pairs = ((data.X, data.y) for data in cohorts)
            report(name, effect, pairs, new, columns, [every[key] for key in keys], truth)
