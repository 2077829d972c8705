"""Older formats of the detector, the lasso and the nets."""

from typing import Any

import numpy as np


def to_format_2(attributes: dict[str, Any]) -> None:
    """Add the parts that format 1 lacked, each set so that it changes nothing."""
    if "support_" in attributes:  # a CausalityDetector, which did not note each score's class
        classes = attributes["classes_"]
        known = classes[1:] if len(classes) == 2 else np.array([None])
        attributes["_score_class_"] = known.repeat(len(attributes["support_"]))
