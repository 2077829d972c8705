"""The causal penalty of every classifier: from causal scores to penalty weights and verdicts.

The classifiers minimise ``mean log loss + alpha * sum(weight * |coef|)``. `automatic_alpha` sets
alpha at the level of sampling noise, so weights of 1 give a well-tuned plain lasso.
`resolve_penalty` finds the weights: it runs the detector, turns its scores into weights with
`weights_from_scores`, and lets the timing and the user's own weights overrule them.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._jobs import map_in_threads
from ._typing import Array, Floats, Mask
from ._validation import AFTER, TrainingData, by_column, check_number, is_mapping

# At strength 1, a sure non-cause needs about this correlation with the label to enter the model.
NON_CAUSE_CORRELATION = 0.5
# At strength 1 and above, a sure cause pays this share of the plain penalty: next to nothing, so
# that remote causes stay in, yet enough to keep a separating one finite.
CAUSE_SHARE = 0.005
# With no more events than this for each likely cause, they would overfit unless they paid in full.
EVENTS_A_CAUSE = 4
# A verdict needs a score past one of these, and two of its standard deviations from 0.5. On real
# records low scores are the less reliable, so they must go further.
LIKELY, UNLIKELY = 0.7, 0.2


class CausalPenalty(NamedTuple):
    """Arrays of shape (n_models, n_features). The scores are NaN if no detector ran."""

    weights: Floats
    scores: Floats
    scores_std: Floats


def detect(data: TrainingData, method: Any, n_jobs: int | None) -> tuple[Floats, Floats]:
    """Return causal scores and their deviations, a row for each label, without class weights."""
    from .detection import score_columns  # late: a fit with given weights needs none of it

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
) -> CausalPenalty:
    """Combine the detector, the timing and the user's weights, each overruling the one before."""
    if not (isinstance(causal_strength, str) and causal_strength == "paper"):
        check_number("causal_strength, unless 'paper',", causal_strength, 0)
    shape = (len(data.labels), len(data.names))
    overrides = overridden_weights(penalty_weights, data.names)
    if penalty_weights is None or is_mapping(penalty_weights):
        scores, std = detect(data, detector, n_jobs)
        weights, n_samples = np.empty(shape), data.counts.sum()
        for k, y in enumerate(data.labels):
            least = cause_share(scores[k], np.bincount(y, data.counts).min())
            weights[k] = weights_from_scores(
                scores[k],
                std[k],
                causal_strength,
                n_samples=n_samples,
                n_features=shape[1],
                floor=least,
            )
    else:
        scores, std = np.full(shape, np.nan), np.full(shape, np.nan)
        weights = _given_weights(penalty_weights, shape)
    weights[:, data.timing == AFTER] = np.inf
    weights[:, list(overrides)] = list(overrides.values())
    return CausalPenalty(weights, scores, std)


def overridden_weights(penalty_weights: Any, names: NDArray[np.object_]) -> dict[int, float]:
    """Return, by column index, the weights that a mapping names; none for an array or None."""
    if not is_mapping(penalty_weights):
        return {}
    overrides = by_column(penalty_weights, names, "penalty_weights")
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


def _noise_multiple(n_features: int) -> float:
    """Return how many standard errors a column must clear: half the expected largest by chance."""
    return max(1.0, float(np.sqrt(np.log(n_features) / 2)))


def automatic_alpha(y: Mask, counts: Floats, weight: Floats, n_features: int) -> float:
    """Return a multiple of the standard error of an unrelated unit-variance column's gradient.

    A row occurs ``counts`` times, and all its copies together have ``weight`` in the loss.
    """
    total = weight.sum()
    each = np.divide(weight, counts, out=np.zeros(len(y)), where=counts > 0)
    variance = (weight * each) @ (y - weight @ y / total) ** 2
    return _noise_multiple(n_features) * float(np.sqrt(variance) / total)


def relief(scores: Floats) -> Floats:
    """Return the share of the plain penalty that each column is let off: 0 up to 0.5, 1 by 0.6."""
    return -np.expm1(-((np.maximum(scores - 0.5, 0) / 0.06) ** 4))


def cause_share(scores: Floats, n_events: float) -> float:
    """Return the share of the plain penalty that likely causes still pay, if events are few."""
    return float(np.clip((EVENTS_A_CAUSE * relief(scores).sum() / n_events) ** 2, CAUSE_SHARE, 1))


def weights_from_scores(
    scores: Floats,
    std: Floats,
    strength: float | str,
    *,
    n_samples: float,
    n_features: int,
    floor: float = CAUSE_SHARE,
) -> Floats:
    """Turn one label's probabilities of being a cause into penalty weights, which are 1 at 0.5.

    Likely causes pay ``floor``. A low score that is unsure counts for little: at a deviation of
    0.35, for nothing.
    """
    if isinstance(strength, str):  # "paper"
        return 1 - scores
    doubt = np.maximum(1 - 2 * scores - 8 * std**2, 0)
    # An unlikely cause must stand further out of the noise; only a very unlikely one is charged.
    lean = 3 * doubt**2 - (1 - floor) * relief(scores)
    full_charge = NON_CAUSE_CORRELATION * np.sqrt(n_samples) / _noise_multiple(n_features)
    return 1 + min(strength, 1) * lean + strength * full_charge * doubt**8


def is_likely_cause(scores: Floats, std: Floats) -> Mask:
    """Return whether each score is above `LIKELY`, and two standard deviations above 0.5."""
    return (scores > LIKELY) & (scores - 0.5 > 2 * std)


def is_likely_not_a_cause(scores: Floats, std: Floats) -> Mask:
    """Return whether each score is below `UNLIKELY`, and two standard deviations below 0.5."""
    return (scores < UNLIKELY) & (0.5 - scores > 2 * std)


def score_table(scores: Floats, std: Floats) -> dict[str, Array]:
    """Return the table columns that report causal scores, with each one's verdict in words."""
    verdict = np.select(
        [np.isnan(scores), is_likely_cause(scores, std), is_likely_not_a_cause(scores, std)],
        ["not scored", "likely cause", "likely not a cause"],
        "undetermined",
    )
    return {"causal_score": scores, "causal_score_std": std, "verdict": verdict}


def summary_table(
    columns: dict[str, Array], names: NDArray[np.object_], sort_by: list[str]
) -> pd.DataFrame:
    """Lay out arrays of shape (n_features,) or (n_models, n_features), largest first."""
    n_models = columns[sort_by[0]].size // len(names)
    frame = pd.DataFrame(
        {name: values.ravel() for name, values in columns.items()},
        index=pd.Index(np.tile(names, n_models), name="feature"),
    )
    return frame.sort_values(sort_by, ascending=False, kind="stable")
