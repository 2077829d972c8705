"""An ensemble of latent SDEs. It knows neither kinds of treatment nor kinds of outcome."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from ..._parts import part
from ..._training import EnsembleLinear, as_float32, tensor_like
from ..._typing import Floats
from .._time_grid import TimeGrid
from .encoder import CurveEncoder, EncoderInput, GRUEncoder
from .sde import Drift, DriftWeights, kl_divergence, solve

_HEAD_WIDTH = 16


@part
class Architecture:
    """The sizes that rebuild a module around its saved weights."""

    members: int
    encoder: str
    refinements: int
    latent: int
    width: int
    diffusion: float
    n_static: int  # the balancing score, the static columns, and whether each column is missing
    n_variables: int
    n_history_knots: int
    n_controls: int
    n_outcomes: int
    n_parameters: int  # of the likelihood, for each outcome
    control_gain: float = 1.0  # the larger, the sooner the treatment's effect is learned


@dataclass(frozen=True)
class Inputs:
    """A batch of subjects, and what drives their paths."""

    history: EncoderInput
    controls: Tensor  # (n, steps, n_controls)
    grid: TimeGrid
    noise: Tensor  # (steps, members, n, latent): standard normal draws

    def __len__(self) -> int:
        return len(self.controls)


class Outputs(NamedTuple):
    """What the training objective needs of a batch."""

    parameters: Tensor  # (members, n, knots, outcomes, n_parameters)
    kl: Tensor | float  # (members, n)
    reconstructions: list[Tensor]


class LatentSDE(nn.Module):
    """Encodes a history, integrates its state forward, and reads out a likelihood's parameters.

    All members run side by side, since most of a small network's time goes to call overhead.
    """

    skip: Tensor

    def __init__(self, sizes: Architecture, rng: np.random.Generator | None = None) -> None:
        super().__init__()
        self.sizes = sizes
        members, latent, width = sizes.members, sizes.latent, sizes.width
        curves = sizes.n_variables, sizes.n_history_knots
        self.encoder = (
            GRUEncoder(members, sizes.n_static, sizes.n_variables, width, latent, rng)
            if sizes.encoder == "gru"
            else CurveEncoder(
                members, sizes.n_static, curves, width, latent, sizes.refinements, rng
            )
        )
        self.drift = Drift(members, sizes.n_controls, width, latent, rng)
        self.linear_head = EnsembleLinear(members, latent, sizes.n_outcomes + _HEAD_WIDTH, rng, 0.3)
        n_others = sizes.n_outcomes * (sizes.n_parameters - 1)
        self.other_head = EnsembleLinear(members, _HEAD_WIDTH, n_others, rng, gain=0.1)
        self.register_buffer("skip", as_float32(np.zeros((sizes.n_variables, latent))))

    def carry_forward(self, slopes: Floats) -> None:
        """Start as the forecast ``latest value @ slopes``, with slopes of (variables, outcomes).

        A skip connection copies the value into the state. Unless training moves it, it persists,
        which is a safe guess for a subject unlike any other.
        """
        with torch.no_grad():
            for variable, k in np.argwhere(slopes[:, : self.sizes.latent]):
                self.skip[variable, k], self.linear_head.weight[:, k, k] = 1, slopes[variable, k]
                self.encoder.last.weight[:, :, k] = 0

    @property
    def like(self) -> Tensor:
        """A tensor with the module's dtype and device."""
        return self.linear_head.weight

    def encode(self, history: EncoderInput) -> tuple[Tensor, list[Tensor]]:
        """Return the state at time zero, (members, n, latent), and any reconstructed histories."""
        state, reconstructions = self.encoder(history)
        return state + history.latest @ self.skip, reconstructions

    def integrate(
        self,
        state: Tensor,
        controls: Tensor,
        grid: TimeGrid,
        noise: Tensor | None,
        weights: DriftWeights | None = None,
    ) -> Tensor:
        """Return the path from ``state``, (1 + steps, members, n, latent)."""
        step_sizes = grid.step_sizes
        drift = self.drift(self.sizes.control_gain * controls, step_sizes, weights)
        return solve(drift, state, step_sizes, noise, self.sizes.diffusion)

    def read_out(self, path: Tensor, grid: TimeGrid) -> Tensor:
        """Return the parameters at the knots, (members, n, knots, outcomes, n_parameters).

        The first, such as a mean, is linear in the state. The others have a hidden layer.
        """
        states = path.transpose(0, 1)[:, 1:]
        if len(grid.ends) > len(grid.knots):
            states = states[:, grid.knot_steps.tolist()]
        n_outcomes, shape = self.sizes.n_outcomes, (*states.shape[:3], self.sizes.n_outcomes)
        first, hidden = self.linear_head(states.flatten(1, 2)).split_with_sizes(
            [n_outcomes, _HEAD_WIDTH], 2
        )
        others = self.other_head(silu(hidden.contiguous()))
        others = others.view(*shape, self.sizes.n_parameters - 1)
        return torch.cat([first.view(*shape, 1), others], dim=4).transpose(1, 2)

    def forward(self, inputs: Inputs) -> Outputs:
        """Follow one path for each subject, as training does."""
        grid, diffusion = inputs.grid, self.sizes.diffusion
        state, reconstructions = self.encode(inputs.history)
        path = self.integrate(state, inputs.controls, grid, inputs.noise)
        kl = kl_divergence(path, grid.step_sizes, inputs.noise, diffusion) if diffusion else 0.0
        return Outputs(self.read_out(path, grid), kl, reconstructions)

    def simulate(
        self,
        state: Tensor,
        controls: Floats,
        grid: TimeGrid,
        noise: Floats,
        weights: DriftWeights | None = None,
    ) -> Tensor:
        """Return the parameters on each of several paths, on a new first axis.

        Every subject gets the same ``noise``, of shape (paths, steps, members, latent), so that a
        result depends neither on the batch nor on the call. ``weights`` are as in :class:`Drift`.
        """
        n_paths, n, draws = len(noise), len(controls), None
        if noise.any():
            draws = state.new_tensor(noise).permute(1, 2, 0, 3).repeat_interleave(n, dim=2)
        pushes = tensor_like(np.concatenate([controls] * n_paths), state)
        path = self.integrate(torch.cat([state] * n_paths, dim=1), pushes, grid, draws, weights)
        return self.read_out(path, grid).unflatten(1, (n_paths, n)).transpose(0, 1)
