"""Individual effects on plain tables, and the uncertainty of a mean effect, against the truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from sklearn_causal import CFODERegressor, inspection
from sklearn_causal.trajectories._gaussian.forecast import GaussianForecast


def study(untreated, effect, n=500, noise=0.5, seed=0):
    """Return n subjects with outcomes, and as many new ones with their effects."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(2 * n, 10))).add_prefix("x")
    X["treatment"] = rng.random(2 * n) < expit(0.7 * X.x0 - 0.5)
    y = untreated(X) + X.treatment * effect(X) + noise * rng.normal(size=2 * n)
    return X[:n], y[:n].to_numpy(), X[n:], np.broadcast_to(effect(X), 2 * n)[n:]


def fitted(X, y):
    return CFODERegressor(max_iter=60, random_state=0).fit(X, y)


def rms(values):
    return np.sqrt(np.mean(values**2))


def risk(X):
    return X.iloc[:, :6] @ np.array([0.4, 0.3, 0.2, 0.3, 0.1, 0.2])


@pytest.mark.parametrize(
    ("untreated", "effect", "most"),
    [
        (
            lambda X: 2 * (X.x0 > 0.3) * (X.x1 < 0) + X.x2**2,
            lambda X: 2 * (X.x1 > -0.5) * X.x3 + 1.5 * (X.x4 > 0.6),
            0.3,
        ),
        (lambda X: 4 * np.exp(risk(X)), lambda X: 5 + risk(X) - 4 * np.exp(risk(X)), 0.4),
    ],
    ids=["steps and products", "one arm is exponential"],
)
def test_effects_follow_a_rough_or_a_steep_surface(untreated, effect, most):
    X, y, new, truth = study(untreated, effect)
    found, std = fitted(X, y).predict_effect(new, return_std=True)
    assert rms(found - truth) < most
    assert np.mean(np.abs(found - truth) < 1.645 * std) > 0.75  # one study's errors go together
    assert np.median(std) < most


@pytest.fixture(scope="module")
def helpful():
    X, y, new, _ = study(lambda X: X.x0, lambda X: 0.7, n=800, noise=1)
    return fitted(X, y), new


def test_a_clear_mean_benefit_is_recommended_although_a_subjects_own_is_unsure(helpful):
    def treated(**options):
        advice = inspection.recommend_treatment(*helpful, time=1, greater_is_better=True, **options)
        return np.mean(advice["decision"] == "treat")

    assert treated() > 0.95
    assert treated(std_of="subject") < 0.3


def test_only_several_visits_need_a_time_for_the_advice(helpful, model, make_trial):
    def advice(*fitted, **options):
        return inspection.recommend_treatment(*fitted, greater_is_better=True, **options)

    assert advice(*helpful).equals(advice(*helpful, time=1))
    with pytest.raises(TypeError, match="time="):
        advice(model, make_trial(50)[0], baseline="placebo")


def test_the_default_std_is_the_means_for_one_visit_and_the_subjects_for_several(
    helpful, model, make_trial
):
    def stds(model, X, **arms):
        kinds = "auto", "mean", "subject"
        return [model.predict_effect(X, return_std=True, std_of=of, **arms)[1] for of in kinds]

    default, mean, own = stds(*helpful)
    assert_array_equal(default, mean)
    assert np.median(mean / own) < 0.4
    default, mean, own = stds(model, make_trial(50)[0], baseline="placebo")
    assert_array_equal(default, own)
    assert np.all(mean <= own) and np.median(mean / own) < 0.9
    with pytest.raises(ValueError, match="std_of"):
        helpful[0].predict_effect(helpful[1], std_of="average")


def test_intervals_allow_for_a_variation_in_the_effect_that_the_study_cannot_see():
    X, y, new, _ = study(lambda X: X.x0, lambda X: 0, n=90, noise=1)
    # The noise is changed by just enough to hide every trend in the effect, which is bad luck of an
    # ordinary size: the sampling error of each of these ten slopes is above 0.2.
    products = X.iloc[:, :10].mul(X.treatment - X.treatment.mean(), axis=0).to_numpy()
    y = y - products @ np.linalg.lstsq(products, y - X.x0)[0]
    truth = 0.15 * new.iloc[:, :10].sum(axis=1)
    effect, std = fitted(X, y).predict_effect(new, return_std=True)
    assert np.mean(np.abs(effect - truth) < 1.645 * std) > 0.85


def test_a_std_that_is_not_asked_for_is_not_computed(helpful, monkeypatch):
    monkeypatch.delattr(GaussianForecast, "effect_std")
    assert helpful[0].predict_effect(helpful[1]).mean() == pytest.approx(0.7, abs=0.2)


def test_a_saved_surface_predicts_the_same_for_any_rows(helpful):
    model, X = helpful
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.predict(X[::-7]), model.predict(X)[::-7], atol=1e-5)


@pytest.mark.parametrize("visits", [1, 3])
def test_a_useless_drug_is_seldom_recommended(visits):
    shares = []
    for seed in range(2):
        X, y, new, _ = study(lambda X: 2 * X.x0 + X.x1**2, lambda X: 0, n=200, noise=1, seed=seed)
        y = y[:, None] + np.random.default_rng(seed + 9).normal(size=(200, visits))
        effect, std = fitted(X, y).predict_effect(new, return_std=True, std_of="mean")
        shares.append(np.mean(np.abs(effect) > 1.645 * std))
    assert np.mean(shares) < 0.15


def test_beyond_the_range_seen_a_trend_goes_on_and_is_unsure():
    X, y, new, _ = study(lambda X: X.x0, lambda X: X.x1, n=300, noise=0.3)
    model, far = fitted(X, y), new[:50].assign(x1=6.0)
    effect, std = model.predict_effect(far, return_std=True)
    assert effect.mean() == pytest.approx(6, abs=0.8)
    assert std.min() > 5 * np.median(model.predict_effect(new, return_std=True)[1])


def test_a_wild_outcome_gives_its_neighbours_no_effect_of_their_own():
    X, y, new, _ = study(lambda X: X.x0, lambda X: 0.5, n=300, noise=1)
    y = np.where(np.arange(300) == X.x1.where(X.treatment).argmax(), 40, y)
    assert rms(fitted(X, y).predict_effect(new) - 0.5) < 0.4


def test_a_risk_is_modelled_through_its_link():
    def risk(X, treated):
        return expit(-1.2 + X.x0 - 2 * treated * (X.x1 > 0))

    X, _, new, _ = study(lambda X: 0, lambda X: 0, n=1000)
    model = fitted(X, np.random.default_rng(1).random(1000) < risk(X, X.treatment))
    assert model._model_.outcomes.outcomes[0].stacked.weight > 0.8
    assert model.predict(new, treatment=True).min() > 0
    assert rms(model.predict_effect(new) - risk(new, 1) + risk(new, 0)) < 0.08
