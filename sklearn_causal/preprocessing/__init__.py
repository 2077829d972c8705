"""From the tables that users keep to the arrays that the estimators take."""

from ._binning import LogBinner

__all__ = ["LogBinner"]
