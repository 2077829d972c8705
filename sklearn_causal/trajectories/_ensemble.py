"""Training the ensemble of networks, and forecasting with it."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from .._cohort.features import Scaling, featurise
from .._cohort.order import sum_by_group
from .._cohort.splines import basis
from .._training import as_array, train
from .._typing import Floats, Indices, Mask
from ._batches import Trial, batches
from ._encoder import as_record
from ._loss import batch_loss
from ._network import Network

_BATCH = 64
_DECAY = 0.03


class _Holder(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, code: Tensor) -> Network:
        return self.network


class _Criterion(nn.Module):
    def __init__(self, kl_weight: float) -> None:
        super().__init__()
        self.kl_weight = kl_weight

    def forward(self, network: Network, batch: Any) -> Tensor:
        return batch_loss(network, batch, self.kl_weight)


def hold_out(y: Floats, groups: Indices | None, members: int, rng: np.random.Generator) -> Mask:
    """Choose, as (members, n), the subjects that each member does not train on.

    Each of the first subjects is held out by half of the members. That half is an ensemble which
    never saw the subject, to stop and calibrate on, while the other half still learns from them.
    All rows of a patient go together.
    """
    counts = sum_by_group(np.sum(~np.isnan(y), axis=1), groups)
    n = len(counts)
    chosen = np.arange(n) < max(1, min(0.6 * n, np.clip(0.1 * n, 200, 1000)))
    for measured in counts.T > 0:  # a rare outcome needs its own subjects
        chosen[np.flatnonzero(measured)[: min(-(-measured.sum() // 2), 50)]] = True
    halves = np.tile(np.arange(members)[:, None] < members // 2, n)
    held = rng.permuted(halves, axis=0) & chosen
    return held if groups is None else held[:, groups]


def follow(network: Network, start: Tensor, code: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return each member's mean and variance at the knots, under the treatments ``code``.

    Every subject gets the same Brownian paths, ``noise`` of shape (paths, steps, members, latent),
    so that a result depends neither on the batch nor on the call.
    """
    members, n, _ = start.shape
    paths = start.new_tensor(noise).permute(1, 2, 0, 3).repeat_interleave(n, dim=2)
    codes = start.new_tensor(code).repeat(len(noise), 1)
    course = network(start.repeat(1, len(noise), 1), codes, paths)
    mean, scale = (
        as_array(part).reshape(members, len(noise), n, *part.shape[2:])
        for part in (course.mean, course.scale)
    )
    return mean.mean(1), np.mean(scale**2, axis=1) + mean.var(1)


def train_ensemble(
    network: Network,
    trial: Trial,
    scaling: Scaling,
    held: Mask,
    gappiness: float,
    *,
    kl_weight: float,
    max_updates: int | None,
    rng: np.random.Generator,
    **options: Any,
) -> int:
    """Train until the members that hold a subject out stop improving on them."""
    sizes = network.sizes
    rows = np.flatnonzero(held.any(0))[:400]
    valid, share = trial.take(rows), held[:, rows] / held[:, rows].sum(0)
    record = as_record(
        featurise(valid.cohort, scaling), valid.score, network.to(options["device"]).like
    )
    weights = basis(valid.positions, sizes["n_knots"])
    still = np.zeros((1, network.steps, sizes["members"], sizes["latent"]))

    def held_out_error(average: Network) -> float:
        mean, _ = follow(average, average.encode(record)[0], valid.code, still)
        miss = weights @ np.einsum("mn,mnko->nko", share, mean) - valid.y
        # Averaging each subject's own root mean square keeps one outlier from deciding.
        return float(np.sqrt(np.nanmean(miss**2, axis=(1, 2))).mean())

    n = len(trial.y)
    size = min(n, _BATCH if n < 2000 else 2 * _BATCH)
    if max_updates is None:
        measurements = np.sum(~np.isnan(trial.y)) + np.sum(~np.isnan(trial.cohort.values))
        max_updates = int(np.clip(measurements / 4.5, 200, np.clip(75 * np.sqrt(n), 1000, 5000)))
    history = train(
        _Holder(network),
        _Criterion(kl_weight / len(trial.y)),
        ((b.code, b) for b in batches(network, trial, scaling, held, gappiness, size, rng)),
        lambda average: held_out_error(average.network),
        weight_decay=_DECAY,
        max_updates=max_updates,
        epoch_size=max(20, max_updates // 40),
        patience=max(80, max_updates // 3),
        **options,
    )
    return int(history[-1]["updates"])
