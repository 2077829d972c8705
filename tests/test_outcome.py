"""The one rule that tells a measurement from class labels, and who follows it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import sklearn_causal
from sklearn_causal import CausalLassoClassifier, causal_lasso_path, causal_scores, inspection
from sklearn_causal._validation import is_measurement

MANY = np.arange(13)


@pytest.mark.parametrize(
    "y", [[0, 0.5], MANY, 1.0 * MANY, MANY.astype(object), pl.Series(MANY), pd.DataFrame(MANY)]
)
def test_fractions_and_many_whole_numbers_are_a_measurement(y):
    assert is_measurement(y)


@pytest.mark.parametrize(
    "y",
    [
        MANY[:12],
        [0.0, 1.0, np.nan],
        [True, False],
        MANY.astype(str),
        pd.Categorical(MANY),
        pd.Series(MANY / 2, dtype="category"),
        pd.DataFrame(MANY, dtype="category"),
        pl.Series(MANY.astype(str), dtype=pl.Categorical),
    ],
)
def test_few_whole_numbers_text_and_categoricals_are_classes(y):
    assert not is_measurement(y)


@pytest.fixture(scope="module")
def days():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y = np.round(20 + 3 * X[:, :3].sum(axis=1) + 3 * rng.normal(size=1500)).astype(int)
    return X, y


@pytest.mark.parametrize(
    "name",
    ["CausalLassoClassifier", "CausalityDetector", "CausalHypothesisNet", "NonlinearCausalNet"],
)
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_a_classifier_refuses_a_measurement_and_says_what_to_do(days, name, fraction):
    with pytest.raises(ValueError, match=r"measurement.*CausalLassoRegressor.*categorical"):
        getattr(sklearn_causal, name)().fit(days[0], days[1] + fraction)


def test_whole_values_are_scored_and_fitted_as_the_measurement_that_they_are(days):
    X, y = days
    scores = causal_scores(X, y, timing="before")
    assert_allclose(scores, causal_scores(X, y / 7, timing="before"), atol=1e-6)
    assert scores[:3].min() > 0.7 > scores[3]
    coefs = causal_lasso_path(X, y, alphas=[0], penalty_weights=np.ones(4))[1]
    assert_allclose(coefs, [[3], [3], [3], [0]], atol=0.3)
    with pytest.raises(ValueError, match="class_weight needs class labels"):
        causal_lasso_path(X, y, class_weight="balanced")


def test_numbers_that_are_marked_as_classes_stay_classes(days):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, y = days[0], pd.Series(days[1].clip(13, 27), dtype="category")
    model = CausalLassoClassifier(penalty_weights=np.ones(4)).fit(X, y)
    assert model.coef_.shape == (15, 4)
    assert inspection.selection_stability(model, X, y, n_resamples=2)["frequency"].max() == 1
    display = inspection.CoefficientPathDisplay.from_estimator(model, X, y, alphas=3, label=27)
    pyplot.close(display.figure_)
    assert (display.path.iloc[-1, :3] > 0).all()


def test_the_levels_of_a_categorical_may_have_fractions(days):
    dose = pd.Categorical(np.where(days[1] > 20, 2.5, 0.5))
    model = CausalLassoClassifier(penalty_weights=np.ones(4)).fit(days[0], dose)
    assert set(model.predict(days[0])) == {0.5, 2.5}
