"""A fitted model up to the likelihood's parameters: all that no kind of outcome changes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from .._cohort.codes import Codes
from .._cohort.covariates import as_covariates, covariates_of
from .._cohort.features import Cohort, Scaling, cells_a_row, chunks, featurise
from .._parts import part
from .._propensity import MIN_RATIO, Propensity, balancing_score, excluded, propensity, scored
from .._training import as_array, load_weights, prediction_mode
from .._typing import Array, Floats, Mask
from ._gaps import MAX_DISTANCE, distance
from ._latent.encoder import encoder_input
from ._latent.module import Architecture, LatentSDE
from ._latent.sde import DriftWeights
from ._support import Support
from ._time_grid import TimeGrid
from ._treatments import Treatment

_CELLS_A_RESULT = 80  # of work arrays, for each subject, time and outcome
# A processor takes rows in blocks, and rounds those left over in another way. In float32 that would
# show, so the networks only ever see whole blocks.
_BLOCK = 16


@part
class LatentModel:
    """The trained networks, with what prepares their inputs and what says where they had data."""

    codes: Codes
    scaling: Scaling
    treatment: Treatment
    propensity: Propensity | None  # None if all subjects had one treatment
    balanced: bool  # whether the balancing score is an input
    own_history: list[int]  # each outcome's place among the history's variables, or -1
    support: Support
    grid: TimeGrid
    architecture: Architecture
    weights: dict[str, Array]
    brownian: Floats  # (paths, steps, members, latent): standard normal draws
    precision: str = "float64"  # in which the networks forecast; see in_single_precision

    @cached_property
    def module(self) -> LatentSDE:
        """The networks, built on first use."""
        return load_weights(LatentSDE(self.architecture), self.weights, self.precision)

    @cached_property
    def drift_weights(self) -> DriftWeights:
        """The drift's weights in each step, which no subject or treatment changes."""
        with prediction_mode():
            return self.module.drift.weights(self.grid.step_sizes)

    def in_single_precision(self, cohort: Cohort, given: Floats) -> "LatentModel":
        """Return the model in float32, which is three times as fast, if that is safe here.

        It is safe if a subject's forecast is the same to the last bit whatever the other rows,
        which depends on the processor, its threads and the networks' sizes. So we try it.
        """
        single = replace(self, precision="float32")
        rows, subjects = next(single.encode(cohort))
        together = subjects.parameters(given[rows]).numpy()
        for other in np.arange(together.shape[2])[::-1], np.arange(1):
            apart = Subjects(single, cohort.take(other)).parameters(given[other]).numpy()
            if not np.array_equal(apart, together[:, :, other]):
                return self
        return single

    def encode(self, cohort: Cohort, n_times: int = 0) -> Iterator[tuple[slice, "Subjects"]]:
        """Yield the cohort in chunks that are small enough to forecast at ``n_times``."""
        results = (n_times + len(self.grid.knots)) * self.architecture.n_outcomes * _CELLS_A_RESULT
        cells = cells_a_row(cohort, self.scaling) + self.brownian.size + results
        # Each chunk costs some milliseconds however small, so these are twice the usual size.
        for rows in chunks(len(cohort.static), cells // 2):
            yield rows, Subjects(self, cohort.take(rows))

    def unprecedented(self, cohort: Cohort, given: Floats) -> Mask:
        """Tell which subjects belong to a group in which nobody had this treatment."""
        new = np.any(self.support.new_values(cohort), axis=1)
        return new if self.propensity is None else new | excluded(self.propensity, cohort, given)

    def supported(self, cohort: Cohort, given: Floats, propensity_ratio: Floats) -> Mask:
        """Tell whether subjects like these were given this treatment."""
        near = distance(self.support.doses, given) <= MAX_DISTANCE
        return near & (propensity_ratio >= MIN_RATIO) & ~self.unprecedented(cohort, given)

    def overlap(self, cohort: Cohort, given: Floats) -> tuple[Floats, Mask]:
        """Return each subject's propensity for this treatment, and whether it is supported."""
        if self.propensity is None:
            raise ValueError("This model saw fewer than two treatments, so it has no propensity.")
        own, ratio = propensity(self.propensity, covariates_of(cohort, self.scaling), given)
        return own, self.supported(cohort, given, ratio)


class Subjects:
    """Some subjects, encoded once, to be followed under any treatment."""

    def __init__(self, model: LatentModel, cohort: Cohort) -> None:
        self.model, self.cohort = model, cohort
        self.features = featurise(cohort, model.scaling)
        self.covariates = as_covariates(self.features)
        # The balancing score, the linear models and each treatment's propensity all start here.
        self.scored = scored(model.propensity, self.covariates) if model.propensity else None
        balancing = model.propensity if model.balanced else None
        self.score = balancing_score(balancing, self.scored or self.covariates)
        n = len(self.score)
        self._padded = np.arange(n + -n % _BLOCK) % n
        rows = self._padded if n % _BLOCK else None
        history = encoder_input(self.features, self.score, model.module.like, rows)
        with prediction_mode():
            self._state = model.module.encode(history)[0]
            self.state = as_array(self._state[:, :n])

    def parameters(self, given: Floats) -> Tensor:
        """Return the likelihood's parameters, (paths, members, n, knots, outcomes, parameters)."""
        model, weights = self.model, self.model.drift_weights
        controls = model.treatment.controls(given[self._padded], model.grid)
        with prediction_mode():
            found = model.module.simulate(
                self._state, controls, model.grid, model.brownian, weights
            )
            return found[:, :, : len(given)].double()

    def propensity_ratio(self, given: Floats) -> Floats:
        """Return how likely each subject was to get this treatment, against the average one."""
        if self.model.propensity is None or self.scored is None:
            return np.ones(len(given))
        return propensity(self.model.propensity, self.scored, given)[1]
