"""The ensemble of CF-ODE networks: encoder, latent SDE and read-outs."""

from typing import NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from .._training import EnsembleLinear
from ._encoder import Encoder, Record
from ._sde import Dynamics, solve

_MIN_STEPS = 2
_MIN_SCALE = 0.003  # of the outcome's standard deviation


class Architecture(TypedDict):
    """The sizes that rebuild a network around its saved weights."""

    members: int
    latent: int
    width: int
    diffusion: float
    output_scale: float | None  # None: learned
    refinements: int
    guides: list[tuple[int, float]]  # for each outcome: a variable (or -1), and its correlation
    n_inputs: int
    n_variables: int
    n_history_knots: int
    n_code: int
    n_knots: int
    n_outcomes: int


class Course(NamedTuple):
    """Each member's forecast at the outcome's knots."""

    mean: Tensor  # (members, n, knots, outcomes)
    scale: Tensor  # (members, n, knots, outcomes)
    path: Tensor  # (steps + 1, members, n, latent)


class Network(nn.Module):
    """All members side by side: most of a small network's time goes to call overhead."""

    def __init__(self, sizes: Architecture, rng: np.random.Generator | None = None) -> None:
        super().__init__()
        self.sizes = sizes
        members, latent, width = sizes["members"], sizes["latent"], sizes["width"]
        self.substeps = -(-_MIN_STEPS // sizes["n_knots"])
        self.steps = self.substeps * sizes["n_knots"]
        n_outcomes, curves = sizes["n_outcomes"], (sizes["n_variables"], sizes["n_history_knots"])
        self.encoder = Encoder(
            members, sizes["n_inputs"], curves, width, latent, sizes["refinements"], rng
        )
        self.dynamics = Dynamics(members, sizes["n_code"], width, latent, rng)
        self.read_out = EnsembleLinear(members, latent, n_outcomes + 16, rng, gain=0.3)
        self.scale = EnsembleLinear(members, 16, n_outcomes, rng, gain=0.1)

        # The last value of an outcome's guide is one coordinate of the state, and is read from it.
        # Left alone it persists, which is a safe guess for a subject unlike any other.
        self.carried = [(k, j) for k, (j, _) in enumerate(sizes["guides"][:latent]) if j >= 0]
        with torch.no_grad():
            for k, _ in self.carried:
                self.read_out.weight[:, k, k] = sizes["guides"][k][1]
                self.encoder.last.weight[:, :, k] = 0

    def encode(self, record: Record) -> tuple[Tensor, list[Tensor]]:
        """Return the state at time zero, (members, n, latent), and the curves recalled."""
        start, recalled = self.encoder(record)
        carried = torch.zeros_like(start[0])
        for k, variable in self.carried:
            carried[:, k] = record.latest[:, variable]
        return start + carried, recalled

    @property
    def like(self) -> Tensor:
        """A tensor with the network's dtype and device."""
        return self.scale.weight

    def forward(self, start: Tensor, code: Tensor, noise: Tensor) -> Course:
        """Follow the latent state from ``start`` under the treatments ``code``."""
        members, n, _ = start.shape
        n_knots, n_outcomes = self.sizes["n_knots"], self.sizes["n_outcomes"]
        path = solve(self.dynamics(code, self.steps), start, noise, self.sizes["diffusion"])
        states = path[self.substeps :: self.substeps].permute(1, 2, 0, 3).flatten(1, 2)
        mean, hidden = self.read_out(states).split([n_outcomes, 16], dim=2)
        if (fixed := self.sizes["output_scale"]) is None:
            scale = softplus(self.scale(silu(hidden.contiguous()))) + _MIN_SCALE
        else:
            scale = torch.full_like(mean, fixed)
        shape = members, n, n_knots, n_outcomes
        return Course(mean.view(shape), scale.view(shape), path)
