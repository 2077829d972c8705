"""Predictions, effects and uncertainty against a known truth."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_causal import CFODERegressor
from sklearn_causal.datasets import make_oscillator
from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.metrics import pehe


@pytest.fixture(scope="module", params=["default", "networks alone"])
def model(request, model, make_trial):
    """Without the other corrections, nothing can make up for networks that failed to learn."""
    alone = CFODERegressor(corrections=["augmentation"], random_state=0)
    return model if request.param == "default" else alone.fit(*make_trial(300)[:2])


def test_effects_follow_the_modifier_and_their_std_covers(make_trial, model):
    X, _, truth = make_trial(1000, seed=1)
    with warnings.catch_warnings(action="error"):  # a randomised trial has overlap
        effect, std = model.predict_effect(X, baseline="placebo", return_std=True)
    assert pehe(truth, effect) < 1.2
    assert np.mean(np.abs(effect - truth) < 1.645 * std) > 0.85
    assert std.mean() < 2.5


def test_intervals_nest_and_cover(make_trial, model):
    X, y, _ = make_trial(2000, seed=1)
    narrower = None
    for level in (0.5, 0.8, 0.95):
        lower, upper = model.predict_interval(X, confidence_level=level)
        inside = (lower <= y) & (y <= upper)
        assert inside.sum().sum() / y.count().sum() == pytest.approx(level, abs=0.06)
        assert narrower is None or np.all((lower < narrower[0]) & (narrower[1] < upper))
        narrower = lower, upper
    assert np.mean(upper - lower) < 11  # the noise alone needs 7.8


def test_a_band_from_the_draws_covers_whole_curves(make_trial, model):
    X, y, _ = make_trial(1000, seed=1)
    X, y = X.loc[y.dropna().index], y.dropna().to_numpy()
    mean, std = model.predict(X), model.predict_uncertainty(X)
    widest = np.abs((model.sample_y(X, 200) - mean[..., None]) / std[..., None]).max(axis=1)
    inside = np.abs((y - mean) / std).max(axis=1) < np.quantile(widest, 0.9, axis=1)
    assert inside.mean() == pytest.approx(0.9, abs=0.06)
    assert std.mean() < 3  # the noise alone has 2


def test_ten_patients_do_not_under_cover(make_trial, quick):
    X, y, _ = make_trial(500, seed=99)
    shares = []
    for seed in range(5):
        lower, upper = quick.fit(*make_trial(10, seed)[:2]).predict_interval(X)
        shares.append(((lower <= y) & (y <= upper)).sum().sum() / y.count().sum())
    assert np.mean(shares) > 0.87


def test_three_treated_of_forty_give_a_wide_effect(make_trial, quick):
    X, y, truth = make_trial(200)
    rows = [*X.index[X["treatment"] == "drug"][:3], *X.index[X["treatment"] != "drug"][:37]]
    quick.fit(X.loc[rows], y.loc[rows])
    effect, std = quick.predict_effect(X, baseline="placebo", return_std=True)
    assert np.mean(np.abs(effect - truth) < 2 * std) > 0.8


def test_uncertainty_grows_with_strangeness_and_with_gaps(make_trial, model):
    X = make_trial(100, seed=1)[0]
    strange = X.assign(age=X["age"] + 60, **{"bp@0": X["bp@0"] + 60})
    usual, far = (model.predict_uncertainty(rows, kind="epistemic") for rows in (X, strange))
    assert np.median(far / usual) > 2
    assert np.all(usual < model.predict_uncertainty(X))
    blank = X.assign(**{"bp@-1": np.nan, "bp@0": np.nan})
    assert np.median(model.predict_uncertainty(blank)) > 6  # levels vary by 10
    assert np.isfinite(model.sample_y(blank)).all()


def test_a_course_starts_from_the_subjects_own_value(make_trial, model):
    X = make_trial(50, seed=1)[0]
    with pytest.warns(UserWarning, match="outside"):
        assert_allclose(model.predict(X, times=[0])[:, 0], X["bp@0"], atol=1.5)
    with pytest.warns(UserWarning, match="outside"):
        assert_allclose(model.predict_effect(X, baseline="placebo", times=[0]), 0, atol=1e-9)


def test_draws_match_the_intervals_and_the_correlation_of_errors(quick):
    rng = np.random.default_rng(0)
    X, own = rng.normal(size=(600, 2)), rng.normal(size=(600, 1))
    y = X[:, :1] + own + 0.5 * rng.normal(size=(600, 4))  # errors correlate by 0.8
    draws = quick.fit(X, y).sample_y(X[:2], 4000)
    bounds = np.stack(quick.predict_interval(X[:2]))
    assert_allclose(np.quantile(draws, [0.05, 0.95], axis=-1), bounds, atol=0.15)
    correlation = np.corrcoef(draws.reshape(8, -1))
    assert correlation[0, 3] == pytest.approx(0.8, abs=0.1)
    assert abs(correlation[0, 4]) < 0.06  # another subject


@pytest.mark.parametrize("seed", range(3))
def test_draws_cover_whole_curves_whose_errors_fade_over_few_visits(quick, seed):
    rng = np.random.default_rng(seed)
    correlation = [[1, 0.8, 0.65], [0.8, 1, 0.8], [0.65, 0.8, 1]]
    X, y = rng.normal(size=(600, 2)), rng.multivariate_normal(np.zeros(3), correlation, 600)
    draws = quick.fit(X, y).sample_y(X[:1], 4000)[0]
    assert_allclose(np.corrcoef(draws), correlation, atol=0.12)
    assert np.mean(draws.max(0) < 0.5) == pytest.approx(np.mean(y.max(1) < 0.5), abs=0.08)


@pytest.mark.parametrize("outlier", [False, True])
def test_skewed_doses_are_told_apart(quick, outlier):
    rng = np.random.default_rng(0)
    dose = np.append(rng.random(299), 100) if outlier else rng.choice([0, 1, 10, 100, 1000], 300)
    X = pd.DataFrame({"treatment": dose, "age": rng.normal(size=300)})
    y = X["age"] + 2 * np.minimum(dose, 1) + rng.normal(0, 0.3, 300)
    low, high = (0.2, 0.8) if outlier else (0, 10)
    effect = quick.fit(X, y).predict_effect(X, treatment=high, baseline=low)
    assert effect.mean() == pytest.approx(1.2 if outlier else 2, abs=0.3)


def test_a_dose_at_exact_irregular_times():
    rng = np.random.default_rng(0)
    level, times = rng.normal(size=400), np.sort(rng.uniform(0.1, 5, (400, 4)), axis=1)
    dose = np.clip(5 + level + 2 * rng.normal(size=400), 0, 10)
    X = pd.DataFrame(times, columns=[f"time@{k}" for k in range(1, 5)])
    X = X.assign(**{"treatment": dose, "v@0": level})
    y = level[:, None] + np.sqrt(1 + dose[:, None]) * np.sin(times) + rng.normal(0, 0.1, (400, 4))
    model = CFODERegressor(corrections=(), random_state=0).fit(X, y)
    effect = model.predict_effect(X, treatment=8, baseline=3, times=[1, 2.5, 4])
    assert_allclose(effect.mean(0), np.sin([1, 2.5, 4]), atol=0.08)
    # Outcome times reach the read-out alone, and a missing one means the visit's median.
    undated = X.assign(**dict.fromkeys(X.columns[:4], np.nan))
    assert_array_equal(model.predict(undated, times=[2]), model.predict(X, times=[2]))
    assert_allclose(model.outcome_times_, np.median(times, axis=0))
    assert_allclose(model.predict(undated), model.predict(X, times=model.outcome_times_))


def test_the_order_of_visits_in_a_row_does_not_matter(quick):
    data = make_oscillator(60, irregular=True, random_state=0)
    first, second = [name.partition("@")[2] for name in data.X if name.startswith("time@-")][:2]
    names = {c.partition("@")[0] for c in data.X if c.endswith(f"@{first}")}
    swap = {f"{n}@{a}": f"{n}@{b}" for n in names for a, b in [(first, second), (second, first)]}
    swapped = data.X.rename(columns=swap)[data.X.columns]
    assert_allclose(quick.fit(data.X, data.y).predict(swapped), quick.predict(data.X), atol=1e-9)


def test_ordered_arms_give_the_higher_minus_the_lower(make_trial, quick):
    X, y, _ = make_trial()
    drug = X["treatment"] == "drug"
    ordered = pd.Categorical(X["treatment"], ["placebo", "drug"], ordered=True)
    for arms in (drug, 2.5 * drug - 1, ordered):
        table = X.assign(treatment=arms)
        assert quick.fit(table, y).predict_effect(table).mean() == pytest.approx(-15, abs=1.5)


def test_networks_learn_gappy_dynamics_that_a_linear_model_cannot():
    data = make_oscillator(900, noise=0.05, missing=0.4, random_state=0)
    model = CFODERegressor(max_iter=200, random_state=0).fit(data.X[:600], data.y[:600])
    truth = np.diff(data.potential_outcomes[:, 600:], axis=0)[0]
    assert model.network_weight_[0] > 0.8
    assert pehe(truth, model.predict_effect(data.X[600:])) < 0.4 * truth.std()


@pytest.mark.parametrize("ablation", [{"diffusion": 0}, {"diffusion": 0.1}, {"output_scale": 0.1}])
def test_the_papers_ablations_train(ablation):
    x = np.random.default_rng(0).uniform(-2, 2, 300)
    X = pd.DataFrame({"x": x, "treatment": np.arange(300) % 2 == 0})
    model = CFODERegressor(corrections=(), max_iter=120, random_state=0, **ablation)
    model.fit(X, X["x"] ** 2 * X["treatment"])
    new = pd.DataFrame({"x": [-1, 0, 1.5], "treatment": True})
    assert_allclose(model.predict_effect(new), [1, 0, 2.25], atol=0.15)


@pytest.mark.parametrize("dose", [False, True])
def test_a_treatment_that_the_record_determines_warns(make_trial, quick, dose):
    X, y, _ = make_trial()
    X["treatment"] = 1.5 * X["age"] if dose else 80 + 20 * (X["age"] > 60)
    with pytest.warns(OverlapWarning):
        quick.fit(X, y).predict_effect(X, treatment=100, baseline=80)
    assert quick.predict_propensity(X)[1].mean() > 0.95
