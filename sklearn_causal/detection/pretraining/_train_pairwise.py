"""Pretraining of the pairwise network."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits

from ..._typing import Mask
from .._layers import Weights
from .._pairwise import EXACT, LAYERS, forward, table_features
from ._optimise import TORCH, initial_weights, optimise
from ._tables import simulate_tables

_STEPS, _SHARDS, _SHARD_SIZE = 4000, 160, 5000


def _shard(rng: np.random.Generator) -> tuple[NDArray[np.float16], Mask]:
    """Half the tables are exact, as in the paper; half are samples, as in use."""
    joint, causal = simulate_tables(rng, _SHARD_SIZE)
    sampled = rng.random(len(joint)) < 0.5
    n = np.where(sampled, np.rint(10 ** rng.uniform(1.5, 6.5, len(joint))), EXACT)
    counts = rng.multinomial(n[sampled].astype(np.int64), joint[sampled].reshape(sampled.sum(), -1))
    joint[sampled] = (counts / n[sampled, None]).reshape(-1, *joint.shape[1:])
    return table_features(joint, n).astype(np.float16), causal


def train_pairwise(folder: Path, seed: int, scale: float) -> Weights:
    """Simulate tables and fit the network to them, with a checkpoint in ``folder``."""
    n_shards = max(1, round(_SHARDS * scale))
    shards = [_shard(np.random.default_rng([seed, 0, k])) for k in range(n_shards)]
    features, causal = (torch.from_numpy(np.concat(part)) for part in zip(*shards, strict=True))

    def batch_loss(weights: Weights, rng: np.random.Generator) -> torch.Tensor:
        batch = torch.from_numpy(rng.integers(len(causal), size=1024))
        logits = forward(TORCH, weights, features[batch].float())
        return binary_cross_entropy_with_logits(logits.float(), causal[batch].float())

    steps = max(1, round(_STEPS * scale))
    start, checkpoint = initial_weights(LAYERS, seed), folder / f"pairwise-{seed}-{steps}.pt"
    return optimise(start, batch_loss, steps=steps, rate=4e-3, seed=seed, checkpoint=checkpoint)
