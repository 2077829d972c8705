"""Two plans in a cohort whose treatment follows a pressure that the treatment lowers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.inspection import (
    BalanceDisplay,
    EffectDisplay,
    average_treatment_effect,
    effect_analysis,
)
from sklearn_causal.inspection._plans.targeting import Followers, follow, target
from sklearn_causal.inspection._plans.weights import Paths


def usual_care(bp, drug):
    return expit(bp + (drug - 0.5))


def simulate(n, seed=0, plan=None, steps=2, care=usual_care, gaps=True):
    """The drug lowers bp by 1 in men and 2 in women, and half of that lasts to the next visit."""
    rng = np.random.default_rng(seed)
    female, bp, drug = rng.random(n) < 0.5, rng.normal(size=n), 0.5
    X, y, present = {"sex": np.where(female, "f", "m"), "bp@0": bp}, {}, np.ones(n, bool)
    last = bp
    for k in range(steps):
        luck = rng.random((3, n))
        drug = 1.0 * (luck[0] < care(last, drug)) if plan is None else plan(last)
        X[f"treatment@{k}"] = np.where(present, drug, np.nan)
        present = present & (luck[1] > gaps * expit(1.2 * last - 2.5))
        bp = 0.5 * bp + 1 - drug * (1 + female) + rng.normal(0, 0.7, n)
        seen = luck[2] > gaps * 0.3 * expit(2 * last)
        last = np.where(seen, bp, last)
        y[f"bp@{k + 1}"] = bp if plan else np.where(present & seen, bp, np.nan)
    return pd.DataFrame(X), pd.DataFrame(y)


def if_high(now):
    return now["bp"] > 0.5


def near(table, truth):
    return np.all(np.abs(table["effect"] - truth) < 3 * table["std_error"])


@pytest.fixture(scope="module")
def cohort():
    return simulate(2000)


@pytest.fixture(scope="module")
def study(cohort):
    return effect_analysis("auto", *cohort)


def test_plans_whose_visits_fall_at_unlike_times_are_refused(cohort):
    X, y = cohort
    first = 30 + 30 * X["treatment@0"] + np.linspace(0, 5, len(X))
    X = X.assign(**{"time@1": first, "time@2": first + 30})
    with pytest.raises(ValueError, match=r"Visit 1 fell at time 62.. under one plan and 32"):
        average_treatment_effect("auto", X, y)


def test_always_against_never_is_found_where_the_followers_mislead(cohort, study):
    (X, y), table = cohort, study.summary()
    assert near(table, [-1.5, -2.25])
    assert_allclose(table["mean_baseline"], [1, 1.5], atol=0.12)
    assert table["std_error"].max() < 0.1
    doses = X[["treatment@0", "treatment@1"]].sum(axis=1, skipna=False)
    assert y["bp@2"][doses == 0].mean() < 1.25
    assert table.loc["bp@2", "n_treatment"] == y["bp@2"][doses == 2].count()
    assert (table["effective_n_treatment"] < table["n_treatment"]).all()
    assert table.loc["bp@2", ["treatment", "baseline", "time"]].tolist() == [1, 0, 2]


def test_a_rule_against_a_schedule(cohort):
    table = average_treatment_effect("auto", *cohort, treatment=if_high, baseline={0: 0, 1: 1})
    under_rule = simulate(200_000, plan=lambda bp: 1.0 * (bp > 0.5))[1].mean()
    assert near(table, under_rule - [1, 0])
    assert table.iloc[0][["treatment", "baseline"]].tolist() == ["if_high", "{0: 0, 1: 1}"]


def test_either_kind_of_model_is_enough():
    X, y = simulate(8000, 1)
    options = {"cv": 2, "propensity": LogisticRegression()}
    weighted = average_treatment_effect(DummyRegressor(), X, y, **options)
    assert_allclose(weighted["mean_baseline"], [1, 1.5], atol=0.08)
    assert near(weighted, [-1.5, -2.25])
    options["propensity"] = DummyClassifier()
    regressed = average_treatment_effect(LinearRegression(), X[:2000], y[:2000], **options)
    assert near(regressed, [-1.5, -2.25])


def test_a_poor_model_is_stacked_with_the_built_in_one(cohort, study):
    table = average_treatment_effect(DummyRegressor(), *cohort)
    assert_allclose(table[["effect", "std_error"]], study.summary().iloc[:, :2], atol=0.02)


def test_subgroups_and_heterogeneity(study):
    table = study.summary(by="sex")
    assert near(table, [-2, -1, -3, -1.5])
    assert table["p_interaction"].max() < 1e-4
    both = table.groupby(level=0)["n_baseline"].sum()
    assert both.tolist() == study.summary()["n_baseline"].tolist()
    p = study.heterogeneity().loc["bp@2"].set_index("covariate")["p_value"]
    assert p["sex=m"] < 1e-4 < 0.01 < p["bp@0"]


def test_diagnostics(cohort, study):
    X, subjects, followers = cohort[0], study.subjects, study.followers
    assert subjects.index.equals(X.index)
    assert (X.loc[subjects["given"] == 1, ["treatment@0", "treatment@1"]] == 1).all(axis=None)
    assert (subjects["weight"] > 0).equals(subjects["given"].notna())
    assert followers.loc[(1, 1), "n"] == X["treatment@0"].sum()
    assert study.arms["n"].tolist() == subjects["given"].value_counts()[[1, 0]].tolist()
    assert study.effective_sample_size.equals(followers.xs(2, level="visit")["effective_n"])
    before, after = study.balance().loc["bp@0", ["smd_before", "smd_after"]]
    assert abs(after) < 0.15 < 0.6 < before
    assert repr(pickle.loads(pickle.dumps(study))) == repr(study)
    assert len(BalanceDisplay.from_analysis(study).table) == 3
    assert len(EffectDisplay.from_table(study.summary()).table) == 2
    for method in (study.sensitivity, study.rule_value):
        with pytest.raises(ValueError, match="single treatment decision"):
            method()


def test_order_units_and_spelling_change_nothing(cohort, study):
    X, y = cohort
    labels = {0: "<b>off", 1: "on"}
    X = X.assign(**{c: X[c].map(labels) for c in X if "treatment" in c}, **{"bp@0": 10 * X["bp@0"]})
    other = effect_analysis("auto", X[::-1], 10 * y[::-1], treatment="on", baseline="<b>off")
    assert_allclose(other.summary().iloc[:, :4], 10 * study.summary().iloc[:, :4], rtol=1e-3)
    assert "&lt;b&gt;off" in other._repr_html_()
    assert "<b>" not in other._repr_html_()


def test_copies_of_a_patient_count_once():
    X, y = simulate(500, 2)
    once, rows = average_treatment_effect("auto", X, y), np.repeat(X.index, 3)
    X, y = (table.loc[rows].reset_index(drop=True) for table in (X, y))
    thrice = average_treatment_effect("auto", X, y, groups=rows)
    for column in ("std_error", "effective_n_baseline"):
        assert_allclose(thrice[column], once[column], rtol=0.25)


def test_survey_weights_undo_sampling_on_the_outcome():
    X, y = simulate(2500, 3, gaps=False)
    chance = np.where((y["bp@2"] > 0) | (X["sex"] == "m"), 1, 0.25)
    drawn = np.random.default_rng(0).random(len(X)) < chance
    table = average_treatment_effect("auto", X[drawn], y[drawn], sample_weight=1 / chance[drawn])
    assert near(table, [-1.5, -2.25])
    assert table["std_error"].max() < 0.15


def test_a_yes_no_outcome_has_a_risk_ratio(cohort, study):
    X, y = cohort
    y = y.assign(
        **{"high@2": (y["bp@2"] > 0).map({True: "yes", False: "no"}).mask(y["bp@2"].isna())}
    )
    risks = [(simulate(100_000, plan=lambda bp, a=a: a)[1]["bp@2"] > 0).mean() for a in (1, 0)]
    with pytest.raises(ValueError, match="negative values"):
        study.summary(scale="ratio")
    shifted = [table.assign(**{c: table[c] + 10 for c in table if "bp" in c}) for table in (X, y)]
    study = effect_analysis("auto", *shifted)
    assert near(study.summary().loc[["high@2"]], risks[0] - risks[1])
    row = study.summary(scale="ratio").loc["high@2"]
    assert 0.7 * row["effect"] < row["lower"] < risks[0] / risks[1] < row["upper"]


def test_the_interval_covers_when_a_few_subjects_carry_the_weight():
    rng, covered = np.random.default_rng(0), []
    weights = np.kron(np.eye(2), 0.75 ** np.arange(20))[..., None]
    weights /= weights.sum(axis=1, keepdims=True)
    weights[1, 20:] = 0.05
    followers = Followers(np.full(40, 1 / 40), weights, np.zeros((2, 1)), *np.zeros((2, 2)))
    for y in rng.normal(size=(1000, 40)):
        lower, upper = target(np.dstack([np.zeros((2, 40)), [y, y]]), followers, None).interval(
            0.95
        )
        covered.append(lower < 0 < upper)
    assert 0.94 < np.mean(covered) < 0.985


def test_the_interval_covers_when_the_least_likely_followers_fail_to_turn_up():
    """A fifth of the subjects seldom keep to the first plan, and in these cohorts none does."""
    rng, covered, ones = np.random.default_rng(0), [], np.ones((200, 1))
    sick = np.arange(200) < 40
    propensity = np.where(sick, 0.03, 0.8)
    for luck, noise in zip(rng.random((200, 200)), rng.normal(size=(200, 200)), strict=True):
        kept = (luck < propensity) & ~sick
        inverse = np.stack([kept / propensity, ~kept / (1 - propensity)])[..., None]
        paths = Paths(inverse, inverse < 0, ones, ones[..., None], ones[..., None] < 0)
        found = target(np.dstack([0 * inverse, [noise] * 2]), follow(paths, ones[:, 0], 0, 0), None)
        # They would have been 1.2 higher than the others, which adds 0.24 to the plan's mean.
        covered.append(np.prod(found.interval(0.95) - 0.24) < 0)
    assert np.mean(covered) > 0.93


def test_a_plan_that_hardly_anybody_kept_to_is_refused():
    X, y = simulate(150, 1, steps=5, care=lambda bp, drug: 0.5, gaps=False)
    study = effect_analysis("auto", X, y)
    with pytest.raises(ValueError, match=r"Hardly anybody .* until visit 3.* after visit 2"):
        study.summary()
    assert "Hardly anybody" in repr(study)
    assert study.effective_sample_size.min() < 10
    shorter = average_treatment_effect("auto", X, y.iloc[:, :2])
    assert near(shorter, [-1.5, -2.25])


def test_a_plan_that_is_barred_for_some_warns_and_for_many_is_refused(study):
    def barred(above):
        return simulate(2000, care=lambda bp, drug: np.where(bp > above, 1, 0.4), gaps=False)

    with pytest.warns(OverlapWarning, match="extrapolation"):
        some = effect_analysis("auto", *barred(1.9)).summary()
    assert some.loc["bp@2", "std_error"] > 1.2 * study.summary().loc["bp@2", "std_error"]
    with pytest.raises(ValueError, match="hardly ever given"):
        average_treatment_effect("auto", *barred(1))


def test_a_column_that_was_hardly_measured_is_blank():
    X, y = simulate(300)
    y["bp@3"] = y["bp@2"][:3]
    with pytest.warns(UserWarning, match="1 of 3 rows.*'bp@3'"):
        assert average_treatment_effect("auto", X, y)["effect"].isna().tolist() == [0, 0, 1]


def test_two_drugs():
    X, y = simulate(1000, 4, gaps=False)
    diet = np.random.default_rng(0).integers(2, size=(1000, 2))
    X[["diet@0", "diet@1"]], y["bp@2"] = diet, y["bp@2"] - diet[:, 1]
    options = {"treatment_column": ["treatment", "diet"], "baseline": 0}
    table = average_treatment_effect("auto", X, y, treatment={"treatment": 1, "diet": 1}, **options)
    assert near(table, [-1.5, -3.25])
    with pytest.raises(ValueError, match="leaves out 'diet'"):
        average_treatment_effect("auto", X, y, treatment={"treatment": 1}, **options)


def test_earlier_treatments_beside_a_plain_column_are_history():
    X, y = simulate(300, steps=1)
    X = X.rename(columns={"treatment@0": "treatment"}).assign(**{"treatment@-1": X["bp@0"] > 1})
    assert not hasattr(effect_analysis("auto", X, y), "followers")


def test_what_would_leave_confounding_is_refused():
    X, y = simulate(400)
    with pytest.raises(ValueError, match="does not say when it was measured"):
        effect_analysis("auto", X, y["bp@2"].to_numpy())
    with pytest.raises(ValueError, match="no later measurement of 'bp'"):
        effect_analysis("auto", X, y[["bp@2"]])
    with pytest.raises(ValueError, match="single treatment decision"):
        effect_analysis("auto", X, y.assign(event=1, duration=2))
    with pytest.raises(ValueError, match="If it was known before treatment"):
        average_treatment_effect("auto", X, y, by=y["bp@1"] > 0)


@pytest.mark.parametrize("treatment", [20, lambda now: 20 + now["bp"]])
def test_continuous_doses_are_refused(cohort, treatment):
    X, y = cohort
    X = X.assign(**{c: X[c] * (20 + X["bp@0"]) for c in X if "treatment" in c})
    with pytest.raises(ValueError, match="ScheduleRegressor"):
        average_treatment_effect("auto", X, y, treatment=treatment, baseline=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treatment": np.ones((2000, 2)), "baseline": 0}, "write it as a rule"),
        ({"treatment": if_high}, "which two plans"),
        ({"treatment": [1, 1], "baseline": 1}, "same treatment at every visit"),
        ({"population": "treated"}, "in all subjects"),
        ({"windows": [(0, 1)]}, "visit by visit"),
    ],
)
def test_bad_input_is_named(cohort, options, message):
    with pytest.raises(ValueError, match=message):
        effect_analysis("auto", *cohort, **options)
