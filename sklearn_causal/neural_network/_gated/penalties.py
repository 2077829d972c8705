"""The two causal penalties of the gating network: ``alpha * sum(c[j] * size[j])`` over columns.

Each module wraps the network, and returns the sizes beside its output. With fixed coefficients,
both sizes are ``|coef[j]| * std[j]``, as in the lasso.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._training import as_float32
from ..._typing import Floats
from .._training import MEMBERS, Output
from .module import Gate

_SWAPS = 96  # at each update, shared among the columns
_FIXED_SWAPS = 24  # of each column, to validate on
_SMOOTHING = 0.02  # below this influence the penalty is quadratic


class LocalPenalty(nn.Module):
    """Equation 3: a column's size in a row is that row's own ``|coefficient| * std``.

    With squashing it is approximate: it adds the coefficients of the column's two inputs.
    """

    coef: Tensor
    std: Tensor

    def __init__(self, gate: Gate, inputs: Floats, coef: Floats) -> None:
        super().__init__()
        self.gate = gate
        self.register_buffer("coef", as_float32(coef))
        self.register_buffer("std", as_float32(inputs.std(axis=0).reshape(2, -1)))

    def forward(self, batch: Tensor) -> Output:
        linear, squashed = self.gate.coefficients(batch)
        local = (self.coef + linear) * self.std[0] + squashed * self.std[1]
        return Output(self.gate(batch), local.abs())


class InfluencePenalty(nn.Module):
    """A column's size is its influence on the log odds f, by whatever route.

    That is ``sqrt(mean((f(x) - f(x with the column's value from another row))**2) / 2)``, estimated
    from a few such swaps at each update. Under equation 3, an effect of the label can act for free
    through the coefficient of a cause. The last size is the network's `Gate.complexity`.
    """

    def __init__(
        self, gate: Gate, inputs: Floats, coef: Floats, row_weight: Floats, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.gate, self.inputs, self.coef, self.rng = gate, inputs.astype(np.float32), coef, rng
        # Swapping between two rows at the column's centre changes nothing, and rare codes have
        # little else. So the first row is drawn from those off the centre, and the pair reweighted.
        self.off_centre = inputs[:, : len(coef)].T != 0
        mass = (self.off_centre * row_weight).ravel()
        self.cells, self.share = np.flatnonzero(mass), self.off_centre @ row_weight
        self.cell_edges = (mass[self.cells] / self.share[self.cells // len(inputs)]).cumsum()
        self.row_edges = row_weight.cumsum()[:-1]
        self.fixed_swaps = self.draw_swaps(_FIXED_SWAPS)

    def draw_swaps(self, count: int) -> tuple[Any, Any, Any]:
        """Return rows before and after a swap, the lasso's change, and each pair's weight."""
        columns, (n, width) = np.repeat(np.arange(len(self.coef)), count), self.inputs.shape
        first, second = self.rng.uniform(1e-9, 1 - 1e-9, (2, len(columns)))
        rows = self.cells[self.cell_edges.searchsorted(columns + first)] % n
        donors, pair = self.row_edges.searchsorted(second), np.arange(len(columns))
        before, after = self.inputs[rows], self.inputs[rows]
        for place in columns, columns + width // 2:  # the linear input, and the squashed one
            after[pair, place] = self.inputs[donors, place]
        change = (after - before)[pair, columns] * self.coef[columns]
        weight = self.share[columns] * np.where(self.off_centre[columns, donors], 0.5, 1)
        return np.vstack([before, after]), change, weight

    def forward(self, batch: Tensor) -> Output:
        k, n = len(self.coef), batch.shape[-2]
        swaps = self.draw_swaps(max(2, _SWAPS // k)) if self.training else self.fixed_swaps
        swapped, change, weight = (torch.from_numpy(part).to(batch) for part in swaps)
        rows = torch.cat([batch, swapped.expand(*batch.shape[:-2], -1, -1)], dim=-2)
        # Dropout would make the two rows of a swap differ, and that would count as influence.
        logits, before, after = self.gate(rows, n).split([n, len(change), len(change)], dim=1)
        square = (weight * (after - before + change) ** 2).view(MEMBERS, k, -1).mean(2)
        influence = (square + _SMOOTHING**2).sqrt()
        return Output(logits, torch.column_stack([influence, self.gate.complexity()])[:, None])
