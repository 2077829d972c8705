"""The kinds of treatment: how a user gives one, and how it drives the latent state."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from pandas.api.types import is_numeric_dtype
from scipy.linalg import helmert

from .._cohort.schema import as_numbers
from .._parts import part
from .._tabular.arms import BLANK, UNSEEN, check_different, fill_contrast, places_among, read_arms
from .._tabular.cells import read_labels
from .._typing import Floats, Indices
from ._time_grid import TimeGrid

MAX_ARMS = 50
_DOSE_DEGREE = 3
_SKEWED = 0.12  # doses are skewed if half of them lie within this share of their range


class Treatment(ABC):
    """The treatments seen in training. ``given`` is always one number a subject, from ``read``."""

    name: str | None = None  # of its column in X
    arms: list[Any] | None = None
    dose_range: Floats | None = None

    @abstractmethod
    def read(self, own: pd.Series, option: Any = None) -> Floats:
        """Return ``given`` for each row: from its ``own`` treatment, or the user's ``option``."""

    @abstractmethod
    def encode(self, given: Floats) -> Floats:
        """Return the treatment as inputs of a model, (n, n_controls), each on a scale of 1."""

    @abstractmethod
    def contrast(self, treatment: Any, baseline: Any) -> tuple[Any, Any]:
        """Fill in the treatments of an effect that the user left out, where that is unambiguous."""

    def controls(self, given: Floats, grid: TimeGrid) -> Floats:
        """Return the control input of the SDE in each step, (n, steps, n_controls)."""
        return np.repeat(self.encode(given)[:, None], len(grid.ends), axis=1)

    def arm(self, given: Floats) -> Indices:
        """Return each subject's arm. A dose, or no treatment, counts as one arm."""
        return np.zeros(len(given), dtype=np.intp)

    def _column(self, own: pd.Series, option: Any) -> pd.Series:
        if option is None:
            return own if own.name == self.name else own.rename(self.name)
        return pd.Series(np.ravel(np.array(option, dtype=object)), dtype=object, name=self.name)

    def _complete(self, given: Floats, column: pd.Series, n: int) -> Floats:
        if (missing := np.isnan(given)).any():
            raise ValueError(
                f"The treatment {self.name!r} is missing for {missing.sum()} of {len(given)} "
                f"subjects, first at index {column.index[missing][0]}. Fill it in or drop them; "
                "to predict, you can pass treatment= instead."
            )
        return given if len(given) == n else given.repeat(n)


@part
class NoTreatment(Treatment):
    """A model that only forecasts."""

    def read(self, own: pd.Series, option: Any = None) -> Floats:
        if option is not None:
            raise ValueError("treatment= was given, but this model was fitted without one.")
        return np.zeros(len(own))

    def encode(self, given: Floats) -> Floats:
        return np.empty((len(given), 0))

    def contrast(self, treatment: Any, baseline: Any) -> tuple[Any, Any]:
        raise ValueError(
            "This model was fitted without a treatment, so it has no effects. Name the column "
            "'treatment' or set treatment_column; in a Pipeline, keep the column names with "
            "set_output(transform='pandas')."
        )


@part
class Arms(Treatment):
    """Labels, or two numbers. ``given`` is the index of the arm."""

    name: str
    arms: list[Any]
    ordered: bool

    def read(self, own: pd.Series, option: Any = None) -> Floats:
        column = self._column(own, option)
        places = places_among(column, self.arms)
        if (places == UNSEEN).any():
            raise ValueError(
                f"The arm {column[places == UNSEEN].tolist()[0]!r} was not in {self.name!r} "
                f"during fit, whose arms are {self.arms}."
            )
        return self._complete(np.where(places == BLANK, np.nan, places), column, len(own))

    def encode(self, given: Floats) -> Floats:
        return self._contrasts[self.arm(given)]

    @cached_property
    def _contrasts(self) -> Floats:
        # Helmert contrasts put every two arms at a distance of 1, so that none is the reference.
        return helmert(len(self.arms)).T / np.sqrt(2)

    def arm(self, given: Floats) -> Indices:
        return given.astype(np.intp)

    def contrast(self, treatment: Any, baseline: Any) -> tuple[Any, Any]:
        if len(self.arms) == 1:
            raise ValueError(
                f"fit saw only the arm {self.arms[0]!r}, so there is nothing to compare it to."
            )
        filled = fill_contrast(self.arms, self.ordered, treatment, baseline)
        if filled[1] is None:
            raise ValueError(f"Say which treatment is the baseline=; the arms are {self.arms}.")
        if baseline is None:
            check_different(*filled)
        return filled


@part
class Dose(Treatment):
    """A number, encoded as Legendre polynomials. ``given`` is the dose itself."""

    name: str
    dose_range: Floats
    degree: int
    # The centre and width of an arcsinh scale, which spreads out the doses near that centre. It
    # is empty for a linear scale.
    warp: Floats

    def read(self, own: pd.Series, option: Any = None) -> Floats:
        column = self._column(own, option)
        return self._complete(as_numbers(column.infer_objects()), column, len(own))

    def encode(self, given: Floats) -> Floats:
        linear = self._polynomials(given, self.dose_range)
        if not self.warp.size:
            return linear
        centre, width = self.warp
        warped = (np.arcsinh((dose - centre) / width) for dose in (given, self.dose_range))
        return np.hstack([linear[:, :1], self._polynomials(*warped)])

    def _polynomials(self, given: Floats, ends: Floats) -> Floats:
        dose = 2 * (given - ends[0]) / (ends[1] - ends[0]) - 1
        # Past the doses seen, only the linear term carries on.
        terms = legvander(np.clip(dose, -1, 1), self.degree)[:, 1:]
        terms[:, 0] = np.clip(dose, -10, 10)
        # Higher degrees are scaled down, so that a smooth response is the easiest to learn.
        return terms / np.arange(1, self.degree + 1) ** 2

    def contrast(self, treatment: Any, baseline: Any) -> tuple[Any, Any]:
        if baseline is None:
            raise ValueError(
                f"Say which treatment is the baseline=; doses span {self.dose_range.tolist()}."
            )
        return treatment, baseline


def _warp_if_skewed(doses: list[float]) -> Floats:
    """Spread out the densest quarter of skewed doses, which a linear scale cannot tell apart."""
    quartiles = np.quantile(doses, np.linspace(0, 1, 5))
    if np.min(quartiles[2:] - quartiles[:-2]) > _SKEWED * np.ptp(quartiles):
        return np.empty(0)
    densest = quartiles[np.diff(quartiles).argmin() :][:2]
    return np.array([densest.mean(), np.ptp(densest)])


def infer_treatment(column: pd.Series) -> Treatment:
    """Read a training column as arms or, if it holds three or more numbers, as a dose."""
    (values, ordered), name = read_arms(column), str(column.name)
    if len(values) > 2 and is_numeric_dtype(read_labels(column, None, [])):
        return Dose(
            name=name,
            dose_range=np.array([values[0], values[-1]], dtype=float),
            degree=min(len(values) - 1, _DOSE_DEGREE),
            warp=_warp_if_skewed(values),
        )
    if len(values) > MAX_ARMS:
        raise ValueError(
            f"The column {name!r} has {len(values):,} arms, and the limit is {MAX_ARMS}. "
            "Group the rare ones, or give a dose as numbers."
        )
    return Arms(name=name, arms=values, ordered=ordered)
