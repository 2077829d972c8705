"""A user's question to a fitted model: which subjects, treatments and times, and in what shape."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._cohort.codes import with_codes_as_flags
from .._cohort.schema import Schema, covariate_names, read_cohort
from .._cohort.splines import nearness, position
from .._layout import Layout
from .._propensity import MIN_RATIO
from .._tabular.arms import check_different, fill_contrast
from .._typing import Floats, Mask
from ..exceptions import OverlapWarning
from ._forecast import Forecast, Model, forecasts
from ._gaps import MAX_DISTANCE, distance
from ._support import arm_of, new_values, unprecedented, unseen_times
from ._treatments import Treatments, read_treatment

MAX_RESULT = 1_000_000_000  # numbers, or 8 GB
_UNSUPPORTED_SHARE = 0.05
_OWN_SLACK = 0.1  # of the range: new subjects' own times and doses often pass it by a little


def default_contrast(
    treatments: Treatments | None, treatment: Any, baseline: Any
) -> tuple[Any, Any]:
    """Fill in the treatments of an effect that the user left out, where that is unambiguous."""
    if treatments is None:
        raise ValueError(
            "This model was fitted without a treatment, so it has no effects. Name the column "
            "'treatment' or set treatment_column; in a Pipeline, keep the column names with "
            "set_output(transform='pandas')."
        )
    arms = treatments["arms"]
    if len(arms) == 1:
        raise ValueError(f"fit saw only the arm {arms[0]!r}, so there is nothing to compare it to.")
    contrast = fill_contrast(arms, treatments["ordered"], treatment, baseline)
    if contrast[1] is None:
        seen = f"the arms are {arms}" if arms else f"doses span {treatments['doses'].tolist()}"
        raise ValueError(f"Say which treatment is the baseline=; {seen}.")
    if baseline is None:
        check_different(*contrast)
    return contrast


def warn_of_no_overlap(supported: Mask) -> None:
    """Warn if many subjects, of (treatments, n), lack support for one of the treatments."""
    unsupported = ~supported.all(0)
    if unsupported.mean() > _UNSUPPORTED_SHARE:
        warnings.warn(
            f"For {unsupported.sum()} of {unsupported.size} subjects, similar ones were hardly "
            "ever given one of the treatments compared, so their effects are extrapolations. "
            "predict_propensity shows which they are.",
            OverlapWarning,
            stacklevel=3,
        )


def _warn_outside(what: str, values: Floats, low: float, high: float, own: bool) -> None:
    slack = (_OWN_SLACK if own else 1e-9) * max(high - low, abs(high) * (what == "time"))
    if (outside := (values < low - slack) | (values > high + slack)).any():
        warnings.warn(
            f"The {what} {values[outside][0]:g} is outside the range seen in fit, {low:g} to "
            f"{high:g}, so its prediction is an extrapolation.",
            stacklevel=5,
        )


class Query:
    """Checked subjects, treatments and times, which a model then answers a chunk at a time."""

    def __init__(
        self,
        model: Model,
        schema: Schema,
        treatments: Treatments | None,
        X: pd.DataFrame,
        times: ArrayLike | None,
        options: tuple[Any, ...],
    ) -> None:
        self.model, self.schema, self.treatments = model, schema, treatments
        cohort, own_times = read_cohort(schema, X)
        self.cohort = with_codes_as_flags(cohort, model["codes"])
        self.like_y = times is None
        self.times = own_times if times is None else self._read_times(times, len(X))
        self.options = [self._read_option(X, option) for option in options]
        self.propensity_ratio = np.empty((len(options), len(X)))
        for k, (first, last) in enumerate(model["outcomes"]["span"].T):
            asked = schema["y_visit"][schema["y_outcome"] == k] if self.like_y else slice(None)
            _warn_outside("time", self.times[:, asked], first, last, self.like_y)
        if (new := new_values(model["support"], self.cohort)).any():
            # The flags of codes have no names. They stand between the columns and the variables.
            names, place = covariate_names(schema, X), new.any(0).argmax()
            is_variable = place >= self.cohort.covariates.shape[1]
            warnings.warn(
                f"{names[place - new.shape[1] * is_variable]!r} had one value throughout "
                "fit, so the model cannot know what another does. The uncertainty is raised for "
                f"the {new.any(1).sum()} subject(s) with such a value.",
                stacklevel=4,
            )

    @staticmethod
    def _read_times(times: ArrayLike, n: int) -> Floats:
        asked = np.atleast_1d(times)
        if asked.dtype.kind not in "iuf" or not asked.size or not np.isfinite(asked).all():
            raise ValueError(f"times must be finite numbers, in the unit of fit's; got {times!r}.")
        if (asked < 0).any():
            raise ValueError(f"times count from the treatment decision; got {asked.min():g}.")
        if asked.ndim > 1 and asked.shape[:-1] != (n,):
            raise ValueError(f"times has shape {asked.shape}; give (n_times,) or ({n}, n_times).")
        return np.broadcast_to(asked.astype(float), (n, asked.shape[-1]))

    def _read_option(self, X: pd.DataFrame, option: Any) -> Floats:
        if self.treatments is None:
            if option is not None:
                raise ValueError("treatment= was given, but this model was fitted without one.")
            return np.zeros(len(X))
        own = X.iloc[:, self.schema["layout"]["treatment"]]
        column = own if option is None else pd.Series(np.ravel(np.array(option, dtype=object)))
        given = np.broadcast_to(read_treatment(self.treatments, column), len(X))
        if self.treatments["doses"].size:
            low, high = self.treatments["doses"]
            _warn_outside("dose", given, low, high, option is None)
        return given

    def supported(self, propensity_ratio: ArrayLike) -> Mask:
        """Tell, as (treatments, n), whether similar subjects were given each treatment."""
        support = self.model["support"]
        new = [
            unprecedented(support, self.model["propensity"], self.cohort, given)
            | (distance(support["doses"], given) > MAX_DISTANCE)
            for given in self.options
        ]
        return (np.asarray(propensity_ratio) >= MIN_RATIO) & ~np.array(new)

    def seen_times(self) -> Mask:
        """Tell, as (n, times, outcomes), which times have data near under the first treatment."""
        arm, scale = arm_of(self.treatments, self.options[0]), self.model["outcomes"]
        near = nearness(position(self.times, scale["knots"]), len(scale["knots"]))
        reached = near @ self.model["support"]["guessed"][arm] < 0.5
        times, (first, last) = self.times[..., None], scale["span"]
        within = (times >= first * (1 - 1e-9)) & (times <= last * (1 + 1e-9))
        return within & reached & ~unseen_times(self.model["support"], arm, self.times)

    def answers(self) -> Iterator[tuple[slice, list[Forecast]]]:
        """Yield rows, with their forecast under each treatment."""
        for rows, results in forecasts(
            self.model, self.cohort, self.treatments, self.options, self.times
        ):
            self.propensity_ratio[:, rows] = [result.propensity_ratio for result in results]
            yield rows, results

    def shaped(self, values: Floats) -> Floats:
        """Lay (n, times, outcomes, ...) out as the user expects it."""
        if self.like_y:
            values = values[:, self.schema["y_visit"], self.schema["y_outcome"]]
            return values[:, 0] if self.schema["y_is_vector"] else values
        order = Layout(**self.schema["layout"]).outcome_rank
        return values[:, :, order if len(order) > 1 else 0]

    def empty(self, *extra: int) -> Floats:
        """Allocate a result, unless it would be too large to hold."""
        each = self.shaped(
            np.empty((0, self.times.shape[1], len(self.model["calibration"])))
        ).shape[1:]
        shape = len(self.times), *each, *extra
        if np.prod(shape, dtype=float) > MAX_RESULT:
            raise ValueError(
                f"The result would have the shape {shape}, and the limit is {MAX_RESULT:,} "
                "numbers. Ask for fewer subjects, times or draws at once."
            )
        return np.empty(shape)

    def collect(self, compute: Callable[..., list[Floats]]) -> list[Floats]:
        """Gather the (rows, times) arrays that ``compute(outcome, *forecasts)`` returns."""
        results = [self.empty()]
        for rows, answers in self.answers():
            values = np.stack(
                [compute(k, *answers) for k in range(len(self.model["calibration"]))], -1
            )
            results += [self.empty() for _ in values[len(results) :]]
            for result, part in zip(results, values, strict=True):
                result[rows] = self.shaped(part)
        return results
