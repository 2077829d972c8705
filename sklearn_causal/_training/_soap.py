"""The SOAP optimiser (Vyas et al., 2024), for layers that stack independent members."""

from typing import Any

import torch
from torch import Tensor

_BETA1, _BETA2 = 0.95, 0.99  # as in Adam
_MAX_SIDE = 320  # longer sides keep their own axes: rotating them costs more than it gains
_REFRESH = 40  # updates between eigendecompositions

State = dict[str, Any]


def _new_state(weight: Tensor, rotate: bool) -> State:
    """Start Adam's two moments for a (members, rows, columns) parameter, and its two bases."""
    members, *sides = weight.shape
    return {
        "step": 0,
        "mean": torch.zeros_like(weight),
        "square": torch.zeros_like(weight),
        "covariances": [
            weight.new_zeros(members, side, side) if rotate and 1 < side <= _MAX_SIDE else None
            for side in sides
        ],
        "bases": [None, None],
    }


def _rotate(x: Tensor, bases: list[Tensor | None], back: bool = False) -> Tensor:
    left, right = bases
    if left is not None:
        x = torch.bmm(left if back else left.mT, x)
    if right is not None:
        x = torch.bmm(x, right.mT if back else right)
    return x


def _refresh_bases(state: State) -> None:
    """Move to the covariances' present eigenvectors, carrying both moments along."""
    for axis, matrix in enumerate(state["covariances"]):
        if matrix is None:
            continue
        size = matrix.diagonal(dim1=1, dim2=2).amax(1)[:, None, None] + 1e-30
        # An uneven ridge, since LAPACK can fail on many equal eigenvalues.
        ridge = torch.linspace(1e-6, 2e-6, matrix.shape[1], dtype=matrix.dtype, device="cpu")
        # On the CPU, because Apple's GPUs have no eigendecomposition.
        new = torch.linalg.eigh((matrix / size).cpu() + ridge.diag()).eigenvectors.to(matrix)
        turn = new if (old := state["bases"][axis]) is None else old.mT @ new
        for name, factor in [("mean", turn), ("square", turn.square())]:
            state[name] = factor.mT @ state[name] if axis == 0 else state[name] @ factor
        state["bases"][axis] = new


def _move(state: State, grad: Tensor) -> Tensor:
    """Take a gradient into the state, and return Adam's direction."""
    step = state["step"] = state["step"] + 1
    if step < _REFRESH or step % 2:  # every other gradient is enough, once the bases settle
        for matrix, side in zip(state["covariances"], (grad, grad.mT), strict=True):
            if matrix is not None:
                matrix.baddbmm_(side, side.mT, beta=_BETA2**2, alpha=1 - _BETA2**2)
    if step % _REFRESH == 0 or step in (4, 16):
        _refresh_bases(state)
    grad = _rotate(grad, state["bases"])
    state["mean"].lerp_(grad, 1 - _BETA1)
    state["square"].lerp_(grad * grad, 1 - _BETA2)
    return _rotate(state["mean"] * (state["square"] + 1e-20).rsqrt_(), state["bases"], back=True)


def _debias(step: int) -> float:
    return float((1 - _BETA2**step) ** 0.5 / (1 - _BETA1**step))


class Soap(torch.optim.Optimizer):
    """Adam, run in the eigenbasis of each layer's row and column gradient covariances.

    Packaged versions would read the members' axis as a third side of one tensor, and couple the
    members. Without ``rotate`` it is AdamW.
    """

    def __init__(
        self, params: Any, lr: float, weight_decay: float = 0, rotate: bool = True
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "rotate": rotate})

    # torch's own versions of the next two methods import its compiler, which takes longer than a
    # small fit.
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters, with their own settings."""
        self.param_groups.append(
            self.defaults | param_group | {"params": list(param_group["params"])}
        )

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the last gradients."""
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def step(self, closure: Any = None) -> Any:
        """Update the weights from their gradients, which ``closure`` computes if it is given."""
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    if weight.grad is not None:
                        state = self.state[weight] or _new_state(weight, group["rotate"])
                        self.state[weight] = state
                        move = _move(state, weight.grad)
                        weight.mul_(1 - group["lr"] * group["weight_decay"])
                        weight.sub_(move, alpha=group["lr"] * _debias(state["step"]))
        return loss
