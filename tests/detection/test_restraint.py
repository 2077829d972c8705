"""Without time order, the detector says only what the table can show."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from joblib import Memory
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_causal import CausalityDetector, CausalLassoClassifier, causal_scores
from sklearn_causal._verdicts import score_table
from sklearn_causal.detection import _scores


def summary(X, y, **options):
    return CausalityDetector().fit(X, y, **options).summary()


def cohort(seed, n=600):
    """Four causes, four effects and four idle columns."""
    rng = np.random.default_rng(seed)
    X = np.tile(np.arange(4) < 2, 3) * rng.normal(size=(n, 12))
    X[:, 2:4], X[:, 10:] = rng.random((2, n, 2)) < 0.4
    y = X[:, :4].sum(axis=1) + rng.logistic(size=n) > 1.5
    X[:, 4:6] += y[:, None]
    X[:, 6:8] = rng.random((n, 2)) < 0.2 + 0.35 * y[:, None]
    return X, y, rng


@pytest.mark.parametrize("column", [np.exp, np.sign, lambda x: np.round(3 * np.tanh(x))])
def test_a_single_column_gets_no_verdict(column):
    x = np.random.default_rng(0).normal(size=(5000, 2))
    (row,) = summary(column(x[:, :1]), x.sum(axis=1) > 0).itertuples()
    assert (row.verdict, row.network_trust) == ("undetermined", 0)
    assert 0.4 < row.causal_score < 0.5
    assert "direction" in row.evidence


def test_close_correlates_get_no_verdict_however_sure_the_network_is():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(3000, 1))
    X = hidden + 0.7 * rng.normal(size=(3000, 12))
    table = summary(X, 2 * hidden[:, 0] + 0.4 * X[:, 0] + rng.logistic(size=3000) > 0)
    assert table["network_score"].min() < 0.2
    assert table["causal_score"].between(0.4, 0.6).all()


@pytest.mark.parametrize("encode", [pd.get_dummies, lambda table: table])
def test_an_idle_category_is_not_selected(encode):
    X, y, rng = cohort(0, 2000)
    idle = encode(pd.DataFrame({"month": rng.integers(12, size=2000)}).map("month {}".format))
    table = summary(pd.DataFrame(X[:, :8]).add_prefix("x").join(idle), y)
    assert table.loc[idle.columns, "causal_score"].max() < 0.3


@pytest.mark.parametrize("encode", [pd.get_dummies, lambda table: table])
def test_a_category_that_the_label_sets_is_not_a_cause(encode):
    X, y, rng = cohort(0, 3000)
    ward = np.where(
        y, rng.choice(5, 3000, p=[0.1, 0.1, 0.1, 0.35, 0.35]), rng.integers(4, size=3000)
    )
    ward = encode(pd.DataFrame({"ward": ward}).map("ward {}".format))
    table = summary(pd.DataFrame(X[:, :4]).add_prefix("x").join(ward), y)
    assert table.loc[ward.columns, "causal_score"].max() < 0.5 < table["causal_score"].iloc[3]


def test_a_category_that_sets_the_label_is_a_cause_whatever_its_levels_are_called():
    X, _, rng = cohort(0, 3000)
    job = rng.integers(6, size=3000)
    y = X[:, :2].sum(axis=1) + np.array([1, -1, 0, 0, -1, 1])[job] + rng.logistic(size=3000) > 0
    table = pd.DataFrame(X[:, :2], columns=["a", "b"])
    scores = [causal_scores(table.assign(job=np.array([*n])[job]), y) for n in ("uvwxyz", "zxuwyv")]
    assert_allclose(*scores)
    assert scores[0][2] > 0.8


@pytest.mark.parametrize("n_classes", [3, 6])
def test_more_classes_do_not_turn_effects_into_causes(n_classes):
    rng = np.random.default_rng(10)
    causes = rng.normal(size=(3000, 4))
    y = np.argmax(causes @ rng.normal(size=(4, n_classes)) + rng.gumbel(size=(3000, n_classes)), 1)
    effects = rng.normal(size=(n_classes, 4))[y] + rng.normal(size=(3000, 4))
    scores = causal_scores(np.c_[causes, effects], y)
    assert scores[4:].max() < min(scores[:4].min(), 0.4)
    assert scores[:4].mean() > 0.5


def test_survey_weights_do_not_turn_causes_into_effects():
    X, y, rng = cohort(0, 2000)
    weight = rng.lognormal(size=2000)
    scores = causal_scores(X, y, sample_weight=weight)
    assert scores[4:].max() < 0.5 < scores[:4].min()
    assert_allclose(causal_scores(X, y, sample_weight=1e4 * weight), scores, atol=1e-6)


def test_a_table_stacked_on_itself_has_the_same_scores():
    X, y, _ = cohort(0)
    assert_allclose(
        causal_scores(np.tile(X, (5, 1)), np.tile(y, 5)), causal_scores(X, y), atol=1e-6
    )


def test_a_patients_visits_are_not_further_patients():
    X, y, rng = cohort(0, 1500)
    patient = np.repeat(np.arange(1500), 8)
    visits = X[patient] + 0.3 * rng.normal(size=(12_000, 12)) * (np.arange(12) % 4 < 2)
    scores = causal_scores(visits, y[patient], groups=patient)
    as_if_independent = causal_scores(visits, y[patient])
    assert as_if_independent[:4].mean() < 0.5 < 0.7 < scores[:4].mean()
    assert scores[4:].max() < 0.2
    rows = rng.permutation(12_000)
    shuffled = causal_scores(visits[rows], y[patient][rows], groups=-patient[rows])
    assert_allclose(shuffled, scores, atol=1e-6)


def test_a_cached_detector_runs_once_and_gives_the_same_model(tmp_path, monkeypatch):
    X, y, _ = cohort(0, 200)
    plain = CausalLassoClassifier(timing="before").fit(X, y)
    as_function = Memory(tmp_path, verbose=0).cache(causal_scores)
    assert_array_equal(
        CausalLassoClassifier(timing="before", detector=as_function).fit(X, y).coef_, plain.coef_
    )
    cached = CausalLassoClassifier(timing="before", memory=str(tmp_path))
    cached.fit(X, y)
    monkeypatch.setattr(_scores, "hear", None)
    pd.testing.assert_frame_equal(cached.fit(X, y).summary(), plain.summary())
    with pytest.raises(TypeError):  # other timing is other work
        cached.set_params(timing=None).fit(X, y)


def test_differences_between_patients_do_not_hide_a_cause_within_them():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(300), 20)
    X = np.c_[rng.normal(size=6000), rng.normal(size=300)[patient]]
    y = 5 * rng.normal(size=300)[patient] + 0.3 * X[:, 0] + rng.normal(size=6000)
    dose, idle = causal_scores(X, y, groups=patient)
    assert dose > 0.4 > 0.2 > idle


@pytest.mark.parametrize("copy", [lambda y: 2 * y, lambda y: y < -1, lambda y: y // 3])
def test_a_copy_of_an_amount_is_undetermined_and_hides_nothing(copy):
    X, _, rng = cohort(0, 2000)
    y = X[:, :4].sum(axis=1) + rng.normal(size=2000)
    scores = causal_scores(np.c_[X[:, :4], copy(y)], y)
    assert scores[4] == pytest.approx(0.5)
    assert scores[:4].min() > 0.8


def test_an_effect_is_rejected_only_if_it_goes_with_a_plain_root_cause():
    X, y, _ = cohort(0, 5000)
    assert causal_scores(X[:, :8], y)[4:].max() < 0.15
    table = summary(X[:, 4:], y).loc[["x0", "x1", "x2", "x3"]]
    assert table["network_score"].min() < 0.05
    assert table["causal_score"].min() > 0.2


def test_the_network_alone_rejects_nothing_even_where_it_is_trusted():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.3
    signs = rng.random((4000, 20)) < 0.05 + 0.5 * y[:, None]
    table = summary(signs, y)
    assert table["causal_score"].min() < 0.1
    assert set(table["verdict"]) == {"undetermined"}


def test_an_effect_is_rejected_if_its_other_cause_is_unrelated_to_the_label():
    rng = np.random.default_rng(0)
    y, others = rng.random(4000) < 0.5, rng.normal(size=(4000, 3))
    effect = 2 * y + others.sum(axis=1) + 0.5 * rng.normal(size=4000)
    row = summary(np.c_[effect, others], y).loc["x0"]
    assert row["verdict"] == "likely not a cause"
    assert "test of independence" in row["evidence"]


@pytest.mark.parametrize(
    "bound", [{"return_std": True}, {"n_jobs": 1}, {"feature_names": list("abcdefghijkl")}]
)
def test_a_partial_of_the_detector_keeps_the_timing_and_deviations(bound):
    X, y, _ = cohort(0, 300)
    plain, wrapped = (
        CausalityDetector(method, timing="before").fit(X, y)
        for method in ("multivariate", partial(causal_scores, **bound))
    )
    assert_allclose(wrapped.scores_, plain.scores_, atol=1e-6)
    assert_allclose(wrapped.scores_std_, plain.scores_std_, atol=1e-6)


def test_a_callable_is_given_what_it_names_unless_that_is_bound():
    (X, y, _), seen = cohort(0, 100), []

    def detector(X, y, groups=None, timing=None, sample_weight=None):
        seen.append((timing, len(set(groups)), sample_weight[0]))
        return np.zeros(2)

    known = {"timing": {1: "before"}, "groups": np.arange(100) // 2, "sample_weight": range(100)}
    for method in detector, partial(detector, timing="mine"):
        causal_scores(X[:, :2], y, method=method, **known)
    assert seen == [({0: "unknown", 1: "before"}, 50, 0), ("mine", 50, 0)]


def test_a_cause_that_a_confounder_masks_is_not_rejected():
    rng = np.random.default_rng(0)
    severity = rng.normal(size=20_000)
    dose = severity + rng.normal(size=20_000)
    (row,) = summary(
        dose[:, None], 2 * severity - dose + rng.logistic(size=20_000) > 0
    ).itertuples()
    assert row.causal_score < 0.03 and row.causal_score_std < 0.05
    assert row.verdict == "undetermined"


def test_a_backed_rejection_needs_a_very_low_score():
    evidence = {"p_value": 1e-6, "timing": 0, "backing": 1, "direct": np.nan}
    evidence = {name: np.full(2, value) for name, value in evidence.items()}
    found = score_table(np.array([0.01, 0.07]), np.zeros(2), evidence=evidence)
    assert list(found["verdict"]) == ["likely not a cause", "undetermined"]


LATER = {
    "event": lambda X, y, rng: rng.random(len(y)) < 0.25 + 0.3 * y,
    "also moved by a cause": lambda X, y, rng: 0.7 * y + 0.5 * X[:, 0] + rng.normal(size=len(y)),
    "whose ties to a cause cancel": lambda X, y, rng: (
        0.7 * y - 0.08 * X[:, 0] + rng.normal(size=len(y))
    ),
    "forecast": lambda X, y, rng: X[:, :4].sum(axis=1) + 0.4 * rng.normal(size=len(y)),
}


@pytest.mark.parametrize(("kind", "n"), list(zip(LATER, (600, 600, 1500, 3000), strict=True)))
def test_a_later_column_is_seldom_called_a_cause_and_the_causes_still_are(kind, n):
    called = []
    for rng in map(np.random.default_rng, range(20)):
        X = rng.normal(size=(n, 6))
        X[:, 1:3] = 2 * (X[:, 1:3] > 0)
        y = 0.5 * X[:, :4].sum(axis=1) + 1.5 * rng.normal(size=n) > 1.7
        table = summary(np.column_stack([X, LATER[kind](X, y, rng)]), y).sort_index()
        called.append(table["verdict"] == "likely cause")
    share = np.mean(called, axis=0)
    assert share[-1] <= 0.1
    assert share[1:4].mean() > 0.3  # the first cause may be tied to the later column


def test_nor_is_a_later_event_among_many_flags():
    for rng in map(np.random.default_rng, range(15)):
        X = 1.0 * (rng.random((1500, 24)) < 0.4)
        y = 0.8 * X[:, :4].sum(axis=1) + rng.logistic(size=1500) > 1.5
        assert causal_scores(np.c_[X, rng.random(1500) < 0.25 + 0.2 * y], y)[-1] < 0.8
