"""Weights, copies and a patient's further rows are not new evidence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_causal._validation import evidence_weights, independent_counts


def effective_size(X, y, weight=None, groups=None):
    weight = np.ones(len(y)) if weight is None else 1.0 * weight
    return evidence_weights(weight, independent_counts(X, y[None], weight, groups)).sum()


def people(kind, n=600):
    rng = np.random.default_rng(0)
    flags = 1.0 * (rng.random((n, 40)) < 0.3)
    rounded = np.c_[rng.normal(60, 12, (n, 4)).round(), flags[:, :2]]
    X = {"exact": rng.normal(size=(n, 3)), "rounded": rounded, "flags": flags}.get(kind)
    return sparse.csc_array(flags) if X is None else X, rng.random(n) < 0.3


kinds = pytest.mark.parametrize("kind", ["exact", "rounded", "flags", "sparse"])


@kinds
def test_a_table_stacked_on_itself_is_no_larger(kind):
    X, y = people(kind)
    rows = np.tile(np.arange(600), 5)
    assert effective_size(X, y) == 600
    assert effective_size(X[rows], y[rows]) == pytest.approx(600)


def test_oversampling_the_cases_adds_no_cases():
    X, y = people("exact")
    rows = np.append(np.arange(600), np.tile(np.flatnonzero(y), 2))
    counts = independent_counts(X[rows], y[rows][None], np.ones(len(rows)), None)
    assert counts @ y[rows] == pytest.approx(y.sum())


@kinds
@pytest.mark.parametrize("scale", [1e-6, 5000, "whole"])
def test_survey_weights_count_for_about_kishs_sample_size(kind, scale):
    X, y = people(kind)
    weight = np.random.default_rng(1).lognormal(0, 0.7, 600)
    weight = (5000 * weight).round() if scale == "whole" else scale * weight
    kish = weight.sum() ** 2 / (weight @ weight)
    assert 0.8 * kish < effective_size(X, y, weight) <= kish


@pytest.mark.parametrize("levels", [[2, 2, 3], [70], [70, 40], [2] * 9])
def test_rows_alike_by_chance_all_count_and_so_does_their_frequency_table(levels):
    rng = np.random.default_rng(0)
    X, y = 1.0 * rng.integers(levels, size=(20_000, len(levels))), rng.random(20_000) < 0.05
    table = pd.DataFrame(X).assign(y=y).value_counts().reset_index().to_numpy(float)
    assert effective_size(X, y) == pytest.approx(20_000)
    assert effective_size(table[:, :-2], table[:, -2] > 0, table[:, -1]) == pytest.approx(20_000)


def test_many_people_with_no_costs_at_all_are_not_one_person():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(1000, 30)) * (rng.random((1000, 1)) < 0.7)
    assert effective_size(X, rng.random(1000) < 0.3) == 1000


def test_a_patients_rows_count_as_far_as_their_labels_differ():
    X, y = people("exact")
    patient = np.arange(600) // 4
    assert effective_size(X, y[patient], groups=patient) == pytest.approx(150)
    assert effective_size(X, y, groups=patient) > 520


def test_a_row_of_no_weight_is_a_row_left_out():
    X, y = people("exact", 40)
    weight = np.arange(40.0) % 3
    counts = independent_counts(X, y[None], weight, None)
    assert_array_equal(counts[weight == 0], 0)
    kept = weight > 0
    assert_allclose(counts[kept], independent_counts(X[kept], y[None, kept], weight[kept], None))


def test_large_whole_weights_on_equal_rows_are_a_surveys():
    rng = np.random.default_rng(0)
    X, y = 1.0 * rng.integers([2, 2, 2, 60], size=(2000, 4)), rng.random(2000) < 0.3
    weight = rng.integers(1000, 5000, 2000)
    assert effective_size(X, y, weight) == pytest.approx(effective_size(X, y, weight + 0.5), 0.01)
