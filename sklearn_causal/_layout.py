"""The ``name@visit`` rule, by which one row holds a subject's visits."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ._parts import part
from ._tabular.cells import read_numbers
from ._typing import Floats, Indices

TIME = "time"

# Limits on the size of the trajectory model's input, far above that of a clinical record.
MAX_VISITS = 2_000
MAX_VARIABLES = 1_000
MAX_GRID = 40_000  # visits times variables, whether or not each pair has a column


def column_name(variable: str, visit: float) -> str:
    """Name a variable at a visit so that :func:`split_name` reads back the same number."""
    return f"{variable}@{np.format_float_positional(float(visit) + 0.0, trim='-')}"


def split_name(name: str) -> tuple[str, float | None]:
    """Return a column's variable and visit; a static column's visit is None."""
    if "@" not in name:
        return name, None
    variable, _, label = map(str.strip, name.partition("@"))
    try:
        visit = float(label)
    except ValueError:
        visit = np.nan
    if not variable or not math.isfinite(visit):
        raise ValueError(
            f"The column name {name!r} is malformed. A name with '@' is a variable and a visit "
            "number, such as 'bp@-3' or 'bp@2.5'."
        )
    return (TIME if variable.lower() == TIME else variable), visit + 0.0


def is_time_column(name: Any) -> bool:
    """Tell whether a column holds each subject's exact time of a visit."""
    variable, visit = split_name(str(name))
    return variable == TIME and visit is not None


def visit_times(frame: pd.DataFrame, visits: Any, default: Any) -> Floats:
    """Return each subject's exact time of each visit, or the default where X has no column."""
    # Most names show at a glance that they are not times, and need not be parsed.
    names = [name for name in frame.columns.tolist() if TIME in str(name).lower()]
    columns = {split_name(name): name for name in names if is_time_column(name)}
    times = np.tile(np.asarray(default, dtype=float), (len(frame), 1))
    for k, visit in enumerate(visits):
        if (TIME, visit) in columns:
            times[:, k] = read_numbers(frame[columns[TIME, visit]])
    return times


@part
class Layout:
    """Where each part of a subject's record stands in X and y. An index of -1 means absent.

    Attributes
    ----------
    treatment : int
        The treatment's column of X.
    static : ndarray of shape (n_static,)
        The columns of X without a visit, in the order of their names.
    variables, outcomes : list of str
        The variables of the history, sorted, and of y, in order of first appearance.
    visits : ndarray of shape (n_visits,)
        The history's visit numbers, ascending.
    history : ndarray of shape (n_visits, n_variables)
        The column of X for each visit and variable.
    history_time : ndarray of shape (n_visits,)
        The column of X with each visit's exact time.
    outcome_variable, outcome_visit, outcome_time : ndarray of shape (n_columns_of_y,)
        For each column of y: its place in ``outcomes``, its visit number, and the column of X
        with its exact time.
    """

    treatment: int
    static: Indices
    variables: list[str]
    visits: Floats
    history: Indices
    history_time: Indices
    outcomes: list[str]
    outcome_variable: Indices
    outcome_visit: Floats
    outcome_time: Indices

    @cached_property
    def outcome_visits(self) -> tuple[Floats, Indices, Indices]:
        """The distinct visits of y, their time columns in X, and each y column's visit."""
        visits, first, place = np.unique(self.outcome_visit, return_index=True, return_inverse=True)
        return visits, self.outcome_time[first], place

    @property
    def outcome_rank(self) -> Indices:
        """The place of each of ``outcomes`` when they are sorted by name, as models hold them."""
        return np.argsort(np.argsort(self.outcomes))

    @property
    def own_history(self) -> list[int]:
        """The place of each of the sorted outcomes among ``variables``, or -1."""
        known = self.variables
        return [known.index(name) if name in known else -1 for name in sorted(self.outcomes)]


def _cells(names: Iterable[str], table: str) -> dict[tuple[str, float | None], int]:
    cells: dict[tuple[str, float | None], int] = {}
    for j, name in enumerate(names):
        if cells.setdefault(split_name(name), j) != j:
            raise ValueError(f"{table} has the column {name!r} twice, perhaps spelled differently.")
    return cells


def outcome_cells(names: list[str] | None, n_columns: int) -> list[tuple[str, float]]:
    """Return the variable and visit of each column of y.

    Columns without names are visits 1, 2, ... of one outcome. Names without any ``@`` are
    outcomes of their own, all at visit 1.
    """
    if names is None:
        return [("y", visit + 1.0) for visit in range(n_columns)]
    cells = list(_cells(names, "y"))
    if all(visit is None for _, visit in cells):
        return [(variable, 1.0) for variable, _ in cells]
    checked = []
    for name, (variable, visit) in zip(names, cells, strict=True):
        if visit is None:
            raise ValueError(f"The column {name!r} of y needs a visit, as in '{name}@1'.")
        if visit <= 0:
            raise ValueError(
                f"The column {name!r} of y is not after time zero. It is history: move it to X."
            )
        if variable == TIME:
            raise ValueError(f"The column {name!r} of y holds visit times: move it to X.")
        checked.append((variable, visit))
    return checked


def find_treatment(names: list[str], treatment_column: str | int | None) -> int:
    """Return the treatment's index, or -1. Only the default name may be absent."""
    if treatment_column is None:
        return -1
    is_index = isinstance(treatment_column, int | np.integer) and type(treatment_column) is not bool
    if is_index and 0 <= int(treatment_column) < len(names):
        return int(treatment_column)
    if treatment_column in names:
        return names.index(str(treatment_column))
    wanted = str(treatment_column).lower()
    # A ColumnTransformer prefixes names; missing that would silently fit a model of no treatment.
    alike = [j for j, name in enumerate(names) if name.strip().lower().split("__")[-1] == wanted]
    if len(alike) == 1:
        return alike[0]
    if treatment_column == "treatment" and not alike:
        return -1
    raise ValueError(
        f"treatment_column={treatment_column!r} is not exactly one column of X, whose columns "
        f"begin {names[:5]}."
    )


def parse_layout(
    x_names: list[str], y_cells: list[tuple[str, float]], treatment_column: str | int | None
) -> Layout:
    """Read the layout from X's column names and :func:`outcome_cells` of y."""
    treatment = find_treatment(x_names, treatment_column)
    cells = {cell: j for cell, j in _cells(x_names, "X").items() if j != treatment}
    dated = {(name, visit): j for (name, visit), j in cells.items() if visit is not None}
    measured = {cell: j for cell, j in dated.items() if cell[0] != TIME}
    for (_, visit), j in measured.items():
        if visit > 0:
            raise ValueError(
                f"The column {x_names[j]!r} of X was measured after time zero, so it would leak "
                "the outcome. Move it to y, or drop it."
            )
    variables = sorted({name for name, _ in measured})
    visits = sorted({visit for _, visit in measured})
    outcomes = list(dict.fromkeys(name for name, _ in y_cells))
    n_later = len({visit for _, visit in y_cells})
    for what, count, limit in [
        ("visits in X", len(visits), MAX_VISITS),
        ("visits in y", n_later, MAX_VISITS),
        ("variables with visits in X", len(variables), MAX_VARIABLES),
        ("variables in y", len(outcomes), MAX_VARIABLES),
        ("pairs of a visit and a variable in X", len(visits) * len(variables), MAX_GRID),
        ("pairs of a visit and a variable in y", n_later * len(outcomes), MAX_GRID),
    ]:
        if count > limit:
            raise ValueError(
                f"There are {count:,} {what}, and the limit is {limit:,}. Keep fewer: pivot_visits "
                "can shorten the window or merge visits that are close in time."
            )

    def columns(wanted: Iterable[tuple[str, float]]) -> Indices:
        return np.array([dated.get(cell, -1) for cell in wanted], dtype=np.intp)

    static = sorted((name, j) for (name, visit), j in cells.items() if visit is None)
    history = columns((name, visit) for visit in visits for name in variables)
    return Layout(
        treatment=treatment,
        static=np.array([j for _, j in static], dtype=np.intp),
        variables=variables,
        visits=np.array(visits, dtype=float),
        history=history.reshape(len(visits), len(variables)),
        history_time=columns((TIME, visit) for visit in visits),
        outcomes=outcomes,
        outcome_variable=np.array([outcomes.index(name) for name, _ in y_cells], dtype=np.intp),
        outcome_visit=np.array([visit for _, visit in y_cells], dtype=float),
        outcome_time=columns((TIME, visit) for _, visit in y_cells),
    )
