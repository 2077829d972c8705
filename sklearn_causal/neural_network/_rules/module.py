"""Trains the layer of hypotheses under equation 4: ``alpha * sum(c[k] * |weight[k]|)``.

Hypothesis k has the penalty weight ``c[k]``. As in the lasso, its output weight is taken for an
activation of unit variance.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from skorch.callbacks import Callback
from torch import Tensor, nn

from ..._training import History, as_array, as_float32, training_mode
from ..._typing import Floats
from .._rescoring import Scorer
from .._rows import Sample, dense_block
from .._screening import Screened, Start
from .._squash import fit_squash
from .._training import MEMBERS, Output, PenalisedLogLoss, can_hold_out, train_members
from .layer import Layer, activate

_SATURATED = 7.0  # a threshold with no row within so many widths lies in a gap, and is not tuned
_UNITS = 32  # of the perceptron
# Its two layers are both penalised, so each takes only this share of alpha. This and the starting
# weights were set on the simulators of benchmarks/causal_nets.py, at seeds that it does not use.
_SHARE = 0.15
_NEGLIGIBLE = 0.03  # gradient descent leaves an unused weight near zero, not at it
_SCORED_ROWS = 2000  # that the detector sees before each epoch
_SCORED_OF_A_CLASS = 50  # at least, or a rare class could be missing from them

# A member of the ensemble: its layer, and its output weights with the intercept last.
Member = tuple[Layer, Floats]


class _Hypotheses(nn.Module):
    """Each member's layer and output weights. Of W and b, only the ``free`` entries are learned.

    The penalised sizes are those of the output weights, and then each input's L1 norm in W.
    """

    initial: Tensor  # W, with b as a last row
    free: Tensor
    membership: Tensor

    def __init__(self, initial: Floats, free: Any, membership: Floats, output: Floats) -> None:
        super().__init__()
        for name, values in {"initial": initial, "free": free, "membership": membership}.items():
            self.register_buffer(name, as_float32(values))
        self.change = nn.Parameter(self.initial.new_zeros(MEMBERS, *initial.shape[-2:]))
        self.output = nn.Parameter(as_float32(output)[:, None].repeat(MEMBERS, 1, 1))

    def conditions(self) -> tuple[Tensor, Tensor]:
        """Return W and b, as (members, inputs, conditions) and (members, 1, conditions)."""
        weights = self.initial + self.free * self.change
        return weights[:, :-1], weights[:, -1:]

    def forward(self, inputs: Tensor) -> Output:
        (W, b), coef, intercept = self.conditions(), self.output[:, :-1], self.output[:, -1:]
        active = activate(inputs, W, b, self.membership)
        std = (active.var(dim=1) + 1e-6).sqrt()
        sizes = torch.column_stack([coef[..., 0].abs() * std, W.abs().sum(2)])
        return Output(torch.baddbmm(intercept, active, coef)[..., 0], sizes[:, None])


class _ScoreUnits(Callback):
    """Before each epoch, sets each unit's penalty weight from its present activation."""

    def __init__(self, inputs: Floats, weights_of: Callable[[Floats], Floats]) -> None:
        self.inputs, self.weights_of = inputs, weights_of

    def on_epoch_begin(self, net: Any, **kwargs: Any) -> None:
        module, inputs = net.module_, as_float32(self.inputs, net.device)
        W, b = module.conditions()
        active = as_array(activate(inputs, W, b, module.membership))
        weights = self.weights_of(np.hstack(list(active))).reshape(MEMBERS, _UNITS)
        net.criterion_.weights[:, :_UNITS] = as_float32(weights, net.device)


@training_mode()
def tune_thresholds(
    X: Any, sample: Sample, rules: Member, alpha: float, weights: Floats, **options: Any
) -> tuple[Layer, History]:
    """Train searched rules. Return the members' mean layer, and the history."""
    layer, output = rules
    margins = dense_block(X, sample.rows, layer.columns) @ layer.W + layer.b
    free = np.abs(margins).min(axis=0) < _SATURATED
    if not (free.any() and can_hold_out(sample)):
        return layer, []
    # Each condition reads only its own margin, (x - threshold) / width, to stretch and shift it.
    identity = np.eye(len(free) + 1, len(free))
    module = _Hypotheses(identity, np.vstack([np.diag(free), free]), layer.membership, output)
    criterion = PenalisedLogLoss(alpha, np.append(weights, np.zeros(len(free))))
    options |= {"max_updates": options["max_updates"] or 120, "learning_rate": 0.1}
    history, gain = train_members(module, criterion, margins, sample, batch_size=256, **options)
    W, b = map(as_array, module.conditions())
    return layer.then(W.mean(axis=0), b.mean(axis=0)) if gain > 0 else layer, history


@training_mode()
def train_perceptron(
    scorer: Scorer, start: Start, sample: Sample, screened: Screened, **options: Any
) -> tuple[list[Member], History]:
    """Train the paper's dense units from random weights. Return the members, and the history."""
    columns, block, rng = screened.columns, screened.block, options["rng"]
    centre, scale = block.mean(axis=0), fit_squash(block)["scale"]
    standardise = Layer(columns, np.diag(1 / scale), -centre / scale, np.eye(_UNITS))
    inputs = (block - centre) / scale
    # Units start nearly off, where a sigmoid multiplies its inputs as a conjunction does. Their
    # output weights start large, or the L1 penalty would empty a unit before it learned anything.
    random = rng.normal(size=(MEMBERS, len(columns) + 1, _UNITS)) / np.sqrt(len(columns))
    random[:, -1] -= 3
    output = np.append(np.resize([4, -4], _UNITS), logit(sample.weight @ sample.y))
    module = _Hypotheses(random, 1, standardise.membership, output)
    # The detector scores the units, so only the user's own weights fall on the columns.
    weights = np.where(start.from_detector[columns], 1, screened.weights)
    criterion = PenalisedLogLoss(_SHARE * start.alpha, np.append(np.ones(_UNITS), weights))
    if not np.isnan(start.penalty.scores).any():
        order = rng.permutation(len(inputs))
        least = [order[side[order]][:_SCORED_OF_A_CLASS] for side in (sample.y, ~sample.y)]
        rows = order[np.isin(order, np.concatenate([order[:_SCORED_ROWS], *least]))]
        y, timing = sample.y[rows], scorer.timing([columns] * (MEMBERS * _UNITS))
        scorer = scorer.on_rows(sample.rows[rows])
        score = _ScoreUnits(inputs[rows], lambda h: scorer.penalty_of(h, y, timing).weights)
        options["callbacks"] = [score, *(options["callbacks"] or [])]
    options |= {"max_updates": options["max_updates"] or 800, "learning_rate": 0.03}
    history, _ = train_members(module, criterion, inputs, sample, batch_size=200, **options)
    W, b, outputs = map(as_array, (*module.conditions(), module.output[..., 0]))
    layers = map(standardise.then, np.where(np.abs(W) > _NEGLIGIBLE, W, 0), b)
    return list(zip(layers, outputs, strict=True)), history
