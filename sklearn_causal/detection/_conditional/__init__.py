"""Whether a column still matters given the others: ``curves.py`` feeds ``selection.py``."""

from .selection import Conditional, given_the_others

__all__ = ["Conditional", "given_the_others"]
