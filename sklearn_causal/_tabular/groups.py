"""Which rows belong to one patient."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from .._typing import Array, Floats, Indices, Mask
from .cells import decode, distinct_text
from .frames import as_frame, row_labels, to_series

_PATIENT = re.compile(r"pat(ient|_?id)|subj|participant|person|mrn|^p?id$", re.IGNORECASE)
_FINE = 0.2  # a fine column has this many values a patient; a fine outcome ties less often


def group_codes(labels: pd.Series) -> Indices:
    """Number the labels whatever their case, since a split group would count as more evidence."""
    codes, text = distinct_text(labels)
    folded = np.array([spelling.casefold() for spelling in text], dtype=object)
    return decode(pd.factorize(folded)[0], codes, -1)


def _pairs(codes: Indices) -> float:
    """Count the pairs of rows with the same code."""
    counts = np.unique(codes, return_counts=True)[1]
    return float(counts @ (counts - 1)) / 2


def _rows_alike(table: pd.DataFrame, labels: Indices) -> bool:
    """Tell whether rows with the same label share a column's value, as a patient's rows do."""
    if not (pairs := _pairs(labels)):
        return False
    for name in table:
        values = pd.factorize(table[name])[0] + 1
        by_chance = _pairs(values) / _pairs(0 * values)
        agreeing = _pairs(labels * (len(values) + 1) + values)
        if agreeing > 0.9 * pairs and binom.sf(agreeing - 1, pairs, by_chance) < 1e-6:
            return True
    return False


def _if_repeated(codes: Indices) -> Indices | None:
    return codes if len(np.unique(codes)) < len(codes) else None


def _by_index(X: Any, used: Mask) -> Indices | None:
    if (index := row_labels(X)) is None:
        return None
    # Levels such as (site, patient) and (patient, stay) differ only by their names.
    named = [k for k, name in enumerate(index.names) if name] or [0]
    level = next((k for k in named if _PATIENT.search(str(index.names[k]))), named[0])
    if (labels := index.get_level_values(level)).dtype.kind != "O" and labels.is_unique:
        return None
    codes = group_codes(to_series(labels, "groups")[used])
    codes = np.where(codes < 0, codes.max(initial=0) + np.cumsum(codes < 0), codes)
    # pandas drops an index's name easily, but pd.concat also repeats labels that mean nothing.
    return _if_repeated(codes) if labels.name or _rows_alike(as_frame(X)[used], codes) else None


def read_groups(X: Any, groups: Any, used: Mask) -> Indices | None:
    """Number the patient of each ``used`` row: by ``groups``, or else by X's index.

    Returns None if no patient has two rows. A row whose index is blank is a patient of its own.
    """
    if groups is None:
        return _by_index(X, used)
    if np.shape(groups) != used.shape:
        raise ValueError(
            f"groups must name the patient or cluster of each of the {len(used):,} rows of X, "
            f"as in groups=table['patient']; got the shape {np.shape(groups)}."
        )
    codes = group_codes(to_series(groups, "groups")[used])
    if (codes < 0).any():
        raise ValueError(f"groups is blank for {np.sum(codes < 0):,} of {len(used):,} rows.")
    return _if_repeated(codes)


def _row_codes(parts: list[Array]) -> Indices:
    """Number the distinct rows of some (n, ...) arrays."""
    table = pd.DataFrame(np.hstack([part.reshape(len(part), -1) for part in parts]))
    return np.asarray(pd.factorize(pd.util.hash_pandas_object(table, index=False))[0])


def copied_rows(record: list[Floats], y: Floats) -> Indices | None:
    """Number the patients of a table in which some were entered twice, as a join may leave it.

    Rows with the same ``record`` are copies if they agree in y far more often than by chance.
    """
    if _if_repeated(codes := _row_codes(record)) is None:
        return None
    outcome, sizes = pd.Series(_row_codes([y])), np.bincount(codes)
    agree = outcome.groupby(codes).nunique().to_numpy()[sizes > 1] == 1
    by_chance = _pairs(outcome.to_numpy()) / _pairs(0 * codes)
    if agree.mean() < 0.9 or binom.sf(agree.sum() - 1, len(agree), by_chance) > 1e-6:
        return None
    # A few coarse columns may simply decide a yes or no.
    columns = (column for part in record for column in part.reshape(len(y), -1).T)
    is_fine = by_chance < _FINE or any(len(np.unique(x)) > _FINE * len(sizes) for x in columns)
    return _row_codes([codes, outcome.to_numpy()]) if is_fine else None
