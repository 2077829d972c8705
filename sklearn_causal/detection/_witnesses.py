"""The witnesses on each column: its association, the network, and the other earlier columns."""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Floats, Indices, Mask
from .._validation import AFTER, UNKNOWN, Variables
from ._conditional import Conditional, weigh_earlier
from ._multivariate.aggregation import Reading
from ._multivariate.pipeline import NEGLIGIBLE, read_table
from ._one_hot import one_hot_blocks
from ._record_numbers import record_numbers
from ._screen import Screened, screen
from ._table import Table, ranks

_COPY = 0.98  # for a flag, an AUC of 0.995
_SURE = 1e-6  # a p-value, since a rare code can fall on the highest values by chance


class Witnesses(NamedTuple):
    """What bears on whether each column causes one label.

    Attributes
    ----------
    screened : Screened
        Its association with the label.
    readings : list of Reading
        The network's, which are to be averaged; none if it had nothing to read.
    direct : Conditional
        An earlier column's evidence given all the other earlier ones; NaN for the rest.
    total : Conditional
        The same given only those that are not from a later visit, and so cannot be its mediators.
    possible : ndarray of shape (n_features,)
        Whether it could be a cause: it is not later than the label, a copy of it or `numbered`.
    numbered : ndarray of shape (n_features,)
        Whether it only numbers the rows or the patients.
    """

    screened: Screened
    readings: list[Reading]
    direct: Conditional
    total: Conditional
    possible: Mask
    numbered: Mask


def hear(
    variables: Variables,
    y: Array,
    weight: Floats,
    groups: Indices | None,
    n_jobs: int | None,
    compared: Mask | None = None,
) -> Witnesses:
    """Gather the evidence on a label of booleans or an amount, neither of them constant.

    If ``compared`` rows are given, the network also reads those alone.
    """
    table = Table(variables.X, y if y.dtype == bool else ranks(y, weight), weight)
    one_hot = one_hot_blocks(table, variables.timing)
    screened = screen(table, np.flatnonzero(variables.categorical), one_hot, groups)
    # An amount's own copy, in other units, rounded or cut into bands such as "low birth weight",
    # says nothing and would hide its causes.
    copies = (screened.explained > _COPY) & (screened.p_value < _SURE)
    copies &= (variables.timing == UNKNOWN) & (y.dtype != bool)
    # So would a record number in a table that lists the cases first. Any other record number
    # is still adjusted for, since it may stand for the date of enrolment.
    numbered, sorted_by_label = record_numbers(table, variables, groups)
    copies |= sorted_by_label
    variables = variables._replace(timing=np.where(copies, AFTER, variables.timing).astype(np.int8))
    views = [weight] if compared is None else [weight, weight * compared]
    readings = [
        read_table(Table(table.X, cut, shown), screened, variables, one_hot, groups, n_jobs)
        for shown in views * int(screened.dependence.max() > NEGLIGIBLE)
        for cut in even_cuts(y, shown)
    ]
    found = [reading for reading in readings if reading is not None]
    direct, total = weigh_earlier(table, y, variables, screened, groups)
    possible = (variables.timing != AFTER) & ~numbered
    return Witnesses(screened, found, direct, total, possible, numbered)


def even_cuts(y: Array, weight: Floats) -> list[Mask]:
    """Return the most even ways to cut y in two, each with the rarer side as True.

    The network was trained so. At a tie it reads every choice.
    """
    level = y.astype(np.intp) if y.dtype == bool else np.unique(y, return_inverse=True)[1]
    share = np.bincount(level, weight)[:-1] / weight.sum()
    excess = (share.cumsum() - 0.5).round(9)  # of the lower side
    best = np.flatnonzero((abs(excess) == abs(excess).min()) & (share > 0))
    return [level > k for k in best if excess[k] >= 0] + [
        level <= k for k in best if excess[k] <= 0
    ]
