"""A user's question to a fitted model: which subjects, treatments and times, and in what shape."""

import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from .._cohort.codes import with_codes_as_flags
from .._cohort.features import Cohort
from .._cohort.schema import Schema, covariate_names, read_cohort
from .._tabular.frames import as_frame, check_one_or_each, check_times_order, text_labels, to_pandas
from .._tabular.matching import match_columns
from .._tabular.yes_no import with_history_recoded
from .._typing import Array, Floats, Mask
from ..exceptions import OverlapWarning
from ._latent_model import LatentModel
from ._model import Model

MAX_RESULT = 1_000_000_000  # numbers, or 8 GB
_UNSUPPORTED_SHARE = 0.05
_OWN_SLACK = 0.1  # of the range: new subjects' own times and doses often pass it by a little


def read_table(estimator: Any, X: Any, times: Any, treatments: tuple[Any, ...]) -> pd.DataFrame:
    """Return X with the columns seen in fit; refuse treatments or times that do not match it."""
    check_is_fitted(estimator)
    seen = to_pandas(X)
    if not (hasattr(estimator, "feature_names_in_") and text_labels(seen)):
        seen = match_columns(seen, estimator._column_labels_)
    table = as_frame(seen, "X", float)
    checked = seen if hasattr(seen, "columns") else table.to_numpy()
    validate_data(estimator, checked, reset=False, skip_check_array=True)
    for treatment in treatments:
        check_one_or_each(X, len(table), treatment, "treatment")
    check_times_order(X, times)
    return with_history_recoded(table, estimator.pos_labels_)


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


def check_result_size(shape: tuple[int, ...]) -> None:
    """Refuse a result that would be too large to hold."""
    if np.prod(shape, dtype=float) > MAX_RESULT:
        raise ValueError(
            f"The result would have the shape {shape}, and the limit is {MAX_RESULT:,} "
            "numbers. Ask for fewer subjects, times or draws at once."
        )


def row_generators(arrays: Iterable[Array], *seeds: int) -> Iterator[np.random.Generator]:
    """Seed each subject by their own values, so that the other rows do not change a draw."""
    repeats: Counter[int] = Counter()
    for row in zip(*arrays, strict=True):
        values = np.concatenate([np.ravel(part) for part in row])
        key = zlib.crc32(np.nan_to_num(values, nan=np.pi).tobytes())
        # Equal rows are different subjects, so each repeat takes the next stream.
        yield np.random.default_rng([*seeds, key + (repeats[key] << 32)])
        repeats[key] += 1


def _warn_outside(what: str, values: Floats, seen: Floats, own: bool, stacklevel: int) -> None:
    low, high = seen
    slack = (_OWN_SLACK if own else 1e-9) * max(high - low, abs(high) * (what == "time"))
    if (outside := (values < low - slack) | (values > high + slack)).any():
        warnings.warn(
            f"The {what} {values[outside][0]:g} is outside the range seen in fit, {low:g} to "
            f"{high:g}, so its prediction is an extrapolation.",
            stacklevel=stacklevel,
        )


def read_times(times: ArrayLike, n: int) -> Floats:
    """Return the times asked for, as (n, times)."""
    asked = np.atleast_1d(times)
    if asked.dtype.kind not in "iuf" or not asked.size or not np.isfinite(asked).all():
        raise ValueError(f"times must be finite numbers, in the unit of fit's; got {times!r}.")
    if (asked < 0).any():
        raise ValueError(f"times count from the treatment decision; got {asked.min():g}.")
    if asked.ndim > 1 and asked.shape[:-1] != (n,):
        raise ValueError(f"times has shape {asked.shape}; give (n_times,) or ({n}, n_times).")
    return np.broadcast_to(asked.astype(float), (n, asked.shape[-1]))


def read_subjects(
    latent: LatentModel, schema: Schema, X: pd.DataFrame, options: tuple[Any, ...]
) -> tuple[Cohort, Floats, list[Floats]]:
    """Return the cohort, its outcome times and each treatment asked for; warn of what is new."""
    cohort, own_times = read_cohort(schema, X)
    cohort, treatment = with_codes_as_flags(cohort, latent.codes), latent.treatment
    given = [treatment.read(X.iloc[:, schema.layout.treatment], option) for option in options]
    if treatment.dose_range is not None:
        for doses, option in zip(given, options, strict=True):
            _warn_outside("dose", doses, treatment.dose_range, own=option is None, stacklevel=6)
    if (new := latent.support.new_values(cohort)).any():
        # The flags of codes have no names. They stand between the columns and the variables.
        names, place = covariate_names(schema, X), new.any(0).argmax()
        is_variable = place >= cohort.static_columns.shape[1]
        warnings.warn(
            f"{names[place - new.shape[1] * is_variable]!r} had one value throughout "
            "fit, so the model cannot know what another does. The uncertainty is raised for "
            f"the {new.any(1).sum()} subject(s) with such a value.",
            stacklevel=5,
        )
    return cohort, own_times, given


class Query:
    """Checked subjects, treatments and times, which a model then answers a chunk at a time."""

    def __init__(
        self,
        model: Model,
        schema: Schema,
        X: pd.DataFrame,
        times: ArrayLike | None,
        options: tuple[Any, ...],
    ) -> None:
        self.model, self.schema, self.like_y = model, schema, times is None
        self.cohort, own_times, self.options = read_subjects(model.latent, schema, X, options)
        self.times = own_times if times is None else read_times(times, len(X))
        self.propensity_ratio = np.empty((len(options), len(X)))  # filled by collect
        for k, span in enumerate(model.latent.support.span.T):
            asked = schema.y_visit[schema.y_outcome == k] if self.like_y else slice(None)
            _warn_outside("time", self.times[:, asked], span, own=self.like_y, stacklevel=5)

    def shaped(self, values: Array) -> Array:
        """Lay (n, times, outcomes, ...) out as the user expects it."""
        if self.like_y:
            values = values[:, self.schema.y_visit, self.schema.y_outcome]
            return values[:, 0] if self.schema.y_is_vector else values
        order = self.schema.layout.outcome_rank
        return values[:, :, order if len(order) > 1 else 0]

    def _empty(self, *extra: int) -> Floats:
        """Allocate a result, unless it would be too large to hold."""
        (n, n_times), n_outcomes = self.times.shape, self.model.latent.architecture.n_outcomes
        shape = n, *self.shaped(np.empty((0, n_times, n_outcomes))).shape[1:], *extra
        check_result_size(shape)
        return np.empty(shape)

    def supported(self) -> Mask:
        """Tell, as (treatments, n), whether similar subjects were given each treatment."""
        pairs = zip(self.options, self.propensity_ratio, strict=True)
        return np.array([self.model.latent.supported(self.cohort, *pair) for pair in pairs])

    def warn_of_unseen_times(self) -> None:
        """Warn of times within an outcome's range at which one of the treatments had no data."""
        latent, (first, last) = self.model.latent, self.model.latent.support.span
        times = self.times[..., None]
        unseen = (first <= times) & (times <= last)  # the others have had their warning
        unseen &= ~np.all(
            [
                latent.support.covers(latent.treatment.arm(given), self.times, latent.grid)
                for given in self.options
            ],
            axis=0,
        )
        times, unseen = self.shaped(np.broadcast_to(times, unseen.shape)), self.shaped(unseen)
        if unseen.mean() > _UNSUPPORTED_SHARE * self.like_y:
            warnings.warn(
                f"One of the treatments compared has hardly any outcome measured near the time "
                f"{times[unseen][0]:g}, so the effect there is a guess. predict_propensity with "
                "times= shows which times are supported.",
                OverlapWarning,
                stacklevel=3,
            )

    def collect(self, *statistics: Callable[..., Floats]) -> list[Floats]:
        """Return each statistic, a function of one forecast for each treatment, for all rows."""
        results = [self._empty() for _ in statistics]
        for rows, forecasts in self.model.forecast(self.cohort, self.options, self.times):
            self.propensity_ratio[:, rows] = [one.propensity_ratio for one in forecasts]
            for result, statistic in zip(results, statistics, strict=True):
                result[rows] = self.shaped(statistic(*forecasts))
        return results

    def draw(self, n_draws: int, seed: int) -> Floats:
        """Return draws shaped like a prediction, with a last axis of ``n_draws``."""
        result = self._empty(n_draws)
        generators = row_generators([*self.cohort, *self.options], self.model.seed, seed)
        for rows, (forecast,) in self.model.forecast(self.cohort, self.options, self.times):
            own = [next(generators) for _ in self.times[rows]]
            for row, draws in enumerate(forecast.sample(own, n_draws), rows.start):
                result[row] = self.shaped(draws[None])[0]
        return result
