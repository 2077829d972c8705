"""The latent SDE, ``dh = f(h, u(controls, t)) dt + diffusion dW``, and its KL term."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torchsde
from torch import Tensor, nn
from torch.nn.functional import silu

from ..._training import EnsembleLinear
from ..._typing import Floats

_SPEED = 3  # how far an output of 1 from the drift's network moves the state over the whole course
_TIME_FEATURES = 16

# The drift at a state of shape (members, n, latent), in the step with this number.
DriftAt = Callable[[int, Tensor], Tensor]


class _DrawnBrownian(torchsde.BaseBrownian):
    """Increments drawn beforehand, so that neither the batch nor a global seed affects them."""

    levy_area_approximation = "none"

    def __init__(self, increments: Tensor) -> None:
        self.increments = increments

    def __call__(self, ta: Tensor, tb: Tensor | None = None, **kwargs: bool) -> Tensor:
        return self.increments[int(ta)]

    def __repr__(self) -> str:
        return f"_DrawnBrownian(steps={len(self.increments)})"

    @property
    def dtype(self) -> torch.dtype:
        return self.increments.dtype

    @property
    def device(self) -> torch.device:
        return self.increments.device

    @property
    def shape(self) -> torch.Size:
        return self.increments.shape[1:]


class _Equation:
    """The SDE as torchsde wants it, with flat states.

    Its time counts whole steps, since rounding in a fractional time would add a sliver of a step.
    The real step sizes scale the drift and the Brownian increments instead. It keeps the state at
    the start of each step, which torchsde would otherwise find again by interpolation.
    """

    noise_type, sde_type = "diagonal", "ito"

    def __init__(self, drift: DriftAt, start: Tensor, step_sizes: Floats, diffusion: float) -> None:
        self.drift, self.shape, self.step_sizes = drift, start.shape, step_sizes.tolist()
        self.diffusion = start.new_tensor(diffusion).expand_as(start.flatten(0, 1))
        self.states: list[Tensor] = []

    def f(self, t: Tensor, state: Tensor) -> Tensor:
        # torchsde makes its first call twice, to check the shapes.
        if (step := int(t)) == len(self.states):
            self.states.append(state.view(self.shape))
            self.move = self.drift(step, self.states[step]).view_as(state) * self.step_sizes[step]
        return self.move

    def g(self, t: Tensor, state: Tensor) -> Tensor:
        return self.diffusion


def _increments(noise: Tensor, step_sizes: Floats) -> Tensor:
    return noise * noise.new_tensor(np.sqrt(step_sizes))[:, None, None, None]


def solve(
    drift: DriftAt, start: Tensor, step_sizes: Floats, noise: Tensor | None, diffusion: float
) -> Tensor:
    """Integrate by Euler-Maruyama.

    Parameters
    ----------
    drift : callable
        ``drift(step, state)``, shaped like the state. It is called once for each step.
    start : Tensor of shape (members, n, latent)
    step_sizes : ndarray of shape (steps,)
    noise : Tensor of shape (steps, members, n, latent), or None
        Standard normal draws. None gives the path without noise.
    diffusion : float

    Returns
    -------
    path : Tensor of shape (steps + 1, members, n, latent)
    """
    if noise is None:  # an ordinary equation, on which torchsde's bookkeeping would double the time
        states = [start]
        for step, size in enumerate(step_sizes.tolist()):
            states.append(torch.add(states[-1], drift(step, states[-1]), alpha=size))
    else:
        equation = _Equation(drift, start, step_sizes, diffusion)
        _, end = torchsde.sdeint(
            equation,
            start.flatten(0, 1),
            start.new_tensor([0, len(step_sizes)]),
            bm=_DrawnBrownian(_increments(noise, step_sizes).flatten(1, 2)),
            method="euler",
            dt=1,
        )
        states = [*equation.states, end.view(start.shape)]
    # Each member's states lie together in memory, so that one product reads them all out.
    return torch.stack(states, dim=1).transpose(0, 1)


def kl_divergence(path: Tensor, step_sizes: Floats, noise: Tensor, diffusion: float) -> Tensor:
    """Return each path's term of the KL from a driftless prior with the same diffusion.

    By Girsanov's theorem it is the integral of ``|f / diffusion|^2 / 2``. An Euler step less its
    noise is ``f dt``, so the drift need not be evaluated again.
    """
    moves = torch.add(path.diff(dim=0), _increments(noise, step_sizes), alpha=-diffusion)
    per_step = moves.new_tensor(1 / (2 * diffusion**2 * step_sizes))[:, None, None]
    return ((moves * moves).sum(3) * per_step).sum(0)


class DriftWeights(NamedTuple):
    """The drift's layers on one grid of steps."""

    first: tuple[Tensor, ...]  # for each step, (members, latent + n_controls + 2, width)
    second: tuple[Tensor, Tensor]  # a matrix and a bias
    last: tuple[Tensor, Tensor]


class Drift(nn.Module):
    """The drift ``f(h, u)``, with the control input ``u(t) = U(t) [controls(t), 1]``.

    ``f`` has two hidden layers, and ``u`` is added to the first. ``U`` is a network of time.
    """

    def __init__(
        self,
        members: int,
        n_controls: int,
        width: int,
        latent: int,
        rng: np.random.Generator | None,
    ) -> None:
        super().__init__()
        self.time = EnsembleLinear(members, 1, _TIME_FEATURES, rng, gain=2)
        self.control_input = EnsembleLinear(members, _TIME_FEATURES, (n_controls + 1) * width, rng)
        self.first = EnsembleLinear(members, latent, width, rng)
        self.second = EnsembleLinear(members, width, width, rng)
        self.last = EnsembleLinear(members, width, latent, rng, gain=0.3)

    def weights(self, step_sizes: Floats) -> DriftWeights:
        """Return the layers in each of these steps."""
        steps, (first, bias) = len(step_sizes), self.first.parts()
        members, _, width = first.shape
        middles = first.new_tensor(4 * (step_sizes.cumsum() - step_sizes / 2) - 2)[:, None]
        by_step = self.control_input(torch.tanh(self.time(middles))).view(members, steps, -1, width)
        # One product then gives the whole first layer: [h, controls, 1, 1] @ [first; U; bias].
        first, bias = (part.expand(steps, -1, -1, -1) for part in (first, bias))
        matrices = torch.cat([first, by_step.transpose(0, 1), bias], dim=2).unbind()
        second = self.second.parts()
        last, last_bias = (part * _SPEED for part in self.last.parts())
        return DriftWeights(matrices, second, (last, last_bias))

    def forward(
        self, controls: Tensor, step_sizes: Floats, weights: DriftWeights | None = None
    ) -> DriftAt:
        """Return the drift under ``controls``, of shape (n, steps, n_controls).

        Once training is over, the caller may keep the result of :meth:`weights` and pass it in.
        """
        matrices, (second, second_bias), (last, last_bias) = weights or self.weights(step_sizes)
        inputs = torch.cat([controls, controls.new_ones(*controls.shape[:2], 2)], dim=2)
        each_step = inputs.expand(last.shape[0], -1, -1, -1).unbind(2)

        def drift(step: int, state: Tensor) -> Tensor:
            hidden = silu(torch.bmm(torch.cat([state, each_step[step]], dim=2), matrices[step]))
            return torch.baddbmm(last_bias, silu(torch.baddbmm(second_bias, hidden, second)), last)

        return drift
