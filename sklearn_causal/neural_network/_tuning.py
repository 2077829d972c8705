"""Fits the units to the label under the causal penalty: their shapes, and their output weights."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._training import as_array, as_float32, training_mode
from .._typing import Floats, Indices, Mask
from .._validation import TrainingData
from ..linear_model._fit import LassoFit, fit_lasso
from ._ensemble import MEMBERS, can_hold_out, train_members
from ._rows import Sample, dense_block
from ._screen import Start
from ._units import Condition, Unit, activate

_LEARNING_RATE = 0.06
_BATCH, _UPDATES = 256, 120
_SATURATED = 7.0  # a step with no row nearer than this lies in a gap, and stays there


class Output(NamedTuple):
    """The units that keep a weight, as indices, and the lasso on their activations."""

    kept: Indices
    lasso: LassoFit


def fit_output(data: TrainingData, start: Start, active: Floats, weights: Floats) -> Output:
    """Solve for the output weights exactly, which sets those of idle units to zero."""
    kept = np.arange(len(weights))
    while True:
        # A last, constant column lets the solver run when no unit is left.
        X = np.column_stack([active[:, kept], np.zeros(len(active))])
        names = np.array([f"hypothesis {k}" for k in range(X.shape[1])], dtype=object)
        units = data._replace(X=X, labels=start.y[None], names=names)
        lasso = fit_lasso(units, np.append(weights[kept], 1)[None], alpha=start.alpha)
        coef = lasso.coef[:, :-1]
        if coef.all():
            return Output(kept, lasso._replace(coef=coef, std=lasso.std[:-1]))
        kept = kept[coef[0] != 0]


class _Units(nn.Module):
    """Maps the logits of the conditions to log odds. Each member shifts and stretches them."""

    owner: Tensor
    free: Tensor

    def __init__(self, units: list[Unit], lasso: LassoFit, free: Mask) -> None:
        super().__init__()
        owner = as_float32(np.eye(len(units)).repeat(list(map(len, units)), axis=0))
        self.register_buffer("owner", owner)
        self.register_buffer("free", as_float32(free))
        self.shift = nn.Parameter(owner.new_zeros(MEMBERS, 1, len(owner)))
        self.stretch = nn.Parameter(owner.new_zeros(MEMBERS, 1, len(owner)))
        output = as_float32(np.append(lasso.coef, lasso.intercept))
        self.output = nn.Parameter(output[:, None].repeat(MEMBERS, 1, 1))

    def moves(self) -> tuple[Tensor, Tensor]:
        return self.shift * self.free, self.stretch * self.free

    def activate(self, logits: Tensor) -> Tensor:
        shift, stretch = self.moves()
        moved = (logits + shift) * stretch.exp()
        # The floor keeps the exponential off denormal numbers, which are very slow.
        return (nn.functional.logsigmoid(moved.clamp(-20, 20)) @ self.owner).clamp(min=-20).exp()

    def read(self, active: Tensor) -> Tensor:
        return torch.baddbmm(self.output[:, -1:], active, self.output[:, :-1])[..., 0]

    def forward(self, logits: Tensor) -> Tensor:
        return self.read(self.activate(logits))


class _OutputPenalty:
    """``alpha * c * |weight|`` on units of unit variance, as in the lasso."""

    def __init__(self, price: Floats, typical: Floats) -> None:
        self.price = as_float32(price)
        self.typical = as_float32(typical)

    def _charge(self, units: _Units, active: Tensor) -> Tensor:
        std = (active.var(dim=1) + 1e-6).sqrt()
        return (units.output[:, :-1, 0].abs() * std * self.price.to(std)).sum()

    def forward(self, units: _Units, batch: Tensor) -> tuple[Tensor, Tensor]:
        active = units.activate(batch)
        return units.read(active), self._charge(units, active)

    def value(self, units: _Units) -> float:
        return float(self._charge(units, units.activate(self.typical.to(units.owner)))) / MEMBERS


@training_mode()
def tune_units(
    X: Any,
    start: Start,
    sample: Sample,
    units: list[Unit],
    weights: Floats,
    lasso: LassoFit,
    *,
    max_updates: int | None,
    rng: np.random.Generator,
    **options: Any,
) -> tuple[list[Unit], list[list[Unit]], int]:
    """Train the thresholds and widths. Return the units, each member's, and the updates made."""
    if not (units and can_hold_out(sample)):
        return units, [units] * MEMBERS, 0
    columns, threshold, width = map(np.array, zip(*(c for u in units for c in u), strict=True))
    logits = (dense_block(X, sample.rows, columns) - threshold) / width
    free = np.abs(logits).min(axis=0) < _SATURATED
    if not free.any():
        return units, [units] * MEMBERS, 0
    module = _Units(units, lasso, free)
    n_updates, improved = train_members(
        module,
        logits,
        np.zeros(len(logits)),
        sample,
        _OutputPenalty(start.alpha * weights, logits[rng.permutation(len(logits))[:1000]]),
        rng=rng,
        learning_rate=_LEARNING_RATE,
        batch_size=_BATCH,
        max_updates=max_updates or _UPDATES,
        **options,
    )

    def moved(shift: Floats, stretch: Floats) -> list[Unit]:
        values = (columns, threshold - shift * width, width / np.exp(stretch))
        conditions = map(Condition, *(part.tolist() for part in values))
        return [tuple(next(conditions) for _ in unit) for unit in units]

    shift, stretch = (as_array(move)[:, 0] for move in module.moves())
    tuned = moved(shift.mean(axis=0), stretch.mean(axis=0)) if improved else units
    return tuned, list(map(moved, shift, stretch)), n_updates


def member_spread(X: Any, members: list[list[Unit]], coef: Floats) -> Floats:
    """Return how far the members' thresholds and widths make each row's log odds differ."""
    return np.std([activate(X, units) @ coef for units in members], axis=0, ddof=1)
