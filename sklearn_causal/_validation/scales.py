"""Small codes at the ends of a scale, such as a 9 for "unknown" beside answers from 1 to 5.

They may as well be real, so they never become gaps. They stand `apart` if the outcome shows that
one slope cannot serve both them and the scale.
"""

from typing import Any

import numpy as np

from .._typing import Array, Floats, Indices, Mask
from .codes import SMALL_CODES
from .tally import Tally, digit_counts, nonzero_cells
from .variables import Stretch, dense_columns

_TOP_CODES = 7, 8, 9  # as surveys put them after a scale
_LEAST_SCALE = 0.02  # the share of a scale that is not zero; a rarer column counts a code
_LEAST_ROWS, _LEAST_LAST = 5, 0.01  # at a scale's last step, and their share of those above zero
_CLEAR = 3.0  # a z-score


def small_codes_apart(X: Any, found: Tally, labels: Array, weight: Floats) -> list[Stretch]:
    """Return the values, such as -1 or 9 at the end of a scale, that lie off the outcome's line."""
    low, high = found.low, found.high
    at_top = (_TOP_CODES[0] <= high) & (high <= _TOP_CODES[-1]) & (found.nonzero > _LEAST_SCALE)
    # Without zeros, a negative code is a gap already, or the column is a flag of -1 and 1.
    at_bottom = (low[:, None] == SMALL_CODES).any(axis=1) & (high > 0)
    at_bottom &= (high > 1) | (found.nonzero < 1 - 1e-9)
    apart, used = [], weight > 0
    if at_top.any():  # counts of codes are many, and most can be ruled out without sorting them
        counts = digit_counts(X if used.all() else X[used], np.flatnonzero(at_top))
        at_top[at_top] = _ends_abruptly(counts)
    columns = np.flatnonzero(at_top | at_bottom)
    for j, cells in zip(columns.tolist(), nonzero_cells(X, columns, used), strict=True):
        ends = _codes_at_ends(cells, len(cells) < used.sum(), at_top[j])
        if not any(map(len, ends)):
            continue
        column = np.where(used, dense_columns(X, [j])[:, 0], np.nan)
        rest = ~np.isnan(column) & ~np.isin(column, np.concatenate(ends))
        for codes in ends:
            if len(codes) and _off_the_line(column, np.isin(column, codes), rest, labels, weight):
                apart += [(j, code, code) for code in codes.tolist()]
    return apart


def _ends_abruptly(counts: Indices) -> Mask:
    """Tell, from their counts of 0 to 9, which columns have a common value and then only codes."""
    below = counts[:, : _TOP_CODES[0]].cumsum(axis=1)
    is_last = np.ones((len(counts), 8), dtype=bool)
    is_last[:, : below.shape[1]] = below == below[:, -1:]
    # A count thins out before its last values.
    common = counts >= np.maximum(_LEAST_ROWS, _LEAST_LAST * below[:, -1:])
    found: Mask = (is_last & common[:, :8] & (counts[:, 1:9] == 0)).any(axis=1)
    return found


def _codes_at_ends(cells: Floats, has_zero: Any, at_top: Any) -> tuple[Floats, Floats]:
    """Return what may be codes below and above a scale of two or more whole numbers."""
    values = np.unique(np.append(cells[~np.isnan(cells)], np.zeros(int(has_zero))))
    first, steps = values.searchsorted(0), np.diff(values)
    # Codes at the top follow an empty step.
    last = np.flatnonzero((steps > 1) & (values[1:] >= _TOP_CODES[0]))[:1]
    end = last[0] + 1 if at_top and len(last) else len(values)
    if end - first < 2 or (values % 1).any() or not set(values[:first]) <= set(SMALL_CODES):
        return values[:0], values[:0]
    return values[:first], values[end:]


def _off_the_line(column: Floats, coded: Mask, rest: Mask, labels: Array, weight: Floats) -> bool:
    """Tell whether some label's mean in the coded rows is far from the line through the rest."""
    w, y = weight[rest], 1.0 * labels
    x = column - np.average(column[rest], weights=w)
    mean = np.average(y[:, rest], axis=1, weights=w)
    y = y - mean[:, None]
    at, squares = np.average(x[coded], weights=weight[coded]), w @ x[rest] ** 2
    line = at * (y[:, rest] @ (w * x[rest])) / squares
    seen = np.average(y[:, coded], axis=1, weights=weight[coded])
    variance = np.average(y[:, rest] ** 2, axis=1, weights=w)
    variance *= 1 / weight[coded].sum() + 1 / w.sum() + at**2 / squares
    clear = (seen - line) ** 2 > _CLEAR**2 * variance
    # A risk levels off short of its line, so the miss must also be large beside what is seen.
    line = line.clip(-mean, 1 - mean) if labels.dtype == bool else line
    return bool(np.any(clear & (2 * abs(seen - line) > abs(seen))))
