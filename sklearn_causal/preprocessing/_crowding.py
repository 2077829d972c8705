"""Find the times of day at which a table has too many values, as converted dates would make it.

A day has 96 marks, one for each quarter hour. The plain dates of one zone all fall on one mark in
winter, and on the same one or that of an hour beside it in summer.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._tabular.cells import Codes
from .._typing import Floats, Mask
from ._durations import DAY, HOUR

QUARTER = HOUR / 4
_SURE = 4.2  # standard deviations, which some hour reaches by chance in few tables


class Marks(NamedTuple):
    """The values of a column that are on a quarter hour."""

    rows: Codes
    mark: Codes
    counts: Codes  # for each mark
    n_rows: int

    @classmethod
    def of(cls, ticks: Floats, subject: Codes) -> "Marks":
        """Count the values at each mark. A subject counts once at each time."""
        rows = np.flatnonzero(ticks % QUARTER == 0)
        mark = (ticks[rows] % DAY // QUARTER).astype(np.intp)
        repeats = pd.DataFrame({"subject": subject[rows], "at": ticks[rows]}).duplicated()
        counts = np.bincount(mark[~repeats.to_numpy()], minlength=96)
        return cls(rows, mark, counts, len(ticks))

    def at(self, marks: Mask) -> Mask:
        """Return where the column's values are on these marks."""
        found = np.zeros(self.n_rows, dtype=bool)
        found[self.rows] = marks[self.mark]
        return found


def crowded_marks(marks: Marks, booked: bool) -> Mask:
    """Return the marks that are much commoner than the others. If `booked`, all times are round."""
    counts = marks.counts
    # Dates can fill three marks: 00:00 UTC, and the local midnights of summer and winter.
    usual = np.sort(counts)[-4]
    # Among thousands of exact times, a few are round by chance.
    common: Mask = counts > max(2 * usual + 3 * np.sqrt(usual) + 2 * booked, marks.n_rows / 200)
    return common | (booked & _stand_out(counts.reshape(24, 4)).ravel())


def _stand_out(counts: Codes) -> Mask:
    """Mark the (hours, quarters) with more records than chance gives, where most hours have some.

    Records that are spread around the clock show even a small share of dates in this way.
    """
    roots = 2 * np.sqrt(counts + 3 / 8)  # a Poisson count has a deviation of 1 on this scale
    others = np.sort(roots, axis=0)[:-3]
    z = (roots - others.mean(axis=0)) / np.maximum(others.std(axis=0), 1)
    # A change of clocks splits the local midnights between two hours in a row.
    pair = (z + np.maximum(np.roll(z, 1, axis=0), np.roll(z, -1, axis=0))) / np.sqrt(2)
    return (z > 2) & (np.maximum(z, pair) > _SURE) & (np.count_nonzero(counts, axis=0) > 12)
