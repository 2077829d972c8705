"""Between the doses or the visits seen, a forecast is tame and its uncertainty honest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_causal import inspection
from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.trajectories._gaps import bridge, distance, find_gaps, unseen_variance

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")


def covers(table, truth):
    return ((table["lower"] < truth) & (truth < table["upper"])).all()


def dose_study(doses, response):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=len(doses)), "treatment": doses})
    return X, X["age"] + response(doses) + rng.normal(0, 0.5, len(doses))


def test_a_dose_between_those_seen(quick):
    X, y = dose_study(np.resize([0, 2, 4, 60], 300), lambda dose: 8 * dose / (dose + 2))
    quick.fit(X, y)
    at = {
        dose: inspection.treatment_effects(quick, X[:20], treatment=dose, baseline=0)
        for dose in (1, 4, 10, 32, 60)
    }
    assert all(covers(table, 8 * dose / (dose + 2)) for dose, table in at.items())
    assert_allclose(at[32]["effect"], (at[4]["effect"] + at[60]["effect"]) / 2)
    assert [table["supported"].all() for table in at.values()] == [True, True, True, False, True]
    assert max(at[4]["std"].max(), at[60]["std"].max()) < 0.6
    mixed = quick.predict(X[:3], treatment=[4, 32, 1])
    alone = [quick.predict(X[k : k + 1], treatment=dose)[0] for k, dose in enumerate([4, 32, 1])]
    assert_allclose(mixed, alone)


def test_a_response_that_saturates_early_is_followed(quick):
    doses = np.random.default_rng(1).uniform(0, 100, 1000)
    X, y = dose_study(doses, lambda dose: 6 * dose / (dose + 3))
    table = inspection.treatment_effects(quick.fit(X, y), X[:20], treatment=12, baseline=3)
    assert table["effect"].mean() == pytest.approx(1.8, abs=0.25)


def test_a_middle_dose_that_men_never_had_is_unsupported_for_them(quick):
    male = np.arange(300) < 150
    X, y = dose_study(np.where(male, np.resize([0, 20], 300), np.resize([0, 10, 20], 300)), np.sqrt)
    X["male"] = male
    assert (quick.fit(X, y).predict_propensity(X, treatment=10)[1] == ~male).all()


def time_study(times, effect, n=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=n), "treatment": rng.random(n) < 0.5})
    y = X[["age"]].to_numpy() + X[["treatment"]].to_numpy() * effect(np.array(times))
    return X, pd.DataFrame(y + rng.normal(0, 0.3, y.shape), columns=[f"y@{t}" for t in times])


@pytest.mark.parametrize(
    ("times", "effect"),
    [
        ([1, 2, 4, 100], lambda t: 0.4 * t * np.exp(-t / 25)),
        ([1, 2, 4, 100], lambda t: t / 25),
        ([7, 100], lambda t: 3 * np.exp(-t / 20)),
    ],
    ids=["hump", "line", "fading"],
)
def test_a_time_between_distant_visits(quick, times, effect):
    X, y = time_study(times, effect)
    table = inspection.treatment_effects(quick.fit(X, y), X[:20], times=[15, 50, 100])
    assert covers(table, effect(table["time"]))
    assert (table["supported"] == (table["time"] != 50)).all()
    assert table.loc[table["time"] == 100, "std"].max() < 0.4
    ends = quick.predict_effect(X[:20], times=times[-2:]).mean(0)
    middle = table.loc[table["time"] == 50, "effect"].mean()
    assert middle == pytest.approx(np.interp(50, times[-2:], ends), abs=0.1)
    advice = inspection.recommend_treatment(quick, X[:20], time=50, greater_is_better=True)
    assert (advice["decision"] == "defer").all()


def test_evenly_spaced_visits_stay_sure_in_between(quick):
    X, y = time_study([1, 2, 3, 4, 5, 6], np.sqrt)
    table = inspection.treatment_effects(quick.fit(X, y), X[:20], times=[3.5])
    assert table["supported"].all() and table["std"].max() < 0.25


def test_visits_that_one_arm_skipped_are_a_gap_for_that_arm(quick):
    X, y = time_study([1, 2, 3, 4, 5, 6], np.sqrt)
    y.iloc[X["treatment"].to_numpy(), 1:5] = np.nan
    quick.fit(X, y)
    supported = [quick.predict_propensity(X, treatment=arm, times=[3])[1] for arm in (True, False)]
    assert not supported[0].any() and supported[1].all()


def hump(t):
    return 3 * np.exp(-(((t - 3.3) / 1.3) ** 2))


def test_a_spike_beside_the_one_visit_that_an_arm_skipped_is_unsupported(quick):
    X, y = time_study([1, 2, 3, 4, 5, 6], lambda t: 3 * np.exp(-(((t - 3.4) / 0.45) ** 2)))
    y.loc[X["treatment"], "y@3"] = np.nan
    table = inspection.treatment_effects(quick.fit(X, y), X[:20], times=np.arange(4, 25) / 4)
    assert (table["supported"] == ((table["time"] <= 2) | (table["time"] >= 4))).all()


def test_a_peak_at_the_one_visit_that_an_arm_skipped_is_covered(quick):
    X, y = time_study([1, 2, 3, 4, 5, 6], hump)
    y.loc[X["treatment"], "y@3"] = np.nan
    table = inspection.treatment_effects(quick.fit(X, y), X[:20], times=[2.5, 3, 3.5])
    assert covers(table, hump(table["time"]))


def test_a_peak_at_two_visits_that_both_arms_skipped_is_covered(quick):
    X, y = time_study([1, 2, 5, 6], hump)
    table = inspection.treatment_effects(quick.fit(X, y), X[:20], times=[3, 3.5, 4])
    assert covers(table, hump(table["time"])) and not table["supported"].any()


@pytest.mark.parametrize("width", [0.7, 0.6])
def test_a_course_that_turns_faster_than_even_visits_is_unsure_between_them(quick, width):
    def peak(t):
        return 3 * np.exp(-(((t - 3.5) / width) ** 2))

    X, y = time_study([1, 2, 3, 4, 5, 6], peak)
    table = inspection.treatment_effects(quick.fit(X, y), X[:20], times=[2.5, 3, 3.5, 4.5])
    assert covers(table, peak(table["time"]))
    assert table.loc[table["time"] == 3, "std"].max() < 0.15


def test_a_narrow_peak_gets_the_knots_that_it_needs_and_a_smooth_course_does_not(quick):
    visits = np.arange(1, 13)
    X, y = time_study(visits, lambda t: 3.0 * (t == 4), n=60)
    assert_allclose(quick.fit(X, y).predict_effect(X).mean(0), 3 * (visits == 4), atol=0.4)
    assert len(quick.fit(*time_study(visits, np.sqrt, n=60))._model_.latent.grid.knots) == 6


@pytest.mark.parametrize("both", [False, True], ids=["one arm", "both arms"])
def test_a_hump_among_skipped_visits_is_covered_or_unsupported(quick, both):
    X, y = time_study([1, 2, 3, 4, 5, 6], hump)
    y.iloc[X["treatment"].to_numpy() | both, 1:5] = np.nan
    table = inspection.treatment_effects(quick.fit(X, y), X[:20], times=np.arange(4, 25) / 4)
    reach = 0.75 if both else 0
    assert (table["supported"] == (abs(table["time"] - 3.5) >= 2.5 - reach)).all()
    supported = table[table["supported"]]
    assert covers(supported, hump(supported["time"]))
    assert table.loc[table["time"].isin([1, 6]), "std"].max() < 0.15
    with pytest.warns(OverlapWarning, match="near the time 3"):
        quick.predict_effect(X, times=[1, 3])


@pytest.mark.parametrize(("n_visits", "supported"), [(12, False), (24, True)])
def test_a_steady_effect_holds_at_a_visit_that_one_arm_skipped(quick, n_visits, supported):
    X, y = time_study(np.arange(1, n_visits + 1), lambda t: np.full(len(t), 5.0))
    y.loc[X["treatment"], "y@3"] = np.nan
    table = inspection.treatment_effects(quick.fit(X, y), X[:20], times=[3])
    assert covers(table, 5)
    # The networks learn the difference from this mean, which must not dip at the skipped visit.
    assert np.ptp(quick._model_.outcomes.scale.mean) < 0.3
    assert (table["supported"] == supported).all()


def test_the_unseen_variance_is_that_of_a_curve_whose_slope_is_a_random_walk():
    gaps, at = find_gaps(np.repeat([0.0, 0.8], 5), 1), np.linspace(0, 0.8, 201)
    curves = np.random.default_rng(0).normal(size=(5000, 201)).cumsum(1).cumsum(1)
    off_the_line = curves - curves[:, :1] - at / 0.8 * (curves[:, -1:] - curves[:, :1])
    expected = 0.8**3 * off_the_line.var(0) / off_the_line[:, 100].var()
    assert_allclose(unseen_variance(gaps, at)[10:-10], expected[10:-10], rtol=0.1)


def test_a_stray_value_does_not_close_a_gap_and_even_values_have_none():
    rng = np.random.default_rng(0)
    gaps = find_gaps(np.r_[rng.uniform(0, 10, 200), 50, rng.uniform(90, 100, 200)], 100)
    assert_allclose(distance(gaps, np.array([5.0, 50, 95])), [0, 0.4, 0], atol=0.01)
    assert not find_gaps(rng.uniform(0, 100, 400), 100).edges.size


def test_a_straight_line_crosses_a_gap_without_error():
    over = bridge(find_gaps(np.repeat([0.0, 1, 9, 10], 5), 10), np.array([3.0]))
    assert_allclose(np.sum(over.straight * (2 * over.at + 1)), 7)
    assert_allclose(np.sum(over.bends * (2 * over.at + 1), axis=-1), 0, atol=1e-12)
    assert np.abs(np.sum(over.bends * np.minimum(over.at, 1))) > 1
