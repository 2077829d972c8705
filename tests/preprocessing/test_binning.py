import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.utils import estimator_checks

from sklearn_causal.preprocessing import LogBinner


@estimator_checks.parametrize_with_checks([LogBinner()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")  # the checks mix tables and arrays
def test_column_names_pass_through():
    estimator_checks.check_transformer_get_feature_names_out_pandas("LogBinner", LogBinner())
    estimator_checks.check_set_output_transform_pandas("LogBinner", LogBinner())


@pytest.mark.parametrize("n_bins", [2, 16])
def test_a_bin_is_the_number_of_binary_digits(n_bins):
    counts = [*range(70), 2**14 - 1, 2**14, 2**40]
    expected = [min(count.bit_length(), n_bins - 1) for count in counts]
    assert_array_equal(LogBinner(n_bins).fit_transform([counts])[0], expected)


def test_sparse_stays_sparse_and_a_count_stored_in_parts_has_one_bin():
    X = sparse.csr_array(([1.0, 1, 1, 9], [0, 0, 0, 1], [0, 3, 4]), shape=(2, 2))
    assert_array_equal(LogBinner().fit_transform(X).toarray(), [[2, 0], [0, 4]])
    assert_array_equal(X.data, [1, 1, 1, 9])


def test_negative_counts_are_refused_after_fit_too():
    with pytest.raises(ValueError, match="Negative"):
        LogBinner().fit(np.ones((2, 1))).transform([[-1]])
