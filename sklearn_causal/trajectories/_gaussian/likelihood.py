"""The Gaussian likelihood, which trains the networks on continuous outcomes."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..._cohort.splines import spline_weights
from ..._typing import Floats, Mask
from .._latent_model import LatentModel
from .._likelihoods import Observed
from .._sample import Sample
from .._settings import Settings
from .fit import fit_outcomes
from .forecast import GaussianOutcomes
from .scale import OutcomeScale


class Gaussian(NamedTuple):
    """Each measurement is normal, with a standard deviation that is learned or else fixed."""

    scale: OutcomeScale

    @property
    def n_parameters(self) -> int:
        return 2 if self.scale.fixed_std is None else 1

    def kl_scale(self, n_measurements: float) -> float:
        # With a fixed standard deviation the loss is this multiple of the log loss, so that a
        # kl_weight of 1 gives the evidence lower bound. A learned one has no single multiple.
        return 1.0 if self.scale.fixed_std is None else self.scale.fixed_std / n_measurements

    def transform(self, y: Floats, positions: Floats) -> Floats:
        mean = spline_weights(positions, len(self.scale.mean)) @ self.scale.mean
        return (y - mean) / self.scale.spread

    def loss(self, parameters: Tensor, observed: Observed) -> Tensor:
        """Return the log loss, each term weighted by its own standard deviation (beta-NLL).

        Unweighted, hard subjects are explained away as noise and stop being learned. The weight
        takes no gradient, so the optimum is still the conditional mean and standard deviation.
        """
        mean, std = self.scale.mean_and_std(parameters)
        residual = observed.interpolate(mean) - observed.values
        log_std = observed.interpolate(std.log())
        std = log_std.exp()
        return ((log_std + 0.5 * (residual / std) ** 2) * std.detach() * observed.weight).sum(
            (2, 3)
        )

    def error(self, parameters: Floats, sample: Sample) -> float:
        mean = parameters[..., 0]
        miss = spline_weights(sample.positions, mean.shape[1]) @ mean - sample.y
        # Averaging each subject's own root mean square keeps one outlier from deciding.
        return float(np.sqrt(np.nanmean(miss**2, axis=(1, 2))).mean())

    def fit_outcome_model(
        self,
        model: LatentModel,
        sample: Sample,
        held_out: Mask,
        settings: Settings,
        rng: np.random.Generator,
    ) -> GaussianOutcomes:
        return fit_outcomes(self.scale, model, sample, held_out, settings, rng)
