"""Reading an event and a duration, refusing them elsewhere, and a cohort's curves."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sklearn_causal
from sklearn_causal._events import (
    Events,
    aalen_johansen,
    censoring_survival,
    check_has_events,
    read_events,
    refuse_events,
)

CAUSE, TIME = [1, 0, 1, 0], [1.0, 2.0, 2.0, 4.0]


def structured(**fields):
    return pd.DataFrame(fields).to_records(index=False)


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame({"Duration": TIME, "bp@1": TIME, " EVENT": CAUSE}),
        pl.DataFrame({"event": np.array(CAUSE, bool), "duration": TIME}),
        structured(cens=np.array(CAUSE, bool), days=TIME),
        structured(days=TIME, status=np.array(CAUSE, bool)),
        structured(duration=TIME, event=CAUSE),
    ],
)
def test_every_form_of_y_is_read_alike(y):
    events, _ = read_events(y)
    assert_array_equal(events.cause, CAUSE)
    assert_array_equal(events.duration, TIME)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"duration": [1, -2, 3, 4]}, "'duration' of y is negative"),
        ({"duration": [1, None, 3, 4]}, "'duration' of y is missing"),
        ({"duration": pd.to_timedelta(TIME, "D")}, "'duration'.* hold times"),
        ({"event": [1, None, 0, 0]}, "'event' of y is missing"),
        ({"event": [1, 0.5, 0, -1]}, "'event' of y is not a whole number .* in 2 of"),
        ({"event": ["dead", "alive"] * 2}, "'event' should hold numbers.*0 for censored"),
        ({"event": 0}, "'event' of y has no events"),
        ({"event": [0, 2, 2, 0]}, "the cause 1 has no events"),
        ({"event": [0, 1, 9, 0]}, "the cause 2 has no events"),
        ({"bp": 1}, "'bp' has no visit"),
    ],
)
def test_bad_input_names_its_column(change, message):
    y = pd.DataFrame({"event": CAUSE, "duration": TIME} | change)
    with pytest.raises(ValueError, match=message):
        check_has_events(read_events(y)[0])


@pytest.mark.parametrize(
    "event", [[2, 1, 2, 1], ["2", "1"] * 2, pd.Categorical([2, 1, 2, 1]), [1, 2, 3, 1]]
)
def test_codes_without_a_zero_are_refused(event):
    y = pd.DataFrame({"event": event, "duration": TIME})
    with pytest.raises(ValueError, match=r"'event'.*subtract 1.*'cause 1'"):
        check_has_events(read_events(y)[0])


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame({"event": pd.Categorical([2, 1, 1, 0]), "duration": TIME}),
        pl.DataFrame({"event": ["cause 2", "Cause 1", "cause 1", "censored"], "duration": TIME}),
        structured(status=["cause 2", "cause 1", "cause 1", "censored"], days=TIME),
    ],
)
def test_causes_can_be_stated_for_a_fold_without_censoring(y):
    assert_array_equal(read_events(y)[0].cause, [2, 1, 1, 0])
    check_has_events(events := read_events(y[:3])[0])
    assert_array_equal(events.cause, [2, 1, 1])


@pytest.mark.parametrize(
    "names",
    ["Event Duration", "status time", "fustat futime", "OS_STATUS OS_MONTHS", "CNSR AVAL", "E T"],
)
def test_events_are_refused_under_their_usual_names(names):
    with pytest.raises(ValueError, match="Use CFODESurvival"):
        refuse_events(pd.DataFrame(dict(zip(names.split(), (CAUSE, TIME), strict=True))), "It")


def test_an_event_of_any_name_is_known_by_the_end_of_the_study():
    week = np.minimum(np.arange(1, 100), 52)
    with pytest.raises(ValueError, match="'arrest' and 'week'"):
        refuse_events(pd.DataFrame({"week": week, "arrest": week < 52}), "It")


@pytest.mark.parametrize("names", ["died hospital_days", "event@1 duration@1", "smoker time"])
def test_ordinary_outcomes_are_not_taken_for_events(names):
    y = pd.DataFrame(dict(zip(names.split(), (CAUSE, TIME), strict=True)))
    assert refuse_events(y, "It") is None


@pytest.mark.parametrize(
    "name",
    [
        "CausalLassoClassifier",
        "CausalLassoRegressor",
        "CausalityDetector",
        "CausalHypothesisNet",
        "NonlinearCausalNet",
    ],
)
def test_estimators_that_cannot_use_events_name_the_one_that_can(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 2)), structured(a=rng.random(40) < 0.5, b=rng.random(40))
    for form in (y, pd.DataFrame({"event": y["a"], "duration": y["b"]}), np.c_[y["b"], y["a"]]):
        with pytest.raises(ValueError, match=f"{name} cannot use them.*CFODESurvival"):
            getattr(sklearn_causal, name)().fit(X, form)


def test_curves_match_a_calculation_by_hand():
    events = Events(np.array([1, 0, 2, 1, 0]), np.array([1.0, 2, 2, 3, 4]))
    expected = [[1, 0.8, 0.6, 0.3], [0, 0.2, 0.2, 0.5], [0, 0, 0.2, 0.2]]
    assert_allclose(aalen_johansen(events, [0.5, 1, 2, 9]), expected)
    assert_allclose(censoring_survival(events, [1, 2, 4]), [1, 2 / 3, 0])
    assert_allclose(censoring_survival(events, [2, 4], before=True), [1, 2 / 3])
    repeated, weight = events.take(np.array([0, 0, 1, 2, 3])), np.array([2.0, 1, 1, 1, 0])
    assert_allclose(aalen_johansen(events, TIME, weight=weight), aalen_johansen(repeated, TIME))
