"""Follow simulated patients whose treatment is adjusted at each visit, or under any plan."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.utils import Bunch

from .._layout import TIME, column_name
from .._schedule import carried, fit_timetable, read_plan, read_records
from .._typing import Array, Floats
from .._underflow import allow_underflow
from .._validation import check_number
from ._study import Seed

State = dict[str, Array]  # what is true of each patient, measured or not


@dataclass(frozen=True)
class Clinic:
    """A disease and its usual care. Measurements are (n, variables), in the variables' order."""

    variables: list[str]  # sorted
    static: list[str]  # the entries of the state that X shows
    n_before: int  # visits before visit 0
    irregular: bool
    start: Callable[[Generator, int], State]
    # (state, treatment, months, effect, rng) to the state that many months later
    move: Callable[[State, Array, Floats, float, Generator], State]
    expected: Callable[[State], Floats]
    measure: Callable[[Floats, Generator], Floats]  # from the expected measurements
    # (last measurements, treatment in force or None, confounding, rng) to the next treatment
    care: Callable[[Floats, Any, float, Generator], Array]
    dropout: Callable[[Floats], Floats]  # the chance of not coming back, by the last measurements


def _measured(clinic: Clinic, state: State, missing: float, rng: Generator) -> Floats:
    values = clinic.measure(clinic.expected(state), rng)
    return np.where(rng.random(values.shape) < missing, np.nan, values)


@allow_underflow
def _true_outcomes(
    clinic: Clinic,
    X: pd.DataFrame,
    y: pd.DataFrame,
    state: State,
    effect: float,
    missing: float,
    treatment: Any = None,
    *,
    n_paths: int = 200,
) -> Floats:
    """Average each patient's futures under a plan, from their true state at time zero."""
    check_number("n_paths", n_paths, 1, integer=True)
    timetable = fit_timetable(X, y, y)
    records, (drug,) = read_records(timetable, X), timetable.drugs
    plan, rng = read_plan(treatment, timetable, records), np.random.default_rng(0)
    rows, zero = np.repeat(np.arange(len(X)), n_paths), timetable.zero
    state = {name: values[rows] for name, values in state.items()}
    last, codes = carried(records.values)[rows, zero], records.given[rows, zero - 1]
    means = np.empty(records.values.shape)
    for j in timetable.decisions:
        codes, gap = plan.choose(j, rows, last, codes), np.diff(records.times)[rows, j]
        state = clinic.move(state, drug.decode(codes[:, 0]), gap, effect, rng)
        seen = _measured(clinic, state, missing, rng)
        last = np.where(np.isnan(seen), last, seen)
        means[:, j + 1] = clinic.expected(state).reshape(len(X), n_paths, -1).mean(1)
    return means[:, timetable.y_visit, timetable.y_variable]


@allow_underflow
def run_clinic(
    clinic: Clinic,
    n_samples: int,
    n_visits: int,
    confounding: float,
    effect: float,
    missing: float,
    dropout: bool,
    random_state: Seed,
) -> Bunch:
    """Simulate a cohort under usual care."""
    check_number("n_samples", n_samples, 1, integer=True)
    check_number("n_visits", n_visits, 1, integer=True)
    check_number("confounding", confounding, 0)
    check_number("effect", effect, 0)
    check_number("missing", missing, 0, 0.9)
    rng, visits = np.random.default_rng(random_state), range(-clinic.n_before, n_visits + 1)
    state = clinic.start(rng, n_samples)
    shape = n_samples, len(visits)
    gaps = rng.uniform(0.5, 1.5, shape) if clinic.irregular else np.ones(shape)
    times = gaps.cumsum(1) - gaps.cumsum(1)[:, [clinic.n_before]]
    X = {name: state[name] for name in clinic.static}
    y: dict[str, Array] = {}
    last, given, present = _measured(clinic, state, 0, rng), None, np.ones(n_samples, dtype=bool)
    for j, visit in enumerate(visits):
        seen = _measured(clinic, state, missing, rng) if j else last
        last = np.where(np.isnan(seen), last, seen)
        for name, column in zip(clinic.variables, seen.T, strict=True):
            (y if visit > 0 else X)[column_name(name, visit)] = np.where(present, column, np.nan)
        if clinic.irregular:
            X[column_name(TIME, visit)] = times[:, j]
        if visit == 0:
            at_zero = state
        if visit < n_visits:
            given = clinic.care(last, given, confounding, rng)
            X[column_name("treatment", visit)] = pd.Series(given).where(present).to_numpy()
            leaves = rng.random(n_samples) < clinic.dropout(last)
            present = present & ~(leaves & dropout & (visit >= 0))
            state = clinic.move(state, given, gaps[:, j + 1], effect, rng)
    own = pd.DataFrame(X), pd.DataFrame(y)  # which a user's edits to the tables must not reach
    truth = partial(_true_outcomes, clinic, *own, at_zero, effect, missing)
    return Bunch(X=pd.DataFrame(X), y=pd.DataFrame(y), true_outcomes=truth)
