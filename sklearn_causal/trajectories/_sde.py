"""The latent SDE, ``dh = f(h, u(treatment, t)) dt + diffusion dW``, and its KL term.

Solver time runs from 0 to 1, in even steps that land on the outcome's knots.
"""

from collections.abc import Callable

import numpy as np
import torch
import torchsde
from torch import Tensor, nn
from torch.nn.functional import silu

from .._training import EnsembleLinear

_SPEED = 3  # how far a drift of one moves the state over the whole course

Drift = Callable[[int, Tensor], Tensor]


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
    """The SDE as torchsde wants it: flat states, and time in whole steps, which cannot round."""

    noise_type, sde_type = "diagonal", "ito"

    def __init__(self, drift: Drift, start: Tensor, steps: int, diffusion: float) -> None:
        self.drift, self.shape, self.steps = drift, start.shape, steps
        self.spread = start.new_tensor(diffusion / steps**0.5).expand_as(start.flatten(0, 1))

    def f(self, t: Tensor, state: Tensor) -> Tensor:
        return self.drift(int(t), state.view(self.shape)).view_as(state) / self.steps

    def g(self, t: Tensor, state: Tensor) -> Tensor:
        return self.spread


def solve(drift: Drift, start: Tensor, noise: Tensor, diffusion: float) -> Tensor:
    """Integrate by Euler-Maruyama.

    Parameters
    ----------
    drift : callable
        ``drift(step, state)``, shaped like the state.
    start : Tensor of shape (members, n, latent)
    noise : Tensor of shape (steps, members, n, latent)
        Standard normal draws.
    diffusion : float

    Returns
    -------
    path : Tensor of shape (steps + 1, members, n, latent)
    """
    steps = len(noise)
    path = torchsde.sdeint(
        _Equation(drift, start, steps, diffusion),
        start.flatten(0, 1),
        torch.arange(steps + 1, dtype=start.dtype, device=start.device),
        bm=_DrawnBrownian(noise.flatten(1, 2)),
        method="euler",
        dt=1,
    )
    return path.view(steps + 1, *start.shape)


def kl_divergence(path: Tensor, noise: Tensor, diffusion: float) -> Tensor:
    """Return each path's term of the KL from a driftless prior with the same diffusion.

    By Girsanov's theorem it is the integral of ``|f / diffusion|^2 / 2``. An Euler step less its
    noise is ``f dt``, so the drift need not be evaluated again.
    """
    steps = len(noise)
    moves = torch.add(path.diff(dim=0), noise, alpha=-diffusion / steps**0.5)
    return (moves * moves).sum((0, 3)) * (steps / (2 * diffusion**2))


class Dynamics(nn.Module):
    """The drift ``f``, and the push ``u`` that a treatment gives it at each time."""

    def __init__(
        self, members: int, n_code: int, width: int, latent: int, rng: np.random.Generator | None
    ) -> None:
        super().__init__()
        self.clock = EnsembleLinear(members, 1, 16, rng, gain=2)
        self.push = EnsembleLinear(members, 16, (n_code + 1) * width, rng)
        self.first = EnsembleLinear(members, latent, width, rng)
        self.second = EnsembleLinear(members, width, width, rng)
        self.last = EnsembleLinear(members, width, latent, rng, gain=0.3)

    def forward(self, code: Tensor, steps: int) -> Drift:
        """Return the drift under the treatments ``code``, (n, n_code)."""
        starts = torch.arange(steps, dtype=code.dtype, device=code.device)
        middles = (starts[:, None] + 0.5) * (4 / steps) - 2
        first, bias = self.first.parts()
        members, _, width = first.shape
        pushes = self.push(torch.tanh(self.clock(middles))).view(members, steps, -1, width)
        # The push is linear in the treatment's code, so it joins the first layer's matrix.
        matrices = [torch.cat([first, push, bias], dim=1) for push in pushes.unbind(1)]
        inputs = torch.cat([code, code.new_ones(len(code), 2)], dim=1).expand(members, -1, -1)
        second, second_bias = self.second.parts()
        last, last_bias = (part * _SPEED for part in self.last.parts())

        def drift(step: int, state: Tensor) -> Tensor:
            hidden = silu(torch.bmm(torch.cat([state, inputs], dim=2), matrices[step]))
            return torch.baddbmm(last_bias, silu(torch.baddbmm(second_bias, hidden, second)), last)

        return drift
