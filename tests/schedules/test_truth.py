"""Forecasts against simulators that know the answer to any plan."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_causal import ScheduleRegressor
from sklearn_causal.datasets import make_anaemia
from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.schedules._training import Courses, as_courses, as_tensors, one_ahead

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")


@pytest.mark.parametrize("plan", [60, {0: 10, 1.5: 70}, lambda now: 60 * (now["hb"] < 11.2)])
def test_the_effect_is_found_where_the_sickest_get_the_most(anaemia, plan):
    data, model, new = anaemia
    assert data.X.filter(like="treatment").mean(axis=1).corr(data.y["hb@4"]) < -0.2
    truth = new.true_outcomes(plan, n_paths=20) - new.true_outcomes(10, n_paths=20)
    found = model.predict_effect(new.X[:100], treatment=plan, baseline=10)
    assert found[:, -1].mean() == pytest.approx(truth[:100, -1].mean(), abs=0.3)
    assert truth[:, -1].mean() > 0.5


def test_intervals_cover_one_visit_ahead_and_under_a_plan_fixed_in_advance(anaemia):
    _, model, new = anaemia
    trial = make_anaemia(200, n_visits=4, confounding=0, random_state=2)
    for data, observed in [(new, new.y), (trial, None)]:
        lower, upper = model.predict_interval(data.X, observed=observed)
        inside = (lower <= data.y) & (data.y <= upper)
        assert 0.85 < inside.sum().sum() / data.y.count().sum() < 0.95


def test_draws_match_the_forecast_and_are_independent_between_subjects(anaemia):
    _, model, new = anaemia
    X = new.X.iloc[[0, 0]]
    draws = model.sample_y(X, 1001, treatment=30)[:, 1::2]
    assert_allclose(draws.mean(2), model.predict(X, treatment=30)[:, 1::2], atol=0.08)
    assert_allclose(draws.std(2), model.predict_uncertainty(X, treatment=30)[:, 1::2], rtol=0.12)
    assert np.corrcoef(draws[0, -2:])[0, 1] > 0.3
    assert abs(np.corrcoef(draws[:, -1])[0, 1]) < 0.1


def test_each_variable_stays_what_it_can_be(arthritis):
    _, model, new = arthritis
    assert (model.family_["stiff"], model.family_["swollen"]) == ("bernoulli", "negative_binomial")
    assert (model.change_["crp"], model.change_["damage"]) == ("relative", "additive")
    crp, _, stiff, swollen = np.moveaxis(model.sample_y(new.X, 5, treatment="none")[:, -4:], 1, 0)
    assert crp.min() > 0 and set(stiff.ravel()) == {0, 1} and not np.any(swollen % 1)
    assert (
        model.predict_effect(new.X, treatment="biologic", baseline="none")[:, -4:].mean(0).max() < 0
    )


def test_a_plan_that_nobody_like_this_followed_is_unsupported(anaemia):
    _, model, new = anaemia
    X = new.X.loc[[new.X["treatment@0"].idxmax(), new.X["treatment@0"].idxmin()]]
    assert model.predict_propensity(X, treatment=0)[1][:, 0].tolist() == [False, True]
    assert model.predict_propensity(X, treatment=90)[1][:, 0].tolist() == [True, False]
    chance, supported = model.predict_propensity(new.X, observed=new.y.iloc[:, :4])
    assert supported[:, 4].mean() > 0.9 and np.all(np.diff(chance) <= 1e-12)
    with pytest.warns(OverlapWarning):
        model.predict_effect(new.X[:30], treatment=110, baseline=0)


def test_two_drugs_that_shrink_a_volume_by_ratios():
    rng = np.random.default_rng(0)
    given = rng.integers(2, size=(2, 300, 20))
    ratios = 1.15 - 0.1 * given[0] - 0.2 * given[1] + rng.normal(0, 0.02, (300, 20))
    first = rng.lognormal(0, 2, 300)
    X = pd.DataFrame({f"{d}@{k}": given[j, :, k] for j, d in enumerate("ab") for k in range(20)})
    X["volume@0"] = first
    y = pd.DataFrame(
        first[:, None] * ratios.cumprod(1), columns=[f"volume@{k + 1}" for k in range(20)]
    )
    model = ScheduleRegressor(
        treatment_column=["a", "b"], n_estimators=2, max_iter=100, random_state=0
    )
    found = model.fit(X, y).predict(X[:20], treatment={"a": 1, "b": {0: 0, 2: 1}})
    assert model.change_ == {"volume": "relative"}
    assert np.median(found[:, 3] / first[:20]) == pytest.approx((1.05 * 0.85) ** 2, rel=0.05)


def tumours(n, seed, first_day):
    """A dose kills a share that is the patient's own, until next to nothing is left of many."""
    rng = np.random.default_rng(seed)
    given, kill = rng.integers(2, size=(n, 14)), rng.uniform(0, 0.99, (n, 1))
    given[:, 0] = first_day
    first = rng.lognormal(0, 1, (n, 1))
    later = first * np.cumprod((1 - kill * given) * rng.normal(1.03, 0.01, (n, 14)), axis=1)
    X = pd.DataFrame(given).add_prefix("treatment@").assign(**{"volume@0": first})
    return X, pd.DataFrame(later, columns=range(1, 15)).add_prefix("volume@"), kill[:, 0]


@pytest.fixture(scope="module")
def tumour_model():
    X, y, _ = tumours(800, 0, first_day=0)
    return ScheduleRegressor(n_estimators=2, max_iter=150, random_state=0).fit(X, y)


def test_a_dose_on_a_day_when_nobody_had_one_shows_the_sensitivity(tumour_model):
    X, y, kill = tumours(40, 1, 1)
    found = tumour_model.predict(X, treatment=1, observed=y[["volume@1"]])[:, 1] / y["volume@1"]
    assert np.sqrt(np.mean((found - 1.03 * (1 - kill)) ** 2)) < 0.1


def test_the_sensitivity_is_remembered_after_a_long_pause(tumour_model):
    X, y, kill = tumours(40, 1, 1)
    model, records = tumour_model._model_, tumour_model._records(X, y)
    # No table is that long, so repeat an interval: one dose, fifty days without, and another.
    doses = np.r_[0, 1, np.zeros(50), 1]
    clock = model.units.time_inputs(records.times)[:, np.minimum(np.arange(53), 13)]
    controls = model.units.controls(
        model.timetable.drugs, clock, np.tile(doses, (40, 1))[..., None]
    )
    ratios = np.c_[np.full(40, 0.5), 1.03 * (1 - kill[:, None] * doses)]
    levels = model.units.levels(ratios.cumprod(1)[..., None])
    courses = Courses(as_courses(model.timetable, model.units, records).static, controls, levels)
    forecast = one_ahead(model.module, as_tensors(model.module, courses)).mean.numpy().mean(0)
    found = forecast[:, -1, 0] / levels[:, -2, 0]
    assert np.sqrt(np.mean((found - ratios[:, -1]) ** 2)) < 0.1


def test_repeated_doses_average_over_the_sensitivity_that_is_not_yet_known(tumour_model):
    X = tumours(10, 1, 1)[0]
    ratios = tumour_model.predict(X, treatment={0: 0, 1: 1})[:, 4] / X["volume@0"]
    # The fourth power of a uniform share has the mean 1 / 5.
    assert ratios.mean() == pytest.approx(1.03**5 / 5, rel=0.2)


@pytest.mark.filterwarnings("ignore:Some forecasts are extrapolations")
def test_far_beyond_the_data_growth_goes_on_by_the_amounts_at_its_edge(tumour_model):
    X = tumours(3, 1, 0)[0].assign(**{"volume@0": [100, 1000, 1e6]})
    growth, kill = (tumour_model.predict(X[:2], treatment=k)[:, 0] - [100, 1000] for k in (0, 1))
    assert growth[1] == pytest.approx(growth[0]) and 0 < growth[0] < 10
    assert kill / [100, 1000] == pytest.approx(-0.5, abs=0.15)
    with pytest.raises(FloatingPointError, match="diverged"):
        tumour_model.predict(X[2:], treatment=0)


def test_a_drug_given_at_both_extremes_is_not_blamed_for_their_harm():
    rng = np.random.default_rng(0)
    salt = rng.normal(size=(500, 6))
    given = 1 * (rng.logistic(size=500) < 3 * (np.abs(salt[:, 0]) - 0.8))
    X = pd.DataFrame(salt).add_prefix("salt").add_suffix("@0").assign(**{"treatment@0": given})
    y = pd.DataFrame({"harm@1": np.minimum(salt[:, 0] ** 2, 4) + rng.normal(0, 0.2, 500)})
    model = ScheduleRegressor(n_estimators=2, max_iter=60, random_state=0).fit(X, y)
    assert abs(model.predict_effect(X[:100]).mean()) < 0.15
