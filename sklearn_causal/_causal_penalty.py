"""The causal penalty of every model: from causal scores to penalty weights.

The models minimise ``mean loss + alpha * sum(weight * |coef|)``. `linear_model` sets
alpha at the level of sampling noise, so weights of 1 give a well-tuned plain lasso.
`resolve_penalty` finds the weights: it runs the detector, turns its scores into weights with
`weights_from_scores`, and lets the timing and the user's own weights overrule them.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_memory

from ._typing import Floats, Mask
from ._validation import AFTER, TrainingData, Variables, by_column, check_number, is_mapping

# At strength 1, a sure non-cause needs about this correlation with the label to enter the model.
NON_CAUSE_CORRELATION = 0.5
# The weight of a sure cause: next to nothing, so that remote causes stay in the model, yet enough
# to keep the coefficient of one that separates the classes finite.
LEAST_WEIGHT = 0.005
# With no more events than this for each likely cause, they would overfit unless they paid in full.
EVENTS_A_CAUSE = 4


class CausalPenalty(NamedTuple):
    """Arrays of shape (n_models, n_columns). The scores are NaN if no detector ran."""

    weights: Floats
    scores: Floats
    scores_std: Floats


def detect(
    data: TrainingData, method: Any, n_jobs: int | None, memory: Any = None
) -> dict[str, Floats]:
    """Return the fields of the detector's `Evidence` and the timing, with a row for each label."""
    from .detection._scores import find_evidence  # late: a fit with given weights needs none of it

    find = check_memory(memory).cache(find_evidence, ignore=["n_jobs"])
    found = find(data.variables, data.labels, data.evidence, data.groups, method, n_jobs)
    return found._asdict() | {"timing": data.variables.timing * np.ones(found.score.shape)}


def resolve_penalty(
    data: TrainingData,
    *,
    detector: Any,
    penalty_weights: Any,
    causal_strength: float | str,
    n_jobs: int | None,
    memory: Any = None,
) -> tuple[CausalPenalty, dict[str, Floats]]:
    """Combine the detector, the timing and the user's weights, each overruling the one before.

    Also return the evidence behind the scores, laid out like them; empty if no detector ran.
    """
    if not (isinstance(causal_strength, str) and causal_strength == "paper"):
        check_number("causal_strength, unless 'paper',", causal_strength, 0)
    shape, of_column = (len(data.labels), len(data.names)), data.variables.of_column
    overrides = overridden_weights(penalty_weights, data.variables)
    if penalty_weights is None or is_mapping(penalty_weights):
        found = detect(data, detector, n_jobs, memory)
        evidence = {name: values[:, of_column] for name, values in found.items()}
        # Why a value is missing is not what the detector judged: the outcome may be the reason.
        for name, values in evidence.items():
            if name != "timing":
                values[:, data.gap_flags] = 0.5 if name in ("score", "std") else np.nan
        scores, std = evidence.pop("score"), evidence.pop("std")
        weights, size = np.empty(shape), {"n_samples": data.evidence.sum(), "n_features": shape[1]}
        for k, y in enumerate(data.labels):
            sides = np.bincount(y, data.evidence) if y.dtype == bool else data.evidence.sum() / 2
            floor = _weight_floor(scores[k], n_events=float(np.min(sides)))
            weights[k] = weights_from_scores(
                scores[k], std[k], causal_strength, floor=floor, **size
            )
    else:
        scores, std, evidence = np.full(shape, np.nan), np.full(shape, np.nan), {}
        given = _given_weights(penalty_weights, (shape[0], len(data.variables.names)))
        weights = given.take(of_column, axis=1)
    weights[:, data.timing == AFTER] = np.inf
    weights[:, list(overrides)] = list(overrides.values())
    return CausalPenalty(weights, scores, std), evidence


def overridden_weights(penalty_weights: Any, variables: Variables) -> dict[int, float]:
    """Return the weights that a mapping names, by column of the models' matrix."""
    if not is_mapping(penalty_weights):
        return {}
    names = variables.names
    overrides = by_column(penalty_weights, names, "penalty_weights")
    for j, value in overrides.items():
        if not (isinstance(value, Real) and float(value) >= 0):
            raise ValueError(
                f"penalty_weights must be numbers from 0 to inf, got {value!r} for {names[j]!r}."
            )
    return {k: overrides[j] for k, j in enumerate(variables.of_column.tolist()) if j in overrides}


def from_detector(scores: Floats, penalty_weights: Any, variables: Variables) -> Mask:
    """Return whether each column's weight is the detector's, and not the user's."""
    scored = ~np.isnan(scores[0])
    scored[list(overridden_weights(penalty_weights, variables))] = False
    return scored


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
    return np.full(shape, weights, np.float64)


def noise_multiple(n_features: int) -> float:
    """Return how many standard errors a column must clear: half the expected largest by chance."""
    return max(1.0, float(np.sqrt(np.log(n_features) / 2)))


def _weight_floor(scores: Floats, n_events: float) -> float:
    """Return the weight of a sure cause, which rises to 1 when events are few for the causes."""
    n_causes = np.count_nonzero(scores > 0.5)
    return float(np.clip((EVENTS_A_CAUSE * n_causes / n_events) ** 2, LEAST_WEIGHT, 1))


def weights_from_scores(
    scores: Floats,
    std: Floats,
    strength: float | str,
    *,
    n_samples: float,
    n_features: int,
    floor: float = LEAST_WEIGHT,
) -> Floats:
    """Turn probabilities of being a cause, and their standard deviations, into penalty weights.

    The weight falls smoothly from ``highest`` at a sure score of 0, through 1 at a score of 0.5
    or a deviation of 0.5, to ``lowest`` at a sure score of 1::

        evidence = (2 * score - 1) * (1 - 4 * std**2)
        against, in_favour = max(-evidence, 0), max(evidence, 0)
        weight = (1 + (highest - 1) * against**6) / (1 + (1 / lowest - 1) * in_favour**2)

        highest = 1 + strength * NON_CAUSE_CORRELATION * sqrt(n_samples) / noise_multiple
        lowest = 1 - min(strength, 1) * (1 - floor)

    The automatic alpha shrinks as ``1 / sqrt(n_samples)``, but an effect of the label predicts
    it however many rows there are. So ``highest`` grows to keep that penalty from fading.
    The curve was chosen on the studies of benchmarks/lasso_penalty.py. A ``strength`` of "paper"
    gives ``1 - score``, the rule of Bahadori et al. (2017).
    """
    if isinstance(strength, str):
        return 1 - scores
    evidence = (2 * scores - 1) * np.maximum(1 - 4 * std**2, 0)
    against, in_favour = np.maximum([-evidence, evidence], 0)
    growth = np.sqrt(n_samples) / noise_multiple(n_features)
    highest = 1 + strength * NON_CAUSE_CORRELATION * growth
    lowest = 1 - min(strength, 1) * (1 - floor)
    return (1 + (highest - 1) * against**6) / (1 + (1 / lowest - 1) * in_favour**2)
