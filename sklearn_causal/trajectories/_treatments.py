"""Treatments as users give them (two arms, several, or a dose), and as the models take them."""

from typing import Any, TypedDict

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from pandas.api.types import is_numeric_dtype
from scipy.linalg import helmert

from .._cohort.schema import as_numbers
from .._tabular.arms import BLANK, UNSEEN, places_among, read_arms
from .._tabular.cells import read_labels
from .._typing import Floats

MAX_ARMS = 50
_DOSE_DEGREE = 3
_CROWDED = 0.12  # doses are skewed if half of them lie within this share of their range


class Treatments(TypedDict):
    """The treatments seen in training. A dose has no arms."""

    name: str
    arms: list[Any]
    ordered: bool
    doses: Floats  # the lowest and the highest
    degree: int
    crowd: Floats  # the middle and the width of a stretch of doses that is magnified, if any


def _crowd(doses: list[float]) -> Floats:
    quartiles = np.quantile(doses, np.linspace(0, 1, 5))
    if np.min(quartiles[2:] - quartiles[:-2]) > _CROWDED * np.ptp(quartiles):
        return np.empty(0)
    densest = quartiles[np.diff(quartiles).argmin() :][:2]
    return np.array([densest.mean(), np.ptp(densest)])


def describe_treatments(column: pd.Series) -> Treatments:
    """Read a training column as arms or, if it holds three or more numbers, as a dose."""
    arms, ordered = read_arms(column)
    is_dose = len(arms) > 2 and is_numeric_dtype(read_labels(column, None, []))
    if len(arms) > MAX_ARMS and not is_dose:
        raise ValueError(
            f"The column {column.name!r} has {len(arms):,} arms, and the limit is {MAX_ARMS}. "
            "Group the rare ones, or give a dose as numbers."
        )
    return Treatments(
        name=str(column.name),
        arms=[] if is_dose else arms,
        ordered=ordered,
        doses=np.array([arms[0], arms[-1]] if is_dose else [], dtype=float),
        degree=min(len(arms) - 1, _DOSE_DEGREE),
        crowd=_crowd(arms) if is_dose else np.empty(0),
    )


def read_treatment(treatments: Treatments, column: pd.Series) -> Floats:
    """Return each row's dose, or the index of its arm."""
    name, arms = treatments["name"], treatments["arms"]
    if treatments["doses"].size:
        given = as_numbers(column.infer_objects().rename(name))
    else:
        places = places_among(column, arms)
        if (places == UNSEEN).any():
            raise ValueError(
                f"The arm {column[places == UNSEEN].tolist()[0]!r} was not in {name!r} during "
                f"fit, whose arms are {arms}."
            )
        given = np.where(places == BLANK, np.nan, places)
    if (missing := np.isnan(given)).any():
        raise ValueError(
            f"The treatment {name!r} is missing for {missing.sum()} of {len(given)} subjects, "
            f"first at index {column.index[missing][0]}. Fill it in or drop them; to predict, you "
            "can pass treatment= instead."
        )
    return given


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
    code = _polynomials(given, treatments["doses"], treatments["degree"])
    if not treatments["crowd"].size:
        return code
    # On a linear scale, crowded doses would look alike, and surely so, whatever they do.
    middle, width = treatments["crowd"]
    dose, ends = (np.arcsinh((part - middle) / width) for part in (given, treatments["doses"]))
    return np.hstack([code[:, :1], _polynomials(dose, ends, treatments["degree"])])


def _polynomials(given: Floats, ends: Floats, degree: int) -> Floats:
    dose = 2 * (given - ends[0]) / (ends[1] - ends[0]) - 1
    # Past the doses seen, only the linear term carries on.
    code = legvander(np.clip(dose, -1, 1), degree)[:, 1:]
    code[:, 0] = np.clip(dose, -10, 10)
    return code / np.arange(1, code.shape[1] + 1) ** 2
