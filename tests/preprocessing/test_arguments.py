"""Durations, names of columns, long codes and limits, in both functions."""

import io
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from sklearn_causal.preprocessing import (
    _codes,
    _grid,
    _reading,
    _widening,
    count_codes,
    pivot_visits,
)

pytestmark = pytest.mark.filterwarnings("error")

DAYS = pd.DataFrame({"id": 1, "day": pd.to_timedelta(range(-20, 20), "D"), "bp": 1.0})
DAYS["code"] = DAYS["day"].dt.days
VISITS = {"id": "id", "time": "day", "outcome": "bp"}
EVENTS = {"id": "id", "time": "day", "code": "code", "index_time": 0}


@pytest.mark.parametrize(
    "fortnight",
    [
        *["14d", "2 weeks", "1W 7D", "P2W", "P13DT23H60M", "PT20160M", "335h60m", "336:00:00"],
        *["13 days, 24:00:00", timedelta(14), np.timedelta64(2, "W"), pd.DateOffset(weeks=2)],
        pd.offsets.Day(14),
    ],
    ids=str,
)
def test_a_fixed_duration_may_be_spelled_in_any_way(fortnight):
    X, y = pivot_visits(DAYS, **VISITS, lookback=fortnight, horizon=fortnight)
    assert (X.columns[0], y.columns[-1]) == ("bp@-14", "bp@14")
    assert count_codes(DAYS, **EVENTS, lookback=fortnight).X.sum() == 14


@pytest.mark.parametrize(
    "span",
    [
        *["6m", "6 m", "6M", "P6M", "P1M2D", "P1Y", "1y", "6 months", "6MS", "1,5 days", "30", ""],
        *[np.timedelta64(6, "M"), pd.DateOffset(months=6), pd.offsets.MonthEnd(6)],
    ],
    ids=str,
)
def test_a_duration_whose_length_is_a_guess_is_refused(span):
    for name in ("lookback", "horizon", "resolution"):
        with pytest.raises(ValueError, match=f"{name} has .*not a fixed length"):
            pivot_visits(DAYS, **VISITS, **{name: span})
    with pytest.raises(ValueError, match=r"lookback has .*not a fixed length"):
        count_codes(DAYS, **EVENTS, lookback=span)


def test_months_are_not_minutes_as_a_unit_or_a_time():
    with pytest.raises(ValueError, match="time_unit must be"):
        pivot_visits(DAYS, **VISITS, time_unit="m")
    for table, start in [(DAYS, "1m"), (DAYS.assign(day="3 days 6m"), 0)]:
        with pytest.raises(ValueError, match="not a fixed length"):
            pivot_visits(table, **VISITS, start=start)


@pytest.mark.parametrize("spell", [str, lambda d: str(d.to_pytimedelta())])
def test_durations_as_text_keep_their_sign(spell):
    table = DAYS.assign(day=DAYS["day"] + pd.Timedelta(hours=6))
    found = pivot_visits(table.assign(day=table["day"].map(spell)), **VISITS, start="-18h")
    assert_frame_equal(found[0], pivot_visits(table, **VISITS, start=-0.75)[0])


# The columns are the id, the day, the start and a value.
NUMBERED = pd.DataFrame([[1, 10, 12, 5], [1, 12, 12, 6], [1, 19, 12, 7], [2, 0, 1, 8]])
BY_NUMBER = {"id": 0, "time": 1, "outcome": 3}


def test_an_integer_that_may_be_a_column_or_a_time_is_refused():
    message = r"column 2 or the time 2. Write '2' for the column, or 2\.0 for"
    with pytest.raises(ValueError, match=message):
        pivot_visits(NUMBERED, **BY_NUMBER, start=2)
    with pytest.raises(ValueError, match=message):
        count_codes(NUMBERED.rename(columns=str), id=0, time=1, code=3, index_time=2)
    with pytest.raises(ValueError, match=message):
        count_codes(NUMBERED, id=0, time=1, code=3, index_time={1: 12}, observed_until=2)
    with pytest.raises(ValueError, match=message):
        pivot_visits(NUMBERED[2:], id=0, outcome={"bp": {2: 3}})


def test_an_integer_is_read_when_it_can_be_only_one_thing():
    def outcomes(table, **options):
        return list(pivot_visits(table, **BY_NUMBER | options, pack=False)[1])

    assert outcomes(NUMBERED, start="2") == ["3@7"]
    assert outcomes(NUMBERED, start=2.0) == ["3@8", "3@10", "3@17"]
    assert outcomes(NUMBERED, start=0) == outcomes(NUMBERED) == ["3@10", "3@12", "3@19"]
    dated = NUMBERED.astype(object)
    dated[[1, 2]] = NUMBERED[[1, 2]].map(lambda day: f"2024-01-{day + 1:02}")
    assert outcomes(dated, start=2) == ["3@7"]
    wide = pd.DataFrame({"id": [1], 0: 5, 6: 7})
    assert list(pivot_visits(wide, id="id", outcome={"bp": {0: 0, 6: 6}})[1]) == ["bp@6"]


def test_the_start_is_static_in_any_letter_case():
    table = pd.DataFrame({"id": [1, 1, 2, 2], "day": [3, 4] * 2, "bp": 1, "t0": [3, 3, None, None]})
    X, _ = pivot_visits(table, **VISITS, start="t0", static="T0", untreated_start="sample")
    assert X["T0"].tolist() == [3, 3]


LONG = [2**60 + 1, 2**60 + 2]


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.convert_dtypes]
)
def test_long_codes_keep_every_digit(convert):
    events = pd.DataFrame({"id": [1, 2], "a": LONG, "b": [np.nan, 7], "c": np.uint64([2**63, 7])})
    codes = count_codes(convert(events), id="id", code=np.array(["a", "b", "c"]))
    assert set(codes.feature_names) == {str(code) for code in [*LONG, 7, 2**63]}
    X, _ = pivot_visits(convert(events), id="id", outcome={"y": {1: "b"}}, treatment="a")
    assert X["treatment"].tolist() == [str(code) for code in LONG]


@pytest.mark.parametrize(
    "column",
    [
        np.float64(LONG),
        np.float32([2**24, 2**24 + 1]),
        pd.Categorical(np.float64(LONG)),
        [float(LONG[0]), "V27"],
        ["9.00E+17", "428"],
    ],
)
def test_codes_that_have_lost_digits_are_refused(column):
    events = pd.DataFrame({"id": [1, 2], "a": column})
    for options in ({"id": "id", "code": "a"}, {"id": "a", "code": "id"}):
        with pytest.raises(ValueError, match="'a' holds ids or codes as floats too large"):
            count_codes(events, **options)


@pytest.mark.parametrize("dtype", [object, "category", "float32[pyarrow]"])
def test_codes_with_a_fraction_are_refused_in_any_dtype(dtype):
    events = pd.DataFrame({"id": [1, 2], "a": [250.1, 428]}).astype({"a": dtype})
    with pytest.raises(ValueError, match="was read as numbers"):
        count_codes(events, id="id", code="a")


FACTS = pd.DataFrame(
    [(1, None, "smoker", None), (2, 0, "smoker", None), (1, None, "height", None)]
    + [(subject, None, "height", None) for subject in (2, 3)]
    + [(subject, day, "bp", 120) for subject in (1, 2, 3) for day in (0, 5)],
    columns=["id", "day", "name", "value"],
)
BY_NAME = VISITS | {"variable": "name", "value": "value"}


def test_a_code_without_a_value_says_who_has_it():
    X, _ = pivot_visits(FACTS, **BY_NAME, static="smoker")
    assert X["smoker"].tolist() == [1, 1, 0]
    for like in (X, X[:0], pd.read_csv(io.StringIO(X.to_csv()))):
        for subject in (1, 3):
            new, _ = pivot_visits(FACTS[FACTS.id == subject], **BY_NAME, static="smoker", like=like)
            assert_frame_equal(new, X.loc[[subject]])


def test_a_code_from_follow_up_or_a_blank_variable_is_reported():
    later = FACTS.assign(day=FACTS["day"].mask(FACTS.index == 1, 3))
    with pytest.warns(UserWarning, match=r"'smoker' to 0 for 1 subject.*\n.*'height'.*no value"):
        X, _ = pivot_visits(later, **BY_NAME, static=["smoker", "height"])
    assert X["smoker"].tolist() == [1, 0, 0] and X["height"].isna().all()


def test_bad_arguments_are_refused_before_the_table_is_read(monkeypatch):
    monkeypatch.setattr(_reading, "Records", None)
    monkeypatch.setattr(_codes, "Records", None)
    too_wide = pd.DataFrame(columns=[f"bp@{-k}" for k in range(2001)])
    for name, bad in {"lookback": -1, "horizon": "6m", "baseline": {"hr": "x"}}.items():
        with pytest.raises(ValueError, match=name):
            pivot_visits(DAYS, **VISITS, **{name: bad})
    with pytest.raises(ValueError, match="2,001 visits up to time zero"):
        pivot_visits(DAYS, **VISITS, like=too_wide)
    for name, bad in {"lookback": -1, "vocabulary": ["a", "a"]}.items():
        with pytest.raises(ValueError, match=name):
            count_codes(DAYS, **EVENTS, **{name: bad})


@pytest.mark.parametrize(("limit", "size"), [("MAX_CELLS", 40), ("MAX_VISITS", 20)])
def test_limits_are_checked_before_any_column_is_made(monkeypatch, limit, size):
    monkeypatch.setattr(_grid, limit, size)
    monkeypatch.setattr(_grid, "column_name", None)
    monkeypatch.setattr(_widening, "static_columns", None)
    with pytest.raises(ValueError, match=f"the limit is {size}"):
        pivot_visits(DAYS.assign(age=50), **VISITS, static="age", start=-15)
