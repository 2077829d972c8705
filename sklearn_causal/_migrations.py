"""Bring a saved estimator's attributes from an older format to the present one.

Each step works on plain data, and leaves a model that predicts exactly as it did when saved. No
other code asks which format a model came from.
"""

from collections.abc import Callable
from typing import Any

Attributes = dict[str, Any]

# The step at index k turns format k + 1 into format k + 2, in place.
STEPS: list[Callable[[Attributes], None]] = []

FORMAT_VERSION = len(STEPS) + 1


def migrate(attributes: Attributes, version: int) -> None:
    """Apply, in place, every step from format ``version`` onwards."""
    for step in STEPS[version - 1 :]:
        step(attributes)
