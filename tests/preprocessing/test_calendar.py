"""Plain dates, times of day, zones and clock changes, in both functions."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from sklearn_causal.preprocessing import count_codes, pivot_visits

pytestmark = pytest.mark.filterwarnings("error")

LONDON, NEW_YORK, TOKYO = "Europe/London", "America/New_York", "Asia/Tokyo"
VISITS = {"id": "id", "time": "time", "start": "zero", "outcome": "value"}
EVENTS = {"id": "id", "time": "time", "index_time": "zero", "code": "code"}


def hours(values):
    return pd.to_timedelta(np.asarray(values), "h")


def year(days, time=0.0, zero=0.0):
    """Sixty subjects who start all over a year, with a row on each of `days`, at these hours."""
    first = pd.date_range("2024-01-03", periods=60, freq="6D")
    rows = pd.DataFrame({"id": range(60), "zero": first + hours(np.resize(zero, 60))})
    at = first + hours(np.resize(time, 60))
    parts = [rows.assign(time=at + pd.Timedelta(days=day), value=day) for day in days]
    return pd.concat(parts, ignore_index=True).assign(code=lambda t: t["value"].astype(str))


def zoned(table, zone, time=None, zero=None):
    """Put the times in `zone`, and then convert each column."""
    return table.assign(
        time=table["time"].dt.tz_localize(zone).dt.tz_convert(time or zone),
        zero=table["zero"].dt.tz_localize(zone).dt.tz_convert(zero or zone),
    )


def as_text(table):
    return table.astype({"time": str, "zero": str})


FORMS = {
    "naive": lambda t: t,
    "text": as_text,
    "UTC": lambda t: zoned(t, "UTC"),
    "London": lambda t: zoned(t, LONDON),
    "Lord Howe": lambda t: zoned(t, "Australia/Lord_Howe"),
    "offsets": lambda t: as_text(zoned(t, NEW_YORK)),
    "objects": lambda t: zoned(t, LONDON).astype({"time": object, "zero": object}),
    "categories": lambda t: zoned(t, LONDON).astype({"time": "category"}),
    "times in UTC": lambda t: zoned(t, LONDON, time="UTC"),
    "zero in UTC": lambda t: zoned(t, NEW_YORK, zero="UTC"),
    "offsets and Z": lambda t: as_text(zoned(t, LONDON, zero="UTC")),
    "polars": lambda t: pl.from_pandas(zoned(t, NEW_YORK)),
    "pyarrow": lambda t: pa.Table.from_pandas(zoned(t, LONDON)),
    "Arrow dtypes": lambda t: zoned(t, LONDON).convert_dtypes(dtype_backend="pyarrow"),
}
# Only plain dates show which zone these came from.
CONVERTED = {
    "London to UTC": lambda t: zoned(t, LONDON, "UTC", "UTC"),
    "Tokyo to UTC": lambda t: zoned(t, TOKYO, "UTC", "UTC"),
    "New York to Z": lambda t: as_text(zoned(t, NEW_YORK, "UTC", "UTC")),
    "UTC to New York": lambda t: zoned(t, "UTC", NEW_YORK, NEW_YORK),
    "London to Tokyo": lambda t: zoned(t, LONDON, TOKYO, TOKYO),
    "times in Tokyo": lambda t: zoned(t, LONDON, time=TOKYO),
    "zero in Tokyo": lambda t: zoned(t, LONDON, zero=TOKYO),
}
CLINIC = [8.5, 9.25, 11, 14, 16.75, 10.1, 13.3]


@pytest.mark.parametrize(
    ("form", "hour"),
    [(form, 0) for form in FORMS | CONVERTED] + [(form, CLINIC) for form in FORMS],
)
def test_a_day_is_a_calendar_day(form, hour):
    table = (FORMS | CONVERTED)[form](year([-91, -90, 0, 90, 91], hour, hour))
    X, y = pivot_visits(table, **VISITS, lookback=90, horizon="90D")
    assert X.count().to_dict() == {"value@-90": 60, "value@0": 60}
    assert y.count().to_dict() == {"value@90": 60}
    codes = count_codes(table, **EVENTS, lookback=90)
    assert list(codes.feature_names) == ["-90"] and codes.X.sum() == 60


@pytest.mark.parametrize("form", FORMS | CONVERTED)
def test_a_dated_code_on_the_index_day_stays_out_whatever_the_other_events_have(form):
    table = year([-31, -30, -1, 0], zero=CLINIC)
    if form != "London to Tokyo":
        table.loc[0, "time"] += pd.Timedelta(hours=10)
    guessed = form in CONVERTED and " to " in form
    with pytest.warns(UserWarning, match="another time zone") if guessed else nullcontext():
        codes = count_codes((FORMS | CONVERTED)[form](table), **EVENTS, lookback=30)
    assert list(codes.feature_names) == ["-1", "-30"] and codes.X.sum() == 120


@pytest.mark.parametrize("form", FORMS)
def test_a_timed_code_counts_on_the_index_day_only_before_a_timed_index(form):
    table = year([-9, 0], time=[7.5, 0, 15.2, 8.1], zero=[14, 14, 14, 0])
    codes = count_codes(FORMS[form](table), **EVENTS)
    assert list(codes.X[:, [1]].toarray().ravel()) == 15 * [1, 0, 0, 0]


@pytest.mark.parametrize("zone", [NEW_YORK, TOKYO])
def test_a_date_stamped_as_utc_does_not_leak_beside_a_local_index_time(zone):
    table = year([-3, 0], zero=[2, 12, 22])
    stamped = table.assign(time=zoned(table, "UTC")["time"], zero=zoned(table, zone)["zero"])
    for events in (stamped, zoned(table, "UTC", zero=zone)):
        assert list(count_codes(events, **EVENTS).feature_names) == ["-3"]


def test_admissions_at_one_hour_are_not_taken_for_the_next_day_of_another_zone():
    table = zoned(year([-9, 0], time=[0, 15.2, 16.1, 17.3], zero=14), "UTC")
    assert list(count_codes(table, **EVENTS).feature_names) == ["-9"]


def test_a_few_dates_show_which_of_two_zones_is_the_local_one():
    table = zoned(year([-9, 0], time=[0, 15.2, 16.1, 17.3], zero=CLINIC[:3]), TOKYO, time=LONDON)
    assert list(count_codes(table, **EVENTS).feature_names) == ["-9"]


def test_each_site_keeps_its_own_calendar_in_one_column_of_text():
    sites = [
        as_text(zoned(year([-30, 0, 90]), zone)).assign(id=lambda t, k=k: t["id"] + 100 * k)
        for k, zone in enumerate([LONDON, NEW_YORK, TOKYO])
    ]
    X, y = pivot_visits(pd.concat(sites), **VISITS, horizon=90)
    assert list(X) == ["value@-30", "value@0"] and y.count().to_dict() == {"value@90": 180}


def test_controls_take_a_case_date_as_a_date():
    table = zoned(year([-1, 0], time=CLINIC), LONDON).query("id == 30")
    events = pd.concat([table, table.assign(id=31, zero=table["zero"].mask([True, True]))])
    codes = count_codes(events, **EVENTS, observed_until="2099-12-31 00:00Z", lookback=1)
    assert codes.X.toarray().tolist() == [[1], [1]]
    assert (codes.index_time == table["zero"].iloc[0]).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("time", "zero", "dated"),
    [
        (CLINIC, 0, "start"),
        (CLINIC, [0] + 59 * [12], "start"),
        (0, CLINIC, "measurement"),
        ([0] + 59 * [7.5], CLINIC, "measurement"),
    ],
)
def test_a_plain_date_beside_a_time_on_the_day_of_the_start_is_refused(form, time, zero, dated):
    with pytest.raises(ValueError, match=f"subject 0 on the day.*the {dated} is a plain date"):
        pivot_visits(FORMS[form](year([0, 30], time, zero)), **VISITS)


@pytest.mark.parametrize(("time", "zero"), [(CLINIC, 0), (0, CLINIC)])
def test_from_or_to_a_plain_date_windows_and_resolution_count_whole_days(time, zero):
    table = year([-31, -30, 30, 31], time, zero)
    X, y = pivot_visits(table, **VISITS, lookback=30, horizon=30, resolution=1)
    assert (X.count().to_dict(), y.count().to_dict()) == ({"value@-30": 60}, {"value@30": 60})


def ward(first, zone=None):
    """Hourly readings for three days, whose value is the hours since a start in the first day."""
    times = pd.date_range(first, periods=72, freq="h", tz=zone)
    parts = [
        pd.DataFrame({"id": k, "time": times, "zero": times[k], "value": np.arange(72) - k})
        for k in range(24)
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("first", ["2024-03-30 08:00", "2024-10-26 08:00"])
@pytest.mark.parametrize("zone", [None, LONDON])
@pytest.mark.parametrize(("unit", "scale"), [("h", 1), ("D", 24)])
def test_hourly_records_run_through_midnight_and_clock_changes(first, zone, unit, scale):
    X, y = pivot_visits(ward(first, zone), **VISITS, time_unit=unit, pack=False)
    both = pd.concat([X, y], axis=1)
    assert both.count().sum() == 24 * 72 and X.max().max() == 0 and y.min().min() == 1
    times = [scale * float(name.partition("@")[2]) for name in both]
    assert_allclose([both.min(), both.max()], [times, times], atol=1e-6)


def test_dated_results_among_hourly_records_are_still_dates():
    vitals = ward("2024-05-01").assign(name="hr")
    lab = vitals.iloc[[5 * 72]].assign(name="lab")
    options = VISITS | {"variable": "name", "value": "value", "outcome": "hr"}
    pivot_visits(pd.concat([vitals, lab]), **options)
    with pytest.raises(ValueError, match="subject 5 on the day"):
        pivot_visits(pd.concat([vitals, lab]), **options, covariates="lab")
    spelled = pd.concat([as_text(vitals), as_text(lab).assign(time="2024-05-01", name="hr")])
    with pytest.raises(ValueError, match="subject 5 on the day"):
        pivot_visits(spelled, **options)


def test_midnight_on_the_index_day_is_never_counted():
    events = ward("2024-05-01 20:00").query("id > 4").assign(code="hr")
    with pytest.warns(UserWarning, match="very start of the index day"):
        codes = count_codes(events, **EVENTS, lookback="20h")
    assert codes.X.toarray().ravel().tolist() == [min(k, 20) - 1 for k in range(5, 24)]


def test_differences_of_plain_dates_do_not_leak():
    table = year([-9, 0], zero=CLINIC)
    since = table.assign(**{k: table[k] - pd.Timestamp("2020-01-01") for k in ("time", "zero")})
    with pytest.warns(UserWarning, match="60 event.*very start of the index day"):
        assert list(count_codes(since, **EVENTS).feature_names) == ["-9"]


def test_one_start_typed_with_its_time_may_be_midnight():
    table, options = ward("2024-05-01"), VISITS | {"time_unit": "h", "horizon": 1}
    assert list(pivot_visits(table, **options | {"start": "2024-05-02 00:00"})[1]) == ["value@1"]
    with pytest.raises(ValueError, match="the start is a plain date"):
        pivot_visits(table, **options | {"start": "May 2, 2024"})


@pytest.mark.parametrize(
    ("spelling", "date_format"),
    [
        ("%Y-%m-%dT%H%M%z", None),
        ("%b %d, %Y %I:%M %p %z", None),
        ("%Y-%m-%d %H:%M GMT%z", None),
        ("%d/%m/%y %H:%M%z", "%d/%m/%y %H:%M%z"),
    ],
)
def test_offsets_may_be_spelled_in_any_way(spelling, date_format):
    table = zoned(year([0, 90], CLINIC, CLINIC), NEW_YORK)
    text = table.assign(time=table["time"].dt.strftime(spelling))
    found = pivot_visits(text, **VISITS, date_format=date_format, time_unit="h")
    assert_frame_equal(found[1], pivot_visits(table, **VISITS, time_unit="h")[1])


@pytest.mark.parametrize("time", ["2024-01-15 08:00 EST", "2024-01-15+01:00"])
def test_a_zone_that_cannot_be_read_is_not_dropped(time):
    with pytest.raises(ValueError, match="must be an offset after the time"):
        pivot_visits(year([0, 1]).assign(time=time), **VISITS)
