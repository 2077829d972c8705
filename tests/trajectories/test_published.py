"""The paper's model, in which nothing but the networks can give the answer."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator
from skorch.callbacks import Callback, EarlyStopping, LRScheduler

from sklearn_causal import CFODERegressor
from sklearn_causal.datasets import make_oscillator

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_causal.exceptions.OverlapWarning", "ignore:Without calibration"
)


def small(**settings):
    sizes = {"latent_size": 8, "hidden_size": 16, "max_iter": 150, "random_state": 0}
    return CFODERegressor.as_published(**sizes | settings)


def test_it_reaches_the_papers_effect_error_and_its_surest_half_does_better():
    data = make_oscillator(1000, random_state=0)
    model = CFODERegressor.as_published(max_iter=700, random_state=0)
    model.fit(data.X[:750], data.y[:750])
    effect, std = model.predict_effect(data.X[750:], return_std=True)
    miss = np.abs(effect - np.diff(data.potential_outcomes[:, 750:], axis=0)[0]).mean(1)
    assert miss.mean() < 0.07
    assert miss[np.argsort(std.mean(1))[:125]].mean() < 0.8 * miss.mean()
    assert model.network_weight_ == 1


@pytest.mark.filterwarnings("ignore:One network without diffusion")
def test_its_uncertainty_is_the_spread_of_the_paths_and_the_fixed_scale(make_trial):
    X, y, _ = make_trial(100)
    y = y.fillna(y.mean())  # with gaps, the cohort's mean allows for who was measured
    spread = np.sqrt(np.nanmean((y - y.mean()) ** 2))
    for diffusion in (0, 0.1):
        model = small(diffusion=diffusion, max_iter=20, output_scale=0.2).fit(X, y)
        epistemic = model.predict_uncertainty(X, kind="epistemic")
        assert_allclose(model.predict_uncertainty(X) ** 2 - epistemic**2, (0.2 * spread) ** 2)
        other = model.predict_uncertainty(X, treatment="drug", kind="epistemic")
        std = model.predict_effect(X, baseline="placebo", return_std=True)[1]
        placebo = X["treatment"] == "placebo"
        assert_allclose(std[placebo], np.hypot(epistemic, other)[placebo], atol=1e-9)
        assert epistemic.min() > 0.01 * spread if diffusion else epistemic.max() < 1e-9


def test_the_kl_term_pulls_the_drift_to_zero(make_trial):
    X, y, truth = make_trial()
    free, held = (
        small(kl_weight=weight).fit(X, y).predict_effect(X, baseline="placebo").mean()
        for weight in (1, 1e6)
    )
    # The treatment acts only through the drift, so without one it has no effect.
    assert free == pytest.approx(truth.mean(), rel=0.1)
    assert abs(held) < 0.3 * abs(truth.mean())


def test_it_passes_check_estimator():
    check_estimator(small(max_iter=40, learning_rate=0.05))


def test_its_parameters_survive_cloning_and_can_be_overridden():
    model = clone(CFODERegressor.as_published(random_state=3, n_estimators=2))
    assert (model.encoder, model.random_state, model.n_estimators) == ("gru", 3, 2)


def test_one_network_can_be_calibrated(make_trial):
    X, y, _ = make_trial(1400)
    lower, upper = small(calibrate=True).fit(X[:400], y[:400]).predict_interval(X[400:])
    inside = (lower <= y[400:]) & (y[400:] <= upper)
    assert inside.sum().sum() / y[400:].count().sum() == pytest.approx(0.9, abs=0.05)


def test_it_warns_where_it_has_no_uncertainty_at_all(make_trial):
    with pytest.warns(UserWarning, match="standard deviation of 0") as caught:
        small(diffusion=0, max_iter=1).fit(*make_trial(30)[:2])
    assert caught[0].filename == __file__


def test_it_warns_only_where_its_intervals_fail_on_held_out_subjects():
    X, y = np.random.default_rng(0).normal(size=(2, 200, 1))
    with pytest.warns(UserWarning, match="intervals cover only") as caught:
        small(max_iter=1).fit(X, y)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        small(max_iter=1, output_scale=1).fit(X, y)


def test_one_network_learns_a_rare_arm_among_many_subjects():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=5000), "treatment": np.arange(5000) < 40})
    model = small(max_iter=300).fit(X, X["age"] + 3 * X["treatment"] + rng.normal(0, 0.3, 5000))
    assert model.predict_effect(X[:100]).mean() == pytest.approx(3, abs=0.5)


def test_a_model_with_a_users_scheduler_is_saved_without_the_optimiser(make_trial):
    scheduler = LRScheduler("ReduceLROnPlateau", monitor="valid_loss")
    model = small(max_iter=2, callbacks=[scheduler]).fit(*make_trial(30)[:2])
    assert b"Soap" not in pickle.dumps(model)


def test_callbacks_see_training_and_can_stop_it(make_trial):
    class Counter(Callback):
        def on_epoch_end(self, net, **kwargs):
            self.epochs_ = len(net.history)

    stop = EarlyStopping(patience=2, threshold=1e9, threshold_mode="abs")
    model = small(callbacks=[counter := Counter(), stop]).fit(*make_trial(60)[:2])
    assert counter.epochs_ == len(model.history_) == 3
    assert model.n_iter_ == 60
    assert model.history_[-1]["train_loss"] < model.history_[0]["train_loss"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"encoder": "lstm"},
        {"corrections": "linear"},
        {"corrections": ["ridge"]},
        {"calibrate": "no"},
        {"callbacks": EarlyStopping()},
        {"callbacks": [print]},
    ],
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        CFODERegressor(**wrong).fit(np.eye(9), np.arange(9))
