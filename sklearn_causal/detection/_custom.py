"""Calls a detector that the user supplies, with whatever it can take."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._typing import Array, Floats, Indices
from .._validation import timing_in_words

Method = str | Callable[..., Any]


def built_in(method: Method, entry_point: Callable[..., Any]) -> Method:
    """Return the method that a cached or partial ``entry_point`` would run; else ``method``."""
    function, bound = inspect.unwrap(method) if callable(method) else None, {}
    if isinstance(function, partial) and not function.args:
        function, bound = inspect.unwrap(function.func), function.keywords
    if function is entry_point and bound.keys() <= {"method", "n_jobs", "return_std"}:
        return bound.get("method", "multivariate")
    return method


def call_detector(
    detector: Callable[..., Any],
    X: Any,
    y: Array,
    timing: NDArray[np.int8],
    weight: Floats,
    groups: Indices | None,
) -> tuple[Floats, Floats]:
    """Return the scores and their deviations, which are 0 unless it takes ``return_std``."""
    weight = weight.round(9)  # so that the counts of a frequency table stay whole
    known = {
        "timing": dict(enumerate(timing_in_words(timing).tolist())) if timing.any() else None,
        "sample_weight": None if np.all(weight == 1) else weight,
        "groups": groups,
        "return_std": True,
    }
    options = {name: known[name] for name in _open_to(detector) if known.get(name) is not None}
    found, n_features = detector(X, y, **options), len(timing)
    scores, std = found if "return_std" in options else (found, np.zeros(n_features))
    return _check_scores(scores, n_features), _check_scores(std, n_features)


def _open_to(detector: Callable[..., Any]) -> list[str]:
    """Return the names of the arguments after X and y that the user has not bound."""
    try:
        parameters = list(inspect.signature(detector).parameters.values())[2:]
    except ValueError:  # a compiled function may have no signature
        return []
    bound = detector.keywords if isinstance(detector, partial) else {}
    return [p.name for p in parameters if p.kind != p.POSITIONAL_ONLY and p.name not in bound]


def _check_scores(returned: ArrayLike, n_features: int) -> Floats:
    scores = np.asarray(returned, dtype=np.float64)
    if scores.shape != (n_features,):
        raise ValueError(
            f"The detector returned scores of shape {scores.shape}, expected ({n_features},): "
            "one for each column of X."
        )
    outside = scores[~((scores >= 0) & (scores <= 1))]
    if outside.size:
        raise ValueError(f"The detector must return probabilities in [0, 1], got {outside[0]}.")
    return scores
