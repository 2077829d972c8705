"""A useless drug, and a confounder that the table lacks for some patients."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_causal import CFODERegressor, CFODESurvival, ScheduleRegressor
from sklearn_causal._weak_confounders import suspects
from sklearn_causal._weak_confounders.gaps import _fill
from sklearn_causal.inspection import average_treatment_effect

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")


def cohort(n, *, seen=True, kind="amount", name="severity"):
    rng = np.random.default_rng(0)
    (age, severity), gap = rng.normal(size=(2, n)), rng.random(n) < 0.3
    treated = rng.random(n) < expit(0.3 * age + severity * (seen | ~gap))
    X = pd.DataFrame({"age": age, name: np.where(gap, np.nan, severity), "treatment": treated})
    y = severity + 0.3 * age + 0.7 * rng.normal(size=n)
    if kind == "events":
        time = rng.exponential(np.exp(-y))
        return X, pd.DataFrame({"event": time < 2, "duration": time.clip(max=2)}), gap
    return X, y > 0.5 if kind == "yes/no" else y, gap


def without_the_correction(monkeypatch):
    monkeypatch.setattr(suspects, "find_gaps", lambda *_: None)


@pytest.mark.parametrize(
    ("kind", "name"), [("amount", "severity"), ("yes/no", "severity@0"), ("events", "severity")]
)
def test_values_that_the_doctor_saw_give_no_false_effect(kind, name, monkeypatch):
    def score():
        row = average_treatment_effect("auto", X, y, **options).iloc[0]
        return row["effect"] / row["std_error"]

    X, y, _ = cohort(4000, kind=kind, name=name)
    options = {"times": [1]} if kind == "events" else {}
    assert abs(score()) < 2
    without_the_correction(monkeypatch)
    assert score() > 3


def test_values_that_nobody_saw_leave_the_effect_as_it_is(monkeypatch):
    X, y, _ = cohort(4000, seen=False)
    found = average_treatment_effect("auto", X, y + X["treatment"]).iloc[0]
    without_the_correction(monkeypatch)
    plain = average_treatment_effect("auto", X, y + X["treatment"]).iloc[0]
    assert found["effect"] == pytest.approx(plain["effect"], abs=plain["std_error"])
    assert found["std_error"] < 2 * plain["std_error"]


def test_a_drug_that_helps_only_those_who_were_never_measured_is_covered():
    X, y, gap = cohort(4000, seen=False)
    row = average_treatment_effect("auto", X, y + X["treatment"] * gap).iloc[0]
    assert row["lower"] < gap.mean() < row["upper"]


def test_survey_weights_weigh_the_bias_of_those_with_gaps():
    X, y, gap = cohort(4000)
    row = average_treatment_effect("auto", X, y, sample_weight=1 + 5.0 * gap).iloc[0]
    assert abs(row["effect"]) < 0.15


def test_a_value_that_is_dangerous_at_either_end_gives_no_false_effect():
    rng = np.random.default_rng(0)
    sodium, gap = rng.normal(size=4000), rng.random(4000) < 0.3
    treated = rng.random(4000) < expit(0.7 * (danger := np.minimum(sodium**2, 4) - 1))
    X = pd.DataFrame({"sodium": np.where(gap, np.nan, sodium), "treatment": treated})
    row = average_treatment_effect("auto", X, danger + 0.7 * rng.normal(size=4000)).iloc[0]
    assert abs(row["effect"]) < 0.1


def changing_treatment(n):
    """The doctor sees frailty at each of two decisions about a useless drug."""
    rng = np.random.default_rng(0)
    (frailty, marker), gap = rng.normal(size=(2, n)), rng.random(n) < 0.3
    X, y = pd.DataFrame({"frailty": np.where(gap, np.nan, frailty), "marker@0": marker}), {}
    for k in range(2):
        X[f"treatment@{k}"] = 1 * (rng.random(n) < expit(frailty + 0.4 * marker))
        y[f"marker@{k + 1}"] = marker = marker / 2 + frailty + 0.7 * rng.normal(size=n)
    return X, pd.DataFrame(y), gap


def test_two_plans_are_compared_without_the_bias():
    effects = average_treatment_effect("auto", *changing_treatment(4000)[:2])["effect"]
    assert np.all(effects.abs() < [0.1, 0.2])


def test_a_schedules_effect_is_unsure_where_the_gaps_are():
    X, y, gap = changing_treatment(1000)
    model = ScheduleRegressor(random_state=0).fit(X, y)
    effect, std = model.predict_effect(X[:200], treatment=1, baseline=0, return_std=True)
    assert np.mean(np.abs(effect) < 1.645 * std) > 0.9
    assert std[~gap[:200]].mean() < 0.5 * std[gap[:200]].mean()


@pytest.mark.parametrize(
    ("model", "kind", "most"), [(CFODERegressor, "amount", 0.15), (CFODESurvival, "events", 0.04)]
)
def test_individual_effects_are_corrected_where_the_gaps_are(model, kind, most):
    X, y, gap = cohort(4000, kind=kind)
    effects = model(n_estimators=2, max_iter=30, random_state=0).fit(X, y).predict_effect(X)
    assert_allclose([effects[gap].mean(), effects[~gap].mean()], 0, atol=most)


def test_gaps_are_filled_as_the_normal_distribution_says():
    rng = np.random.default_rng(0)
    table = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 50_000)
    table[::3, 1] = np.nan
    filled, unknown, pattern = _fill(table)
    assert_allclose(filled[::3, 1], 0.6 * table[::3, 0], atol=0.08)
    assert_allclose(unknown[pattern[:2]], [[[0, 0], [0, 0.64]], np.zeros((2, 2))], atol=0.02)
