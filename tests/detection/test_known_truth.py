"""The shipped networks, on data whose graph is known and that their priors did not draw."""

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score

from sklearn_causal import causal_scores
from sklearn_causal.detection import score_columns
from sklearn_causal.detection._pairwise import EXACT, cause_probability
from sklearn_causal.detection._pool import MAX_COLUMNS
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
    assert scores[0] > 0.8
    assert scores[2] < 0.5


def test_timing_settles_what_the_data_cannot():
    # A chain through y fits equally well in either direction.
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.4
    X = y[:, None] ^ (rng.random((3000, 2)) < 0.25)
    assert causal_scores(X, y).max() < 0.8
    scores = causal_scores(X, y, timing={0: "before"})
    assert scores[0] > 0.6
    assert scores[1] < 0.4


def test_among_earlier_columns_a_cause_is_told_from_a_sibling():
    X, y = disease(5000)
    scores = causal_scores(X[:, [0, 1, 2, 3, 6]], y, timing="before")
    assert scores[:4].min() > 0.7
    assert scores[4] < 0.5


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


def test_columns_beyond_the_pool_are_undetermined():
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
