"""Tables of events that would give a confident wrong answer, and those that only look like them."""

import numpy as np
import pandas as pd
import pytest

from sklearn_causal import CFODESurvival
from sklearn_causal._events import check_rows, read_events
from sklearn_causal._events.hindsight import recorded_at_the_end
from sklearn_causal.inspection import (
    average_treatment_effect,
    effect_analysis,
    recommend_treatment,
)
from sklearn_causal.preprocessing import pivot_visits


def observe(event_time, end):
    return pd.DataFrame({"event": 1 * (event_time <= end), "duration": np.minimum(event_time, end)})


def trial(n=1500, *, slope=0.6, rate=0.25, ratio=0.5, dropout=1e-9):
    """Patients enter over three years, and the study closes at five."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"score": rng.normal(size=n), "treatment": rng.random(n) < 0.5})
    hazard = rate * np.exp(slope * X["score"]) * np.where(X["treatment"], ratio, 1)
    entry = rng.uniform(0, 3, n)
    end = np.minimum(5 - entry, rng.exponential(1 / dropout, n))
    return X, observe(rng.exponential(1 / hazard), end), entry, rng


def average(X, y, **options):
    return average_treatment_effect("auto", X, y, times=[2.0], **options)


def fit(X, y, **options):
    return CFODESurvival(max_iter=2, random_state=0).fit(X, y, **options)


def test_competing_causes_need_an_outcome_to_decide_by():
    X, y, _, rng = trial(600, ratio=1)
    poisoned = rng.exponential(np.where(X["treatment"], 2, 30))
    y = y.mask(poisoned < y["duration"], pd.DataFrame({"event": 2, "duration": poisoned}), axis=0)
    model = fit(X, y)
    for outcome in (None, "risk"):
        with pytest.raises(ValueError, match="2 competing causes"):
            recommend_treatment(model, X[:50], time=2, greater_is_better=False, outcome=outcome)
    advice = recommend_treatment(model, X[:50], time=2, greater_is_better=True, outcome="rmst")
    assert advice["decision"].eq("do not treat").mean() > 0.8


def test_greater_is_better_is_about_the_named_outcome_of_a_recovery():
    X, y, *_ = trial(600, ratio=3)
    model = fit(X, y)
    for outcome, better in [("risk", True), ("rmst", False)]:
        advice = recommend_treatment(
            model, X[:50], time=2, greater_is_better=better, outcome=outcome
        )
        assert advice["decision"].eq("treat").mean() > 0.8


# Each takes the time of entry and the duration, and returns columns of X.
LATER = {
    "last contact": lambda entry, d, rng: {"late": (12 * (entry + d)).round()},
    "its year": lambda entry, d, rng: {"late": 2015 + (entry + d - 0.01) // 1},
    "time since": lambda entry, d, rng: {"late": 5 - entry - d + rng.uniform(0, 0.2, len(d))},
    "visits": lambda entry, d, rng: {"late": rng.poisson(4 * d)},
    "total dose": lambda entry, d, rng: {"late": d * rng.lognormal(0, 0.4, len(d))},
    "age at exit": lambda entry, d, rng: {
        "age": (age := rng.normal(60, 10, len(d))).round(),
        "late": (age + d).round(),
    },
}


@pytest.mark.parametrize("dropout", [1e-9, 0.2])
@pytest.mark.parametrize("kind", LATER)
def test_a_column_from_the_end_of_follow_up_is_refused(kind, dropout):
    X, y, entry, rng = trial(dropout=dropout)
    X = X.assign(**LATER[kind](entry, y["duration"], rng))
    for call in (average, fit):
        with pytest.raises(ValueError, match=r"away in .*'late'"):
            call(X, y)


def test_visits_are_refused_where_all_are_followed_equally_long_and_in_sites():
    X, y, _, rng = trial()
    y = observe(y["duration"], 2).assign(event=y["event"] * (y["duration"] <= 2))
    with pytest.raises(ValueError, match="away in 'visits'"):
        average(X.assign(visits=rng.poisson(6 * y["duration"])), y, groups=X.index % 12)


@pytest.mark.parametrize("dropout", [1e-9, 0.2])
@pytest.mark.parametrize(("n", "rate"), [(200, 0.25), (2000, 2), (20_000, 0.002)])
@pytest.mark.parametrize("slope", [1, 3])
def test_the_date_of_entry_and_a_very_strong_score_are_not(slope, n, rate, dropout):
    X, y, entry, _ = trial(n, slope=slope, rate=rate, dropout=dropout)
    score = X["score"]
    honest = [entry, entry // 1, score, pd.qcut(-score, 10, labels=False), np.exp(-slope * score)]
    assert not recorded_at_the_end(np.column_stack(honest), read_events(y)[0], None).size


def split_at_treatment():
    """Return (start, stop] rows for a useless drug, and the patients with their starts."""
    X, y, _, rng = trial(500, ratio=1)
    patients = X[["score"]].join(y).assign(start=rng.exponential(1.5, len(X))).rename_axis("id")
    began = patients.query("start < duration")
    before = patients.assign(treatment=0, start=0.0)
    before.loc[began.index, ["event", "duration"]] = np.column_stack(
        [0 * began["event"], began["start"]]
    )
    rows = pd.concat([before, began.assign(treatment=1)])
    return rows, patients.assign(start=began["start"]).reset_index()


@pytest.mark.parametrize("call", [average, fit])
def test_the_intervals_of_a_counting_process_are_refused(call):
    rows, _ = split_at_treatment()
    X, y = rows[["score", "treatment"]], rows[["event", "duration"]]
    with pytest.raises(ValueError, match=r"only in their longest row.*start= to pivot_visits"):
        call(X, y)
    with pytest.raises(ValueError, match="only in their longest row"):
        call(X.reset_index(drop=True), y.reset_index(drop=True), groups=rows.index.to_numpy())
    with pytest.raises(ValueError, match="'start' is the duration of the row before"):
        call(rows[["score", "treatment", "start"]], y)


@pytest.mark.parametrize("clock", ["total", "gap"])
def test_recurrent_events_are_refused(clock):
    X, _, _, rng = trial(200)
    times = pd.DataFrame(rng.exponential(2, (200, 20)).cumsum(axis=1))
    times = times.where(times.shift(axis=1, fill_value=0) < 3).stack().dropna().droplevel(1)
    y = observe(times, 3).rename_axis("id")
    if clock == "gap":
        y["duration"] -= y["duration"].groupby("id").shift(fill_value=0)
    with pytest.raises(ValueError, match=r"recurrent events.*first row"):
        average(X.loc[y.index].rename_axis("id"), y)


@pytest.mark.parametrize("rate", [0.02, 0.25, 3])
@pytest.mark.parametrize("size", [1.5, 2, 5, 50])
@pytest.mark.parametrize("censored_together", [True, False])
def test_eyes_and_clusters_are_not(size, rate, censored_together):
    X, _, entry, rng = trial()
    groups = (np.arange(len(X)) // size).astype(int)
    times = rng.exponential(1 / rate / rng.gamma(2, 0.5, len(X))[groups])
    y = observe(times, 5 - (entry[groups] if censored_together else entry))
    check_rows(X, read_events(y)[0], groups)


def test_emulated_trials_are_not():
    patients = split_at_treatment()[1]
    names = {"id": "id", "start": "start", "event": "event", "duration": "duration"}
    X, y = pivot_visits(patients, static=["score"], **names)
    risk = average(X, y, population="treated").iloc[0]
    assert risk["lower"] < 0 < risk["upper"]


@pytest.mark.parametrize(
    "name", ["censored", "CNSR", "censor", "is_censored", "alive", "event_free"]
)
def test_a_field_that_may_mark_the_censored_is_not_read_as_the_event(name):
    with pytest.raises(ValueError, match=f"field {name!r} stands where the event should"):
        read_events(np.rec.fromarrays([[True, False], [1.0, 2.0]], names=[name, "time"]))


@pytest.mark.parametrize("name", ["Status", "death", "uncensored", "e.tdm"])
def test_other_fields_are(name):
    y = np.rec.fromarrays([[True, False], [1.0, 2.0]], names=[name, "time_to_censoring"])
    assert read_events(y)[0].cause.tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore:For .* hardly ever measured")
def test_late_entrants_widen_an_interval_only_by_what_was_not_seen_of_them():
    X, y, entry, _ = trial(rate=0.1)
    without, study = (
        effect_analysis("auto", table, y, times=[3.5]) for table in (X, X.assign(entry=entry))
    )
    ratios = study.summary()["std_error"] / without.summary()["std_error"]
    assert ratios.between(0.9, 2).all()
    widths = [one.curves([3.5]).eval("upper - lower") for one in (study, without)]
    assert np.divide(*widths).between(0.9, 2.5).all()


@pytest.mark.filterwarnings("ignore:For .* hardly ever measured")
def test_an_effect_that_no_follow_up_could_show_is_within_the_interval():
    """In late entrants alone, the drug halves the hazard once they can no longer be followed."""
    X, _, entry, rng = trial(8000)
    whole = rng.exponential(4, len(X))
    helped = np.where(whole > 5 - entry, 2 * whole - (5 - entry), whole)
    truth = np.mean(helped <= 4) - np.mean(whole <= 4)
    y = observe(whole, 5 - entry)
    risk = average_treatment_effect("auto", X.assign(entry=entry), y, times=[4]).iloc[0]
    assert risk["lower"] < truth < -0.03
    assert risk["upper"] - risk["lower"] < 0.2
