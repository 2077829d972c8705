"""Training batches, in which each history is measured anew.

A network soon memorises a few hundred gappy records by their gaps. So it never sees one twice:
it gets a history with more values hidden, or one observed on another subject's schedule, with
the network's own recollection standing in where the subject has no real value.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from .._cohort.features import Cohort, Scaling, featurise, standardise
from .._cohort.splines import basis, position
from .._training import as_array
from .._typing import Array, Floats, Indices, Mask
from ._encoder import as_record
from ._loss import Batch
from ._network import Network

_ROUND = 32  # updates between recollections
_RESCHEDULED = 0.7  # the share of gappy histories, once the network can recall them
_START = 3  # rounds before that
_HIDE = 1.2  # the most that is hidden, as a multiple of what the data lack
_RARE = 0.03  # the share of subjects who lose much of their record


class Trial(NamedTuple):
    """Training subjects, with their treatments and standardised outcomes."""

    cohort: Cohort
    score: Floats  # (n, scores): the balancing score, from the whole record
    code: Floats  # (n, n_code)
    y: Floats  # (n, outcome visits, outcomes); NaN where not measured
    positions: Floats  # (n, outcome visits), from 0 to 1

    def take(self, rows: slice | Indices) -> "Trial":
        """Select subjects."""
        return Trial(self.cohort.take(rows), *(part[rows] for part in self[1:]))


def hide(cohort: Cohort, most: Floats, rng: np.random.Generator) -> Cohort:
    """Blank a random share, up to each subject's ``most``, of their history.

    A few subjects lose much more, static values too, so that a gap is no surprise even to a
    model of complete records.
    """
    n = len(cohort.static)
    rare = (rng.random(n) < _RARE) * rng.random(n)
    rate = np.maximum(most * rng.random(n), rare)
    static = np.where(rng.random(cohort.static.shape) < rare[:, None] / 2, np.nan, cohort.static)
    values = np.where(rng.random(cohort.values.shape) < rate[:, None, None], np.nan, cohort.values)
    return Cohort(static, values, cohort.times)


def recollect(network: Network, trial: Trial, scaling: Scaling) -> tuple[Floats, Floats]:
    """Return the recalled curves, (n, knots, variables), and the measurements' scatter on them."""
    features = featurise(trial.cohort, scaling)
    with torch.no_grad():
        recalled = network.encode(as_record(features, trial.score, network.like))[1][-1]
    curves = as_array(recalled.mean(0).mT)
    miss = np.abs(features.weights @ curves - features.values)
    # A standard deviation is 1.25 mean errors, and the curves have seen these values.
    return curves, 1.4 * np.nansum(miss, (0, 1)) / np.maximum(np.sum(~np.isnan(miss), (0, 1)), 1)


def reschedule(
    cohort: Cohort,
    donors: Cohort,
    curves: Floats,
    scatter: Floats,
    scaling: Scaling,
    rng: np.random.Generator,
) -> Cohort:
    """Give each subject a donor's gaps, and half of the donor's visit times."""
    times = np.where(rng.random(cohort.times.shape) < 0.5, donors.times, cohort.times)
    invented = basis(position(times, scaling["knots"]), curves.shape[1]) @ curves
    invented += scatter * rng.standard_normal(invented.shape)
    centre, spread = scaling["values"]
    real = ~np.isnan(cohort.values) & (times == cohort.times)[..., None]
    values = np.where(real, cohort.values, centre + np.nan_to_num(spread, posinf=0) * invented)
    never = np.isnan(cohort.values).all(1, keepdims=True)
    return Cohort(cohort.static, np.where(np.isnan(donors.values) | never, np.nan, values), times)


def batches(
    network: Network,
    trial: Trial,
    scaling: Scaling,
    held: Mask,
    gappiness: float,
    size: int,
    rng: np.random.Generator,
) -> Iterator[Batch]:
    """Yield batches without end."""
    n, sizes = len(trial.y), network.sizes
    outcomes_each = np.sum(~np.isnan(trial.y)) / n
    history_each = max(np.sum(~np.isnan(trial.cohort.values)) / n, 1)

    def tensor(array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(network.like)

    for round_number in itertools.count():
        rows = np.concatenate([rng.permutation(n) for _ in range(-(-_ROUND * size // n))])
        rows = rows[: _ROUND * size]
        part = trial.take(rows)
        shown, most = part.cohort, np.full(len(rows), min(_HIDE * gappiness, 0.6))
        if sizes["refinements"] and round_number >= _START:
            subjects, again = np.unique(rows, return_inverse=True)
            curves, scatter = recollect(network, trial.take(subjects), scaling)
            anew = np.flatnonzero(rng.random(len(rows)) < _RESCHEDULED)
            donors = trial.cohort.take(rng.integers(n, size=len(anew)))
            new = reschedule(shown.take(anew), donors, curves[again[anew]], scatter, scaling, rng)
            shown = Cohort(shown.static, shown.values.copy(), shown.times.copy())
            shown.values[anew], shown.times[anew], most[anew] = new.values, new.times, 0
        shown = hide(shown, most, rng)

        history = standardise(part.cohort.values, scaling["values"])
        # Values that the encoder was shown are easy to repeat, and count for less.
        history_weight = ~np.isnan(history) - 0.8 * (shown.values == part.cohort.values)
        history_at = position(part.cohort.times, scaling["knots"])
        targets = [
            tensor(array).split(size)
            for array in (
                part.code,
                ~held[:, rows].T,
                np.nan_to_num(part.y),
                ~np.isnan(part.y) / outcomes_each,
                basis(part.positions, sizes["n_knots"]),
                np.nan_to_num(history),
                history_weight * min(2 * gappiness, 1) / history_each,
                basis(history_at, sizes["n_history_knots"]),
            )
        ]
        for k, target in enumerate(zip(*targets, strict=True)):
            batch = slice(k * size, (k + 1) * size)
            record = as_record(
                featurise(shown.take(batch), scaling), part.score[batch], network.like
            )
            noise = rng.standard_normal((network.steps, 1, size, sizes["latent"]), np.float32)
            noise_each = tensor(noise).expand(-1, sizes["members"], -1, -1)
            yield Batch(record, noise_each, *target)
