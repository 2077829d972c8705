"""Networks for causes that differ by patient, and causes that act together."""

from ._hypotheses import CausalHypothesisNet
from ._nonlinear import NonlinearCausalNet

__all__ = ["CausalHypothesisNet", "NonlinearCausalNet"]
