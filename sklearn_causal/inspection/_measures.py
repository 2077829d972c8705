"""A survival model's risks and restricted mean, laid out as a trajectory model's outcomes."""

from typing import Any

import numpy as np

from .._events import measures


class Measures:
    """Names the measures of a ``CFODESurvival`` as outcomes, and is otherwise the model."""

    def __init__(self, model: Any) -> None:
        self.model, self.measures = model, measures(model.n_causes_)
        self.outcome_names_ = list(self.measures)
        self.bounds_ = dict.fromkeys(self.measures, (0, 1)) | {"rmst": (0, np.inf)}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def outcome(self, name: str | None, greater_is_better: bool) -> str:
        """Return the outcome to decide by: that named, or else the risk of the only cause."""
        # A drug that kills by another cause lowers the risk of the first.
        if len(risks := self.outcome_names_[:-1]) > 1 and name in (None, "risk"):
            raise ValueError(
                f"The model has {len(risks)} competing causes, and a treatment can lower one risk "
                "by raising another. Say what to decide by: outcome='rmst' for the time free of "
                f"every cause, or one of {risks}."
            )
        # Whoever says this may be thinking of survival, and would get every decision reversed.
        if name is None and greater_is_better:
            raise ValueError(
                "Say what is better when greater: outcome='rmst' for a longer event-free time, or "
                "outcome='risk' if the event itself is good, as a recovery is."
            )
        return "risk" if name is None else name
