"""Yes or no, counts, costs and scores: forecasts are possible, unbiased and honest."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from sklearn_causal import CFODERegressor, inspection

BOUNDS = {"sick": (0, 1), "fits": (0, np.inf), "cost": (0, np.inf), "mmse": (0, 30)}


def study(n, seed):
    """Return X, y with five kinds of outcome at three visits, and the true means by arm."""
    rng = np.random.default_rng(seed)
    x, trait = rng.normal(size=(2, n, 1))
    drug, t = rng.integers(2, size=(n, 1)), np.arange(1, 4)

    def means(a):
        return {
            "sick": expit(-1.5 + 1.5 * x + 2 * trait - 1.5 * a + 0 * t),
            "fits": np.exp(0.5 + 0.7 * x + 0.5 * trait - 0.3 * a * t),
            "cost": np.exp(6 + 0.6 * x - 0.7 * a + 0 * t),
            "mmse": 30 * expit(2.5 + x - 0.3 * t + 0.5 * a),
            "change": x + a * t,
        }

    mean, shape = means(drug), (n, 3)
    y = {
        "sick": rng.random(shape) < mean["sick"],
        "fits": rng.poisson(mean["fits"]),
        "cost": mean["cost"] * rng.lognormal(-0.5, 1, shape) * (rng.random(shape) < 0.3) / 0.3,
        "mmse": rng.binomial(30, mean["mmse"] / 30),
        "change": rng.normal(mean["change"]),
    }
    y = pd.DataFrame({f"{name}@{k + 1}": 1.0 * y[name][:, k] for name in y for k in range(3)})
    truth = [pd.DataFrame(np.hstack(list(means(a).values())), columns=y.columns) for a in (0, 1)]
    return pd.DataFrame({"x": x[:, 0], "treatment": drug[:, 0]}), y, truth


@pytest.fixture(scope="module")
def mixed():
    return CFODERegressor(max_iter=150, random_state=0).fit(*study(800, 0)[:2])


@pytest.fixture(scope="module")
def new():
    return study(1500, 1)


def columns(y, name):
    return y.columns.str.startswith(name)


def test_each_outcome_gets_its_family(mixed):
    assert mixed.family_ == {
        "sick": "bernoulli",
        "fits": "negative_binomial",
        "cost": "lognormal",
        "mmse": "beta_binomial",
        "change": "gaussian",
    }
    assert mixed.bounds_ == BOUNDS | {"change": (-np.inf, np.inf)}


@pytest.mark.filterwarnings("ignore:The time")
def test_everything_is_possible_even_for_extreme_subjects_and_at_any_time(mixed):
    X = pd.DataFrame({"x": np.linspace(-30, 30, 40), "treatment": np.resize([0, 1], 40)})
    times = [0, 0.5, 1, 1.4, 2.6, 3, 9]
    draws = mixed.sample_y(X, 5, times=times)
    ends = mixed.predict_interval(X, times=times, confidence_level=0.999)
    for k, (name, (low, high)) in enumerate(BOUNDS.items()):
        for values in (mixed.predict(X, times=times), *ends, draws):
            assert low <= values[:, :, k].min() and values[:, :, k].max() <= high
        assert (draws[:, :, k] % 1 == 0).all() == (name != "cost")
    total, epistemic = (mixed.predict_uncertainty(X, kind=k) for k in ("total", "epistemic"))
    assert (epistemic <= total).all() and np.isfinite(total).all()


def test_each_arms_mean_is_the_measured_one(mixed):
    X, y, _ = study(800, 0)
    mean = mixed.predict(X)
    for name in BOUNDS:
        for arm in (0, 1):
            cells = np.ix_(X["treatment"] == arm, columns(y, name))
            assert mean[cells].mean() == pytest.approx(y.to_numpy()[cells].mean(), rel=0.02)


@pytest.mark.parametrize("name", BOUNDS)
def test_effects_are_in_the_outcomes_units_and_covered(mixed, new, name):
    X, y, (control, treated) = new
    truth = (treated - control).to_numpy()[:, columns(y, name)]
    effect, std = (part[:, columns(y, name)] for part in mixed.predict_effect(X, return_std=True))
    assert effect.mean() == pytest.approx(truth.mean(), rel=0.3)
    assert np.mean(np.abs(effect - truth) < 1.645 * std) > 0.85


@pytest.mark.parametrize("name", BOUNDS)
def test_intervals_deviations_and_draws_match_new_subjects(mixed, new, name):
    X, y, _ = new
    own, y = columns(y, name), y.to_numpy()
    mean, std, lower, upper = (
        mixed.predict(X),
        mixed.predict_uncertainty(X),
        *mixed.predict_interval(X),
    )
    assert np.mean(((lower <= y) & (y <= upper))[:, own]) > 0.88
    # A few huge costs decide their standard deviation.
    assert np.std(((y - mean) / std)[:, own]) == pytest.approx(
        1, abs=0.4 if name == "cost" else 0.1
    )
    draws = mixed.sample_y(X[:300], 20)[:, own]
    assert np.mean((draws - mean[:300, own, None]) / std[:300, own, None]) == pytest.approx(
        0, abs=0.04
    )
    assert np.mean(draws == 0) == pytest.approx(np.mean(y[:, own] == 0), abs=0.04)


def test_drawn_yeses_persist_and_go_with_other_outcomes_as_real_ones_do(mixed, new):
    X, y, _ = new
    mean, std = mixed.predict(X), mixed.predict_uncertainty(X)
    real, drawn = (np.corrcoef(((v - mean) / std).T) for v in (y, mixed.sample_y(X)[..., 0]))
    assert drawn[0, 1:3].mean() == pytest.approx(real[0, 1:3].mean(), abs=0.08)
    assert np.diag(drawn, 3)[:3].mean() == pytest.approx(np.diag(real, 3)[:3].mean(), abs=0.08)


def test_it_is_saved_whole(mixed, new):
    again = pickle.loads(pickle.dumps(mixed))
    assert_array_equal(again.sample_y(new[0][:5], 3), mixed.sample_y(new[0][:5], 3))


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_the_unit_of_a_cost_changes_nothing(quick, unit):
    X, y, _ = study(150, 0)
    ends = [
        np.array(quick.fit(X, u * y.filter(like="cost")).predict_interval(X)) / u for u in (1, unit)
    ]
    assert_allclose(*ends, rtol=1e-2)


def test_one_huge_cost_counts_in_the_mean_and_leaves_it_unsure(quick):
    X, y, _ = study(300, 0)
    y, own = y[["cost@1", "cost@2"]].copy(), X[X["treatment"] == X["treatment"][0]]
    y.iloc[0, 0] = y.to_numpy().sum()
    usual, lifted = (y.loc[rows].to_numpy().mean() for rows in (own.index[1:], own.index))
    forecast = quick.fit(X, y).predict(own)
    assert forecast.mean() == pytest.approx(lifted, rel=0.05)
    assert usual > forecast.mean() - 2 * quick.predict_uncertainty(own, kind="epistemic").min()


def test_a_count_stays_in_proportion_to_its_history_beyond_the_highest_seen(quick):
    rng = np.random.default_rng(0)
    rate = rng.lognormal(2, 0.7, (80, 1))
    X = pd.DataFrame({"fits@0": rng.poisson(rate)[:, 0], "treatment": np.arange(80) % 2})
    y = pd.DataFrame(rng.poisson(rate, (80, 3)), columns=["fits@1", "fits@2", "fits@3"])
    high = 2 * X["fits@0"].max()
    mean = quick.fit(X, y).predict(X[:2].assign(**{"fits@0": high})).mean()
    assert mean == pytest.approx(high, rel=0.25)


def test_an_outcome_far_from_its_bound_is_forecast_as_a_gaussian_one(quick, make_trial):
    X, y, _ = make_trial(100)
    auto = quick.fit(X, y).predict_interval(X)
    assert_array_equal(auto, quick.set_params(family="gaussian").fit(X, y).predict_interval(X))


def test_a_family_or_bounds_can_be_given_for_each_outcome(quick):
    X, y, _ = study(100, 0)
    quick.set_params(family={"sick": "gaussian", "cost": "gamma", "fits": (0, 99)}).fit(X, y)
    assert [quick.family_[name] for name in ("sick", "cost")] == ["gaussian", "gamma"]
    assert quick.bounds_["fits"] == (0, 99)
    assert quick.predict_interval(X)[0][:, 0].min() < 0
    assert CFODERegressor.as_published().family == "gaussian"


def test_an_arm_without_events_has_a_small_but_uncertain_risk(quick):
    X = study(200, 0)[0]
    y = (X["treatment"] == 0) & (np.arange(200) % 10 == 0)
    risk = quick.fit(X, y.rename("stroke")).predict(X, treatment=1)
    assert 1e-3 < risk.mean() < 0.03
    assert quick.predict_effect(X, return_std=True)[1].mean() > 0.02


@pytest.mark.parametrize("events", [0, 1])
def test_hardly_any_events_do_not_prove_a_drug_safe(quick, events):
    X, y = (
        study(80, 0)[0],
        pd.Series(np.arange(80) < events, dtype="boolean").mask(np.eye(80)[9] > 0),
    )
    effect, std = quick.set_params(family="bernoulli").fit(X, y).predict_effect(X, return_std=True)
    # With no event among 40, a risk of 3 / 40 is still within the 95% limit.
    assert (effect + 1.96 * std > 0.05).all() and quick.predict(X).min() > 0.002
    assert quick.score(X, y) < 0.5


def test_dropout_after_a_yes_does_not_lower_the_risk(quick):
    X, y, _ = study(2000, 0)
    y = y.filter(like="sick")
    gone = (y["sick@1"] == 1) & (np.random.default_rng(0).random(2000) < 0.7)
    left = y.mask(np.outer(gone, [False, True, True]))
    assert left["sick@3"].mean() < y["sick@3"].mean() - 0.05
    risk = quick.fit(X, left).predict(X)[:, 2]
    assert risk.mean() == pytest.approx(y["sick@3"].mean(), abs=0.025) and risk.min() > 0


def test_labels_go_in_as_they_are_spelt_and_are_named_in_results(quick):
    X, y, _ = study(100, 0)
    X, y = X.assign(**{"sick@0": y["sick@3"]}), y[["sick@1", "sick@2"]].mask(np.eye(100, 2) > 0)
    expected, score = quick.fit(X, y).predict(X), quick.score(X, y)
    labels = {0: "good", 1: "Poor"}
    spelt_X, spelt_y = X.assign(**{"sick@0": X["sick@0"].map(labels)}), y.map(labels.get)
    assert_array_equal(quick.fit(spelt_X, spelt_y).predict(spelt_X), expected)
    assert quick.pos_labels_ == {"sick": "Poor"} and quick.score(spelt_X, spelt_y) == score
    well = X["sick@0"] == 0  # alone, the only label must still mean no
    assert_allclose(quick.predict(spelt_X[well]), expected[well], atol=1e-9)
    with pytest.raises(ValueError, match="unlike in fit"):
        quick.score(spelt_X, spelt_y.replace("Poor", "bad"))

    table = inspection.treatment_effects(quick, spelt_X, confidence_level=1 - 1e-9)
    assert set(table["outcome"]) == {"sick=Poor"} and table["lower"].min() == -1
    shown = inspection.TrajectoryDisplay.from_estimator(quick, spelt_X, spelt_y, subject=5)
    assert shown.futures["lower"].min() > 0 and shown.futures["upper"].max() < 1
    assert shown.measured["value"].tolist() == [X["sick@0"][5], *y.loc[5]]


def test_an_array_of_text_is_read_too(quick):
    X, y, _ = study(60, 0)
    assert quick.fit(X, np.where(y["sick@1"], "yes", "no")).pos_labels_ == {"y": "yes"}


def test_an_event_and_its_duration_are_refused(quick):
    X, y, _ = study(60, 0)
    with pytest.raises(ValueError, match="Use CFODESurvival"):
        quick.fit(X, pd.DataFrame({"event": y["sick@1"], "duration": y["cost@1"] + 1}))


@pytest.mark.parametrize("answer", [0, 1])
def test_one_answer_from_everybody_is_not_certainty(answer):
    X = pd.DataFrame({"age": np.linspace(40, 80, 100), "treatment": np.arange(100) % 2})
    model = CFODERegressor(max_iter=5, random_state=0).fit(X, np.full(100, answer))
    # The rule of three: no events in 100 subjects allow a risk of up to 3%.
    other = np.abs(model.predict(X) - answer)
    assert np.all((other > 0.001) & (other < 0.03))
    assert model.predict_effect(X, return_std=True)[1].min() > 0.01
