"""Follow simulated subjects under both arms, and record them as a clinic would."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.special import expit
from sklearn.utils import Bunch

from .._layout import TIME, column_name
from .._typing import Floats
from .._underflow import allow_underflow
from .._validation import check_number

Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class Subjects:
    """Subjects who obey ``d state / dt = rate(t, state, treated)``, treatment starting at t = 0."""

    state: Floats  # (n_states, n), at the first scheduled visit
    rate: Callable[[Floats, Floats, bool], list[Floats]]
    indication: Floats  # log odds of treatment, for each unit of confounding


@dataclass(frozen=True)
class System:
    """A kind of subject, what is measured on them, and when."""

    draw: Callable[[np.random.Generator, int], Subjects]
    # Each variable's place in the state, and the origin and unit in which it is reported.
    variables: dict[str, tuple[int, float, float]]
    outcome: str
    history_times: Floats
    outcome_times: Floats


@allow_underflow
def _integrate(
    subjects: Subjects, state: Floats, start: float, times: Floats, treated: bool
) -> Floats:
    """Return the states, (n_states, n, n_visits), at each subject's own times."""

    # Each subject's time between two visits is rescaled to [0, 1], so one solve serves them all.
    def rate(clock: float, flat: Floats, begin: Floats, span: Floats) -> Floats:
        change = subjects.rate(begin + clock * span, flat.reshape(state.shape), treated)
        return (np.array(change) * span).ravel()

    path, flat, begin = [], state.ravel(), np.full(len(times), start)
    for end in times.T:
        step = solve_ivp(
            rate, (0, 1), flat, t_eval=[1], args=(begin, end - begin), rtol=1e-8, atol=1e-10
        )
        flat, begin = step.y[:, -1], end
        path.append(flat.reshape(state.shape))
    return np.stack(path, axis=-1)


def run_study(
    system: System,
    n_samples: int,
    confounding: float,
    noise: float,
    missing: float,
    irregular: bool,
    random_state: Seed,
) -> Bunch:
    """Simulate a cohort. One seed gives the same subjects, whatever the other options."""
    check_number("n_samples", n_samples, 1, integer=True)
    check_number("confounding", confounding, 0)
    check_number("noise", noise, 0)
    check_number("missing", missing, 0, 1)
    rng = np.random.default_rng(random_state)
    subjects = system.draw(rng, n_samples)
    propensity = expit(confounding * subjects.indication)
    treatment = (rng.random(n_samples) < propensity).astype(np.int64)

    past, future = system.history_times, system.outcome_times
    if irregular:
        past_times = np.sort(past[0] * rng.random((n_samples, len(past))))
        future_times = np.sort(future[-1] * (1 - rng.random((n_samples, len(future)))))
        past_visits, future_visits = np.arange(1.0 - len(past), 1), np.arange(1.0, len(future) + 1)
    else:
        past_times, future_times = np.tile(past, (n_samples, 1)), np.tile(future, (n_samples, 1))
        past_visits, future_visits = past, future

    until_zero = np.column_stack([past_times, np.zeros(n_samples)])
    history = _integrate(subjects, subjects.state, past[0], until_zero, treated=False)
    arms = [_integrate(subjects, history[..., -1], 0.0, future_times, arm) for arm in (False, True)]

    def read(path: Floats, variable: str) -> Floats:
        place, origin, unit = system.variables[variable]
        return (path[place] - origin) / unit

    def measure(values: Floats) -> Floats:
        noisy = values + noise * rng.standard_normal(values.shape)
        return np.where(rng.random(values.shape) < missing, np.nan, noisy)

    def table(variable: str, visits: Floats, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, columns=[column_name(variable, visit) for visit in visits])

    parts = [pd.DataFrame({"treatment": treatment})]
    for name in system.variables:
        parts.append(table(name, past_visits, measure(read(history[..., :-1], name))))
    if irregular:
        parts += [table(TIME, past_visits, past_times), table(TIME, future_visits, future_times)]
    outcomes = np.stack([read(path, system.outcome) for path in arms])
    factual = outcomes[treatment, np.arange(n_samples)]
    return Bunch(
        X=pd.concat(parts, axis=1),
        y=table(system.outcome, future_visits, measure(factual)),
        potential_outcomes=outcomes,
        propensity=propensity,
    )
