"""A study that ends in death, with each patient's true curves under both arms."""

import numpy as np
from scipy.special import expit
from sklearn.utils import Bunch

from .._typing import Floats
from ._event_study import Disease, Values, run_event_study
from ._study import Seed


def _draw_static(rng: np.random.Generator, n: int) -> Values:
    return {
        "age": rng.normal(68, 10, (n, 1)).round(),
        "diabetes": (rng.random((n, 1)) < 0.3).astype(float),
        "weight": rng.normal(80, 14, (n, 1)).round(),
    }


def _markers(latent: Floats, static: Values, given: Floats, t: Floats) -> Values:
    strain, worsening, pressure, fading = latent
    onset = given * -np.expm1(-3 * np.maximum(t, 0))
    untreated = 6.5 + 0.7 * strain + (0.1 + 0.1 * static["diabetes"] + 0.2 * worsening) * t
    return {
        "log_bnp": untreated - 1.3 * expit(2 * strain) * onset,
        "pressure": 125 + 15 * pressure + 3 * fading * t - 8 * onset,
    }


def _hazards(latent: Floats, state: Values, given: Floats, t: Floats) -> list[Floats]:
    decades, too_low = (state["age"] - 68) / 10, expit((108 - state["pressure"]) / 5)
    cardiac = 0.9 * (state["log_bnp"] - 6.5) + 0.25 * decades + 1.2 * too_low
    return [0.12 * np.exp(cardiac), 0.04 * np.exp(0.6 * decades + 0.5 * state["diabetes"])]


HEART_FAILURE = Disease(
    n_traits=4,
    draw_static=_draw_static,
    markers=_markers,
    noise={"log_bnp": 0.25, "pressure": 7.0},
    followed=["log_bnp", "pressure"],
    hazards=_hazards,
    indication=lambda seen: seen["log_bnp"] - 6.4 + (seen["pressure"] - 125) / 40,
)


def make_heart_failure(
    n_samples: int = 1000,
    *,
    confounding: float = 1.0,
    missing: float = 0.2,
    random_state: Seed = None,
) -> Bunch:
    """Simulate patients with heart failure, followed for up to four years or until they die.

    ``log_bnp``, a marker of the heart's strain, and blood ``pressure`` are measured at six
    irregular visits before the decision, and at up to six after it. The drug eases the strain
    where that is high, but lowers the pressure too, so it helps most patients and harms some.
    Cause 1 is cardiac death, and cause 2 any other. The disease is invented.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of patients.
    confounding : float, default=1.0
        How steeply the log odds of treatment rise with the measured strain and pressure.
        Zero is a randomised trial.
    missing : float, default=0.2
        The probability that a measurement is missing, in X and in y.
    random_state : int, Generator or None, default=None
        The seed. It gives the same patients whatever the other options are.

    Returns
    -------
    data : Bunch
        ``X`` has a ``treatment`` of 0 or 1, static columns and the history. ``y`` has ``event``,
        ``duration`` in years, and the later measurements. ``potential_incidence``, of shape
        (2, n_samples, 3, 49), is each patient's chance of being alive and of having died of each
        cause at the monthly ``times``, without and with treatment. ``propensity`` is their
        probability of treatment.

    Examples
    --------
    >>> from sklearn_causal.datasets import make_heart_failure
    >>> data = make_heart_failure(20, random_state=0)
    >>> untreated, treated = data.potential_incidence[:, :, 1, data.times.searchsorted(3)]
    >>> list(data.y.columns[:3]), (treated - untreated).shape
    (['event', 'duration', 'log_bnp@1'], (20,))
    """
    return run_event_study(HEART_FAILURE, n_samples, confounding, missing, random_state)
