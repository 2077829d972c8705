"""Numbers that stand for something else, such as a 999 for "missing"."""

import numpy as np

from .._typing import Array, Floats, Indices, Mask

_NINES = 10.0 ** np.arange(2, 10) - 1
# 99, 999 and so on with their neighbours 97 and 98; then 77, 88, 555, 666, 777, 888, 5555, ...
_USUAL = np.sort(
    np.r_[_NINES, _NINES - 1, _NINES - 2, 77, 88, np.outer(_NINES[1:] / 9, [5, 6, 7, 8]).ravel()]
)
LEAST_CODE = _USUAL[0]
SMALL_CODES = -1, -7, -8, -9  # in training, codes only in a measurement that is otherwise positive
_MOST_CODES = 3  # at either end of a column, as in 997, 998 and 999
_FAR = 4  # times the range of all other values
_SCALE_CODES = 7, 8, 9  # beside a yes or no, or a short scale
_REACH, _SOME_VALUES = 2, 5  # ranges beyond an outcome's other values, to which a real one may go
_RARELY_REAL = 990  # a larger code need not repeat


def is_usual_code(values: Array) -> Mask:
    """Mark the numbers, of either sign, that tables commonly use as codes."""
    size = np.abs(values)
    large = size >= LEAST_CODE
    large[large] = _USUAL.take(_USUAL.searchsorted(size[large]), mode="clip") == size[large]
    return large


def looks_like_code(values: Array) -> Mask:
    """Mark the usual codes, and the small negative ones."""
    return is_usual_code(values) | np.isin(values, SMALL_CODES)


def far_codes(
    column: Floats, *, repeats: float = 2, n_others: int = 5, huddled: bool = True
) -> Floats:
    """Return the few values at either end of a column that repeat, and lie far from all others.

    One of an end's codes must occur ``repeats`` times, and ``n_others`` different values must
    remain. If ``huddled``, they must also lie close together.
    """

    def at_top(values: Floats, counts: Indices) -> Floats:
        for k in range(min(_MOST_CODES, len(values) - n_others), 0, -1):
            rest, spread = values[:-k], huddled * (values[-1] - values[-k])
            # From the middle, so that codes at the other end do not count towards the range.
            width = 2 * (rest[-1] - rest[len(rest) // 2])
            gap = values[-k] - rest[-1]
            if counts[-k:].max() >= repeats and gap > _FAR * max(width, _FAR * spread):
                return values[-k:]
        return values[:0]

    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return np.append(-at_top(-values[::-1], counts[::-1]), at_top(values, counts))


def _outcome_codes(values: Floats) -> Floats:
    """Return the usual codes among an outcome's values that its other values cannot reach."""
    found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    suspect = looks_like_code(found) | np.isin(found, _SCALE_CODES)
    if len(rest := found[~suspect]) < 2 or 2 * counts[suspect].sum() > counts.sum():
        return found[:0]
    (low, high), reach = rest[[0, -1]], _REACH * np.ptp(rest)
    far = is_usual_code(found) & ((found < low - reach) | (found > high + reach))
    # Scores in days often count death as -1, but they also have a 0.
    negative = (found < 0) & (low >= 0) & ((found != -1) | (low > 0) & (len(rest) >= _SOME_VALUES))
    # On a longer scale, only a 9 is far enough from the last grade, and an 8 is often death.
    graded = low >= 0 and not np.any(rest % 1) and (high <= 2 or not {7, 8} & set(found))
    off_scale = graded & np.isin(found, _SCALE_CODES) & (found >= high + 3) & (counts >= 3)
    alone = far & (np.abs(found) > _RARELY_REAL)
    return found[alone | (suspect & (far | negative | off_scale) & (counts >= 2))]


def refuse_outcome_codes(values: Floats, names: Array) -> None:
    """Refuse a code such as 999 among one outcome's (n, columns) values."""
    if (cells := np.isin(values, _outcome_codes(values))).any():
        row, column = np.argwhere(cells)[0]
        raise ValueError(
            f"The column {names[column]!r} of y has {values[row, column]:g} in row {row}, which is "
            "a usual code, and far from the other values. If it means missing, make it NaN; if it "
            "is real, give the outcome in other units."
        )
