import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV

from sklearn_causal import metrics


@pytest.fixture
def outcomes():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(60, 4))
    predicted = truth + rng.normal(size=truth.shape) * [0.2, 0.2, 1, 1]
    truth[rng.random(truth.shape) < 0.3] = np.nan
    return truth, predicted


def test_masked_scores_equal_the_plain_ones_on_measured_cells(outcomes):
    truth, predicted = outcomes
    seen = ~np.isnan(truth)
    assert_allclose(metrics.masked_r2_score(*outcomes), r2_score(truth[seen], predicted[seen]))
    assert_allclose(metrics.masked_rmse(*outcomes), np.nanmean((truth - predicted) ** 2) ** 0.5)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_r2_averages_variables_whatever_their_units(outcomes, frame):
    truth, predicted = outcomes
    each = [metrics.masked_r2_score(truth[:, s], predicted[:, s]) for s in ([0, 1], [2, 3])]
    units = np.array([1, 1, 1000, 1000])
    table = frame(dict(zip(["bp@1", "bp@2", "hr@1", "hr@2"], (truth * units).T, strict=True)))
    assert_allclose(metrics.masked_r2_score(table, predicted * units), np.mean(each))


def test_r2_skips_a_variable_that_a_fold_lacks():
    truth = pd.DataFrame({"bp@1": [0.0, 2, 4], "hr@1": [None, 1, None]}, dtype="Float64")
    assert metrics.masked_r2_score(truth, [[1, 0], [2, 0], [3, 0]]) == 0.75


@pytest.mark.parametrize("score", [metrics.masked_r2_score, metrics.masked_rmse, metrics.pehe])
def test_a_weight_is_a_repeated_row(outcomes, score):
    weight = np.arange(60) % 3
    repeated = [part.repeat(weight, axis=0) for part in outcomes]
    assert_allclose(score(*outcomes, sample_weight=weight), score(*repeated))


def test_pehe_takes_the_root_last():
    assert metrics.pehe([[1, 7], [7, 1]], np.zeros((2, 2))) == 5


AB = pd.DataFrame({"a@1": [1.0, 2], "b@1": [3.0, 4]})


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [
        ([[1, 2], [3, 4]], [1, 2], "shape"),
        ([np.nan, np.nan], [1, 2], "no measured value"),
        ([1, 2], [1, np.nan], "y_pred is NaN"),
        ([1, np.inf], [1, 2], "infinity"),
        (AB, AB.set_axis(["b@1", "b@2"], axis=1), "differ in their columns"),
        (AB, AB[::-1], "same index in different orders"),
    ],
)
def test_cells_that_do_not_match_are_refused(truth, predicted, message):
    with pytest.raises(ValueError, match=message):
        metrics.masked_rmse(truth, predicted)


class Scale(RegressorMixin, BaseEstimator):
    def __init__(self, factor=0):
        self.factor = factor

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.factor * X


@pytest.mark.parametrize("scorer", [metrics.masked_r2_scorer, metrics.neg_masked_rmse_scorer])
def test_scorers_steer_a_search_despite_gaps(outcomes, scorer):
    search = GridSearchCV(Scale(), {"factor": [-1, 0.7, 3]}, scoring=scorer)
    assert search.fit(outcomes[1], outcomes[0]).best_params_ == {"factor": 0.7}


@pytest.mark.parametrize(
    ("importance", "k", "expected"),
    [
        ([[-3, 2, 1, 0.5]], None, 0.5),
        ([-3, 2, 1, 0.5], 3, 2 / 3),
        ([1, 1, 1, 1], 1, 0.5),
        ([1, 0, 0, 0], 3, 1),
        ([0, 0, 0, 0], 2, 0),
    ],
)
def test_causality_score_shares_ties_and_ignores_unused_columns(importance, k, expected):
    assert_allclose(metrics.causality_score([True, False, True, False], importance, k=k), expected)


def test_causality_score_refuses_labels_that_are_not_shares():
    with pytest.raises(ValueError, match="between 0 and 1, got 2"):
        metrics.causality_score([2, 0], [1, 1])


def test_retention_curve_is_the_error_of_the_surest(outcomes):
    truth, predicted = outcomes
    truth[5] = np.nan
    spread = np.arange(60) % 7.0
    measured = ~np.isnan(truth).all(axis=1)
    curve = metrics.retention_curve(truth, predicted, spread)
    assert len(curve[0]) == 7
    for share, error, threshold in zip(*curve, strict=True):
        kept = spread <= threshold
        assert_allclose(share, kept[measured].mean())
        assert_allclose(error, metrics.masked_rmse(truth[kept], predicted[kept]))
    assert_allclose(metrics.retention_curve(truth, predicted, np.tile(spread, (4, 1)).T), curve)


@pytest.mark.parametrize("sign", [1, -1])
def test_false_discovery_curve_follows_the_stated_direction(sign):
    truth, predicted = sign * np.array([[5, 3, 0.5, -2], [0.9, 2, 2, 2]])
    share, rate, _ = metrics.false_discovery_curve(
        truth,
        predicted,
        [1, 2, 3, 4],
        greater_is_better=sign > 0,
        min_effect=1,
        rank_by="uncertainty",
    )
    assert_allclose(share, [0.25, 0.5, 0.75, 1])
    assert_allclose(rate, [np.nan, 0, 1 / 2, 2 / 3])


@pytest.mark.parametrize("sign", [1, -1])
def test_keeping_the_surest_decisions_lowers_false_discoveries(sign):
    """The deviations are exact, and smallest for the closest calls."""
    rng = np.random.default_rng(0)
    margin = rng.normal(size=20_000)
    std = np.sqrt(np.abs(margin))
    truth, predicted = sign * (1 + margin + std * rng.normal(size=20_000)), sign * (1 + margin)
    asked = {"greater_is_better": sign > 0, "min_effect": 1}
    share, rate, wrong = metrics.false_discovery_curve(truth, predicted, std, **asked)
    assert (np.diff(rate[np.searchsorted(share, [0.25, 0.5, 0.75, 1])]) > 0).all()
    assert_allclose(rate[share > 0.25], (wrong.cumsum() / share / 20_000)[share > 0.25], atol=0.015)
    narrow = metrics.false_discovery_curve(truth, predicted, std, **asked, rank_by="uncertainty")[1]
    assert narrow[10_000] > narrow[-1] == rate[-1]


def test_curves_refuse_what_is_unclear():
    with pytest.raises(ValueError, match="rank_by must be"):
        metrics.false_discovery_curve([1], [1], [1], greater_is_better=True, rank_by="std")
    with pytest.raises(TypeError, match="greater_is_better"):
        metrics.false_discovery_curve([1], [1], [1])
    with pytest.raises(ValueError, match="True or False"):
        metrics.false_discovery_curve([1], [1], [1], greater_is_better="no")
    with pytest.raises(ValueError, match="one effect a subject"):
        metrics.false_discovery_curve([[1, 2]], [[1, 2]], [1], greater_is_better=True)
    with pytest.raises(ValueError, match="negative"):
        metrics.retention_curve([1], [1], [-1])
