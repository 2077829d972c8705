"""A survival model's risks and restricted mean, laid out as a trajectory model's outcomes."""

import warnings
from typing import Any

import numpy as np

from .._events import measures
from .._typing import Floats


class Measures:
    """Answers for a ``CFODESurvival`` with a last axis of outcomes, and is otherwise the model."""

    def __init__(self, model: Any) -> None:
        self.model, self.measures = model, measures(model.n_causes_)
        self.outcome_names_ = list(self.measures)
        self.bounds_ = dict.fromkeys(self.measures, (0, 1)) | {"rmst": (0, np.inf)}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def _each(self, method: Any, X: Any, **params: Any) -> Floats:
        first, *others = ({"kind": k, "cause": cause or 1} for k, cause in self.measures.values())
        results = [method(X, **first, **params)]
        with warnings.catch_warnings(action="ignore"):  # they would repeat the first call's
            results += [method(X, **other, **params) for other in others]
        return np.stack(results, axis=-1)

    def predict(self, X: Any, *, times: Any) -> Floats:
        """Return (n, times, outcomes)."""
        return self._each(self.model.predict, X, times=times)

    def predict_effect(self, X: Any, *, std_of: str = "mean", **params: Any) -> Floats:
        """Return the effects and their standard deviations, as (2, n, times, outcomes)."""
        if std_of not in ("auto", "mean"):
            raise ValueError(
                "A risk belongs to all subjects with one record, so with a survival model std_of "
                f"must be 'auto' or 'mean'; got {std_of!r}."
            )
        return self._each(self.model.predict_effect, X, **params)

    def predict_propensity(self, X: Any, *, times: Any) -> tuple[Floats, Any]:
        """Return the propensity, and the support as (n, times, outcomes)."""
        own, supported = self.model.predict_propensity(X, times=times)
        return own, np.repeat(supported[..., None], len(self.measures), axis=2)

    def outcome(self, name: str | None, greater_is_better: bool) -> str:
        """Return the outcome to decide by: that named, or else the first cause's risk."""
        # Whoever says this may be thinking of survival, and would get every decision reversed.
        if name is None and greater_is_better:
            raise ValueError(
                "Say what is better when greater: outcome='rmst' for a longer event-free time, or "
                f"outcome={self.outcome_names_[0]!r} if the event itself is good, as a recovery is."
            )
        return self.outcome_names_[0] if name in (None, "risk") else str(name)
