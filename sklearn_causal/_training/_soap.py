"""The SOAP optimiser (Vyas et al., 2024), for layers that stack independent members."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_MAX_SIDE = 320  # longer sides keep their own axes: rotating them costs more than it gains
_REFRESH = 40  # updates between eigendecompositions


class _Layer:
    """Adam's moments for one (members, rows, columns) parameter, in its gradients' eigenbasis."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight
        self.mean, self.square = torch.zeros_like(weight), torch.zeros_like(weight)
        members, *sides = weight.shape
        self.factors = [
            weight.new_zeros(members, side, side) if 1 < side <= _MAX_SIDE else None
            for side in sides
        ]
        self.bases: list[Tensor | None] = [None, None]

    def rotate(self, x: Tensor, back: bool = False) -> Tensor:
        left, right = self.bases
        if left is not None:
            x = torch.bmm(left if back else left.mT, x)
        if right is not None:
            x = torch.bmm(x, right.mT if back else right)
        return x

    def observe(self, grad: Tensor, memory: float) -> None:
        for factor, side in zip(self.factors, (grad, grad.mT), strict=True):
            if factor is not None:
                factor.baddbmm_(side, side.mT, beta=memory, alpha=1 - memory)

    def refresh(self) -> None:
        """Move to the present eigenbasis, carrying both moments along."""
        for axis, (factor, old) in enumerate(zip(self.factors, self.bases, strict=True)):
            if factor is None:
                continue
            size = factor.diagonal(dim1=1, dim2=2).amax(1)[:, None, None] + 1e-30
            # An uneven ridge, since LAPACK can fail on many equal eigenvalues.
            ridge = torch.linspace(1e-6, 2e-6, factor.shape[1], dtype=factor.dtype, device="cpu")
            # On the CPU, because Apple's GPUs have no eigendecomposition.
            new = torch.linalg.eigh((factor / size).cpu() + ridge.diag()).eigenvectors.to(factor)
            turn = new if old is None else old.mT @ new
            if axis == 0:
                self.mean, self.square = turn.mT @ self.mean, turn.mT.square() @ self.square
            else:
                self.mean, self.square = self.mean @ turn, self.square @ turn.square()
            self.bases[axis] = new


class Soap:
    """Adam, run in the eigenbasis of each layer's row and column gradient covariances.

    Packaged versions would read the members' axis as a third side of one tensor, and couple the
    members. Not deriving from ``torch.optim.Optimizer`` saves importing torch's compiler, which
    takes longer than a small fit.
    """

    def __init__(self, groups: list[dict[str, Any]], lr: float, weight_decay: float = 0) -> None:
        self.layers = [_Layer(weight) for group in groups for weight in group["params"]]
        self.param_groups: list[dict[str, Any]] = [{"lr": lr}]
        self.weight_decay, self.count = weight_decay, 0

    def zero_grad(self) -> None:
        """Forget the last gradients."""
        for layer in self.layers:
            layer.weight.grad = None

    def step(self) -> None:
        """Update the weights from their gradients."""
        self.count += 1
        rate = self.param_groups[0]["lr"]
        debiased = rate * (1 - _MEMORY**self.count) ** 0.5 / (1 - _MOMENTUM**self.count)
        early = self.count < _REFRESH
        with torch.no_grad():
            for layer in self.layers:
                if (grad := layer.weight.grad) is None:
                    continue
                if early or self.count % 2:
                    layer.observe(grad, _MEMORY**2)
                if self.count % _REFRESH == 0 or self.count in (4, 16):
                    layer.refresh()
                grad = layer.rotate(grad)
                layer.mean.lerp_(grad, 1 - _MOMENTUM)
                layer.square.lerp_(grad * grad, 1 - _MEMORY)
                move = layer.rotate(layer.mean * (layer.square + 1e-20).rsqrt_(), back=True)
                layer.weight.mul_(1 - rate * self.weight_decay).sub_(move, alpha=debiased)
