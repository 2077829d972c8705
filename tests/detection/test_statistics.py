import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax, xlogy
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab

from sklearn_causal.detection._multivariate.aggregation import average_windows
from sklearn_causal.detection._multivariate.binning import BinnedTable
from sklearn_causal.detection._multivariate.contingency import Contingency
from sklearn_causal.detection._multivariate.graph_search import (
    closure,
    graph_features,
    resample_orders,
)
from sklearn_causal.detection._multivariate.windows import WINDOW_SIZE, covering_windows
from sklearn_causal.detection._screen import dependence_probability
from sklearn_causal.detection._table import Table, locate, merge_levels


@pytest.mark.parametrize("size", [0, 1, 2, 7, 8, 100])
def test_locate_is_searchsorted(size):
    rng = np.random.default_rng(size)
    values = np.sort(rng.normal(size=size))
    column = np.concat([rng.normal(size=50), values, [np.nan]])
    assert_array_equal(locate(values, column), values.searchsorted(column))


def test_counts_agree_with_scipy():
    rng = np.random.default_rng(0)
    codes = rng.integers([[2], [3], [20], [15]], size=(4, 900)).astype(np.uint8)
    weight = rng.integers(1, 4, size=900)
    counts, repeated = Contingency(codes, weight, 4), codes.repeat(weight, axis=1)
    triples = counts.triples()
    for i, j, k in itertools.product(range(4), repeat=3):
        table = crosstab(*repeated[[i, j, k]]).count
        assert_allclose(triples[:, i, j, k], [xlogy(table, table).sum(), (table > 0).sum()])
    families = counts.family_sums(np.array([2, 0]), np.array([[3, 1, 0], [1, -1, -1]]))
    for k, (f, members) in itertools.product(range(4), enumerate([[2, 3, 1, 0], [0, 1]])):
        for first in range(2):
            table = crosstab(*repeated[[*members[first:], k]]).count
            assert_allclose(
                families[first, :, f, k], [xlogy(table, table).sum(), (table > 0).sum()]
            )
    test = chi2_contingency(crosstab(*repeated[1:3]).count, lambda_="log-likelihood")
    statistic, df = counts.g_tests()
    assert_allclose([statistic[1, 2], df[1, 2]], [test.statistic, test.dof], atol=1e-3)


def test_merged_levels_are_even_symmetric_and_spare_a_dominant_zero():
    assert_array_equal(np.bincount(merge_levels(np.ones(100), 5)), 20)
    mass = np.random.default_rng(0).integers(1, 9, size=40).astype(float)
    assert_array_equal(merge_levels(mass, 7), 6 - merge_levels(mass[::-1], 7)[::-1])
    levels = merge_levels(np.append(1e6, np.ones(40)), 5)
    assert_array_equal(np.bincount(levels), [1, 10, 10, 10, 10])


def test_sparse_codes_counted_together_have_the_levels_of_dense_ones():
    rng = np.random.default_rng(0)
    X = 1.0 * rng.poisson([0.01, 0.3, 2, 6, 30, 1, 1, 1], (500, 8))
    X[0, 5:] = np.nan, -1, 0.5
    y, weight = rng.random(500) < 0.3, rng.integers(3, size=500) / 2
    tables = (Table(form(X), y, weight).level_counts(7) for form in (np.array, sparse.csc_array))
    assert_allclose(*tables)


def test_merged_rows_keep_their_weight():
    codes = np.array([[0, 1, 0, 1], [1, 0, 1, 1]], dtype=np.uint8)
    merged, *_, weight = BinnedTable(codes, None, None, None, np.array([1.0, 2, 4, 8])).merge_rows()
    assert dict(zip(map(tuple, merged.T), weight, strict=True)) == {(0, 1): 5, (1, 0): 2, (1, 1): 8}


def test_subsampling_keeps_small_samples_and_rare_cases():
    rng = np.random.default_rng(0)
    label, weight = (np.arange(10_000) < 50).astype(np.uint8), np.full(10_000, 2.0)
    binned = BinnedTable(label[None], None, None, None, weight)
    assert_array_equal(binned.subsample(50_000, rng).weight, weight)
    sample = binned.subsample(2000, rng)
    assert_allclose(np.bincount(sample.fine[0], sample.weight), [1900, 100], atol=1)


def test_gibbs_sweeps_sample_orders_by_their_best_graph():
    # Node 1 gains 1 from parent 0; node 2 gains 2 from both others, or 0.5 from node 1.
    parents = np.array([0, 0b001, 0, 0b011, 0b010, 0])
    scores, starts = np.array([0, 1, 0, 2, 0.5, 0]), np.array([0, 1, 3])
    worth = {(0, 1, 2): 3, (0, 2, 1): 1, (1, 0, 2): 2, (1, 2, 0): 0.5, (2, 0, 1): 1, (2, 1, 0): 0}
    orders = np.tile(np.arange(3), (4000, 1))
    noise = np.random.default_rng(0).gumbel(size=(4000, 5, 3, 3))
    resample_orders(orders, parents, scores, starts, np.ones(5), noise, np.empty_like(orders))
    shares = [(orders == order).all(axis=1).mean() for order in worth]
    assert_allclose(shares, softmax(list(worth.values())), atol=0.025)


def test_search_finds_a_family_of_four_and_what_follows_it():
    rng = np.random.default_rng(0)
    causes = rng.random((4, 5000)) < 0.3
    child = causes.any(axis=0) ^ (rng.random(5000) < 0.05)
    codes = np.vstack([causes, child, child ^ (rng.random(5000) < 0.2)]).astype(np.uint8)
    counts = Contingency(codes, np.ones(5000, dtype=np.int64), 6)
    found = graph_features(counts, counts.triples(), rng)
    truth = np.zeros((6, 6), dtype=bool)
    truth[:4, 4] = truth[4, 5] = True
    assert_array_equal(found["best_graphs_with_edge"] > 0.5, truth)
    assert_array_equal(found["best_graphs_with_path"] > 0.5, closure(truth))


def test_closure_of_a_long_chain():
    assert_array_equal(closure(np.eye(40, k=1, dtype=bool)), np.triu(np.ones((40, 40)), 1))


def test_modest_evidence_counts_only_where_dependence_is_common():
    among_null = dependence_probability(np.append(2.0, np.full(200, -1.5)))
    among_dependent = dependence_probability(np.append(2.0, np.full(10, 20.0)))
    assert among_null[0] < 0.05
    assert among_dependent[0] > 0.95


def test_windows_cover_every_target_with_its_closest_column():
    rng = np.random.default_rng(0)
    association = np.ones((101, 101))
    association[0] = association[:, 0] = 30
    odd = np.arange(1, 101, 2)
    association[odd, odd + 1] = association[odd + 1, odd] = 1e4
    windows = [set(w) for w in covering_windows(association, np.arange(1, 101), rng)]
    assert all(0 in w and len(w) == WINDOW_SIZE for w in windows)
    assert set.union(*windows) == set(range(101))
    assert np.mean([any({j, j + 1} <= w for w in windows) for j in odd]) > 0.9


def test_windows_are_averaged_where_they_hold_a_pair():
    # Column 1 is in two windows, 2 in one, and 3 in none.
    first, second = np.full((3, 3), -20.0), np.full((2, 2), -20.0)
    first[1, 0], second[1, 0], first[2, 1] = 1, 3, 20
    log_odds, std = average_windows([np.arange(3), np.arange(2)], [first, second], 4)
    assert_allclose(log_odds[1:, :2], [[2, -20], [-20, 20], [np.nan, np.nan]])
    assert_allclose(std[1:], [1, 0, 0])
