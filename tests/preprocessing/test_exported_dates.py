"""Local records that were exported in UTC, with some of their values as plain dates."""

import warnings

import numpy as np
import pandas as pd
import pytest

from sklearn_causal.preprocessing import count_codes, pivot_visits

pytestmark = pytest.mark.filterwarnings("error")

ZONES = [
    *("Pacific/Honolulu", "America/Los_Angeles", "America/New_York", "America/St_Johns"),
    *("Europe/London", "Europe/Berlin", "Asia/Kolkata", "Asia/Tokyo", "Australia/Adelaide"),
    "Pacific/Auckland",
]
EVENTS = {"id": "id", "time": "time", "index_time": "zero", "code": "code"}
VISITS = {"id": "id", "time": "time", "start": "zero", "outcome": "value"}


def export(rng, local, zone, share, kinds):
    """Convert local times to UTC, and cut a share of them to a date: as written, or converted.

    Return these, and the local values that they stand for.
    """

    def in_utc(times):
        summer = np.ones(len(times), bool)
        return times.tz_localize(zone, summer, "shift_forward").tz_convert("UTC")

    kind = np.where(rng.random(len(local)) < share, rng.choice(kinds, len(local)), "time")
    times = in_utc(local).where(kind != "written", local.normalize().tz_localize("UTC"))
    times = times.where(kind != "converted", in_utc(local.normalize()))
    return times, local.where(kind == "time", local.normalize())


def records(seed, ticks=("s", "min", "h"), hours=None):
    """Return a table and its zone. The outcome is recorded at time zero, or later that day."""
    rng = np.random.default_rng(seed)
    zone, n, tick = str(rng.choice(ZONES)), rng.choice([1, 3, 10, 40, 300]), rng.choice(ticks)
    opens, closes = [(0, 24), (0, 24), (7, 22), (8, 18)][rng.integers(4)]
    if hours:
        zone, opens, closes = hours
    kinds = [["written"], ["converted"], ["written", "converted"]][rng.integers(3)]
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")

    def at(hours, day=0):
        return (days + pd.to_timedelta(hours + 24 * day, "h")).floor(tick)

    hour = rng.uniform(opens, closes, n)
    zero, local_zero = export(rng, at(hour), zone, rng.choice([0, 0, 0.2, 1]), kinds)
    local = {"outcome": at(hour + rng.integers(2) * rng.random(n) * (closes - hour))}
    local |= {str(day): at(rng.uniform(opens, closes, n), day) for day in (-30, -3, -1, 30)}
    share = rng.choice([0.02, 0.1, 0.3, 0.6])
    times = {code: export(rng, when, zone, share, kinds) for code, when in local.items()}
    starts = {"id": range(n), "zero": zero, "local_zero": local_zero}
    parts = [starts | {"time": t, "local": at, "code": code} for code, (t, at) in times.items()]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True), zone


def to_local(table, zone, names=("time", "zero")):
    return table.assign(**{name: table[name].dt.tz_convert(zone) for name in names})


def misplaced(table, **options):
    """Count the subjects with a value on the wrong side of the start; None if it is refused."""
    table = table.assign(value=1.0 * (table["local"] <= table["local_zero"]))
    # The outcome is never before the start, although a plain date makes it look so.
    table.loc[(table["code"] == "outcome") & (table["local"] < table["local_zero"]), "value"] = 0
    table.loc[table["time"] == table["zero"], "value"] = 1  # one timestamp is one moment
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            X, y = pivot_visits(table, **VISITS, **options, pack=True)
    except ValueError as error:
        assert "exact_times=True" in str(error)
        return None
    early, late = X.filter(like="value") < 1, y.filter(like="value") > 0
    return (early.any(axis=1) | late.any(axis=1)).sum()


def counts(table, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        codes = count_codes(table, **EVENTS, vocabulary=["outcome", "-30", "-3", "-1"], **options)
    return codes.X.toarray().mean(axis=0)


@pytest.mark.parametrize("stated", [False, True])
def test_the_outcome_never_leaks_and_earlier_days_stay(stated):
    found = []
    for seed in range(70):
        table, zone = records(seed)
        found.append(counts(table, time_zone=zone if stated else None))
    outcome, month, three_days, eve = np.transpose(found)
    assert not outcome.any() and month.all() and three_days.min() == 1
    assert eve.mean() > (0.9 if stated else 0.6)


def test_dates_do_not_leak_once_their_column_is_converted_to_local_time():
    for seed in range(30):
        for ticks in (["s", "min"], ["h"]):
            assert counts(to_local(*records(seed, ticks)))[0] == 0


def test_no_measurement_lands_on_the_wrong_side_of_the_start():
    found = []
    for seed in range(25):
        table, zone = records(seed, ["h"])
        found += [misplaced(table, time_zone=zone), misplaced(to_local(table, zone))]
        found += [misplaced(table), misplaced(records(seed, ["min"])[0])]
    assert set(found) == {0, None}


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
@pytest.mark.parametrize("tick", ["s", "min", "h"])
def test_laboratory_times_around_the_clock_are_kept(zone, tick):
    rng = np.random.default_rng(0)
    hours = np.repeat(rng.uniform(0, 9000, 300), 4) + [[0], [1]] * rng.uniform(-72, 72, 1200)
    zero, time = (pd.to_datetime(h + 470_000, unit="h", utc=True).floor(tick) for h in hours)
    table = pd.DataFrame({"id": np.arange(1200) // 4, "value": 1})
    table = table.assign(zero=zero.tz_convert(zone), time=time.tz_convert(zone)).drop_duplicates()

    def kept(**options):
        X, y = pivot_visits(table, **VISITS, pack=True, **options)
        return X.filter(like="value").count().sum() + y.count().sum()

    assert kept(exact_times=True) == len(table)
    options = {}
    if (zone, tick) == ("UTC", "h"):  # each of these hours is midnight somewhere
        with pytest.raises(ValueError, match="Pass the subjects' local zone as time_zone"):
            kept()
        options = {"time_zone": "UTC"}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert kept(**options) > 0.95 * len(table)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo", "Australia/Adelaide"])
@pytest.mark.parametrize("share", [0, 0.04])
def test_a_few_converted_dates_show_among_whole_hours_around_the_clock(zone, share):
    rng = np.random.default_rng(0)
    hours = np.repeat(rng.uniform(0, 17_500, 1000), 2) + [[0], [1]] * rng.uniform(-72, 72, 2000)
    start, local = (pd.to_datetime(h + 470_000, unit="h").floor("h") for h in hours)
    table = pd.DataFrame({"id": np.arange(2000) // 2, "code": "lab"})
    table["zero"], table["local_zero"] = export(rng, start, zone, 0, ["converted"])
    table["time"], table["local"] = export(rng, local, zone, share, ["converted"])
    assert misplaced(table, time_zone=zone) == (None if share else 0)


@pytest.mark.parametrize(("opens", "closes"), [(9, 17), (4, 21), (6, 22)])
def test_appointments_in_long_or_short_opening_hours_are_all_kept(opens, closes):
    rng = np.random.default_rng(0)
    days = np.repeat(rng.integers(700, size=300), 3) + [[0], [1]] * np.tile([-7, 0, 7], 300)
    hours = 24 * (days + 19_000) + [
        np.repeat(rng.integers(opens, closes, 300), 3),
        rng.integers(opens, closes, 900),
    ]
    zero, time = (pd.to_datetime(h, unit="h", utc=True) for h in hours)
    table = pd.DataFrame({"id": np.arange(900) // 3, "zero": zero, "time": time, "value": 1})
    X, y = pivot_visits(table, **VISITS, pack=True)
    assert X.filter(like="value").count().sum() + y.count().sum() == 900


def test_a_lone_midnight_among_whole_hours_is_left_out_aloud():
    zero = pd.date_range("2024-01-01 12:00", periods=96, freq="25h")
    parts = [{"time": zero + pd.Timedelta(days=day), "value": 1} for day in (-2, 2)]
    table = pd.concat(pd.DataFrame(part).assign(id=range(96), zero=zero) for part in parts)
    table = pd.concat([table, table[:1].assign(time=pd.Timestamp("2024-01-01"), value=9)])
    with pytest.warns(UserWarning, match="Left out 1 measurement.*subject 0.*exact_times"):
        assert pivot_visits(table, **VISITS)[0].max().max() == 1
    assert pivot_visits(table, **VISITS, exact_times=True)[0].max().max() == 9


@pytest.mark.parametrize(
    "hours",
    [
        ("America/Los_Angeles", 8, 11),
        ("America/Los_Angeles", 0, 10),
        ("Australia/Sydney", 18, 21),
        ("Pacific/Honolulu", 21, 24),
    ],
)
def test_records_that_fall_in_utcs_daytime_do_not_leak(hours):
    for seed in range(12):
        assert counts(records(seed, hours=hours)[0])[0] == 0


def test_exact_times_settles_a_value_at_midnight_in_utc():
    table = to_local(one_subject("2024-01-15 01:00", "2024-01-15 00:00"), "Asia/Tokyo")
    with pytest.raises(ValueError, match="exact_times=True"):
        pivot_visits(table, **VISITS)
    assert pivot_visits(table, **VISITS, exact_times=True)[0].max().max() == 3
    assert list(count_codes(table, **EVENTS, exact_times=True).feature_names) == ["near", "old"]


def one_subject(zero, time):
    """Return a row at `time`, beside others that are long before and after `zero`."""
    times = pd.to_datetime(
        ["2023-03-01 02:17", "2023-06-01 21:43", time, "2025-06-01 11:09"], utc=True
    )
    rows = {"time": times, "code": ["old", "old", "near", "late"], "value": [1, 2, 3, 4]}
    return pd.DataFrame(rows).assign(id=1, zero=pd.Timestamp(zero, tz="UTC"))


# The start, a value on the same local day, where that is, and a zone in which the value is earlier.
SAME_DAY = [
    ("2024-01-16 02:10", "2024-01-15 00:00", "America/New_York", "Europe/Paris"),
    ("2024-01-15 00:00", "2024-01-14 22:10", "Asia/Tokyo", "UTC"),
    ("2024-01-15 14:10", "2024-01-15 05:00", "America/New_York", "UTC"),
    ("2024-01-15 06:10", "2024-01-14 18:30", "Asia/Kolkata", "Europe/Paris"),
    ("2024-11-04 04:40", "2024-11-03 04:00", "America/New_York", "UTC"),  # a day of 25 hours
]


@pytest.mark.parametrize(("zero", "time", "home", "elsewhere"), SAME_DAY)
def test_a_code_in_doubt_is_left_out_until_the_zone_is_given(zero, time, home, elsewhere):
    table = one_subject(zero, time)
    with pytest.warns(UserWarning, match="1 event.* on the local index day.*time_zone"):
        assert list(count_codes(table, **EVENTS).feature_names) == ["old"]
    assert list(count_codes(table, **EVENTS, time_zone=home).feature_names) == ["old"]
    assert list(count_codes(table, **EVENTS, time_zone=elsewhere).feature_names) == ["near", "old"]


@pytest.mark.parametrize(("zero", "time", "home", "elsewhere"), SAME_DAY)
def test_a_measurement_in_doubt_is_refused_until_the_zone_is_given(zero, time, home, elsewhere):
    table = one_subject(zero, time)
    with pytest.raises(ValueError, match=r"subject 1 may be before or after.*time_zone"):
        pivot_visits(table, **VISITS)
    with pytest.raises(ValueError, match="subject 1 on the day of the start"):
        pivot_visits(table, **VISITS, time_zone=home)
    assert pivot_visits(table, **VISITS, time_zone=elsewhere)[0].max().max() == 3


def test_hourly_records_in_utc_are_times_but_a_lone_code_among_them_may_be_a_date():
    times = pd.date_range("2024-05-01 01:00", periods=60, freq="h", tz="UTC")
    chart = pd.DataFrame({"id": 1, "time": times, "zero": times[40], "code": "pulse", "value": 1})
    assert pivot_visits(chart, **VISITS)[0].count().sum() == 41
    events = pd.concat([chart, chart, chart.iloc[[27]].assign(code="outcome")])
    with pytest.warns(UserWarning, match="on the local index day"):
        codes = count_codes(events, **EVENTS)
    assert list(codes.feature_names) == ["pulse"] and codes.X.sum() == 39  # all but 00:00


def test_appointments_by_day_are_taken_as_they_are():
    times = pd.to_datetime(["2024-01-14 00:00", "2024-01-15 09:00", "2024-01-15 00:00"], utc=True)
    table = pd.DataFrame({"id": 1, "time": times, "code": ["eve", "morning", "outcome"]})
    codes = count_codes(table.assign(zero=times[1] + pd.Timedelta("90min")), **EVENTS)
    assert list(codes.feature_names) == ["eve", "morning"]


def test_a_time_zone_must_exist_and_have_zoned_times_to_apply_to():
    table = one_subject("2024-01-15", "2024-01-01 08:00")
    for zone in ("Eastern", "", 5):
        with pytest.raises(ValueError, match="time_zone must name a zone"):
            count_codes(table, **EVENTS, time_zone=zone)
    with pytest.raises(ValueError, match="'time' holds dates without a time zone"):
        pivot_visits(table.assign(time=table["time"].dt.date), **VISITS, time_zone="UTC")


def same_day_results(zone, hour, share=0.3):
    """Return exact times in `zone`, of which a share are at `hour` instead, as dates are at 0."""
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=300), "D")

    def at(day, hours):
        times = (days + pd.to_timedelta(24 * day + hours, "h")).floor("s")
        return times.tz_localize(zone, np.ones(300, bool), "shift_forward")

    starts = {"id": range(300), "zero": at(0, rng.uniform(9, 12, 300)), "value": 1}
    hours = np.where(rng.random((3, 300)) < share, hour, rng.uniform(13, 18, (3, 300)))
    parts = [starts | {"time": at(day, own)} for day, own in zip((-30, 0, 30), hours, strict=True)]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


@pytest.mark.parametrize(
    ("home", "shown_in"),
    [
        ("America/New_York", "America/Chicago"),
        ("Europe/London", "Europe/Berlin"),
        ("Europe/Berlin", "America/Chicago"),
        ("Asia/Tokyo", "Europe/London"),
        ("Asia/Tokyo", "Asia/Kolkata"),  # neither changes its clocks
        ("America/New_York", "America/Los_Angeles"),  # both change them on the same days
    ],
)
def test_dates_that_were_converted_to_a_third_zone_are_not_read_as_times(home, shown_in):
    table = to_local(same_day_results(home, 0), shown_in)
    with pytest.raises(ValueError, match=r"may be before or after.*time_zone"):
        pivot_visits(table, **VISITS)
    same_day = abs(table["time"] - table["zero"]) < pd.Timedelta("1D")
    assert counts(table.assign(code=np.where(same_day, "outcome", "-30")))[0] == 0


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Shanghai"])
@pytest.mark.parametrize("hour", [4, 6])
def test_a_wards_morning_tests_are_not_taken_for_dates(zone, hour):
    rng = np.random.default_rng(0)
    days = np.repeat(19_500 + rng.integers(700, size=200), 3) + [[0], [1]] * np.tile(
        [-1, 0, 1], 200
    )
    hours = np.repeat(rng.uniform(0, 24, 200), 3), rng.uniform(0, 24, 600)
    hours[1][rng.random(600) < 0.4] = hour
    local = (pd.to_datetime(h, unit="h").floor("s") for h in 24 * days + hours)
    zero, time = (t.tz_localize(zone, np.ones(600, bool), "shift_forward") for t in local)
    table = pd.DataFrame({"id": np.arange(600) // 3, "zero": zero, "time": time, "value": 1})
    X, y = pivot_visits(table, **VISITS, pack=True)
    assert X.filter(like="value").count().sum() + y.count().sum() == 600


@pytest.mark.parametrize("hours", [6, 8, [7, 8] * 150, [2, 6, 8] * 100])
@pytest.mark.parametrize("zone", ["America/Chicago", "Europe/Berlin"])
def test_a_local_timetable_is_not_taken_for_the_dates_of_a_third_zone(zone, hours):
    table = same_day_results(zone, hours)
    table = table[table["time"].dt.tz_convert("UTC").dt.hour > 0]
    history = pivot_visits(table, **VISITS, pack=True)[0].filter(like="value")
    assert history.count().sum() == (table["time"] < table["zero"]).sum()


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_appointments_that_are_by_day_only_in_another_zone_show_its_dates(share):
    table = same_day_results("Pacific/Auckland", 0, share)
    table = table.assign(**{name: table[name].dt.floor("h") for name in ("time", "zero")})
    same_day = abs(table["time"] - table["zero"]) < pd.Timedelta("1D")
    table = to_local(table, "Asia/Kolkata").assign(code=np.where(same_day, "outcome", "-30"))
    assert counts(table)[:2].tolist() == [0, 1]


def test_a_timetable_that_may_be_dates_is_read_once_its_zone_is_confirmed():
    table = to_local(same_day_results("Asia/Tokyo", 0), "Asia/Kolkata")
    history = pivot_visits(table, **VISITS, pack=True, time_zone="Asia/Kolkata")[0]
    assert history.filter(like="value").count().sum() == (table["time"] < table["zero"]).sum()


def hourly_in_utc():
    """Return whole hours around the clock, with none near a start."""
    zero = pd.date_range("2024-01-15 14:00", periods=48, freq="25h", tz="UTC")
    parts = [{"time": zero + pd.Timedelta(days=day)} for day in (-9, 9)]
    table = pd.concat(pd.DataFrame(part).assign(id=range(48), zero=zero) for part in parts)
    return table.assign(value=1)


def test_dates_among_the_records_show_that_a_start_may_be_one():
    table = hourly_in_utc()
    dates = table.assign(time=table["time"].dt.normalize() + pd.Timedelta("5h"))
    on_the_day = table[table["zero"].dt.hour == 5].assign(
        time=lambda t: t["zero"] + pd.Timedelta("3h")
    )
    with pytest.raises(ValueError, match="may be before or after"):
        pivot_visits(pd.concat([table, dates, on_the_day]), **VISITS)


def test_a_lone_converted_date_and_an_early_test_make_one_table_until_the_zone_is_given():
    table = hourly_in_utc()
    date = pd.Timestamp("2024-01-15", tz="America/New_York").tz_convert("UTC")
    test = pd.Timestamp("2024-01-15 05:00", tz="Europe/London").tz_convert("UTC")
    new_york, london = (pd.concat([table, table[:1].assign(time=t, value=9)]) for t in (date, test))
    pd.testing.assert_frame_equal(new_york, london)
    assert pivot_visits(london, **VISITS, time_zone="Europe/London")[0].max().max() == 9
    for zone in (None, "America/New_York"):
        with pytest.warns(UserWarning, match="Left out 1 measurement"):
            assert pivot_visits(new_york, **VISITS, time_zone=zone)[0].max().max() == 1


def test_dates_in_a_third_zone_are_placed_rightly_or_refused():
    # Whole hours are by day here, since around the clock a few dates look like any other value.
    found = []
    for seed in range(60):
        for table, zone in (records(seed, ["s", "min"]), records(seed, ["h"], (ZONES[2], 8, 18))):
            found.append(misplaced(to_local(table, ZONES[(ZONES.index(zone) + 1 + seed % 9) % 10])))
    assert set(found) == {0, None}


def around_the_clock(zone, share, kind="converted", tick="s", n=300):
    """Return a record on the day of each start, and others long before and after it."""
    rng = np.random.default_rng(0)
    days = np.repeat(19_500 + rng.integers(700, size=n), 3) + [[0], [1]] * np.tile([-9, 0, 9], n)
    hours = np.repeat(rng.uniform(0, 24, n), 3), rng.uniform(0, 24, 3 * n)
    start, local = (pd.to_datetime(h, unit="h").floor(tick) for h in 24 * days + hours)
    table = pd.DataFrame({"id": np.arange(3 * n) // 3, "code": ["-30", "outcome", "late"] * n})
    table["zero"], table["local_zero"] = export(rng, start, zone, 0, [kind])
    table["time"], table["local"] = export(rng, local, zone, share, [kind])
    timed = table["local"] != table["local"].dt.normalize()
    table.loc[timed & (table["local"] < table["local_zero"]), "code"] = "-30"
    return table


@pytest.mark.parametrize(
    ("home", "shown_in", "kind"),
    [
        ("Asia/Tokyo", "Asia/Kolkata", "converted"),
        ("America/New_York", "Europe/Berlin", "converted"),
        ("America/Los_Angeles", "Europe/Berlin", "written"),
    ],
)
def test_a_few_dates_in_a_third_zone_show_without_a_working_day(home, shown_in, kind):
    table = to_local(around_the_clock(home, 0.03, kind), shown_in)
    assert counts(table)[0] == 0 and not misplaced(table)


def test_clock_changes_tell_dates_from_a_morning_round():
    dates = to_local(around_the_clock("Asia/Tokyo", 0.3), "America/Los_Angeles")  # 07:00 or 08:00
    with pytest.raises(ValueError, match=r"may be before or after.*time_zone"):
        pivot_visits(dates.assign(value=1), **VISITS)
    wall = dates["time"].dt.tz_localize(None)
    wall = wall.mask(wall.dt.strftime("%X") == "08:00:00", wall - pd.Timedelta("1h"))
    ward = dates.assign(time=wall.dt.tz_localize("America/Los_Angeles", "NaT", "NaT")).dropna()
    X, y = pivot_visits(ward.assign(value=1), **VISITS, pack=True)
    assert X.filter(like="value").count().sum() + y.count().sum() == len(ward)


def test_a_faint_doubt_leaves_values_out_and_refuses_nothing():
    table = to_local(around_the_clock("Asia/Shanghai", 0, n=6), "Asia/Shanghai").assign(value=1)
    starts = table.drop_duplicates("id")
    # Each subject has a test at the last 06:00 before the start, which is Johannesburg's midnight.
    six = pd.Timedelta("6h")
    table = pd.concat([table, starts.assign(time=(starts["zero"] - six).dt.normalize() + six)])
    with pytest.warns(UserWarning, match=r"Left out \d+ measurement.*time_zone"):
        pivot_visits(table, **VISITS, pack=True)
    X, y = pivot_visits(table, **VISITS, pack=True, time_zone="Asia/Shanghai")
    assert X.filter(like="value").count().sum() + y.count().sum() == len(table)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Europe/Berlin", "America/Lima"])
@pytest.mark.parametrize("shifts", [[6.5, 12, 17.5], [14, 22], [12], np.arange(2, 24)])
def test_subjects_who_each_keep_to_one_hour_are_not_refused(zone, shifts):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        start = np.repeat(24 * (19_500 + rng.integers(700, size=200)) + rng.choice(shifts, 200), 5)
        hours = start, start + np.tile([-168, -24, -0.4, 24, 168], 200)
        zero, time = (pd.to_datetime(h, unit="h").round("s") for h in hours)
        table = pd.DataFrame({"id": np.arange(1000) // 5, "value": 1})
        table["zero"], table["time"] = (t.tz_localize(zone, "NaT", "NaT") for t in (zero, time))
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            X, y = pivot_visits(table.dropna(), **VISITS, pack=True)
        assert X.filter(like="value").count().sum() + y.count().sum() > 970


def test_converted_dates_and_a_morning_round_make_one_table_until_the_zone_is_given():
    dates = around_the_clock("Africa/Johannesburg", 0.3).assign(value=1)
    ward = to_local(dates, "Asia/Shanghai")  # where three in ten tests are taken at 06:00
    history = pivot_visits(ward, **VISITS, pack=True)[0].filter(like="value")
    assert history.count().sum() == (ward["time"] < ward["zero"]).sum()
    with pytest.raises(ValueError, match="on the day of the start"):
        pivot_visits(ward, **VISITS, time_zone="Africa/Johannesburg")
