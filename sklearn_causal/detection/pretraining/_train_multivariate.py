"""Pretraining of the multivariate network."""

import logging
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from joblib import MemorizedResult, Memory, Parallel, delayed
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits

from ..._typing import Mask
from ..._validation import AFTER, BEFORE
from .._layers import Weights
from .._multivariate.network import LAYERS, N_MEMBERS, forward
from ._examples import PRIORS, STEP, Example, feature_names, simulate_examples
from ._optimise import TORCH, initial_weights, optimise

_SHARD_SIZE = 1000
_SHARDS = {"graphs": 36, "cohorts": 70, "codes": 5, "panels": 7, "markers": 2}
# For each stage: its steps, its learning rate, and each prior's weight in the loss. Markers of a
# hidden cause look just like a panel of causes; the second stage teaches the network to doubt both.
_STAGES = (
    (12_000, 3e-3, {"graphs": 0.38, "cohorts": 0.44, "codes": 0.08, "panels": 0.1}),
    (1000, 4e-4, {"graphs": 0.36, "cohorts": 0.4, "codes": 0.08, "panels": 0.1, "markers": 0.08}),
)
_PAIRS_PER_BATCH = 8000

_logger = logging.getLogger(__name__)


def _simulate_shard(prior: str, seed: int, number: int) -> list[Example]:
    _logger.info("simulating %s, shard %d", prior, number)
    rng = np.random.default_rng([seed, list(PRIORS).index(prior), number])
    return simulate_examples(prior, rng, _SHARD_SIZE)


def _load_by_size(shards: list[MemorizedResult]) -> list[list[Example]]:
    """Return a prior's examples grouped by their number of columns, since a batch has one size."""
    by_size = defaultdict(list)
    for shard in shards:
        for example in shard.get():
            by_size[len(example.timing)].append(example)
    return [by_size[p] for p in sorted(by_size)]


def _declared_timing(timing: NDArray[np.int8], rng: np.random.Generator) -> Mask:
    """Reveal what a user might: mostly nothing, else some or all; often that all came before."""
    share = rng.choice([0, 0.3, 0.7, 1], size=len(timing), p=[0.74, 0.1, 0.08, 0.08])
    share[(timing != AFTER).all(axis=1) & (rng.random(len(timing)) < 0.4)] = 1
    known = rng.random(timing.shape) < share[:, None]
    return np.stack([known & (timing == BEFORE), known & (timing == AFTER)], axis=2)


def window_loss(
    weights: Weights,
    pairs: torch.Tensor,
    columns: torch.Tensor,
    relations: torch.Tensor,
    timing: torch.Tensor,
    dependence: torch.Tensor,
) -> torch.Tensor:
    """Cross-entropy, mostly of the columns that depend on the label and of dependent pairs.

    The terms' weights depend on the data alone, so they leave the probabilities calibrated.
    """
    pairs, relations = pairs.to(torch.bfloat16) * STEP, relations.float()
    answers, pair_answers = forward(TORCH, weights, pairs, columns * STEP, timing.float())
    truth = torch.cat([relations[:, :, 0], relations[:, 0, :, :1]], dim=2)
    loss = binary_cross_entropy_with_logits(answers.float(), truth, reduction="none")
    loss = loss[..., 0] + 0.3 * loss[..., 1:].sum(2)
    weight = dependence + 0.05
    about_label = (loss * weight).sum(1) / (weight.sum(1) + 3)
    loss = binary_cross_entropy_with_logits(pair_answers.float(), relations, reduction="none")
    weight = 0.1 + (pairs[..., 0] > 0.5)  # the first feature, "table_z"
    about_pairs = (loss.sum(3) * weight).sum((1, 2)) / (weight.sum((1, 2)) + 20)
    return (about_label + about_pairs).mean()


def _batch_loss(
    examples: dict[str, list[list[Example]]],
    shares: dict[str, float],
    weights: Weights,
    rng: np.random.Generator,
) -> torch.Tensor:
    """Draw a batch from each prior, and sum their losses."""
    total = torch.zeros(())
    for prior, share in shares.items():
        groups = examples[prior]
        sizes = np.array([len(group) for group in groups])
        group = groups[rng.choice(len(groups), p=sizes / sizes.sum())]
        count = round(2 * share * _PAIRS_PER_BATCH / (len(group[0].timing) ** 2 + 60))
        chosen = [group[k] for k in rng.integers(len(group), size=max(count, 2))]
        *arrays, timing, dependence = zip(*chosen, strict=True)
        known = _declared_timing(np.array(timing), rng)
        batch = [np.array(field) for field in (*arrays, known, dependence)]
        total = total + share * window_loss(weights, *map(torch.from_numpy, batch))
    return total


def _fit_member(
    shards: dict[str, list[MemorizedResult]], folder: Path, seed: int, scale: float
) -> Weights:
    examples = {prior: _load_by_size(saved) for prior, saved in shards.items()}
    weights = initial_weights(LAYERS, seed)
    for stage, (steps, rate, shares) in enumerate(_STAGES):
        weights = optimise(
            weights,
            partial(_batch_loss, examples, shares),
            steps=max(1, round(steps * scale)),
            rate=rate,
            seed=seed,
            checkpoint=folder / f"multivariate-{seed}-{scale:g}-stage{stage}.pt",
        )
    return weights


def train_multivariate(folder: Path, seed: int, scale: float) -> Weights:
    """Simulate windows and fit the members, keeping shards and checkpoints in ``folder``."""
    on_disk = delayed(Memory(folder, verbose=0).cache(_simulate_shard).call_and_shelve)
    shards = {
        prior: Parallel()(on_disk(prior, seed, k) for k in range(max(1, round(n_shards * scale))))
        for prior, n_shards in _SHARDS.items()
    }
    members = Parallel()(
        delayed(_fit_member)(shards, folder, own, scale)
        for own in range(seed * N_MEMBERS, (seed + 1) * N_MEMBERS)
    )
    weights = {name: np.stack([member[name] for member in members]) for name in members[0]}
    return weights | feature_names()
