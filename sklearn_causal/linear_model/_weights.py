"""From a detector and what the user knows to causal scores and penalty weights."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._jobs import map_in_threads
from .._typing import Floats
from .._validation import AFTER, TrainingData, by_column, check_number, is_mapping
from ._penalty import cause_share, weights_from_scores


class Penalty(NamedTuple):
    """Arrays of shape (n_models, n_features). The scores are NaN if no detector ran."""

    weights: Floats
    scores: Floats
    scores_std: Floats


def detect(data: TrainingData, method: Any, n_jobs: int | None) -> tuple[Floats, Floats]:
    """Return causal scores and their deviations, a row for each label, without class weights."""
    from ..detection import score_columns  # late: a fit with given weights needs none of it

    options = {"method": method, "timing": data.timing, "sample_weight": data.counts}
    inner_jobs, outer_jobs = (n_jobs, 1) if len(data.labels) == 1 else (1, n_jobs)
    found = map_in_threads(
        lambda y: score_columns(data.X, y, n_jobs=inner_jobs, **options), data.labels, outer_jobs
    )
    scores, std = zip(*found, strict=True)
    return np.array(scores), np.array(std)


def resolve_penalty(
    data: TrainingData,
    *,
    detector: Any,
    penalty_weights: Any,
    causal_strength: float | str,
    n_jobs: int | None,
) -> Penalty:
    """Combine the detector, the timing and the user's weights, each overruling the one before."""
    if not (isinstance(causal_strength, str) and causal_strength == "paper"):
        check_number("causal_strength, unless 'paper',", causal_strength, 0)
    shape = (len(data.labels), len(data.names))
    overrides = _overrides(penalty_weights, data.names) if is_mapping(penalty_weights) else {}
    if penalty_weights is None or is_mapping(penalty_weights):
        scores, std = detect(data, detector, n_jobs)
        weights, n_samples = np.empty(shape), data.counts.sum()
        for k, y in enumerate(data.labels):
            least = cause_share(scores[k], np.bincount(y, data.counts).min())
            weights[k] = weights_from_scores(scores[k], std[k], n_samples, causal_strength, least)
    else:
        scores, std = np.full(shape, np.nan), np.full(shape, np.nan)
        weights = _given_weights(penalty_weights, shape)
    weights[:, data.timing == AFTER] = np.inf
    weights[:, list(overrides)] = list(overrides.values())
    return Penalty(weights, scores, std)


def _overrides(mapping: Any, names: NDArray[np.object_]) -> dict[int, float]:
    overrides = by_column(mapping, names, "penalty_weights")
    for j, value in overrides.items():
        if not (isinstance(value, Real) and float(value) >= 0):
            raise ValueError(
                f"penalty_weights must be numbers from 0 to inf, got {value!r} for {names[j]!r}."
            )
    return overrides


def _given_weights(given: Any, shape: tuple[int, int]) -> Floats:
    weights = np.asarray(given)
    if weights.dtype.kind not in "biuf" or weights.ndim == 0:
        raise ValueError(
            "penalty_weights must be None, an array of numbers, or a mapping from column to "
            f"number, got {given!r}."
        )
    if weights.shape not in (shape, shape[1:], (1, shape[1])):
        raise ValueError(
            f"penalty_weights has shape {weights.shape}, but X has {shape[1]} features. Give one "
            "weight a column, counted after any pipeline step that adds or drops columns."
        )
    wrong = weights[~(weights >= 0)]
    if len(wrong):
        raise ValueError(f"penalty_weights must be numbers from 0 to inf, got {wrong[0]}.")
    return np.broadcast_to(weights, shape).astype(np.float64, order="C")
