"""The time order is read from names, unless the user gives it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV

from sklearn_causal import CausalLassoClassifier, causal_scores, inspection
from sklearn_causal.preprocessing import count_codes

WORDS = {"b": "before", "a": "after", "?": "unknown"}
rng = np.random.default_rng(0)
VALUES = rng.normal(size=(200, 4))
Y = VALUES.sum(axis=1) > 0


def lasso(**options):
    return CausalLassoClassifier(penalty_weights=np.ones(4), **options)


@pytest.mark.parametrize(
    ("columns", "label", "timing", "expected"),
    [
        ("age bp@1 bp@2 bp@3", "ill@2", None, "?b?a"),
        ("age bp@-1 bp@0 time@1", "ill@2", None, "bbbb"),
        ("age bp@-1 bp@0 time@1", None, None, "bbb?"),
        ("age bp@-1 bp@0 bp@3", "ill", None, "?bb?"),
        ("age bp@-2 bp@-1 bp@0", "ill@-1", None, "?b?a"),
        ("age bp@1 bp@2 bp@3", None, None, "????"),
        ("age sex bp hr", "ill@2", None, "????"),
        ("age spo2@rest bp@0 hr@0", None, None, "b?bb"),
        ("age bp@1 bp@2 bp@3", "ill@2", {"age": "before", "bp@1": "unknown"}, "b??a"),
        ("age bp@1 bp@2 hr@3", None, {"bp@2": "after", "bp": "before"}, "?ba?"),
        ("bp bp@1 bp@2 hr@3", None, {"bp": "before"}, "b???"),
        ("age bp@1 bp@2 bp@3", "ill@2", "before", "bbbb"),
        ("age bp@1 bp@2 bp@3", "ill@2", "unknown", "????"),
    ],
)
def test_the_timing_that_is_used(columns, label, timing, expected):
    X = pd.DataFrame(VALUES, columns=columns.split())
    for y in (pd.Series(Y, name=label), pl.Series(label, Y)):
        assert lasso(timing=timing).fit(X, y).timing_.tolist() == [WORDS[c] for c in expected]


def test_a_later_visit_stays_out_in_searches_and_resamples():
    X = pd.DataFrame(VALUES, np.arange(200)[::-1], ["bp@0", "bp@1", "bp@2", "bp@3"])
    y = pd.Series(Y, X.index, name="ill@2")
    assert causal_scores(X, y, method=lambda X, y: np.ones(4)).tolist() == [1, 1, 1, 0]
    search = GridSearchCV(lasso(), {"standardize": [True]}, cv=2).fit(X, y)
    assert (search.best_estimator_.coef_[0] != 0).tolist() == [True, True, True, False]
    table = inspection.selection_stability(lasso(), X, y, n_resamples=3)
    assert table["frequency"].to_dict() == {"bp@0": 1, "bp@1": 1, "bp@2": 1, "bp@3": 0}


def test_codes_counted_in_a_window_are_before_the_label():
    events = pd.DataFrame({"id": range(200), "icd": np.resize(list("abcd"), 200), "day": -1})
    codes = count_codes(events, id="id", code="icd", time="day", index_time=0)
    assert lasso(timing=codes.timing).fit(codes.X, Y).timing_.tolist() == ["before"] * 4
    assert count_codes(events, id="id", code="icd").timing is None
