"""The bias that many weak confounders leave in a small cohort, whatever model adjusted for them.

Read ``alignment.py`` for the method, ``bias.py`` for how it judges another model, and
``columns.py`` for what it is given.
"""

from .bias import Bias, WeakConfounders, as_surveyed, weak_confounders
from .columns import are_many, baseline_terms, has_many_columns, strong_terms, weak_columns

__all__ = [
    "Bias",
    "WeakConfounders",
    "are_many",
    "as_surveyed",
    "baseline_terms",
    "has_many_columns",
    "strong_terms",
    "weak_columns",
    "weak_confounders",
]
