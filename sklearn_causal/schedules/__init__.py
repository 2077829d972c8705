"""Outcomes over time under a treatment that changes: a schedule, or a rule."""

from ._regressor import ScheduleRegressor

__all__ = ["ScheduleRegressor"]
