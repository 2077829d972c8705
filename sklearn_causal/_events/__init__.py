"""Times to an event: reading them, their curves without covariates, and piecewise hazards."""

from .curves import aalen_johansen, censoring_survival
from .intervals import choose_cuts, exposures, incidence, restricted_mean, time_in_intervals
from .markers import check_marker_times, check_no_marker_after_event, visit_dates, within_follow_up
from .outcome import (
    DURATION,
    EVENT,
    Events,
    check_codes,
    check_follow_up,
    check_has_events,
    has_events,
    measures,
    read_events,
    with_stated_codes,
)
from .refusal import refuse_events
from .rows import check_rows

__all__ = [
    "DURATION",
    "EVENT",
    "Events",
    "aalen_johansen",
    "censoring_survival",
    "check_codes",
    "check_follow_up",
    "check_has_events",
    "check_marker_times",
    "check_no_marker_after_event",
    "check_rows",
    "choose_cuts",
    "exposures",
    "has_events",
    "incidence",
    "measures",
    "read_events",
    "refuse_events",
    "restricted_mean",
    "time_in_intervals",
    "visit_dates",
    "with_stated_codes",
    "within_follow_up",
]
