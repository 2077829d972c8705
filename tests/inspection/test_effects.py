import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler

from sklearn_causal import CausalLassoClassifier, CFODERegressor
from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.inspection import (
    overlap_report,
    predict_uncertainty,
    recommend_treatment,
    treatment_effects,
)

pytestmark = pytest.mark.filterwarnings("error::sklearn_causal.exceptions.OverlapWarning")

ARMS = {"treatment": "drug", "baseline": "placebo"}


def quick(**params):
    return CFODERegressor(max_iter=10, n_estimators=2, random_state=0, **params)


def test_uncertainty_passes_through_nested_wrappers():
    rng = np.random.default_rng(0)
    X = 100 * rng.normal(size=(200, 2))
    y = X[:, 0] + 100 * rng.logistic(size=200) > 0
    lasso = CausalLassoClassifier(penalty_weights=[1, 1])
    inner = GridSearchCV(make_pipeline(lasso), {"causallassoclassifier__alpha": [0.01, 10]}, cv=2)
    outer = make_pipeline(StandardScaler(), "passthrough", inner).fit(X, y)
    expected = lasso.set_params(alpha=0.01).fit(X, y).predict_uncertainty(X)
    assert_allclose(predict_uncertainty(outer, X), expected, rtol=1e-3)


def test_uncertainty_takes_a_raw_treatment(trial, pipeline):
    X = trial[0][:5]
    seen = pipeline[0].transform(X)
    expected = pipeline[-1].predict_uncertainty(seen, treatment=0, times=[10], kind="epistemic")
    found = predict_uncertainty(pipeline, X, treatment="drug", times=[10], kind="epistemic")
    assert_allclose(found, expected)


def test_table_lines_up_with_subjects_outcomes_and_times(trial, model):
    X = trial[0][:4]
    table = treatment_effects(model, X, baseline="placebo", times=[10, 10.5], confidence_level=0.8)
    row = table.set_index(["subject", "outcome", "time"]).loc[X.index[2], "bp", 10.5]
    effect, std = (a[2, 0, 1] for a in model.predict_effect(X, times=10.5, return_std=True, **ARMS))
    assert len(table) == 4 * 2 * 2
    assert row["mean_treatment"] == pytest.approx(
        model.predict(X, treatment="drug", times=10.5)[2, 0, 1]
    )
    assert_allclose([row["effect"], row["std"]], [effect, std])
    assert_allclose([row["lower"], row["upper"]], norm.interval(0.8, effect, std))
    assert row["probability_positive"] == pytest.approx(norm.sf(0, effect, std))
    own = treatment_effects(model, X, **ARMS)
    assert own["outcome"].tolist() == ["pulse", "bp", "bp"] * 4
    assert_allclose(own["time"], X[["time@1", "time@1", "time@2"]].to_numpy().ravel())


def test_an_encoder_cannot_turn_the_sign(trial, pipeline):
    with pytest.raises(ValueError, match=r"baseline=.*\['drug', 'placebo'\]"):
        treatment_effects(pipeline, trial[0])
    table = treatment_effects(pipeline, trial[0], baseline="Placebo")
    assert table.query("outcome == 'pulse'")["effect"].mean() == pytest.approx(10, abs=1)


def test_the_recorded_arm_is_not_used_and_x_is_left_alone(trial, model, pipeline):
    X = trial[0][:6].reset_index(drop=True)
    before = X.copy()
    for estimator in (model, pipeline):
        expected = treatment_effects(estimator, X, **ARMS)
        for other in (X.assign(treatment=np.nan), pl.from_pandas(X)):
            assert_frame_equal(treatment_effects(estimator, other, **ARMS), expected)
    assert_frame_equal(X, before)


def test_doses_are_in_raw_units_behind_a_scaler():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 200, 300), rng.normal(size=300)])
    y = 0.1 * X[:, 0] + X[:, 1] + rng.normal(size=300)
    scaled = make_pipeline(StandardScaler(), quick(treatment_column=0)).fit(X, y)
    table = treatment_effects(scaled, X[:2], treatment=[150, 50], baseline=50)
    assert_allclose(table["effect"], [10, 0], atol=1)
    assert table["probability_positive"].round(3).tolist() == [1, 0]


def test_pipelines_that_would_mislead_are_refused(trial, clinic):
    X, y = trial
    X = X.assign(treatment=X["treatment"] == "drug")
    scaled = make_pipeline(MaxAbsScaler().set_output(transform="pandas"), quick()).fit(X, y)
    for function in (treatment_effects, predict_uncertainty, overlap_report):
        with pytest.raises(ValueError, match="alters the time column 'time@1'"):
            function(scaled, X)
    X, y = clinic(0, 60)
    product = FunctionTransformer(lambda X: X.assign(both=X["age"] * X["treatment"]))
    with pytest.raises(ValueError, match="derives 'both'"):
        treatment_effects(make_pipeline(product, quick()).fit(X, y), X)
    with pytest.raises(ValueError, match="fitted without a treatment"):
        treatment_effects(make_pipeline(StandardScaler(), quick()).fit(X, y), X)
    with pytest.raises(NotFittedError):
        treatment_effects(GridSearchCV(quick(), {}), X)
    with pytest.raises(TypeError, match="Ridge lacks"):
        treatment_effects(Ridge().fit(X, y), X)


def test_a_renamed_treatment_is_named_by_the_user(clinic):
    X, y = clinic(0, 200, confounding=0)
    X = X.rename(columns={"treatment": "arm"})
    rename = FunctionTransformer(lambda X: X.rename(columns={"arm": "treatment"}))
    fitted = make_pipeline(rename, quick()).fit(X, y)
    with pytest.raises(ValueError, match="treatment_column="):
        treatment_effects(fitted, X)
    assert treatment_effects(fitted, X, treatment_column="arm")["effect"].mean() < -0.5


def test_decisions_follow_the_direction_and_the_threshold(trial, model):
    X = trial[0]

    def decide(outcome, time, **options):
        return recommend_treatment(model, X, time=time, outcome=outcome, **ARMS, **options)

    for better, threshold, expected in [
        (True, 5, "treat"),
        (True, 15, "do not treat"),
        (False, 0, "do not treat"),
    ]:
        advice = decide("pulse", 10, greater_is_better=better, min_effect=threshold)
        assert (advice["decision"] == expected).mean() > 0.95
    with pytest.warns(UserWarning, match="outside the range"):  # pulse has no second visit
        advice = decide(
            "bp", X["time@2"], greater_is_better=False, min_effect=2, confidence_level=0.7
        )
        late = decide("pulse", 100, greater_is_better=True, min_effect=1e6)
    assert (late["probability_of_benefit"] < 0.1).all() and (late["decision"] == "defer").all()
    chance = norm.cdf(-2, advice["effect"], advice["std"])
    assert advice.index.equals(X.index)
    assert_allclose(advice["probability_of_benefit"], chance)
    assert_array_equal(advice["decision"] == "defer", (chance > 0.3) & (chance < 0.7))
    benefits = (X["bp@0"] > 0).groupby(advice["decision"], observed=False).mean()
    assert benefits["treat"] > 0.9 and benefits["do not treat"] < 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"greater_is_better": "no"}, "True or False"),
        ({"min_effect": -1}, "min_effect"),
        ({"confidence_level": 0.3}, "confidence_level"),
        ({"time": [10, 20]}, "one time"),
        ({"outcome": None}, r"\['pulse', 'bp'\]"),
    ],
)
def test_a_decision_needs_a_clear_question(trial, model, options, message):
    question = {"time": 10, "greater_is_better": True, "outcome": "bp"} | ARMS
    with pytest.raises(ValueError, match=message):
        recommend_treatment(model, trial[0], **question | options)


def test_a_trial_overlaps(trial, pipeline):
    report = overlap_report(pipeline, trial[0], **ARMS)
    assert report.share_supported == 1
    assert report.summary["n_given"].to_dict() == trial[0]["treatment"].value_counts().to_dict()
    assert_allclose(report.subjects["propensity_treatment"], 0.5, atol=0.15)


def test_subjects_without_overlap_are_reported_and_deferred(clinic):
    X, _ = clinic(0, 400, confounding=8)
    y = pd.DataFrame({"bp@1": 10 * X["treatment"] + np.random.default_rng(0).normal(size=400)})
    fitted = quick().fit(X, y)
    rows = overlap_report(fitted, X).subjects
    log_odds = (8 * (0.8 * X["bp@0"] - 0.4 * X["age"])).abs()
    assert (
        rows["supported"][log_odds < 2].mean() > 0.9 > 0.1 > rows["supported"][log_odds > 9].mean()
    )
    with pytest.warns(OverlapWarning):
        advice = recommend_treatment(fitted, X, time=1, greater_is_better=True)
    assert (advice["probability_of_benefit"] > 0.9).all()
    assert_array_equal(advice["decision"] == "treat", rows["supported"])
