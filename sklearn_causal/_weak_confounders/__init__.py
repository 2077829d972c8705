"""The bias that confounders leave where each is too weak to find, whatever model adjusted for them.

They may be many columns, or the fine parts of a pattern in a few. Read ``alignment.py`` for the
method, ``bias.py`` for how it judges another model, ``columns.py``, ``patterns.py`` and
``neighbours.py`` for what it is given, and ``suspects.py`` for when it is used. ``gaps.py`` does
the same job for a strong confounder that some subjects lack.
"""

from .bias import Bias, WeakConfounders, as_surveyed, weak_confounders
from .columns import (
    are_many,
    baseline_inputs,
    has_many_columns,
    plain_columns,
    strong_terms,
    weak_columns,
)
from .gaps import GappyColumns, GapShift, Incomplete, find_gaps, incomplete
from .neighbours import Pattern
from .patterns import Record, find_pattern, record_of
from .suspects import Confounders, find_suspects, total_bias, uneven_bias

__all__ = [
    "Bias",
    "Confounders",
    "GapShift",
    "GappyColumns",
    "Incomplete",
    "Pattern",
    "Record",
    "WeakConfounders",
    "are_many",
    "as_surveyed",
    "baseline_inputs",
    "find_gaps",
    "find_pattern",
    "find_suspects",
    "has_many_columns",
    "incomplete",
    "plain_columns",
    "record_of",
    "strong_terms",
    "total_bias",
    "uneven_bias",
    "weak_columns",
    "weak_confounders",
]
