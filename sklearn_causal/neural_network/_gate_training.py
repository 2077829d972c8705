"""Trains the gating network under the causal penalty.

Column j pays ``alpha * c[j]`` times its influence: the root mean square change in the log odds
when it alone takes another row's value, over root two. With fixed coefficients that is
``|coef[j]| * std[j]``, the lasso's penalty. A penalty on a column's own coefficients alone would
let an effect of the label act for free, through the coefficients of a cause.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._training import as_float32, saved_weights, training_mode
from .._typing import Floats
from ._ensemble import train_members
from ._gate import Gate, gate_inputs
from ._rows import Sample
from ._screen import Screened, Start
from ._squash import fit_squash

_COMPONENTS = 32
_SWAPS = 96  # at each update, shared among the columns
_FIXED_SWAPS = 24  # of each column, to compare weights on
_SMOOTHING = 0.02  # below this influence the penalty is quadratic
_MEMORY = 0.9
_LEARNING_RATE = 0.04
# Of alpha, on each link of a hidden unit: interactions seldom involve many columns at once.
_LINK_SHARE = 0.04


class InfluencePenalty:
    """Estimates each column's influence from a few swaps at each update."""

    def __init__(
        self,
        inputs: Floats,
        coef: Floats,
        alpha: float,
        weights: Floats,
        row_weight: Floats,
        rng: np.random.Generator,
    ) -> None:
        self.alpha = alpha
        self.inputs, self.coef, self.rng = inputs.astype(np.float32), coef, rng
        k = len(coef)
        # A swap between two rows at the column's centre changes nothing, so one row is off it.
        self.present = inputs[:, :k].T != 0
        mass = (self.present * row_weight).ravel()
        self.places = np.flatnonzero(mass)
        self.share = self.present @ row_weight
        self.edges = (mass[self.places] / self.share[self.places // len(inputs)]).cumsum()
        self.row_edges = row_weight.cumsum()[:-1]
        self.price = as_float32(alpha * weights)
        self.square = as_float32(coef**2 * inputs[:, :k].var(axis=0))
        self.fixed_swaps = self._swaps(_FIXED_SWAPS)

    def _swaps(self, count: int) -> tuple[Any, Any, Any]:
        """Return rows before and after a swap, the lasso's change, and each pair's weight."""
        columns, (n, width) = np.repeat(np.arange(len(self.coef)), count), self.inputs.shape
        first, second = self.rng.uniform(1e-9, 1 - 1e-9, (2, len(columns)))
        rows = self.places[self.edges.searchsorted(columns + first)] % n
        donors, pair = self.row_edges.searchsorted(second), np.arange(len(columns))
        before, after = self.inputs[rows], self.inputs[rows]
        for place in columns, columns + width // 2:
            after[pair, place] = self.inputs[donors, place]
        change = (after - before)[pair, columns] * self.coef[columns]
        weight = self.share[columns] * np.where(self.present[columns, donors], 0.5, 1)
        return np.vstack([before, after]), change, weight

    def _measure(self, gate: Gate, batch: Tensor, swaps: Any) -> tuple[Tensor, Tensor]:
        """Return the outputs on a batch and, from the same pass, each squared influence."""
        swapped, change, weight = (torch.from_numpy(part).to(batch) for part in swaps)
        sizes = [len(batch), len(change), len(change)]
        output, before, after = gate(torch.cat([batch, swapped])).split(sizes, dim=1)
        square = weight * (after - before + change) ** 2
        return output, square.unflatten(1, (len(self.coef), -1)).mean(2)

    def value(self, gate: Gate) -> float:
        no_rows = gate.mean.new_zeros(0, self.inputs.shape[1])
        _, square = self._measure(gate, no_rows, self.fixed_swaps)
        return float((square + _SMOOTHING**2).sqrt().mean(0).cpu() @ self.price)

    def forward(self, gate: Gate, batch: Tensor) -> tuple[Tensor, Tensor]:
        output, square = self._measure(gate, batch, self._swaps(max(2, _SWAPS // len(self.coef))))
        # The root of a few noisy swaps has a biased gradient, so its slope is a running one.
        running = self.square.to(batch)
        slope = self.price.to(batch) / (2 * (running + _SMOOTHING**2).sqrt())
        self.square = torch.lerp(square.detach(), running, _MEMORY)
        return output, (slope * square).sum() + _LINK_SHARE * self.alpha * gate.complexity()


def _co_occurrence_embedding(squashed: Floats) -> Floats:
    """Return the leading singular vectors of the columns' co-occurrence, a row for each column."""
    vectors = np.linalg.svd(squashed.T @ squashed, hermitian=True)[0][:, :_COMPONENTS]
    # Rounding decides a singular vector's sign, and must not decide the model.
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


@training_mode()
def fit_gate(
    start: Start,
    sample: Sample,
    screened: Screened,
    embedding: Floats | None,
    *,
    max_updates: int | None,
    rng: np.random.Generator,
    **options: Any,
) -> tuple[dict[str, Any] | None, int]:
    """Return the network as plain arrays (None unless it beats the lasso), and its updates."""
    columns, curve = screened.columns, fit_squash(screened.block)
    # A suspect keeps one coefficient for all rows, and takes no part in the others'.
    curve["height"][screened.suspect] = 0
    inputs = gate_inputs(screened.block, curve)
    squashed = inputs[:, len(columns) :]
    if embedding is None:
        vectors = _co_occurrence_embedding(squashed)
    else:
        vectors = embedding[columns]
        vectors = vectors * np.sqrt(min(vectors.shape)) / (np.linalg.norm(vectors) or 1)
    gate = Gate(vectors, squashed.mean(axis=0), rng)
    coef = start.coef[columns] * curve["scale"]
    n_updates, improved = train_members(
        gate,
        inputs,
        start.logits[sample.rows],
        sample,
        InfluencePenalty(inputs, coef, start.alpha, screened.weights, sample.weight, rng),
        rng=rng,
        learning_rate=_LEARNING_RATE,
        batch_size=int(np.clip(len(start.y) / 14, 256, 1024)),
        max_updates=max_updates or int(np.clip(2 * np.sqrt(len(start.y)), 150, 1000)),
        **options,
    )
    saved = {"columns": columns, "curve": curve, "weights": saved_weights(gate)}
    return saved if improved else None, n_updates
