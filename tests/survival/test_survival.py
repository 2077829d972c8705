"""CFODESurvival against known truths, on bad input, and inside scikit-learn's tools."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sklearn_causal import CFODESurvival, inspection
from sklearn_causal._events import aalen_johansen, read_events
from sklearn_causal.datasets import make_heart_failure
from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.metrics import integrated_brier_score

TINY = {"n_estimators": 2, "latent_size": 4, "hidden_size": 4, "max_iter": 3, "random_state": 0}
DATA, NEW = make_heart_failure(1000, random_state=0), make_heart_failure(300, random_state=1)
SMALL = make_heart_failure(120, confounding=0, random_state=2)


@pytest.fixture(scope="module")
def model():
    return CFODESurvival(horizon=3, random_state=0).fit(DATA.X, DATA.y)


def quick(X, y, groups=None, **settings):
    return CFODESurvival(**TINY | settings).fit(X, y, groups=groups)


def trial(n, rate, treatment=None, end=3.0):
    """Exponential times at ``rate(x, treatment)``, with all follow-up ending at one time."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n)})
    X["treatment"] = rng.integers(2, size=n) if treatment is None else treatment(rng, X["x"])
    time = rng.exponential(1 / rate(X["x"], X["treatment"]), n)
    return X, pd.DataFrame({"event": time < end, "duration": np.minimum(time, end)})


@pytest.mark.filterwarnings("ignore:y is a plain vector")
def test_scikit_learns_checks_pass():
    results = check_estimator(CFODESurvival(**TINY | {"max_iter": 1}), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")
def test_individual_effects_follow_the_truth_despite_confounding(model):
    change = np.diff(NEW.potential_incidence[..., :37], axis=0)[0]
    truths = {"risk": change[:, 1, -1], "rmst": np.trapezoid(change[:, 0], NEW.times[:37])}
    for kind, truth in truths.items():
        effect, std = model.predict_effect(NEW.X, kind=kind, return_std=True)
        assert np.sqrt(np.mean((effect - truth) ** 2)) < 0.75 * truth.std()
        assert np.mean(np.abs(effect - truth) < 1.645 * std) > 0.7
        arms = [model.predict(NEW.X, treatment=arm, kind=kind) for arm in (1, 0)]
        assert_allclose(effect, arms[0] - arms[1], atol=1e-12)


def test_curves_are_monotone_sum_to_one_and_agree_with_the_summaries(model):
    wild = NEW.X[:20].assign(age=np.geomspace(1, 1e6, 20), **{"log_bnp@0": 50})
    times = np.linspace(0, 3, 1201)
    for X in (NEW.X[:20], wild):
        curves = model.predict_cumulative_incidence(X, times=times)
        assert_allclose(curves.sum(1), 1, atol=1e-12)
        assert np.diff(curves[:, 1:]).min() > -1e-12
        assert_array_equal(curves[:, 0, 0], 1)
        assert_array_equal(model.predict_survival_function(X, times=times), curves[:, 0])
        assert_allclose(model.predict(X, cause=2), curves[:, 2, -1])
        assert_allclose(model.predict(X, kind="rmst"), np.trapezoid(curves[:, 0], times), atol=2e-3)


@pytest.mark.parametrize("kind", ["risk", "rmst"])
def test_each_subject_can_have_their_own_time(model, kind):
    for method in (model.predict, model.predict_uncertainty):
        each = method(NEW.X[:3], times=[[1], [2], [3]], kind=kind)
        assert_allclose(each[:, 0], np.diag(method(NEW.X[:3], times=[1, 2, 3], kind=kind)))


def test_the_times_of_later_visits_are_never_read(model):
    later = [f"time@{visit}" for visit in range(1, 7)]
    for value in (np.nan, -1):
        blind = NEW.X.assign(**dict.fromkeys(later, value))
        assert_array_equal(model.predict(blind), model.predict(NEW.X))
    events = SMALL.y[["event", "duration"]]
    bare = SMALL.X.drop(columns=later)
    assert_array_equal(quick(SMALL.X, events).predict(SMALL.X), quick(bare, events).predict(bare))


def test_the_score_is_minus_the_integrated_brier_score(model):
    curves = model.predict_cumulative_incidence(NEW.X)
    expected = -integrated_brier_score(NEW.y, curves, model.time_grid_)
    assert model.score(NEW.X, NEW.y) == pytest.approx(expected, rel=2e-3)
    assert pickle.loads(pickle.dumps(model)).score(NEW.X, NEW.y) == model.score(NEW.X, NEW.y)


def test_units_order_and_kind_of_table_change_nothing():
    X, y = SMALL.X, SMALL.y
    expected = quick(X, y, horizon=2).predict(X, kind="rmst")
    days = X * [365 if name.startswith("time") else 1 for name in X]
    order = np.random.default_rng(0).permutation(len(X))
    tables = (
        pl.DataFrame({name: column.to_numpy()[order] for name, column in table.items()})
        for table in (days, y.assign(duration=365 * y["duration"]))
    )
    assert_allclose(quick(*tables, horizon=730).predict(days, kind="rmst"), 365 * expected, 1e-4)


@pytest.mark.parametrize("shape", ["yearly visits", "deaths on the first day"])
def test_the_cohorts_curve_can_have_any_shape(shape):
    X, y = trial(600, lambda x, treated: 0.7)
    if shape == "yearly visits":
        y["duration"] = np.ceil(y["duration"])
    else:
        y[:150] = True, 0.0
    times, events = np.linspace(0.01, 3, 300), read_events(y)[0]
    fitted, expected = quick(X, y, horizon=3), aalen_johansen(events, times)[0]
    assert_allclose(fitted.predict_survival_function(X, times=times).mean(0), expected, atol=0.025)
    assert fitted.predict(X, kind="rmst").mean() == pytest.approx(3 * expected.mean(), abs=0.04)


def test_a_confounded_dose_gets_its_true_response():
    def dose(rng, x):
        return np.clip(5 + 1.5 * x + 2 * rng.normal(size=len(x)), 0, 10)

    X, y = trial(1500, lambda x, dose: 0.5 * np.exp(0.7 * x - 0.15 * dose), dose)
    asked = pd.DataFrame({"x": [0.0], "z": 0.0, "treatment": np.nan})
    fitted = CFODESurvival(horizon=2, max_iter=60, random_state=0).fit(X, y)
    effect, std = fitted.predict_effect(asked, treatment=7, baseline=3, return_std=True)
    truth = np.exp(-np.exp(-0.45)) - np.exp(-np.exp(-1.05))
    assert abs(effect - truth) < 0.04 and effect + 1.645 * std < 0


def test_patients_who_leave_because_of_a_marker_do_not_flatter_their_arm():
    rng, n, visits = np.random.default_rng(0), 1500, [0.2, 0.6, 1.0, 1.4]
    X = pd.DataFrame({"x": rng.normal(size=n), "treatment": np.arange(n) % 2})
    illness = rng.normal(size=n)  # X does not show it, and the drug does nothing
    time = rng.exponential(4 * np.exp(-illness))
    marker = illness[:, None] + 0.3 * rng.normal(size=(n, 4))
    leaves = (marker > 0.3) & (rng.random((n, 4)) < 0.5) & (X[["treatment"]].to_numpy() == 1)
    duration = np.minimum(time, np.where(leaves, visits, 2).min(1))
    y = pd.DataFrame(np.where(visits <= duration[:, None], marker, np.nan), columns=visits)
    y = y.add_prefix("size@").assign(event=time == duration, duration=duration)
    fitted, truth = quick(X, y, horizon=2), np.mean(time < 2)
    naive = aalen_johansen(read_events(y[1::2])[0], 2)[1]
    assert naive < truth - 0.08
    for arm in (0, 1):
        assert fitted.predict(X[:200], treatment=arm).mean() == pytest.approx(truth, abs=0.03)


def test_a_rare_and_deadly_complication_among_the_markers_leaves_each_arms_risk_right():
    rng, n, visits = np.random.default_rng(0), 1000, np.array([0.25, 0.5, 1, 1.5])
    X = pd.DataFrame({"x": rng.normal(size=n), "treatment": np.arange(n) % 2})
    onset = rng.exponential(np.where(X["treatment"], 20, 5))
    time = np.minimum(rng.exponential(10, n), onset + rng.exponential(0.4, n))
    duration = np.minimum(time, rng.uniform(1, 4, n))
    seen = np.where(visits <= duration[:, None], visits > onset[:, None], np.nan)
    y = pd.DataFrame(seen, columns=visits).add_prefix("sepsis@")
    fitted = quick(X, y.assign(event=time == duration, duration=duration), horizon=2)
    for arm in (0, 1):
        truth = np.mean(time[arm::2] < 2)
        assert fitted.predict(X[:200], treatment=arm).mean() == pytest.approx(truth, abs=0.03)


def test_comparisons_without_data_are_flagged():
    def arm(rng, x):
        return np.where(x > 0.5, "none", rng.choice(["none", "low", "high"], len(x)))

    X, y = trial(400, lambda x, arm: 0.2, arm)
    y[(X["treatment"] == "low") & (y["duration"] > 1)] = False, 1.0
    fitted, barred = quick(X, y, horizon=2), X["x"] > 0.6
    with pytest.warns(OverlapWarning, match="hardly ever given"):
        _, std = fitted.predict_effect(X, treatment="high", baseline="none", return_std=True)
    assert std[barred].min() > 2 * np.median(std[~barred])
    assert not fitted.predict_propensity(X, treatment="high")[1][barred].any()
    with pytest.warns(OverlapWarning, match="still followed at the time 2"):
        fitted.predict_effect(X[X["x"] < 0], treatment="low", baseline="none")
    supported = fitted.predict_propensity(X[X["x"] < 0], treatment="low", times=[0.5, 2])[1]
    assert supported.mean(0).tolist() == [1, 0]


def test_repeated_patients_add_no_certainty():
    X, y = trial(200, lambda x, treated: 0.3)  # so the barely trained networks add no doubt
    rows = np.arange(1000) % 200
    copies = (table.iloc[rows].reset_index(drop=True) for table in (X, y))
    ratio = quick(*copies, groups=rows).predict_uncertainty(X) / quick(X, y).predict_uncertainty(X)
    assert 0.8 < np.median(ratio) < 1.25


def test_bad_input_names_its_column(model):
    X, y = SMALL.X, SMALL.y.rename(columns={"duration": "Duration"})
    with pytest.raises(ValueError, match=r"horizon reaches 9, past all follow-up.*'Duration'"):
        quick(X, y, horizon=9)
    with pytest.raises(ValueError, match="times reaches 9, past all follow-up"):
        model.predict_survival_function(X, times=[1, 9])
    with pytest.raises(ValueError, match="y's 'Duration' away in 'days'"):
        quick(X.assign(days=y["Duration"]), y)
    with pytest.raises(ValueError, match="one column named 'event'"):
        quick(X, y.rename(columns={"event": "status"}))


def test_a_plain_vector_passes_only_as_the_durations_of_a_study_without_a_treatment():
    X, y = SMALL.X, SMALL.y
    with pytest.raises(ValueError, match="does not say who was censored"):
        quick(X, y["duration"])
    with pytest.raises(ValueError, match="does not say who was censored"):
        quick(X[["treatment", "age"]].to_numpy(), y["duration"].to_numpy(), treatment_column=0)
    X = X.drop(columns="treatment")
    for status in (y["event"] > 0, (y["event"] + 1).to_numpy()):
        with pytest.raises(ValueError, match="no vector of durations"):
            quick(X, status)
    with pytest.warns(UserWarning, match="all ended in the event"):
        quick(X, y["duration"])


def test_markers_after_death_are_refused_and_those_after_a_relapse_are_not_used():
    X, y = trial(300, lambda x, treated: 0.4)
    y[:100] = False, 0.5
    clean, value = y["duration"] > 2, X["z"] + np.random.default_rng(1).normal(size=300)
    stray = X.index == np.flatnonzero(y["event"] & ~clean)[0]
    for measured in (clean | stray, X.index >= 0):
        with pytest.raises(ValueError, match="'bp@2' of y was measured after the subject's death"):
            quick(X, y.assign(**{"bp@2": value.where(measured)}))
    with pytest.warns(UserWarning, match="'bp@2', were measured after the subject's event"):
        relapsed = quick(X, y.assign(**{"bp@2": value.where(clean | y["event"])}))
    expected = quick(X, y.assign(**{"bp@2": value.where(clean)}))
    assert_array_equal(relapsed.predict(X), expected.predict(X))


def test_a_status_column_alone_is_not_read_as_durations():
    X, y = trial(100, lambda x, treated: 0.4)
    for status in (y["event"] + 1, 8 * y["event"] + 1):
        with pytest.raises(ValueError, match="it is a status"):
            quick(X[["x", "z"]].to_numpy(), status.rename("status"))


def test_nor_is_it_on_bare_arrays_of_a_studys_size():
    X, y = trial(160, lambda x, treated: 0.4)
    with pytest.raises(ValueError, match="it is a status"):
        quick(X[["x", "z"]].to_numpy(), y["event"].to_numpy() + 1)


def test_a_pipeline_in_a_search_gives_effects_and_advice():
    X, y = trial(300, lambda x, treated: 0.6 * np.exp(-1.5 * treated))
    X["treatment"] = np.where(X["treatment"], "drug", "placebo")
    scaler = make_column_transformer(
        (StandardScaler(), ["x"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scaler.set_output(transform="pandas"), CFODESurvival(**TINY))
    grid = {"cfodesurvival__hidden_size": [4, 6]}
    search = GridSearchCV(pipeline.set_params(cfodesurvival__horizon=2), grid, cv=2)
    search.fit(X, y.to_records(index=False))
    assert -0.25 < search.best_score_ < -0.1
    assert inspection.predict_uncertainty(search, X, treatment="drug").shape == (300,)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        table = inspection.treatment_effects(search, X[:2], baseline="placebo")
    assert table["outcome"].tolist() == ["risk", "rmst"] * 2
    assert table["time"].eq(2).all()
    assert_allclose(table["mean_treatment"][::2], search.predict(X[:2].assign(treatment="drug")))
    asked = {"baseline": "placebo", "time": 2}
    for outcome, better in [("risk", False), ("rmst", True)]:
        advice = inspection.recommend_treatment(
            search, X, outcome=outcome, greater_is_better=better, **asked
        )
        assert advice["decision"].eq("treat").mean() > 0.9
    with pytest.raises(ValueError, match="outcome='rmst' for a longer"):
        inspection.recommend_treatment(search, X, greater_is_better=True, **asked)


def test_one_event_and_hardly_any_markers_give_a_wide_answer():
    X, _ = trial(12, lambda x, treated: 1, lambda rng, x: x.index % 2)
    y = pd.DataFrame({"event": np.arange(12) == 2, "duration": np.arange(3.0, 15)})
    y = y.assign(**{"rare@1": [1, 2] + [np.nan] * 10, "flat@2": 3, "ill@1": ["yes", "no"] * 6})
    fitted = quick(X, y, horizon=10, n_estimators=1)
    assert np.all(fitted.predict_uncertainty(X) > 0.5 * fitted.predict(X))
    with pytest.raises(ValueError, match="'rare' was never measured under the arm 0"):
        quick(X[1:], y[1:])


@pytest.mark.parametrize("harmed", ["abs(x) > 1.1", "(x > 0) == (z > 0)"])
def test_a_harmed_subgroup_that_no_line_shows_is_found(harmed):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2500, 3)), columns=["x", "z", "age"])
    X["treatment"] = rng.integers(2, size=len(X))
    usual, ratio = 0.2 * np.exp(0.5 * X["age"]), np.where(X.eval(harmed), 1.6, 0.5)
    time = rng.exponential(1 / (usual * ratio ** X["treatment"]))
    y = pd.DataFrame({"event": time < 3, "duration": np.minimum(time, 3)})
    effect, std = quick(X, y, horizon=3).predict_effect(X[:400], return_std=True)
    truth = (np.exp(-3 * usual) - np.exp(-3 * usual * ratio))[:400]
    assert np.mean(np.abs(effect - truth) < 1.645 * std) > 0.8
    assert np.mean(effect[truth > 0] > 0) > 0.85


def hidden_modifier(n, size, seed, dose=False):
    """A trial with an xor among eight columns, and each patient's true difference in risk."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("x")
    X["treatment"] = rng.random(n) if dose else rng.integers(2, size=n)
    usual = 0.2 * np.exp(0.5 * X["x0"])
    ratio = np.exp(size * np.sign(X["x1"] * X["x2"]) - 0.3)
    time = rng.exponential(1 / (usual * ratio ** X["treatment"]))
    y = pd.DataFrame({"event": time < 3, "duration": np.minimum(time, 3)})
    return X, y, (np.exp(-3 * usual) - np.exp(-3 * usual * ratio)).to_numpy()


@pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")
@pytest.mark.parametrize(("n", "size", "dose"), [(400, 0.4, False), (1200, 0.45, True)])
def test_the_intervals_hold_a_modifier_that_is_too_weak_to_be_selected(n, size, dose):
    covered, arms = [], {"treatment": 0.99, "baseline": 0.01} if dose else {}
    for seed in range(4):
        X, y, truth = hidden_modifier(n, size, seed, dose)
        fitted = quick(X, y, horizon=3, max_iter=30)
        effect, std = fitted.predict_effect(X, return_std=True, **arms)
        covered.append(np.abs(effect - truth) < 1.645 * std)
    assert np.mean(covered) > 0.85


def ring_trial(seed, through_marker):
    """A drug that harms those on a ring in two columns, and may also lower a prognostic marker."""
    rng, n = np.random.default_rng(seed), 1000
    X = pd.DataFrame(rng.normal(size=(n, 6))).add_prefix("x").assign(treatment=np.arange(n) % 2)
    direct = 1.1 * (np.abs(np.hypot(X["x1"], X["x2"]) - 1.2) < 0.4)
    untreated = 0.7 * X["x0"] + 0.3 * X["x3"]
    usual, ratio = 0.17 * np.exp(untreated), np.exp(direct - 0.6)
    time = rng.exponential(1 / (usual * ratio ** X["treatment"]))
    y = pd.DataFrame({"event": time < 3, "duration": np.minimum(time, 3)})
    for visit in (0.3, 1, 2):
        level = untreated - through_marker * X["treatment"] + 0.2 * rng.normal(size=n)
        y[f"marker@{visit}"] = level.where(time > visit)
    return X, y, (np.exp(-3 * usual) - np.exp(-3 * usual * ratio)).to_numpy()


@pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")
@pytest.mark.parametrize("through_marker", [0, 0.6])
def test_the_intervals_hold_a_modifier_of_any_shape_that_no_marker_shows(through_marker):
    covered = []
    for seed in range(3):
        X, y, truth = ring_trial(seed, through_marker)
        effect, std = quick(X, y, horizon=3, max_iter=60).predict_effect(X, return_std=True)
        covered.append(np.abs(effect - truth) < 1.645 * std)
    assert np.mean(covered) > 0.85


def test_a_modifier_that_the_search_just_misses_still_moves_the_effects():
    errors = []
    for seed in range(3):
        X, y, truth = hidden_modifier(1500, 0.35, seed)
        effect = quick(X, y, horizon=3, max_iter=30).predict_effect(X)
        errors.append(np.std(effect - truth) / truth.std())
    assert np.mean(errors) < 0.7


def test_a_large_trial_with_one_hazard_ratio_keeps_narrow_intervals():
    X, y, truth = hidden_modifier(6000, 0, 0)
    effect, std = quick(X, y, horizon=3, max_iter=60).predict_effect(X[:500], return_std=True)
    assert np.mean(np.abs(effect - truth[:500]) < 1.645 * std) > 0.9
    assert np.mean(effect + 1.645 * std < 0) > 0.8
