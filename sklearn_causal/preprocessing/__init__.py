"""From the tables that users keep to the arrays that the estimators take."""

from ._binning import LogBinner
from ._codes import count_codes
from ._visits import pivot_visits

__all__ = ["LogBinner", "count_codes", "pivot_visits"]
