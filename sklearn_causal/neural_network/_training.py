"""Trains an ensemble on a binary label. Each member holds out its own patients, to stop on."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

from .._training import History, as_array, as_float32, train
from .._typing import Floats, Indices
from ._rows import Sample

MEMBERS = 5
_MAX_HELD = 500  # patients of each class, for each member


class Output(NamedTuple):
    """What a network returns: log odds, and the size of each term that is penalised."""

    logits: Tensor  # (members, rows)
    sizes: Tensor  # (members, rows or 1, terms)


class Targets(NamedTuple):
    """The labels, the fixed part of the log odds, and each member's weights for the rows."""

    y: Tensor
    offset: Tensor
    weight: Tensor


class PenalisedLogLoss(nn.Module):
    """The mean over rows and members of ``log loss + alpha * sum(weights * sizes)``.

    Equations 3 and 4 of the paper both have this form, and so has the influence penalty.
    """

    weights: Tensor

    def __init__(self, alpha: float, weights: Floats) -> None:
        super().__init__()
        self.alpha = alpha
        self.register_buffer("weights", as_float32(np.tile(weights, (MEMBERS, 1))))

    def unpenalised(self, output: Output, targets: Targets) -> Tensor:
        logits = output.logits + targets.offset
        return log_loss(logits, targets.y.expand_as(logits), targets.weight, reduction="sum")

    def forward(self, output: Output, targets: Targets) -> Tensor:
        penalty = torch.bmm(output.sizes, self.weights[..., None])[..., 0]
        return self.unpenalised(output, targets) + self.alpha * (penalty * targets.weight).sum()


def can_hold_out(sample: Sample) -> bool:
    """Whether there is a patient of each class for every member to hold out."""
    return all(len(np.unique(sample.groups[side])) >= MEMBERS for side in (sample.y, ~sample.y))


def _hold_out(sample: Sample, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Return each member's rows, as (members, rows), and weights that sum to 1 over all.

    A patient's rows stay together, or a member could pass by remembering the patient.
    """
    rarer = sample.y if sample.y.mean() < 0.5 else ~sample.y
    has_rarer, member = np.isin(sample.groups, sample.groups[rarer]), np.full(len(rarer), -1)
    for stratum in (~has_rarer, has_rarer) if sample.y.mean() < 0.5 else (has_rarer, ~has_rarer):
        patients, of_row = np.unique(sample.groups[stratum], return_inverse=True)
        count = min(len(patients) // MEMBERS, _MAX_HELD)
        if count:
            member[stratum] = np.argsort(rng.permutation(len(patients)))[of_row] // count
    held, weight = (member >= 0) & (member < MEMBERS), np.zeros(len(member))
    for side in (~sample.y, sample.y):
        weight[side & held] = sample.weight[side & held] * sample.weight[side].sum()
        weight[side & held] /= sample.weight[side & held].sum()
    # A member with fewer rows than the others repeats some, at a weight of zero.
    own = [np.flatnonzero(member == k) for k in range(MEMBERS)]
    width = max(map(len, own))
    rows = np.array([np.resize(each, width) for each in own])
    return rows, np.array([np.pad(weight[each], (0, width - len(each))) for each in own])


def train_members(
    module: nn.Module,
    criterion: PenalisedLogLoss,
    inputs: Floats,
    sample: Sample,
    *,
    offset: Floats | None = None,
    rng: np.random.Generator,
    batch_size: int,
    max_updates: int,
    device: Any,
    **options: Any,
) -> tuple[History, float]:
    """Train a module that maps ([members,] rows, columns) of ``inputs`` to an `Output`.

    ``offset`` is added to the module's log odds. Returns the history, and the gain: how many
    standard errors the held-out log loss fell by, less one. So a positive gain is the usual
    one-standard-error rule, without which small samples keep what is worse than their start.
    """
    tensor = partial(as_float32, device=device)
    X, y = tensor(inputs), tensor(sample.y)
    fixed = torch.zeros_like(y) if offset is None else tensor(offset)
    held, held_weight = _hold_out(sample, rng)
    held_X, held_targets = X[held], Targets(y[held], fixed[held], tensor(held_weight))
    # Rows of the rarer class tell most, so they are drawn more often and weigh less.
    probability = np.where(sample.y, sample.y.mean(), 1 - sample.y.mean()) ** -0.5
    probability /= probability.sum()
    share = np.tile(sample.weight, (MEMBERS, 1))
    np.put_along_axis(share, held, 0, axis=1)
    weight = tensor(share / share.sum() / probability / batch_size)

    def batches() -> Iterator[tuple[Tensor, Targets]]:
        edges = probability.cumsum()[:-1]
        while True:
            rows = torch.from_numpy(edges.searchsorted(rng.random(batch_size))).to(device)
            yield X[rows], Targets(y[rows], fixed[rows], weight[:, rows])

    def held_out_log_loss() -> Floats:
        logits = module.eval()(held_X).logits + held_targets.offset
        return as_array(log_loss(logits, held_targets.y, reduction="none")).astype(np.float64)

    module.to(device)
    before = held_out_log_loss()
    history = train(
        module,
        criterion,
        batches(),
        # With the penalty, or else the best epoch would be the one that leans most on effects.
        lambda average: criterion(average(held_X), held_targets).item(),
        max_updates=max_updates,
        epoch_size=max(10, max_updates // 20),
        patience=max(100, max_updates // 3),
        device=device,
        **options,
    )
    fall = before - held_out_log_loss()
    mean = np.sum(held_weight * fall)
    variance = np.sum((held_weight * (fall - mean)) ** 2 / sample.counts[held])
    return history, float(mean / np.sqrt(variance + 1e-30)) - 1
