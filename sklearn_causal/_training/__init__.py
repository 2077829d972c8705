"""What the torch estimators share: ensemble layers, the optimiser and the skorch loop."""

from ._layers import EnsembleLinear, load_weights, saved_weights
from ._loop import check_device, seeded_generator, train
from ._soap import Soap

__all__ = [
    "EnsembleLinear",
    "Soap",
    "check_device",
    "load_weights",
    "saved_weights",
    "seeded_generator",
    "train",
]
