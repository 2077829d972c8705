"""Tumour growth under chemotherapy and radiotherapy, the field's benchmark for schedules.

The model is that of Geng et al. (2017), and the protocol that of Melnychuk et al. (2022), "Causal
Transformer": 10,000 courses of up to 60 days to learn from, and the error in percent of 1,150 cm3.
As in their code, each test patient is treated according to another patient's tumour.

Usage: python benchmarks/schedules_tumour.py [gamma ...]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from sklearn_causal import ScheduleRegressor

SEED = 100  # the settings were chosen on other cohorts
DAYS, FATAL, CAPACITY = 59, np.pi * 13**3 / 6, np.pi * 30**3 / 6
# For each stage: its cases, and the centre, spread and ceiling of the diameter's lognormal.
CASES = np.array([1432, 128, 1306, 7248, 12840])
CENTRE, SPREAD = np.array([1.72, 1.96, 1.91, 2.76, 3.86]), np.array([4.7, 1.63, 9.4, 6.87, 8.82])
CEILING = np.array([5, 13, 13, 13, 13])


def sensitivities(kind, rng):
    """Return the rates of growth and of each treatment's kill, a row for each patient."""
    growth, other = rng.standard_normal((2, 4 * len(kind) + 100))
    radio = 0.0398 + 0.168 * (0.87 * growth + np.sqrt(1 - 0.87**2) * other)
    growth = 7e-5 + 7.23e-3 * growth
    kept = np.flatnonzero((growth > 0) & (radio > 0))[: len(kind)]
    chemo = rng.normal(np.where(kind == 3, 0.0308, 0.028), 0.0007)
    return np.column_stack([growth[kept], chemo, radio[kept] + 0.00398 * (kind == 1)])


def pressures(volume, drug, radio):
    """Return what each rate multiplies. Radiation is 2 Gy, with an alpha / beta of 10."""
    return np.stack([np.log(CAPACITY / np.maximum(volume, 1e-9)), -drug, -2.4 * radio], axis=-1)


def courses(n, gamma, rng, given=None):
    """Follow patients until death or cure; unless ``given``, treat by the recent diameter."""
    stage, kind = rng.choice(5, n, p=CASES / CASES.sum()), rng.integers(1, 4, n)
    ends = [(np.log(end) - CENTRE[stage]) / SPREAD[stage] for end in (0.3, CEILING[stage])]
    diameter = np.exp(stats.truncnorm.rvs(*ends, CENTRE[stage], SPREAD[stage], random_state=rng))
    rates, decide = sensitivities(kind, rng), given is None
    volume, drug = np.full((n, DAYS + 1), np.nan), np.zeros((n, DAYS + 1))
    volume[:, 0], going = np.pi * diameter**3 / 6, np.ones(n, bool)
    given = np.zeros((n, DAYS, 2)) if decide else given
    for day in range(DAYS):
        if decide and day:
            # A course that is over counts as no tumour, for the test patient who is treated by it.
            recent = np.nan_to_num(volume[:, max(day - 15, 0) : day])
            recent = np.cbrt(6 * recent / np.pi).mean(1, keepdims=True)
            given[:, day] = rng.random((n, 2)) < expit(gamma * (recent / 13 - 0.5))
        drug[:, day + 1] = drug[:, day] / 2 + 5 * given[:, day, 0]
        push = rates * pressures(volume[:, day], drug[:, day + 1], given[:, day, 1])
        grown = np.clip(volume[:, day] * (1 + push.sum(1) + rng.normal(0, 0.01, n)), 0, FATAL)
        cured = rng.random(n) < np.exp(-5.8e8 * grown)
        volume[going, day + 1] = np.where(cured, 0, grown)[going]
        going &= ~cured & (grown < FATAL)
    return {"kind": kind, "volume": volume, "given": given, "drug": drug, "rates": rates}


def tables(kind, volume, given):
    X = {"kind": pd.Categorical(kind, [1, 2, 3]), "volume@0": volume[:, 0]}
    for day in range(DAYS):
        X[f"chemo@{day}"], X[f"radio@{day}"] = given[:, day].T
    y = pd.DataFrame(volume[:, 1:], columns=[f"volume@{day + 1}" for day in range(DAYS)])
    return pd.DataFrame(X), y


def grow(volume, drug, plan, rates, noise=0):
    for day in range(plan.shape[-2]):
        drug = drug / 2 + 5 * plan[..., day, 0]
        push = np.sum(rates * pressures(*np.broadcast_arrays(volume, drug, plan[..., day, 1])), -1)
        volume = np.maximum(volume * (1 + push + (noise[day] if np.ndim(noise) else 0)), 0)
    return volume


def best_possible(test, patient, day, plan, rng):
    """Forecast with the true equations, and rates inferred from the course so far."""
    priors, result = {k: sensitivities(np.full(4000, k), rng) for k in (1, 2, 3)}, []
    for i, t, own in zip(patient, day, plan, strict=True):
        volume, rates = test["volume"][i, : t + 1], priors[test["kind"][i]]
        push = pressures(volume[:-1], test["drug"][i, 1 : t + 1], test["given"][i, :t, 1])
        misfit = np.sum((volume[1:] / volume[:-1] - 1 - rates @ push.T) ** 2, axis=1) / 0.01**2
        ends = grow(volume[-1], test["drug"][i, t], own, rates)
        result.append(np.average(ends, weights=np.exp((misfit.min() - misfit) / 2)))
    return np.minimum(result, FATAL)


def questions(gamma, steps, rng, size):
    """Sample what-if questions, the large tumours most often, since they make the error."""
    others = courses(10_000, gamma, rng)["given"]
    others[:, 0] = rng.random((10_000, 2)) < 0.5
    test = courses(10_000, gamma, rng, others)
    patient, day = np.nonzero(~np.isnan(test["volume"][:, 1 : DAYS + 2 - steps]))
    chance = (test["volume"][patient, day] + 1) ** 1.5
    asked = rng.choice(len(day), size, p=chance / chance.sum())
    patient, day, weight = patient[asked], day[asked], chance.mean() / chance[asked]
    plan = np.zeros((size, steps, 2))
    if steps == 1:  # any of the four options
        plan[:, 0] = rng.integers(2, size=(size, 2))
    else:  # that day's treatment, and then one dose of one treatment on one of five days
        plan[:, 0] = test["given"][patient, day]
        plan[np.arange(size), rng.integers(1, steps, size), rng.integers(2, size=size)] = 1
    now = test["volume"][patient, day], test["drug"][patient, day]
    truth = grow(*now, plan, test["rates"][patient], rng.normal(0, 0.01, (steps, size)))
    return test, patient, day, plan, truth, weight


def errors(model, gamma, steps, size=600):
    """Return the RMSE of no change, of the model, and of the best possible forecast."""
    rng = np.random.default_rng([gamma, steps])
    test, patient, day, plan, truth, weight = questions(gamma, steps, rng, size)
    days, rows = np.arange(DAYS + 1), np.arange(size)
    given = test["given"][patient]
    given[rows[:, None], day[:, None] + np.arange(steps)] = plan
    known = np.where(days <= day[:, None], test["volume"][patient], np.nan)
    X, observed = tables(test["kind"][patient], known, given)
    # The first day ahead needs no simulated paths.
    model.set_params(n_paths=1 if steps == 1 else ScheduleRegressor().n_paths)
    ours = model.predict(X, observed=observed)[rows, day + steps - 1]
    found = known[rows, day], ours, best_possible(test, patient, day, plan, rng)
    return [100 * np.sqrt(np.mean(weight * (one - truth) ** 2)) / FATAL for one in found]


def fit(gamma, n=10_000, **params):
    train = courses(n, gamma, np.random.default_rng([gamma, SEED]))
    model = ScheduleRegressor(treatment_column=["chemo", "radio"], random_state=0, **params)
    X, y = tables(train["kind"], train["volume"], train["given"])
    start = time.process_time()
    return model.fit(X, y), time.process_time() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for gamma in map(int, sys.argv[1:] or range(5)):
        model, seconds = fit(gamma)
        for steps in (1, 6):
            same, ours, floor = errors(model, gamma, steps)
            print(
                f"gamma {gamma}, {steps} ahead: no change {same:.2f}, ours {ours:.3f}, floor "
                f"{floor:.3f}, ratio {ours / floor:.3f}; fit {seconds:.0f} s",
                flush=True,
            )
