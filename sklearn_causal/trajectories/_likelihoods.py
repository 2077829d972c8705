"""What a kind of outcome must provide. ``_gaussian`` is the one kind so far.

A :class:`Likelihood` trains the networks, and then fits an :class:`OutcomeModel` on top of them.
That answers each question with a :class:`Forecast`. ``fit_model`` chooses the likelihood, and no
code outside a kind's own package looks inside any of the three.
"""

from collections.abc import Iterable
from dataclasses import field
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from .._cohort.features import Cohort
from .._families import Family
from .._parts import part
from .._typing import Floats, Mask
from .._weak_confounders import GapShift
from ._latent_model import LatentModel, Subjects
from ._sample import Sample
from ._settings import Settings


class Observed(NamedTuple):
    """A batch of measurements. A gap holds a zero, and has zero weight."""

    values: Tensor  # (n, visits, variables)
    weight: Tensor  # (n, visits, variables)
    splines: Tensor  # (n, visits, knots), or one row if all subjects have the same times

    def interpolate(self, at_knots: Tensor) -> Tensor:
        """Take curves of shape (members, n, knots, variables) to each subject's own visits."""
        return torch.einsum("nvk,mnko->mnvo", self.splines, at_knots)


@part
class Shift:
    """A change of the means, linear in the treatment's controls.

    Times a mean's ``tilt_slope``, it is in the user's units. So a low risk or cost changes little.
    """

    centre: Floats  # (outcomes, controls): where there is no change
    mean: Floats  # (outcomes, controls, knots)
    deviations: Floats  # (outcomes, errors, controls, knots): independent errors of ``mean``
    unexplained: Floats  # (outcomes, knots): the variance that the treatment no longer explains
    by_gaps: dict[int, GapShift] = field(default_factory=dict)  # by outcome

    def at(self, k: int, cohort: Cohort, controls: Floats) -> tuple[Floats, Floats]:
        """Return outcome k's (n, knots) change, and its errors on a first axis."""
        away = controls - self.centre[k]
        change, errors = away @ self.mean[k], away @ self.deviations[k]
        if k not in self.by_gaps:
            return change, errors
        more, error = self.by_gaps[k].at(cohort, away)
        return change + more, np.concatenate([errors, [error]])


class Forecast(Protocol):
    """The distribution of some subjects' outcomes under one treatment.

    Arrays have the shape (n, times, outcomes), and are in the user's units.
    """

    @property
    def mean(self) -> Floats:
        """The expected outcomes."""

    def std(self, kind: str) -> Floats:
        """Return the "total" or the "epistemic" standard deviation."""

    def quantile(self, level: float) -> Floats:
        """Return a quantile of each outcome as it will be measured."""

    def effect_std(self, baseline: Self, of: str) -> Floats:
        """Return the effect's standard deviation; ``of`` is ``std_of`` in ``predict_effect``."""

    def sample(self, rngs: Iterable[np.random.Generator], n_draws: int) -> Iterable[Floats]:
        """Yield each subject's draws, (times, outcomes, n_draws), from their own generator."""


class OutcomeModel(Protocol):
    """Everything that is fitted on top of the networks."""

    @property
    def network_weight(self) -> Floats:
        """The networks' share in the forecast of each outcome."""

    @property
    def families(self) -> list[Family]:
        """The distribution of each outcome, with its bounds."""

    def forecast(self, subjects: Subjects, options: list[Floats], times: Floats) -> list[Forecast]:
        """Forecast at (n, times), under each of the treatments ``options``."""

    def means(self, subjects: Subjects, options: list[Floats], times: Floats) -> list[Floats]:
        """Return only the means of those forecasts, for less work."""

    def shifted(self, shift: Shift) -> Self:
        """Return the model with its effects changed, and less sure of them."""


class Loss(Protocol):
    """The part of a likelihood that trains the networks."""

    @property
    def n_parameters(self) -> int:
        """How many the networks read out, for each outcome and knot."""

    def kl_scale(self, n_measurements: float) -> float:
        """Return what one nat of KL adds to the loss of a subject with so many measurements."""

    def loss(self, parameters: Tensor, observed: Observed) -> Tensor:
        """Return the loss, (members, n), of (members, n, knots, outcomes, n_parameters)."""

    def error(self, parameters: Floats, sample: Sample) -> float:
        """Score (n, knots, outcomes, n_parameters) for early stopping; lower is better."""


class Likelihood(Loss, Protocol):
    """The distribution of the outcomes, given the parameters that the networks read out."""

    def transform(self, y: Floats, positions: Floats) -> Floats:
        """Bring (n, visits, outcomes) from the user's units to the scale of training."""

    def fit_outcome_model(
        self,
        model: LatentModel,
        sample: Sample,
        held_out: Mask,
        settings: Settings,
        rng: np.random.Generator,
    ) -> OutcomeModel:
        """Fit the rest. ``held_out``, (members, n), is True where a member never saw a subject."""
