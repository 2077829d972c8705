"""Networks for causes that differ by patient, and causes that act together."""

from ._gated.estimator import NonlinearCausalNet
from ._rules.estimator import CausalHypothesisNet

__all__ = ["CausalHypothesisNet", "NonlinearCausalNet"]
