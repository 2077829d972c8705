"""A user's question to a fitted model: which subjects, treatments and times, and in what shape."""

import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._asking import (
    UNSUPPORTED_SHARE,
    check_result_size,
    read_times,
    row_generators,
    shared_times,
    warn_outside,
)
from .._cohort.schema import Schema
from .._typing import Array, Floats, Mask
from ..exceptions import OverlapWarning
from ._model import Model
from ._subject_query import SubjectQuery


class Query(SubjectQuery):
    """Checked subjects, treatments and times, which a model then answers a chunk at a time."""

    def __init__(
        self,
        model: Model,
        schema: Schema,
        X: pd.DataFrame,
        times: ArrayLike | None,
        options: tuple[Any, ...],
    ) -> None:
        if model.leak and any(option is not None for option in options):
            raise ValueError(model.leak)
        self.model, self.schema, self.like_y = model, schema, times is None
        super().__init__(model.latent, schema, X, options)
        self.times = self.own_times if times is None else read_times(times, len(X))
        for k, span in enumerate(model.latent.support.span.T):
            asked = schema.y_visit[schema.y_outcome == k] if self.like_y else slice(None)
            warn_outside("time", self.times[:, asked], span, own=self.like_y, stacklevel=5)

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

    @cached_property
    def covered(self) -> Mask:
        """Whether every treatment had data near each time, as (n, times, outcomes)."""
        latent, times = self.latent, shared_times(self.times)
        arms = np.array([latent.treatment.arm(given) for given in self.options])
        if len(times) > 1:
            return np.all([latent.support.covers(arm, times, latent.grid) for arm in arms], axis=0)
        each = np.arange(arms.max() + 1)
        return latent.support.covers(each, times.repeat(len(each), 0), latent.grid)[arms].all(0)

    def at_times(self, supported: Mask) -> Mask:
        """Narrow each subject's support to the times asked for, if any were."""
        return supported if self.like_y else self.shaped(supported[:, None, None] & self.covered)

    def warn_of_unseen_times(self) -> None:
        """Warn of times within an outcome's range at which one of the treatments had no data."""
        times, (first, last) = self.times[..., None], self.latent.support.span
        # Times outside that range have had their warning.
        unseen = (first <= times) & (times <= last) & ~self.covered
        times, unseen = self.shaped(np.broadcast_to(times, unseen.shape)), self.shaped(unseen)
        if unseen.mean() > UNSUPPORTED_SHARE * self.like_y:
            warnings.warn(
                f"One of the treatments compared has hardly any outcome measured near the time "
                f"{times[unseen][0]:g}, so the effect there is a guess. predict_propensity with "
                "times= shows which times are supported.",
                OverlapWarning,
                stacklevel=4,
            )

    def _forecasts(self, method: Callable[..., list[Any]]) -> Iterator[tuple[slice, list[Any]]]:
        """Yield chunks of rows, with the outcome model's answer under each treatment."""
        for rows, subjects, given in self.encoded(self.times.shape[1]):
            yield rows, method(subjects, given, self.times[rows])

    def collect(self, *statistics: Callable[..., Floats], of_means: bool = False) -> list[Floats]:
        """Return each statistic, a function of one forecast for each treatment, for all rows.

        With ``of_means`` it is a function of their means alone, and no variance is computed.
        """
        results, model = [self._empty() for _ in statistics], self.model.outcomes
        for rows, forecasts in self._forecasts(model.means if of_means else model.forecast):
            for result, statistic in zip(results, statistics, strict=True):
                result[rows] = self.shaped(statistic(*forecasts))
        return results

    def draw(self, n_draws: int, seed: int) -> Floats:
        """Return draws shaped like a prediction, with a last axis of ``n_draws``."""
        result = self._empty(n_draws)
        generators = row_generators([*self.cohort, *self.options], self.model.seed, seed)
        for rows, (forecast,) in self._forecasts(self.model.outcomes.forecast):
            own = [next(generators) for _ in self.times[rows]]
            for row, draws in enumerate(forecast.sample(own, n_draws), rows.start):
                result[row] = self.shaped(draws[None])[0]
        return result
