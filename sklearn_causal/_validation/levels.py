"""Columns of text or categories, read as the numbers of their levels."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from .._parts import part
from .._tabular.cells import (
    as_text,
    decode,
    distinct_text,
    fold,
    levels_of,
    looks_numeric,
    read_labels,
    read_numbers,
)
from .._tabular.frames import refuse_times, to_pandas
from .._tabular.numeric import is_numeric_polars
from .._typing import Floats

# Levels with fewer rows than this, or beyond so many commoner ones, are pooled as one.
MIN_ROWS, MAX_COMMON = 5, 250
OTHER = "(other)"

# Among numbers, these are how files spell a gap. Among labels they are levels like any other.
_NO_VALUE = {".", "?", "-", "--", "na", "n/a", "#n/a", "<na>", "null", "missing", "unknown"}
_LETTERED_CODE = re.compile(r"[A-Za-z]\d+(\.\d+)?")
_TIMES = {"date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period"}
_DATE = re.compile(
    r"\d{4}([-/])\d\d?\1\d\d?(\b|T)|\d\d?([-/.])(\d\d?|[A-Za-z]{3})\3\d{4}\b|\d\d?/\d\d?/\d\d\b"
)


@part
class Levels:
    """The levels of one column: sorted, unless they have an order of their own."""

    labels: list[str]
    ordered: bool
    pooled: bool  # whether one more level, the last, stands for every other label

    @property
    def names(self) -> list[str]:
        """The name of each level."""
        return self.labels + [OTHER] * self.pooled

    @property
    def indicated(self) -> list[str]:
        """The levels that get a column of the models' matrix. Of two, the second is enough."""
        return self.names if len(self.names) > 2 else self.names[-1:]

    def numbers(self, column: pd.Series) -> Floats:
        """Return each cell's level number; NaN for a gap, or for a label that has no level."""
        codes, text = distinct_text(column)
        # A lone level is 1, so that it reads as a flag whose gaps mean "absent".
        first = len(self.names) == 1
        known = {fold(label): k for k, label in enumerate(self.labels, first)}
        other = first + len(self.labels) if self.pooled else np.nan
        found = np.array([known.get(fold(spelling), other) for spelling in text], dtype=float)
        if len(unseen := np.flatnonzero(np.isnan(found))):
            warnings.warn(
                f"The column {column.name!r} has labels that fit did not see, such as "
                f"{text[unseen[0]]!r}. They count as missing ({np.isin(codes, unseen).sum():,} "
                "rows).",
                UserWarning,
                stacklevel=2,
            )
        return decode(found, codes, np.nan)


def with_labels(X: Any) -> pd.DataFrame | None:
    """Return X as a pandas table if it may hold text or categories, and else None."""
    if is_numeric_polars(X):
        return None
    X = to_pandas(X)
    if isinstance(X, pd.DataFrame):
        return None if all(map(is_numeric_dtype, set(X.dtypes))) else X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "OSU":
        X = np.array(X, dtype=object)  # among text, NumPy would make a label of "nan"
    if not isinstance(X, np.ndarray) or X.ndim != 2 or X.dtype.kind not in "OSUT":
        return None
    kinds = set(map(type, X.ravel()))
    if not any(issubclass(kind, str | bytes | type(pd.NA)) for kind in kinds):
        return None
    return pd.DataFrame(X.astype(object)).infer_objects()


def _refuse_dates(column: pd.Series) -> None:
    """Refuse dates held as objects, categories or text, each of which would become a level."""
    try:
        values = pd.Series(column.dropna().unique().tolist())
    except TypeError:
        raise ValueError(
            f"The column {column.name!r} has lists or records in its cells. Give each of their "
            "values a column of its own, or drop it."
        ) from None
    as_text = sum(isinstance(value, str) and bool(_DATE.match(value.strip())) for value in values)
    if infer_dtype(values) in _TIMES or 2 * as_text > len(values):
        raise ValueError(
            f"The column {column.name!r} holds dates or durations. Turn them into numbers, such "
            "as an age in years."
        )


def _levels(column: pd.Series, counts: Floats) -> Levels | None:
    """Find the levels of a column, or return None if it holds numbers."""
    _refuse_dates(column)
    coded = column.dtype == "category" and is_numeric_dtype(column.cat.categories)
    if coded and (column.cat.ordered or column.nunique() <= 2):  # the numbers say all there is
        return None
    notes: list[str] = []
    if column.dtype != "category":
        text = [
            spelling for spelling in distinct_text(column)[1] if fold(spelling) not in _NO_VALUE
        ]
        # Most ICD-9 codes look like numbers, but a typing error would not give several like V57.
        lettered = sum(bool(_LETTERED_CODE.fullmatch(spelling)) for spelling in text)
        if lettered < 3 and looks_numeric(text):
            return None
        column = column.astype("category") if lettered else column
    read = read_labels(column, None, notes)
    if not isinstance(read.dtype, pd.CategoricalDtype) or read.isna().all():
        return None
    read = read.cat.remove_unused_categories()
    labels = levels_of(read) if read.cat.ordered else read.cat.categories.tolist()
    # A row of little weight is still a row, whatever the scale of the weights.
    sizes = np.bincount(read.cat.codes.astype(np.intp) + 1, np.maximum(counts, 1))[1:]
    common = sizes >= MIN_ROWS
    if len(sizes) > MAX_COMMON:
        common &= sizes > np.sort(sizes)[-MAX_COMMON - 1]  # ties go together, whatever their names
    if read.cat.ordered or len(sizes) <= 2 or np.count_nonzero(~common) < 2:
        common[:] = True
    elif sizes[~common].sum() > sizes.sum() / 2:
        notes.append(
            f"The column {column.name!r} has {len(sizes):,} different labels, and most rows have "
            f"a rare one. {np.sum(~common):,} labels count as one. Drop the column if it is an "
            "id or free text, or group its labels."
        )
    for note in notes:
        warnings.warn(note, UserWarning, stacklevel=2)
    kept = [as_text(label) for label, keep in zip(labels, common, strict=True) if keep]
    return Levels(labels=kept, ordered=bool(read.cat.ordered), pooled=not common.all())


def find_levels(table: pd.DataFrame, names: Any, counts: Floats) -> dict[int, Levels]:
    """Return, by position, the levels of each column that does not hold numbers."""
    refuse_times(table, "X")
    used = counts > 0
    found = {
        j: _levels(table.iloc[used, j].rename(names[j]), counts[used])
        for j, dtype in enumerate(table.dtypes)
        if not is_numeric_dtype(dtype)
    }
    return {j: levels for j, levels in found.items() if levels is not None}


def _numbers(column: pd.Series) -> Floats:
    """Read numbers that are held as text, with a gap for a cell such as "?"."""
    codes, text = distinct_text(column)
    if marks := [k for k, spelling in enumerate(text) if fold(spelling) in _NO_VALUE]:
        blank = np.isin(codes, marks)
        warnings.warn(
            f"The column {column.name!r} holds numbers, so its {blank.sum():,} cell(s) such as "
            f"{text[marks[0]]!r} count as missing.",
            UserWarning,
            stacklevel=2,
        )
        column = column.mask(blank)
    return read_numbers(column, " If these are categories, fit on a categorical dtype.")


def as_level_numbers(table: pd.DataFrame, names: Any, levels: dict[int, Levels]) -> pd.DataFrame:
    """Return the table in numbers, with each category as its level numbers."""
    refuse_times(table, "X")
    table = table.copy(deep=False)
    for j, dtype in enumerate(table.dtypes):
        if j in levels or not is_numeric_dtype(dtype):
            read = levels[j].numbers if j in levels else _numbers
            table.isetitem(j, read(table.iloc[:, j].rename(names[j])))
    return table
