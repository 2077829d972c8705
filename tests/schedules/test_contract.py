"""What scikit-learn and its users may rely on."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_causal import ScheduleRegressor
from sklearn_causal.datasets import make_anaemia, make_arthritis
from sklearn_causal.inspection import treatment_effects

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")


def below_11(now):
    return 40 * (now["hb"] < 11)


@parametrize_with_checks([ScheduleRegressor(n_estimators=2, max_iter=15, learning_rate=0.1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked(quick):
    check_dataframe_column_names_consistency("ScheduleRegressor", quick)


def test_a_search_scores_one_visit_ahead(quick):
    data = make_anaemia(100, n_visits=2, random_state=0)
    search = GridSearchCV(quick, {"max_iter": [1, 40]}, cv=2).fit(data.X, data.y)
    assert search.best_params_ == {"max_iter": 40}
    found, y = search.best_estimator_.predict(data.X, observed=data.y), data.y.to_numpy()
    pairs = [(y[:, k::2], found[:, k::2]) for k in (0, 1)]
    expected = np.mean([r2_score(a[~np.isnan(a)], b[~np.isnan(a)]) for a, b in pairs])
    assert search.score(data.X, data.y) == pytest.approx(expected)


def answers(model, X, y):
    asked = {"treatment": below_11, "observed": y}
    parts = [model.predict(X, **asked), *model.predict_interval(X, **asked)]
    parts += model.predict_effect(X, baseline=0, return_std=True, **asked)
    parts += [*model.predict_propensity(X, **asked), model.sample_y(X, **asked)[..., 0]]
    return np.stack(parts, axis=1)


def test_a_subject_gets_one_answer_alone_in_a_batch_and_after_pickling(anaemia):
    _, model, new = anaemia
    X, y = new.X[:8], new.y[:8].mask(np.arange(8) >= np.arange(8)[:, None])
    together = answers(model, X, y)
    assert_allclose(answers(model, X[3:4], y[3:4]), together[3:4], atol=1e-9)
    assert_allclose(answers(model, X[::-1], y[::-1])[::-1], together, atol=1e-9)
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X, y), together)


def test_units_row_order_and_the_kind_of_table_change_nothing(quick):
    data = make_anaemia(60, n_visits=2, random_state=0)
    expected = clone(quick).fit(data.X, data.y).predict(data.X, treatment=30)
    X, y = data.X * 8, data.y * 8
    found = quick.fit(pl.from_pandas(X[::-1]), pl.from_pandas(y[::-1])).predict(X, treatment=240)
    assert_allclose(found / 8, expected, rtol=1e-3)


def test_a_visit_is_forecast_from_the_earlier_ones_alone(anaemia):
    _, model, new = anaemia
    X, y = new.X[:20], new.y.dropna().iloc[[0] * 20].reset_index(drop=True)
    whole = model.predict(X, observed=y)
    assert_allclose(model.predict(X, observed=y.iloc[:, :4])[:, :4], whole[:, :4])
    later = X.assign(**{"treatment@2": 100})
    assert_allclose(model.predict(later, observed=y)[:, :4], whole[:, :4])
    assert np.all(model.predict(X, observed=y + 1)[:, 3] > whole[:, 3] + 0.2)


def test_a_plan_starts_at_the_last_visit_observed(anaemia):
    _, model, new = anaemia
    y = new.y.iloc[:, :4].dropna()[:5]
    X = new.X.loc[y.index]
    stopped = X.assign(**{"treatment@2": 0, "treatment@3": 0})
    assert_allclose(model.predict(X, treatment=0, observed=y), model.predict(stopped, observed=y))


def test_a_dose_far_too_large_diverges_and_a_smaller_one_warns(anaemia):
    _, model, new = anaemia
    with pytest.warns(UserWarning, match="The dose 200 of 'treatment' is outside"):
        model.predict(new.X[:3], treatment=200)
    with pytest.raises(FloatingPointError, match="The simulation diverged"):
        model.predict(new.X[:3], treatment=lambda now: 1e4 * (now["treatment"] + 1))


def test_bad_questions_are_refused(anaemia):
    _, model, new = anaemia
    X = new.X[:5]
    for message, call in {
        "which plan is the baseline": lambda: model.predict_effect(X, treatment=1),
        "both 20": lambda: model.predict_effect(X, treatment=20, baseline=20.0),
        "'hb@9' was not in y": lambda: model.predict(X, observed=X[[]].assign(**{"hb@9": 1})),
        "observed has 300": lambda: model.predict(X, observed=new.y),
        "have 2 columns, but y had 8": lambda: model.predict(X, observed=np.ones((5, 2))),
        "treatment and X|X and treatment": lambda: model.predict(X, treatment=X["weight"][::-1]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_a_variable_that_drove_the_doses_must_be_in_y(anaemia, quick):
    data = anaemia[0]
    with pytest.raises(ValueError, match="y has no later measurement of 'crp'"):
        quick.fit(data.X, data.y.filter(like="hb"))
    with pytest.raises(ValueError, match="name 'dose' in treatment_column"):
        quick.fit(data.X.rename(columns=lambda name: name.replace("treatment", "dose")), data.y)


def test_without_a_treatment_it_only_forecasts(quick):
    X = pd.DataFrame({"bp@0": np.arange(10.0)})
    quick.fit(X, X["bp@0"].rename("bp@1"))
    assert quick.predict(X).shape == (10,)
    with pytest.raises(ValueError, match="fit saw none"):
        quick.predict(X, treatment=1)


def test_a_code_in_the_history_is_refused(anaemia, quick):
    data = anaemia[0]
    with pytest.raises(ValueError, match="'hb@0' has 999 in row 7"):
        quick.fit(data.X.assign(**{"hb@0": data.X["hb@0"].mask(data.X.index == 7, 999)}), data.y)


def test_labels_for_yes_and_no_and_global_settings_change_nothing(quick):
    data = make_arthritis(30, n_visits=2, random_state=0)
    expected = clone(quick).fit(data.X, data.y).predict(data.X, observed=data.y.iloc[:, :4])
    X, y = (
        table.assign(**{c: table[c].map({0: "no", 1: "yes"}) for c in table.filter(like="stiff")})
        for table in (data.X, data.y)
    )
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad(), torch.device("meta"), np.errstate(all="raise"):
            found = quick.fit(X, y).predict(X, observed=y.iloc[:, :4])
    finally:
        torch.set_default_dtype(torch.float32)
    assert_array_equal(found, expected)


def test_tables_for_one_decision_point_to_those_for_plans(anaemia):
    data, model, _ = anaemia
    with pytest.raises(TypeError, match="compare_plans"):
        treatment_effects(model, data.X[:3], treatment=20, baseline=0)
