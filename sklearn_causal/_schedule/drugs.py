"""One treatment of a schedule: its columns of X, and its arms or doses as numbers."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from .._cohort.schema import as_numbers
from .._layout import find_treatment, split_name
from .._parts import part
from .._tabular.arms import BLANK, UNSEEN, places_among, read_arms
from .._tabular.cells import read_labels
from .._typing import Array, Floats, Indices

MAX_ARMS = 50


@part
class Drug:
    """A treatment that can change at each visit.

    Its *code* is the dose itself, or the place of an arm among ``arms``. NaN is a blank.
    """

    name: str
    visits: Floats  # those that have a column, ascending
    columns: Indices  # of X
    arms: list[Any] | None  # labels, or up to two numbers; None for a dose
    ordered: bool
    code_range: Floats  # the lowest and the highest code seen

    @property
    def untreated(self) -> float:
        """The code of a dose of 0, or NaN if fit saw none."""
        if self.arms is None:
            return 0.0 if self.code_range[0] <= 0 <= self.code_range[1] else np.nan
        place = places_among(pd.Series([0]), self.arms)[0]
        return float(place) if place >= 0 else np.nan

    def encode(self, column: pd.Series) -> Floats:
        """Return the codes of treatments as a user spells them."""
        if self.arms is None:
            return as_numbers(column.infer_objects())
        places = places_among(column, self.arms)
        if (places == UNSEEN).any():
            raise ValueError(
                f"The arm {column[places == UNSEEN].tolist()[0]!r} was not in {self.name!r} "
                f"during fit, whose arms are {self.arms}."
            )
        return np.where(places == BLANK, np.nan, places)

    def decode(self, codes: Floats) -> Array:
        """Undo :meth:`encode`, for an array of any shape."""
        if self.arms is None:
            return codes
        numbers = not any(isinstance(arm, str) for arm in self.arms)
        labels = np.array([*self.arms, np.nan], dtype=float if numbers else object)
        return labels[np.nan_to_num(codes, nan=-1).astype(np.intp)]

    def indicators(self, codes: Floats) -> Floats:
        """Return, on a new last axis, the dose itself or a flag for each arm; 0 for a blank."""
        if self.arms is None:
            return np.nan_to_num(codes)[..., None]
        return 1.0 * (codes[..., None] == np.arange(len(self.arms)))


def drug_columns(names: list[str], treatment_column: Any) -> dict[str, dict[float, int]]:
    """Return each drug's column of X by visit. A column without a visit holds from time zero."""
    cells = [split_name(name) for name in names]
    variables = list(dict.fromkeys(variable for variable, _ in cells))
    several = isinstance(treatment_column, list | tuple | np.ndarray | pd.Index)
    found: dict[str, dict[float, int]] = {}
    for wanted in treatment_column if several else [treatment_column]:
        if isinstance(wanted, int | np.integer):
            wanted = cells[find_treatment(names, int(wanted))][0]
        if (place := find_treatment(variables, wanted)) < 0:
            continue
        name = variables[place]
        own = [(visit or 0.0, j) for j, (variable, visit) in enumerate(cells) if variable == name]
        if name in found or len(dict(own)) < len(own):
            raise ValueError(
                f"The treatment {name!r} is given twice, in treatment_column or for one visit of "
                f"X. A column {name!r} without a visit counts as '{name}@0'."
            )
        found[name] = dict(sorted(own))
    return found


def fit_drug(name: str, columns: dict[float, int], X: pd.DataFrame) -> Drug:
    """Read a drug's columns as arms or, if they hold three or more numbers, as a dose."""
    distinct = [X.iloc[:, j].dropna().drop_duplicates() for j in columns.values()]
    if not (distinct := [column for column in distinct if len(column)]):
        raise ValueError(f"The treatment {name!r} is blank at every visit.")
    cells = pd.concat(distinct, ignore_index=True).rename(name)
    values, ordered = read_arms(cells)
    is_dose = len(values) > 2 and is_numeric_dtype(read_labels(cells, None, []))
    if not is_dose and len(values) > MAX_ARMS:
        raise ValueError(
            f"The treatment {name!r} has {len(values):,} arms, and the limit is {MAX_ARMS}. "
            "Group the rare ones, or give a dose as numbers."
        )
    return Drug(
        name=name,
        visits=np.array(list(columns)),
        columns=np.array(list(columns.values()), dtype=np.intp),
        arms=None if is_dose else values,
        ordered=ordered,
        code_range=np.array([values[0], values[-1]] if is_dose else [0, len(values) - 1], float),
    )
