"""The training loop that both networks share: seeded, and resumable at any checkpoint."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..._typing import Array
from .._layers import Backend, Weights

TORCH = Backend(
    functional.linear,
    lambda x: functional.layer_norm(x, x.shape[-1:]),
    torch.relu,
    torch.cat,
    torch.log1p,
)

_CHECKPOINT_EVERY = 500
_logger = logging.getLogger(__name__)


def initial_weights(layers: Mapping[str, tuple[int, int]], seed: int) -> dict[str, Array]:
    """Draw the weights of layers, each given as its numbers of inputs and outputs."""
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, (n_in, n_out) in layers.items():
        draw = torch.randn(n_out, n_in, generator=generator)
        weights[f"{name}.weight"] = (draw * 0.6 / n_in**0.5).numpy()
        weights[f"{name}.bias"] = np.zeros(n_out, np.float32)
    return weights


def optimise(
    start: Mapping[str, Array],
    batch_loss: Callable[[Weights, np.random.Generator], torch.Tensor],
    *,
    steps: int,
    rate: float,
    seed: int,
    checkpoint: Path,
) -> dict[str, Array]:
    """Minimise the loss of random batches from ``start``, or from ``checkpoint`` if it exists.

    Each step has a generator of its own, so a resumed run ends with the same weights.
    """
    weights = {name: torch.tensor(w).float().requires_grad_() for name, w in start.items()}
    # Orthogonalised updates learn several times faster here, but suit only full matrices.
    matrices = {k: w for k, w in weights.items() if w.ndim == 2 and min(w.shape) >= 8}
    others = [w for k, w in weights.items() if k not in matrices]
    optimisers: list[Any] = [
        torch.optim.Muon(matrices.values(), weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0.0, fused=True),
    ]
    done, losses = 0, []
    if checkpoint.exists():
        done, values, states = torch.load(checkpoint)
        for name, value in values.items():
            weights[name].data.copy_(value)
        for optimiser, state in zip(optimisers, states, strict=True):
            optimiser.load_state_dict(state)
    for step in range(done + 1, steps + 1):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = batch_loss(weights, np.random.default_rng([seed, step]))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0, error_if_nonfinite=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(step / 50, 1, 1.5 * (1 - step / steps))
            optimiser.step()
            optimiser.zero_grad()
        losses.append(loss.item())
        if step % _CHECKPOINT_EVERY == 0:
            _logger.info("seed %d, step %d of %d: loss %.4f", seed, step, steps, np.mean(losses))
            losses.clear()
            partial = checkpoint.with_suffix(".partial")
            torch.save((step, weights, [each.state_dict() for each in optimisers]), partial)
            partial.replace(checkpoint)
    return {name: value.detach().numpy().astype(np.float16) for name, value in weights.items()}
