"""One column of pandas, polars or Arrow, in the plain pandas dtype that holds its values."""

from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import get_pyarrow, is_into_series

from .cells import decode


class NestedColumnError(ValueError):
    """A column has lists or records in its cells."""

    def __init__(self, name: Any, dtype: Any) -> None:
        super().__init__(name, dtype)

    def __str__(self) -> str:
        return (
            f"The column {self.args[0]!r} has the nested dtype {self.args[1]}. Give each of its "
            "values a column or a row of its own, or drop it."
        )


def is_arrow_column(values: Any) -> bool:
    """Tell whether this is a column of pyarrow."""
    pa = get_pyarrow()
    return pa is not None and isinstance(values, pa.Array | pa.ChunkedArray)


def is_arrow_backed(dtype: Any) -> bool:
    """Tell whether a pandas dtype, or that of its categories, is one of Arrow's."""
    inner = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    return isinstance(inner, pd.ArrowDtype)


def plain_column(values: Any, name: Any) -> pd.Series:
    """Return a column or a list as a Series without row labels. ``name`` is for messages."""
    if is_arrow_column(values):
        return _from_arrow(values, name)
    if is_into_series(values) and not isinstance(values, pd.Series):
        return _from_polars(nw.from_native(values, series_only=True), name)
    column = pd.Series(values).reset_index(drop=True)
    if not is_arrow_backed(column.dtype):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.rename_categories(pd.Index(plain_column(column.cat.categories, name)))
    return _from_arrow(get_pyarrow().array(column), name)


def _from_arrow(column: Any, name: Any) -> pd.Series:
    pa = get_pyarrow()
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return _from_dictionary(column, name)
    if types.is_run_end_encoded(kind):
        return _from_arrow(pa.array(column.to_pylist(), kind.value_type), name)
    if types.is_nested(kind):
        raise NestedColumnError(name, kind)
    if types.is_null(kind):
        return pd.Series(np.full(len(column), np.nan))
    if types.is_decimal(kind):
        return _from_decimals(column.cast(pa.string()).to_pandas(), kind.scale)
    if types.is_float16(kind):  # pandas cannot group by half floats
        return column.to_pandas().astype(np.float32)
    if kind == "string_view":
        column = column.cast(pa.large_string())
    nullable: Any = None
    if column.null_count and types.is_boolean(kind):
        nullable = pd.BooleanDtype()
    elif column.null_count and types.is_integer(kind):  # floats would merge long ids
        nullable = pd.UInt64Dtype() if types.is_uint64(kind) else pd.Int64Dtype()
    return column.to_pandas(date_as_object=False, types_mapper={kind: nullable}.get)


def _from_dictionary(column: Any, name: Any) -> pd.Series:
    """Join the chunks' dictionaries, which may differ, repeat a label or hold a null."""
    chunks = column.chunks or [column.combine_chunks()]
    labels = [_from_arrow(chunk.dictionary, name) for chunk in chunks]
    longest_first = pd.concat(sorted(labels, key=len, reverse=True))
    categories = pd.Index(longest_first.dropna().drop_duplicates().tolist())
    places = [categories.get_indexer(pd.Index(own.tolist())) for own in labels]
    codes = [
        decode(own, chunk.indices.cast("int64").fill_null(-1).to_numpy(), -1)
        for own, chunk in zip(places, chunks, strict=True)
    ]
    ordered = column.type.ordered and all((np.diff(own[own >= 0]) > 0).all() for own in places)
    return pd.Series(pd.Categorical.from_codes(np.concatenate(codes), categories, ordered))


def _from_polars(column: Any, name: Any) -> pd.Series:
    """Convert by way of NumPy, since polars' own conversion needs pyarrow."""
    dtype, gaps = column.dtype, column.null_count()
    if dtype.is_nested():
        raise NestedColumnError(name, dtype)
    if dtype in (nw.Categorical, nw.Enum):
        # An Enum is not taken as ordered: its labels are as often listed by alphabet as by rank.
        return _from_polars(column.cast(nw.String), name).astype("category")
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        text = _from_polars(column.cast(nw.String), name)
        return _from_decimals(text, getattr(dtype, "scale", 0))
    if dtype == nw.String:  # for speed, make a Python string of each distinct value only
        spellings = column.drop_nulls().unique().to_list()
        codes = np.full(len(column), -1)
        if spellings:
            numbers = list(range(len(spellings)))
            found = column.replace_strict(spellings, numbers, return_dtype=nw.Int32)
            codes = found.fill_null(-1).to_numpy()
        return pd.Series(pd.Series(spellings).array.take(codes, allow_fill=True))
    if gaps and dtype.is_integer():  # floats would merge long ids
        integers = column.fill_null(0).to_numpy().astype("u8" if dtype == nw.UInt64 else "i8")
        return pd.Series(pd.arrays.IntegerArray(integers, column.is_null().to_numpy().copy()))
    if gaps and dtype == nw.Boolean:
        return pd.Series(column.to_numpy(), dtype="boolean")
    if zone := getattr(dtype, "time_zone", None):
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return pd.Series(utc.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    series = pd.Series(column.to_numpy())
    return series.astype(np.float32) if series.dtype == np.float16 else series


def _from_decimals(text: pd.Series, scale: int) -> pd.Series:
    """Read decimals as floats, but whole numbers exactly: databases keep ids in them."""
    numbers = text.astype(np.float64)
    if not (numbers.abs() >= 2**53).any():
        whole = "Int64" if numbers.hasnans else "int64"
        # Older versions of narwhals do not report the scale, so the values are checked too.
        return numbers if scale > 0 or (numbers % 1 > 0).any() else numbers.astype(whole)
    codes, spellings = pd.factorize(text)
    exact = [Decimal(spelling) for spelling in spellings]
    if any(value != int(value) for value in exact):
        return numbers
    fits = all(abs(value) < 2**63 for value in exact)
    integers = pd.array([int(value) for value in exact], dtype="Int64" if fits else object)
    return pd.Series(integers.take(codes, allow_fill=True))
