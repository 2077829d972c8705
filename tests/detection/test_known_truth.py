"""The shipped networks, on data whose graph is known and that their priors did not draw."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from sklearn_causal import CausalityDetector, causal_scores
from sklearn_causal.detection import score_columns
from sklearn_causal.detection._multivariate.binning import MAX_COLUMNS
from sklearn_causal.detection._pairwise import EXACT, cause_probability
from sklearn_causal.detection.pretraining._tables import simulate_tables


def noisy_or(rng, n, leak, *parents):
    fires = [parent & (rng.random(n) < 0.6) for parent in parents]
    return np.any([rng.random(n) < leak, *fires], axis=0)


def disease(n, seed=0):
    """Four ancestors of y, then its child, a grandchild, a sibling and a stranger."""
    rng = np.random.default_rng(seed)
    job, town, gene, stranger = rng.random((4, n)) < 0.25
    exposure = noisy_or(rng, n, 0.1, job, town)
    y = noisy_or(rng, n, 0.03, exposure, gene)
    sign = noisy_or(rng, n, 0.05, y, stranger)
    others = [noisy_or(rng, n, 0.05, sign), noisy_or(rng, n, 0.1, exposure), stranger]
    return np.column_stack([job, town, exposure, gene, sign, *others]).astype(float), y


def test_ancestors_are_told_from_effects_and_siblings():
    scores = causal_scores(*disease(5000))
    assert scores[:4].min() > 0.5 > scores[4:].max()


def test_more_rows_than_a_count_can_hold():
    X, y = disease(150_000)
    scores = causal_scores(sparse.csr_array(X), y)
    assert scores[:4].min() > 0.5 > scores[4:].max()


def test_missing_values_leave_the_answer():
    X, y = disease(5000)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    assert roc_auc_score(np.arange(8) < 4, causal_scores(X, y)) == 1


def test_an_arm_is_a_cause_and_a_later_visit_is_not():
    rng = np.random.default_rng(0)
    arm, (person, *noise) = rng.integers(2, size=1500), rng.normal(size=(4, 1500))
    entry, middle, end = person + 0.7 * np.array(noise) + 0.6 * np.outer([0, 1, 1], arm)
    scores = causal_scores(np.column_stack([arm, entry, end]), middle > 0.5)
    assert scores[0] > 0.7
    assert scores[2] < 0.5


def test_timing_settles_what_the_data_cannot():
    # A chain through y fits equally well in either direction.
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.4
    X = y[:, None] ^ (rng.random((3000, 2)) < 0.25)
    untimed = causal_scores(X, y)
    assert untimed.max() < 0.8
    scores = causal_scores(X, y, timing={0: "before"})
    assert scores[0] > 0.6
    assert scores[1] < min(untimed[1], 0.5)


def test_among_earlier_columns_a_cause_is_told_from_a_sibling():
    X, y = disease(5000)
    scores = causal_scores(X[:, [0, 1, 2, 3, 6]], y, timing="before")
    assert scores[:4].min() > 0.65
    assert scores[4] < 0.5


def panel(rng, n=2000, p=20):
    """Measurements that share a factor, and correlate less the further apart they lie."""
    correlation = 0.25 + 0.75 * 0.6 ** abs(np.subtract.outer(range(p), range(p)))
    return rng.multivariate_normal(np.zeros(p), correlation, n, method="cholesky")


@pytest.mark.parametrize("timing", [None, "before"])
@pytest.mark.parametrize("mean_effect", [0, 0.3])
def test_correlated_causes_are_not_rejected(timing, mean_effect):
    rng = np.random.default_rng(0)
    X = panel(rng)
    y = X @ rng.normal(mean_effect, 0.4, 20) + rng.logistic(size=2000) > 1.5
    verdicts = CausalityDetector(timing=timing).fit(X, y).summary()["verdict"]
    assert (verdicts == "likely not a cause").mean() <= 0.05


@pytest.mark.parametrize("timing", [None, "before"])
def test_markers_of_a_hidden_cause_are_not_accepted(timing):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=3000)
    X = np.outer(hidden, rng.uniform(0.5, 1.2, 20)) + rng.normal(size=(3000, 20))
    y = 1.5 * hidden + rng.logistic(size=3000) > 1
    verdicts = CausalityDetector(timing=timing).fit(X, y).summary()["verdict"]
    assert "likely cause" not in set(verdicts)


def test_correlated_effects_are_not_accepted():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.25
    X = panel(rng) + np.outer(y, rng.normal(1, 0.6, 20))
    assert causal_scores(X, y).max() < 0.5


def three_causes(n=2000):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(n, 3))
    return rng, causes, causes.sum(axis=1) + rng.logistic(size=n) > 0.7


def test_causes_are_found_among_more_effects_than_a_window_holds():
    rng, causes, y = three_causes()
    effects = np.outer(y, rng.uniform(0.5, 1, 100)) + rng.normal(size=(2000, 100))
    verdicts = CausalityDetector().fit(np.hstack([causes, effects]), y).summary()["verdict"]
    assert set(verdicts.index[verdicts == "likely cause"]) == {"x0", "x1", "x2"}


def test_later_columns_do_not_crowd_out_the_causes():
    rng, causes, y = three_causes(1000)
    later = 2 * y[:, None] + rng.normal(size=(1000, MAX_COLUMNS + 10))
    timing = dict.fromkeys(range(3, 3 + later.shape[1]), "after")
    assert causal_scores(np.hstack([causes, later]), y, timing=timing)[:3].min() > 0.8


@pytest.mark.parametrize("again", [np.exp, lambda x: (1.8 * x + 32).round(1), np.negative])
def test_an_effect_written_down_twice_is_still_an_effect(again):
    rng, causes, y = three_causes()
    effect = y + rng.normal(size=2000)
    scores = causal_scores(np.column_stack([causes, effect, again(effect)]), y)
    assert scores[3] == pytest.approx(scores[4], abs=1e-12)
    assert scores[3] < 0.3


def test_a_near_duplicate_keeps_its_own_timing():
    _, causes, y = three_causes()
    X = np.column_stack([causes, np.exp(causes[:, 0])])
    scores = causal_scores(X, y, timing={0: "before", 3: "after"})
    assert scores[0] > 0.5
    assert scores[3] == 0


@pytest.mark.parametrize("coding", [(0, 1), (7, 2)])
def test_a_copy_of_the_label_is_undetermined_and_hides_nothing(coding):
    _, causes, y = three_causes()
    detector = CausalityDetector().fit(np.column_stack([causes, np.take(coding, y)]), y)
    assert detector.summary().loc["x3", "verdict"] == "undetermined"
    assert detector.get_support().tolist() == [True, True, True, False]


@pytest.mark.filterwarnings("error")
def test_a_table_of_nothing_but_the_label_is_undetermined():
    y = np.arange(100) < 30
    assert np.allclose(score_columns(y[:, None].astype(float), y, method="multivariate"), 0.5)


def test_many_causes_too_weak_to_show_are_undetermined():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 100))
    y = 0.15 * X.sum(axis=1) + rng.logistic(size=400) > 0
    assert "likely not a cause" not in set(CausalityDetector().fit(X, y).summary()["verdict"])


def test_a_remote_cause_is_found_through_the_cause_that_it_acts_on():
    rng = np.random.default_rng(0)
    rare, *others = rng.random((4, 3000)) < np.array([[0.01], [0.2], [0.2], [0.2]])
    exposure = noisy_or(rng, 3000, 0.05, rare, *others[:2])
    y = rng.random(3000) < 0.2 + 0.15 * exposure + 0.3 * others[2]
    X = np.column_stack([rare, *others, exposure, rng.random((3000, 20)) < 0.2])
    assert abs(np.corrcoef(rare, y)[0, 1]) < 0.03
    scores = causal_scores(X, y)
    assert scores[0] > 0.5 > scores[5:].max()


def test_nothing_causes_a_shuffled_label():
    X, y = disease(1000)
    rng = np.random.default_rng(0)
    X = np.column_stack([X, rng.poisson(0.1, (1000, 50))])
    assert max(causal_scores(X, rng.permutation(y)).max() for _ in range(5)) < 0.5


def test_no_dependence_is_sure_only_with_enough_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5000, 5)), rng.random(5000) < 0.4
    assert score_columns(X[:40], y[:40], method="multivariate")[1].min() > 0.25
    assert score_columns(X, y, method="multivariate")[1].max() < 0.05


def test_columns_beyond_the_limit_are_undetermined():
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.4
    X = y[:, None] + rng.normal(size=(300, MAX_COLUMNS + 20))
    scores, std = score_columns(X, y, method="multivariate")
    unread = std > 0.49
    assert unread.sum() == 20
    assert abs(scores[unread] - 0.5).max() < 0.02
    assert scores[~unread].mean() < 0.3


def test_pairwise_error_on_its_own_prior_is_the_papers():
    joint, causal = simulate_tables(np.random.default_rng(12345), 5000)
    wrong = (cause_probability(joint, np.full(5000, EXACT)) > 0.5) != causal
    assert wrong.mean() < 0.07
