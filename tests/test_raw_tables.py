"""The causal estimators take text, categories and gaps as they are."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline

from sklearn_causal import (
    CausalHypothesisNet,
    CausalityDetector,
    CausalLassoClassifier,
    NonlinearCausalNet,
    causal_lasso_path,
    causal_scores,
)
from sklearn_causal._validation import check_training_data

RISK = {"Bath": 0.0, "Leeds": 1.5, "York": -1.0}
COLUMNS = ["age", "site=Bath", "site=Leeds", "site=York", "sex=M", "ward=a", "ward=b", "ward=c"]


def cohort(n=800, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(60, 10, n), "site": rng.choice(list(RISK), n)})
    X = X.assign(sex=rng.choice(["F", "M"], n), ward=rng.choice(list("abc"), n))
    logit = (X["age"] - 60) / 10 + X["site"].map(RISK) + (X["sex"] == "M")
    return X.mask(rng.random(X.shape) < 0.05), (logit + rng.logistic(size=n) > 0.5).to_numpy()


X, Y = cohort()


def first_three(X, y):
    return np.where(np.arange(X.shape[1]) < 3, 0.9, 0.1)


def lasso(**options):
    return CausalLassoClassifier(**{"detector": first_three} | options)


NET = {"detector": first_three, "max_updates": 3, "random_state": 0}
MODELS = pytest.mark.parametrize(
    "model",
    [
        lasso(),
        CausalityDetector(first_three),
        NonlinearCausalNet(**NET),
        CausalHypothesisNet(**NET),
    ],
    ids=lambda model: type(model).__name__,
)
HOLDERS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "objects": lambda X: X.to_numpy(dtype=object),
    "lists": lambda X: X.to_numpy(dtype=object).tolist(),
    "categories": lambda X: X.astype({"site": pd.CategoricalDtype(["York", "Hull", *RISK][:-1])}),
    "capitals": lambda X: X.assign(site=X["site"].str.upper() + " ", sex=X["sex"].str.lower()),
    "numbers as text": lambda X: X.assign(age=X["age"].map(repr)),
}


@MODELS
@pytest.mark.filterwarnings("error")
def test_every_way_to_hold_a_table_gives_one_model(model):
    expected = pickle.loads(pickle.dumps(clone(model).fit(X, Y)))
    assert list(expected.coef_names_) == COLUMNS and expected.score(X, Y) > 0.7
    for hold in HOLDERS.values():
        other = clone(model).fit(hold(X), Y)
        assert_allclose(other.predict_proba(hold(X)), expected.predict_proba(X), atol=1e-6)


def test_the_variables_describe_the_users_table():
    grade = pd.Categorical(np.resize(["low", "mid", "high"], 800), ["low", "mid", "high"], True)
    table = X.assign(grade=grade).rename(columns={"age": "age@-2"})
    data = check_training_data(BaseEstimator(), table, Y, timing={"site": "after"})
    variables = data.variables
    assert list(variables.categorical) == [False, True, False, True, False]
    assert list(variables.of_column) == [0, 1, 1, 1, 2, 3, 3, 3, 4, 4, 4]
    assert list(data.timing[:5]) == [0, 1, 1, 1, 0]
    assert_array_equal(variables.visit, [-2, *[np.nan] * 4])
    assert_array_equal(variables.X[:, 1], X["site"].map({"Bath": 0, "Leeds": 1, "York": 2}))
    assert_array_equal(variables.X[:, 4], grade.codes)
    assert np.isfinite(data.X).all() and data.groups is None


def test_plain_numbers_are_not_copied():
    numbers = np.eye(4)
    data = check_training_data(BaseEstimator(), numbers, [0, 1, 0, 1])
    assert data.X is numbers and data.variables.X is numbers


def test_patients_come_from_groups_or_from_a_named_index():
    table = pd.DataFrame(np.eye(4), pd.Index(list("bbac"), name="patient"))
    assert list(check_training_data(BaseEstimator(), table, [0, 1, 0, 1]).groups) == [1, 1, 0, 2]
    data = check_training_data(BaseEstimator(), table, [0, 1, 0, 1], groups=[7, 3, 3, 7])
    assert list(data.groups) == [1, 0, 0, 1]


def test_a_category_is_one_variable_with_a_coefficient_for_each_level():
    model = lasso(penalty_weights={"site": 0.01}, timing={"ward": "after"}).fit(X, Y)
    table = model.summary()
    assert table.loc["site=Leeds", "coef"] - table.loc["site=York", "coef"] == pytest.approx(
        2.5, 0.2
    )
    assert list(model.penalty_weights_[0, [1, 2, 3, 5, 6, 7]]) == [0.01] * 3 + [np.inf] * 3
    assert list(model.causal_scores_[0]) == [0.9] * 5 + [0] * 3
    given = lasso(penalty_weights=[1, 2, 3, 4]).fit(X, Y)
    assert list(given.penalty_weights_[0]) == [1, 2, 2, 2, 3, 4, 4, 4]
    path = causal_lasso_path(X, Y, alphas=[given.alpha_], penalty_weights=[1, 2, 3, 4])[1]
    assert_allclose(path.T, given.coef_, atol=1e-4)
    assert_array_equal(causal_scores(X, Y), CausalityDetector().fit(X, Y).scores_)


@pytest.mark.parametrize(
    ("hold", "output"),
    [
        *product([pd.DataFrame, pl.from_pandas], ["default", "pandas", "polars"]),
        *product([HOLDERS["objects"]], ["default", "pandas"]),
    ],
)
def test_the_detector_passes_a_category_on_whole(hold, output):
    detector = CausalityDetector(first_three).set_output(transform=output)
    pipeline = make_pipeline(detector, lasso()).fit(hold(X), Y)
    assert len(detector.summary()) == 4
    kept = np.asarray(detector.transform(hold(X)))
    assert kept.shape == (800, 3)
    assert pd.Series(kept[:, 1]).dropna().tolist() == X["site"].dropna().tolist()
    assert_array_equal(detector.inverse_transform(kept)[:, 3], 0)
    alone = lasso().fit(X.iloc[:, :3], Y).predict_proba(X.iloc[:, :3])
    assert_allclose(pipeline.predict_proba(hold(X)), alone)
