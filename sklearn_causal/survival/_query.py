"""A user's question to a fitted model: which subjects, treatments and times."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._asking import check_result_size, read_times
from .._cohort.schema import Schema
from .._events import check_follow_up
from .._typing import Array, Floats
from ..exceptions import OverlapWarning
from ..trajectories._subject_query import SubjectQuery
from ._model import Statistic, SurvivalModel


class Query(SubjectQuery):
    """Checked subjects, treatments and times, which a model then answers a chunk at a time."""

    def __init__(
        self,
        model: SurvivalModel,
        schema: Schema,
        X: pd.DataFrame,
        times: ArrayLike,
        options: tuple[Any, ...],
    ) -> None:
        self.model, self.times = model, read_times(times, len(X))
        check_follow_up(self.times, model.clock.times[-1], "times")
        super().__init__(model.latent, schema, X, options)

    def _hazards(self, draws: bool) -> Iterator[tuple[slice, Floats, list[Floats]]]:
        """Yield chunks of rows, their times, and their hazards under each treatment."""
        shared = not np.ptp(self.times, axis=0).any()
        for rows, subjects, given in self.encoded(self.times.shape[1]):
            seeds = range(len(given)) if draws else [None] * len(given)
            hazards = [
                self.model.hazards(subjects, *pair) for pair in zip(given, seeds, strict=True)
            ]
            yield rows, self.times[0] if shared else self.times[rows], hazards

    def _early(
        self, statistic: Statistic, rows: slice, times: Floats, hazards: list[Floats]
    ) -> Floats:
        """Return the variance from unseen early effects, of one treatment or between two."""
        given = [option[rows] for option in self.options]
        pairs = zip(hazards, given, strict=True)
        total = sum(self.model.early_variance(statistic, own[0], one, times) for own, one in pairs)
        if len(given) == 1:
            return np.asarray(total)
        # Similar doses share their early effect, and a treatment has none against itself.
        first, second = map(self.model.latent.treatment.encode, given)
        return np.asarray(total * np.sum((first - second) ** 2, axis=1, keepdims=True).clip(max=1))

    def curves(self) -> Floats:
        """Return (n, 1 + causes, times)."""
        shape = len(self.times), 1 + len(self.model.base), self.times.shape[1]
        check_result_size(shape)
        result = np.empty(shape)
        for rows, times, (hazards,) in self._hazards(draws=False):
            result[rows] = self.model.curves(hazards[0], times)
        return result

    def collect(self, statistic: Statistic, with_std: bool) -> Floats:
        """Return a statistic and, if asked, its standard deviation, as (1 or 2, n, times).

        Given two treatments, it is the first one's less the second one's.
        """
        check_result_size(self.times.shape)
        result = np.empty((1 + with_std, *self.times.shape))
        for rows, times, hazards in self._hazards(with_std):
            first, *others = (statistic(one, times) for one in hazards)
            versions = first - sum(others)
            if with_std:
                early = self._early(statistic, rows, times, hazards)
                result[:, rows] = self.model.estimate(versions, early)
            else:
                result[:, rows] = versions
        return result

    def compare(self, statistics: list[Statistic]) -> Floats:
        """Return effects, their stds and the baseline's values, as (3, n, times, statistics)."""
        check_result_size(shape := (*self.times.shape, len(statistics)))
        result = np.empty((3, *shape))
        for rows, times, hazards in self._hazards(draws=True):
            for k, statistic in enumerate(statistics):
                one, other = (statistic(own, times) for own in hazards)
                early = self._early(statistic, rows, times, hazards)
                result[:, rows, :, k] = *self.model.estimate(one - other, early), other[0]
        return result

    def followed(self) -> Array:
        """Tell, as (n, times), whether enough subjects were still at risk under every treatment."""
        arms = [self.model.latent.treatment.arm(given) for given in self.options]
        return self.times <= self.model.followed[arms].min(0)[:, None]

    def warn_of_short_follow_up(self) -> None:
        """Warn of times that hardly anybody under one of the treatments was followed to."""
        if not (followed := self.followed()).all():
            warnings.warn(
                "Under one of the treatments compared, hardly anybody was still followed at the "
                f"time {self.times[~followed].min():g}, so the effect there is a guess. "
                "predict_propensity with times= shows which times are supported.",
                OverlapWarning,
                stacklevel=3,
            )
