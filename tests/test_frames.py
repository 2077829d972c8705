"""Every library's columns are read as the same plain pandas columns."""

import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from sklearn_causal._tabular.frames import as_frame, text_labels, to_series

LONG = 2**53 + 1
NOON = datetime(2024, 3, 31, 12)
ZONED = pd.Series([NOON, None], dtype="M8[us]").dt.tz_localize("Europe/Paris")
COLUMNS = {
    "float32": (pa.array([0.1, None], pa.float32()), pd.Series([0.1, None], dtype="float32")),
    "integers": (pa.array([LONG, 1]), pd.Series([LONG, 1])),
    "integer gaps": (pa.array([LONG, None]), pd.Series([LONG, None], dtype="Int64")),
    "short gaps": (pa.array([1, None], pa.int8()), pd.Series([1, None], dtype="Int64")),
    "unsigned": (pa.array([2**63, None], pa.uint64()), pd.Series([2**63, None], dtype="UInt64")),
    "booleans": (pa.array([True, False]), pd.Series([True, False])),
    "boolean gaps": (pa.array([True, None]), pd.Series([True, None], dtype="boolean")),
    "decimals": (pa.array([Decimal("0.3"), None]), pd.Series([0.3, None])),
    "decimal ids": (
        pa.array([Decimal(LONG), None], pa.decimal128(38, 9)),
        pd.Series([LONG, None], dtype="Int64"),
    ),
    "text": (pa.array(["a", None, ""]), pd.Series(["a", np.nan, ""])),
    "string view": (pa.array(["a", None], pa.string_view()), pd.Series(["a", np.nan])),
    "dictionary": (
        pa.array(["1", None, "2"]).dictionary_encode(),
        pd.Series(["1", None, "2"], dtype="category"),
    ),
    "timestamps": (pa.array([NOON, None]), pd.Series([NOON, None], dtype="M8[us]")),
    "zoned": (pa.array(ZONED), ZONED),
    "durations": (pa.array([timedelta(1), None]), pd.Series([timedelta(1), None], dtype="m8[us]")),
}
LIBRARIES = pytest.mark.parametrize(
    "hold",
    [
        lambda array: array,
        lambda array: pa.chunked_array([array[:1], array[1:]]),
        lambda array: pd.Series(pd.arrays.ArrowExtensionArray(array)),
        pl.from_arrow,
    ],
    ids=["arrow", "chunks", "pandas", "polars"],
)


@LIBRARIES
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_gets_a_plain_dtype(kind, hold):
    array, expected = COLUMNS[kind]
    got = to_series(hold(array), "c")
    assert_series_equal(got.isna(), expected.isna().rename("c"))
    assert_series_equal(got.dropna(), expected.dropna().rename("c"), check_exact=True)


@LIBRARIES
def test_dates_and_empty_columns(hold):
    dates = to_series(hold(pa.array([date(2024, 3, 31), None])), "c")
    assert isinstance(dates.dtype, np.dtype)
    assert dates.tolist() == [pd.Timestamp("2024-03-31"), pd.NaT]
    assert to_series(hold(pa.nulls(2)), "c").dtype.kind == "f"
    for kind in (pa.null(), pa.string(), pa.int8(), pa.decimal128(5, 2)):
        assert to_series(hold(pa.nulls(2, kind)), "c").isna().tolist() == [True, True]


@LIBRARIES
@pytest.mark.parametrize("cells", [[[1], [2]], [{"a": 1}, {"a": 2}]])
def test_a_nested_column_is_refused_by_name(cells, hold):
    with pytest.raises(ValueError, match="'codes' has the nested dtype"):
        to_series(hold(pa.array(cells)), "codes")


def test_chunks_with_their_own_dictionaries_keep_labels_nulls_and_order():
    chunks = [
        pa.DictionaryArray.from_arrays(codes, labels, ordered=True)
        for codes, labels in [([0, None], ["drug"]), ([2, 0, 1], ["placebo", None, "drug"])]
    ]
    expected = pd.Categorical(["drug", None, "drug", "placebo", None], ["placebo", "drug"], True)
    assert_series_equal(to_series(pa.chunked_array(chunks), "c"), pd.Series(expected, name="c"))


@pytest.mark.parametrize("index", [pd.Index([7, 3], name="id"), pd.Index([7, 3, 4])[:2]])
def test_a_table_keeps_its_names_and_its_index(index):
    table = pd.DataFrame({"bp@7": np.float32([1.5, 2]), "arm": pd.Categorical([2, 1])}, index)
    arrow = pa.Table.from_pandas(table)
    for held in (arrow, arrow.to_batches()[0], arrow.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_frame_equal(as_frame(held), table, check_index_type=False)
        assert text_labels(held) == ["bp@7", "arm"]


def test_polars_is_read_without_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import polars as pl
from sklearn_causal._tabular.frames import as_frame
kinds = [pl.Int8, pl.Boolean, pl.Decimal(5, 2), pl.Date, pl.Datetime("us", "Asia/Tokyo"), pl.String]
columns = {str(kind): pl.Series([1, None]).cast(kind) for kind in kinds}
table = as_frame(pl.DataFrame(columns | {"c": pl.Series(["a", None], dtype=pl.Categorical)}))
assert table.isna().sum(axis=1).tolist() == [0, 7]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
