"""Selection of the columns that are likely causes of a label."""

from ._detector import CausalityDetector

__all__ = ["CausalityDetector"]
