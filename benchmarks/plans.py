"""Do the intervals for two treatment plans cover the truth?

Usage: OMP_NUM_THREADS=1 python benchmarks/plans.py [--repeats N] [--only NAME ...]

The constants of ``inspection/_plans`` were set on seeds below 1000.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from sklearn_causal.datasets._clinic import Clinic, run_clinic
from sklearn_causal.inspection import average_treatment_effect


def start_shock(rng, n):
    age = rng.normal(65, 12, n)
    return {
        "age": age,
        "strain": rng.normal(0, 0.8, n),
        "salt": rng.normal(0, 1, n),
        "injury": 10 + 0.05 * age + rng.normal(0, 1.5, n),
    }


def move_shock(state, drug, gap, effect, rng):
    """Injury grows when sodium is off to either side, most of all if lactate is high too."""
    strain, salt, noise = state["strain"], state["salt"], rng.standard_normal((3, len(drug)))
    harm = np.minimum(salt**2, 4) * (0.4 + 1.2 * expit(4 * strain)) + 0.4 * np.exp(strain)
    return state | {
        "injury": state["injury"] + harm * (1 - 0.4 * effect * drug) + 0.5 * noise[0],
        "strain": 0.7 * strain - 0.4 * effect * drug + 0.55 * noise[1],
        "salt": 0.7 * salt + 0.7 * noise[2],
    }


def care_shock(last, drug, confounding, rng):
    off, high = np.abs(last[:, 2] - 140) > 4, last[:, 1] > 2
    need = 1.0 * off + 0.8 * high + 1.0 * off * high - 1
    habit = 0 if drug is None else 1.6 * (drug - 0.5)
    return 1.0 * (rng.random(len(last)) < expit(confounding * need + habit))


SHOCK = Clinic(
    variables=["injury", "lactate", "sodium"],
    static=["age"],
    n_before=0,
    irregular=False,
    start=start_shock,
    move=move_shock,
    expected=lambda s: np.column_stack([s["injury"], 2 * np.exp(s["strain"]), 140 + 4 * s["salt"]]),
    measure=lambda mean, rng: mean + [0.5, 0, 0.5] * rng.standard_normal(mean.shape),
    care=care_shock,
    dropout=lambda last: expit(-3 + 1.5 * (last[:, 1] > 3) + 0.15 * (last[:, 0] - 15)),
)


def move_asthma(state, drug, gap, effect, rng):
    """Attacks follow inflammation, which an inhaler lowers slowly."""
    aim = state["usual"] - 1.2 * effect * drug
    level = state["level"] + 0.3 * (aim - state["level"]) + rng.normal(0, 0.5, len(drug))
    return state | {"level": level}


def start_asthma(rng, n):
    smoker = 1.0 * (rng.random(n) < 0.3)
    usual = 0.6 * smoker + rng.normal(0, 0.6, n)
    return {"smoker": smoker, "usual": usual, "level": usual + rng.normal(0, 0.7, n)}


def care_asthma(last, drug, confounding, rng):
    need = 1.2 * last[:, 0] + np.log(last[:, 1] / 25) / 0.6
    habit = 0 if drug is None else 5.5 * (drug - 0.55)
    return 1.0 * (rng.random(len(last)) < expit(0.6 * confounding * need + habit))


ASTHMA = Clinic(
    variables=["attack", "feno"],
    static=["smoker"],
    n_before=1,
    irregular=True,
    start=start_asthma,
    move=move_asthma,
    expected=lambda s: np.column_stack(
        [expit(1.2 * s["level"] - 1.8), 25 * np.exp(0.6 * s["level"])]
    ),
    measure=lambda mean, rng: np.column_stack(
        [rng.random(len(mean)) < mean[:, 0], mean[:, 1] * rng.gamma(25, 1 / 25, len(mean))]
    ),
    care=care_asthma,
    dropout=lambda last: expit(-3.8 + 1.2 * last[:, 0]),
)


def cohort(clinic, n, *, n_visits, confounding=1.0, effect=1.0, random_state):
    return run_clinic(clinic, n, n_visits, confounding, effect, 0.1, True, random_state)


def high_lactate(now):
    return 1.0 * (now["lactate"] > 2)


# The simulator, the two plans, and the outcome that is scored at every visit.
DESIGNS = {
    "shock": (partial(cohort, SHOCK, n_visits=3), 1, 0, "injury"),
    "shock, useless drug": (
        partial(cohort, SHOCK, n_visits=3, effect=0),
        high_lactate,
        0,
        "injury",
    ),
    "shock, poor overlap": (partial(cohort, SHOCK, n_visits=4, confounding=1.5), 1, 0, "injury"),
    "asthma": (partial(cohort, ASTHMA, n_visits=12), 1, 0, "attack"),
}


def true_effects(simulate, treatment, baseline):
    data = simulate(100_000, random_state=0)
    effects = data.true_outcomes(treatment, n_paths=2) - data.true_outcomes(baseline, n_paths=2)
    return pd.Series(effects.mean(axis=0), data.y.columns)


def measure(design, seeds, n=1000):
    simulate, treatment, baseline, outcome = design
    truth, tables, start = true_effects(*design[:3]), [], time.process_time()
    for seed in seeds:
        data = simulate(n, random_state=seed)
        try:
            table = average_treatment_effect(
                "auto", data.X, data.y, treatment=treatment, baseline=baseline
            )
        except ValueError as error:
            if "overlap" not in str(error):
                raise
            continue
        tables.append(table.assign(truth=truth))
    rows = pd.concat(tables).dropna(subset="effect")
    rows["covers"] = rows["truth"].between(rows["lower"], rows["upper"])
    last = rows.loc[[rows.index[rows["outcome"] == outcome][-1]]]
    return {
        "answered": len(tables),
        "truth": last["truth"].mean(),
        "bias": (last["effect"] - last["truth"]).mean(),
        "spread": last["effect"].std(),
        "std_error": last["std_error"].mean(),
        "effective_n": last[["effective_n_treatment", "effective_n_baseline"]].min(axis=1).mean(),
        "covers": last["covers"].mean(),
        "covers, all rows": rows["covers"].mean(),
        "seconds": (time.process_time() - start) / len(seeds),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=DESIGNS, default=DESIGNS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    for name in options.only:
        print(name, pd.Series(measure(DESIGNS[name], seeds)).round(3).to_dict(), flush=True)
