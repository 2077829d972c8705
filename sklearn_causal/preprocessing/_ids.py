"""Subject ids, as numbers or as text."""

import numpy as np
import pandas as pd

from .._tabular.cells import Codes, as_text, decode, distinct_text


def read_ids(column: pd.Series) -> tuple[Codes, pd.Index]:
    """Return codes into the sorted subject ids. Text stays text, so '007' keeps its zeros."""
    codes, values = pd.factorize(column)
    ids = pd.Index(values.tolist())
    if ids.dtype.kind == "f" and (ids == np.round(ids)).all():
        if np.abs(ids.to_numpy()).max() >= 2 ** (24 if "32" in str(column.dtype) else 53):
            raise ValueError(
                f"The column {column.name!r} holds ids as floats too large to tell apart, such "
                f"as {ids.max():g}. Read it as text or as nullable integers."
            )
        ids = ids.astype(np.int64)
    if ids.dtype.kind in "iuf":
        order = ids.argsort()
    else:
        codes, text = distinct_text(column)
        ids, order = pd.Index(text), np.arange(len(text))
        if all(spelling.isdecimal() for spelling in text):  # the order of the same ids as numbers
            order = np.argsort([len(spelling) for spelling in text], kind="stable")
    return decode(np.argsort(order), codes, -1), ids[order].rename(column.name)


def match_ids(ids: pd.Index, subjects: pd.Index, what: str) -> Codes:
    """Find each id among the subjects, as text or as a number; -1 if it is not there."""
    if ids.identical(subjects):
        return np.arange(len(ids))
    wanted = {as_text(subject): j for j, subject in enumerate(subjects.tolist())}
    text = [as_text(one) for one in ids.tolist()]
    places = np.array([wanted.get(spelling, -1) for spelling in text], dtype=np.intp)
    if (places < 0).any():
        found = set(text)
        lonely = {s.casefold().lstrip("0"): s for s in wanted if s not in found}
        for j in np.flatnonzero(places < 0):
            if (twin := lonely.get(text[j].casefold().lstrip("0"))) is not None:
                raise ValueError(
                    f"The id {text[j]!r} in {what} differs from the subject {twin!r} only in "
                    "leading zeros or letter case. Spell the ids alike in both."
                )
    return places
