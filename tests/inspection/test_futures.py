"""Candidate plans for one subject: the table and the picture."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_causal import ScheduleRegressor
from sklearn_causal.datasets import make_anaemia
from sklearn_causal.inspection import PlanDisplay, compare_plans

ASKED = {"subject": "p3", "outcome": "hb"}
PLANS = {"low": 25, "huge": 300, "high": 50}


@pytest.fixture(scope="module")
def fitted():
    data = make_anaemia(200, n_visits=3, confounding=0.3, missing=0, dropout=False, random_state=0)
    X, y = (table.rename(index="p{}".format) for table in (data.X, data.y))
    yield ScheduleRegressor(max_iter=60, n_estimators=2, random_state=0).fit(X, y), X, y
    plt.close("all")


def test_plans_are_ranked_in_the_direction_asked_and_the_unsupported_not_at_all(fitted):
    model, X, _ = fitted
    table = compare_plans(model, X, PLANS, **ASKED, greater_is_better=True)
    assert table.index.tolist() == ["high", "low", "huge"]
    assert table["supported"].tolist() == table["rank"].notna().tolist() == [True, True, False]
    assert table["probability_of_benefit"].gt(0.9).tolist() == [True, False, False]
    mean = model.predict(X.loc[["p3"]], treatment=50)[0, -1]
    assert table.loc["high", ["mean", "baseline", "visit"]].tolist() == [mean, "low", 3]
    assert table.loc["high", "time"] == X.loc["p3", "time@3"]
    lower = compare_plans(model, X, PLANS, **ASKED, greater_is_better=False, visit=2)
    assert lower.index.tolist() == ["low", "high", "huge"]
    assert 0 < lower.loc["high", "effect"] < table.loc["high", "effect"]
    assert lower.loc["high", "probability_of_benefit"] < 0.1


def test_none_is_the_subjects_own_schedule(fitted):
    model, X, _ = fitted
    table = compare_plans(model, X, [None, 50], **ASKED, greater_is_better=True)
    assert table.loc["as given", "mean"] == model.predict(X.loc[["p3"]])[0, -1]


def test_the_picture_has_the_doses_that_a_rule_would_give(fitted):
    model, X, y = fitted
    known = y[["crp@1", "hb@1"]][::-1]
    now = known.loc["p3", "hb@1"]
    plans = {"_$a$": {0: 10, X.loc["p3", "time@2"]: 30}, "rule": lambda n: 40 * (n["hb"] <= now)}
    display = PlanDisplay.from_estimator(model, X, plans, **ASKED, observed=known)
    doses, past = display.doses.set_index("plan"), display.doses["plan"].isna()
    assert_allclose(display.doses.loc[past, "dose"], X.loc["p3"].filter(like="treatment")[:3])
    assert doses.loc["_$a$", "dose"].tolist() == [10, 30]
    first, second = doses.loc["rule", "dose"]
    assert 0 < second < first == 40
    assert display.futures["visit"].tolist() == [2, 3, 2, 3]
    assert display.measured["value"].iloc[-1] == now
    labels = [text for text in display.ax_.get_legend().get_texts() if "$" in text.get_text()]
    assert [text.get_parse_math() for text in labels] == [False]
    assert display.ax_.lines[1].get_ydata()[-1] == now  # what was observed is drawn as history
    later = PlanDisplay.from_estimator(model, X, plans, **ASKED, observed=known, y=y)
    assert_allclose(later.ax_.lines[2].get_ydata(), y.loc["p3", ["hb@2", "hb@3"]].dropna())
    assert later.futures.equals(display.futures)
    display.figure_.canvas.draw()


def test_arms_are_drawn_by_their_share_of_futures(fitted):
    _, X, y = fitted
    X = X.assign(**{c: np.where(X[c] > 35, "$on", "off$") for c in X if "treatment" in c})
    model = ScheduleRegressor(max_iter=2, n_estimators=2, random_state=0).fit(X, y)
    axes = plt.subplots(2)[1]
    display = PlanDisplay.from_estimator(model, X, [["$on", "off$", "off$"]], **ASKED, ax=axes)
    assert display.doses.dropna(subset="plan")["share"].tolist() == [1, 0, 0, 0, 1, 1]
    assert [text.get_parse_math() for text in axes[1].get_yticklabels()] == [False, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"plans": {0: 0, 2: 20}}, "list of plans"),
        ({"greater_is_better": None}, "True or False"),
        ({"subject": 3}, "names 0 rows"),
        ({"outcome": None}, "outcome must be one of"),
        ({"visit": 9}, "still to come"),
    ],
)
def test_bad_input_is_named(fitted, change, message):
    with pytest.raises(ValueError, match=message):
        compare_plans(*fitted[:2], **{"plans": PLANS, "greater_is_better": True} | ASKED | change)


def test_a_finished_record_leaves_nothing_to_plan(fitted):
    model, X, y = fitted
    with pytest.raises(ValueError, match="left to plan for"):
        PlanDisplay.from_estimator(model, X, PLANS, **ASKED, observed=y)
