"""Each addition to the paper's method is on by default, and helps on the kind of data it is for."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from sklearn_causal import CFODERegressor
from sklearn_causal.datasets import make_oscillator

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")


def with_and_without(correction, X, y, **settings):
    """Fit the networks with the one correction, if it is a default, and with none."""
    default = [name for name in CFODERegressor().corrections if name == correction]
    sizes = {"n_estimators": 2, "latent_size": 8, "hidden_size": 16, "random_state": 0} | settings
    return [CFODERegressor(corrections=own, **sizes).fit(X, y) for own in (default, [])]


def test_the_gaussian_process_removes_the_error_that_training_leaves():
    X = np.random.default_rng(0).uniform(-2, 2, (600, 1))
    y = np.sin(2 * X[:, 0])
    models = with_and_without("gaussian_process", X[:300], y[:300], max_iter=40)
    on, off = (np.abs(model.predict(X[300:]) - y[300:]).mean() for model in models)
    assert on < 0.2 * off


@pytest.mark.parametrize("named", [True, False])
def test_the_last_value_is_carried_forward_before_anything_is_learned(make_trial, named):
    X, y, _ = make_trial()
    y = y.add(X["bp@0"] - y.mean(axis=1).fillna(X["bp@0"]), axis=0)
    y = y if named else y.to_numpy()
    on, off = (model.score(X, y) for model in with_and_without("last_value", X, y, max_iter=1))
    assert on > 0.5 > 0.2 > off


def test_the_linear_model_carries_a_small_trial(make_trial):
    X, y, _ = make_trial(540)
    models = with_and_without("linear", X[:40], y[:40], max_iter=60)
    on, off = (1 - model.score(X[40:], y[40:]) for model in models)
    assert on < 0.7 * off


def test_augmentation_keeps_the_networks_from_memorising_gappy_records():
    data = make_oscillator(500, noise=0.05, missing=0.5, confounding=0, random_state=0)
    settings = {"max_iter": 300, "hidden_size": 32}
    models = with_and_without("augmentation", data.X[:200], data.y[:200], **settings)
    on, off = (1 - model.score(data.X[200:], data.y[200:]) for model in models)
    assert on < 0.8 * off


def test_the_balancing_score_hands_the_networks_a_confounder_among_idle_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(800, 40))).add_prefix("x")
    confounder = X["x0"] * X["x1"]
    X["treatment"] = rng.random(800) < expit(2 * confounder)
    y = confounder + rng.normal(0, 0.3, 800)
    models = with_and_without("balancing_score", X[:500], y[:500], max_iter=100)
    on, off = (1 - model.score(X[500:], y[500:]) for model in models)
    assert on < 0.6 * off
