"""A fitted model up to the likelihood's parameters: all that no kind of outcome changes."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._cohort.codes import Codes
from .._cohort.covariates import as_covariates, covariates_of
from .._cohort.features import Cohort, Scaling, cells_a_row, chunks, featurise
from .._parts import part
from .._propensity import MIN_RATIO, Propensity, balancing_score, excluded, propensity
from .._training import load_weights
from .._typing import Array, Floats, Mask
from ._gaps import MAX_DISTANCE, distance
from ._latent.encoder import encoder_input
from ._latent.module import Architecture, LatentSDE
from ._support import Support
from ._time_grid import TimeGrid
from ._treatments import Treatment

_CELLS_A_RESULT = 80  # of work arrays, for each subject, time and outcome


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

    @cached_property
    def module(self) -> LatentSDE:
        """The networks, built on first use."""
        return load_weights(LatentSDE(self.architecture), self.weights)

    def encode(self, cohort: Cohort, n_times: int = 0) -> Iterator[tuple[slice, "Subjects"]]:
        """Yield the cohort in chunks that are small enough to forecast at ``n_times``."""
        results = (n_times + len(self.grid.knots)) * self.architecture.n_outcomes * _CELLS_A_RESULT
        cells = cells_a_row(cohort, self.scaling) + self.brownian.size + results
        for rows in chunks(len(cohort.static), cells):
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
        self.score = balancing_score(model.propensity if model.balanced else None, self.covariates)
        history = encoder_input(self.features, self.score, model.module.like)
        with torch.inference_mode():
            self.state = model.module.encode(history)[0]

    def parameters(self, given: Floats) -> Tensor:
        """Return the likelihood's parameters, (paths, members, n, knots, outcomes, parameters)."""
        model = self.model
        controls = model.treatment.controls(given, model.grid)
        with torch.inference_mode():
            return model.module.simulate(self.state, controls, model.grid, model.brownian)

    def propensity_ratio(self, given: Floats) -> Floats:
        """Return how likely each subject was to get this treatment, against the average one."""
        if self.model.propensity is None:
            return np.ones(len(given))
        return propensity(self.model.propensity, self.covariates, given)[1]
