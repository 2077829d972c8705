"""Treatments as users give them (two arms, several, or a dose), and as the models take them."""

from typing import Any, TypedDict

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.linalg import helmert

from ._columns import as_numbers, labels, spelling
from ._splines import Floats

MAX_ARMS = 50
_DOSE_DEGREE = 3


class Treatments(TypedDict):
    """The treatments seen in training. A dose has no arms."""

    name: str
    arms: list[Any]
    ordered: bool
    doses: Floats  # the lowest and the highest
    degree: int


def describe_treatments(column: pd.Series) -> Treatments:
    """Read a training column as arms or, if it holds three or more numbers, as a dose."""
    name = str(column.name)
    numbers = as_numbers(column, or_text=True)
    if numbers is None:
        arms = labels(column)
        ordered = isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)
        doses = np.empty(0)
    else:
        doses, ordered = np.unique(numbers[~np.isnan(numbers)]), True
        kind: Any = bool if pd.api.types.infer_dtype(column) == "boolean" else float
        arms = [kind(d) if kind is bool or d % 1 else int(d) for d in doses[:3]] * (len(doses) < 3)
    if len(arms) > MAX_ARMS:
        raise ValueError(
            f"The column {name!r} has {len(arms):,} arms, and the limit is {MAX_ARMS}. Group the "
            "rare ones, or give a dose as numbers."
        )
    is_dose = numbers is not None and len(doses) > 2
    return Treatments(
        name=name,
        arms=arms,
        ordered=ordered,
        doses=np.nanquantile(numbers, [0, 1]) if is_dose else np.empty(0),
        degree=min(len(doses) - 1, _DOSE_DEGREE),
    )


def read_treatment(treatments: Treatments, column: pd.Series) -> Floats:
    """Return each row's dose, or the index of its arm."""
    name, arms = treatments["name"], treatments["arms"]
    keys = spelling(column) if arms else pd.Series(as_numbers(column.rename(name)))
    if (missing := keys.isna().to_numpy()).any():
        raise ValueError(
            f"The treatment {name!r} is missing for {missing.sum()} of {len(keys)} subjects, first "
            f"at index {column.index[missing][0]}. Fill it in or drop them; to predict, you can "
            "pass treatment= instead."
        )
    if not arms:
        return keys.to_numpy()
    index = pd.Index(spelling(pd.Series(arms, dtype=object))).get_indexer(keys)
    if (index < 0).any():
        unseen = column[index < 0].tolist()[0]
        raise ValueError(
            f"The arm {unseen!r} was not in {name!r} during fit, whose arms are {arms}."
        )
    return index.astype(float)


def check_arms_measured(treatments: Treatments, given: Floats, y: Floats, names: list[str]) -> None:
    """Refuse an arm under which an outcome, of (n, visits, outcomes), was never measured."""
    for index, arm in enumerate(treatments["arms"]):
        if (empty := np.isnan(y[given == index]).all((0, 1))).any():
            raise ValueError(
                f"The outcome {names[empty.argmax()]!r} was never measured under the arm {arm!r} "
                f"of {treatments['name']!r}. Drop that arm's subjects, or that outcome."
            )


def encode(treatments: Treatments | None, given: Floats) -> Floats:
    """Code arms as the corners of a simplex with unit edges, and a dose as polynomials."""
    if treatments is None:
        return np.empty((len(given), 0))
    if n_arms := len(treatments["arms"]):
        return helmert(n_arms).T[given.astype(int)] / np.sqrt(2)
    low, high = treatments["doses"]
    dose = 2 * (given - low) / (high - low) - 1
    # Past the doses seen, only the linear term carries on.
    code = legvander(np.clip(dose, -1, 1), treatments["degree"])[:, 1:]
    code[:, 0] = np.clip(dose, -10, 10)
    return code / np.arange(1, code.shape[1] + 1) ** 2
