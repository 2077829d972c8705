"""Many weak columns drive both the treatment and the outcome, and the drug does nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from sklearn_causal import CFODERegressor, CFODESurvival, ScheduleRegressor
from sklearn_causal._weak_confounders import Bias
from sklearn_causal._weak_confounders.alignment import aligned_effect, spectrum
from sklearn_causal.inspection import average_treatment_effect, effect_analysis
from sklearn_causal.survival import _shrinkage

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")
FAST = {"n_estimators": 2, "max_iter": 30, "random_state": 0}


def cohort(seed, n=200, width=250, confounding=1.3, spread=1.5):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n, width))
    frailty = values @ rng.normal(size=width)
    frailty /= frailty.std()
    X = pd.DataFrame(values).add_prefix("x")
    X["treatment"] = rng.random(n) < expit(confounding * frailty)
    return X, pd.Series(spread * frailty + rng.normal(size=n), name="y")


def as_events(y, seed):
    death, left = 10 * np.exp(-y), np.random.default_rng(seed).exponential(60, len(y))
    return pd.DataFrame({"event": 1 * (death < left), "duration": np.minimum(death, left)})


def test_the_aligned_effect_is_centred_on_the_truth_where_shrinkage_is_not():
    found = []
    for seed in range(30):
        X, y = cohort(seed)
        t = X.pop("treatment").to_numpy(float)
        found.append(aligned_effect(spectrum(X.to_numpy(), np.ones((200, 1))), t, y.to_numpy() + t))
    aligned, unaligned, doubt = np.transpose(found)
    assert unaligned.mean() > 1.9
    assert aligned.mean() == pytest.approx(1, abs=0.2)
    assert doubt.mean() == pytest.approx(np.std(aligned - unaligned), rel=0.35)


def test_with_no_weak_column_the_effect_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    fixed = np.column_stack([np.ones(50), rng.normal(size=(50, 3))])
    t, y = rng.normal(size=(2, 50)) + fixed[:, 1]
    slope = np.linalg.lstsq(np.column_stack([t, fixed]), y)[0][0]
    assert aligned_effect(spectrum(fixed[:, 1:], fixed), t, y) == pytest.approx((slope, slope, 0))


@pytest.mark.parametrize("kind", ["amount", "yes/no"])
def test_a_useless_drug_shows_no_average_effect(kind):
    errors = []
    for seed in range(6):
        X, y = cohort(seed)
        row = average_treatment_effect("auto", X, y if kind == "amount" else y > 0).iloc[0]
        errors.append(row["effect"] / row["std_error"])
    assert abs(np.mean(errors)) < 1
    assert np.sum(np.abs(errors) > 2) <= 1


def test_curves_and_risks_are_corrected_alike():
    errors = []
    for seed in range(5):
        X, y = cohort(seed, n=150, width=300)
        analysis = effect_analysis("auto", X, as_events(y, seed), times=[10])
        risk, curves = analysis.summary().iloc[0], analysis.curves([10]).query("cause == 1")
        assert -curves["probability"].diff().iloc[1] == pytest.approx(risk["effect"])
        errors.append(risk["effect"] / risk["std_error"])
    assert np.mean(np.square(errors)) < 2.5


def test_idle_columns_cost_a_trial_little():
    X, y = cohort(0, width=40, confounding=0, spread=0)
    y += X["treatment"] + X["x0"]
    wide, narrow = (
        average_treatment_effect("auto", table, y).iloc[0] for table in (X, X[["x0", "treatment"]])
    )
    assert wide["std_error"] < 1.08 * narrow["std_error"]
    assert wide["effect"] == pytest.approx(narrow["effect"], abs=0.3 * narrow["std_error"])


def test_a_patients_repeated_rows_are_no_pattern_in_the_columns():
    X, y = cohort(0, n=150, width=100, confounding=0, spread=0)
    thrice = np.repeat(np.arange(150), 3)
    tables = X.iloc[thrice].reset_index(drop=True), y.iloc[thrice].reset_index(drop=True)
    once = average_treatment_effect("auto", X, y).iloc[0]
    repeated = average_treatment_effect("auto", *tables, groups=thrice).iloc[0]
    assert repeated["std_error"] == pytest.approx(once["std_error"], rel=0.15)
    assert repeated["effect"] == pytest.approx(once["effect"], abs=0.5 * once["std_error"])


def test_forecasts_are_corrected_at_the_visits_that_are_confounded():
    X, y = cohort(0, n=150, width=300)
    early = X["treatment"] + np.random.default_rng(0).normal(size=len(y))
    model = CFODERegressor(**FAST).fit(X, pd.DataFrame({"y@1": early, "y@2": y}))
    effect, std = model.predict_effect(X, return_std=True, std_of="mean")
    assert effect.mean(axis=0) == pytest.approx([1, 0], abs=0.55)
    assert np.mean(np.abs(effect - [1, 0]) < 1.645 * std) > 0.85
    assert np.allclose(effect, model.predict_effect(X))


def test_the_response_to_a_dose_is_corrected():
    X, y = cohort(2)
    X["treatment"] = 10 + X["treatment"] + np.random.default_rng(0).uniform(size=len(y))
    model = CFODERegressor(**FAST).fit(X, y)
    effect, std = model.predict_effect(X, treatment=11.5, baseline=10.5, return_std=True)
    assert np.mean(np.abs(effect) < 1.645 * std) > 0.9


def schedule(seed, n=400, width=80):
    rng = np.random.default_rng(seed)
    X, y = pd.DataFrame(rng.normal(size=(n, width))).add_prefix("x"), pd.DataFrame()
    frailty = X.to_numpy() @ rng.choice([-1, 1], width) / np.sqrt(width)
    X["marker@0"] = marker = rng.normal(size=n)
    for k in range(2):
        X[f"treatment@{k}"] = given = 1 * (rng.random(n) < expit(frailty + 0.3 * marker))
        y[f"marker@{k + 1}"] = marker = marker / 2 + frailty - given + rng.normal(size=n)
    return X, y


def test_plans_are_compared_without_the_bias():
    errors = []
    for seed in range(5):
        found = average_treatment_effect("auto", *schedule(seed), treatment=1, baseline=0)
        errors.append((found["effect"] - [-1, -1.5]) / found["std_error"])
    assert np.mean(errors, axis=0) == pytest.approx([0, 0], abs=1.2)


def test_a_schedules_effect_is_as_unsure_as_the_confounding_makes_it():
    X, y = schedule(0, n=200, width=250)
    model = ScheduleRegressor(random_state=0).fit(X, y)
    effect, std = model.predict_effect(X[:30], treatment=1, baseline=0, return_std=True)
    assert np.mean(np.abs(effect - [-1, -1.5]) < 1.645 * std) > 0.85


def test_hazard_ratios_are_corrected():
    found = []
    for seed in range(3):
        X, y = cohort(seed, n=150, width=300)
        model = CFODESurvival(**FAST).fit(X, as_events(y, seed))
        effect, std = model.predict_effect(X, times=[10], return_std=True)
        found.append([effect.mean(), np.mean(np.abs(effect) < 1.645 * std)])
    bias, covered = np.mean(found, axis=0)
    assert abs(bias) < 0.15
    assert covered > 0.85


def test_the_correction_keeps_the_mean_risk_of_a_rare_event():
    X, y = cohort(0, n=300, width=300, confounding=2)
    end = np.exp(-y.quantile(0.85))
    events = pd.DataFrame({"event": np.exp(-y) < end, "duration": np.minimum(np.exp(-y), end)})
    model = CFODESurvival(horizon=end, **FAST).fit(X, events)
    assert model.predict(X).mean() == pytest.approx(0.15, rel=0.08)


def test_an_arm_without_events_is_given_none():
    for seed in range(3):
        X, y = cohort(seed, width=150)
        row = average_treatment_effect("auto", X, (y > 0.5) & X["treatment"]).iloc[0]
        assert row["mean_baseline"] < 0.015


def test_the_effect_on_the_treated_allows_that_those_who_gain_most_were_treated():
    errors = []
    for seed in range(6):
        X, gain = cohort(seed, n=150, width=120, spread=2.5)
        y = gain * X["treatment"] + np.random.default_rng(seed + 99).normal(size=150)
        row = average_treatment_effect("auto", X, y, population="treated").iloc[0]
        errors.append((row["effect"] - gain[X["treatment"]].mean()) / row["std_error"])
    assert np.mean(np.square(errors)) < 2.5


def test_a_subgroup_with_low_costs_gets_a_small_correction():
    average, individual = [], []
    for seed in range(3):
        X, y = cohort(seed, width=150)
        X["low"] = low = np.arange(200) % 2 == 0
        cost = np.exp(y / 2) * np.where(low, 100, 2000)
        average.append(
            average_treatment_effect("auto", X, cost, by="low").iloc[-1]["mean_treatment"]
        )
        individual.append(CFODERegressor(**FAST).fit(X, cost).predict_effect(X[low]).mean())
    assert np.median(average) > 80  # the truth is 150
    assert np.mean(individual) > -100


def test_the_correction_leaves_the_cohorts_mean_count():
    X, y = cohort(0)
    counts = np.random.default_rng(0).poisson(np.exp(y / 2))
    forecast = CFODERegressor(**FAST).fit(X, counts).predict(X)
    assert forecast.mean() == pytest.approx(counts.mean(), rel=0.03)


def test_an_effect_that_varies_is_not_taken_for_bias_between_plans():
    errors = []
    for seed in range(3):
        X, y = schedule(seed, n=1200, width=55)
        X["severe"] = severe = np.arange(1200) % 2 == 0
        y["marker@2"] += 3 * severe * X["treatment@1"]
        weights = np.where(severe, 4, 1)
        row = average_treatment_effect(
            "auto", X, y, treatment=1, baseline=0, sample_weight=weights
        ).iloc[-1]
        errors.append((row["effect"] - (3 * 0.8 - 1.5)) / row["std_error"])
    assert abs(np.mean(errors)) < 1.5


def test_a_bias_in_the_events_is_turned_into_the_log_ratio_that_removes_it(monkeypatch):
    monkeypatch.setattr(_shrinkage, "_LINEAR", 1e-6)
    arm = np.array([[-0.5], [0.5]])
    # Of a mean of 1, the arms have 0.2 and 1.8. Without a bias of 1.2 they have 0.8 and 1.2.
    bias = Bias(np.array([1.2]), np.array([[0.3]]))
    mean, deviation = _shrinkage._as_log_ratios(bias, arm, np.array([0.2, 1.8]))[:, 0]
    assert mean == pytest.approx(np.log(9 / 1.5), rel=1e-4)
    assert deviation == pytest.approx(0.3 / 2 * (1 / 0.8 + 1 / 1.2), rel=1e-4)
