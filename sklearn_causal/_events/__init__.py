"""Times to an event: reading them, their curves without covariates, and a linear hazard."""

from .curves import aalen_johansen, censoring_survival
from .outcome import (
    DURATION,
    EVENT,
    Events,
    check_follow_up,
    check_has_events,
    check_no_marker_after_event,
    has_events,
    read_events,
)
from .refusal import refuse_events

__all__ = [
    "DURATION",
    "EVENT",
    "Events",
    "aalen_johansen",
    "censoring_survival",
    "check_follow_up",
    "check_has_events",
    "check_no_marker_after_event",
    "has_events",
    "read_events",
    "refuse_events",
]
