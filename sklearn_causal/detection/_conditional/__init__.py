"""Whether an earlier column still matters given the others.

`earlier` chooses what to adjust for. `curves`, `joint` and `propensity` make the terms of the
regression, and `selection` weighs them. `within` compares a patient's own rows.
"""

from .earlier import weigh_earlier
from .selection import Conditional

__all__ = ["Conditional", "weigh_earlier"]
