"""Two diseases whose treatment follows the patient. The equations are made up, not clinical."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit
from sklearn.utils import Bunch

from .._typing import Array, Floats
from ._clinic import Clinic, State, run_clinic
from ._study import Seed

_ARMS = np.array(["none", "tablets", "biologic"], dtype=object)


def _start_anaemia(rng: Generator, n: int) -> State:
    weight, own = rng.normal(75, 12, n).round(), rng.normal(9.3, 0.6, n)
    return {
        "weight": weight,
        "untreated": own,
        "sensitivity": 75 / weight * rng.lognormal(0, 0.25, n),
        "inflammation": rng.normal(0, 0.8, n),
        "young_cells": np.zeros(n),
        "hb": own + rng.normal(0, 0.5, n),
    }


def _move_anaemia(state: State, dose: Array, gap: Floats, effect: float, rng: Generator) -> State:
    inflammation, young, hb = (state[name] for name in ("inflammation", "young_cells", "hb"))
    step, dose = gap / 4, np.maximum(dose, 0)
    for _ in range(4):
        shocks = np.sqrt(step) * rng.standard_normal((2, len(hb)))
        inflammation = inflammation * (1 - step / 5) + 0.5 * shocks[0]
        made = 5 * effect * state["sensitivity"] * dose / (dose + 50) * expit(1.5 - inflammation)
        young = young + (made - young) * step / 0.7
        hb = hb + (state["untreated"] - 0.7 * inflammation + young - hb) * step / 2
        hb = hb + 0.15 * shocks[1]
    return state | {"inflammation": inflammation, "young_cells": young, "hb": hb}


def _expected_anaemia(state: State) -> Floats:
    return np.column_stack([6 * np.exp(state["inflammation"]), state["hb"]])


def _measure_anaemia(expected: Floats, rng: Generator) -> Floats:
    crp, hb = expected.T
    return np.column_stack([crp * rng.gamma(16, 1 / 16, len(hb)), rng.normal(hb, 0.3)])


def _care_anaemia(last: Floats, dose: Any, confounding: float, rng: Generator) -> Array:
    need = 14 * (10.5 - last[:, 1]) + 7 * np.log(last[:, 0] / 6)
    wanted = 15 + 0.5 * (20 if dose is None else dose) + confounding * need
    return np.clip(5 * np.round(rng.normal(wanted, 14) / 5), 0, 120) + 0.0


def _dropout_anaemia(last: Floats) -> Floats:
    return expit(-3.2 + 0.7 * (10 - last[:, 1]))


def _start_arthritis(rng: Generator, n: int) -> State:
    smoker = rng.random(n) < 0.3
    usual = 0.4 * smoker + rng.normal(0, 0.4, n)
    return {
        "smoker": np.where(smoker, "yes", "no"),
        "usual": usual,
        "activity": usual + rng.normal(0, 0.6, n),
        "relief": np.zeros(n),
        "resistance": np.zeros(n),
        "damage": rng.gamma(9, 2, n),
    }


def _move_arthritis(state: State, arm: Array, gap: Floats, effect: float, rng: Generator) -> State:
    n, biologic = len(arm), arm == "biologic"
    attack = (rng.random(n) < 0.1) * rng.exponential(0.7, n)
    activity = state["usual"] + 0.75 * (state["activity"] - state["usual"]) + attack
    activity = np.minimum(activity + rng.normal(-0.07, 0.25, n), 3)
    resistance = np.where(biologic, 0.15 + 0.85 * state["resistance"], 0.7 * state["resistance"])
    strength = 0.5 * (arm == "tablets") + 1.3 * biologic * (1 - resistance)
    relief = 0.3 * state["relief"] + 0.7 * effect * strength
    damage = state["damage"] + np.exp(activity - relief) * rng.gamma(8, 1 / 8, n)
    moved = {"activity": activity, "relief": relief, "resistance": resistance, "damage": damage}
    return state | moved


def _expected_arthritis(state: State) -> Floats:
    felt = state["activity"] - state["relief"]
    crp, stiff, swollen = 12 * np.exp(felt), expit(2 * felt), 4 * np.exp(0.7 * felt)
    return np.column_stack([crp, state["damage"], stiff, swollen])


def _measure_arthritis(expected: Floats, rng: Generator) -> Floats:
    crp, damage, stiff, swollen = expected.T
    crp, stiff = crp * rng.gamma(10, 0.1, len(crp)), rng.random(len(crp)) < stiff
    return np.column_stack([crp, rng.normal(damage, 0.7), stiff, rng.poisson(swollen)])


def _care_arthritis(last: Floats, arm: Any, confounding: float, rng: Generator) -> Array:
    need = np.log(last[:, 0] / 10) + 0.12 * (last[:, 3] - 4) + 0.3 * (last[:, 2] - 0.5)
    habit = 0 if arm is None else 1.2 * (arm[:, None] == _ARMS)
    appeal = confounding * np.outer(np.tanh(need), [-1.8, 0, 1.8]) + habit
    return _ARMS[np.argmax(appeal + rng.gumbel(size=appeal.shape), axis=1)]


def _dropout_arthritis(last: Floats) -> Floats:
    return expit(-3.4 + 0.6 * np.log(last[:, 0] / 10))


ANAEMIA = Clinic(
    variables=["crp", "hb"],
    static=["weight"],
    n_before=2,
    irregular=True,
    start=_start_anaemia,
    move=_move_anaemia,
    expected=_expected_anaemia,
    measure=_measure_anaemia,
    care=_care_anaemia,
    dropout=_dropout_anaemia,
)
ARTHRITIS = Clinic(
    variables=["crp", "damage", "stiff", "swollen"],
    static=["smoker"],
    n_before=1,
    irregular=False,
    start=_start_arthritis,
    move=_move_arthritis,
    expected=_expected_arthritis,
    measure=_measure_arthritis,
    care=_care_arthritis,
    dropout=_dropout_arthritis,
)


def make_anaemia(
    n_samples: int = 1000,
    *,
    n_visits: int = 6,
    confounding: float = 1.0,
    effect: float = 1.0,
    missing: float = 0.1,
    dropout: bool = True,
    random_state: Seed = None,
) -> Bunch:
    """Simulate patients with anaemia, whose dose is adjusted at irregular, monthly visits.

    A dose from 0 to 120 raises haemoglobin, ``hb``, over the next months. Inflammation, seen as
    ``crp``, lowers it and blunts the drug. Clinicians give more when ``hb`` is low or ``crp`` is
    high, so the patients on the highest doses do worst.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of patients.
    n_visits : int, default=6
        The visits after time zero.
    confounding : float, default=1.0
        How closely the treatment follows the measurements. 0 is a randomised trial.
    effect : float, default=1.0
        The strength of the treatment. At 0 it does nothing.
    missing : float, default=0.1
        The chance that a measurement is skipped.
    dropout : bool, default=True
        Whether patients leave, the sickest most often.
    random_state : int, Generator or None, default=None
        An int gives the same cohort each time.

    Returns
    -------
    data : Bunch
        ``X`` and ``y`` are tables for :class:`~sklearn_causal.ScheduleRegressor`.
        ``true_outcomes(treatment, n_paths=200)`` takes any plan that it does, and returns each
        patient's expected outcomes, shaped like y. It averages simulated futures from their true
        state at time zero, with nobody leaving.

    Examples
    --------
    >>> from sklearn_causal.datasets import make_anaemia
    >>> data = make_anaemia(100, random_state=0)
    >>> data.y.columns[-2:].tolist()
    ['crp@6', 'hb@6']
    >>> gain = data.true_outcomes(lambda now: 40 * (now["hb"] < 11)) - data.true_outcomes(0)
    >>> bool(gain[:, -1].mean() > 1)
    True
    """
    options = n_visits, confounding, effect, missing, dropout, random_state
    return run_clinic(ANAEMIA, n_samples, *options)


def make_arthritis(
    n_samples: int = 1000,
    *,
    n_visits: int = 6,
    confounding: float = 1.0,
    effect: float = 1.0,
    missing: float = 0.1,
    dropout: bool = True,
    random_state: Seed = None,
) -> Bunch:
    """Simulate patients with arthritis, who switch between three treatments at regular visits.

    The disease flares and settles, and adds to joint ``damage`` while it is active. Its signs are
    a skewed ``crp``, a count of ``swollen`` joints and a yes/no ``stiff``. The worse they are, the
    more "none" gives way to "tablets" and to "biologic", which is strongest but wears off.

    Parameters
    ----------
    n_samples, n_visits : int
        As in :func:`make_anaemia`.
    confounding, effect, missing : float
        Likewise.
    dropout : bool, default=True
        Whether patients leave, the sickest most often.
    random_state : int, Generator or None, default=None
        An int gives the same cohort each time.

    Returns
    -------
    data : Bunch
        With ``X``, ``y`` and ``true_outcomes``, as in :func:`make_anaemia`.

    Examples
    --------
    >>> from sklearn_causal.datasets import make_arthritis
    >>> data = make_arthritis(100, random_state=0)
    >>> data.true_outcomes({0: "biologic", 3: "tablets"}).shape
    (100, 24)
    """
    options = n_visits, confounding, effect, missing, dropout, random_state
    return run_clinic(ARTHRITIS, n_samples, *options)
