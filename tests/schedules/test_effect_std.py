"""The doubt about a mean or an effect holds the sampling error that the networks share."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_causal import ScheduleRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")


def useless_drug(n, seed, share=0.5):
    """A random walk with steps of 1, and a drug drawn by lot at each of three visits."""
    rng = np.random.default_rng(seed)
    walk = pd.DataFrame(rng.normal(size=(n, 4)).cumsum(1)).add_prefix("bp@")
    given = pd.DataFrame(1 * (rng.random((n, 3)) < share)).add_prefix("treatment@")
    return given.join(walk["bp@0"]), walk.drop(columns="bp@0")


def effect_and_std(X, y, groups=None):
    model = ScheduleRegressor(max_iter=60, random_state=0).fit(X, y, groups)
    return model.predict_effect(X[:30], return_std=True)


@pytest.mark.parametrize("share", [0.5, 0.03])
def test_a_useless_drug_is_not_found_to_work(share):
    n, fits = 600, [effect_and_std(*useless_drug(600, seed, share)) for seed in range(3)]
    effect, std = np.concatenate(fits, axis=1)
    assert np.mean(np.abs(effect) > 1.96 * std) < 0.07
    # Even one who knew that each dose adds the same step for good would have this error.
    least = np.arange(1, 4) / np.sqrt(3 * n * share * (1 - share))
    assert np.all(std > 0.8 * least) and np.all(np.median(std, axis=0) < 4 * least)


def test_the_doubt_about_a_mean_holds_the_sampling_error_of_the_steps_still_to_come():
    X, y = useless_drug(600, 0)
    model = ScheduleRegressor(max_iter=60, random_state=0).fit(X, y)
    std = model.predict_uncertainty(X[:30], treatment=1, kind="epistemic")
    least = np.arange(1, 4) / np.sqrt(900)  # the error of the mean step among the treated
    assert np.all(std > least) and np.all(np.median(std, axis=0) < 4 * least)
    known = model.predict_uncertainty(X[:30], observed=y[:30], kind="epistemic")
    assert np.median(known[:, 2]) < 0.8 * np.median(std[:, 2])


def test_copies_of_a_patient_add_no_certainty():
    X, y = useless_drug(100, 0)
    rows = np.repeat(np.arange(100), 10)
    X, y = (table.iloc[rows].reset_index(drop=True) for table in (X, y))
    assert np.all(effect_and_std(X, y, groups=rows)[1] > 0.8 * np.arange(1, 4) / np.sqrt(75))


def test_the_doubt_does_not_vanish_in_a_cohort_larger_than_the_networks_can_use():
    X, y = useless_drug(30_000, 0)
    model = ScheduleRegressor(n_estimators=2, max_iter=30, random_state=0).fit(X, y)
    shifts = model._model_.sampling_error.shifts[1:, 0, 0]  # of the dose's slope
    assert np.linalg.norm(shifts) > 2 / np.sqrt(3 * len(X))
    # A tenth of a step is left for misreading the subject's state, but not in an effect.
    assert model.predict_uncertainty(X[:30], treatment=1, kind="epistemic")[:, 0].min() > 0.095
    assert model.predict_effect(X[:30], return_std=True)[1][:, 0].min() < 0.095


def test_there_is_no_doubt_until_the_plans_part(anaemia):
    _, model, new = anaemia
    _, std = model.predict_effect(new.X[:5], treatment={0: 10, 2: 60}, baseline=10, return_std=True)
    same = model.predict(new.X[:5], treatment={0: 10, 2: 60}) == model.predict(
        new.X[:5], treatment=10
    )
    assert_allclose(std[same], 0, atol=1e-9)
    assert same.any() and np.all(std[~same] > 0)
