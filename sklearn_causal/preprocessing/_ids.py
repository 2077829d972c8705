"""Subject ids and codes, as numbers or as text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._tabular.cells import Codes, as_text, decode, distinct_text

SHARED_ID = "If several subjects share an id, say what tells them apart, as in id=['site', 'id']."


def check_digits(values: Any, name: Any) -> None:
    """Refuse distinct ids or codes that may have lost their last digits, and so have merged."""
    values = np.asarray(values)
    if values.dtype.kind == "f":
        rounded = values[np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)].tolist()
    else:
        rounded = [value for value in values if _rounded(value)] if values.dtype == object else []
    if rounded:
        raise ValueError(
            f"The column {name!r} holds ids or codes as floats too large to tell apart, such as "
            f"{rounded[0]}. Read it as text or as nullable integers."
        )


def _rounded(value: Any) -> bool:
    if isinstance(value, str):  # as a spreadsheet saves a long number
        return "+" in value and bool(re.fullmatch(r"\d(\.\d+)?[eE]\+\d\d", value.strip()))
    return isinstance(value, float | np.floating) and bool(np.spacing(np.abs(value)) > 1)


def distinct_codes(column: pd.Series) -> tuple[Codes, list[str]]:
    """Return codes into the sorted spellings of a column in which every digit matters."""
    codes, values = pd.factorize(column)
    check_digits(values, column.name)
    merged, text = distinct_text(pd.Series(values))
    return decode(merged, codes, -1), text


def _bare(spelling: str) -> str:
    """Return an id without what people and spreadsheets change: its case and leading zeros."""
    return spelling.casefold().lstrip("0")


def _check_spelt_once(ids: list[str]) -> None:
    """Refuse distinct ids that may be one subject's, whose records would be split in two."""
    first: dict[str, str] = {}
    for spelling in ids:
        if (other := first.setdefault(_bare(spelling), spelling)) != spelling:
            raise ValueError(
                f"The ids {other!r} and {spelling!r} differ only in leading zeros or letter case. "
                "If they are one subject, spell them alike. If they are two, number the subjects, "
                "as with pandas.factorize."
            )


def read_ids(column: pd.Series) -> tuple[Codes, pd.Index]:
    """Return codes into the sorted subject ids. Text stays text, so '007' keeps its zeros."""
    codes, values = pd.factorize(column)
    check_digits(values, column.name)
    ids = pd.Index(values.tolist())
    if ids.dtype.kind == "f" and (ids == np.round(ids)).all():
        ids = pd.Index([int(one) for one in values.tolist()], dtype=None if len(ids) else np.int64)
    if ids.dtype.kind in "iuf":
        order = ids.argsort()
    else:
        codes, text = distinct_text(column)
        _check_spelt_once(text)
        ids, order = pd.Index(text), np.arange(len(text))
        if all(spelling.isdecimal() for spelling in text):  # the order of the same ids as numbers
            order = np.argsort([len(spelling) for spelling in text], kind="stable")
    return decode(np.argsort(order), codes, -1), ids[order].rename(column.name)


def read_joint_ids(columns: list[pd.Series]) -> tuple[Codes, pd.Index]:
    """Read ids that have a part in each column, as text such as 'Leeds/7'."""
    if len(columns) == 1:
        return read_ids(columns[0])
    codes, parts = zip(*map(read_ids, columns), strict=True)
    subject, whole = np.full(len(codes[0]), -1), np.min(codes, axis=0) >= 0
    found, subject[whole] = np.unique(np.transpose(codes)[whole], axis=0, return_inverse=True)
    text = [map(as_text, part[places]) for part, places in zip(parts, found.T, strict=True)]
    # In a MultiIndex, the estimators would take one level for the patient.
    name = "/".join(str(column.name) for column in columns)
    ids = pd.Index(["/".join(one) for one in zip(*text, strict=True)], name=name)
    if ids.has_duplicates:
        raise ValueError(
            f"Two subjects would have the id {ids[ids.duplicated()][0]!r}. Replace the '/' in its "
            "parts."
        )
    return subject, ids


def match_ids(ids: pd.Index, subjects: pd.Index, what: str) -> Codes:
    """Find each id among the subjects, as text or as a number; -1 if it is not there."""
    if ids.identical(subjects):
        return np.arange(len(ids))
    wanted = {as_text(subject): j for j, subject in enumerate(subjects.tolist())}
    text = [as_text(one) for one in ids.tolist()]
    places = np.array([wanted.get(spelling, -1) for spelling in text], dtype=np.intp)
    if (places < 0).any():
        found = set(text)
        unmatched = {_bare(s): s for s in wanted if s not in found}
        for j in np.flatnonzero(places < 0):
            if (similar := unmatched.get(_bare(text[j]))) is not None:
                raise ValueError(
                    f"The id {text[j]!r} in {what} differs from the subject {similar!r} only in "
                    "leading zeros or letter case. Spell the ids alike in both."
                )
    return places


def check_same_form(ids: pd.Index, subjects: pd.Index, what: str) -> None:
    """Refuse ids that are all numbers beside subjects that are never, or the other way round."""
    text = [[as_text(one) for one in group.tolist()] for group in (ids, subjects)]
    own, wanted = ({spelling.isdecimal() for spelling in group} for group in text)
    if not own & wanted:
        raise ValueError(
            f"The ids in {what}, such as {text[0][0]!r}, have another form than the subjects, such "
            f"as {text[1][0]!r}, so that none of them match. Spell the ids alike in both."
        )
