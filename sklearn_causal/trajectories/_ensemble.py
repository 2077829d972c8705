"""Training the ensemble of networks, and forecasting with it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._training import Soap, train
from ._encoder import as_record
from ._features import Cohort, Scaling, featurise, standardise
from ._loss import Batch, batch_loss
from ._network import Network
from ._splines import Floats, basis

_BATCH = 64
_DECAY = 0.03
_HIDE = 1.2
_RARE = 0.05


class Trial(NamedTuple):
    """Training subjects, with their treatments and standardised outcomes."""

    cohort: Cohort
    code: Floats  # (n, n_code)
    y: Floats  # (n, outcome visits, outcomes); NaN where not measured
    positions: Floats  # (n, outcome visits), from 0 to 1

    def take(self, rows: slice | NDArray[np.intp]) -> "Trial":
        """Select subjects."""
        return Trial(self.cohort.take(rows), self.code[rows], self.y[rows], self.positions[rows])


def hold_out(y: Floats, members: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Choose, as (members, n), the subjects that each member does not train on.

    Each of the first subjects is held out by half of the members. That half is an ensemble which
    never saw the subject, to stop and calibrate on, while the other half still learns from them.
    """
    n = len(y)
    chosen = np.arange(n) < max(1, min(0.6 * n, np.clip(0.1 * n, 200, 1000)))
    for measured in (~np.isnan(y).all(1)).T:  # a rare outcome needs its own subjects
        chosen[np.flatnonzero(measured)[: min(-(-measured.sum() // 2), 50)]] = True
    halves = np.tile(np.arange(members)[:, None] < members // 2, n)
    return rng.permuted(halves, axis=0) & chosen


def hide(cohort: Cohort, share: float, rng: np.random.Generator) -> Cohort:
    """Blank a random part, up to ``share``, of each history.

    A few subjects lose much more, static values too, so that a gap is no surprise even to a
    model of complete records.
    """
    n = len(cohort.static)
    rare = (rng.random(n) < _RARE) * rng.random(n)
    rate = np.maximum(share * rng.random(n), rare)
    static = np.where(rng.random(cohort.static.shape) < rare[:, None] / 2, np.nan, cohort.static)
    values = np.where(rng.random(cohort.values.shape) < rate[:, None, None], np.nan, cohort.values)
    return Cohort(static, values, cohort.times)


def _batches(
    network: Network,
    trial: Trial,
    scaling: Scaling,
    held: NDArray[np.bool_],
    gappiness: float,
    size: int,
    rng: np.random.Generator,
) -> Callable[[], Batch]:
    n, sizes = len(trial.y), network.sizes
    outcomes_each = np.sum(~np.isnan(trial.y)) / n
    history_each = max(np.sum(~np.isnan(trial.cohort.values)) / n, 1)
    queue: list[int] = []

    def tensor(array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(network.like)

    def draw() -> Batch:
        if len(queue) < size:
            queue[:0] = rng.permutation(n).tolist()
        rows = np.array([queue.pop() for _ in range(size)])
        part = trial.take(rows)
        shown = featurise(hide(part.cohort, min(_HIDE * gappiness, 0.6), rng), scaling)
        history = standardise(part.cohort.values, scaling["values"])
        # Values that the encoder was shown are easy to repeat, and count for less.
        history_weight = ~np.isnan(history) - 0.8 * ~np.isnan(shown.values)
        noise = rng.standard_normal((network.steps, 1, size, sizes["latent"]), dtype=np.float32)
        return Batch(
            record=as_record(shown, network.like),
            code=tensor(part.code),
            noise=tensor(noise).expand(-1, sizes["members"], -1, -1),
            trains=tensor(~held[:, rows]),
            y=tensor(np.nan_to_num(part.y)),
            y_weight=tensor(~np.isnan(part.y) / outcomes_each),
            y_basis=tensor(basis(part.positions, sizes["n_knots"])),
            history=tensor(np.nan_to_num(history)),
            history_weight=tensor(history_weight * min(2 * gappiness, 1) / history_each),
            history_basis=tensor(shown.weights),
        )

    return draw


def follow(network: Network, start: Tensor, code: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return each member's mean and variance at the knots, under the treatments ``code``.

    Every subject gets the same Brownian paths, ``noise`` of shape (paths, steps, members, latent),
    so that a result depends neither on the batch nor on the call.
    """
    members, n, _ = start.shape
    paths = torch.tensor(noise).to(start).permute(1, 2, 0, 3).repeat_interleave(n, dim=2)
    codes = torch.tensor(code).to(start).repeat(len(noise), 1)
    course = network(start.repeat(1, len(noise), 1), codes, paths)
    mean, scale = (
        part.double().cpu().numpy().reshape(members, len(noise), n, *part.shape[2:])
        for part in (course.mean, course.scale)
    )
    return mean.mean(1), np.mean(scale**2, axis=1) + mean.var(1)


def train_ensemble(
    network: Network,
    trial: Trial,
    scaling: Scaling,
    held: NDArray[np.bool_],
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
    record = as_record(featurise(valid.cohort, scaling), network.to(options["device"]).like)
    weights = basis(valid.positions, sizes["n_knots"])
    still = np.zeros((1, network.steps, sizes["members"], sizes["latent"]))

    def held_out_error(average: Network) -> float:
        mean, _ = follow(average, average.encoder(record)[0], valid.code, still)
        miss = weights @ np.einsum("mn,mnko->nko", share, mean) - valid.y
        # Averaging each subject's own root mean square keeps one outlier from deciding.
        return float(np.sqrt(np.nanmean(miss**2, axis=(1, 2))).mean())

    size = min(len(trial.y), _BATCH)
    return train(
        network,
        draw_batch=_batches(network, trial, scaling, held, gappiness, size, rng),
        loss=partial(batch_loss, kl_weight=kl_weight / len(trial.y)),
        held_out_error=held_out_error,
        optimizer=partial(Soap, weight_decay=_DECAY),
        max_updates=max_updates or 1200,
        check_every=20,
        patience=80,
        **options,
    )
