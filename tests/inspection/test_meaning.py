"""What arms, classes and rows mean comes from the fit, not from the table asked about."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_causal import CausalLassoClassifier, CFODERegressor, inspection

ARMS = {"treatment": "drug", "baseline": "placebo"}
ORDERS = [["placebo", "drug"], ["drug", "placebo"]]
QUESTION = {"time": 10, "outcome": "pulse", "greater_is_better": True}


def ranked(X, order):
    return X.assign(treatment=pd.Categorical(X["treatment"].tolist(), order, ordered=True))


def quick():
    return CFODERegressor(max_iter=1, n_estimators=2, random_state=0)


@pytest.mark.parametrize("order", ORDERS)
def test_an_order_that_the_fit_did_not_keep_chooses_no_baseline(trial, model, pipeline, order):
    X = ranked(trial[0][:20], order)
    for estimator in (model, pipeline):
        for ask in (inspection.treatment_effects, inspection.overlap_report):
            with pytest.raises(ValueError, match="baseline="):
                ask(estimator, X)
        advice = inspection.recommend_treatment(estimator, X, baseline="placebo", **QUESTION)
        assert set(advice["decision"]) == {"treat"}
        assert advice[list(ARMS)].drop_duplicates().to_dict("records") == [ARMS]


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_of_the_fit_holds_for_any_table(trial, order):
    X, y = (table[:60] for table in trial)
    piped = make_pipeline(FunctionTransformer(), quick()).fit(ranked(X, order), y)
    for estimator in (piped, piped[-1]):
        for asked in (X, ranked(X, order[::-1]), X[:1], X.assign(treatment=None)):
            assert inspection.overlap_report(estimator, asked).summary.index.tolist() == order[::-1]


def test_numbered_arms_behind_an_encoder_are_not_turned_by_the_question(clinic):
    X, y = clinic(0, 60, confounding=0)
    X["treatment"] += 1
    piped = make_pipeline(FunctionTransformer(lambda X: X.astype(float) * 2), quick()).fit(X, y)
    assert inspection.overlap_report(piped, ranked(X, [1, 2])).summary.index.tolist() == [2, 1]
    with pytest.raises(ValueError, match="baseline="):
        inspection.overlap_report(piped, ranked(X, [2, 1]))


def test_arrow_tables_and_outcomes_in_another_order(trial, model):
    X, y = (table[:20] for table in trial)
    arrow, expected = pa.Table.from_pandas(X), inspection.treatment_effects(model, X, **ARMS)
    piped = make_pipeline(FunctionTransformer(lambda table: table.to_pandas()), model)
    for estimator in (model, piped):
        assert_frame_equal(inspection.treatment_effects(estimator, arrow, **ARMS), expected)
    options = {"subject": X.index[3], "outcome": "bp", "times": [10], "ax": Figure().subplots()}
    clean, other = (
        inspection.TrajectoryDisplay.from_estimator(model, *tables, **options)
        for tables in [(X, y), (arrow, y[::-1])]
    )
    assert_frame_equal(other.measured, clean.measured)


def test_a_duration_is_not_read_as_ticks(trial, model):
    days = pd.to_timedelta([10], unit="D")
    with pytest.raises(ValueError, match="times holds dates or durations"):
        inspection.treatment_effects(model, trial[0], times=days, **ARMS)


@pytest.fixture(scope="module")
def cases():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), np.arange(200) + 1, [428, 250])
    return X, (2 * X[428] + rng.logistic(size=200) > 0).map({True: "case", False: "control"})


def lasso():
    return CausalLassoClassifier(detector=lambda X, y: [0.9, 0.4])


@pytest.mark.parametrize(
    "wrap",
    [
        FixedThresholdClassifier,
        lambda model: TunedThresholdClassifierCV(model, cv=2),
        lambda model: TunedThresholdClassifierCV(model, cv=0.5, refit=False, random_state=0),
    ],
)
def test_a_threshold_answers_from_the_model_that_it_fitted(cases, wrap):
    X, y = cases
    fitted = wrap(lasso().fit(X[:30], y[:30])).fit(X, y)
    expected = fitted.estimator_.predict_uncertainty(X)
    assert_array_equal(inspection.predict_uncertainty(fitted, X), expected)


def test_a_search_does_not_answer_from_an_earlier_fit(cases):
    search = GridSearchCV(lasso(), {}, cv=2).fit(*cases).set_params(refit=False).fit(*cases)
    with pytest.raises(ValueError, match="refit=False"):
        inspection.predict_uncertainty(search, cases[0])


def test_displays_match_rows_columns_and_spellings(cases):
    X, y = cases
    model, messy = lasso().fit(X, y), (X.iloc[:, ::-1], y[::-1].str.upper())
    clean, other = (
        inspection.CausalScoreDisplay.from_estimator(model, *tables, ax=Figure().subplots())
        for tables in (cases, messy)
    )
    assert_frame_equal(other.table, clean.table)
    display = inspection.CoefficientPathDisplay.from_estimator(
        model, *messy, alphas=[model.alpha_], ax=Figure().subplots()
    )
    assert_allclose(display.path[428], model.coef_[0, 0] * X[428].std(ddof=0), rtol=1e-3)
    assert "control" in display.ax_.get_ylabel()
