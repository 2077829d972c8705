"""The causal estimators take text, categories and gaps as they are."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline

from sklearn_causal import (
    CausalHypothesisNet,
    CausalityDetector,
    CausalLassoClassifier,
    CausalLassoRegressor,
    NonlinearCausalNet,
    causal_lasso_path,
    causal_scores,
    inspection,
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
    table = X.assign(grade=grade).rename(columns={"age": "age@2"})
    data = check_training_data(BaseEstimator(), table, Y, timing={"site": "after"})
    variables = data.variables
    assert list(variables.categorical) == [False, True, False, True, False]
    assert list(variables.of_column) == [0, 1, 1, 1, 2, 3, 3, 3, 4, 4, 4]
    assert list(data.timing[:5]) == [0, 1, 1, 1, 0]
    assert_array_equal(variables.visit, [2, *[np.nan] * 4])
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


def test_rows_in_another_order_and_renamed_levels_give_the_same_risks():
    other = X.replace({"Bath": "Zennor", "M": "A"})[::-1]
    expected = lasso(tol=1e-10).fit(X, Y).predict_proba(X)
    assert_allclose(lasso(tol=1e-10).fit(other, Y[::-1]).predict_proba(other)[::-1], expected, 1e-3)


def test_numbers_are_levels_only_in_an_unordered_categorical():
    codes = X["site"].map({"Bath": 10, "Leeds": 20, "York": 30})
    ordered = codes.astype(pd.CategoricalDtype([10, 20, 30], ordered=True))
    for column, expected in [
        (codes.astype("category"), ["site=10", "site=20", "site=30"]),
        (codes.clip(20).astype("category"), ["site"]),
        (ordered, ["site"]),
    ]:
        assert list(lasso().fit(column.to_frame(), Y).coef_names_) == expected


@pytest.mark.filterwarnings("error")
def test_rare_levels_are_pooled_with_those_never_seen():
    table = X.copy()
    table.loc[:5, "site"] = ["Ayr", "Ayr", "Ely", "Ely", "Rye", "Rye"]
    model = lasso().fit(table, Y)
    assert list(model.coef_names_[1:5]) == [*COLUMNS[1:4], "site=(other)"]
    assert_array_equal(*(model.predict_proba(X.assign(site=name)) for name in ("Ayr", "Hull")))


def test_an_id_column_is_harmless_and_is_not_saved():
    table = X.assign(id=[f"MRN{k}" for k in range(800)])
    with pytest.warns(UserWarning, match="'id' has 800 different labels"):
        model = lasso(penalty_weights=np.ones(5)).fit(table, Y)
    expected = lasso(penalty_weights=np.ones(4)).fit(X, Y)
    assert_allclose(model.predict_proba(table), expected.predict_proba(X))
    assert b"MRN" not in pickle.dumps(model)


@MODELS
def test_an_unseen_level_or_a_first_gap_is_average_and_less_certain(model):
    complete = X.notna().all(axis=1)
    model, known = clone(model).fit(X[complete], Y[complete]), X[complete].assign(site="Bath")
    with pytest.warns(UserWarning, match="'site' has labels that fit did not see, such as 'Hull'"):
        unseen = model.decision_function(known.assign(site="Hull"))
    assert_array_equal(unseen, model.decision_function(known.assign(site=np.nan)))
    low, high = (model.decision_function(known.assign(site=name)) for name in ("York", "Leeds"))
    assert low.mean() < unseen.mean() < high.mean()
    for gap in ({"site": None}, {"age": np.nan}):
        wider = model.predict_uncertainty(known.assign(**gap)).mean()
        assert wider > 2 * model.predict_uncertainty(known).mean()


def test_a_measurement_is_modelled_from_the_same_table():
    y = X["site"].map(RISK).fillna(0) + np.random.default_rng(1).normal(0, 0.3, 800)
    model = CausalLassoRegressor(detector=first_three).fit(X, y)
    rows = X.dropna()[:3].assign(site=["Leeds", "York", None])
    assert_allclose(model.predict(rows)[:2], [1.5, -1], atol=0.1)
    assert model.predict_uncertainty(rows)[2] == pytest.approx(np.std([0, 1.5, -1]), rel=0.05)


def test_a_gap_adds_the_variance_of_what_it_hides():
    table = X.dropna()
    model = lasso().fit(table, Y[table.index])
    hidden = [model.decision_function(table.assign(age=60.0, sex="F", ward="a")).var()]
    hidden.append(table["age"].var(ddof=0) * model.coef_[0, 0] ** 2)
    gaps = np.array([[60, np.nan, 0, 0], [np.nan, 0, 0, 0]])
    assert_allclose(model._encoding_.gap_variance(gaps, model.coef_)[:, 0], hidden)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gaps_get_a_coefficient_only_if_they_go_with_the_label(form):
    rng = np.random.default_rng(0)
    values, skipped = rng.normal(size=(2000, 2)), rng.random((2000, 2)) < 0.3
    y = values[:, 1] - 2 * skipped[:, 0] + rng.logistic(size=2000) > 0
    model = lasso().fit(form(np.where(skipped, np.nan, values)), y)
    weights = model.summary()["penalty_weight"]
    assert set(weights.index) == {"x0", "x1", "x0=(missing)"}
    assert weights["x0=(missing)"] == 1  # the label may be why a value is missing
    model.set_params(alpha=1e-3).fit(form(np.where(skipped, np.nan, values)), y)
    log_odds = model.decision_function(form(np.array([[0, 0], [np.nan, 0]])))
    assert np.diff(log_odds)[0] == pytest.approx(-2, abs=0.3)


@pytest.mark.parametrize("present", ["yes", 1, True])
def test_a_flag_with_blanks_for_absence_is_the_flag(present):
    male = (X["sex"] == "M").to_frame()
    blanks = male.map({True: present, False: None}.get)
    assert_allclose(lasso().fit(blanks, Y).coef_, lasso().fit(male, Y).coef_)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2020-01-31", "2021-02-01"], "'new' holds dates"),
        (["31/01/2020", "1/2/21"], "'new' holds dates"),
        (pd.to_datetime(["2020", "2021"]).astype("category"), "'new' holds dates"),
        (["1.5", "2", "3", "<5"], "'new' should hold numbers"),
        ([[1], [2, 3]], "'new' has lists"),
    ],
)
def test_columns_that_are_neither_numbers_nor_labels_are_refused_by_name(cells, message):
    column = pd.Series(cells).iloc[np.arange(800) % len(cells)].set_axis(X.index)
    with pytest.raises(ValueError, match=message):
        lasso().fit(X.assign(new=column), Y)


@pytest.mark.parametrize("mark", ["?", ".", "N/A"])
def test_a_mark_among_numbers_is_a_gap(mark):
    marked = X.assign(age=X["age"].map(repr).replace("nan", mark))
    with pytest.warns(UserWarning, match=f"'age' holds numbers, so its {X['age'].isna().sum()}"):
        risks = lasso().fit(marked, Y).predict_proba(marked)
    assert_allclose(risks, lasso().fit(X, Y).predict_proba(X))


def test_diagnosis_codes_are_levels_though_most_look_like_numbers():
    codes = ["250", "401", "428", "585", "E849", "V45", "V57"]
    model = lasso().fit(pd.DataFrame({"icd": np.resize(codes, 800)}), Y)
    assert list(model.coef_names_) == [f"icd={code}" for code in codes]


def test_the_nets_speak_of_levels():
    embedding = pd.DataFrame(np.eye(4), X.columns)[::-1]
    gated = NonlinearCausalNet(embedding=embedding, screen=False, **NET).fit(X, Y)
    assert gated.local_coefficients(X).shape == (800, len(COLUMNS)) and gated.gated_.any()
    rules = CausalHypothesisNet(**NET).fit(X, Y).summary()
    assert rules.loc["site=Leeds > 0.5", "columns"] == ("site=Leeds",)


def test_displays_and_stability_have_a_row_for_each_variable():
    model = lasso().fit(X, Y)
    for fitted in (model, CausalityDetector(first_three).fit(X, Y)):
        table = inspection.CausalScoreDisplay.from_estimator(fitted, X, Y, ax=Figure().gca()).table
        assert table["causal_score"].to_dict() == {"age": 0.9, "site": 0.9, "sex": 0.9, "ward": 0.1}
        assert abs(table.loc["site", "correlation"]) > 0.3
        stable = inspection.selection_stability(fitted, X, Y, n_resamples=2)
        assert stable.loc["site", "frequency"] == stable.loc["sex", "positive"] == 1
        assert np.isnan(stable.loc["site", "positive"])
    display = inspection.CoefficientPathDisplay.from_estimator(model, X, Y, ax=Figure().gca())
    assert list(display.path) == COLUMNS
