"""A table as people keep it gives the result of the clean one, or an error that names the cause."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from sklearn_causal.preprocessing import pivot_visits

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = pd.DataFrame(
    {
        "id": [2, 2, 2, 10, 10, 10, 11, 11],
        "day": [0, 5, 19, 3, 8, 22, 1, 6],
        "start": [5, 5, 5, 8, 8, 8, 1, 1],
        "bp": [120.1, 130, 125, 140, np.nan, 150, 110, 115],
        "arm": 3 * ["drug"] + 5 * ["placebo"],
        "age": 3 * [60] + 3 * [np.nan] + 2 * [45],
        "smoker": 3 * [True] + 5 * [False],
    }
)
ARGS = {"id": "id", "time": "day", "start": "start", "outcome": "bp", "treatment": "arm"}
ARGS["static"] = ["age", "smoker"]


def with_times(change, table=CLEAN):
    return table.assign(day=change(table["day"]), start=change(table["start"]))


def dates(days):
    return pd.Timestamp("2024-01-20") + pd.to_timedelta(days, "D")


def spelled(date_format):
    return with_times(lambda days: dates(days).dt.strftime(date_format))


def as_typed(table):
    return table.astype(object).map(lambda cell: "  " if pd.isna(cell) else f" {cell} ")


def with_empty_rows(table):
    return table.set_axis(range(0, 2 * len(table), 2)).reindex(range(2 * len(table)))


ZONED = with_times(lambda days: dates(days).dt.tz_localize("Asia/Tokyo"))
VARIANTS = {
    "shuffled, gapped index": CLEAN.sample(frac=1, random_state=0).set_axis(range(80, 0, -10)),
    "repeated rows and labels": pd.concat([CLEAN, CLEAN[::3]]),
    "categorical": CLEAN.astype({"arm": "category", "id": "category", "bp": "category"}),
    "id in the index": CLEAN.set_index(["id", "day"]),
    "nullable": CLEAN.convert_dtypes(),
    "arrow": with_times(dates).convert_dtypes(dtype_backend="pyarrow"),
    "float32": CLEAN.astype({"bp": "float32", "age": "float32"}),
    "empty rows": with_empty_rows(CLEAN),
    "padded text": as_typed(with_empty_rows(CLEAN)).assign(id=with_empty_rows(CLEAN)["id"]),
    "other headers": CLEAN.rename(columns=lambda name: f" {name.upper()}"),
    "shifted by a fraction": with_times(lambda days: days + 0.1).astype({"day": "float32"}),
    "durations": with_times(lambda days: pd.to_timedelta(days, "D")),
    "durations as text": with_times(lambda days: pd.to_timedelta(days, "D").astype(str)),
    "datetimes": with_times(dates).astype({"day": "M8[s]", "start": "M8[ns]"}),
    "date objects": with_times(lambda days: dates(days).dt.date),
    "two time zones": ZONED.assign(start=ZONED["start"].dt.tz_convert("UTC")),
    "offsets as text": with_times(lambda times: times.astype(str), ZONED),
    "ISO": spelled("%Y-%m-%d"),
    "day first": spelled("%d.%m.%Y"),
    "month first": spelled("%m/%d/%Y %H:%M"),
    "month named": spelled("%b %d, %Y"),
    "SAS": spelled("%d%b%Y"),
    "mixed spellings": pd.concat([spelled("%Y/%m/%d")[:4], spelled("%d %B %Y")[4:]]),
    "polars": pl.from_pandas(with_empty_rows(CLEAN.convert_dtypes())),
    "polars zones": pl.from_pandas(ZONED.astype({"arm": "category"})),
    "polars dates": pl.read_csv(io.StringIO(spelled("%Y-%m-%d").to_csv()), try_parse_dates=True),
}


def assert_clean_result(table, **options):
    found, expected = pivot_visits(table, **ARGS | options), pivot_visits(CLEAN, **ARGS)
    for a, b in zip(found, expected, strict=True):
        assert_frame_equal(a, b, check_exact=True)


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_clean_result_and_are_not_changed(name):
    table = VARIANTS[name]
    before = table.clone() if isinstance(table, pl.DataFrame) else table.copy()
    assert_clean_result(table)
    assert table.equals(before)


@pytest.mark.parametrize("date_format", ["%d/%m/%y", "%Y%m%d"])
def test_date_format_settles_what_is_ambiguous(date_format):
    table = pd.read_csv(io.StringIO(spelled(date_format).to_csv()))
    with pytest.raises(ValueError, match=r"'day'.*date_format"):
        pivot_visits(table, **ARGS)
    assert_clean_result(table, date_format=date_format)


def test_spans_may_be_durations_and_the_unit_is_the_users():
    _, y = pivot_visits(with_times(dates), **ARGS, horizon="1W", time_unit="h")
    assert list(y) == ["bp@120"]


def test_letter_case_is_merged_with_a_warning():
    with pytest.warns(UserWarning, match="'arm'.*'Placebo' into 'placebo'"):
        assert_clean_result(CLEAN.assign(arm=CLEAN["arm"].mask(CLEAN.index == 7, "Placebo ")))


def test_ordered_arms_keep_their_order_and_ids_their_zeros():
    arms = pd.Categorical(CLEAN["arm"], ["placebo", "drug"], ordered=True)
    X, _ = pivot_visits(CLEAN.assign(arm=arms, id=CLEAN["id"].map("{:03}".format)), **ARGS)
    assert X["treatment"].max() == "drug" and list(X.index) == ["002", "010", "011"]


def test_bands_are_categories_and_accents_have_one_spelling():
    bands = CLEAN["id"].map({2: "<30", 10: "30-50", 11: ">50"})
    site = ["Gen\u00e8ve", "Gene\u0300ve"] * 4
    X, _ = pivot_visits(CLEAN.assign(age=bands, smoker=site), **ARGS)
    assert list(X["age"]) == ["<30", "30-50", ">50"] and X["smoker"].nunique() == 1


def test_what_is_left_out_is_counted_in_one_warning():
    table = CLEAN.assign(
        arm=CLEAN["arm"].mask(CLEAN["id"] == 11), day=CLEAN["day"].mask(CLEAN.index == 0)
    )
    message = r"1 of 3 subjects: 1 without a treatment \(such as subject 11\).\n.*1 measurement"
    with pytest.warns(UserWarning, match=message) as caught:
        X, _ = pivot_visits(table, **ARGS)
    assert list(X.index) == [2, 10] and [w.filename for w in caught] == [__file__]


def edited(column, value, table=CLEAN):
    return table.assign(**{column: table[column].astype(object).mask(table.index == 1, value)})


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (edited("arm", "placebo"), {}, "'arm' changes within a subject: subject 2 has both"),
        (edited("age", 61), {}, "'age' changes within a subject"),
        (edited("start", 6), {}, "'start' changes within a subject"),
        (edited("bp", "<90"), {}, "'bp' should hold numbers, but has the text '<90'"),
        (edited("bp", "1,234"), {}, "'bp'.*'1,234'"),
        (edited("age", "unknown"), {}, "'age'.*'unknown'"),
        (CLEAN.assign(age="1,5"), {}, "'age'.*'1,5'"),
        (edited("day", "screening"), {}, "'day'.*'screening'"),
        (edited("bp", np.inf), {}, "'bp' has an infinite value"),
        (edited("id", " "), {}, "'id' is blank in a row"),
        (CLEAN.assign(id=CLEAN["id"] + 1e17), {}, "'id'.*too large"),
        (CLEAN.assign(day="01/02/2024"), {}, "'day' has the ambiguous date '01/02/2024'"),
        (edited("day", "01/25/2024", spelled("%d/%m/%Y")), {}, "ambiguous date"),
        (edited("day", "Jan 2024", spelled("%Y-%m-%d")), {}, "'day' has 'Jan 2024'"),
        (edited("day", "2024-02-30", spelled("%Y-%m-%d")), {}, "'day' has '2024-02-30'"),
        (edited("day", "2024-01-25 00:00Z", spelled("%Y-%m-%d")), {}, "mixes dates"),
        (with_times(dates), {"start": 0}, "'day' holds dates.*'start' holds numbers"),
        (ZONED.assign(start=dates(CLEAN["start"])), {}, "with a time zone.*without"),
        (with_times(dates).assign(start=dates(CLEAN["start"] + 0.5)), {}, "before or after"),
        (CLEAN, {"horizon": "30D"}, "horizon='30D' needs"),
        (CLEAN, {"horizon": 1}, "No subject has 'bp' measured after time zero"),
        (CLEAN, {"lookback": -1}, "lookback must be"),
        (CLEAN, {"outcome": "sbp"}, "no column 'sbp'"),
        (CLEAN, {"static": "bp"}, "both static and measured"),
        (CLEAN, {"static": "treatment"}, "meaning of its own"),
        (CLEAN, {"variable": "arm"}, "time, variable and value"),
        (CLEAN, {"variable": "arm", "value": "age"}, "'arm' has no variable 'bp'"),
        (CLEAN, {"time": None}, "needs its columns by time"),
        (CLEAN[:0], {}, "no row"),
        (pd.concat([CLEAN, CLEAN["bp"]], axis=1), {}, "'bp' more than once"),
    ],
)
def test_errors_name_the_column_and_an_example(table, options, message):
    with pytest.raises(ValueError, match=message):
        pivot_visits(table, **ARGS | options)


@pytest.mark.parametrize("long", [False, True])
def test_yes_and_no_at_visits_are_one_and_zero(long):
    visits = pd.DataFrame({"id": [1, 1, 2, 2, 3, 3], "week": [0, 1] * 3, "bp": range(120, 126)})

    def pivot(answers):
        table, layout = visits.assign(ill=answers), {}
        if long:
            table, layout = table.melt(["id", "week"]), {"variable": "variable", "value": "value"}
        return pivot_visits(table, id="id", time="week", outcome="ill", covariates=["bp"], **layout)

    spelt, coded = pivot(["No", "yes ", "YES", "no", None, "Yes"]), pivot([0, 1, 1, 0, np.nan, 1])
    for got, expected in zip(spelt, coded, strict=True):
        pd.testing.assert_frame_equal(got, expected)
    with pytest.raises(ValueError, match="should hold numbers"):
        pivot(["no", "yes", "maybe", "no", "no", "yes"])


@pytest.mark.parametrize("spellings", [("P2", "p2"), ("002", "2"), ("002", 2)])
def test_one_subject_under_two_spellings_is_refused(spellings):
    ids = [*spellings, spellings[0], *CLEAN["id"][3:].astype(str)]
    with pytest.raises(ValueError, match="differ only in leading zeros or letter case"):
        pivot_visits(CLEAN.assign(id=ids), **ARGS)
