"""What scikit-learn and its users may rely on."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_causal import CFODERegressor
from sklearn_causal.metrics import neg_masked_rmse_scorer


@parametrize_with_checks([CFODERegressor(max_iter=5)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked(quick):
    check_dataframe_column_names_consistency("CFODERegressor", quick)


@pytest.mark.parametrize(("routing", "n_jobs"), [(False, 2), (True, None)])
def test_search_over_a_pipeline_with_treatment_and_gaps(make_trial, quick, routing, n_jobs):
    X, y, _ = make_trial()
    scale = make_column_transformer(
        (StandardScaler(), ["age"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    pipeline = Pipeline([("scale", scale), ("model", quick)])
    grid = {"model__treatment_column": ["treatment"], "model__diffusion": [0, 0.003]}
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs).fit(X, y)
        serial = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    scores = search.cv_results_["mean_test_score"]
    assert scores.min() > 0.9
    assert_allclose(scores, serial.cv_results_["mean_test_score"], rtol=1e-6)
    assert search.best_estimator_[-1].arms_ == ["drug", "placebo"]


def test_cross_val_predict_and_permutation_importance(make_trial, model, quick):
    X, y, _ = make_trial(seed=1)
    assert np.nanstd(cross_val_predict(quick, X, y, cv=2) - y) < 3.5
    found = permutation_importance(
        model, X, y, n_repeats=2, scoring=neg_masked_rmse_scorer, random_state=0
    )
    importance = pd.Series(found.importances_mean, X.columns)
    assert importance[["treatment", "smoker", "bp@0"]].min() > 1 > 10 * importance["age"]


def answers(model, X):
    effect = model.predict_effect(X, baseline="placebo", return_std=True)
    parts = [model.predict(X), model.predict_uncertainty(X), *model.predict_interval(X), *effect]
    return np.stack([*parts, model.sample_y(X)[..., 0]], axis=1)


def test_a_subject_gets_one_answer_alone_in_a_batch_and_after_pickling(make_trial, model):
    X = make_trial(600, seed=1)[0]
    together = answers(model, X)
    assert_allclose(answers(model, X[::-1])[::-1], together, atol=1e-9)
    assert_allclose(answers(model, X[550:551]), together[550:551], atol=1e-9)
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X), together)


def test_the_recorded_arm_does_not_reach_the_potential_outcomes(make_trial, model):
    X = make_trial(20, seed=1)[0]
    expected = model.predict(X, treatment="drug")
    assert_array_equal(model.predict(X.assign(treatment="drug")), expected)
    assert_array_equal(model.predict(X.assign(treatment=None), treatment="drug"), expected)
    assert_array_equal(model.predict(X, treatment=["drug"] * 20), expected)


def test_one_seed_gives_one_model_in_threads_and_leaves_global_generators(make_trial, quick):
    X, y, _ = make_trial(60)
    before = torch.get_rng_state(), np.random.get_state()[1]  # noqa: NPY002
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: clone(quick).fit(X, y).predict(X), range(2))
    assert_array_equal(first, second)
    assert not np.array_equal(first, quick.set_params(random_state=None).fit(X, y).predict(X))
    assert torch.equal(before[0], torch.get_rng_state())
    assert_array_equal(before[1], np.random.get_state()[1])  # noqa: NPY002


def untidy(X, y):
    rows = np.random.default_rng(0).permutation(len(X))
    arms = X["treatment"].where(X.index % 2 == 0, " " + X["treatment"].str.upper())
    return {
        "row order": (X.iloc[rows], y.iloc[rows]),
        "column order": (X[X.columns[::-1]], y),
        "letter case": (X.assign(treatment=arms), y),
        "categories": (X.astype({"treatment": "category", "smoker": "category"}), y),
        "nullable": (X.convert_dtypes(), y.convert_dtypes()),
        "text": (X.assign(age=X["age"].map(repr)), y),
        "polars": (pl.from_pandas(X), pl.from_pandas(y)),
        "empty rows": (X.reindex(range(len(X) + 3)), y.reindex(range(len(X) + 3))),
    }


@pytest.mark.parametrize(
    "kind",
    [
        "row order",
        "column order",
        "letter case",
        "categories",
        "nullable",
        "text",
        "polars",
        "empty rows",
    ],
)
def test_a_table_as_people_keep_it_gives_the_same_model(make_trial, quick, kind):
    X, y, _ = make_trial(80)
    expected = quick.fit(X, y).predict(X)
    X_kept, y_kept = untidy(X, y)[kind]
    assert_allclose(quick.fit(X_kept, y_kept).predict(X[list(X_kept.columns)]), expected, rtol=1e-6)


def test_units_change_no_answer(make_trial, quick):
    X, y, _ = make_trial(80)
    expected = answers(quick.fit(X, y), X)[:, :6]
    in_hours = {f"bp@{k}": f"bp@{24 * k}" for k in range(-1, 4)}
    X = X.assign(age=12 * X["age"], **{c: X[c] / 7.5 for c in ("bp@-1", "bp@0")})
    X, y = X.rename(columns=in_hours), (y / 7.5).rename(columns=in_hours)
    assert_allclose(7.5 * answers(quick.fit(X, y), X)[:, :6], expected, rtol=1e-3)


def test_shapes_follow_y_and_the_times_asked(make_trial, quick):
    X, y, _ = make_trial(60)
    assert quick.fit(X, y["bp@2"]).predict(X).shape == (60,)
    assert quick.sample_y(X, 4).shape == (60, 4)
    y = pd.concat([(y / 100).rename(columns=lambda c: c.replace("bp", "weight")), y], axis=1)
    own = quick.fit(X, y).predict(X)
    asked = quick.predict(X, times=[3, 1])
    assert quick.outcome_names_ == ["weight", "bp"]
    assert_allclose(asked, own[:, [[2, 5], [0, 3]]])
    assert quick.sample_y(X, 4, times=[2]).shape == (60, 1, 2, 4)
    assert quick.score(X, y[y.columns[::-1]]) == quick.score(X, y) > 0.9


def test_reordering_a_fitted_list_does_not_relabel_the_arms(make_trial, quick):
    X, y, _ = make_trial(40)
    expected = quick.fit(X, y).predict(X)
    quick.arms_.reverse()
    assert_array_equal(quick.predict(X), expected)


def test_a_model_holds_no_training_value(make_trial, quick):
    X, y, _ = make_trial(60)
    saved = pickle.dumps(quick.fit(X, y))
    values = np.concatenate([X[["age", "bp@0"]].to_numpy().ravel(), y.dropna().to_numpy().ravel()])
    assert not any(value.tobytes() in saved for value in values)


def test_verbose_shows_progress(make_trial, quick, capsys):
    quick.set_params(verbose=True).fit(*make_trial(30)[:2])
    assert "3/3" in capsys.readouterr().err


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_trains_a_model_of_plain_arrays(make_trial):
    X, y, _ = make_trial()
    model = CFODERegressor(device="cuda", random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9
    assert b"torch" not in pickle.dumps(model)
