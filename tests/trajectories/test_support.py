"""Where the data cannot know, the model says so; where they can, it raises no alarm."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sklearn_causal import inspection
from sklearn_causal.exceptions import OverlapWarning


def effect_std(model, X):
    return model.predict_effect(X, baseline="placebo", return_std=True)[1]


@pytest.mark.parametrize("flag", [False, True])
def test_a_subgroup_that_never_had_an_arm_is_deferred(make_trial, quick, flag):
    X, y, truth = make_trial(300)
    old = X["age"] > 66
    y += np.where((old & (X["treatment"] == "drug")).to_numpy()[:, None], -truth, 0)
    X["treatment"] = X["treatment"].mask(old, "placebo")
    X = X.assign(frail=old, age=X["age"].to_numpy()[::-1]) if flag else X
    quick.fit(X, y)
    supported = quick.predict_propensity(X, treatment="drug")[1]
    assert not supported[old].any()
    assert supported[~old].mean() > 0.98
    with pytest.warns(OverlapWarning):
        advice = inspection.recommend_treatment(
            quick, X, time=3, greater_is_better=False, baseline="placebo"
        )
    assert_array_equal(advice["decision"] == "defer", ~supported)
    assert advice["std"][old].min() > 3 * advice["std"][~old].median()


@pytest.mark.parametrize(
    ("column", "seen", "new"), [("sex", 0, 1), ("sex", "f", "m"), ("dialysis@0", 0.0, 1.0)]
)
def test_a_new_value_of_a_constant_column_is_uncertain(make_trial, quick, column, seen, new):
    X, y, _ = make_trial(100)
    usual, other, blank = (X.assign(**{column: value}) for value in (seen, new, np.nan))
    with warnings.catch_warnings(action="error"):
        narrow = effect_std(quick.fit(usual, y), usual)
        effect_std(quick, blank)
    with pytest.warns(UserWarning, match=f"'{column.split('@')[0]}' had one value"):
        assert not quick.predict_propensity(other)[1].any()
    with warnings.catch_warnings(action="ignore"):
        assert np.median(effect_std(quick, other) / narrow) > 3


@pytest.mark.parametrize(("visit", "other"), [(0, 2), (2, 0)])
def test_a_time_that_one_arm_never_reached_is_uncertain(make_trial, quick, visit, other):
    X, y, _ = make_trial()
    y.loc[X["treatment"] == "drug", y.columns[visit]] = np.nan
    std = np.median(effect_std(quick.fit(X, y), X), axis=0)
    assert std[visit] > 3 * std[other]


def test_an_arm_with_one_subject_has_a_wide_effect(quick):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"treatment": np.arange(100) == 0, "v@0": rng.normal(size=100)})
        y = (X["v@0"] + 5 * X["treatment"]).to_numpy()[:, None] + rng.normal(0, 0.5, (100, 3))
        effect, std = quick.fit(X, y).predict_effect(X, return_std=True)
        assert np.median(np.abs(effect - 5) / std) < 2.5  # so large an effect is shrunk by half


def test_more_columns_than_subjects_do_not_explain_a_randomised_treatment(quick):
    rng = np.random.default_rng(0)
    X, new = (pd.DataFrame(rng.normal(size=(40, 100))).add_prefix("gene") for _ in range(2))
    quick.fit(X.assign(treatment=np.arange(40) % 2), rng.normal(size=40))
    for rows in (X, new):
        propensity, _ = quick.predict_propensity(rows.assign(treatment=1))
        assert propensity == pytest.approx(0.5)
