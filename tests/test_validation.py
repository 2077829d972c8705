import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator

from sklearn_causal._validation import (
    AFTER,
    BEFORE,
    UNKNOWN,
    by_column,
    check_number,
    check_sample_weight,
    check_training_data,
    column_names,
    one_against_rest,
    resolve_timing,
)

NAMES = np.array(["a", "b", "c"], dtype=object)


@pytest.mark.parametrize("value", [-1, 2, np.nan, True, "1", None])
def test_check_number_names_the_parameter_and_the_value(value):
    with pytest.raises(ValueError, match=rf"share must be a number in \[0, 1\], got {value!r}"):
        check_number("share", value, 0, 1)


@pytest.mark.parametrize(
    ("weight", "message"),
    [([1, 1], "shape"), ([1, -1, 1], "negative"), ([0, 0, 0], "non-zero"), ([1, np.nan, 1], "NaN")],
)
def test_bad_sample_weights_are_refused(weight, message):
    with pytest.raises(ValueError, match=message):
        check_sample_weight(weight, 3)


def test_two_classes_need_one_model_and_three_need_three():
    classes, labels = one_against_rest(np.array(["yes", "no", "yes"], dtype=object))
    assert list(classes) == ["no", "yes"] and labels.tolist() == [[True, False, True]]
    assert_array_equal(one_against_rest(np.array([5, 7, 9]))[1], np.eye(3))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones(3), "only one class"),
        (np.arange(101), "101 classes"),
        (np.array(["ill", None, "well"]), "missing labels"),
        (np.array(["ill", 1], dtype=object), "mixed types"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        one_against_rest(y)


def test_booleans_held_as_objects_are_labels():
    assert one_against_rest(np.array([True, False], dtype=object))[1].tolist() == [[True, False]]


def test_a_column_of_dates_is_refused_by_name():
    X = pd.DataFrame({"age": [50, 60], "admitted": pd.date_range("2020", periods=2)})
    with pytest.raises(ValueError, match=r"\['admitted'\] hold times"):
        check_training_data(BaseEstimator(), X, [0, 1])


def test_default_names_are_the_callers_own():
    column_names(2, None)[0] = "changed"
    assert list(column_names(2, None)) == ["x0", "x1"]


@pytest.mark.parametrize("mapping", [{"d": 1}, {3: 1}, {-1: 1}, {True: 1}, {"a": 1, 0: 2}])
def test_unknown_or_repeated_columns_are_refused(mapping):
    with pytest.raises(ValueError, match=r"does not have|ambiguous"):
        by_column(mapping, NAMES, "timing")


def test_integer_column_labels_are_not_mistaken_for_positions():
    X = pd.DataFrame(np.eye(4)[:, :3], columns=[2, 0, 428])
    data = check_training_data(BaseEstimator(), X, [0, 1, 0, 1], timing={2: "after", 428: "before"})
    assert list(data.timing) == [AFTER, UNKNOWN, BEFORE]


def test_timing_by_name_index_or_for_all():
    assert list(resolve_timing({"a": "before", 2: "after"}, NAMES)) == [BEFORE, UNKNOWN, AFTER]
    assert list(resolve_timing("before", NAMES)) == [BEFORE] * 3


def test_balanced_class_weights_even_out_the_counts():
    y, counts = np.array(["a", "a", "b", "c"]), [1, 5, 2, 4]
    data = check_training_data(BaseEstimator(), np.eye(4), y, counts, class_weight="balanced")
    assert_array_equal(data.counts, counts)
    assert_allclose(data.labels @ data.weight, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": [1, 1, 0]}, "class 2 has a sample weight of 0"),
        ({"class_weight": {0: 0}}, r"class_weight\[0\]"),
        ({"class_weight": {"0": 2}}, "class"),
    ],
)
def test_weights_that_lose_or_miss_a_class_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        check_training_data(BaseEstimator(), np.eye(3), [0, 1, 2], **options)
