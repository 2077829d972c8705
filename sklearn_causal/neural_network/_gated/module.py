"""The gating network, which adds to the lasso's coefficients a part that depends on the row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._training import EnsembleLinear, as_float32, load_weights, training_mode
from ..._typing import Floats
from .._rows import dense_chunks
from .._squash import Squash, squash
from .._training import MEMBERS
from .._uncertainty import tangent_variance

_STEEPNESS = 4  # of the hidden sigmoids, which gives them a slope of 1


class Gate(nn.Module):
    """Equation 2: ``skip(z, u) + gate(E u) . E u``, for standardised columns z, squashed ones u.

    The paper's beta is part of the gate's last layer. Its w is the lasso's plus ``skip``.
    """

    mean: Tensor

    def __init__(self, embedding: Floats, mean: Floats, rng: Any, dropout: float = 0) -> None:
        super().__init__()
        (k, q), self.rng, self.dropout = embedding.shape, rng, dropout
        self.register_buffer("mean", as_float32(mean[None]))
        self.embedding = nn.Parameter(as_float32(embedding).repeat(MEMBERS, 1, 1))
        n_hidden = max(16, k // 2)
        self.hidden = EnsembleLinear(MEMBERS, q, n_hidden, rng)
        # These start at zero, so that the model starts as the lasso.
        self.gate = EnsembleLinear(MEMBERS, n_hidden, q, None)
        self.skip = EnsembleLinear(MEMBERS, 2 * k, 1, None)

    def _embed_and_gate(self, inputs: Tensor, dropout_rows: int | None) -> tuple[Tensor, Tensor]:
        squashed = inputs[..., self.mean.shape[1] :]
        embedded = torch.bmm(squashed.expand(MEMBERS, -1, -1), self.embedding)
        hidden = torch.sigmoid(_STEEPNESS * self.hidden(embedded - self.mean @ self.embedding))
        if self.training and self.dropout:  # torch's own would draw from its global generator
            kept = (self.rng.random(hidden.shape, np.float32) >= self.dropout).astype(np.float32)
            if dropout_rows is not None:
                kept[:, dropout_rows:] = 1 - self.dropout
            hidden = hidden * torch.from_numpy(kept).to(hidden) / (1 - self.dropout)
        return embedded, self.gate(hidden)

    def forward(self, inputs: Tensor, dropout_rows: int | None = None) -> Tensor:
        """Map ([members,] rows, 2 * columns) to each member's addition to the log odds.

        Rows past the first ``dropout_rows`` are spared dropout.
        """
        embedded, gate = self._embed_and_gate(inputs, dropout_rows)
        return self.skip(inputs)[..., 0] + (embedded * gate).sum(2)

    def complexity(self) -> Tensor:
        """Return each member's L1 norm of the links between columns and hidden units."""
        links = torch.cat([self.hidden.parts()[0], self.gate.parts()[0].mT], dim=2)
        return torch.bmm(self.embedding, links).abs().sum((1, 2))

    def coefficients(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return each member's coefficients: on z for all rows, and on u for each row."""
        linear, squashed = self.skip.parts()[0].mT.chunk(2, dim=2)
        _, gate = self._embed_and_gate(inputs, None)
        return linear, torch.baddbmm(squashed, gate, self.embedding.mT)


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


@training_mode()
def tangents(X: Any, saved: dict[str, Any]) -> tuple[Floats, Floats]:
    """Return the linear inputs, and the change in log odds with each parameter of the shape.

    The networks' addition may be taller or flatter, and each column that they read may be shifted
    or stretched.
    """
    found, k = [], len(saved["columns"])
    for gate, _, inputs in _read(X, saved):
        added = gate(inputs.requires_grad_()).mean(dim=0)
        slopes = torch.autograd.grad(added.sum(), inputs)[0][:, k:]
        linear, squashed = inputs.chunk(2, dim=1)
        parts = [linear, added, slopes, slopes * (squashed - gate.mean)]
        found.append(torch.column_stack(parts).detach().numpy())
    table = np.vstack(found)
    return table[:, :k], table[:, k:]


def added_variance(X: Any, saved: dict[str, Any]) -> Floats:
    """Return the variance between samples of the addition, which is zero where it is discarded.

    The members share most of their rows, so their disagreement is mainly that of training. The
    sampling error that they have in common comes from the tangents.
    """
    logits, chance = member_logits(X, saved), saved["chance"]
    if_kept = logits.var(axis=0, ddof=1) + tangent_variance(*tangents(X, saved), saved["errors"])
    return np.asarray(chance * if_kept + chance * (1 - chance) * logits.mean(axis=0) ** 2)


def added_intercept(saved: dict[str, Any]) -> float:
    """Return the mean addition to the log odds where every column is zero."""
    return float(member_logits(np.zeros((1, saved["columns"].max() + 1)), saved).mean())


def added_coefficients(X: Any, saved: dict[str, Any]) -> Iterator[Floats]:
    """Yield the mean addition to the gated columns' coefficients, in chunks of rows."""
    curve = saved["curve"]
    for gate, block, inputs in _read(X, saved):
        linear, squashed = (part.mean(0).numpy() for part in gate.coefficients(inputs))
        # At x = 0 any coefficient gives the same log odds, so report that of a typical value.
        values = np.where(block == 0, curve["step"], block)
        yield linear / curve["scale"] + squashed * squash(values, curve) / values
