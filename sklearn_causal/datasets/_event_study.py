"""Follow simulated patients until an event, and record them as a clinic would."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import Bunch

from .._events import DURATION, EVENT, incidence
from .._layout import TIME, column_name
from .._typing import Floats
from .._underflow import allow_underflow
from .._validation import check_number
from ._study import Seed

Values = dict[str, Floats]  # each (n, 1) if it is static, or else (n, times)

CUTS = np.linspace(0, 4, 49)  # in years; the hazards change from month to month
_VISITS = 6  # in the two years before the decision, and again in the four years after it
_DROPOUT = 0.08  # a year


@dataclass(frozen=True)
class Disease:
    """A kind of patient, whose standard normal ``latent`` traits fix the course of their markers.

    ``latent`` has the shape (traits, n, 1). ``given`` is (n, 1), and the times are (n, times).
    """

    n_traits: int
    draw_static: Callable[[np.random.Generator, int], Values]
    markers: Callable[[Floats, Values, Floats, Floats], Values]  # of latent, static, given, times
    noise: dict[str, float]  # of a measurement
    followed: list[str]  # the markers that are still measured after the decision
    hazards: Callable[[Floats, Values, Floats, Floats], list[Floats]]  # with the markers in static
    indication: Callable[[Values], Floats]  # log odds of treatment, from the means of measurements


def true_hazards(disease: Disease, latent: Floats, static: Values, given: Floats) -> Floats:
    """Return the hazards between the ``CUTS``, (n, causes, intervals)."""
    times = np.tile((CUTS[1:] + CUTS[:-1]) / 2, (len(given), 1))
    state = static | disease.markers(latent, static, given, times)
    each = disease.hazards(latent, state, given, times)
    return np.stack([np.broadcast_to(hazard, times.shape) for hazard in each], axis=1)


def _draw_events(hazards: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return each patient's cause and duration, with censoring by dropout or the study's end."""
    n = len(hazards)
    waits = rng.exponential(size=hazards.shape) / hazards
    first = np.where(waits < np.diff(CUTS), CUTS[:-1] + waits, np.inf).min(2)
    censored = np.minimum(rng.exponential(1 / _DROPOUT, n), rng.uniform(3, CUTS[-1], n))
    ends = np.column_stack([censored, first])
    return ends.argmin(1), ends.min(1)


@allow_underflow
def run_event_study(
    disease: Disease, n_samples: int, confounding: float, missing: float, random_state: Seed
) -> Bunch:
    """Simulate a cohort. One seed gives the same patients, whatever the other options."""
    check_number("n_samples", n_samples, 1, integer=True)
    check_number("confounding", confounding, 0)
    check_number("missing", missing, 0, 1)
    rng, n = np.random.default_rng(random_state), n_samples
    latent, static = rng.standard_normal((disease.n_traits, n, 1)), disease.draw_static(rng, n)
    past, future = np.arange(1.0 - _VISITS, 1), np.arange(1.0, _VISITS + 1)
    before = (past - rng.random((n, _VISITS))) * 2 / _VISITS
    after = (future - rng.random((n, _VISITS))) * CUTS[-1] / _VISITS

    def measure(given: Floats, times: Floats) -> Values:
        values = {}
        for name, course in disease.markers(latent, static, given, times).items():
            noisy = course + disease.noise[name] * rng.standard_normal(times.shape)
            values[name] = np.where(rng.random(times.shape) < missing, np.nan, noisy)
        return values

    def columns(values: Values, visits: Floats) -> Values:
        return {column_name(k, t): v[:, j] for k, v in values.items() for j, t in enumerate(visits)}

    history = measure(np.zeros((n, 1)), before)
    # A doctor who has no measurement of a marker takes the patient for an average one.
    means = {name: pd.DataFrame(values).mean(axis=1) for name, values in history.items()}
    seen = {name: mean.fillna(mean.mean()).to_numpy()[:, None] for name, mean in means.items()}
    propensity = expit(confounding * np.nan_to_num(disease.indication(static | seen)))[:, 0]
    treatment = (rng.random(n) < propensity).astype(np.int64)

    arms = np.stack([true_hazards(disease, latent, static, np.full((n, 1), k)) for k in (0, 1)])
    cause, duration = _draw_events(arms[treatment, np.arange(n)], rng)
    attended = np.where(after < duration[:, None], 1, np.nan)
    later = measure(treatment[:, None], after)
    X = {"treatment": treatment} | {name: values[:, 0] for name, values in static.items()}
    if history:
        X |= columns(history | {TIME: before}, past) | columns({TIME: after * attended}, future)
    y = columns({name: later[name] * attended for name in disease.followed}, future)
    return Bunch(
        X=pd.DataFrame(X),
        y=pd.DataFrame({EVENT: cause, DURATION: duration} | y),
        times=CUTS.copy(),
        potential_incidence=incidence(arms, CUTS, CUTS),
        propensity=propensity,
    )
