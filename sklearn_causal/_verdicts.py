"""Verdicts in words, and the summary table that shows the evidence behind each."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._typing import Array, Floats, Mask
from ._validation import AFTER

# A verdict needs a score outside these, and two of its standard deviations from 0.5. On the real
# tasks of benchmarks/detector_real.py low scores are the less reliable, so they must go further.
# A model keeps the limits that it was fitted with, since they suit that release's scores.
LIMITS = 0.1, 0.8
# The built-in detector's scores must go further still. On the real tasks of
# benchmarks/detector_calibration.py, 8 of 9 rejections between this score and 0.1 would be wrong.
_EARNED = 0.03
_ASSOCIATED, _EXPLAINED = 0.01, 0.05  # p-values

Limits = tuple[float, float]


def is_likely_cause(scores: Floats, std: Floats, limits: Limits = LIMITS) -> Mask:
    """Return whether each score is above the upper limit, and two deviations above 0.5."""
    return (scores > limits[1]) & (scores - 0.5 > 2 * std)


def score_table(
    scores: Floats, std: Floats, limits: Limits = LIMITS, evidence: dict[str, Floats] | None = None
) -> dict[str, Array]:
    """Return the table columns that report causal scores, with each one's verdict in words.

    Given the ``evidence``, a column is rejected only after a test. Without timing, the lack of an
    association is no such test, since a confounder can mask a cause.
    """
    rejected = (scores < limits[0]) & (0.5 - scores > 2 * std)
    if evidence:
        found = {name: values.reshape(scores.shape) for name, values in evidence.items()}
        weighed = ~np.isnan(found["p_value"]) & (found["timing"] != AFTER)
        backed = (found["p_value"] < _ASSOCIATED) & (found["backing"] >= 0.5)
        rejected &= ~weighed | ((backed | ~np.isnan(found["direct"])) & (scores < _EARNED))
    verdict = np.select(
        [np.isnan(scores), is_likely_cause(scores, std, limits), rejected],
        ["not scored", "likely cause", "likely not a cause"],
        "undetermined",
    )
    return {"causal_score": scores, "causal_score_std": std, "verdict": verdict}


def evidence_table(verdict: Array, evidence: dict[str, Floats], names: Array) -> dict[str, Any]:
    """Return the table columns that explain the verdicts; none if there is no ``evidence``.

    ``names`` are those of the variables, which ``through`` refers to.
    """
    if not evidence:
        return {}
    found = {name: values.reshape(verdict.shape) for name, values in evidence.items()}
    yes, no = verdict == "likely cause", verdict == "likely not a cause"
    tested, direct = ~np.isnan(found["direct"]), found["direct"] > 0.5
    explained = ~direct & (found["adjusted_p_value"] > _EXPLAINED)
    named = explained & ~np.isnan(found["through"])
    associated = found["p_value"] < _ASSOCIATED
    through = names.astype(str).astype(object)[np.nan_to_num(found["through"]).astype(np.intp)]
    reasons = [
        (found["timing"] == AFTER, "later than the outcome"),
        (np.isnan(found["p_value"]), "none to show"),
        (found["numbered"] == 1, "looks like a record number, not a measurement"),
        (direct & yes, "earlier, and associated given the other earlier columns"),
        (direct, "earlier, and associated given the others, but may only share a cause"),
        (yes & named, "earlier, and appears to act through " + through),
        (yes & ~associated, "no clear association, but the network reads it as a remote cause"),
        (
            ~associated & no,
            "earlier, but not associated with the outcome, in enough rows to show it",
        ),
        (~associated, "no clear association, but one is not ruled out"),
        (tested & yes, "earlier, weakly associated given the others, and the network agrees"),
        (named, "earlier, but adds little to " + through),
        (tested, "earlier and associated, but not clearly so given the others"),
        (yes, "associated, and the network reads it as a cause"),
        (no, "associated, but the network and a test of independence read it as no cause"),
        (found["network"] < 0.1, "associated; the network doubts it, but no test settles that"),
    ]
    unclear = "associated, but the table does not show in which direction"
    conditions = [np.broadcast_to(condition, verdict.shape) for condition, _ in reasons]
    sentences = [np.asarray(sentence, dtype=object) for _, sentence in reasons]
    return {
        "direct": pd.arrays.BooleanArray(direct.ravel(), mask=~(yes & (direct | named)).ravel()),
        "evidence": np.select(conditions, sentences, unclear),
        "p_value": found["p_value"],
        "adjusted_p_value": found["adjusted_p_value"],
        "network_score": found["network"],
        "network_trust": found["trust"],
    }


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
