"""Schedule tables and plans, as arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_causal._schedule import (
    check_drivers_are_followed,
    fit_timetable,
    read_plan,
    read_records,
)

nan = np.nan
X = pd.DataFrame(
    {
        "sex": ["f", "m"],
        "bp@-1": [150, 130],
        "bp@0": [nan, 135],
        "treatment@-1": [nan, 5],
        "treatment@0": [10, nan],
        "treatment@1": [nan, 0],
        "treatment@2": [20, nan],
        "time@1": [2, nan],
        "time@2": [4, 1],
        "time@3": [6, nan],
    }
)
y = pd.DataFrame({"bp@1": [120, 145], "bp@2": [nan, 150], "bp@3": [141, nan]})


def read(X=X, y=y, column="treatment"):
    timetable = fit_timetable(X, y, y, column)
    return timetable, read_records(timetable, X, y)


def asked(treatment, **table):
    return read_plan(treatment, *read(**table)).along_records()


def test_blanks_continue_a_dose_and_undated_visits_stay_in_order():
    timetable, records = read()
    assert_array_equal(timetable.visits, [-1, 0, 1, 2, 3])
    assert_array_equal(records.given[..., 0], [[0, 10, 10, 20, 20], [5, 5, 0, 0, 0]])
    assert_allclose(records.times[1], [-1, 0, 0.5, 1, 3])
    assert_array_equal(records.last_seen, [4, 3])


@pytest.mark.parametrize(
    ("treatment", "expected"),
    [
        (None, [[10, 10, 20], [5, 0, 0]]),
        (7, [[7, 7, 7], [7, 7, 7]]),
        ([1, nan, 3], [[1, 1, 3], [1, 1, 3]]),
        ([1, 2], [[1, 1, 1], [2, 2, 2]]),
        ([[1, 2, 3], [4, 5, 6]], [[1, 2, 3], [4, 5, 6]]),
        (pd.DataFrame({"treatment@2": [3, 4], "treatment@0": [1, 2]}), [[1, 1, 3], [2, 2, 4]]),
        ({0: 0, 1: 20}, [[0, 20, 20], [0, 0, 20]]),
        (lambda now: 20 * (now["bp"] > 140), [[20, 0, 0], [0, 20, 20]]),
        (lambda now: now["treatment"] + (now["sex"] == "f"), [[1, 11, 11], [5, 5, 0]]),
        ({0: 1, 1: lambda now: now["visit"] + now["time"]}, [[1, 3, 6], [1, 1, 3]]),
    ],
)
def test_every_kind_of_plan(treatment, expected):
    assert_array_equal(asked(treatment)[..., 0], expected)


def test_several_drugs_with_arms():
    table = {"X": X.assign(**{"diet@0": ["low", "usual"]}), "column": ["treatment", "diet"]}
    assert_array_equal(asked({"diet": "LOW"}, **table)[1], [[5, 0], [0, 0], [0, 0]])
    both = asked(lambda now: {"diet": now["diet"].fillna("low"), "treatment": 2}, **table)
    assert_array_equal(both[1], [[2, 0], [2, 1], [2, 1]])
    with pytest.raises(ValueError, match="The arm 'none' was not in 'diet'"):
        asked({"diet": lambda now: "none"}, **table)
    with pytest.raises(ValueError, match="for each of"):
        asked(lambda now: now["bp"], **table)


@pytest.mark.parametrize(
    ("treatment", "message"),
    [
        (lambda now: np.zeros(5), r"The rule returned the shape \(5,\)"),
        (lambda now: None, "The rule returned a NoneType"),
        (lambda now: now["bp@0"], "The rule reads 'bp@0'"),
        (np.zeros((2, 5)), "a column for each of the 3 visits"),
        ({-1: 3}, "times from 0 on"),
        ({"dose": 3}, "The plan names 'dose'"),
        ("high", "should hold numbers"),
        (pd.Series([1, 2], index=[1, 0]), "order"),
    ],
)
def test_a_bad_plan_is_refused(treatment, message):
    with pytest.raises(ValueError, match=message):
        asked(treatment)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"bp@4": 1.0}, "'bp@4' of X was measured after time zero"),
        ({"time@3": [3, 3]}, "Row 0 has visit 3 at time 3"),
        ({"treatment": 1}, "given twice"),
        ({"treatment@1": 30}, "'treatment@0' is blank"),
    ],
)
def test_a_bad_table_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        read(X.assign(**{"treatment@-1": nan} | columns))


def test_only_a_variable_that_drove_the_doses_must_be_in_y():
    rng = np.random.default_rng(0)
    bp, pulse, noise, later, outcome = rng.normal(size=(5, 300))
    X = pd.DataFrame({"bp@0": bp, "pulse@0": bp + pulse, "treatment@0": bp + noise})
    X["treatment@1"] = later
    y = pd.DataFrame({"bp@1": later, "egfr@2": outcome})
    check_drivers_are_followed(*read(X, y))
    with pytest.raises(ValueError, match="y has no later measurement of 'bp'"):
        check_drivers_are_followed(*read(X, y[["egfr@2"]]))


def test_a_change_of_plan_after_the_last_decision_is_refused():
    assert asked({0: 0, 4: 20})[0, -1, 0] == 20
    with pytest.raises(ValueError, match=r"changes at time 30, but the last visit .* is at 4"):
        asked({0: 0, 30: 20})


def test_a_rule_written_for_one_patient_is_told_how_to_read_many():
    with pytest.raises(ValueError, match="many rows at once"):
        asked(lambda now: 10 if now["bp"] > 140 else 0)


@pytest.mark.parametrize(
    "rule",
    [
        lambda now: 20 * (now["bp"] > now["bp"].median()),
        lambda now: 20 * (now["bp"] >= now["bp"].quantile(0.5)),
        lambda now: 10 + (now["bp"] - now["bp"].mean()) / now["bp"].std(),
        lambda now: now["bp"].rank(),
        lambda now: 20 * pd.qcut(now["bp"], 2, labels=False),
        {0: 0, 1: lambda now: now["bp"].max() / 10},
    ],
)
def test_a_rule_that_reads_across_rows_is_refused(rule):
    with pytest.raises(ValueError, match="depends on the other rows"):
        asked(rule)


def test_a_rule_may_draw_lots():
    rng = np.random.default_rng(0)
    doses = np.array(asked(lambda now: rng.uniform(0, 20, len(now))))
    assert len(np.unique(doses)) == doses.size
