"""Simulated records whose causes and treatment effects are known."""

from ._diseases import make_anaemia, make_arthritis
from ._health_records import make_health_records
from ._heart_failure import make_heart_failure
from ._systems import make_cardiovascular, make_dexamethasone, make_oscillator

__all__ = [
    "make_anaemia",
    "make_arthritis",
    "make_cardiovascular",
    "make_dexamethasone",
    "make_health_records",
    "make_heart_failure",
    "make_oscillator",
]
