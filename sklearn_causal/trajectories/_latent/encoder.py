"""The encoders: from a subject's record to the latent state at time zero."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from ..._cohort.features import Features
from ..._training import EnsembleLinear, tensor_like
from ..._typing import Array, Floats, Indices

_TIME_FEATURES = 4
_MINIMAL_GRU_SIZE = 12

Rng = np.random.Generator | None


class EncoderInput(NamedTuple):
    """An encoder's input, shared by all members. :class:`Features` describes the curves."""

    static: Tensor  # (n, columns): the balancing score and the static columns
    static_missing: Tensor  # (n, static columns)
    visits: Tensor  # (n, visits, inputs), the latest first: values, their gaps, and the time
    present: Tensor  # (n, visits): 0 where a shorter record is padded
    whitened: Tensor  # (n, variables * knots)
    curves_missing: Tensor  # (n, variables * knots)
    latest: Tensor  # (n, variables): each curve at the last knot
    gram: Tensor  # (n, variables, knots, knots), with rows scaled to a diagonal of at most 1
    moment: Tensor  # (n, variables, knots), scaled alike

    def take(self, rows: Tensor) -> "EncoderInput":
        """Select subjects."""
        return EncoderInput(*(part.index_select(0, rows) for part in self))


def encoder_input(
    features: Features, score: Floats, like: Tensor, rows: Indices | None = None
) -> EncoderInput:
    """Sort each subject's visits by time, without the empty ones, into tensors as ``like``.

    ``rows`` selects subjects, and may repeat them.
    """
    present = (~np.isnan(features.values)).sum(2) > 0
    order = np.where(present, -features.positions, 1).argsort(axis=1, kind="stable")
    visit = np.arange(len(order))[:, None], order[:, : present.sum(1).max()]
    values, at = features.values[visit], features.positions[visit][..., None]
    # When the visit was, the wait until the next, and bumps at the middle and at the end.
    following = np.concatenate([np.ones((len(at), 1, 1)), at], axis=1)[:, :-1]
    time = [2 * at - 1, 4 * (at - following), np.sin(np.pi * at), ((at**2) ** 2) ** 2]
    count = np.maximum(features.gram.diagonal(axis1=2, axis2=3), 1)
    gaps = np.isnan(values)

    def tensor(array: Array) -> Tensor:
        return tensor_like(array if rows is None else array.take(rows, axis=0), like)

    arrays = {
        "static": np.concatenate([score, features.static], axis=1),
        "static_missing": features.static_missing,
        "visits": np.concatenate([np.where(gaps, 0, values), gaps, *time], axis=2),
        "present": present[visit],
        "whitened": features.whitened,
        "curves_missing": features.curves_missing,
        "latest": features.curves[:, :, -1],
        "moment": features.moment / count,
    }
    gram = tensor(features.gram) / tensor(count[..., None])
    return EncoderInput(gram=gram, **{name: tensor(array) for name, array in arrays.items()})


def _two_layers(members: int, n_in: int, width: int, n_out: int, rng: Rng) -> nn.Module:
    return nn.Sequential(
        EnsembleLinear(members, n_in, width, rng),
        nn.SiLU(),
        EnsembleLinear(members, width, n_out, rng, gain=0.3),
    )


class GRUEncoder(nn.Module):
    """The paper's encoder: a GRU over the visits, whose last state joins the static columns."""

    def __init__(
        self, members: int, n_static: int, n_variables: int, width: int, latent: int, rng: Rng
    ) -> None:
        super().__init__()
        self.from_visit = EnsembleLinear(members, 2 * n_variables + _TIME_FEATURES, 3 * width, rng)
        self.from_state = EnsembleLinear(members, width, 3 * width, rng)
        self.hidden = EnsembleLinear(members, n_static + width, width, rng)
        self.last = EnsembleLinear(members, width, latent, rng)

    def recur(self, visits: Tensor, present: Tensor) -> Tensor:
        """Return the state after the latest visit, (members, n, width), as torch's GRU would."""
        matrix, bias = self.from_state.parts()
        members, width, _ = matrix.shape
        inputs = self.from_visit(visits.flatten(0, 1)).view(members, *present.shape, 3 * width)
        state = visits.new_zeros(members, len(visits), width)
        for visit, seen in reversed(list(zip(inputs.unbind(2), present.T[..., None], strict=True))):
            new_gates, new = visit.split(2 * width, dim=2)
            old_gates, old = torch.baddbmm(bias, state, matrix).split(2 * width, dim=2)
            reset, keep = torch.sigmoid(new_gates + old_gates).chunk(2, dim=2)
            state = torch.lerp(state, torch.tanh(new + reset * old), (1 - keep) * seen)
        return state

    def forward(self, history: EncoderInput) -> tuple[Tensor, list[Tensor]]:
        """Return the latent state, (members, n, latent), and no reconstructions."""
        state = self.recur(history.visits, history.present)
        static = torch.cat([history.static, history.static_missing], dim=1)
        hidden = self.hidden(torch.cat([static.expand(len(state), -1, -1), state], dim=2))
        return self.last(silu(hidden)), []


class MinimalGRU(nn.Module):
    """A minimal GRU (Feng et al., 2024) for each member, which passes over empty visits.

    In ``h = (1 - gate) h + gate candidate``, the gate and the candidate read the visit alone, so
    one product gives them for all visits.
    """

    def __init__(self, members: int, n_variables: int, rng: Rng) -> None:
        super().__init__()
        size = _MINIMAL_GRU_SIZE
        self.layer = EnsembleLinear(members, 2 * n_variables + _TIME_FEATURES, 2 * size, rng)
        with torch.no_grad():  # the units start by remembering from one visit to fifty
            bias = self.layer.weight[:, -1, :size]
            bias += torch.linspace(-4, 0, size, dtype=bias.dtype, device=bias.device)

    def forward(self, visits: Tensor, present: Tensor) -> Tensor:
        """Return the state after the latest visit, (members, n, size)."""
        n, steps, _ = visits.shape
        inputs = torch.cat([visits.transpose(0, 1), visits.new_ones(steps, n, 1)], dim=2)
        to_gates, to_candidates = self._fixed_matrices or self._matrices()
        gates, candidates = inputs @ to_gates, inputs @ to_candidates
        gates, candidates = torch.sigmoid(gates) * present.T[..., None], silu(candidates)
        state = visits.new_zeros(n, gates.shape[2])
        for gate, candidate in zip(gates.unbind()[::-1], candidates.unbind()[::-1], strict=True):
            state = torch.lerp(state, candidate, gate)
        return state.view(n, -1, _MINIMAL_GRU_SIZE).transpose(0, 1)

    def _matrices(self) -> tuple[Tensor, ...]:
        """Return the maps to the gates and to the candidates, with the members side by side."""
        halves = self.layer.weight.unflatten(2, (2, _MINIMAL_GRU_SIZE))
        return halves.permute(2, 1, 0, 3).flatten(2).unbind()

    @cached_property
    def _fixed_matrices(self) -> tuple[Tensor, ...] | None:
        """The same, kept if the module was loaded for prediction before its first use."""
        return None if self.layer.fixed_parts is None else self._matrices()


class CurveEncoder(nn.Module):
    """The default encoder: a network on the smoothed history, with a minimal GRU beside it.

    For gappy records it then refines its answer: it reconstructs the whole history from its
    hidden layer, compares that with what was measured, and corrects the layer by the difference.
    """

    def __init__(
        self,
        members: int,
        n_static: int,
        curves: tuple[int, int],
        width: int,
        latent: int,
        refinements: int,
        rng: Rng,
    ) -> None:
        super().__init__()
        self.curves, self.refinements, n_cells = curves, refinements, curves[0] * curves[1]
        self.gru = MinimalGRU(members, curves[0], rng)
        self.first = EnsembleLinear(members, n_static + 2 * n_cells + _MINIMAL_GRU_SIZE, width, rng)
        self.second = EnsembleLinear(members, width, width, rng)
        self.last = EnsembleLinear(members, width, latent, rng)
        if refinements:
            self.reconstruct = _two_layers(members, width, width, n_cells, rng)
            self.correct = _two_layers(members, width + 2 * n_cells, width, width, rng)

    def forward(self, history: EncoderInput) -> tuple[Tensor, list[Tensor]]:
        """Return the latent state, and each reconstruction, (members, n, variables, knots)."""
        state = self.gru(history.visits, history.present)
        missing = history.curves_missing.expand(len(state), -1, -1)
        inputs = torch.cat([history.static, history.whitened, history.static_missing], dim=1)
        hidden = self.first(torch.cat([inputs.expand(len(state), -1, -1), missing, state], dim=2))
        hidden = hidden + silu(self.second(silu(hidden)))
        curves = []
        for _ in range(self.refinements):
            curves.append(self.reconstruct(hidden).unflatten(2, self.curves))
            # This is the gradient of the squared error between the curves and the measurements.
            misfit = history.moment - torch.einsum("mnvk,nvjk->mnvj", curves[-1], history.gram)
            hidden = hidden + self.correct(torch.cat([hidden, 3 * misfit.flatten(2), missing], 2))
        if self.refinements and self.training:  # a forecast has no use for the last one
            curves.append(self.reconstruct(hidden).unflatten(2, self.curves))
        return self.last(hidden), curves
