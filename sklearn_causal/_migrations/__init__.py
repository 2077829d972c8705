"""Bring a saved estimator's attributes from an older format to the present one.

Each step works on plain data, and leaves a model that predicts exactly as it did when saved. No
other code asks which format a model came from.
"""

from collections.abc import Callable
from typing import Any

from . import classifiers, trajectories

# For each format after the first, the steps that lead to it. Each changes the attributes in
# place, and passes over the estimators that it is not for.
STEPS: list[list[Callable[[dict[str, Any]], None]]] = [
    [classifiers.to_format_2, trajectories.to_format_2],
]

FORMAT_VERSION = len(STEPS) + 1


def migrate(attributes: dict[str, Any], version: int) -> None:
    """Apply, in place, every step from format ``version`` onwards."""
    for steps in STEPS[version - 1 :]:
        for step in steps:
            step(attributes)
