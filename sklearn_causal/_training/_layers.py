"""Layers that run all members of an ensemble in one product, and their weights as arrays."""

from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_Module = TypeVar("_Module", bound=nn.Module)


class EnsembleLinear(nn.Module):
    """An affine map for each member, initialised from ``rng`` and not from torch's generator.

    The bias is the last row of ``weight``, so that the optimiser treats a layer as one matrix.
    With ``rng=None`` the weights are left at zero, for :func:`load_weights` to fill.
    """

    def __init__(
        self, members: int, n_in: int, n_out: int, rng: np.random.Generator | None, gain: float = 1
    ) -> None:
        super().__init__()
        weight = np.zeros((members, n_in + 1, n_out), dtype=np.float32)
        if rng is not None:
            weight[:] = rng.normal(scale=gain / np.sqrt(n_in + 1), size=weight.shape)
        self.weight = nn.Parameter(torch.from_numpy(weight))
        self.fixed_parts: tuple[Tensor, Tensor] | None = None  # set once the weights are final

    def parts(self) -> tuple[Tensor, Tensor]:
        """Return the matrix and the bias; a loop that reuses a layer splits it only once."""
        if self.fixed_parts is not None:
            return self.fixed_parts
        matrix, bias = (weight := self.weight).split_with_sizes([weight.shape[1] - 1, 1], dim=1)
        return matrix, bias

    def forward(self, x: Tensor) -> Tensor:
        """Map (members, rows, n_in), or (rows, n_in) shared by all, to (members, rows, n_out)."""
        matrix, bias = self.parts()
        return torch.baddbmm(bias, x if x.ndim == 3 else x.expand(len(matrix), -1, -1), matrix)


def saved_weights(module: nn.Module) -> dict[str, NDArray[np.float32]]:
    """Copy a module's weights to plain arrays, which load without a GPU."""
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_weights(
    module: _Module, weights: dict[str, NDArray[np.float32]], dtype: str = "float64"
) -> _Module:
    """Fill a module for prediction: by default in float64, so that a row ignores its batch."""
    state = {name: torch.from_numpy(value.astype(dtype)) for name, value in weights.items()}
    module.load_state_dict(state, assign=True)
    for layer in module.requires_grad_(False).modules():
        if isinstance(layer, EnsembleLinear):
            layer.fixed_parts = layer.parts()
    return module.eval()
