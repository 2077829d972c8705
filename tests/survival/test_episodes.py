"""Short-lived effects of a treatment, and the uncertainty where few events have happened."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_causal import CFODESurvival

FAST = {"n_estimators": 2, "max_iter": 30, "random_state": 0}


def surgery(n, harm, days=(0, 7), cause=1, dose=False):
    """Simulate a trial in which surgery kills some on these days, and halves the other hazard."""
    rng = np.random.default_rng(0)
    x, given = rng.normal(size=n), rng.random(n)
    given = given if dose else given.round()
    natural = np.ceil(rng.exponential(2400, n) * np.exp(-0.3 * x) * 2**given)
    surgical = np.where(rng.random(n) < harm * given, rng.integers(*days, n), np.inf)
    times = np.column_stack([surgical, natural, rng.integers(1000, 2500, n)])
    y = pd.DataFrame({"event": np.take([cause, 1, 0], times.argmin(1)), "duration": times.min(1)})
    return pd.DataFrame({"x": x, "treatment": given}), y


@pytest.mark.parametrize(
    ("days", "cause", "dose"),
    [((0, 7), 1, False), ((0, 1), 2, False), ((180, 183), 1, False), ((0, 7), 1, True)],
    ids=["first week", "competing on day zero", "later procedure", "dose"],
)
def test_a_short_lived_harm_is_not_reversed_by_a_lasting_benefit(days, cause, dose):
    X, y = surgery(1500, 0.04 if dose else 0.02, days, cause, dose)
    model = CFODESurvival(**FAST).fit(X, y)
    times, (high, low) = [max(days[0] - 5, 0), days[1], 900], (0.9, 0.1) if dose else (1, 0)
    effect = model.predict_effect(X, treatment=high, baseline=low, times=times, cause=cause)
    before, after, late = effect.mean(0)

    t = np.array(times)[:, None, None]
    given, rate = np.array([[high], [low]]), np.exp(0.3 * X["x"].to_numpy()) / 2400
    survives = 1 - (0.04 if dose else 0.02) * given * (t >= days[1])
    true = np.diff(np.mean(survives * np.exp(-rate * t / 2**given * (cause == 1)), axis=2))[:, 0]
    before *= days[0] > 0  # nothing comes before a harm that starts on day zero
    assert_allclose(after - before, true[1] - true[0], rtol=0.4)
    assert_allclose(late, true[2], atol=0.04)


def test_the_first_days_are_no_surer_than_their_few_events_allow():
    X, y = surgery(1000, 0)
    model = CFODESurvival(**FAST).fit(X, y)
    effect, std = model.predict_effect(X[:100], times=[0, 3, 900], return_std=True)
    assert not std[:, 0].any()
    # Not one death among 500 patients would still leave a risk of 3 in 500 possible.
    assert np.all(effect[:, 1] + 1.96 * std[:, 1] > 3 / 500)
    assert np.mean(effect[:, 2] + 1.645 * std[:, 2] < 0) > 0.5


def test_an_early_harm_to_a_subgroup_is_not_spread_over_everybody():
    X, y = surgery(3000, 0)
    rng = np.random.default_rng(1)
    X["sodium"] = rng.normal(size=len(X))
    true = 0.2 * (X["sodium"].abs().to_numpy() > 1.2)
    dies = rng.random(len(X)) < true * X["treatment"]
    y[dies] = np.column_stack([np.ones(dies.sum()), rng.integers(1, 8, dies.sum())])
    effect, std = CFODESurvival(**FAST).fit(X, y).predict_effect(X, times=[7], return_std=True)
    assert effect[true == 0].mean() < 0.02 < 0.13 < effect[true > 0].mean()
    assert np.mean(np.abs(effect[:, 0] - true) < 1.645 * std[:, 0]) > 0.8


def test_the_risk_at_time_zero_holds_the_deaths_of_that_day():
    X, y = surgery(1500, 0.06, days=(0, 1))
    risk = CFODESurvival(**FAST).fit(X, y).predict(X, treatment=1, times=[0])
    assert risk.mean() == pytest.approx(y["duration"][X["treatment"] == 1].eq(0).mean(), rel=0.2)
