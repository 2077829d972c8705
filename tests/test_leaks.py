"""A record number that gives the outcome away is refused, and an innocent one is not."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from sklearn_causal import CFODERegressor, CFODESurvival, ScheduleRegressor
from sklearn_causal.datasets import make_anaemia
from sklearn_causal.inspection import average_treatment_effect

average = partial(average_treatment_effect, "auto")
LEAK = "'record' of X numbers the subjects in the order of y's"


def trial(n=600):
    """The drug raises the amount by 1."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=n), "treatment": rng.integers(2, size=n)})
    return X, X["age"] + X["treatment"] + rng.normal(size=n), rng


def numbered(X, key):
    return X.assign(record=pd.Series(key).rank(method="first").to_numpy())


@pytest.mark.parametrize("fit", [average, CFODERegressor().fit])
@pytest.mark.parametrize("order", ["rising", "falling", "yes or no", "by site", "text", "tens"])
def test_numbers_in_the_order_of_the_outcome(fit, order):
    X, y, rng = trial()
    y = y > 1 if order == "yes or no" else y
    keys = {"falling": -1 * y, "by site": y + 99 * rng.integers(5, size=600)}
    X = numbered(X, keys.get(order, y))
    X["record"] *= 10 if order == "tens" else 1
    if order == "text":
        X["record"] = X["record"].astype(int).astype(str)
    with pytest.raises(ValueError, match=LEAK):
        fit(X, y)


@pytest.mark.parametrize("declared", [True, False])
def test_the_numbers_of_patients_with_two_rows(declared):
    X, y, _ = trial()
    patient = np.arange(1200) // 2
    X = numbered(X, y).iloc[patient].reset_index(drop=True)
    with pytest.raises(ValueError, match=LEAK):
        average(X, y.to_numpy()[patient], groups=patient if declared else None)


@pytest.mark.parametrize("fit", [partial(average, times=[1.0]), CFODESurvival().fit])
@pytest.mark.parametrize("key", ["event", "duration"])
def test_numbers_in_the_order_of_an_event(fit, key):
    X, amount, rng = trial()
    y = pd.DataFrame({"event": rng.integers(2, size=600), "duration": np.exp(amount)})
    with pytest.raises(ValueError, match=f"{LEAK} '{key}'"):
        fit(numbered(X, y[key]), y)


@pytest.mark.parametrize(
    "fit", [partial(average, treatment=1, baseline=0), ScheduleRegressor().fit]
)
def test_numbers_in_the_order_of_a_last_visit(fit):
    cohort = make_anaemia(200, random_state=0)
    with pytest.raises(ValueError, match=LEAK):
        fit(numbered(cohort.X, cohort.y.iloc[:, -1].fillna(0)), cohort.y)


@pytest.mark.parametrize("most", [100, 3000])
def test_an_outcome_that_a_score_defines_is_no_sign_of_patients(most):
    X, _, rng = trial()
    X["score"] = rng.integers(most, size=600)
    X["band"] = X["score"] // 10
    assert average(X, X["score"] > most / 2)["effect"].item() == pytest.approx(0, abs=0.03)


def test_a_number_that_follows_the_calendar_is_adjusted_for():
    X, _, rng = trial()
    trend = np.linspace(0, 20, 600)
    X = X.assign(record=np.arange(600), treatment=rng.random(600) < 0.25 + trend / 40)
    effect = average(X, trend + X["treatment"] + rng.normal(size=600))["effect"].item()
    assert effect == pytest.approx(1, abs=0.25)


def test_follow_up_that_shortens_with_enrolment_is_no_leak():
    X, _, rng = trial(2000)
    end, death = np.linspace(5, 1, 2000), rng.exponential(100, 2000)
    y = pd.DataFrame({"event": 1 * (death < end), "duration": np.minimum(death, end)})
    risk = average(X.assign(record=np.arange(2000)), y, times=[2.0]).iloc[0]
    assert risk["lower"] < 0 < risk["upper"]


def test_a_score_that_all_but_decides_the_outcome_is_no_record_number():
    X, _, rng = trial()
    X["score"] = rng.integers(100, size=600)
    effect = average(X, X["score"] + 0.1 * X["treatment"] + 0.01 * X["age"])["effect"].item()
    assert effect == pytest.approx(0.1, abs=0.02)
