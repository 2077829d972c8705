"""A row that is blank throughout, as at the end of a spreadsheet, is not a subject."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from sklearn_causal import CausalLassoClassifier, CausalLassoRegressor, CFODESurvival, inspection


def read(empty_rows, reader=pd.read_csv):
    rng, n = np.random.default_rng(0), 120
    table = pd.DataFrame({"age": rng.integers(40, 80, n), "treatment": rng.integers(2, size=n)})
    table["site"], table["weight"] = rng.choice(["Bath", "York"], n), rng.uniform(1, 2, n)
    table["duration"] = rng.exponential(np.exp(3 - table["age"] / 30))
    table["event"], table["ill"] = rng.integers(2, size=n), table["duration"] < 2
    lines = table.to_csv(index=False).splitlines()
    return reader(io.StringIO("\n".join([*lines[:50], *[",,,,,,"] * empty_rows, *lines[50:]])))


def lasso(model, outcome):
    def answer(table):
        X, y = table[["age", "site"]], table[outcome]
        model.fit(X, y, sample_weight=table["weight"])
        return [*np.ravel(model.coef_), model.score(X, y)]

    return answer


def survival(table):
    X, y = table[["age", "treatment"]], table[["event", "duration"]]
    return CFODESurvival(max_iter=2, n_estimators=2, random_state=0).fit(X, y).score(X, y)


def average(table):
    X, y = table[["age", "treatment"]], table[["event", "duration"]]
    own = {"propensity": LogisticRegression(), "n_repeats": 1}
    return inspection.average_treatment_effect("auto", X, y, times=[2], **own)["effect"]


PLAIN = {"alpha": 0.001, "penalty_weights": [1, 1]}


@pytest.mark.parametrize("reader", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"])
@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(lasso(CausalLassoClassifier(**PLAIN), "ill"), id="classifier"),
        pytest.param(lasso(CausalLassoRegressor(**PLAIN), "duration"), id="regressor"),
        survival,
        average,
    ],
)
def test_empty_rows_change_nothing(answer, reader):
    assert_allclose(answer(read(3, reader)), answer(read(0, reader)), rtol=1e-6)


def test_a_subject_without_an_outcome_is_still_refused():
    table = read(3)
    with pytest.raises(ValueError, match="missing labels"):
        CausalLassoClassifier().fit(table[["age"]].fillna(60), table["ill"])


@pytest.mark.parametrize("outcome", [["event", "duration"], ["duration"]], ids=["events", "plain"])
def test_an_analysis_is_still_asked_about_the_rows_of_x(outcome):
    def by_site(table):
        X, y = table[["age", "site", "treatment"]], table[outcome]
        own = {"propensity": LogisticRegression(), "n_repeats": 1}
        y, times = (y, 2) if "event" in y else (y["duration"].rename("cost"), None)
        study = inspection.effect_analysis("auto", X, y, times=times, **own)
        assert study.subjects["weight"].isna().equals(table["age"].isna())
        return study.summary(by=table["site"].to_numpy())["effect"]

    assert_allclose(by_site(read(3)), by_site(read(0)), rtol=1e-6)


def test_a_gap_in_a_list_of_labels_is_not_the_label_nan():
    table = read(3)
    X, y = table[["age", "treatment"]], table["ill"].map({True: "yes", False: "no"})
    own = {"propensity": LogisticRegression(), "n_repeats": 1}
    one, other = (inspection.average_treatment_effect("auto", X, k, **own) for k in (y, y.tolist()))
    assert_allclose(one["effect"], other["effect"])
