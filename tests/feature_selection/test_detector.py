import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import estimator_checks

from sklearn_causal import CausalityDetector, CausalLassoClassifier, causal_scores

NAMES = ["smoking", "cough", "age", "noise"]
FORMS = [np.asarray, sparse.csr_array, sparse.csc_matrix]


def knows_the_graph(X, y):
    return np.array([0.9, 0.05, 0.6, 0.5])


@dataclass(frozen=True)  # unlike a function's, its repr is the same in every test process
class KeepsOddColumns:
    def __call__(self, X, y):
        return np.arange(1, X.shape[1] + 1) % 2


keeps_odd_columns = KeepsOddColumns()


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    X = rng.poisson(1, size=(800, 4)).astype(float)
    y = X[:, 0] + X[:, 2] + rng.logistic(size=800) > 3
    X[:, 1] += 2 * y
    return X, y


@estimator_checks.parametrize_with_checks(
    [CausalityDetector(), CausalityDetector(keeps_odd_columns)]
)
@pytest.mark.filterwarnings("ignore:No features were selected")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_checks_of_column_names(check):
    check("CausalityDetector", CausalityDetector(keeps_odd_columns))


@pytest.mark.parametrize("form", FORMS)
def test_it_predicts_by_a_plain_lasso_on_the_columns_that_it_keeps(cohort, form):
    X, y = cohort
    detector = CausalityDetector(knows_the_graph, feature_names=NAMES).fit(form(X), y)
    assert list(detector.get_feature_names_out()) == ["smoking", "age"]
    kept = detector.transform(form(X))
    lasso = CausalLassoClassifier(penalty_weights=[1, 1]).fit(kept, y)
    assert_allclose(detector.predict_proba(form(X)), lasso.predict_proba(kept))
    assert_allclose(detector.predict_uncertainty(form(X)), lasso.predict_uncertainty(kept))
    restored = detector.inverse_transform(kept)
    assert sparse.issparse(restored) == sparse.issparse(kept)
    assert_array_equal(sparse.csr_array(restored).toarray(), X * [1, 0, 1, 0])


@pytest.mark.parametrize("form", FORMS)
def test_an_empty_selection_predicts_the_prior(cohort, form):
    X, y = cohort
    detector = CausalityDetector(knows_the_graph, threshold=1).fit(form(X), y)
    assert_allclose(detector.predict_proba(form(X))[:, 1], y.mean())
    with pytest.warns(UserWarning, match="No features were selected"):
        kept = detector.transform(form(X))
    assert kept.shape == (800, 0)
    assert_array_equal(detector.inverse_transform(kept), np.zeros((800, 4)))


@pytest.mark.parametrize("form", FORMS)
def test_missing_values_pass_through_and_are_predicted_at_the_mean(cohort, form):
    X, y = cohort
    X[::5, 0] = X[:, 3] = np.nan
    given = form(X.copy())
    detector = CausalityDetector(knows_the_graph, threshold=0.4).fit(given, y)
    filled = np.where(np.isnan(X), np.nanmean(X[:, 0]), X)
    assert_allclose(
        detector.predict_proba(given), clone(detector).fit(filled, y).predict_proba(filled)
    )
    assert_array_equal(sparse.csr_array(detector.transform(given)).toarray(), X[:, [0, 2, 3]])


@pytest.mark.parametrize("method", ["multivariate", "pairwise"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_are_those_of_causal_scores(cohort, method, n_classes):
    X = pd.DataFrame(cohort[0], columns=NAMES)
    y = cohort[1] + (n_classes - 2) * (X["noise"] > 1)
    options = {"method": method, "timing": {"cough": "after", "age": "before"}}
    detector = pickle.loads(pickle.dumps(CausalityDetector(n_jobs=2, **options).fit(X, y)))
    assert_array_equal(detector.scores_, causal_scores(X, y, **options))
    assert detector.scores_[1] == 0 and detector.scores_.max() <= 1
    assert detector.scores_std_.shape == (4,) and detector.scores_std_.min() >= 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("present", [1, 0])
def test_a_flag_with_blanks_for_absence_is_read_as_the_flag(form, present):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(1000, 2)), rng.random(1000) < 0.3])
    y = X @ [1, 1, 2.5] + rng.logistic(size=1000) > 1
    blanks = form(np.column_stack([X[:, :2], np.where(X[:, 2], present, np.nan)]))
    clean, ours = CausalityDetector().fit(X, y), CausalityDetector().fit(blanks, y)
    assert ours.support_[2]
    assert_allclose(ours.scores_, clean.scores_, atol=1e-9)
    assert_allclose(ours.predict_proba(blanks), clean.predict_proba(X), atol=1e-5)


def test_summary_ranks_the_columns_and_says_which_are_undetermined(cohort):
    table = CausalityDetector(knows_the_graph, feature_names=NAMES).fit(*cohort).summary()
    assert list(table.index) == ["smoking", "age", "noise", "cough"]
    assert list(table["selected"]) == [True, True, False, False]
    assert list(table["verdict"]) == ["likely cause", *["undetermined"] * 2, "likely not a cause"]


@pytest.mark.parametrize("options", [{"threshold": 50}, {"method": "magic"}, {"timing": "after"}])
def test_bad_options_are_refused_by_value(cohort, options):
    with pytest.raises(ValueError, match=str(*options.values())):
        CausalityDetector(**options).fit(*cohort)
