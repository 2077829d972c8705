"""The encoder: from a subject's record to the latent state at time zero."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from .._cohort.features import Features
from .._training import EnsembleLinear
from .._typing import Floats

_CLOCK = 4  # features of a visit's time
_MEMORY = 12  # the GRU's state


class Record(NamedTuple):
    """The encoder's input, shared by all members."""

    summary: Tensor  # (n, inputs): the balancing score, the whitened summary, what is unknown
    visits: Tensor  # (n, steps, inputs), the latest first
    present: Tensor  # (n, steps): 0 where a shorter record is padded
    latest: Tensor  # (n, variables): each curve at the last knot
    gram: Tensor  # (n, variables, knots, knots), with rows scaled to a diagonal of at most 1
    moment: Tensor  # (n, variables, knots), scaled alike


def as_record(features: Features, score: Floats, like: Tensor) -> Record:
    """Sort each subject's visits by time, without the empty ones, into tensors as ``like``."""
    present = np.sum(~np.isnan(features.values), axis=2) > 0
    order = np.argsort(np.where(present, -features.positions, 1), axis=1, kind="stable")
    visit = np.arange(len(order))[:, None], order[:, : present.sum(1).max()]
    values, at = features.values[visit], features.positions[visit][..., None]
    clock = [2 * at - 1, 4 * np.diff(at, axis=1, prepend=1), np.sin(np.pi * at), at**8]
    count = np.maximum(np.diagonal(features.gram, axis1=2, axis2=3), 1)
    parts = (
        np.hstack([score, features.whitened, features.unknown]),
        np.concatenate([np.nan_to_num(values), np.isnan(values), *clock], axis=2),
        present[visit],
        features.curves[:, :, -1],
        features.gram / count[..., None],
        features.moment / count,
    )
    return Record(*(torch.from_numpy(part).to(like) for part in parts))


class VisitGRU(nn.Module):
    """A minimal GRU (Feng et al., 2024) for each member, which passes over empty visits.

    Its gate reads the visit alone, so ``h = (1 - gate) h + gate candidate`` unrolls to a weighted
    sum of the candidates, and needs no loop over the visits.
    """

    def __init__(self, members: int, n_variables: int, rng: np.random.Generator | None) -> None:
        super().__init__()
        self.layer = EnsembleLinear(members, 2 * n_variables + _CLOCK, 2 * _MEMORY, rng)
        with torch.no_grad():  # memories from one visit to fifty
            bias = self.layer.weight[:, -1, :_MEMORY]
            bias += torch.linspace(-4, 0, _MEMORY, dtype=bias.dtype, device=bias.device)

    def forward(self, visits: Tensor, present: Tensor) -> Tensor:
        """Return the state after the latest visit, (members, n, memory)."""
        (n, steps, _), members = visits.shape, len(self.layer.weight)
        inputs = torch.cat([visits, visits.new_ones(n, steps, 1)], dim=2).flatten(0, 1)
        matrix = self.layer.weight.unflatten(2, (2, _MEMORY)).permute(2, 1, 0, 3).flatten(2)
        gate, candidate = (inputs @ matrix).view(2, n, steps, members * _MEMORY)
        forgotten = softplus(gate) * present[..., None]  # -log(1 - sigmoid(gate))
        later = forgotten.cumsum(1) - forgotten
        share = torch.sigmoid(gate) * present[..., None] * torch.exp(-later.clamp(max=50))
        return (share * silu(candidate)).sum(1).view(n, members, _MEMORY).transpose(0, 1)


class Encoder(nn.Module):
    """Maps the GRU's state and the summary of the record to the latent state.

    For gappy records it then refines its answer: it recalls the whole history from its state,
    compares that with what was measured, and corrects the state by the difference.
    """

    def __init__(
        self,
        members: int,
        n_inputs: int,
        curves: tuple[int, int],
        width: int,
        latent: int,
        refinements: int,
        rng: np.random.Generator | None,
    ) -> None:
        super().__init__()
        self.curves, self.refinements = curves, refinements
        self.gru = VisitGRU(members, curves[0], rng)
        self.first = EnsembleLinear(members, n_inputs + _MEMORY, width, rng)
        self.second = EnsembleLinear(members, width, width, rng)
        self.last = EnsembleLinear(members, width, latent, rng)
        if refinements:
            n_cells = curves[0] * curves[1]
            self.recall = _two_layers(members, width, width, n_cells, rng)
            self.correct = _two_layers(members, width + 2 * n_cells, width, width, rng)

    def forward(self, record: Record) -> tuple[Tensor, list[Tensor]]:
        """Return the state, (members, n, latent), and each (members, n, *curves) recalled."""
        memory = self.gru(record.visits, record.present)
        summary = record.summary.expand(len(memory), -1, -1)
        hidden = self.first(torch.cat([summary, memory], dim=2))
        hidden = hidden + silu(self.second(silu(hidden)))
        recalled = [self.recall(hidden).unflatten(2, self.curves)] if self.refinements else []
        for _ in range(self.refinements):
            misfit = record.moment - torch.einsum("nvjk,mnvk->mnvj", record.gram, recalled[-1])
            unknown = summary[..., -record.moment[0].numel() :]
            hidden = hidden + self.correct(torch.cat([hidden, 3 * misfit.flatten(2), unknown], 2))
            recalled.append(self.recall(hidden).unflatten(2, self.curves))
        return self.last(hidden), recalled


def _two_layers(
    members: int, n_in: int, width: int, n_out: int, rng: np.random.Generator | None
) -> nn.Module:
    return nn.Sequential(
        EnsembleLinear(members, n_in, width, rng),
        nn.SiLU(),
        EnsembleLinear(members, width, n_out, rng, gain=0.3),
    )
