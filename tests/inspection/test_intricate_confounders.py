"""A useless drug, confounded by a pattern that no short sum of products or indices draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_causal import CFODERegressor, CFODESurvival, ScheduleRegressor
from sklearn_causal._regression import columns_in, fit_regression, predict
from sklearn_causal._weak_confounders import suspects
from sklearn_causal._weak_confounders.likeness import alike_in, by_promise
from sklearn_causal._weak_confounders.neighbours import Pattern
from sklearn_causal._weak_confounders.patterns import _LOG_ODDS
from sklearn_causal.inspection import average_treatment_effect, effect_analysis

PATTERNS = {
    "chessboard": lambda x: np.sign(np.sin(2.5 * x[:, 1]) * np.sin(2.5 * x[:, 3])),
    "stripes": lambda x: np.sign((x[:, 1] - 0.6 * x[:, 4]) % 1.6 - 0.8),
    "nearest": lambda x: np.sign(np.abs(x[:, 0] - x[:, 4]) - np.abs(x[:, 0] - x[:, 2])),
}


def cohort(name, n, seed=0):
    rng = np.random.default_rng(seed)
    pattern = PATTERNS[name](x := rng.normal(size=(n, 6)))
    X = pd.DataFrame(x).add_prefix("x").assign(treatment=rng.random(n) < expit(pattern))
    return X, pattern + rng.normal(size=n)


def events_of(y):
    return pd.DataFrame({"event": y > 0, "duration": np.exp(-y.clip(0))})


@pytest.mark.parametrize("name", ["chessboard", "stripes"])
def test_a_surface_is_drawn_whatever_the_units_and_the_order_of_the_columns(name):
    (X, y), new = cohort(name, 2000), cohort(name, 500, seed=1)[0].to_numpy(float)[:, :6]
    x = X.to_numpy(float)[:, :6]
    found = predict(fit_regression(x, y).model, new)
    assert np.mean((found - PATTERNS[name](new)) ** 2) < 0.45  # of a variance of 1
    moved = predict(fit_regression(7 * x[:, ::-1] + 3, y).model, 7 * new[:, ::-1] + 3)
    assert_allclose(moved, found, atol=1e-4)


@pytest.mark.parametrize("kind", ["rare flags", "uneven noise", "repeated patients"])
def test_noise_draws_no_surface(kind):
    for rng in map(np.random.default_rng, range(6)):
        x, y, groups = rng.normal(size=(1500, 12)), rng.normal(size=1500), None
        if kind == "repeated patients":
            groups = np.arange(1500) % 300
            x, y = x[groups], y[groups] + 0.3 * y
        else:
            x, y = 1.0 * (x > 1.5) if kind == "rare flags" else x, y * np.exp(x[:, 0])
        assert all(len(columns_in(t)) < 10 for t in fit_regression(x, y, groups=groups).chosen)


@pytest.mark.parametrize("as_events", [False, True])
def test_the_interval_allows_for_what_is_left_of_the_pattern(as_events):
    scores = []
    for seed, name in enumerate([*PATTERNS] * 2):
        (X, y), options = cohort(name, 3000, seed), {}
        if as_events:
            y, options = events_of(y), {"times": [0.9]}
        row = average_treatment_effect("auto", X, y, **options).iloc[0]
        scores.append(row["effect"] / row["std_error"])
    assert np.sqrt(np.mean(np.square(scores))) < 1.8


def test_a_trial_with_such_a_risk_factor_keeps_its_precision():
    X, y = cohort("chessboard", 3000)
    X["treatment"] = np.arange(3000) % 2
    assert average_treatment_effect("auto", X, y)["std_error"].item() < 2 * 1.2 / np.sqrt(3000)


def table_of_subgroups(n, seed, idle=2, size=1):
    """Each of the 32 subgroups of five columns has a level of its own."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 5 + idle))
    pattern = rng.permutation(np.linspace(-1.7, 1.7, 32))[(x[:, :5] > 0) @ 2 ** np.arange(5)]
    X = pd.DataFrame(x).add_prefix("x").assign(treatment=rng.random(n) < expit(pattern))
    return X, size * pattern + rng.normal(size=n)


@pytest.mark.parametrize("kind", ["amount", "yes/no", "events"])
def test_a_pattern_that_is_too_fine_to_fit_gives_no_false_effect(kind, monkeypatch):
    def mean_score():
        rows = []
        for X, y in (table_of_subgroups(700, seed) for seed in range(5)):
            y = {"amount": y, "yes/no": y > 0, "events": events_of(y)}[kind]
            options = {"times": [0.9]} if kind == "events" else {}
            rows.append(average_treatment_effect("auto", X, y, **options).iloc[0])
        return np.mean([row["effect"] / row["std_error"] for row in rows])

    assert abs(mean_score()) < 1
    monkeypatch.setattr(suspects, "find_pattern", lambda *_, **__: None)
    assert mean_score() > 2


def test_a_real_effect_survives_the_correction_in_any_units_and_order():
    X, y = table_of_subgroups(1500, 0)
    y += 2 * X["treatment"]
    found = average_treatment_effect("auto", X, y)[["effect", "std_error"]]
    assert abs(found["effect"].item() - 2) < 2 * found["std_error"].item() < 0.3
    moved = X.iloc[::-1, ::-1].assign(x1=lambda table: 10 * table["x1"] + 3)
    assert_allclose(average_treatment_effect("auto", moved, y[::-1])[list(found)], found, atol=1e-4)


@pytest.mark.parametrize("model", [CFODERegressor, CFODESurvival])
def test_the_models_of_individual_effects_are_corrected_too(model, monkeypatch):
    X, y = table_of_subgroups(700, 1)
    y = events_of(y) if model is CFODESurvival else y
    model = model(n_estimators=2, max_iter=30, random_state=0)
    corrected = model.fit(X, y).predict_effect(X).mean()
    monkeypatch.setattr(suspects, "find_pattern", lambda *_, **__: None)
    assert abs(corrected) < 0.6 * abs(model.fit(X, y).predict_effect(X).mean())


def test_the_columns_of_a_pattern_are_found_although_no_fewer_show_any_of_it():
    rng = np.random.default_rng(0)
    ranks = rng.random((1000, 8))
    parity = np.sign(ranks[:, [0, 2, 3, 7]] - 0.5).prod(axis=1, keepdims=True)
    columns, log_odds = alike_in(
        ranks, 0.6 * parity * [1, -1] + 0.8 * rng.normal(size=(1000, 2)), None
    )
    assert {0, 2, 3, 7} <= set(columns) < set(range(8))
    assert log_odds > _LOG_ODDS


def test_the_columns_of_fine_stripes_come_first_among_many():
    rng = np.random.default_rng(0)
    ranks = rng.random((600, 25))
    stripes = np.sin(14 * (ranks[:, [11]] - ranks[:, [20]]))
    assert set(by_promise(ranks, 0.7 * stripes + rng.normal(size=(600, 2)))[:2]) == {11, 20}


@pytest.mark.parametrize(
    ("kind", "most"), [("plain", 3), ("rare flags", 3), ("uneven noise", 7), ("sites", 5)]
)
def test_noise_is_mostly_not_taken_for_a_pattern(kind, most):
    passed = 0
    for rng in map(np.random.default_rng, range(20)):
        ranks, noise, groups = rng.random((400, 8)), rng.normal(size=(400, 2)), None
        if kind == "rare flags":
            ranks = 0.5 * (ranks > 0.9)
        elif kind == "uneven noise":
            noise *= np.exp(3 * ranks[:, :1])
        elif kind == "sites":
            groups = rng.permutation(400) % 100
            ranks, noise = ranks + rng.normal(size=(100, 8))[groups] / 3, noise + noise[groups] / 2
        passed += alike_in(ranks, (noise - noise.mean(0)) / noise.std(0), groups)[1] > _LOG_ODDS
    assert passed <= most


def test_chance_patterns_among_idle_columns_cost_small_trials_little():
    errors = []
    for rng in map(np.random.default_rng, range(25)):
        X = pd.DataFrame(rng.normal(size=(200, 16))).add_prefix("x").assign(treatment=[0, 1] * 100)
        errors.append(average_treatment_effect("auto", X, rng.normal(size=200))["std_error"].item())
    assert np.mean(errors) < 1.12 * 2 / np.sqrt(200)


def test_a_doubtful_pattern_is_corrected_for_in_part_and_the_rest_widens_the_interval():
    rng = np.random.default_rng(0)
    ranks = rng.random((1000, 2))
    pattern = np.sign(ranks - 0.5).prod(axis=1)
    treated, y = 1.0 * (rng.random(1000) < expit(pattern)), pattern + rng.normal(size=1000)
    y -= np.polyfit(treated, y, 1)[0] * treated
    patterns = (Pattern(ranks, np.ones((1000, 1)), probability) for probability in (1, 0.5))
    sure, doubtful = (one.confounders(treated[:, None], None, ...).bias(y) for one in patterns)
    assert doubtful.mean == pytest.approx(sure.mean / 2)
    assert doubtful.deviations > sure.mean / 2


def test_repeated_rows_of_a_patient_make_no_pattern(monkeypatch):
    found, find = [], suspects.find_pattern
    monkeypatch.setattr(suspects, "find_pattern", lambda *a, **k: found.append(find(*a, **k)))
    for rng in map(np.random.default_rng, range(5)):
        patient = np.arange(600) % 150
        X = pd.DataFrame(rng.normal(size=(150, 6))).add_prefix("x").assign(treatment=[0, 1] * 75)
        y = rng.normal(size=150)[patient] + 0.3 * rng.normal(size=600)
        average_treatment_effect("auto", X.iloc[patient].reset_index(drop=True), y, groups=patient)
    assert found.count(None) >= 4


def test_a_large_cohort_is_corrected_although_its_blocks_alone_draw_the_pattern():
    rng = np.random.default_rng(0)
    ranks = rng.random((16_000, 2))
    pattern = np.sign(ranks - 0.5).prod(axis=1)
    treated = 1.0 * (rng.random(16_000) < expit(pattern))
    y = pattern + rng.normal(size=16_000)
    naive = np.polyfit(treated, y, 1)[0]
    kind = Pattern(ranks, np.ones((16_000, 1))).confounders(treated[:, None], None, slice(None))
    assert kind.bias(y - naive * treated).mean == pytest.approx(naive, rel=0.25)


def test_the_correction_spares_a_subgroup_that_was_randomised():
    X, y = table_of_subgroups(3000, 0, idle=1)
    rng, randomised = np.random.default_rng(1), (X.pop("x5") > 0).to_numpy()
    X = X.assign(randomised=randomised, treatment=X["treatment"].mask(randomised, X.index % 2 > 0))
    y = np.where(randomised, rng.normal(size=3000), y)
    table = effect_analysis("auto", X, y).summary(by="randomised").set_index("randomised")
    plain = np.polyfit(X["treatment"][randomised].astype(float), y[randomised], 1)[0]
    assert table["effect"][True] == pytest.approx(plain, abs=0.1)


def test_the_effect_on_the_treated_allows_for_a_pattern_of_who_gains():
    scores = []
    for seed in range(3, 6):
        X, y = table_of_subgroups(1500, seed)
        pattern = y - (noise := table_of_subgroups(1500, seed, size=0)[1])
        y = X["treatment"] * pattern + noise / 2
        row = average_treatment_effect("auto", X, y, population="treated").iloc[0]
        scores.append((row["effect"] - pattern[X["treatment"]].mean()) / row["std_error"])
    assert np.abs(scores).max() < 2.3


def test_two_plans_are_compared_without_a_false_effect():
    X, y = cohort("chessboard", 2000)
    rng, pattern = np.random.default_rng(1), PATTERNS["chessboard"](X.to_numpy(float))
    X = X.rename(columns={"treatment": "treatment@0"})
    X["treatment@1"] = rng.random(2000) < expit(pattern + 2 * X["treatment@0"] - 1)
    y = pd.DataFrame({"y@1": y, "y@2": y / 2 + pattern + rng.normal(size=2000)})
    table = average_treatment_effect("auto", X, y)
    assert np.all(table["effect"].abs() < 2 * table["std_error"])


@pytest.mark.parametrize(("name", "widest"), [("either end", 0.2), ("stripes", 0.8)])
def test_a_schedules_effect_is_not_put_down_to_a_curve_or_a_pattern(name, widest):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 6))
    risk = PATTERNS[name](x) if name in PATTERNS else np.sign(np.abs(x[:, 1]) - 0.7)
    X, y, marker = pd.DataFrame(x).add_prefix("x"), {}, 0
    for k in range(2):
        X[f"treatment@{k}"] = 1 * (rng.random(700) < expit(0.8 * risk))
        y[f"y@{k + 1}"] = marker = marker / 2 + 0.7 * (risk + rng.normal(size=700))
    model = ScheduleRegressor(random_state=0).fit(X, pd.DataFrame(y))
    effect, std = model.predict_effect(X[:100], treatment=1, baseline=0, return_std=True)
    assert np.mean(np.abs(effect) < 1.96 * std) > 0.9
    assert std.mean() < widest
