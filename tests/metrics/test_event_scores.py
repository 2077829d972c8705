"""The scores of events: against scikit-survival, against uncensored truth, and in a search."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_causal import metrics
from sklearn_causal.metrics import brier_score, integrated_brier_score, time_dependent_auc

pytestmark = pytest.mark.filterwarnings("error")

TIMES = np.array([0.3, 0.7, 1.2])


def cohort(n=300, seed=0, competing=0.0, decimals=9):
    """Return the log hazard, the censored outcomes, and who has had the first cause by TIMES."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    ends = (
        rng.exponential(size=(n, 3))
        / np.c_[np.full(n, 0.6), np.exp(x), np.full(n, competing + 1e-9)]
    )
    y = pd.DataFrame({"event": ends.argmin(1), "duration": ends.min(1).round(decimals)})
    return x, y, (ends[:, [1]] <= TIMES) & (ends[:, [1]] < ends[:, [2]])


def risks(x, times=TIMES):
    return 1 - np.exp(-np.outer(np.exp(x), times))


class Exponential(BaseEstimator):
    def __init__(self, slope=1.0, horizon=3.0):
        self.slope, self.horizon = slope, horizon

    def fit(self, X, y, sample_weight=None):
        self.horizon_ = self.horizon
        return self

    def predict_cumulative_incidence(self, X, times):
        risk = risks(self.slope * np.ravel(X), times)
        return np.stack([1 - risk, risk], axis=1)


# From scikit-survival 0.28: three Brier scores, their integral, and three AUCs.
@pytest.mark.parametrize(
    ("decimals", "own_censoring", "expected"),
    [
        (
            9,
            True,
            [
                0.165000302,
                0.162193915,
                0.146487999,
                0.158454802,
                0.779164773,
                0.842530198,
                0.859416824,
            ],
        ),
        (
            9,
            False,
            [
                0.172113916,
                0.17892964,
                0.160653808,
                0.172338415,
                0.77770091,
                0.839984297,
                0.856440316,
            ],
        ),
        (
            2,
            True,
            [
                0.165579396,
                0.161405375,
                0.14697938,
                0.158325714,
                0.778128014,
                0.845812509,
                0.859430047,
            ],
        ),
    ],
)
def test_the_scores_equal_scikit_survivals(decimals, own_censoring, expected):
    x, y, _ = cohort(decimals=decimals)
    train = None if own_censoring else cohort(2000, 1, decimals=decimals)[1]
    structured = (
        y.astype({"event": bool}).set_axis(["dead", "years"], axis=1).to_records(index=False)
    )
    for truth in (y, structured):
        functions = (brier_score, integrated_brier_score, time_dependent_auc)
        found = np.hstack([score(truth, risks(x), TIMES, y_train=train) for score in functions])
        assert_allclose(found, expected, atol=1e-9)


def test_with_competing_risks_they_recover_the_uncensored_scores():
    x, y, had = cohort(20_000, competing=0.7)
    assert_allclose(brier_score(y, risks(x), TIMES), np.mean((had - risks(x)) ** 2, 0), atol=0.004)
    assert_allclose(
        time_dependent_auc(y, x, TIMES), [roc_auc_score(h, x) for h in had.T], atol=0.006
    )
    swapped = y.assign(event=y["event"].map({0: 0, 1: 2, 2: 1}))
    incidence = np.stack([1 - risks(x), 0 * risks(x), risks(x)], axis=1)
    assert_allclose(
        brier_score(swapped, incidence, TIMES, cause=2), brier_score(y, risks(x), TIMES)
    )


def test_a_trial_that_ends_at_the_horizon_is_scored_there():
    x, y, _ = cohort()
    ended = pd.DataFrame(
        {"event": y["event"] * (y["duration"] < 1.2), "duration": y["duration"].clip(upper=1.2)}
    )
    for score in (brier_score, time_dependent_auc):
        assert_allclose(score(ended, risks(x), TIMES), score(y, risks(x), TIMES))
    with pytest.raises(ValueError, match="past all follow-up"):
        brier_score(ended, risks(x), 2 * TIMES)


def test_weights_count_as_repeated_rows_and_tables_match_by_index():
    x, y, _ = cohort()
    y.index, counts = y.index + 5, np.arange(300) % 3
    rows, shuffled = np.arange(300).repeat(counts), pd.DataFrame(risks(x), y.index)[::-1]
    for score in (brier_score, time_dependent_auc):
        expected = score(y.iloc[rows], risks(x)[rows], TIMES)
        assert_allclose(score(y, shuffled, TIMES, sample_weight=counts), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda risk: 1 - risk, "seems to be survival"),
        (lambda risk: 100 * risk, "probabilities"),
        (lambda risk: risk[:, 0], "must have the shape"),
        (lambda risk: risk * np.nan, "missing"),
    ],
)
def test_what_is_not_a_risk_is_refused(change, message):
    x, y, _ = cohort()
    with pytest.raises(ValueError, match=message):
        brier_score(y, change(risks(x)), TIMES)


@pytest.mark.parametrize("name", ["neg_integrated_brier", "neg_brier", "time_dependent_auc"])
def test_a_search_finds_the_true_model_although_folds_end_before_the_horizon(name):
    x, y, _ = cohort(1000)
    y = y.assign(event=y["event"] * (y["duration"] < 1), duration=y["duration"].clip(upper=1))
    scorer = pickle.loads(pickle.dumps(getattr(metrics, f"{name}_scorer")))
    pipeline = make_pipeline(FunctionTransformer(np.negative), Exponential())
    search = GridSearchCV(pipeline, {"exponential__slope": [1, 0, -1]}, scoring=scorer)
    search.set_params(error_score="raise").fit(x[:, None], y)
    assert search.best_params_ == {"exponential__slope": -1}


def test_a_scorer_takes_times_and_weights():
    x, y, _ = cohort()
    scorer, weight = metrics.make_survival_scorer(times=TIMES), 1 + np.arange(300) % 3
    expected = -integrated_brier_score(y, risks(x), TIMES, sample_weight=weight)
    assert_allclose(scorer(Exponential(), x, y, sample_weight=weight), expected)
    with pytest.raises(ValueError, match="has no horizon"):
        metrics.neg_brier_scorer(Exponential(horizon=None), x, y)


def test_a_fold_without_events_has_no_auc():
    x, y, _ = cohort()
    assert np.isnan(time_dependent_auc(y.assign(event=0), x, TIMES)).all()
    with pytest.warns(UndefinedMetricWarning, match="stratify them by event"):
        assert np.isnan(metrics.time_dependent_auc_scorer(Exponential(), x, y.assign(event=0)))


@pytest.mark.parametrize("metric", [brier_score, integrated_brier_score, time_dependent_auc])
def test_the_codes_of_r_are_refused(metric):
    x, y, _ = cohort()
    as_in_r, one_cause = y.assign(event=y["event"] + 1), np.stack([1 - risks(x), risks(x)], axis=1)
    for y_true, y_pred, options in [
        (as_in_r, risks(x), {}),
        (as_in_r, risks(x), {"cause": 2}),
        (as_in_r, one_cause, {}),
        (as_in_r, risks(x), {"y_train": y}),
        (y, risks(x), {"y_train": as_in_r}),
    ]:
        with pytest.raises(ValueError, match="subtract 1"):
            metric(y_true, y_pred, TIMES, **options)


def test_a_fold_without_censoring_is_scored_if_the_causes_are_known():
    x, y, had = cohort(competing=0.5)
    fold = (y["event"] > 0).to_numpy()
    risk = risks(x[fold])
    two_causes = np.stack([1 - risk, risk, 0 * risk], axis=1)
    expected = np.mean((had[fold] - risk) ** 2, axis=0)
    assert_allclose(brier_score(y[fold], two_causes, TIMES), expected)
    assert np.isfinite(brier_score(y[fold], risk, TIMES, y_train=y)).all()
