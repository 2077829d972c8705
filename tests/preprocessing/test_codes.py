from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

from sklearn_causal.preprocessing import count_codes

pytestmark = pytest.mark.filterwarnings("error")

EVENTS = pd.DataFrame(
    {
        "id": [1, 1, 1, 2, 2, 2],
        "icd": ["0389", "0389", "428", "389", "V27", "0389"],
        "day": [-30, -5, 0, -1, -31, -2],
    }
)
ARGS = {"id": "id", "code": "icd", "time": "day", "index_time": 0}
ORIGIN = pd.Timestamp("2024-03-01")
DATED = EVENTS.assign(day=ORIGIN + pd.to_timedelta(EVENTS["day"], "D"))


def cells(codes):
    X = codes.X.tocoo()
    keys = zip(codes.subjects[X.row], codes.feature_names[X.col], strict=True)
    return dict(zip(keys, X.data, strict=True))


@given(
    st.lists(st.tuples(st.integers(0, 4), st.sampled_from(["01", "1", "V2"]), st.integers(-5, 5))),
    st.lists(st.integers(-3, 3), min_size=4, max_size=4),
    st.integers(1, 6),
    st.permutations(range(4)),
)
def test_counts_match_the_definition(rows, index, lookback, subjects):
    rows = [(0, "1", index[0] - 1), *rows]
    expected = Counter(
        (s, code) for s, code, t in set(rows) if s < 4 and index[s] - lookback <= t < index[s]
    )
    events = pd.DataFrame(rows, columns=["id", "icd", "day"])
    options = ARGS | {"index_time": pd.Series(index), "lookback": lookback, "subjects": subjects}
    codes = count_codes(events, **options)
    assert cells(codes) == expected and list(codes.subjects) == subjects
    assert list(codes.feature_names) == sorted({code for _, code in expected})


@pytest.mark.parametrize(
    ("events", "options"),
    [
        (EVENTS, {}),
        (pd.concat([EVENTS[::-1], EVENTS]).convert_dtypes(), {}),
        (EVENTS.reindex(range(9)).astype({"icd": "category"}), {}),
        (EVENTS.astype(str).map(" {} ".format), {}),
        (pl.from_pandas(EVENTS), {"subjects": pl.Series([2, 3, 1])}),
        (EVENTS.assign(end=0), {"index_time": "end", "subjects": [2, 1]}),
        (EVENTS, {"index_time": {2: 0, 3: 0, 1: 0}, "subjects": None}),
        (DATED, {"index_time": "2024-03-01", "lookback": "30D"}),
        # The outcome's own code is dated at midnight, before the hour of the diagnosis.
        (DATED, {"index_time": ORIGIN + pd.Timedelta(14, "h")}),
    ],
)
def test_variants_give_the_same_counts(events, options):
    codes = count_codes(events, **ARGS | {"lookback": 30, "subjects": [2, 3, 1]} | options)
    assert cells(codes) == {(1, "0389"): 2, (2, "0389"): 1, (2, "389"): 1}


def test_rare_codes_are_filtered_by_subjects_and_a_vocabulary_is_reused():
    assert list(count_codes(EVENTS, **ARGS, min_subjects=2).feature_names) == ["0389"]
    with pytest.warns(UserWarning, match="1 code.*vocabulary lacks, such as '389'"):
        codes = count_codes(EVENTS, **ARGS, vocabulary=["V27", "E11", "0389"])
    assert_array_equal(codes.X.toarray(), [[0, 0, 2], [1, 0, 1]])
    nothing = count_codes(EVENTS[:0], **ARGS, subjects=[5], vocabulary=["V27", "E11"])
    assert_array_equal(nothing.X.toarray(), [[0, 0]])


def test_letter_case_matters_only_on_request():
    events = pd.concat([EVENTS, pd.DataFrame({"id": [1], "icd": "v27", "day": -3})])
    with pytest.warns(UserWarning, match="'v27' into 'V27'"):
        assert cells(count_codes(events, **ARGS))[1, "V27"] == 1
    assert cells(count_codes(events, **ARGS, case_sensitive=True))[1, "v27"] == 1


def test_without_times_distinct_rows_count_in_several_columns():
    stays = pd.DataFrame({"id": 1, "stay": [1, 2, 2], "a": "x", "b": [" ", "y", "y"]})
    with pytest.warns(UserWarning, match="1 row.*repeat"):
        assert cells(count_codes(stays, id="id", code=["a", "b"])) == {(1, "x"): 2, (1, "y"): 1}


def test_events_without_a_time_or_a_subject_are_reported():
    with pytest.warns(UserWarning, match="2 event.*without a time"):
        count_codes(EVENTS.assign(day=EVENTS["day"].mask(EVENTS.index < 2)), **ARGS)
    with pytest.warns(UserWarning, match="No event belongs"):
        count_codes(EVENTS, **ARGS, subjects=[3], vocabulary=["V27"])
    with pytest.raises(ValueError, match=r"such as '1', have another form.*'P1'"):
        count_codes(EVENTS, **ARGS, subjects=["P1"], vocabulary=["V27"])


def test_controls_are_dated_like_cases_so_that_windows_tell_nothing():
    rng = np.random.default_rng(0)
    entry, onset = rng.uniform(0, 2, 4000), rng.exponential(15, 4000)
    end = entry + rng.uniform(0, 10, 4000)
    is_case = (entry < onset) & (onset < end)
    events = pd.DataFrame({"id": np.arange(4000).repeat(12), "day": np.tile(np.arange(12), 4000)})
    options = ARGS | {"index_time": pd.Series(onset)[is_case], "subjects": range(4000)}
    options |= {"observed_from": pd.Series(entry), "observed_until": pd.Series(end)}
    with pytest.warns(UserWarning, match="not matched to a case's index time"):
        codes = count_codes(events.assign(icd="check-up"), **options)
        again = count_codes(events.assign(icd="x"), **options | {"subjects": range(4000)[::-1]})
    kept, index = codes.subjects, codes.index_time
    assert len(kept) > 3600 and again.index_time.sort_index().equals(index)
    assert index.isin(onset[is_case]).all() and index.between(entry[kept], end[kept]).all()
    assert roc_auc_score(is_case[kept], codes.X.sum(axis=1)) == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (EVENTS, {"index_time": None}, "both time and index_time"),
        (EVENTS, {"time": None}, "both time and index_time"),
        (EVENTS, {"index_time": {1: 0, 2: None}}, "subject 2.*observed_until"),
        (EVENTS, {"index_time": {1: 0}}, "subject 2.*observed_until"),
        (EVENTS, {"index_time": {1: 0}, "observed_until": {2: None}}, "no time for subject 2"),
        (EVENTS, {"index_time": [0, 0]}, "Series or dict by subject"),
        (EVENTS, {"index_time": pd.Series(0, [1, 1, 2])}, "subject 1 more than once"),
        (EVENTS, {"index_time": "day"}, "'day' changes within a subject"),
        (EVENTS, {"index_time": -99}, "No code occurs"),
        (EVENTS, {"subjects": [1, 1]}, "subject 1 more than once"),
        (EVENTS, {"subjects": ["001", "2"]}, "leading zeros"),
        (EVENTS, {"vocabulary": ["a", "a"]}, "no code twice"),
        (EVENTS.assign(icd=250.1), {}, "'icd' was read as numbers, such as 250.1"),
        (EVENTS.assign(icd=389), {"vocabulary": ["0389"]}, "may be the vocabulary's '0389'"),
        (DATED, {}, "'day' holds dates"),
    ],
)
def test_errors_name_the_cause(events, options, message):
    with pytest.raises(ValueError, match=message):
        count_codes(events, **ARGS | options)
