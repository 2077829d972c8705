"""Three clinics, their plans, and the best forecast that a patient's record allows.

A particle filter on the true equations finds each patient's hidden state at time zero, and the
simulator goes on from there under the plan. So a perfect method would have no error.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit

from sklearn_causal._schedule import fit_timetable, read_records
from sklearn_causal.datasets._clinic import Clinic, _true_outcomes, run_clinic
from sklearn_causal.datasets._diseases import ANAEMIA, ARTHRITIS


def start_diabetes(rng, n):
    years = rng.gamma(4, 2, n)
    usual = rng.normal(8.8 + 0.05 * years, 0.6)
    return {
        "years": years,
        "usual": usual,
        "drive": usual + rng.normal(0, 1.3, n),
        "potency": rng.uniform(1.2, 3.0, n),
        "fall": np.zeros(n),
        "ageing": rng.normal(0.1, 0.08, n),
        "nerve": rng.normal(52 - 0.4 * years, 4),
    }


def move_diabetes(state, units, gap, effect, rng):
    """Insulin lowers glucose within weeks, and high glucose slows the nerves for good."""
    kept, shocks = np.exp(-gap / 6), rng.standard_normal((2, len(gap)))
    drive = state["usual"] + kept * (state["drive"] - state["usual"])
    drive = drive + 1.3 * np.sqrt(1 - kept**2) * shocks[0]
    aim = state["potency"] * np.tanh(units / 20)
    fall = aim + (state["fall"] - aim) * np.exp(-3 * gap)
    felt = (drive + state["drive"]) / 2 - effect * (0.7 * fall + 0.3 * state["fall"])
    harm = state["ageing"] + 0.12 * np.maximum(felt - 6.5, 0) ** 1.4
    nerve = state["nerve"] - gap * harm + 0.15 * np.sqrt(gap) * shocks[1]
    return state | {"drive": drive, "fall": fall, "nerve": nerve}


def care_diabetes(last, units, confounding, rng):
    wanted = 0.6 * (0 if units is None else units) + 4 + 5 * confounding * (last[:, 0] - 7.8)
    return np.clip(rng.normal(wanted, 5), 0, 50)


# Here the drug acts only through a noisy confounder, and the dose follows that closely. With
# effect=0 it still lowers the measured glucose, but the nerves gain nothing.
DIABETES = Clinic(
    variables=["glucose", "nerve"],
    static=["years"],
    n_before=3,
    irregular=True,
    start=start_diabetes,
    move=move_diabetes,
    expected=lambda state: np.column_stack([state["drive"] - state["fall"], state["nerve"]]),
    measure=lambda expected, rng: rng.normal(expected, [0.45, 0.6]),
    care=care_diabetes,
    dropout=lambda last: expit(-3.2 + 0.3 * (last[:, 0] - 8)),
)


class Task(NamedTuple):
    clinic: Clinic
    outcome: str
    missing: float
    log_density: object  # of each measurement, given its expected value
    schedules: dict  # the first is the baseline, and the second the main contrast
    rules: dict

    def cohort(self, n, seed, effect=1.0, confounding=1.0, n_visits=6):
        return run_clinic(self.clinic, n, n_visits, confounding, effect, self.missing, True, seed)


TASKS = {
    "anaemia": Task(
        ANAEMIA,
        "hb",
        0.1,
        lambda y, m: [
            stats.gamma.logpdf(y[0], 16, 0, m[0] / 16),
            stats.norm.logpdf(y[1], m[1], 0.3),
        ],
        {
            "none": 0,
            "always": 40,
            "late": [[0, 0, 0, 60, 60, 60]],
            "taper": [[60, 50, 40, 30, 20, 10]],
        },
        {
            "below 10.5": lambda now: 50 * (now["hb"] < 10.5),
            "titrate": lambda now: np.clip(now["treatment"] + 15 * (11 - now["hb"]), 0, 100),
        },
    ),
    "arthritis": Task(
        ARTHRITIS,
        "damage",
        0.1,
        lambda y, m: [
            stats.gamma.logpdf(y[0], 10, 0, m[0] / 10),
            stats.norm.logpdf(y[1], m[1], 0.7),
            np.log(1 - np.abs(y[2] - m[2]) + 1e-300),
            stats.poisson.logpmf(y[3], m[3]),
        ],
        {
            "none": "none",
            "always": "biologic",
            "tablets": "tablets",
            "late": {0: "none", 3: "biologic"},
        },
        {"above 12": lambda now: np.where(now["crp"] > 12, "biologic", "none")},
    ),
    "diabetes": Task(
        DIABETES,
        "nerve",
        0.2,
        lambda y, m: [stats.norm.logpdf(y[0], m[0], 0.45), stats.norm.logpdf(y[1], m[1], 0.6)],
        {
            "none": 0,
            "always": 20,
            "late": [[0, 0, 0, 25, 25, 25]],
            "taper": [[25, 20, 15, 10, 5, 0]],
        },
        {
            "above 8": lambda now: 20 * (now["glucose"] > 8),
            "titrate": lambda now: np.clip(now["treatment"] + 4 * (now["glucose"] - 7.5), 0, 45),
        },
    ),
}


def hidden_states(task, X, records, timetable, effect, particles, kept, rng):
    """Return ``kept`` draws of the state at time zero, for the one patient in X."""
    clinic, (drug,) = task.clinic, timetable.drugs
    state, (name,) = clinic.start(rng, 20 * particles), clinic.static
    own = X[name].iloc[0]
    unlike = state[name] != own if isinstance(own, str) else np.abs(state[name] - own)
    chosen = np.argpartition(unlike, particles)[:particles]
    for j in range(timetable.zero + 1):
        state = {name: values[chosen] for name, values in state.items()}
        if j:
            given = np.full(particles, drug.decode(records.given[0, j - 1])[0])
            gap = np.full(particles, records.times[0, j] - records.times[0, j - 1])
            state = clinic.move(state, given, gap, effect, rng)
        fit = np.nansum(task.log_density(records.values[0, j], clinic.expected(state).T), axis=0)
        weight = np.exp(fit - fit.max())
        chosen = rng.choice(particles, particles, p=weight / weight.sum())
    return {name: values[chosen[:kept]] for name, values in state.items()}


def test_set(task, n=150, effect=1.0, particles=10_000, kept=600):
    """Return new patients, and by plan their expected outcome at each visit, given their record."""
    data, rng = task.cohort(n, 12345, effect), np.random.default_rng(0)
    timetable = fit_timetable(data.X, data.y, data.y)
    records = read_records(timetable, data.X)
    states = [
        hidden_states(
            task, data.X[i : i + 1], records.take([i]), timetable, effect, particles, kept, rng
        )
        for i in range(n)
    ]
    state = {name: np.concatenate([one[name] for one in states]) for name in states[0]}
    X, y = (table.iloc[np.repeat(np.arange(n), kept)] for table in (data.X, data.y))
    columns, truth = data.y.columns.str.startswith(task.outcome), {}
    for name, plan in (task.schedules | task.rules).items():
        paths = _true_outcomes(task.clinic, X, y, state, effect, task.missing, plan, n_paths=1)
        truth[name] = paths[:, columns].reshape(n, kept, -1).mean(1)
    return data.X, columns, truth


def errors(task, truth, found):
    """Return the RMSE of outcomes and of effects, and the bias of the main contrast at the end."""
    base, main, *_ = task.schedules
    miss = {name: found[name] - truth[name] for name in found}

    def rmse(names, less=0):
        return np.sqrt(np.mean([(miss[name] - less) ** 2 for name in names]))

    return {
        "outcome": rmse(task.schedules),
        "schedules": rmse(list(task.schedules)[1:], miss[base]),
        "rules": rmse(task.rules, miss[base]) if set(task.rules) <= set(found) else np.nan,
        "bias": np.mean((miss[main] - miss[base])[:, -1]),
    }
