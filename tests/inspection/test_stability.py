import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectKBest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sklearn_causal import CausalLassoClassifier
from sklearn_causal.inspection import selection_stability

NAMES = ["noise", "harm", "idle", "help"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 4)), rng.permutation(600), NAMES)
    return X, 2 * X["harm"] - X["help"] + rng.logistic(size=600) > 0


def lasso(**params):
    return CausalLassoClassifier(0.06, detector=lambda X, y: np.full(X.shape[1], 0.5), **params)


def test_true_columns_are_stable_in_any_kind_of_table(data):
    X, y = data
    table = selection_stability(lasso(), X, y, n_resamples=10)
    assert table.loc["harm"].tolist() == [1, 1, 0] and table.loc["help"].tolist() == [1, 0, 1]
    assert table["frequency"].iloc[2:].max() <= 0.2
    for model, other in [
        (lasso(), pl.from_pandas(X)),
        (lasso(feature_names=NAMES), sparse.coo_array(X.to_numpy())),
    ]:
        assert_frame_equal(selection_stability(model, other, y.tolist(), n_resamples=10), table)


def test_names_survive_a_filter_that_keeps_different_columns(data):
    table = selection_stability(make_pipeline(SelectKBest(k=3), lasso()), *data, n_resamples=20)
    assert set(table.index[:2]) == {"harm", "help"}
    twins = data[0].assign(twin=data[0]["harm"] + np.random.default_rng(1).normal(0, 0.01, 600))
    table = selection_stability(make_pipeline(SelectKBest(k=1), lasso()), twins, data[1])
    assert set(table.index) == {"harm", "twin"}
    assert table["frequency"].sum() == pytest.approx(1)


def test_groups_are_drawn_whole_and_once():
    class Spy(BaseEstimator):
        def fit(self, X, y):
            self.coef_ = np.array([len(X) == 20, set(np.bincount(X[:, 0])) == {0, 4}])
            return self

    groups = np.arange(10).repeat(4)
    X, y = np.column_stack([groups, groups]), np.arange(40) % 2
    assert selection_stability(Spy(), X, y, groups=groups)["frequency"].tolist() == [1, 1]
    assert selection_stability(Spy(), X, y)["frequency"].tolist() == [1, 0]


def test_selectors_and_several_classes_have_no_signs(data):
    X, y = data
    for model, labels in [(SelectKBest(k=2), y), (lasso(), y + 1 * (X["help"] > 0))]:
        table = selection_stability(model, X, labels, n_resamples=4)
        assert list(table) == ["frequency"] and set(table.index[:2]) == {"harm", "help"}


def test_bad_input_is_named(data):
    X, y = data
    with pytest.raises(TypeError, match="coef_ or get_support"):
        selection_stability(KNeighborsClassifier(), X, y)
    with pytest.raises(ValueError, match="sample_fraction"):
        selection_stability(lasso(), X, y, sample_fraction=1)
    with pytest.raises(ValueError, match="different orders"):
        selection_stability(lasso(), X, y.sort_index())
