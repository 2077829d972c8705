"""Average effects where a careless adjustment, or a careless standard error, is sure and wrong."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

from sklearn_causal import CFODERegressor
from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.inspection import average_treatment_effect, overlap_report
from sklearn_causal.inspection._outcome_model import stack


def confounded(kind, n=1500):
    """A useless drug. Returns X, y, and the crude difference between the arms."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 200 if kind == "idle" else 12))).add_prefix("x")
    cause = {"threshold": 2.0 * (X["x0"] > 0.9) - 0.4, "product": X["x0"] * X["x1"]}.get(
        kind, X["x0"]
    )
    if kind == "skew":
        X["x0"] = 8 ** X["x0"]
    if kind.startswith("code"):
        cause = cause.mask(X.index < n / 20, 0)
        X["x0"] = X["x0"].mask(X.index < n / 20, 999)
    if kind == "code in a history":
        X = X.rename(columns={"x0": "urea@0", "x1": "urea@-1"})
    if kind.endswith("sites"):
        X["site"] = pd.Series(
            rng.integers(150, size=n), dtype="category" if kind == "sites" else int
        )
        cause = rng.normal(size=150)[X["site"]]
    X["treatment"] = rng.random(n) < expit(0.8 * cause)
    y = pd.Series(2 * cause + rng.normal(size=n))
    return X, y, y.groupby(X["treatment"]).mean().diff().iloc[1]


@pytest.mark.parametrize(
    "kind", ["seasons", "count of diagnoses", "many weak", "many weak, yes/no"]
)
def test_a_small_study_is_adjusted_for_what_no_single_step_or_column_shows(kind):
    errors = []
    for seed in range(12):
        rng, n = np.random.default_rng(seed), 200
        X = pd.DataFrame(rng.normal(size=(n, 30))).add_prefix("x")
        cause = X @ rng.choice([-1, 1], 30) / 30**0.5
        if kind == "seasons":
            X["day"] = rng.integers(1100, size=n)
            cause = 1.4 * np.cos(X["day"] * 2 * np.pi / 365 + seed)
        if kind == "count of diagnoses":
            flags = rng.random((n, 200)) < 0.05
            X, cause = pd.DataFrame(flags ^ (np.arange(200) < 100)), (flags.sum(1) - 10) / 3
        X = X.rename(columns=str).assign(treatment=rng.random(n) < expit(0.8 * cause))
        y = pd.Series(cause + rng.normal(size=n))
        row = average_treatment_effect("auto", X, y > 0 if "yes" in kind else y).iloc[0]
        errors.append(row["effect"] / row["std_error"])
    assert abs(np.mean(errors)) < 0.7


KINDS = [
    "skew",
    "threshold",
    "product",
    "idle",
    "code",
    "code in a history",
    "sites",
    "numbered sites",
]


@pytest.mark.parametrize("estimator", ["auto", DummyRegressor()], ids=["auto", "constant"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_useless_drug_shows_no_effect(kind, estimator):
    X, y, crude = confounded(kind)
    row = average_treatment_effect(estimator, X, y).iloc[0]
    assert crude > 0.7
    assert abs(row["effect"]) < 2.6 * row["std_error"] < 0.22


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", ["auto", Ridge()], ids=["auto", "linear"])
@pytest.mark.parametrize("kind", ["obesity", "change", "parity"])
def test_a_confounder_made_of_several_columns_is_adjusted_for(kind, estimator):
    rng = np.random.default_rng(0)
    a, b, c, *idle = rng.normal(size=(8, 1000))
    height, weight, later = 1.7 + 0.1 * a, 78 * np.exp(0.1 * a + 0.17 * b), a + 0.4 * b
    columns, cause = {
        "obesity": ([height, weight], weight / height**2 > 30),
        "change": ([a, later], np.abs(later - a)),
        "parity": ([a > 0, b > 0, c > 0], a * b * c > 0),
    }[kind]
    cause = (cause - cause.mean()) / cause.std()
    treated, noise = rng.random(1000) < expit(0.8 * cause), rng.normal(size=1000)
    X = pd.DataFrame(np.column_stack(columns + idle)).add_prefix("x").assign(treatment=treated)
    row = average_treatment_effect(estimator, X, 1.5 * cause + noise).iloc[0]
    told = np.linalg.lstsq(np.column_stack([treated, cause, np.ones(1000)]), noise)[0][0]
    assert abs(row["effect"] - told) < 0.75 * row["std_error"] < 0.06


def test_a_small_share_of_a_worse_model_is_not_stacked():
    y = np.linspace(-1, 1, 20)
    both = np.tile(y, (2, 1))
    assert_allclose(stack(0 * both, 1.1 * both, y, True), 1.1 * both)
    assert_allclose(stack(0 * both, 2 * both, y, True), both)


def test_a_confounder_too_weak_to_show_in_the_treatment_is_adjusted_for():
    effects = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(200, 150))).add_prefix("x")
        X["treatment"] = rng.random(200) < expit(0.35 * X["x0"])
        effects += [average_treatment_effect(Ridge(), X, 3 * X["x0"] + rng.normal(size=200))]
    assert abs(pd.concat(effects)["effect"].mean()) < 0.15


def test_auto_adds_trees_where_they_explain_more(monkeypatch):
    monkeypatch.setattr("sklearn_causal._regression.search._MAX_TERMS", 0)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=800), "treatment": rng.random(800) < 0.5})
    y = np.sin(4 * X["age"]) + 0.1 * rng.normal(size=800)
    auto, plain = (average_treatment_effect(model, X, y).iloc[0] for model in ("auto", Ridge()))
    assert auto["std_error"] < 0.5 * plain["std_error"]


@pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")
@pytest.mark.parametrize("levels", [("none", "drug"), ("none", "drug", "diet"), (0, 5, 20)])
def test_the_refusal_and_the_overlap_report_count_the_same_subjects(levels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)), columns=["age", "bp@-1", "bp@0"])
    X["bp@-1"] = X["bp@-1"].mask(rng.random(600) < 0.3)
    rule = rng.random(600) < expit(5 * X["age"] + 3 * X["bp@0"])
    X["treatment"] = np.where(rule, levels[0], rng.choice(levels[1:], 600))
    y, arms = (X["age"] + rng.normal(size=600))[40:].reindex(X.index), levels[1::-1]
    contrast = dict(zip(["treatment", "baseline"], arms, strict=True))
    with pytest.raises(ValueError, match="do not overlap") as refusal:
        average_treatment_effect("auto", X, y, **contrast)
    model = CFODERegressor(max_iter=2, random_state=5).fit(X, y)
    report = overlap_report(model, X, **contrast)
    assert f"for {(~report.subjects['supported']).sum()} of 600" in str(refusal.value)


def test_a_subgroup_without_overlap_widens_the_interval():
    rng = np.random.default_rng(0)
    frail = rng.random(4000) < 0.15
    X = pd.DataFrame({"frail": frail, "treatment": ~frail & (rng.random(4000) < 0.5)})
    y = X["treatment"] + rng.normal(size=4000)  # the frail, never treated, might gain nothing
    with pytest.warns(OverlapWarning) as caught:
        row = average_treatment_effect("auto", X, y).iloc[0]
    assert row["lower"] < 1 - frail.mean() and caught[0].filename == __file__


def admissions(n=80, stays=5):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(n), stays)
    X = pd.DataFrame({"age": rng.normal(size=n), "treatment": np.arange(n) % 2})
    y = X["treatment"] + rng.normal(size=n)
    return X, y, patient


@pytest.mark.parametrize("how", ["groups", "index", "unnamed index", "two levels"])
def test_copies_of_a_patient_add_no_certainty(how):
    X, y, patient = admissions()
    once = average_treatment_effect("auto", X, y).iloc[0]
    index = {
        "groups": pd.RangeIndex(400),
        "index": pd.Index([f"p{k}" for k in patient], name="patient"),
        "unnamed index": pd.Index(patient),
        "two levels": pd.MultiIndex.from_arrays([patient, range(400)], names=["patient", "stay"]),
    }[how]
    tables = (table.iloc[patient].set_axis(index) for table in (X, y))
    row = average_treatment_effect("auto", *tables, groups=patient if how == "groups" else None)
    assert_allclose(
        row[["lower", "upper"]].iloc[0], once[["lower", "upper"]].astype(float), atol=0.03
    )


def test_an_unnamed_index_that_repeats_on_unlike_rows_is_not_a_patient():
    X, y, _ = admissions()
    joined = (table.set_axis(np.arange(80) % 41) for table in (X, y))
    assert_frame_equal(
        average_treatment_effect("auto", *joined), average_treatment_effect("auto", X, y)
    )


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("age", "groups must name"),
        (np.arange(80) % 4, r"in 2 group\(s\)"),
        ([None, *range(79)], "blank for 1"),
    ],
)
def test_unusable_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        average_treatment_effect("auto", *admissions()[:2], groups=groups)


@pytest.mark.parametrize("estimator", ["auto", Ridge()], ids=["auto", "ridge"])
def test_the_order_of_rows_and_empty_rows_change_nothing(clinic, estimator):
    X, y = clinic(0, 240)
    X, y = X.round(), y.mask(np.random.default_rng(0).random(y.shape) < 0.2)  # many equal rows
    site = pd.Series(np.arange(240) % 60)
    expected = average_treatment_effect(estimator, X, y, groups=site)
    rows = np.random.default_rng(1).permutation(243)
    X, y, site = X.reindex(rows), y.reindex(rows[::-1]), site.reindex(rows)
    assert_frame_equal(average_treatment_effect(estimator, X, y, groups=site), expected)


@pytest.mark.parametrize(
    ("events", "newcombe"),
    [((0, 0), (-0.0458, 0.0458)), ((5, 0), (0.0045, 0.1381)), ((1, 3), (-0.0930, 0.0353))],
)
@pytest.mark.parametrize("reverse", [False, True])
def test_few_events_get_newcombes_interval(events, newcombe, reverse):
    X = pd.DataFrame({"treatment": np.repeat([1, 0], 80)})
    y = np.concatenate([np.arange(80) < count for count in events])
    row = average_treatment_effect("auto", X, y ^ reverse).iloc[0]
    lower, upper = -np.array(newcombe[::-1]) if reverse else newcombe
    assert lower - 0.02 < row["lower"] < lower + 0.002
    assert upper - 0.002 < row["upper"] < upper + 0.02
    assert row["std_error"] > 0.02


def test_a_constant_measurement_has_no_interval():
    X = admissions()[0]
    with pytest.warns(UserWarning, match="same value"):
        row = average_treatment_effect("auto", X, np.full(80, 7.0)).iloc[0]
    assert row[["std_error", "lower", "upper"]].isna().all()


def test_a_users_model_gets_distinct_names_that_boosting_libraries_accept():
    class Picky(Ridge):
        def fit(self, X, y):
            assert not re.search(r'[\[\]{}<":,]', "".join(X))
            assert X.columns.str.replace(" ", "_").is_unique and X.shape[1] == 7
            return super().fit(X, y)

    X, y, _ = admissions()
    X["band"] = np.resize(["(18, 50]", "[18, 50]", "<18"], 80)
    X["stage@0"] = np.resize(["i i", "i_i", "i i"], 80)
    assert average_treatment_effect(Picky(), X, y)["effect"].item() == pytest.approx(1, abs=0.6)


def test_too_many_labels_are_refused_before_they_are_encoded(monkeypatch):
    monkeypatch.setattr("sklearn_causal._cohort.schema._one_hot", None)
    X = pd.DataFrame({f"c{j}": pd.Categorical(np.arange(400) % 200) for j in range(11)})
    with pytest.raises(ValueError, match="2,200 static columns"):
        average_treatment_effect("auto", X.assign(treatment=np.arange(400) % 2), np.arange(400.0))


@pytest.mark.parametrize("encoded", [False, True])
def test_a_site_that_is_both_cluster_and_confounder_is_adjusted_for(encoded):
    rng = np.random.default_rng(0)
    site = rng.integers(25, size=1000)
    habit = rng.normal(size=25)[site]
    X = pd.DataFrame({"site": pd.Categorical(site), "treatment": rng.random(1000) < expit(habit)})
    X = pd.get_dummies(X, drop_first=True) if encoded else X
    row = average_treatment_effect("auto", X, 2 * habit + rng.normal(size=1000), groups=site)
    assert abs(row["effect"].item()) < 2.6 * row["std_error"].item() < 0.25


def test_a_confounder_in_the_small_difference_of_two_columns_is_found():
    rng = np.random.default_rng(0)
    weight, loss = rng.normal(80, 20, 1000), rng.normal(size=1000)
    X = pd.DataFrame({"now": weight - 0.5 * loss, "before": weight, "age": rng.normal(size=1000)})
    X["treatment"] = rng.random(1000) < expit(loss)
    row = average_treatment_effect("auto", X, 2 * loss + rng.normal(size=1000)).iloc[0]
    assert abs(row["effect"]) < 2.6 * row["std_error"] < 0.22


@pytest.mark.parametrize("name", ["urea", "urea@0"])
def test_each_code_and_the_blank_keep_their_own_meaning(name):
    rng = np.random.default_rng(0)
    kind = rng.integers(4, size=1200)
    value = np.choose(kind, [rng.normal(5, 1, 1200), 998, 999, np.nan])
    cause = np.array([0, 1, -1, 0.5])[kind]
    X = pd.DataFrame({name: value, "treatment": rng.random(1200) < expit(cause)})
    row = average_treatment_effect("auto", X, 2 * cause + rng.normal(size=1200)).iloc[0]
    assert abs(row["effect"]) < 2.6 * row["std_error"] < 0.2


def test_common_events_in_a_few_centres_keep_a_narrow_interval():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"treatment": rng.random(2000) < 0.5})
    y = rng.random(2000) < 0.3 - 0.1 * X["treatment"]
    row = average_treatment_effect("auto", X, y, groups=np.arange(2000) % 8).iloc[0]
    assert row["std_error"] < 0.03


def test_the_level_of_an_index_that_names_the_patient_is_the_group():
    X, y, _ = admissions()
    index = pd.MultiIndex.from_arrays([np.arange(80) // 40, range(80)], names=["site", "Subject"])
    found = average_treatment_effect("auto", X.set_axis(index), y.set_axis(index))
    assert_frame_equal(found, average_treatment_effect("auto", X, y))


@pytest.mark.filterwarnings("error::sklearn_causal.exceptions.OverlapWarning")
def test_a_trial_of_uneven_clusters_raises_no_false_alarm():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        site = rng.choice(14, 500, p=rng.dirichlet(np.full(14, 2.0)))
        X = pd.DataFrame(rng.normal(size=(14, 3))[site]).add_prefix("x")
        X = X.assign(site=pd.Categorical(site), treatment=site % 2)
        average_treatment_effect("auto", X, rng.normal(size=500), groups=site)


def test_a_steady_trend_in_a_small_cohort_is_not_taken_for_a_bar():
    rng = np.random.default_rng(0)
    age = np.linspace(-2.5, 2.5, 120)
    # Exactly as many as a logistic trend has it, which is none of the youngest 20.
    treated = np.diff(np.floor(expit(1.5 * age).cumsum()), prepend=0) > 0
    assert not treated[:20].any()
    X = pd.DataFrame({"age": age, "treatment": treated})
    model = CFODERegressor(max_iter=1, random_state=0).fit(X, age + rng.normal(size=120))
    assert np.isinf(model._model_.latent.propensity.limits).all()


@pytest.mark.parametrize("estimator", ["auto", Ridge()], ids=["auto", "ridge"])
def test_small_sites_leave_no_bias(estimator):
    effects = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        site = rng.integers(60, size=360)
        habit = rng.normal(size=60)[site]
        X = pd.DataFrame(
            {"site": pd.Categorical(site), "treatment": rng.random(360) < expit(habit)}
        )
        y = habit + rng.normal(size=360)
        within = X["treatment"] - X["treatment"].groupby(site).transform("mean")
        found = average_treatment_effect(estimator, X, y)["effect"].item()
        effects.append(found - within @ y / (within @ within))  # less the fixed-effects estimate
    assert abs(np.mean(effects)) < 0.04
