"""Dropout, idle columns, codes and repeated patients must not pass for an effect, or for skill."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_causal import CFODERegressor
from sklearn_causal._cohort.codes import find_codes
from sklearn_causal._cohort.features import Cohort
from sklearn_causal.datasets import make_cardiovascular


def null_trial(kind, n=1000):
    """Treated subjects miss visits after a bad one. Returns X, y, and y without its gaps."""
    rng = np.random.default_rng(0)
    before, own = rng.normal(size=(2, n))
    X = pd.DataFrame({"score@0": before, "treatment": rng.random(n) < 0.5})
    whole = (before + own)[:, None] + 0.4 * rng.normal(size=(n, 3))
    y, pain = whole.copy(), own + 0.3 * rng.normal(size=n)
    for visit in (1, 2):
        latest = pd.DataFrame(y[:, :visit]).ffill(axis=1).to_numpy()[:, -1]
        reason = {"another outcome": pain, "chance": 0}.get(kind, latest)
        missed = X["treatment"].to_numpy() & (rng.random(n) < expit(-1 - 2 * reason))
        y[missed, visit : visit + 1 if kind == "single visits" else None] = np.nan
    if kind == "exact times":
        X[["time@1", "time@2", "time@3"]] = [1, 2, 3] + rng.uniform(-0.4, 0.4, y.shape) + 0 * y
    y = pd.DataFrame(y, columns=["score@1", "score@2", "score@3"])
    return X, y.assign(**{"pain@1": pain}) if kind == "another outcome" else y, whole


@pytest.mark.parametrize("kind", ["for good", "single visits", "another outcome", "exact times"])
def test_dropout_that_earlier_visits_explain_biases_no_course(quick, kind):
    X, y, whole = null_trial(kind)
    treated = X["treatment"].to_numpy()
    assert (y["score@3"] - X["score@0"])[treated].mean() > 0.2  # those who stayed look well
    assert abs(np.mean((quick.fit(X, y).predict(X)[:, 2] - whole[:, 2])[treated])) < 0.1
    lower, upper = (bound[treated, 2] for bound in quick.predict_interval(X))
    assert max(np.mean(whole[treated, 2] < lower), np.mean(whole[treated, 2] > upper)) < 0.09


def test_visits_missed_by_chance_are_not_imputed(quick):
    assert quick.fit(*null_trial("chance")[:2])._model_.outcomes.outcomes[0].dropout is None


@pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")
def test_an_effect_that_peaks_where_treatment_is_rare_is_not_flattened(quick):
    data = make_cardiovascular(1750, noise=0.02, random_state=0)
    effect = quick.fit(data.X[:750], data.y[:750]).predict_effect(data.X[750:])
    error = effect - np.diff(data.potential_outcomes[:, 750:], axis=0)[0]
    assert abs(error.mean()) < 0.15 and np.abs(error).mean() < 0.28


@pytest.mark.parametrize("values", [1, 2, 3])
def test_a_history_with_few_distinct_values_fits(quick, values):
    rng = np.random.default_rng(0)
    stage = rng.integers(values, size=300)
    X = pd.DataFrame({"stage@-1": stage, "stage@0": stage, "treatment": rng.random(300) < 0.5})
    y = stage + X["treatment"] + rng.normal(0, 0.3, 300)
    assert_allclose(quick.fit(X, y).predict_effect(X), 1, atol=0.2)


@pytest.mark.parametrize("kind", ["plain", "weak", "threshold", "history", "code"])
def test_idle_columns_do_not_dilute_a_confounder(quick, kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 300))).add_prefix("x")
    cause = 2.0 * (X["x0"] > 0) - 1 if kind == "threshold" else X["x0"].mask(X.index < 15, 0)
    X["x0"] = (
        X["x0"].mask(X.index < 15, 999 if kind == "code" else 0) if kind != "threshold" else X["x0"]
    )
    X = X.add_suffix("@0") if kind == "history" else X
    X["treatment"] = rng.random(300) < expit((0.4 if kind == "weak" else 1) * cause)
    y = 3 * cause + 0.5 * rng.normal(size=300)
    assert y.groupby(X["treatment"]).mean().diff().iloc[1] > 0.7
    assert abs(quick.fit(X, y).predict_effect(X).mean()) < 0.2


def test_codes_are_told_from_skew_and_from_flags():
    rng = np.random.default_rng(0)
    coded = np.r_[rng.normal(70, 10, 190), [-999] * 4, [998] * 2, [999] * 4]
    others = [
        rng.lognormal(0, 2, 200).round(),
        np.arange(200) < 3,
        rng.choice([*range(7), 100, 500, 1000], 200),
    ]
    cohort = Cohort(np.column_stack([coded, *others]), np.empty((200, 0, 0)), np.empty((200, 0)))
    found = find_codes(cohort, np.zeros(200), None).far
    assert [codes.tolist() for codes in found] == [[-999, 998, 999], [], [], []]


def test_a_sites_number_is_told_from_an_age():
    rng = np.random.default_rng(0)
    site, age = rng.integers(60, size=(2, 1500))
    given = 1.0 * (rng.random(1500) < expit(rng.normal(size=60)[site] + (age - 30) / 15))
    cohort = Cohort(1.0 * np.c_[site, age], np.empty((1500, 0, 0)), np.empty((1500, 0)))
    assert [len(found) for found in find_codes(cohort, given, None).sites] == [60, 0]


@pytest.mark.parametrize("named_index", [False, True])
def test_a_patients_rows_are_held_out_together(named_index):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    X, new = (pd.DataFrame(rng.normal(size=(n, 6))).add_prefix("x") for n in (60, 1000))
    X, y = X.iloc[patient], rng.normal(size=60)[patient] + 0.1 * rng.normal(size=360)
    model = CFODERegressor(max_iter=100, random_state=0)
    model.fit(X.rename_axis("id"), y) if named_index else model.fit(X, y, groups=patient)
    (lower, upper), truth = model.predict_interval(new), rng.normal(size=1000)
    assert np.mean((lower < truth) & (truth < upper)) > 0.83


def test_equal_rows_get_independent_draws(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"male": rng.random(100) < 0.5})
    draws = quick.fit(X, rng.normal(size=100)).sample_y(X.iloc[[0] * 600], 200)
    assert draws.mean(0).std() == pytest.approx(draws.std() / np.sqrt(600), rel=0.2)
    assert_allclose(draws[:1], quick.sample_y(X[:1], 200))


@pytest.mark.parametrize("seed", range(3))
def test_an_outcome_of_few_subjects_among_many_is_fitted(quick, seed, monkeypatch):
    monkeypatch.setattr("sklearn_causal.trajectories._model.FIRST_ROWS", 100)
    monkeypatch.setattr("sklearn_causal.trajectories._gaussian.fit.FIRST_ROWS", 100)
    monkeypatch.setattr("sklearn_causal.trajectories._gaussian.fit._LINEAR_SUBJECTS", 200)
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(3000, 1)), pd.DataFrame(rng.normal(size=(3000, 2)), columns=["u", "v"])
    y.loc[10:, "v"] = np.nan
    assert_allclose(quick.fit(X, y).predict_uncertainty(X[:5])[:, 1], 1.3, atol=0.9)


def test_rows_that_differ_only_in_early_columns_may_come_in_any_order(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.c_[rng.normal(size=80), np.zeros((80, 70))]).add_prefix("x")
    y = np.arange(80) % 2
    assert_allclose(quick.fit(X[::-1], y[::-1]).predict(X), quick.fit(X, y).predict(X), rtol=1e-6)
