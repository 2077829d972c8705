"""A column that gives the outcome away is refused, and an innocent one is not."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from sklearn_causal import CFODERegressor, CFODESurvival, ScheduleRegressor
from sklearn_causal.datasets import make_anaemia
from sklearn_causal.inspection import average_treatment_effect

average = partial(average_treatment_effect, "auto")
LEAK = "away in 'record'"


def trial(n=600):
    """The drug raises the amount by 1."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=n), "treatment": rng.integers(2, size=n)})
    return X, X["age"] + X["treatment"] + rng.normal(size=n), rng


def numbered(X, key):
    return X.assign(record=pd.Series(key).rank(method="first").to_numpy())


def individual(X, y):
    with pytest.warns(UserWarning, match=LEAK):
        model = CFODERegressor(max_iter=2, corrections=()).fit(X, y)
    return model.predict_effect(X)


def test_a_forecaster_with_a_leak_only_forecasts():
    X, y, _ = trial()
    with pytest.warns(UserWarning, match="will refuse to compare treatments"):
        model = CFODERegressor(max_iter=2).fit(X := X.assign(record=y), y)
    assert model.score(X, y) > 0.99
    for ask in model.predict, model.predict_uncertainty, model.predict_interval, model.sample_y:
        with pytest.raises(ValueError, match=LEAK):
            ask(X, treatment=1)


@pytest.mark.parametrize("fit", [average, individual])
@pytest.mark.parametrize("order", ["rising", "falling", "yes or no", "by site", "text", "uneven"])
def test_numbers_in_the_order_of_the_outcome(fit, order):
    X, y, rng = trial()
    y = y > 1 if order == "yes or no" else y
    keys = {"falling": -1 * y, "by site": y + 99 * rng.integers(5, size=600)}
    X = numbered(X, keys.get(order, y))
    if order == "uneven":
        X["record"] = np.sort(rng.integers(10**7, 10**8, 600))[X["record"].astype(int) - 1]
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
    with pytest.raises(ValueError, match=f"'{key}' {LEAK}"):
        fit(numbered(X, y[key]), y)


@pytest.mark.parametrize(
    "fit", [partial(average, treatment=1, baseline=0), ScheduleRegressor().fit]
)
def test_numbers_in_the_order_of_a_last_visit(fit):
    cohort = make_anaemia(200, random_state=0)
    with pytest.raises(ValueError, match=LEAK):
        fit(numbered(cohort.X, cohort.y.iloc[:, -1].fillna(0)), cohort.y)


# Each takes the amount, and returns the column that leaks and the outcome.
LEAKS = {
    "copy": lambda y, rng: (y, y),
    "other units": lambda y, rng: (np.exp(-2 * y), y),
    "rounded": lambda y, rng: (y.round(), y),
    "mostly blank": lambda y, rng: (y.where(rng.random(600) < 0.2), y),
    "a band": lambda y, rng: (y < -1.5, y),
    "named bands": lambda y, rng: (pd.cut(y, [-9, 0, 1, 9], labels=["low", "mid", "high"]), y),
    "the amount behind a flag": lambda y, rng: (y, y > 2.5),
    "a whole score behind a flag": lambda y, rng: ((10 * y).round(), (10 * y).round() > 5),
    "a flag in words": lambda y, rng: (np.where(y > 1, "dead", "alive"), y > 1),
    "a flag with slips": lambda y, rng: ((y > 0.5) ^ (y.index < 2), y > 0.5),
    "a code for death": lambda y, rng: (np.where(y > 2, 11, rng.choice([1, 3, 20], 600)), y > 2),
    "a day that only cases have": lambda y, rng: (np.where(y > 2, rng.random(600), np.nan), y > 2),
    "a cause that only cases have": lambda y, rng: (
        np.where(y > 1, rng.integers(90, size=600).astype(str).astype(object) + "x", None),
        y > 1,
    ),
    "merged grades": lambda y, rng: (y.round() > 1, y.round()),
    "the value after a change": lambda y, rng: (y + trial()[0]["age"], y),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_that_gives_the_outcome_away(kind):
    X, amount, rng = trial()
    X["record"], y = LEAKS[kind](amount, rng)
    with pytest.raises(ValueError, match=r"away in ('age', )?'record'"):
        average(X, y)


@pytest.mark.parametrize("fit", [partial(average, times=[1.0]), CFODESurvival().fit])
def test_a_copy_of_the_event(fit):
    X, amount, rng = trial()
    y = pd.DataFrame({"event": rng.integers(2, size=600), "duration": np.exp(amount)})
    with pytest.raises(ValueError, match=f"'event' {LEAK}"):
        fit(X.assign(record=y["event"] + 1), y)


def test_a_copy_of_a_rare_event_in_a_large_table():
    X, y, _ = trial(50_000)
    with pytest.raises(ValueError, match=LEAK):
        average(X.assign(record=y > 5.5), y > 5.5)


def test_a_column_with_a_visit_is_taken_at_its_word():
    X, _, rng = trial()
    score = rng.integers(100, size=600)
    effect = average(X.assign(**{"score@0": score}), score > 50)["effect"].item()
    assert effect == pytest.approx(0, abs=0.03)


# Each takes the treatment, and returns a baseline column that all but settles the outcome.
INNOCENT = {
    "steep risk": lambda t, rng: (x := rng.normal(size=600), 10 * x + t > rng.logistic(size=600)),
    "lasting state": lambda t, rng: (x := rng.random(600) < 0.4, x ^ (rng.random(600) < 0.03)),
    "only men have it": lambda t, rng: (x := rng.random(600) < 0.5, x & (rng.random(600) < 0.8)),
    "groups apart": lambda t, rng: (x := rng.random(600) < 0.5, 8 * x + rng.normal(size=600)),
    "height": lambda t, rng: (x := rng.normal(170, 9, 600), x + rng.normal(0, 0.5, 600)),
    "a label each": lambda t, rng: (np.arange(600) // 4 * 1.0, rng.normal(size=150).repeat(4)),
}


@pytest.mark.parametrize("kind", INNOCENT)
def test_a_strong_predictor_is_no_leak(kind):
    X, _, rng = trial()
    X["baseline"], y = INNOCENT[kind](X["treatment"], rng)
    assert np.isfinite(average(X, y)["std_error"].item())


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
