"""The terms of a surface, and random proposals of new ones.

A term is a product of up to three factors. Each is a ramp in one column::

    clip((x - low) / (high - low), 0, 1) - offset

By where its two knots lie, a ramp is a line, a hinge or a step. Its offset says whether it switches
the other factors on above it (0), switches them on below it (1), or reverses their sign. A term is
stored as a (3, 4) array, with a row for each factor, and the column -1 in rows that are not used.
"""

from typing import NamedTuple, Self

import numpy as np
from numba.extending import register_jitable

from .._numba import compiler
from .._typing import Array, Floats, Indices

_LIBERTIES = "reassoc", "contract", "nsz"
compiled = compiler(*_LIBERTIES)
# For functions that only compiled code calls. They get no wrapper for Python, and no version for
# each constant argument, so the first fit waits less.
inner = register_jitable(fastmath=set(_LIBERTIES), error_model="numpy")

FACTORS = 3
COLUMN, LOW, HIGH, OFFSET = range(4)
_MIN_ROWS = 5  # a term that rests on fewer would fit an outlier


class Table(NamedTuple):
    """The inputs, a row for each column, of which the last ``n_controls`` are the treatment."""

    values: Array  # (columns, n), in single precision
    levels: Floats  # (columns, n): each column's distinct values in order, then padding
    n_levels: Indices
    means: Floats
    n_controls: int

    @classmethod
    def of(cls, values: Array, n_controls: int) -> Self:
        """Prepare (columns, n) values, of which no column is constant."""
        distinct, levels = [np.unique(column) for column in values], np.zeros(values.shape)
        for row, own in zip(levels, distinct, strict=True):
            row[: len(own)] = own
        counts = np.array([len(own) for own in distinct])
        return cls(values, levels, counts, values.mean(1, dtype=float), n_controls)


@inner
def evaluate(term: Floats, values: Array, out: Array) -> None:
    """Write a term's value for each subject to ``out``."""
    zero, one = np.float32(0), np.float32(1)
    out[:] = one
    for f in range(FACTORS):
        if term[f, COLUMN] >= 0:
            x, low = values[int(term[f, COLUMN])], np.float32(term[f, LOW])
            slope = np.float32(1 / (term[f, HIGH] - term[f, LOW]))
            offset = np.float32(term[f, OFFSET])
            for i in range(len(out)):
                out[i] *= min(max((x[i] - low) * slope, zero), one) - offset


@inner
def standardise(out: Array) -> tuple[float, float]:
    """Centre and scale a term's values in place; return their mean and the factor applied.

    The scale is that of the subjects for whom the term is not zero, so that a rare step is expected
    to be no higher than a common one. The factor is 0 if too few subjects carry the term.
    """
    total = squares = fourths = count = np.float32(0)
    for i in range(len(out)):
        square = out[i] * out[i]
        total, squares, fourths = total + out[i], squares + square, fourths + square * square
        count += np.float32(square > 0)
    usable = squares * squares > (_MIN_ROWS - 0.5) * fourths
    mean = np.float32(total / len(out))
    factor = np.float32(np.sqrt(count / squares) if usable else 0)
    for i in range(len(out)):
        out[i] = (out[i] - mean) * factor
    return float(mean), float(factor)


@compiled
def term_values(factors: Floats, values: Array) -> tuple[Array, Floats]:
    """Return the terms' standardised values, and as (2, terms) what :func:`standardise` returns."""
    result = np.empty((len(factors), values.shape[1]), np.float32)
    scale = np.empty((2, len(factors)))
    for k in range(len(factors)):
        evaluate(factors[k], values, result[k])
        scale[0, k], scale[1, k] = standardise(result[k])
    return result, scale


@inner
def pick(rng: np.random.Generator, n: int) -> int:
    """Draw one of n places."""
    return int(rng.random() * n)


@inner
def set_line(factor: Floats, column: int, table: Table) -> None:
    """Make a factor the centred line in a column."""
    low, high = table.levels[column, 0], table.levels[column, table.n_levels[column] - 1]
    factor[COLUMN], factor[LOW], factor[HIGH] = column, low, high
    factor[OFFSET] = (table.means[column] - low) / (high - low)


@inner
def _draw_shape(factor: Floats, column: int, table: Table, rng: np.random.Generator) -> None:
    set_line(factor, column, table)
    levels, last, u = table.levels[column], table.n_levels[column] - 1, rng.random()
    if u < 0.35:
        if rng.random() < (0.6 if last == 1 else 0.2):
            factor[OFFSET] = pick(rng, 2)
        return
    cut, factor[OFFSET] = pick(rng, last), pick(rng, 3) / 2
    if u < 0.6:  # a step
        factor[LOW], factor[HIGH] = levels[cut], levels[cut + 1]
    elif u < 0.7:  # a hinge that rises from the cut
        factor[LOW], factor[OFFSET] = levels[cut], 0
    elif u < 0.8:  # a hinge that levels off there
        factor[HIGH], factor[OFFSET] = levels[cut + 1], 1
    else:
        other = pick(rng, last)
        factor[LOW], factor[HIGH] = levels[min(cut, other)], levels[max(cut, other) + 1]


@inner
def _used_factor(term: Floats, rng: np.random.Generator) -> int:
    f = pick(rng, FACTORS)
    while term[f, COLUMN] < 0:
        f = pick(rng, FACTORS)
    return f


@inner
def _draw_factor(
    factor: Floats, others: Floats, table: Table, treatment_share: float, rng: np.random.Generator
) -> None:
    """Draw a factor. Columns and factors that the ``others`` use are likely to matter again."""
    n_covariates = len(table.values) - table.n_controls
    column = pick(rng, n_covariates)
    if table.n_controls and rng.random() < treatment_share:
        column = n_covariates + pick(rng, table.n_controls)
    elif len(others) and rng.random() < 0.55:
        term = others[pick(rng, len(others))]
        known = term[_used_factor(term, rng)]
        column = int(known[COLUMN])
        if rng.random() < 0.4:
            for place in range(4):
                factor[place] = known[place]
            return
    _draw_shape(factor, column, table, rng)


@inner
def copy_term(source: Floats, target: Floats) -> None:
    """Copy a term, which takes numba far less time to compile than an assignment to a slice."""
    for f in range(FACTORS):
        for place in range(4):
            target[f, place] = source[f, place]


@inner
def draw_term(term: Floats, others: Floats, table: Table, rng: np.random.Generator) -> None:
    """Propose a term: a new product, or one of the ``others`` with a factor added or replaced."""
    if len(others) and rng.random() < 0.45:
        copy_term(others[pick(rng, len(others))], term)
        _draw_factor(term[pick(rng, FACTORS)], others, table, 0.4, rng)
        return
    term[:] = -1
    _draw_factor(term[0], others, table, 0.02, rng)
    if rng.random() < 0.5:
        _draw_factor(term[1], others, table, 0.5, rng)
        if rng.random() < 0.25:
            _draw_factor(term[2], others, table, 0.1, rng)


@inner
def _move_knots(factor: Floats, table: Table, rng: np.random.Generator) -> bool:
    """Shift a factor's inner knots by a few levels or by many; return whether that was possible."""
    column = int(factor[COLUMN])
    levels = table.levels[column, : table.n_levels[column]]
    low, high = np.searchsorted(levels, factor[LOW]), np.searchsorted(levels, factor[HIGH])
    shift = int((1 + len(levels) / 3) ** rng.random()) * (2 * pick(rng, 2) - 1)
    is_step, inner_low, inner_high = high == low + 1, low > 0, high < len(levels) - 1
    if not (inner_low or inner_high):
        return False
    if is_step:
        low, high = low + shift, high + shift
    elif inner_low and not (inner_high and rng.random() < 0.5):
        low += shift
    else:
        high += shift
    if not 0 <= low < high < len(levels):
        return False
    factor[LOW], factor[HIGH] = levels[low], levels[high]
    return True


@inner
def vary_term(term: Floats, others: Floats, table: Table, rng: np.random.Generator) -> bool:
    """Change one factor of a term in place; return whether the result is a new term."""
    factor, u = term[_used_factor(term, rng)], rng.random()
    if u < 0.45:
        return _move_knots(factor, table, rng)
    if u < 0.65:
        _draw_shape(factor, int(factor[COLUMN]), table, rng)
    elif u < 0.85:
        _draw_factor(term[pick(rng, FACTORS)], others, table, 0.2, rng)
    else:
        factor[COLUMN] = -1
    return max(term[0, COLUMN], term[1, COLUMN], term[2, COLUMN]) >= 0
