"""Treatments that change over time: tables and plans as arrays. Start at ``records.py``."""

from .drivers import check_drivers_are_followed
from .drugs import Drug
from .plans import Plan, check_different_plans, read_plan
from .records import Records, Timetable, carried, fit_timetable, has_schedule, read_records

__all__ = [
    "Drug",
    "Plan",
    "Records",
    "Timetable",
    "carried",
    "check_different_plans",
    "check_drivers_are_followed",
    "fit_timetable",
    "has_schedule",
    "read_plan",
    "read_records",
]
