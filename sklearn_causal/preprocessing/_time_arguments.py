"""Arguments that may be either a column of times or one time for all."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._tabular.cells import fold
from ._table import Records
from ._times import DATES, ZONED, Clock, Times, spells_a_time


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, np.timedelta64)


class TimeArguments:
    """Tell a column's name from a time, given the columns that the call uses for other things."""

    def __init__(self, table: Records, clock: Clock, others: Iterable[Any]) -> None:
        self.table, self.clock = table, clock
        others = [name for name in others if name is not None and not isinstance(name, list)]
        self._taken = {fold(name) for name in others}
        self._numbered = any(_is_integer(name) for name in others)

    def names_column(self, given: Any, name: str) -> bool:
        """Tell whether `given` is meant as a column."""
        if isinstance(given, tuple):
            return given in self.table
        free = given in self.table and fold(given) not in self._taken
        if isinstance(given, str):
            return free or not spells_a_time(given)
        if not (free and _is_integer(given)):
            return False
        if self.clock.kind in (DATES, ZONED) or self.table[given].dtype.kind == "M":
            return True  # the times are dates, so a number cannot be one
        if self._numbered:
            raise ValueError(
                f"{name} is {given}, which may be the column {given} or the time {given}. Write "
                f"'{given}' for the column, or {given}.0 for the time."
            )
        return False

    def by_subject(self, given: Any, name: str) -> Times:
        """Return each subject's time from a column, or one time for all."""
        if not self.names_column(given, name):
            return self.clock.read_one(given, name).repeat(len(self.table.ids))
        column = self.table[given]
        times = self.clock.read(column)
        advice = "A subject has one time zero."
        return times.take(self.table.row_of_each(pd.Series(times.instant), advice, column))
