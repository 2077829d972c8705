"""CausalLassoClassifier as a user meets it."""

import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import sklearn_causal
from sklearn_causal import CausalLassoClassifier

NAMES = ["smoking", "age", "cough", "noise"]
ONES = np.ones(4)


def knows_the_graph(X, y):
    return np.array([0.95, 0.9, 0.02, 0.5])


def never_called(X, y):
    raise AssertionError("the detector ran")


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    smoking, age = rng.poisson(1, 1500), rng.integers(40, 80, 1500)
    y = rng.random(1500) < expit(0.8 * smoking + 0.06 * age - 5.5)
    columns = [smoking, age, rng.poisson(1 + 0.6 * y), rng.poisson(2, 1500)]
    return pd.DataFrame(dict(zip(NAMES, columns, strict=True))), y


@parametrize_with_checks([CausalLassoClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("lasso", CausalLassoClassifier(causal_strength=0))


def test_an_effect_of_the_label_gives_way_to_its_causes(cohort):
    plain = CausalLassoClassifier(penalty_weights=ONES).fit(*cohort)
    causal = CausalLassoClassifier(detector=knows_the_graph).fit(*cohort)
    assert plain.coef_[0, 2] > 0.2
    assert abs(causal.coef_[0, 2]) < plain.coef_[0, 2] / 2
    assert_allclose(causal.coef_[0, :2], [0.8, 0.06], rtol=0.25)
    assert_array_equal(causal.causal_scores_, [knows_the_graph(*cohort)])


def test_given_weights_are_used_as_they_are(cohort):
    c = np.array([0, 1, np.inf, 0.5])
    model = CausalLassoClassifier(0.02, penalty_weights=c, detector=never_called).fit(*cohort)
    doubled = CausalLassoClassifier(0.01, penalty_weights=2 * c).fit(*cohort)
    assert_array_equal(model.penalty_weights_, [c])
    assert_allclose(model.coef_, doubled.coef_, atol=1e-9)
    assert model.coef_[0, 2] == 0
    assert np.isnan(model.causal_scores_).all()
    assert set(model.summary()["verdict"]) == {"not scored"}


def test_forbidding_a_column_equals_removing_it(cohort):
    X, y = cohort
    wide = np.column_stack([X, np.random.default_rng(0).normal(size=(len(y), 50))])
    forbidden = CausalLassoClassifier(penalty_weights=[1] * 4 + [np.inf] * 50).fit(wide, y)
    removed = CausalLassoClassifier(penalty_weights=ONES).fit(X, y)
    assert_allclose(forbidden.coef_[:, :4], removed.coef_, atol=1e-9)


@pytest.mark.parametrize(
    "overrides",
    [{"cough": 0, "age": np.inf}, {2: 0, 1: np.inf}, pd.Series({"cough": 0, "age": np.inf})],
)
def test_a_mapping_overrides_the_detector_only_where_it_speaks(cohort, overrides):
    X, y = cohort
    expected = CausalLassoClassifier(detector=knows_the_graph).fit(X, y).penalty_weights_
    expected[0, 1:3] = np.inf, 0
    model = CausalLassoClassifier(
        detector=knows_the_graph, penalty_weights=overrides, feature_names=NAMES
    ).fit(sparse.csr_array(X.to_numpy()), y)
    assert_array_equal(model.penalty_weights_, expected)
    assert model.coef_[0, 1] == 0 and model.coef_[0, 2] > 0.2


def test_a_later_column_stays_out_unless_named(cohort):
    X, y = cohort
    X["cough"] += 10 * y
    model = CausalLassoClassifier(detector=lambda X, y: ONES, timing={"cough": "after"}).fit(X, y)
    assert model.causal_scores_[0, 2] == model.coef_[0, 2] == 0
    assert model.set_params(penalty_weights=ONES).fit(X, y).coef_[0, 2] == 0
    assert model.set_params(penalty_weights={"cough": 1}).fit(X, y).coef_[0, 2] > 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_a_weight_counts_as_that_many_rows(cohort, form):
    X, y = cohort[0].to_numpy(), cohort[1]
    counts = np.random.default_rng(0).integers(4, size=len(y))
    model = CausalLassoClassifier(detector=knows_the_graph, class_weight="balanced")
    weighted = clone(model).fit(form(X), y, counts)
    repeated = clone(model).fit(form(X.repeat(counts, axis=0)), y.repeat(counts))
    assert weighted.alpha_ == pytest.approx(repeated.alpha_)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-8)
    assert_allclose(weighted.predict_uncertainty(X), repeated.predict_uncertainty(X), rtol=1e-6)


def test_class_weights_reach_the_loss_but_not_the_detector(cohort):
    X, y = cohort
    model = CausalLassoClassifier(0.01, penalty_weights=ONES)
    by_row = clone(model).fit(X, y, np.where(y, 3, 1))
    assert_allclose(model.set_params(class_weight={True: 3}).fit(X, y).coef_, by_row.coef_)
    plain, balanced = (CausalLassoClassifier(class_weight=w).fit(X, y) for w in (None, "balanced"))
    assert_array_equal(plain.causal_scores_, balanced.causal_scores_)
    assert balanced.predict_proba(X)[:, 1].mean() > y.mean() + 0.1


def int64_indices(X):
    X = sparse.csc_array(X.to_numpy(float))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.to_numpy(np.uint8),
        lambda X: np.ascontiguousarray(X, np.float32),
        lambda X: np.repeat(X.to_numpy(float), 2, axis=1)[:, ::2],
        lambda X: X.astype("Int64"),
        lambda X: X.astype(pd.SparseDtype(float, 0)),
        lambda X: sparse.coo_matrix(X.to_numpy()),
        lambda X: sparse.csr_array(X.to_numpy(np.float32)),
        int64_indices,
        pl.from_pandas,
    ],
)
def test_every_container_gives_one_answer(cohort, convert):
    X, y = cohort
    labels = np.where(y, "ill", "healthy")
    expected = CausalLassoClassifier(penalty_weights=ONES).fit(X, y)
    model = clone(expected).fit(convert(X), labels)
    assert_allclose(model.predict_proba(convert(X)), expected.predict_proba(X), atol=1e-9)
    assert_allclose(model.predict_uncertainty(convert(X)), expected.predict_uncertainty(X), 1e-6)
    assert_array_equal(model.predict(convert(X)) == "ill", expected.predict(X))


def test_several_classes_are_each_fitted_against_the_rest(cohort):
    X, y = cohort
    labels = np.where(y, "ill", np.where(X["noise"] + X["cough"] > 3, "frail", "well"))
    model = CausalLassoClassifier(penalty_weights=ONES).fit(X, labels)
    for k, label in enumerate(model.classes_):
        alone = clone(model).fit(X, labels == label)
        assert_allclose(model.coef_[k], alone.coef_[0])
        assert model.alpha_[k] == alone.alpha_
    assert model.summary().groupby("class").size().to_dict() == {"frail": 4, "ill": 4, "well": 4}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_second_fit_a_pickle_and_two_jobs_agree(cohort, n_classes):
    X, y = cohort[0], cohort[1] + (n_classes - 2) * (cohort[0]["age"] > 70)
    model = CausalLassoClassifier().fit(X, y)
    parallel = CausalLassoClassifier(n_jobs=2).fit(X, y)
    for other in clone(model).fit(X, y), parallel, pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.causal_scores_, model.causal_scores_)
        assert_array_equal(other.predict_proba(X), model.predict_proba(X))
        assert_array_equal(other.predict_uncertainty(X), model.predict_uncertainty(X))


def test_a_clone_keeps_the_parameters_and_nothing_learnt(cohort):
    overrides = {"age": 0}
    model = CausalLassoClassifier(detector=knows_the_graph, penalty_weights=overrides).fit(*cohort)
    copy = clone(model)
    assert model.penalty_weights is overrides and overrides == copy.penalty_weights == {"age": 0}
    assert copy.detector is knows_the_graph
    assert not [name for name in vars(copy) if name.endswith("_")]


def test_a_saved_model_does_not_grow_with_the_rows(cohort):
    X, y = cohort
    model = CausalLassoClassifier(0.01, penalty_weights=ONES)
    size = len(pickle.dumps(model.fit(X, y)))
    assert (
        len(pickle.dumps(model.fit(pd.concat([X] * 5, ignore_index=True), np.tile(y, 5))))
        < size + 50
    )


def test_weights_by_name_after_encoding_one_row_and_an_unseen_code(cohort):
    X, y = cohort
    X["ward"] = np.where(np.arange(len(y)) % 3, np.where(y, "icu", "day"), "general")
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (encoder, ["ward"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    lasso = CausalLassoClassifier(
        detector=lambda X, y: np.full(X.shape[1], 0.5), penalty_weights={"ward_icu": np.inf}
    )
    grid = {"causallassoclassifier__causal_strength": [0.5, "paper"]}
    search = GridSearchCV(make_pipeline(columns, lasso), grid, cv=2, error_score="raise").fit(X, y)
    coef = search.best_estimator_[-1].summary()["coef"]
    assert coef["ward_icu"] == 0 and coef["ward_day"] < 0
    assert search.predict_proba(X[:1].assign(ward="new")).shape == (1, 2)


def test_summary_joins_names_to_numbers(cohort):
    X, y = cohort
    model = CausalLassoClassifier(detector=knows_the_graph).fit(X, y)
    table = model.summary()
    assert table["importance"].is_monotonic_decreasing
    table = table.loc[NAMES]
    assert_allclose(table["importance"], np.abs(model.coef_[0]) * X.std(ddof=0))
    assert_allclose(np.log(table["odds_ratio"]), model.coef_[0], atol=1e-12)
    assert_array_equal(table["penalty_weight"], model.penalty_weights_[0])
    assert list(table["verdict"]) == [*["likely cause"] * 2, "likely not a cause", "undetermined"]
    model.causal_scores_std_[0, 1] = 0.25
    assert model.summary().loc["age", "verdict"] == "undetermined"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha"),
        ({"alpha": "cv"}, "alpha, unless 'auto'"),
        ({"causal_strength": "strong"}, "causal_strength"),
        ({"tol": 0}, "tol"),
        ({"max_iter": 0.5}, "max_iter"),
        ({"standardize": "no"}, "standardize"),
        ({"penalty_weights": [1, 1]}, "X has 4 features"),
        ({"penalty_weights": 1.0}, "array of numbers"),
        ({"penalty_weights": [1, 1, 1, np.nan]}, "got nan"),
        ({"penalty_weights": {"age": -1}}, "got -1 for 'age'"),
        ({"penalty_weights": {"Age": 0}}, "'Age', which X does not have"),
        ({"timing": {"age": "during"}}, "'before' or 'after'"),
        ({"class_weight": "equal"}, "class_weight"),
        ({"feature_names": list("abcd")}, "feature_names differs"),
    ],
)
def test_bad_options_are_refused_before_the_detector_runs(cohort, options, message):
    with pytest.raises(ValueError, match=message):
        CausalLassoClassifier(detector=never_called, **options).fit(*cohort)


def test_scores_that_are_no_probabilities_are_refused_and_the_old_fit_is_kept(cohort):
    X, y = cohort
    model = CausalLassoClassifier(detector=knows_the_graph).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        model.set_params(detector=lambda X, y: np.full(2, 24.0)).fit(X[["age", "noise"]], y)
    assert_array_equal(model.predict_proba(X), before)


def test_limits_are_refused():
    X, y = sparse.eye_array(6000, format="csr"), np.arange(6000) % 2
    with pytest.raises(ValueError, match="6,000 columns have no penalty"):
        CausalLassoClassifier(0, penalty_weights=np.ones(6000)).fit(X, y)
    with pytest.raises(ValueError, match="too large"):
        CausalLassoClassifier(penalty_weights=[1]).fit(1e200 * y[:, None], y)


def test_a_sparse_matrix_is_never_densified():
    rng = np.random.default_rng(0)
    X = sparse.random_array((30_000, 20_000), density=1e-3, format="csr", random_state=rng)
    y = X[:, :200].sum(axis=1) + rng.normal(0, 0.3, 30_000) > 0.4
    model = CausalLassoClassifier(3e-3, penalty_weights=np.ones(20_000)).fit(X, y)
    model.predict_uncertainty(X)  # so that no compiling is counted
    tracemalloc.start()
    model.fit(X, y).predict_uncertainty(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.count_nonzero(model.coef_) > 100
    assert peak < 0.02 * 8 * 30_000 * 20_000


def test_a_fit_needs_no_writable_folder_no_detector_and_no_torch(tmp_path):
    package = tmp_path / "sklearn_causal"
    ignore = shutil.ignore_patterns("__pycache__", "*.npz")
    shutil.copytree(Path(sklearn_causal.__file__).parent, package, ignore=ignore)
    # A file in the way stops even root from writing a cache, which permissions would not.
    blocked = package / "linear_model" / "_solver" / "__pycache__"
    blocked.touch()
    code = (
        "import sys, sklearn_causal as sc\n"
        "model = sc.CausalLassoClassifier(penalty_weights=[1]).fit([[0], [1]] * 20, [0, 1] * 20)\n"
        "heavy = {'torch', 'sklearn_causal.detection'} & set(sys.modules)\n"
        "print(sc.__file__, model.predict([[1]]), heavy)"
    )
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | homes, text=True
    )
    assert printed.split() == [str(package / "__init__.py"), "[1]", "set()"]
