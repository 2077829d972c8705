"""What the torch estimators share: tensor placement, ensemble layers, optimiser and loop."""

from ._layers import EnsembleLinear, load_weights, saved_weights
from ._loop import seeded_generator, train
from ._placement import as_array, as_float32, check_device, training_mode
from ._soap import Soap

__all__ = [
    "EnsembleLinear",
    "Soap",
    "as_array",
    "as_float32",
    "check_device",
    "load_weights",
    "saved_weights",
    "seeded_generator",
    "train",
    "training_mode",
]
