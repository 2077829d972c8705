"""Average effects on a time to an event, against Aalen and Johansen's curves and known truths."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_causal import CFODESurvival
from sklearn_causal._events import Events, aalen_johansen, read_events, within_follow_up
from sklearn_causal.datasets import make_heart_failure
from sklearn_causal.inspection import (
    EffectDisplay,
    SurvivalDisplay,
    average_treatment_effect,
    effect_analysis,
    make_effect_scorer,
)
from sklearn_causal.inspection._survival.censoring import completed, fit_censoring
from sklearn_causal.inspection._survival.prompted import read_markers

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


class Blind(BaseEstimator):
    """A survival model that ignores X."""

    def fit(self, X, y):
        self.events_ = Events(y["event"].astype(int), y["duration"])
        return self

    def predict_cumulative_incidence(self, X, times):
        return np.tile(aalen_johansen(self.events_, times), (len(X), 1, 1))


class BySex(BaseEstimator):
    def fit(self, X, y):
        self.models_ = [Blind().fit(X, y[X["female"] == sex]) for sex in (0, 1)]
        return self

    def predict_cumulative_incidence(self, X, times):
        men, women = (model.predict_cumulative_incidence(X, times) for model in self.models_)
        return np.where(X["female"].to_numpy(bool)[:, None, None], women, men)


def rates(X, arm):
    """The drug helps women, and harms men a little. The second cause competes."""
    first = 0.3 * np.exp(0.8 * X["sick"] + arm * np.where(X["female"], -1.2, 0.3))
    return first.to_numpy(), 0.1


def cohort(n=3000, seed=0, leaving=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"sick": rng.normal(size=n), "female": rng.random(n) < 0.5})
    X["treatment"] = arm = rng.random(n) < expit(0.7 * X["sick"])
    first, second = rates(X, arm)
    time, cause = (
        rng.exponential(1 / (first + second)),
        1 + (rng.random(n) > first / (first + second)),
    )
    left = rng.exponential(4 / np.exp(leaving * X["sick"].clip(-1.5, 1.5) * arm))
    return X, pd.DataFrame({"event": cause * (time <= left), "duration": np.minimum(time, left)})


def means(X, arm, time=2):
    """Return each subject's risks of both causes, and their event-free time."""
    first, second = rates(X, arm)
    free = -np.expm1(-time * (first + second)) / (first + second)
    return np.column_stack([first * free, second * free, free])


def effects(X):
    return means(X, 1) - means(X, 0)


def assert_near(table, truth, at_most):
    assert np.all(np.abs(table["effect"] - truth) < 3 * table["std_error"]), (table, truth)
    assert np.all(table["std_error"] < at_most), table


@pytest.fixture(scope="module")
def study():
    return effect_analysis("auto", *cohort(), times=2)


@pytest.mark.parametrize("grid", [1e-9, 0.5])
def test_without_covariates_the_scores_average_to_aalen_johansen(grid):
    _, y = cohort(200)
    events = Events(y["event"].to_numpy(), np.floor(y["duration"].to_numpy() / grid) * grid)
    cuts, hazards = np.array([0, 1, 2.0]), np.full((200, 2, 2), 0.7)  # a wrong model
    censoring = fit_censoring(events, np.full((200, 2), [3.0, 0.2]), cuts, np.ones(200))
    found, steps = completed(events, hazards, cuts, censoring, 2.0)[0], np.arange(2e4) / 1e4
    area = aalen_johansen(events, steps)[0].mean() * 2
    assert_allclose(found.mean(axis=0), [*aalen_johansen(events, 2.0), area], atol=1e-4)


def test_a_right_event_model_makes_up_for_a_wrong_one_of_censoring():
    X, y = cohort(40_000, leaving=1.5)
    X, y = X[X["treatment"]], y[X["treatment"]]
    events, cuts, ones = (
        Events(*(y[name].to_numpy() for name in y)),
        np.array([0, 2.0]),
        np.ones(len(X)),
    )
    hazards = np.column_stack(np.broadcast_arrays(*rates(X, 1)))[..., None]
    found = completed(events, hazards, cuts, fit_censoring(events, ones[:, None], cuts, ones), 2.0)
    truth = means(X, 1).mean(axis=0)
    assert abs(aalen_johansen(events, 2.0)[1] - truth[0]) > 0.05
    assert_allclose(found[0].mean(axis=0)[1:], truth, atol=0.012)


def test_right_weights_make_up_for_a_wrong_event_model():
    X, y = cohort(12_000)
    table = average_treatment_effect(Blind(), X, y, times=2, propensity=LogisticRegression(), cv=2)
    assert_near(table, effects(X).mean(axis=0), [0.015, 0.01, 0.02])


def test_each_cause_and_the_event_free_time_have_a_row(study):
    table, (X, _) = study.summary(), cohort()
    assert table.index.tolist() == ["risk of cause 1@2", "risk of cause 2@2", "rmst@2"]
    assert table[["measure", "cause"]].values.tolist() == [["risk", 1], ["risk", 2], ["rmst", 0]]
    assert table["n_treatment"].eq(X["treatment"].sum()).all()
    assert_near(table, effects(X).mean(axis=0), [0.025, 0.02, 0.035])
    ratios = means(X, 1).mean(axis=0) / means(X, 0).mean(axis=0)
    assert_near(study.summary(scale="ratio"), ratios, [0.06, 0.25, 0.03])
    assert "risk of cause 2@2" in study._repr_html_()


def test_subgroups_heterogeneity_and_rules_find_who_gains(study):
    X, _ = cohort()
    table, gains = study.summary(by="female"), effects(X)
    assert_near(table, pd.DataFrame(gains).groupby(X["female"]).mean().T.stack().to_numpy(), 0.05)
    assert table["p_interaction"].iloc[0] < 1e-6
    assert study.heterogeneity().loc["rmst@2", "covariate"].tolist()[:2] == ["(any)", "female"]
    best = (gains * X[["female"]].to_numpy()).mean(axis=0)
    learned = study.rule_value(outcome="rmst@2", greater_is_better=True)
    for value in (learned, study.rule_value(X["female"])):
        assert_near(value.query("against == 'treat none'"), best, 0.03)


def test_a_survival_model_can_learn_the_rule(study):
    value = study.rule_value(BySex(), outcome="risk of cause 1@2", greater_is_better=False)
    fixed = study.rule_value(cohort()[0]["female"])
    assert_frame_equal(value.drop(columns="rule"), fixed.drop(columns="rule"))


def test_sensitivity_is_that_of_the_outcome_without_censoring():
    X, y = cohort(leaving=0)
    rng = np.random.default_rng(1)
    time = rng.exponential(12, len(X))
    left = rng.uniform(0, 3, len(X))
    y = pd.DataFrame({"event": time <= left, "duration": np.minimum(time, left)})
    censored = effect_analysis("auto", X, y, times=2).sensitivity().iloc[0]
    whole = effect_analysis("auto", X, time <= 2).sensitivity().iloc[0]
    assert censored["bias_scale"] == pytest.approx(whole["bias_scale"], rel=0.06)
    assert censored["e_value"] >= 1


def test_curves_are_monotone_sum_to_one_and_end_at_the_summary(study):
    table, X = study.curves([0.5, 1, 1.5, 2]), cohort()[0]
    curves = table["probability"].to_numpy().reshape(2, 3, 4)
    assert np.all(np.diff(curves[:, 1:]) >= 0)
    assert_allclose(curves.sum(axis=1), 1)
    assert_allclose(curves[:, 1:, -1].T, study.summary()[["mean_treatment", "mean_baseline"]][:2])
    rows = table.query("cause == 1 and time == 1")
    truth = [means(X, arm, 1)[:, 0].mean() for arm in rows["arm"]]
    assert np.all(np.abs(rows["probability"] - truth) < 0.75 * (rows["upper"] - rows["lower"]))
    assert np.all(rows["upper"] - rows["lower"] < 0.06)


def test_the_treated_in_a_case_cohort_sample():
    X, y = cohort(8000, seed=10)
    chance = np.where((y["event"] > 0) & (y["duration"] < 0.5), 0.6, 0.1)
    weights = (np.random.default_rng(1).random(len(X)) < chance) / chance
    table = average_treatment_effect(
        "auto", X, y, times=0.5, population="treated", sample_weight=weights
    )
    treated = X[X["treatment"]]
    assert_near(table, (means(treated, 1, 0.5) - means(treated, 0, 0.5)).mean(axis=0), 0.025)


def test_copies_of_a_patient_add_nothing():
    X, y = cohort(300)
    once, rows = average_treatment_effect("auto", X, y, times=2), np.repeat(np.arange(300), 3)
    thrice = average_treatment_effect("auto", X.iloc[rows], y.iloc[rows], times=2, groups=rows)
    assert_allclose(thrice["std_error"], once["std_error"], rtol=0.15)


def test_order_units_containers_and_later_visit_times_change_nothing():
    X, y = cohort(200)
    X, y = X.assign(sick=X["sick"].round()), y[y["event"] < 2].round(1)
    X = X.loc[y.index]
    columns = ["effect", "std_error"]
    table = pickle.loads(pickle.dumps(effect_analysis("auto", X, y, times=2))).summary()[columns]
    leaky = X.assign(**{"time@1": np.where(y["duration"] > 1, 1.0, np.nan)})
    structured = np.rec.fromarrays([y["event"] > 0, y["duration"]], names=["dead", "years"])
    for tables in [
        (X[::-1], y),
        (leaky, structured),
        (pl.from_pandas(X), pl.from_pandas(y)),
    ]:
        assert_frame_equal(average_treatment_effect("auto", *tables, times=[2])[columns], table)
    in_quarters = average_treatment_effect("auto", X, y * [1, 4], times=8)[columns]
    assert_allclose(in_quarters, table * np.array([[1], [4]]), rtol=1e-6)


def test_no_event_yet_is_not_certainty():
    X, y = cohort(200)
    table = average_treatment_effect("auto", X, y.eval("duration = duration + 3"), times=2.5)
    assert_allclose(table["effect"], 0, atol=0.005)
    assert np.all(table["lower"] < -0.02) and np.all(table["upper"] > 0.02)


def test_no_effect_is_given_past_the_follow_up_of_an_arm_or_a_subgroup():
    X, y = cohort()

    def closed(rows):
        early = rows & (y["duration"] > 1)
        return y.assign(event=y["event"] * ~early, duration=y["duration"].mask(early, 1))

    with pytest.warns(UserWarning, match="followed for that long"):
        table = average_treatment_effect("auto", X, closed(X["treatment"]), times=[1, 2])
    assert table["effect"].notna().tolist() == [True] * 3 + [False] * 3
    study = effect_analysis("auto", X, closed(X["female"]), times=2)
    with pytest.warns(UserWarning, match="among female = True|hardly ever"):
        assert study.summary(by="female").query("female")["effect"].isna().all()
    with pytest.warns(UserWarning, match="hardly ever"):
        table = study.summary()
    assert_near(table, effects(X).mean(0), 0.05)
    followed = average_treatment_effect("auto", X, y, times=2)
    assert (table["std_error"] > 1.15 * followed["std_error"]).all()


def declining(n):
    """The drug keeps those with a low score alive, and leaves the score alone."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=n), "treatment": np.arange(n) % 2})
    first = X["age"] + rng.normal(size=n)
    death = 1 + rng.exponential(np.exp(1 + first.clip(-1.5, 1.5) * (1 - X["treatment"])))
    second, left = first + 0.5 * rng.normal(size=n), rng.uniform(1, 6, n)
    end = np.minimum(death, left)
    y = pd.DataFrame({"event": death <= left, "duration": end, "score@1": first})
    y["score@2"] = second.where((end > 2) & (rng.random(n) < 0.6))
    return X, y, second.where(death > 2, -6).groupby(X["treatment"]).mean()


def test_a_marker_that_death_truncates_has_the_meaning_that_the_user_chose():
    X, y, composite = declining(4000)
    assert y["score@2"].groupby(X["treatment"]).mean().diff()[1] < -0.25  # among survivors
    options = {"propensity": DummyClassifier()}
    row = average_treatment_effect("auto", X, y, truncation="hypothetical", **options)[-1:]
    assert row.index.item() == "score@2, had nobody had an event, if events follow its true course"
    assert_near(row, 0, 0.07)
    row = average_treatment_effect("auto", X, y, truncation=-6, times=2, **options)[-1:]
    assert row["measure"].item() == "mean, counting -6 after an event"
    assert_allclose(row[["mean_baseline", "mean_treatment"]].iloc[0], composite, atol=0.12)
    assert_near(row, composite.diff()[1], 0.14)


@pytest.mark.parametrize("irregular", [False, True])
def test_censoring_that_a_later_marker_prompts_is_weighted_out(irregular):
    """The drug does nothing, but most of the treated who score high leave at that visit."""
    rng, n = np.random.default_rng(0), 2000
    X = pd.DataFrame({"treatment": np.arange(n) % 2, "time@1": 1 + irregular * rng.random(n) / 2})
    high, visit = rng.random(n) < 0.3, X["time@1"]
    death = visit + rng.exponential(np.where(high, 0.5, 10))
    left = visit.where(rng.random(n) < 0.03 + 0.7 * high * X["treatment"], 4)
    y = pd.DataFrame({"event": death <= left, "duration": np.minimum(death, left)})
    options = {"times": 3, "propensity": DummyClassifier()}
    assert average_treatment_effect("auto", X, y, **options)["effect"].iloc[0] < -0.1
    y["grade@1"] = np.where(high, "high", "low")
    study = effect_analysis("auto", X, y, truncation="omit", **options)
    assert_near(study.summary()[:1], 0, 0.03)
    known = study._scores.stand_for[study._design.study.in_arm[0], 0]
    assert known.mean() == pytest.approx(1, abs=0.03)


def test_a_scheduled_visit_may_be_held_early_by_those_who_then_leave_or_die():
    rng, n = np.random.default_rng(0), 2000
    X, high = pd.DataFrame({"treatment": np.arange(n) % 2}), rng.random(n) < 0.3
    visit = rng.uniform(0.75, 1.05, n)
    death = visit + rng.exponential(np.where(high, 0.5, 10))
    left = np.where(rng.random(n) < 0.03 + 0.7 * high * X["treatment"], visit, 4)
    y = pd.DataFrame({"event": death <= left, "duration": np.minimum(death, left)})
    y["score@1"] = high + 0.1 * rng.normal(size=n)
    options = {"times": 3, "truncation": "omit", "propensity": DummyClassifier()}
    assert_near(average_treatment_effect("auto", X, y, **options)[:1], 0, 0.04)
    model = CFODESurvival(horizon=3, n_estimators=2, max_iter=3, random_state=0).fit(X, y)
    assert abs(model.predict_effect(X[:1])[0]) < 0.07


def yearly_visits(n=400):
    rng = np.random.default_rng(0)
    X, duration = pd.DataFrame({"treatment": np.arange(n) % 2}), rng.uniform(0.1, 4, n)
    y = pd.DataFrame({"event": rng.random(n) < 0.5, "duration": duration})
    for k in (1, 2):
        y[f"m@{k}"] = np.where((duration > k) & (rng.random(n) < 0.8), rng.normal(size=n), np.nan)
    return X, y


def test_markers_on_another_clock_than_the_durations_are_not_used_in_silence():
    X, y = yearly_visits()
    options = {"times": 3, "truncation": "omit", "propensity": DummyClassifier(), "n_repeats": 1}
    in_days = y.assign(duration=365 * y["duration"])
    with pytest.raises(ValueError, match=r"'m@1' of y was measured only in.*one unit"):
        average_treatment_effect("auto", X, in_days, **options)
    with pytest.raises(ValueError, match=r"'m@1' of y was measured only in.*one unit"):
        CFODESurvival().fit(X, in_days)
    with pytest.raises(ValueError, match="'m@2' of y has values whose time in X is blank"):
        average_treatment_effect("auto", X.assign(**{"time@2": np.nan}), y, **options)
    at_visits = y["duration"].where(y["event"], np.floor(y["duration"]) * 365 / 365.25 + 1e-9)
    dated = X.assign(**{f"time@{k}": k + 1e-5 * X["treatment"] for k in (1, 2)})
    with pytest.raises(ValueError, match="seem to be from the last contact"):
        average_treatment_effect("auto", dated, y.assign(duration=at_visits), **options)
    with pytest.raises(ValueError, match="censored subjects have a measurement in y after"):
        average_treatment_effect("auto", X, y.rename(columns={"m@1": "m@12"}), **options)


@pytest.mark.parametrize("per_year", [1, 0.6, 12, 365])
def test_a_wrong_clock_is_refused_where_visits_go_on_after_a_relapse(per_year):
    X, y = yearly_visits()
    y.loc[y["event"], ["m@1", "m@2"]] = 1.0
    events, markers = read_events(y.assign(duration=per_year * y["duration"]))
    times = np.tile([1.0, 2.0], (len(X), 1))
    if per_year == 1:
        with pytest.warns(UserWarning, match="cannot be death"):
            within_follow_up(markers, times, events)
    else:
        with pytest.raises(ValueError, match="in one unit"):
            within_follow_up(markers, times, events)


def test_visits_may_go_on_after_censoring_if_the_deaths_show_the_clock_to_be_right():
    X, y = yearly_visits()
    switched = y.assign(**{"m@2": y["m@2"].mask(~y["event"] & (y["duration"] < 2), 5.0)})
    events, markers = read_events(switched)
    with pytest.warns(UserWarning, match="censored by design"):
        kept = within_follow_up(markers, np.tile([1.0, 2.0], (len(X), 1)), events)
    assert_frame_equal(kept, y[["m@1", "m@2"]])


def test_each_visit_shows_whether_those_censored_then_had_attended_it():
    # Half were censored at the first visit that they missed, and the rest at a last visit attended.
    stayed = np.arange(40) >= 20
    values = np.where(stayed, np.arange(40.0), np.nan)
    values[0] = 1
    table = pd.DataFrame({"m@1": values, "m@2": np.where(stayed, values, np.nan)})
    events = Events(np.zeros(40, int), 1.0 + stayed)
    first, last = read_markers(table, table[[]], events)[0].times[-1]
    assert first > 1 and last < 2


def test_many_who_leave_at_once_get_their_own_chance_of_staying():
    high, place = np.arange(200) < 100, np.arange(200) % 100
    leaves = place < np.where(high, 80, 10)
    events = Events(np.zeros(200, int), np.where(leaves, 1.0, 2.0))
    relative = -np.log(np.where(high, 0.2, 0.9))[:, None]
    model = fit_censoring(events, relative, np.array([0, 2.0]), np.ones(200))
    assert_allclose(model.staying(np.array([[1.5]]))[0][[0, -1], 0], [0.2, 0.9])


def test_deaths_that_follow_the_true_value_of_a_noisy_marker_leave_no_bias():
    rng, n = np.random.default_rng(0), 6000
    X, level = pd.DataFrame({"treatment": np.arange(n) % 2}), rng.normal(size=n)
    dies = rng.random(n) < expit(-1 - 2 * level * (1 - X["treatment"]))
    y = pd.DataFrame(level[:, None] + 0.8 * rng.normal(size=(n, 3)), columns=["a@1", "a@2", "a@3"])
    y = y.assign(event=dies, duration=np.where(dies, 2.5, 4), **{"a@3": y["a@3"].mask(dies)})
    options = {"truncation": "hypothetical", "propensity": DummyClassifier()}
    row = average_treatment_effect("auto", X, y, **options).iloc[-1]
    assert -0.6 < row["lower"] < 0 < row["upper"]
    # The treated die at random, so the bias would be in the other arm, and about 0.12.
    assert row["mean_baseline"] == pytest.approx(level[::2].mean(), abs=0.05)


def test_deaths_before_the_only_visit_are_within_the_interval():
    rng, n = np.random.default_rng(0), 2000
    X, level = pd.DataFrame({"treatment": np.arange(n) % 2}), rng.normal(size=n)
    dies = rng.random(n) < expit(-0.5 - level - X["treatment"])
    y = pd.DataFrame({"event": dies, "duration": np.where(dies, 0.5, 2)})
    y["a@1"] = np.where(dies, np.nan, level)
    options = {"truncation": "hypothetical", "propensity": DummyClassifier()}
    row = average_treatment_effect("auto", X, y, **options).iloc[-1]
    assert row["effect"] < -0.1
    assert -0.7 < row["lower"] < 0 < row["upper"]


def test_deaths_that_follow_a_drift_between_visits_are_within_the_interval():
    rng, n, t = np.random.default_rng(0), 4000, np.arange(1, 31) / 10
    X, first = pd.DataFrame({"treatment": np.arange(n) % 2}), rng.normal(size=(n, 1))
    level = first + 0.5 * rng.normal(size=(n, 1)) * t
    dies = rng.random(level.shape) < np.exp(-2 - level * (1 - X.to_numpy())) / 10
    time = np.where(dies.any(axis=1), t[dies.argmax(axis=1)] - 0.01, 4)
    seen = np.c_[first, level[:, 9::10]] + 0.7 * rng.normal(size=(n, 4))
    y = pd.DataFrame({f"a@{k}": np.where(time > k, seen[:, k], np.nan) for k in (1, 2, 3)})
    X, y = X.assign(first=seen[:, 0]), y.assign(event=time < 4, duration=time)
    options = {"truncation": "hypothetical", "propensity": DummyClassifier(), "n_repeats": 1}
    row = average_treatment_effect("auto", X, y, **options).iloc[-1]
    assert abs(row["effect"]) < min(0.35, 1.5 * row["std_error"])


def test_markers_get_no_row_in_silence():
    X, y, _ = declining(200)
    with pytest.warns(UserWarning, match=r"No effect is given on \['score'\]"):
        table = average_treatment_effect("auto", X, y, times=2)
    assert_frame_equal(table, average_treatment_effect("auto", X, y, times=2, truncation="omit"))
    assert table.index.tolist() == ["risk@2", "rmst@2"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda y: y, {}, "Say by when"),
        (lambda y: y, {"times": [0, 1]}, "above 0"),
        (lambda y: y, {"times": "2"}, "above 0"),
        (lambda y: y, {"times": 700}, "past all follow-up"),
        (lambda y: y, {"times": 2, "windows": [(1, 2)]}, "no single meaning"),
        (lambda y: y, {"truncation": "survivors"}, "is not known"),
        (lambda y: y, {"truncation": {"bp": 0}}, "each marker"),
        (lambda y: y.fillna(0), {"truncation": 0}, "'score@2' of y was measured after"),
        (lambda y: y.assign(duration=-1), {"times": 2}, "'duration' of y is negative"),
        (lambda y: y.assign(event=0), {"times": 2}, "no events"),
        (lambda y: y.iloc[:, :2], {"truncation": 0}, "y has none"),
        (lambda y: y.iloc[:, 2:], {"times": 2}, "are for a y with"),
        (lambda y: y.iloc[:, :2].set_axis(["status", "time"], axis=1), {}, "look like an event"),
    ],
)
def test_bad_input_is_named(change, options, message):
    X, y, _ = declining(100)
    with pytest.raises(ValueError, match=message):
        average_treatment_effect("auto", X, change(y), **options)


def test_the_model_must_suit_the_outcome():
    X, y = cohort(100)
    with pytest.raises(TypeError, match="such as CFODESurvival"):
        effect_analysis(LinearRegression(), X, y, times=1)
    with pytest.raises(TypeError, match="y has no 'event'"):
        effect_analysis(Blind(), X, y["duration"])


def test_the_cohorts_picture_shows_its_curves_and_the_numbers_at_risk(study):
    display = SurvivalDisplay.from_analysis(study, times=[1, 2])
    treated, (X, y) = display.ax_.lines[1], cohort()
    assert display.ax_.get_ylabel() == "Cumulative incidence of cause 1"
    assert_allclose(treated.get_xydata()[[0, 2]], [[0, 0], [2, study.summary().iloc[0, 5]]])
    counts = [f"{np.sum(X['treatment'] & (y['duration'] >= time)):,}" for time in (0, 1, 2)]
    assert [text.get_text() for text in display.ax_.texts[4:]] == counts
    assert SurvivalDisplay.from_analysis(study, cause=0, times=[1]).curves["probability"][0] == 1
    effect = EffectDisplay.from_table(study.summary(), outcome="rmst")
    assert effect.ax_.get_ylabel().startswith("Effect on rmst\n")
    with pytest.raises(ValueError, match="analysis ends at 2"):
        study.curves([3])
    plt.close("all")


def test_cfode_survival_serves_the_analysis_and_draws_one_subjects_futures():
    data = make_heart_failure(200, confounding=0, random_state=0)
    model = CFODESurvival(horizon=3, max_iter=3, random_state=0)
    options = {"times": 3, "truncation": "omit", "propensity": DummyClassifier()}
    table = average_treatment_effect(make_pipeline(model), data.X, data.y, cv=2, **options)
    built_in = average_treatment_effect("auto", data.X, data.y, **options)
    assert np.all(np.abs(table["effect"] - built_in["effect"]) < built_in["std_error"])

    display = SurvivalDisplay.from_estimator(model.fit(data.X, data.y), data.X, subject=5)
    assert -0.2 < make_effect_scorer()(model, data.X, data.y) < 0.2
    ends = display.curves.query("time == 3")
    assert ends["arm"].tolist() == ["treatment = 0", "treatment = 1"]
    assert_allclose(ends["probability"].diff().iloc[1], model.predict_effect(data.X[5:6]))
    assert np.all((ends["lower"] < ends["probability"]) & (ends["probability"] < ends["upper"]))
    plt.close("all")
