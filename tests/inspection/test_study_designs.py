"""Designs and habits of real studies, in each of which the true effect is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from sklearn_causal import CFODERegressor
from sklearn_causal._weak_confounders.alignment import spectrum
from sklearn_causal._weak_confounders.bias import independent_parts, thinned
from sklearn_causal.inspection import average_treatment_effect
from sklearn_causal.preprocessing import pivot_visits


def effect(X, y, row=0, **options):
    return average_treatment_effect("auto", X, y, n_repeats=1, **options).iloc[row]


def trial(n, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame({"severity": rng.normal(size=n), "treatment": np.arange(n) % 2})


def test_naming_the_site_costs_a_cluster_trial_nothing():
    rng, X = trial(480)
    site = np.arange(480) % 60
    y = X["severity"] + rng.normal(0, 0.4, 60)[site] + rng.normal(size=480) + X["treatment"] / 2
    named, plain = (
        effect(table, y, groups=site) for table in (X.assign(site=site.astype(str) + "a"), X)
    )
    assert named["effect"] == pytest.approx(plain["effect"], abs=0.05)
    assert named["std_error"] < 1.1 * plain["std_error"]


def test_no_bias_is_read_from_the_last_trace_of_a_treatment():
    weak, treatment, trace = np.split(np.random.default_rng(0).normal(size=(200, 22)), [20, 21], 1)
    columns = spectrum(weak, np.hstack([np.ones((200, 1)), treatment + trace / 1000]))
    assert not independent_parts(columns, treatment)[1].size


def test_thinning_does_not_favour_patients_with_few_rows():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(600), sizes := rng.permutation([1, 9] * 300))
    columns = rng.normal(size=(600, 3))[patient]
    kept = thinned(columns, np.zeros((3000, 1)), patient)
    assert np.bincount(patient[kept]).max() <= 2
    assert np.mean(sizes[patient[kept]] == 1) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(("n", "idle", "most"), [(4000, 0, 0.01), (500, 60, 0.03)])
def test_a_useless_drug_shows_nothing_in_a_sequence_of_trials(n, idle, most):
    rng = np.random.default_rng(4)
    x = rng.normal(size=n)
    death, end = np.ceil([rng.weibull(0.7, n) * 800 * np.exp(-0.6 * x), rng.uniform(300, 1500, n)])
    start, last = np.ceil(rng.exponential(300, n) * np.exp(-x / 2)), np.minimum(death, end)
    table = pd.DataFrame(rng.normal(size=(n, idle))).add_prefix("z").assign(x=x)
    static, start = list(table), np.where(start < last, start, np.nan)
    table = table.assign(id=range(n), start=start, dead=death <= end, last=last)
    X, y = pivot_visits(table, id="id", static=static, start="start", event="dead", duration="last")
    row = effect(X, y, times=[30], population="treated")
    assert abs(row["effect"]) < 2.5 * row["std_error"] < 2.5 * most


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("pressure", 999),
        ("pressure", -99),
        ("pressure", -1),
        ("death", 9),
        ("death", 99),
        ("grade", 9),
    ],
)
def test_a_code_for_missing_is_refused_in_y(kind, code):
    rng, X = trial(200)
    values = {"pressure": rng.normal(130, 15, 200), "death": X.index % 3 // 2, "grade": X.index % 7}
    y = pd.Series(values[kind], name=kind).mask(X.index < 8, code)
    for ask in (effect, CFODERegressor().fit):
        with pytest.raises(ValueError, match=f"of y has {code} in row 0"):
            ask(X, y)


@pytest.mark.parametrize(
    "values",
    [
        [-1, 0, 3, 8, 9, 17, 28],
        [-1, 0, 1],
        [88, 92, 95, 96, 97, 98, 99],
        [1, 2, 3, 4, 5, 8],
        [0, 50, 99],
    ],
)
def test_real_values_that_look_like_codes_are_used(values):
    rng, X = trial(200)
    y = rng.choice(values, 200)
    assert effect(X, y)["n_treatment"] == 100


def with_dropout(n, names):
    rng, X = trial(n)
    y = (X["severity"] + rng.normal(size=n)).to_numpy()[:, None] + rng.normal(0, 0.5, (n, 3))
    stays = rng.random((n, 2)) > expit(-1 + 1.5 * y[:, :2] * X[["treatment"]].to_numpy())
    y[:, 1:][stays.cumprod(axis=1) == 0] = np.nan
    return X, pd.DataFrame(y, columns=names)


def test_earlier_outcomes_explain_dropout_whatever_their_names_and_order():
    X, y = with_dropout(2000, ["first", "interim", "final"])
    row = effect(X, y.iloc[:, ::-1])
    assert abs(row["effect"]) < 2 * row["std_error"]
    assert effect(X, y["final"])["effect"] < -0.4


@pytest.mark.parametrize(
    "names", [["pain_w4", "pain_w8", "pain_w12"], ["Day 7", "Week 4", "Month 6"]]
)
def test_a_course_with_dropout_needs_its_visits_named(names):
    with pytest.raises(ValueError, match="look like visits"):
        CFODERegressor().fit(*with_dropout(200, names))


@pytest.mark.parametrize("design", ["leaves sooner", "seen later", "the ill are seen later too"])
def test_a_trend_is_no_effect_where_the_arms_are_measured_at_different_times(design):
    rng, X = trial(n := 1000)
    treated, level, n_visits = X[["treatment"]].to_numpy(), rng.normal(size=(n, 1)), 4
    delay = treated * ("later" in design) + 2 * (level > 0) * ("ill" in design)
    times = np.sort(100 * rng.beta(1.2 + delay, 1.5, (n, n_visits)))
    y = 2 * level + treated + 6 * np.exp(-times / 40) + rng.normal(size=times.shape)
    if design == "leaves sooner":
        y[:, 1:][(rng.random((n, 3)) < 0.4 * treated).cumsum(axis=1) > 0] = np.nan
    visits = range(1, 1 + n_visits)
    X[[f"time@{k}" for k in visits]] = times
    row = effect(X, pd.DataFrame(y, columns=[f"y@{k}" for k in visits]), windows=[(0, 100)])
    assert abs(row["effect"] - 1) < 2.5 * row["std_error"] < 0.4


@pytest.mark.parametrize("design", ["extra early visits", "those who worsen leave"])
def test_a_window_compares_the_arms_at_the_visits_that_both_had(design):
    rng, X = trial(n := 2000)
    treated, times = X[["treatment"]].to_numpy(), np.array([5, 30, 60, 90])
    level, slope, noise = rng.normal(size=(n, 1)), rng.normal(size=(n, 1)), rng.normal(size=(n, 4))
    y = level + slope * times / 45 + treated + 6 * np.exp(-times / 20) + noise / 2
    if design == "extra early visits":
        y[treated[:, 0] == 0, 0] = np.nan
    else:
        leaves = rng.random((n, 3)) < treated * expit(2 * (y - y.mean(axis=0))[:, :3] - 2)
        y[:, 1:][leaves.cumsum(axis=1) > 0] = np.nan
    row = effect(X, pd.DataFrame(y, columns=[f"y@{t}" for t in times]), windows=[(0, 100)])
    assert abs(row["effect"] - 1) < 2.5 * row["std_error"] < 0.3


@pytest.mark.parametrize("delay", [15, 50])
def test_single_visits_at_unlike_times_are_refused(delay):
    rng, X = trial(400)
    X["time@1"] = 10 + delay * X["treatment"] + 40 * rng.random(400)
    y = pd.DataFrame({"y@1": X["time@1"] / 20 + rng.normal(size=400)})
    with pytest.raises(ValueError, match="measured later than the other"):
        effect(X, y, windows=[(0, 100)])


def test_subgroups_must_come_from_x():
    rng, X = trial(400)
    y = rng.normal(size=400)
    with pytest.raises(ValueError, match="add them to X"):
        effect(X, y, by=rng.random(400) < 0.7)
    assert effect(X, y, by=X["severity"].abs() > 1)["n_treatment"] > 100


@pytest.mark.parametrize(("yes_no", "copies"), [(False, 2), (True, 2), (False, 8)])
def test_a_table_that_was_exported_again_is_no_surer(yes_no, copies):
    rng, X = trial(200)
    y = X["severity"].to_numpy() + rng.normal(size=200)
    y = y > 0 if yes_no else y
    once = effect(X, y)
    again = effect(pd.concat([X] * copies, ignore_index=True), np.tile(y, copies))
    assert again["effect"] == pytest.approx(once["effect"], abs=once["std_error"] / 3)
    assert again["std_error"] == pytest.approx(once["std_error"], rel=0.03)


@pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")
@pytest.mark.parametrize("kind", ["death", "count"])
def test_nothing_is_extrapolated_to_a_value_that_always_ends_follow_up(kind):
    rng, X = trial(2000)
    rates = 0.3 * np.exp(0.4 * X["severity"].to_numpy()) * np.array([[0.5], [1]])
    values = 1.0 * rng.poisson(np.where(X["treatment"], *rates)[:, None], (2000, 4))
    if kind == "death":
        values, rates = values.clip(max=1), 1 - np.exp(-rates)
    values[:, 1:][values.cumsum(1)[:, :-1] > 0] = np.nan
    means = effect(X, values, row=slice(None))[["mean_treatment", "mean_baseline"]]
    assert np.abs(means - rates.mean(axis=1)).max(axis=None) < 0.08
