"""The gating network, which adds to the lasso's coefficients a part that depends on the row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._training import EnsembleLinear, as_float32, load_weights
from .._typing import Floats
from ._ensemble import MEMBERS
from ._rows import dense_chunks
from ._squash import Squash, squash

_STEEPNESS = 4  # of the hidden sigmoids, which gives them a slope of 1


class Gate(nn.Module):
    """``skip(z, u) + gate(E u) . E u``, of a row's standardised columns z and squashed ones u."""

    mean: Tensor

    def __init__(self, embedding: Floats, mean: Floats, rng: np.random.Generator | None) -> None:
        super().__init__()
        k, q = embedding.shape
        self.register_buffer("mean", as_float32(mean[None]))
        self.embedding = nn.Parameter(as_float32(embedding).repeat(MEMBERS, 1, 1))
        n_hidden = max(16, k // 2)
        self.hidden = EnsembleLinear(MEMBERS, q, n_hidden, rng)
        # These start at zero, so that the model starts as the lasso.
        self.gate = EnsembleLinear(MEMBERS, n_hidden, q, None)
        self.skip = EnsembleLinear(MEMBERS, 2 * k, 1, None)

    def _embed_and_gate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        squashed = inputs[..., self.mean.shape[1] :]
        embedded = torch.bmm(squashed.expand(MEMBERS, -1, -1), self.embedding)
        hidden = self.hidden(embedded - self.mean @ self.embedding)
        return embedded, self.gate(torch.sigmoid(_STEEPNESS * hidden))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map ([members,] rows, 2 * columns) to each member's addition to the log odds."""
        embedded, gate = self._embed_and_gate(inputs)
        return self.skip(inputs)[..., 0] + (embedded * gate).sum(2)

    def complexity(self) -> Tensor:
        """Return the members' summed L1 norms of the links between columns and hidden units."""
        links = torch.cat([self.hidden.parts()[0], self.gate.parts()[0].mT], dim=2)
        return torch.bmm(self.embedding, links).abs().sum()

    def coefficients(self, inputs: Tensor) -> Tensor:
        """Return the gate's mean coefficient on each squashed column of each row."""
        return torch.bmm(self._embed_and_gate(inputs)[1], self.embedding.mT).mean(0)


def gate_inputs(block: Floats, curve: Squash) -> Floats:
    """Put a block's standardised columns beside its squashed ones."""
    return np.hstack([(block - curve["centre"]) / curve["scale"], squash(block, curve)])


def _read(X: Any, saved: dict[str, Any]) -> Iterator[tuple[Gate, Floats, Tensor]]:
    weights = saved["weights"]
    gate = load_weights(Gate(weights["embedding"][0], weights["mean"][0], None), weights)
    for block in dense_chunks(X, saved["columns"]):
        yield gate, block, torch.from_numpy(gate_inputs(block, saved["curve"]))


def member_logits(X: Any, saved: dict[str, Any]) -> Floats:
    """Return each member's addition to the lasso's log odds, as (members, rows)."""
    return np.hstack([gate(inputs).numpy() for gate, _, inputs in _read(X, saved)])


def _mean_skip(saved: dict[str, Any]) -> list[Floats]:
    """Return the mean weights on the standardised columns and the squashed ones, and the bias."""
    weight, k = saved["weights"]["skip.weight"], len(saved["columns"])
    return np.split(weight.mean(axis=0, dtype=np.float64)[:, 0], [k, 2 * k])


def added_intercept(saved: dict[str, Any]) -> float:
    """Return the mean addition to the log odds where every column is zero."""
    linear, _, bias = _mean_skip(saved)
    return float(bias[0] - linear @ (saved["curve"]["centre"] / saved["curve"]["scale"]))


def added_coefficients(X: Any, saved: dict[str, Any]) -> Iterator[Floats]:
    """Yield the mean addition to the gated columns' coefficients, so many rows at a time."""
    curve, (linear, bent, _) = saved["curve"], _mean_skip(saved)
    for gate, block, inputs in _read(X, saved):
        # Any coefficient fits a zero. That of a typical value is the useful one.
        values = np.where(block == 0, curve["step"], block)
        slope = squash(values, curve) / values
        yield linear / curve["scale"] + (bent + gate.coefficients(inputs).numpy()) * slope
