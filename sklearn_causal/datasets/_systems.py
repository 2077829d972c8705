"""The three dynamical systems on which the CF-ODE paper compares methods.

The equations are those of its Appendix G. Constants that it does not print, and the
oscillator's linear restoring force, follow the simulations behind its Table 1.
"""

import numpy as np
from scipy.special import expit
from sklearn.utils import Bunch

from .._typing import Floats
from ._study import Seed, Subjects, System, run_study


def _draw_pendulums(rng: np.random.Generator, n: int) -> Subjects:
    length, amplitude = rng.uniform(0.5, 4.5, n), rng.uniform(0.5, 1.5, n)

    def rate(t: Floats, state: Floats, treated: bool) -> list[Floats]:
        angle, velocity = state
        forcing = 10 * np.sin(t) * np.exp(-t) if treated else 0.0
        return [velocity, -(1 + forcing) * 9.81 / length * angle]

    return Subjects(np.stack([amplitude, np.zeros(n)]), rate, indication=1 - amplitude)


def _draw_circulations(rng: np.random.Generator, n: int) -> Subjects:
    # Arterial and venous pressure, baroreflex tone, stroke volume.
    initial = rng.uniform([75, 3, 0.15, 90], [85, 7, 0.25, 100], (n, 4)).T
    arterial_compliance, venous_compliance = 4.0, rng.uniform(10, 110, n)
    level = (initial[0] - 75) / 10
    peak_infusion = 0.1 * np.cos(5 * level + 2.3) ** 2 * (4.5 - level) ** 4

    def rate(t: Floats, state: Floats, treated: bool) -> list[Floats]:
        arterial, venous, tone, stroke_volume = state
        infusion = treated * peak_infusion * np.exp(-((t / 5 - 1) ** 2))
        heart_rate, resistance = (2 + 7 * tone) / 3, 0.5335 * (1 + 3 * tone)
        filling = stroke_volume * heart_rate - (arterial - venous) / resistance
        return [
            filling / arterial_compliance,
            (infusion - filling) / venous_compliance,
            (expit(0.1838 * (70 - arterial)) - tone) / 20,
            infusion / 10,
        ]

    return Subjects(initial, rate, indication=level - 0.5)


def _draw_infections(rng: np.random.Generator, n: int) -> Subjects:
    innate_start, adaptive_start, virus_start = rng.exponential(10, (3, n))
    lung_start, plasma_start = rng.exponential(0.01, (2, n))
    response = rng.uniform(1, 16, n)
    visit = 1 / 29  # the time between visits, in the unit of the rate constants

    def rate(t: Floats, state: Floats, treated: bool) -> list[Floats]:
        innate, adaptive, log_virus = state
        # The drug's two compartments are linear, so its level in the lung has a closed form.
        elapsed, infused = (t + 14) * visit, treated * np.maximum(t - 0.5, 0) * visit
        drug = (lung_start + plasma_start * elapsed) * np.exp(-elapsed)
        drug += 10 * (1 - (1 + infused) * np.exp(-infused))
        # The cap binds only in trial steps that the solver rejects.
        stimulus = 0.2 * np.exp(np.minimum(log_virus, 20)) * (1 + innate)
        feedback = innate**2 / (1 + innate**2)
        return [
            visit * (stimulus + feedback - innate * (1 + response * drug)),
            visit * innate,
            visit * (4 - (innate + adaptive**8) / 10),
        ]

    initial = np.stack([innate_start, adaptive_start, np.log(virus_start)])
    return Subjects(initial, rate, indication=(8.5 - response) / 15)


OSCILLATOR = System(
    _draw_pendulums,
    variables={"angle": (0, 0.0, 1.0)},
    outcome="angle",
    history_times=np.arange(-20, 1) / 2,
    outcome_times=np.arange(1, 6) / 2,
)
# Origins and units are the population's means and standard deviations, rounded. They are fixed,
# so that cohorts from separate calls share one scale.
CARDIOVASCULAR = System(
    _draw_circulations,
    variables={"arterial": (0, 84.0, 5.0), "venous": (1, 5.0, 1.5)},
    outcome="venous",
    history_times=np.arange(-15.0, 1),
    outcome_times=np.arange(1.0, 11),
)
DEXAMETHASONE = System(
    _draw_infections,
    variables={"innate": (0, 7.0, 7.0), "adaptive": (1, 12.0, 10.0)},
    outcome="innate",
    history_times=np.arange(-14.0, 1),
    outcome_times=np.arange(1.0, 11),
)


def make_oscillator(
    n_samples: int = 1000,
    *,
    confounding: float = 8.0,
    noise: float = 0.0,
    missing: float = 0.0,
    irregular: bool = False,
    random_state: Seed = None,
) -> Bunch:
    """Simulate pendulums, of which the treated get a fading push.

    Each has its own length and amplitude. Only its ``angle`` is seen: every half second,
    21 times up to the decision and 5 times after. The history reveals the confounder.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of subjects.
    confounding : float, default=8.0
        How steeply the log odds of treatment fall with the amplitude.
        Zero is a randomised trial.
    noise : float, default=0.0
        The standard deviation of the error of each measurement.
    missing : float, default=0.0
        The probability that a measurement is missing, in X and in y.
    irregular : bool, default=False
        Draw each subject's visit times uniformly over the same periods. X then holds
        them in ``time@k`` columns.
    random_state : int, Generator or None, default=None
        The seed. It gives the same subjects whatever `noise`, `missing` and `irregular` are.

    Returns
    -------
    data : Bunch
        ``X`` and ``y`` are DataFrames with a ``treatment`` of 0 or 1 and ``name@visit`` columns.
        ``potential_outcomes``, of shape (2, n_samples, 5), is y without and with treatment,
        free of noise and gaps. ``propensity`` is each subject's probability of treatment.

    Examples
    --------
    >>> from sklearn_causal.datasets import make_oscillator
    >>> data = make_oscillator(20, random_state=0)
    >>> effect = data.potential_outcomes[1] - data.potential_outcomes[0]
    >>> data.X.shape, effect.shape
    ((20, 22), (20, 5))
    """
    return run_study(OSCILLATOR, n_samples, confounding, noise, missing, irregular, random_state)


def make_cardiovascular(
    n_samples: int = 1000,
    *,
    confounding: float = 10.0,
    noise: float = 0.0,
    missing: float = 0.0,
    irregular: bool = False,
    random_state: Seed = None,
) -> Bunch:
    """Simulate patients, of whom the treated get intravenous fluids.

    ``arterial`` and ``venous`` pressure are seen at 16 visits up to the decision, and venous
    pressure at 10 after, in units of about one standard deviation. A patient has one body
    under both arms. In the data behind the CF-ODE paper's table the arms differ in venous
    compliance from the first visit on, so its errors are not comparable.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of subjects.
    confounding : float, default=10.0
        How steeply the log odds of treatment rise with the first arterial pressure.
        Zero is a randomised trial.
    noise : float, default=0.0
        The standard deviation of the error of each measurement.
    missing : float, default=0.0
        The probability that a measurement is missing, in X and in y.
    irregular : bool, default=False
        Draw each subject's visit times uniformly over the same periods. X then holds
        them in ``time@k`` columns.
    random_state : int, Generator or None, default=None
        The seed. It gives the same subjects whatever `noise`, `missing` and `irregular` are.

    Returns
    -------
    data : Bunch
        ``X`` and ``y`` are DataFrames with a ``treatment`` of 0 or 1 and ``name@visit`` columns.
        ``potential_outcomes``, of shape (2, n_samples, 10), is y without and with treatment,
        free of noise and gaps. ``propensity`` is each subject's probability of treatment.

    Examples
    --------
    >>> from sklearn_causal.datasets import make_cardiovascular
    >>> data = make_cardiovascular(20, random_state=0)
    >>> effect = data.potential_outcomes[1] - data.potential_outcomes[0]
    >>> data.X.shape, effect.shape
    ((20, 33), (20, 10))
    """
    return run_study(
        CARDIOVASCULAR, n_samples, confounding, noise, missing, irregular, random_state
    )


def make_dexamethasone(
    n_samples: int = 1000,
    *,
    confounding: float = 10.0,
    noise: float = 0.0,
    missing: float = 0.0,
    irregular: bool = False,
    random_state: Seed = None,
) -> Bunch:
    """Simulate viral infections, of which the treated get dexamethasone.

    The ``innate`` and ``adaptive`` immune responses are seen at 15 visits up to the decision,
    and the innate at 10 after, in units of about one standard deviation. Treatment follows
    the response to the drug, which the history hardly shows: unless `confounding` is zero
    there is a hidden confounder, and no method can be unbiased.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of subjects.
    confounding : float, default=10.0
        How steeply the log odds of treatment fall with the response to the drug.
        Zero is a randomised trial.
    noise : float, default=0.0
        The standard deviation of the error of each measurement.
    missing : float, default=0.0
        The probability that a measurement is missing, in X and in y.
    irregular : bool, default=False
        Draw each subject's visit times uniformly over the same periods. X then holds
        them in ``time@k`` columns.
    random_state : int, Generator or None, default=None
        The seed. It gives the same subjects whatever `noise`, `missing` and `irregular` are.

    Returns
    -------
    data : Bunch
        ``X`` and ``y`` are DataFrames with a ``treatment`` of 0 or 1 and ``name@visit`` columns.
        ``potential_outcomes``, of shape (2, n_samples, 10), is y without and with treatment,
        free of noise and gaps. ``propensity`` is each subject's probability of treatment.

    Examples
    --------
    >>> from sklearn_causal.datasets import make_dexamethasone
    >>> data = make_dexamethasone(20, random_state=0)
    >>> effect = data.potential_outcomes[1] - data.potential_outcomes[0]
    >>> data.X.shape, effect.shape
    ((20, 31), (20, 10))
    """
    return run_study(DEXAMETHASONE, n_samples, confounding, noise, missing, irregular, random_state)
