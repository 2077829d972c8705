"""What a table or a legend calls a plan."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def _text(plan: Any) -> str:
    if callable(plan):
        name = getattr(plan, "__name__", "<")
        return "rule" if name.startswith("<") else name
    if isinstance(plan, Mapping):
        return "{" + ", ".join(f"{key}: {_text(part)}" for key, part in plan.items()) + "}"
    if np.ndim(plan):
        return ", ".join(map(_text, np.ravel(plan).tolist())) if np.size(plan) <= 8 else "schedule"
    return "as given" if plan is None else f"{plan:g}" if isinstance(plan, float) else str(plan)


def name_plans(plans: Iterable[Any]) -> list[Any]:
    """Keep an arm or a dose as it is, and describe any other plan. Equal names are numbered."""
    names: list[Any] = [plan if np.isscalar(plan) else _text(plan) for plan in plans]
    return [
        f"{name} {names[:k].count(name) + 1}" if names.count(name) > 1 else name
        for k, name in enumerate(names)
    ]
