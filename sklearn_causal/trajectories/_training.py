"""Training the networks: who is held out, the batches, and the objective."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor, nn

from .._asking import shared_times
from .._cohort.features import Cohort, Scaling, cells_a_row, featurise, standardise
from .._cohort.order import sum_by_group
from .._cohort.splines import position, spline_weights
from .._training import History, as_array, train
from .._typing import Array, Floats, Indices, Mask
from ._augmentation import hide_values, reconstruct, resample_visit_times
from ._latent.encoder import EncoderInput, encoder_input
from ._latent.module import Inputs, LatentSDE, Outputs
from ._likelihoods import Loss, Observed
from ._sample import Sample
from ._settings import Settings
from ._time_grid import TimeGrid
from ._treatments import Treatment

MANY_SUBJECTS = 2000
_BATCH = 64  # and twice that for many subjects
_ROUND = 32  # batches that are drawn and augmented together
_FIRST_RESAMPLED_ROUND = 3  # before it, the encoder cannot yet reconstruct a history
_WEIGHT_DECAY = 0.03
_RECONSTRUCTION_WEIGHT = 3.0  # against the outcomes
_MAX_VALIDATED = 400
_BLOCK_CELLS = 16_000_000  # of work arrays, for the batches that are featurised together


class Problem(NamedTuple):
    """What the networks learn from."""

    sample: Sample
    held_out: Mask  # (members, n): the subjects that each member does not train on
    scaling: Scaling
    treatment: Treatment
    grid: TimeGrid
    likelihood: Loss
    brownian: Floats  # the paths to validate on
    n_validated: int = _MAX_VALIDATED
    weight_decay: float = _WEIGHT_DECAY
    rotate: bool = True  # as in train


class Targets(NamedTuple):
    """What a batch is scored on."""

    outcomes: Observed
    history: Observed  # whole, with the values that augmentation hid
    in_training: Tensor  # (members, n): 0 where a member holds the subject out


class Objective(nn.Module):
    """The loss: minus the evidence lower bound, plus the error of any reconstructed history."""

    def __init__(self, likelihood: Loss, kl_weight: float) -> None:
        super().__init__()
        self.likelihood, self.kl_weight = likelihood, kl_weight

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Return the mean over members and subjects."""
        loss = self.likelihood.loss(outputs.parameters, targets.outcomes)
        loss = loss + self.kl_weight * outputs.kl
        if outputs.reconstructions:
            history = targets.history
            miss = history.interpolate(torch.cat(outputs.reconstructions).mT) - history.values
            # The absolute error, rounded off near zero so that it has a gradient there.
            error = ((miss * miss + 0.05**2).sqrt() * history.weight).sum((2, 3))
            loss = loss + _RECONSTRUCTION_WEIGHT * error.view(-1, *loss.shape).mean(0)
        return (loss * targets.in_training).mean()


def hold_out(y: Floats, groups: Indices | None, members: int, rng: np.random.Generator) -> Mask:
    """Choose, as (members, n), the subjects that each member does not train on.

    Each of the first subjects is held out by half of the members. That half is an ensemble which
    never saw the subject, to stop and calibrate on, while the other half still learns from them.
    A single network cannot learn from its held-out subjects, so it holds out only every fifth:
    rare arms come first, and it would lose them all. All rows of a patient go together.
    """
    counts = sum_by_group(np.sum(~np.isnan(y), axis=1), groups)
    n, stride = len(counts), 1 if members > 1 else 5
    chosen = np.zeros(n, dtype=bool)
    chosen[::stride][: int(np.ceil(min(0.6 * n, np.clip(0.1 * n, 200, 1000))))] = True
    for rows in map(np.flatnonzero, counts.T):  # a rare outcome needs its own subjects
        if members > 1 or chosen[rows].sum() < min(len(rows) / 10, 25):
            chosen[rows[::stride][: min(-(-len(rows) // 2), 50)]] = True
    halves = np.tile(np.arange(members)[:, None] < max(members // 2, 1), n)
    held = rng.permuted(halves, axis=0) & chosen
    return held if groups is None else held[:, groups]


def missing_share(sample: Sample) -> float:
    """Return the share of the history that was not measured; 0 if it is a single visit."""
    curves = sample.covariates.missing[:, sample.cohort.static.shape[1] :]
    return float(curves.mean()) if curves.shape[1] > sample.cohort.values.shape[2] else 0.0


def _augmented(
    module: LatentSDE,
    problem: Problem,
    rows: Indices,
    missing: float,
    resample: bool,
    rng: np.random.Generator,
) -> Cohort:
    sample, scaling = problem.sample, problem.scaling
    cohort, to_hide = sample.cohort.take(rows), np.full(len(rows), missing)
    if resample:
        distinct, again = np.unique(rows, return_inverse=True)
        curves, noise = reconstruct(
            module, sample.cohort.take(distinct), sample.score[distinct], scaling
        )
        cohort, changed = resample_visit_times(
            cohort, sample.cohort, curves[again], noise, scaling, rng
        )
        to_hide[changed] = 0
    return hide_values(cohort, to_hide, rng)


def _encoder_inputs(
    problem: Problem, rows: Indices, shown: Cohort, size: int, like: Tensor
) -> Iterator[EncoderInput]:
    """Yield batches of the records ``shown``, which are the sample's ``rows`` after augmentation.

    Most complete records are shown as they are, again and again, and are featurised only once.
    """
    sample, unchanged = problem.sample, np.ones(len(rows), dtype=bool)
    for new, old in zip(shown, sample.cohort.take(rows), strict=True):
        same = (new == old) | (np.isnan(new) & np.isnan(old))
        unchanged &= same.reshape(len(rows), -1).all(1)
    records = np.where(unchanged, rows, -1 - np.arange(len(rows)))
    n_batches = max(_BLOCK_CELLS // (size * cells_a_row(shown, problem.scaling)), 1)
    for block in gen_batches(len(rows), n_batches * size):
        _, first, again = np.unique(records[block], return_index=True, return_inverse=True)
        features = featurise(shown.take(block.start + first), problem.scaling)
        distinct = encoder_input(features, sample.score[rows[block][first]], like)
        yield from map(distinct.take, torch.from_numpy(again).to(like.device).split(size))


def _batches(
    module: LatentSDE, problem: Problem, augment: bool, rng: np.random.Generator
) -> Iterator[tuple[Inputs, Targets]]:
    """Yield batches without end."""
    sample, scaling, grid, sizes = problem.sample, problem.scaling, problem.grid, module.sizes
    n, missing = len(sample.y), missing_share(sample)
    size = min(n, _BATCH if n < MANY_SUBJECTS else 2 * _BATCH)
    # Weights sum to about 1 for the average subject. Those of the history are 0 for complete
    # records.
    outcome_weight = n / np.sum(~np.isnan(sample.y))
    history_size = max(np.sum(~np.isnan(sample.cohort.values)) / n, 1)
    history_weight = min(2 * missing, 1) / history_size

    def tensor(array: Array) -> Tensor:
        return torch.from_numpy(array).to(module.like)

    def split(values: Floats, weight: Floats, at: Floats, n_knots: int) -> Iterator[Observed]:
        splines = tensor(spline_weights(shared_times(at), n_knots))
        each = splines.split(size) if len(splines) > 1 else itertools.repeat(splines)
        return map(
            Observed, *(tensor(x).split(size) for x in (np.nan_to_num(values), weight)), each
        )

    for number in itertools.count():
        rows = np.concatenate([rng.permutation(n) for _ in range(-(-_ROUND * size // n))])
        rows = rows[: _ROUND * size]
        whole = shown = sample.cohort.take(rows)
        if augment:
            resample = sizes.refinements > 0 and number >= _FIRST_RESAMPLED_ROUND
            shown = _augmented(module, problem, rows, missing, resample, rng)
        y, values = sample.y[rows], standardise(whole.values, scaling.values)
        outcomes = split(y, outcome_weight * ~np.isnan(y), sample.positions[rows], len(grid.knots))
        # Values that the encoder was shown are easy to repeat, and count for less.
        weight = history_weight * (~np.isnan(values) - 0.8 * (shown.values == whole.values))
        at = position(shared_times(whole.times), scaling.knots)
        histories = split(values, weight, at, sizes.n_history_knots)
        controls = tensor(problem.treatment.controls(sample.given[rows], grid))
        in_training = tensor(~problem.held_out[:, rows])
        inputs = _encoder_inputs(problem, rows, shown, size, module.like)
        for batch, history in zip(gen_batches(len(rows), size), inputs, strict=True):
            noise = rng.standard_normal((len(grid.ends), 1, size, sizes.latent), np.float32)
            yield (
                Inputs(
                    history, controls[batch], grid, tensor(noise).expand(-1, sizes.members, -1, -1)
                ),
                Targets(next(outcomes), next(histories), in_training[:, batch]),
            )


def _automatic_updates(sample: Sample) -> int:
    """Allow updates in proportion to the measurements, up to a limit that grows as sqrt(n)."""
    measurements = np.sum(~np.isnan(sample.y)) + np.sum(~np.isnan(sample.cohort.values))
    return int(np.clip(measurements / 4.5, 200, np.clip(75 * np.sqrt(len(sample.y)), 1000, 5000)))


def train_networks(
    module: LatentSDE, problem: Problem, settings: Settings, rng: np.random.Generator
) -> History:
    """Train until the members that hold a subject out stop improving on them."""
    rows = np.flatnonzero(problem.held_out.any(0))[: problem.n_validated]
    valid, share = problem.sample.take(rows), problem.held_out[:, rows]
    like = module.to(settings.device).like
    history = encoder_input(featurise(valid.cohort, problem.scaling), valid.score, like)
    controls = problem.treatment.controls(valid.given, problem.grid)

    def held_out_error(average: LatentSDE) -> float:
        state = average.encode(history)[0]
        each = as_array(average.simulate(state, controls, problem.grid, problem.brownian).mean(0))
        parameters = np.einsum("mn,mn...->n...", share / share.sum(0), each)
        return problem.likelihood.error(parameters, valid)

    # The KL stands for the weights, which all subjects share, so each subject bears 1 / n of it.
    n = len(problem.sample.y)
    kl_scale = problem.likelihood.kl_scale(np.sum(~np.isnan(problem.sample.y)) / n)
    automatic = settings.max_iter == "auto"
    max_updates = _automatic_updates(problem.sample) if automatic else settings.max_iter
    return train(
        module,
        Objective(problem.likelihood, settings.kl_weight * kl_scale / n),
        _batches(module, problem, "augmentation" in settings.corrections, rng),
        held_out_error,
        learning_rate=settings.learning_rate,
        weight_decay=problem.weight_decay,
        rotate=problem.rotate,
        max_updates=max_updates,
        epoch_size=max(20, max_updates // 40),
        patience=max(80, max_updates // 3),
        callbacks=settings.callbacks,
        device=settings.device,
        verbose=settings.verbose,
    )
