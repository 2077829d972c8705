"""However tables are held, ordered and spelled, the answer is the clean one or an error."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from sklearn_causal import (
    CausalHypothesisNet,
    CausalityDetector,
    CausalLassoClassifier,
    CFODERegressor,
    NonlinearCausalNet,
    causal_lasso_path,
    causal_scores,
    metrics,
)
from sklearn_causal._tabular.frames import check_same_subjects
from sklearn_causal._tabular.groups import read_groups
from sklearn_causal._tabular.matching import match_rows
from sklearn_causal.inspection import selection_stability

N = 200
rng = np.random.default_rng(0)
IDS = pd.Index(3 * rng.permutation(N) + 1, name="id")
X = pd.DataFrame(rng.normal(size=(N, 3)).round(2), IDS, ["a", "b", "c"])
ILL = 3 * X["a"] - 2 * X["b"] + rng.logistic(size=N) > 0
WEIGHT = pd.Series(rng.integers(1, 4, N), IDS)
CODES = [428, 250, 401]


def correlation(X, y):
    return np.minimum(2 * np.abs(np.corrcoef(X.T, y)[-1, :-1]), 1)


def lasso(**params):
    return CausalLassoClassifier(detector=correlation, **params)


def shuffled(table, seed=0):
    return table.sample(frac=1, random_state=seed)


NET = {"penalty_weights": [1, 1, 1], "max_updates": 1, "random_state": 0}
CLASSIFIERS = pytest.mark.parametrize(
    "model",
    [
        lasso(),
        CausalityDetector(correlation),
        NonlinearCausalNet(**NET),
        CausalHypothesisNet(**NET),
    ],
    ids=lambda model: type(model).__name__,
)


def methods(model):
    names = ["predict", "predict_proba", "predict_uncertainty", "transform", "local_coefficients"]
    return [getattr(model, name) for name in names if hasattr(model, name)]


@CLASSIFIERS
def test_labels_are_matched_by_id_in_fit_and_score(model):
    clean, other = clone(model).fit(X, ILL), clone(model).fit(X, shuffled(ILL))
    assert_array_equal(other.predict_proba(X), clean.predict_proba(X))
    assert clean.score(X, shuffled(ILL), shuffled(WEIGHT, 1)) == clean.score(X, ILL, WEIGHT) > 0.8


@pytest.mark.parametrize(
    "answer",
    [
        lambda X, y, weight: lasso().fit(X, y, weight).coef_,
        lambda X, y, weight: lasso().fit(X.loc[y.index].to_numpy(), y, weight).coef_,
        lambda X, y, weight: lasso().fit(pa.Table.from_pandas(X), y, weight).coef_,
        lambda X, y, weight: causal_scores(X, y, method=correlation, sample_weight=weight),
        lambda X, y, weight: causal_lasso_path(
            X, y, alphas=3, detector=correlation, sample_weight=weight
        )[1],
        lambda X, y, weight: selection_stability(
            lasso(alpha=0.15), X, y, groups=weight, n_resamples=3
        ),
    ],
)
def test_weights_and_groups_are_matched_by_id(answer):
    assert_allclose(answer(X, shuffled(ILL), shuffled(WEIGHT, 1)), answer(X, ILL, WEIGHT), 1e-4)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([5, 7, 9], [9, 5, 7], [1, 2, 0]),
        ([5, 7, 9], ["9", "5", "7"], [1, 2, 0]),
        ([5, 7, 9], pd.Index([9, 5, 7], dtype="int32[pyarrow]"), [1, 2, 0]),
        (pd.Index([0, 1, 2], name="id"), pd.Index([2, 0, 1], name="id"), [1, 2, 0]),
        (
            pd.MultiIndex.from_arrays([[1, 1, 2], [1, 2, 1]], names=["id", "stay"]),
            pd.MultiIndex.from_arrays([[1, 1, 2], [1, 2, 1]], names=["stay", "id"]),
            [0, 2, 1],
        ),
        ([5, 5, 7], [5, 5, 7], [0, 1, 2]),
        (["p", "q", "r"], [4, 0, 2], [0, 1, 2]),
        ([0, 1, 2], [7, 5, 9], [0, 1, 2]),
        ([0, 1, 2], [2, 0, 1], "different orders"),
        ([0, 1, 2], [1, 2, 3], "1 of 3 labels of X, such as 0"),
        ([5, 7, 9], [5, 7, 7], "such as 9"),
        (["p", "q", "r"], ["s", "t", "u"], "3 of 3 labels"),
        ([5, 5, 7], [5, 7, 5], "5 repeats"),
    ],
)
def test_what_two_indices_say(first, second, expected):
    one, other = pd.Series(0, first), pd.Series([0, 1, 2], second)
    if isinstance(expected, list):
        assert match_rows(X=one, y=other)[1].tolist() == expected
        return
    with pytest.raises(ValueError, match=expected):
        match_rows(X=one, y=other)
    with pytest.raises(ValueError, match=expected):
        check_same_subjects(one, other)


def test_folds_of_misordered_tables_are_refused():
    with pytest.raises(ValueError, match="differ in their index"):
        cross_val_score(lasso(), X, shuffled(ILL), error_score="raise")


@CLASSIFIERS
def test_columns_labelled_by_numbers_are_matched_by_label(model):
    coded = X.set_axis(CODES, axis=1)
    for method in methods(clone(model).fit(coded, ILL)):
        for other in (coded, pl.from_pandas(coded.rename(columns=str))):
            assert_array_equal(method(other[other.columns[::-1]]), method(coded))
        with pytest.raises(ValueError, match=r"Missing: \[401\]; not seen in fit: \[585\]"):
            method(coded.rename(columns={401: 585}))


@pytest.mark.filterwarnings("error")
def test_names_given_apart_or_read_back_as_numbers_are_matched_too():
    named = lasso(feature_names=list(X)).fit(X.to_numpy(), ILL)
    assert_allclose(named.predict_proba(X.iloc[:, ::-1]), named.predict_proba(X.to_numpy()))
    coded = X.set_axis(CODES, axis=1)
    as_text = lasso().fit(coded.rename(columns=str), ILL)
    assert_allclose(as_text.predict_proba(coded.iloc[:, ::-1]), named.predict_proba(X))
    numbered = X.set_axis(range(3), axis=1)
    with pytest.raises(ValueError, match="sort_index"):
        lasso().fit(numbered, ILL).predict(numbered.iloc[:, ::-1])
    detector = CausalityDetector(correlation).fit(X, ILL)
    assert_array_equal(detector.inverse_transform(X[["b", "a"]]), X.assign(c=0))


def test_an_embedding_is_matched_by_name(monkeypatch):
    seen = []
    monkeypatch.setattr(
        "sklearn_causal.neural_network._gated.estimator.fit_gate",
        lambda *given, **options: (seen.append(given[3]), False, []),
    )
    vectors = pd.DataFrame(np.eye(3), list(X))
    NonlinearCausalNet(embedding=vectors[::-1], **NET).fit(pd.concat([X] * 3), np.tile(ILL, 3))
    assert_array_equal(seen[0], np.eye(3))


@CLASSIFIERS
def test_arrow_tables_give_the_same_model(model):
    arrow = pa.Table.from_pandas(X.assign(b=[Decimal(str(value)) for value in X["b"]]))
    clean, other = clone(model).fit(X, ILL), clone(model).fit(arrow, pa.array(ILL))
    assert other.feature_names_in_.tolist() == list(X)
    for expected, method in zip(methods(clean), methods(other), strict=True):
        for table in (arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype)):
            assert_allclose(method(table), expected(X))


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("cell", [pd.Timedelta(days=1), pd.Timestamp(0), date(2020, 1, 1), "high"])
def test_times_and_text_are_refused_by_name(cell, hold):
    wrong, detector = hold(X.assign(c=cell)), CausalityDetector(correlation).fit(X, ILL)
    fits = [lambda table: lasso().fit(table, ILL), lambda table: causal_scores(table, ILL)]
    for call in (
        *methods(detector),
        *([] if cell == "high" else fits),  # to fit, text is a category
        lambda table: metrics.masked_rmse(table, X.to_numpy()),
    ):
        with pytest.raises(ValueError, match="'c'"):
            call(wrong)


def test_times_are_refused_in_arrays_weights_and_objects():
    days = WEIGHT.to_numpy().astype("m8[D]")
    for call in (
        lambda: lasso().fit(days[:, None], ILL),
        lambda: lasso().fit([[day, 0.5] for day in days], ILL),
        lambda: lasso().fit(X, ILL, pl.Series(days.astype("m8[ms]"))),
        lambda: CFODERegressor().fit(X.assign(born=date(1950, 1, 1)), X["a"]),
    ):
        with pytest.raises(ValueError, match="dates or durations"):
            call()


@pytest.mark.parametrize("hold", [np.array, list, pd.Categorical, pl.Series, pa.array])
def test_spellings_of_a_label_are_one_class(hold):
    y = hold(np.where(ILL, np.resize(["Yes", "Yes", "yes "], N), "no").tolist())
    clean = lasso(class_weight={True: 2}).fit(X, ILL)
    with pytest.warns(UserWarning, match="'Yes', 'yes '"):
        model = lasso(class_weight={"YES": 2}).fit(X, y)
    assert model.classes_.tolist() == ["no", "yes"]
    assert_array_equal(model.coef_, clean.coef_)
    assert model.score(X, y) == clean.score(X, ILL)


@pytest.mark.parametrize("hold", [list, lambda y: pd.Series(y, IDS, "string")])
@pytest.mark.parametrize("blank", [" ", None, float("nan")])
def test_a_blank_label_is_no_class(blank, hold):
    with pytest.raises(ValueError, match=r"missing labels .* position 1\."):
        lasso().fit(X, hold(["ill", blank, "well", "ill"] * (N // 4)))


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]"])
def test_nullable_labels_keep_their_type(dtype):
    assert lasso().fit(X, ILL.astype(dtype)).classes_.dtype == bool


def test_class_weights_find_labels_of_digits():
    coded = lasso(class_weight={"428": 5, "0": 1}).fit(X, np.where(ILL, "428", "0"))
    assert_array_equal(coded.coef_, lasso(class_weight={True: 5}).fit(X, ILL).coef_)
    with pytest.raises(ValueError, match="two different weights"):
        lasso(class_weight={"ill": 2, "Ill": 3}).fit(X, np.where(ILL, "ill", "well"))


def test_every_summary_names_its_class():
    y = np.where(ILL, "case", "control")
    for model in (lasso(), CausalityDetector(correlation), CausalHypothesisNet(**NET)):
        assert set(model.fit(X, y).summary()["class"]) == {"control"}
    table = selection_stability(lasso(), X, y, n_resamples=2)
    assert table.columns.name == "class = control" and table.loc["a", "negative"] == 1
    largest = CausalityDetector(correlation).fit(X, X.idxmax(axis=1)).summary()
    assert largest["class"].tolist() == largest.index.tolist()


def test_stability_reads_arrow_and_groups_however_spelled():
    groups = np.array([f"p{k // 4}" for k in range(N)], dtype=object)
    padded, options = groups + np.resize(["", " "], N), {"n_resamples": 4, "sample_fraction": 0.1}
    expected = selection_stability(lasso(), X, ILL, groups=groups, **options)
    arrow = pa.Table.from_pandas(X), pa.chunked_array([ILL])
    assert_frame_equal(selection_stability(lasso(), *arrow, groups=padded, **options), expected)


def test_metrics_match_rows_columns_and_weights():
    truth, predicted, spread = X, X + X["a"].to_numpy()[:, None] * [1, 2, 3], X["a"].abs()
    moved = shuffled(predicted).iloc[:, ::-1]
    for metric in (metrics.masked_rmse, metrics.masked_r2_score, metrics.pehe):
        expected = metric(truth, predicted, sample_weight=WEIGHT)
        assert metric(truth, moved, sample_weight=shuffled(WEIGHT, 1)) == pytest.approx(expected)
    assert_allclose(
        metrics.retention_curve(truth, moved, shuffled(spread, 1)),
        metrics.retention_curve(truth, predicted, spread),
    )
    assert metrics.masked_rmse(X.set_axis(CODES, axis=1), moved.set_axis(CODES[::-1], axis=1)) == (
        pytest.approx(metrics.masked_rmse(truth, predicted))
    )
    importance = pd.Series({"c": 3, "b": 2, "a": 1})
    for held in (importance, importance.to_frame().T):
        assert metrics.causality_score(pd.Series({"a": 0, "b": 0, "c": 1}), held) == 1


def test_scorers_match_y_to_x():
    model = LinearRegression().fit(X, X)
    model.outcome_columns_ = list(X)
    for scored in (model, make_pipeline(model)):
        assert metrics.masked_r2_scorer(scored, X, shuffled(X).iloc[:, ::-1]) == pytest.approx(1)


def test_a_group_is_one_whatever_its_case_or_padding():
    labels, used = ["Leeds", "york", "LEEDS ", "York", "Hull"], np.ones(5, dtype=bool)
    X = pd.DataFrame({"age": range(5)})
    for codes in (
        read_groups(X, labels, used),
        read_groups(X.set_axis(pd.Index(labels, name="patient")), None, used),
    ):
        assert pd.factorize(codes)[0].tolist() == [0, 1, 0, 1, 2]
