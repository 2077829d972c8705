"""The likelihood that trains the networks: Gaussian, or the one that belongs to a link."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._cohort.splines import spline_weights
from ..._families.arrays import like
from ..._typing import Floats, Mask
from .._latent_model import LatentModel
from .._likelihoods import Observed
from .._sample import Sample
from .._settings import Settings
from .fit import fit_outcomes
from .forecast import GaussianOutcomes
from .link_scale import between_knots
from .scale import OutcomeScale


class Gaussian(NamedTuple):
    """Each measurement is normal, with a standard deviation that is learned or else fixed.

    Where an outcome has a link, its mean is trained on the binomial or the Poisson deviance
    instead. For yes or no, that is the Bernoulli likelihood.
    """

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
        std, deviance = log_std.exp(), 0
        for k in self.scale.linked:
            own = self._deviance(k, mean, observed.values, observed.splines)
            deviance = deviance + (0.5 * own * observed.weight[..., k]).sum(2)
        if self.scale.linked:  # the normal terms of those outcomes only train their spread
            has_link = residual.new_tensor([k in self.scale.linked for k in range(mean.shape[-1])])
            residual = torch.where(has_link > 0, residual.detach(), residual)
        normal = (log_std + 0.5 * (residual / std) ** 2) * std.detach()
        return (normal * observed.weight).sum((2, 3)) + deviance

    def _deviance(self, k: int, mean: Any, y: Any, splines: Any) -> Any:
        """Score outcome k's standardised means at the knots against its standardised values."""
        scale = self.scale.linked[k]
        centre = like(mean, scale.centre)
        fitted = between_knots(scale.link, splines, mean[..., k] + centre)
        return scale.deviance(y[..., k] + splines @ centre, fitted)

    def error(self, parameters: Floats, sample: Sample) -> float:
        mean = self.scale.mean_and_std(torch.from_numpy(parameters))[0].numpy()
        splines = spline_weights(sample.positions, mean.shape[1])
        squares, deviance = (splines @ mean - sample.y) ** 2, np.zeros(sample.y.shape)
        for k in self.scale.linked:
            deviance[..., k] = self._deviance(k, mean, sample.y, splines)
            squares[..., k] *= 0
        # Averaging each subject's own root mean square keeps one outlier from deciding. For a
        # skewed outcome it would favour the median, so the deviance is averaged as it is.
        root = np.sqrt(np.nanmean(squares, axis=(1, 2))).mean()
        return float(root + 0.5 * np.nanmean(deviance))

    def fit_outcome_model(
        self,
        model: LatentModel,
        sample: Sample,
        held_out: Mask,
        settings: Settings,
        rng: np.random.Generator,
    ) -> GaussianOutcomes:
        return fit_outcomes(self.scale, model, sample, held_out, settings, rng)
