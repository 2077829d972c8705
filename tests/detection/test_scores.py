import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectKBest

from sklearn_causal import causal_scores
from sklearn_causal.detection import score_columns

both_methods = pytest.mark.parametrize("method", ["multivariate", "pairwise"])


def mixed_table(n, p, seed=0):
    """Continuous, binary and count columns, some missing; every third is an effect of y."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = X[:, 1::3].sum(axis=1) + rng.logistic(size=n) > 0.5
    X[:, ::3] += 1.5 * y[:, None]
    X[:, 1::4] = X[:, 1::4] > 0.3
    X[:, 2::4] = rng.poisson(np.exp(X[:, 2::4] / 2))
    X[rng.random(n) < 0.1, 0] = np.nan
    return X, y


@both_methods
@pytest.mark.parametrize(("n", "p"), [(14, 3), (400, 7), (150, 36)])
def test_order_units_and_class_names_change_nothing(method, n, p):
    X, y = mixed_table(n, p)
    rng = np.random.default_rng(1)
    rows, columns = rng.permutation(n), rng.permutation(p)
    other = (X * 10 ** rng.uniform(-6, 6, p) + 3)[rows][:, columns]
    scores = causal_scores(X, y, method=method)
    assert scores.max() > 0.01
    renamed = np.where(y, "a", "b")[rows]
    assert_allclose(causal_scores(other, renamed, method=method), scores[columns], atol=1e-6)


def test_equal_classes_and_reversed_columns_change_nothing():
    X, _ = mixed_table(300, 6)
    y = X[:, 3] > np.median(X[:, 3])
    X[:, 3] += np.random.default_rng(0).normal(size=300)
    assert_allclose(causal_scores(-X, ~y), causal_scores(X, y), atol=1e-9)


@both_methods
@pytest.mark.parametrize(("n", "p"), [(15, 30), (200, 5)])
def test_whole_weights_equal_repeated_rows(method, n, p):
    X, y = mixed_table(n, p)
    weight = np.random.default_rng(2).integers(4, size=n)
    rows = np.random.default_rng(3).permutation(np.repeat(np.arange(n), weight))
    weighted = causal_scores(X, y, method=method, sample_weight=weight)
    assert_allclose(weighted, causal_scores(X[rows], y[rows], method=method), atol=1e-10)
    assert abs(weighted - causal_scores(X, y, method=method)).max() > 0.01


@both_methods
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_equals_dense(method, container):
    X, y = mixed_table(300, 6)
    X[abs(X) < 0.7] = 0
    expected = causal_scores(X, y, method=method)
    assert_allclose(causal_scores(container(X), y, method=method), expected, atol=1e-10)


def test_entries_stored_in_two_parts_are_summed_in_a_copy():
    X, y = mixed_table(200, 4)
    whole = sparse.csc_array(X)
    halves = (whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr)
    split = sparse.csc_array(halves, shape=X.shape)
    assert_allclose(causal_scores(split, y), causal_scores(X, y), atol=1e-10)
    assert split.nnz == 2 * whole.nnz


def test_threads_give_the_serial_result():
    X, y = mixed_table(300, 8)
    assert_array_equal(causal_scores(X, y, n_jobs=2), causal_scores(X, y))


@both_methods
def test_constant_empty_and_duplicate_columns(method):
    X, y = mixed_table(300, 4)
    X = np.column_stack([X, np.ones(300), np.full(300, np.nan), X[:, 1]])
    scores, std = score_columns(X, y, method=method)
    assert_array_equal([scores[4:6], std[4:6]], 0)
    assert scores[6] == pytest.approx(scores[1], abs=1e-12)
    assert scores[1] > 0


@both_methods
@pytest.mark.parametrize("weight", [1e-9, 0.3, 1e12])
@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_weights_and_units_give_probabilities(method, weight, scale):
    X, y = mixed_table(20, 2)
    scores = causal_scores(X * scale, y, method=method, sample_weight=np.full(20, weight))
    assert np.all((scores >= 0) & (scores <= 1))


def test_the_names_of_several_classes_change_nothing():
    X, _ = mixed_table(300, 4)
    classes = X[:, 3].argsort().argsort() // 100  # equally common
    X[:, 3] += np.random.default_rng(0).normal(size=300)
    assert_allclose(causal_scores(X, np.array([2, 0, 1])[classes]), causal_scores(X, classes))


@both_methods
def test_a_later_column_scores_zero(method):
    X, y = mixed_table(300, 4)
    frame = pd.DataFrame(X, columns=list("abcd"))
    scores = causal_scores(frame, y, method=method, timing={"b": "after"})
    assert scores[1] == 0 < causal_scores(frame, y, method=method)[1]
    named = causal_scores(X, y, method=method, timing={"b": "after"}, feature_names=list("abcd"))
    assert_array_equal(named, scores)


def test_timing_reads_a_numeric_column_label_as_a_label():
    X, y = mixed_table(30, 2)
    frame = pd.DataFrame(X, columns=[1, 0])
    scores = causal_scores(frame, y, method=lambda X, y: [0.2, 0.9], timing={0: "after"})
    assert_array_equal(scores, [0.2, 0])


def test_select_k_best_keeps_the_causes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 7))
    y = X[:, :3].sum(axis=1) + rng.logistic(size=3000) > 0
    X[:, 3:5] += 2 * y[:, None]
    assert_array_equal(SelectKBest(causal_scores, k=3).fit(X, y).get_support(True), [0, 1, 2])


def test_a_callable_supplies_the_scores():
    X, y = mixed_table(30, 2)
    scores = causal_scores(X, y, method=lambda X, y: [0.2, 0.9], timing={0: "after"})
    assert_array_equal(scores, [0, 0.9])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "other"}, "must be 'multivariate', 'pairwise' or a callable"),
        ({"method": lambda X, y: [0.5]}, r"shape \(1,\), expected \(2,\)"),
        ({"method": lambda X, y: [0.5, 2]}, r"in \[0, 1\], got 2"),
        ({"method": lambda X, y: [0.5, np.nan]}, "got nan"),
        ({"timing": {"age": "before"}}, "'age', which X does not have"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"X": np.full((30, 2), np.inf)}, "infinity"),
        ({"X": pd.DataFrame({"seen": pd.date_range("2020", periods=30)})}, "'seen'.* hold times"),
        ({"y": np.ones(30)}, "at least 2 classes"),
        ({"y": None}, "y is None"),
        ({"y": np.full(30, 0.5)}, "needs to vary"),
    ],
)
def test_bad_input_is_named(arguments, message):
    X, y = mixed_table(30, 2)
    with pytest.raises(ValueError, match=message):
        causal_scores(**({"X": X, "y": y} | arguments))


def test_scoring_does_not_import_torch():
    script = (
        "import sys; from sklearn_causal import causal_scores;"
        "assert causal_scores([[k] for k in range(40)], [k > 9 for k in range(40)])[0] > 0;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
