"""Trains an ensemble on a binary label. Each member holds out its own rows, to stop on."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

from .._training import as_array, as_float32, train
from .._typing import Floats, Indices
from ._rows import Sample

MEMBERS = 5
_MAX_HELD = 500  # rows of each class, for each member


class Penalty(Protocol):
    def forward(self, module: Any, batch: Tensor, /) -> tuple[Tensor, Tensor]:
        """Return the members' outputs, and a term with the gradient of their summed penalties."""

    def value(self, module: Any, /) -> float:
        """Return the members' mean penalty."""


class Targets(NamedTuple):
    y: Tensor
    offset: Tensor
    weight: Tensor


class _Penalised(nn.Module):
    def __init__(self, module: nn.Module, penalty: Penalty) -> None:
        super().__init__()
        self.module, self.penalised = module, penalty.forward

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        return self.penalised(self.module, batch)


class _Objective(nn.Module):
    def forward(self, result: tuple[Tensor, Tensor], targets: Targets) -> Tensor:
        output, penalty = result
        labels = targets.y.expand_as(output)
        return log_loss(output + targets.offset, labels, targets.weight, reduction="sum") + penalty


def can_hold_out(sample: Sample) -> bool:
    """Whether every member can hold out a row of each class."""
    return bool(min(sample.y.sum(), (~sample.y).sum()) >= MEMBERS)


def _hold_out(sample: Sample, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Return each member's rows, as (members, rows), and weights for them that sum to 1."""
    rows, weights = [], []
    for side in (~sample.y, sample.y):
        count = min(side.sum() // MEMBERS, _MAX_HELD)
        rows.append(rng.permutation(np.flatnonzero(side))[: count * MEMBERS].reshape(MEMBERS, -1))
        weights.append(np.full(rows[-1].shape, sample.weight[side].sum() / rows[-1].size))
    return np.hstack(rows), np.hstack(weights)


def train_members(
    module: nn.Module,
    inputs: Any,
    offset: Floats,
    sample: Sample,
    penalty: Penalty,
    *,
    rng: np.random.Generator,
    batch_size: int,
    max_updates: int,
    device: Any,
    **options: Any,
) -> tuple[int, bool]:
    """Minimise the log loss of ``offset + module(inputs)``, plus a penalty.

    The result is the number of updates, and whether the held-out loss fell. That test is
    strict: the starting point was fitted to those rows too, and each member is judged alone.
    """
    tensor = partial(as_float32, device=device)
    held, held_weight = _hold_out(sample, rng)
    # Rows of the rarer class tell most, so they are drawn more often and weigh less.
    chance = np.where(sample.y, sample.y.mean(), 1 - sample.y.mean()) ** -0.5
    chance /= chance.sum()
    share = np.tile(sample.weight, (MEMBERS, 1))
    np.put_along_axis(share, held, 0, axis=1)
    weight = tensor(share / share.sum(axis=1, keepdims=True) / chance / batch_size)
    X, y, start, edges = tensor(inputs), tensor(sample.y), tensor(offset), chance.cumsum()[:-1]
    held_X, held_y, held_start = X[held], y[held], start[held]

    def batches() -> Iterator[tuple[Tensor, Targets]]:
        while True:
            rows = torch.from_numpy(edges.searchsorted(rng.random(batch_size))).to(device)
            yield X[rows], Targets(y[rows], start[rows], weight[:, rows])

    def held_out_loss(module: nn.Module) -> float:
        each = log_loss(module(held_X) + held_start, held_y, reduction="none")
        return float(np.sum(as_array(each) * held_weight))

    before = held_out_loss(module.to(device))
    history = train(
        _Penalised(module, penalty),
        _Objective(),
        batches(),
        # By the loss alone, the best weights would be those that lean most on effects.
        lambda average: held_out_loss(average.module) + penalty.value(average.module),
        max_updates=max_updates,
        epoch_size=max(10, max_updates // 20),
        patience=max(100, max_updates // 3),
        device=device,
        **options,
    )
    return history[-1]["updates"], held_out_loss(module) < before
